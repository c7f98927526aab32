"""Sentences that the terminal, the drawing, the notebook and the report share."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from causalvae._data.columns.codes import Codes
from causalvae._data.constraints import has_knowledge
from causalvae._errors import counted, joined
from causalvae._graph.graph import Edge
from causalvae._io import verdict
from causalvae._io.view import View
from causalvae._scm.record import Record, Shift, Training
from causalvae._settings import DEFAULT_METHOD

_MOST_MISFITS = 4  # that are named
DIRECTIONS = {
    "data": "from the data",
    "name": "from a column's name",
    "time": "from the order of time",
    "subject": "from what never changes within a subject",
    "knowledge": "from what you said",
    "given": "as in your graph",
    "formula": "from how a column was computed",
    "panel": "from a formula or a column that all subjects share",
    "method": "from the method, which weighs no alternative",
    "none": "left open",
}


def no_edges(method: str, training: Training) -> str:
    if training.ending == "stopped":
        return "No edges were found before the run was stopped."
    if method != DEFAULT_METHOD:
        return f"No edges were found: {method} left no weight above --threshold."
    return "No edges were found: the data show no link between any two columns that is clear enough to keep."


def node_word(record: Record) -> str:
    return "node" if any(column.block for column in record.columns) else "column"


def some_of(count: int, total: int, noun: str) -> str:
    return f"all {total:,} {noun}s" if count == total > 1 else f"{count:,} of {counted(total, noun)}"


def headline(view: View) -> str:
    record, method = view.record, view.record.settings.get("method", DEFAULT_METHOD)
    how = "learned from" if method == DEFAULT_METHOD else f"learned by {method} from"
    return (
        f"{counted(len(record.edges), 'edge')} among {counted(len(record.nodes), node_word(record))}, "
        f"{'fitted as given to' if record.verdict else how} {counted(record.rows, 'row')}."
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
    hidden = f", and {len(view.hidden_edges):,} more at hidden causes" if view.hidden_edges else ""
    return f"Showing the {counted(len(view.edges), 'edge')} {' and '.join(conditions)}{hidden}."


def hidden_causes(view: View) -> str | None:
    record = view.record
    if not record.hidden:
        return None
    columns = {edge.target for edge in record.hidden_edges}.difference(record.hidden)
    reach = some_of(len(columns), len(record.nodes), node_word(record))
    if len(record.hidden) == 1:
        return f"One hidden cause, which is not in the table, acts on {reach}."
    return f"{len(record.hidden):,} hidden causes, which are not in the table, act on {reach}."


def hidden_cause(view: View, name: str, most: int) -> str:
    """What it acts on, strongest first and up to `most` names, and what else it is linked to."""
    record, shown = view.record, view.acting_on_columns[name]
    columns = [edge.target for edge in record.hidden_edges if edge.source == name and edge.target not in record.hidden]
    names = comma_list([edge.target for edge in shown], most)
    if not shown:
        sentences = [f"{name} acts on {counted(len(columns), 'column')}."]
    elif len(shown) < len(columns):
        sentences = [f"{name} acts on {counted(len(columns), 'column')}, among them {names}."]
    else:
        sentences = [f"{name} acts on {names}."]
    links = defaultdict(list)
    for edge in view.into_hidden:
        if name in (edge.source, edge.target):
            way = "It depends on {}." if edge.target == name else "It acts on {} too."
            way = "It is linked to {}, with the direction open." if edge.oriented_by == "none" else way
            links[way].append(edge.source if edge.target == name else edge.target)
    sentences += [way.format(comma_list(others, most)) for way, others in links.items()]
    if record.resamples and len(columns) > 1:
        at = [record.graph.position[column] for column in columns]
        pairs = record.hidden_shares[np.ix_(at, at)].sum() / (len(at) * (len(at) - 1))
        sentences.append(f"A pair of its columns shares a hidden cause in {pairs:.0%} of resamples, on average.")
    return " ".join(sentences)


def block_reading(record: Record, block: str) -> str:
    """How a block entered the graph."""
    members = [at for at, column in enumerate(record.columns) if column.block == block]
    columns = counted(len(members), "column")
    codec = record.model.coding.nodes[record.model.coding.node_of_column[members[0]]] if record.model else None
    if isinstance(codec, Codes):
        return f"{columns} as a trained code of {codec.size}"
    if codec is None or codec.size == len(members):
        return columns
    return f"{columns} as {counted(codec.size, 'principal component')}"


def noisy_readings(view: View, most: int) -> str | None:
    nodes = set(view.nodes)
    shown = {column.name for column in view.record.columns if column.node in nodes}
    noisiest = sorted(view.record.reading_noise.items(), key=lambda item: -item[1])
    names = [f"{name} ({share:.0%})" for name, share in noisiest if name in shown]
    return f"Measured with error, as a share of the column's variance: {comma_list(names, most)}." if names else None


def comma_list(names: Iterable[str], most: int) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def direction(record: Record, edge: Edge) -> str:
    """A key of `DIRECTIONS`. It is `oriented_by`, but for what the learner took as knowledge or time unasked."""
    if edge.oriented_by == "time" and not record.in_time:
        return "subject"
    if edge.oriented_by == "knowledge" and record.verdict:
        return "given"
    if edge.oriented_by == "knowledge" and not has_knowledge(record.settings):
        is_panel = record.timeline and record.in_time and record.timeline.subjects > 1
        return "panel" if is_panel else "formula"  # a result does not say which of a panel's two reasons holds
    return edge.oriented_by


def orientations(view: View) -> str | None:
    tally = Counter(direction(view.record, edge) for edge in view.edges)
    parts = [f"{tally[kind]} {words}" for kind, words in DIRECTIONS.items() if tally[kind]]
    return f"Directions: {', '.join(parts)}." if parts and set(tally) != {"given"} else None


def name_hints(view: View) -> str | None:
    sources = {edge.source for edge in view.edges if edge.oriented_by == "name"}
    if not (names := [node for node in view.record.hinted if node in sources]):
        return None
    return f"Taken by name to come first: {joined(names)}. If that is wrong, add --name-hints off."


def misfits(record: Record) -> list[str]:
    return [node.node for node in record.checks.nodes if node.flagged] if record.checks else []


def cautions(view: View) -> list[str]:
    """The reasons to trust this graph less than usual, gravest first. The test of a given graph is told apart."""
    record, found = view.record, []
    if record.dependent_rows:
        found.append(record.dependent_rows)
    if record.training.ending == "stopped":
        found.append("The run was stopped early, so the graph is unfinished.")
    if names := misfits(record):
        found.append(f"The model fits {joined(names, _MOST_MISFITS)} poorly, so trust the edges there less.")
    if view.doubtful:
        found.append(f"A poor fit alone could explain {some_of(view.doubtful, len(view.edges), 'edge')} (doubtful).")
    return found


def caveat(view: View) -> str | None:
    """The cautions in one line, for under a drawing."""
    record, reasons = view.record, []
    if record.verdict and record.verdict.contradicted:
        reasons.append("the data contradict the graph")
    if record.dependent_rows:
        reasons.append("the rows are not independent, so the graph is unreliable")
    if names := misfits(record):
        reasons.append(f"the model fits {some_of(len(names), len(record.nodes), node_word(record))} poorly")
    if view.doubtful:
        reasons.append(f"a poor fit could explain {counted(view.doubtful, 'faint edge')}")
    return f"Caution: {'; '.join(reasons)}." if reasons else None


def overview(view: View) -> list[str]:
    """What was done, then what changes the conclusion, then the rest."""
    warnings = cautions(view)
    sentences = [
        headline(view),
        view.record.timeline and view.record.timeline.undeclared,
        verdict.outcome(view.record),
        f"Caution: {' '.join(warnings)}" if warnings else None,
        *verdict.details(view.record),
        narrowing(view),
        orientations(view),
        name_hints(view),
        hidden_causes(view),
    ]
    return [sentence for sentence in sentences if sentence]


def share(value: float) -> str:
    """A share of resamples in two digits, rounded as the percentages in drawings are."""
    return f"{round(100 * value) / 100:.2f}"


def figures(record: Record, edge: Edge) -> dict[str, str]:
    """An edge's numbers as every table and panel prints them. One that it lacks is empty."""
    return {
        "weight": "" if edge.weight is None else f"{edge.weight:+.2f}",
        "strength": f"{edge.strength:.3f}",
        "stability": "" if edge.stability is None else share(edge.stability),
        "lag": str(edge.lag) if record.in_time else "",
        "p_link": chance(edge.p_link),
        "p_arrow": chance(edge.p_arrow),
    }


def chance(value: float | None) -> str:
    """Only what is certain reads 100%."""
    if value is None:
        return ""
    return "100%" if value == 1 else f"{min(value, 0.99):.0%}"


def training_outcome(record: Record) -> str:
    return {
        "not needed": "This graph was found without training the network.",
        "converged": "Training ended normally.",
        "not converged": "Training ended before the network had settled on a graph without loops.",
        "stopped": "Training was stopped early.",
    }[record.training.ending]


def a_distance(record: Record) -> str | None:
    before, after = record.figures.get("a_distance_before"), record.figures.get("a_distance_after")
    if before is None or after is None:
        return None
    return (
        f"The domains differ by {before:.2f} as read, and by {after:.2f} once the shifts are taken out "
        "(A-distance: 0 is alike, 2 is wholly different)."
    )


def ranking_violations(record: Record) -> str | None:
    if "vrr" not in record.figures:
        return None
    return f"Fewer modalities made the model surer in {record.figures['vrr']:.0%} of trials (VRR; 0 is best)."


def shift_kind(shift: Shift) -> str:
    return "reading or noise" if shift.ambiguous else shift.kind


def modality_sizes(record: Record) -> dict[str, int]:
    return dict(Counter(column.modality for column in record.columns if column.modality))


def checks_outcome(record: Record) -> str:
    if record.checks is None:
        return "The model was not checked in this run."
    if all(node.p_parents is None and node.p_residuals is None for node in record.checks.nodes):
        return "There were too few rows to check the model."
    if not (names := misfits(record)):
        return "The model passes its checks: what it leaves unexplained looks like chance."
    return (
        f"The model fits {some_of(len(names), len(record.nodes), node_word(record))} poorly: what it leaves "
        "unexplained there still has a pattern. The usual reason is a cause that is not in the table."
    )
