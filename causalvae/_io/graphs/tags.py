"""The small print under a node's name: tags for a wide hidden cause, a label, and a binary column's levels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from causalvae._data.table import Column
from causalvae._graph.graph import Edge
from causalvae._io.graphs.lags import OWN_PAST, merged, under_names
from causalvae._io.names import contrast
from causalvae._io.view import View

_MOST_ARROWS = 8  # from one hidden cause; by eye, where a fan starts to cross the whole drawing
_MOST_ITEMS = 12  # the longest scales of common questionnaires
_OWN = 0.6  # of its strength; in the suite's first cases, batch effects have 0.42 and 0.55, and a trait 0.67
_SHORT_NAME = 4  # letters
_TAGS_IN_A_LINE = 4
_LONGEST = 40  # letters


@dataclass(frozen=True)
class Tags:
    drawn: dict[int, Edge]  # by their place in `View.all_edges`
    of_cause: dict[str, str]
    on_column: dict[str, list[Edge]]  # the edges that are not drawn, in the order of their causes
    reach: dict[str, int]  # how many columns each cause with a tag acts on
    lags: dict[int, str] = field(default_factory=dict)  # the labels of drawn edges
    in_time: dict[str, list[tuple[str, Edge]]] = field(default_factory=dict)  # a node's own past and calendar
    captions: dict[str, list[str]] = field(default_factory=dict)  # a column's label, and a binary one's levels
    line_of: dict[int, int] = field(default_factory=dict)  # the drawn edge that stands for each that has a line

    def tag_for(self, edge: Edge) -> str:
        """What stands for an edge that has no line, under its target's name."""
        return OWN_PAST if edge.source == edge.target else self.of_cause[edge.source]

    def lines(self, name: str) -> list[list[tuple[str, Edge | None]]]:
        """What stands under a node's name: pieces of text, each with the edge that it stands for."""
        if name in self.of_cause:
            tag, reach = self.of_cause[name], f"acts on {self.reach[name]:,} columns"
            return [[(reach if tag == name else f"{tag}: {reach}", None)]]
        edges = self.on_column.get(name, [])
        starts = range(0, len(edges), _TAGS_IN_A_LINE)
        causes = [[(self.of_cause[edge.source], edge) for edge in edges[at : at + _TAGS_IN_A_LINE]] for at in starts]
        captions = [[(text, None)] for text in self.captions.get(name, [])]
        lines: list[Sequence[tuple[str, Edge | None]]] = [*captions, self.in_time.get(name, []), *causes]
        return [list(line) for line in lines if line]


def tags_of(view: View) -> Tags:
    strongest: dict[str, float] = defaultdict(float)
    for edge in view.all_edges:
        for end in (edge.source, edge.target):
            strongest[end] = max(strongest[end], edge.strength)
    of_cause, on_column, reach, tagged = {}, defaultdict(list), {}, set()
    for cause, edges in view.acting_on_columns.items():
        if len(edges) > _MOST_ARROWS and cause != view.target:
            of_cause[cause], reach[cause] = cause, len(edges)
            for edge in _without_items(edges, strongest):
                on_column[edge.target].append(edge)
                tagged.add(edge)
    if any(len(cause) > _SHORT_NAME for cause in of_cause):
        of_cause = {cause: f"H{view.record.hidden.index(cause) + 1}" for cause in of_cause}
    drawn = {number: edge for number, edge in enumerate(view.all_edges) if edge not in tagged}
    line_of, lags = merged(drawn)
    drawn = {number: edge for number, edge in drawn.items() if line_of.get(number) == number}
    captions = {column.name: _captions(column) for column in view.record.columns if column.name in strongest}
    return Tags(drawn, of_cause, dict(on_column), reach, lags, under_names(view), captions, line_of)


def _without_items(edges: list[Edge], strongest: dict[str, float]) -> list[Edge]:
    """A trait keeps the arrows to its own items: a few that are their strongest edges, and most of its strength."""
    own = [edge for edge in edges if edge.strength == strongest[edge.target]]
    is_trait = len(own) <= _MOST_ITEMS and sum(e.strength for e in own) > _OWN * sum(e.strength for e in edges)
    return [edge for edge in edges if edge not in own] if is_trait else edges


def _captions(column: Column) -> list[str]:
    texts = filter(None, (column.label, contrast(column)))
    return [text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…" for text in texts]


def no_tags(view: View) -> Tags:
    edges = dict(enumerate(view.all_edges))
    return Tags(edges, {}, {}, {}, {number: f"lag {edge.lag}" for number, edge in edges.items() if edge.lag})
