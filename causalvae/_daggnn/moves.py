"""Local changes to a graph, each followed by a refit of the parent sets that it disturbs."""

from collections.abc import Iterable, Iterator

from causalvae._daggnn.scorer import Graph, Parents, Scorer

TIE = 0.05
_TRIED_AT_ONCE = 2
_MOST_TURNED = 4  # edges in one move; turning more is rarely right and makes the dearest refits
_FIRM_HOLD = 0.15  # in score per row
Change = dict[int, Parents]  # the new parents of the nodes that a move touches


def changed(graph: Graph, change: Change) -> Graph:
    return tuple(change.get(node, parents) for node, parents in enumerate(graph))


def cost(scorer: Scorer, graph: Graph, change: Change) -> float:
    return sum(scorer.score(node, parents) - scorer.score(node, graph[node]) for node, parents in change.items())


def ancestors(graph: Graph, node: int) -> set[int]:
    """With the node itself."""
    found, waiting = {node}, [node]
    while waiting:
        new = graph[waiting.pop()] - found
        found |= new
        waiting.extend(new)
    return found


def descendants(graph: Graph, node: int) -> set[int]:
    """With the node itself."""
    children: list[set[int]] = [set() for _ in graph]
    for child, parents in enumerate(graph):
        for parent in parents:
            children[parent].add(child)
    return ancestors(tuple(map(frozenset, children)), node)


def climb(scorer: Scorer, node: int, parents: Parents, pool: Iterable[int], thorough: bool = False) -> Parents:
    """Add from `pool` and delete, one parent at a time, while the score improves.

    Unless `thorough`, a parent that plainly matters is not refitted to see whether it can go.
    """
    offers, required = set(pool) | parents, scorer.data.constraints.required[:, node]
    firm = float("inf") if thorough else 60 + _FIRM_HOLD * scorer.sample.rows

    def better(options: list[Parents]) -> Parents | None:
        best = min(options, key=lambda option: scorer.score(node, option), default=parents)
        return best if scorer.score(node, best) < scorer.score(node, parents) - TIE else None

    while True:
        step = better(
            [parents | {other} for other in scorer.promising(node, parents, offers - parents)[:_TRIED_AT_ONCE]]
        )
        if step is None:
            holds = scorer.hints(node, parents).holds
            step = better([parents - {p} for p in sorted(parents) if not required[p] and holds[p] < firm])
        if step is None:
            return parents
        parents = step


def reversals(scorer: Scorer, graph: Graph, source: int, target: int, allowance: float) -> Iterator[Change]:
    """Ways to put `target` before `source` that have a chance of costing less than `allowance`.

    Where other paths join the two, edges of those paths turn too.
    """
    known = scorer.data.constraints
    above, below = ancestors(graph, target), descendants(graph, source)
    children = [node for node in sorted(above) if source in graph[node]]
    parents = sorted(graph[target] & below)
    # Either the source drops below the target's ancestors,
    if len(children) <= _MOST_TURNED and not known.required[source, children].any():
        pools = dict.fromkeys(children, graph[source])
        pools[source] = frozenset(children).union(*(graph[node] for node in children)) - {source}
        yield from _turn(scorer, graph, [(source, node) for node in children], pools, allowance)
    # or the target rises above the source's descendants.
    if 1 < len(parents) <= _MOST_TURNED and not known.required[parents, target].any():
        pools = dict.fromkeys(parents, (graph[target] - below) | {target})
        pools[target] = frozenset().union(*(graph[node] for node in parents)) - below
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
        family, hints = scorer.family(node, parents), scorer.hints(node, parents)
        hope += 1.5 * sum(hints.leads[other] for other in scorer.promising(node, parents, pools[node] - parents)[:3])
        spare = [p for p in parents if hints.holds[p] < 60 + _FIRM_HOLD * scorer.sample.rows]
        hope += sum(scorer.edge_cost[p, node] + family.complexity / len(parents) for p in spare)
    if cost(scorer, graph, change) - hope < allowance:
        yield {node: climb(scorer, node, parents, pools[node]) for node, parents in change.items()}


def edges_at(graph: Graph, nodes: Iterable[int]) -> list[tuple[int, int]]:
    ends = set(nodes)
    return [
        (p, child) for child, parents in enumerate(graph) for p in sorted(parents if child in ends else parents & ends)
    ]
