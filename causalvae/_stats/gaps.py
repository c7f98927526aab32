"""Moments of columns that have gaps. Unlike numpy's, they give NaN for an empty column without a warning."""

import numpy as np


def nan_mean(values: np.ndarray) -> np.ndarray:
    gaps = np.isnan(values)
    if len(values) and not gaps.any():
        return values.sum(axis=0) / len(values)
    with np.errstate(invalid="ignore"):
        return np.where(gaps, 0, values).sum(axis=0) / (len(values) - gaps.sum(axis=0))


def nan_variance(values: np.ndarray) -> np.ndarray:
    """The unbiased one, which takes two cells."""
    seen = (~np.isnan(values)).sum(axis=0)
    return nan_mean((values - nan_mean(values)) ** 2) * seen / np.where(seen > 1, seen - 1, np.nan)
