"""What the doubly robust estimators share: their rows, and cross-fitted models (Chernozhukov et al. 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalvae._errors import InputError
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.estimators.nuisance import CrossFit
from causalvae._stats.groups import centred, sums_by
from causalvae._stats.regression import least_squares

# A row is trimmed where its chance of an arm is under this share of that arm's own: the usual 0.01, if arms are even.
RAREST = 0.02
FEWEST = 5  # rows in an arm, and units in all: fewer give no standard error to speak of
_LEAST_LEFT = 1e-3  # of a numeric cause's variance
_MOST_LEVERAGE = 0.9  # of a unit; the sum over its rows can pass 1


class NoOverlap(InputError):
    """The adjustment set all but determines the cause."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of one estimate, which run along the last axis."""

    cause: np.ndarray  # NaN in a gap
    outcomes: np.ndarray  # a number, or an indicator for each level; NaN in a gap
    inputs: np.ndarray  # what is adjusted for: standardised, and with no gaps
    weights: np.ndarray
    units: np.ndarray
    folds: np.ndarray
    subjects: np.ndarray | None = None  # if each is to be compared only with itself


class Estimator:
    """It is fitted once, and then gives the effect among any of its rows."""

    name: str
    cause: np.ndarray  # as a number
    cause_residuals: np.ndarray  # what the inputs leave of the cause, and with it of the outcomes
    outcome_residuals: np.ndarray

    def __init__(self, sample: Sample, usable: np.ndarray) -> None:
        self.sample, self.usable = sample, usable & ~np.isnan(sample.outcomes[0])
        # If the cause is the same in all of a unit's rows, the models learn from units.
        self._lasting = np.nanstd(centred(sample.cause, sample.units)) <= 1e-6 * np.nanstd(sample.cause)
        worth = (sample.units.max() + 1) / len(usable) if self._lasting else 1.0
        self.predict = CrossFit(sample.inputs, sample.weights, sample.folds, worth)
        self.kept = np.ones(len(usable), bool)  # the rows that were not trimmed
        # The rows that can be used stand for those like them that cannot.
        self.p_usable = self.predict(self.usable.astype(float))
        self.weights = sample.weights * self.usable / np.maximum(self.p_usable, RAREST * self.usable.mean())

    def total(self, among: np.ndarray) -> Estimate:
        raise NotImplementedError

    def finished(self, total: Estimate) -> Estimate:
        """The effect, from totals that were pooled over imputations."""
        return total

    def curve(self, among: np.ndarray) -> Estimate | None:
        return None

    def line(self, among: np.ndarray) -> Estimate | None:
        """The total if the response is a straight line, where the total itself allows for any curve."""
        return None

    @property
    def variance_left(self) -> float:
        """The share of the cause's variance that adjusting leaves."""
        return min(variance(self.cause_residuals, self.weights) / (variance(self.cause, self.weights) + 1e-300), 1.0)

    @property
    def overlaps(self) -> bool:
        return self.variance_left > _LEAST_LEFT

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """What the inputs leave of a column."""
        return values - self.predict(np.where(self.usable, values, np.nan))

    def expected(self, treatment: np.ndarray | None, settings: Sequence[np.ndarray | float] = ()) -> np.ndarray:
        """Settings × outputs × rows of the outcome's model, starting with the rows' own. Chances of levels sum to 1."""
        outcomes = np.where(self.usable, self.sample.outcomes, np.nan)
        expected = [self.predict.given(own, treatment, settings) for own in outcomes[len(outcomes) > 1 :]]
        return np.stack([1 - sum(expected), *expected] if len(outcomes) > 1 else expected, axis=1)

    def slopes(self, causes: np.ndarray, outcomes: np.ndarray, among: np.ndarray) -> Estimate:
        """Causes × outputs: the regression of some residuals on others."""
        shares = normalised(self.weights * among)
        fit = least_squares(self.within(causes, shares).T, self.within(outcomes, shares).T, shares)
        loadings = fit.inverse @ fit.design.T * shares
        influence = loadings[:, None] * fit.residuals.T * self.left_out(shares + fit.leverage())
        return Estimate.from_rows(fit.coefficients, influence, self.sample.units, loadings[-1])

    def left_out(self, leverage: np.ndarray) -> np.ndarray:
        """As `jackknife_factor`. A unit with one value of the cause also pulls the fit to itself as a whole (CR2)."""
        if not self._lasting:
            return jackknife_factor(leverage)
        whole = np.minimum(sums_by(self.sample.units, leverage), _MOST_LEVERAGE)[self.sample.units]
        return np.sqrt(jackknife_factor(leverage) * jackknife_factor(np.maximum(whole, leverage)))

    def within(self, values: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Centred, and in each subject if the sample has them."""
        if self.sample.subjects is None:
            return demeaned(values, shares)
        return centred(np.nan_to_num(values).T, self.sample.subjects, shares).T


def demeaned(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Gaps have no share."""
    values = np.nan_to_num(values)
    return values - (values @ shares)[..., None]


def normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()


def jackknife_factor(leverage: np.ndarray) -> np.ndarray:
    """The factor from a row's residual to what it would be had the row been left out, as in a jackknife (HC3)."""
    return 1 / np.maximum(1 - leverage, 1e-9)


def variance(values: np.ndarray, weights: np.ndarray) -> float:
    seen = (weights > 0) & ~np.isnan(values)
    return float(np.cov(values[seen], aweights=weights[seen], ddof=0)) if seen.any() else 0.0
