"""An effect as a file: JSON, a plot, or a page to hand on."""

import json
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from causalvae._errors import InputError
from causalvae._io.files import check_output, write_atomically
from causalvae._io.names import title_of
from causalvae._io.reproduce import effect_commands
from causalvae._queries.effects import text
from causalvae._queries.effects.effect import Effect, Reported
from causalvae._queries.effects.reporting import fingerprint
from causalvae._scm.record import Record

SUFFIXES = (".html", ".json", ".svg", ".png", ".pdf")
_ESTIMATES = {
    "crude": "with no adjustment",
    "model": "from the model alone",
    "robust": "from the rows",
    "line": "if the response is a line",
}


def save_effect(record: Record | None, inputs: Sequence[str], effect: Effect, path: Path) -> None:
    check_output(path, SUFFIXES, inputs)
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
    if not is_from(effect, record):
        raise InputError(f"{path} is an effect of {effect.cause!r} on {effect.outcome!r} from another result. {again}")
    return effect


def is_from(effect: Effect, record: Record) -> bool:
    """An effect of an earlier release has no fingerprint, but its columns and paths must be this result's."""
    if effect.result:
        return effect.result == fingerprint(record)
    links = {frozenset((edge.source, edge.target)) for edge in record.graph.folded}
    steps = {frozenset(step) for path in effect.paths for step in pairwise(path)}
    return {effect.cause, effect.outcome} <= set(record.nodes) and steps <= links


def facts(record: Record | None, effect: Effect) -> dict[str, list[str]]:
    """What stands under the opening sentence, by heading."""
    found: dict[str, list[str]] = {}
    if effect.total is not None:
        found[f"Change ({effect.percent} interval)" if effect.total_interval else "Change"] = text.with_interval(
            effect, Reported(effect.total, effect.total_interval, 0)
        )
    if effect.risk_ratio:
        found["Risk ratio"] = text.risk_ratio(effect)
    if effect.total_range:
        found["Range that the graph allows"] = [text.amounts(effect, effect.total_range)]
    if effect.undecided:
        found["Still to settle"] = [
            f"If {own.column} came before {effect.cause}, the change is about "
            f"{text.amounts(effect, own.if_before)}; if after, about {text.amounts(effect, own.if_after)}."
            for own in effect.undecided
        ]
    if effect.assumption:
        found["Assumption"] = [effect.assumption]
    titles = [title_of(record, name) if record else name for name in effect.adjusted_for]
    if titles or "charts" not in effect.series:
        found["Adjusted for"] = [", ".join(titles) or "nothing"]
    return found


def estimates(effect: Effect) -> dict[str, Reported]:
    """Every figure beside the answer, under a name in plain words."""
    return (
        {_ESTIMATES.get(name, name): own for name, own in effect.estimates.items()}
        | effect.parts
        | {f"{effect.by}: {name}": own for name, own in effect.subgroups.items()}
    )


def _page(record: Record | None, effect: Effect) -> str:
    from causalvae._io.pages.effect_graph import relevant_part
    from causalvae._io.pages.effect_plots import panels_of
    from causalvae._io.pages.panels import images_by_section
    from causalvae._io.pages.rendering import drawing, render

    return render(
        "effect.html",
        effect=effect,
        text=text,
        facts=facts(record, effect),
        estimates=estimates(effect),
        images=images_by_section(panels_of(effect)),
        # A design that compares dates or the sides of a cutoff does not rest on the graph.
        drawing=drawing(relevant_part(record, effect)) if record and "charts" not in effect.series else None,
        record=record,
        command=record and effect_commands(record, effect),
    )
