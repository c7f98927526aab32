"""Which directions the data fix, which knowledge does, and which are open."""

from collections.abc import Callable, Collection

import numpy as np

from causalvae._discovery.stages.hill_climb import cost, reversals
from causalvae._graph.dags import Change, Graph, dag_of, edge_ends, parents_of
from causalvae._graph.equivalence import apply_meek_rules, reversed_within_class, v_structure_edges
from causalvae._monitor import Monitor
from causalvae._scm.score import Scorer

MARGIN = 6.0  # twice the log of a Bayes factor of 20
ShiftCost = Callable[[Graph], float]


class Orienter:
    """A direction is open if a graph that reverses it scores within a margin."""

    def __init__(self, scorer: Scorer, shift_cost: ShiftCost | None, monitor: Monitor) -> None:
        self._monitor, self._limit = monitor, scorer.work + scorer.work_for_reversals
        self._scorer, self._shift_cost = scorer, shift_cost
        # The more columns to a row, the more graphs fit by chance.
        self._margin = MARGIN * (1 + scorer.data.nodes / scorer.data.rows)

    def best_equivalent(self, graph: Graph) -> Graph:
        """Turn edges within the equivalence class for as long as shifts or experiments clearly favour that."""
        telling = self._scorer.data.ever_intervened | (self._shift_cost is not None)
        if not telling.any():
            return graph
        fixed, seen = self.compelled(dag_of(graph)), {graph}
        for source, target in np.argwhere(dag_of(graph) & ~fixed & (telling | telling[:, None])).tolist() * 2:
            if self._monitor.should_stop():
                break
            source, target = (source, target) if source in graph[target] else (target, source)
            rival = parents_of(reversed_within_class(dag_of(graph), fixed, source, target))
            if rival not in seen and self._worse_by(graph, rival, self._margin) < -1:
                graph = rival
                seen.add(rival)
        return graph

    def labels(self, graph: Graph, strength: np.ndarray, rows: int, misfit: np.ndarray) -> np.ndarray:
        """`strength` rests on `rows`. A mechanism's fit must also beat the `misfit` at the edge's ends."""
        margins = np.maximum(self._margin, 2 * np.maximum.outer(misfit, misfit))  # a reversal refits two
        dag = dag_of(graph)
        fixed, ruled, loadings = self.compelled(dag), self._ruled(dag), self._loadings(dag)
        found, doubted = np.zeros_like(dag), np.zeros_like(dag)
        for source, target in np.argwhere(dag & ~fixed):
            if not doubted[source, target] and not self._monitor.should_stop():
                rival = reversed_within_class(dag, fixed, source, target)
                found[source, target] = self._worse_by(graph, parents_of(rival)) > margins[source, target]
                doubted |= dag & ~rival & ~found[source, target]
        # Two unlinked parents become dependent given their child, with about the product of their strengths.
        found |= v_structure_edges(dag, np.sqrt(rows / self._margin) * strength)
        for source, target in np.argwhere((fixed | found) & ~ruled & ~doubted & ~loadings).tolist():
            if self._scorer.work < self._limit and self.speaks(graph, {source, target}):
                doubted[source, target] = self._turns_cheaply(graph, source, target, margins[source, target])
                found[source, target] = True
        smooth = np.array([self.speaks(graph, {node}) for node in range(len(graph))])
        by_structure = apply_meek_rules(dag, found & ~doubted) & ~ruled & ~doubted & ~(smooth | smooth[:, None])
        if by_structure.any() and not (self._shift_cost or self._scorer.data.intervened.any()):
            from causalvae._discovery.directions.dense import unsure_arrows  # numba takes half a second to load

            warped = any(self._scorer.family(node, parents).warped for node, parents in enumerate(graph))
            doubted |= unsure_arrows(self._scorer.data, dag, by_structure, warped, self._monitor)
        doubted &= ~loadings
        found = (found | loadings) & ~doubted
        labels = np.empty(dag.shape, object)
        labels.fill("none")  # `np.full` would make a new string for every cell
        labels[(apply_meek_rules(dag, found | ruled) & ~doubted) | ruled] = "knowledge"
        labels[apply_meek_rules(dag, found) & ~doubted & ~ruled] = "data"
        return labels

    def _ruled(self, dag: np.ndarray) -> np.ndarray:
        known = self._scorer.data.constraints
        ruled, (sources, targets) = np.zeros_like(dag), edge_ends(dag & ~self._loadings(dag))
        ruled[sources, targets] = known.required[sources, targets] | ~known.allowed[targets, sources]
        return ruled

    def _loadings(self, dag: np.ndarray) -> np.ndarray:
        """The edges from hidden causes to columns. It is the data that called for them."""
        hidden = np.arange(len(dag)) >= len(dag) - self._scorer.data.hidden
        return dag & hidden[:, None] & ~hidden

    def compelled(self, dag: np.ndarray) -> np.ndarray:
        """The edges that every equivalent graph that obeys the knowledge shares."""
        return apply_meek_rules(dag, v_structure_edges(dag) | self._ruled(dag) | self._loadings(dag))

    def speaks(self, graph: Graph, nodes: Collection[int]) -> bool:
        """Whether the mechanisms' fit is evidence of direction.

        Linear-Gaussian ones fit equivalent graphs equally well. With categories and coarse numbers, one direction fits
        better only because its kind of model is the more flexible. A run that was cut short weighs no mechanisms.
        """
        return self._is_smooth(nodes) and not all(
            self._scorer.family(node, graph[node]).linear_gaussian for node in nodes
        )

    def _is_smooth(self, nodes: Collection[int]) -> bool:
        return not self._monitor.should_stop() and not self._scorer.data.coarse[list(nodes)].any()

    def _is_warped(self, nodes: Collection[int]) -> bool:
        """Linear-Gaussian mechanisms can still differ in fit if they are so on different scales."""
        data = self._scorer.data
        return self._is_smooth(nodes) and any(data.variables[data.coding.members[node][0]].warp for node in nodes)

    def _worse_by(self, graph: Graph, rival: Graph, tie: float = MARGIN) -> float:
        scorer = self._scorer
        change = {node: parents for node, parents in enumerate(rival) if parents != graph[node]}
        if scorer.data.ever_intervened[list(change)].any():
            return cost(scorer, graph, change)
        if self.speaks(graph, change):
            return self._gap(graph, change, tie)
        if self._is_warped(change) and abs(gap := cost(scorer, graph, change)) > self._margin:
            return gap
        numbers_only = not scorer.data.is_category[list(change)].any()
        return self._shift_cost(rival) - self._shift_cost(graph) if self._shift_cost and numbers_only else 0.0

    def _gap(self, graph: Graph, change: Change, tie: float = MARGIN) -> float:
        """Warps can make either direction fit. Then the columns' own scales decide, as nature tends to add on those."""
        gap = cost(self._scorer, graph, change)
        return gap if abs(gap) > tie else cost(self._scorer.on_own_scales, graph, change)

    def _turns_cheaply(self, graph: Graph, source: int, target: int, margin: float) -> bool:
        """Whether a graph outside the equivalence class reverses the edge at little cost."""
        changes = reversals(self._scorer, graph, source, target, margin)
        return any(target in change[source] and self._gap(graph, change) < margin for change in changes)
