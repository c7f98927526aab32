"""The pieces that a mechanism is a weighted sum of."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from causalvae._mechanisms.sample import DOMAIN, WAVES, Sample, squash, waves

RIDGE_WAVES = 48
_SPREAD_WAVES = 5
_MOST_PRODUCTS = 64


@dataclass(frozen=True, eq=False)
class Term:
    """Features of some variables.

    line: the variables themselves. curve: a smooth function of one. slow: a very smooth one. ridge: a detailed
    function of one weighted sum. joint: a smooth function of all together. by-domain: a line per domain.
    product: a category's indicators times another variable's line.
    """

    kind: Literal["line", "curve", "slow", "ridge", "slow-ridge", "joint", "by-domain", "product"]
    inputs: tuple[int, ...]
    warped: bool = False
    geometry: np.ndarray = field(default_factory=lambda: np.empty(0))  # a ridge's weights, or else centres

    def features(self, sample: Sample) -> np.ndarray:
        first = self.inputs[0] if self.inputs else DOMAIN
        if self.kind == "line":
            return lines(sample, self.inputs, self.warped)
        if self.kind == "curve":
            return np.concatenate([sample.line(first, not self.warped), sample.waves(first)], dtype=np.float32)
        if self.kind == "slow":
            return sample.waves(first)[:_SPREAD_WAVES]
        if self.kind == "by-domain":
            own_domain = np.arange(sample.variables[DOMAIN].levels)[:, None] == sample.values[DOMAIN]
            return (own_domain[:, None] * sample.line(first, self.warped)).reshape(-1, sample.rows)
        if self.kind == "product":
            centred = np.vstack([sample.tame(variable) for variable in self.inputs]) - self.geometry[:, None]
            one, other = np.split(centred, [len(sample.tame(first))])
            return (one[:, None] * other).reshape(-1, sample.rows)
        if self.kind == "joint":
            return _bumps(self.geometry.astype(np.float32), joint_inputs(sample, self.inputs).astype(np.float32))
        position = self.geometry[0] + self.geometry[1:] @ lines(sample, self.inputs, self.warped)
        if self.kind == "ridge":
            return waves(np.clip(position, 0, 1), RIDGE_WAVES)
        return waves(squash(position), _SPREAD_WAVES)

    def prior_root(self, size: int) -> np.ndarray:
        """A matrix that turns the features into ones whose weights are alike and independent before any data."""
        if self.kind == "joint":
            return inverse_root(_bumps(self.geometry, self.geometry.T) + 1e-4 * np.eye(size))
        return _fading(self.kind, size)


@lru_cache
def _fading(kind: str, size: int) -> np.ndarray:
    frequency = np.arange(1.0, size + 1)
    if kind == "curve":
        return np.diag(np.append(1, 1 + (frequency[:WAVES] / 3) ** 4) ** -0.5)
    return np.diag(frequency ** -{"ridge": 0.75, "slow": 1.5, "slow-ridge": 1.5}.get(kind, 0))


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """The inverse of the lower Cholesky factor, with a little more on the diagonal if rounding calls for it."""
    root, failed = dpotrf(matrix, lower=True)
    for jitter in (1e-6, 1e-4, 1e-2) if failed else ():
        root, failed = dpotrf(matrix + jitter * (1 + matrix.diagonal().max()) * np.eye(len(matrix)), lower=True)
        if not failed:
            break
    return dtrtri(root, lower=True, overwrite_c=True)[0]


def lines(sample: Sample, variables: Sequence[int], warped: bool) -> np.ndarray:
    return np.concatenate([np.empty((0, sample.rows)), *(sample.line(variable, warped) for variable in variables)])


def joint_inputs(sample: Sample, variables: Sequence[int]) -> np.ndarray:
    return np.concatenate([sample.tame(v) * (2 if sample.variables[v].levels else 1) for v in variables])


def _bumps(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A Cauchy kernel: its long tail mixes length scales, so none needs tuning."""
    reach = 3.0 * centres.shape[1]
    left = np.column_stack([-2 * centres, (centres**2).sum(axis=1) + reach, np.ones_like(centres[:, 0])]) / reach
    one_plus_distance = left @ np.vstack([points, np.ones_like(points[0]), (points**2).sum(axis=0)])
    return np.reciprocal(one_plus_distance, out=one_plus_distance)


@lru_cache
def _spread_points(count: int, dimensions: int) -> np.ndarray:
    """Standard normal points that keep away from each other."""
    pool = np.random.default_rng(0).standard_normal((6 * count, dimensions))
    chosen, nearest = [int(np.argmin((pool**2).sum(axis=1)))], np.full(len(pool), np.inf)
    while len(chosen) < count:
        nearest = np.minimum(nearest, ((pool - pool[chosen[-1]]) ** 2).sum(axis=1))
        chosen.append(int(np.argmax(nearest * np.exp(-(pool**2).sum(axis=1) / (2 + dimensions)))))
    return pool[chosen]


def joint_term(sample: Sample, variables: tuple[int, ...]) -> Term:
    """Bumps laid out by the inputs' mean and covariance, so that a saved model holds none of the rows."""
    points = joint_inputs(sample, variables)
    count = int(min(22 * len(points) - 14, 96, sample.rows // 4))
    root = np.linalg.cholesky(np.cov(points) + 1e-3 * np.eye(len(points)))
    return Term("joint", variables, geometry=points.mean(axis=1) + _spread_points(count, len(points)) @ root.T)


def product_term(sample: Sample, pair: tuple[int, int]) -> Term | None:
    """None if it would have more weights than the rows can fit."""
    one, other = (sample.tame(variable) for variable in pair)
    if not 0 < len(one) * len(other) <= min(_MOST_PRODUCTS, sample.rows / 20):
        return None
    return Term("product", pair, geometry=np.append(one.mean(axis=1), other.mean(axis=1)))


@dataclass(frozen=True, eq=False)
class Function:
    """A constant plus weighted terms. With a column of weights for each, it gives several outputs."""

    terms: tuple[Term, ...]
    weights: np.ndarray

    def __call__(self, sample: Sample) -> np.ndarray:
        return self.weights.T @ np.concatenate([np.ones((1, sample.rows)), *(t.features(sample) for t in self.terms)])
