"""A table of several domains, as numbers that a classifier can take."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalvae._errors import InputError, unknown_name
from causalvae._settings import Settings
from causalvae._table.combine import combine
from causalvae._table.domains import find_domains
from causalvae._table.levels import MOST_LEVELS
from causalvae._table.load import _typed_table
from causalvae._table.table import Table


def load_domains(data: Any, settings: Settings, label: str | None) -> tuple[Table, pd.DataFrame]:
    """The typed table and the same rows as the user gave them, without the checks that only a graph needs."""
    combined = combine(data, settings)
    domains, domain_of_row, notes = find_domains(combined, settings)
    if not domains:
        raise InputError(
            f"Column {settings.domain!r} holds a single domain, so there is nothing to compare. Name another column."
            if settings.domain
            else "There is only one domain. Pass --domain COL, or one file for each domain, with the same columns."
        )
    if label is not None:
        if label not in combined.frame:
            raise InputError(f"--label: {unknown_name('column', label, combined.frame.columns)}")
        if label in settings.continuous or combined.frame[label].nunique() > max(MOST_LEVELS, len(combined.frame) / 10):
            raise InputError(f"--label predicts a category, and {label!r} is not one. Group its values into classes.")
        settings = replace(settings, categorical=(*settings.categorical, label))
    table = _typed_table(combined, settings, vector_nodes=False)
    all_notes = (*combined.notes, *table.notes, *notes)
    return replace(table, domains=domains, domain_of_row=domain_of_row, notes=all_notes), combined.frame


def as_numbers(table: Table, leaving_out: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Numbers as they are and an indicator for each level, with NaN in gaps; and the column that each came from."""
    parts, origins = [], []
    for position, (column, values) in enumerate(zip(table.columns, table.values.T[:, :, None], strict=True)):
        if column.name != leaving_out:
            levels = np.arange(len(column.levels) == 2, len(column.levels))
            parts.append(np.where(np.isnan(values), np.nan, values == levels) if column.levels else values)
            origins += [position] * parts[-1].shape[1]
    return np.hstack(parts), np.array(origins)
