"""A start for hidden causes that act through curves, from the surface that their effects trace.

Linear factors fold such a surface over itself, and no small step of training undoes a fold.
"""

import warnings

import numpy as np
from sklearn.manifold import Isomap

from causalvae._discovery.latent.rotation import best_rotation
from causalvae._scm.latent.encoder import hidden_basis
from causalvae._stats.ranks import normal_scores
from causalvae._stats.regression import least_squares

_LANDMARKS, _NEIGHBOURS = 800, 8  # chosen, not tuned


class Surface:
    """`left` is what the columns' other causes leave of them, and `fitted` the part of it that hidden causes explain.

    Both are channels × rows, in units of the noise. One is noisy and the other may have folds, so both are tried.
    """

    def __init__(self, left: np.ndarray, fitted: np.ndarray, most: int) -> None:
        self._left, self._charts = left, [_coordinates(points.T, most) for points in (left, fitted)]

    def causes(self, count: int) -> np.ndarray:
        """Count × rows: the normal coordinates in which the surface comes closest to a sum of one curve for each."""
        return min((self._turned(chart[:count]) for chart in self._charts), key=self._misfit)

    def _turned(self, chart: np.ndarray) -> np.ndarray:
        def blended(turn: np.ndarray) -> np.ndarray:
            return normal_scores(chart.T @ turn).T

        return blended(best_rotation(len(chart), lambda turn: self._misfit(blended(turn)), angles=12, sweeps=1))

    def _misfit(self, causes: np.ndarray) -> float:
        basis = np.vstack([hidden_basis(causes), np.ones(causes.shape[1])])
        residuals = least_squares(basis.T, self._left.T, penalty=1.0).residuals
        return float(np.log(residuals.var(axis=0) + 1e-9).sum())


def _coordinates(points: np.ndarray, count: int) -> np.ndarray:
    """Count × rows, the longest first, from distances along the surface. Each has unit variance."""
    isomap = Isomap(n_neighbors=_NEIGHBOURS, n_components=count, eigen_solver="dense")
    with warnings.catch_warnings(action="ignore"):  # that it had to join separate clusters
        places = isomap.fit(points[:_LANDMARKS]).transform(points)
    return (places / (places.std(axis=0) + 1e-12)).T
