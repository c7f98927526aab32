"""Hill climbing: delete, add and reverse edges for as long as refitted mechanisms score better."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import takewhile

import numpy as np

from causalvae._graph.dags import Change, Graph, Parents, ancestors, changed, dag_of, descendants, is_dag, reachable
from causalvae._monitor import Monitor
from causalvae._scm.data import ROUNDED
from causalvae._scm.mechanisms.terms import product_gains
from causalvae._scm.score import Scorer
from causalvae._stats.ranks import standardised

TIE = 0.05
_TRIED_AT_ONCE = 2
_MOST_TURNED = 4  # edges in one move; turning more is rarely right and makes the dearest refits
_FIRM_GAIN = 0.15  # in score per row
_NEAR_COPY = 0.98  # the share of variance that two columns have in common
_MOST_OUTPUTS = 3  # of a category, in the screening for joint causes
_INTERACTING = 0.1  # of the nodes
_MOST_REFITTED = 20
_SURE_GAIN = 20.0  # of many flexible fits, one often gains a little by chance


def cost(scorer: Scorer, graph: Graph, change: Change) -> float:
    return sum(scorer.score(node, parents) - scorer.score(node, graph[node]) for node, parents in change.items())


def best_parents(
    scorer: Scorer, node: int, parents: Parents, pool: Iterable[int], thorough: bool = False, limit: float = np.inf
) -> Parents:
    """Add from `pool` and delete, one parent at a time, while the score improves.

    Unless `thorough`, a parent that plainly matters is not refitted to see whether it can go.
    """
    offers, required = set(pool) | parents, scorer.data.constraints.required[:, node]
    firm = float("inf") if thorough else 60 + _FIRM_GAIN * scorer.sample.rows

    def better(options: list[Parents]) -> Parents | None:
        best = min(options, key=lambda option: scorer.score(node, option), default=parents)
        return best if scorer.score(node, best) < scorer.score(node, parents) - TIE else None

    while scorer.work < limit:
        step = better(
            [parents | {other} for other in scorer.promising(node, parents, offers - parents)[:_TRIED_AT_ONCE]]
        )
        if step is None:
            lost = scorer.gains(node, parents).delete
            step = better([parents - {p} for p in sorted(parents) if not required[p] and lost[p] < firm])
        if step is None:
            break
        parents = step
    return parents


def reversals(scorer: Scorer, graph: Graph, source: int, target: int, allowance: float) -> Iterator[Change]:
    """Ways to put `target` before `source` that have a chance of costing less than `allowance`.

    Where other paths join the two, edges of those paths turn too.
    """
    known = scorer.data.constraints
    earlier, later = ancestors(graph, target), descendants(graph, source)
    children = [node for node in sorted(earlier) if source in graph[node]]
    parents = sorted(graph[target] & later)
    # Either the source drops below the target's ancestors,
    if len(children) <= _MOST_TURNED and not known.required[source, children].any():
        pools = dict.fromkeys(children, graph[source])
        pools[source] = frozenset(children).union(*(graph[node] for node in children)) - {source}
        yield from _turn(scorer, graph, [(source, node) for node in children], pools, allowance)
    # or the target rises above the source's descendants.
    if 1 < len(parents) <= _MOST_TURNED and not known.required[parents, target].any():
        pools = dict.fromkeys(parents, (graph[target] - later) | {target})
        pools[target] = frozenset().union(*(graph[node] for node in parents)) - later
        yield from _turn(scorer, graph, [(node, target) for node in parents], pools, allowance)


def _turn(
    scorer: Scorer, graph: Graph, edges: list[tuple[int, int]], pools: Change, allowance: float
) -> Iterator[Change]:
    """Reverse `edges`, then let each of their ends take new parents from its pool."""
    change = {node: graph[node] for node in pools}
    for source, target in edges:
        change[target] -= {source}
        if scorer.data.allowed[target, source]:
            change[source] |= {target}
    hope = 0.0
    for node, parents in change.items():
        family, gains = scorer.family(node, parents), scorer.gains(node, parents)
        hope += 1.5 * sum(gains.add[other] for other in scorer.promising(node, parents, pools[node] - parents)[:3])
        spare = [p for p in parents if gains.delete[p] < 60 + _FIRM_GAIN * scorer.sample.rows]
        hope += sum(scorer.edge_cost[p, node] + family.complexity / len(parents) for p in spare)
    if cost(scorer, graph, change) - hope < allowance:
        yield {node: best_parents(scorer, node, parents, pools[node]) for node, parents in change.items()}


def wanting_parents(scorer: Scorer, graph: Graph, monitor: Monitor) -> list[int]:
    """Nodes whose residual depends on a possible parent. A curve with no slope leaves no other trace."""
    reach = reachable(dag_of(graph))
    return [
        node
        for node, parents in enumerate(graph)
        if not monitor.should_stop()
        and ((scorer.gains(node, parents).add > 2 * scorer.edge_cost[:, node]) & ~reach[node]).any()
    ]


def add_joint_causes(scorer: Scorer, graph: Graph, work: float, monitor: Monitor) -> Graph:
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
    limit = scorer.work + work
    affordable = takewhile(lambda _: scorer.work < limit and not monitor.should_stop(), offers[: 3 * len(graph)])
    costs = {(node, pair): cost(scorer, graph, {node: graph[node] | pair}) for node, pair in affordable}
    taken = set()
    # Any of three such columns explains the other two, so the best score decides.
    for node, pair in sorted((offer for offer in costs if costs[offer] < -TIE), key=costs.__getitem__):
        change = {node: graph[node] | pair}
        if not (pair & descendants(graph, node) or pair | {node} in taken) and cost(scorer, graph, change) < -TIE:
            graph = changed(graph, change)
            taken.add(pair | {node})
    return graph


def hill_climb(scorer: Scorer, graph: Graph, suspects: Iterable[int], work: float, monitor: Monitor) -> Graph:
    """Visit the `suspects` nodes, and then those around every change, until no move gains or the work is spent."""
    nodes, limit = set(suspects), scorer.work + work
    graph = _descend(scorer, graph, nodes, False, monitor, limit)  # cheap repairs first, for a cleaner start
    return _descend(scorer, graph, nodes, True, monitor, limit)


def interacts(scorer: Scorer, graph: Graph) -> bool:
    """Whether interactions, to which the order search is blind, are common in this graph."""
    return sum(scorer.family(*family).interacts for family in enumerate(graph)) >= _INTERACTING * len(graph)


def add_unscreened_causes(scorer: Scorer, graph: Graph, work: float, monitor: Monitor) -> Graph:
    """Where causes interact, one can matter and yet leave no trace in the residual. So refit with each in turn."""
    if not interacts(scorer, graph):
        return graph
    limit, touched = scorer.work + work, set[int]()
    for node in sorted(range(len(graph)), key=lambda node: -scorer.family(node, graph[node]).complexity):
        parents, pool = graph[node], set(scorer.allowed_parents[node]) - descendants(graph, node)
        while parents and scorer.work < limit and not monitor.should_stop():
            offers = sorted(pool - parents, key=lambda other: -scorer.gains(node, parents).add[other])[:_MOST_REFITTED]
            wider = sorted((parents | {other} for other in offers), key=partial(scorer.score, node))[:_TRIED_AT_ONCE]
            options = (best_parents(scorer, node, option, (), thorough=True) for option in wider)
            if (best := min([parents, *options], key=partial(scorer.score, node))) == parents:
                break
            parents = best
        if cost(scorer, graph, {node: parents}) < -_SURE_GAIN:
            touched |= parents | graph[node] | {node}
            graph = changed(graph, {node: parents})
    return _descend(scorer, graph, touched, True, monitor, scorer.work + work / 2)


def adopt_better_parts(scorer: Scorer, graph: Graph, rival: Graph) -> Graph:
    """Take from `rival` each group of changes that gains. Nodes joined by a reversed edge change together."""
    waiting = _difference(graph, rival)
    while waiting:
        group, frontier = {}, [min(waiting)]
        while frontier:
            if (node := frontier.pop()) in waiting:
                group[node] = waiting.pop(node)
                frontier += [p for p in rival[node] if node in graph[p]] + [p for p in graph[node] if node in rival[p]]
        if is_dag(dag_of(changed(graph, group))) and cost(scorer, graph, group) < -TIE:
            graph = changed(graph, group)
    return graph


def _difference(graph: Graph, other: Graph) -> Change:
    return {node: parents for node, parents in enumerate(other) if parents != graph[node]}


def _descend(scorer: Scorer, graph: Graph, nodes: set[int], reversing: bool, monitor: Monitor, limit: float) -> Graph:
    """`nodes` grows to hold every node that was visited."""
    waiting = sorted(nodes)
    while waiting and scorer.work < limit and not monitor.should_stop():
        node = waiting.pop(0)
        change = _new_parents(scorer, graph, node, limit)
        for parent in sorted(graph[node]) if reversing else ():
            if not change and scorer.work < limit:
                change = _reversal(scorer, graph, parent, node)
        around = set(change).union(*change.values(), *(graph[other] for other in change))
        waiting += sorted(around - set(waiting))
        nodes |= around
        graph = changed(graph, change)
    return graph


def _new_parents(scorer: Scorer, graph: Graph, node: int, limit: float) -> Change:
    pool = set(scorer.allowed_parents[node]) - descendants(graph, node)
    parents = best_parents(scorer, node, graph[node], pool, thorough=True, limit=limit)
    for candidate in scorer.promising(node, parents, pool - parents)[:1]:  # a candidate may stand in for a parent
        parents = min(
            parents,
            best_parents(scorer, node, parents | {candidate}, (), limit=limit),
            key=lambda option: scorer.score(node, option),
        )
    # No add gain shows a near copy of a parent, since the parent leaves nothing of it. It may still fit better.
    screening, required = scorer.screening(node), scorer.data.constraints.required[:, node]
    origins = {
        p: q
        for p in parents
        for q in graph[p] & pool - parents
        if not required[p] and screening.explained(p, frozenset([q])) > _NEAR_COPY
    }
    swaps = [origins, *({parent: origin} for parent, origin in origins.items())]
    options = (parents - swap.keys() | set(swap.values()) for swap in swaps)
    parents = min(parents, *map(frozenset, options), key=lambda option: scorer.score(node, option))
    return {node: parents} if scorer.score(node, parents) < scorer.score(node, graph[node]) - TIE else {}


def _reversal(scorer: Scorer, graph: Graph, source: int, target: int) -> Change:
    """A change that reverses the edge and gains, if there is one.

    Between a rounded number and a coarse column, one direction would gain merely by following the ties better.
    """
    data, ends = scorer.data, [source, target]
    if data.coarse[ends].any() and (data.ties[ends] > ROUNDED)[~data.is_category[ends]].any():
        return {}
    changes = reversals(scorer, graph, source, target, 0.0)
    return next((change for change in changes if cost(scorer, graph, change) < -TIE), {})
