"""Arrows that the search cannot vouch for, because the graph around them is dense.

Among many linked columns some paths nearly cancel by accident. The best order is then the one that finds the most
accidents, and its arrows are no better than guesses. So there an arrow must survive a search in which edges are cheap.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalvae._discovery.search.search import Found, search
from causalvae._discovery.search.state import Problem
from causalvae._discovery.stages.start import gram_problem, node_lines
from causalvae._graph.dags import density, reachable
from causalvae._monitor import Monitor
from causalvae._scm.data import Data

# Set on linear-Gaussian graphs of 4 to 20 nodes, with 20 to 90% of pairs linked.
_CHEAP_EDGE = 3.0
_DENSITIES, _MARGINS = (0.38, 0.52), (4.0, 12.0)  # under the first density, few arrows were backwards
_MOST_NODES = 30
_FEW_NODES, _FEW_DENSITIES, _BASE_ODDS, _ODDS_PER_GAP = 12, (0.19, 0.24), (3.8, 0.8), 0.65
_USUAL_ROWS = 1000  # paths pass for cancelled with a chance that falls as the root of the rows
_CAPACITY = 30_000
Edges = list[tuple[int, int]]


def unsure_arrows(data: Data, dag: np.ndarray, arrows: np.ndarray, warped: bool, monitor: Monitor) -> np.ndarray:
    """Those of `arrows` that an almost equally good graph turns round."""
    unsure, rivals = np.zeros_like(dag), _Rivals(data, dag, warped, monitor)
    for nodes, edges, crowding in _neighbourhoods(dag, arrows, _DENSITIES[0]):
        searched = len(nodes) <= _MOST_NODES and not monitor.should_stop()
        gaps = rivals.gaps(nodes, edges) if searched else 0
        unsure[tuple(np.transpose(edges))] = gaps < np.interp(crowding, _DENSITIES, _MARGINS)
    return unsure


def most_odds(data: Data, dag: np.ndarray, arrows: np.ndarray, warped: bool, monitor: Monitor) -> np.ndarray:
    """The highest log odds that each of `arrows` deserves. Among a few columns, one accident can turn them all."""
    odds, rivals = np.full(dag.shape, np.inf, np.float32), _Rivals(data, dag, warped, monitor)
    for nodes, edges, crowding in _neighbourhoods(dag, arrows, _FEW_DENSITIES[0]):
        if len(nodes) <= _FEW_NODES and not monitor.should_stop():
            base = np.interp(crowding, _FEW_DENSITIES, _BASE_ODDS) + 0.5 * np.log(data.rows / _USUAL_ROWS)
            odds[tuple(np.transpose(edges))] = base + _ODDS_PER_GAP * np.maximum(rivals.gaps(nodes, edges), 0)
    return odds


def _neighbourhoods(dag: np.ndarray, arrows: np.ndarray, least: float) -> Iterator[tuple[list[int], Edges, float]]:
    """The nodes within two steps of some of `arrows`, those arrows, and the density there if it is at least `least`."""
    linked = dag | dag.T | np.eye(len(dag), dtype=bool)
    within_two, causes = np.array([linked[own].any(axis=0) for own in linked]), dag.sum(axis=0)
    around: dict[tuple[int, ...], Edges] = {}
    for source, target in np.argwhere(arrows).tolist():
        near = np.flatnonzero(within_two[source] | within_two[target])
        if density(causes[near].sum(), len(near)) >= least:  # a bound, which spares a wide graph the count
            around.setdefault(tuple(near.tolist()), []).append((source, target))
    for nodes, edges in around.items():
        if (crowding := density(dag[np.ix_(nodes, nodes)].sum(), len(nodes))) >= least:
            yield list(nodes), edges, crowding


@dataclass
class _Rivals:
    data: Data
    dag: np.ndarray
    warped: bool
    monitor: Monitor

    @cached_property
    def _whole(self) -> Problem:
        return gram_problem(self.data, node_lines(self.data, self.warped), 0.0)

    def gaps(self, nodes: list[int], edges: Edges) -> np.ndarray:
        """By how much the best graph over `nodes` gets worse when each of `edges` is turned."""
        problem, start = _among(self._whole, nodes), Found.of(self.dag[np.ix_(nodes, nodes)])
        best = search(problem, 2 * len(nodes), 0, self.monitor, start, capacity=_CAPACITY)
        turned = ((nodes.index(target), nodes.index(source)) for source, target in edges)
        return np.array([_best_with(problem, best, *arrow, self.monitor) - best.score for arrow in turned])


def _among(problem: Problem, nodes: list[int]) -> Problem:
    pairs, cost = np.ix_(nodes, nodes), np.full((len(nodes),) * 2, _CHEAP_EDGE)
    per_feature = cost * problem.own[nodes, None]
    return problem._replace(
        first=problem.first[nodes],
        own=problem.own[nodes],
        width=np.ascontiguousarray(problem.width[pairs]),
        required=np.ascontiguousarray(problem.required[pairs]),
        edge_cost=0 * cost,
        feature_cost=per_feature,
    )


def _best_with(problem: Problem, best: Found, source: int, target: int, monitor: Monitor) -> float:
    """The score of the best graph that has this arrow."""
    required = problem.required.copy()
    required[target, source] = True
    if not problem.width[target, source] or reachable(problem.required.T)[target, source]:
        return np.inf
    # The order stays as it was, but for the source and its required causes, which move up to the target.
    place = np.argsort(best.order).astype(float)
    movers = reachable(required.T)[:, target]
    place[movers] = np.minimum(place[movers], place[target] - 0.5 + 1e-3 * place[movers])
    links = (best.dag | best.dag.T | required.T) & (place[:, None] < place)
    start = replace(Found.of(links), order=np.argsort(place))
    return search(problem._replace(required=required), len(place), 0, monitor, start, capacity=_CAPACITY).score
