"""What the same rows would have been, had some of their columns been set."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import as_number, holds_plain_numbers
from causalvae._data.columns.indicators import indicator_values
from causalvae._data.frames import encode, labels_in
from causalvae._data.table import Column
from causalvae._errors import InputError, counted
from causalvae._graph.dags import steps_to
from causalvae._queries.explain.changes import Finding, examine
from causalvae._queries.explain.filling import Filled
from causalvae._queries.explain.incident import Incident, frame_of, read_incident
from causalvae._queries.explain.normal import Normal, threshold
from causalvae._queries.explain.replay import Past, Trace, replay
from causalvae._queries.interventions import by_category, model_of, position_of, value_of, warn_of_setting
from causalvae._queries.new_rows import missing_in
from causalvae._scm.mechanisms.mechanism import apply_readings
from causalvae._scm.record import Record


def counterfactual(record: Record, data: Any, do: Mapping[str, Any], domain: str | None) -> pd.DataFrame:
    if not isinstance(do, Mapping) or not do:
        raise InputError(f"do takes a dict from column to value, such as {{'dose': 2}}, not {do!r}.")
    frame = frame_of(data, record, {})
    incident, model = read_incident(record, frame, domain), model_of(record)
    walks = record.timeline.walks if record.timeline else {}
    before = incident.values.copy()
    for position in walks:
        before[:, position] = encode(incident.frame, [record.columns[position]], missing_in(record))[:, 0]
    wanted, settings = before.copy(), {position_of(name, record): own for name, own in by_category(do, record).items()}
    for position, given in settings.items():
        wanted[:, position] = _values(given, record.columns[position], frame.index)
        warn_of_setting(position, [wanted[:, position].min(), wanted[:, position].max()], record)
    normal = Normal(record, model, incident.domains)
    rows = incident.filled(normal)
    forced = [normal.variable_of(position) for position in settings]
    traces, pasts = _abduct(record, normal, rows, incident.pasts(normal), forced)
    values = rows.values.copy()
    values[forced] = apply_readings(model.readings, model.coding.encode(wanted, incident.domains))[forced]
    for position in settings.keys() & walks.keys():  # the model holds a walk's steps
        gap = np.nan_to_num(walks[position].scaled(wanted[:, position]) - walks[position].scaled(before[:, position]))
        step, v = gap - np.nan_to_num(incident.history.earlier(gap, 1)), normal.variable_of(position)  # type: ignore[union-attr]
        values[v] = rows.values[v] + step / normal.unit_of(position)
    values = replay(traces, rows.values, pasts, values, {})
    for node, (codec, members) in enumerate(zip(model.coding.nodes, model.coding.members, strict=True)):
        if members[0] in traces:
            now, then, own = normal.decoded(node, values), normal.decoded(node, rows.values), before[:, codec.columns]
            if walk := walks.get(codec.columns[0]):
                now = walk.unscaled(walk.scaled(own) + _accumulated((now - then)[:, 0], incident)[:, None])
            elif not codec.levels:
                now = own + (now - then)
            is_new = incident.new_levels.get(codec.columns[0], np.full(len(own), "")) != ""
            wanted[:, codec.columns] = np.where(np.isnan(own) & ~is_new[:, None], np.nan, now)
    return _in_own_layout(frame, incident.frame, before, wanted, record, set(settings))


def _abduct(
    record: Record, normal: Normal, rows: Filled, pasts: list[Past], forced: list[int]
) -> tuple[dict[int, Trace], list[Past]]:
    """Each row's noise in the variables that descend from the `forced` ones, and the earlier steps among those."""
    arrows = record.graph.dag.copy()
    for past in pasts:
        arrows[normal.node_of[past.source], normal.node_of[past.variable]] = True
    arrows[:, [normal.node_of[v] for v in forced]] = False
    descends = np.any([np.isfinite(steps_to(normal.node_of[v], arrows.T)) for v in forced], axis=0)
    pasts = [past for past in pasts if descends[normal.node_of[past.variable]]]
    given, traces, least = {*forced, *(past.variable for past in pasts)}, {}, threshold(len(normal.laws))
    for v, law in normal.laws.items():
        if descends[normal.node_of[v]] and v not in given:
            # Only outside the data does it matter whether a large residual is the column's own or was passed on.
            level = examine(law, rows) if law.doubt(rows.values).any() else Finding()
            traces[v] = Trace.of(law, rows.values, Finding(level.scores, level.level), least)
    return traces, pasts


def _accumulated(steps: np.ndarray, incident: Incident) -> np.ndarray:
    """The running sum in time, within each series."""
    table: Any = incident.table
    series = np.zeros(len(steps)) if table.series_of_row is None else table.series_of_row
    order = np.argsort(table.step_of_row, kind="stable")
    return pd.Series(steps[order], order).groupby(series[order]).cumsum().sort_index().to_numpy()


def _values(given: Any, column: Column, index: pd.Index) -> Any:
    """One value for all rows, or one for each."""
    if not np.ndim(given):
        return value_of(given, column)
    if isinstance(given, pd.Series) and given.index.is_unique and index.isin(given.index).all():
        given = given.reindex(index)
    if np.ndim(given) > 1 or len(given) != len(index):
        counts = f"{counted(len(given), 'value')} for {counted(len(index), 'row')}"
        raise InputError(f"do gives {column.name!r} {counts}. Give one, or one for each row.")
    return [value_of(one, column) for one in given]


def _in_own_layout(
    frame: pd.DataFrame, whole: pd.DataFrame, before: np.ndarray, values: np.ndarray, record: Record, forced: set[int]
) -> pd.DataFrame:
    """The user's frame, with only the cells that would have differed replaced. `whole` has its index as columns."""
    result, label_of = frame.copy(), labels_in(whole, record.columns)
    for position, column in enumerate(record.columns):
        now, then = values[:, position], before[:, position]
        if not (differs := ~np.isnan(now) & (now != then)).any():
            continue
        if column.indicators:
            cells = dict(zip(column.indicators, indicator_values(now, column).T, strict=True))
        else:
            series = whole[label_of[column.name]] if column.name in label_of else pd.Series(np.nan, frame.index)
            cells = {column.name: _spelled(now, then, series, column) if column.levels else now}
        for name, own in cells.items():
            if name in label_of or position in forced:
                label = label_of.get(name, name)
                old = whole[label] if name in label_of else pd.Series(np.nan, frame.index)
                if column.kind == "number":
                    result[label] = pd.to_timedelta(own, unit="s") if old.dtype.kind == "m" else own
                else:
                    result[label] = _like(np.where(differs, own, old.to_numpy(dtype=object)), old)
    return result


def _spelled(now: np.ndarray, then: np.ndarray, series: pd.Series, column: Column) -> np.ndarray:
    """Levels as the user's column writes them: True, 1 or "yes"."""
    numeric = holds_plain_numbers(series) and series.notna().any()
    spellings: list[Any] = [
        as_number(level) if numeric and as_number(level) is not None else level for level in column.levels
    ]
    if series.dtype.kind == "b" and len(spellings) == 2:
        spellings = [False, True]
    for code in range(len(spellings) - bool(column.pooled)):
        if (then == code).any():
            spellings[code] = series.iloc[int(np.argmax(then == code))]
    return np.array(spellings, dtype=object)[np.nan_to_num(now).astype(int)]


def _like(cells: np.ndarray, old: pd.Series) -> Any:
    new = pd.Series(cells).infer_objects()
    if isinstance(old.dtype, pd.CategoricalDtype):
        return pd.Categorical(new, old.cat.categories.union(new.dropna().unique(), sort=False), old.cat.ordered)
    return (new.astype(old.dtype) if old.dtype.kind in "biu" and not isinstance(cells[0], str) else new).array
