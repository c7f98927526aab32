"""A table of data as a file."""

import gzip
import io
import re
from datetime import datetime, time, timedelta
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from causalvae._errors import InputError
from causalvae._export.files import write_atomically

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".gz")
TYPED_SUFFIXES = (".xlsx", ".parquet")

# Excel's own limits.
_MOST_ROWS, _MOST_CHARACTERS, _MOST_DIGITS = 1_048_576, 32_767, 15
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_table(frame: pd.DataFrame, path: Path, csv_sep: str = ",") -> None:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        content = _parquet(frame)
    elif suffix == ".xlsx":
        content = _workbook(frame, path)
    else:
        tabs = path.name.lower().removesuffix(".gz").endswith((".tsv", ".txt"))
        content = delimited(frame, "\t" if tabs else csv_sep)
    write_atomically(path, gzip.compress(content, mtime=0) if suffix == ".gz" else content)


def delimited(frame: pd.DataFrame, sep: str = ",") -> bytes:
    content = frame.to_csv(index=False, sep=sep, lineterminator="\n")
    if "\r" in content:  # the csv module quotes a cell for a line break only if it is part of the line end
        content = frame.to_csv(index=False, sep=sep, lineterminator="\r\n")
    return content.encode()


def _parquet(frame: pd.DataFrame) -> bytes:
    """A Parquet column has one type, so one that mixes them is written as text."""
    import pyarrow as pa

    frame = frame.copy()
    for name in frame.columns[frame.dtypes == "object"]:
        try:
            pa.array(frame[name], from_pandas=True)
        except (pa.ArrowException, OverflowError):
            frame[name] = frame[name].map(str, na_action="ignore")
    return frame.to_parquet(index=False)


def _workbook(frame: pd.DataFrame, path: Path) -> bytes:
    if len(frame) >= _MOST_ROWS:
        raise InputError(f"Cannot write {path}: a sheet holds {_MOST_ROWS:,} rows at most. Write .csv or .parquet.")
    rows = [[_for_excel(cell) for cell in row] for row in (frame.columns, *frame.astype(object).to_numpy())]
    for number, row in enumerate(rows, start=1):
        for name, cell in zip(frame.columns, row, strict=True):
            if isinstance(cell, str) and (len(cell) > _MOST_CHARACTERS or _NOT_IN_XML.search(cell)):
                what = "a control character" if _NOT_IN_XML.search(cell) else f"over {_MOST_CHARACTERS:,} characters"
                raise InputError(
                    f"Cannot write {path}: row {number} of column {name!r} has {what}, which a workbook cannot hold. "
                    "Write .csv or .parquet."
                )
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as writer:
        pd.DataFrame(rows[1:], columns=frame.columns, dtype=object).to_excel(writer, index=False)
        for cells in writer.book.active.iter_rows():
            for cell in cells:
                if cell.data_type in ("f", "e"):  # openpyxl takes the text =A1 for a formula, and #N/A for an error
                    cell.data_type = "s"
    return content.getvalue()


def _for_excel(cell: Any) -> Any:
    """Text, for what a workbook would change: a time zone, a duration or a long integer."""
    if isinstance(cell, datetime | time) and cell.tzinfo is not None:
        return cell.isoformat()
    is_long = isinstance(cell, Integral) and abs(int(cell)) >= 10**_MOST_DIGITS
    return str(cell) if is_long or isinstance(cell, timedelta) else cell
