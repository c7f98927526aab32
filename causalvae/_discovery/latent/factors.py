"""Structural EM: the order search on expected moments, from a factor model or from noise in every reading.

It makes long strides, but expected moments favour the graph that made them, so it cannot begin a narrow cause.
"""

from functools import cached_property

import numpy as np

from causalvae._data.time.common_factors import factor_analysis
from causalvae._discovery.latent.clusters import cluster_factors
from causalvae._discovery.latent.rotation import best_rotation
from causalvae._discovery.search.search import Found, search
from causalvae._discovery.search.state import Problem
from causalvae._graph.dags import Graph, dag_of, parents_of, topological_order
from causalvae._monitor import Monitor
from causalvae._scm.latent.districts import NOISE, solve
from causalvae._scm.latent.graph import FEWEST_FOR_CAUSES, TIE, LatentGraph, LatentScore

_EM_ROUNDS, _CONVERGED = 5, 0.002  # a gain, as a share of what all edges cost
_EM_WORK = 15_000  # about microseconds, for each node
_LEAST_NOISE = 0.002  # of a column's variance: low enough for a precise sensor
_LEAST_ANNEALED_NOISE = 0.3  # high enough that no factor copies a column with many effects
_MARKUPS = (8, 4, 4, 2, 2, 1, 1)  # on an edge's price, in each round of annealing
_MOST_KICKED = 60  # nodes; beyond that one descent is dear enough


class StructuralEm:
    def __init__(self, score: LatentScore, seed: int, monitor: Monitor) -> None:
        self._score, self._seed, self._monitor, self._nodes = score, seed, monitor, score.nodes

    @cached_property
    def _left(self) -> np.ndarray:
        """The map from the features to what a hidden cause could explain: lines, less what the other nodes give."""
        features, free = self._score.features, self._score.may_be_confounded
        lines = [features.first[node] for node in np.flatnonzero(free)]
        weights = np.eye(len(features.gram))[lines]
        if given := [at for node in np.flatnonzero(~free).tolist() for at in features.of(node)]:
            weights[:, given] = -solve(features.gram[given][:, given], features.gram[given][:, lines]).T
        return weights

    def evident_factors(self, least: float = 0.0) -> int:
        """How many eigenvalues pass the largest that chance gives (Marchenko and Pastur), or nearly."""
        covariance = self._left @ self._score.features.gram @ self._left.T
        scale = np.sqrt(covariance.diagonal())
        edge = max(1 + np.sqrt(len(scale) / self._score.features.rows), least)
        return int((np.linalg.eigvalsh(covariance / scale / scale[:, None]) > edge).sum())

    def best_fitting_factors(self, among: np.ndarray, most: int) -> int:
        """How many suit those nodes, at an edge a loading. In the spectrum a strong first one would hide the rest."""
        weights, rows = self._left[among[self._score.may_be_confounded]], self._score.features.rows
        covariance = weights @ self._score.features.gram @ weights.T

        def total(count: int) -> float:
            loadings, noise = factor_analysis(covariance, count, _LEAST_NOISE)
            model = loadings @ loadings.T + np.diag(noise)
            deviance = np.linalg.slogdet(model)[1] + np.trace(np.linalg.solve(model, covariance))
            return float(rows * deviance + self._score.unit * loadings.size)

        return min(range(1, min(most, len(weights) // 3) + 1), key=total, default=0)

    def from_factors(self, count: int, order: Graph, among: np.ndarray | bool = True) -> LatentGraph:
        """From a model with `count` factors and no edges, of all nodes or of those that `among` marks."""
        features, free = self._score.features, self._score.may_be_confounded
        reached, weights = np.flatnonzero(free & among), self._left[(free & among)[free]]
        loadings, noise = factor_analysis(weights @ features.gram @ weights.T, count, _LEAST_NOISE)
        return self._from_loadings(loadings, noise, np.eye(count), reached, weights, order)

    def annealed(self, count: int) -> LatentGraph:
        """From `count` factors of what edges leave, with edges that are dear at first.

        Where edges are strong too, the columns' own factors follow those, and at their usual price weak edges then
        take the hidden causes' work. So the causes keep every column until the strong edges are in place.
        """
        reached, weights = np.flatnonzero(self._score.may_be_confounded).tolist(), self._left
        gram, parents = self._score.features.gram, (frozenset[int](),) * (self._nodes + count)
        for markup in _MARKUPS:
            loadings, noise = factor_analysis(weights @ gram @ weights.T, count, _LEAST_ANNEALED_NOISE)
            moments = self._moments(loadings, noise, np.eye(count), weights)
            graph = self._searched(moments, parents, frozenset(), [reached] * count, markup=markup)
            parents, weights = graph.parents, graph.residual_map(reached)
            if self._monitor.should_stop():
                return graph
        moments = graph.expected_moments()
        graph = self.iterated(self._searched(moments, parents, frozenset(), self._anchors(graph, moments)))
        return self.rotated_if_better(graph)

    def from_clusters(self, count: int, order: Graph) -> LatentGraph:
        """From one trait for each of `count` clusters of columns. Traits that are few items each and correlate
        strongly blur into a few broad factors, from which no search recovers them."""
        covariance = self._left @ self._score.features.gram @ self._left.T
        reached = np.flatnonzero(self._score.may_be_confounded)
        return self._from_loadings(*cluster_factors(covariance, count), reached, self._left, order)

    def _from_loadings(
        self,
        loadings: np.ndarray,
        noise: np.ndarray,
        between: np.ndarray,
        reached: np.ndarray,
        weights: np.ndarray,
        order: Graph,
    ) -> LatentGraph:
        """Each row of `loadings` has its node in `reached`."""
        moments = self._moments(loadings, noise, between, weights)
        anchors = [reached[np.argsort(-np.abs(own))[:2]].tolist() for own in loadings.T]
        empty = (frozenset[int](),) * (self._nodes + len(between))
        return self.iterated(self._searched(moments, empty, frozenset(), anchors, order))

    def _moments(self, loadings: np.ndarray, noise: np.ndarray, between: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of the features and the factors. Those have the covariance `between`, and load on what `weights` give."""
        gram = self._score.features.gram
        covariance = np.linalg.inv(np.linalg.inv(between) + loadings.T / noise @ loadings)
        means = covariance @ (loadings.T / noise) @ weights
        across = means @ gram
        return np.block([[gram, across.T], [across, across @ means.T + covariance]])

    def rotated_if_better(self, graph: LatentGraph) -> LatentGraph:
        if len(graph.hidden) < 2 or self._monitor.should_stop():
            return graph
        return min(graph, self.rotated(graph), key=lambda own: own.total)

    def rotated(self, graph: LatentGraph) -> LatentGraph:
        """From the blend of its wide causes that needs the fewest loadings. No single step leads between blends."""
        score, features, nodes = self._score, self._score.features, self._nodes
        wide = [place for place in graph.hidden if place < nodes + score.wide]
        columns = np.flatnonzero(score.may_be_confounded).tolist()
        full = graph.edited({n: graph.parents[n].union(wide) for n in columns} | dict.fromkeys(wide, frozenset()))
        moments, own = full.expected_moments(), [features.of(place)[0] for place in wide]
        values, lines = full.district_of[wide[0]].values, [features.first[column] for column in columns]
        loadings = np.array([[values[line, at] / values[line, NOISE] ** 0.5 for at in own] for line in lines])
        turn = np.eye(len(moments))
        turn[np.ix_(own, own)] = _sparsest_rotation(loadings, 2 * score.unit / features.rows)
        moments = turn.T @ moments @ turn
        return self.iterated(self._searched(moments, full.parents, full.noisy, self._anchors(full, moments)))

    def from_true_values(self, moments: np.ndarray, start: Graph, noisy: frozenset[int], markup: float) -> LatentGraph:
        """From the `moments` behind the `noisy` readings, on which an edge costs `markup` times its price."""
        return self.iterated(self._searched(moments, start, noisy, [], markup=markup), noisy)

    def without_hidden(self, graph: LatentGraph) -> LatentGraph:
        """The best plain graph on this score, which is what a hidden cause has to beat."""
        return self._searched(self._score.features.gram, graph.parents, frozenset(), [])

    def iterated(self, graph: LatentGraph, noisy: frozenset[int] = frozenset()) -> LatentGraph:
        limit = self._score.work + _EM_WORK * self._nodes * max(self._nodes / 100, 1)
        for _ in range(_EM_ROUNDS):
            if graph.is_plain or self._score.work > limit or self._monitor.should_stop():
                break
            moments = graph.expected_moments()
            rival = self._searched(moments, graph.parents, graph.noisy | noisy, self._anchors(graph, moments))
            if rival.total > graph.total - TIE:
                break
            graph, gain = rival, graph.total - rival.total
            if gain < _CONVERGED * graph.cost:
                break
        return graph

    def _anchors(self, graph: LatentGraph, moments: np.ndarray) -> list[list[int]]:
        """For each hidden cause, the two columns among its effects that follow it most closely."""
        features, anchors = self._score.features, []
        for place in range(self._nodes, len(graph.parents)):
            own = [child for child in graph.children[place] if child < self._nodes]
            anchors.append(sorted(own, key=lambda c: -abs(moments[features.first[c], features.of(place)[0]]))[:2])
        return anchors

    def _searched(
        self,
        moments: np.ndarray,
        start: Graph,
        noisy: frozenset[int],
        anchors: list[list[int]],
        order: Graph = (),
        markup: float = 1,
    ) -> LatentGraph:
        """The order search, with each hidden cause as a column that must cause its `anchors`."""
        score, nodes, size = self._score, self._nodes, len(start)
        features, dag = score.features, dag_of(start)
        own, live = np.append(features.own, np.ones(size - nodes, int)), np.array([bool(a) for a in anchors], bool)
        width, cost, required = np.zeros((size, size), np.int16), np.zeros((size, size)), np.zeros((size, size), bool)
        width[:nodes, :nodes], cost[:nodes, :nodes] = features.size * score.allowed, score.edge_cost
        width[nodes:, :nodes] = np.outer(live, score.may_be_confounded)
        for place in range(nodes, size):
            cost[place, :nodes] = [score.price(place, child) for child in range(nodes)]
        caused = live & (dag[nodes:].sum(axis=1) >= FEWEST_FOR_CAUSES)
        width[:, nodes:] = np.outer(own * np.append(np.ones(nodes, bool), live), caused)
        cost[:, nodes:] = np.array([score.price(parent, nodes) for parent in range(size)])[:, None]
        width[nodes:, nodes:] |= np.outer(live, live) & bool(order)
        np.fill_diagonal(width, 0)
        required[:nodes, :nodes] = score.required
        for place, children in enumerate(anchors, start=nodes):
            required[place, children] = True
        scale = np.sqrt(moments.diagonal())
        problem = Problem(
            moments / scale / scale[:, None] + 1e-9 * np.eye(len(scale)),
            np.append(features.first, len(self._score.features.gram) + np.arange(size - nodes)),
            own,
            np.ascontiguousarray(width.T),
            np.ascontiguousarray(required.T),
            np.ascontiguousarray(markup * cost.T),
            np.zeros((size, size)),
            features.rows,
        )
        places = (
            [*range(nodes, size), *topological_order(dag_of(order))] if order else topological_order(dag | required)
        )
        begin = Found(np.maximum(dag, required) * width.astype(np.int64), np.array(places), np.inf)
        kicks = size if size < _MOST_KICKED else 0
        found = search(problem, kicks, self._seed, self._monitor, begin, capacity=600 * size, quiet=True)
        score.work += max(found.work, 12 * size**2)
        return score.graph(parents_of(found.dag), noisy, moments)


def _sparsest_rotation(loadings: np.ndarray, negligible: float) -> np.ndarray:
    """The one in which most squared loadings are `negligible`."""
    return best_rotation(
        loadings.shape[1], lambda turn: np.minimum((loadings @ turn) ** 2, negligible).sum(), angles=90, sweeps=3
    )
