"""Regressions read off a Gram or covariance matrix, at a cost that does not depend on the rows."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

_COLLINEAR = 1e-10  # an eigenvalue of the correlations, relative to the largest
_MOST_SHARE = 0.999


def extended_gram(known: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The Gram matrix of features × rows, in double precision, given that of the leading ones."""
    old, new = features[: len(known)], features[len(known) :]
    if not len(old):
        return np.asarray(new @ new.T, float)
    gram, across = np.empty((len(features),) * 2), new @ old.T
    gram[: len(old), : len(old)], gram[: len(old), len(old) :] = known, across.T
    gram[len(old) :, : len(old)], gram[len(old) :, len(old) :] = across, new @ new.T
    return gram


def inverse_root(matrix: np.ndarray, ridge: np.ndarray | float = 0.0) -> np.ndarray:
    """The inverse of the lower Cholesky factor, with `ridge` on the diagonal, and more if rounding calls for it."""
    if not len(matrix):  # LAPACK would print a complaint
        return matrix
    for jitter in (0, 1e-6, 1e-4, 1e-2):
        root = matrix.astype(float, order="C")
        diagonal = root.ravel()[:: len(root) + 1]
        diagonal += ridge
        if jitter:
            diagonal += jitter * (1 + diagonal.max())
        root, failed = dpotrf(root.T, lower=True, overwrite_a=True)  # transposed, LAPACK needs no copy
        if not failed:
            break
    return dtrtri(root, lower=True, overwrite_c=True)[0]


def pseudo_inverse(gram: np.ndarray, tolerance: float = _COLLINEAR) -> tuple[np.ndarray, np.ndarray]:
    """A generalised inverse and the rank, of one matrix or a stack. The columns' units do not affect either."""
    sizes = np.sqrt(np.maximum(np.diagonal(gram, axis1=-2, axis2=-1), 0))
    sizes = np.where(sizes > 0, sizes, np.inf)
    squares, axes = np.linalg.eigh(gram / sizes[..., None] / sizes[..., None, :])
    live = squares > tolerance * squares[..., -1:]
    half = axes / sizes[..., None] / np.sqrt(np.where(live, squares, np.inf))[..., None, :]
    return half @ half.swapaxes(-1, -2), live.sum(axis=-1)


def block_gains(precision: np.ndarray, weights: np.ndarray, widths: Sequence[int]) -> np.ndarray:
    """The sum of squares that a regression loses without each of the leading blocks of its columns.

    `precision` is the inverse of their Gram matrix, and `weights` is columns × targets.
    """
    if all(width == 1 for width in widths):
        return ((weights**2).sum(axis=1) / precision.diagonal())[: len(widths)]
    blocks = [slice(end - width, end) for end, width in zip(accumulate(widths), widths, strict=True)]
    return np.array([((inverse_root(precision[own, own]) @ weights[own]) ** 2).sum() for own in blocks])


def partial_r_squared(gram: np.ndarray, widths: Sequence[int]) -> np.ndarray:
    """For each of the leading blocks of columns, the share of the last column's remaining variance that it explains.

    All other columns are given. `gram` is of centred columns.
    """
    sizes = np.sqrt(gram.diagonal()) + 1e-30
    precision = np.linalg.inv(gram / (sizes[:, None] * sizes) + _COLLINEAR * np.eye(len(gram)))
    return block_gains(precision, precision[:, -1:], widths) / precision[-1, -1]


def odds_of(share: float) -> float:
    """A share of variance, such as a partial R², over what it leaves."""
    return min(share, _MOST_SHARE) / (1 - min(share, _MOST_SHARE))
