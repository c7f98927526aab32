"""Kicks and starts among graphs with hidden causes, on the exact covariance of a known model."""

from dataclasses import replace

import numpy as np
import pytest

from causalvae._discovery.latent.factors import StructuralEm
from causalvae._discovery.latent.moves import mediate, relieve
from causalvae._discovery.latent.readings import with_noisy_readings
from causalvae._discovery.latent.relaxing import relax
from causalvae._discovery.latent.search import HiddenSearch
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
