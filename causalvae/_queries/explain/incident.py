"""A user's new rows, matched to a result: its columns, the levels that it never saw, and what used to be constant."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import Cells, as_number, is_gap_word, missing_codes
from causalvae._data.columns.coding import Numbers
from causalvae._data.frames import labels_in, level_named, own_columns
from causalvae._data.read.inputs import TEXT, is_path, read_source
from causalvae._data.read.source import column_names
from causalvae._data.table import Table
from causalvae._data.time.timeline import Given, History
from causalvae._errors import InputError, listed, matching
from causalvae._queries.explain.filling import Filled, fill
from causalvae._queries.explain.normal import Normal
from causalvae._queries.explain.replay import Past
from causalvae._queries.interventions import model_of
from causalvae._queries.new_rows import domain_of_rows, missing_in, model_table, read_like_learned
from causalvae._scm.mechanisms.mechanism import apply_readings
from causalvae._scm.record import Record
from causalvae._settings import Settings

_FARTHEST = 1e15  # deviations; a power of it still fits a float

Reading = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Incident:
    frame: pd.DataFrame
    values: np.ndarray  # rows × the model's columns; a new level is a gap here
    domains: np.ndarray
    new_levels: dict[int, np.ndarray]  # by column, the text of each row's new level, or ""
    departures: dict[str, np.ndarray]  # by column that was constant, the text of each row that differs, or ""
    notes: tuple[str, ...]
    table: Table | None = None  # None once rows are taken out of their order

    @property
    def history(self) -> History | None:
        return None if self.table is None else History.of(self.table)

    def take(self, rows: np.ndarray) -> "Incident":
        """These rows, with their past as it stands."""
        new_levels, departures = (
            {key: texts[rows] for key, texts in part.items() if (texts[rows] != "").any()}
            for part in (self.new_levels, self.departures)
        )
        taken = self.frame.iloc[rows], self.values[rows], self.domains[rows]
        return Incident(*taken, new_levels, departures, self.notes)  # type: ignore[arg-type]

    def filled(self, normal: Normal) -> Filled:
        model = normal.model

        def encoded(values: np.ndarray) -> np.ndarray:
            return apply_readings(model.readings, model.coding.encode(values, self.domains))

        cells = np.clip(encoded(self.values), -_FARTHEST, _FARTHEST)
        for column, texts in self.new_levels.items():
            cells[normal.variable_of(column), texts != ""] = len(normal.record.columns[column].levels)
        unseen = {v for v in normal.laws if np.isnan(cells[v]).all()}
        start = None
        if any(unseen & set(law.parents) and not (law.is_straight or law.levels) for law in normal.laws.values()):
            # A cell outside the data would drag the model's guess with it.
            far, values = (cells < normal.ranges[:, :1]) | (cells > normal.ranges[:, 1:]), self.values.copy()
            for codec, members in zip(model.coding.nodes, model.coding.members, strict=True):
                values[np.ix_(far[list(members)].any(axis=0), np.array(codec.columns))] = np.nan
            start = encoded(model.impute(values, self.domains)[0])
        rows = fill(normal.laws, cells, start)
        levels = {normal.variable_of(column) for column in given_columns(normal.record, "level")}
        return replace(rows, inferred=rows.inferred | levels)

    def pasts(self, normal: Normal) -> list[Past]:
        coding, record, history, found = normal.model.coding, normal.record, self.history, list[Past]()
        for column, given in given_columns(record, "past").items() if history else ():
            source, rows = given.source, history.before(given.lag)  # type: ignore[union-attr]
            own, theirs = (coding.nodes[coding.node_of_column[at]] for at in (column, source))
            if own.size == theirs.size == 1 and len(own.columns) == len(theirs.columns) == 1:
                factor: Any = normal.unit_of(source) / normal.unit_of(column)
                if own.levels:
                    factor = np.append(np.argsort(own.order)[theirs.order], own.levels)  # type: ignore[union-attr]
                found.append(Past(normal.variable_of(column), normal.variable_of(source), rows, factor))
        forecasts = record.timeline.forecast_weights(len(record.columns)) if record.timeline and history else {}
        for column, weights in forecasts.items():
            for ((source, level), lag), weight in weights.items():
                if level < 0 and not record.columns[source].block:
                    rows = history.before(lag)  # type: ignore[union-attr]
                    factor = weight * normal.unit_of(source) / normal.unit_of(column)
                    found.append(Past(normal.variable_of(column), normal.variable_of(source), rows, factor))
        return found


def given_columns(record: Record, kind: str) -> dict[int, Given]:
    """The columns that time or subjects add to the model, of one kind."""
    added = enumerate(record.timeline.given if record.timeline else (), len(record.columns))
    return {column: given for column, given in added if given.kind == kind}


def constants_of(record: Record) -> dict[str, str]:
    return record.summaries.baseline.constants if record.summaries and record.summaries.baseline else {}


def frame_of(data: Any, record: Record, reading: Reading) -> pd.DataFrame:
    """A Series or a dict of single values is one row."""
    if isinstance(data, pd.Series):
        return data.to_frame().T.infer_objects()
    if isinstance(data, Mapping):
        return pd.DataFrame([data] if not any(map(np.ndim, data.values())) else data)
    if isinstance(data, pd.DataFrame):
        return data
    if not is_path(data):
        return read_source(data, Settings()).frame
    options = dict.fromkeys(TEXT.options) | {"sheet": None} | dict(reading)
    return read_like_learned(record, data, options, None)[0].frame.reset_index(drop=True)


def read_incident(record: Record, frame: pd.DataFrame, domain: str | None) -> Incident:
    model_of(record)  # refuses a result that has none
    if not len(frame):
        raise InputError("The new data have no rows.")
    wanted = {*(column.name for column in own_columns(record.columns)), record.settings.get("domain")}
    if in_index := [name for name in frame.index.names if name is not None and name in wanted and name not in frame]:
        frame = frame.reset_index(in_index)
    label_of, names = labels_in(frame, record.columns), column_names(frame.columns, "the table")
    codes = missing_codes(missing_in(record), {*label_of, *names}, strict=False)
    known, new_levels, notes = frame.copy(deep=False), {}, []
    for position, column in enumerate(record.columns):
        if column.levels and column.name in label_of:
            levels, label = (*column.levels, *column.pooled), label_of[column.name]
            texts = _texts_unlike(frame[label], codes[column.name], _is_level, levels)
            if (texts != "").any():
                known[label], new_levels[position] = frame[label].astype(object).mask(texts != ""), texts
    if record.domains and domain is None and record.settings.get("domain") not in set(map(str, frame.columns)):
        domain, advice = record.domains[0], "--from-domain (domain= in Python) names another"
        notes.append(f"The rows were compared with the reference domain, {domain!r}; {advice}.")
    table = model_table(record, known, domain_of_rows(record, frame, domain))
    domains = np.zeros(len(frame), int) if table.domain_of_row is None else table.domain_of_row
    constants, departures = constants_of(record), dict[str, np.ndarray]()
    for name, label in zip(names, frame.columns, strict=True):
        if name in constants:
            texts = _texts_unlike(frame[label], codes[name], _same, constants[name])
            departures |= {name: texts} if (texts != "").any() else {}
    expected = {*label_of.values(), *constants, *(record.settings.get(key) for key in ("domain", "id"))}
    expected |= {name for pattern in record.settings.get("ignore", ()) for name in matching(pattern, names)}
    expected |= {*record.timeline.time, record.timeline.subject} if record.timeline else set()
    if extra := [name for name, label in zip(names, frame.columns, strict=True) if not {name, label} & expected]:
        notes.append(f"Ignored {listed(extra)}: not in the result.")
    empty = np.isnan(table.values).all(axis=0)
    if absent := [column.name for at, column in enumerate(record.columns) if empty[at] and at not in new_levels]:
        notes.append(f"The new data have no values of {listed(absent)}. A change there may be put down to its effects.")
    if any(empty[column] for column in given_columns(record, "past")):
        notes.append("The new data lack some earlier steps that the model needs. Add the rows just before them.")
    return Incident(frame, _with_levels_shrunk(table, record), domains, new_levels, departures, tuple(notes), table)


def _with_levels_shrunk(table: Table, record: Record) -> np.ndarray:
    """A subject's level is a mean of residuals. From fewer rows than usual it is noisier, and that part goes back."""
    values, timeline, model = table.values.copy(), record.timeline, model_of(record)
    if timeline and table.subject_of_row is not None:
        visits = np.bincount(table.subject_of_row)[table.subject_of_row]
        extra = np.maximum(1 / visits - timeline.subjects / record.rows, 0)
        for column, given in given_columns(record, "level").items():
            own, source = (model.coding.nodes[model.coding.node_of_column[at]] for at in (column, given.source))
            if isinstance(own, Numbers) and isinstance(source, Numbers):
                kept = own.scale[0] ** 2 / (own.scale[0] ** 2 + extra * source.scale[0] ** 2)
                values[:, column] = own.centre[0] + kept * (values[:, column] - own.centre[0])
    return values


def _texts_unlike(series: pd.Series, missing: set[str], is_known: Callable[[str, Any], bool], known: Any) -> np.ndarray:
    cells = Cells.of(series, missing)
    texts = ["" if is_known(text, known) or is_gap_word(text) else text for text in cells.texts]
    return np.array([*texts, ""], dtype=object)[cells.codes]


def _is_level(text: str, levels: Sequence[str]) -> bool:
    return level_named(text, levels) is not None


def _same(text: str, constant: str) -> bool:
    one, other = as_number(text), as_number(constant)
    if one is not None and other is not None:
        return bool(np.isclose(one, other, rtol=1e-9, atol=0))
    return _is_level(text, [constant]) or _is_level(constant, [text])
