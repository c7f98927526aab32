"""A district with far more edges than the data can fix, fitted under a penalty that drives the needless ones to zero.

Many values of its weights fit equally well. The penalty slides along them to a sparse one, which a search that changes
one edge at a time could reach only through much worse graphs.
"""

from collections.abc import Mapping

import numpy as np

from causalvae._scm.latent.districts import NOISE, District, Family, Features, Values, _Point, solve

# Set on simulations with narrow hidden causes, by how often a step left a graph that the other kicks could not.
_STEPS = 20
_KNEES = (0.3, 0.1)  # at the first step and the last; a standardised weight w pays log(1 + |w| / knee) times its price
_FIRST_HIDDEN_SHARE = 0.25  # an edge from a hidden cause is cheap at first, or no new cause could grow
_OWN_NOISE = 1.0  # edges for each factor of e by which a noise falls; a hidden cause must not become a column's copy
_KEPT = 3.0  # z², as if the edge's source were unrelated to the other parents

Edge = tuple[int, int]


class Shrunk(District):
    """An edge without a price is not penalised. `unit` is the price of an edge with one weight."""

    def __init__(
        self, features: Features, families: tuple[Family, ...], start: Values, prices: Mapping[Edge, float], unit: float
    ) -> None:
        self._prices, self._unit = prices, unit
        super().__init__(features, families, start)

    def vanished(self) -> set[Edge]:
        noise = np.array([self.values.get((feature, NOISE), 1.0) for feature, _ in self._keys[: self._weights]])
        sizes = np.bincount(self._edge_of_weight(), self._point.theta[: self._weights] ** 2 / noise)
        small = zip(dict.fromkeys(self._edges), sizes * self._features.rows < _KEPT, strict=True)
        return {edge for edge, is_small in small if is_small and edge in self._prices}

    def _edge_of_weight(self) -> np.ndarray:
        number = {edge: at for at, edge in enumerate(dict.fromkeys(self._edges))}
        return np.array([number[edge] for edge in self._edges])

    def _fit(self, theta: np.ndarray) -> _Point:
        """Fisher scoring, with the penalty as a ridge that is renewed at each step (Fan and Li 2001)."""
        features, edges, group = self._features, list(dict.fromkeys(self._edges)), self._edge_of_weight()
        weights, noises = slice(self._weights), slice(self._weights, self._weights + self._seen)
        full = np.array([self._prices.get(edge, 0.0) for edge in edges]) / features.rows
        is_hidden = np.array([parent >= features.nodes for parent, _ in edges])
        barrier = _OWN_NOISE * self._unit / features.rows

        def sizes(point: _Point) -> np.ndarray:
            return np.sqrt(np.bincount(group, point.theta[weights] ** 2) + 1e-5)

        def penalised(point: _Point, prices: np.ndarray, knee: float) -> float:
            return point.deviance + prices @ np.log1p(sizes(point) / knee) - barrier * np.log(point.theta[noises]).sum()

        point, damping = self._at(theta), 1e-3
        for step, knee in enumerate(np.geomspace(*_KNEES, _STEPS)):
            prices = full * np.where(is_hidden, np.interp(step / _STEPS, (0.3, 0.9), (_FIRST_HIDDEN_SHARE, 1)), 1)
            moments, size, ridge = self._moments_at(point), sizes(point), np.zeros(len(theta))
            ridge[weights] = (prices / (2 * size * (size + knee)))[group]
            score = moments.score[self._row, self._column] - ridge * point.theta
            score[noises] += barrier / (2 * point.theta[noises])
            information, before = self._information(point, moments) + np.diag(ridge), penalised(point, prices, knee)
            for _ in range(4):
                trial = self._at(np.maximum(point.theta + solve(information, score, damping), self._floor(point.theta)))
                if penalised(trial, prices, knee) < before:
                    point, damping = trial, damping / 3
                    break
                damping = 5 * damping + 2e-3
        return point
