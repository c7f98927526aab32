"""A user's new rows, laid out as a result's model has them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.columns.censoring import draw_censored
from causalvae._data.frames import censored_in, encode
from causalvae._data.read.memory import with_index
from causalvae._data.read.source import column_names
from causalvae._data.table import Table
from causalvae._data.time.ordering import Ordering, order_rows
from causalvae._data.time.timeline import History, Timeline, widened
from causalvae._errors import InputError, listed
from causalvae._scm.record import Record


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
    missing, timeline = tuple(record.settings.get("missing", ())), record.timeline
    values, domains = encode(frame, record.columns, missing), record.domains if domain_of_row is not None else ()
    placed: dict[str, Any] = vars(ordering_of(timeline, frame, domain_of_row)) if timeline else {}
    censored = censored_in(frame, record.columns, values, missing)
    table = draw_censored(Table(record.columns, values, domains, domain_of_row, censored=censored, **placed))
    if timeline:
        history = None if table.step_of_row is None else History(table.series_of_row, table.step_of_row)
        values = widened(table.values, timeline, table.subject_of_row, table.step_of_row, history)
        table = replace(table, values=values, timeline=timeline, censored=())  # a new draw would not reach the past
    hidden = np.full((len(values), len(record.model_columns) - table.values.shape[1]), np.nan)
    return replace(table, columns=record.model_columns, values=np.hstack([table.values, hidden]))
