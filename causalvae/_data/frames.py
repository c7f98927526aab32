"""Between a user's DataFrame and the values of columns that are already typed."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import (
    Cells,
    as_number,
    as_reading,
    as_text,
    censoring_marks,
    holds_plain_numbers,
    is_gap_word,
    missing_codes,
    plain_numbers,
)
from causalvae._data.columns.censoring import Censored, censored_cells
from causalvae._data.columns.indicators import indicator_values, level_codes, possible_levels
from causalvae._data.columns.kinds import Place, check_finite
from causalvae._data.domains import find_label
from causalvae._data.read.source import column_names
from causalvae._data.table import Column
from causalvae._errors import InputError, listed, unknown_name

_TRUTH = {"false": "0", "true": "1"}


def own_columns(columns: Sequence[Column]) -> list[Column]:
    """The columns as the user's table has them: a category that was joined from 0/1 columns is those again."""
    return [
        Column(name, "category", ("0", "1")) if column.indicators else column
        for column in columns
        for name in column.own_names
    ]


def _by_column(own: np.ndarray, columns: Sequence[Column]) -> list[np.ndarray]:
    return np.split(own, np.cumsum([len(column.own_names) for column in columns])[:-1], axis=1)


def labels_in(frame: pd.DataFrame, columns: Sequence[Column]) -> dict[str, Any]:
    """The label in `frame` of each of the user's columns that it has. A near miss is an error, not an absent column."""
    labels = frame.columns.tolist()
    label_of = dict(zip(column_names(labels, "the table"), labels, strict=True))
    wanted = [name for column in columns for name in column.own_names]
    found = {name: label_of.pop(name) for name in wanted if name in label_of}
    for name in wanted:
        for other in () if name in found else list(label_of):
            if as_text(other) == as_text(name):
                found[name] = label_of.pop(other)
            elif _loosely(other) == _loosely(name):
                raise InputError(
                    f"The result has the column {name!r}, and the table has {other!r}. Rename it to match, or give it "
                    "a clearly different name if it is another variable."
                )
    if not found:
        raise InputError(f"The table has none of the result's columns, which are {listed(wanted)}. Check its header.")
    return found


def _loosely(name: str) -> str:
    return re.sub(r"[\s_.-]", "", as_text(name).casefold())


def encode(frame: pd.DataFrame, columns: Sequence[Column], missing: Sequence[str] = ()) -> np.ndarray:
    """`frame` in the layout of `Table.values`. A column that it lacks is all gaps."""
    parts = _by_column(encode_own(frame, columns, missing), columns)
    return np.column_stack(
        [_joined(part, column) if column.indicators else part for column, part in zip(columns, parts, strict=True)]
    )


def encode_own(frame: pd.DataFrame, columns: Sequence[Column], missing: Sequence[str] = ()) -> np.ndarray:
    """Like `encode`, in the layout of `own_columns`."""
    label_of, own = labels_in(frame, columns), own_columns(columns)
    codes = _gap_codes(frame, label_of, missing)
    values = np.full((len(frame), len(own)), np.nan)
    for position, column in enumerate(own):
        if column.name in label_of:
            cells = frame[label_of[column.name]]
            coder = _encode_levels if column.kind == "category" else _encode_numbers
            gaps = {*codes[column.name], *map(as_text, column.gap_codes)}
            values[:, position] = coder(cells, column, gaps, lambda _, row: f"data row {row + 1}")
    return values


def censored_in(
    frame: pd.DataFrame, columns: Sequence[Column], values: np.ndarray, missing: Sequence[str]
) -> tuple[Censored, ...]:
    """The cells beyond a limit. `values` come from `encode`."""
    label_of, found = labels_in(frame, columns), []
    codes = _gap_codes(frame, label_of, missing)
    texts = {label for label, dtype in frame.dtypes.items() if dtype.kind == "O"}
    for at, column in enumerate(columns):
        if column.kind == "number" and column.name in label_of:
            label = label_of[column.name]
            marks = censoring_marks(frame[label], codes[column.name]) if label in texts else None
            found.append(censored_cells(column, at, values[:, at], marks))
    return tuple(filter(None, found))


def _gap_codes(frame: pd.DataFrame, names: Collection[str], missing: Sequence[str]) -> dict[str, set[str]]:
    return missing_codes(missing, {*names, *column_names(frame.columns.tolist(), "the table")}, strict=False)


def _joined(ones: np.ndarray, column: Column) -> np.ndarray:
    if (wrong := (np.nansum(ones, axis=1) > 1) | ~possible_levels(ones, column).any(axis=1)).any():
        row = int(np.argmax(wrong))
        raise InputError(
            f"{listed(column.indicators)} spell the category {column.name!r}, but data row {row + 1} has a 1 in "
            f"{'several' if np.nansum(ones[row]) else 'none'} of them. Correct those cells, or empty them."
        )
    return level_codes(ones, column)


def level_named(text: str, levels: Sequence[str]) -> str | None:
    return find_label(text, levels) or find_label(_TRUTH.get(text.casefold(), text), levels)


def _encode_numbers(series: pd.Series, column: Column, missing: Collection[str], place: Place) -> np.ndarray:
    if holds_plain_numbers(series) or series.dtype.kind == "b":
        numbers = plain_numbers(series, missing)
    else:
        cells = Cells.of(series, missing)
        for text in cells.texts:
            if as_reading(text, column.floor) is None and not is_gap_word(text):
                where = place(column.name, cells.first_row(text))
                raise InputError(
                    f"Column {column.name!r} holds numbers, but {where} has {text!r}. Correct or empty it."
                )
        numbers = cells.per_row([as_reading(text, column.floor) for text in cells.texts])
    check_finite(column.name, numbers, place)
    return numbers


def _encode_levels(series: pd.Series, column: Column, missing: Collection[str], place: Place) -> np.ndarray:
    code_of = dict.fromkeys(column.pooled, len(column.levels) - 1) | {t: k for k, t in enumerate(column.levels)}
    cells = Cells.of(series, missing)
    codes: list[float | None] = []
    for text in cells.texts:
        level = level_named(text, list(code_of))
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
    """Numbers as they are, categories as pandas categoricals of their levels' names, and 0/1 columns as integers."""
    decoded: dict[str, Any] = {}
    for column, own in zip(columns, values.T, strict=True):
        if column.indicators:
            ones = indicator_values(own, column)
            decoded |= zip(column.indicators, (ones if np.isnan(own).any() else ones.astype(int)).T, strict=True)
        else:
            decoded[column.name] = _decoded(own, column)
    return pd.DataFrame(decoded)


def _decoded(values: np.ndarray, column: Column) -> "np.ndarray | pd.Categorical[str]":
    if column.kind == "number":
        return values
    codes = np.nan_to_num(values, nan=-1).astype(int)
    return pd.Categorical.from_codes(codes, pd.Index(column.levels), ordered=column.ordered)


def in_own_layout(
    seen: np.ndarray, filled: np.ndarray, spread: np.ndarray, columns: Sequence[Column]
) -> tuple[np.ndarray, np.ndarray]:
    """A model's filled values and their uncertainty, in the layout of `seen`, which comes from `encode_own`."""
    values, spreads = [], []
    for column, own, codes, doubt in zip(columns, _by_column(seen, columns), filled.T, spread.T, strict=True):
        if column.indicators:
            # The model does not see the zeros in a row that has gaps too, so it may pick a level that they rule out.
            possible = possible_levels(own, column)
            fits, even_odds = possible[np.arange(len(own)), codes.astype(int)], 1 - 1 / possible.sum(axis=1)
            values.append(indicator_values(np.where(fits, codes, possible.argmax(axis=1)), column))
            spreads.append(np.isnan(own) * np.where(fits, doubt, even_odds)[:, None])
        else:
            values.append(codes)
            spreads.append(doubt)
    return np.column_stack(values), np.column_stack(spreads)


def fill(
    frame: pd.DataFrame, filled: np.ndarray, columns: Sequence[Column], missing: Sequence[str] = ()
) -> pd.DataFrame:
    """A copy of `frame` whose gaps come from `filled`, which has the layout of `own_columns`.

    Other cells stay as they are, and absent columns are added.
    """
    seen, label_of = encode_own(frame, columns, missing), labels_in(frame, columns)
    spelled = {name for column in columns for name in column.indicators}
    result = {label: frame[label].reset_index(drop=True) for label in frame.columns}
    for column, known, values in zip(own_columns(columns), seen.T, filled.T, strict=True):
        gaps, label = np.isnan(known), label_of.get(column.name, column.name)
        if not gaps.any():
            continue
        if column.kind == "number":
            result[label] = _fill_numbers(result.get(label), np.where(gaps, values, known), gaps)
        elif column.name in spelled and gaps.all():
            result[label] = pd.Series(values.astype(int))
        else:
            result[label] = _fill_levels(result.get(label), gaps, values, column)
    return pd.DataFrame(result).set_axis(frame.index)


def _fill_numbers(series: pd.Series | None, numbers: np.ndarray, gaps: np.ndarray) -> pd.Series:
    if series is not None and series.dtype.kind == "m":
        return series.mask(gaps, pd.Series(pd.to_timedelta(numbers, unit="s")).astype(series.dtype))
    if series is not None and (marks := censoring_marks(series, ())) is not None:
        return series.astype(object).where((marks != 0) & ~gaps, pd.Series(numbers))
    return pd.Series(numbers, dtype=series.dtype if series is not None and series.dtype.kind == "f" else float)


def _fill_levels(series: pd.Series | None, gaps: np.ndarray, codes: np.ndarray, column: Column) -> pd.Series:
    """Levels are written as the column writes them: True, 1 or "yes"."""
    cells = np.full(len(gaps), None) if series is None else series.to_numpy(dtype=object, copy=True)
    written = {level_named(as_text(cell), column.levels): cell for cell in pd.unique(cells[~gaps])}
    if written and len(column.levels) == 2 and all(isinstance(cell, bool | np.bool_) for cell in written.values()):
        written = dict(zip(column.levels, (False, True), strict=True)) | written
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
