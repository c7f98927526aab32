"""One file or DataFrame: its bytes, checked against the limits as they arrive, and its cells before they are typed."""

import bz2
import gzip
import lzma
import re
import sys
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from causalvae._data.table import check_bytes, check_size
from causalvae._errors import InputError, listed

COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
SAMPLED_ROWS = 100  # the rows from which a file's layout is judged
_FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".xlsx", ".xlsm"), "Excel"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    **dict.fromkeys((".sav", ".zsav"), "SPSS"),
    ".dta": "Stata",
}
# What is not read as text: its name, the suffixes that are refused, and how such a file begins.
_OTHER_FORMATS: tuple[tuple[str, str, tuple[bytes, ...]], ...] = (
    ("an old or binary Excel workbook", ".xls .xlsb", (b"\xd0\xcf\x11\xe0",)),
    ("an OpenDocument or Numbers spreadsheet", ".ods .numbers", ()),
    ("a ZIP archive or a workbook", ".zip", (b"PK\x03\x04",)),
    ("an archive", ".7z .rar .tar .tgz .zst", (b"7z\xbc\xaf", b"Rar!\x1a", b"\x28\xb5\x2f\xfd")),
    ("JSON", ".json .jsonl", ()),
    ("a SAS file", ".sas7bdat .xpt", (b"HEADER RECORD*******", bytes(12) + b"\xc2\xea\x81\x60")),
    ("an SPSS portable file", ".por", ()),
    ("an R data file", ".rds .rda .rdata", (b"RDX2\n", b"RDX3\n", b"X\n\0\0\0")),
    ("a Feather or Arrow file", ".feather .arrow", (b"ARROW1\0",)),
    ("an HDF5 file", ".h5 .hdf5 .h5ad", (b"\x89HDF",)),
    ("a NumPy file", ".npy .npz", (b"\x93NUMPY",)),
    ("a MATLAB file", ".mat", (b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT")),
    ("a Python pickle", ".pkl .pickle", (b"\x80\x04\x95", b"\x80\x05\x95")),
    ("a database", ".sqlite .duckdb .mdb .accdb", (b"SQLite format 3\0",)),
    ("a PDF document", ".pdf", (b"%PDF-",)),
    ("Parquet without its suffix .parquet", "", (b"PAR1\x15",)),
    ("a Stata file without its suffix .dta", "", (b"<stata_dta>",)),
    ("an SPSS file without its suffix .sav", "", (b"$FL2@", b"$FL3@")),
    ("gzip without its suffix .gz", "", (b"\x1f\x8b",)),
)
_FIRST_CHUNK = 2**24  # bytes; also the longest first line, which leaves each of 5,000 names over 3,000
_CHUNK = 2**17  # stays in the processor's cache


def format_of(path: Any) -> str:
    return _FORMAT_OF_SUFFIX.get(Path(path).suffix.lower(), "text")


def read_bytes(data: Any, origin: str, skip_rows: int = 0) -> bytes:
    path = Path(data)
    for name, suffixes, _ in _OTHER_FORMATS:
        if path.suffix.lower() in suffixes.split():
            raise _not_read(origin, name)

    def chunks(file: IO[bytes]) -> Iterator[bytes]:
        return _checked_text(_chunks(file, origin), origin, skip_rows) if is_text else _chunks(file, origin)

    is_text = format_of(path) == "text"
    try:
        if data == "-":
            content = b"".join(chunks(sys.stdin.buffer))
        else:
            check_bytes(origin, path.stat().st_size)
            with COMPRESSED.get(path.suffix.lower(), open)(path, "rb") as file:
                if is_text and path.is_file():  # a first pass that keeps nothing; a pipe can be read only once
                    deque(chunks(file), maxlen=0)
                    file.seek(0)
                content = b"".join(chunks(file))
    except FileNotFoundError:
        raise InputError(f"There is no file {origin}. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{origin} is a folder. Name the file or files in it.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{origin} cannot be read: {error}. Check the file and its permissions.") from None
    if not content:
        raise InputError(f"{origin} is empty. It needs a row of column names, then rows of data.")
    return content


def _not_read(origin: str, name: str) -> InputError:
    return InputError(
        f"{origin} is {name}, which is not read. Save the table as .csv, .csv.gz, .xlsx, .parquet, .dta or .sav."
    )


def _chunks(file: IO[bytes], origin: str) -> Iterator[bytes]:
    size = 0
    while chunk := file.read(_CHUNK if size else _FIRST_CHUNK):
        size += len(chunk)
        check_bytes(origin, size)
        yield chunk


def _checked_text(chunks: Iterator[bytes], origin: str, skip_rows: int) -> Iterator[bytes]:
    rows, width, line_end = -skip_rows - SAMPLED_ROWS, 0, b"\n"  # the exact count is checked once the header is known
    for chunk in chunks:
        if not width:
            for name, _, beginnings in _OTHER_FORMATS:
                if chunk.startswith(beginnings):
                    raise _not_read(origin, name)
            line_end = b"\n" if b"\n" in chunk else b"\r"
            if len(chunk) == _FIRST_CHUNK and line_end not in chunk:
                raise InputError(
                    f"{origin} has no line break in its first {_FIRST_CHUNK >> 20} MB. Check that it is a table."
                )
            width = _least_width(chunk.split(line_end, SAMPLED_ROWS)[:-1])
        rows += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(line_end)))  # quicker than bytes.count
        if rows > 0:
            check_size(origin, rows, width, so_far=True)
        yield chunk


def _least_width(lines: list[bytes]) -> int:
    """Marks within cells only add to a line's count, so the lowest count is the one to trust."""
    counts = [[line.count(mark) for line in lines if mark in line] for mark in (b",", b";", b"\t", b"|")]
    return 1 + max((min(own) for own in counts if 2 * len(own) > len(lines) and own), default=0)


@dataclass(frozen=True, eq=False)
class Source:
    origin: str  # how messages refer to it
    frame: pd.DataFrame  # a file's index is the row number that a spreadsheet would show; empty rows are kept
    notes: tuple[str, ...] = ()
    written: pd.DataFrame | None = None  # `frame` before any number was parsed or respelled
    decimal: str = "."  # the mark in `written`


def column_names(header: Iterable[object], origin: str) -> list[str]:
    """Names as text. A column without one gets the name that pandas would give it."""
    texts = ("_".join(map(str, cell)) if isinstance(cell, tuple) else str(cell) for cell in header)
    names = [text if text.strip() else f"Unnamed: {position}" for position, text in enumerate(texts)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{origin} has repeated column names: {listed(repeated)}. Give each column its own name.")
    return names


def is_unnamed(name: str) -> bool:
    return re.fullmatch(r"Unnamed: \d+(\.\d+)?", name) is not None


def without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    filled = frame.notna().any(axis=1)
    return frame if filled.all() else frame[filled]
