"""Least squares and the penalised generalised linear model. A design has no gaps, and brings its own constant."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from causalvae._stats.gram import pseudo_inverse
from causalvae._stats.sandwich import sandwich

Penalty = float | np.ndarray  # on the squared coefficients: one for all, or one for each
_MOST_STEPS, _MOST_HALVINGS = 50, 30
_CONVERGED = 1e-10  # the fall in deviance that a further Newton step promises, per unit of weight


@dataclass(frozen=True, eq=False)
class LinearFit:
    """With several targets, `coefficients` and `residuals` have a column for each. The methods need one target."""

    design: np.ndarray
    weights: np.ndarray
    coefficients: np.ndarray
    residuals: np.ndarray  # for a GLM, the working residuals, and `weights` are the working weights
    inverse: np.ndarray  # of the weighted and penalised Gram matrix
    rank: int

    def leverage(self) -> np.ndarray:
        return self.weights * np.einsum("rc,rc->r", self.design @ self.inverse, self.design)

    def influence(self) -> np.ndarray:
        """Rows × coefficients: each row's share of their error."""
        return (self.weights * self.residuals)[:, None] * self.design @ self.inverse

    def noise(self) -> float:
        """The residual variance, which times `inverse` gives the classical covariance."""
        return float(self.weights @ self.residuals**2 / max(np.count_nonzero(self.weights) - self.rank, 1))

    def covariance(self, clusters: np.ndarray | None = None) -> np.ndarray:
        """Robust to uneven noise (HC1), and to dependence within `clusters` (CR1)."""
        used = self.weights > 0
        small_sample = (used.sum() - 1) / max(used.sum() - self.rank, 1)
        return small_sample * sandwich(self.influence()[used], None if clusters is None else clusters[used])


def least_squares(
    design: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None, penalty: Penalty = 0.0
) -> LinearFit:
    """Minimises `Σ weight · residual² + Σ penalty · coefficient²`. Collinear columns share their coefficient."""
    weighted = design.T if weights is None else design.T * weights
    inverse, rank = pseudo_inverse(weighted @ design + penalty * np.eye(design.shape[1]))
    coefficients = inverse @ (weighted @ target)
    weights = np.ones(len(design)) if weights is None else weights
    return LinearFit(design, weights, coefficients, target - design @ coefficients, inverse, int(rank))


def with_constant(*parts: np.ndarray) -> np.ndarray:
    """A design: a column of ones, then the parts side by side."""
    return np.column_stack([np.ones(len(parts[0])), *parts])


class _Family(NamedTuple):
    """With its canonical link, as functions of the linear predictor."""

    cumulant: Callable[[np.ndarray], np.ndarray]
    mean: Callable[[np.ndarray], np.ndarray]
    variance: Callable[[np.ndarray], np.ndarray]


def _exp(linear: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(linear, 300))


_FAMILIES = {
    "binomial": _Family(lambda linear: np.logaddexp(0, linear), expit, lambda linear: expit(linear) * expit(-linear)),
    "poisson": _Family(_exp, _exp, _exp),
}


def glm(
    design: np.ndarray,
    target: np.ndarray,
    family: Literal["binomial", "poisson"],
    weights: np.ndarray | None = None,
    penalty: Penalty = 0.0,
    offset: float | np.ndarray = 0.0,
) -> LinearFit:
    """Minimises `deviance + Σ penalty · coefficient²` by Newton's method, with a logit or a log link."""
    cumulant, mean, variance = _FAMILIES[family]
    weights = np.ones(len(design)) if weights is None else weights

    def loss(coefficients: np.ndarray) -> float:
        linear = offset + design @ coefficients
        return float(2 * weights @ (cumulant(linear) - target * linear) + (penalty * coefficients) @ coefficients)

    coefficients = np.zeros(design.shape[1])
    for _ in range(_MOST_STEPS):
        linear = offset + design @ coefficients
        spread, surprise = np.maximum(variance(linear), 1e-12), target - mean(linear)
        inverse, rank = pseudo_inverse(design.T * (weights * spread) @ design + penalty * np.eye(len(coefficients)))
        score = (weights * surprise) @ design - penalty * coefficients
        step, before = inverse @ score, loss(coefficients)
        if step @ score < _CONVERGED * weights.sum():
            break
        for _ in range(_MOST_HALVINGS):
            if loss(coefficients + step) <= before:
                break
            step /= 2
        coefficients = coefficients + step
    return LinearFit(design, weights * spread, coefficients, surprise / spread, inverse, int(rank))
