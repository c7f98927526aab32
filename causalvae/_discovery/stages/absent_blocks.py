"""Refining the edges when whole blocks of columns are absent from many rows.

Drawn values only echo the graph that they were drawn from: they hide a missing edge and vouch for a false one. So
the edges between two blocks are judged on the rows that show both, and draws stand in only for the other parents.

An effective sample size for each pair is only a rough guide to how much the seen rows say about an edge.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from causalvae._discovery.search.search import Found, search
from causalvae._discovery.stages.hill_climb import hill_climb
from causalvae._discovery.stages.start import SEED, gram_problem, node_lines
from causalvae._graph.dags import Graph, dag_of
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.data import Data
from causalvae._scm.latent.gaps import Gaps, Gaussian
from causalvae._scm.score import Scorer

_OFTEN_ABSENT = 0.2
_MOST_BLOCKS = 8
_FEWEST_ROWS = 30
_COST_FACTORS = (1.0, 0.4, 2.0)  # for the first searches; each gives another way in
_ROUNDS = 4
_EM_STEPS = 40
_DOUBTFUL = 4.0  # an edge is retested if its expected gain is under this many times its cost


def absent_blocks(data: Data) -> np.ndarray:
    """Blocks × nodes: the modalities, or else nodes that are often missing together; then the rest. Empty if none."""
    missing = data.missing[[members[0] for members in data.coding.members]]
    often = missing.mean(axis=1) > _OFTEN_ABSENT
    if len(data.modalities) or not often.any():
        blocks = [modality for modality in data.modalities if often[modality].any()]
    else:
        pattern = np.unique(np.packbits(missing, axis=1), axis=0, return_inverse=True)[1]
        blocks = [pattern == own for own in dict.fromkeys(pattern[often].tolist())]
    if not 0 < len(blocks) <= _MOST_BLOCKS:
        return np.zeros((0, data.nodes), bool)
    return np.array([block for block in (*blocks, ~np.any(blocks, axis=0)) if block.any()])


def climb_by_blocks(scorer: Scorer, graph: Graph, blocks: np.ndarray, work: float, monitor: Monitor) -> Graph:
    data = scorer.data
    shown = blocks @ ~data.missing[[members[0] for members in data.coding.members]]
    for one, other in combinations_with_replacement(range(len(blocks)), 2):
        rows = shown[one] & shown[other]
        if rows.sum() < _FEWEST_ROWS:
            continue
        free = np.outer(blocks[one], blocks[other]) | np.outer(blocks[other], blocks[one])
        fixed = data.constraints.required | (dag_of(graph) & ~free)
        part = replace(data.take(rows), constraints=Constraints((data.allowed & free) | fixed, fixed))
        on_part = scorer.on(part, np.ascontiguousarray(scorer.sample.values[:, rows]))
        nodes = np.flatnonzero(blocks[one] | blocks[other]).tolist()
        graph = hill_climb(on_part, graph, nodes, work * free.mean(), monitor)
    return graph


@dataclass(frozen=True, eq=False)
class _Candidate:
    dag: np.ndarray
    expected: Gaussian  # the statistics of whole rows that this graph expects
    score: float


class BlockEm:
    """For linear, normal mechanisms. The search starts from expected statistics, with each edge's cost raised by the
    rows over those that show both its ends. The exact likelihood of the seen cells then polishes the graph."""

    def __init__(self, data: Data, warped: bool, floor: float, monitor: Monitor) -> None:
        self._data, self._monitor = data, monitor
        lines = node_lines(data, warped)
        self._problem = gram_problem(data, lines, floor)
        features = data.within_domains(np.vstack(lines))
        self._gaps, self._saturated = Gaps(features), Gaussian.fit(features)
        self._owner = np.repeat(np.arange(data.nodes), self._problem.own)
        self._inflated = (self._problem.edge_cost + self._problem.feature_cost * self._problem.own).T
        self._cost = np.maximum(self._inflated / data.inflation, -data.rows_together * np.log1p(-min(floor, 0.999)))

    def best(self) -> np.ndarray:
        starts = {}
        for factor in _COST_FACTORS:
            dag = self._search(self._saturated, factor * self._inflated, None, 10)
            starts[dag.tobytes()] = dag
            if self._monitor.should_stop():
                return next(iter(starts.values()))
        return min(
            (self._improve(self._fit(dag, self._saturated)) for dag in starts.values()), key=lambda c: c.score
        ).dag

    def _improve(self, best: _Candidate) -> _Candidate:
        for _ in range(_ROUNDS):
            before = best
            gains = self._expected_gains(best)
            doubtful = best.dag & ~self._data.constraints.required & (gains < _DOUBTFUL * self._inflated)
            for edge in sorted(map(tuple, np.argwhere(doubtful)), key=lambda edge: gains[edge] / self._inflated[edge]):
                if self._monitor.should_stop():
                    return best
                without = best.dag.copy()
                without[edge] = False
                best = min(best, self._fit(without, best.expected, best.score), key=lambda c: c.score)
            # Expected statistics understate what an absent edge would gain, so additions are offered cheaply.
            for cost in (self._cost, np.where(best.dag | best.dag.T, self._cost, self._cost / self._data.inflation)):
                if ((dag := self._search(best.expected, cost, best.dag, 3)) != best.dag).any():
                    best = min(best, self._fit(dag, best.expected, best.score), key=lambda c: c.score)
            if best.score > before.score - 1 or self._monitor.should_stop():
                break
        return best

    def _search(
        self, statistics: Gaussian, cost: np.ndarray, start: np.ndarray | None, kicks_per_node: int
    ) -> np.ndarray:
        scale = np.sqrt(np.maximum(statistics.covariance.diagonal(), 1e-12))
        gram = statistics.covariance / scale / scale[:, None] + 1e-9 * np.eye(len(scale))
        problem = self._problem._replace(
            gram=gram, edge_cost=np.ascontiguousarray(cost.T), feature_cost=0 * self._problem.feature_cost
        )
        begin = None if start is None else Found.of(start)
        return search(problem, kicks_per_node * self._data.nodes, SEED, self._monitor, begin).dag

    def _fit(self, dag: np.ndarray, expected: Gaussian, to_beat: float = np.inf) -> _Candidate:
        """EM under the graph, given up once its progress shows that it will not reach `to_beat`."""
        inputs = dag[np.ix_(self._owner, self._owner)] | (np.triu(self._owner[:, None] == self._owner, 1))
        score = np.inf
        for _ in range(_EM_STEPS):
            expected, deviance = self._gaps.expect(expected.under(inputs))
            progress, score = score - deviance - self._cost[dag].sum(), deviance + self._cost[dag].sum()
            if progress < 0.03 or score - 20 * progress > to_beat or self._monitor.should_stop():
                break
        return _Candidate(dag, expected, score)

    def _expected_gains(self, candidate: _Candidate) -> np.ndarray:
        gains = np.zeros(candidate.dag.shape)
        for child in np.flatnonzero(candidate.dag.any(axis=0)):
            given = np.flatnonzero(candidate.dag[self._owner, child])
            family = np.append(given, self._problem.first[child])
            precision = np.linalg.inv(
                candidate.expected.covariance[np.ix_(family, family)] + 1e-9 * np.eye(len(family))
            )
            partial = precision[-1, :-1] ** 2 / precision.diagonal()[:-1] / precision[-1, -1]
            np.add.at(gains[:, child], self._owner[given], -self._data.rows * np.log1p(-np.minimum(partial, 0.999)))
        return gains
