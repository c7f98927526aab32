"""Graphs with named nodes, and putting two of them on the same nodes."""

from dataclasses import dataclass, replace

import numpy as np

from causalvae._errors import InputError

NAMES_SHOWN = 5


@dataclass(frozen=True, eq=False)
class NamedGraph:
    names: tuple[str, ...] | None  # None for a bare array
    arcs: np.ndarray  # as written; row → column
    left_open: np.ndarray  # the arcs that are marked `none`
    lists_every_node: bool = True  # an edge list leaves out its unlinked nodes

    @property
    def marks(self) -> np.ndarray:
        """The arcs, with each edge that has no direction true both ways."""
        return self.arcs | self.left_open.T

    def on(self, names: tuple[str, ...]) -> "NamedGraph":
        """The same graph on more nodes or in another order."""
        position = {name: k for k, name in enumerate(names)}
        places = np.ix_(*2 * [[position[name] for name in self.names or ()]])
        arcs, left_open = np.zeros((2, len(names), len(names)), dtype=bool)
        arcs[places], left_open[places] = self.arcs, self.left_open
        return NamedGraph(names, arcs, left_open)


def align(estimate: NamedGraph, truth: NamedGraph) -> tuple[NamedGraph, NamedGraph, list[str]]:
    """Both graphs on the union of their nodes, without self-loops, and notes on what did not match."""
    if estimate.names is None and truth.names is None and estimate.arcs.shape != truth.arcs.shape:
        raise InputError(
            f"The estimate has {len(estimate.arcs)} nodes and the truth has {len(truth.arcs)}, and neither names "
            "them. Give matrices of one size, or label their rows and columns."
        )
    estimate, truth = _named(estimate, truth, "estimate"), _named(truth, estimate, "truth")
    ours, theirs = estimate.names or (), truth.names or ()
    shared = set(ours) & set(theirs)
    if ours and theirs and not shared:
        raise InputError(
            f"The two graphs have no node name in common: the estimate has {_some(ours)}, and the truth has "
            f"{_some(theirs)}. Nodes are matched by name, so rename them to agree."
        )
    notes = []
    for side, graph, other_side, other in (
        ("estimate", estimate, "truth", truth),
        ("truth", truth, "estimate", estimate),
    ):
        alone = tuple(name for name in graph.names or () if name not in shared)
        if alone and (other.lists_every_node or 2 * len(shared) < len(other.names or ())):
            notes.append(f"The {other_side} lacks {_some(alone)}; there they count as unlinked nodes.")
        if loops := int(graph.arcs.trace()):
            notes.append(f"The {side}'s edges from a node to itself are not counted: {loops} in all.")
    names = tuple(dict.fromkeys((*ours, *theirs)))
    estimate, truth = estimate.on(names), truth.on(names)
    for matrix in (estimate.arcs, estimate.left_open, truth.arcs, truth.left_open):
        np.fill_diagonal(matrix, False)
    return estimate, truth, notes


def _named(graph: NamedGraph, other: NamedGraph, side: str) -> NamedGraph:
    """A bare array's nodes are its positions, which the other graph may spell x0, x1, … or 0, 1, …."""
    if graph.names is not None:
        return graph
    for prefix in ("x", ""):
        names = tuple(f"{prefix}{position}" for position in range(len(graph.arcs)))
        if set(other.names or ()) <= set(names):
            return replace(graph, names=names)
    raise InputError(
        f"The {side} has {len(graph.arcs)} unnamed nodes, and the other graph has {_some(other.names or ())}. "
        "Label the matrix's rows and columns, as in pandas.DataFrame(matrix, index=names, columns=names)."
    )


def _some(names: tuple[str, ...]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:NAMES_SHOWN])) + more
