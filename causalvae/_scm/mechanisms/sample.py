"""Rows in standard units, the warps that make them normal, and each variable's basis functions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import digamma, ndtr, ndtri

from causalvae._stats.bases import cosine_basis
from causalvae._stats.gram import inverse_root
from causalvae._stats.ranks import at_ranks, deviation, distinct_values, untied_normal_scores

_BINS, _REACH = 256, 5.12
COSINES = 12
_PROBE_COSINES = 6
DOMAIN = -1  # the last variable of every sample is the row's domain
WARP_COST = 20.0  # on top of the spacings estimate, which itself falls short on a normal sample
_WILD = 0.25  # a gain per row beyond which a lopsided variable's own scale is too uneven to lay cosines on


@dataclass(frozen=True, eq=False)
class NormalScoreTransform:
    """Straight between knots, and continued beyond them. Equal `values` mark a point mass."""

    values: np.ndarray
    scores: np.ndarray

    @classmethod
    def to_normal(cls, sample: np.ndarray, knots: int = 33) -> "NormalScoreTransform":
        scores, ranks = _knots(len(sample), knots)
        return cls(at_ranks(sample, ranks), scores)

    def forward(self, values: np.ndarray) -> np.ndarray:
        """A point mass maps to its mean score."""
        distinct, scores = self._distinct
        excess = (values - np.clip(values, distinct[0], distinct[-1])) * self._overall_slope
        return np.interp(values, distinct, scores) + np.arcsinh(excess)

    def undo(self, scores: np.ndarray) -> np.ndarray:
        """The exact inverse of `forward`, but that a point mass at either end is a bound, as zero is for earnings."""
        distinct, own = self._distinct
        low, high = (0 if self.values[end] == self.values[inner] else np.inf for end, inner in ((0, 1), (-1, -2)))
        excess = np.sinh(np.clip(scores - np.clip(scores, own[0], own[-1]), -min(low, 50), min(high, 50)))
        return np.interp(scores, own, distinct) + excess / self._overall_slope

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray]:
        distinct, group = np.unique(self.values, return_inverse=True)
        mass = np.exp(-0.5 * self.scores**2)
        return distinct, np.bincount(group, mass * self.scores) / np.bincount(group, mass)

    def inverse(self, scores: np.ndarray) -> np.ndarray:
        """Stays within the values that were seen: what lies beyond them, such as a negative count, is unknown."""
        return np.interp(scores, self.scores, self.values)

    def log_slope(self, values: np.ndarray) -> np.ndarray:
        step = 0.05 / self._overall_slope
        return np.log((self.forward(values + step) - self.forward(values - step)) / (2 * step) + 1e-12)

    @cached_property
    def _overall_slope(self) -> float:
        return float(np.ptp(self.scores) / max(np.ptp(self.values), 1e-12))


@lru_cache(maxsize=64)
def _knots(rows: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced normal scores, and the rank of each (Hazen's)."""
    reach = -ndtri(0.75 / rows)
    scores = np.linspace(-reach, reach, min(most, max(3, rows // 8) | 1))
    return scores, rows * ndtr(scores) - 0.5


@lru_cache(maxsize=64)
def _windows(rows: int) -> tuple[np.ndarray, np.ndarray, float]:
    half = max(2, round(0.7 * rows**0.5))
    low, high = np.maximum(np.arange(rows) - half, 0), np.minimum(np.arange(rows) + half, rows - 1)
    return low, high, float(digamma(rows + 1) - digamma(high - low).mean())


def marginal_gain(values: np.ndarray) -> float:
    """From the spacings of the sorted values (Vasicek's entropy), which follow any skew or sharp edge."""
    low, high, bias = _windows(len(values))
    ordered = np.sort(values)
    entropy = np.log(np.maximum(ordered[high] - ordered[low], 1e-9)).mean() + bias
    return len(values) * float(np.log(2 * np.pi * np.e * max(deviation(values) ** 2, 1e-18)) - 2 * entropy)


@lru_cache(maxsize=64)
def _bell(rows: int) -> np.ndarray:
    width = 0.4 * rows**-0.2 * _BINS / (2 * _REACH)
    bell = np.exp(-0.5 * (np.arange(-round(4 * width), round(4 * width) + 1) / width) ** 2)
    return bell / bell.sum()


def residual_gain(residual: np.ndarray) -> float:
    """From a leave-one-out kernel density. It is smooth in the residuals, so near-equal fits score near-equally."""
    rows, ordered, size = len(residual), np.sort(residual), deviation(residual)
    spread = max(1.2 * (ordered[rows * 4 // 5] - ordered[rows // 5]), 0.2 * size, 1e-9)
    scaled = (residual - ordered[rows // 2]) / spread
    per_unit = _BINS / (2 * _REACH)
    stretch = np.sqrt(1 + scaled * scaled)
    drawn_in = np.copysign(np.log(np.abs(scaled) + stretch), scaled)  # arcsinh, for heavy tails; numpy's is slower
    at = (drawn_in.clip(-_REACH, _REACH - 0.05) + _REACH) * per_unit
    left = at.astype(np.intp)
    right_share = at - left
    to_right = np.bincount(left, right_share, _BINS + 1)
    counts = np.bincount(left, minlength=_BINS + 1) - to_right
    counts[1:] += to_right[:-1]
    bell = _bell(rows)
    smooth = np.convolve(counts, bell, "same")
    others = (smooth - bell[len(bell) // 2])[left] + (smooth[1:] - smooth[:-1])[left] * right_share
    density = (np.maximum(others, 0) * per_unit + 0.2) / rows
    log_likelihood = 2 * np.log(density / stretch).sum() - 2 * rows * np.log(spread)
    return float(log_likelihood + rows * np.log(2 * np.pi * np.e * max(size**2, 1e-18)))


@dataclass(frozen=True, eq=False)
class Variable:
    """A number in standard units, or a category's code."""

    levels: int = 0  # 0 for a number
    warp: NormalScoreTransform | None = None  # only where the number is clearly not normal
    warp_gain: float = 0.0  # per row, net of the warp's cost
    wild: bool = False

    @property
    def width(self) -> int:
        """The number of features in its line."""
        return self.levels - 1 if self.levels else 1

    @classmethod
    def number(cls, seen: np.ndarray, rng: np.random.Generator) -> "Variable":
        gain = (marginal_gain(spread_ties(seen, rng)) - WARP_COST) / len(seen) if len(seen) > 4 and np.ptp(seen) else 0
        if gain <= 0:
            return cls()
        heavy_tailed = np.mean((seen - seen.mean()) ** 4) > 4 * seen.var() ** 2
        return cls(0, NormalScoreTransform.to_normal(seen), gain, wild=bool(gain > _WILD and heavy_tailed))


def spread_ties(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Spread equal values over the stretch that was rounded to them, or a density could grow without bound there."""
    shares, ordered = rng.random(len(values)) - 0.5, np.sort(values)
    if np.count_nonzero(ordered[1:] != ordered[:-1]) in (0, len(values) - 1):
        return values
    distinct, group, counts = distinct_values(values)
    gaps = np.concatenate([[np.inf], distinct[1:] - distinct[:-1], [np.inf]])
    return values + shares * np.where(counts > 1, np.minimum(gaps[1:], gaps[:-1]), 0)[group]


def cosines(position: np.ndarray, count: int) -> np.ndarray:
    """The cosine basis as mechanisms lay it out: functions × rows, in single precision."""
    return cosine_basis(position.astype(np.float32), count).T


def squash(standard: np.ndarray) -> np.ndarray:
    """Standard units to a position between 0 and 1, almost evenly over the bulk."""
    return 0.5 + 0.5 * np.tanh(standard / 2.5)


class Sample:
    """`values` is variables × rows, complete, and so is every feature matrix."""

    def __init__(self, variables: tuple[Variable, ...], values: np.ndarray) -> None:
        self.variables, self.values, self.rows = variables, values, values.shape[1]
        self._features: dict[tuple[str, int], np.ndarray] = {}

    def take(self, rows: np.ndarray | slice) -> "Sample":
        return Sample(self.variables, self.values[:, rows])

    def codes(self, variable: int) -> np.ndarray:
        return self._kept("codes", variable, lambda: self.values[variable].astype(np.intp))

    def line(self, variable: int, warped: bool) -> np.ndarray:
        """The number itself, or an indicator of each level but the first."""
        levels, warp = self.variables[variable].levels, self.variables[variable].warp
        if levels:
            return self._kept("line", variable, lambda: 1.0 * (np.arange(1, levels)[:, None] == self.values[variable]))
        if warped and warp:
            return self._kept("line", variable, lambda: warp.forward(self.values[variable])[None])
        return self.values[variable][None]

    def tame(self, variable: int) -> np.ndarray:
        return self.line(variable, self.variables[variable].wild)

    def cosines(self, variable: int) -> np.ndarray:
        return self._kept("cosines", variable, lambda: cosines(squash(self.tame(variable)[0]), COSINES))

    def probes(self, variable: int, curved: bool = True) -> np.ndarray:
        """Orthonormal features for quick tests: the tame line, then if `curved` a number's slowest cosines."""

        def compute() -> np.ndarray:
            curves = [self.cosines(variable)[:_PROBE_COSINES]] if curved and not self.variables[variable].levels else []
            block = np.concatenate([self.tame(variable), *curves])
            block -= block.mean(axis=1, keepdims=True)
            root = inverse_root(block @ block.T, 1e-6 * self.rows)
            return (root @ block).astype(np.float32)

        return self._kept("probes" if curved else "line probes", variable, compute)

    def target(self, variable: int, warped: bool) -> np.ndarray:
        """The number as an effect: with its ties spread, and as normal scores if `warped`."""
        values = self.values[variable]
        spread = self._kept("spread", variable, lambda: spread_ties(values, np.random.default_rng(variable)))
        warp = self.variables[variable].warp
        if not (warped and warp):
            return spread
        if (spread == values).mean() > 0.9:
            return self.line(variable, True)[0]
        return self._kept("scores", variable, lambda: untied_normal_scores(spread))

    def _kept(self, kind: str, variable: int, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if (kind, variable) not in self._features:
            self._features[kind, variable] = compute()
        return self._features[kind, variable]
