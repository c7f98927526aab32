"""Factors that move most columns at once, and each row's estimate of them.

A hidden cause is new in every row. Where it also acts at later steps, the past of every column would stand in for its
past, so its estimate at earlier steps is a cause of each of them.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalvae._graph.graph import CausalGraph

FEWEST_COLUMNS = 10  # among fewer, the estimate is too like single columns to tell its edges from theirs
# The first factor gives this share of the variance in this share of the columns. Both are chosen, not tuned.
_LEAST_SHARE, _LEAST_COVERAGE = 0.2, 0.6
_MOST_FACTORS = 6  # each adds a column at every lag


@dataclass(frozen=True)
class Factors:
    """Of unit variance, and in the units of the columns as the model holds them."""

    columns: tuple[int, ...]
    centres: tuple[float, ...]
    loadings: tuple[tuple[float, ...], ...]  # columns × factors
    noise: tuple[float, ...]

    @property
    def count(self) -> int:
        return len(self.loadings[0])

    @property
    def errors(self) -> np.ndarray:
        """The share of each factor's variance that its score in a complete row misses."""
        loadings = np.array(self.loadings)
        return np.linalg.inv(np.eye(self.count) + loadings.T / self.noise @ loadings).diagonal()

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Rows × factors: their means given the cells that each row shows. With none, they are gaps."""
        cells, loadings = values[:, list(self.columns)] - self.centres, np.array(self.loadings)
        seen, weights = ~np.isnan(cells), loadings / np.array(self.noise)[:, None]
        precision = np.eye(self.count) + np.tensordot(seen, weights[:, :, None] * loadings[:, None], 1)
        means = np.linalg.solve(precision, (np.nan_to_num(cells) @ weights)[..., None])[..., 0]
        return np.where(seen.any(axis=1)[:, None], means, np.nan)


def wide_factors(residuals: np.ndarray, freedom: int, columns: Sequence[int], centres: np.ndarray) -> Factors | None:
    """As many as the columns measure with more signal than noise, if the first reaches most of them."""
    scale = residuals.std(axis=0) + 1e-300
    correlation = (residuals / scale).T @ (residuals / scale) / len(residuals) + 1e-6 * np.eye(len(scale))
    chance, found = (1 + np.sqrt(len(scale) / freedom)) ** 2, None  # the largest eigenvalue of pure noise
    for count in range(1, min(_MOST_FACTORS, len(scale) // 3) + 1):
        loadings, noise = factor_analysis(correlation, count)
        if count == 1 and (loadings**2 > _LEAST_SHARE).mean() < _LEAST_COVERAGE:
            break
        if np.linalg.eigvalsh(loadings.T / noise @ loadings)[0] < chance:
            break
        rows = tuple(map(tuple, (loadings * scale[:, None]).tolist()))
        found = Factors(tuple(columns), tuple(centres.tolist()), rows, tuple((noise * scale**2).tolist()))
    return found


def has_wide_cause(graph: CausalGraph, columns: int) -> bool:
    """Measured columns that drive the rest look like factors too, so only a graph can say that a factor is hidden."""
    reach = Counter(edge.source for edge in graph.edges)
    return any(node.hidden and reach[node.name] >= _LEAST_COVERAGE * columns for node in graph.nodes)


def factor_analysis(covariance: np.ndarray, count: int, least_noise: float = 0.1) -> tuple[np.ndarray, np.ndarray]:
    """Loadings by maximum likelihood, turned by varimax so that each factor has columns of its own; and the noises.

    `least_noise`, a share of each column's variance, keeps a factor from becoming a copy of one column.
    """
    total = covariance.diagonal()
    noise, basis = total / 2, np.linalg.eigh(covariance)[1][:, -count:]
    for _ in range(50):
        scaled = covariance / np.sqrt(noise) / np.sqrt(noise)[:, None]
        basis = np.linalg.qr(scaled @ (scaled @ basis))[0]
        sizes, axes = np.linalg.eigh(basis.T @ scaled @ basis)
        loadings = np.sqrt(noise)[:, None] * (basis @ axes) * np.sqrt(np.maximum(sizes - 1, 0.01))
        noise = np.maximum(total - (loadings**2).sum(axis=1), least_noise * total)
    turned, standard = np.eye(count), loadings / np.sqrt(total)[:, None]
    for _ in range(30):
        own = standard @ turned
        left, _, right = np.linalg.svd(standard.T @ (own**3 - own * (own**2).mean(axis=0)))
        turned = left @ right
    return loadings @ turned, noise
