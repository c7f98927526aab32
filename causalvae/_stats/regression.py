"""Weighted and penalised least squares. A design has no gaps, and brings its own constant."""

from dataclasses import dataclass

import numpy as np

from causalvae._stats.gram import pseudo_inverse
from causalvae._stats.sandwich import sandwich

Penalty = float | np.ndarray  # on the squared coefficients: one for all, or one for each


@dataclass(frozen=True, eq=False)
class LinearFit:
    """With several targets, `coefficients` and `residuals` have a column for each. The methods need one target."""

    design: np.ndarray
    weights: np.ndarray
    coefficients: np.ndarray
    residuals: np.ndarray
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
