"""The checks that a reviewer asks of an adjusted estimate: overlap, balance, and what a confounder could do."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.special import chdtrc

from causalvae._queries.effects.effect import Balance, Overlap, Sensitivity
from causalvae._queries.effects.robust import Arms, Estimator, Figure, Instrumented
from causalvae._queries.effects.study import UserRows
from causalvae._scm.moments import Basis
from causalvae._stats.groups import centred

_BINS = 20
_MOST_ROWS = 50_000  # for the strength of the measured confounders, which needs two digits
_KNOTS = 3
_SUSPECT = 0.1  # a p-value; a column unrelated to both ends passes twice once in a hundred
_CLEAR = 1e-5  # about the p-value that an edge needs
_SCREENED_CELLS, _MOST_FACTORS = 500_000, 10  # which keep the screening to a few seconds


def _variance(values: np.ndarray, weights: np.ndarray) -> float:
    seen = (weights > 0) & ~np.isnan(values)
    return float(np.cov(values[seen], aweights=weights[seen], ddof=0)) if seen.any() else 0.0


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    weights = weights * ~np.isnan(values)
    return float(np.nan_to_num(values) @ weights / (weights.sum() + 1e-300))


def overlap(estimator: Estimator) -> Overlap:
    weights = estimator.weights
    cause = estimator.arms[1].astype(float) if isinstance(estimator, Arms) else estimator.study.cause
    left = min(_variance(estimator.cause_left, weights) / _variance(cause, weights), 1.0)
    if not isinstance(estimator, Arms):
        return Overlap(0, left)
    chances = estimator.propensity[estimator.usable]
    edges = np.linspace(0, min(np.ceil(10 * chances.max()) / 10, 1), _BINS + 1)
    return Overlap(
        trimmed=int((~estimator.kept & (estimator.study.weights > 0)).sum()),
        variance_left=left,
        arm_rows=estimator.arms.sum(axis=1).tolist(),
        effective_rows=[float(own.sum() ** 2 / (own @ own + 1e-300)) for own in estimator.balancing],
        propensity=(float(chances.min()), float(chances.max())),
        bins=edges.round(6).tolist(),
        counts=[np.histogram(estimator.propensity[arm], edges)[0].tolist() for arm in estimator.arms],
    )


def _named_lines(rows: UserRows, held: Sequence[int]) -> Iterator[tuple[str, np.ndarray]]:
    for at in held:
        column, cells = rows.columns[at], rows.cells[at]
        if len(column.levels) <= 2:
            yield column.name, cells
        for code, level in enumerate(column.levels if len(column.levels) > 2 else ()):
            yield f"{column.name} = {level}", np.where(np.isnan(cells), np.nan, cells == code)


def balance(estimator: Estimator, rows: UserRows, held: Sequence[int], instrument: int | None) -> list[Balance]:
    """Standardised differences between arms, or correlations with a number, in the cells that are seen."""
    weights, found = estimator.study.weights * estimator.usable, []
    if isinstance(estimator, Arms):
        arms = weights * estimator.arms
        for name, cells in _named_lines(rows, held):
            if spread := np.sqrt(np.mean([_variance(cells, arm) for arm in arms]) or _variance(cells, weights)):
                gaps = ((_mean(cells, own[1]) - _mean(cells, own[0])) / spread for own in (arms, estimator.balancing))
                found.append(Balance(name, *map(float, gaps)))
        return found
    sides = estimator.study.cause, estimator.cause_left
    if isinstance(estimator, Instrumented) and instrument is not None:
        sides = rows.lines(instrument)[-1], estimator.instruments_left[-1]
    sides_ = [(side - _mean(side, weights)) / (_variance(side, weights) ** 0.5 or 1) for side in sides]
    for name, cells in _named_lines(rows, held):
        if spread := _variance(cells, weights) ** 0.5:
            standard = (cells - _mean(cells, weights)) / spread
            found.append(Balance(name, *(_mean(standard * side, weights) for side in sides_)))
    return found


def _blocks(rows: UserRows, columns: Sequence[int], some: np.ndarray) -> list[np.ndarray]:
    """Each column's line, and its bends if there are rows enough."""
    knots = _KNOTS * (len(some) > 20 * (1 + _KNOTS) * len(columns))
    return [Basis.of(rows.columns[at], rows.cells[at][some], knots)(rows.cells[at][some]) for at in columns]


def _centred(values: np.ndarray) -> np.ndarray:
    """With each gap at the mean."""
    seen = np.ma.masked_invalid(values)
    return np.asarray((seen - seen.mean(axis=1)[:, None]).filled(0))


def missed_confounders(
    rows: UserRows, ends: tuple[int, int], held: Sequence[int], spare: dict[int, bool], within: bool
) -> list[int]:
    """The columns of `spare` that matter beyond `held`, though they made no edge. True marks one known to come first.

    An edge needs about four standard errors, and several confounders just short of that add up to a clear bias. So
    one that comes first counts if it goes with both ends at all. Any counts if it clearly acts through a bend or a
    product.
    """
    some = np.flatnonzero(rows.used & ~np.isnan(rows.cells[ends[0]] + rows.cells[ends[1]]))
    if not spare or len(some) < 10 * (len(held) + 2):
        return []
    some = some[:: 1 + len(some) // int(np.clip(_SCREENED_CELLS / len(spare), 2000, _MOST_ROWS))]

    def lines(at: int) -> np.ndarray:
        return _centred(Basis.of(rows.columns[at], rows.cells[at][some], 0)(rows.cells[at][some]))

    def axes(values: np.ndarray, *given: np.ndarray) -> np.ndarray:
        """Rows × directions, of what the directions `given` leave of `values`."""
        values = centred(values.T, rows.subjects[some]) if within and rows.subjects is not None else _centred(values).T
        for own in given:
            values = values - own @ (own.T @ values)
        directions, sizes, _ = np.linalg.svd(values, full_matrices=False)
        return directions[:, sizes > 1e-6]

    def p_value(first: np.ndarray, second: np.ndarray) -> float:
        return float(chdtrc(max(first.shape[1] * second.shape[1], 1), freedom * ((first.T @ second) ** 2).sum()))

    given = axes(np.vstack([np.zeros(len(some)), *map(_centred, _blocks(rows, held, some))]))
    freedom = len(some) - given.shape[1] - (len(np.unique(rows.units[some])) if within else 1)
    cause = axes(lines(ends[0]), given)
    outcome = axes(lines(ends[1]), given, cause)
    factors = np.vstack([lines(ends[0]), *map(lines, held)])[:_MOST_FACTORS].clip(-3, 3)
    found = []
    for at, comes_first in spare.items():
        line = lines(at)
        products = np.vstack(
            [_centred(_blocks(rows, [at], some)[0]), *(own * factors for own in line[:_MOST_FACTORS].clip(-3, 3))]
        )
        weak = comes_first and max(p_value(axes(line, given), end) for end in (cause, outcome)) < _SUSPECT
        found += [at] * (weak or p_value(axes(products, given, cause), outcome) < _CLEAR)
    return found


def robustness_value(partial_f: float) -> float:
    """The share of both residual variances that a confounder must explain to cancel Cohen's f of the cause."""
    return 2 * partial_f / (np.sqrt(partial_f**2 + 4) + partial_f)


def sensitivity(estimator: Estimator, figure: Figure, step: float, rows: UserRows, held: Sequence[int]) -> Sensitivity:
    """After Cinelli and Hazlett (2020). `step` is the change of the cause that the figure is for."""
    weights = estimator.weights * estimator.kept
    output = int(np.argmax(np.abs(figure.size) / (figure.error + 1e-300)))
    noise = _variance(estimator.outcomes_left[output], weights) + 1e-300
    scale = min(np.sqrt(_variance(estimator.cause_left, weights) / noise) / (abs(step) or 1), 1e100)
    nearest = max(figure.low[output], -figure.high[output], 0)
    erasing, reaching = (float(robustness_value(size * scale)) for size in (abs(figure.size[output]), nearest))
    return Sensitivity(erasing, reaching, *_strongest(estimator, estimator.study.outcomes[output], rows, held))


def _strongest(
    estimator: Estimator, outcome: np.ndarray, rows: UserRows, held: Sequence[int]
) -> tuple[str | None, float | None, float | None]:
    """The measured column whose absence would bias most, and its partial R² with the cause and with the outcome."""
    some = np.flatnonzero(estimator.usable & estimator.kept)
    some = some[:: 1 + len(some) // _MOST_ROWS]
    blocks = _blocks(rows, held, some)
    if not blocks or len(some) < 2 * sum(map(len, blocks)) + 4:
        return None, None, None
    values = _centred(np.vstack([*blocks, estimator.study.cause[some], outcome[some]]))
    if (subjects := estimator.study.subjects) is not None:
        values = centred(values.T, subjects[some]).T.round(12)
    covariance = np.cov(values, aweights=estimator.weights[some])
    scale = np.sqrt(covariance.diagonal()) + 1e-30
    covariance = covariance / np.outer(scale, scale) + 1e-8 * np.eye(len(scale))
    ends, shares = np.cumsum([0, *map(len, blocks)]), []
    for precision in (np.linalg.inv(covariance[:-1, :-1]), np.linalg.inv(covariance)):
        owns = [slice(begin, end) for begin, end in pairwise(ends)]
        explained = [precision[-1, own] @ np.linalg.solve(precision[own, own], precision[own, -1]) for own in owns]
        shares.append(np.clip(np.array(explained) / precision[-1, -1], 0, 1 - 1e-9))
    most = int(np.argmax(shares[0] * shares[1] / (1 - shares[0])))
    return rows.columns[held[most]].name, float(shares[0][most]), float(shares[1][most])
