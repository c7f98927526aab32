"""Sentences that the terminal, the drawing, the notebook and the report share."""

import shlex
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from causalvae._data.table import Column, columns_by_node
from causalvae._errors import counted
from causalvae._graph.graph import Edge
from causalvae._io.view import View
from causalvae._scm.record import Record, Shift, Training
from causalvae._settings import DEFAULT_METHOD, flag

if TYPE_CHECKING:
    from causalvae._scm.checks import Checks

HIDDEN_CAUSES = "A hidden common cause, one that is not in the table, can look like an edge."

_ORIENTATIONS = {
    "data": "from the data",
    "knowledge": "following from your knowledge",
    "method": "from the method, which weighs no alternative",
    "none": "left open",
}


def no_edges(method: str, training: Training) -> str:
    if training.ending == "stopped":
        return "No edges were found before the run was stopped."
    if method != DEFAULT_METHOD:
        return f"No edges were found: {method} left no weight above --threshold."
    return "No edges were found: the data show no link between any two columns that is clear enough to keep."


def headline(view: View) -> str:
    record = view.record
    return (
        f"{counted(len(record.edges), 'edge')} among {counted(len(record.nodes), 'node')}, "
        f"learned by {record.settings.get('method', DEFAULT_METHOD)} from {counted(record.rows, 'row')}."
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
    if not conditions or not view.record.edges:
        return None
    if not view.edges:
        return f"There are no edges {' and '.join(conditions)}."
    return f"Showing the {counted(len(view.edges), 'edge')} {' and '.join(conditions)}."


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
        *(["the rows are not independent, so the graph is unreliable"] if record.dependent_rows else []),
        *([f"the model misfits at {flagged} of {counted(len(record.nodes), 'node')}"] if flagged else []),
        *([f"{counted(doubtful, 'edge')} could be misfit (drawn faintly)"] if doubtful else []),
    ]
    return f"Caution: {'; '.join(reasons)}." if reasons else None


def overview(view: View) -> list[str]:
    return [sentence for sentence in (headline(view), narrowing(view), orientations(view), doubt(view)) if sentence]


def share(value: float) -> str:
    """A share of resamples in two digits, rounded as the percentages in drawings are."""
    return f"{round(100 * value) / 100:.2f}"


def figures(edge: Edge) -> dict[str, str]:
    """An edge's numbers as every table and panel prints them. One that it lacks is empty."""
    return {
        "weight": "" if edge.weight is None else f"{edge.weight:+.2f}",
        "strength": f"{edge.strength:.3f}",
        "stability": "" if edge.stability is None else share(edge.stability),
    }


def column_type(column: Column) -> str:
    if column.kind == "number":
        return "number"
    if len(column.levels) == 2:
        return "binary"
    return "ordered category" if column.ordered else "category"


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
    type: str  # a column's type, or "vector" for a block of columns
    modality: str | None
    linked: bool  # by an edge of the view
    shifted_in: tuple[str, ...]  # domains


def describe_nodes(view: View) -> list[Node]:
    record = view.record
    first_column = {node: record.columns[first] for node, (first, *_) in columns_by_node(record.columns).items()}
    linked = {name for edge in view.edges for name in (edge.source, edge.target)}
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
    ]
