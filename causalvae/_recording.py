"""From all that a run found to its `Record`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from causalvae._data.columns.names import hinted_nodes
from causalvae._data.columns.presence import seen_together
from causalvae._data.table import Table
from causalvae._graph.graph import CausalGraph, Edge
from causalvae._graph.knowledge import Barred
from causalvae._io.view import view_of
from causalvae._io.wording import no_edges
from causalvae._result import Result
from causalvae._scm.checks.verdict import Verdict
from causalvae._scm.record import Fit, Record
from causalvae._settings import DEFAULT_METHOD

if TYPE_CHECKING:
    from causalvae._discovery.bootstrap import Bootstrap
    from causalvae._scm.checks.residuals import Checks
    from causalvae._scm.summaries import Summaries

_DIGITS = 6  # far below any sampling error, and short enough to read


def build_result(
    table: Table,
    fit: Fit,
    *,
    options: dict[str, Any],
    sources: Sequence[tuple[str, str]] = (),
    bootstrap: "Bootstrap | None" = None,
    summaries: "Summaries | None" = None,
    checks: "Checks | None" = None,
    verdict: "Verdict | None" = None,
    dependent_rows: str | None = None,
    barred: tuple[Barred, ...] = (),
    by_design: tuple[str, ...] = (),
) -> Result:
    """`options` is `Settings.to_dict()`. Its target narrows this result but is not saved, so a file is always whole.

    `sources` are the data files with their checksums.
    """
    shares = None if bootstrap is None or not bootstrap.resamples else np.round(bootstrap.shares, _DIGITS)
    columns = tuple(column for column in table.columns if not column.added)
    emptiness = () if fit.graph.edges or verdict else (no_edges(options.get("method", DEFAULT_METHOD), fit.training),)
    notes = (*filter(None, [dependent_rows]), *table.notes, *fit.notes, *emptiness)
    uses_names = options.get("name_hints") != "off" and any(edge.p_arrow for edge in fit.graph.edges)
    has_modalities = any(column.modality for column in table.columns)
    record = Record(
        columns=columns,
        added=table.columns[len(columns) :] + fit.added,
        reading_noise={name: round(float(share), _DIGITS) for name, share in fit.reading_noise.items()},
        timeline=table.timeline,
        rows=len(table.values),
        gaps=tuple(np.isnan(table.values[:, : len(columns)]).sum(axis=0).tolist()),
        graph=_for_reading(fit.graph, shares),
        training=fit.training,
        settings={
            option: value
            for option, value in options.items()
            if option != "target" and (option != "min_stability" or shares is not None)
        },
        sources=tuple(path for path, _ in sources),
        inputs=tuple(os.path.abspath(path) for path, _ in sources),
        checksums=tuple(checksum for _, checksum in sources),
        notes=tuple(dict.fromkeys(notes)),
        dependent_rows=dependent_rows,
        domains=table.domains,
        domain_rows=() if table.domain_of_row is None else tuple(np.bincount(table.domain_of_row).tolist()),
        intervened=table.intervened,
        shifts=fit.shifts,
        block_links=fit.block_links,
        seen_together=tuple(seen_together(table)) if has_modalities else (),
        figures=fit.figures,
        resamples=0 if bootstrap is None else bootstrap.resamples,
        shares=None if shares is None else shares[: len(table.nodes), : len(table.nodes)],
        resampled_hidden=bootstrap.hidden if bootstrap else (),
        model=fit.model,
        summaries=summaries,
        checks=checks,
        verdict=verdict,
        barred=barred,
        by_design=by_design,
        hinted=hinted_nodes(table) if uses_names else (),
    )
    return Result(view_of(record, target=options.get("target")))


def _for_reading(graph: CausalGraph, shares: np.ndarray | None) -> CausalGraph:
    """With each edge's stability, its figures rounded, and the strongest first."""

    def stability(edge: Edge) -> float | None:
        i, j = graph.position[edge.source], graph.position[edge.target]
        if shares is None or max(i, j) >= len(shares):
            return None
        return min(1.0, round(float(shares[i, j] + shares[j, i]), _DIGITS - 1))

    edges = (
        replace(
            edge,
            weight=None if edge.weight is None or np.isnan(edge.weight) else round(edge.weight, _DIGITS),
            strength=round(edge.strength, _DIGITS),
            stability=stability(edge),
        )
        for edge in graph.edges
    )
    return replace(graph, edges=tuple(sorted(edges, key=lambda edge: (-edge.strength, edge.source, edge.target))))
