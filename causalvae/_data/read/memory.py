"""Tables that are already typed: DataFrames, arrays and Parquet files."""

import io
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.read.source import File, Source, column_names
from causalvae._data.table import check_bytes, check_size
from causalvae._errors import InputError
from causalvae._settings import Settings


def read_parquet(file: File) -> Source:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    origin = file.origin
    try:
        parquet = ParquetFile(io.BytesIO(file.content))
        about = parquet.metadata
        check_size(origin, about.num_rows, len(parquet.schema_arrow))
        check_bytes(origin, sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups)))
        table = parquet.read()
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
    return from_memory(frame, origin, file.settings)


def from_memory(data: Any, origin: str, settings: Settings) -> Source:
    frame = data.to_frame() if isinstance(data, pd.Series) else data
    if not isinstance(frame, pd.DataFrame):
        frame = _frame_of_array(data)
    check_size(origin, *frame.shape)
    frame = with_index(frame, (settings.id, settings.domain, *settings.subject, *settings.time))
    return Source(origin, frame.set_axis(column_names(frame.columns.tolist(), origin), axis=1))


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
