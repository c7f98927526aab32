"""From a path, standard input, a DataFrame or an array to a `Source`."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from causalvae._data.read.delimited import read_delimited
from causalvae._data.read.labelled import read_spss, read_stata
from causalvae._data.read.memory import from_memory, read_parquet
from causalvae._data.read.source import File, Source, read_bytes, without_empty_rows
from causalvae._data.read.workbook import read_workbook
from causalvae._errors import InputError
from causalvae._settings import Settings, flag


class Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    read: Callable[[File], Source]
    options: tuple[str, ...] = ()  # the reading options that it honours


TEXT = Format("text", (), read_delimited, ("sep", "encoding", "decimal", "skip_rows"))  # any other suffix
FORMATS = (
    TEXT,
    Format("Excel", (".xlsx", ".xlsm"), read_workbook, ("decimal", "skip_rows", "sheet")),
    Format("Parquet", (".parquet", ".pq"), read_parquet),
    Format("Stata", (".dta",), read_stata),
    Format("SPSS", (".sav", ".zsav"), read_spss),
)
_NOT_READ = {
    "an old or binary Excel workbook": ".xls .xlsb",
    "an OpenDocument or Numbers spreadsheet": ".ods .numbers",
    "an archive": ".zip .7z .rar .tar .tgz .zst",
    "JSON": ".json .jsonl",
    "a SAS file": ".sas7bdat .xpt",
    "an SPSS portable file": ".por",
    "an R data file": ".rds .rda .rdata",
    "a Feather or Arrow file": ".feather .arrow",
    "an HDF5 file": ".h5 .hdf5 .h5ad",
    "a NumPy file": ".npy .npz",
    "a MATLAB file": ".mat",
    "a Python pickle": ".pkl .pickle",
    "a database": ".sqlite .duckdb .mdb .accdb",
    "a PDF document": ".pdf",
}


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def format_of(path: Any) -> Format:
    suffix = Path(path).suffix.lower()
    for kind, suffixes in _NOT_READ.items():
        if suffix in suffixes.split():
            raise InputError(
                f"{path} is {kind}, which is not read. Save the table as .csv, .csv.gz, .xlsx, .parquet, .dta or .sav."
            )
    return next((own for own in FORMATS if suffix in own.suffixes), TEXT)


def read_frame(data: Any, settings: Settings) -> pd.DataFrame:
    """One file with all of its columns, untyped."""
    check_reading_options([data], settings)
    return without_empty_rows(read_source(data, settings).frame).reset_index(drop=True)


def check_reading_options(inputs: Iterable[Any], settings: Settings) -> None:
    honoured = {option for data in inputs if is_path(data) for option in format_of(data).options}
    for option in dict.fromkeys(option for own in FORMATS for option in own.options):
        if getattr(settings, option) is not None and option not in honoured:
            names = [own.name for own in FORMATS if option in own.options]
            raise InputError(f"{flag(option)} applies only to {' and '.join(names)} files. Drop it.")


def read_source(data: Any, settings: Settings, origin: str = "the table", keep_written: bool = False) -> Source:
    """`origin` names data that is not a file. `keep_written` asks a text file for `Source.written`."""
    if not is_path(data):
        return from_memory(data, origin, settings)
    origin, kind = "standard input" if data == "-" else os.fspath(data), format_of(data)
    content = read_bytes(data, origin, kind is TEXT, settings.skip_rows or 0)
    return kind.read(File(content, origin, settings, keep_written))
