"""Filling a table's gaps from a fitted model."""

import re
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import as_text, censoring_marks, holds_plain_numbers
from causalvae._data.frames import encode, encode_own, fill, in_own_layout, labels_in, own_columns
from causalvae._data.read.combine import Combined
from causalvae._data.read.inputs import read_source
from causalvae._errors import InputError
from causalvae._queries.impute.borrowing import borrowing_notes, with_borrowed
from causalvae._queries.impute.smoothing import fill_in_time
from causalvae._queries.new_rows import READING_OPTIONS, domain_of_rows, missing_in, model_table, read_like_learned
from causalvae._scm.record import Record
from causalvae._settings import Settings
from causalvae._threads import one_blas_thread

_CODE = re.compile(r"0[0-9]+|\+[0-9]{7,}|[0-9]{16,}")  # a postcode, a telephone number, or too long for a float


@dataclass(frozen=True, eq=False)
class Filled:
    table: pd.DataFrame
    spread: pd.DataFrame  # the uncertainty of each cell of the model's columns
    gaps: dict[Any, np.ndarray]  # the rows that were filled, by the column's label in `table`
    added: tuple[str, ...]  # the model's columns that the table lacked
    notes: list[str]
    decimal: str = "."  # the mark of numbers that `table` holds as text


def impute(record: Record, data: Any, domain: str | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The filled table, and the uncertainty of each cell of the model's columns."""
    if not isinstance(data, pd.DataFrame | pd.Series | np.ndarray) and not hasattr(data, "to_pandas"):
        filled = impute_files(record, data, dict.fromkeys(READING_OPTIONS), domain)
        _warn(filled)
        return filled.table, filled.spread
    frame = data if isinstance(data, pd.DataFrame) else read_source(data, Settings()).frame
    needed = {record.settings.get("domain"), *(column.name for column in own_columns(record.columns))} - {None}
    in_index = [name for name in frame.index.names if name in needed and name not in frame]
    filled = _filled(record, frame.reset_index(in_index) if in_index else frame, domain)
    _warn(filled)
    return filled.table.drop(columns=in_index).set_axis(frame.index), filled.spread.set_axis(frame.index)


def _warn(filled: Filled) -> None:
    for note in filled.notes:
        warnings.warn(note, stacklevel=4)


def hidden_scores(record: Record, frame: pd.DataFrame, domain: str | None) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"hidden_scores takes a DataFrame with the result's columns, not {type(frame).__name__}.")
    table = model_table(record, frame, domain_of_rows(record, frame, domain))
    hidden = [at for at, column in enumerate(record.model_columns) if column.added == "hidden"]
    means = record.model.impute(table.values, table.domain_of_row)[0] if hidden and record.model else table.values
    return pd.DataFrame(means[:, hidden], index=frame.index, columns=list(record.hidden))


@one_blas_thread()
def _filled(record: Record, frame: pd.DataFrame, domain: str | list[str] | None) -> Filled:
    if record.model is None:
        raise InputError("This result holds no fitted model, so it cannot fill gaps. Learn it again, to the end.")
    columns, missing = record.columns, missing_in(record)
    names, label_of = [column.name for column in own_columns(columns)], labels_in(frame, columns)
    seen = encode_own(frame, columns, missing)
    coded, domain_of_row = encode(frame, columns, missing), domain_of_rows(record, frame, domain)
    if record.timeline:
        estimates = fill_in_time(record, record.model, frame, coded, domain_of_row)
    else:
        estimates = with_borrowed(record, record.model, coded, domain_of_row)
    values, spread = in_own_layout(seen, *estimates, columns)
    return Filled(
        fill(frame, values, columns, missing),
        pd.DataFrame(spread, index=frame.index, columns=names),
        gaps={label_of.get(name, name): gaps for name, gaps in zip(names, np.isnan(seen).T, strict=True)},
        added=tuple(name for name in names if name not in label_of),
        notes=borrowing_notes(record, coded, domain_of_row),
    )


def impute_files(record: Record, data: Any, reading: dict[str, Any], domain: str | None, text: bool = False) -> Filled:
    """With `text`, for a text file, every cell that was not a gap is as it was written; else numbers are numbers."""
    combined, settings, domains = read_like_learned(record, data, reading, domain, keep_written=True)
    filled = _filled(record, combined.frame.reset_index(drop=True), domains)
    if len(combined.parts) == 1 and combined.parts[0][0].written is None:
        return filled
    return _as_written(filled, combined, settings, text)


def _as_written(filled: Filled, combined: Combined, settings: Settings, text: bool) -> Filled:
    marks = {source.decimal for source, _ in combined.parts}
    decimal, columns = "," if marks == {","} else ".", {}
    for name, parsed in filled.table.items():
        name, is_number = str(name), name in settings.continuous
        shared = name in (settings.id, settings.domain)
        cells, gaps = combined.written(name, shared), filled.gaps.get(name, np.zeros(len(parsed), dtype=bool))
        if is_number and not holds_plain_numbers(parsed) and censoring_marks(parsed, ()) is None:
            parsed = pd.to_numeric(parsed)
        if (not text or len(marks) > 1) and not shared and _loses_nothing(parsed[~gaps], cells[~gaps], is_number):
            columns[name] = parsed
            continue
        spelling = dict(zip(parsed[~gaps], cells[~gaps], strict=True)) if gaps.any() and not is_number else {}
        cells[gaps] = [spelling.get(value, _spelled(value, decimal)) for value in parsed[gaps].tolist()]
        if not text and shared and all(re.fullmatch(r"0|[1-9][0-9]{0,14}", str(cell)) for cell in cells):
            cells = cells.astype(int)
        columns[name] = pd.Series(cells, dtype=object) if text else pd.Series(cells).infer_objects()
    return replace(filled, table=pd.DataFrame(columns), decimal=decimal)


def _loses_nothing(parsed: pd.Series, cells: np.ndarray, is_number: bool) -> bool:
    """Whether numbers can stand for the cells: none is a code, and no two labels, as 1.1 and 1.10, become one."""
    if not holds_plain_numbers(parsed):
        return False
    texts = {as_text(cell) for cell in pd.Series(cells).dropna().unique()} - {""}
    return not any(map(_CODE.fullmatch, texts)) and (is_number or len(texts) == parsed.nunique())


def _spelled(value: Any, decimal: str) -> Any:
    return as_text(value).replace(".", decimal) if isinstance(value, float) else value
