"""Doubly robust estimators on cross-fitted models (Chernozhukov et al. 2018), with errors that count units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from causalvae._data.table import Column
from causalvae._queries.effects.estimate import TAIL
from causalvae._queries.effects.experiment import Response
from causalvae._queries.effects.nuisance import CrossFit
from causalvae._scm.moments import Basis

# A row is trimmed where its chance of an arm is under this share of that arm's own: the usual 0.01, if arms are even.
RAREST = 0.02
_ROWS_PER_KNOT, _MOST_KNOTS = 150, 4  # of a dose–response curve


@dataclass(frozen=True, eq=False)
class Study:
    """The rows of one estimate, which run along the last axis."""

    cause: np.ndarray  # NaN in a gap
    outcomes: np.ndarray  # a number, or an indicator for each level; NaN in a gap
    inputs: np.ndarray  # what is adjusted for: standardised, and with no gaps
    weights: np.ndarray
    units: np.ndarray
    folds: np.ndarray
    subjects: np.ndarray | None = None  # if each is to be compared only with itself


class Figure(NamedTuple):
    """One value for each output."""

    size: np.ndarray
    error: np.ndarray
    low: np.ndarray
    high: np.ndarray


def pooled(responses: Sequence[Response], contrast: np.ndarray) -> Response:
    """Rubin's rules, over the fillings of the gaps."""
    if (count := len(responses)) == 1:
        return responses[0]
    means = np.array([response.mean for response in responses])
    apart = (means - means.mean(axis=0)).transpose(2, 1, 0)
    between = apart @ apart.transpose(0, 2, 1) / (count - 1) * (1 + 1 / count)
    covariance = np.mean([response.covariance for response in responses], axis=0) + between
    lost = (contrast @ between[-1] @ contrast) / (contrast @ covariance[-1] @ contrast + 1e-300)
    freedom = min(response.freedom for response in responses)
    return Response(means.mean(axis=0), covariance, 1 / (1 / freedom + lost**2 / (count - 1)))


class Estimator:
    """The effect among some rows is `contrast` times the settings of `total`."""

    name: str
    contrast: np.ndarray
    kept: np.ndarray  # the rows that were not trimmed
    cause_left: np.ndarray  # what the inputs leave of the cause, and with it of the outcomes
    outcomes_left: np.ndarray

    def __init__(self, study: Study, usable: np.ndarray) -> None:
        self.study, self.usable = study, usable & ~np.isnan(study.outcomes[0])
        self.predict = CrossFit(study.inputs, study.weights, study.folds)
        self.kept = np.ones(len(usable), bool)
        # The rows that can be used stand for those like them that cannot.
        self.chance_of_use = self.predict(self.usable.astype(float))
        self.weights = study.weights * self.usable / np.maximum(self.chance_of_use, RAREST * self.usable.mean())

    def total(self, among: np.ndarray) -> Response:
        raise NotImplementedError

    def curve(self, among: np.ndarray) -> Response | None:
        return None

    def figure(self, total: Response) -> Figure:
        size, error = total.contrast(self.contrast)
        return Figure(size, error, size - reach(total) * error, size + reach(total) * error)

    def _outcomes(self, lead: np.ndarray | None, settings: Sequence[np.ndarray | float] = ()) -> np.ndarray:
        """Settings × outputs × rows, starting with the rows' own. Chances of levels sum to 1."""
        outcomes = np.where(self.usable, self.study.outcomes, np.nan)
        expected = [self.predict.given(own, lead, settings) for own in outcomes[len(outcomes) > 1 :]]
        return np.stack([1 - sum(expected), *expected] if len(outcomes) > 1 else expected, axis=1)

    def within(self, values: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Centred, and in each subject if the study has them."""
        if (subjects := self.study.subjects) is None:
            return _centred(values, shares)
        values, sizes = np.nan_to_num(values), np.bincount(subjects, shares) + 1e-300
        means = [(np.bincount(subjects, shares * own) / sizes)[subjects] for own in np.atleast_2d(values)]
        return values - np.reshape(means, values.shape)

    def _response(self, mean: np.ndarray, influence: np.ndarray, contrast: np.ndarray) -> Response:
        """`influence` is settings × outputs × rows: each row's share of the error."""
        units = self.study.units
        if units.max() + 1 < len(units):
            influence = np.array([[np.bincount(units, own) for own in setting] for setting in influence])
        influence = influence.transpose(1, 0, 2)
        shares = (contrast @ influence[-1]) ** 2
        count = max(int(np.count_nonzero(shares)), 2)
        # Satterthwaite's: where a few units make most of the variance, it is known as poorly as from that few.
        freedom = 3 / ((shares / shares.sum()) ** 2).sum() if shares.sum() else count
        covariance = influence @ influence.transpose(0, 2, 1) * count / (count - 1)
        return Response(mean, covariance, max(min(freedom, count) - 1, 1))


def reach(response: Response) -> float:
    """The half-width of an interval, in standard errors."""
    return float(stdtrit(min(response.freedom, 1e9), 1 - TAIL))


def _centred(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Gaps have no share, and become 0."""
    values = np.nan_to_num(values)
    return values - (values @ shares)[..., None]


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()


class Arms(Estimator):
    """Augmented inverse weighting between two values of the cause (Robins, Rotnitzky and Zhao 1994)."""

    name, contrast = "aipw", np.array([-1.0, 1.0])

    def __init__(self, study: Study, settings: np.ndarray, on_treated: bool) -> None:
        super().__init__(study, np.isin(study.cause, settings))
        self.arms = self.usable & (study.cause == settings[:, None])
        treated = np.where(self.usable, self.arms[1], np.nan)
        self.propensity = self.predict(treated)
        chances = np.maximum(self.chance_of_use * [1 - self.propensity, self.propensity], 1e-12)
        usual = self.arms @ _shares(study.weights)
        self.kept = (chances >= RAREST * usual[:, None])[: 1 if on_treated else 2].all(axis=0)
        self.target, tilt = np.ones(len(treated), bool), np.ones(1)
        if on_treated:
            self.target = study.cause == settings[1]
            tilt = chances[1] if (self.target == self.arms[1]).all() else self.predict(self.target.astype(float))
        self.balancing = study.weights * self.arms * self.kept * tilt / chances
        own, *self._expected = self._outcomes(treated, [0.0, 1.0])
        self.cause_left, self.outcomes_left = treated - self.propensity, study.outcomes - own

    def total(self, among: np.ndarray) -> Response:
        target, means, influence = _shares(self.study.weights * (self.target & self.kept & among)), [], []
        for expected, weights in zip(self._expected, self.balancing, strict=True):
            shares, left = _shares(weights * among), np.nan_to_num(self.study.outcomes - expected)
            means.append(expected @ target + left @ shares)
            influence.append(target * _centred(expected, target) + shares * _centred(left, shares))
        return self._response(np.array(means), np.array(influence), self.contrast)

    def curve(self, among: np.ndarray) -> Response:
        return self.total(among)


class Dose(Estimator):
    """Partialling out for a numeric cause (Robinson 1988): a slope, or the curve's rise between two settings."""

    name = "partialling out"

    def __init__(self, study: Study, settings: np.ndarray, rise: np.ndarray | None) -> None:
        super().__init__(study, ~np.isnan(study.cause))
        self._settings, self._rise = settings, rise
        self.contrast = np.ones(1) if rise is None else rise
        self._dose = self.predict(np.where(self.usable, study.cause, np.nan))
        expected = self._outcomes(study.cause, [self._dose, *settings])
        self.cause_left, self.outcomes_left = study.cause - self._dose, study.outcomes - expected[0]
        self._unexplained, self._expected, self._to_mend = (
            study.outcomes - expected[1],
            expected[2:],
            self.outcomes_left,
        )
        if study.subjects is not None:  # the model's own curve also compares subjects with each other
            self._expected, self._to_mend = np.broadcast_to(expected[1], expected[2:].shape), self._unexplained

    def total(self, among: np.ndarray) -> Response:
        if self._rise is not None:
            return self.curve(among)
        shares = _shares(self.weights * among)
        cause, outcomes = self.within(self.cause_left, shares), self.within(self._unexplained, shares)
        pull = shares * cause / (shares @ cause**2)
        slopes = outcomes @ pull
        return self._response(slopes[None], (pull * (outcomes - slopes[:, None] * cause))[None], self.contrast)

    def curve(self, among: np.ndarray) -> Response:
        """The outcome's model, mended by a spline of the cause with the inputs partialled out of it."""
        shares, target = _shares(self.weights * among), _shares(self.study.weights * among)
        cause = np.where(shares > 0, self.study.cause, np.nan)
        knots = min(int(np.count_nonzero(shares)) // _ROWS_PER_KNOT, _MOST_KNOTS)
        basis = Basis.of(Column(""), cause, knots)
        bends = np.nan_to_num(basis(cause))
        moves = basis(self._settings).T - bends @ shares
        # The inputs foretell the bends through the expected dose, so one small regression on that does for all.
        foretold = self.within(Basis.of(Column(""), self._dose, 2 * knots)(self._dose), shares)
        bends = self.within(bends, shares)
        bends -= (bends * shares) @ foretold.T @ np.linalg.pinv((foretold * shares) @ foretold.T) @ foretold
        pulls = np.linalg.pinv((bends * shares) @ bends.T, hermitian=True) @ (bends * shares)
        left = np.nan_to_num(self._to_mend)
        slopes = left @ pulls.T
        mean = self._expected @ target + left @ shares + moves @ slopes.T
        level, left = shares * (_centred(left, shares) - slopes @ bends), self.within(left, shares) - slopes @ bends
        influence = _centred(self._expected, target)
        influence *= target
        for own, move in zip(influence, moves, strict=True):
            own += level + move @ pulls * left
        return self._response(mean, influence, np.eye(len(mean))[-1] if self._rise is None else self._rise)


class Instrumented(Estimator):
    """The partially linear instrumental-variable estimate. Its two settings are the reduced form and first stage."""

    name, contrast = "instrument", np.array([1.0, 0.0])

    def __init__(self, study: Study, instruments: np.ndarray, step: float) -> None:
        super().__init__(study, ~np.isnan(study.cause + instruments[0]))
        self._step = step

        def left(values: np.ndarray) -> np.ndarray:
            return values - self.predict(np.where(self.usable, values, np.nan))

        self.cause_left, self.outcomes_left = left(study.cause), study.outcomes - self._outcomes(None)[0]
        self.instruments_left = np.array([left(own) for own in instruments])

    def total(self, among: np.ndarray) -> Response:
        shares = _shares(self.weights * among)
        cause, lines = self.within(self.cause_left, shares), self.within(self.instruments_left, shares)
        if len(lines) > 1:  # a category's levels, each by what it adds to the cause
            lines = (np.linalg.pinv((lines * shares) @ lines.T) @ (lines @ (shares * cause)) @ lines)[None]
        outcomes, pull = self.within(self.outcomes_left, shares), shares * lines[0] / (shares @ lines[0] ** 2)
        both = np.array([self._step * outcomes, np.broadcast_to(cause, outcomes.shape)])
        slopes = both @ pull
        return self._response(slopes, pull * (both - slopes[..., None] * lines[0]), self.contrast)

    def strength(self, total: Response) -> float:
        """The first stage's F, from errors that allow for uneven noise and for units."""
        return float(total.mean[1, 0] ** 2 / (total.covariance[0, 1, 1] + 1e-300) / len(self.instruments_left))

    def figure(self, total: Response) -> Figure:
        """Anderson and Rubin's interval, which holds for a weak instrument too. Wald's, where that has no ends."""
        (reduced, first), covariance, critical = total.mean, total.covariance, reach(total)
        size = reduced / first
        variance = covariance[:, 0, 0] - 2 * size * covariance[:, 0, 1] + size**2 * covariance[:, 1, 1]
        error = np.sqrt(np.maximum(variance, 0)) / np.abs(first)
        a, b = first**2 - critical**2 * covariance[:, 1, 1], reduced * first - critical**2 * covariance[:, 0, 1]
        if (a <= 0).any():
            return Figure(size, error, size - critical * error, size + critical * error)
        half = np.sqrt(np.maximum(b**2 - a * (reduced**2 - critical**2 * covariance[:, 0, 0]), 0))
        return Figure(size, error, (b - half) / a, (b + half) / a)
