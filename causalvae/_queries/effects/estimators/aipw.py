"""Augmented inverse probability weighting between two values of the cause (Robins, Rotnitzky and Zhao 1994)."""

from dataclasses import replace

import numpy as np

from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.estimators.estimator import (
    FEWEST,
    RAREST,
    Estimator,
    Sample,
    demeaned,
    jackknife_factor,
    normalised,
)
from causalvae._stats.groups import effective_rows

_LEAST_KEPT = 0.25  # of an arm; with less, the rows left are only those near a boundary between the arms
_MOST_INFLATION = 2.0  # of the variance, by rows that have almost no match
_FEW_EVENTS = 5  # in an arm, the usual least for a normal approximation


class AIPW(Estimator):
    name = "aipw"

    def __init__(self, sample: Sample, settings: np.ndarray, on_treated: bool = False) -> None:
        super().__init__(sample, np.isin(sample.cause, settings))
        self._on_treated = on_treated
        self.arms = self.usable & (sample.cause == settings[:, None])
        self.cause = np.where(self.usable, self.arms[1], np.nan)
        self.propensity = self.predict(self.cause)
        chances = np.maximum(self.p_usable * [1 - self.propensity, self.propensity], 1e-12)
        usual = self.arms @ normalised(self.predict.weights)
        self.kept = (chances >= RAREST * usual[:, None])[: 1 if on_treated else 2].all(axis=0)
        if not on_treated and self.overlaps:
            mild, self.kept = self.kept, self.kept & _best_overlap((1 / chances).sum(axis=0), self.kept)
            self.kept = self.kept if self.overlaps else mild
        self.target, tilt = np.ones(len(self.cause), bool), np.ones(1)
        if on_treated:
            self.target = sample.cause == settings[1]
            tilt = chances[1] if (self.target == self.arms[1]).all() else self.predict(self.target.astype(float))
        # Chances are bounded below so that no single row carries an arm (Gruber et al. 2022).
        count = max(self.usable.sum(), FEWEST)
        floors = np.minimum(5 / (np.sqrt(count) * np.log(count)), usual / 4) * [True, not on_treated]
        chances = np.maximum(chances, floors[:, None])
        self.balancing = sample.weights * self.arms * self.kept * tilt / chances  # arms × rows
        own, *self.in_each_arm = self.expected(self.cause, [0.0, 1.0])
        self.cause_residuals, self.outcome_residuals = self.cause - self.propensity, sample.outcomes - own

    @property
    def overlaps(self) -> bool:
        kept = (self.arms & self.kept).sum(axis=1)
        shares = (kept / np.maximum(self.arms.sum(axis=1), 1))[self._on_treated :]
        return bool(kept.min() >= FEWEST and shares.max() >= _LEAST_KEPT)

    def total(self, among: np.ndarray) -> Estimate:
        return self.curve(among).weighted(np.array([-1.0, 1.0]))

    def curve(self, among: np.ndarray) -> Estimate:
        target = normalised(self.sample.weights * (self.target & self.kept & among))
        arms = [normalised(weights * among) for weights in self.balancing]
        means, influence = [], []
        for expected, shares in zip(self.in_each_arm, arms, strict=True):
            left = np.nan_to_num(self.sample.outcomes - expected)
            means.append(expected @ target + left @ shares)
            influence.append(
                target * jackknife_factor(target) * demeaned(expected, target)
                + shares * self.left_out(shares) * demeaned(left, shares)
            )
        curve = Estimate.from_rows(means, np.array(influence), self.sample.units, arms[1] - arms[0])
        return replace(curve, outside=self._unseen_events(arms)) if len(self.sample.outcomes) > 1 else curve

    def _unseen_events(self, arms: list[np.ndarray]) -> np.ndarray:
        """Arms × outputs × arms: the error of one more event, in an arm with too few to show their own variance.

        An arm with no event would otherwise seem exact (Agresti and Caffo 2000).
        """
        outcomes = np.nan_to_num(self.sample.outcomes)
        rows = np.array([[effective_rows(shares)] for shares in arms])
        chances = np.array([outcomes @ shares for shares in arms])
        is_rare = rows * np.minimum(chances, 1 - chances) < _FEW_EVENTS
        return (is_rare / rows)[..., None] * np.eye(2)[:, None]


def _best_overlap(costs: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """All rows, unless they inflate the variance badly; then those that make it least (Crump et al. 2009).

    `costs` are the rows' sums of inverse chances.
    """
    ranked = np.sort(costs[kept])
    variances = ranked.cumsum() / np.arange(1, len(ranked) + 1) ** 2
    return costs <= (ranked[variances.argmin()] if variances[-1] > _MOST_INFLATION * variances.min() else np.inf)
