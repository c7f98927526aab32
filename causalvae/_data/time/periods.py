"""Period effects: what befalls all subjects of a panel at one step, as a recession does.

A panel has only as many of these as it has steps. Left in, they link columns by chance or as a common cause, with the
weight of all rows.
"""

from collections.abc import Sequence

import numpy as np

from causalvae._data.table import Table
from causalvae._data.time.own_trends import own_trends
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


def changing_columns(table: Table) -> list[int]:
    """Those that change within subjects, and not alike for all of them; with their pasts."""
    assert table.timeline
    levels = (line.level for line in table.timeline.lines)
    still = {*table.timeline.lasting, *levels, *np.flatnonzero(same_for_all(table)).tolist()}
    return [at for at in range(len(table.columns)) if at not in still]


def periods_that_set(table: Table, column: int) -> np.ndarray | None:
    """Each row's period, if periods have effects and this column is the same for all subjects."""
    periods = shaken_periods(table)
    return periods if periods is not None and column < len(table.columns) and same_for_all(table)[column] else None


def within_both(table: Table, cells: np.ndarray) -> np.ndarray:
    """What is left of these columns beside the subjects' levels, any trends of their own, and the period effects."""
    subjects = np.unique(np.asarray(table.subject_of_row), return_inverse=True)[1]
    return centred_two_ways(cells, subjects, periods_of(table), own_trends(table))


def period_effects(table: Table, columns: Sequence[int], causes: Sequence[int] = ()) -> np.ndarray:
    """Periods × the features of these columns, less what `causes` account for at their slopes within periods."""
    subjects, periods = np.unique(np.asarray(table.subject_of_row), return_inverse=True)[1], periods_of(table)
    own = features(table.columns, columns)
    cells = features_of(table.values, own + features(table.columns, causes))
    effects = two_way_effects(cells, subjects, periods)
    if not causes:
        return effects
    targets, inputs = np.hsplit(np.nan_to_num(within_both(table, cells)), [len(own)])
    return effects[:, : len(own)] - effects[:, len(own) :] @ least_squares(inputs, targets).coefficients
