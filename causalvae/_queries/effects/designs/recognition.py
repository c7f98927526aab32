"""The causes whose effect only a design can show. A result names them, since its model alone would be far off."""

import numpy as np

from causalvae._data.columns.cuts import find_cuts
from causalvae._data.table import Table
from causalvae._queries.effects.designs.rollout import Grouping, find_rollout


def set_by_design(table: Table) -> tuple[str, ...]:
    """The yes/no columns that a cutoff sets, or that start at some time and stay."""
    two_valued = [at for at, column in enumerate(table.columns) if len(column.levels) == 2]
    found = {cut.target for cut in find_cuts(table)} if two_valued else set()
    if table.step_of_row is not None and table.series_of_row is not None:
        periods, series = (_grouping(codes) for codes in (table.step_of_row, table.series_of_row))
        found |= {at for at in two_valued if find_rollout(table.values[:, at], periods, [], series)}
    return tuple(table.columns[at].name for at in two_valued if at in found)


def _grouping(values: np.ndarray) -> Grouping:
    labels, codes = np.unique(values, return_inverse=True)
    return Grouping("", codes, labels.tolist())
