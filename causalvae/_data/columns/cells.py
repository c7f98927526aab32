"""What the cells of one column hold: words, gaps, or numbers as people write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from numbers import Integral, Real

import numpy as np
import pandas as pd

from causalvae._errors import InputError, counted, matching, select, splits

NUMERIC = "iufm"  # the kinds of dtype that hold numbers or durations
_MOST_VOTES = 10_000  # on the decimal mark: a hundred columns of the rows that are sampled, and a tenth of a second
_SPACES = " '’\u00a0\u202f\u2009"
_LEDGER_MINUS = re.compile(r"^\((.+)\)$|^(.+)-$")  # (1.5) and 1.5-
_UNIT = re.compile(r"\s*[%$€£¥₩]\s*")
# Gaps among numbers, levels among words.
GAP_WORDS = frozenset(
    {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "\\n", ".", "?", "*", "-", "--", "–", "—"}
)
_NUMBER = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)", re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]*)?")
_PLAIN_POINT = re.compile(r"-?[0-9]+\.([0-9]{1,2}|[0-9]{4,})")  # three digits could be thousands

_BOUND = re.compile(r"(<=?|≤|less than|>=?|≥|greater than)\s*(.+)", re.IGNORECASE)
_UNDETECTED = re.compile(
    r"(< ?|below |b)(l?lo[dq]|[mi]?dl|lq|rl)|(not|non|un)[ -]?detect(ed|able)?|below (the )?(detection )?limit.*",
    re.IGNORECASE,
)


def _notation(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[1-9][0-9]{{0,2}}([{thousands}{_SPACES}][0-9]{{3}})+|[0-9]+"
    return re.compile(rf"[+-]?(({whole})([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][+-]?[0-9]+)?")


_THOUSANDS = {".": ",", ",": "."}
_NOTATION = {decimal: _notation(decimal, thousands) for decimal, thousands in _THOUSANDS.items()}


def _bare(text: str) -> str:
    return _LEDGER_MINUS.sub(r"-\1\2", _UNIT.sub("", text.strip().replace("−", "-"), count=1))


def could_be_number(text: str) -> bool:
    if _PLAIN_NUMBER.fullmatch(text):  # most cells of most files
        return True
    bare = _bare(text)
    return any(notation.fullmatch(bare) for notation in _NOTATION.values())


def settled_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark, if any cell can be read with only one of the two."""
    votes = Counter(islice((marks for marks in map(_possible_marks, cells) if len(marks) == 1), _MOST_VOTES))
    return None if not votes else "," if votes[","] > votes["."] else "."


def _possible_marks(text: str) -> str:
    if "," not in text and "." not in text:
        return ""
    if _PLAIN_POINT.fullmatch(text):  # most cells of most files
        return "."
    bare = _bare(text)
    return "".join(mark for mark, notation in _NOTATION.items() if notation.fullmatch(bare))


def decimal_mark(cells: Iterable[str], origin: str, doubted: str = ",.") -> str:
    """The mark that the cells settle. `1,234` and `1.234` settle nothing, and only such cells are an error."""
    cells = list(cells)
    if mark := settled_mark(cells):
        return mark
    for mark, word in ((",", "comma"), (".", "point")):
        if mark in doubted and (text := next((text for text in cells if mark in text and _possible_marks(text)), None)):
            raise InputError(
                f"In {origin}, {text!r} could have a decimal {word} or a thousands mark. "
                f"Pass --decimal {mark} for the first or --decimal {_THOUSANDS[mark]} for the second."
            )
    return "."


def in_plain_notation(column: pd.Series, decimal: str) -> pd.Series:
    """Rewrite the numbers in a text column as Python writes them. A column of words is returned as it is."""
    cells = column.dropna().unique().tolist()
    texts = [text for text in cells if isinstance(text, str)]
    numbers = sum(isinstance(cell, int | float) for cell in cells)  # a workbook has them beside text
    if not (plain := _respelled(texts, decimal)):
        return column
    others = [text.strip() for text in texts if text not in plain and not is_gap_word(text.strip())]
    units = {unit.group().strip() for text in plain if (unit := _UNIT.search(text))}
    # 1.5 beside 1.234 shows that the dot is no thousands mark in this column.
    has_decimal_dots = decimal == "," and any("." in text and as_number(text) is not None for text in others)
    only_in_brackets = not numbers and all(text.startswith("(") or text.endswith("-") for text in plain)  # (1), (2)
    if len(plain) + numbers <= len(others) or only_in_brackets or len(units) > 1 or has_decimal_dots:
        return column
    return column.map(lambda cell: plain.get(cell, cell))


def _respelled(texts: list[str], decimal: str) -> dict[str, str]:
    """Each text that is a number, or a bound such as `<0,5` among numbers, in plain notation."""
    notation, marks = _NOTATION[decimal], str.maketrans(decimal, ".", _THOUSANDS[decimal] + _SPACES)
    plain = {text: _bare(text).translate(marks) for text in texts if notation.fullmatch(_bare(text))}
    for text in texts if plain else ():
        if (bound := _BOUND.fullmatch(text.strip())) and notation.fullmatch(limit := _bare(bound[2])):
            plain[text] = text if decimal == "." and "," not in text else bound[1] + limit.translate(marks)
    return plain


class Labelled(str):
    """A value label of Stata or SPSS. It remembers its code, by which --missing may name it."""

    code: object

    def __new__(cls, label: str, code: object = None) -> "Labelled":
        self = super().__new__(cls, label)
        self.code = code
        return self


def _missing_numbers(missing: Collection[str]) -> set[float]:
    """Each code in single precision too, as Stata keeps 99.9."""
    codes = {number for number in map(as_number, missing) if number is not None}
    return codes | {float(np.float32(code)) for code in codes if not code.is_integer() and abs(code) < 1e38}


@dataclass(frozen=True, eq=False)
class Cells:
    """A column as its distinct texts, so that each is examined once."""

    codes: np.ndarray  # a position in `texts` for each row; −1 is a gap
    texts: tuple[str, ...]

    @classmethod
    def of(cls, column: pd.Series, missing: Collection[str] = ()) -> "Cells":
        try:
            codes, distinct = pd.factorize(column, sort=isinstance(column.dtype, pd.CategoricalDtype))
        except TypeError:  # cells that hold lists
            codes, distinct = pd.factorize(column.map(str, na_action="ignore"))
        missing_numbers = _missing_numbers(missing)

        def is_missing(value: object) -> bool:
            spellings = as_text(value), as_text(getattr(value, "code", value))
            return any(text in missing or as_number(text) in missing_numbers for text in spellings)

        kept = [None if missing and is_missing(value) else as_text(value) or None for value in distinct.tolist()]
        merged, merged_texts = pd.factorize(np.array(kept, dtype=object))
        return cls(np.append(merged, -1)[codes], tuple(merged_texts))

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.texts) + 1)[1:]

    def per_row(self, of_text: Sequence[float | None] | np.ndarray) -> np.ndarray:
        """Spread one number for each text over the rows. None and gaps give NaN."""
        return np.append(np.array(of_text, dtype=float), np.nan)[self.codes]

    def first_row(self, text: str) -> int:
        return int(np.argmax(self.codes == self.texts.index(text)))


def check_filled(empty: np.ndarray, column: str, noun: str, place: Callable[[int], str]) -> None:
    """For a column that places the rows: their domain, subject or time."""
    if empty.any():
        raise InputError(
            f"{column} is empty in {counted(empty.sum(), 'row')}, first in {place(int(empty.argmax()))}. "
            f"Give each row a {noun}, or delete those rows."
        )


def as_text(value: object) -> str:
    """A cell as a level's name. 3 and 3.0 are both "3", so a gap elsewhere in the column renames nothing."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if isinstance(value, Real) and not isinstance(value, Integral):
        return repr(float(value) + 0.0).removesuffix(".0")
    return str(value)


def as_number(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text) else None


def side_of(text: str) -> int:
    """−1 for a reading below a limit, such as `<0.59` or `<LOD`; +1 for one above; 0 for any other text."""
    if (bound := _BOUND.fullmatch(text)) and as_number(bound[2]) is not None:
        return -1 if bound[1][0] in "<≤lL" else 1
    return -1 if _UNDETECTED.fullmatch(text) else 0


def as_reading(text: str, floor: float | None) -> float | None:
    """A number, or the limit of a reading beyond it. A word for an undetected amount stands for `floor`."""
    if (number := as_number(text)) is not None or not side_of(text):
        return number
    limit = as_number(bound[2]) if (bound := _BOUND.fullmatch(text)) else None
    return floor if limit is None else limit


def censoring_marks(column: pd.Series, missing: Collection[str]) -> np.ndarray | None:
    """`side_of` each cell of a column of numbers, or None if none is marked."""
    if column.dtype.kind != "O":
        return None
    cells = Cells.of(column, missing)
    sides = np.nan_to_num(cells.per_row([side_of(text) for text in cells.texts])).astype(int)
    return sides if sides.any() else None


def is_long_integer(text: str) -> bool:
    """Whether a float, or a spreadsheet, could lose some of its digits."""
    return len(text) > 15 and text.isascii() and text.isdigit()


def is_gap_word(text: str) -> bool:
    return text.casefold() in GAP_WORDS


def has_fractions(values: np.ndarray) -> np.ndarray:
    """For each column, whether any of its numbers is not whole."""
    return (values > np.floor(values)).any(axis=0)


def holds_plain_numbers(column: pd.Series) -> bool:
    return column.dtype.kind in NUMERIC


def plain_numbers(column: pd.Series, missing: Collection[str] = ()) -> np.ndarray:
    """A numeric column as floats, with declared codes as NaN. Durations are in seconds."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    numbers = column.to_numpy(dtype=float, na_value=np.nan)
    if not missing:
        return numbers
    codes = list(_missing_numbers(missing))
    if column.dtype == np.float32:  # it rounds a long whole number too
        codes += [float(np.float32(code)) for code in codes if abs(code) < 1e38]
    return np.where(np.isin(numbers, codes), np.nan, numbers)


def has_code(column: pd.Series, codes: Collection[str]) -> bool:
    if holds_plain_numbers(column):
        return bool(np.isnan(plain_numbers(column, codes)).sum() > column.isna().sum())
    return len(Cells.of(column, codes).texts) < len(Cells.of(column).texts)


def missing_codes(options: Sequence[str], names: Collection[str], strict: bool = True) -> dict[str, set[str]]:
    """Each column's codes for a gap, from `--missing [COL=]VALUE`. Unless `strict`, other columns are skipped."""
    codes: dict[str, set[str]] = {name: set() for name in names}
    for option in options:
        cuts = splits(option, "=") or [("", option)]
        pattern, value = next((cut for cut in reversed(cuts) if matching(cut[0], names)), cuts[0])
        if not pattern:
            columns = list(names)
        else:
            columns = select(pattern, names, f"--missing {option}") if strict else matching(pattern, names)
        for name in columns:
            codes[name].add(as_text(value))
    return codes
