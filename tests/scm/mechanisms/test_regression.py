"""The regressions against least squares, Gaussian processes, scikit-learn and brute force."""

from itertools import product

import numpy as np
import pytest
from scipy.special import gammaln
from sklearn.linear_model import LogisticRegression

from causalvae._scm.mechanisms.families import _PRIOR_ROWS, fit_category
from causalvae._scm.mechanisms.regression import _TERM_COST, Regression
from causalvae._scm.mechanisms.sample import Sample, Variable, marginal_gain, residual_gain
from causalvae._scm.mechanisms.shifts import sparse_solutions
from causalvae._scm.mechanisms.terms import Term, joint_term

ROWS = 300


def sample_of(*rows, levels=None):
    variables = [Variable(count) for count in levels or [0] * len(rows)]
    return Sample((*variables, Variable(1)), np.vstack([*rows, np.zeros(len(rows[0]))]))


@pytest.fixture
def inputs():
    return np.random.default_rng(0).normal(size=(3, ROWS))


def test_a_line_is_least_squares_and_refuses_needless_curves(inputs):
    a, b, noise = inputs
    sample, target = sample_of(a, b), 1 + 2 * a - b + noise
    regression = Regression(sample, Term("line", (0, 1)), target)
    regression.offer([Term("curve", (0,)), Term("curve", (1,)), joint_term(sample, (0, 1))])
    assert regression.terms == ()
    assert regression.complexity == pytest.approx(0, abs=1e-6)
    expected = np.linalg.lstsq(np.column_stack([np.ones(ROWS), a, b]), target)[0]
    np.testing.assert_allclose(regression.function().weights, expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["curve", "joint"])
def test_the_fit_and_its_evidence_are_those_of_a_gaussian_process(inputs, kind):
    a, b, noise = inputs
    sample, target = sample_of(a, b), b + 0.5 * noise + (np.sin(2 * a) if kind == "curve" else a * b)
    term = Term("curve", (0,)) if kind == "curve" else joint_term(sample, (0, 1))
    regression = Regression(sample, Term("line", (0, 1)), target)
    regression.offer([term])
    features = term.features(sample).astype(float)
    features = term.prior_root(len(features)) @ features
    lines = np.column_stack([np.ones(ROWS), a, b])

    def process(shrinkage):
        """−2 log evidence and the residual, with a flat prior on the lines and the noise's size at its best."""
        covariance = np.eye(ROWS) + features.T @ features / shrinkage
        precision = np.linalg.inv(covariance)
        inner = lines.T @ precision @ lines
        residual = precision @ (target - lines @ np.linalg.solve(inner, lines.T @ precision @ target))
        volume = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(inner)[1] - np.linalg.slogdet(lines.T @ lines)[1]
        return ROWS * np.log(target @ residual / ROWS) + volume, residual

    shrinkage = regression._blocks[0].shrinkage
    evidence, residual = process(shrinkage)
    np.testing.assert_allclose(regression.residual, residual, atol=0.01)
    np.testing.assert_allclose(target - regression.function()(sample), residual, atol=0.01)
    # The score takes the prior's share of the misfit to first order.
    assert ROWS * np.log(regression.residual.var()) + regression.complexity - _TERM_COST == pytest.approx(
        evidence, abs=1.5
    )
    assert evidence < min(process(shrinkage * factor)[0] for factor in (0.1, 0.3, 3, 10)) + 1


def test_reweighing_is_weighted_least_squares(inputs):
    a, b, noise = inputs
    target, weights = a + np.exp(b) * noise, np.exp(-2 * b)
    regression = Regression(sample_of(a), Term("line", (0,)), target)
    regression.reweigh(weights)
    np.testing.assert_allclose(regression.function().weights, np.polyfit(a, target, 1, w=weights**0.5)[::-1], atol=1e-4)


def test_a_category_given_a_number_is_a_logistic_regression(inputs):
    a = inputs[0]
    level = 1.0 * (1.5 * a - 0.5 + np.random.default_rng(1).logistic(size=ROWS) > 0)
    sample = sample_of(a, level, levels=[0, 2])
    fitted = fit_category(sample, 1, (0,), linear=True)
    expected = LogisticRegression(C=np.inf).fit(a[:, None], level).predict_proba(a[:, None]).T
    np.testing.assert_allclose(fitted.mechanism.expected(sample), expected, atol=0.015)
    assert fitted.deviance == pytest.approx(-2 * fitted.mechanism.log_density(sample).sum())


def test_two_categories_score_their_joint_dirichlet_evidence_in_either_direction():
    rng = np.random.default_rng(0)
    a = rng.integers(3, size=ROWS)
    b = (a + rng.integers(2, size=ROWS)) % 4
    sample, counts = sample_of(a, b, levels=[3, 4]), np.bincount(4 * a + b, minlength=12)
    prior = _PRIOR_ROWS
    evidence = (gammaln(counts + prior / 12) - gammaln(prior / 12)).sum() - gammaln(ROWS + prior) + gammaln(prior)
    for cause, effect in [(0, 1), (1, 0)]:
        score = fit_category(sample, cause, (), False).score + fit_category(sample, effect, (cause,), False).score
        assert score == pytest.approx(-2 * evidence)


@pytest.mark.parametrize("gain", [marginal_gain, residual_gain])
def test_the_gain_of_a_shape_is_near_twice_its_negentropy(gain):
    rng, rows, normal = np.random.default_rng(0), 20_000, np.log(2 * np.pi * np.e)
    assert gain(rng.normal(size=rows)) / rows == pytest.approx(0, abs=0.015)
    assert gain(rng.laplace(size=rows)) / rows == pytest.approx(normal + np.log(2) - 2 * np.log(2 * np.e), abs=0.03)
    assert gain(rng.gumbel(size=rows)) / rows == pytest.approx(
        normal + np.log(np.pi**2 / 6) - 2 * (np.euler_gamma + 1), abs=0.03
    )


def sparse_solution(design, observed, prices):
    block = list(range(len(prices))), np.column_stack([design, observed])[None]
    solutions, cost = sparse_solutions([block], prices[None])
    return solutions[0], cost


def test_the_sparse_solution_is_a_local_best_subset_and_usually_the_best():
    best_found = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        design, prices = rng.normal(size=(20, 6)), rng.uniform(4, 12, 6)
        design[:, 5] = design[:, 0] + design[:, 1] + 0.7 * design[:, 5]  # a decoy that is taken first and must go again
        observed = design @ [3, 3, 0, rng.normal(), 0, 0] + rng.normal(size=20)
        subsets = np.array(list(product([False, True], repeat=6)))
        unknowns = np.array([np.linalg.lstsq(design * chosen, observed)[0] for chosen in subsets])
        costs = ((observed - unknowns @ design.T) ** 2).sum(axis=1) + subsets @ prices
        solution, cost = sparse_solution(design, observed, prices)
        steps_away = (subsets != (solution != 0)).sum(axis=1)
        np.testing.assert_allclose(solution, unknowns[steps_away.argmin()], atol=1e-8)
        assert cost == pytest.approx(costs[steps_away <= 1].min())
        best_found += cost == pytest.approx(costs.min())
    assert best_found >= 17


def test_of_two_equal_explanations_the_sparse_solution_takes_the_cheaper():
    solution, cost = sparse_solution(np.array([[1.0, 1, 0], [2, 2, 0]]), np.array([5.0, 10]), np.array([4.0, 3, 1]))
    assert solution.tolist() == pytest.approx([0, 5, 0])
    assert cost == pytest.approx(3)
