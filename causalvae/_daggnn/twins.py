"""Linked columns with many parents in common.

That is rare for a direct effect, and the usual mark of a disturbance that reaches two readings of one thing.
"""

from causalvae._daggnn.moves import changed, climb, descendants, edges_at
from causalvae._daggnn.scorer import Graph, Scorer

_SHARED_PARENTS = 3
Pair = tuple[int, int]


def find_twins(scorer: Scorer, graph: Graph) -> list[Pair]:
    required = scorer.data.constraints.required
    edges = edges_at(graph, range(len(graph)))
    return [(a, b) for a, b in edges if len(graph[a] & graph[b]) >= _SHARED_PARENTS and not required[a, b]]


def separate(scorer: Scorer, graph: Graph, twins: list[Pair]) -> Graph:
    """Cut the links, and offer each twin all of the other's parents at once, since some may act only together."""
    graph = tuple(parents - {a for a, b in twins if b == node} for node, parents in enumerate(graph))
    for node, other in [*twins, *(pair[::-1] for pair in twins)]:
        offered = graph[other].intersection(scorer.allowed_parents[node]) - descendants(graph, node)
        parents = climb(scorer, node, graph[node] | offered, (), thorough=True)
        if scorer.score(node, parents) < scorer.score(node, graph[node]):
            graph = changed(graph, {node: parents})
    return graph
