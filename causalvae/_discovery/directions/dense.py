"""Arrows that the search cannot vouch for, because the graph around them is dense.

Among many linked columns some paths nearly cancel by accident. The best order is then the one that finds the most
accidents, and its arrows are no better than guesses. So there an arrow must survive a search in which edges are cheap.
"""

from dataclasses import replace

import numpy as np

from causalvae._discovery.search.search import Found, search
from causalvae._discovery.search.state import Problem
from causalvae._discovery.stages.start import gram_problem, node_lines
from causalvae._graph.dags import density, descendants
from causalvae._monitor import Monitor
from causalvae._scm.data import Data

# Set on linear-Gaussian graphs of 4 to 20 nodes, with 20 to 90% of pairs linked.
_CHEAP_EDGE = 3.0
_DENSITIES, _MARGINS = (0.38, 0.52), (4.0, 12.0)  # under the first density, few arrows were backwards
_MOST_NODES = 30
_CAPACITY = 30_000


def unsure_arrows(data: Data, dag: np.ndarray, arrows: np.ndarray, warped: bool, monitor: Monitor) -> np.ndarray:
    """Those of `arrows` that an almost equally good graph turns round."""
    linked, unsure = dag | dag.T | np.eye(len(dag), dtype=bool), np.zeros_like(dag)
    within_two, causes = np.array([linked[own].any(axis=0) for own in linked]), dag.sum(axis=0)
    around: dict[tuple[int, ...], list[tuple[int, int]]] = {}
    for source, target in np.argwhere(arrows).tolist():
        near = np.flatnonzero(within_two[source] | within_two[target])
        if density(causes[near].sum(), len(near)) >= _DENSITIES[0]:  # a bound, which spares a wide graph the count
            around.setdefault(tuple(near.tolist()), []).append((source, target))
    whole = None
    for nodes, edges in around.items():
        inside = dag[np.ix_(nodes, nodes)]
        crowding = density(inside.sum(), len(nodes))
        if crowding < _DENSITIES[0]:
            continue
        unsure[tuple(np.transpose(edges))] = True
        if len(nodes) > _MOST_NODES or monitor.should_stop():
            continue
        whole = whole or gram_problem(data, node_lines(data, warped), 0.0)
        problem = _among(whole, list(nodes))
        best = search(problem, 2 * len(nodes), 0, monitor, Found.of(inside), capacity=_CAPACITY)
        for source, target in edges:
            rival = _best_with(problem, best, nodes.index(target), nodes.index(source), monitor)
            unsure[source, target] = rival - best.score < np.interp(crowding, _DENSITIES, _MARGINS)
    return unsure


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
    if not problem.width[target, source] or descendants(problem.required.T)[target, source]:
        return np.inf
    # The order stays as it was, but for the source and its required causes, which move up to the target.
    place = np.argsort(best.order).astype(float)
    movers = descendants(required.T)[:, target]
    place[movers] = np.minimum(place[movers], place[target] - 0.5 + 1e-3 * place[movers])
    links = (best.dag | best.dag.T | required.T) & (place[:, None] < place)
    start = replace(Found.of(links), order=np.argsort(place))
    return search(problem._replace(required=required), len(place), 0, monitor, start, capacity=_CAPACITY).score
