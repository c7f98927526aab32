"""Numbers as people write them: decimal commas, thousands marks, percent and currency signs."""

import re
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from causalvae._errors import InputError
from causalvae._table.cells import as_number, is_gap_word

_SPACES = " '’\u00a0\u202f\u2009"
_LEDGER_MINUS = re.compile(r"^\((.+)\)$|^(.+)-$")  # (1.5) and 1.5-
_UNIT = re.compile(r"\s*[%$€£¥₩]\s*")


def _notation(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[1-9][0-9]{{0,2}}([{thousands}{_SPACES}][0-9]{{3}})+|[0-9]+"
    return re.compile(rf"[+-]?(({whole})([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][+-]?[0-9]+)?")


_THOUSANDS = {".": ",", ",": "."}
_NOTATION = {decimal: _notation(decimal, thousands) for decimal, thousands in _THOUSANDS.items()}


def _bare(text: str) -> str:
    return _LEDGER_MINUS.sub(r"-\1\2", _UNIT.sub("", text.strip().replace("−", "-"), count=1))


def could_be_number(text: str) -> bool:
    return any(notation.fullmatch(_bare(text)) for notation in _NOTATION.values())


def settled_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark, if any cell can be read with only one of the two."""
    votes = Counter(marks for marks in map(_possible_marks, cells) if len(marks) == 1)
    return None if not votes else "," if votes[","] > votes["."] else "."


def _possible_marks(text: str) -> str:
    if "," not in text and "." not in text:
        return ""
    return "".join(mark for mark, notation in _NOTATION.items() if notation.fullmatch(_bare(text)))


def decimal_mark(cells: Iterable[str], origin: str) -> str:
    """The mark that the cells settle. `1,234` settles nothing, so a file with only such cells is an error."""
    cells = list(cells)
    if not any("," in text for text in cells):
        return "."
    if mark := settled_mark(cells):
        return mark
    if undecided := next((text for text in cells if "," in text and _possible_marks(text)), None):
        raise InputError(
            f"In {origin}, {undecided!r} could have a decimal comma or a thousands mark. "
            "Pass --decimal , for the first or --decimal . for the second."
        )
    return "."


def in_plain_notation(column: pd.Series, decimal: str) -> pd.Series:
    """Rewrite the numbers in a text column as Python writes them. A column of words is returned as it is."""
    cells = column.dropna().unique()
    texts = [text for text in cells if isinstance(text, str)]
    numbers = sum(isinstance(cell, int | float) for cell in cells)  # a workbook has them beside text
    marks = str.maketrans(decimal, ".", _THOUSANDS[decimal] + _SPACES)
    plain = {text: _bare(text).translate(marks) for text in texts if _NOTATION[decimal].fullmatch(_bare(text))}
    others = [text.strip() for text in texts if text not in plain and not is_gap_word(text.strip())]
    units = {unit.group().strip() for text in plain if (unit := _UNIT.search(text))}
    # 1.5 beside 1.234 shows that the dot is no thousands mark in this column.
    has_decimal_dots = decimal == "," and any("." in text and as_number(text) is not None for text in others)
    only_in_brackets = not numbers and all(text.startswith("(") or text.endswith("-") for text in plain)  # (1), (2)
    if not plain or len(plain) + numbers <= len(others) or only_in_brackets or len(units) > 1 or has_decimal_dots:
        return column
    return column.map(lambda cell: plain.get(cell, cell))
