"""From times to whole steps, and from steps to the calendar."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

import numpy as np

from causalvae._data.columns.words import words_in
from causalvae._data.time.dates import DAY, YEAR, Spelling, Times
from causalvae._data.time.times import Place
from causalvae._errors import InputError

_JITTER = 0.25  # of a step: halfway to where rounding could go either way
_MOST_UNEVEN = 0.1  # the share of intervals that may be further off than that
_FEWEST_WORKDAYS = 10  # two weeks, so that a weekend was passed over
_LARGER_UNITS: dict[str, dict[str, int]] = {
    "second": {"week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60},
    "month": {"year": 12, "quarter": 3},
}
_COUNTED: dict[str, tuple[Literal["second", "month"], int, int]] = {  # the unit, how many of it, and where 1 lies
    "quarter": ("month", 3, 0),
    "month": ("month", 1, 0),
    "week": ("second", 7 * DAY, 0),
    "day": ("second", DAY, 4 * DAY),
    "hour": ("second", 3600, 3600),
}


@dataclass(frozen=True)
class Clock:
    """Step `k` is at `origin + k · size`, in `unit`s since 1970."""

    unit: Literal["number", "second", "working day", "month"]
    size: float
    origin: float
    spelling: Spelling
    counts: str | None = None  # what the numbers count, such as "month", if the time's name says

    @classmethod
    def of(cls, times: Times, follows: np.ndarray) -> "Clock":
        """Of sorted rows, where `follows` marks each that continues the series of the row before."""
        clock = cls("second" if times.dated else "number", 1, 0, times.spelling)
        usual = np.median(np.diff(times.values)[follows[1:]])
        if times.dated and usual >= 28 * DAY and np.diff(_in_unit(times.values, "month"))[follows[1:]].all():
            clock = replace(clock, unit="month") if usual > 28 * DAY else clock
        elif times.dated and round(usual / DAY, 1) == 1:
            days = np.unique(_dates(times.values, "D"))
            if len(days) >= _FEWEST_WORKDAYS and np.is_busday(days).all():
                clock = replace(clock, unit="working day")
        units = _in_unit(times.values, clock.unit)
        intervals = np.sort(np.diff(units)[follows[1:]])
        # The commonest interval, give or take jitter.
        low, high = (np.searchsorted(intervals, intervals * (1 + side * _JITTER)) for side in (-1, 1))
        alike = intervals[low[(high - low).argmax()] : high[(high - low).argmax()]]
        size = np.median(alike) if np.mean(alike == np.median(alike)) > 0.5 else alike.mean()
        return replace(clock, size=float(f"{size:.10g}"), origin=float(units.min()))

    def steps(self, times: Times, follows: np.ndarray, place: Place) -> np.ndarray:
        """Each interval is rounded by itself, so a logger that drifts and visits that start on any day keep step."""
        exact = (_in_unit(times.values, self.unit) - self.origin) / self.size
        intervals = np.diff(exact, prepend=exact[0])
        whole = np.round(intervals)
        off, crowded = follows & (np.abs(intervals - whole) > _JITTER), follows & (whole == 0)
        if crowded.any() or off.sum() > _MOST_UNEVEN * follows.sum():
            row = int((crowded if crowded.any() else off).argmax())
            raise InputError(
                f"The steps are too uneven to lag: the usual one is {self.step}, but {place(row)} comes "
                f"{intervals[row]:.2g} steps after {place(row - 1)}. Average the rows over a regular step, or number "
                "them 1, 2, 3, … in a column of their own and give that to --time."
            )
        total, first = np.cumsum(whole * follows), np.flatnonzero(~follows)[np.cumsum(~follows) - 1]
        return (total - total[first] + np.round(exact[first])).astype(np.int64)

    def named(self, name: str) -> "Clock":
        counted = [word for word in words_in(name) if word in _COUNTED]
        return replace(self, counts=counted[0]) if self.unit == "number" and len(counted) == 1 else self

    @property
    def dated(self) -> "Clock":
        """One with the same cycles, in which count 1 is the first of a year or, for days, of a week."""
        if self.counts is None:
            return self
        unit, length, first = _COUNTED[self.counts]
        return Clock(unit, self.size * length, first + (self.origin - 1) * length, self.spelling)

    @property
    def seconds(self) -> float | None:
        """The length of a step, if the times are dates."""
        unit = {"second": 1, "working day": 1.4 * DAY, "month": YEAR / 12}.get(self.unit)
        return unit and unit * self.size

    @property
    def step(self) -> str:
        """In words."""
        if self.unit == "number":
            return f"{self.size:.10g}"
        larger = _LARGER_UNITS.get(self.unit, {})
        counts = {noun: self.size / size for noun, size in larger.items() if self.size > 0.99 * size}
        whole: dict[str, float] = {
            noun: round(count) for noun, count in counts.items() if abs(count - round(count)) < 0.01
        }
        if self.unit == "second" and counts:  # 36 hours, but not 43,291 minutes
            whole = {noun: count for noun, count in whole.items() if count < 100}
            whole = whole or {noun: round(count, 1) for noun, count in counts.items() if noun != "week"}
        noun, count = next(iter(whole.items()), (self.unit, self.size))
        return f"{count:g} {noun}" if count == 1 else f"{count:g} {noun}s"

    def times(self, steps: np.ndarray) -> np.ndarray:
        """Numbers, or dates."""
        units = self.origin + steps * self.size
        if self.unit == "month":
            return np.round(units).astype("datetime64[M]").astype("datetime64[ms]")
        if self.unit == "working day":
            return np.busday_offset([date(1970, 1, 1)], np.round(units).astype(int)).astype("datetime64[ms]")
        return units if self.unit == "number" else np.round(units * 1000).astype("datetime64[ms]")


def _dates(seconds: np.ndarray, unit: str) -> np.ndarray:
    """An hour is added, since midnight in summer time is the evening before in standard time."""
    return (seconds + 3600).astype("datetime64[s]").astype(f"datetime64[{unit}]")


def _in_unit(values: np.ndarray, unit: str) -> np.ndarray:
    if unit == "month":
        return _dates(values, "M").astype(float)
    return np.busday_count("1970-01-01", _dates(values, "D")).astype(float) if unit == "working day" else values
