"""What a graph with open directions allows: its paths, and the equivalent graphs."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from causalvae._graph.dags import d_connected, is_dag
from causalvae._graph.equivalence import colliding_edges

MOST_ORIENTATIONS = 256
MOST_PATH_STEPS = 50_000


@dataclass(frozen=True, eq=False)
class OpenGraph:
    dag: np.ndarray
    undirected: np.ndarray  # the edges of `dag` whose direction is open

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
        colliders = colliding_edges(self.dag)
        graphs = []
        for parents in islice(self._cliques([], siblings), MOST_ORIENTATIONS):
            graph = self._extended(node, parents)
            if graph is not None and is_dag(graph) and (colliding_edges(graph) == colliders).all():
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

    def _extended(self, node: int, parents: list[int]) -> np.ndarray | None:
        """Direct the open edges around `node` by peeling off sinks that make no collider (Dor & Tarsi 1992)."""
        left = np.isfinite(steps_to(node, self.loose))
        graph, linked = self.possible.copy(), self.dag | self.dag.T | np.eye(len(left), dtype=bool)
        graph[~left] = self.dag[~left]
        graph[self.loose[node], node] = False
        graph[parents, node], graph[node, parents] = True, False

        def is_sink(candidate: int) -> bool:
            into, out = graph[:, candidate], graph[candidate] & left
            return not (out & ~into).any() and bool(linked[np.ix_(out, into)].all())

        while left.any():
            sink = next(filter(is_sink, np.flatnonzero(left).tolist()), None)
            if sink is None:
                return None
            left[sink] = graph[sink, left] = False
        return graph


def steps_to(node: int, arrows: np.ndarray, avoiding: int | None = None) -> np.ndarray:
    """The length of the shortest path from each node to `node`; infinite if there is none."""
    steps, front, count = np.full(len(arrows), np.inf), np.array([node]), 0
    while len(front):
        steps[front] = count
        front = np.flatnonzero(arrows[:, front].any(axis=1) & np.isinf(steps))
        front, count = front[front != avoiding], count + 1
    return steps
