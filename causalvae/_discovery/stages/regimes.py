"""The stage that finds edges whose slopes cancel out over the domains, as heat's effect on demand does over seasons."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from causalvae._discovery.stages.hill_climb import TIE, best_parents, cost
from causalvae._discovery.state import State
from causalvae._graph.dags import changed, dag_of, is_dag
from causalvae._stats.ranks import standardised

_CHANCE = 0.01  # that any pair of the table is tried in vain


def opposite_slopes(state: State) -> State:
    """The other stages screen causes by one slope for all rows. This one screens them by a slope in each domain."""
    scorer, graph = state.scorer, state.graph
    for child, parent in _suspects(state):
        if state.monitor.should_stop():
            break
        offers = [
            {target: graph[target] | {source}}
            for source, target in ((parent, child), (child, parent))
            if state.data.allowed[source, target] and source not in graph[target]
        ]
        offers = [offer for offer in offers if is_dag(dag_of(changed(graph, offer)))]
        best = min(offers, key=lambda offer: cost(scorer, graph, offer), default={})
        if cost(scorer, graph, best) < -TIE:
            # Columns that only stood in for the new cause can now go.
            graph = changed(graph, {node: best_parents(scorer, node, parents, ()) for node, parents in best.items()})
    return replace(state, graph=graph)


def _suspects(state: State) -> list[tuple[int, int]]:
    """The (node, other) pairs in which the node's residual follows the other within domains, the clearest first."""
    scorer, data, domain = state.scorer, state.data, state.data.as_read[-1]
    shown = range(data.nodes - data.hidden)
    nodes = [n for n in shown if not (data.is_category[n] or n in data.given) and scorer.sample_for(n) is scorer.sample]
    if data.domains == 1 or data.is_pooled or not nodes:
        return []
    residuals = np.column_stack([scorer.residual(node, state.graph[node])[0] for node in nodes])
    lines = np.column_stack([scorer.sample.tame(data.coding.members[node][0])[0] for node in shown])
    chi_squares = np.zeros((len(nodes), len(shown)))
    for rows in (domain == own for own in np.unique(domain)):
        chi_squares += (standardised(residuals[rows]).T @ standardised(lines[rows])) ** 2 / rows.sum()
    pooled = (standardised(residuals).T @ standardised(lines)) ** 2 / len(lines)
    dag = dag_of(state.graph)
    unlinked = ~(dag | dag.T | np.eye(len(dag), dtype=bool))[np.ix_(nodes, shown)]
    evidence = np.where(unlinked, chi_squares - pooled, 0)
    found = np.argwhere(evidence > chdtri(data.domains - 1, _CHANCE / evidence.size))
    return [(nodes[row], int(other)) for row, other in sorted(found, key=lambda at: -evidence[*at])[: 3 * len(nodes)]]
