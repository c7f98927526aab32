"""A user's new rows, laid out as a result's model has them."""

from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.frames import encode
from causalvae._data.read.memory import with_index
from causalvae._data.read.source import column_names
from causalvae._data.table import Table
from causalvae._data.time.ordering import Ordering, order_rows
from causalvae._data.time.timeline import History, Timeline, widened
from causalvae._errors import InputError, listed
from causalvae._scm.record import Record


def ordering_of(timeline: Timeline, frame: pd.DataFrame, domain_of_row: np.ndarray | None) -> Ordering:
    keys = [*timeline.time, *filter(None, [timeline.subject])]
    frame = with_index(frame, keys)
    frame = frame.set_axis(column_names(frame.columns, "the table"), axis=1)
    if absent := [key for key in keys if key not in frame]:
        raise InputError(
            f"The result places its rows by {listed(absent)}, which this table lacks. Keep it in the table."
        )
    return order_rows(frame, timeline, domain_of_row, lambda row: f"data row {row + 1}")


def model_table(record: Record, frame: pd.DataFrame, domain_of_row: np.ndarray | None = None) -> Table:
    """Row for row, with `record.model_columns`. Hidden causes are gaps, and so is any past that `frame` lacks."""
    values = encode(frame, record.columns, tuple(record.settings.get("missing", ())))
    placed: dict[str, Any] = {}
    if timeline := record.timeline:
        found = ordering_of(timeline, frame, domain_of_row)
        history = None if found.step_of_row is None else History(found.series_of_row, found.step_of_row)
        values = widened(values, timeline, found.subject_of_row, found.step_of_row, history)
        placed = vars(found) | {"timeline": timeline}
    hidden = np.full((len(values), len(record.model_columns) - values.shape[1]), np.nan)
    domains = record.domains if domain_of_row is not None else ()
    return Table(record.model_columns, np.hstack([values, hidden]), domains, domain_of_row, **placed)
