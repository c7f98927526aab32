"""A floor on strength that rises with the measured misfit.

What the model cannot express shows as weak dependence between many nearby pairs, and with enough rows each of those
would pass for an edge. A true weak edge stands alone. So the dependence left between unlinked neighbours says how
strong an edge must be to mean something, much as genomic control does in association studies.
"""

import numpy as np

from causalvae._daggnn.scorer import Graph, Scorer, dag_of
from causalvae._graph.dags import descendants
from causalvae._waves import rank_waves

PROBING_FLOOR = 0.1  # misfit is measured on a graph of strong edges only, or false edges would have soaked it up
_HIGHEST_FLOOR = 0.2
_CHANCE = 12.0  # on simulations that the model fits, nine pairs in ten gain less than this
_WAVES = 5
_CLEAR_DEPENDENCE = 25.0  # chance passes this for one pair in 500
_FEWEST_PAIRS = 20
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


def leftover_dependence(scorer: Scorer, graph: Graph) -> float:
    """The score that the worst mechanism in twenty misses, by a χ² test of its residual against each parent."""
    missed = np.zeros(len(graph))
    for node, parents in enumerate(graph):
        if parents and not scorer.data.coarse[node] and not scorer.family(node, parents).plain:
            sample, inputs = scorer.sample_for(node), [scorer.data.coding.members[p][0] for p in sorted(parents)]
            residual = rank_waves(scorer.fit(node, parents)[0].residual.T, _WAVES)[:, 0]
            products = np.tensordot(rank_waves(sample.values[inputs].T, _WAVES), residual, (0, 0))
            missed[node] = (products**2).sum(axis=(1, 2)).max() / sample.rows - _WAVES**2
    worst = float(np.sort(missed)[-1 - len(graph) // 20])
    return worst if worst > _CLEAR_DEPENDENCE else 0.0
