import numpy as np
import pandas as pd

from causalvae._data.load import load_table
from causalvae._discovery.stages.parts import independent_parts
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._settings import Settings


def sizes_of_parts(rng, linked, stray, monitor=None):
    values = rng.normal(size=(400, linked + stray))
    values[:, :linked] += rng.normal(size=(400, 1))
    table = load_table(pd.DataFrame(values).add_prefix("x"), Settings())
    free = ~np.eye(linked + stray, dtype=bool)
    return sorted(map(len, independent_parts(table, Constraints(free, free & False), monitor or Monitor())))


def test_stray_columns_are_set_apart(rng):
    assert sizes_of_parts(rng, 20, 2) == [1, 1, 20]


def test_a_few_stray_columns_stay_with_hundreds(rng):
    assert sizes_of_parts(rng, 400, 39) == [439]


def test_a_search_for_parts_that_is_cut_short_splits_nothing(rng):
    monitor = Monitor()
    monitor.interrupt()
    assert sizes_of_parts(rng, 20, 2, monitor) == [22]
