"""The graph that learners return, users give and results hold: its edges, its paths, and its equivalent graphs."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from causalvae._graph.dags import d_connected, edge_ends, is_dag, steps_to
from causalvae._graph.equivalence import redirected, v_structure_edges

DRAWS = 128
KEPT_IN_DOUBT = 0.5  # of a link's chance, however clear: whatever could account for it comes back in every sample
MOST_ORIENTATIONS = 256
MOST_PATH_STEPS = 50_000


@dataclass(frozen=True)
class Node:
    name: str
    lag: int = 0  # how many steps before the present
    of: str | None = None  # with a lag, the node whose past this is
    hidden: bool = False


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    weight: float | None = None  # None where a category or a vector-valued node is involved
    strength: float = 0.0
    oriented_by: str = "data"  # or "knowledge", "name", "method", "time", or "none" if the direction is open
    stability: float | None = None
    support: str = "clear"  # or "doubtful", if misfit at this edge could account for it
    confounding: str = "possible"  # or "unlikely", if the graph around the edge rules out a hidden common cause
    lag: int = 0  # steps from cause to effect; only where a graph in time is folded onto the table's columns
    # The rest only where the default learner found the edge.
    p_link: float | None = None  # the chance that the two are directly linked
    p_arrow: float | None = None  # the chance that the link points as written, if it is there
    reversed_in: int = 0  # bit k is set if the edge points the other way in the k-th of `DRAWS` likely graphs

    def in_doubt(self) -> "Edge":
        """With the chance that is left to a link for which something else could account."""
        return replace(self, p_link=self.p_link and round(KEPT_IN_DOUBT * self.p_link, 3))


@dataclass(frozen=True, eq=False)
class CausalGraph:
    """A DAG, some of whose directions may be open. Methods take nodes by their positions."""

    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]

    @classmethod
    def of(cls, nodes: Iterable[Node], dag: np.ndarray, **marks: Any) -> "CausalGraph":
        """Each of `marks` is a field of `Edge`: a matrix, a vector in the order of `edge_ends`, or one value."""
        nodes, (sources, targets) = tuple(nodes), edge_ends(dag)
        cells = {
            name: (mark[sources, targets] if np.ndim(mark) == 2 else np.broadcast_to(mark, len(sources))).tolist()
            for name, mark in marks.items()
        }
        edges = (
            Edge(nodes[source].name, nodes[target].name, **{name: own[at] for name, own in cells.items()})
            for at, (source, target) in enumerate(zip(sources.tolist(), targets.tolist(), strict=True))
        )
        return cls(nodes, tuple(edges))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.nodes)

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def folded(self) -> tuple[Edge, ...]:
        """The edges, with each earlier step as its own node and a lag."""
        sources = ((edge, self.nodes[self.position[edge.source]]) for edge in self.edges)
        return tuple(replace(edge, source=node.of, lag=node.lag) if node.of else edge for edge, node in sources)

    def unfolded(self, edge: Edge) -> str:
        """The node that a folded edge comes from."""
        return self._pasts.get((edge.source, edge.lag), edge.source)

    @cached_property
    def _pasts(self) -> dict[tuple[str | None, int], str]:
        return {(node.of, node.lag): node.name for node in self.nodes if node.of}

    def matrix(self, mark: str, absent: Any = 0.0) -> np.ndarray:
        """Nodes × nodes of a field of `Edge`."""
        matrix = np.full((len(self.nodes),) * 2, absent, dtype=object if isinstance(absent, str) else float)
        matrix[self._ends(self.edges)] = [getattr(edge, mark) for edge in self.edges]
        return matrix

    @cached_property
    def dag(self) -> np.ndarray:
        return self._linking(self.edges)

    @cached_property
    def undirected(self) -> np.ndarray:
        """The edges of `dag` whose direction is open."""
        return self._linking([edge for edge in self.edges if edge.oriented_by == "none"])

    def _ends(self, edges: Iterable[Edge]) -> tuple[list[int], list[int]]:
        pairs = [(self.position[edge.source], self.position[edge.target]) for edge in edges]
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    def _linking(self, edges: Iterable[Edge]) -> np.ndarray:
        matrix = np.zeros((len(self.nodes),) * 2, bool)
        matrix[self._ends(edges)] = True
        return matrix

    @cached_property
    def loose(self) -> np.ndarray:
        return self.undirected | self.undirected.T

    @cached_property
    def possible(self) -> np.ndarray:
        """The arrows that some equivalent graph has."""
        return self.dag | self.loose

    def reaches(self, cause: int, outcome: int) -> bool:
        return bool(np.isfinite(steps_to(outcome, self.dag)[cause]))

    def must_reach(self, cause: int, outcome: int) -> bool:
        return bool(np.isfinite(steps_to(outcome, self.dag & ~self.undirected)[cause]))

    def adjustment_set(self, cause: int, outcome: int, double: bool = True) -> list[int]:
        """The causes of the cause and of the outcome, less whatever may descend from either (double selection).

        Causes of the nodes between them count as the outcome's. Without `double`, only those are taken.
        """
        below = np.isfinite(steps_to(cause, self.dag.T))
        after = below & np.isfinite(steps_to(outcome, self.dag))
        after[cause], after[outcome] = False, True
        needed = (self.dag[:, after].any(axis=1) | double & self.dag[:, cause]) & ~below
        needed[outcome] = False
        # A node that an open edge could put after the cause is left out, unless a back door then opens.
        suspect = np.isfinite(steps_to(cause, self.possible.T))
        if not below[outcome]:
            suspect |= np.isfinite(steps_to(outcome, self.possible.T, avoiding=cause))
        back_doors = self.dag.copy()
        back_doors[cause, after] = False
        safe = needed & ~suspect
        return np.flatnonzero(needed if d_connected(back_doors, cause, safe)[outcome] else safe).tolist()

    def total_is_open(self, cause: int, outcome: int) -> bool:
        """It is, exactly when a possibly causal path starts with an undirected edge (Perković 2020)."""
        return bool((self.loose[cause] & np.isfinite(steps_to(outcome, self.possible, avoiding=cause))).any())

    def direct_is_open(self, cause: int, outcome: int) -> bool:
        return bool(self.possible[cause, outcome] and self.loose[outcome].any())

    def paths(self, cause: int, outcome: int) -> Iterator[list[int]]:
        """The possibly causal paths, shortest first."""
        left = steps_to(outcome, self.possible, avoiding=cause)
        waiting: list[tuple[float, int, list[int]]] = [(0, 0, [cause])]
        for _ in range(MOST_PATH_STEPS):
            if not waiting:
                return
            *_, path = heapq.heappop(waiting)
            if path[-1] == outcome:
                yield path
                continue
            for node in np.flatnonzero(self.possible[path[-1]] & np.isfinite(left)).tolist():
                if node not in path:
                    heapq.heappush(waiting, (len(path) + left[node], -len(path), [*path, node]))

    def others(self, node: int) -> list[np.ndarray]:
        """An equivalent DAG for each other set of parents that `node` can have.

        What setting a node does depends only on its parents and on the joint distribution, which they all share.
        """
        siblings = np.flatnonzero(self.loose[node]).tolist()
        colliders = v_structure_edges(self.dag)
        graphs = []
        for parents in islice(self._cliques([], siblings), MOST_ORIENTATIONS):
            arrows = [(other, node) if other in parents else (node, other) for other in siblings]
            graph = redirected(self.dag, self.undirected, arrows) if arrows else None
            if graph is not None and (v_structure_edges(graph) == colliders).all():
                graphs.append(graph)
        # An edge may also be open because a graph outside the class fits about as well.
        for sibling in siblings:
            if all(graph[sibling, node] == self.dag[sibling, node] for graph in graphs):
                turned = self.dag.copy()
                turned[[sibling, node], [node, sibling]] ^= True
                graphs += [turned] * is_dag(turned)
        return [graph for graph in graphs if (graph[:, node] != self.dag[:, node]).any()]

    def _cliques(self, chosen: list[int], candidates: list[int]) -> Iterator[list[int]]:
        """Parents that are not linked to each other would make a new collider."""
        yield chosen
        for place, node in enumerate(candidates):
            linked = [other for other in candidates[place + 1 :] if self.dag[node, other] or self.dag[other, node]]
            yield from self._cliques([*chosen, node], linked)
