"""EM and the draws for gaps, against closed forms and posteriors worked out on a grid."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

from causalvae._scm.latent.gaps import Gaussian, redraw
from causalvae._scm.mechanisms.mechanism import CategoryMechanism, NumberMechanism
from causalvae._scm.mechanisms.sample import Variable
from causalvae._scm.mechanisms.terms import Function, Term

GRID = np.linspace(-6, 6, 2001)
DRAWS = 4000


@pytest.fixture
def gaussian():
    root = np.random.default_rng(0).normal(size=(4, 6))
    return Gaussian(np.array([1.0, -2, 0, 3]), root @ root.T / 6)


def conditional(gaussian, row):
    gap, covariance = np.isnan(row), gaussian.covariance
    slopes = covariance[gap][:, ~gap] @ np.linalg.inv(covariance[~gap][:, ~gap])
    mean = gaussian.mean[gap] + slopes @ (row - gaussian.mean)[~gap]
    return mean, covariance[gap][:, gap] - slopes @ covariance[~gap][:, gap]


def test_each_pattern_of_gaps_gets_its_conditional_mean(gaussian):
    rng = np.random.default_rng(1)
    features = np.where(rng.random((4, 200)) < 0.4, np.nan, rng.normal(size=(4, 200)))
    expected = features.copy()
    for row in expected.T:
        row[np.isnan(row)] = conditional(gaussian, row)[0]
    np.testing.assert_allclose(gaussian.fill(features), expected, atol=1e-3)


def test_draws_have_the_conditional_covariance(gaussian):
    row = np.array([np.nan, 0.5, np.nan, 2])
    draws = gaussian.fill(np.tile(row[:, None], 20_000), np.random.default_rng(0))[[0, 2]]
    mean, covariance = conditional(gaussian, row)
    np.testing.assert_allclose(draws.mean(axis=1), mean, atol=0.02)
    np.testing.assert_allclose(np.cov(draws), covariance, atol=0.02)


def test_em_reaches_the_closed_form_when_gaps_depend_on_a_seen_column():
    x, y = np.random.default_rng(0).normal(size=(2, 2000))
    y, seen = y + x, x < 0.5
    slope, intercept = np.polyfit(x[seen], y[seen], 1)
    noise = (y - slope * x)[seen].var()
    fit = Gaussian.fit(np.vstack([x, np.where(seen, y, np.nan)]))
    np.testing.assert_allclose(fit.mean, [x.mean(), intercept + slope * x.mean()], atol=2e-3)
    expected = x.var() * np.outer([1, slope], [1, slope]) + np.diag([0, noise])
    np.testing.assert_allclose(fit.covariance, expected, atol=2e-3)


def line(parents, weights):
    return Function((Term("line", parents),), np.array(weights, float))


def number(child, parents, weights, sigma):
    return NumberMechanism(child, parents, line(parents, weights), Function((), np.log([sigma])), None, None)


def posterior_draws(levels, mechanisms, row):
    """From a start far from the posterior: zero in every gap."""
    values = np.tile(np.array([*row, 0.0])[:, None], DRAWS)
    variables = tuple(Variable(count) for count in (*levels, 1))
    drawn = redraw(variables, mechanisms, np.nan_to_num(values), np.isnan(values), 40, np.random.default_rng(0))
    assert np.array_equal(drawn[~np.isnan(values)], values[~np.isnan(values)])
    return drawn


def test_two_tightly_linked_gaps_reach_their_gaussian_posterior():
    chain = [number(0, (), [0], 1), number(1, (0,), [0, 1], 0.1), number(2, (1,), [0, 1], 0.5)]
    joint = Gaussian(np.zeros(3), np.array([[1, 1, 1], [1, 1.01, 1.01], [1, 1.01, 1.26]]))
    row = np.array([np.nan, np.nan, 1.5])
    drawn, (mean, covariance) = posterior_draws([0, 0, 0], chain, row)[:2], conditional(joint, row)
    np.testing.assert_allclose(drawn.mean(axis=1), mean, atol=0.03)
    np.testing.assert_allclose(np.cov(drawn), covariance, atol=0.02)


def test_a_gap_is_judged_by_a_childs_spread_and_by_a_category():
    spread = NumberMechanism(1, (0,), line((), [0]), line((0,), [0, 0.8]), None, None)
    category = CategoryMechanism(2, (0,), line((0,), [[0, 0], [0, -2]]))
    drawn = posterior_draws([0, 0, 2], [number(0, (), [0], 1), spread, category], [np.nan, 2.5, 1])[0]
    density = norm.pdf(GRID) * norm.pdf(2.5, scale=np.exp(0.8 * GRID)) * expit(-2 * GRID)
    quantiles = np.interp([0.1, 0.5, 0.9], density.cumsum() / density.sum(), GRID)
    np.testing.assert_allclose(np.quantile(drawn, [0.1, 0.5, 0.9]), quantiles, atol=0.05)


def test_a_missing_category_follows_bayes_rule():
    prior = np.array([0.6, 0.3, 0.1])
    mechanisms = [CategoryMechanism(0, (), line((), [np.log(prior)])), number(1, (0,), [0, 1, 2], 1)]
    drawn = posterior_draws([3, 0], mechanisms, [np.nan, 1.8])[0]
    posterior = prior * norm.pdf(1.8, [0, 1, 2])
    np.testing.assert_allclose(np.bincount(drawn.astype(int)) / DRAWS, posterior / posterior.sum(), atol=0.03)
