"""A floor on strength that rises with the measured misfit.

What the model cannot express shows as weak dependence between many nearby pairs, and with enough rows each of those
would pass for an edge. A true weak edge stands alone. So the typical dependence left between unlinked neighbours says
how strong an edge must be to mean something, much as genomic control does in association studies.
"""

import numpy as np

from causalvae._daggnn.scorer import Graph, Scorer, dag_of
from causalvae._graph.dags import descendants

PROBING_FLOOR = 0.1  # misfit is measured on a graph of strong edges only, or false edges would have soaked it up
_HIGHEST_FLOOR = 0.2
_FLOOR_OVER_BACKGROUND = 6.0
_FEWEST_PAIRS = 4


def background(scorer: Scorer, graph: Graph) -> np.ndarray:
    """The strength that an edge would have between each unlinked pair with a neighbour in common."""
    dag = dag_of(graph)
    linked = dag | dag.T
    near = (linked.astype(np.float32) @ linked.astype(np.float32) > 0) & ~linked & ~np.eye(len(dag), dtype=bool)
    leads = np.array([scorer.family(node, parents).leads for node, parents in enumerate(graph)]).T
    return -np.expm1(
        -(leads / scorer.data.inflation)[near & ~descendants(dag).T & scorer.data.allowed] / scorer.sample.rows
    )


def floor_for(scorer: Scorer, graph: Graph) -> float:
    left = background(scorer, graph)
    import os

    if os.environ.get("B"):
        print(
            "   bg",
            len(left),
            np.round(np.quantile(left, [0.25, 0.5, 0.75, 0.9]) * 100, 2) if len(left) else 0,
            "chance",
            round(300 / scorer.sample.rows, 2),
            "nonplain",
            np.mean([not scorer.family(n, p).plain for n, p in enumerate(graph)]).round(2),
            "work",
            scorer.work,
        )
    if len(left) < _FEWEST_PAIRS:
        return 0.0
    excess = np.median(left) - 3 / scorer.sample.rows
    return float(np.clip(_FLOOR_OVER_BACKGROUND * excess, 0, _HIGHEST_FLOOR))
