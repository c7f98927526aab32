"""`Estimate` against statsmodels, scipy and closed forms."""

import numpy as np
import pytest
from scipy import stats

from causalvae._queries.effects.estimate import Estimate
from causalvae._stats.multiple import equality_test


def mean_of(values, units=None):
    units = np.arange(len(values)) if units is None else units
    return Estimate.from_rows(values.mean(), (values - values.mean()) / len(values), units)


@pytest.mark.parametrize("level", [0.8, 0.99])
def test_a_mean_gets_students_interval(level):
    values = np.random.default_rng(0).uniform(size=25)
    expected = stats.ttest_1samp(values, 0).confidence_interval(level)
    assert mean_of(values).interval(level)[:, 0] == pytest.approx(tuple(expected))


def test_clusters_count_once():
    rng, units = np.random.default_rng(0), np.arange(200) // 10
    values = rng.normal(size=20)[units] + rng.normal(size=200)
    line = pytest.importorskip("statsmodels.api").OLS(values, np.ones(200))
    assert mean_of(values, units).error == pytest.approx(line.fit(cov_type="cluster", cov_kwds={"groups": units}).bse)


def test_a_difference_on_the_same_rows_is_paired():
    first, noise = np.random.default_rng(0).normal(size=(2, 50))
    assert (mean_of(first + noise) - mean_of(first)).error[0] == pytest.approx(stats.sem(noise))


def test_pooling_follows_rubins_rules():
    samples = np.random.default_rng(0).normal(size=(5, 100))
    pooled = Estimate.pooled([mean_of(own) for own in samples])
    within, between = np.mean(stats.sem(samples, axis=1) ** 2), samples.mean(axis=1).var(ddof=1)
    assert (pooled.value[0], pooled.error[0] ** 2) == pytest.approx((samples.mean(), within + 1.2 * between))


def test_small_equal_groups_seldom_differ_and_unequal_ones_do():
    def p(groups):
        return equality_test(groups.mean(axis=1), stats.sem(groups, axis=1), np.full(20, 5))

    groups = np.random.default_rng(0).normal(size=(100, 20, 6))
    assert sum(p(draw) < 0.05 for draw in groups) <= 10
    assert p(groups[0] + 2 * (np.arange(20) % 2)[:, None]) < 0.001
