"""Random DAGs."""

import numpy as np


def erdos_renyi(nodes: int, edges: int, rng: np.random.Generator) -> np.ndarray:
    """Every pair is as likely to be linked as any other."""
    linked = np.zeros((nodes, nodes), dtype=bool)
    first, second = np.triu_indices(nodes, 1)
    chosen = rng.choice(len(first), edges, replace=False)
    linked[first[chosen], second[chosen]] = True
    return linked


def scale_free(nodes: int, edges: int, rng: np.random.Generator) -> np.ndarray:
    """Barabási–Albert: each new node links to earlier ones in proportion to their degree."""
    linked = np.zeros((nodes, nodes), dtype=bool)
    degree = np.zeros(nodes)
    for node in range(1, nodes):
        count = min(node, -(-edges // (nodes - node)))  # an even share of the edges still to place
        pull = np.maximum(degree[:node], 1)
        partners = rng.choice(node, count, replace=False, p=pull / pull.sum())
        linked[partners, node] = True
        degree[partners] += 1
        degree[node] = count
        edges -= count
    return linked


GRAPHS = {"erdos-renyi": erdos_renyi, "scale-free": scale_free}


def random_dag(kind: str, nodes: int, edges_per_node: float, rng: np.random.Generator) -> np.ndarray:
    """Links of the given kind, directed by a random order that the columns' positions do not reveal."""
    edges = min(round(edges_per_node * nodes), nodes * (nodes - 1) // 2)
    linked = GRAPHS[kind](nodes, edges, rng)
    rank, position = rng.permutation(nodes), rng.permutation(nodes)
    dag = (linked | linked.T) & (rank[:, None] < rank)
    return dag[np.ix_(position, position)]
