"""Orders, reachability and cycle breaking, on matrices and on the parent sets that a search edits."""

from collections.abc import Callable, Hashable, Iterable
from itertools import chain
from typing import TypeVar

import numpy as np

Parents = frozenset[int]
Graph = tuple[Parents, ...]  # each node's parents
Change = dict[int, Parents]  # the new parents of the nodes that a move touches
Key = TypeVar("Key", bound=Hashable)


def edge_ends(dag: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.nonzero`, which is ten times as slow on a matrix as on its flat cells."""
    return np.divmod(np.flatnonzero(dag), max(len(dag), 1))


def edge_list(dag: np.ndarray) -> list[tuple[int, int]]:
    """In the order of `np.argwhere`."""
    sources, targets = edge_ends(dag)
    return list(zip(sources.tolist(), targets.tolist(), strict=True))


def parents_of(dag: np.ndarray) -> Graph:
    parents: list[list[int]] = [[] for _ in dag]
    for parent, child in edge_list(dag):
        parents[child].append(parent)
    return tuple(map(frozenset, parents))


def dag_of(graph: Graph) -> np.ndarray:
    dag = np.zeros((len(graph), len(graph)), bool)
    dag[list(chain.from_iterable(graph)), np.repeat(np.arange(len(graph)), list(map(len, graph)))] = True
    return dag


def changed(graph: Graph, change: Change) -> Graph:
    return tuple(change.get(node, parents) for node, parents in enumerate(graph))


def walk(start: Key, following: Callable[[Key], Iterable[Key]]) -> dict[Key, int]:
    """Every node that can be reached, with the fewest steps to it. `start` is one, at no steps."""
    steps, waiting = {start: 0}, [start]
    for node in waiting:
        for other in following(node):
            if other not in steps:
                steps[other] = steps[node] + 1
                waiting.append(other)
    return steps


def ancestors(graph: Graph, node: int) -> set[int]:
    """The node and its ancestors."""
    return set(walk(node, graph.__getitem__))


def descendants(graph: Graph, node: int) -> set[int]:
    """The node and its descendants."""
    children: list[list[int]] = [[] for _ in graph]
    for child, parents in enumerate(graph):
        for parent in parents:
            children[parent].append(child)
    return set(walk(node, children.__getitem__))


def steps_to(node: int, arrows: np.ndarray, avoiding: int | None = None) -> np.ndarray:
    """The length of the shortest path from each node to `node`; infinite if there is none."""
    found = walk(node, lambda at: [other for other in np.flatnonzero(arrows[:, at]).tolist() if other != avoiding])
    steps = np.full(len(arrows), np.inf)
    steps[list(found)] = list(found.values())
    return steps


def topological_order(dag: np.ndarray) -> list[int]:
    """Causes before effects. Nodes on or below a cycle are left out."""
    children: list[list[int]] = [[] for _ in dag]
    waiting = [0] * len(dag)
    for parent, child in edge_list(dag):
        children[parent].append(child)
        waiting[child] += 1
    order = [node for node, count in enumerate(waiting) if not count]
    for node in order:
        for child in children[node]:
            waiting[child] -= 1
            if not waiting[child]:
                order.append(child)
    return order


def is_dag(graph: np.ndarray) -> bool:
    return len(topological_order(graph)) == len(graph)


def find_cycle(arcs: np.ndarray) -> list[int]:
    """The nodes of a cycle, in the order of its arrows; none if there is no cycle."""
    stuck = np.ones(len(arcs), bool)
    stuck[topological_order(arcs)] = False
    path = np.flatnonzero(stuck)[:1].tolist()
    while path:  # every node that no order takes has a parent of the same kind
        parent = int(np.argmax(arcs[:, path[0]] & stuck))
        if parent in path:
            return [parent, *path[: path.index(parent)]]
        path.insert(0, parent)
    return []


def reachable(dag: np.ndarray) -> np.ndarray:
    """`[i, j]` is true where a directed path of at least one edge leads from i to j."""
    reach = dag.astype(bool, order="C")
    for node in reversed(topological_order(reach)):
        for child in reach[node].nonzero()[0].tolist():
            reach[node] |= reach[child]
    return reach


def d_connected(dag: np.ndarray, source: int, given: np.ndarray) -> np.ndarray:
    """The nodes that an open path joins to `source`, with the nodes `given` held fixed (Shachter's Bayes ball)."""
    rising, falling = np.arange(len(dag)) == source, np.zeros(len(dag), bool)
    while True:
        up = rising | dag[:, (rising & ~given) | (falling & given)].any(axis=1)
        down = falling | dag[(rising | falling) & ~given].any(axis=0)
        if (up == rising).all() and (down == falling).all():
            return (rising | falling) & ~given
        rising, falling = up, down


def separator(graph: Graph, node: int, other: int, hidden: frozenset[int]) -> tuple[int, ...] | None:
    """The observed nodes nearest to `node` that d-separate it from `other`, which is not its descendant, if any do.

    They are its neighbours, through hidden nodes, in the moral graph of the pair's ancestors (Tian et al. 1998).
    """
    near = set(graph[node])
    if near & hidden:
        families = [graph[each] | {each} for each in ancestors(graph, node) | ancestors(graph, other)]

        def neighbours(at: int) -> set[int]:
            return set().union(*(family for family in families if at in family and (at == node or at in hidden)))

        near = set(walk(node, neighbours)) - hidden - {node}
    return None if other in near else tuple(sorted(near))


def heaviest_dag(weights: np.ndarray, required: np.ndarray | None = None) -> np.ndarray:
    """Take the required edges, then the positive weights from the largest down, skipping any that closes a cycle."""
    dag = np.zeros(weights.shape, dtype=bool) if required is None else required.copy()
    reach = reachable(dag) | np.eye(len(dag), dtype=bool)
    sources, targets = np.nonzero(weights > 0)
    for edge in np.argsort(-weights[sources, targets], kind="stable"):
        source, target = sources[edge], targets[edge]
        if not reach[target, source]:
            dag[source, target] = True
            reach[reach[:, source].copy()] |= reach[target]
    return dag


def density(edges: float, nodes: int) -> float:
    """The share of pairs that are linked. Nine spare pairs keep a few nodes from counting as dense."""
    return edges / (nodes * (nodes - 1) / 2 + 9)
