"""A quick search for small sets of columns in which one is nearly a linear function of the rest."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

# Limits on the work.
MOST_EXAMINED = 30
NEIGHBOURS = 12

SLIPS = 0.02  # the share of rows that may break a formula, as cells corrected by hand do
UNEXPLAINED = 0.05  # of a column's variance; rounding to whole numbers leaves that much at a deviation of 1.3


def finite_rows(x: np.ndarray) -> np.ndarray:
    return x if (finite := np.isfinite(x)).all() else x[finite.all(axis=1)]


def unit_columns(x: np.ndarray) -> np.ndarray:
    """Columns of mean 0 and length 1, with gaps at the mean."""
    return _complete_scores(np.nan_to_num(x - np.nansum(x, axis=0) / np.isfinite(x).sum(axis=0)))


def _complete_scores(x: np.ndarray) -> np.ndarray:
    centred = x - np.ones(len(x)) @ x / len(x)
    lengths = np.sqrt(np.einsum("rc,rc->c", centred, centred))
    return centred / np.where(lengths > 1e-13 * np.abs(x[0]), lengths, np.inf)


def ridge_precision(scores: np.ndarray, ridge: float, most: int) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """The diagonal of the inverse of `scoresᵀ scores + ridge`, and its rows for the `most` best-explained columns."""
    (rows, width), is_empty = scores.shape, ~scores.any(axis=0)
    if width > rows:  # by Woodbury's identity, with the smaller matrix to invert
        half = np.linalg.inv(np.linalg.cholesky(scores @ scores.T + ridge * np.eye(rows))) @ scores
        diagonal = np.where(is_empty, 1, (1 - (half**2).sum(axis=0)) / ridge)
        best = np.argsort(-diagonal, kind="stable")[:most]
        own = ((best[:, None] == np.arange(width)) - half[:, best].T @ half) / ridge
    else:
        precision = np.linalg.inv(scores.T @ scores + np.diag(ridge + is_empty))
        diagonal = precision.diagonal()
        best = np.argsort(-diagonal, kind="stable")[:most]
        own = precision[best]
    return diagonal, dict(zip(best.tolist(), own, strict=True))


def closest_columns(scores: np.ndarray) -> dict[int, list[int]]:
    """For the best-explained columns, the others with the largest partial correlation."""
    rows, width = scores.shape
    ridge = 1e-4 if rows > 2 * width else 0.05
    diagonal, best = ridge_precision(scores, ridge, MOST_EXAMINED)
    neighbours = {}
    for column, row in best.items():
        if diagonal[column] > 2:  # half explained, which a formula still is with a fifth of the cells empty
            closest = np.argsort(-np.abs(row) / np.sqrt(diagonal), kind="stable")
            neighbours[column] = closest[closest != column][:NEIGHBOURS].tolist()
    return neighbours


def sound_rows(both: np.ndarray) -> np.ndarray:
    """All rows but the few in which the first column lies far from its regression on the others."""
    design, kept = _complete_scores(both), np.ones(len(both), dtype=bool)
    target, design[:, 0] = design[:, 0].copy(), len(both) ** -0.5
    middle, last = len(both) // 2, int((1 - SLIPS) * (len(both) - 1))
    for _ in range(2):
        gram = design.T @ (used := design * kept[:, None]) + 1e-12 * np.eye(design.shape[1])
        distance = np.abs(target - design @ np.linalg.solve(gram, target @ used))
        ranked = np.sort(distance)
        if (kept := distance <= max(ranked[last], 5 * ranked[middle])).all():
            break
    return kept


def close_fits(both: np.ndarray, slack: np.ndarray) -> Iterator[list[int]]:
    """Small sets of the other columns that explain the first: the best of each size, and all that are needed."""
    both = both[sound_rows(both)]
    scores = _complete_scores(both)
    gram = scores.T @ scores + 1e-12 * np.eye(scores.shape[1])

    def unexplained(sets: np.ndarray) -> np.ndarray:
        reach = gram[0, sets]
        return 1 - (reach * np.linalg.solve(gram[sets[:, :, None], sets[:, None]], reach[..., None])[..., 0]).sum(
            axis=1
        )

    terms = list(range(1, len(gram)))
    weights = np.linalg.solve(gram[1:, 1:], gram[0, 1:])
    least = max(1 - weights @ gram[0, 1:], 1e-10)
    if least > UNEXPLAINED or least > 1e-10 + np.nansum((np.append(1, weights) * slack / both.std(axis=0)) ** 2):
        return  # more than rounding
    bar = UNEXPLAINED
    for size in range(1, min(3, len(terms)) + 1):
        sets = np.array(list(combinations(terms, size)))
        left = np.maximum(unexplained(sets), 1e-10)
        best = np.argsort(left, kind="stable")[:3]  # where formulas overlap, several fit
        yield from sets[best[left[best] < bar]].tolist()
        bar = min(bar, left.min() / 2)
    while len(terms) > 3:
        sets = np.array(list(combinations(terms, len(terms) - 1)))
        if (left := unexplained(sets)).min() > 2 * least:
            yield terms
            return
        terms = sets[left.argmin()].tolist()
