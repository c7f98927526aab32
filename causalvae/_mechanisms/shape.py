"""How much better than a normal curve a sample can be described. Gains are in twice the log-likelihood."""

from functools import lru_cache

import numpy as np
from scipy.special import digamma

_BINS, _REACH = 256, 5.12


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
    return len(values) * float(np.log(2 * np.pi * np.e * max(values.var(), 1e-18)) - 2 * entropy)


@lru_cache(maxsize=64)
def _bell(rows: int) -> np.ndarray:
    width = 0.4 * rows**-0.2 * _BINS / (2 * _REACH)
    bell = np.exp(-0.5 * (np.arange(-round(4 * width), round(4 * width) + 1) / width) ** 2)
    return bell / bell.sum()


def residual_gain(residual: np.ndarray) -> float:
    """From a leave-one-out kernel density. It is smooth in the residuals, so near-equal fits score near-equally."""
    rows, ordered = len(residual), np.sort(residual)
    spread = max(1.2 * (ordered[rows * 4 // 5] - ordered[rows // 5]), 0.2 * residual.std(), 1e-9)
    scaled = (residual - ordered[rows // 2]) / spread
    per_unit = _BINS / (2 * _REACH)
    at = (np.clip(np.arcsinh(scaled), -_REACH, _REACH - 0.05) + _REACH) * per_unit  # arcsinh draws heavy tails in
    left = at.astype(np.intp)
    right_share = at - left
    counts = np.bincount(left, 1 - right_share, _BINS + 1) + np.bincount(left + 1, right_share, _BINS + 1)
    bell = _bell(rows)
    smooth = np.convolve(counts, bell, "same")
    others = smooth[left] * (1 - right_share) + smooth[left + 1] * right_share - bell.max()
    density = (np.maximum(others, 0) * per_unit + 0.2) / rows
    log_likelihood = np.log(density * density / (1 + scaled * scaled)).sum() - 2 * rows * np.log(spread)
    return float(log_likelihood + rows * np.log(2 * np.pi * np.e * max(residual.var(), 1e-18)))
