"""Monotone maps that make a distribution standard normal."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri


def normal_scores(values: np.ndarray) -> np.ndarray:
    """The normal quantile of each value's rank. Ties are broken by position."""
    scores = np.empty(len(values))
    scores[np.argsort(values, kind="stable")] = ndtri((np.arange(len(values)) + 0.5) / len(values))
    return scores


@dataclass(frozen=True, eq=False)
class Warp:
    """Straight between knots, and continued beyond them. Equal `values` mark a point mass."""

    values: np.ndarray
    scores: np.ndarray

    @classmethod
    def to_normal(cls, sample: np.ndarray, knots: int = 33) -> "Warp":
        reach = -ndtri(0.75 / len(sample))
        scores = np.linspace(-reach, reach, min(knots, max(3, len(sample) // 8) | 1))
        return cls(np.quantile(sample, ndtr(scores), method="hazen"), scores)

    def forward(self, values: np.ndarray) -> np.ndarray:
        """A point mass maps to its mean score."""
        distinct, group = np.unique(self.values, return_inverse=True)
        mass = np.exp(-0.5 * self.scores**2)
        scores = np.bincount(group, mass * self.scores) / np.bincount(group, mass)
        excess = (values - np.clip(values, distinct[0], distinct[-1])) * self._overall_slope()
        return np.interp(values, distinct, scores) + np.arcsinh(excess)

    def inverse(self, scores: np.ndarray) -> np.ndarray:
        """Stays within the values that were seen: what lies beyond them, such as a negative count, is unknown."""
        return np.interp(scores, self.scores, self.values)

    def log_slope(self, values: np.ndarray) -> np.ndarray:
        step = 0.05 / self._overall_slope()
        return np.log((self.forward(values + step) - self.forward(values - step)) / (2 * step) + 1e-12)

    def _overall_slope(self) -> float:
        return float(np.ptp(self.scores) / max(np.ptp(self.values), 1e-12))
