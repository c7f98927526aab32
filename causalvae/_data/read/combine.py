"""One frame from the user's data: several files are stacked as domains or joined as modalities."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import Cells
from causalvae._data.read.inputs import check_reading_options, is_path, read_source
from causalvae._data.read.labelled import in_code_order
from causalvae._data.read.source import COMPRESSED, Source, is_unnamed, matching_any, without_empty_rows
from causalvae._data.table import check_size
from causalvae._errors import InputError, counted, joined, listed, unknown_name
from causalvae._settings import Settings


@dataclass(frozen=True, eq=False)
class Combined:
    frame: pd.DataFrame
    parts: tuple[tuple[Source, np.ndarray], ...]  # each source, and its row for each row of `frame`, or −1
    files: Cells | None = None  # the file of each row, where files were stacked
    modality_of: dict[str, str] = field(default_factory=dict)  # the file of each column, where they were joined
    notes: tuple[str, ...] = ()

    @property
    def origin(self) -> str:
        return joined([source.origin for source, _ in self.parts])

    def place(self, column: str, row: int) -> str:
        """Where the user finds a cell."""
        present = [(source, rows[row]) for source, rows in self.parts if rows[row] >= 0]
        source, own_row = next((part for part in present if column in part[0].frame), present[0])
        return f"row {source.frame.index[own_row]} of {source.origin}"

    def captions(self, name: str) -> tuple[str | None, str | None]:
        """A column's label and unit, from the first file that gives them."""
        labels = (source.labels.get(name) for source, _ in self.parts)
        units = (source.units.get(name) for source, _ in self.parts)
        return next(filter(None, labels), None), next(filter(None, units), None)

    def written(self, name: str, shared: bool) -> np.ndarray:
        """A column's cells as their files hold them. Of joined files the first has it, unless it is `shared`."""
        cells = np.full(len(self.frame), np.nan, dtype=object)
        parts = [(source, rows) for source, rows in self.parts if name in source.frame]
        for source, rows in parts if shared or self.files is not None else parts[:1]:
            own = source.frame[name] if source.written is None else source.written[name].loc[source.frame.index]
            wanted = (rows >= 0) & pd.isna(cells)
            cells[wanted] = own.to_numpy(dtype=object)[rows[wanted]]
        return cells


def paths_in(data: Any) -> list[str]:
    return [os.fspath(item) for item in _inputs(data).values() if is_path(item)]


def combine(data: Any, settings: Settings, keep_written: bool = False) -> Combined:
    inputs = _inputs(data)
    check_reading_options(inputs.values(), settings)
    sources = {
        name: read_source(item, settings, f"the table {name!r}" if name else "the table", keep_written)
        for name, item in inputs.items()
    }
    notes = tuple(note for source in sources.values() for note in source.notes)
    if len(sources) > 1 and not _share_most_columns(list(sources.values()), settings):
        return _join(sources, settings, notes)
    return _stack(sources, settings, notes)


def _inputs(data: Any) -> dict[str, Any]:
    """Each table under the name of its domain or modality."""

    def is_table(item: Any) -> bool:
        return is_path(item) or isinstance(item, pd.DataFrame | pd.Series) or getattr(item, "ndim", 0) == 2

    if isinstance(data, Mapping | list | tuple) and not data:
        raise InputError("No data was given. Name a file, or pass a DataFrame.")
    if isinstance(data, Mapping):
        if not all(map(is_table, data.values())):
            raise InputError("A dict maps each domain or modality to its table. For columns, pass pd.DataFrame(data).")
        return {str(name): item for name, item in data.items()}
    if not isinstance(data, list | tuple) or not all(map(is_table, data)):
        return {"": data}
    if len(data) == 1:
        return {"": data[0]}
    if not all(map(is_path, data)):
        return {str(number): item for number, item in enumerate(data, start=1)}
    return _by_file_name(data)


def _by_file_name(data: Sequence[Any]) -> dict[str, Any]:
    """By their stems, or else their folders, or else their whole paths."""
    paths = [Path(item) for item in data]
    stems = [Path(path.stem).stem if path.suffix.lower() in COMPRESSED else path.stem for path in paths]
    for names in (stems, [path.absolute().parent.name for path in paths], [str(path) for path in paths]):
        if len(set(names)) == len(paths):
            return dict(zip(names, data, strict=True))
    raise InputError(f"{Counter(paths).most_common(1)[0][0]} is given twice. Name each file once.")


def _own_columns(source: Source, settings: Settings) -> set[str]:
    names = list(source.frame.columns)
    ignored = matching_any(settings.ignore, names)
    return {name for name in names if not is_unnamed(name)} - ignored - {settings.id, settings.domain}


def _share_most_columns(sources: list[Source], settings: Settings) -> bool:
    """True if every two share most columns, False if none share any. Anything between is an error."""
    pairs = list(combinations([(source.origin, _own_columns(source, settings)) for source in sources], 2))
    if all(2 * len(a & b) > max(len(a), len(b)) for (_, a), (_, b) in pairs):
        return True
    sharing = [(first, second, a & b) for (first, a), (second, b) in pairs if a & b]
    if not sharing:
        return False
    first, second, shared = min(sharing, key=lambda pair: len(pair[2]))
    raise InputError(
        f"The files are neither domains, which all share most columns, nor modalities, which share none but --id: "
        f"{first} and {second} share {listed(sorted(shared))}. For modalities, name the key with --id and rename or "
        "--ignore other shared columns. For domains, give the same column the same name in each file."
    )


def _stack(sources: dict[str, Source], settings: Settings, notes: tuple[str, ...]) -> Combined:
    trimmed = [replace(source, frame=without_empty_rows(source.frame)) for source in sources.values()]
    for source in trimmed:
        if source.frame.empty:
            raise InputError(f"{source.origin} has no rows of data. Check that it was saved whole.")
        if settings.id is not None:
            _ids(source, settings.id)
    if len(trimmed) == 1:
        frame = trimmed[0].frame
        return Combined(frame, ((trimmed[0], np.arange(len(frame))),), notes=notes)
    lengths = [len(source.frame) for source in trimmed]
    check_size("The stack of files", sum(lengths), len(set().union(*(source.frame.columns for source in trimmed))))
    file_of_row = np.repeat(np.arange(len(trimmed)), lengths)
    own_row = np.concatenate([np.arange(length) for length in lengths])
    parts = tuple((source, np.where(file_of_row == file, own_row, -1)) for file, source in enumerate(trimmed))
    frame = pd.concat([source.frame for source in trimmed], ignore_index=True)
    for name in frame.columns[frame.dtypes == "object"]:
        frame[name] = in_code_order(frame[name])
    return Combined(frame, parts, files=Cells(file_of_row, tuple(sources)), notes=(*notes, *_header_notes(trimmed)))


def _header_notes(sources: list[Source]) -> list[str]:
    """Names that differ only in case or punctuation, and of which no file has both."""
    first_seen: dict[str, tuple[str, Source]] = {}
    pairs = {}
    for source in sources:
        for name in source.frame.columns:
            other, holder = first_seen.setdefault(re.sub(r"[\s_.]", "", name).casefold(), (name, source))
            if other not in source.frame and name not in holder.frame:
                pairs[other, name] = f"{other!r} in {holder.origin} and {name!r} in {source.origin}"
    if not pairs:
        return []
    return [f"Taken as two columns: {joined([*pairs.values()])}. If they are one, name it alike in each file."]


def _ids(source: Source, key: str) -> pd.Index:
    if key not in source.frame:
        raise InputError(f"--id, in {source.origin}: {unknown_name('column', key, source.frame.columns)}")
    cells = Cells.of(source.frame[key])
    if (cells.codes < 0).any():
        row = source.frame.index[int(np.argmin(cells.codes))]
        raise InputError(f"Row {row} of {source.origin} has no {key!r}. Give each row an ID, or delete that row.")
    if len(cells.texts) < len(cells.codes):
        repeated = int(np.argmax(cells.counts()))
        rows = joined([str(row) for row in source.frame.index[cells.codes == repeated]], most=3)
        raise InputError(
            f"The ID {cells.texts[repeated]!r} is repeated in column {key!r}, in rows {rows} of {source.origin}. "
            "Keep one row for each ID."
        )
    return pd.Index(cells.texts, dtype=object)[cells.codes]


def _join(sources: dict[str, Source], settings: Settings, notes: tuple[str, ...]) -> Combined:
    trimmed = [replace(source, frame=without_empty_rows(source.frame)) for source in sources.values()]
    if settings.id is None:
        parts = _align_by_position(list(sources.values()), trimmed)
        notes += (f"Joined {len(parts)} tables as modalities, row by row. To join them on a column, pass --id.",)
    else:
        parts = _align_by_id(trimmed, settings.id)
        notes += (_id_note(parts), *_spelling_notes(parts, settings.id))
    check_size("The joined table", len(parts[0][1]), sum(source.frame.shape[1] for source, _ in parts))
    columns: dict[str, pd.Series] = {}
    modality_of = {}
    for modality, (source, rows) in zip(sources, parts, strict=True):
        for name, column in source.frame.reset_index(drop=True).reindex(rows).reset_index(drop=True).items():
            name = str(name)
            if name not in columns:
                columns[name], modality_of[name] = column, modality
            elif name == settings.domain or (is_unnamed(name) and settings.id is None):
                columns[name] = _agreed(columns[name], column, name, source.origin)
    return Combined(pd.DataFrame(columns), parts, modality_of=modality_of, notes=notes)


def _agreed(earlier: pd.Series, later: pd.Series, name: str, origin: str) -> pd.Series:
    earlier, later = earlier.astype(object), later.astype(object)
    if (earlier.notna() & later.notna() & (earlier != later)).any():
        remedy = f"Join on it with --id {name!r}." if is_unnamed(name) else "Make them agree, or keep it in one file."
        raise InputError(f"Column {name!r} of {origin} disagrees with the files before it. {remedy}")
    return earlier.where(earlier.notna(), later)


def _align_by_position(whole: list[Source], trimmed: list[Source]) -> tuple[tuple[Source, np.ndarray], ...]:
    """An empty row is an absent modality if that makes the lengths agree."""
    for sources in (whole, trimmed):
        if len({len(source.frame) for source in sources}) == 1:
            return tuple((source, np.arange(len(source.frame))) for source in sources)
    lengths = joined([f"{source.origin} has {counted(len(source.frame), 'row')}" for source in trimmed])
    raise InputError(f"The files cannot be joined row by row: {lengths}. Name the column that links them with --id.")


def _align_by_id(sources: list[Source], key: str) -> tuple[tuple[Source, np.ndarray], ...]:
    ids = [_ids(source, key) for source in sources]
    everyone = pd.Index(np.concatenate(ids), dtype=object)
    for source, own in zip(sources, ids, strict=True):
        if not own.isin(everyone[everyone.duplicated()]).any():
            example = f", such as {own[0]!r}," if len(own) else ""
            raise InputError(
                f"No {key!r} of {source.origin}{example} is in another file. Write the IDs the same way in each."
            )
    return tuple((source, own.get_indexer(everyone.unique())) for source, own in zip(sources, ids, strict=True))


def _spelling_notes(parts: tuple[tuple[Source, np.ndarray], ...], key: str) -> list[str]:
    """A spreadsheet drops the zeros of 007, and the ID then matches nothing."""
    everywhere = np.all([rows >= 0 for _, rows in parts], axis=0)
    first_seen: dict[str, tuple[str, str]] = {}
    for source, rows in parts:
        for text in _ids(source, key)[rows[(rows >= 0) & ~everywhere]]:
            other, origin = first_seen.setdefault(text.lstrip("0").casefold(), (text, source.origin))
            if other != text and origin != source.origin:
                return [
                    f"IDs are joined on their text, so {other!r} in {origin} and {text!r} in {source.origin} are two "
                    "rows. If they are one, write the IDs the same way in each file."
                ]
    return []


def _id_note(parts: tuple[tuple[Source, np.ndarray], ...]) -> str:
    absent = np.array([rows < 0 for _, rows in parts])
    note = f"Joined {len(parts)} tables as modalities, on {counted(absent.shape[1], 'ID')}."
    if not absent.any():
        return note
    lacks = [
        f"{source.origin} lacks {gone.sum():,}" for (source, _), gone in zip(parts, absent, strict=True) if gone.any()
    ]
    return f"{note} IDs found in only some of them: {absent.any(axis=0).sum():,} ({joined(lacks)}). Their rows stay in."
