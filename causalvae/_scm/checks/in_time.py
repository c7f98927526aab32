"""Which residuals count as evidence, and for which pairs, where rows lie in time or in subjects."""

import numpy as np

from causalvae._data.table import Table
from causalvae._data.time.periods import first_in_period, same_for_all
from causalvae._scm.lines import level_columns


def repeated_cells(table: Table) -> np.ndarray:
    """Rows × columns: the residuals that are no fresh evidence, since their subject's or step's other rows fix them."""
    repeated = np.zeros(table.values.shape, bool)
    if table.timeline and table.subject_of_row is not None:
        repeated[np.unique(table.subject_of_row, return_index=True)[1]] = True
        constant = [*table.timeline.lasting, *level_columns(table)]
        repeated[:, constant] = ~repeated[:, constant]
        if table.step_of_row is not None:
            repeated[:, same_for_all(table)] = ~first_in_period(table)[:, None]
    return repeated


def could_be_linked(table: Table) -> np.ndarray:
    """Columns × columns: the pairs whose dependence would point to a missing edge."""
    assert table.timeline
    places = np.arange(len(table.columns))
    given, fixed = (
        np.array([c.added == "given" for c in table.columns]),
        np.isin(places, list(table.timeline.scheduled)),
    )
    lasting, level = np.isin(places, table.timeline.lasting), np.isin(places, level_columns(table))
    moving = ~(given | fixed | lasting)
    return np.outer(moving, ~(lasting | level)) | np.outer(fixed, moving) | np.outer(lasting, lasting)
