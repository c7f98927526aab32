"""What the graphs that were met say of each edge at a code.

Draws of the true codes echo the graph that they came from, so the learner alone would be too sure of it.
"""

from dataclasses import replace

import numpy as np

from causalvae._discovery.codes.search import Scored
from causalvae._discovery.directions.evidence import SURE
from causalvae._graph.equivalence import equivalence_class
from causalvae._graph.graph import CausalGraph, Edge

# A code's error is neither linear nor quite its own, so the score overstates each gap. At face value, arrows over 0.95
# were backwards 6 times in 100, in 62 simulations; at this temperature, none was.
_TEMPERATURE = 4.0
_NEGLIGIBLE = 14.0  # in tempered score: a thousandth of the best graph's weight


def tempered(graph: CausalGraph, graphs: list[Scored], names: list[str], coded: tuple[str, ...]) -> CausalGraph:
    """With no chance above that among `graphs`, whose nodes are `names`. Each equivalence class counts once."""
    classes: dict[bytes, tuple[np.ndarray, float]] = {}
    for one in graphs:
        if (excess := (one.score - graphs[0].score) / _TEMPERATURE) < _NEGLIGIBLE:
            cpdag = equivalence_class(one.dag)
            classes.setdefault(cpdag.tobytes(), (cpdag, np.exp(-excess / 2)))
    arrows = sum(weight * cpdag / (1 + cpdag.T) for cpdag, weight in classes.values())
    arrows = np.asarray(arrows) / sum(weight for _, weight in classes.values())
    position, best = {name: at for at, name in enumerate(names)}, graphs[0].dag

    def lowered(edge: Edge) -> Edge:
        ends = {edge.source, edge.target}
        if edge.p_link is None or edge.p_arrow is None or ends.isdisjoint(coded) or not ends <= position.keys():
            return edge
        a, b = position[edge.source], position[edge.target]
        if not (best[a, b] or best[b, a]):  # a curve, of which these linear graphs know nothing
            return edge
        link = arrows[a, b] + arrows[b, a]
        edge = replace(edge, p_link=min(edge.p_link, round(link, 3)))
        if edge.oriented_by not in ("data", "none"):
            return edge
        p_arrow = min(edge.p_arrow or 1.0, max(round(arrows[a, b] / link, 3), 0.5))
        return replace(edge, p_arrow=p_arrow, oriented_by=edge.oriented_by if p_arrow >= SURE else "none")

    return replace(graph, edges=tuple(map(lowered, graph.edges)))
