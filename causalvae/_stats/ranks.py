"""Versions of a column that do not depend on its units: standard scores, ranks and normal scores."""

import math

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


def distinct_values(column: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`np.unique` with the inverse and the counts, in half of its time. Gaps are one value, the last."""
    order = np.argsort(column)
    ordered = column[order]
    is_edge = np.ones(len(column) + 1, bool)
    is_edge[1:-1] = (ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1])
    edges, position = is_edge.nonzero()[0], np.empty(len(column), np.intp)
    counts = edges[1:] - edges[:-1]
    position[order] = np.arange(len(column)) if len(counts) == len(column) else np.arange(len(counts)).repeat(counts)
    return ordered[edges[:-1]], position, counts


def mid_ranks(values: np.ndarray) -> np.ndarray:
    """Each cell's rank in its column, between 0 and 1, with ties together and gaps kept."""
    # pandas' `rank` takes 2.5 times as long, and scipy.stats takes half a second to import.
    columns = np.atleast_2d(values.T)
    ranks = np.full(columns.shape, np.nan)
    for column, rank in zip(columns, ranks, strict=True):
        seen = ~gaps if (gaps := np.isnan(column)).any() else slice(None)
        _, position, counts = distinct_values(column[seen])
        rank[seen] = (np.cumsum(counts) - counts / 2)[position] / len(position)
    return ranks.T.reshape(values.shape)


def deviation(column: np.ndarray) -> float:
    """The standard deviation of one column. numpy's takes three times as long on a thousand rows."""
    centred = column - column.sum() / len(column)
    return math.sqrt(centred @ centred / len(column))


def at_ranks(column: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Quantiles of a column without gaps, by rank from 0, with a line between neighbours."""
    return np.interp(ranks, np.arange(len(column)), np.sort(column))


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
