"""Which columns wander as a random walk does, so that the model should hold their changes."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from causalvae._data.table import Table
from causalvae._data.time.dates import YEAR
from causalvae._data.time.schedules import calendar_features, scheduled_features
from causalvae._data.time.stepwise import FALSE_ALARMS, MOST_ROWS, carried_forward, complete_rows, residuals, stepwise
from causalvae._data.time.timeline import History, Walk, as_changes, features, features_of
from causalvae._stats.multiple import critical_z
from causalvae._stats.ranks import standardised, standardised_with_gaps

_FEWEST_STEPS = 20  # of a series; in fewer, a walk cannot be told from a level of the subject's own
_MOST_CHANGES = 3  # earlier changes in the test's regression
# By the trend's degree: the statistic's 2.5%, 2.5% and 1% points, as a + b / steps. One walk in 20 passes any of them.
_CRITICAL = {0: (-3.12, -5), 1: (-3.66, -7), 3: (-4.75, -14)}
_PER_SERIES = -1.5  # the statistic's mean, which grows with the root of the number of series that are pooled
_SLOW_TERMS = -0.5  # a switch, or a cycle that comes round only a few times, fits a walk as a trend does
_FEW_CYCLES = 5
_SELECTED = -1.0  # and so do other columns that were picked for their fit
_STILL = -0.01  # a column that is pulled back less in a step has lags so alike that only its changes tell them apart
_FOLLOWS = 3.0  # standard errors
_GROWTH_GAIN = 10.0  # in twice the log-likelihood
_MOST_COVARIATES = 1500  # for time's sake


class UnitRootTest(NamedTuple):
    """The slope of a change on the level before it, and its t statistic."""

    slope: float
    statistic: float


def find_walks(table: Table, candidates: list[int], history: History) -> dict[int, Walk]:
    """A column wanders unless the test shows that it returns to a level, a line or a bent trend.

    The test is the augmented Dickey–Fuller. A column that keeps over 99% from step to step counts as a walk too.
    """
    series, terms, scheduled = np.asarray(table.series_of_row), calendar_features(table), scheduled_features(table)
    if (steps := len(series) / len(np.unique(series))) < _FEWEST_STEPS:
        return {}
    trend, beside = terms.pop("trend"), np.hstack([scheduled, *terms.values()])
    critical = _critical_values(table, steps)
    walks = {}
    for at in candidates:
        walk = _scale(table.values[:, at], history)
        cells = walk.scaled(table.values[:, at])
        tests = [dickey_fuller(cells, np.hstack([trend[:, :degree], beside]), history, series) for degree in critical]
        if (bent := tests[-1]) is None:
            continue
        returns = any(test and test.statistic < bar for test, bar in zip(tests, critical.values(), strict=True))
        if bent.slope > _STILL or not returns:
            walks[at] = walk
    calendar = np.hstack([trend[:, :1], beside])
    while walks and (steady := _stationary_given_causes(table, walks, calendar, history, critical[1] + _SELECTED)):
        walks = {at: walk for at, walk in walks.items() if at not in steady}
    others = [at for at in candidates if at not in walks]
    lone = _unlike_the_rest(table, walks, history) if walks and others else []
    followed = _followed(table, lone, others, calendar, history)
    return {at: walk for at, walk in walks.items() if at not in followed}


def _unlike_the_rest(table: Table, walks: dict[int, Walk], history: History) -> list[int]:
    """The walks whose changes go with no other's. The rest must share one form, or their links gain false lags."""
    changes = np.nan_to_num(standardised_with_gaps(as_changes(table.values, walks, history)[:MOST_ROWS, list(walks)]))
    z = np.abs(np.triu(changes.T @ changes, 1)) / len(changes) ** 0.5
    is_linked = (z + z.T > critical_z(FALSE_ALARMS, len(walks) ** 2)).any(axis=0)
    return list(compress(walks, ~is_linked))


def _followed(table: Table, walks: list[int], others: list[int], calendar: np.ndarray, history: History) -> set[int]:
    """The walks to whose level one of `others` returns. Their changes could not show that, so they stay as they are.

    A follower wanders with its walk, and so fits unrelated ones a little. Only its best counts.
    """
    if not 0 < (pairs := len(walks) * len(others)) <= _MOST_COVARIATES:
        return set()
    evidence = np.array([[_pull(table, walk, at, calendar, history) for walk in walks] for at in others])
    bar = max(critical_z(FALSE_ALARMS, pairs), _FOLLOWS)
    return {walks[own.argmax()] for own in evidence if own.max() > bar}


def _pull(table: Table, walk: int, column: int, calendar: np.ndarray, history: History) -> float:
    """The z, by White's errors, of a walk's level as a cause, beside its changes and the column's own past."""
    levels, own = (
        np.column_stack([history.earlier(table.values[:, at], lag) for lag in range(_MOST_CHANGES + 1)])
        for at in (walk, column)
    )
    parts = [np.column_stack([own[:, 0], levels[:, 1]]), np.hstack([own[:, 1:], np.diff(levels), calendar])]
    pair, given = complete_rows(parts, table.series_of_row)
    if len(pair) < given.shape[1] + _FEWEST_STEPS:
        return 0.0
    scores = residuals(pair, given).prod(axis=1)
    return float(abs(scores.sum()) / (np.linalg.norm(scores) + 1e-300))


def _critical_values(table: Table, steps: float) -> dict[int, float]:
    """Of the pooled test, by the trend's degree, for series of so many steps."""
    timeline = table.timeline
    assert timeline and timeline.clock and table.series_of_row is not None
    shift = _PER_SERIES * (len(np.unique(table.series_of_row[:MOST_ROWS])) ** 0.5 - 1)
    if timeline.scheduled or 2 <= (timeline.clock.dated.seconds or 0) * timeline.steps / YEAR < _FEW_CYCLES:
        shift += _SLOW_TERMS
    return {degree: far + near / steps + shift for degree, (far, near) in _CRITICAL.items()}


def _scale(cells: np.ndarray, history: History) -> Walk:
    """Changes are in proportion if those of the logarithm are clearly the more even."""
    typical = float(np.nanmedian(cells))
    if np.nanmin(cells) > 0:
        plain, logged = (own - history.earlier(own, 1) for own in (cells, np.log(cells)))
        if (seen := ~np.isnan(plain)).any() and plain[seen].var() > 0 < logged[seen].var():
            gain = seen.sum() * np.log(plain[seen].var() / logged[seen].var()) - 2 * np.log(cells[seen]).sum()
            return Walk(typical, bool(gain > _GROWTH_GAIN))
    return Walk(typical, False)


def dickey_fuller(cells: np.ndarray, beside: np.ndarray, history: History, series: np.ndarray) -> UnitRootTest | None:
    """With as many earlier changes as BIC keeps, and pooled over series. None if the rows are too few."""
    past = np.column_stack([history.earlier(cells, lag) for lag in range(_MOST_CHANGES + 2)])
    parts = complete_rows([past[:, :1] - past[:, 1:2], past[:, 1:2], -np.diff(past[:, 1:]), beside], series)
    rows = len(parts[0])
    if (freedom := rows - beside.shape[1] - len(np.unique(series[:MOST_ROWS])) - 1) < _FEWEST_STEPS / 2:
        return None
    left = residuals(np.hstack(parts[:3]), parts[3])
    squares = [(residuals(left[:, 0], left[:, 1 : 2 + lags]) ** 2).sum() for lags in range(_MOST_CHANGES + 1)]
    lags = int(np.argmin(rows * np.log(np.add(squares, 1e-300)) + np.log(rows) * np.arange(len(squares))))
    change, level = residuals(left[:, :2], left[:, 2 : 2 + lags]).T
    return _slope_test(change, level, freedom - lags)


def _slope_test(change: np.ndarray, level: np.ndarray, freedom: int) -> UnitRootTest:
    size = level @ level + 1e-300
    slope = change @ level / size
    return UnitRootTest(slope, slope / np.sqrt(((change - slope * level) ** 2).sum() / max(freedom, 1) / size + 1e-300))


def _stationary_given_causes(
    table: Table, walks: dict[int, Walk], calendar: np.ndarray, history: History, critical: float
) -> list[int]:
    """Those of `walks` that only follow slow causes: beside those, their own level pulls them back (Hansen 1995)."""
    moving = features(table.columns, range(len(table.columns)))
    values = carried_forward(features_of(as_changes(table.values, walks, history), moving))
    past = np.hstack([history.earlier(values, lag) for lag in (1, 2, 3)])
    scaled = np.column_stack([walk.scaled(table.values[:, at]) for at, walk in walks.items()])
    levels = history.earlier(carried_forward(scaled), 1)
    changes = values[:, [moving.index((at, -1)) for at in walks]]
    changes, levels, past, calendar = complete_rows([changes, levels, past, calendar], table.series_of_row)
    if past.shape[1] > _MOST_COVARIATES or (rows := len(past)) < calendar.shape[1] + _FEWEST_STEPS:
        return []
    slopes = (changes * levels).sum(axis=0) / ((levels**2).sum(axis=0) + 1e-300)
    changes, levels, past = (standardised(residuals(part, calendar)) for part in (changes, levels, past))
    count, gram, steady = len(np.unique(np.asarray(table.series_of_row)[:MOST_ROWS])), past.T @ past, []
    for at, change, level, slope in zip(walks, changes.T, levels.T, slopes, strict=True):
        if slope >= _STILL:
            continue
        cross, rest = past.T @ level / rows, change - change @ level / rows * level
        cost = 2 * np.log(len(gram) / FALSE_ALARMS)
        if chosen := stepwise(gram - rows * np.outer(cross, cross), past.T @ rest, rest @ rest, rows, cost):
            change, level = residuals(np.column_stack([change, level]), past[:, chosen]).T
            if _slope_test(change, level, rows - len(chosen) - count).statistic < critical:
                steady.append(at)
    return steady
