"""The stage that lowers the cost of a link where links fade out by degrees, as they do in real tables.

An edge's usual cost supposes that nearly all unlinked pairs are independent. Where the model is not trusted they are
not, and a link a little under that cost is far more often real than chance.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from causalvae._discovery.directions.links import least_gains
from causalvae._discovery.directions.turning import by_majority
from causalvae._discovery.state import State
from causalvae._graph.dags import changed, dag_of, descendants, parents_of

_LEAST_SPARSITY = 3.0  # in score: what stays of an edge's cost beyond its parameters, in the smallest tables
_WORTH_TRYING = 1.0  # the least discount
_SCREENED, _HOLDS = 0.5, 0.7  # the shares of the cheaper cost that a link's rough gain and its least gain must reach


def fading_links(state: State) -> State:
    scorer, data, graph, evidence = state.scorer, state.data, state.graph, state.arrows
    if evidence is None or scorer.floor:
        return state
    usual, least = float(data.edge_cost(0.0).min()), np.log(data.rows) + max(2 * np.log(data.nodes), _LEAST_SPARSITY)
    if (discount := expit(-evidence.trust) * (usual - least)) < _WORTH_TRYING:
        return state
    own = [node for node in range(data.nodes - data.hidden) if node not in data.given]
    rough = np.zeros((data.nodes, data.nodes))
    for node in own:
        rough[own, node] = scorer.gains(node, graph[node]).add[own]
    rough = np.triu(np.maximum(rough, rough.T), 1)
    for pair in sorted(np.argwhere(rough > _SCREENED * least).tolist(), key=lambda pair: -rough[pair[0], pair[1]]):
        if state.monitor.should_stop():
            break
        if pair[0] in graph[pair[1]] or pair[1] in graph[pair[0]]:
            continue
        sources, targets = np.array([pair, pair[::-1]])
        odds = evidence.log_odds(sources, targets)
        arrows = [(sources[at], targets[at]) for at in np.argsort(-odds)]
        possible = [(int(a), int(b)) for a, b in arrows if data.allowed[a, b] and a not in descendants(graph, int(b))]
        for source, target in possible[:1]:
            wider = changed(graph, {target: graph[target] | {source}})
            # A link must not rest on how the other arrows were written.
            holds = least_gains(scorer, dag_of(wider) | dag_of(wider).T, pair)[source, target] > _HOLDS * least
            if holds and scorer.score(target, wider[target]) - scorer.score(target, graph[target]) < discount:
                graph = wider
    if graph == state.graph:
        return state
    return replace(state, graph=parents_of(by_majority(dag_of(graph), evidence)[0]))
