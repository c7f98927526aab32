"""The likely graphs of a result. All have its links, and each points them in a way drawn by their chances."""

from collections.abc import Collection, Sequence

import numpy as np

from causalvae._graph.graph import DRAWS, CausalGraph, Edge
from causalvae._graph.knowledge import Barred

_HINT = 4.0  # log odds that a hinted node comes before one that no path joins it to


def packed(reversals: np.ndarray) -> int:
    """`Edge.reversed_in`, from one truth value for each draw."""
    return int.from_bytes(np.packbits(reversals, bitorder="little").tobytes(), "little")


def reversals(edges: Sequence[Edge]) -> np.ndarray:
    """Draws × edges: whether each edge points the other way."""
    bits = b"".join(edge.reversed_in.to_bytes(DRAWS // 8, "little") for edge in edges)
    return np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little").reshape(len(edges), DRAWS).T.astype(bool)


def drawn_dag(graph: CausalGraph, draw: int) -> np.ndarray:
    dag = np.zeros_like(graph.dag)
    for edge in graph.edges:
        source, target = graph.position[edge.source], graph.position[edge.target]
        dag[(target, source) if edge.reversed_in >> draw & 1 else (source, target)] = True
    return dag


def causal_orders(graph: CausalGraph, shown: int, barred: Sequence[Barred], hinted: Collection[str]) -> np.ndarray:
    """Draws × the first `shown` nodes: each one's place in an order that suits the draw and the knowledge.

    All draws are sorted at once. Where several nodes could come next, chance picks one, and prefers the `hinted`.
    """
    size, draws = len(graph.nodes), np.arange(DRAWS)
    ends = np.array([(graph.position[e.source], graph.position[e.target]) for e in graph.edges], int).reshape(-1, 2)
    turned = reversals(graph.edges)
    sources, targets = np.where(turned, ends[:, 1], ends[:, 0]), np.where(turned, ends[:, 0], ends[:, 1])
    known = _known_to_precede(graph, barred)
    waiting = np.tile(known.sum(axis=0), (DRAWS, 1))
    np.add.at(waiting, (draws[:, None], targets), size)  # an edge outweighs all that is only known of the order
    eagerness = np.random.default_rng(0).gumbel(size=(DRAWS, size)) + _HINT * np.isin(graph.names, list(hinted))
    eagerness[:, shown:] += 10 * _HINT  # hidden causes and earlier steps hold nothing up
    tie = 1 / (1 + np.exp(eagerness / 10))
    places = np.empty((DRAWS, size), int)
    for place in range(size):
        chosen = (waiting + tie).argmin(axis=1)
        places[draws, chosen], tie[draws, chosen] = place, np.inf
        waiting -= known[chosen]
        draw, edge = np.nonzero(sources == chosen[:, None])
        waiting[draw, targets[draw, edge]] -= size
    return places[:, :shown].argsort(axis=1).argsort(axis=1)


def _known_to_precede(graph: CausalGraph, barred: Sequence[Barred]) -> np.ndarray:
    """The pairs where knowledge lets the first act on the second, and not the second on the first."""
    cannot = np.zeros((len(graph.nodes),) * 2, bool)
    for causes, effects in barred:
        cannot[np.ix_(*([graph.position[name] for name in names] for names in (causes, effects)))] = True
    return np.asarray(cannot.T & ~cannot)
