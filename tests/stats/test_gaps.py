import numpy as np
import pandas as pd

from causalvae._stats.gaps import nan_mean, nan_variance
from causalvae._stats.groups import extremes_by


def test_moments_match_pandas_down_to_an_empty_column():
    values = np.random.default_rng(0).normal(size=(30, 5))
    for column, seen in enumerate([0, 1, 2, 17]):
        values[seen:, column] = np.nan
    np.testing.assert_allclose(nan_mean(values), pd.DataFrame(values).mean())
    np.testing.assert_allclose(nan_variance(values), pd.DataFrame(values).var())


def test_extremes_by_group_match_pandas_with_gaps_in_cells_and_groups():
    rng = np.random.default_rng(0)
    values, groups = rng.choice([*range(9), np.nan], (40, 3)), rng.choice([-2, 0.5, 7, np.nan], 40)
    values[groups == 7, 0] = np.nan
    by_group = pd.DataFrame(values).groupby(groups)
    np.testing.assert_array_equal(extremes_by(groups, values), [by_group.min(), by_group.max()])
    assert extremes_by(groups * np.nan, values)[0].shape == (0, 3)
