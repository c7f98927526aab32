"""Period effects: what befalls all subjects of a panel at one step, as a recession does.

A panel has only as many of these as it has steps. Left in, they link columns by chance or as a common cause, with the
weight of all rows.
"""

import numpy as np

from causalvae._data.table import Table
from causalvae._data.time.schedules import constant_within
from causalvae._data.time.timeline import features, features_of
from causalvae._stats.groups import centred_two_ways, two_way_effects
from causalvae._stats.regression import least_squares


def periods_of(table: Table) -> np.ndarray:
    """Each row's step, numbered without holes."""
    return np.unique(np.asarray(table.step_of_row), return_inverse=True)[1]


def shaken_periods(table: Table) -> np.ndarray | None:
    """The same, if periods have effects."""
    return periods_of(table) if table.timeline and table.timeline.shaken else None


def first_in_period(table: Table) -> np.ndarray:
    return np.isin(range(len(table.values)), np.unique(periods_of(table), return_index=True)[1])


def same_for_all(table: Table) -> np.ndarray:
    """The columns that have one value in each step, as the calendar and the weather have."""
    return constant_within(table.values, periods_of(table))


def period_effects(table: Table, columns: list[int]) -> np.ndarray:
    """Periods × these numbers. What a category does stays out of them, since it cannot be centred to match."""
    subjects, periods = np.unique(np.asarray(table.subject_of_row), return_inverse=True)[1], periods_of(table)
    categories = [at for at in np.flatnonzero(~same_for_all(table)).tolist() if table.columns[at].levels]
    cells = np.hstack([table.values[:, columns], features_of(table.values, features(table.columns, categories))])
    effects = two_way_effects(cells, subjects, periods)
    if not categories:
        return effects
    numbers, levels = np.hsplit(np.nan_to_num(centred_two_ways(cells, subjects, periods)), [len(columns)])
    return effects[:, : len(columns)] - effects[:, len(columns) :] @ least_squares(levels, numbers).coefficients
