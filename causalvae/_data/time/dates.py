"""Dates as people write them. One format must read every cell, and where several do, the even steps decide."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pandas as pd

DAY, YEAR = 86_400, 365.2425 * 86_400  # in seconds
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
YEARS = range(1000, 2500)

# By the order of their fields, for dates whose parts are set apart by single spaces.
_FORMATS = {
    "ymd": ("%Y %m %d", "%Y %b %d", "%y %m %d", "%y %b %d", "%Y %m", "%Y %b", "%y %b", "%y %m"),
    "dmy": ("%d %m %Y", "%d %b %Y", "%d %m %y", "%d %b %y", "%m %Y", "%b %Y", "%b %y", "%m %y"),
    "mdy": ("%m %d %Y", "%b %d %Y", "%m %d %y", "%b %d %y"),
}
_PACKED = {
    "ymd": ("%Y%m", "%y%m%d", "%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"),
    "dmy": ("%m%Y", "%d%m%y", "%d%m%Y"),
    "mdy": ("%m%d%y", "%m%d%Y"),
}
_YEARLESS = ("%b %d", "%d %b", "%m %d", "%d %m")
_PACKED_YEARS = 1700, 2200  # digits that give any other year are more likely a plain number
_LAST_SHORT_YEAR = 2068  # as in POSIX
_CLEARLY_MORE = 1.5

_STAMP = re.compile(
    r"""^(?P<day>.*?)(?:(?:^|[t\s,_]+)
    (?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?|(?=\s*[ap]m))\s*(?P<half>[ap]m)?
    \s*(?P<zone>[a-z]{1,5}|[a-z]+/[a-z_]+)?\s*(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?
    (?P<year>\s\d{4})?)?$""",
    re.VERBOSE,
)
_IDLE_WORDS = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th|m)(?![a-z])")
_MONTH = re.compile(rf"\b({'|'.join(MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)\b")
_PART_OF_YEAR = re.compile(r"\b([qhs]) ([1-4])\b|^([1-4]) (q)\b")
_WEEK = re.compile(r"^(\d{4}) ?(?:w|wk|week)? ?(\d\d?)$|^(?:w|wk|week) (\d\d?) (\d{4})$")
_SUMMER_ZONE = re.compile(r"^(?:[cew]est|mes[tz]|bst|[a-z]+dt)$")
# One place for each rule of daylight saving time.
_ZONES = (
    "Europe/Berlin",
    "Europe/London",
    "Europe/Athens",
    "America/New_York",
    "Australia/Sydney",
    "Pacific/Auckland",
)


@dataclass(frozen=True)
class Spelling:
    """What had to be decided about a column of times. It is saved, so that a few new rows are read the same way."""

    order: str | None = None  # a key of `_FORMATS`, "week", or "number" for times that are no dates
    century: int | None = None  # the first of the hundred years that two digits stand for
    zone: str | None = None  # whose daylight saving time the local times follow


NUMBERS = Spelling("number")


@dataclass(frozen=True, eq=False)
class Times:
    values: np.ndarray  # seconds since 1970 if `dated`, or else the user's own numbers; NaN where a text is unreadable
    spelling: Spelling = NUMBERS

    @property
    def dated(self) -> bool:
        return self.spelling.order != NUMBERS.order


class UnreadableDate(Exception):
    def __init__(self, text: str, problem: str, ambiguous: bool = False) -> None:
        self.text, self.problem, self.ambiguous = text, problem, ambiguous


def read_dates(texts: Sequence[str], known: Spelling) -> Times:
    """Of distinct texts. Times with a zone count by its standard time, which has no repeated hour."""
    stamps = pd.Series(texts, dtype=object).str.casefold().str.extract(_STAMP).astype(object)
    codes, written = pd.factorize(stamps["day"].fillna("?") + stamps["year"].fillna(""))
    days, clock = pd.Series([_tokens(day) for day in written], dtype=object), _time_of_day(stamps)
    readings = [replace(reading, values=reading.values[codes] + clock) for reading in _readings(days, known)]
    whole = [reading for reading in readings if not np.isnan(reading.values).any()]
    if not whole:
        unread = min((np.isnan(reading.values) for reading in readings), key=np.count_nonzero)
        raise UnreadableDate(texts[int(unread.argmax())], "cannot be read as the others are")
    if same := [reading for reading in whole if reading.spelling.order == known.order]:
        return same[0]
    best = _most_even(whole, texts)
    for form in _YEARLESS:
        seconds = _parsed(days + " 2000", f"{form} %Y")[codes] + clock
        if not np.isnan(seconds).any() and len(days) > len(MONTHS) and coverage(seconds) >= coverage(best.values):
            raise UnreadableDate(texts[0], "seems to have no year")
    return best


def _most_even(readings: list[Times], texts: Sequence[str]) -> Times:
    """It must clearly beat each reading that gives other times."""
    best, *rivals = sorted(readings, key=lambda reading: (-coverage(reading.values), bool(reading.spelling.century)))
    for rival in rivals:
        if rival.spelling.century and not best.spelling.century:  # 011990 is January 1990 rather than its 19th day
            continue
        if (differs := rival.values != best.values).any() and not _covers_more(best.values, rival.values):
            problem = "could have its day, month and year in another order, and no other row settles it"
            raise UnreadableDate(texts[int(differs.argmax())], problem, ambiguous=True)
    return best


def coverage(times: np.ndarray) -> float:
    """The share of steps from the first time to the last that are present."""
    intervals = np.diff(np.unique(times))
    if not len(intervals):
        return 1.0
    step = np.quantile(intervals, 0.25, method="lower")
    return len(intervals) / float(np.maximum(np.round(intervals / step), 1).sum())


def _covers_more(best: np.ndarray, rival: np.ndarray) -> bool:
    own, other = coverage(best), coverage(rival)
    return own > other if own == 1 else own >= max(0.5, _CLEARLY_MORE * other)


def _tokens(day: str) -> str:
    """`Tuesday, 3rd March 2020` as `3 mar 2020`, and `1990Q2` as `1990 apr`."""
    day = re.sub(r"^(\d{8})t(\d{4,6})z?$", r"\1\2", day)
    text = " ".join(re.findall(r"[0-9]+|[a-z]+", _IDLE_WORDS.sub(" ", day))) if day else "1970 1 1"
    return _PART_OF_YEAR.sub(_first_month, _MONTH.sub(r"\1", text))


def _first_month(part: re.Match[str]) -> str:
    month = (int(part[2] or part[3]) - 1) * (3 if "q" in part[0] else 6)
    return MONTHS[month] if month < len(MONTHS) else part[0]


def _readings(days: pd.Series, known: Spelling) -> Iterator[Times]:
    """By every format that reads one of the first few days."""
    packed, found = bool(days.str.isdigit().all()), False
    for order, forms in (_PACKED if packed else _FORMATS).items():
        for form in forms:
            if np.isnan(_parsed(days[:5], form)).all():
                continue
            seconds, century = _parsed(days, form), None
            if "%y" in form:
                seconds, century = _in_century(seconds, known.century)
            if packed:
                fits = days.str.len().to_numpy() == len(date(2000, 1, 1).strftime(form))
                years = 1970 + seconds / YEAR
                seconds[~fits | (years < _PACKED_YEARS[0]) | (years > _PACKED_YEARS[1])] = np.nan
            found |= not np.isnan(seconds).any()
            yield Times(seconds, Spelling(order, century))
    if not found or known.order == "week":  # 2020-05 is a month unless another row has 2020-13
        yield Times(_weeks(days), Spelling("week"))


def _parsed(days: pd.Series, form: str) -> np.ndarray:
    return to_seconds(pd.to_datetime(days, format=form, errors="coerce"))


def _in_century(seconds: np.ndarray, century: int | None) -> tuple[np.ndarray, int]:
    """Years of two digits follow one another, as from 59 to 83. The century begins amid the years that are unused."""
    dates = pd.Series(pd.to_datetime(seconds, unit="s"))
    if century is None:
        years = np.unique(dates.dt.year.dropna())
        unused = np.diff(years, append=years[0] + 100)
        last = int(years[unused.argmax()])
        century = min(last + int(unused.max() + 1) // 2, max(last, _LAST_SHORT_YEAR) + 1) - 100
    shifts = (dates.dt.year - century) // 100
    for shift in shifts.dropna().unique():
        dates[shifts == shift] -= pd.DateOffset(years=100 * int(shift))
    return to_seconds(dates), century


def _weeks(days: pd.Series) -> np.ndarray:
    """Counted on from the first year. Calendars differ on which years have 53 weeks, so the table itself says."""
    parts = days.str.extract(_WEEK).astype(float)
    year, week = parts[0].fillna(parts[3]), parts[1].fillna(parts[2])
    year = year.where(year.isin(YEARS) & (week <= 53))
    if year.isna().all():
        return year.to_numpy()
    first, last = int(year.min()), int(year.max())
    # Where weeks count from 0, that is the end of the last week of the year before, and a step of its own.
    own = week.groupby(year).agg(["min", "max"]).reindex(range(first, last + 1))
    start, end = own["min"].fillna(1).clip(upper=1), own["max"].fillna(52).clip(lower=52)
    before = (end - start + 1).cumsum() - end - 1
    monday = (date.fromisocalendar(first, 1, 1) - date(1970, 1, 1)).days
    return ((monday + 7 * (year.map(before) + week)) * DAY).to_numpy(float)


def _time_of_day(stamps: pd.DataFrame) -> np.ndarray:
    hour, minute, second, hours, minutes = (
        stamps[name].astype(float).fillna(0).to_numpy() for name in ("hour", "minute", "second", "hours", "minutes")
    )
    valid = (hour <= 24) & (minute < 60) & (second < 61)
    hour = np.where(stamps["half"].isna(), hour, hour % 12 + 12 * (stamps["half"] == "pm"))
    summer = stamps["zone"].isin([zone for zone in stamps["zone"].dropna().unique() if _SUMMER_ZONE.match(zone)])
    ahead = np.where(stamps["sign"].isna(), summer, np.where(stamps["sign"] == "-", -1, 1) * (hours + minutes / 60))
    standard = ahead.min() if stamps["sign"].notna().any() else 0
    return np.where(valid, (hour - ahead + standard) * 3600 + minute * 60 + second, np.nan)


def to_seconds(dates: pd.Series) -> np.ndarray:
    """Since 1970. Dates with a zone count by the zone's standard time."""
    if dates.dt.tz is not None:
        local, utc = dates.dt.tz_localize(None), dates.dt.tz_convert("UTC").dt.tz_localize(None)
        dates = local if local.dt.time.nunique() == 1 else utc + (local - utc).min()
    return (dates.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def repeated_times(series: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The rows whose time came before in their series."""
    return pd.DataFrame({"series": series, "time": times}).duplicated().to_numpy()


def in_standard_time(seconds: np.ndarray, series: np.ndarray, zone: str | None) -> tuple[np.ndarray, str | None]:
    """Also gives the zone whose change of clocks explains every repeat. The first of two equal times is summer's."""
    repeated = repeated_times(series, seconds)
    if zone is None and not repeated.any():
        return seconds, None
    local = pd.DatetimeIndex(np.round(seconds * 1e6).astype("datetime64[us]"))
    for name in [zone] if zone else _ZONES:
        zoned = local.tz_localize(name, ambiguous=~repeated, nonexistent="NaT")
        if not zoned.hasnans and local[repeated].tz_localize(name, ambiguous="NaT").isna().all():
            winter = min(pd.Timestamp(2020, month, 1, tz=name).utcoffset().total_seconds() for month in (1, 7))  # type: ignore[union-attr]
            return to_seconds(pd.Series(zoned.tz_convert("UTC").tz_localize(None))) + winter, name
    return seconds, None
