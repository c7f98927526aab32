"""From a path, standard input, a DataFrame or an array to a `Source`."""

import io
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.read.binary import read_spss, read_stata, read_workbook
from causalvae._data.read.delimited import read_delimited
from causalvae._data.read.source import Source, column_names, format_of, read_bytes, without_empty_rows
from causalvae._data.table import check_bytes, check_size
from causalvae._errors import InputError
from causalvae._settings import Settings, flag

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
    formats = {format_of(data) for data in inputs if is_path(data)}
    for option, honouring in _FORMATS_HONOURING.items():
        if getattr(settings, option) is not None and formats.isdisjoint(honouring):
            raise InputError(f"{flag(option)} applies only to {' and '.join(honouring)} files. Drop it.")


def read_source(data: Any, settings: Settings, origin: str = "the table", keep_written: bool = False) -> Source:
    """`origin` names data that is not a file. `keep_written` asks a text file for `Source.written`."""
    if not is_path(data):
        return _from_memory(data, origin, settings)
    origin = "standard input" if data == "-" else os.fspath(data)
    content = read_bytes(data, origin, settings.skip_rows or 0)
    match format_of(data):
        case "Excel":
            return read_workbook(content, origin, settings)
        case "Parquet":
            return _from_memory(_read_parquet(content, origin), origin, settings)
        case "Stata":
            return read_stata(content, origin, settings)
        case "SPSS":
            return read_spss(origin, settings)
    return read_delimited(content, origin, settings, keep_written)


def _read_parquet(content: bytes, origin: str) -> pd.DataFrame:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(io.BytesIO(content))
        about = file.metadata
        check_size(origin, about.num_rows, len(file.schema_arrow))
        check_bytes(origin, sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups)))
        table = file.read()
        frame = table.to_pandas()
    except InputError:
        raise
    except (pa.ArrowException, ValueError, OSError) as error:
        raise InputError(f"{origin} is not a whole Parquet file ({error}). Save it again.") from None
    if named := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(named)
    whole = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type in whole and column.null_count and name in frame:  # as floats, long IDs would lose digits
            frame[name] = column.to_pandas(types_mapper=whole.get).array
    return frame


def _from_memory(data: Any, origin: str, settings: Settings) -> Source:
    frame = data.to_frame() if isinstance(data, pd.Series) else data
    if not isinstance(frame, pd.DataFrame):
        frame = _frame_of_array(data)
    check_size(origin, *frame.shape)
    frame = with_index(frame, (settings.id, settings.domain, settings.subject, *settings.time))
    return Source(origin, frame.set_axis(column_names(frame.columns, origin), axis=1))


def with_index(frame: pd.DataFrame, keys: Iterable[str | None]) -> pd.DataFrame:
    """The levels of the index that `keys` name, as columns. An index without a name is called "index"."""
    keys = list(dict.fromkeys(keys))
    if "index" in keys and "index" not in frame and frame.index.nlevels == 1:
        return frame.rename_axis("index").reset_index()
    named = [key for key in keys if key and key in frame.index.names and key not in frame]
    return frame.reset_index(named) if named else frame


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
