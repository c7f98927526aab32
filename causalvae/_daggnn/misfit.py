"""A floor on strength that rises with the measured misfit.

What the model cannot express shows as weak dependence between many nearby pairs, and with enough rows each of those
would pass for an edge. A true weak edge stands alone. So the dependence left between unlinked neighbours says how
strong an edge must be to mean something, much as genomic control does in association studies.
"""

import numpy as np

from causalvae._daggnn.moves import edges_at
from causalvae._daggnn.scorer import Graph, Scorer, dag_of
from causalvae._daggnn.strength import strengths
from causalvae._graph.dags import descendants

PROBING_FLOOR = 0.1  # misfit is measured on a graph of strong edges only, or false edges would have soaked it up
_HIGHEST_FLOOR = 0.2
_CHANCE = 12.0  # on simulations that the model fits, nine pairs in ten gain less than this
_FEWEST_PAIRS = 20
_TWIN_PARENTS = 3
_NEAR_COPY = 0.99
_LONE_EDGES = 2  # so many dependent pairs are taken for weak edges, however few pairs there are


def strong_part(scorer: Scorer, graph: Graph) -> Graph:
    """Roughly the edges above the probing floor, without refitting any crowded mechanism."""
    kept, least = list(graph), -scorer.sample.rows * np.log1p(-PROBING_FLOOR)
    for node in range(len(graph)):
        while True:
            holds = scorer.glance(node).holds(node, kept[node])
            weak = [p for p in holds if holds[p] < least and not scorer.data.constraints.required[p, node]]
            if not weak:
                break
            kept[node] -= {min(weak, key=holds.__getitem__)}
    return tuple(kept)


def floor_for(scorer: Scorer, graph: Graph) -> float:
    """The root of the strength that one unlinked pair in ten reaches beyond chance."""
    dag = dag_of(graph)
    linked = (dag | dag.T).astype(np.float32)
    testable = scorer.data.allowed & ~dag & ~descendants(dag).T
    near = testable & (linked @ linked > 0)
    pairs = near if near.sum() >= _FEWEST_PAIRS else testable
    leads = np.array([scorer.hints(node, parents).leads for node, parents in enumerate(graph)]).T
    gains = np.sort((leads / scorer.data.inflation)[pairs])[::-1]
    rank = max(len(gains) // 10, 2 * _LONE_EDGES)  # a pair can count in both directions
    excess = gains[rank] - _CHANCE if rank < len(gains) else 0.0
    return min(float(np.sqrt(max(excess, 0) / scorer.sample.rows)), _HIGHEST_FLOOR)


def twins(scorer: Scorer, graph: Graph) -> list[tuple[int, int]]:
    """Edges whose two ends have many parents in common.

    That is rare for a direct effect, and the usual mark of a disturbance that reaches two readings of one thing.
    """
    required = scorer.data.constraints.required
    edges = edges_at(graph, range(len(graph)))
    return [(a, b) for a, b in edges if len(graph[a] & graph[b]) >= _TWIN_PARENTS and not required[a, b]]


def prefer_upstream(scorer: Scorer, graph: Graph, allowance: float) -> Graph:
    """Where a parent is a near copy of its own parent and fits no better, up to the misfit, take the original."""
    kept, strength = list(graph), strengths(scorer, graph)
    for parent, node in edges_at(graph, range(len(graph))):
        if (
            len(graph[parent]) == 1
            and strength[:, parent].max() > _NEAR_COPY
            and not scorer.data.constraints.required[parent, node]
        ):
            (upstream,) = graph[parent]
            swapped = (kept[node] - {parent}) | {upstream}
            if (
                scorer.data.allowed[upstream, node]
                and scorer.score(node, swapped) < scorer.score(node, kept[node]) + allowance
            ):
                kept[node] = swapped
    return tuple(kept)
