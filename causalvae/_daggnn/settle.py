"""Settling: delete, add and reverse edges for as long as refitted mechanisms score better."""

from collections.abc import Iterable

from causalvae._daggnn.moves import TIE, Change, changed, climb, cost, descendants, reversals
from causalvae._daggnn.scorer import Graph, Scorer
from causalvae._learners.monitor import Monitor

_DETOUR = 20.0  # how much worse a graph may score on the way to a better one
_DEPTH = 3


def settle(scorer: Scorer, graph: Graph, monitor: Monitor, restless: Iterable[int] | None = None) -> Graph:
    """Visit the `restless` nodes, by default all, and then those around every change."""
    nodes = set(range(len(graph)) if restless is None else restless)
    for depth in (0, 1, _DEPTH):  # cheap repairs first, so that the dear ones start from a cleaner graph
        waiting = sorted(nodes)
        while waiting and not monitor.should_stop():
            monitor.report("Settling", None)
            node = waiting.pop(0)
            change = _new_parents(scorer, graph, node)
            if not change and depth:
                change = _turn_around(scorer, graph, node, depth, monitor)
            around = set(change).union(*change.values(), *(graph[other] for other in change))
            waiting += sorted(around - set(waiting))
            nodes |= around
            graph = changed(graph, change)
    return graph


def _new_parents(scorer: Scorer, graph: Graph, node: int) -> Change:
    pool = set(range(len(graph))) - descendants(graph, node)
    parents = climb(scorer, node, graph[node], pool, thorough=True)
    for lead in scorer.promising(node, parents, pool - parents)[:1]:  # a lead may stand in for a parent
        parents = min(parents, climb(scorer, node, parents | {lead}, ()), key=lambda option: scorer.score(node, option))
    return {node: parents} if scorer.score(node, parents) < scorer.score(node, graph[node]) - TIE else {}


def _turn_around(scorer: Scorer, graph: Graph, node: int, depth: int, monitor: Monitor) -> Change:
    for parent in sorted(graph[node]):
        if change := _reverse(scorer, graph, (parent, node), 0.0, depth, frozenset(), monitor):
            return change
    return {}


def _reverse(
    scorer: Scorer,
    graph: Graph,
    edge: tuple[int, int],
    spent: float,
    depth: int,
    turned: frozenset[tuple[int, int]],
    monitor: Monitor,
) -> Change:
    """A change that begins by reversing `edge` and gains more than `spent`, if a few cheap reversals lead to one."""
    for change in reversals(scorer, graph, *edge, (_DETOUR if depth > 1 else 0) - spent):
        total = spent + cost(scorer, graph, change)
        if total < -TIE:
            return change
        if depth == 1 or total > _DETOUR or monitor.should_stop():
            continue
        after, done = changed(graph, change), turned | {edge, edge[::-1]}
        for following in edges_at(after, change.keys()):
            if following not in done and (rest := _reverse(scorer, after, following, total, depth - 1, done, monitor)):
                return change | rest
    return {}


def edges_at(graph: Graph, nodes: Iterable[int]) -> list[tuple[int, int]]:
    ends = set(nodes)
    return [
        (p, child) for child, parents in enumerate(graph) for p in sorted(parents if child in ends else parents & ends)
    ]


def drop_weak(scorer: Scorer, graph: Graph, floor: float) -> Graph:
    """Delete each node's weakest edge while it is under the floor, since the rest grow stronger without it."""
    kept = list(graph)
    for node in range(len(graph)):
        while optional := [p for p in sorted(kept[node]) if not scorer.data.constraints.required[p, node]]:
            strength, weakest = min((scorer.strength(parent, node, kept[node]), parent) for parent in optional)
            if strength >= floor:
                break
            kept[node] -= {weakest}
    return tuple(kept)
