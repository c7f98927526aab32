"""Which directions the data fix, which knowledge does, and which are open."""

from collections.abc import Callable

import numpy as np

from causalvae._daggnn.moves import Change, cost
from causalvae._daggnn.scorer import Graph, Scorer, dag_of, parents_of
from causalvae._graph.equivalence import colliding_edges, reversed_within_class, spread_directions

MARGIN = 10.0  # twice the log of a Bayes factor of 150


def orient(scorer: Scorer, graph: Graph, worse_by: Callable[[Graph], float], margin: float = MARGIN) -> np.ndarray:
    """`worse_by` prices an equivalent graph. An edge is open if the one that reverses it is within the margin."""
    dag, known = dag_of(graph), scorer.data.constraints
    by_data = spread_directions(dag, colliding_edges(dag))
    ruled = dag & (known.required | ~known.allowed.T)
    by_either = spread_directions(dag, by_data | ruled)
    experiment = scorer.data.intervened.any(axis=0)
    found, open_edges = dag & ~by_either & (experiment | experiment[:, None]), np.zeros_like(dag)
    for source, target in np.argwhere(dag & ~by_either & ~found):
        if not open_edges[source, target]:
            rival = reversed_within_class(dag, by_either, source, target)
            if worse_by(parents_of(rival)) > margin:
                found[source, target] = True
            else:
                open_edges |= dag & ~rival
    labels = np.full(dag.shape, "none", dtype=object)
    labels[by_either | found] = "knowledge"
    labels[spread_directions(dag, by_data | found) & ~open_edges & ~ruled] = "data"
    return labels


def mechanisms_prefer(scorer: Scorer, graph: Graph, rival: Graph) -> float:
    """How much worse `rival` scores, counting nothing where both graphs have only plain mechanisms."""
    change: Change = {node: parents for node, parents in enumerate(rival) if parents != graph[node]}
    if all(scorer.family(node, side[node]).plain for node in change for side in (graph, rival)):
        return 0.0
    return cost(scorer, graph, change)
