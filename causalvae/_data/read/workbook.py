"""Excel workbooks."""

import io
import zlib
from dataclasses import replace
from itertools import islice
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import as_text, decimal_mark
from causalvae._data.read import sheet
from causalvae._data.read.source import SAMPLED_ROWS, File, Source
from causalvae._data.table import FEWEST_ROWS, MOST_COLUMNS, check_bytes, check_size
from causalvae._errors import InputError, listed, unknown_name

# A sheet is stretched by a stray cell if it spans more cells than this, and under one in a hundred is filled.
_ROOMY = 1_000_000


def read_workbook(file: File) -> Source:
    origin, settings = file.origin, file.settings
    grid, sheet_notes = sheet_cells(file)
    rows = as_texts(grid[: (settings.skip_rows or 0) + SAMPLED_ROWS])
    header = sheet.header_at(rows, sheet.header_position(rows, origin, settings.skip_rows), origin, settings.skip_rows)
    cells, labels = grid[header.first_row :], sheet.label_positions(header.names, origin, settings)
    texts = (cell for cell in np.delete(cells, labels, axis=1).flat if isinstance(cell, str))
    decimal = settings.decimal or decimal_mark(texts, origin)
    written = pd.DataFrame(cells, index=range(header.first_row + 1, len(grid) + 1), dtype=object)
    header = replace(header, notes=(*header.notes, *sheet_notes))
    return sheet.tidy_source(written.infer_objects(), header, file, decimal, written)


def sheet_cells(file: File) -> tuple[np.ndarray, list[str]]:
    """The cells of the sheet with the table, and a note if there are others."""
    from openpyxl import load_workbook

    origin, wanted = file.origin, file.settings.sheet
    try:
        check_bytes(origin, sum(part.file_size for part in ZipFile(io.BytesIO(file.content)).infolist()))
        book = load_workbook(io.BytesIO(file.content), read_only=True, data_only=True, keep_links=False)
        sheets = {own.title: own for own in book.worksheets}
        name = _sheet_name(sheets, origin, wanted)
        grid = _grid(sheets[name], origin)
    except InputError:
        raise
    except (BadZipFile, zlib.error, LookupError, ValueError, OSError, SyntaxError) as error:  # the last is bad XML
        raise InputError(f"{origin} is not a whole Excel workbook ({error}). Save it again as .xlsx.") from None
    if wanted is None and len(sheets) > 1:
        return grid, [f"Read the sheet {name!r} of {origin}, the only one with a table. --sheet picks another."]
    return grid, []


def as_texts(grid: np.ndarray) -> list[list[str]]:
    return [["" if pd.isna(cell) else as_text(cell) for cell in row] for row in grid]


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
