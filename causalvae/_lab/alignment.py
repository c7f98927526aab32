"""Putting an estimated graph and the true one on the same nodes."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from causalvae._errors import InputError, listed, spelled_as
from causalvae._io.graphs.named import NamedGraph


def align(estimate: NamedGraph, truth: NamedGraph) -> tuple[NamedGraph, NamedGraph, list[str]]:
    """Both graphs on the union of their nodes, without self-loops, and notes on what did not match."""
    if estimate.names is None and truth.names is None and estimate.arcs.shape != truth.arcs.shape:
        raise InputError(
            f"The estimate has {len(estimate.arcs)} nodes and the truth has {len(truth.arcs)}, and neither names "
            "them. Give matrices of one size, or label their rows and columns."
        )
    estimate, truth = _named(estimate, truth, "estimate"), _named(truth, estimate, "truth")
    spelling = spelled_as(truth.names or (), estimate.names or ())
    truth = replace(truth, names=tuple(spelling.values()), latent=frozenset(map(spelling.__getitem__, truth.latent)))
    # A result's drawing is scored as its edge list is: without its hidden causes, or paths through them.
    estimate, truth = _without(estimate, estimate.inferred), _without(truth, truth.inferred)
    notes = [*_reading_notes(estimate, truth, "estimate"), *_reading_notes(truth, estimate, "truth")]
    estimate, truth = _projected(estimate, truth), _projected(truth, estimate)
    ours, theirs = estimate.names or (), truth.names or ()
    if ours and theirs and set(ours).isdisjoint(theirs):
        raise InputError(
            f"The two graphs have no node name in common: the estimate has {listed(ours)}, and the truth has "
            f"{listed(theirs)}. Nodes are matched by name, so rename them to agree."
        )
    notes += [*_node_notes(estimate, "estimate", truth, "truth"), *_node_notes(truth, "truth", estimate, "estimate")]
    names = tuple(dict.fromkeys((*ours, *theirs)))
    estimate, truth = estimate.on(names), truth.on(names)
    for matrix in (estimate.arcs, estimate.left_open, truth.arcs, truth.left_open):
        np.fill_diagonal(matrix, False)
    return estimate, truth, notes


def _without(graph: NamedGraph, dropped: Collection[str]) -> NamedGraph:
    kept = {name: at for at, name in enumerate(graph.names or ()) if name not in dropped}
    places = np.ix_(*2 * [list(kept.values())])
    return replace(graph, names=tuple(kept), arcs=graph.arcs[places], left_open=graph.left_open[places])


def _node_notes(graph: NamedGraph, side: str, other: NamedGraph, other_side: str) -> Iterator[str]:
    ours, theirs = graph.names or (), set(other.names or ())
    alone = [name for name in ours if name not in theirs]
    if alone and (other.lists_every_node or 2 * (len(ours) - len(alone)) < len(theirs)):
        yield f"The {other_side} lacks {listed(alone)}; there they count as unlinked nodes."
    if loops := int(graph.arcs.trace()):
        yield f"The {side}'s edges from a node to itself are not counted: {loops} in all."


def _reading_notes(graph: NamedGraph, other: NamedGraph, side: str) -> list[str]:
    notes = list(graph.notes)
    if graph.bidirected:
        notes.append(
            f"The {side}'s bidirected edges stand for hidden causes, and are not counted: "
            f"{len(graph.bidirected)} in all."
        )
    if graph.circled:
        notes.append(f"In the {side}, o-> counts as an arrow and o-o as an edge with no direction.")
    if hidden := _unmatched(graph, other):
        notes.append(
            f"The {side} marks {listed(hidden)} as latent. Such nodes are left out, and a path through them is an edge."
        )
    return notes


def _unmatched(graph: NamedGraph, other: NamedGraph) -> tuple[str, ...]:
    """The latent nodes that the other graph does not have."""
    return tuple(name for name in graph.names or () if name in graph.latent and name not in (other.names or ()))


def _projected(graph: NamedGraph, other: NamedGraph) -> NamedGraph:
    """Without the latent nodes that the other graph lacks, and with an arc for each directed path through them."""
    hidden, arcs, directed = _unmatched(graph, other), graph.arcs.copy(), graph.marks & ~graph.marks.T
    for node in map((graph.names or ()).index, hidden):
        through = np.outer(directed[:, node], directed[node])
        directed |= through
        arcs |= through
    return _without(replace(graph, arcs=arcs), hidden)


def _named(graph: NamedGraph, other: NamedGraph, side: str) -> NamedGraph:
    """A bare array's nodes are its positions, which the other graph may spell x0, x1, … or 0, 1, …."""
    if graph.names is not None:
        return graph
    for prefix in ("x", ""):
        names = tuple(f"{prefix}{position}" for position in range(len(graph.arcs)))
        if set(other.names or ()) <= set(names):
            return replace(graph, names=names)
    raise InputError(
        f"The {side} has {len(graph.arcs)} unnamed nodes, and the other graph has {listed(other.names or ())}. "
        "Label the matrix's rows and columns, as in pandas.DataFrame(matrix, index=names, columns=names)."
    )
