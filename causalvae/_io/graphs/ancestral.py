"""What an ancestral graph, a MAG or a PAG, leaves open: its arrow may hide a common cause (Zhang 2008)."""

import numpy as np

from causalvae._errors import InputError
from causalvae._graph.dags import walk
from causalvae._io.graphs.named import NamedGraph


def possibly_confounded(graph: NamedGraph, names: list[str], side: str) -> list[tuple[int, int]]:
    """The linked pairs that may also share a hidden cause: those with a circle, and the arrows that are not visible."""
    bidirected, circled = np.zeros((2, *graph.arcs.shape), bool)
    for matrix, pairs in ((bidirected, graph.bidirected), (circled, graph.circled)):
        for a, b in pairs:
            matrix[a, b] = matrix[b, a] = True
    for a, b in np.argwhere(graph.arcs & graph.arcs.T & ~circled):
        raise InputError(
            f"{side} is an ancestral graph, where {names[a]} -- {names[b]} means that the rows were selected by an "
            "effect of both. Selection is not modelled. If only the direction is unknown, write the graph as a pdag."
        )
    arrows = graph.arcs & ~graph.arcs.T
    heads, directed = arrows | bidirected, arrows & ~circled
    linked = heads | heads.T | circled | np.eye(len(heads), dtype=bool)

    def is_visible(a: int, b: int) -> bool:
        """Some node with no link to b points into a, or into a chain of colliders to a that are all parents of b."""
        colliders = list(walk(a, lambda node: np.flatnonzero(bidirected[node] & directed[:, b]).tolist()))
        return bool((heads[:, colliders].any(axis=1) & ~linked[b]).any())

    invisible = [(min(a, b), max(a, b)) for a, b in np.argwhere(directed).tolist() if not is_visible(a, b)]
    return sorted({*invisible, *graph.circled} - {*graph.bidirected})
