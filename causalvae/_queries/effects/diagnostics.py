"""The checks that a reviewer asks of an adjusted estimate: overlap, balance, and what a confounder could do."""

from collections.abc import Iterator, Sequence

import numpy as np

from causalvae._queries.effects.effect import Balance, Overlap, Sensitivity
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.estimators.aipw import AIPW
from causalvae._queries.effects.estimators.estimator import Estimator, normalised, variance
from causalvae._queries.effects.query import Query
from causalvae._queries.effects.rows import UserRows
from causalvae._scm.moments import Basis
from causalvae._stats.bases import indicators
from causalvae._stats.gram import partial_r_squared
from causalvae._stats.groups import centred, effective_rows

_BINS = 20
_MOST_ROWS = 50_000  # for the strength of the measured confounders, which needs two digits
_KNOTS = 3


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    weights = weights * ~np.isnan(values)
    return float(np.nan_to_num(values) @ weights / (weights.sum() + 1e-300))


def overlap(estimator: Estimator) -> Overlap:
    if not isinstance(estimator, AIPW):
        return Overlap(0, estimator.variance_left)
    chances = estimator.propensity[estimator.usable]
    edges = np.linspace(0, min(np.ceil(10 * chances.max()) / 10, 1), _BINS + 1)
    return Overlap(
        trimmed=int((~estimator.kept & (estimator.sample.weights > 0)).sum()),
        variance_left=estimator.variance_left,
        arm_rows=estimator.arms.sum(axis=1).tolist(),
        effective_rows=[effective_rows(own) for own in estimator.balancing],
        propensity=(float(chances.min()), float(chances.max())),
        bins=edges.round(6).tolist(),
        counts=[np.histogram(estimator.propensity[arm], edges)[0].tolist() for arm in estimator.arms],
    )


def _named_lines(rows: UserRows, adjusted: Sequence[int]) -> Iterator[tuple[str, np.ndarray]]:
    for at in adjusted:
        column, cells = rows.columns[at], rows.cells[at]
        if len(column.levels) <= 2:
            yield column.name, cells
        else:
            names = (f"{column.name} = {level}" for level in column.levels)
            yield from zip(names, indicators(cells, len(column.levels)).T, strict=True)


def balance(
    estimator: Estimator, rows: UserRows, adjusted: Sequence[int], sides: Sequence[np.ndarray] = ()
) -> list[Balance]:
    """Standardised differences between arms, or correlations with a number, in the cells that are seen.

    `sides` is that number before and after adjusting, if it is not the cause.
    """
    weights, found = estimator.sample.weights * estimator.usable, []
    if isinstance(estimator, AIPW):
        arms = weights * estimator.arms
        for name, cells in _named_lines(rows, adjusted):
            if spread := np.sqrt(np.mean([variance(cells, arm) for arm in arms]) or variance(cells, weights)):
                gaps = ((_mean(cells, own[1]) - _mean(cells, own[0])) / spread for own in (arms, estimator.balancing))
                found.append(Balance(name, *map(float, gaps)))
        return found
    sides = sides or (estimator.cause, estimator.cause_residuals)
    sides = [(side - _mean(side, weights)) / (variance(side, weights) ** 0.5 or 1) for side in sides]
    for name, cells in _named_lines(rows, adjusted):
        if spread := variance(cells, weights) ** 0.5:
            standard = (cells - _mean(cells, weights)) / spread
            found.append(Balance(name, *(_mean(standard * side, weights) for side in sides)))
    return found


def robustness_value(partial_f: float) -> float:
    """The share of both residual variances that a confounder must explain to cancel Cohen's f of the cause."""
    return 2 * partial_f / (np.sqrt(partial_f**2 + 4) + partial_f)


def sensitivity(query: Query, estimator: Estimator, total: Estimate, adjusted: Sequence[int]) -> Sensitivity:
    """After Cinelli and Hazlett (2020)."""
    shares = normalised(estimator.weights * estimator.kept)
    output = np.argmax(abs(total.value) / (total.error + 1e-300))
    cause, noise = estimator.within(np.array([estimator.cause_residuals, estimator.outcome_residuals[output]]), shares)
    noise = noise - cause * (shares @ (cause * noise)) / (shares @ cause**2)
    step = 1.0 if isinstance(estimator, AIPW) or query.estimand.source.levels else abs(query.estimand.step)
    scale = min(np.sqrt(shares @ cause**2 / (shares @ noise**2 + 1e-300)) / step, 1e100)
    low, high = total.interval(query.options.level)[:, output]
    erasing, reaching = (robustness_value(size * scale) for size in (abs(total.value[output]), max(low, -high, 0)))
    strongest = _strongest(estimator, estimator.sample.outcomes[output], query.required_rows, adjusted)
    return Sensitivity(float(erasing), float(reaching), *strongest)


def _strongest(
    estimator: Estimator, outcome: np.ndarray, rows: UserRows, adjusted: Sequence[int]
) -> tuple[str | None, float | None, float | None]:
    """The measured column whose absence would bias most, and its partial R² with the cause and with the outcome."""
    some = np.flatnonzero(estimator.usable & estimator.kept)
    some = some[:: 1 + len(some) // _MOST_ROWS]
    knots = _KNOTS if len(some) > 20 * (1 + _KNOTS) * len(adjusted) else 0
    blocks = [Basis.of(rows.columns[at], rows.cells[at][some], knots)(rows.cells[at][some]) for at in adjusted]
    if not blocks or len(some) < 2 * sum(map(len, blocks)) + 4:
        return None, None, None
    groups = np.zeros(len(some), int) if estimator.sample.subjects is None else estimator.sample.subjects[some]
    values = np.nan_to_num(centred(np.vstack([*blocks, estimator.cause[some], outcome[some]]).T, groups)).round(12)
    covariance, widths = np.cov(values.T, aweights=estimator.weights[some]), [len(block) for block in blocks]
    shares = [partial_r_squared(own, widths).clip(0, 1 - 1e-9) for own in (covariance[:-1, :-1], covariance)]
    most = int(np.argmax(shares[0] * shares[1] / (1 - shares[0])))
    return rows.columns[adjusted[most]].name, float(shares[0][most]), float(shares[1][most])
