"""The part of a record that is shown."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING

from causalvae._errors import InputError, unknown_name
from causalvae._graph.dags import walk
from causalvae._graph.graph import Edge
from causalvae._scm.record import Record

if TYPE_CHECKING:
    from causalvae._queries.effects.effect import Effect


@dataclass(frozen=True, eq=False)
class View:
    record: Record
    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    target: str | None = None
    min_strength: float | None = None
    min_stability: float | None = None
    depth: int | None = None
    hide_doubtful: bool = False
    hidden: tuple[str, ...] = ()  # the hidden causes, which are not among `nodes`
    hidden_edges: tuple[Edge, ...] = ()  # those with a hidden cause at either end, which are not among `edges`
    effects: "tuple[Effect, ...]" = ()  # for the top of the report

    @property
    def edge_columns(self) -> tuple[str, ...]:
        stability = ("stability",) if self.record.resamples else ()
        lag = ("lag",) if self.record.in_time else ()
        marks = ("oriented_by", *stability, "support", "confounding")
        return ("source", "target", "weight", "strength", *marks, *lag, "p_link", "p_arrow")

    @property
    def filled_columns(self) -> tuple[str, ...]:
        """For a reader: without the chances, if this result has none."""
        return tuple(name for name in self.edge_columns if self.record.has_chances or not name.startswith("p_"))

    @property
    def doubtful(self) -> int:
        """How many of the edges shown are doubtful."""
        return sum(edge.support == "doubtful" for edge in self.edges)

    @property
    def all_edges(self) -> tuple[Edge, ...]:
        return self.edges + self.hidden_edges

    @cached_property
    def acting_on_columns(self) -> dict[str, list[Edge]]:
        """Each hidden cause's edges to the user's nodes, strongest first."""
        edges: dict[str, list[Edge]] = {name: [] for name in self.hidden}
        for edge in self.hidden_edges:
            if edge.target not in edges:
                edges[edge.source].append(edge)
        return edges

    @property
    def into_hidden(self) -> tuple[Edge, ...]:
        return tuple(edge for edge in self.hidden_edges if edge.target in self.acting_on_columns)


def view_of(
    record: Record,
    *,
    target: str | None = None,
    depth: int | None = None,
    min_strength: float | None = None,
    min_stability: float | None = None,
    hide_doubtful: bool = False,
) -> View:
    """The edges that pass every filter and, given a target, lie on a path into it or out of it, within `depth`."""
    _check_options(record, target, depth, min_strength, min_stability)
    if min_stability is None:
        min_stability = record.settings.get("min_stability")

    def passes(edge: Edge) -> bool:
        return (
            edge.strength >= (min_strength or 0)
            and (edge.stability or 0) >= (min_stability or 0)
            and not (hide_doubtful and edge.support == "doubtful")
        )

    target = None if target is None else _node_named(record, str(target))
    edges, hidden_edges = tuple(filter(passes, record.edges)), tuple(filter(passes, record.hidden_edges))
    view = View(record, record.nodes, edges, target, min_strength, min_stability, depth, hide_doubtful)
    view = replace(view, hidden_edges=hidden_edges)
    if target is not None:
        view = _around(view, target)
    linked = {target, *ends_of(view.hidden_edges)}
    return replace(view, hidden=tuple(cause for cause in record.hidden if cause in linked))


def _check_options(
    record: Record, target: str | None, depth: int | None, min_strength: float | None, min_stability: float | None
) -> None:
    if depth is not None and (target is None or not isinstance(depth, Integral) or depth < 1):
        raise InputError("--depth takes a whole number of steps, 1 or more, and needs --target COL to count them from.")
    for option, floor in (("--min-strength", min_strength), ("--min-stability", min_stability)):
        if floor is not None and not 0 <= floor <= 1:
            raise InputError(f"{option} takes a number from 0 to 1, not {floor!r}.")
    if min_stability is not None and not record.resamples:
        raise InputError("--min-stability needs resamples, and this result has none. Learn it with --bootstrap 20.")


def _around(view: View, target: str) -> View:
    depth = view.depth or len(view.record.graph.nodes)
    related = _reached(view.all_edges, target, depth, True) | _reached(view.all_edges, target, depth, False)
    kept = {target, *ends_of(related)}
    return replace(
        view,
        nodes=tuple(node for node in view.nodes if node in kept),
        edges=tuple(edge for edge in view.edges if edge in related),
        # Even off the paths, since a hidden cause of two nodes that are shown confounds them.
        hidden_edges=tuple(edge for edge in view.hidden_edges if {edge.source, edge.target} <= kept),
    )


def ends_of(edges: Iterable[Edge]) -> set[str]:
    return {end for edge in edges for end in (edge.source, edge.target)}


def _node_named(record: Record, name: str) -> str:
    node_of = {column.name: column.node for column in record.columns}
    node_of |= {node: node for node in (*record.nodes, *record.hidden)}
    if name not in node_of:
        raise InputError(f"--target: {unknown_name('column', name, node_of)}")
    return node_of[name]


def _reached(edges: Iterable[Edge], start: str, depth: int, downstream: bool) -> set[Edge]:
    """The edges met by walking along the arrows, or against them. An open direction can be walked both ways."""
    steps = defaultdict(list)
    for edge in edges:
        near, far = (edge.source, edge.target) if downstream else (edge.target, edge.source)
        steps[near].append((edge, far))
        if edge.oriented_by == "none":
            steps[far].append((edge, near))
    reached = walk(start, lambda node: [far for _, far in steps[node]])
    return {edge for node, count in reached.items() if count < depth for edge, _ in steps[node]}
