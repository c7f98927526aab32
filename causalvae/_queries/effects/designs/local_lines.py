"""The jump at a cutoff: local lines with robust bias correction (Calonico, Cattaneo and Titiunik 2014).

`distance` is the running variable less the cutoff. The kernel is triangular, and one bandwidth serves both sides.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, ndtr

from causalvae._stats.gram import pseudo_inverse
from causalvae._stats.groups import centred, sums_by

FEWEST_VALUES = 5  # distinct ones on each side: the bandwidth's first stage fits a quartic
_FEWEST_ROWS = 10  # on each side, within any bandwidth
_PILOT = 2.576  # the normal reference rule's constant for this kernel
_BINS = 20  # on each side, for the test of bunching


@dataclass(frozen=True, eq=False)
class Jump:
    on_outcome: np.ndarray  # the weight of each row's outcome in the jump, with the bias taken out
    bandwidth: float  # of the lines
    bias_bandwidth: float  # of the parabolas that give their bias


class Sides:
    """The rows below a cutoff and those above it."""

    def __init__(self, distance: np.ndarray, above: np.ndarray, weights: np.ndarray, clusters: np.ndarray) -> None:
        self.distance, self.above, self.weights, self.clusters = distance, above, weights, clusters
        self._masks = (~above, above)
        reaches = [np.sort(np.abs(distance[side])) for side in self._masks]
        least = max(max(np.unique(own)[:FEWEST_VALUES][-1], own[:_FEWEST_ROWS][-1]) for own in reaches)
        self._ranges = [own[-1] * (1 + 1e-8) for own in reaches]
        self._limits = least * 1.01, max(*self._ranges, least * 1.01)

    def polynomial(self, side: np.ndarray, order: int, bandwidth: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows within the bandwidth, their powers, and the weight of each in each coefficient."""
        rows = np.flatnonzero(side & (np.abs(self.distance) < bandwidth))
        powers = np.vander(self.distance[rows], order + 1, increasing=True)
        weighted = powers.T * self.weights[rows] * (1 - np.abs(self.distance[rows]) / bandwidth)
        return rows, powers, pseudo_inverse(weighted @ powers, 1e-14)[0] @ weighted

    def line(self, side: np.ndarray, outcome: np.ndarray, bandwidth: float) -> np.ndarray:
        """Its level at the cutoff, and its slope."""
        rows, _, weights = self.polynomial(side, 1, bandwidth)
        return weights @ outcome[rows]

    def _coefficient(self, outcome: np.ndarray, side: np.ndarray, order: int, power: int, width: float) -> np.ndarray:
        """Its value, its variance, and its bias for each unit of the next coefficient."""
        rows, powers, weights = self.polynomial(side, order, width)
        influence = sums_by(self.clusters[rows], weights[power] * _residuals(outcome[rows], powers, weights))
        bias = weights[power] @ self.distance[rows] ** (order + 1)
        return np.array([weights[power] @ outcome[rows], influence @ influence, bias])

    def _best_bandwidth(self, outcome: np.ndarray, order: int, power: int, wider: float | None) -> float:
        """For the least squared error of the jump in one coefficient. The next is estimated within `wider`."""
        spread = min(self.distance.std(ddof=1), np.ptp(np.quantile(self.distance, [0.25, 0.75])) / 1.349 or np.inf)
        pilot = np.clip(_PILOT * spread * len(np.unique(self.distance)) ** -0.2, *self._limits)
        variance = bias = doubt = 0.0
        for sign, side, whole in zip((-1, 1), self._masks, self._ranges, strict=True):
            _, own_variance, per_unit = self._coefficient(outcome, side, order, power, pilot)
            following, its_variance, _ = self._coefficient(outcome, side, order + 1, order + 1, wider or whole)
            per_unit /= pilot ** (order + 1 - power)
            variance += (2 * power + 1) * pilot ** (2 * power + 1) * own_variance
            bias += sign * per_unit * following
            doubt += 3 * per_unit**2 * its_variance if wider else 0  # a bias of 0 by chance must not open the window
        squares = 2 * (order + 1 - power) * (bias**2 + doubt)
        return float(np.clip((variance / squares) ** (1 / (2 * order + 3)) if squares else np.inf, *self._limits))

    def jump(self, outcome: np.ndarray) -> Jump:
        outcome = outcome - outcome.mean()
        bias_bandwidth = self._best_bandwidth(outcome, 2, 2, self._best_bandwidth(outcome, 3, 3, None))
        bandwidth = self._best_bandwidth(outcome, 1, 0, bias_bandwidth)
        return self.jump_within(bandwidth, max(bias_bandwidth, bandwidth))

    def jump_within(self, bandwidth: float, bias_bandwidth: float) -> Jump:
        on_outcome = np.zeros(len(self.distance))
        for sign, side in zip((-1, 1), self._masks, strict=True):
            near, _, line = self.polynomial(side, 1, bandwidth)
            wide, _, parabola = self.polynomial(side, 2, bias_bandwidth)
            on_outcome[near] += sign * line[0]
            on_outcome[wide] -= sign * (line[0] @ self.distance[near] ** 2) * parabola[2]
        return Jump(on_outcome, bandwidth, bias_bandwidth)

    def influence(self, jump: Jump, outcome: np.ndarray) -> np.ndarray:
        """Each row's share of the error of `jump.on_outcome @ outcome`."""
        influence = np.zeros(len(outcome))
        for side in self._masks:
            rows, powers, weights = self.polynomial(side, 2, jump.bias_bandwidth)
            influence[rows] = jump.on_outcome[rows] * _residuals(outcome[rows], powers, weights)
        return influence

    def lack_of_fit(self, jump: Jump, outcome: np.ndarray) -> float:
        """The p-value that rows at one distance share no noise, as all pupils of a school at its margin would."""
        near = np.flatnonzero(np.abs(self.distance) < jump.bias_bandwidth)
        left, values = np.zeros(len(outcome)), np.unique(self.distance[near], return_inverse=True)[1]
        for side in self._masks:
            rows, powers, weights = self.polynomial(side, 2, jump.bias_bandwidth)
            left[rows] = outcome[rows] - powers @ (weights @ outcome[rows])
        within = centred(left[near], values)
        between, spare = left[near] - within, len(near) - (values.max() + 1)
        freedom = values.max() + 1 - 6  # each side's parabola takes three
        if not (spare and within.any()):
            return 0.0 if spare else 1.0
        return float(fdtrc(freedom, spare, (between @ between / freedom) / (within @ within / spare)))

    def bunching(self, bandwidth: float) -> tuple[float, float]:
        """The density just above the cutoff over that just below, and the p-value that they are equal.

        As in McCrary (2008) it is fitted to counts in bins, but by parabolas, whose bias is smaller.
        """
        ends, variance = [], 0.0
        near = np.abs(self.distance) < bandwidth
        values = np.unique(self.distance[near])
        spacing = np.median(np.diff(values))
        # Rounded values must fall evenly into the bins.
        width = spacing * np.ceil(bandwidth / _BINS / spacing)
        for side in self._masks:
            reach = np.abs(self.distance[side])
            first = reach.min() - spacing / 2
            edges = first + width * np.arange(max(int((min(bandwidth, reach.max()) - first) / width), 3) + 1)
            counts, middles = np.histogram(reach, edges)[0], edges[1:] - width / 2
            powers = np.vander(middles, 3, increasing=True)
            weighted = powers.T * (1 - middles / (edges[-1] + width / 2))
            weights = (pseudo_inverse(weighted @ powers)[0] @ weighted)[0]
            ends.append(weights @ counts)
            variance += weights**2 @ np.maximum(counts, 1)
        below, above = ends
        return float(max(above, 0) / max(below, 1e-9)), float(2 * ndtr(-abs(above - below) / np.sqrt(variance)))


def _residuals(outcome: np.ndarray, powers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each as if its row had been left out (HC3)."""
    leverage = np.einsum("rc,cr->r", powers, weights)
    return (outcome - powers @ (weights @ outcome)) / np.maximum(1 - leverage, 0.1)
