from itertools import combinations, permutations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import causalvae as cv


def random_dag(nodes, rng):
    order = rng.permutation(nodes)
    return np.triu(rng.random((nodes, nodes)) < rng.uniform(0.2, 0.8), 1)[np.ix_(order, order)]


def arcs(matrix):
    return set(map(tuple, np.argwhere(matrix).tolist()))


def digraph(edges, nodes):
    graph = nx.empty_graph(nodes, nx.DiGraph)
    graph.add_edges_from(edges)
    return graph


def class_by_enumeration(dag):
    """The union of all DAGs with the same links and colliders."""

    def colliders(edges):
        return {(a, b, c) for (a, c), (b, d) in permutations(edges, 2) if c == d and not {(a, b), (b, a)} & set(edges)}

    wanted = colliders(arcs(dag))
    turned = (
        {(a, b) if order[a] < order[b] else (b, a) for a, b in arcs(dag)} for order in permutations(range(len(dag)))
    )
    return set().union(*(edges for edges in turned if colliders(edges) == wanted))


def sid_by_regression(estimate, truth, rng):
    """Pairs whose effect, in a generic linear model of the truth, is wrong when adjusted for the estimate's parents."""
    total = np.linalg.inv(np.eye(len(truth)) - truth * rng.uniform(0.5, 2, truth.shape))
    covariance = total.T @ np.diag(rng.uniform(0.5, 2, len(truth))) @ total
    wrong = 0
    for cause, effect in permutations(range(len(truth)), 2):
        given = [cause, *np.flatnonzero(estimate[:, cause])]
        slope = (
            0 if effect in given else np.linalg.solve(covariance[np.ix_(given, given)], covariance[given, effect])[0]
        )
        wrong += abs(slope - total[cause, effect]) > 1e-8
    return wrong


@pytest.mark.parametrize("seed", range(25))
def test_every_figure_matches_a_naive_twin(seed):
    rng = np.random.default_rng(seed)
    estimate, truth = random_dag(5, rng), random_dag(5, rng)
    ours, real = arcs(estimate), arcs(truth)
    right, turned = len(ours & real), sum((b, a) in real for a, b in ours)
    extra, missing = len(ours) - right - turned, len(real) - right - turned
    differing = class_by_enumeration(estimate) ^ class_by_enumeration(truth)
    expected = {
        "shd": extra + missing + turned,
        "shd_strict": extra + missing + turned,
        "missing": missing,
        "extra": extra,
        "reversed": turned,
        "fdr": (extra + turned) / max(len(ours), 1),
        "tpr": right / max(len(real), 1),
        "recall": right / max(len(real), 1),
        "fpr": min((extra + turned) / max(10 - len(real), 1), 1),
        "precision": right / max(len(ours), 1),
        "f1": 2 * right / (len(ours) + len(real)),
        "f1_links": 2 * (right + turned) / (len(ours) + len(real)),
        "backwards": turned / max(right + turned, 1),
        "shd_cpdag": len(set(map(frozenset, differing))),
        "sid": sid_by_regression(estimate, truth, rng),
    }
    figures = cv.evaluate(estimate, truth).to_dict()
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


def test_no_rate_leaves_0_to_1_for_any_two_graphs_on_three_nodes():
    def graph(marks):
        pairs = zip(combinations("abc", 2), marks, strict=True)
        return digraph(
            [edge for (a, b), mark in pairs for edge in ([], [(a, b)], [(b, a)], [(a, b), (b, a)])[mark]], "abc"
        )

    graphs = [graph(marks) for marks in product(range(4), repeat=3)]
    for estimate, truth in product(graphs, graphs[::13]):
        figures = cv.evaluate(estimate, truth)
        assert all(0 <= value <= 1 for value in figures.to_dict().values() if isinstance(value, float))
        assert figures.shd <= figures.shd_strict <= 3


def test_an_edge_without_direction_is_one_edge_and_right_on_a_true_link():
    truth = [("a", "b"), ("b", "c")]
    marked = pd.DataFrame({"source": ["b", "c"], "target": ["a", "b"], "oriented_by": "none"})
    for estimate in (marked, [("a", "b"), ("b", "a"), ("b", "c"), ("c", "b")], nx.Graph(truth)):
        figures = cv.evaluate(estimate, truth)
        assert (figures.shd, figures.shd_strict, figures.shd_cpdag, figures.undirected) == (0, 2, 0, 2)
        assert (figures.tpr, figures.estimated_edges) == (1, 2)
    assert cv.evaluate(marked.assign(oriented_by="data"), truth).shd == 2


def test_a_cycle_has_no_sid():
    figures = cv.evaluate([("a", "b")], [("a", "b"), ("b", "c"), ("c", "a")])
    assert (figures.sid, figures.shd) == (None, 2)


def test_empty_graphs():
    assert (cv.evaluate([], [("a", "b")]).shd, cv.evaluate([], [("a", "b")]).f1) == (1, 0)
    assert (cv.evaluate([], []).shd, cv.evaluate([], []).f1) == (0, 1)
