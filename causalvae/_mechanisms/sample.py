"""Rows in standard units, with the features of each variable computed on first use."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from causalvae._mechanisms.shape import marginal_gain
from causalvae._mechanisms.warp import Warp, normal_scores

WAVES = 12
_PROBE_WAVES = 6
DOMAIN = -1  # the last variable of every sample is the row's domain
WARP_COST = 20.0  # on top of the spacings estimate, which itself falls short on a normal sample
_WILD = 0.25  # a gain per row beyond which a lopsided variable's own scale is too uneven to lay waves on


@dataclass(frozen=True, eq=False)
class Variable:
    """A number in standard units, or a category's code."""

    levels: int = 0  # 0 for a number
    warp: Warp | None = None  # only where the number is clearly not normal
    warp_gain: float = 0.0  # per row, net of the warp's cost
    wild: bool = False

    @classmethod
    def number(cls, seen: np.ndarray, rng: np.random.Generator) -> "Variable":
        gain = (marginal_gain(spread_ties(seen, rng)) - WARP_COST) / len(seen) if len(seen) > 4 and np.ptp(seen) else 0
        if gain <= 0:
            return cls()
        heavy_tailed = np.mean((seen - seen.mean()) ** 4) > 4 * seen.var() ** 2
        return cls(0, Warp.to_normal(seen), gain, wild=bool(gain > _WILD and heavy_tailed))


def spread_ties(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Spread equal values over the stretch that was rounded to them, or a density could grow without bound there."""
    distinct, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    shares = rng.random(len(values)) - 0.5
    if len(distinct) < 2:
        return values
    gaps = np.diff(distinct)
    step = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    return values + np.where(counts[group] > 1, shares * step[group], 0)


def waves(position: np.ndarray, count: int) -> np.ndarray:
    """`count` cosines of rising frequency over positions between 0 and 1."""
    frequencies = np.pi * np.arange(1, count + 1, dtype=np.float32)
    return np.cos(frequencies[:, None] * position.astype(np.float32))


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

    def waves(self, variable: int) -> np.ndarray:
        return self._kept("waves", variable, lambda: waves(squash(self.tame(variable)[0]), WAVES))

    def probes(self, variable: int) -> np.ndarray:
        """Orthonormal features for quick tests: the tame line, then a number's slowest waves."""

        def compute() -> np.ndarray:
            curves = () if self.variables[variable].levels else self.waves(variable)[:_PROBE_WAVES]
            block = np.vstack([self.tame(variable), *curves])
            block -= block.mean(axis=1, keepdims=True)
            root = np.linalg.cholesky(block @ block.T + 1e-6 * self.rows * np.eye(len(block)))
            return (np.linalg.inv(root) @ block).astype(np.float32)

        return self._kept("probes", variable, compute)

    def target(self, variable: int, warped: bool) -> np.ndarray:
        """The number as an effect: with its ties spread, and as normal scores if `warped`."""
        rng = np.random.default_rng(variable)
        spread = self._kept("spread", variable, lambda: spread_ties(self.values[variable], rng))
        warp = self.variables[variable].warp
        if not (warped and warp):
            return spread
        if (spread == self.values[variable]).mean() > 0.9:
            return self.line(variable, True)[0]
        return self._kept("scores", variable, lambda: normal_scores(spread))

    def _kept(self, kind: str, variable: int, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if (kind, variable) not in self._features:
            self._features[kind, variable] = compute()
        return self._features[kind, variable]
