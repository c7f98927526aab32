"""The causes whose effect only a design can show. A result names them, since its model alone would be far off."""

import numpy as np
import pandas as pd

from causalvae._data.table import Table
from causalvae._queries.effects.designs.rollout import Grouping, find_rollout
from causalvae._queries.effects.designs.threshold import find_threshold
from causalvae._stats.ranks import mid_ranks

_SCREENED_ROWS = 2000
_APART = 0.4  # between the mean ranks of a number in the two levels; a sharp cutoff makes it 0.5


def set_by_design(table: Table) -> tuple[str, ...]:
    """The yes/no columns that a cutoff sets, or that start at some time and stay."""
    two_valued = [at for at, column in enumerate(table.columns) if len(column.levels) == 2]
    found = _with_cutoffs(table, two_valued) if two_valued else set()
    if table.step_of_row is not None and table.series_of_row is not None:
        periods, series = (Grouping.of("", pd.Series(codes)) for codes in (table.step_of_row, table.series_of_row))
        found |= {at for at in two_valued if find_rollout(table.values[:, at], periods, [], series)}
    return tuple(table.columns[at].name for at in two_valued if at in found)


def _with_cutoffs(table: Table, causes: list[int]) -> set[int]:
    """Nearly every pair of a cause and a number is ruled out on a sample of the rows."""
    numbers = [at for at, column in enumerate(table.columns) if not column.levels]
    sample = table.values[:: 1 + len(table.values) // _SCREENED_ROWS]
    ranks = mid_ranks(sample[:, numbers])
    seen, levels = ~np.isnan(ranks), (1.0 * (code == sample[:, causes].T) for code in (0, 1))
    off, on = (rows @ np.nan_to_num(ranks) / np.maximum(rows @ seen, 1) for rows in levels)
    pairs = ((causes[cause], numbers[number]) for cause, number in np.argwhere(np.abs(on - off) > _APART))
    return {cause for cause, number in pairs if find_threshold(table.values[:, cause], table.values[:, number])}
