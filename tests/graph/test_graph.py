from itertools import permutations, product

import networkx as nx
import numpy as np
import pytest

from causalvae._graph.dags import is_dag
from causalvae._graph.equivalence import apply_meek_rules, v_structure_edges
from causalvae._graph.graph import CausalGraph, Node


def graph_of(dag, undirected):
    return CausalGraph.of(map(Node, map(str, range(len(dag)))), dag, oriented_by=np.where(undirected, "none", "data"))


def every_member(dag, undirected):
    edges = np.argwhere(undirected)
    for turns in product([False, True], repeat=len(edges)):
        member = dag.copy()
        for a, b in edges[list(turns)] if len(edges) else ():
            member[a, b], member[b, a] = False, True
        if is_dag(member) and (v_structure_edges(member) == v_structure_edges(dag)).all():
            yield member


@pytest.mark.parametrize("seed", range(25))
def test_parent_sets_and_paths_agree_with_brute_force(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(5)
    dag = np.triu(rng.random((5, 5)) < 0.65, 1)[np.ix_(order, order)]
    known = rng.random((5, 5)) < 0.15
    graph = graph_of(dag, dag & ~apply_meek_rules(dag, v_structure_edges(dag) | known))
    members = list(every_member(dag, graph.undirected))
    for node in range(5):
        found = [dag, *graph.others(node)]
        assert sorted(tuple(one[:, node]) for one in found) == sorted({tuple(one[:, node]) for one in members})
        assert all(any((one == member).all() for member in members) for one in found)
    paths = list(graph.paths(0, 1))
    assert sorted(paths) == sorted(nx.all_simple_paths(nx.DiGraph(graph.possible), 0, 1))
    assert paths == sorted(paths, key=len)


def test_an_open_edge_that_no_equivalent_graph_turns_is_still_turned():
    collider = np.array([[0, 1, 0], [0, 0, 0], [0, 1, 0]], dtype=bool)
    (turned,) = graph_of(collider, np.triu(collider)).others(0)
    assert np.argwhere(turned).tolist() == [[1, 0], [2, 1]]


@pytest.mark.parametrize("seed", range(30))
def test_an_adjustment_set_closes_every_back_door_and_holds_no_descendant(seed):
    rng = np.random.default_rng(seed)
    dag = np.triu(rng.random((7, 7)) < 0.4, 1)
    graph, known = graph_of(dag, np.zeros_like(dag)), nx.DiGraph(dag)
    for cause, outcome in permutations(range(7), 2):
        if cause not in nx.descendants(known, outcome):
            held = set(graph.adjustment_set(cause, outcome))
            back_doors = nx.restricted_view(known, [], list(known.out_edges(cause)))
            assert not held & {outcome, *nx.descendants(known, cause)}
            assert nx.is_d_separator(back_doors, cause, outcome, held)
            assert held >= set(known.predecessors(cause))
