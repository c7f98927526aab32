"""Settling: delete, add and reverse edges for as long as refitted mechanisms score better."""

from collections.abc import Iterable

import numpy as np

from causalvae._daggnn.moves import TIE, Change, changed, climb, cost, descendants, edges_at, reversals
from causalvae._daggnn.scorer import Graph, Scorer, dag_of
from causalvae._graph import dags
from causalvae._learners.monitor import Monitor
from causalvae._mechanisms.screens import product_gains
from causalvae._standardise import standardised

_DETOUR = 20.0  # how much worse a graph may score on the way to a better one
_DEPTH = 3
_NEAR_COPY = 0.98  # the share of variance that two columns have in common
_MOST_OUTPUTS = 3  # of a category, in the screening for joint causes
_KICKS_PER_NODE = 4


def wanting_parents(scorer: Scorer, graph: Graph, monitor: Monitor) -> list[int]:
    """Nodes whose residual depends on a possible parent. A curve with no slope leaves no other trace."""
    below = dags.descendants(dag_of(graph))
    return [
        node
        for node, parents in enumerate(graph)
        if not monitor.should_stop()
        and ((scorer.hints(node, parents).leads > 2 * scorer.edge_cost[:, node]) & ~below[node]).any()
    ]


def add_joint_causes(scorer: Scorer, graph: Graph, monitor: Monitor) -> Graph:
    """Offer nodes the pairs of causes that act only together, which no single step can find."""
    data, sample = scorer.data, scorer.sample
    nodes = [node for node in range(len(graph)) if scorer.sample_for(node) is sample]
    if not (data.is_category.any() and nodes) or monitor.should_stop():
        return graph
    blocks = [sample.tame(members[0]) for members in data.coding.members]
    residuals = [scorer.residual(node, graph[node])[-_MOST_OUTPUTS:] for node in nodes]
    owner, child = np.repeat(range(len(graph)), list(map(len, blocks))), np.repeat(nodes, list(map(len, residuals)))
    features, targets = (standardised(np.vstack(part).T).T for part in (blocks, residuals))
    found = sorted(product_gains(targets, features, data.is_category[owner]), reverse=True)
    triples = dict.fromkeys((int(child[t]), frozenset(owner[[a, b]].tolist())) for _, t, a, b in found)
    offers = [(node, pair) for node, pair in triples if data.allowed[list(pair), node].all() and pair - graph[node]]
    # Any of three such columns explains the other two, so the best score decides.
    offers = sorted(offers[: 3 * len(graph)], key=lambda o: cost(scorer, graph, {o[0]: graph[o[0]] | o[1]}))
    taken = set()
    for node, pair in offers:
        change = {node: graph[node] | pair}
        if not (pair & descendants(graph, node) or pair | {node} in taken) and cost(scorer, graph, change) < -TIE:
            graph = changed(graph, change)
            taken.add(pair | {node})
    return graph


def settle(scorer: Scorer, graph: Graph, restless: Iterable[int], monitor: Monitor) -> Graph:
    """Visit the `restless` nodes, and then those around every change, until no move gains or the work is spent."""
    nodes = set(restless)
    graph = _descend(scorer, graph, nodes, 0, monitor)  # cheap repairs first, so that reversals start cleaner
    return _descend(scorer, graph, nodes, 1, monitor, scorer.work + scorer.work_for_reversals)


def explore(scorer: Scorer, graph: Graph, restless: list[int], work: float, seed: int, monitor: Monitor) -> Graph:
    """Spend up to `work` more on ways out of a local optimum: chains of reversals, then forced ones."""
    limit, rng = scorer.work + work, np.random.default_rng(seed)
    graph = _descend(scorer, graph, set(restless), _DEPTH, monitor, limit)
    for _ in range(_KICKS_PER_NODE * len(restless)):
        # A node that was put too late collects its children as parents, so crowded nodes are the suspects.
        crowding = np.array([len(graph[node]) ** 3 for node in restless], float)
        if scorer.work > limit or monitor.should_stop() or not crowding.any():
            break
        node, trial = restless[rng.choice(len(restless), p=crowding / crowding.sum())], graph
        for parent in rng.permutation(sorted(graph[node]))[: 1 + rng.integers(len(graph[node]))].tolist():
            if parent in trial[node]:
                trial = changed(trial, next(reversals(scorer, trial, parent, node, np.inf), {}))
        touched = {other for other, parents in enumerate(trial) if parents != graph[other]}
        trial = _descend(scorer, trial, touched, 1, monitor, limit, first_spared=node)
        if cost(scorer, graph, _difference(graph, trial)) < -TIE:
            graph = trial
    return graph


def adopt_better_parts(scorer: Scorer, graph: Graph, rival: Graph) -> Graph:
    """Take from `rival` each group of changes that gains. Nodes joined by a reversed edge change together."""
    waiting = _difference(graph, rival)
    while waiting:
        group, frontier = {}, [min(waiting)]
        while frontier:
            if (node := frontier.pop()) in waiting:
                group[node] = waiting.pop(node)
                frontier += [p for p in rival[node] if node in graph[p]] + [p for p in graph[node] if node in rival[p]]
        if dags.is_dag(dag_of(changed(graph, group))) and cost(scorer, graph, group) < -TIE:
            graph = changed(graph, group)
    return graph


def _difference(graph: Graph, other: Graph) -> Change:
    return {node: parents for node, parents in enumerate(other) if parents != graph[node]}


def _descend(
    scorer: Scorer,
    graph: Graph,
    nodes: set[int],
    depth: int,
    monitor: Monitor,
    limit: float = np.inf,
    first_spared: int | None = None,
) -> Graph:
    """`nodes` grows to hold every node that was visited."""
    waiting = sorted(nodes)
    while waiting and scorer.work < limit and not monitor.should_stop():
        monitor.report("Settling", None)
        node = waiting.pop(0)
        change = _new_parents(scorer, graph, node)
        for parent in sorted(graph[node] - {first_spared}) if depth else ():
            if not change and scorer.work < limit:
                change = _reverse(scorer, graph, (parent, node), 0.0, depth, frozenset(), limit)
        around = set(change).union(*change.values(), *(graph[other] for other in change))
        waiting += sorted(around - set(waiting))
        nodes |= around
        graph = changed(graph, change)
    return graph


def _new_parents(scorer: Scorer, graph: Graph, node: int) -> Change:
    pool = set(scorer.allowed_parents[node]) - descendants(graph, node)
    parents = climb(scorer, node, graph[node], pool, thorough=True)
    for lead in scorer.promising(node, parents, pool - parents)[:1]:  # a lead may stand in for a parent
        parents = min(parents, climb(scorer, node, parents | {lead}, ()), key=lambda option: scorer.score(node, option))
    # No add gain shows a near copy of a parent, since the parent leaves nothing of it. It may still fit better.
    glance, required = scorer.glance(node), scorer.data.constraints.required[:, node]
    origins = {
        p: q
        for p in parents
        for q in graph[p] & pool - parents
        if not required[p] and glance.explained(p, frozenset([q])) > _NEAR_COPY
    }
    swaps = [origins, *({parent: origin} for parent, origin in origins.items())]
    options = (parents - swap.keys() | set(swap.values()) for swap in swaps)
    parents = min(parents, *map(frozenset, options), key=lambda option: scorer.score(node, option))
    return {node: parents} if scorer.score(node, parents) < scorer.score(node, graph[node]) - TIE else {}


def _reverse(
    scorer: Scorer,
    graph: Graph,
    edge: tuple[int, int],
    spent: float,
    depth: int,
    turned: frozenset[tuple[int, int]],
    limit: float,
) -> Change:
    """A change that begins by reversing `edge` and gains more than `spent`, if a few cheap reversals lead to one."""
    for change in reversals(scorer, graph, *edge, (_DETOUR if depth > 1 else 0) - spent):
        total = spent + cost(scorer, graph, change)
        if total < -TIE:
            return change
        if depth == 1 or total > _DETOUR or scorer.work > limit:
            continue
        after, done = changed(graph, change), turned | {edge, edge[::-1]}
        for following in edges_at(after, change.keys()):
            if following not in done and (rest := _reverse(scorer, after, following, total, depth - 1, done, limit)):
                return change | rest
    return {}
