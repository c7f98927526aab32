"""What surrounds the data in a file that a person saved: a title, the header, a row of totals."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import NUMERIC, as_number, could_be_number, in_plain_notation, is_gap_word
from causalvae._data.read.source import File, Source, column_names, is_unnamed, matching_any
from causalvae._data.read.units import is_row_of_units, serial_dates, unit_in, words_above_numbers
from causalvae._errors import InputError, counted
from causalvae._settings import Settings

Rows = Sequence[Sequence[str]]


def is_filled(row: Sequence[str]) -> bool:
    return any(map(str.strip, row))


def _filled_cells(row: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


def usual_width(rows: Rows) -> int:
    widths = Counter(len(row) for row in rows if is_filled(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def header_position(rows: Rows, origin: str, skip_rows: int | None) -> int:
    """The first row with names, after `skip_rows`. Where that is not given, title rows are passed over."""
    candidates = [position for position in range(skip_rows or 0, len(rows)) if is_filled(rows[position])]
    if not candidates:
        after = f" after --skip-rows {skip_rows}" if skip_rows else ""
        raise InputError(f"{origin} is empty{after}. It needs a row of column names, then rows of data.")
    if skip_rows is not None:
        return candidates[0]
    width, fullest = usual_width(rows), max(map(_filled_cells, rows))

    def is_title(row: Sequence[str]) -> bool:
        lone_cell = _filled_cells(row) == 1 and bool(row[0].strip())
        return len(row) < width - 1 or (fullest > 1 and lone_cell) or 2 * _filled_cells(row) < fullest

    header = next((position for position in candidates if not is_title(rows[position])), candidates[0])
    # A row with numbers is data, so what lies above it was a header with few names.
    return candidates[0] if _reads_as_data(rows[header], rows[header + 1 :]) else header


def _reads_as_data(row: Sequence[str], below: Rows) -> bool:
    """Whether each cell is a number above numbers, or a word that comes again in its column."""
    for position, cell in enumerate(row):
        column = [other[position] for other in below if position < len(other)]
        fits = any(map(could_be_number, column)) if could_be_number(cell) else column.count(cell) > 2
        if not (fits or not cell.strip() or is_gap_word(cell)):
            return False
    return True


def _reads_as_names(rows: Rows) -> bool:
    """Whether the first row has only words that never come again, above columns of numbers or of a few levels."""
    regular = 0
    for cell, *below in zip(*(row for row in rows if is_filled(row)), strict=False):
        if cell.strip() and (could_be_number(cell) or is_gap_word(cell) or cell in below):
            return False
        regular += bool(cell.strip()) and (len(set(below)) <= len(below) / 10 or any(map(could_be_number, below)))
    return regular >= 2


@dataclass(frozen=True)
class Header:
    names: Sequence[str]
    first_row: int  # of the data, counted from 0
    units: Sequence[str]
    notes: tuple[str, ...]


def header_at(rows: Rows, header: int, origin: str, skip_rows: int | None) -> Header:
    notes, below = [], rows[header + 1 :]
    if skip_rows is None and (titles := [row for row in rows[:header] if is_filled(row)]):
        notes.append(
            f"Skipped {counted(len(titles), 'title row')} in {origin}, and took the names from row {header + 1}. "
            "--skip-rows sets another row."
        )
    if below and is_row_of_units(below[0], below[1:]):
        return Header(rows[header], header + 2, below[0], (*notes, f"Read row {header + 2} of {origin} as units."))
    if skip_rows is None and below and (_reads_as_names(below) or len(set(words_above_numbers(below[0], below))) > 1):
        raise InputError(
            f"{origin} seems to have two rows of names: row {header + 1} and the next. If row {header + 1} is a title, "
            f"pass --skip-rows {header + 1}. If the next describes the columns, delete it. "
            f"If it is data, pass --skip-rows {header}."
        )
    if _reads_as_data(rows[header], below):
        notes += _numeric_header_notes(rows[header], header, origin, skip_rows)
    return Header(rows[header], header + 1, (), tuple(notes))


def _numeric_header_notes(row: Sequence[str], position: int, origin: str, skip_rows: int | None) -> list[str]:
    """Numbers pass for names if they count the columns, or rise as years and wavelengths do."""
    numbers = np.array([as_number(cell.strip()) for cell in row if cell.strip()], dtype=float)
    steps = np.diff(numbers)
    if (steps == 1).all() and numbers[0] in (0, 1):
        return []
    if len(steps) >= 2 and (steps > 0).all():
        return [f"The column names in {origin} are numbers. If that row is data, add a row of names above it."]
    remedy = ", or lower --skip-rows" if skip_rows else ""
    raise InputError(
        f"Row {position + 1} of {origin} holds data, not column names. Add a row of names above it{remedy}."
    )


def label_positions(header: Sequence[str], origin: str, settings: Settings) -> list[int]:
    """The columns that the options call IDs, domains or categories, in which 007 is not 7."""
    names = column_names([cell.strip() for cell in header], origin)
    labels = {settings.id, settings.domain, *matching_any(settings.categorical, names)}
    labels |= {name.strip() for own in settings.subject for name in own.split(",")}
    return [position for position, name in enumerate(names) if name in labels]


def tidy_source(body: pd.DataFrame, header: Header, file: File, decimal: str, written: pd.DataFrame | None) -> Source:
    """Name the columns of `body`, remove what is not data, and read the numbers and dates that are still text."""
    origin, settings = file.origin, file.settings
    names = column_names([cell.strip() for cell in header.names], origin)
    labels = {names[position] for position in label_positions(names, origin, settings)}
    frame = body.set_axis(names, axis=1)
    if empty := [name for name in names if is_unnamed(name) and frame[name].isna().all()]:
        frame = frame.drop(columns=empty)
    texts = [str(name) for name, dtype in frame.dtypes.items() if dtype.kind not in NUMERIC]
    notes = [*header.notes]
    if (repeats := _repeated_headers(frame, set(texts))).any():
        notes.append(f"Skipped {counted(repeats.sum(), 'row')} of {origin} where the header comes again.")
        frame = frame[~repeats]
    for name in texts:
        frame[name] = _as_labels(frame[name]) if name in labels else in_plain_notation(frame[name], decimal)
    if (last := _row_of_totals(frame)) is not None:
        notes.append(f"Skipped row {last} of {origin}, which holds the totals of the rows above it.")
        frame = frame.drop(index=last)
    for name, dates in serial_dates(frame, labels | matching_any(settings.continuous, names)).items():
        frame[name] = dates
        notes.append(
            f"Read {name!r} as Excel's numbers for dates, from {dates.min():%Y-%m-%d} to {dates.max():%Y-%m-%d}. "
            "--continuous keeps the numbers."
        )
    if written is not None:
        written = written.set_axis(names, axis=1).loc[frame.index, frame.columns]
    units = {name: unit for name, cell in zip(names, header.units, strict=False) if (unit := unit_in(cell))}
    return Source(origin, frame, tuple(notes), written, decimal, units=units)


def _repeated_headers(frame: pd.DataFrame, texts: set[str]) -> np.ndarray:
    """Such a row makes text of every column that has a name."""
    named = [name for name in frame.columns.tolist() if not is_unnamed(name)]
    if len(named) < 2 or not texts.issuperset(named):
        return np.zeros(len(frame), bool)
    return np.all([frame[name].isin([name]) for name in named], axis=0)


def _as_labels(column: pd.Series) -> pd.Series:
    """pandas writes 3 as 3.0 throughout a column that has a gap, and it must still match the 3 of another file."""
    texts = [text for text in column.dropna().unique() if not is_gap_word(str(text))]
    if not all(isinstance(text, str) and re.fullmatch(r"-?[0-9]+[.,]0", text) for text in texts):
        return column
    return column.map(lambda cell: re.sub(r"[.,]0$", "", cell), na_action="ignore")


def _row_of_totals(frame: pd.DataFrame) -> int | None:
    """The number of the last row that is not empty, if it holds the sums of the rest."""
    used = np.flatnonzero(frame.notna().to_numpy().any(axis=1))
    if len(frame) < 5 or not len(used):
        return None
    numbers = frame.select_dtypes("number", exclude="timedelta").to_numpy(dtype=float)
    last = numbers[used[-1]]
    given = np.isfinite(last) & (last != 0)
    with np.errstate(invalid="ignore", over="ignore"):  # an infinite cell is refused later
        is_total = given.sum() >= 2 and np.isclose(np.nansum(numbers, axis=0), 2 * last, rtol=1e-3)[given].all()
    return int(frame.index[used[-1]]) if is_total else None
