"""From the user's rows to a `Sample`: matched to the result, checked, and with the gaps drawn."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import missing_codes
from causalvae._data.columns.censoring import draw_censored
from causalvae._data.columns.codes import Codes, code_names
from causalvae._data.columns.kinds import Kind, LeftOut, typed_column
from causalvae._data.columns.strays import without_strays
from causalvae._data.frames import encode, labels_in
from causalvae._data.read.checksum import checksum
from causalvae._data.read.combine import paths_in
from causalvae._data.rows import Rows
from causalvae._data.table import FEWEST_ROWS, Column
from causalvae._data.time.periods import same_for_all, shaken_periods, within_both
from causalvae._errors import InputError, counted, joined, listed, matching, select, unknown_name
from causalvae._queries.effects.estimators.estimator import Sample
from causalvae._queries.new_rows import READING_OPTIONS, domain_of_rows, missing_in, model_table, read_like_learned
from causalvae._scm.latent.gaps import Gaussian
from causalvae._scm.record import Record
from causalvae._settings import flag
from causalvae._stats.bases import indicators
from causalvae._stats.groups import centred, extremes_by, means_by

# By the most rows: the folds, and the most imputations. A longer table needs fewer of both.
_EFFORT = ((5000, 10, 10), (100_000, 5, 5), (np.inf, 2, 2))
_BRIEF_EFFORT = ((2000, 5, 3), (np.inf, 2, 2))  # for the many fits of alternative sets
_DEALT = 10  # folds, which each of those numbers divides
_FLOOR = 0.05  # a least value that this share of the rows holds, as no earnings, is a state of its own
_MOST_GROUPS, _FEW_VALUES = 30, 6
_MOST_CODES = 9  # a number with so few values may be codes of groups, so each value gets a term
_AT_ONCE = 50_000  # rows whose gaps are drawn together


class UserRows:
    """A table whose columns are the model's, then any others that the question names. Methods take their positions."""

    def __init__(
        self, record: Record, data: Any, reading: Mapping[str, Any], weights: str | None, remembered: bool = False
    ) -> None:
        self._record, self.notes, self.remembered = record, list[str](), remembered
        self.files = () if remembered else tuple(paths_in(data))  # those of --data
        self.options = {} if remembered else {"data": self.files or "DATA.csv", **reading}  # which ask for them again
        reading = {option: record.settings.get(option) if remembered else None for option in READING_OPTIONS} | dict(
            reading
        )
        self._combined, _, domains = read_like_learned(record, data, reading, None)
        self.frame = frame = self._combined.frame.reset_index(drop=True)
        if len(frame) < FEWEST_ROWS:
            raise InputError(f"Too few rows: {self._combined.origin} has {len(frame)}. An effect needs {FEWEST_ROWS}.")
        of_row = None
        if record.domains:
            named = domains is not None or record.settings.get("domain") in frame
            of_row = domain_of_rows(record, frame, domains) if named else np.zeros(len(frame), int)
            if not named:
                self.notes.append(f"The rows name no domain, and are taken as from {record.domains[0]}.")
        table, self._strays = without_strays(model_table(record, frame, of_row))
        self.table, self.subjects = table, table.subject_of_row
        self.columns: list[Column] = list(record.model_columns)
        self.cells: list[np.ndarray] = [*table.values.T]
        self.weights = np.ones(len(frame)) if weights is None else self._weights(weights)
        self.used = self.weights > 0
        _, self.folds, self._most_imputations = next(effort for effort in _EFFORT if len(frame) <= effort[0])
        rows = Rows(table)
        self.units, self._fold_of_row = rows.units, rows.folds(_DEALT, record.settings.get("seed", 0))
        self.cluster: str | None = None  # the column whose groups are the units, if it is not the result's subject
        self.domain = None
        if table.domain_of_row is not None:
            domain = Column(record.settings.get("domain", "domain"), "category", record.domains)
            self.domain = self._add(domain, table.domain_of_row.astype(float))

    def briefly(self) -> "UserRows":
        """The same rows, with fewer folds and imputations."""
        rows = copy(self)
        _, rows.folds, rows._most_imputations = next(own for own in _BRIEF_EFFORT if len(self.used) <= own[0])
        return rows

    def among(self, kept: np.ndarray) -> "UserRows":
        rows = copy(self)
        rows.used = self.used & kept
        return rows

    def clustered(self, name: str, codes: np.ndarray) -> "UserRows":
        """The same rows, with larger units."""
        rows, rng = copy(self), np.random.default_rng(self._record.settings.get("seed", 0))
        rows.cluster, rows.units = name, codes
        rows._fold_of_row = rng.permutation(codes.max() + 1)[codes] % _DEALT
        return rows

    def _add(self, column: Column, cells: np.ndarray) -> int:
        self.columns.append(column)
        self.cells.append(cells)
        return len(self.cells) - 1

    def _typed(self, name: str, option: str, kind: Kind | None) -> tuple[Column, np.ndarray]:
        if name not in self.frame:
            raise InputError(f"{option}: {unknown_name('column', name, self.frame.columns)}")
        missing = missing_codes(missing_in(self._record), list(self.frame.columns), strict=False)
        typed = typed_column(name, self._combined.frame[name], kind, missing[name], self._combined.place)
        if isinstance(typed, LeftOut):
            raise InputError(f"{option}: column {name!r} cannot be used: {typed.reason}. Name another.")
        return typed

    def _weights(self, name: str) -> np.ndarray:
        if name not in self.frame:
            raise InputError(f"--weights: {unknown_name('column', name, self.frame.columns)}")
        weights = encode(self.frame[[name]], [Column(name)], missing_in(self._record))[:, 0]
        for wrong, what in ((weights < 0, "negative"), (np.isnan(weights), "empty")):
            if wrong.any():
                raise InputError(
                    f"--weights: {name!r} is {what} in {counted(wrong.sum(), 'row')}, first in "
                    f"{self._combined.place(name, int(np.argmax(wrong)))}. Give each row a weight of 0 or more."
                )
        if np.count_nonzero(weights) < FEWEST_ROWS:
            raise InputError(f"--weights: {name!r} is 0 in nearly every row. An effect needs {FEWEST_ROWS} others.")
        return weights / weights.mean()

    def position(self, name: str, option: str) -> int:
        """Of a column of the result, or of the table alone."""
        for at, column in enumerate(self.columns):
            if name in (column.name, *column.indicators):
                if column.added == "hidden":
                    raise InputError(f"{option}: {name!r} is a hidden cause, which no row shows. Name a column.")
                return at
        asked = any(matching(pattern, [name]) for pattern in self._record.settings.get("categorical", ()))
        return self._add(*self._typed(name, option, "category" if asked else None))

    def positions(self, patterns: Sequence[str], option: str) -> list[int]:
        """A vector-valued node stands for its columns."""
        known = dict.fromkeys([*self.frame.columns, *(n for own in self.columns for n in (own.name, own.node))])
        names = [name for pattern in patterns if pattern for name in select(pattern, known, option)]
        members = ([column.name for column in self.columns if column.block == name] or [name] for name in names)
        return sorted({self.position(name, option) for own in members for name in own})

    def mediators(self, name: str) -> list[int]:
        """A coded block stands for its code, and any other block for its columns."""
        members, model = [at for at, own in enumerate(self._record.columns) if own.block == name], self._record.model
        codec = model.coding.nodes[model.coding.node_of_column[members[0]]] if members and model else None
        if not isinstance(codec, Codes):
            return members
        codes = codec.encode(self.table.values, self.table.domain_of_row)
        return [self._add(Column(own, block=name), codes[at]) for at, own in enumerate(code_names(name, codec.size))]

    def check(self, needed: Sequence[int]) -> None:
        """That the table has these columns, and that they are like those that the result was learned from."""
        origin, record = self._combined.origin, self._record
        own = [record.columns[at] for at in needed if at < len(record.columns)]
        present = labels_in(self.frame, record.columns)
        if absent := [column.name for column in own if present.keys().isdisjoint(column.own_names)]:
            raise InputError(
                f"The data do not match the result: {origin} lacks {listed(absent)}, which this effect needs. "
                "Give the table that the result was learned from, or one with the same columns."
            )
        for at in needed:
            name, cells = self.columns[at].name, self.cells[at][self.used]
            if np.isnan(cells).all():
                raise InputError(f"Column {name!r} is empty in {origin}, and this effect needs it. Check the file.")
            self.notes += [note for note in self._strays if note.startswith(f"Column {name!r}")]
            is_new = not (self.remembered or record.domains) and at < len(record.columns)
            spread = record.summaries.spreads.get(name) if record.summaries and is_new else None
            if spread and not spread.deciles[0] <= np.nanmedian(cells) <= spread.deciles[-1]:
                self.notes.append(
                    f"The data do not match the result: {name} has the median {np.nanmedian(cells):g} in {origin}, "
                    f"and lay mostly from {spread.deciles[0]:g} to {spread.deciles[-1]:g} in the rows that were "
                    "learned from. Check its units. The graph and the model's estimate may not hold for these rows."
                )

    def groups(self, at: int) -> dict[str, np.ndarray]:
        """The rows of each level or value of a column, or of each third of a number's range."""
        column, cells = self.columns[at], self.cells[at]
        values = np.unique(cells[~np.isnan(cells)])
        if len(column.levels) > _MOST_GROUPS:
            raise InputError(
                f"--by: {column.name!r} has {len(column.levels)} levels, and the limit is {_MOST_GROUPS}. Merge some."
            )
        if column.levels:
            return {level: cells == code for code, level in enumerate(column.levels)}
        if len(values) <= _FEW_VALUES:
            return {f"{value:g}": cells == value for value in values}
        cuts = np.unique(np.nanquantile(cells, [1 / 3, 2 / 3], method="lower"))
        thirds = (~np.isnan(cells) & (np.searchsorted(cuts, cells) == third) for third in range(len(cuts) + 1))
        return {f"{cells[rows].min():.5g} to {cells[rows].max():.5g}": rows for rows in thirds if rows.any()}

    def changes_within_subjects(self, at: int) -> bool:
        cells = self.cells[at]
        return self.subjects is not None and bool(np.nanstd(centred(cells, self.subjects)) > 1e-6 * np.nanstd(cells))

    def is_set_by_domain(self, at: int) -> bool:
        """Whether each domain has one value of the column and lies in one unit, so that domains are compared."""
        if self.domain is None or self.cluster is None:
            return False
        both = np.column_stack([self.cells[at], self.units])[self.used]
        low, high = extremes_by(self.cells[self.domain][self.used].astype(int), both)
        return not (low < high).any()

    def gaps_in(self, columns: Sequence[int]) -> np.ndarray:
        gaps = [np.isnan(self.cells[at]) for at in columns]
        return np.any([np.zeros(len(self.used), bool), *gaps], axis=0) & self.used

    def imputations(self, columns: Sequence[int]) -> int:
        """About one for each percent of the rows with a gap or a censored cell (White, Royston and Wood 2011)."""
        unknown = self.gaps_in(columns)
        for own in self.table.censored:
            unknown = unknown | (own.sides != 0) & (own.column in columns)
        percent = 100 * unknown.sum() / self.used.sum()
        return int(np.clip(np.ceil(percent), 2, self._most_imputations)) if percent else 1

    def lines(self, at: int) -> np.ndarray:
        """A number, or the indicators of a category's levels but the first."""
        return _lines(self.columns[at], self.cells[at])

    def inputs(self, at: int) -> np.ndarray:
        """A column's standardised inputs to a model, with the mean in a gap."""
        return np.nan_to_num(np.reshape(_inputs(self.columns[at], self.cells[at]), (-1, len(self.used))))

    def samples(self, cause: int, outcome: int, adjusted: Sequence[int], within: bool = False) -> Iterator[Sample]:
        """One for each imputation of the gaps in the adjustment set. Gaps in the cause and the outcome stay."""
        levels, gappy = len(self.columns[outcome].levels), self.gaps_in(adjusted)
        censored = [own.column for own in self.table.censored if own.column in (cause, outcome, *adjusted)]
        subjects, folds = self.subjects if within else None, self._fold_of_row % self.folds
        for seed in range(self.imputations([*adjusted, *censored])):
            rng = np.random.default_rng(seed)
            drawn = self._drawn(np.flatnonzero(gappy), adjusted, rng)
            if seed and censored:
                values = draw_censored(self.table, seed).values
                drawn |= {
                    at: np.where(np.isnan(values[:, at]), drawn.get(at, np.nan), values[:, at]) for at in censored
                }
            causes, cells = (drawn.get(at, self.cells[at]) for at in (cause, outcome))
            outcomes = np.where(self.used, indicators(cells, levels).T if levels else cells[None], np.nan)
            filled = (line for at in adjusted for line in _inputs(self.columns[at], drawn.get(at, self.cells[at])))
            inputs = np.reshape([*filled], (-1, len(cells)))
            if np.isnan(inputs).any():  # columns that the model does not know
                guides = [line for at in (cause, outcome) for line in _inputs(self.columns[at], self.cells[at])]
                both = np.vstack([inputs, *guides])
                inputs = Gaussian.fit(both[:, :: 1 + len(cells) // _AT_ONCE]).fill(both, rng)[: len(inputs)]
            if subjects is not None:
                lines = np.where(self.used, np.vstack([self.lines(cause), inputs]), np.nan)
                inputs = np.vstack([inputs, *_as_inputs(means_by(subjects, lines.T)[subjects].T, lines)])
                if shaken_periods(self.table) is not None and not same_for_all(self.table)[cause]:
                    inputs = np.vstack([inputs, *_as_inputs(lines - within_both(self.table, lines.T).T, lines)])
            yield Sample(causes, outcomes, inputs, self.weights * self.used, self.units, folds, subjects)

    def _drawn(self, rows: np.ndarray, adjusted: Sequence[int], rng: np.random.Generator) -> dict[int, np.ndarray]:
        """Columns with their gaps drawn from the fitted model, given all else in the row, the outcome too."""
        model, width, domains = self._record.model, len(self._record.model_columns), self.table.domain_of_row
        drawn = {at: self.cells[at].copy() for at in adjusted if at < width and np.isnan(self.cells[at][rows]).any()}
        for part in np.array_split(rows, 1 + len(rows) // _AT_ONCE) if drawn else ():
            if model is not None:
                values = np.column_stack([cells[part] for cells in self.cells[:width]])
                values = model.draw_gaps(values, None if domains is None else domains[part], rng)
                for at, cells in drawn.items():
                    cells[part] = values[:, at]
        return drawn


def rows_for(record: Record, data: Any, kept: Any, reading: Mapping[str, Any], weights: str | None) -> UserRows | None:
    """`data` if it is given. Else the table that was learned from: as a live result `kept` it, or from its files."""
    for name in reading.keys() - set(READING_OPTIONS):
        raise TypeError(f"got an unexpected keyword argument {name!r}")
    reading = {name: value for name, value in reading.items() if value is not None}
    if data is not None:
        return UserRows(record, data, reading, weights)
    if reading:
        raise InputError(f"{flag(next(iter(reading)))} says how to read --data. Add that, or drop it.")
    data = kept if kept is not None and _files_unchanged(record) else _remembered_files(record)
    return None if data is None else UserRows(record, data, {}, weights, remembered=True)


def why_no_rows(record: Record) -> str:
    if record.inputs and not _files_unchanged(record):
        return f"{joined(record.sources)} is gone or has changed since it was learned from"
    return "this result does not know where its table is"


def _remembered_files(record: Record) -> list[str] | None:
    """The files that were learned from, if they are unchanged and their paths say all that was said of them."""
    named_apart = record.domains and "domain" not in record.settings
    if named_apart and {Path(path).stem for path in record.inputs} != set(record.domains):
        return None
    return list(record.inputs) if record.inputs and _files_unchanged(record) else None


def _files_unchanged(record: Record) -> bool:
    return all(
        digest and checksum(path) == digest for path, digest in zip(record.inputs, record.checksums, strict=True)
    )


def _lines(column: Column, cells: np.ndarray) -> np.ndarray:
    return indicators(cells, len(column.levels)).T[1:] if column.levels else cells[None]


def _inputs(column: Column, cells: np.ndarray) -> list[np.ndarray]:
    lines, values = [*_lines(column, cells)], np.sort(pd.unique(cells[~np.isnan(cells)]))
    if not column.levels and len(values) <= _MOST_CODES:
        lines += [np.where(np.isnan(cells), np.nan, cells == value) for value in values[1:-1]]
    elif not column.levels and (cells == values[0]).mean() > _FLOOR:
        lines.append(np.where(np.isnan(cells), np.nan, cells == values[0]))
    return [(line - np.nanmean(line)) / spread for line in lines if (spread := np.nanstd(line)) > 0]


def _as_inputs(group_means: np.ndarray, lines: np.ndarray) -> Iterator[np.ndarray]:
    """Adjusting for them compares rows within each subject, or period (Mundlak 1978)."""
    for means, line in zip(group_means, lines, strict=True):
        if np.nanstd(means - line) > 1e-9 < np.nanstd(means):
            yield np.nan_to_num((means - np.nanmean(means)) / np.nanstd(means))
