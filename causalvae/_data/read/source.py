"""One file or DataFrame: its bytes, checked against the limits as they arrive, and its cells before they are typed."""

import bz2
import gzip
import lzma
import re
import sys
import zlib
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from causalvae._data.table import check_bytes, check_size
from causalvae._errors import InputError, listed, matching
from causalvae._settings import Settings

COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
SAMPLED_ROWS = 100  # the rows from which a file's layout is judged
_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?")
_FIRST_CHUNK = 2**24  # bytes; also the longest first line, which leaves each of 5,000 names over 3,000
_CHUNK = 2**17  # stays in the processor's cache


def read_bytes(data: Any, origin: str, is_text: bool, skip_rows: int = 0) -> bytes:
    path = Path(data)

    def chunks(file: IO[bytes]) -> Iterator[bytes]:
        return _checked_text(_chunks(file, origin), origin, skip_rows) if is_text else _chunks(file, origin)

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
        raise InputError(f"{origin} is empty. Check that it was saved whole.")
    return content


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
class File:
    """What a format's reader is given."""

    content: bytes
    origin: str
    settings: Settings
    keep_written: bool = False  # whether `Source.written` is wanted, where it costs a second reading


@dataclass(frozen=True, eq=False)
class Source:
    origin: str  # how messages refer to it
    frame: pd.DataFrame  # a file's index is the row number that a spreadsheet would show; empty rows are kept
    notes: tuple[str, ...] = ()
    written: pd.DataFrame | None = None  # `frame` before any number was parsed or respelled
    decimal: str = "."  # the mark in `written`
    labels: dict[str, str] = field(default_factory=dict)  # by column, where the file gives them
    units: dict[str, str] = field(default_factory=dict)


def column_names(header: Iterable[object], origin: str) -> list[str]:
    """Names as text. A column without one gets the name that pandas would give it."""
    texts = ("_".join(map(str, cell)) if isinstance(cell, tuple) else str(cell) for cell in header)
    names = [text if text.strip() else f"Unnamed: {position}" for position, text in enumerate(texts)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{origin} has repeated column names: {listed(repeated)}. Give each column its own name.")
    return names


def matching_any(patterns: Iterable[str], names: Collection[str]) -> set[str]:
    return {name for pattern in patterns for name in matching(pattern, names)}


def is_unnamed(name: str) -> bool:
    return _UNNAMED.fullmatch(name) is not None


def without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    filled = frame.notna().to_numpy(bool).any(axis=1)
    return frame if filled.all() else frame.iloc[np.flatnonzero(filled)]
