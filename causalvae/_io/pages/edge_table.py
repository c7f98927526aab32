"""The edges as a page shows them: under plain headings, and each in a sentence."""

from dataclasses import dataclass

from causalvae._errors import counted
from causalvae._graph.graph import Edge
from causalvae._io import wording
from causalvae._io.graphs.looks import edge_look, sign_of
from causalvae._io.view import View
from causalvae._scm.record import Record

Cell = tuple[str, float | None]  # its text, and the number that it sorts by


@dataclass(frozen=True)
class Heading:
    words: str
    meaning: str = ""
    numeric: bool = True


HEADINGS = {
    "source": Heading("from", numeric=False),
    "target": Heading("to", numeric=False),
    "lag": Heading("lag", "is the number of steps from cause to effect."),
    "weight": Heading(
        "weight",
        "is the slope of the edge's curve, in standard deviations. It is empty where the curve turns, or an end has no "
        "single direction, as with a category.",
    ),
    "strength": Heading("strength", "is the share of the effect's remaining variation that the edge explains."),
    "p_link": Heading("chance of link", "is the chance that the two are linked directly."),
    "p_arrow": Heading("chance of arrow", "is the chance that the link points this way, if it is there."),
    "oriented_by": Heading(
        "direction", "says what decided the arrow. An open one may point either way.", numeric=False
    ),
    "stability": Heading("stability", "is the share of resamples of the rows that link the pair."),
    "this_way": Heading("this way", "and reversed split that share by direction."),
    "reversed": Heading("reversed"),
    "support": Heading("support", "is doubtful where a poor fit alone could explain the edge.", numeric=False),
    "confounding": Heading(
        "hidden cause",
        "is unlikely where the graph around the edge rules out a hidden common cause in its place.",
        numeric=False,
    ),
}
_NOT_AT_HIDDEN_CAUSES = ("p_link", "p_arrow", "this_way", "reversed", "support", "confounding")
_BESIDE_THE_DRAWING = ("lag", "weight", "strength", "p_link", "p_arrow", "stability")


@dataclass(frozen=True)
class EdgeTable:
    headings: list[tuple[str, bool]]  # and whether the column holds numbers
    meanings: list[tuple[str, str]]
    rows: list[tuple[int, str, list[Cell]]]  # the edge's place in `View.all_edges`, its support, and its cells


def edge_table(view: View, hidden: bool = False) -> EdgeTable:
    present = {*view.filled_columns, *(("this_way", "reversed") if view.record.resamples else ())}
    shown = {name: own for name, own in HEADINGS.items() if name in present}
    if hidden:
        shown = {name: own for name, own in shown.items() if name not in _NOT_AT_HIDDEN_CAUSES}
    rows = []
    for number, edge in enumerate(view.hidden_edges, len(view.edges)) if hidden else enumerate(view.edges):
        cells = _cells(view.record, edge, with_shares=not hidden)
        rows.append((number, edge.support, [cells[name] for name in shown]))
    headings = [(own.words, own.numeric) for own in shown.values()]
    return EdgeTable(headings, [(own.words, own.meaning) for own in shown.values() if own.meaning], rows)


def _cells(record: Record, edge: Edge, with_shares: bool) -> dict[str, Cell]:
    cells: dict[str, Cell] = {
        name: (getattr(edge, name), None) for name in ("source", "target", "support", "confounding")
    }
    cells |= {name: (text, getattr(edge, name)) for name, text in wording.figures(record, edge).items()}
    cells["oriented_by"] = wording.DIRECTIONS[wording.direction(record, edge)].partition(",")[0], None
    if with_shares and record.shares is not None:
        source, target = (record.graph.position[end] for end in (record.graph.unfolded(edge), edge.target))
        for name, share in (("this_way", record.shares[source, target]), ("reversed", record.shares[target, source])):
            cells[name] = wording.share(share), share
    return cells


def panel_figures(record: Record, edge: Edge) -> list[tuple[str, str]]:
    figures = wording.figures(record, edge)
    return [(HEADINGS[name].words, figures[name]) for name in _BESIDE_THE_DRAWING if figures[name]]


def sentence(record: Record, edge: Edge) -> str:
    source, target, sign = edge.source, edge.target, sign_of(edge)
    if edge.oriented_by == "none":
        how = {1: "rise together", -1: "move in opposite ways", 0: "are linked"}[sign]
        sentences = [f"{source} and {target} {how}, but the data leave open which is the cause."]
        if edge_look(edge).leaning:
            sentences.append(f"It is more likely to be {source}.")
    else:
        later = f" {counted(edge.lag, 'step')} later" if edge.lag else ""
        how = {1: "raises", -1: "lowers", 0: "changes"}[sign]
        why = wording.DIRECTIONS[wording.direction(record, edge)]
        sentences = [f"In this graph, {source} {how} {target}{later}. The direction is {why}."]
    if edge.support == "doubtful":
        sentences.append("The edge is doubtful: a poor fit alone could explain it.")
    if edge.confounding == "unlikely":
        sentences.append("A hidden common cause is unlikely to explain it.")
    return " ".join(sentences)
