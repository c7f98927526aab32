"""Pooling estimates that rest on different graphs or resamples."""

import numpy as np
from scipy.special import ndtr, ndtri


def mixture_quantile(share: float, means: np.ndarray, errors: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The quantile of a mixture of normal distributions. An error of 0 makes a point mass."""
    from scipy.optimize import brentq  # only pooling pays for this import

    def excess(value: float) -> float:
        with np.errstate(divide="ignore", invalid="ignore"):
            below = np.where(errors > 0, ndtr((value - means) / errors), value >= means)
        return float(np.average(below, weights=weights) - share)

    own = means + ndtri(share) * errors  # the mixture's quantile lies among those of its parts
    low, high = float(own.min()), float(own.max())
    if excess(low) >= 0 or excess(high) <= 0:
        return low if excess(low) >= 0 else high
    return float(brentq(excess, low, high, xtol=1e-12 * (high - low)))
