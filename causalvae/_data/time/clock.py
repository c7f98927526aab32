"""From times as people write them to whole steps, and from steps to the calendar."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import Cells, as_number, holds_plain_numbers, plain_numbers
from causalvae._errors import InputError, counted, listed

DAY, YEAR = 86_400, 365.2425 * 86_400  # in seconds
_JITTER = 0.25  # of a step: halfway to where rounding could go either way
_MOST_UNEVEN = 0.1  # the share of intervals that may be further off than that
_FEWEST_WORKDAYS = 10  # two weeks, so that a weekend was passed over
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_EITHER_WAY = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4}|\d\d)(?!\d)(.*)")
_REWRITES: tuple[tuple[str, Callable[[re.Match[str]], str]], ...] = (
    (r"(\d{4})[-:/ ]?Q([1-4])", lambda found: f"{found[1]}-{3 * int(found[2]) - 2:02}-01"),
    (r"Q([1-4])[-:/ ]?(\d{4})", lambda found: f"{found[2]}-{3 * int(found[1]) - 2:02}-01"),
    (r"(\d{4})[-/M](\d\d?)", lambda found: f"{found[1]}-{int(found[2]):02}-01"),
    (r"(\d\d?)[-/](\d{4})", lambda found: f"{found[2]}-{int(found[1]):02}-01"),
    (r"([a-z]{3})[-' ](\d\d)", lambda found: f"1 {found[1]} {_full_year(found[2])}"),
    (r"(\d{4})-?W(\d\d?)", lambda found: _monday_of(int(found[1]), int(found[2]))),
    (r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?", lambda found: f"1970-01-01 {found[0]}"),
)
_LABEL = re.compile(r"(\D+)(\d+)")  # such as "visit 3"
_SEASONS = {"quarter": 4, "qtr": 4, "q": 4, "month": 12, "mon": 12}

Place = Callable[[int], str]  # a row's position, to where the user finds it


@dataclass(frozen=True, eq=False)
class Times:
    """Each row's time: seconds since 1970 if `dated`, and otherwise the user's own number."""

    values: np.ndarray
    dated: bool = False
    day_first: bool | None = None  # how dates such as 03/04/2020 were read


def season_beside(frame: pd.DataFrame, name: str) -> str | None:
    """If this column holds years, the column that holds their quarters or months."""
    years = pd.to_numeric(frame[name], errors="coerce") if frame[name].dtype.kind != "M" else pd.Series([0])
    others = (other for other in frame.columns if other != name and other.casefold() in _SEASONS)
    return next(others, None) if years.between(1000, 2500).all() else None


def read_times(frame: pd.DataFrame, names: Sequence[str], place: Place, day_first: bool | None = None) -> Times:
    for name in names:
        if (empty := frame[name].isna().to_numpy() | frame[name].eq("").to_numpy(bool, na_value=True)).any():
            raise InputError(
                f"The time {name!r} is empty in {counted(empty.sum(), 'row')}, first in {place(int(empty.argmax()))}. "
                "Give each row a time, or delete those rows."
            )
    column = frame[names[0]] if len(names) == 1 else _joined(frame, names, place)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return Times(_seconds(column), True)
    if holds_plain_numbers(column):
        return _from_numbers(plain_numbers(column), place)
    cells = Cells.of(column)
    if None not in (numbers := [as_number(text) for text in cells.texts]):
        return _from_numbers(cells.per_row(numbers), place)
    labels = [_LABEL.fullmatch(text) for text in cells.texts]
    if len({label and label[1] for label in labels}) == 1 and labels[0] and not labels[0][1].startswith(("Q", "q")):
        return Times(cells.per_row([float(label[2]) for label in labels if label]))
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        return Times(column.cat.codes.to_numpy(float))
    return _from_dates(cells, place, day_first)


def _joined(frame: pd.DataFrame, names: Sequence[str], place: Place) -> pd.Series:
    """A year with its quarter, month, or month and day; or a date with its time of day."""
    first, *rest = (
        np.array([*cells.texts, ""], object)[cells.codes] for cells in (Cells.of(frame[name]) for name in names)
    )
    if not pd.to_numeric(pd.Series(first), errors="coerce").between(1000, 2500).all():
        if len(rest) > 1:
            raise InputError(f"--time takes the year first, then the month and the day, not {listed(names)}.")
        hours = [text if ":" in text else f"{text:0>2}:00" for text in rest[0]]
        return pd.Series([f"{day.removesuffix(' 00:00:00')} {hour}" for day, hour in zip(first, hours, strict=True)])
    parts = [pd.Series(part).str.casefold() for part in rest]
    named = parts[0].str[:3].map({month: number for number, month in enumerate(_MONTHS, 1)})
    number = named.fillna(pd.to_numeric(parts[0].str.removeprefix("q"), errors="coerce"))
    count = _SEASONS.get(names[1].casefold(), 4 if number.max() <= 4 and named.isna().all() else 12)
    if (wrong := ~number.isin(range(1, count + 1)).to_numpy()).any():
        raise InputError(
            f"{rest[0][wrong.argmax()]!r}, in {place(int(wrong.argmax()))}, is no quarter or month. Correct "
            f"{names[1]!r}, or join it with the year in one column of dates."
        )
    month = ((number - 1) * (12 // count) + 1).astype(int).astype(str).str.zfill(2)
    dates = pd.Series(first).astype(str) + "-" + month + "-" + (parts[1].str.zfill(2) if len(parts) > 1 else "01")
    return dates + " " + parts[2].str.zfill(2) + ":00" if len(parts) > 2 else dates


def _seconds(dates: pd.Series) -> np.ndarray:
    """Dates with a zone count by the zone's standard time, which has no repeated hour."""
    if (zone := dates.dt.tz) is not None:
        local, utc = dates.dt.tz_localize(None), dates.dt.tz_convert("UTC").dt.tz_localize(None)
        dates = local if zone and local.dt.time.nunique() == 1 else utc + (local - utc).min()
    return ((dates - pd.Timestamp(0)) / pd.Timedelta(seconds=1)).to_numpy(float, na_value=np.nan)


def _from_numbers(numbers: np.ndarray, place: Place) -> Times:
    if np.isinf(numbers).any():
        raise InputError(f"The time in {place(int(np.isinf(numbers).argmax()))} is infinite. Correct it.")
    for form, scale in (("%Y%m%d", 10_000), ("%Y%m", 100)):
        if (numbers % 1 == 0).all() and 1700 * scale < numbers.min() and numbers.max() < 2200 * scale:
            dates = pd.to_datetime(pd.Series(numbers.astype(np.int64).astype(str)), format=form, errors="coerce")
            if dates.notna().all():
                return Times(_seconds(dates), True)
    return Times(numbers)


def _full_year(text: str) -> int:
    """Two digits are 1969 to 2068, as in POSIX."""
    return int(text) if len(text) > 2 else int(text) + (1900 if int(text) > 68 else 2000)


def _monday_of(year: int, week: int) -> str:
    return str(np.busday_offset(f"{year}-01-04", week - 1, roll="backward", weekmask="Mon"))


def _parsed(texts: Sequence[str]) -> np.ndarray:
    cells = pd.Series(texts, dtype=object)
    dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    for pattern, rewrite in _REWRITES if dates.isna().any() else ():
        cells = cells.str.replace(re.compile(f"^(?:{pattern})$", re.IGNORECASE), rewrite, regex=True)
    if (others := dates.isna() & cells.str.contains(r"\d{4}|[a-zA-Z]{3}\W+\d\d$")).any():  # no year is ever guessed
        with warnings.catch_warnings(action="ignore"):  # of unknown zones
            dates = dates.fillna(pd.to_datetime(cells[others], format="mixed", errors="coerce", utc=True))
    offsets = cells.str.extract(r":\d\d(?:\.\d+)? ?([+-]\d\d):?(\d\d)$").dropna().astype(float)
    standard = (offsets[0] * 3600 + np.copysign(offsets[1], offsets[0]) * 60).min() if len(offsets) else 0
    return _seconds(dates.dt.tz_localize(None)) + standard


def _from_dates(cells: Cells, place: Place, day_first: bool | None) -> Times:
    found = [_EITHER_WAY.fullmatch(text) for text in cells.texts]

    def reading(day: int, month: int) -> np.ndarray:
        texts = (f and f"{_full_year(f[4])}-{f[month]:0>2}-{f[day]:0>2}{f[5]}" for f in found)
        seconds = _parsed([text or own for text, own in zip(texts, cells.texts, strict=True)])
        return np.where([f is not None and int(f[month]) > 12 for f in found], np.nan, seconds)

    readings = {True: reading(1, 3), False: reading(3, 1)} if any(found) else {False: _parsed(cells.texts)}
    readings = {day_first: readings[day_first]} if any(found) and day_first is not None else readings
    best = min(readings, key=lambda way: np.isnan(readings[way]).sum())
    if (unread := np.isnan(readings[best])).any():
        text = cells.texts[int(unread.argmax())]
        raise InputError(
            f"The time {text!r}, in {place(cells.first_row(text))}, cannot be read as the others are. Correct it, or "
            "write the times as numbers, as 2024-03-31 or as 2024-03-31 14:00."
        )
    if (
        len(readings) > 1
        and (differs := readings[True] != readings[False]).any()
        and not np.isnan(readings[not best]).any()
    ):
        even = [way for way, seconds in readings.items() if _is_even(seconds)]
        if len(even) != 1:
            text = cells.texts[int(differs.argmax())]
            raise InputError(
                f"In {text!r}, in {place(cells.first_row(text))}, day and month could be swapped, and no other row "
                "settles it. Write the dates with the year first, as 2024-03-31."
            )
        best = even[0]
    return Times(cells.per_row(readings[best]), True, best if any(found) else None)


def _is_even(seconds: np.ndarray) -> bool:
    """Over more than twelve dates, since the first twelve days of a year are also its twelve months."""
    intervals = np.diff(np.unique(seconds))
    return len(intervals) >= 12 and bool(intervals.max() < (1 + _JITTER) * intervals.min())


@dataclass(frozen=True)
class Clock:
    """Step `k` is at `origin + k · size`, in `unit`s since 1970."""

    unit: Literal["number", "second", "working day", "month"]
    size: float
    origin: float
    day_first: bool | None = None

    @classmethod
    def of(cls, times: Times, follows: np.ndarray) -> "Clock":
        """Of sorted rows, where `follows` marks each that continues the series of the row before."""
        clock = cls("second" if times.dated else "number", 1, 0, times.day_first)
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

    @property
    def seconds(self) -> float | None:
        """The length of a step, if the times are dates."""
        unit = {"second": 1, "working day": 1.4 * DAY, "month": YEAR / 12}.get(self.unit)
        return unit and unit * self.size

    @property
    def step(self) -> str:
        """In words."""
        larger = {
            "second": {"week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60},
            "month": {"year": 12, "quarter": 3},
        }
        count, noun = self.size, str(self.unit)
        for name, size in larger.get(self.unit, {}).items():
            if (
                self.size > 0.99 * size
                and abs(self.size / size / round(self.size / size) - 1) < 0.01 * size / self.size
            ):
                count, noun = round(self.size / size), name
                break
        return f"{count:g}" if self.unit == "number" else f"{count:g} {noun}{'s' * (count != 1)}"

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
