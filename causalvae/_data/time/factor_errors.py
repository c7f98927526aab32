"""Which edges could merely make up for what the estimate of the common factors' past misses.

That error stays in the noise of every series that the past moves. Series that share it look linked within a step, and
later steps of other series reveal it. No such edge can explain more than the error itself.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from causalvae._data.table import Table
from causalvae._graph.graph import CausalGraph, Edge
from causalvae._stats.gram import odds_of


def with_factor_errors(table: Table, graph: CausalGraph, required: np.ndarray) -> tuple[CausalGraph, list[str]]:
    """The graph with those edges marked doubtful. The note on the factors already speaks of them."""
    if not (table.timeline and (factors := table.timeline.factors)):
        return graph, []
    added = zip(table.columns[len(table.columns) - len(table.timeline.given) :], table.timeline.given, strict=True)
    error_of = {column.node: factors.errors[given.source] for column, given in added if given.kind == "common"}
    missed: dict[str, float] = defaultdict(float)  # for each series, as a share of its noise
    for edge in graph.edges:
        missed[edge.target] += odds_of(edge.strength) * odds_of(error_of.get(edge.source, 0.0))

    def marked(edge: Edge) -> Edge:
        source, target = graph.position[edge.source], graph.position[edge.target]
        if graph.nodes[source].hidden or graph.nodes[target].hidden or required[source, target]:
            return edge
        ends = (edge.target,) if graph.nodes[source].lag else (edge.source, edge.target)
        is_within_error = odds_of(edge.strength) < max(missed[end] for end in ends)
        return replace(edge.in_doubt(), support="doubtful") if is_within_error and edge.support == "clear" else edge

    return replace(graph, edges=tuple(map(marked, graph.edges))), []
