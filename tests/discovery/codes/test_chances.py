"""The chances of edges at codes, against graphs that score nearly as well."""

import numpy as np
import pytest

from causalvae._discovery.codes.chances import tempered
from causalvae._discovery.codes.search import Scored
from causalvae._graph.graph import CausalGraph, Node


def dag(*arrows):
    matrix = np.zeros((4, 4), bool)
    matrix[tuple(np.transpose(arrows))] = True
    return matrix


@pytest.mark.parametrize(("gap", "oriented_by"), [(10, "none"), (40, "data")])
def test_an_arrow_at_a_code_is_claimed_only_after_a_wide_win(gap, oriented_by):
    """At face value, a gap of 10 would be odds of 148 to 1."""
    best, rival = dag((0, 1), (3, 1), (1, 2)), dag((1, 0), (2, 0), (2, 1), (3, 0))
    graph = CausalGraph.of(map(Node, "abcd"), best, p_link=1.0, p_arrow=1.0)
    graphs = [Scored(best, None, 100), Scored(rival, None, 100 + gap)]
    edge = tempered(graph, graphs, list("abcd"), ("a",)).edges[0]
    assert (edge.source, edge.target, edge.oriented_by, edge.p_link) == ("a", "b", oriented_by, 1)
    assert edge.p_arrow == pytest.approx(1 / (1 + np.exp(-gap / 8)), abs=1e-3)
