"""A quick search for small sets of columns in which one is nearly a linear function of the rest."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from scipy.linalg.blas import dtrmm

from causalvae._stats.gaps import nan_mean
from causalvae._stats.gram import inverse_root

# Limits on the work.
MOST_EXAMINED = 30
NEIGHBOURS = 12

WIDE_RIDGE = 0.05  # on the correlations, where the rows are too few to invert them
SLIPS = 0.02  # the share of rows that may break a formula, as cells corrected by hand do
UNEXPLAINED = 0.05  # of a column's variance; rounding to whole numbers leaves that much at a deviation of 1.3
_EXACT = 1e-10  # a share that the arithmetic itself may leave


def finite_rows(x: np.ndarray) -> np.ndarray:
    return x if (finite := np.isfinite(x)).all() else x[finite.all(axis=1)]


def unit_columns(x: np.ndarray) -> np.ndarray:
    """Columns of mean 0 and length 1, with gaps at the mean. One that is constant but for rounding becomes 0."""
    if (gaps := np.isnan(x)).any():
        x = np.where(gaps, 0, x - nan_mean(x))
    centred = x - x.sum(axis=0) / len(x)
    lengths = np.sqrt(np.einsum("rc,rc->c", centred, centred))
    centred /= np.where(lengths > 1e-13 * np.abs(x[0]), lengths, np.inf)
    return centred


def ridge_precision(scores: np.ndarray, ridge: float, most: int) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """The diagonal of the inverse of `scoresᵀ scores + ridge`, and its rows for the `most` best-explained columns."""
    (rows, width), is_empty = scores.shape, ~scores.any(axis=0)
    if width > rows:  # by Woodbury's identity, with the smaller matrix to invert
        half = dtrmm(1, inverse_root(scores @ scores.T, ridge), scores, lower=True)
        diagonal = np.where(is_empty, 1, (1 - np.einsum("rc,rc->c", half, half)) / ridge)
        best = np.argsort(-diagonal, kind="stable")[:most]
        own = ((best[:, None] == np.arange(width)) - half[:, best].T @ half) / ridge
    else:
        precision = np.linalg.inv(scores.T @ scores + np.diag(ridge + is_empty))
        diagonal = precision.diagonal()
        best = np.argsort(-diagonal, kind="stable")[:most]
        own = precision[best]
    return diagonal, dict(zip(best.tolist(), own, strict=True))


def closest_columns(scores: np.ndarray, ridge: float, least_inflation: float = 0) -> list[list[int]]:
    """Each of the best-explained columns, followed by the others with the largest partial correlation."""
    diagonal, best = ridge_precision(scores, ridge, MOST_EXAMINED)
    groups = []
    for column, row in best.items():
        if diagonal[column] > least_inflation:  # the variance inflation factor
            closest = np.argsort(-np.abs(row) / np.sqrt(diagonal), kind="stable")
            groups.append([column, *closest[closest != column][:NEIGHBOURS].tolist()])
    return groups


class Screen:
    """Rules out, at little cost, sets of columns in which `close_fits` would find nothing.

    The rows are cut into more blocks than there may be slips, so one block has none. If every combination of the
    columns varies more within each block than rounding could make it vary over all rows, no formula ties them.
    """

    def __init__(self, x: np.ndarray, slack: np.ndarray) -> None:
        rows, width = x.shape
        count = rows - _last_inlier(rows)
        blocks = x[: rows // count * count].reshape(count, -1, width)
        blocks, self._rank = blocks - blocks.mean(axis=1, keepdims=True), blocks.shape[1] - 1
        self._margins = blocks.swapaxes(1, 2) @ blocks - np.diag(rows * (slack**2 + 2 * _EXACT * x.var(axis=0)))

    def rules_out(self, columns: Sequence[int]) -> bool:
        """Never for a column with gaps."""
        if len(columns) > self._rank:
            return False
        try:
            return bool(np.isfinite(np.linalg.cholesky(self._margins[:, *np.ix_(columns, columns)])).all())
        except np.linalg.LinAlgError:  # they are not positive definite
            return False


def _last_inlier(rows: int) -> int:
    return int((1 - SLIPS) * (rows - 1))


def inliers(both: np.ndarray) -> np.ndarray:
    """All rows but the few in which the first column lies far from its regression on the others."""
    design, kept = unit_columns(both), np.ones(len(both), dtype=bool)
    target, design[:, 0] = design[:, 0].copy(), len(both) ** -0.5
    middle, last = len(both) // 2, _last_inlier(len(both))
    for _ in range(2):
        gram = design.T @ (used := design * kept[:, None]) + 1e-12 * np.eye(design.shape[1])
        distance = np.abs(target - design @ np.linalg.solve(gram, target @ used))
        ranked = np.sort(distance)
        if (kept := distance <= max(ranked[last], 5 * ranked[middle])).all():
            break
    return kept


def close_fits(both: np.ndarray, slack: np.ndarray) -> Iterator[list[int]]:
    """Small sets of the other columns that explain the first: the best of each size, and all that are needed."""
    both = both[inliers(both)]
    scores = unit_columns(both)
    gram = scores.T @ scores + 1e-12 * np.eye(scores.shape[1])

    def unexplained(sets: np.ndarray) -> np.ndarray:
        reach = gram[0, sets]
        weights = np.linalg.solve(gram[sets[:, :, None], sets[:, None]], reach[..., None])[..., 0]
        return 1 - (reach * weights).sum(axis=1)

    terms = list(range(1, len(gram)))
    weights = np.linalg.solve(gram[1:, 1:], gram[0, 1:])
    least = max(1 - weights @ gram[0, 1:], _EXACT)
    if least > UNEXPLAINED or least > _EXACT + np.nansum((np.append(1, weights) * slack / both.std(axis=0)) ** 2):
        return  # more than rounding
    bar = UNEXPLAINED
    for size in range(1, min(3, len(terms)) + 1):
        sets = np.array(list(combinations(terms, size)))
        left = np.maximum(unexplained(sets), _EXACT)
        best = np.argsort(left, kind="stable")[:3]  # where formulas overlap, several fit
        yield from sets[best[left[best] < bar]].tolist()
        bar = min(bar, left.min() / 2)
    while len(terms) > 3:
        sets = np.array(list(combinations(terms, len(terms) - 1)))
        if (left := unexplained(sets)).min() > 2 * least:
            yield terms
            return
        terms = sets[left.argmin()].tolist()
