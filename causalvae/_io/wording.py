"""Sentences that the terminal, the drawing, the notebook and the report share."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from causalvae._data.columns.cells import as_number
from causalvae._data.table import Column, columns_by_node
from causalvae._errors import counted
from causalvae._graph.graph import Edge
from causalvae._io import verdict
from causalvae._io.view import View
from causalvae._scm.record import Record, Shift, Training
from causalvae._settings import DEFAULT_METHOD, flag

if TYPE_CHECKING:
    from causalvae._scm.checks.residuals import Checks

HIDDEN_CAUSES = "A hidden common cause, one that is not in the table, can look like an edge."
HIDDEN_CAUSES_LEFT = (
    "Not every hidden common cause shows in the data. One could still account for an edge whose confounding is "
    '"possible".'
)
STANDING_NOTES = (HIDDEN_CAUSES, HIDDEN_CAUSES_LEFT)

_NO_AND_YES = (("no", "yes"), ("n", "y"), ("false", "true"))
_ORIENTATIONS = {
    "data": "from the data",
    "time": "from the order of time",
    "knowledge": "following from your knowledge",
    "method": "from the method, which weighs no alternative",
    "none": "left open",
}


def standing_note(settings: dict[str, Any], learned: bool) -> str:
    """The caution that holds for every run, by whether it looked for hidden causes."""
    looked = settings.get("method", DEFAULT_METHOD) == DEFAULT_METHOD and settings.get("hidden") not in ("off", "0")
    return HIDDEN_CAUSES_LEFT if learned and looked else HIDDEN_CAUSES


def no_edges(method: str, training: Training) -> str:
    if training.ending == "stopped":
        return "No edges were found before the run was stopped."
    if method != DEFAULT_METHOD:
        return f"No edges were found: {method} left no weight above --threshold."
    return "No edges were found: the data show no link between any two columns that is clear enough to keep."


def headline(view: View) -> str:
    record = view.record
    how = "fitted as given to" if record.verdict else f"learned by {record.settings.get('method', DEFAULT_METHOD)} from"
    return (
        f"{counted(len(record.edges), 'edge')} among {counted(len(record.nodes), 'node')}, "
        f"{how} {counted(record.rows, 'row')}."
    )


def narrowing(view: View) -> str | None:
    """What the view leaves out, if anything."""
    conditions = [
        *([f"on a path to or from {view.target}"] if view.target is not None else []),
        *([f"within {counted(view.depth, 'step')} of it"] if view.depth else []),
        *([f"of strength {view.min_strength:g} or more"] if view.min_strength else []),
        *([f"of stability {view.min_stability:g} or more"] if view.min_stability else []),
        *(["with clear support"] if view.hide_doubtful else []),
    ]
    if not conditions or not (view.record.edges or view.record.hidden_edges):
        return None
    if not view.all_edges:
        return f"There are no edges {' and '.join(conditions)}."
    hidden = f", {len(view.hidden_edges):,} of them at hidden causes" if view.hidden_edges else ""
    return f"Showing the {counted(len(view.all_edges), 'edge')} {' and '.join(conditions)}{hidden}."


def hidden_causes(view: View) -> str | None:
    record = view.record
    if not record.hidden:
        return None
    columns = {edge.target for edge in record.hidden_edges}.difference(record.hidden)
    causes = "One hidden cause acts" if len(record.hidden) == 1 else f"{len(record.hidden):,} hidden causes act"
    return f"{causes} on {len(columns):,} of the {counted(len(record.nodes), 'node')}."


def hidden_cause(view: View, name: str, most: int) -> str:
    """What it acts on, strongest first and up to `most` names, and what else it is linked to."""
    record, shown = view.record, view.acting_on_columns[name]
    columns = [edge.target for edge in record.hidden_edges if edge.source == name and edge.target in record.nodes]
    names = listed([edge.target for edge in shown], most)
    if not shown:
        sentences = [f"{name} acts on {counted(len(columns), 'column')}."]
    elif len(shown) < len(columns):
        sentences = [f"{name} acts on {counted(len(columns), 'column')}, among them {names}."]
    else:
        sentences = [f"{name} acts on {f'these {len(shown):,} columns: ' * (len(shown) > 1)}{names}."]
    links = defaultdict(list)
    for edge in view.into_hidden:
        if name in (edge.source, edge.target):
            way = "It depends on {}." if edge.target == name else "It acts on {} too."
            way = "It is linked to {}, with the direction open." if edge.oriented_by == "none" else way
            links[way].append(edge.source if edge.target == name else edge.target)
    sentences += [way.format(listed(others, most)) for way, others in links.items()]
    if record.resamples and len(columns) > 1:
        at = [record.graph.position[column] for column in columns]
        pairs = record.hidden_shares[np.ix_(at, at)].sum() / (len(at) * (len(at) - 1))
        sentences.append(f"A pair of its columns shares a hidden cause in {pairs:.0%} of resamples, on average.")
    return " ".join(sentences)


def noisy_readings(view: View, most: int) -> str | None:
    shown = {column.name for column in view.record.columns if column.node in view.nodes}
    noisiest = sorted(view.record.reading_noise.items(), key=lambda item: -item[1])
    names = [f"{name} ({share:.0%})" for name, share in noisiest if name in shown]
    return f"Share of the variance that is noise in the reading: {listed(names, most)}." if names else None


def listed(names: Iterable[str], most: int) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def confounding(view: View) -> str | None:
    unlikely = sum(edge.confounding == "unlikely" for edge in view.edges)
    return f"Confounding is unlikely at {unlikely:,} of {counted(len(view.edges), 'edge')}." if unlikely else None


def orientations(view: View) -> str | None:
    tally = Counter(edge.oriented_by for edge in view.edges)
    parts = [f"{tally[kind]} {words}" for kind, words in _ORIENTATIONS.items() if tally[kind]]
    return f"Directions: {', '.join(parts)}." if parts else None


def doubt(view: View) -> str | None:
    if not view.doubtful:
        return None
    return f"Doubtful: {view.doubtful:,} of {counted(len(view.edges), 'edge')}, which misfit could account for."


def caveat(view: View) -> str | None:
    """In one line, the reasons to trust this graph less than usual."""
    record, doubtful = view.record, view.doubtful
    flagged = sum(node.flagged for node in record.checks.nodes) if record.checks else 0
    reasons = [
        *(["the data contradict the graph"] if record.verdict and record.verdict.contradicted else []),
        *(["the rows are not independent, so the graph is unreliable"] if record.dependent_rows else []),
        *([f"the model misfits at {flagged} of {counted(len(record.nodes), 'node')}"] if flagged else []),
        *([f"{counted(doubtful, 'edge')} could be misfit (drawn faintly)"] if doubtful else []),
    ]
    return f"Caution: {'; '.join(reasons)}." if reasons else None


def overview(view: View) -> list[str]:
    parts = (headline, hidden_causes, narrowing, orientations, doubt, confounding)
    tested = [verdict.outcome(view.record), *verdict.details(view.record)]
    return [sentence for sentence in (*(part(view) for part in parts), *tested) if sentence]


def share(value: float) -> str:
    """A share of resamples in two digits, rounded as the percentages in drawings are."""
    return f"{round(100 * value) / 100:.2f}"


def figures(edge: Edge) -> dict[str, str]:
    """An edge's numbers as every table and panel prints them. One that it lacks is empty."""
    return {
        "weight": "" if edge.weight is None else f"{edge.weight:+.2f}",
        "strength": f"{edge.strength:.3f}",
        "stability": "" if edge.stability is None else share(edge.stability),
    } | ({"lag": str(edge.lag)} if edge.lag else {})


def column_type(column: Column) -> str:
    if column.kind == "number":
        return "number"
    if len(column.levels) == 2:
        return "binary"
    return "ordered category" if column.ordered else "category"


def contrast(column: Column) -> str | None:
    """Which way the signs at a binary column run, unless its levels say so. In the alphabet, "high" is below "low"."""
    levels = tuple(level.casefold() for level in column.levels)
    if len(levels) != 2 or levels in _NO_AND_YES or None not in map(as_number, levels):
        return None
    return f"{column.levels[1]} vs {column.levels[0]}"


def training_outcome(record: Record) -> str:
    training = record.training
    if training.ending == "not needed":
        return "This model needed no gradient training."
    ending = {"converged": "converged", "not converged": "did not converge", "stopped": "was stopped early"}
    return f"Training {ending[training.ending]}" + ("." if training.h is None else f", with h = {training.h:.1e}.")


def a_distance(record: Record) -> str | None:
    before, after = record.figures.get("a_distance_before"), record.figures.get("a_distance_after")
    if before is None or after is None:
        return None
    return f"A-distance between domains: {before:.2f} before adaptation, {after:.2f} after (0 alike, 2 separable)."


def ranking_violations(record: Record) -> str | None:
    if "vrr" not in record.figures:
        return None
    return f"Confidence rose when a modality was hidden in {record.figures['vrr']:.0%} of comparisons (VRR)."


def shift_kind(shift: Shift) -> str:
    return "reading or noise" if shift.ambiguous else shift.kind


def modality_sizes(record: Record) -> dict[str, int]:
    return dict(Counter(column.modality for column in record.columns if column.modality))


def checks_outcome(checks: "Checks") -> str:
    flagged = sum(node.flagged for node in checks.nodes)
    if all(node.p_parents is None and node.p_residuals is None for node in checks.nodes):
        return "There were too few rows to check the model."
    if not flagged:
        return "No sign of misfit: every residual that could be tested looks like independent noise."
    return (
        f"The model misfits at {flagged} of {counted(len(checks.nodes), 'node')}, whose residuals are not independent "
        "noise. An unmeasured cause or a missing mechanism is likely, so trust their edges less."
    )


def command(view: View) -> str:
    """The shell commands that learn the same result and show the same part of it, one a line."""
    learn, settings = ["learn", *(view.record.sources or ("DATA.csv",))], view.record.settings
    if view.record.verdict:
        learn = ["fit", *learn[1:], *view.record.verdict.arguments]
    in_either = {"target": view.target, "min_stability": view.min_stability}
    # learn has no --depth, and its --min-strength would change the model.
    in_show = {"depth": view.depth, "min_strength": view.min_strength, "hide_doubtful": view.hide_doubtful or None}
    if not any(in_show.values()):
        return _command_line(learn, settings | in_either)
    saving = f"{_command_line(learn, settings)} -o result.json"
    return f"{saving}\n{_command_line(['show', 'result.json'], in_either | in_show)}"


def _command_line(arguments: list[str], options: dict[str, Any]) -> str:
    words = ["causalvae", *arguments]
    for option, value in options.items():
        if value is True:
            words.append(flag(option))
        elif value is not None and (option, value) != ("method", DEFAULT_METHOD):
            for item in value if isinstance(value, list) else [value]:
                words += [flag(option), str(item)]
    return shlex.join(words)


@dataclass(frozen=True)
class Node:
    name: str
    type: str  # a column's type, "vector" for a block of columns, or "hidden"
    modality: str | None
    linked: bool  # by an edge of the view
    shifted_in: tuple[str, ...]  # domains


def describe_nodes(view: View) -> list[Node]:
    """The user's, then the hidden causes."""
    record = view.record
    first_column = {node: record.columns[first] for node, (first, *_) in columns_by_node(record.columns).items()}
    linked = {name for edge in view.all_edges for name in (edge.source, edge.target)}
    shifted_in: dict[str, dict[str, None]] = defaultdict(dict)
    for shift in record.shifts:
        shifted_in[shift.node][shift.domain] = None
    return [
        Node(
            name=name,
            type="vector" if first_column[name].block else column_type(first_column[name]),
            modality=first_column[name].modality,
            linked=name in linked,
            shifted_in=tuple(shifted_in[name]),
        )
        for name in view.nodes
    ] + [Node(name, "hidden", None, name in linked, tuple(shifted_in[name])) for name in view.hidden]
