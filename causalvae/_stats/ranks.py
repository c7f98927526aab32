"""Versions of a column that do not depend on its units: standard scores, ranks and normal scores."""

import numpy as np
from scipy.special import ndtri


def standardised(values: np.ndarray) -> np.ndarray:
    """Each column with mean 0 and variance 1. A constant becomes 0."""
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)


def standardised_with_gaps(values: np.ndarray) -> np.ndarray:
    """The same over the cells that are seen. Gaps are kept."""
    seen = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    centred = values - np.nansum(values, axis=0) / seen
    spread = np.sqrt(np.nansum(centred**2, axis=0) / seen)
    return centred / np.where(spread > 0, spread, 1)


def mid_ranks(values: np.ndarray) -> np.ndarray:
    """Each cell's rank in its column, between 0 and 1, with ties together and gaps kept."""
    # pandas' `rank` takes 2.5 times as long, and scipy.stats takes half a second to import.
    columns = np.atleast_2d(values.T)
    ranks = np.full(columns.shape, np.nan)
    for column, rank in zip(columns, ranks, strict=True):
        seen = ~np.isnan(column)
        _, position, counts = np.unique(column[seen], return_inverse=True, return_counts=True)
        rank[seen] = (np.cumsum(counts) - counts / 2)[position] / len(position)
    return ranks.T.reshape(values.shape)


def normal_scores(values: np.ndarray) -> np.ndarray:
    """The normal quantile of each cell's mid-rank."""
    return ndtri(mid_ranks(values))


def normal_quantiles(count: int) -> np.ndarray:
    """The middles of `count` equally likely slices of the standard normal distribution."""
    return ndtri((np.arange(count) + 0.5) / count)


def untied_normal_scores(column: np.ndarray) -> np.ndarray:
    """Exactly normal scores of one column without gaps. Ties are broken by position."""
    scores = np.empty(len(column))
    scores[np.argsort(column, kind="stable")] = normal_quantiles(len(column))
    return scores
