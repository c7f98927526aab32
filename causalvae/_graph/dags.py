"""Orders, reachability and cycle breaking."""

import numpy as np


def topological_order(dag: np.ndarray) -> list[int]:
    """Causes before effects. Nodes on or below a cycle are left out."""
    waiting = dag.sum(axis=0)
    order = np.flatnonzero(waiting == 0).tolist()
    for node in order:
        children = np.flatnonzero(dag[node])
        waiting[children] -= 1
        order.extend(children[waiting[children] == 0].tolist())
    return order


def is_dag(graph: np.ndarray) -> bool:
    return len(topological_order(graph)) == len(graph)


def descendants(dag: np.ndarray) -> np.ndarray:
    """`[i, j]` is true where a directed path of at least one edge leads from i to j."""
    reach = dag.astype(bool)
    for node in reversed(topological_order(dag)):
        reach[node] |= reach[np.flatnonzero(dag[node])].any(axis=0)
    return reach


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
