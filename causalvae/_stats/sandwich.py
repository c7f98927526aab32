"""Variances from each row's influence on an estimate, and the test and interval that follow."""

import numpy as np
from scipy.special import stdtrit

from causalvae._stats.gram import pseudo_inverse
from causalvae._stats.groups import sums_by

_SINGULAR = 1e-7  # an eigenvalue of the estimates' correlations, relative to the largest


def sandwich(influence: np.ndarray, clusters: np.ndarray | None = None) -> np.ndarray:
    """The covariance of estimates whose errors are the sums of `influence`, rows × estimates.

    Rows of one cluster may depend on each other. With G clusters, or rows, it is scaled by G / (G − 1).
    """
    shares = _by_cluster(influence, clusters)
    return shares.T @ shares * len(shares) / max(len(shares) - 1, 1)


def effective_freedom(influence: np.ndarray, clusters: np.ndarray | None = None) -> float:
    """Satterthwaite's degrees of freedom for one estimate's sandwich variance.

    Where a few clusters make most of the variance, it is known as poorly as from that few.
    """
    squares = _by_cluster(influence, clusters) ** 2
    count = max(int(np.count_nonzero(squares)), 2)
    freedom = 3 / ((squares / squares.sum()) ** 2).sum() if squares.any() else count  # a normal's kurtosis is 3
    return float(max(min(freedom, count) - 1, 1))


def _by_cluster(influence: np.ndarray, clusters: np.ndarray | None) -> np.ndarray:
    return influence if clusters is None else sums_by(clusters, influence)[np.bincount(clusters) > 0]


def critical_value(level: float, freedom: float = np.inf) -> float:
    """The standard errors to each side of a two-sided interval, by Student's t."""
    return float(stdtrit(min(freedom, 1e9), (1 + level) / 2))


def quadratic_form(estimates: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wald's statistic `bᵀ V⁺ b` and the rank of V, which is at least 1, for one vector or a stack."""
    inverse, rank = pseudo_inverse(covariance, _SINGULAR)
    return np.einsum("...i,...ij,...j->...", estimates, inverse, estimates), np.maximum(rank, 1)
