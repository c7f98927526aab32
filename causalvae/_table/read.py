"""From a path, standard input, a DataFrame or an array to a `Source`."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from causalvae._errors import InputError, unknown_name
from causalvae._settings import Settings, flag
from causalvae._table import sheet
from causalvae._table.cells import as_text
from causalvae._table.delimited import read_delimited
from causalvae._table.limits import FEWEST_ROWS, MOST_BYTES, check_bytes, check_size
from causalvae._table.names import listed
from causalvae._table.notation import decimal_mark
from causalvae._table.source import Source, column_names, without_empty_rows

COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_FORMAT_OF_SUFFIX = {".xlsx": "Excel", ".xlsm": "Excel", ".parquet": "Parquet", ".pq": "Parquet"}
_FORMATS_HONOURING = {
    "sep": ("text",),
    "encoding": ("text",),
    "decimal": ("text", "Excel"),
    "skip_rows": ("text", "Excel"),
    "sheet": ("Excel",),
}


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def read_frame(data: Any, settings: Settings) -> pd.DataFrame:
    """One file with all of its columns, untyped."""
    check_reading_options([data], settings)
    return without_empty_rows(read_source(data, settings).frame).reset_index(drop=True)


def check_reading_options(inputs: Iterable[Any], settings: Settings) -> None:
    formats = {_format(data) for data in inputs if is_path(data)}
    for option, honouring in _FORMATS_HONOURING.items():
        if getattr(settings, option) is not None and formats.isdisjoint(honouring):
            raise InputError(f"{flag(option)} applies only to {' and '.join(honouring)} files. Drop it.")


def read_source(data: Any, settings: Settings, origin: str = "the table") -> Source:
    """`origin` names data that is not a file."""
    if not is_path(data):
        return _from_memory(data, origin, settings)
    origin = "standard input" if data == "-" else os.fspath(data)
    content = _read_bytes(data, origin)
    if _format(data) == "text":
        return read_delimited(content, origin, settings)
    if _format(data) == "Excel":
        return _read_excel(content, origin, settings)
    try:
        frame = pd.read_parquet(io.BytesIO(content))
    except (ValueError, OSError) as error:
        raise InputError(f"{origin} is not a whole Parquet file ({error}). Save it again.") from None
    return _from_memory(frame, origin, settings)


def _format(path: Any) -> str:
    return _FORMAT_OF_SUFFIX.get(Path(path).suffix.lower(), "text")


def _read_bytes(data: Any, origin: str) -> bytes:
    path = Path(data)
    if path.suffix.lower() in (".xls", ".ods", ".zip", ".json"):
        raise InputError(f"{origin}: {path.suffix} files are not read. Save the table as CSV, .xlsx or Parquet.")
    try:
        if data == "-":
            content = sys.stdin.buffer.read(MOST_BYTES + 1)
        else:
            check_bytes(origin, path.stat().st_size)
            with COMPRESSED.get(path.suffix.lower(), open)(path, "rb") as file:
                content = file.read(MOST_BYTES + 1)
    except FileNotFoundError:
        raise InputError(f"There is no file {origin}. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{origin} is a folder. Name the file or files in it.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{origin} cannot be read: {error}. Check the file and its permissions.") from None
    check_bytes(origin, len(content))
    if not content:
        raise InputError(f"{origin} is empty. It needs a row of column names, then rows of data.")
    return content


def _read_excel(content: bytes, origin: str, settings: Settings) -> Source:
    try:
        book = pd.ExcelFile(io.BytesIO(content), engine="openpyxl")
    except (BadZipFile, KeyError, ValueError, OSError) as error:
        raise InputError(f"{origin} is not a whole Excel workbook ({error}). Save it again as .xlsx.") from None
    with book:
        name = _sheet_name(book, origin, settings.sheet)
        sheets = len(book.sheet_names)
        grid = pd.read_excel(book, name, header=None, dtype=object, keep_default_na=False, na_values=[""])
    check_size(origin, *grid.shape)
    top = grid.head((settings.skip_rows or 0) + sheet.SAMPLED_ROWS).to_numpy()
    rows = [["" if pd.isna(cell) else as_text(cell) for cell in row] for row in top]
    position = sheet.header_position(rows, origin, settings.skip_rows)
    notes = sheet.header_notes(rows, position, origin, settings.skip_rows)
    if settings.sheet is None and sheets > 1:
        notes.append(f"Read the sheet {name!r} of {origin}, the only one with a table. --sheet picks another.")
    texts = (cell for cell in top[position + 1 :].flat if isinstance(cell, str))
    body = grid.iloc[position + 1 :].infer_objects()
    body.index += 1
    return sheet.tidy_source(body, rows[position], origin, settings.decimal or decimal_mark(texts, origin), notes)


def _sheet_name(book: pd.ExcelFile, origin: str, wanted: str | None) -> str:
    names = [str(name) for name in book.sheet_names]
    if wanted is not None:
        if wanted not in names:
            raise InputError(f"--sheet: {unknown_name('sheet', wanted, names)}")
        return wanted
    shapes = {name: pd.read_excel(book, name, header=None, nrows=sheet.SAMPLED_ROWS).shape for name in names}
    used = [name for name, (rows, _) in shapes.items() if rows]
    used = [name for name in used if shapes[name][0] > FEWEST_ROWS and shapes[name][1] > 1] or used
    if len(used) > 1:
        raise InputError(f"{origin} has the sheets {listed(used)}. Pick one with --sheet.")
    return (used or names)[0]


def _from_memory(data: Any, origin: str, settings: Settings) -> Source:
    frame = data.to_frame() if isinstance(data, pd.Series) else data
    if not isinstance(frame, pd.DataFrame):
        frame = _frame_of_array(data)
    check_size(origin, *frame.shape)
    if keys := [key for key in (settings.id, settings.domain) if key in frame.index.names and key not in frame and key]:
        frame = frame.reset_index(keys)
    return Source(origin, frame.set_axis(column_names(frame.columns, origin), axis=1))


def _frame_of_array(data: Any) -> pd.DataFrame:
    """Columns are x0, x1, …; the features of a rows × nodes × features array are x0[0], x0[1], …"""
    if hasattr(data, "to_pandas"):  # polars and Arrow
        return data.to_pandas()
    if np.ma.isMaskedArray(data):
        data = np.ma.filled(data.astype(float), np.nan)
    array = np.asarray(data, dtype=object) if isinstance(data, list | tuple) else np.asarray(data)
    if array.dtype.names:
        return pd.DataFrame(array)
    if array.ndim not in (2, 3):
        raise InputError(
            "The data must be a DataFrame, a path or a dense array of rows × columns, "
            f"not {type(data).__name__} with {array.ndim} dimensions."
        )
    features = [""] if array.ndim == 2 else [f"[{feature}]" for feature in range(array.shape[2])]
    names = [f"x{node}{feature}" for node in range(array.shape[1]) for feature in features]
    return pd.DataFrame(array.reshape(len(array), len(names)), columns=names, copy=False).infer_objects()
