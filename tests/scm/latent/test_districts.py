"""The likelihood with hidden causes, against the normal density that the same graph implies, and its noises' shapes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.decomposition import FactorAnalysis

from causalvae._scm.latent.districts import Features
from causalvae._scm.latent.graph import LatentScore
from causalvae._scm.latent.shapes import Shapes

ROWS = 2000


def score_of(values):
    nodes = values.shape[1]
    features = Features(np.corrcoef(values.T), list(range(nodes)), [1] * nodes, np.ones((nodes, nodes), int), ROWS)
    free, everyone = ~np.eye(nodes, dtype=bool), np.ones(nodes, bool)
    return LatentScore(features, np.zeros(free.shape), free, ~(free | ~free), everyone, everyone, unit=0.0)


def deviance(covariance, gram):
    return ROWS * (np.linalg.slogdet(covariance)[1] + np.trace(np.linalg.solve(covariance, gram)))


def graph(*parents):
    return tuple(map(frozenset, parents))


def test_one_cause_of_all_is_factor_analysis():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(ROWS, 1)) * rng.uniform(0.5, 1.5, 5) + rng.normal(size=(ROWS, 5))
    score = score_of(values)
    found = score.graph(graph(*[[5]] * 5, []))
    reference = FactorAnalysis(1, tol=1e-6, svd_method="lapack").fit(values / values.std(axis=0))
    assert found.total == pytest.approx(deviance(reference.get_covariance(), score.features.gram), abs=0.5)
    np.testing.assert_allclose([found.own_noise(node) for node in range(5)], reference.noise_variance_, atol=0.02)


@pytest.fixture(scope="module")
def tangled():
    """0 → 1 → 2 → 3, where 1 is read with noise, and a hidden cause that 0 drives acts on 3, 4 and 5."""
    e = np.random.default_rng(1).normal(size=(8, ROWS))
    true, hidden = e[0] + e[1], 0.7 * e[0] + e[6]
    third = true + e[2]
    values = [e[0], true + 0.7 * e[7], third, 0.08 * third + hidden + e[3], hidden + e[4], -hidden + e[5]]
    return score_of(np.column_stack(values)), graph([], [0], [1], [2, 6], [6], [6], [0])


def test_a_noisy_reading_and_a_caused_trait_reach_the_maximum_likelihood(tangled):
    score, parents = tangled
    edges = [(child, parent) for child, own in enumerate(parents) for parent in own]

    def by_brute_force(theta):
        weights = np.zeros((7, 7))
        weights[tuple(np.transpose(edges))] = theta[:7]
        mixing = np.linalg.inv(np.eye(7) - weights)[:6]
        covariance = mixing * np.append(theta[7:13] ** 2, 1) @ mixing.T + np.diag([0, theta[13] ** 2, 0, 0, 0, 0])
        return deviance(covariance, score.features.gram)

    best = minimize(by_brute_force, np.full(14, 0.5))
    found = score.graph(parents, frozenset([1]))
    assert found.total == pytest.approx(best.fun, abs=1)
    assert found.reading_noise(1) == pytest.approx(0.49 / 2.49, abs=0.03)


def test_the_score_test_foretells_what_an_edge_gains(tangled):
    score, parents = tangled
    without = score.graph(graph([], [0], [1], [6], [6], [6], [0]), frozenset([1]))
    gain = without.total - without.edited({3: parents[3]}).total
    district = without.district_of[3]
    assert district.add_gains[district.channels.index(3), 2] == pytest.approx(gain, rel=0.25)


EDGE, BACKWARDS, CAUSE = graph([], [0]), graph([1], []), graph([2], [2], [])
ONE_CAUSE, TRIANGLE = graph([3], [3], [3], []), graph([], [0], [0, 1])


def dependence(columns, *graphs):
    """Under graphs that imply the same covariances."""
    values = np.column_stack(columns)
    lines = ((values - values.mean(axis=0)) / values.std(axis=0)).T
    score = replace(score_of(values), shapes=Shapes(lines, list(range(len(lines))), np.ones(len(lines), bool)))
    fitted = [score.graph(one) for one in graphs]
    assert np.ptp([one.normal_total for one in fitted]) < 1
    return [one.total - one.normal_total for one in fitted]


@pytest.fixture(params=["exponential", "uniform", "laplace"])
def noise(request):
    return getattr(np.random.default_rng(0), request.param)(size=(4, ROWS))


def test_a_true_edge_leaves_no_dependence_and_its_reverse_does(noise):
    right, backwards = dependence([noise[0], noise[0] + noise[1]], EDGE, BACKWARDS)
    assert right < 5 < 30 < backwards


def test_no_edge_can_stand_for_a_hidden_cause(noise):
    *edges, right = dependence([noise[0] + 0.7 * noise[1], noise[0] + 0.7 * noise[2]], EDGE, BACKWARDS, CAUSE)
    assert right == 0 and min(edges) > 10


def test_a_hidden_cause_of_three_cannot_stand_for_a_triangle(noise):
    b = noise[0] + noise[1]
    triangle, cause = dependence([noise[0], b, noise[0] + 0.5 * b + 1.5 * noise[2]], TRIANGLE, ONE_CAUSE)
    assert triangle < 5 < 10 < cause
    triangle, cause = dependence(noise[3] + 0.7 * noise[:3], TRIANGLE, ONE_CAUSE)
    assert cause < 5 < 10 < triangle


def test_normal_noise_says_nothing():
    a, b = np.random.default_rng(0).normal(size=(2, ROWS))
    assert dependence([a, a + b], EDGE, BACKWARDS, CAUSE) == [0, 0, 0]
