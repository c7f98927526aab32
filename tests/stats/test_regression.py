import numpy as np
import statsmodels.api as sm
from scipy import stats
from sklearn.linear_model import Ridge

from causalvae._stats.gram import extended_gram, inverse_root, partial_r_squared
from causalvae._stats.regression import least_squares, with_constant
from causalvae._stats.sandwich import critical_value, effective_freedom, quadratic_form, sandwich

close = np.testing.assert_allclose
rng = np.random.default_rng(0)
X = with_constant(rng.normal(size=(200, 3)))
LINEAR = X @ [0.3, 1.0, -0.5, 0.0]
Y = LINEAR + rng.normal(size=200) * (1 + X[:, 1] ** 2)
WEIGHTS, CLUSTERS = rng.uniform(0.5, 2, 200), 2 * rng.integers(0, 25, 200)


def test_least_squares_and_its_variances_match_statsmodels():
    fit, theirs = least_squares(X, Y, WEIGHTS), sm.WLS(Y, X, WEIGHTS)
    close(fit.coefficients, theirs.fit().params)
    close(fit.noise() * fit.inverse, theirs.fit().cov_params())
    close(fit.covariance(), theirs.fit(cov_type="HC1").cov_params())
    close(fit.covariance(CLUSTERS), theirs.fit(cov_type="cluster", cov_kwds={"groups": CLUSTERS}).cov_params())
    close(least_squares(X, Y).leverage(), sm.OLS(Y, X).fit().get_influence().hat_matrix_diag)


def test_a_row_of_no_weight_counts_for_nothing():
    kept = CLUSTERS > 10
    close(
        least_squares(X, Y, 1.0 * kept).covariance(CLUSTERS), least_squares(X[kept], Y[kept]).covariance(CLUSTERS[kept])
    )


def test_units_collinear_columns_and_an_empty_design_do_no_harm():
    awkward = least_squares(np.column_stack([X * [1, 1e9, 1e-9, 1], X[:, 1] + X[:, 2], np.zeros(200)]), Y)
    close(awkward.residuals, sm.OLS(Y, X).fit().resid, atol=1e-9)
    assert awkward.rank == 4
    close(least_squares(X[:, :0], Y).residuals, Y)


def test_penalties_match_scikit_learn():
    close(least_squares(X, Y, penalty=np.array([0, 9, 9, 9])).coefficients[1:], Ridge(9).fit(X[:, 1:], Y).coef_)


def test_a_gram_matrix_gives_what_the_rows_do():
    rows = np.column_stack([X[:, 1:], Y])
    gram, whole = np.cov(rows.T, ddof=0), sm.OLS(Y, X).fit()
    without = [sm.OLS(Y, X[:, kept]).fit().ssr for kept in ([0, 3], [0, 1, 2])]
    close(partial_r_squared(gram, [2, 1]), 1 - whole.ssr / np.array(without), rtol=1e-6)
    close(inverse_root(gram), np.linalg.inv(np.linalg.cholesky(gram)), atol=1e-12)


def test_tests_and_intervals_of_a_mean_are_students_and_hotellings():
    rows = X[:12, 1:] + 0.4
    means, covariance = rows.mean(axis=0), sandwich((rows - rows.mean(axis=0)) / 12)
    close(quadratic_form(means[:1], covariance[:1, :1]), [stats.ttest_1samp(rows[:, 0], 0).statistic ** 2, 1])
    close(quadratic_form(means, covariance), [sm.stats.test_mvmean(rows).t2, 3])
    close([critical_value(0.9, 11), critical_value(0.9)], [stats.t.ppf(0.95, 11), stats.norm.ppf(0.95)])


def test_one_dominant_row_leaves_little_freedom():
    assert effective_freedom(X[:, 1]) > 150
    assert effective_freedom(np.append(X[:, 1], 1000)) < 3


def test_single_columns_a_ridge_and_further_features_need_no_other_formula():
    rows = np.column_stack([X[:, 1:], Y])
    gram, whole = rows.T @ rows, sm.OLS(Y, X).fit()
    squares = whole.tvalues[1:] ** 2
    close(partial_r_squared(np.cov(rows.T), [1, 1, 1]), squares / (squares + whole.df_resid), rtol=1e-6)
    ridge = np.arange(4.0)
    close(inverse_root(gram, ridge), np.linalg.inv(np.linalg.cholesky(gram + np.diag(ridge))), atol=1e-12)
    for known in range(4):
        close(extended_gram(gram[:known, :known], rows.T), gram)


def test_a_singular_matrix_still_has_an_inverse_root():
    singular = np.ones((3, 3))
    root = inverse_root(singular)
    close(singular @ root.T @ root @ singular, np.ones((3, 3)), atol=1e-4)
