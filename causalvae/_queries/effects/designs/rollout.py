"""Finding a cause that starts at some time and then stays: in some units, in all, or in one series."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from causalvae._stats.groups import means_by

_TIME_NAME = re.compile(
    r"(^|[\W_\d])(year|yr|date|day|week|month|quarter|period|time|wave|visit|round|after|post|before|pre|t)($|[\W_\d])"
)
_TIME_LEVEL = re.compile(r"after|post|later|follow|end")
_YEARS = 1800, 2100
_REPEALED = 0.1  # the share of the units that start, which may stop again on their own
_SEEN_IN = 0.3  # of the periods, for a column that nobody named to count as the units
MANY_CLUSTERS = 10
_FULL_CELL = 5  # rows of a group in a period, by which a table with no time shows a product to be no accident


@dataclass(frozen=True, eq=False)
class Grouping:
    """A column as codes from 0, with −1 in a gap."""

    name: str
    codes: np.ndarray
    labels: Sequence[object]  # a period's are numbers, or dates as text

    @classmethod
    def of(cls, name: str, column: pd.Series) -> "Grouping":
        codes, labels = pd.factorize(column if column.dtype.kind in "iufbM" else column.astype("string"), sort=True)
        return cls(name, codes, labels.tolist())

    def spelled(self, code: int) -> str:
        label = self.labels[code]
        return f"{label:.10g}" if isinstance(label, float) else str(label)

    @property
    def places(self) -> np.ndarray:
        """Of periods, on a plot's axis. Words such as before and after are only counted."""
        labels = np.array(self.labels)
        return labels if len(labels) > 2 or labels.dtype.kind in "iuf" else np.arange(len(labels))

    def reversed(self) -> "Grouping":
        return Grouping(self.name, np.where(self.codes < 0, -1, len(self.labels) - 1 - self.codes), self.labels[::-1])


@dataclass(frozen=True, eq=False)
class Rollout:
    """Arrays have one entry a row."""

    periods: Grouping
    units: Grouping
    clusters: Grouping  # the units, or the larger groups in which the cause was assigned
    change: float  # of the cause's value, when it starts
    start: np.ndarray  # the first period in which the row's unit has it; inf if there is none
    used: np.ndarray  # not the rows with a gap, nor those after the cause has stopped again
    in_time: bool = True  # False if nothing says that the periods are times

    @cached_property
    def treated(self) -> np.ndarray:
        return self.used & (self.periods.codes >= self.start)

    @cached_property
    def starts(self) -> np.ndarray:
        """By cluster; NaN for one that is never seen untreated."""
        starts, untreated = np.full(len(self.clusters.labels), np.nan), self.used & ~self.treated
        starts[self.clusters.codes[untreated]] = self.start[untreated]
        return starts

    def means(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Clusters × periods, with NaN where there is no row."""
        shape, used = (len(self.clusters.labels), len(self.periods.labels)), self.used
        cells, means = self.clusters.codes[used] * shape[1] + self.periods.codes[used], np.full(shape, np.nan)
        means.flat[: cells.max() + 1] = means_by(cells, values[used], weights[used])
        return means


def looks_like_time(column: Grouping) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name).casefold()
    if _TIME_NAME.search(name) or all(isinstance(x, pd.Timestamp) for x in column.labels):
        return True
    if len(column.labels) == 2 and any(_TIME_LEVEL.match(str(label).casefold()) for label in column.labels):
        return True
    return all(isinstance(x, int | float) and x % 1 == 0 and _YEARS[0] <= x <= _YEARS[1] for x in column.labels)


def _starts(
    on: np.ndarray, seen: np.ndarray, periods: Grouping, units: Grouping
) -> tuple[np.ndarray, np.ndarray] | None:
    """Each row's start and whether it is used, if each unit has the cause in one unbroken spell or never."""
    seen = seen & (periods.codes >= 0) & (units.codes >= 0)
    unit, period, on = units.codes[seen], periods.codes[seen], on[seen]
    first, last, earliest = (np.full(len(units.labels), edge) for edge in (np.inf, -np.inf, np.inf))
    np.minimum.at(first, unit[on], period[on])
    np.maximum.at(last, unit[on], period[on])
    np.minimum.at(earliest, unit, period)
    begun, over = period >= first[unit], (period > last[unit]) & np.isfinite(last[unit])
    starters, stoppers = np.isfinite(first) & (earliest < first), np.unique(unit[over])
    if (begun & ~over & ~on).any() or not starters.any():
        return None
    one_window = np.ptp(first[np.isfinite(first)]) == np.ptp(last[np.isfinite(last)]) == 0
    if len(stoppers) > _REPEALED * starters.sum() and not one_window:
        return None
    used = seen.copy()
    used[seen] = ~over
    return first[units.codes], used


def find_rollout(
    cause: np.ndarray, periods: Grouping, groups: Sequence[Grouping], subjects: Grouping | None
) -> Rollout | None:
    """`cause` has two values. The units are the `subjects`, or else the finest of the `groups` that fits."""
    seen = ~np.isnan(cause)
    whole = Grouping("", np.zeros(len(cause), int), [""])
    low, high = float(cause[seen].min()), float(cause[seen].max())
    for on, change in ((high, high - low), (low, low - high)):
        together = _starts(cause == on, seen, periods, whole)
        if together and subjects is None:
            return Rollout(periods, whole, whole, change, *together)
        if subjects and not _starts(cause == on, seen, periods, subjects):
            continue
        fitting = [
            (own, found)
            for own in filter(None, [subjects, *groups])
            if (found := _starts(cause == on, seen, periods, own)) and (own is subjects or _recurs(own, periods))
        ]
        if fitting:
            units, found = fitting[0] if subjects else max(fitting, key=lambda fit: len(fit[0].labels))
            enough = max(MANY_CLUSTERS, 2 * len(np.unique(found[0])))
            coarser = [own for own, _ in fitting if len(own.labels) >= enough and _nested(units, own)]
            return Rollout(periods, units, min([units, *coarser], key=lambda own: len(own.labels)), change, *found)
    return None


def _recurs(units: Grouping, periods: Grouping) -> bool:
    """Whether its values are seen in period after period. A column whose values are not fits any cause."""
    seen, count = (units.codes >= 0) & (periods.codes >= 0), len(periods.labels)
    usual = len(np.unique(units.codes[seen] * count + periods.codes[seen])) / len(units.labels)
    return usual >= max(1.5, _SEEN_IN * count)


def _nested(inner: Grouping, outer: Grouping) -> bool:
    seen = inner.codes >= 0
    pairs = np.unique(inner.codes[seen] * len(outer.labels) + outer.codes[seen])
    return bool((outer.codes[seen] >= 0).all()) and len(pairs) == len(np.unique(inner.codes[seen]))


def products(cause: np.ndarray, columns: Sequence[Grouping]) -> Iterator[Rollout]:
    """A cause that is 1 where a group meets one level of a two-valued column, though nothing calls that a period."""
    seen = ~np.isnan(cause)
    on = cause == cause[seen].max()
    groups = [own for own in columns if len(own.labels) * 2 * _FULL_CELL <= len(cause)]
    for column in (own for own in groups if len(own.labels) == 2):
        for periods in (own for own in (column, column.reversed()) if not on[own.codes == 0].any()):
            for units in (own for own in groups if own is not column):
                found = _starts(on, seen, periods, units)
                if found and _recurs(units, periods) and _is_full(periods, *found):
                    yield Rollout(periods, units, units, float(np.ptp(cause[seen])), *found, in_time=False)


def _is_full(periods: Grouping, start: np.ndarray, used: np.ndarray) -> bool:
    return bool(np.bincount((2 * np.isinf(start) + periods.codes)[used], minlength=4).min() >= _FULL_CELL)


def without_gaps(series: np.ndarray) -> np.ndarray:
    """Each gap in a line between its neighbours."""
    seen = np.flatnonzero(~np.isnan(series))
    return np.interp(np.arange(len(series)), seen, series[seen])
