"""Which directions the data fix, which knowledge does, and which are open."""

from collections.abc import Callable

import numpy as np

from causalvae._daggnn.moves import cost, reversals
from causalvae._daggnn.scorer import Graph, Scorer, dag_of, parents_of
from causalvae._graph.equivalence import colliding_edges, reversed_within_class, spread_directions

MARGIN = 10.0  # twice the log of a Bayes factor of 150
ShiftCost = Callable[[Graph], float]


class Orienter:
    """A direction is open if a graph that reverses it scores within `margin`."""

    def __init__(self, scorer: Scorer, margin: float, shift_cost: ShiftCost | None) -> None:
        self._scorer, self._margin, self._shift_cost = scorer, margin, shift_cost

    def best_equivalent(self, graph: Graph) -> Graph:
        """Turn edges within the equivalence class for as long as that scores better."""
        fixed, seen = self._fixed(dag_of(graph))[1], {graph}
        for source, target in [*np.argwhere(dag_of(graph) & ~fixed).tolist()] * 2:
            source, target = (source, target) if source in graph[target] else (target, source)
            rival = parents_of(reversed_within_class(dag_of(graph), fixed, source, target))
            if rival not in seen and self._worse_by(graph, rival) < -1:
                graph = rival
                seen.add(rival)
        return graph

    def labels(self, graph: Graph) -> np.ndarray:
        dag = dag_of(graph)
        by_colliders, fixed = self._fixed(dag)
        found, doubted = np.zeros_like(dag), np.zeros_like(dag)
        for source, target in np.argwhere(dag & ~fixed):
            if not doubted[source, target]:
                rival = reversed_within_class(dag, fixed, source, target)
                found[source, target] = self._worse_by(graph, parents_of(rival)) > self._margin
                doubted |= dag & ~rival & ~found[source, target]
        ruled = self._ruled(dag)
        for source, target in np.argwhere((fixed | found) & ~ruled & ~doubted).tolist():
            doubted[source, target] = self._turns_cheaply(graph, source, target)
        labels = np.full(dag.shape, "none", dtype=object)
        labels[(fixed & ~doubted) | ruled] = "knowledge"
        labels[spread_directions(dag, by_colliders | found) & ~doubted & ~ruled] = "data"
        return labels

    def _ruled(self, dag: np.ndarray) -> np.ndarray:
        known = self._scorer.data.constraints
        return dag & (known.required | ~known.allowed.T)

    def _fixed(self, dag: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What colliders fix, and what they and knowledge do."""
        by_colliders = spread_directions(dag, colliding_edges(dag))
        return by_colliders, spread_directions(dag, by_colliders | self._ruled(dag))

    def _worse_by(self, graph: Graph, rival: Graph) -> float:
        """Plain mechanisms fit equivalent graphs equally well, so then only experiments and shifts can tell them apart."""
        scorer = self._scorer
        change = {node: parents for node, parents in enumerate(rival) if parents != graph[node]}
        plain = all(scorer.family(node, side[node]).plain for node in change for side in (graph, rival))
        if not plain or scorer.data.intervened[:, list(change)].any():
            return cost(scorer, graph, change)
        return self._shift_cost(rival) - self._shift_cost(graph) if self._shift_cost else 0.0

    def _turns_cheaply(self, graph: Graph, source: int, target: int) -> bool:
        """Whether a graph outside the equivalence class reverses the edge at little cost."""
        scorer = self._scorer
        if all(scorer.family(node, graph[node]).plain for node in (source, target)):
            return False
        changes = reversals(scorer, graph, source, target, self._margin)
        return any(target in change[source] and cost(scorer, graph, change) < self._margin for change in changes)
