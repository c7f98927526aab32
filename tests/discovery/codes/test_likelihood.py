"""The likelihood with noisy codes, and the search over it."""

import numpy as np
import pytest
from scipy.optimize import minimize

from causalvae._discovery.codes.likelihood import NoisyLikelihood
from causalvae._discovery.codes.search import NoisySearch
from causalvae._graph.equivalence import equivalence_class
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor

ROWS, NOISE = 5000, 0.2
DAG = np.zeros((5, 5), bool)
DAG[[0, 1, 2, 2], [2, 2, 3, 4]] = True


def correlations(seed, noise=NOISE):
    rng = np.random.default_rng(seed)
    true = rng.standard_normal((ROWS, 5)) @ np.linalg.inv(np.eye(5) - 1.2 * DAG)
    read = true / true.std(axis=0) * (1 - noise) ** 0.5 + noise**0.5 * rng.standard_normal(true.shape)
    return np.corrcoef(read.T)


def graphs_of(sample):
    known = Constraints(~np.eye(5, dtype=bool), np.zeros((5, 5), bool))
    search = NoisySearch(NoisyLikelihood(sample, np.arange(5), ROWS), np.arange(5), known, np.full((5, 5), 12.0), 12.0)
    return search.run(0, Monitor())


def test_fisher_scoring_reaches_the_minimum_that_scipy_finds():
    sample = correlations(0)
    prior = np.linalg.inv(0.25**2 * np.eye(5) + 1)

    def deviance(point):
        slopes, unusual = np.zeros((5, 5)), point[9:] - np.log(0.15)
        slopes[DAG] = point[:4]
        mixing = np.linalg.inv(np.eye(5) - slopes)
        ratio = np.linalg.solve(mixing.T * np.exp(point[4:9]) @ mixing + np.diag(np.exp(point[9:])), sample)
        return ROWS * (np.trace(ratio) - np.linalg.slogdet(ratio)[1] - 5) + unusual @ prior @ unusual

    wanted = minimize(deviance, np.repeat([0.5, -1, -2], [4, 5, 5]))
    found = NoisyLikelihood(sample, np.arange(5), ROWS).fit(DAG, np.full(5, 0.1))
    assert found.deviance == pytest.approx(wanted.fun, abs=0.1)
    assert found.slopes == pytest.approx(wanted.x[:4], abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_noise_in_the_codes_links_no_neighbours(seed):
    """A noisy code and its childless effect can trade places, so the truth may only tie with the best graph."""
    graphs = graphs_of(correlations(seed))
    true = next(one for one in graphs if (equivalence_class(one.dag) == equivalence_class(DAG)).all())
    assert graphs[0].dag.sum() == DAG.sum()
    assert true.score < graphs[0].score + 4
    assert true.fit.noise[2] == pytest.approx(NOISE, abs=0.04)


def test_exact_codes_are_given_no_noise():
    best = graphs_of(correlations(0, noise=0))[0]
    assert (best.dag == DAG).all()
    assert not best.fit.noise.any()
