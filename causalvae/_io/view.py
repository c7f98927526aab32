"""The part of a record that is shown."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

from causalvae._errors import InputError, unknown_name
from causalvae._graph.dags import walk
from causalvae._graph.graph import Edge
from causalvae._scm.record import Record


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

    @property
    def edge_columns(self) -> tuple[str, ...]:
        stability = ("stability",) if self.record.resamples else ()
        return ("source", "target", "weight", "strength", "oriented_by", *stability, "support")

    @property
    def doubtful(self) -> int:
        """How many of the edges shown are doubtful."""
        return sum(edge.support == "doubtful" for edge in self.edges)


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
    if depth is not None and (target is None or not isinstance(depth, Integral) or depth < 1):
        raise InputError("--depth takes a whole number of steps, 1 or more, and needs --target COL to count them from.")
    for option, floor in (("--min-strength", min_strength), ("--min-stability", min_stability)):
        if floor is not None and not 0 <= floor <= 1:
            raise InputError(f"{option} takes a number from 0 to 1, not {floor!r}.")
    if min_stability is None:
        min_stability = record.settings.get("min_stability")
    elif not record.resamples:
        raise InputError("--min-stability needs resamples, and this result has none. Learn it with --bootstrap 20.")
    nodes = record.nodes
    edges = tuple(
        edge
        for edge in record.edges
        if edge.strength >= (min_strength or 0)
        and (edge.stability or 0) >= (min_stability or 0)
        and not (hide_doubtful and edge.support == "doubtful")
    )
    if target is not None:
        target = _node_named(record, str(target))
        related = {edge for down in (True, False) for edge in _reached(edges, target, depth or len(nodes), down)}
        edges = tuple(edge for edge in edges if edge in related)
        kept = {target, *(edge.source for edge in edges), *(edge.target for edge in edges)}
        nodes = tuple(node for node in nodes if node in kept)
    return View(record, nodes, edges, target, min_strength, min_stability, depth, hide_doubtful)


def _node_named(record: Record, name: str) -> str:
    node_of = {column.name: column.node for column in record.columns} | {node: node for node in record.nodes}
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
