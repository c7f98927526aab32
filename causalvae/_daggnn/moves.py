"""Local changes to a graph, each followed by a refit of the parent sets that it disturbs."""

from collections.abc import Iterable, Iterator

from causalvae._daggnn.scorer import Graph, Parents, Scorer

TIE = 1e-6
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


def climb(scorer: Scorer, node: int, parents: Parents, pool: Iterable[int]) -> Parents:
    """Add from `pool` and delete, one parent at a time, while the score improves."""
    allowed, required = scorer.data.allowed[:, node], scorer.data.constraints.required[:, node]
    offers = sorted(other for other in set(pool) | parents if allowed[other])

    def better(options: list[Parents]) -> Parents | None:
        best = min(options, key=lambda option: scorer.score(node, option), default=parents)
        return best if scorer.score(node, best) < scorer.score(node, parents) - TIE else None

    while True:
        step = better([parents | {other} for other in offers if other not in parents])
        if step is None:
            step = better([parents - {parent} for parent in sorted(parents) if not required[parent]])
        if step is None:
            return parents
        parents = step


def reversals(scorer: Scorer, graph: Graph, source: int, target: int) -> Iterator[Change]:
    """Ways to put `target` before `source`. Where other paths join them, edges of those paths turn too."""
    required = scorer.data.constraints.required
    above, below = ancestors(graph, target), descendants(graph, source)
    children = [node for node in sorted(above) if source in graph[node]]
    if not required[source, children].any():  # the source drops below the target's ancestors
        change = {node: climb(scorer, node, graph[node] - {source}, graph[source]) for node in children}
        offers = set(children).union(*(graph[node] for node in children)) - {source}
        yield change | {source: climb(scorer, source, graph[source], offers)}
    parents = sorted(graph[target] & below)
    if len(parents) > 1 and not required[parents, target].any():  # the target rises above the source's descendants
        offers = set().union(*(graph[node] for node in parents)) - below
        change = {target: climb(scorer, target, graph[target] - below, offers)}
        yield change | {node: climb(scorer, node, graph[node], change[target] | {target}) for node in parents}
