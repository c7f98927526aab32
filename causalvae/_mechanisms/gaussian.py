"""A joint normal distribution over features with gaps: its fit by EM, and what it says of each gap."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

_BATCH = 2_000_000  # numbers in one stack of small matrices


def _batches(missing: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows that share a pattern of gaps, as (patterns × rows, patterns × gaps), stacked where the shapes agree."""
    patterns, pattern_of_row = np.unique(np.packbits(missing.T, axis=1), axis=0, return_inverse=True)
    rows_of = np.split(np.argsort(pattern_of_row, kind="stable"), np.cumsum(np.bincount(pattern_of_row))[:-1])
    by_shape: dict[tuple[int, int], list[tuple[np.ndarray, np.ndarray]]] = {}
    for rows in rows_of[: len(patterns)]:
        if len(gaps := np.flatnonzero(missing[:, rows[0]])):
            by_shape.setdefault((len(rows), len(gaps)), []).append((rows, gaps))
    for (count, width), alike in by_shape.items():
        step = max(1, _BATCH // (width * max(width, count)))
        for begin in range(0, len(alike), step):
            rows_part, gaps_part = zip(*alike[begin : begin + step], strict=True)
            yield np.array(rows_part), np.array(gaps_part)


@dataclass(frozen=True, eq=False)
class Gaussian:
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, rounds: int = 60) -> "Gaussian":
        """`features` is features × rows, with NaN for a gap. The result holds the expected statistics."""
        missing, rows = np.isnan(features), features.shape[1]
        if not missing.any():
            centred = features - features.mean(axis=1, keepdims=True)
            return cls(features.mean(axis=1), centred @ centred.T / rows)
        seen = np.ma.masked_array(features, missing)
        variance = seen.var(axis=1).filled(1)
        fit, gaps = cls(seen.mean(axis=1).filled(0), np.diag(variance)), Gaps(features)
        prior_rows = 0.05 if rows > 5 * len(features) else len(features) / 5  # keeps a wide table's fit invertible
        for _ in range(rounds):
            whole = gaps.expect(fit)[0]
            covariance = (rows * whole.covariance + prior_rows * np.diag(variance)) / (rows + prior_rows)
            change = np.abs(covariance - fit.covariance).max()
            fit = cls(whole.mean, covariance)
            if change < 0.003 / rows**0.5:
                break
        return fit

    def fill(self, features: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Each row's gaps at their conditional mean or, with `rng`, at a joint draw."""
        return Gaps(features).condition(self, rng)[0]

    def under(self, dag: np.ndarray) -> "Gaussian":
        """The nearest distribution in which each feature is a regression on its parents in `dag`."""
        covariance = self.covariance + 1e-9 * np.eye(len(dag))
        unmixing = np.eye(len(dag))
        for child in np.flatnonzero(dag.any(axis=0)):
            parents = np.flatnonzero(dag[:, child])
            unmixing[child, parents] = -np.linalg.solve(covariance[parents][:, parents], covariance[parents, child])
        mixing = np.linalg.inv(unmixing)
        return Gaussian(self.mean, mixing * ((unmixing @ covariance) * unmixing).sum(axis=1) @ mixing.T)


class Gaps:
    """Features × rows with NaN in them, grouped by pattern once."""

    def __init__(self, features: np.ndarray) -> None:
        self._features, self._batches = features, list(_batches(np.isnan(features)))

    def expect(self, gaussian: Gaussian) -> tuple[Gaussian, float]:
        """The E-step: the expected statistics of whole rows, and −2 log-likelihood of the seen cells (relative)."""
        filled, uncertainty, deviance = self.condition(gaussian)
        whole = Gaussian.fit(filled)
        return Gaussian(whole.mean, whole.covariance + uncertainty / filled.shape[1]), deviance

    def condition(
        self, gaussian: Gaussian, rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The filled features, the sum over rows of the gaps' conditional covariance, and the deviance."""
        size = len(gaussian.mean)
        precision = np.linalg.inv(gaussian.covariance + 1e-6 * np.eye(size))
        centred = np.nan_to_num(self._features - gaussian.mean[:, None])
        pull, uncertainty = precision @ centred, np.zeros(size * size)
        deviance = np.vdot(centred, pull) - centred.shape[1] * np.linalg.slogdet(precision)[1]
        for rows, gaps in self._batches:
            covariance = np.linalg.inv(precision[gaps[:, :, None], gaps[:, None, :]])
            root = np.linalg.cholesky(covariance + 1e-9 * np.eye(gaps.shape[1]))
            cells = gaps[:, :, None], rows[:, None, :]
            centred[cells] = means = -covariance @ pull[cells]
            deviance += np.vdot(means, pull[cells]) - 2 * rows.shape[1] * np.log(root.diagonal(0, 1, 2)).sum()
            if rng:
                centred[cells] += root @ rng.standard_normal(means.shape)
            else:
                pairs = (gaps[:, :, None] * size + gaps[:, None, :]).ravel()
                uncertainty += rows.shape[1] * np.bincount(pairs, covariance.ravel(), size * size)
        return centred + gaussian.mean[:, None], uncertainty.reshape(size, size), float(deviance)
