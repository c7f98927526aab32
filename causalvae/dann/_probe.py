"""A quick domain classifier that sees differences of mean, spread, shape and correlation.

It is ridge regression on three nested sets of features. The leave-one-out error of ridge has a closed form, so the
set, the penalty and the cut are all chosen on the training rows at the cost of one decomposition a set.
"""

import numpy as np

from causalvae._standardise import standardised
from causalvae._waves import rank_waves

PENALTIES = np.array([1e-4, 1e-2, 1e-1, 1.0, 10.0])  # per training row, on features of unit variance
PRODUCT_COMPONENTS = 20
WIDE = 200  # columns, beyond which each gets fewer shape features


def held_out_error(x: np.ndarray, in_b: np.ndarray, first_half: np.ndarray) -> float:
    """Train on each half, test on the other. Both halves hold as many rows of one domain as of the other."""
    features, widths = _features(x)
    errors = []
    for train in (first_half, ~first_half):
        fits = [_ridge(features[train, :width], in_b[train]) for width in widths]
        _, weights, cut = min(fits, key=lambda fit: fit[0])
        errors.append((features[~train, : len(weights)] @ weights > cut) != in_b[~train])
    return float(np.concatenate(errors).mean())


def best_cut(score: np.ndarray, in_b: np.ndarray) -> tuple[float, float]:
    """The lowest class-balanced error of the rule `score > cut`, and that cut."""
    order = np.argsort(score, kind="stable")
    score, in_b = score[order], in_b[order]
    errors = (np.cumsum(in_b) / in_b.sum() + 1 - np.cumsum(~in_b) / (~in_b).sum()) / 2
    above = np.append(score[1:], np.inf)
    best = np.argmin(np.where(above > score, errors, np.inf))
    return float(errors[best]), float((score[best] + above[best]) / 2)


def _features(x: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Made from both domains pooled and without their labels, so nothing leaks into the held-out half."""
    # Clipping first keeps one wild value from shrinking a whole column to nothing.
    low, high = np.quantile(x, [0.002, 0.998], axis=0)
    linear = standardised(np.clip(x, low, high))
    waves = rank_waves(x, 4 if x.shape[1] <= WIDE else 2).reshape(len(x), -1)
    components = standardised(_thin_svd(linear)[0][:, -PRODUCT_COMPONENTS:])
    left, right = np.triu_indices(components.shape[1])
    groups = [linear, waves, standardised(components[:, left] * components[:, right])]
    return np.hstack(groups), np.cumsum([group.shape[1] for group in groups]).tolist()


def _thin_svd(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Left singular vectors and squared singular values, smallest first, from the smaller Gram matrix."""
    tall = len(x) > x.shape[1]
    squares, vectors = np.linalg.eigh(x.T @ x if tall else x @ x.T)
    keep = squares > 1e-9 * max(squares[-1], 1)
    squares, vectors = squares[keep], vectors[:, keep]
    return (x @ vectors / np.sqrt(squares) if tall else vectors), squares


def _ridge(features: np.ndarray, in_b: np.ndarray) -> tuple[float, np.ndarray, float]:
    """The leave-one-out squared error, the weights and the cut, at the best penalty."""
    y = np.where(in_b, 1.0, -1.0)[:, None]
    vectors, squares = _thin_svd(features)
    shrink = squares[:, None] / (squares[:, None] + len(y) * PENALTIES)
    projected = shrink * (vectors.T @ y)
    left_out = y - (y - vectors @ projected) / (1 - vectors**2 @ shrink)
    losses = ((np.clip(left_out, -1, 1) - y) ** 2).mean(axis=0)
    best = np.argmin(losses)
    weights = features.T @ (vectors @ (projected[:, best] / squares))
    return float(losses[best]), weights, best_cut(left_out[:, best], in_b)[1]
