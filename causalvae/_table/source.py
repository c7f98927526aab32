"""One file or DataFrame, with named columns and cells that are not yet typed."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from causalvae._errors import InputError
from causalvae._table.names import listed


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
