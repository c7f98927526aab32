"""Functions of a column that do not depend on its units."""

import numpy as np


def standardised(values: np.ndarray) -> np.ndarray:
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)


def mid_ranks(x: np.ndarray) -> np.ndarray:
    """Each cell's rank in its column, between 0 and 1, with ties together and gaps kept."""
    ranks = np.full(x.shape, np.nan, order="F")
    for column, rank in zip(x.T, ranks.T, strict=True):
        seen = ~np.isnan(column)
        _, position, counts = np.unique(column[seen], return_inverse=True, return_counts=True)
        rank[seen] = (np.cumsum(counts) - counts / 2)[position] / len(position)
    return ranks


def rank_basis(x: np.ndarray, count: int) -> np.ndarray:
    """Rows × columns × `count`: `√2 cos(kπu)` of each cell's rank u, and 0 in a gap.

    Without ties they are uncorrelated, with mean 0 and variance 1. The first follows level, the second spread, and
    the third skew.
    """
    return np.nan_to_num(np.sqrt(2) * np.cos(np.pi * mid_ranks(x)[..., None] * np.arange(1, count + 1)), copy=False)
