"""The graph algorithms against networkx, and against listing every orientation of a skeleton."""

from itertools import combinations, permutations

import networkx as nx
import numpy as np

from causalvae._graph.dags import heaviest_dag, is_dag, reachable, topological_order
from causalvae._graph.equivalence import apply_meek_rules, equivalence_class, reversed_within_class, v_structure_edges


def random_dags(count, nodes=5):
    rng = np.random.default_rng(0)
    for _ in range(count):
        order = rng.permutation(nodes)
        yield np.triu(rng.random((nodes, nodes)) < rng.uniform(0.3, 0.9), 1)[np.ix_(order, order)], rng


def colliders(dag):
    pairs = ((a, b, c) for c in range(len(dag)) for a, b in combinations(np.flatnonzero(dag[:, c]), 2))
    return {(a, b, c) for a, b, c in pairs if not (dag[a, b] or dag[b, a])}


def equivalents(dag, known=None):
    """Every DAG with the same links and colliders that holds the `known` edges."""
    places = np.array(list(permutations(range(len(dag)))))
    oriented = np.unique((dag | dag.T) & (places[:, :, None] < places[:, None]), axis=0)
    own = colliders(dag)
    return np.array([g for g in oriented if (known is None or g[known].all()) and colliders(g) == own])


def test_the_equivalence_class_is_the_union_of_its_members():
    for dag, _ in random_dags(100):
        assert np.array_equal(equivalence_class(dag), equivalents(dag).any(axis=0))


def test_knowledge_fixes_exactly_the_edges_that_the_remaining_members_share():
    gained = 0
    for dag, rng in random_dags(300):
        known = dag & (rng.random(dag.shape) < 0.25)
        fixed = apply_meek_rules(dag, v_structure_edges(dag) | known)
        assert np.array_equal(fixed, equivalents(dag, known).all(axis=0))
        gained += (fixed & ~known & equivalence_class(dag).T).any()
    assert gained > 30


def test_meeks_fourth_rule():
    dag, known = np.zeros((2, 4, 4), bool)
    dag[[0, 0, 0, 2, 3], [1, 2, 3, 3, 1]] = True
    known[[2, 3], [3, 1]] = True
    assert np.argwhere(apply_meek_rules(dag, known) & ~known).tolist() == [[0, 1]]


def test_any_open_edge_can_be_reversed_within_the_class():
    tried = 0
    for dag, rng in random_dags(150):
        known = dag & (rng.random(dag.shape) < 0.15)
        members = equivalents(dag, known)
        fixed = members.all(axis=0)
        for source, target in np.argwhere(dag & ~fixed):
            rival = reversed_within_class(dag, fixed, source, target)
            assert rival[target, source]
            assert (members == rival).all(axis=(1, 2)).any()
            tried += 1
    assert tried > 200


def test_reversing_the_head_of_a_chain_turns_nothing_else():
    chain = np.eye(5, k=1, dtype=bool)
    rival = reversed_within_class(chain, np.zeros_like(chain), 0, 1)
    assert np.argwhere(chain & ~rival).tolist() == [[0, 1]]


def test_orders_reachability_and_cycles_agree_with_networkx():
    for dag, rng in random_dags(60, nodes=8):
        place = np.argsort(topological_order(dag))
        assert all(place[a] < place[b] for a, b in np.argwhere(dag))
        assert np.array_equal(reachable(dag), nx.to_numpy_array(nx.transitive_closure(nx.DiGraph(dag))) > 0)
        graph = rng.random((6, 6)) < 0.15
        assert is_dag(graph) == nx.is_directed_acyclic_graph(nx.DiGraph(graph))


def test_the_heaviest_dag_is_the_greedy_one_and_keeps_required_edges():
    for dag, rng in random_dags(40, nodes=7):
        required, weights = dag & (rng.random(dag.shape) < 0.2), rng.normal(size=dag.shape)
        greedy = nx.DiGraph(required)
        for a, b in sorted(np.argwhere(weights > 0).tolist(), key=lambda edge: -weights[tuple(edge)]):
            if not nx.has_path(greedy, b, a):
                greedy.add_edge(a, b)
        assert np.array_equal(heaviest_dag(weights, required), nx.to_numpy_array(greedy, weight=None) > 0)


def test_a_collider_counts_only_if_the_weights_of_its_two_edges_multiply_to_over_one():
    for dag, rng in random_dags(50):
        weights, expected = rng.uniform(0.5, 1.5, dag.shape), np.zeros_like(dag)
        for a, b, c in colliders(dag):
            expected[[a, b], c] |= weights[a, c] * weights[b, c] > 1
        assert np.array_equal(v_structure_edges(dag, weights), expected)
