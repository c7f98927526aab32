import numpy as np
import pandas as pd

from causalvae._stats.gaps import nan_mean, nan_variance


def test_moments_match_pandas_down_to_an_empty_column():
    values = np.random.default_rng(0).normal(size=(30, 5))
    for column, seen in enumerate([0, 1, 2, 17]):
        values[seen:, column] = np.nan
    np.testing.assert_allclose(nan_mean(values), pd.DataFrame(values).mean())
    np.testing.assert_allclose(nan_variance(values), pd.DataFrame(values).var())
