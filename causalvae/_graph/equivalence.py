"""Markov equivalence. In a partly directed graph, an undirected edge is true in both directions."""

import numpy as np


def colliding_edges(dag: np.ndarray) -> np.ndarray:
    """The edges a → c that meet some b → c with a and b unlinked."""
    apart = ~(dag | dag.T | np.eye(len(dag), dtype=bool))
    colliding = np.zeros_like(dag)
    for child in range(len(dag)):
        parents = np.flatnonzero(dag[:, child])
        colliding[parents, child] = apart[np.ix_(parents, parents)].any(axis=1)
    return colliding


def spread_directions(dag: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """The edges of `dag` whose direction follows from the `fixed` ones by Meek's four rules."""
    fixed = fixed & dag
    linked = dag | dag.T
    apart = ~(linked | np.eye(len(dag), dtype=bool))

    def compelled(a: int, b: int) -> bool:
        if (fixed[:, a] & apart[b]).any() or (fixed[a] & fixed[:, b]).any():
            return True
        loose_at_a = linked[a] & ~fixed[a] & ~fixed[:, a]
        into_b = np.flatnonzero(loose_at_a & fixed[:, b])
        if apart[np.ix_(into_b, into_b)].any():
            return True
        return bool(fixed[np.ix_(loose_at_a & apart[b], linked[a] & fixed[:, b])].any())

    while found := [(a, b) for a, b in np.argwhere(dag & ~fixed) if compelled(a, b)]:
        fixed[tuple(np.transpose(found))] = True
    return fixed


def equivalence_class(dag: np.ndarray) -> np.ndarray:
    """The CPDAG of a DAG."""
    return dag | (dag & ~spread_directions(dag, colliding_edges(dag))).T
