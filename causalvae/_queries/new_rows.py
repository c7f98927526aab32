"""A user's new rows: read as the result's own were, and laid out as its model has them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import as_number, as_text
from causalvae._data.columns.censoring import draw_censored
from causalvae._data.frames import censored_in, encode, encode_domains
from causalvae._data.read.combine import Combined, combine, paths_in
from causalvae._data.read.inputs import is_path
from causalvae._data.read.memory import with_index
from causalvae._data.read.source import column_names
from causalvae._data.table import Table
from causalvae._data.time.ordering import Ordering, order_rows
from causalvae._data.time.timeline import History, Timeline, widened
from causalvae._errors import InputError, listed, matching, unknown_name
from causalvae._scm.record import Record
from causalvae._settings import OPTIONS, READING, Settings

READING_OPTIONS = tuple(name for name, option in OPTIONS.items() if option.panel == READING)


def missing_in(record: Record) -> tuple[str, ...]:
    """What --missing said, which holds for new rows too."""
    return tuple(record.settings.get("missing", ()))


def ordering_of(timeline: Timeline, frame: pd.DataFrame, domain_of_row: np.ndarray | None) -> Ordering:
    frame = with_index(frame, timeline.keys)
    frame = frame.set_axis(column_names(frame.columns, "the table"), axis=1)
    if absent := [key for key in timeline.keys if key not in frame]:
        raise InputError(
            f"The result places its rows by {listed(absent)}, which this table lacks. Keep it in the table."
        )
    return order_rows(frame, timeline, domain_of_row, lambda row: f"data row {row + 1}")


def model_table(record: Record, frame: pd.DataFrame, domain_of_row: np.ndarray | None = None) -> Table:
    """Row for row, with `record.model_columns`. Hidden causes are gaps, and so is any past that `frame` lacks."""
    missing, timeline = missing_in(record), record.timeline
    values, domains = encode(frame, record.columns, missing), record.domains if domain_of_row is not None else ()
    placed: dict[str, Any] = vars(ordering_of(timeline, frame, domain_of_row)) if timeline else {}
    censored = censored_in(frame, record.columns, values, missing)
    table = draw_censored(Table(record.columns, values, domains, domain_of_row, censored=censored, **placed))
    if timeline:
        values = widened(table.values, timeline, table.subject_of_row, table.step_of_row, History.of(table))
        table = replace(table, values=values, timeline=timeline, censored=())  # a new draw would not reach the past
    hidden = np.full((len(values), len(record.model_columns) - table.values.shape[1]), np.nan)
    return replace(table, columns=record.model_columns, values=np.hstack([table.values, hidden]))


def read_like_learned(
    record: Record, data: Any, reading: Mapping[str, Any], domain: str | None, keep_written: bool = False
) -> tuple[Combined, Settings, str | list[str] | None]:
    """The rows, how they were read, and their domains if files name them.

    Files are joined or stacked as for learning, and those that were learned from are read the same way again.
    """
    paths = paths_in(data)
    if paths and set(paths) <= set(record.sources):
        reading = {option: record.settings.get(option) if given is None else given for option, given in reading.items()}
    several = not is_path(data) and hasattr(data, "__len__") and len(data) > 1
    keys = {key: record.settings[key] for key in ("id", "domain", "ignore") if several and key in record.settings}
    numbers = tuple(column.name for column in record.columns if column.kind == "number")
    settings = Settings(
        **reading,
        **keys,
        missing=missing_in(record),
        categorical=_kept_as_text(record),
        continuous=numbers,
    )
    combined = combine(data, settings, keep_written)
    domains: str | list[str] | None = domain
    if domain is None and record.domains and "domain" not in record.settings:  # domains are named after their files
        if combined.files is not None:
            domains = [combined.files.texts[code] for code in combined.files.codes]
        elif paths and PurePath(paths[0]).stem in record.domains:
            domains = PurePath(paths[0]).stem
    return combined, settings, domains


def _kept_as_text(record: Record) -> tuple[str, ...]:
    """The domain column and the declared categories, unless their levels are numbers as Python spells them."""
    levels_of = {column.name: (*column.levels, *column.pooled) for column in record.columns if column.levels}
    declared = [name for pattern in record.settings.get("categorical", ()) for name in matching(pattern, levels_of)]
    if domain := record.settings.get("domain"):
        declared, levels_of = [*declared, domain], levels_of | {domain: record.domains}
    return tuple(name for name in declared if any(as_text(as_number(level)) != level for level in levels_of[name]))


def domain_of_rows(record: Record, frame: pd.DataFrame, domain: str | list[str] | None) -> np.ndarray | None:
    if not record.domains:
        if domain is not None:
            raise InputError("This result was learned without domains. Drop the domain.")
        return None
    if domain is not None:
        names = list(domain) if isinstance(domain, list) else [str(domain)] * len(frame)
        position = {name: k for k, name in enumerate(record.domains)}
        for name in dict.fromkeys(names):
            if name not in position:
                raise unknown_name("domain", name, record.domains)
        return np.array([position[name] for name in names], dtype=int)
    column = record.settings.get("domain")
    if column is None or column not in map(str, frame.columns):
        keep = f"Keep the column {column!r} in the table, or name" if column else "Name"
        raise InputError(
            f"Domains differ, so the model must know where the rows come from. {keep} their domain with "
            f"--from-domain (domain= in Python): {', '.join(record.domains)}."
        )
    return encode_domains(frame, column, record.domains)
