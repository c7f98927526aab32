"""Excel workbooks, and the Stata and SPSS files whose codes have labels."""

import io
import struct
import zlib
from collections import Counter
from collections.abc import Mapping
from itertools import islice
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import as_text, decimal_mark
from causalvae._data.read import sheet
from causalvae._data.read.source import SAMPLED_ROWS, Source
from causalvae._data.table import FEWEST_ROWS, MOST_COLUMNS, check_bytes, check_size
from causalvae._errors import InputError, joined, listed, matching, unknown_name
from causalvae._settings import Settings

# A sheet is stretched by a stray cell if it spans more cells than this, and under one in a hundred is filled.
_ROOMY = 1_000_000


def read_workbook(content: bytes, origin: str, settings: Settings) -> Source:
    from openpyxl import load_workbook

    try:
        check_bytes(origin, sum(part.file_size for part in ZipFile(io.BytesIO(content)).infolist()))
        book = load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
        sheets = {own.title: own for own in book.worksheets}
        name = _sheet_name(sheets, origin, settings.sheet)
        grid = _grid(sheets[name], origin)
    except InputError:
        raise
    except (BadZipFile, zlib.error, LookupError, ValueError, OSError, SyntaxError) as error:  # the last is bad XML
        raise InputError(f"{origin} is not a whole Excel workbook ({error}). Save it again as .xlsx.") from None
    top = grid[: (settings.skip_rows or 0) + SAMPLED_ROWS]
    rows = [["" if pd.isna(cell) else as_text(cell) for cell in row] for row in top]
    position = sheet.header_position(rows, origin, settings.skip_rows)
    notes = sheet.header_notes(rows, position, origin, settings.skip_rows)
    if settings.sheet is None and len(sheets) > 1:
        notes.append(f"Read the sheet {name!r} of {origin}, the only one with a table. --sheet picks another.")
    header, cells = rows[position], grid[position + 1 :]
    labels = sheet.label_positions(header, origin, settings)
    texts = (cell for cell in np.delete(cells, labels, axis=1).flat if isinstance(cell, str))
    decimal = settings.decimal or decimal_mark(texts, origin)
    written = pd.DataFrame(cells, index=range(position + 2, len(grid) + 1), dtype=object)
    return sheet.tidy_source(written.infer_objects(), header, origin, decimal, notes, labels, written)


def _filled(row: tuple[Any, ...]) -> dict[int, Any]:
    """A row's values by position. An error, such as #DIV/0!, is a gap."""
    return {at: cell.value for at, cell in enumerate(row) if cell.value not in (None, "") and cell.data_type != "e"}


def _sheet_name(sheets: dict[str, Any], origin: str, wanted: str | None) -> str:
    for own in sheets.values():
        own.reset_dimensions()  # the stated size is often wrong, and every row would be padded to it
    if wanted is not None:
        if wanted not in sheets:
            raise InputError(f"--sheet: {unknown_name('sheet', wanted, sheets)}")
        return wanted
    tops = {name: list(filter(None, map(_filled, islice(own.rows, SAMPLED_ROWS)))) for name, own in sheets.items()}
    used = [name for name, rows in tops.items() if rows]
    used = [name for name in used if len(tops[name]) > FEWEST_ROWS and max(map(max, tops[name])) > 0] or used
    if len(used) > 1:
        raise InputError(f"{origin} has the sheets {listed(used)}. Pick one with --sheet.")
    return (used or list(sheets))[0]


def _grid(worksheet: Any, origin: str) -> np.ndarray:
    from openpyxl.utils import get_column_letter

    rows = {at: cells for at, row in enumerate(worksheet.rows) if row and (cells := _filled(row))}
    if not rows:
        return np.empty((0, 0), dtype=object)
    last, widest = max(rows), max(rows, key=lambda at: max(rows[at]))
    height, width, filled = last + 1, max(rows[widest]) + 1, sum(map(len, rows.values()))
    if height * width > max(_ROOMY, 100 * filled) or width > MOST_COLUMNS >= max(map(len, rows.values())):
        at = last if height > 2 * len(rows) else widest
        raise InputError(
            f"Cell {get_column_letter(max(rows[at]) + 1)}{at + 1} of {origin} lies far from the rest of the table. "
            "Delete it, or copy the table to a new sheet."
        )
    check_size(origin, height, width)
    grid = np.full((height, width), np.nan, dtype=object)
    for at, cells in rows.items():
        grid[at, list(cells)] = np.array(list(cells.values()), dtype=object)
    return grid


def read_stata(content: bytes, origin: str, settings: Settings) -> Source:
    try:
        # pandas' own labelling refuses a label that two codes share, so only the pairing is taken from it.
        with pd.read_stata(io.BytesIO(content), convert_categoricals=False, iterator=True) as reader:
            frame, label_sets = reader.read(), reader.value_labels()  # type: ignore[attr-defined]
            set_names = reader._lbllist  # type: ignore[attr-defined]
    except (ValueError, LookupError, OSError, OverflowError, StopIteration, struct.error) as error:
        raise InputError(f"{origin} is not a whole Stata file ({error}). Save it again.") from None
    check_size(origin, *frame.shape)
    labels = {str(name): label_sets[own] for name, own in zip(frame, set_names, strict=True) if own in label_sets}
    return _with_labels(frame, labels, origin, settings)


def read_spss(path: str, settings: Settings) -> Source:
    try:
        import pyreadstat
    except ImportError:
        raise InputError(f"{path} is an SPSS file. To read it, run: pip install 'causalvae[spss]'") from None
    try:
        about = pyreadstat.read_sav(path, metadataonly=True)[1]
        check_size(path, about.number_rows or 0, about.number_columns or 0)
        frame, about = pyreadstat.read_sav(path)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(f"{path} is not a whole SPSS file ({error}). Save it again.") from None
    return _with_labels(frame, about.variable_value_labels, path, settings)


def _with_labels(
    frame: pd.DataFrame, labels: Mapping[str, Mapping[Any, str]], origin: str, settings: Settings
) -> Source:
    """A column whose values all have labels is a category. One with a few, such as 99 for "refused", holds numbers."""
    numbers = {name for pattern in settings.continuous for name in matching(pattern, frame.columns)}
    categories = {name for pattern in settings.categorical for name in matching(pattern, frame.columns)}
    partly = []
    for name, label_of in labels.items():
        codes = sorted(code for code in frame[name].dropna().unique().tolist() if code != "")
        named = [code for code in codes if label_of.get(code, "").strip()]
        if name in numbers or not named:
            continue
        if named == codes or name in categories or isinstance(codes[0], str):
            texts = {code: label_of.get(code, "").strip() or as_text(code) for code in codes}
            uses = Counter(texts.values())
            levels = {code: text if uses[text] == 1 else f"{text} ({as_text(code)})" for code, text in texts.items()}
            frame[name] = pd.Categorical(frame[name].map(levels), list(levels.values()))
        else:
            partly.append(f"{name!r} ({joined([f'{as_text(code)} is {label_of[code]!r}' for code in named], most=3)})")
    note = (
        f"Read as numbers, since only some of their values have labels: {joined(partly)}. "
        "Pass --missing COL=CODE for a code that means a gap, or --categorical to use the labels."
    )
    return Source(origin, frame.set_axis(range(1, len(frame) + 1)), (note,) if partly else ())
