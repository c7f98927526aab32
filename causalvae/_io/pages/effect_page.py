"""An effect as a file: JSON, a plot, or a page to hand on."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from causalvae._errors import InputError
from causalvae._io.files import check_output, write_atomically
from causalvae._io.view import View, view_of
from causalvae._queries.effects import text
from causalvae._queries.effects.effect import ESTIMATORS, Effect, signed
from causalvae._scm.record import Record

SUFFIXES = (".html", ".json", ".svg", ".png", ".pdf")


def save_effect(record: Record | None, inputs: Sequence[str], effect: Effect, path: Path) -> None:
    check_output(path, SUFFIXES, [*(record.inputs if record else ()), *inputs])
    suffix = path.suffix.lower()
    if suffix == ".json":
        write_atomically(path, json.dumps(effect.to_dict(), indent=2) + "\n")
    elif suffix == ".html":
        write_atomically(path, _page(record, effect))
    else:
        from causalvae._io.pages.effect_plots import summary_plot

        write_atomically(path, summary_plot(effect, suffix))


def read_effect(path: Path, record: Record) -> Effect:
    again = "Write one with: causalvae effect RESULT.json CAUSE OUTCOME -o EFFECT.json"
    try:
        effect = Effect.from_dict(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise InputError(f"{path} is not a saved effect. {again}") from None
    if effect.cause not in record.nodes or effect.outcome not in record.nodes:
        raise InputError(
            f"{path} is an effect of {effect.cause!r} on {effect.outcome!r}, not from this result. {again}"
        )
    return effect


def headline(effect: Effect) -> dict[str, Any]:
    """What the template `effect_headline` shows."""
    total, interval = (
        text.told(effect, effect.total_range if effect.total is None else effect.total),
        text.told(effect, effect.total_interval),
    )
    levels = total if isinstance(total, dict) else {None: total}
    return {
        "heading": text.heading(effect),
        "figures": [
            (
                level,
                "open: " * (effect.total is None) + signed(own),
                interval and signed(interval[level] if level else interval),
            )
            for level, own in levels.items()
        ],
        "estimator": ESTIMATORS[effect.estimator],
        "effect": effect,
    }


def _page(record: Record | None, effect: Effect) -> str:
    from causalvae._io.graphs.looks import key
    from causalvae._io.graphs.tags import tags_of
    from causalvae._io.names import describe_nodes
    from causalvae._io.pages.effect_plots import panels_of
    from causalvae._io.pages.panels import images_by_section
    from causalvae._io.pages.report import inline_svg, render

    view = record and _relevant_part(record, effect)
    return render(
        "effect.html",
        effect=effect,
        headline=headline(effect),
        estimates={name: text.with_interval(effect, estimate) for name, estimate in effect.estimates.items()},
        subgroups={name: text.with_interval(effect, estimate) for name, estimate in effect.subgroups.items()},
        checks=text.checks(effect),
        paths=[text.path_text(effect, path) for path in effect.paths],
        images=images_by_section(panels_of(effect)),
        svg=view and inline_svg(view),
        key=view and key(view, describe_nodes(view), tags_of(view)),
    )


def _relevant_part(record: Record, effect: Effect) -> View:
    """The paths, and how the columns adjusted for, the instrument and the hidden causes are tied to them."""
    core = {effect.cause, effect.outcome, *(node for path in effect.paths for step in pairwise(path) for node in step)}
    core |= {effect.first_stage.instrument} if effect.first_stage else set()
    shown = {*core, *effect.adjusted_for}
    shown |= {edge.source for edge in record.hidden_edges if edge.target in core} | set(effect.hidden)
    among = [edge for edge in record.edges + record.hidden_edges if {edge.source, edge.target} <= shown]
    tied = {end for edge in among if core & {edge.source, edge.target} for end in (edge.source, edge.target)}
    # An edge between two adjusted columns matters only if it is what ties one of them in.
    beside = tied - core - set(record.hidden)
    kept = {edge for edge in among if not {edge.source, edge.target} <= beside}
    return replace(
        view_of(record),
        nodes=tuple(node for node in record.nodes if node in shown),
        edges=tuple(edge for edge in record.edges if edge in kept),
        hidden=tuple(node for node in record.hidden if node in shown),
        hidden_edges=tuple(edge for edge in record.hidden_edges if edge in kept),
        target=effect.outcome,
    )
