"""A record as JSON. A change that older releases cannot read takes a new version, and every old one stays readable."""

import json
import math
import os
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from causalvae._data.table import Column, graph_nodes
from causalvae._data.time.timeline import Timeline
from causalvae._errors import InputError
from causalvae._graph.dags import is_dag
from causalvae._graph.graph import CausalGraph, Edge
from causalvae._io.saved.migrations import migrated
from causalvae._scm.block_links import BlockLink
from causalvae._scm.record import Record, Shift, Training

FORMAT_VERSION = 3
_compact = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def to_json(record: Record, folder: Path) -> str:
    """For a file in `folder`. It has one line for each entry, column and edge, so that diff can compare results."""
    entries = []
    for key, value in _to_dict(record, folder).items():
        if key in ("columns", "edges", "added_columns", "model_edges", "notes", "shifts") and value:
            text = "[\n" + ",\n".join(f"  {_compact(item)}" for item in value) + "\n ]"
        else:
            text = _compact(value)
        entries.append(f' "{key}": {text}')
    return "{\n" + ",\n".join(entries) + "\n}\n"


def read_record(path: Path) -> Record:
    again = "Save it again with: causalvae learn DATA -o RESULT.json"
    try:
        saved = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        if path.suffix.lower() != ".json":
            raise InputError(
                f"{path} is not a saved result. Make one with: causalvae learn DATA -o RESULT.json"
            ) from None
        raise InputError(f"{path} is cut short or is not JSON ({error}). {again}") from None
    found = saved.get("format_version") if isinstance(saved, dict) else None
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{path} is not a causalvae result: it has no format version. {again}")
    if found > FORMAT_VERSION:
        raise InputError(
            f"{path} is in format {found}, which is newer than this release reads ({FORMAT_VERSION}). "
            "Upgrade causalvae to open it."
        )
    try:
        record = _from_dict(migrated(saved), path.parent)
        if not is_dag(record.graph.dag):
            raise ValueError("its edges form a cycle")
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged: {cause}. {again}") from None
    return record


def _finite(figures: dict[str, float]) -> dict[str, float]:
    return {name: float(value) for name, value in figures.items() if math.isfinite(value)}


def _plain(edge: Edge, with_lag: bool = False) -> dict[str, Any]:
    plain = vars(edge) | {"reversed_in": f"{edge.reversed_in:x}"}  # too long for the numbers of most JSON readers
    if not with_lag:
        del plain["lag"]
    return plain


def _relative(path: str, folder: Path) -> str:
    """So that a result and its table can move together, and a result names no more of the machine than it must."""
    if Path(path).drive != folder.absolute().drive:
        return path
    return Path(os.path.relpath(os.path.realpath(path), folder.resolve())).as_posix()


def _to_dict(record: Record, folder: Path) -> dict[str, Any]:
    training = record.training
    return {
        "format_version": FORMAT_VERSION,
        "written_by": f"causalvae {version('causalvae')}",
        "sources": record.sources,
        "inputs": [
            {"path": _relative(path, folder), "sha256": digest}
            for path, digest in zip(record.inputs, record.checksums, strict=True)
        ],
        "settings": record.settings,
        "rows": record.rows,
        "columns": [vars(column) | {"gaps": gaps} for column, gaps in zip(record.columns, record.gaps, strict=True)],
        "edges": [_plain(edge, record.in_time) for edge in record.edges],
        "added_columns": list(map(vars, record.added)),
        "model_edges": [_plain(edge) for edge in record.graph.edges] if record.added else None,
        "reading_noise": record.reading_noise,
        "barred": record.barred,
        "hinted": record.hinted,
        "by_design": record.by_design,
        "timeline": record.timeline and record.timeline.to_dict(),
        "notes": record.notes,
        "dependent_rows": record.dependent_rows,
        "training": {
            "ending": training.ending,
            "h": float(training.h) if training.h is not None and math.isfinite(training.h) else None,
            "history": [_finite(solve) for solve in training.history],
        },
        "domains": [{"name": name, "rows": n} for name, n in zip(record.domains, record.domain_rows, strict=True)],
        "intervened": [{"domain": domain, "node": node} for domain, node in record.intervened],
        "shifts": [
            vars(shift) | {"size": float(shift.size), "ambiguous": bool(shift.ambiguous)} for shift in record.shifts
        ],
        "seen_together": [{"modalities": names, "rows": int(rows)} for names, rows in record.seen_together],
        "block_links": [asdict(link) for link in record.block_links],
        "figures": _finite(record.figures),
        "bootstrap": _bootstrap_to_dict(record),
        "checks": record.checks and record.checks.to_dict(),
        "verdict": record.verdict and record.verdict.to_dict(),
        "summaries": record.summaries and record.summaries.to_dict(),
        "model": record.model and record.model.to_dict(),
    }


def _bootstrap_to_dict(record: Record) -> dict[str, Any] | None:
    if record.shares is None:
        return None
    arrows = [
        {"source": record.graph.names[i], "target": record.graph.names[j], "share": float(record.shares[i, j])}
        for i, j in np.argwhere(record.shares)
    ]
    return {"resamples": record.resamples, "shares": arrows, "hidden": record.resampled_hidden}


def _from_dict(saved: dict[str, Any], folder: Path) -> Record:
    from causalvae._scm.checks.residuals import Checks
    from causalvae._scm.checks.verdict import Verdict
    from causalvae._scm.model import SCM
    from causalvae._scm.summaries import Summaries

    columns, added = (tuple(map(_column, saved[key])) for key in ("columns", "added_columns"))
    edges = tuple(map(_edge, saved["model_edges" if added else "edges"]))
    training = saved["training"]
    return Record(
        columns=columns,
        rows=int(saved["rows"]),
        gaps=tuple(int(column["gaps"]) for column in saved["columns"]),
        added=added,
        timeline=Timeline.from_dict(saved["timeline"]) if saved["timeline"] else None,
        reading_noise={name: float(share) for name, share in saved["reading_noise"].items()},
        graph=CausalGraph(graph_nodes(columns + added), edges),
        training=Training(training["ending"], training["h"], tuple(training["history"])),
        settings=dict(saved["settings"]),
        sources=tuple(saved["sources"]),
        inputs=tuple(os.path.normpath(folder.resolve() / file["path"]) for file in saved["inputs"]),
        checksums=tuple(file["sha256"] for file in saved["inputs"]),
        by_design=tuple(saved["by_design"]),
        hinted=tuple(saved["hinted"]),
        barred=tuple((tuple(causes), tuple(effects)) for causes, effects in saved["barred"]),
        notes=tuple(saved["notes"]),
        dependent_rows=saved["dependent_rows"],
        domains=tuple(domain["name"] for domain in saved["domains"]),
        domain_rows=tuple(int(domain["rows"]) for domain in saved["domains"]),
        intervened=tuple((pair["domain"], pair["node"]) for pair in saved["intervened"]),
        shifts=tuple(Shift(**shift) for shift in saved["shifts"]),
        seen_together=tuple((tuple(group["modalities"]), int(group["rows"])) for group in saved["seen_together"]),
        block_links=tuple(map(BlockLink.from_dict, saved["block_links"])),
        figures=dict(saved["figures"]),
        model=saved["model"] and SCM.from_dict(saved["model"]),
        summaries=saved["summaries"] and Summaries.from_dict(saved["summaries"]),
        verdict=Verdict.from_dict(saved["verdict"]) if saved["verdict"] else None,
        checks=saved["checks"] and Checks.from_dict(saved["checks"]),
        **_bootstrap_from_dict(saved["bootstrap"], columns + added),
    )


def _column(saved: dict[str, Any]) -> Column:
    fields = {key: tuple(value) if isinstance(value, list) else value for key, value in saved.items() if key != "gaps"}
    return Column(**fields)  # type: ignore[arg-type]


def _edge(saved: dict[str, Any]) -> Edge:
    keys = ("weight", "stability", "p_link", "p_arrow")
    figures: dict[str, Any] = {key: None if saved[key] is None else float(saved[key]) for key in keys}
    figures |= {"strength": float(saved["strength"]), "reversed_in": int(saved["reversed_in"], 16)}
    return Edge(**saved | figures)


def _bootstrap_from_dict(saved: dict[str, Any] | None, columns: tuple[Column, ...]) -> dict[str, Any]:
    if not saved:
        return {}
    position = {node.name: at for at, node in enumerate(graph_nodes(columns)) if not node.hidden}
    shares = np.zeros((len(position), len(position)))
    for arrow in saved["shares"]:
        shares[position[arrow["source"]], position[arrow["target"]]] = arrow["share"]
    return {"resamples": int(saved["resamples"]), "resampled_hidden": saved["hidden"], "shares": shares}
