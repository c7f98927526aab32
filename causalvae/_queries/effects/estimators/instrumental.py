"""The partially linear instrumental-variable estimate, with Anderson and Rubin's (1949) interval."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import chdtri

from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.estimators.estimator import Estimator, Sample, normalised
from causalvae._stats.gram import pseudo_inverse
from causalvae._stats.regression import least_squares
from causalvae._stats.sandwich import critical_value, quadratic_form

_TRIED = 1001  # effects, evenly spaced in the arctangent of their distance from the estimate in standard errors


class InstrumentalVariable(Estimator):
    """`instruments` is a number, or a category's indicators. The effect is for a `step` of the cause."""

    name = "instrument"

    def __init__(self, sample: Sample, instruments: np.ndarray, step: float) -> None:
        super().__init__(sample, ~np.isnan(sample.cause + instruments[0]))
        self.cause, self._step = sample.cause, step
        self.cause_residuals = self.residuals(sample.cause)
        self.outcome_residuals = sample.outcomes - self.expected(None)[0]
        self.instrument_residuals = np.array([self.residuals(own) for own in instruments])

    def total(self, among: np.ndarray) -> Estimate:
        """2 × instruments × outputs: the instruments' covariances with the outcome, and with the cause."""
        shares = normalised(self.weights * among)
        outcomes = self._step * self.within(self.outcome_residuals, shares)
        cause = self.within(self.cause_residuals, shares)
        lines = shares * self.within(self.instrument_residuals, shares)
        terms = np.array([lines[:, None] * own for own in (outcomes, np.broadcast_to(cause, outcomes.shape))])
        # The terms are not centred, since the test takes their variance under its null.
        return Estimate.from_rows(terms.sum(axis=-1), terms, self.sample.units, lines[-1])

    def finished(self, total: Estimate) -> Estimate:
        """Two-stage least squares."""
        shares = normalised(self.weights)
        lines = self.within(self.instrument_residuals, shares)
        first = pseudo_inverse((lines * shares) @ lines.T)[0] @ total.value[1, :, 0]
        reduced, moved = (total.weighted(side).weighted(first) for side in np.eye(2))
        effect = reduced.value / moved.value
        wald = replace((reduced - moved.scaled(effect)).scaled(1 / moved.value), value=effect)
        return replace(wald, bounds=partial(_anderson_rubin, total, wald))

    def first_stage(self) -> tuple[float, float]:
        """Its F, from errors that allow for uneven noise and for units, and its last slope."""
        shares = normalised(self.weights)
        instruments, cause = self.within(self.instrument_residuals, shares), self.within(self.cause_residuals, shares)
        fit = least_squares(instruments.T, cause, shares)
        statistic, rank = quadratic_form(fit.coefficients, fit.covariance(self.sample.units))
        return float(statistic / rank), float(fit.coefficients[-1])


def _anderson_rubin(moments: Estimate, wald: Estimate, level: float) -> np.ndarray:
    """The effects whose residuals no instrument predicts. With a weak instrument they may have no end."""
    ends, count = wald.interval(level), moments.value.shape[1]
    steps = np.tan(np.linspace(-np.pi / 2, np.pi / 2, _TRIED + 2)[1:-1])
    for output in range(len(wald.value)):
        tried = wald.value[output] + wald.error[output] * steps
        mix = np.column_stack([np.ones(_TRIED), -tried])
        terms = moments.terms[:, :, output].reshape(2 * count, -1)
        covariance = np.einsum("ta,aibj,tb->tij", mix, (terms @ terms.T).reshape(2, count, 2, count), mix)
        statistic, rank = quadratic_form(mix @ moments.value[:, :, output], covariance)
        limit = critical_value(level, wald.freedom) ** 2 if count == 1 else chdtri(rank, 1 - level)
        tried[[0, -1]] = -np.inf, np.inf
        accepted = tried[statistic <= limit]
        # Several instruments that disagree leave few effects or none, which is no precision.
        kept = accepted if count == 1 and len(accepted) else np.concatenate([accepted, ends[:, output]])
        ends[:, output] = kept.min(), kept.max()
    return ends
