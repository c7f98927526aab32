"""Whether a column is a number, a category or of no use, and a category's levels."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import (
    Cells,
    as_number,
    as_reading,
    could_be_number,
    has_fractions,
    holds_plain_numbers,
    is_gap_word,
    is_long_integer,
    plain_numbers,
    side_of,
)
from causalvae._data.columns.gap_codes import gap_codes
from causalvae._data.columns.words import is_named_as_id
from causalvae._data.read.source import is_unnamed
from causalvae._data.table import Column
from causalvae._errors import InputError, counted

MOST_LEVELS = 50
RARE_BELOW = 5  # rows; less in a table of under 100 rows, where five is a fair share
Kind = Literal["number", "category"]
FEWEST_VALUES = 5
_LARGEST = 1e150  # its square still fits a float
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|uuid)$|^(?i:id)[\W_]|[a-z](Id|ID)$")
_COUNTER_NAME = re.compile(r"(?i)index|level_0|row|no\.?|nr\.?|#")
_WITH_UNIT = re.compile(r"[+-]?\d[\d.,]* ?[^\d\s]{1,8}")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.] ?\d\d?[-/.] ?\d\d?\.?|\d{4}-(0\d|1[012])|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
    rf"|{_MONTH}[-' ]+\d{{2,4}}|\d{{4}}[-: ]?([qmw]\d\d?|{_MONTH})|q[1-4][-/ ]\d{{4}}|\d\d?/\d{{4}}|\d{{4}}/\d\d"
)
_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)? ?([a-z]{1,4}|[+-]\d\d:?\d\d)?"
_DATE = re.compile(rf"({_DAY})([t, ]+{_TIME})?|{_TIME}", re.IGNORECASE)


def _rare_levels(counts: np.ndarray) -> np.ndarray:
    """Which levels to pool. A single rare level has nothing to be pooled with."""
    enough = np.clip(counts.sum() // 20, 2, RARE_BELOW)
    if len(counts) > MOST_LEVELS:
        enough = max(enough, np.sort(counts)[-MOST_LEVELS] + 1)
    rare = counts < enough
    return rare if rare.sum() > 1 else np.zeros_like(rare)


def category(name: str, cells: Cells, ordered: bool = False) -> tuple[Column, np.ndarray]:
    """The column and its codes. Ordered levels keep their order, and are pooled only if they are too many."""
    ordered = ordered and len(cells.texts) <= MOST_LEVELS
    rare = np.zeros(len(cells.texts), dtype=bool) if ordered else _rare_levels(cells.counts())
    pooled = sorted((text for text, is_rare in zip(cells.texts, rare, strict=True) if is_rare), key=_natural)
    levels = [text for text, is_rare in zip(cells.texts, rare, strict=True) if not is_rare]
    if not ordered:
        levels.sort(key=_natural)
    code_of = {level: code for code, level in enumerate(levels)}
    codes = cells.per_row([code_of.get(text, len(levels)) for text in cells.texts])
    if pooled:
        levels.append(unused_label("rare", code_of))
    return Column(name, "category", tuple(levels), ordered, tuple(pooled)), codes


def unused_label(word: str, taken: Collection[str]) -> str:
    """The word in as many brackets as set it apart."""
    return unused_label(label, taken) if (label := f"({word})") in taken else label


def _natural(text: str) -> tuple[bool, float, str]:
    number = as_number(text)
    return number is None, number or 0, text


@dataclass(frozen=True)
class LeftOut:
    reason: str  # completes "Left out 'a' and 'b': …"


CONSTANT = LeftOut("constant")
_SPARSE = LeftOut(f"empty, or with fewer than {FEWEST_VALUES} values")
_INDEX = LeftOut("a saved index")
_ID = LeftOut("an ID or a row counter (--continuous keeps it as a number)")
_DATES = LeftOut("dates or times (to use them, turn them into numbers, such as days since the start)")
_UNITS = LeftOut("numbers with units (to use them, keep only the number in each cell)")
_TEXT = LeftOut(f"an ID or free text, since most values are rare or outside the {MOST_LEVELS} commonest")

Typed = tuple[Column, np.ndarray] | LeftOut
Place = Callable[[str, int], str]  # a column's name and a row's position, to where the user finds that cell


def typed_column(name: str, column: pd.Series, asked: Kind | None, missing: Collection[str], place: Place) -> Typed:
    if column.dtype.kind == "c":
        raise InputError(f"Column {name!r} holds complex numbers. Split it into two columns, or pass --ignore.")
    if asked != "number" and _holds_long_integers(column, missing):
        typed = _from_words(name, _without_gap_words(column, missing), asked, ordered=False)
        return _ID if typed is _TEXT else typed
    if holds_plain_numbers(column):
        return _from_numbers(name, plain_numbers(column, missing), asked, place)
    if column.dtype.kind == "b" and asked == "number":
        return _from_numbers(name, plain_numbers(column), asked, place)
    if column.dtype.kind == "M" and asked is None:
        return _DATES
    return _from_texts(name, column, asked, missing, place)


def _from_texts(name: str, column: pd.Series, asked: Kind | None, missing: Collection[str], place: Place) -> Typed:
    cells = Cells.of(column, missing)
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if asked == "category" and not is_categorical and not any(map(_is_word, cells.texts)):  # 1.1 and 1.10 are two
        return _from_words(name, _without_gap_words(column, missing), asked, ordered=False)
    could_be_numbers = asked == "number" or not (asked or is_categorical)
    if could_be_numbers and (found := _from_written_numbers(name, cells, asked, place)):
        return found
    return _from_words(name, cells, asked, bool(is_categorical and column.cat.ordered))


def _is_word(text: str) -> bool:
    return as_number(text) is None and not is_gap_word(text)


def _from_written_numbers(name: str, cells: Cells, asked: Kind | None, place: Place) -> Typed | None:
    """None for a column of words."""
    numbers = [as_number(text) for text in cells.texts]
    is_word = np.array([n is None and not is_gap_word(t) for n, t in zip(numbers, cells.texts, strict=True)], bool)
    if not is_word.any():
        return _from_numbers(name, cells.per_row(numbers), asked, place)
    if asked is None and is_named_as_id(name) and all(n is None or n.is_integer() for n in numbers):  # 207 and 207a
        return None
    if asked is None and not _words_are_slips(cells.counts(), numbers, is_word):
        return None
    least = min((number for number in numbers if number is not None), default=None)
    readings = [as_reading(text, least) for text in cells.texts]
    if (is_word := is_word & np.array([reading is None for reading in readings])).any():
        raise _not_a_number(name, cells, is_word, place)
    typed = _from_numbers(name, cells.per_row(readings), asked, place, censored=True)
    if isinstance(typed, tuple) and any(side_of(text) and as_reading(text, None) is None for text in cells.texts):
        return replace(typed[0], floor=least), typed[1]
    return typed


def _holds_long_integers(column: pd.Series, missing: Collection[str]) -> bool:
    if column.dtype.kind not in "iuO" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    first = column.array[~pd.isna(column.array)][:100]
    if not any(map(is_long_integer, map(str, first.tolist()))):  # nearly every column ends here
        return False
    return all(map(is_long_integer, _without_gap_words(column, missing).texts))


def _without_gap_words(column: pd.Series, missing: Collection[str]) -> Cells:
    return Cells.of(column, {*missing, *filter(is_gap_word, Cells.of(column).texts)})


def only_value(column: pd.Series, missing: Collection[str]) -> str:
    """Of a constant column."""
    return (_without_gap_words(column, missing).texts or Cells.of(column, missing).texts)[0]


def _words_are_slips(counts: np.ndarray, values: list[float | None], is_word: np.ndarray) -> bool:
    """Tell a number column with typos or remarks from a category such as 1, 2, "3+" and from IDs such as 17, "A4"."""
    if sum(value is not None and not value.is_integer() for value in values) > 10:
        return True
    is_number = np.array([value is not None for value in values])
    numbers, words = counts[is_number].sum(), counts[is_word].sum()
    many_numbers_few_words = is_number.sum() > 10 and is_word.sum() <= min(20, is_number.sum() / 3)
    return bool(many_numbers_few_words or words <= numbers / 20 or words <= 2 < numbers)


def _not_a_number(name: str, cells: Cells, is_word: np.ndarray, place: Place) -> InputError:
    word = cells.texts[int(np.argmax(is_word))]
    row, others = cells.first_row(word), cells.counts()[is_word].sum() - 1
    more = f" (and {counted(others, 'more cell')} like it)" if others else ""
    remedies = (
        f"Correct it, pass --missing {f'{name}={word}'!r} if it means a gap, or --categorical or --ignore {name!r}."
    )
    if could_be_number(word) and "," in word:
        remedies += " If the comma is the decimal mark, pass --decimal ,"
    elif row == 0:
        remedies += " If that row belongs to the header, delete it or pass --skip-rows."
    return InputError(f"Column {name!r} holds numbers, but {place(name, row)} has {word!r}{more}. {remedies}")


def check_finite(name: str, numbers: np.ndarray, place: Place) -> None:
    if (huge := np.abs(numbers) > _LARGEST).any():
        row = int(np.argmax(huge))
        what = "infinity" if np.isinf(numbers[row]) else "a number too large to compute with"
        raise InputError(
            f"Column {name!r} has {what} ({numbers[row]}) in {place(name, row)}. Correct it, or pass "
            f"--missing {f'{name}={numbers[row]}'!r} if it means a gap."
        )


def _from_numbers(name: str, numbers: np.ndarray, asked: Kind | None, place: Place, censored: bool = False) -> Typed:
    check_finite(name, numbers, place)
    if asked is None and not censored and (codes := gap_codes(numbers)):
        typed = _from_numbers(name, np.where(np.isin(numbers, codes), np.nan, numbers), asked, place)
        if isinstance(typed, LeftOut):
            return typed
        return replace(typed[0], gap_codes=tuple(sorted({*codes, *typed[0].gap_codes}))), typed[1]
    seen = numbers[~np.isnan(numbers)]
    if len(seen) < FEWEST_VALUES:
        return _SPARSE
    low, high = seen.min(), seen.max()
    if high - low <= 4 * np.spacing(abs(high)):  # 0.3 and 0.1 + 0.2 are one value
        return CONSTANT
    if censored:
        return Column(name), numbers
    if asked == "category" or (asked is None and ((seen == low) | (seen == high)).all()):
        return _from_words(name, Cells.of(pd.Series(numbers)), "category", ordered=False)
    if asked is None and not has_fractions(seen) and (reason := _label_in_numbers(name, np.unique(seen), len(seen))):
        return reason
    return Column(name), numbers


def _label_in_numbers(name: str, distinct: np.ndarray, rows: int) -> LeftOut | None:
    """Whole numbers that only label the rows."""
    if is_unnamed(name) and name.startswith("Unnamed: 0"):
        return _INDEX
    if len(distinct) == rows and (distinct[-1] - distinct[0] == rows - 1 or _COUNTER_NAME.fullmatch(name)):
        return _ID
    if len(distinct) == rows and max(1e9, distinct[-1] / 10) <= distinct[0]:  # ten digits or more, in every row
        return _ID
    if _ID_NAME.search(name) and len(distinct) > min(20, rows - 1):
        return _ID
    return _DATES if _are_packed_dates(distinct) else None


def holds_dates(column: pd.Series) -> bool:
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return True
    if holds_plain_numbers(column):
        return _are_packed_dates(np.unique(column.dropna().head(100)))
    return _are_dates(Cells.of(column.dropna().head(100)).texts)


def _are_dates(texts: Collection[str]) -> bool:
    return 2 * sum(_DATE.fullmatch(text) is not None for text in texts) > len(texts)


def _are_packed_dates(distinct: np.ndarray) -> bool:
    if not (len(distinct) and distinct.dtype.kind != "m" and 1900_00_00 < distinct[0] <= distinct[-1] < 2100_00_00):
        return False
    month, day = distinct // 100 % 100, distinct % 100
    return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())


def _from_words(name: str, cells: Cells, asked: Kind | None, ordered: bool) -> Typed:
    counts = cells.counts()
    if counts.sum() < FEWEST_VALUES:
        return _SPARSE
    if len(counts) == 1:
        return CONSTANT
    rare = _rare_levels(counts)
    if asked is None and not (ordered and len(counts) <= MOST_LEVELS):
        if _are_dates(cells.texts):
            return _DATES
        if 2 * counts[rare].sum() > counts.sum():
            if all(_WITH_UNIT.fullmatch(text) or is_gap_word(text) for text in cells.texts):
                return _UNITS
            return _INDEX if is_unnamed(name) else _TEXT
    elif rare.all() and not ordered:
        raise InputError(
            f"Column {name!r} cannot be a category: none of its {len(counts):,} values is common enough. "
            "Group them, or drop --categorical."
        )
    return category(name, cells, ordered)
