"""Writing files so that nothing is lost: checked beforehand, whole or not at all, and with text that stays text."""

import gzip
import io
import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import datetime, time, timedelta
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from causalvae._errors import InputError

if TYPE_CHECKING:
    from causalvae._scm.record import Record

# Apostrophes count too, so that a name which already looks guarded comes back as it was.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".gz")
TYPED_SUFFIXES = (".xlsx", ".parquet")

# Excel's own limits.
_MOST_ROWS, _MOST_CHARACTERS, _MOST_DIGITS = 1_048_576, 32_767, 15
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def check_output(path: Path, suffixes: Collection[str], inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Refuse, before any work is done, an output that could not be written or that would replace an input."""
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder. Name a file that ends in {', '.join(suffixes)}.")
    if any(_same_file(path, source) for source in inputs):
        raise InputError(f"{path} is an input of this command and would be overwritten. Choose another name.")
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot tell which format to write {path} in. End its name in {', '.join(suffixes)}.")
    folder = Path(os.path.realpath(path)).parent
    if not os.path.isdir(folder):
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Create it, or choose another path.")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only. Choose another name.")
    try:
        with suppress(FileNotFoundError):
            path.stat()  # fails for a name that is too long
        trial = _temporary_in(folder)
        trial.touch()
        trial.unlink()
    except OSError as error:
        raise _unwritable(path, error) from None


def files_behind(record: "Record") -> list[str]:
    """What a result was made from, which no output may replace: its tables, its knowledge and any given graph."""
    named = list(record.settings.get("knowledge", ()))  # as the user wrote them, so only from the same folder
    named += record.verdict.arguments[1:2] if record.verdict else ()  # --graph FILE
    if not record.inputs or not all(map(os.path.exists, record.inputs)):  # an old format, or a result that was moved
        named += record.sources
    return [*record.inputs, *filter(os.path.isfile, named)]


def write_atomically(path: Path, content: bytes | str) -> None:
    """Readers see the old file or the new one, never a part. Text is UTF-8."""
    destination = Path(os.path.realpath(path))  # write through a link, and keep the link
    temporary = _temporary_in(destination.parent)
    try:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)
        if destination.exists():
            shutil.copymode(destination, temporary)
        temporary.replace(destination)
    except OSError as error:
        raise _unwritable(path, error) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def _temporary_in(folder: Path) -> Path:
    return folder / f".causalvae-{secrets.token_hex(8)}.tmp"


def _same_file(path: Path, other: str | os.PathLike[str]) -> bool:
    try:
        return path.samefile("/dev/stdin" if other == "-" else other)
    except OSError:
        return os.path.realpath(path) == os.path.realpath(other)


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write {path}: {error.strerror}. Choose another path.")


def as_text(name: str) -> str:
    return f"'{name}" if _FORMULA.match(name) else name


def from_text(cell: str) -> str:
    """The exact inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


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
            if isinstance(cell, str) and (len(cell) > _MOST_CHARACTERS or NOT_IN_XML.search(cell)):
                what = "a control character" if NOT_IN_XML.search(cell) else f"over {_MOST_CHARACTERS:,} characters"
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
