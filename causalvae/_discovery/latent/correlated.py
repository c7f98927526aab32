"""Narrow hidden causes, proposed from the best linear graph in which pairs of noises may be correlated.

Without its hidden causes the true order is dear, so the order search leaves it, and the exact score is too slow to find
the way back. This one tries tens of thousands of orders a second, on one line of each node.
"""

import numpy as np

from causalvae._discovery.latent.annealing import Moves, anneal
from causalvae._discovery.latent.moves import neighbours
from causalvae._discovery.latent.passes import FORBIDDEN, MOST_INPUTS, REQUIRED, Pass, Problem, Scratch
from causalvae._graph.dags import dag_of, parents_of, topological_order
from causalvae._monitor import Monitor
from causalvae._scm.latent.graph import THREE_CHILDREN, TWO_CHILDREN, LatentGraph, LatentScore

_MOVES_PER_NODE = 250
_HOT, _COLD = 0.8, 0.15  # in edges
_WORK_BETWEEN_LOOKS = 100_000  # about microseconds


def by_correlated_noises(plain: LatentGraph, work: float, rng: np.random.Generator, monitor: Monitor) -> LatentGraph:
    """One run of annealing from a graph without hidden causes, of at most `work` microseconds or so."""
    score, order = plain.score, np.array(topological_order(dag_of(plain.parents)))
    problem, scratch = _problem(score), Scratch.of(score.nodes)
    own, trial, best = (Pass.along(order) for _ in range(3))
    for node, parents in enumerate(plain.parents):
        inputs = sorted(parents, key=lambda parent: (not score.required[parent, node], parent))[:MOST_INPUTS]
        own.counts[node], own.inputs[node, : len(inputs)] = len(inputs), inputs
    best.totals[:] = FORBIDDEN
    each, wanted = 2 + score.nodes**2 / 16, _MOVES_PER_NODE * score.nodes
    count = int(np.clip(work / each, 1, wanted))
    # A run that is cut short starts cooler, or it could not mend all that it breaks.
    temperatures = np.geomspace(max(_HOT * count / wanted, _COLD), _COLD, count) * score.unit / score.features.rows
    if anneal.needs_compiling:
        monitor.report("Compiling the search for hidden causes; this happens once")
    chances = _chances(plain)
    for stretch in np.array_split(temperatures, min(1 + int(count * each / _WORK_BETWEEN_LOOKS), count)):
        anneal(problem, scratch, own, trial, best, Moves.drawn(chances, stretch, rng))
        score.work += each * len(stretch)
        if monitor.should_stop():
            break
    return _with_hidden_causes(best, plain)


def _problem(score: LatentScore) -> Problem:
    features, free = score.features, score.may_be_confounded
    edges = np.where(score.required, REQUIRED, np.where(score.allowed, score.edge_cost / features.rows, FORBIDDEN))
    unit = score.unit / features.rows
    ties = np.where(np.outer(free, free), (TWO_CHILDREN + score.surcharge) * unit, FORBIDDEN)
    rebate = (3 * TWO_CHILDREN - THREE_CHILDREN) * unit
    prices = np.ascontiguousarray(np.hstack([edges.T, ties]))
    least = float(prices[prices > REQUIRED].min()) - rebate
    return Problem(features.gram[np.ix_(features.first, features.first)], prices, rebate, least)


def _chances(plain: LatentGraph) -> np.ndarray:
    """Of each node to be moved. Hidden causes leave triangles, so the moves gather there."""
    linked = neighbours(plain)
    in_triangle = [any(own & linked[other] for other in own) for own in linked]
    weights = np.where(plain.score.may_be_confounded, 1 + 3 * np.array(in_triangle), 0)
    return np.asarray(weights / weights.sum())


def _with_hidden_causes(found: Pass, plain: LatentGraph) -> LatentGraph:
    """One for each clique of correlated noises."""
    score, nodes = plain.score, plain.score.nodes
    used = np.zeros((2 * nodes, nodes), bool)
    for node in range(nodes):
        used[found.inputs[node, : found.counts[node]], node] = True
    place = np.argsort(found.order)
    if (score.required & (place[:, None] > place)).any():  # it had no room among a node's inputs
        return plain
    cliques = _covering_cliques(used[nodes:] | used[nodes:].T)
    dag = np.vstack([used[:nodes] | score.required, *cliques])
    return score.graph(parents_of(np.pad(dag, ((0, 0), (0, len(cliques))))))


def _covering_cliques(tied: np.ndarray) -> list[np.ndarray]:
    """As masks over the nodes. Each grows from a pair that none covers yet, by the best connected node that fits."""
    left, cliques = tied.copy(), []
    for pair in np.argwhere(np.triu(tied)):
        if left[*pair]:
            members = np.isin(range(len(tied)), pair)
            while (fitting := tied[members].all(axis=0)).any():
                members[np.argmax(fitting * (1 + tied[fitting].sum(axis=0) + left[members].sum(axis=0)))] = True
            left[np.ix_(members, members)] = False
            cliques.append(members)
    return cliques
