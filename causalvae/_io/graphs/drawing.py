"""The graph that a user gives to `fit`: read, checked, and put on the table's nodes."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causalvae._data.table import Table, graph_nodes
from causalvae._errors import InputError, joined, lacking_node, listed, spelled_as, unknown_name
from causalvae._graph.dags import find_cycle
from causalvae._graph.equivalence import extension
from causalvae._graph.graph import CausalGraph, Edge, Node
from causalvae._graph.knowledge import Constraints
from causalvae._io.graphs.ancestral import possibly_confounded
from causalvae._io.graphs.named import NamedGraph
from causalvae._io.graphs.read_graph import read_graph

_PAST = re.compile(r"(.+)@[1-9]\d*")  # as in rain@2


@dataclass(frozen=True, eq=False)
class Drawing:
    graph: CausalGraph
    named: bool  # a bare matrix's nodes are the table's, in order
    path: str | None
    declared: tuple[str, ...]  # by --hidden
    notes: tuple[str, ...]

    @classmethod
    def read(cls, source: Any, hidden: str | Iterable[Any] | None = None) -> "Drawing":
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        side, read = path or "the graph", read_graph(source, "the graph", with_hidden=True)
        read = read.unrolled() if read.lagged else read
        names = list(read.names or (f"x{at}" for at in range(len(read.arcs))))
        declared = tuple(map(str, [hidden] if isinstance(hidden, str) else hidden or ()))
        unseen, count = read.latent | set(declared), len(names)
        _check_nodes(read, names, declared, side)
        unsure = possibly_confounded(read, names, side) if read.ancestral else []
        dag = _directed(read, names, side)
        confounded = [*read.bidirected, *unsure]
        is_open, dag = (np.pad(matrix, (0, len(confounded))) for matrix in (read.left_open, dag))
        for at, (a, b) in enumerate(confounded, count):
            names.append(f"{names[a]} <-> {names[b]}")
            dag[at, [a, b]] = True
        nodes = [Node(name, hidden=name in unseen or at >= count) for at, name in enumerate(names)]
        graph = CausalGraph.of(nodes, dag, oriented_by=np.where(is_open, "none", "knowledge"))
        notes = list(read.notes)
        if unsure:
            pairs = joined([f"{names[a]} and {names[b]}" for a, b in unsure], most=3)
            notes.append(
                f"{side} is an ancestral graph (a MAG or a PAG), which does not rule out a hidden common cause beside "
                f"some of its edges. One is allowed for between {pairs}. If you know better, write it as a dag."
            )
        return cls(graph, read.names is not None, path, declared, tuple(notes))

    def observed(self, in_time: bool = False) -> list[str] | None:
        """The nodes that the table should supply, or whose past it should; None for all that it has."""
        names = [node.name for node in self.graph.nodes if not node.hidden]
        return [*(past[1] for past in map(_PAST.fullmatch, names) if past and in_time), *names] if self.named else None

    @property
    def lagged(self) -> tuple[str, ...]:
        """The edges from the past, as --require takes them."""
        return tuple(f"{edge.source}->{edge.target}" for edge in self.graph.edges if _PAST.fullmatch(edge.source))

    @property
    def arguments(self) -> tuple[str, ...]:
        return ("--graph", self.path or "GRAPH.csv", *(word for name in self.declared for word in ("--hidden", name)))

    def on(self, table: Table, constraints: Constraints) -> CausalGraph:
        """With the table's nodes, then the hidden ones. The calendar and subjects' levels bring their own edges."""
        graph, own = self.graph, graph_nodes(tuple(column for column in table.columns if not column.added))
        if not self.named:
            if len(own) != len(graph.nodes):
                raise InputError(
                    f"The graph has {len(graph.nodes)} unnamed nodes, and the table has {len(own)} usable columns. "
                    "Label the matrix's rows and columns, or give an edge list."
                )
            graph = CausalGraph.of(own, graph.dag, oriented_by=graph.matrix("oriented_by", ""))
        graph = _respelled(graph, table)
        for node in graph.nodes:
            if not node.hidden and node.name not in table.nodes:
                raise lacking_node(node.name, table.nodes, table.left_out, table.notes)
        given = {column.node for column in table.columns if column.added}
        if caused := [edge.target for edge in graph.edges if edge.target in given]:
            raise InputError(f"{listed(dict.fromkeys(caused))} is taken as given. Remove the edges into it.")
        pairs = ((table.nodes[a], table.nodes[b]) for a, b in np.argwhere(constraints.required))
        built_in = (Edge(a, b, oriented_by="knowledge") for a, b in pairs if a not in graph.names)
        nodes = (*graph_nodes(table.columns), *(node for node in graph.nodes if node.hidden))
        return CausalGraph(nodes, (*graph.edges, *built_in))


def _check_nodes(read: NamedGraph, names: list[str], declared: tuple[str, ...], side: str) -> None:
    if strangers := [name for name in declared if name not in names]:
        raise InputError(f"--hidden: {unknown_name('node', strangers[0], names)}")
    if len(names) - len(read.latent | set(declared)) < 2:
        raise InputError(f"There is nothing to fit: {side} has fewer than 2 observed nodes. Add an edge to it.")
    if read.selected:
        raise InputError(
            f"{side} marks {listed(sorted(read.selected))} as selected. Selection is not modelled, and it can link "
            "columns and bias effects. If the rows were not selected by it, remove the mark."
        )


def _directed(read: NamedGraph, names: list[str], side: str) -> np.ndarray:
    """With a direction for each edge that has none."""
    undirected = read.left_open & read.left_open.T
    if cycle := find_cycle(read.arcs & ~undirected):
        steps = " -> ".join(names[at] for at in [*cycle, cycle[0]])
        message = f"There is a cycle in {side}: {steps}. Remove or reverse one of these edges."
        if len(cycle) == 2:
            message += " For an edge whose direction you do not know, write a -- b."
        raise InputError(message)
    if (dag := extension(read.arcs & ~undirected, undirected)) is None:
        raise InputError(
            f"The undirected edges of {side} cannot be directed without a cycle or a new collider. "
            "Give some of them a direction."
        )
    return dag


def _respelled(graph: CausalGraph, table: Table) -> CausalGraph:
    spelling = spelled_as([node.name for node in graph.nodes if not node.hidden], [*table.nodes, *table.left_out])
    name = {node.name: node.name for node in graph.nodes} | spelling
    edges = (replace(edge, source=name[edge.source], target=name[edge.target]) for edge in graph.edges)
    return CausalGraph(tuple(replace(node, name=name[node.name]) for node in graph.nodes), tuple(edges))
