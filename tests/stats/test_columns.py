import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.multitest import multipletests

from causalvae._stats.bases import indicators, linear_spline, orthonormal, quantile_knots, rank_basis
from causalvae._stats.dependence import Blocks, dependence_test
from causalvae._stats.groups import centred, effective_rows, means_by
from causalvae._stats.multiple import bonferroni, corrected_z, critical_z
from causalvae._stats.ranks import (
    at_ranks,
    deviation,
    distinct_values,
    mid_ranks,
    normal_scores,
    standardised_with_gaps,
    untied_normal_scores,
)
from causalvae._stats.regression import least_squares, with_constant

close = np.testing.assert_allclose
rng = np.random.default_rng(0)
X, CODES = rng.normal(size=(300, 3)), rng.integers(0, 4, (300, 2))
TIED = np.where(rng.random(X.shape) < 0.1, np.nan, X.round(1))


def test_ranks_and_normal_scores_match_scipy():
    ranks = (stats.rankdata(TIED, axis=0, nan_policy="omit") - 0.5) / (~np.isnan(TIED)).sum(axis=0)
    close(mid_ranks(TIED), ranks)
    close(normal_scores(TIED[:, 0]), stats.norm.ppf(ranks[:, 0]))
    close(untied_normal_scores(CODES[:, 0]), stats.norm.ppf((stats.rankdata(CODES[:, 0], "ordinal") - 0.5) / 300))


def test_the_quick_statistics_of_a_column_match_numpy():
    for column in (X[:, 0], TIED[:, 0], CODES[:, 0], np.full(3, np.nan), np.empty(0)):
        expected = np.unique(column, return_inverse=True, return_counts=True)
        for found, wanted in zip(distinct_values(column), expected, strict=True):
            np.testing.assert_array_equal(found, wanted)
    close(deviation(X[:, 0] + 1e6), X[:, 0].std())
    close(at_ranks(X[:, 0], np.array([0, 0.31, 1]) * 299), np.quantile(X[:, 0], [0, 0.31, 1]))


def test_means_by_group_match_pandas_and_weights_act_as_copies():
    groups, copies = CODES.T
    close(means_by(groups, TIED), pd.DataFrame(TIED).groupby(groups).mean())
    close(centred(X[:, 0], groups), X[:, 0] - pd.Series(X[:, 0]).groupby(groups).transform("mean"))
    close(means_by(groups, TIED, copies), means_by(groups.repeat(copies), TIED.repeat(copies, axis=0)))
    assert effective_rows(np.array([2.0, 2, 2, 0])) == 3


def test_bases_are_orthonormal_or_span_what_they_should():
    cosines = rank_basis(X, 4)[:, 1]
    close(cosines.T @ cosines / 300, np.eye(4), atol=1e-12)
    axes = orthonormal(np.column_stack([X * 1e6, X[:, 0] - X[:, 1]]))
    close(axes @ axes.T, X @ np.linalg.pinv(X), atol=1e-10)
    knots = quantile_knots(X[:, 0], 3)
    broken_line = np.interp(X[:, 0], [-9, *knots, 9], [0, 3, -1, 2, 0])
    close(least_squares(with_constant(linear_spline(X[:, 0], knots)), broken_line).residuals, 0, atol=1e-9)


def test_dependence_is_pearsons_test_for_categories_and_for_lines():
    one, other = (indicators(codes, 4) for codes in CODES.T)
    pearson = stats.chi2_contingency(one.T @ other)
    blocks = Blocks([one, other, TIED[:, :1], np.full((300, 1), 0.1)])
    statistic, freedom, rows = blocks.chi_squares(blocks)
    close([statistic[0, 1], freedom[0, 1]], [pearson.statistic, pearson.dof], rtol=1e-5)
    assert rows[0, 2] == (~np.isnan(TIED[:, 0])).sum() and not freedom[3].any()
    close(dependence_test(one, other), pearson.pvalue, atol=0.005)
    close(dependence_test(X[:, :1], X[:, 1:2]), stats.pearsonr(X[:, 0], X[:, 1]).pvalue, atol=0.005)


def test_a_common_cause_that_is_given_leaves_no_dependence():
    one, other, cause = X[:, :1] + X[:, 2:], X[:, 1:2] + X[:, 2:], X[:, 2:]
    assert dependence_test(one, other) < 1e-9
    close(dependence_test(one, other, cause), dependence_test(X[:, :1], X[:, 1:2], cause))
    assert dependence_test(cause, other, cause) == 1


def test_corrections_match_statsmodels():
    p = rng.random(20) ** 4
    close(bonferroni(p, 20), multipletests(p, method="bonferroni")[1])
    close(corrected_z(critical_z(0.05, 30), 30), stats.norm.ppf(0.975))
    assert 59 < corrected_z(60, 1000) < 60


def test_standardising_with_gaps_matches_pandas():
    values = np.array([[1, 5, np.nan], [np.nan, 5, np.nan], [2, 5, np.nan], [7, 5, np.nan]])
    column = pd.Series(values[:, 0])
    wanted = np.column_stack([(column - column.mean()) / column.std(ddof=0), np.zeros(4), values[:, 2]])
    np.testing.assert_allclose(standardised_with_gaps(values), wanted)
