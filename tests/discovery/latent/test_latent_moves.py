"""Kicks and starts among graphs with hidden causes, on the exact covariance of a known model."""

from dataclasses import replace

import numpy as np
import pytest

from causalvae._discovery.latent.annealing import Moves, anneal
from causalvae._discovery.latent.correlated import _covering_cliques, _problem, by_correlated_noises
from causalvae._discovery.latent.factors import StructuralEm
from causalvae._discovery.latent.moves import mediate, relieve
from causalvae._discovery.latent.passes import Pass, Scratch
from causalvae._discovery.latent.readings import with_noisy_readings
from causalvae._discovery.latent.relaxing import relax
from causalvae._discovery.latent.search import HiddenSearch
from causalvae._discovery.latent.starts import Starts
from causalvae._graph.dags import dag_of, is_dag, parents_of
from causalvae._monitor import Monitor
from causalvae._scm.latent.districts import Features
from causalvae._scm.latent.graph import LatentScore

ROWS, UNIT = 4000, 18.0


def score_of(weights, nodes, blur=0.0):
    """`weights` is [parent, child], with hidden causes from `nodes` on. `blur` is each reading's noise."""
    mixing = np.linalg.inv(np.eye(len(weights)) - weights)[:, :nodes]
    covariance = mixing.T @ mixing
    covariance += np.diag(blur * covariance.diagonal())
    scale, free, everyone = np.sqrt(covariance.diagonal()), ~np.eye(nodes, dtype=bool), np.ones(nodes, bool)
    features = Features(covariance / np.outer(scale, scale), [*range(nodes)], [1] * nodes, 1 + 0 * free, ROWS)
    return LatentScore(features, np.full(free.shape, UNIT), free, free & False, everyone, everyone, UNIT)


def weights_of(rng, nodes, edges, reaches=()):
    links = np.zeros((nodes + len(reaches),) * 2)
    links[tuple(rng.permutation(np.transpose(np.triu_indices(nodes, 1)))[:edges].T)] = 1
    for place, reach in enumerate(reaches, start=nodes):
        links[place, rng.permutation(nodes)[:reach]] = 1
    return links * rng.uniform(0.5, 1.1, links.shape) * rng.choice([-1, 1], links.shape)


def best_plain(score):
    return StructuralEm(score, 0, Monitor()).without_hidden(score.graph((frozenset(),) * score.nodes))


def test_relaxations_alone_find_two_overlapping_causes_that_the_plain_graph_tells_as_edges():
    weights = np.zeros((11, 11))
    weights[9, :5], weights[10, 4:9] = (1.0, -0.8, 0.9, 0.7, 0.8), (0.9, 1.1, -0.7, 0.8, 1.0)
    weights[0, 6] = weights[2, 3] = 0.7
    score = score_of(weights, 9)
    plain = best_plain(score)
    search = HiddenSearch(score, 0, Monitor())
    search.spend(np.inf)
    found = search.wander(plain)
    assert len([*plain.edges()]) > 15 and {edge for edge in found.edges() if edge[0] < 9} <= {(0, 6), (2, 3), (3, 2)}
    assert sorted(found.children[place] for place in found.hidden) == [[0, 1, 2, 3, 4], [4, 5, 6, 7, 8]]
    assert found.total == pytest.approx(score.graph(parents_of(weights)).total, abs=1)


def test_a_relaxation_obeys_knowledge_and_makes_no_cycle(rng):
    weights = weights_of(rng, 10, 12, reaches=(4,))
    required = (weights[:10, :10] != 0) & (rng.random((10, 10)) < 0.4)
    allowed = (rng.random((10, 10)) < 0.6) & ~np.eye(10, dtype=bool) | required
    score = replace(score_of(weights, 10), allowed=allowed, required=required, may_be_confounded=np.arange(10) > 1)
    graph, causes = best_plain(score), 0
    for _ in range(15):
        graph = relax(graph, rng)[0]
        dag, causes = dag_of(graph.parents), causes + len(graph.hidden)
        assert is_dag(dag) and (required <= dag[:10, :10]).all() and (dag[:10, :10] <= allowed).all()
        assert not dag[10:, :2].any()
    assert causes


@pytest.mark.parametrize("seed", range(4))
def test_the_start_for_noisy_readings_scores_as_well_as_the_truth(rng):
    weights = weights_of(rng, 12, 16)
    score = score_of(weights, 12, blur=rng.uniform(0.2, 0.4, 12))
    plain, truth = best_plain(score), score.graph(parents_of(weights), frozenset(range(12)))
    assert with_noisy_readings(plain, score, 0, Monitor()).total < truth.total + 1 < plain.total - UNIT


@pytest.fixture(scope="module")
def trait():
    """Column 0 causes a hidden trait, whose items are 1 to 4."""
    weights = np.zeros((6, 6))
    weights[0, 5], weights[5, 1:5] = 0.8, (1.5, 1.0, 0.9, 0.8)
    score = score_of(weights, 5)
    return score, score.graph(parents_of(weights))


@pytest.mark.parametrize(
    ("parents", "kick"),
    [
        ([[], [0], [1], [1], [1]], lambda graph: relieve(graph, 1, as_cause=False)),
        ([[], [0], [0], [0], [0]], lambda graph: relieve(graph, 0, as_cause=True)),
        ([[], *[[0, 5]] * 4, []], lambda graph: mediate(graph, 0, 5)),
    ],
    ids=["an item stood in", "the cause stood in", "the cause acts on every item"],
)
def test_one_kick_restores_a_trait_and_its_cause(trait, parents, kick):
    score, truth = trait
    before = score.graph(tuple(map(frozenset, parents)))
    after = kick(before)[0]
    assert after.parents == truth.parents and after.total == pytest.approx(truth.total, abs=0.5)
    assert before.total > truth.total + UNIT


@pytest.mark.parametrize("seed", range(4))
def test_one_pass_along_the_true_order_reaches_the_likelihood_of_the_true_covariance(rng):
    """Chains of correlated noises need every earlier pseudo-variable to be kept up to date."""
    weights = np.zeros((13, 13))
    weights[:8, :8] = weights_of(rng, 8, 7)
    for cause, effects in enumerate(([1, 3], [3, 5], [5, 7], [2, 7], [2, 4]), start=8):
        weights[cause, effects] = rng.uniform(0.6, 1, 2)
    problem = _problem(score_of(weights, 8))
    problem = problem._replace(prices=1e-3 * problem.prices, rebate=0.0, least_price=0.0)
    own, trial, best = (Pass.along(np.arange(8)) for _ in range(3))
    tied = np.triu(weights[8:, :8].T @ weights[8:, :8], 1)
    for node, inputs in enumerate(map(np.flatnonzero, np.vstack([weights[:8, :8], tied]).T)):
        own.counts[node], own.inputs[node, : len(inputs)] = len(inputs), inputs
    most = own.counts.sum()
    anneal(problem, Scratch.of(8), own, trial, best, Moves.drawn(np.full(8, 1 / 8), np.zeros(0), rng))
    assert own.totals.sum() == pytest.approx(np.linalg.slogdet(problem.gram)[1], abs=1e-4)
    assert own.counts.sum() <= most


@pytest.mark.parametrize("seed", range(4))
def test_annealing_matches_the_true_graph_of_hidden_pairs_whatever_its_own_seed(rng):
    weights = weights_of(rng, 14, 18, reaches=[2] * 4)
    score = score_of(weights, 14)
    plain, truth = best_plain(score), score.graph(parents_of(weights != 0))
    for own in map(np.random.default_rng, range(3)):
        found = by_correlated_noises(plain, np.inf, own, Monitor())
        assert found.total < min(truth.total, plain.total) + UNIT / 4


@pytest.mark.parametrize("seed", range(4))
def test_annealing_obeys_knowledge_that_the_rows_contradict(rng):
    weights = weights_of(rng, 10, 14, reaches=[2, 3])
    score, (first, second, *others) = score_of(weights, 10), np.argwhere(weights[:10, :10])
    required, allowed = score.required.copy(), score.allowed.copy()
    required[*first[::-1]] = required[*second[::-1]] = True
    allowed[*first] = allowed[*second] = allowed[*others[0]] = allowed[*others[-1]] = False
    exposed = np.flatnonzero(weights[11])[0]
    score = replace(score, required=required, allowed=allowed, may_be_confounded=np.arange(10) != exposed)
    dag = dag_of(by_correlated_noises(score.graph(parents_of(required)), np.inf, rng, Monitor()).parents)
    assert is_dag(dag) and dag[:10, :10][required].all() and not dag[:10, :10][~allowed].any()
    assert dag[:10, :10].sum() > 8 and not dag[10:, exposed].any()


@pytest.mark.parametrize("seed", range(4))
def test_the_cliques_cover_exactly_the_correlated_pairs(rng):
    tied = np.triu(rng.random((9, 9)) < 0.45, 1)
    cliques = np.array(_covering_cliques(tied | tied.T))
    assert (np.triu(cliques.T @ cliques, 1) == tied).all() and len(cliques) < tied.sum()


def test_a_start_with_one_wide_cause_fewer_is_searched_too_only_if_it_nearly_ties(rng):
    weights = weights_of(rng, 8, 4, reaches=[8])
    score, truth = score_of(weights, 8), parents_of(weights != 0)

    def runners_up(surcharge):
        starts = Starts(best_plain(score), None, np.inf, 0, Monitor())
        for wide, more in ((3, 0.0), (1, 0.5), (2, surcharge)):
            starts._offer(replace(score, wide=wide, surcharge=more).graph(truth))
        return [start.score.wide for start in starts.runners_up()]

    assert runners_up(1.0) == [2] and runners_up(3.0) == []


def test_a_start_without_noisy_readings_does_not_bring_their_surcharge(rng, monkeypatch):
    plain = best_plain(score_of(weights_of(rng, 8, 16), 8))

    def finding_none(graph, score, *_):
        found = score.graph(graph.parents)
        found.total -= 1e-9
        return found

    monkeypatch.setattr("causalvae._discovery.latent.starts.with_noisy_readings", finding_none)
    assert Starts(plain, None, np.inf, 0, Monitor()).best(np.zeros(8, bool)).score.surcharge == 0
