"""Each row's time, from one column or several: numbers, labels such as `visit 3`, or dates."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import Cells, as_number, check_filled, holds_plain_numbers, plain_numbers
from causalvae._data.time.dates import (
    MONTHS,
    NUMBERS,
    YEARS,
    Spelling,
    Times,
    UnreadableDate,
    coverage,
    read_dates,
    to_seconds,
)
from causalvae._errors import InputError, listed

Place = Callable[[int], str]  # a row's position, to where the user finds it

_LABEL = re.compile(r"(\D*?)([-−–+]?)(\d+(?:\.\d+)?)(\D*)")  # "visit 3", "Day -6" or "12 h"
_COUNTDOWN = re.compile(r"[a-z]|day", re.IGNORECASE)  # T-3 may be three steps before T, or the third step
_BACKWARDS = re.compile(r"\b(before|ago|prior|earlier|left|remaining|bce?|bp)\b", re.IGNORECASE)
_FISCAL_YEAR = re.compile(r"(?:fy ?)?(\d{4}) ?[-–/] ?(?:\d\d)?(\d\d)", re.IGNORECASE)
_PARTS_OF_YEAR = {"quarter": "q", "qtr": "q", "q": "q", "month": "", "mon": "", "week": "w", "wk": "w"}
_UNKNOWN = Spelling()


def part_of_year_beside(frame: pd.DataFrame, name: str) -> str | None:
    """If this column holds years, the column that holds their quarters, months or weeks."""
    others = (other for other in frame.columns if other != name and other.casefold() in _PARTS_OF_YEAR)
    return next(others, None) if _holds_years(frame[name]) else None


def read_times(frame: pd.DataFrame, names: Sequence[str], place: Place, known: Spelling = _UNKNOWN) -> Times:
    for name in names:
        empty = frame[name].isna().to_numpy() | frame[name].eq("").to_numpy(bool, na_value=True)
        check_filled(empty, f"The time {name!r}", "time", place)
    column = frame[names[0]] if len(names) == 1 else _joined(frame, names)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return Times(to_seconds(column), _UNKNOWN)
    if holds_plain_numbers(column):
        return _from_numbers(plain_numbers(column), place, known)
    cells = Cells.of(column)
    try:
        return _from_text(cells, place, known)
    except UnreadableDate as error:
        if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
            return Times(column.cat.codes.to_numpy(float))
        raise _refusal(error, place(cells.first_row(error.text))) from None


def _refusal(error: UnreadableDate, where: str) -> InputError:
    return InputError(
        f"The time {error.text!r}, in {where}, {error.problem}. Correct it, or write the times as numbers, as "
        "2024-03-31 or as 2024-03-31 14:00."
    )


def _from_text(cells: Cells, place: Place, known: Spelling) -> Times:
    if None not in (numbers := [as_number(text) for text in cells.texts]):
        return _from_numbers(cells.per_row(numbers), place, known)
    if known.order in (None, NUMBERS.order) and (years := _fiscal_years(cells.texts)):
        return Times(cells.per_row(years))
    try:
        reading = read_dates(cells.texts, known)
    except UnreadableDate:
        if steps := _labelled_steps(cells.texts):
            return Times(cells.per_row(steps))
        raise
    return Times(cells.per_row(reading.values), reading.spelling)


def _fiscal_years(texts: Sequence[str]) -> list[int] | None:
    """The first year of each, if all are such as 2015-16."""
    found = [match for match in map(_FISCAL_YEAR.fullmatch, texts) if match]
    years = [int(match[1]) for match in found if (int(match[1]) + 1) % 100 == int(match[2])]
    return years if len(years) == len(texts) else None


def _labelled_steps(texts: Sequence[str]) -> list[float] | None:
    """The numbers in labels that are otherwise the same."""
    labels = [match for match in map(_LABEL.fullmatch, texts) if match]
    stems = {(label[1].strip().casefold(), label[4].strip().casefold().removesuffix("s")) for label in labels}
    if len(labels) < len(texts) or len(stems) > 1:
        return None
    hyphenated = all(label[2] == "-" and label[1][-1:].isalpha() for label in labels)
    if hyphenated and _COUNTDOWN.fullmatch(labels[0][1]):
        raise UnreadableDate(texts[0], "may count up or down, since its dash could be a minus sign")
    steps = [float(label[3]) * (1 if hyphenated or label[2] in ("", "+") else -1) for label in labels]
    return [-abs(step) for step in steps] if _BACKWARDS.search(texts[0].replace("_", " ")) else steps


def _from_numbers(numbers: np.ndarray, place: Place, known: Spelling) -> Times:
    """Numbers such as 20240331 or 3.2024 are dates, unless they have more even steps as they stand."""
    if np.isinf(numbers).any():
        raise InputError(f"The time in {place(int(np.isinf(numbers).argmax()))} is infinite. Correct it.")
    distinct, position = np.unique(numbers, return_inverse=True)
    if known.order == NUMBERS.order or not (texts := _as_dates(distinct)):
        return Times(numbers)
    try:
        reading = read_dates(texts, known)
    except UnreadableDate as error:
        if error.ambiguous and coverage(distinct) < 1:
            raise _refusal(error, place(int((position == texts.index(error.text)).argmax()))) from None
        return Times(numbers)
    is_counter = coverage(distinct) == 1 and len(texts[0]) < len("20240331")
    if known.order is None and (is_counter or coverage(reading.values) < coverage(distinct)):
        return Times(numbers)
    return Times(reading.values[position], reading.spelling)


def _as_dates(numbers: np.ndarray) -> list[str]:
    """As they were written if they are dates, with the zeros that a number drops. Empty if they cannot be."""
    whole, fraction = np.divmod(numbers, 1)
    if not fraction.any():
        digits = len(f"{numbers[-1]:.0f}")
        return [f"{number:0{digits + digits % 2}.0f}" for number in numbers] if numbers[0] >= 10_000 else []
    if np.isin(whole, YEARS).all() and np.isin(np.round(fraction, 6), np.arange(1, 5) / 10).all():
        return [f"{number:.1f}".replace(".", "q") for number in numbers]
    decimals = 2 if np.isin(whole, YEARS).all() else 4  # 2001.01, or 01.2001
    is_exact = np.allclose(numbers, np.round(numbers, decimals), rtol=0, atol=1e-9)
    could_be_months = is_exact and (fraction.max() < 0.125 if decimals == 2 else 0 < whole[0] <= whole[-1] <= 12)
    return [f"{number:.{decimals}f}" for number in numbers] if could_be_months else []


def _holds_years(column: pd.Series) -> bool:
    return column.dtype.kind != "M" and bool(pd.to_numeric(column, errors="coerce").isin(YEARS).all())


def _joined(frame: pd.DataFrame, names: Sequence[str]) -> pd.Series:
    """A year with its quarter, week or month, then any day and hour; or a date with its time of day."""
    years = [name for name in names if _holds_years(frame[name])][:1]
    names = [*years, *(name for name in names if name not in years)]
    first, second, *rest = (
        pd.Series(np.array(cells.texts, object)[cells.codes]) for cells in (Cells.of(frame[name]) for name in names)
    )
    if not years:
        if rest:
            raise InputError(f"--time takes the year first, then the month and the day, not {listed(names)}.")
        return first.str.removesuffix(" 00:00:00") + " " + _as_clock(second)
    if len(rest) > 2:
        raise InputError(f"--time takes a year, month, day and hour at most, not {listed(names)}. Join them into one.")
    if rest:
        days = first + "-" + second + "-" + rest[0]
        return days + " " + _as_clock(rest[1]) if rest[1:] else days
    numbers = pd.to_numeric(second, errors="coerce")
    if numbers.max() > 53:  # days of the year
        return pd.to_datetime(first, format="%Y") + pd.to_timedelta(numbers - 1, unit="D")
    by_range = "q" if numbers.max() <= 4 else "w" if numbers.max() > len(MONTHS) else ""
    mark = _PARTS_OF_YEAR.get(names[1].casefold(), by_range)
    return first + "-" + second.mask(numbers.notna(), mark + second) + ("" if mark or numbers.hasnans else "-01")


def _as_clock(hours: pd.Series) -> pd.Series:
    return hours.where(hours.str.contains(":"), hours + ":00")
