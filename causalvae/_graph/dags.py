"""Orders, reachability and cycle breaking."""

import numpy as np


def topological_order(dag: np.ndarray) -> list[int]:
    """Causes before effects. Nodes on or below a cycle are left out."""
    children: list[list[int]] = [[] for _ in dag]
    waiting = [0] * len(dag)
    for parent, child in zip(*(ends.tolist() for ends in np.nonzero(dag)), strict=True):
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


def descendants(dag: np.ndarray) -> np.ndarray:
    """`[i, j]` is true where a directed path of at least one edge leads from i to j."""
    reach = dag.astype(bool)
    for node in reversed(topological_order(dag)):
        reach[node] |= reach[np.flatnonzero(dag[node])].any(axis=0)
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


def heaviest_dag(weights: np.ndarray, required: np.ndarray | None = None) -> np.ndarray:
    """Take the required edges, then the positive weights from the largest down, skipping any that closes a cycle."""
    dag = np.zeros(weights.shape, dtype=bool) if required is None else required.copy()
    reach = descendants(dag) | np.eye(len(dag), dtype=bool)
    sources, targets = np.nonzero(weights > 0)
    for edge in np.argsort(-weights[sources, targets], kind="stable"):
        source, target = sources[edge], targets[edge]
        if not reach[target, source]:
            dag[source, target] = True
            reach[reach[:, source].copy()] |= reach[target]
    return dag
