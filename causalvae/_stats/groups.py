"""Sums and means by group. Groups are coded 0, 1, 2 and so on, and `values` is one column or several."""

import numpy as np
from scipy.sparse import csc_array

_MOST_SWEEPS, _CONVERGED = 100, 1e-4  # a step, against the first


def group_sizes(codes: np.ndarray) -> np.ndarray:
    """In the order of the codes. Any numbers may name the groups, and NaN names none."""
    return np.unique(codes[~np.isnan(codes)], return_counts=True)[1]


def sums_by(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Groups × columns."""
    rows = np.arange(len(groups) + 1)
    return np.asarray(csc_array((np.ones(len(groups)), groups, rows), (groups.max() + 1, len(groups))) @ values)


def means_by(groups: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Groups × columns, over the cells that are seen. A group with no such cell, or no weight, gets NaN."""
    gaps = np.isnan(values)
    with np.errstate(invalid="ignore"):
        if weights is None and not gaps.any():
            return (sums_by(groups, values).T / np.bincount(groups)).T
        shares = ~gaps if weights is None else (~gaps.T * weights).T
        return sums_by(groups, np.where(gaps, 0, values) * shares) / sums_by(groups, shares)


def extremes_by(groups: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest cell, as groups × columns. Any numbers may name the groups, and NaN names none."""
    order = np.argsort(groups, kind="stable")[: np.count_nonzero(~np.isnan(groups))]
    starts, cells = np.unique(groups[order], return_index=True)[1], values[order]
    return np.fmin.reduceat(cells, starts), np.fmax.reduceat(cells, starts)


def centred(values: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """With each group's own mean taken out: the within transformation. A group of no weight stays as it is."""
    return values - np.nan_to_num(means_by(groups, values, weights))[groups]


def slopes_by(groups: np.ndarray, values: np.ndarray, along: np.ndarray) -> np.ndarray:
    """Groups × columns: the least-squares slope on `along`, or NaN where that does not vary."""
    along = centred(along[:, None] + 0 * values, groups)
    spread = means_by(groups, along**2)
    return means_by(groups, along * values) / np.where(spread > 0, spread, np.nan)


def detrended(values: np.ndarray, groups: np.ndarray, along: np.ndarray | None) -> np.ndarray:
    """Centred, and with each group's own line in `along` taken out if that is given."""
    if along is not None:
        values = values - np.nan_to_num(slopes_by(groups, values, along))[groups] * along[:, None]
    return centred(values, groups)


def two_way_effects(
    values: np.ndarray, groups: np.ndarray, others: np.ndarray, along: np.ndarray | None = None
) -> np.ndarray:
    """`others` × columns: the level of each in a model that also has one for each of `groups`, by backfitting."""
    effects, limit = np.zeros((others.max() + 1, values.shape[1])), None
    for _ in range(_MOST_SWEEPS):
        step = np.nan_to_num(means_by(others, detrended(values - effects[others], groups, along)))
        effects, size = effects + step, np.abs(step).max(axis=0)
        limit = _CONVERGED * size + 1e-12 * np.abs(np.nan_to_num(values)).max(axis=0) if limit is None else limit
        if (size <= limit).all():
            break
    return effects


def centred_two_ways(
    values: np.ndarray, groups: np.ndarray, others: np.ndarray, along: np.ndarray | None = None
) -> np.ndarray:
    """Without the levels of both groupings, or the first's lines in `along`. A column that is no more becomes 0."""
    left = detrended(values - two_way_effects(values, groups, others, along)[others], groups, along)
    is_spent = np.nansum(left**2, axis=0) <= _CONVERGED * np.nansum(centred(values, groups) ** 2, axis=0)
    return left * ~is_spent


def effective_rows(weights: np.ndarray) -> float:
    """The number of equally weighted rows that would give as precise a mean (Kish)."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0
