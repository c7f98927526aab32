from itertools import product

import numpy as np
import pytest

from causalvae._graph.dags import is_dag
from causalvae._graph.draws import causal_orders, drawn_dag, packed, reversals
from causalvae._graph.equivalence import v_structure_edges
from causalvae._graph.graph import DRAWS, CausalGraph, Node
from causalvae._graph.orientations import draw_orientations


def pointed(dag, turned):
    own = np.zeros_like(dag)
    for (source, target), turn in zip(np.argwhere(dag), turned, strict=True):
        own[(target, source) if turn else (source, target)] = True
    return own


def random_dag(seed):
    return np.triu(np.random.default_rng(seed).random((5, 5)) < 0.7, 1)


@pytest.mark.parametrize("seed", range(5))
def test_chances_are_those_of_all_acyclic_graphs_by_brute_force(seed):
    dag = random_dag(seed)
    odds = np.random.default_rng(seed).uniform(-2, 2, dag.sum())
    ways = np.array([turned for turned in product([0, 1], repeat=dag.sum()) if is_dag(pointed(dag, turned))])
    weights = np.exp((1 - ways) @ odds)
    drawn = draw_orientations(dag, odds, np.zeros_like(dag), 0.0)
    assert drawn.chance == pytest.approx(weights @ (1 - ways) / weights.sum(), abs=0.06)
    assert all(is_dag(pointed(dag, turned)) for turned in drawn.reversals)


def test_a_chain_that_can_have_no_collider_starts_at_any_node_alike():
    dag = np.eye(4, k=1, dtype=bool)
    drawn = draw_orientations(dag, np.zeros(3), dag, 20.0)
    assert drawn.chance == pytest.approx([1 / 4, 2 / 4, 3 / 4], abs=0.08)
    assert not any(v_structure_edges(pointed(dag, turned)).any() for turned in drawn.reversals)


def test_certain_arrows_never_turn_and_force_the_one_beside_them():
    dag = np.triu(np.ones((3, 3), bool), 1)
    drawn = draw_orientations(dag, np.array([np.inf, -2.0, np.inf]), np.zeros_like(dag), 0.0)
    assert drawn.chance.tolist() == [1, 1, 1]
    assert not drawn.reversals.any()


@pytest.mark.parametrize("seed", range(3))
def test_each_order_suits_its_draw_and_the_knowledge(seed):
    dag = np.pad(random_dag(seed), (0, 2))
    turned = draw_orientations(dag, np.zeros(dag.sum()), np.zeros_like(dag), 0.0).reversals
    bits = np.zeros(dag.shape, object)
    bits[dag] = [packed(own) for own in turned.T]
    graph = CausalGraph.of(map(Node, "abcdefg"), dag, reversed_in=bits)
    assert (reversals(graph.edges) == turned).all()
    orders = causal_orders(graph, 7, [(("f",), tuple("abcdef"))], ["g"])
    for draw in range(DRAWS):
        sources, targets = np.nonzero(drawn_dag(graph, draw))
        assert (orders[draw, sources] < orders[draw, targets]).all()
    assert (orders[:, :5] < orders[:, [5]]).all()
    assert (orders[:, 6] == 0).mean() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_draws_seen_from_another_dag_with_the_same_links_are_the_same_graphs(seed):
    dag = random_dag(seed)
    drawn = draw_orientations(dag, np.random.default_rng(seed).uniform(-1, 1, dag.sum()), np.zeros_like(dag), 0.0)
    other = pointed(dag, drawn.reversals[drawn.reversals.sum(axis=1).argmax()])
    seen = drawn.seen_from(other)
    assert (other != dag).any()
    for before, after in zip(drawn.reversals, seen.reversals, strict=True):
        assert (pointed(dag, before) == pointed(other, after)).all()
    assert seen.chance == pytest.approx(1 - seen.reversals.mean(axis=0), abs=0.15)


def test_an_unlikely_turn_is_still_drawn_as_often_as_its_chance_says():
    dag = np.eye(40, k=1, dtype=bool)
    drawn = draw_orientations(dag, np.full(39, np.log(0.96 / 0.04)), np.zeros_like(dag), 0.0)
    assert drawn.chance == pytest.approx(0.96)
    assert drawn.reversals.mean() == pytest.approx(0.04, abs=0.01)
