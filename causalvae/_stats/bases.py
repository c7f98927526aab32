"""Functions of a column from which a regression builds a curve. The functions are the last axis."""

import numpy as np

from causalvae._stats.ranks import mid_ranks

COLLINEAR = 1e-9  # the squared length that is left of a direction among columns of length 1


def indicators(codes: np.ndarray, levels: int) -> np.ndarray:
    """Rows × levels of 0 and 1, with NaN in a gap. Drop the first column where the design has a constant."""
    return np.where(np.isnan(codes)[:, None], np.nan, codes[:, None] == np.arange(levels))


def cosine_basis(position: np.ndarray, count: int) -> np.ndarray:
    """`cos(kπu)` for k from 1 to `count`, of positions u between 0 and 1, in their precision."""
    waves = np.multiply.outer(np.pi * np.arange(1, count + 1, dtype=position.dtype), position)
    if position.dtype == np.float32:
        np.cos(waves, out=waves)
    elif count:  # a double's cosine is ten times as slow, and Chebyshev's recurrence loses none of its useful digits
        twice = 2 * np.cos(waves[:1], out=waves[:1])[0]
        for k in range(1, count):
            waves[k] = twice * waves[k - 1] - (waves[k - 2] if k > 1 else 1)
    return waves.transpose(*range(1, waves.ndim), 0)  # each function stays contiguous


def rank_basis(values: np.ndarray, count: int) -> np.ndarray:
    """`√2 cos(kπu)` of each cell's rank u, and 0 in a gap.

    Without ties they are uncorrelated, with mean 0 and variance 1. The first follows level, the second spread, and
    the third skew.
    """
    basis = np.sqrt(2) * cosine_basis(mid_ranks(values), count)
    basis[np.isnan(values)] = 0
    return basis


def quantile_knots(column: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` distinct values of the column, evenly spaced by rank, and none at either end."""
    seen = column[~np.isnan(column)]
    if not (count and len(seen)):
        return np.empty(0)
    knots = np.unique(np.quantile(seen, (np.arange(count) + 0.5) / count, method="nearest"))
    return knots[(knots > seen.min()) & (knots < seen.max())]


def linear_spline(column: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The column, then a hinge `max(x − knot, 0)` at each knot. Gaps are kept."""
    return np.vstack([column, np.maximum(column - np.asarray(knots)[:, None], 0)]).T


def orthonormal(columns: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
    """Orthonormal columns with the same span, as many as its rank.

    For columns that are residuals, pass what they were before as `reference`, so that rounding is not taken for a
    direction.
    """
    scaled = columns / (np.linalg.norm(columns if reference is None else reference, axis=0) + 1e-300)
    axes, live = whitening(scaled.T @ scaled)
    return scaled @ axes[:, live]


def whitening(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights that make columns of length 1 or less orthonormal, and which are of use. `gram` may be a stack."""
    squares, axes = np.linalg.eigh(gram)
    live = squares > COLLINEAR
    return axes / np.sqrt(np.where(live, squares, np.inf))[..., None, :], live


def regressors(values: np.ndarray, levels: list[int], bends: bool = False) -> np.ndarray:
    """A design for columns with so many `levels`, or 0 for a number. A gap gets the mean, and an indicator of its own.

    With `bends`, each number may curve.
    """
    blocks = [np.empty((len(values), 0))]
    for column, count in zip(values.T, levels, strict=True):
        if (gaps := np.isnan(column)).all():
            continue
        block = indicators(column, count)[:, 1:] if count else column[:, None]
        blocks.append(np.where(gaps[:, None], block[~gaps].mean(axis=0), block))
        if bends and not count:
            blocks.append(rank_basis(column, 2))
        if gaps.any():
            blocks.append(gaps[:, None])
    return np.hstack(blocks)
