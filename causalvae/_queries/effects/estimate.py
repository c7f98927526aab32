"""A value and each row's influence on it. Intervals, clustering, contrasts and pooling follow from that, once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from causalvae._stats.groups import effective_rows, sums_by
from causalvae._stats.sandwich import critical_value, effective_freedom


@dataclass(frozen=True, eq=False)
class Estimate:
    """The last axis of `value` is the outputs: one for a number, or one for the chance of each level.

    Its error is the sum of independent terms, which run along one more axis of `influence` and of `outside`.
    """

    value: np.ndarray
    influence: np.ndarray  # of each unit: a row, a subject or a block of time
    outside: np.ndarray  # error that is no unit's, such as that of imputing or of simulating
    unit_freedom: float = np.inf  # the most degrees of freedom that the units can give
    outside_freedom: float = np.inf
    bounds: Callable[[float], np.ndarray] | None = None  # level → low and high, where a test is inverted for them

    @classmethod
    def from_rows(
        cls, value: Any, influence: np.ndarray, units: np.ndarray, loadings: np.ndarray | None = None
    ) -> "Estimate":
        """`loadings` are the rows' weights in the value.

        If a few rows carry it, the variance is poorly known however small their residuals happen to be (Bell and
        McCaffrey 2002).
        """
        value = np.atleast_1d(value).astype(float)
        by_unit = sums_by(units, influence.reshape(value.size, -1).T).T
        count = max(int(np.count_nonzero(by_unit[-1])), 2)
        by_unit *= np.sqrt(count / (count - 1))
        freedom = np.inf if loadings is None else effective_rows(sums_by(units, loadings**2))
        return cls(value, by_unit.reshape(*value.shape, -1), np.zeros((*value.shape, 0)), freedom)

    @classmethod
    def from_error(cls, value: Any, error: Any, freedom: float = np.inf) -> "Estimate":
        """Several values err together, as one."""
        value = np.atleast_1d(value).astype(float)
        outside = np.broadcast_to(error, value.shape)[..., None]
        return cls(value, np.zeros((*value.shape, 0)), outside, outside_freedom=freedom)

    @classmethod
    def from_covariance(cls, value: np.ndarray, covariance: np.ndarray, freedom: float = np.inf) -> "Estimate":
        """Of settings × outputs, with a covariance of the settings for each output."""
        variances, axes = np.linalg.eigh(covariance)
        root = (axes * np.sqrt(np.maximum(variances, 0))[:, None]).transpose(1, 0, 2)
        return cls(value, np.zeros((*value.shape, 0)), root, outside_freedom=freedom)

    @classmethod
    def pooled(cls, estimates: Sequence["Estimate"]) -> "Estimate":
        """Rubin's rules, over imputations of the same rows."""
        if (count := len(estimates)) == 1:
            return estimates[0]
        value = np.mean([own.value for own in estimates], axis=0)
        influence = np.mean([own.influence for own in estimates], axis=0)
        within = [(own.influence - influence) / np.sqrt(count) for own in estimates]
        within += [own.outside / np.sqrt(count) for own in estimates]
        between = [(own.value - value)[..., None] * np.sqrt((1 + 1 / count) / (count - 1)) for own in estimates]
        terms = np.concatenate(within + between, axis=-1).reshape(value.size, -1)
        # The same covariance, in few terms.
        outside = np.transpose(np.linalg.qr(terms.T, mode="r")).reshape(*value.shape, -1)
        return cls(value, influence, outside, min(own.unit_freedom for own in estimates), count - 1)

    @property
    def terms(self) -> np.ndarray:
        return np.concatenate([self.influence, self.outside], axis=-1)

    @cached_property
    def error(self) -> np.ndarray:
        return np.sqrt((self.influence**2).sum(axis=-1) + (self.outside**2).sum(axis=-1))

    @cached_property
    def freedom(self) -> float:
        """Of the last value's variance, by Welch and Satterthwaite."""
        units, outside = (terms[(-1,) * self.value.ndim] for terms in (self.influence, self.outside))
        variances = np.array([units @ units, outside @ outside])
        if not variances.any():
            return np.inf
        freedoms = [min(effective_freedom(units), self.unit_freedom), self.outside_freedom]
        return float(1 / max(((variances / variances.sum()) ** 2 / freedoms).sum(), 1e-9))

    def interval(self, level: float) -> np.ndarray:
        """The low and the high ends, along a new first axis."""
        if self.bounds:
            return np.reshape(self.bounds(level), (2, *self.value.shape))
        half = critical_value(level, self.freedom) * self.error
        return np.array([self.value - half, self.value + half])

    def mapped(self, linear: Callable[[np.ndarray], np.ndarray]) -> "Estimate":
        """A linear function of the value's leading axes."""
        parts = (linear(part) for part in (self.value[..., None], self.influence, self.outside))
        return Estimate(next(parts)[..., 0], next(parts), next(parts), self.unit_freedom, self.outside_freedom)

    def weighted(self, weights: np.ndarray) -> "Estimate":
        """A weighted sum along the first axis, or one for each row of `weights`."""
        return self.mapped(lambda part: np.tensordot(weights, part, 1))

    def scaled(self, factor: Any) -> "Estimate":
        return self.mapped(lambda part: part * np.asarray(factor)[..., None])

    def log(self) -> "Estimate":
        """By the delta method."""
        return replace(self.scaled(1 / self.value), value=np.log(self.value))

    def __add__(self, other: "Estimate") -> "Estimate":
        """Two estimates on the same rows covary through them."""
        shared = [own.influence for own in (self, other) if own.influence.size] or [self.influence]
        return Estimate(
            self.value + other.value,
            np.sum(shared, axis=0),
            np.concatenate([self.outside, other.outside], axis=-1),
            min(self.unit_freedom, other.unit_freedom),
            min(self.outside_freedom, other.outside_freedom),
        )

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other.scaled(-1)
