"""Trends that differ between the subjects of a panel, as some countries grow faster than others in everything.

Comparing a subject with its own mean leaves such trends in, and any two columns that have them then look linked.
"""

import numpy as np

from causalvae._data.table import Table
from causalvae._data.time.timeline import History
from causalvae._stats.groups import centred, centred_two_ways, means_by, slopes_by
from causalvae._stats.multiple import critical_z
from causalvae._stats.ranks import mid_ranks, standardised

_FEWEST_STEPS = 6  # of a subject: three to each half
_FEWEST_SUBJECTS = 8
_FALSE_ALARMS = 0.01
_SHORT_MEMORY = -0.55  # as of a column that keeps half of each shock; plain noise gives −2/3, and a walk −1/2
_LEAST_AGREEMENT = 0.2  # a correlation; among thousands of subjects, a trend too faint to matter shows too


def own_trends(table: Table) -> np.ndarray | None:
    """Each row's step, if subjects have trends of their own along it."""
    return table.step_of_row if table.timeline and table.timeline.drifting else None


def with_own_trends(table: Table, numbers: list[int]) -> tuple[int, ...]:
    """Those of `numbers` in which subjects that rose in their first half go on rising, into and through their second.

    The slopes of the halves are unrelated in a random walk, and opposed in a column that returns to a level. In a short
    cycle they may agree, but then the second half is no higher. One column alone is not reported, since its trends
    confound nothing.
    """
    subjects = np.unique(np.asarray(table.subject_of_row), return_inverse=True)[1]
    periods = np.unique(np.asarray(table.step_of_row), return_inverse=True)[1]
    is_long = np.bincount(subjects) >= _FEWEST_STEPS
    if len(numbers) < 2 or is_long.sum() < _FEWEST_SUBJECTS:
        return ()
    cells, is_late = centred_two_ways(table.values[:, numbers], subjects, periods), centred(periods, subjects) > 0
    halves = [np.where(rows[:, None], cells, np.nan) for rows in (~is_late, is_late)]
    early, late = (slopes_by(subjects, half, periods)[is_long].T for half in halves)
    rise = (means_by(subjects, halves[1]) - means_by(subjects, halves[0]))[is_long].T
    z = critical_z(_FALSE_ALARMS, len(numbers))
    found = [
        at
        for at, first, second, between, returns in zip(
            numbers, early, late, rise, _return_soon(table, cells), strict=True
        )
        if returns and _agree(first, second, z) and _agree(first + second, between, z)
    ]
    return tuple(found) if len(found) > 1 else ()


def _return_soon(table: Table, cells: np.ndarray) -> np.ndarray:
    """The columns that soon return to their trend, by the autocorrelation of their second differences.

    A column with a long memory also moves steadily, towards its subject's level, but its lags account for that.
    """
    history = History(table.series_of_row, np.asarray(table.step_of_row))
    bends = cells - 2 * history.earlier(cells, 1) + history.earlier(cells, 2)
    before = history.earlier(bends, 1)
    squares = np.nansum(bends**2 + before**2, axis=0) / 2
    return np.nansum(bends * before, axis=0) < _SHORT_MEMORY * squares


def _agree(first: np.ndarray, second: np.ndarray, z: float) -> bool:
    """By their rank correlation, which must be `z` standard errors above 0."""
    pairs = np.column_stack([first, second])[~np.isnan(first + second)]
    if len(pairs) < _FEWEST_SUBJECTS:
        return False
    bar = max(np.tanh(z / np.sqrt(len(pairs) - 3)), _LEAST_AGREEMENT)
    return bool(standardised(mid_ranks(pairs)).prod(axis=1).mean() > bar)
