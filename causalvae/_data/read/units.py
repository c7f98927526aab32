"""A row of units under the header, and the numbers that a spreadsheet stores for dates."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import could_be_number, has_fractions, is_gap_word

_SYMBOL = (
    r"[pnuµμmcdhkMG]?(m|g|s|[lL]|mol|M|Pa|W|Wh|V|A|J|Hz|N|K|S|bar|cal|t|U|IU|Eq|B|Bq|Gy)"
    r"|(?i:mmHg|bpm|rpm|pp[mb]v?|psi|dBA?|ha|ft|in|lbs?|oz|mph|kph|NTU|PSU|deg ?[CF]?|degrees?|sec|seconds?"
    r"|mins?|minutes?|hr?s?|hours?|d|days?|weeks?|months?|y|yrs?|years?"
    r"|percent|pct|counts?|points?|units?|USD|EUR|GBP|CHF|JPY)"
    r"|[%‰$€£¥₩]|[°º] ?[CF]?"
)
_POWER = rf"({_SYMBOL})(\^?[-⁻]?[1-3¹²³])?"
_UNIT = re.compile(rf"\[.*\]|\(.*\)|.+(/| per ).+|(in )?([\d,.^*]+ ?)?{_POWER}([ ·*.]{_POWER})*\.?")
_ROWS_SEEN = 12
_LONGEST_UNIT = 20
_DATE_NAME = re.compile(r"(?<![a-z])(dates?|datetime|timestamp|datum|fecha|dob)(?![a-z])")
_SERIALS = 25_569, 62_094  # 1970 to 2070
_FEWEST_MONTHS = 4  # four numbers all fall on the first or last of a month by chance once in 400,000 times


def words_above_numbers(row: Sequence[str], below: Sequence[Sequence[str]]) -> list[str]:
    """The words that a row has in the columns of numbers, unless it has a number there too, and so is data."""
    words = []
    for at, cell in enumerate(map(str.strip, row)):
        column = [other[at] for other in below[:_ROWS_SEEN] if at < len(other) and other[at].strip()]
        if not cell or is_gap_word(cell) or 2 * sum(map(could_be_number, column)) <= len(column):
            continue
        if not could_be_number(cell.lstrip("<>≤≥= ")):
            words.append(cell)
        elif cell.strip("()") not in ("1", "1000"):  # a ratio's unit is 1
            return []
    return words


def is_row_of_units(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    words = words_above_numbers(row, below)
    return 2 * sum(len(word) <= _LONGEST_UNIT and bool(_UNIT.fullmatch(word)) for word in words) >= max(len(words), 1)


def unit_in(cell: str) -> str | None:
    unit = re.sub(r"^\[(.*)\]$|^\((.*)\)$", r"\1\2", cell.strip()).strip()
    return None if unit in ("", "1") or is_gap_word(unit) else unit


def serial_dates(frame: pd.DataFrame, exempt: Collection[str]) -> dict[str, pd.Series]:
    """As dates, each column that counts days as Excel does and is named as a date or holds one day of each month."""
    numbers, found = frame.select_dtypes("number", exclude="timedelta"), {}
    days = numbers.to_numpy(dtype=float)
    low, high = np.fmin.reduce(days, initial=np.nan), np.fmax.reduce(days, initial=np.nan)
    for name in numbers.columns[(low >= _SERIALS[0]) & (high <= _SERIALS[1])]:
        dates = pd.to_timedelta((frame[name] * 86_400).round(), unit="s") + pd.Timestamp("1899-12-30")
        seen = dates.dropna().drop_duplicates().dt
        is_monthly = len(seen.day) >= _FEWEST_MONTHS and (seen.is_month_start.all() or seen.is_month_end.all())
        is_named = _DATE_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
        if name not in exempt and (is_named or (is_monthly and not has_fractions(frame[name].to_numpy()))):
            found[name] = dates
    return found
