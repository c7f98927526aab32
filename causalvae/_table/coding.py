"""Between a user's DataFrame and the values of columns that are already typed."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from causalvae._errors import InputError, unknown_name
from causalvae._table.cells import (
    Cells,
    as_number,
    as_text,
    holds_plain_numbers,
    is_gap_word,
    missing_codes,
    plain_numbers,
)
from causalvae._table.domains import find_label
from causalvae._table.kinds import Place, check_finite
from causalvae._table.names import listed
from causalvae._table.source import column_names
from causalvae._table.table import Column


def encode(frame: pd.DataFrame, columns: Sequence[Column], missing: Sequence[str] = ()) -> np.ndarray:
    """`frame` in the layout of `Table.values`. A column that it lacks is all gaps."""
    names = column_names(frame.columns, "the table")
    if not any(column.name in names for column in columns):
        wanted = listed(column.name for column in columns)
        raise InputError(f"The table has none of the result's columns, which are {wanted}. Check its header.")
    codes = missing_codes(missing, names, strict=False)
    values = np.full((len(frame), len(columns)), np.nan)
    for position, column in enumerate(columns):
        if column.name in codes:
            cells = frame.iloc[:, names.index(column.name)]
            coder = _encode_levels if column.kind == "category" else _encode_numbers
            values[:, position] = coder(cells, column, codes[column.name], lambda _, row: f"data row {row + 1}")
    return values


def _encode_numbers(series: pd.Series, column: Column, missing: Collection[str], place: Place) -> np.ndarray:
    if holds_plain_numbers(series) or series.dtype.kind == "b":
        numbers = plain_numbers(series, missing)
    else:
        cells = Cells.of(series, missing)
        for text in cells.texts:
            if as_number(text) is None and not is_gap_word(text):
                where = place(column.name, cells.first_row(text))
                raise InputError(
                    f"Column {column.name!r} holds numbers, but {where} has {text!r}. Correct or empty it."
                )
        numbers = cells.per_row([as_number(text) for text in cells.texts])
    check_finite(column.name, numbers, place)
    return numbers


def _encode_levels(series: pd.Series, column: Column, missing: Collection[str], place: Place) -> np.ndarray:
    code_of = dict.fromkeys(column.pooled, len(column.levels) - 1) | {t: k for k, t in enumerate(column.levels)}
    cells = Cells.of(series, missing)
    codes: list[float | None] = []
    for text in cells.texts:
        level = find_label(text, list(code_of))
        if level is None and not is_gap_word(text):
            where = place(column.name, cells.first_row(text))
            raise InputError(f"Column {column.name!r}, {where}: {unknown_name('level', text, code_of)}")
        codes.append(None if level is None else code_of[level])
    return cells.per_row(codes)


def encode_domains(frame: pd.DataFrame, column: str, domains: Sequence[str]) -> np.ndarray:
    """Each row's position in `domains`."""
    names = column_names(frame.columns, "the table")
    if column not in names:
        raise unknown_name("domain column", column, names)
    codes = encode(frame, [Column(column, "category", tuple(domains))])[:, 0]
    if np.isnan(codes).any():
        raise InputError(f"Data row {np.argmax(np.isnan(codes)) + 1} has no {column!r}. Give each row a domain.")
    return codes.astype(int)


def decode(values: np.ndarray, columns: Sequence[Column]) -> pd.DataFrame:
    """Numbers as they are, and categories as pandas categoricals of their levels' names."""
    return pd.DataFrame({column.name: _decoded(own, column) for column, own in zip(columns, values.T, strict=True)})


def _decoded(values: np.ndarray, column: Column) -> "np.ndarray | pd.Categorical[str]":
    if column.kind == "number":
        return values
    codes = np.nan_to_num(values, nan=-1).astype(int)
    return pd.Categorical.from_codes(codes, pd.Index(column.levels), ordered=column.ordered)


def fill(
    frame: pd.DataFrame, filled: np.ndarray, columns: Sequence[Column], missing: Sequence[str] = ()
) -> pd.DataFrame:
    """A copy of `frame` whose gaps come from `filled`. Other cells stay as they are, and absent columns are added."""
    seen = encode(frame, columns, missing)
    label_of = dict(zip(column_names(frame.columns, "the table"), frame.columns, strict=True))
    result = {label: frame[label].reset_index(drop=True) for label in frame.columns}
    for column, known, values in zip(columns, seen.T, filled.T, strict=True):
        gaps, label = np.isnan(known), label_of.get(column.name, column.name)
        if not gaps.any():
            continue
        if column.kind == "number":
            result[label] = pd.Series(np.where(gaps, values, known))
        else:
            result[label] = _fill_levels(result.get(label), gaps, values, column)
    return pd.DataFrame(result).set_axis(frame.index)


def _fill_levels(series: pd.Series | None, gaps: np.ndarray, codes: np.ndarray, column: Column) -> pd.Series:
    """Levels are written as the column writes them: True, 1 or "yes"."""
    cells = np.full(len(gaps), None) if series is None else series.to_numpy(dtype=object, copy=True)
    written = {find_label(as_text(cell), column.levels): cell for cell in pd.unique(cells[~gaps])}
    numeric = series is not None and holds_plain_numbers(series)
    spellings = [
        written.get(level, number if numeric and (number := as_number(level)) is not None else level)
        for level in column.levels
    ]
    cells[gaps] = np.array(spellings, dtype=object)[codes[gaps].astype(int)]
    if (
        series is not None
        and isinstance(series.dtype, pd.CategoricalDtype)
        and set(cells) <= set(series.cat.categories)
    ):
        return pd.Series(cells, dtype=series.dtype)
    return pd.Series(cells).infer_objects()
