"""Each row's own effect, and what treating only the best share would gain, judged on held-out rows."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtr

from causalvae._errors import InputError, joined
from causalvae._queries.effects.effect import signed
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.estimation import Estimation
from causalvae._queries.effects.estimators.aipw import AIPW
from causalvae._queries.effects.estimators.estimator import normalised
from causalvae._queries.effects.estimators.nuisance import CrossFit
from causalvae._queries.effects.estimators.partially_linear import PartiallyLinear
from causalvae._queries.effects.identification import Findings
from causalvae._queries.effects.query import Query

_SHARES = np.linspace(0, 1, 21)
_SIGNIFICANT = 0.05


def with_effect_of_each_row(query: Query, fit: Estimation, findings: Findings) -> Findings:
    """The effect given the fit's columns. Where it cannot be shown to differ, every row gets the average."""
    if len(query.estimand.target.levels) > 2 or query.estimand.on == "treated":
        raise InputError("--per-row needs a numeric or yes/no outcome, and is for all rows.")
    estimator, units = fit.estimator, fit.estimator.sample.units
    if isinstance(estimator, AIPW):
        effects, scores, weights = _between_arms(estimator)
    else:
        assert isinstance(estimator, PartiallyLinear)
        effects, scores, weights = _slopes(estimator, query.estimand.step)
    shares, average = normalised(weights), float(findings.total.value[-1])
    varying, surplus = effects - shares @ effects, scores - shares @ scores
    terms = shares * varying * surplus
    agreement = Estimate.from_rows(terms.sum(), terms - shares * terms.sum(), units)
    p = float(stdtr(min(agreement.freedom, 1e9), -agreement.value[0] / agreement.error[0])) if varying.any() else 1.0
    differ = p < _SIGNIFICANT and np.ptp(varying) > 1e-9 * abs(average)
    effects = average + varying * differ
    best_first = np.argsort(-varying, kind="stable")
    chosen = np.zeros((len(_SHARES), len(scores)), bool)
    chosen[:, best_first] = shares[best_first].cumsum() <= _SHARES[:, None] + 1e-9
    terms = shares * (chosen - (chosen @ shares)[:, None]) * surplus
    beyond_chance = Estimate.from_rows(terms.sum(axis=1), terms, units)
    low, high = (_SHARES * average + beyond_chance.interval(query.options.level)).tolist()
    gain = (_SHARES * average + beyond_chance.value).tolist()
    if differ:
        tenths = signed(tuple(np.quantile(effects[fit.rows.used], [0.1, 0.9]).tolist()))
        check = f"effects differ between rows (p = {p:.2g} on held-out rows); eight in ten lie from {tenths}"
    else:
        check = f"no real differences between rows were found (p = {p:.2g} on held-out rows), so each gets the average"
    given = joined(query.names(fit.adjusted), most=40) or "no column"
    method = f"Each row's effect was predicted from {given}, by models that had not seen that row."
    return replace(
        findings,
        checks=findings.checks | {"per row": check},
        series=findings.series | {"gain": {"share": _SHARES.tolist(), "gain": gain, "low": low, "high": high, "p": p}},
        methods=[*findings.methods, method],
        fields=findings.fields
        | {"row_effects": [float(x) if used else None for x, used in zip(effects, fit.rows.used, strict=True)]},
    )


def _between_arms(estimator: AIPW) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Held-out effects, each row's unbiased score of its effect, and the scores' weights.

    The effects are the mean of two learners that err differently: one model for both arms, and one for each.
    """
    outcome, weights = estimator.sample.outcomes[-1], estimator.sample.weights * estimator.kept
    together = np.array([own[-1] for own in estimator.in_each_arm])
    apart = np.array([estimator.predict(np.where(arm, outcome, np.nan)) for arm in estimator.arms])
    expected = (together + apart) / 2
    corrections = estimator.balancing / np.maximum(estimator.sample.weights, 1e-300) * np.nan_to_num(outcome - expected)
    scores = np.diff(expected + corrections, axis=0)[0]
    return expected[1] - expected[0], scores, weights


def _slopes(estimator: PartiallyLinear, step: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same for a numeric cause, from how the inputs change the slope between the residuals."""
    sample, shares = estimator.sample, normalised(estimator.weights)
    cause, outcome = (estimator.within(own, shares) for own in (estimator.cause_residuals, estimator.unexplained[-1]))
    weights = estimator.weights * cause**2
    scores = step * np.divide(outcome, cause, out=np.zeros(len(cause)), where=weights > 0)
    average = normalised(weights) @ scores
    expected = CrossFit(sample.inputs, estimator.weights, sample.folds).given(
        np.where(estimator.usable, step * outcome - average * cause, np.nan), cause, [0.0, 1.0]
    )
    return average + expected[2] - expected[1], scores, weights
