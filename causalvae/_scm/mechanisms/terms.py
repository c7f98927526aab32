"""The terms that a mechanism is a weighted sum of, and the screening that spares most fits the dear ones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from typing import Literal

import numpy as np

from causalvae._scm.mechanisms.sample import COSINES, DOMAIN, Sample, cosines, squash
from causalvae._stats.gram import inverse_root

RIDGE_COSINES = 48
_SPREAD_COSINES = 5
_MOST_PRODUCTS = 64
_MOST_JOINT_INPUTS = 12
_BYSTANDER = 0.01  # a parent's share of the evidence for interactions
_LEAST_PRODUCT_GAIN = 20.0  # less could not pay for an edge and a term
_MOST_PRODUCT_WORK = 3e10  # multiplications: about a second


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
            return np.concatenate([sample.line(first, not self.warped), sample.cosines(first)], dtype=np.float32)
        if self.kind == "slow":
            return sample.cosines(first)[:_SPREAD_COSINES]
        if self.kind == "by-domain":
            own_domain = np.arange(sample.variables[DOMAIN].levels)[:, None] == sample.values[DOMAIN]
            return (own_domain[:, None] * sample.line(first, self.warped)).reshape(-1, sample.rows)
        if self.kind == "product":
            centred = np.concatenate([sample.tame(variable) for variable in self.inputs]) - self.geometry[:, None]
            width = len(sample.tame(first))
            return (centred[:width, None] * centred[width:]).reshape(-1, sample.rows)
        if self.kind == "joint":
            return _bumps(self.geometry.astype(np.float32), joint_inputs(sample, self.inputs).astype(np.float32))
        position = self.geometry[0] + self.geometry[1:] @ lines(sample, self.inputs, self.warped)
        if self.kind == "ridge":
            return cosines(np.clip(position, 0, 1), RIDGE_COSINES)
        return cosines(squash(position), _SPREAD_COSINES)

    def prior_root(self, size: int) -> np.ndarray:
        """A matrix that turns the features into ones whose weights are alike and independent before any data."""
        if self.kind == "joint":
            return inverse_root(_bumps(self.geometry, self.geometry.T), 1e-4)
        return _fading(self.kind, size)


@lru_cache
def _fading(kind: str, size: int) -> np.ndarray:
    frequency = np.arange(1.0, size + 1)
    if kind == "curve":
        return np.diag(np.append(1, 1 + (frequency[:COSINES] / 3) ** 4) ** -0.5)
    return np.diag(frequency ** -{"ridge": 0.75, "slow": 1.5, "slow-ridge": 1.5}.get(kind, 0))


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
    central = np.exp(-(pool**2).sum(axis=1) / (2 + dimensions))
    while len(chosen) < count:
        nearest = np.minimum(nearest, ((pool - pool[chosen[-1]]) ** 2).sum(axis=1))
        chosen.append(int(np.argmax(nearest * central)))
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
    return Term("product", pair, geometry=np.concatenate([one.sum(axis=1), other.sum(axis=1)]) / sample.rows)


@dataclass(frozen=True, eq=False)
class Function:
    """A constant plus weighted terms. With a column of weights for each, it gives several outputs."""

    terms: tuple[Term, ...]
    weights: np.ndarray

    def __call__(self, sample: Sample) -> np.ndarray:
        return self.weights.T @ np.concatenate([np.ones((1, sample.rows)), *(t.features(sample) for t in self.terms)])


def stands_out(z_scores: np.ndarray, margin: float) -> bool:
    """Whether some leading run of independent z-scores is larger than chance makes them."""
    return max(accumulate(z * z - 2 for z in z_scores.tolist()), default=0) > margin


def interacting(sample: Sample, parents: tuple[int, ...], residual: np.ndarray) -> tuple[int, ...]:
    """The parents whose products explain some of the residual."""
    points = joint_inputs(sample, parents)
    if len(points) > _MOST_JOINT_INPUTS:
        return ()
    bounded = np.tanh((points - points.mean(axis=1, keepdims=True)) / 1.5)
    powers = np.concatenate([bounded, bounded**2 - (bounded**2).mean(axis=1, keepdims=True)])
    sizes = np.einsum("fr,fr->f", powers, powers) / sample.rows
    chance = np.outer(sizes[: len(points)], sizes) * (residual @ residual) + 1e-18
    excess = np.maximum(((bounded * residual) @ powers.T) ** 2 / chance - 3, 0)
    if excess.sum() <= 6 + len(points):
        return ()
    owner = np.repeat(range(len(parents)), [len(sample.tame(parent)) for parent in parents])
    share = np.bincount(owner, excess.sum(axis=1) + excess.sum(axis=0).reshape(2, -1).sum(axis=0)) / excess.sum()
    involved = tuple(parent for parent, own in zip(parents, share, strict=True) if own > _BYSTANDER)
    return involved if len(involved) > 1 else parents


def product_gains(
    targets: np.ndarray, features: np.ndarray, is_level: np.ndarray
) -> Iterator[tuple[float, int, int, int]]:
    """(χ², target, level, feature), wherever a level's indicator times a feature explains some of a target.

    Causes that act only together show in no pair of columns. All rows of the arguments are centred.
    """
    targets, features = (np.clip(part, -4, 4).astype(np.float32) for part in (targets, features))
    affordable = int(_MOST_PRODUCT_WORK / (2 * len(targets) * features.size + 1))
    target_squares, feature_squares = targets**2, features**2
    for level in np.flatnonzero(is_level)[:affordable].tolist():
        # Scaled by the products' own squares, so that rare levels and shared outliers keep the test's level.
        gains = ((targets * features[level]) @ features.T) ** 2
        gains /= (target_squares * feature_squares[level]) @ feature_squares.T + 1e-9
        gains[:, level] = 0
        for target, feature in np.argwhere(gains > _LEAST_PRODUCT_GAIN).tolist():
            yield float(gains[target, feature]), target, level, feature


def explains(features: np.ndarray, residual: np.ndarray) -> bool:
    """Whether roughly uncorrelated features explain some of a residual (outputs × rows) of any spread."""
    centred = features - features.mean(axis=1, keepdims=True)
    explained = (centred @ residual.T) ** 2 / (centred**2 @ residual.T**2 + 1e-9)
    return bool(explained.sum() > 10 + 2 * explained.size)


def showing_products(sample: Sample, pairs: Iterable[tuple[int, int]], residual: np.ndarray) -> list[Term]:
    """The interactions, among these pairs of parents, that the residual shows."""
    terms = (product_term(sample, pair) for pair in pairs)
    return [term for term in terms if term and explains(term.features(sample), residual)]
