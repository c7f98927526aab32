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
        """`features` is features × rows, with NaN for a gap. The covariance holds the expected sufficient statistics."""
        missing, rows = np.isnan(features), features.shape[1]
        if not missing.any():
            centred = features - features.mean(axis=1, keepdims=True)
            return cls(features.mean(axis=1), centred @ centred.T / rows)
        seen = np.ma.masked_array(features, missing)
        variance = seen.var(axis=1).filled(1)
        fit, batches = cls(seen.mean(axis=1).filled(0), np.diag(variance)), list(_batches(missing))
        prior_rows = 0.05 if rows > 5 * len(features) else len(features) / 5  # keeps a wide table's fit invertible
        for _ in range(rounds):
            filled, uncertainty = fit._condition(features, batches)
            whole = cls.fit(filled)
            covariance = (rows * whole.covariance + uncertainty + prior_rows * np.diag(variance)) / (rows + prior_rows)
            change = np.abs(covariance - fit.covariance).max()
            fit = cls(whole.mean, covariance)
            if change < 0.003 / rows**0.5:
                break
        return fit

    def fill(self, features: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Each row's gaps at their conditional mean or, with `rng`, at a joint draw."""
        return self._condition(features, list(_batches(np.isnan(features))), rng)[0]

    def _condition(
        self, features: np.ndarray, batches: list[tuple[np.ndarray, np.ndarray]], rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The filled features, and the sum over rows of the gaps' conditional covariance."""
        size = len(self.mean)
        precision = np.linalg.inv(self.covariance + 1e-6 * np.eye(size))
        centred = np.nan_to_num(features - self.mean[:, None])
        pull, uncertainty = precision @ centred, np.zeros(size * size)
        for rows, gaps in batches:
            covariance = np.linalg.inv(precision[gaps[:, :, None], gaps[:, None, :]])
            cells = gaps[:, :, None], rows[:, None, :]
            centred[cells] = -covariance @ pull[cells]
            if rng:
                noise = rng.standard_normal((*gaps.shape, rows.shape[1]))
                centred[cells] += np.linalg.cholesky(covariance + 1e-9 * np.eye(gaps.shape[1])) @ noise
            else:
                pairs = (gaps[:, :, None] * size + gaps[:, None, :]).ravel()
                uncertainty += rows.shape[1] * np.bincount(pairs, covariance.ravel(), size * size)
        return centred + self.mean[:, None], uncertainty.reshape(size, size)
