"""Columns that time alone sets, and the calendar's terms that the other columns follow."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from causalvae._data.table import Table
from causalvae._data.time.stepwise import MOST_ROWS, complete_rows, residuals
from causalvae._data.time.timeline import (
    History,
    Schedule,
    calendar,
    calendar_levels,
    calendar_terms,
    features,
    features_of,
)
from causalvae._stats.groups import extremes_by

_SEASON_CHANCE = 1e-3
_SHORT = 30  # steps; in fewer, a column's last step passes for any trend or season, which then links it to others
_FEWEST_REPEATS = 5  # cells beyond the first of each group


def constant_within(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The columns with one value in each group, where that is more than a lack of rows."""
    low, high = extremes_by(groups, values)
    repeats = (~np.isnan(values)).sum(axis=0) - (~np.isnan(low)).sum(axis=0)
    return ~(high > low).any(axis=0) & (repeats >= _FEWEST_REPEATS)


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


def calendar_features(table: Table) -> dict[str, np.ndarray]:
    """The features of each calendar term. The trend's are a cubic's, so that one with no slope shows too."""
    assert table.timeline and table.timeline.clock and table.step_of_row is not None
    clock, steps, terms = table.timeline.clock, table.step_of_row, {}
    for term in calendar_terms(clock, int(np.ptp(steps))):
        cells, levels = calendar(term, clock, steps), len(calendar_levels(term, clock))
        if term == "trend":
            cells = (2 * (cells - cells.min()) / np.ptp(cells) - 1) ** np.arange(1, min(np.ptp(steps), 3) + 1)
        terms[term] = 1.0 * (cells == np.unique(cells)[1:]) if levels else cells
    return {term: cells for term, cells in terms.items() if cells.size}


def scheduled_features(table: Table) -> np.ndarray:
    assert table.timeline
    return np.nan_to_num(features_of(table.values, features(table.columns, list(table.timeline.scheduled))))


def seasons_of(
    target: np.ndarray, terms: list[np.ndarray], others: np.ndarray, history: History, subjects: np.ndarray | None
) -> list[int]:
    """The calendar terms that a column follows beyond its own last step and `others`, by backward elimination."""
    own = others if len(target) < _SHORT else np.hstack([history.earlier(target, 1), others])
    target, own, *terms = complete_rows([target, own, *terms], subjects)
    kept = list(range(len(terms)))
    freedom = len(target) - own.shape[1] - (1 if subjects is None else len(np.unique(subjects[:MOST_ROWS])))

    def squares(chosen: list[int]) -> np.ndarray:
        return (residuals(target, np.hstack([own, *(terms[at] for at in chosen)])) ** 2).sum(axis=0) + 1e-300

    while kept and (spare := freedom - sum(terms[at].shape[1] for at in kept)) > 0:
        whole = squares(kept)
        gains = [spare * np.log(squares([other for other in kept if other != at]) / whole).sum() for at in kept]
        chances = chdtrc([terms[at].shape[1] * target.shape[1] for at in kept], np.maximum(gains, 0))
        if chances.max() < _SEASON_CHANCE:
            return kept
        kept.pop(int(chances.argmax()))
    return []
