"""A first look at each series, by least squares: what time sets, what wanders, its seasons and its memory."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from causalvae._data.table import Column, Table
from causalvae._data.time.common_factors import FEWEST_COLUMNS, Factors, wide_factors
from causalvae._data.time.timeline import Feature, History, Schedule, Walk, as_changes, features_of
from causalvae._data.time.within import lag_correction
from causalvae._stats.groups import centred, means_by

_MOST_ROWS = 20_000
_FEWEST_TO_WANDER = 20  # steps of a series; in fewer, a walk cannot be told from a level of the subject's own
_SLOW = 0.85  # a column that keeps less of itself from step to step is left as it is, whatever the test's power
_UNIT_ROOT = -1.5, -2.46  # the mean of the Dickey–Fuller statistic, and from there to its 1% point with a trend
_STILL = 0.99  # and one that keeps more has lags so alike that only its changes tell causes apart
_SELECTED = 1.0  # further off, since covariates were picked for their fit
_MOST_COVARIATES = 1500  # for time's sake
_WILDEST = 0.005  # the share of rows that is drawn in, so that no single one sets a pair's price
_GROWTH_GAIN = 10.0  # in twice the log-likelihood
_SEASON_CHANCE = 1e-3
_DEPTH_CHANCE = 0.05  # that any lag in the whole table seems useful and is not
_MOST_CHOSEN = 30


def features(columns: Sequence[Column], positions: Sequence[int]) -> list[Feature]:
    """Each number, and the indicators of each category's levels but the first."""
    return [(at, level) for at in positions for level in (range(1, len(columns[at].levels)) or (-1,))]


def constant_within(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The columns with one value in each group, where that is more than a lack of rows."""
    by_group = pd.DataFrame(values).groupby(groups)
    return ((by_group.max() - by_group.min()).max() == 0).to_numpy() & (
        (by_group.count() - 1).clip(0).sum() >= 5
    ).to_numpy()


def schedules(table: Table, history: History) -> dict[int, Schedule | None]:
    """The columns that time alone sets: a counter, a field of the date, or a single switch."""
    assert table.timeline and table.timeline.clock and table.step_of_row is not None
    values, steps, clock = table.values, table.step_of_row, table.timeline.clock
    changes = values - history.earlier(values, 1)
    counts = np.fmax.reduce(changes) - np.fmin.reduce(changes) < 1e-9 * np.fmax.reduce(np.abs(changes))
    found: dict[int, Schedule | None] = dict.fromkeys(np.flatnonzero(counts).tolist())
    keys, distinct = {"step": steps}, len(np.unique(steps))
    if clock.seconds:
        dates = pd.DatetimeIndex(clock.times(steps))
        keys |= {by: np.asarray(getattr(dates, by)) for by in ("year", "month", "day", "day_of_week", "hour")}
    for by, own in keys.items():
        if by != "step" and 2 * len(np.unique(own)) > distinct:
            continue
        is_function = constant_within(values, own) | (by == "step" and distinct == len(steps))
        for column in np.flatnonzero(is_function).tolist():
            cells = pd.Series(values[:, column]).groupby(own).first().dropna()
            cells = cells[cells.diff() != 0]
            if len(cells) == 2 or (by != "step" and len(cells) > 1):
                found[column] = Schedule(by, tuple(cells.index.tolist()), tuple(cells.tolist()))
    return found


def _design(parts: Sequence[np.ndarray], subjects: np.ndarray | None) -> list[np.ndarray]:
    """The rows that show all parts, centred."""
    rows = np.flatnonzero(~np.any([np.isnan(part).any(axis=1) for part in parts], axis=0))[:_MOST_ROWS]
    groups = np.zeros(len(rows), np.intp) if subjects is None else subjects[rows]
    return [centred(part[rows], groups) if len(rows) else part[rows] for part in parts]


def _left(target: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    inputs = inputs / (np.sqrt((inputs**2).sum(axis=0)) + 1e-300)
    return target - inputs @ np.linalg.solve(inputs.T @ inputs + 1e-10 * np.eye(inputs.shape[1]), inputs.T @ target)


def walk_of(cells: np.ndarray, calendar: np.ndarray, history: History, series: np.ndarray) -> Walk | None:
    """By the augmented Dickey–Fuller test beside the calendar, averaged over series as by Im, Pesaran and Shin."""
    count = len(np.unique(series))
    if len(cells) < _FEWEST_TO_WANDER * count:
        return None
    walk = Walk(float(np.nanmedian(cells)), False)
    if np.nanmin(cells) > 0:
        plain, logged = (own - history.earlier(own, 1) for own in (cells, np.log(cells)))
        if (seen := ~np.isnan(plain)).any() and plain[seen].var() > 0 < logged[seen].var():
            gain = seen.sum() * np.log(plain[seen].var() / logged[seen].var()) - 2 * np.log(cells[seen]).sum()
            walk = Walk(walk.typical, bool(gain > _GROWTH_GAIN))
    past = [history.earlier(walk.scaled(cells), lag) for lag in range(4)]
    changes = -np.diff(np.column_stack(past), axis=1)
    change, level, others = _design([changes[:, :1], past[1][:, None], np.hstack([changes[:, 1:], calendar])], series)
    if (freedom := len(change) - others.shape[1] - count - 1) < _FEWEST_TO_WANDER / 2:
        return None
    change, level = _left(np.hstack([change, level]), others).T
    pull, statistic = _pull(change, level, freedom)
    unproven = statistic > _critical(len(np.unique(series[:_MOST_ROWS])))
    return walk if pull > _STILL - 1 or (pull > _SLOW - 1 and unproven) else None


def held_in_place(table: Table, walks: dict[int, Walk], calendar: np.ndarray, history: History) -> set[int]:
    """Those of `walks` that only follow slow causes: beside those, their own level pulls them back (Hansen 1995)."""
    held, moving = set[int](), features(table.columns, range(len(table.columns)))
    while waiting := {at: walk for at, walk in walks.items() if at not in held}:
        values = pd.DataFrame(features_of(as_changes(table.values, waiting, history), moving)).ffill().bfill()
        past = np.hstack([history.earlier(values.fillna(0).to_numpy(), lag) for lag in (1, 2, 3)])
        scaled = np.column_stack([walk.scaled(table.values[:, at]) for at, walk in waiting.items()])
        levels = history.earlier(pd.DataFrame(scaled).ffill().bfill().to_numpy(), 1)
        changes = values.to_numpy()[:, [moving.index((at, -1)) for at in waiting]]
        parts = _design([changes, levels, past, calendar], table.series_of_row)
        if past.shape[1] > _MOST_COVARIATES or len(parts[0]) < calendar.shape[1] + _FEWEST_TO_WANDER:
            break
        pulls = (parts[0] * parts[1]).sum(axis=0) / ((parts[1] ** 2).sum(axis=0) + 1e-300)
        changes, levels, past = ((left := _left(part, parts[-1])) / (left.std(axis=0) + 1e-300) for part in parts[:-1])
        count, gram, before = len(np.unique(np.asarray(table.series_of_row)[:_MOST_ROWS])), past.T @ past, len(held)
        for at, change, level in compress(zip(waiting, changes.T, levels.T, strict=True), pulls < _STILL - 1):
            cross, change = past.T @ level / len(level), change - (own := change @ level / len(level)) * level
            given = gram - len(level) * np.outer(cross, cross)
            chosen = _stepwise(
                given, past.T @ change, change @ change, len(level), 2 * np.log(len(gram) / _DEPTH_CHANCE)
            )
            change, level = _left(np.column_stack([change + own * level, level]), past[:, chosen]).T
            if chosen and _pull(change, level, len(level) - len(chosen) - count)[1] < _critical(count) - _SELECTED:
                held.add(at)
        if len(held) == before:
            break
    return held


def _pull(change: np.ndarray, level: np.ndarray, freedom: int) -> tuple[float, float]:
    """The slope of a change on the level before it, and its t statistic."""
    size = level @ level + 1e-300
    slope = change @ level / size
    return slope, slope / np.sqrt(((change - slope * level) ** 2).sum() / max(freedom, 1) / size + 1e-300)


def _critical(series: int) -> float:
    return _UNIT_ROOT[0] * series**0.5 + _UNIT_ROOT[1]


def shared_bursts(values: np.ndarray, history: History) -> np.ndarray:
    """Columns × columns: by how much stormy spells that two columns share raise the variance of a slope between them.

    It is White's correction for one's surprise regressed on the other's last, less what chance could make of it.
    """
    now, before = (part - np.nanmean(values, axis=0) for part in (values, history.earlier(values, 1)))
    now, before = np.nan_to_num(now + 0 * before), np.nan_to_num(before + 0 * now)
    surprise = now - before * (now * before).sum(axis=0) / ((before**2).sum(axis=0) + 1e-300)
    limit = np.quantile(np.abs(surprise), 1 - _WILDEST, axis=0)
    surprise = np.clip(surprise, -limit, limit)
    surprise /= np.sqrt((surprise**2).mean(axis=0)) + 1e-300
    last, fourth, rows = np.nan_to_num(history.earlier(surprise, 1)), (surprise**4).mean(axis=0), len(surprise)
    # Normal surprises with a correlation of ρ have a ratio of 1 + 2ρ² in the calmest weather.
    ratio = (last**2).T @ surprise**2 / rows / (1 + 2 * (last.T @ surprise / rows) ** 2)
    ratio -= 3 * np.sqrt(np.outer(fourth, fourth) / rows)
    return np.maximum(np.maximum(ratio, ratio.T), 1)


def seasons_of(
    target: np.ndarray, terms: list[np.ndarray], others: np.ndarray, history: History, subjects: np.ndarray | None
) -> list[int]:
    """The calendar terms that a column follows beyond its own last step and `others`, by backward elimination."""
    target, own, *terms = _design([target, np.hstack([history.earlier(target, 1), others]), *terms], subjects)
    kept = list(range(len(terms)))
    freedom = len(target) - own.shape[1] - (1 if subjects is None else len(np.unique(subjects[:_MOST_ROWS])))

    def squares(chosen: list[int]) -> np.ndarray:
        return (_left(target, np.hstack([own, *(terms[at] for at in chosen)])) ** 2).sum(axis=0) + 1e-300

    while kept and (spare := freedom - sum(terms[at].shape[1] for at in kept)) > 0:
        whole = squares(kept)
        gains = [spare * np.log(squares([other for other in kept if other != at]) / whole).sum() for at in kept]
        chances = chdtrc([terms[at].shape[1] * target.shape[1] for at in kept], np.maximum(gains, 0))
        if chances.max() < _SEASON_CHANCE:
            return kept
        kept.pop(int(chances.argmax()))
    return []


def useful_lags(
    table: Table, moving: list[int], calendar: np.ndarray, history: History, deepest: int
) -> set[tuple[int, int]]:
    """The (column, lag) pairs that stepwise regression of each moving column on the past of all keeps."""
    own, subjects = features(table.columns, moving), table.subject_of_row
    lines = pd.DataFrame(features_of(table.values, own)).ffill().bfill().fillna(0).to_numpy()
    lines = np.clip((lines - lines.mean(axis=0)) / (lines.std(axis=0) + 1e-300), -6, 6)
    bends = np.abs(lines[:, [level < 0 for _, level in own]])  # these show a cause whose curve has no slope
    owners = [column for column, _ in own] + [column for column, level in own if level < 0]
    rows, lags = np.flatnonzero(history.has(range(1, deepest + 1)))[:_MOST_ROWS], range(1, deepest + 1)
    groups = np.zeros(len(rows), np.intp) if subjects is None else subjects[rows]
    offers = np.hstack([lines, bends])
    y, x = lines[rows], np.hstack([*(offers[history.before(lag)[rows]] for lag in lags), np.nan_to_num(calendar[rows])])
    y, x = (part - (part.mean(axis=0) if subjects is None else means_by(groups, part)[groups]) for part in (y, x))
    if subjects is not None and table.step_of_row is not None:
        straight = [len(owners) * (lag - 1) + at for lag in lags for at in range(len(own))]
        past_of = np.array([(at, lag) for lag in lags for at in range(len(own))] + [(0, 0)] * calendar.shape[1])
        given = x[:, [*straight, *range(len(owners) * deepest, x.shape[1])]]
        y = y + lag_correction(y, given, past_of, groups, table.step_of_row[rows])
    x, y = (_left(part, x[:, len(owners) * deepest :]) for part in (x[:, : len(owners) * deepest], y))
    gram, freedom = x.T @ x, len(rows) - len(np.unique(groups)) - calendar.shape[1]
    cost = 2 * np.log(len(gram) * len(own) / _DEPTH_CHANCE) * panel_caution(groups)
    costs = cost * shared_bursts(lines, history).diagonal()
    found = (
        _stepwise(gram, x.T @ target, target @ target, freedom, price) for target, price in zip(y.T, costs, strict=True)
    )
    chosen = {at for some in found for at in some}
    return {(owners[at % len(owners)], 1 + at // len(owners)) for at in chosen}


def common_factors(
    table: Table, pasts: list[tuple[int, int]], calendar: np.ndarray, history: History
) -> Factors | None:
    """The wide factors of what the calendar and the (column, lag) pairs in `pasts` leave of the numbers."""
    pasts = [(at, lag) for at, lag in pasts if not table.columns[at].levels]
    numbers = sorted({at for at, _ in pasts if not table.columns[at].block})
    if len(numbers) < FEWEST_COLUMNS or len(pasts) > _MOST_COVARIATES:
        return None
    lines = pd.DataFrame(table.values).ffill().bfill().fillna(0).to_numpy()
    past = np.column_stack([history.earlier(lines[:, at], lag) for at, lag in pasts])
    now, before = _design([lines[:, numbers], np.hstack([past, np.nan_to_num(calendar)])], table.domain_of_row)
    if (freedom := len(now) - before.shape[1]) < 2 * len(numbers):
        return None
    return wide_factors(_left(now, before), freedom, numbers, lines[:, numbers].mean(axis=0))


def panel_caution(subjects: np.ndarray) -> float:
    """By how much the correction of a short panel's lags raises their variance: 1 / (1 − 1/T)² at no persistence."""
    return float(1 - min(len(np.unique(subjects)) / len(subjects), 0.5)) ** -2


def _stepwise(gram: np.ndarray, cross: np.ndarray, total: float, rows: int, cost: float) -> list[int]:
    chosen: list[int] = []
    for _ in range(min(_MOST_CHOSEN, rows // 4)):
        weights = np.linalg.solve(gram[np.ix_(chosen, chosen)], gram[chosen])
        free, agreement = gram.diagonal() - (weights * gram[chosen]).sum(axis=0), cross - cross[chosen] @ weights
        left = total - cross[chosen] @ np.linalg.solve(gram[np.ix_(chosen, chosen)], cross[chosen])
        gains = np.where(free > 1e-6 * rows, agreement**2 / np.maximum(free, 1e-6), 0)
        if left < 1e-6 * rows or gains.max() <= left * -np.expm1(-cost / rows):
            break
        chosen.append(int(gains.argmax()))
    while chosen:
        inverse = np.linalg.inv(gram[np.ix_(chosen, chosen)])
        slopes = inverse @ cross[chosen]
        losses = slopes**2 / inverse.diagonal()
        if losses.min() > (total - slopes @ cross[chosen]) * np.expm1(cost / rows):
            break
        chosen.pop(int(losses.argmin()))
    return chosen
