"""Parents that are largely functions of their own causes, and so can take those causes' edges.

One such stand-in is cheaper than several true edges, and no single move can displace it.
"""

import numpy as np

from causalvae._daggnn.moves import ancestors, changed, climb, edges_at
from causalvae._daggnn.scorer import Graph, Parents, Scorer
from causalvae._daggnn.strength import strengths
from causalvae._learners.monitor import Monitor

_DETERMINED = 0.6  # the share of a column that its parents explain
_NEAR_COPY = 0.99


def look_past_stand_ins(scorer: Scorer, graph: Graph, monitor: Monitor) -> Graph:
    """Offer each node the causes of its largely determined parents."""
    determined = frozenset(
        node for node, parents in enumerate(graph) if _explained(scorer, node, parents) > _DETERMINED
    )
    limit = scorer.work + scorer.work_for_reversals
    for node in sorted(range(len(graph)), key=lambda node: len(ancestors(graph, node))):
        required = scorer.data.constraints.required[:, node]
        suspects = frozenset(parent for parent in graph[node] & determined if not required[parent])
        causes = frozenset(scorer.allowed_parents[node]) & set().union(*(graph[parent] for parent in suspects))
        if causes - graph[node] and scorer.work < limit and not monitor.should_stop():
            graph = changed(graph, {node: _best_parents(scorer, node, graph[node], suspects, causes)})
    return graph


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


def _best_parents(scorer: Scorer, node: int, parents: Parents, suspects: Parents, causes: Parents) -> Parents:
    # A true parent hands on its own noise, which its causes cannot explain.
    upstream = climb(scorer, node, (parents | causes) - suspects, (), thorough=True)
    if _fit(scorer, node, upstream) < _fit(scorer, node, parents):
        return upstream
    options = [climb(scorer, node, parents | causes, (), thorough=True), *(parents | {c} for c in sorted(causes))]
    return min(parents, *options, key=lambda option: scorer.score(node, option))


def _fit(scorer: Scorer, node: int, parents: Parents) -> float:
    """The score without the floor's charge for edges."""
    family = scorer.family(node, parents)
    return family.deviance + family.complexity


def _explained(scorer: Scorer, node: int, parents: Parents) -> float:
    gain = scorer.family(node, frozenset()).deviance - scorer.family(node, parents).deviance
    return float(-np.expm1(-gain / scorer.sample_for(node).rows))
