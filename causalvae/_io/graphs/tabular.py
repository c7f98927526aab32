"""Graphs written as tables: lists of edges, and matrices in the conventions of several programs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import as_number
from causalvae._errors import InputError
from causalvae._graph.dags import is_dag
from causalvae._graph.equivalence import equivalence_class, extension
from causalvae._io.files import from_text
from causalvae._io.graphs.edge_lines import ends_of
from causalvae._io.graphs.named import ARROW, CIRCLE, TAIL, Link, NamedGraph, distinct, from_links, lag_of

EDGE_HEADERS = (("source", "target"), ("cause", "effect"), ("from", "to"), ("parent", "child"), ("v", "w"))
FORMS = "an edge list with the header source,target, lines such as a -> b, or a square matrix"

# Matrices of edge ends. causal-learn's 4 and 5 are a tail and an arrowhead on a pair that is also bidirected.
_CAUSAL_LEARN_MARKS = {-1: TAIL, 1: ARROW, 2: CIRCLE, 4: TAIL, 5: ARROW}  # at the row's node
_PCALG_MARKS = {1: CIRCLE, 2: ARROW, 3: TAIL}  # at the column's node

Cells = Sequence[Sequence[str]]


def from_causal_learn(graph: Any, side: str) -> NamedGraph:
    return _from_ends(graph.graph, _CAUSAL_LEARN_MARKS, graph.get_node_names(), side)


def from_frame(frame: pd.DataFrame, side: str) -> NamedGraph:
    frame = frame.rename(columns=str)
    labels, header = list(map(str, frame.index)), list(frame.columns)
    if sorted(labels) != sorted(header):
        rows = [header, *frame.astype(object).map(_as_cell).to_numpy().tolist()]
        if graph := edge_list(rows, side):
            return graph
        if frame.index.equals(pd.RangeIndex(len(frame))):
            return from_cells(rows, side)
    return _from_labelled(frame.set_axis(labels), side)


def _as_cell(value: Any) -> str:
    return "" if value is None or value is pd.NA or value != value else str(value)


def edge_list(rows: Cells, side: str) -> NamedGraph | None:
    """The graph, if a row names the columns of sources and targets and only titles stand above it."""
    for at, header in enumerate(rows):
        keys, body = [cell.strip().casefold() for cell in header], rows[at + 1 :]
        ends = next((pair for pair in EDGE_HEADERS if all(keys.count(key) == 1 for key in pair)), None)
        if ends and not _is_matrix(header, body):
            edges = _padded([header, *(row for row in body if row != header)]).iloc[1:, : len(keys)]
            edges = edges.set_axis(keys, axis=1)
            return from_links(_links_in(edges.loc[:, ~edges.columns.duplicated()], *ends, side), None, side)
        if sum(map(bool, header)) > 1:
            break
    return None


def _padded(rows: Cells) -> pd.DataFrame:
    width = max(map(len, rows))
    return pd.DataFrame([[*map(from_text, row), *[""] * (width - len(row))] for row in rows], dtype=object)


def _is_matrix(header: Sequence[str], body: Cells) -> bool:
    """Two of its nodes may be called source and target."""
    if len(header) > 2 and sorted(row[0] for row in body) == sorted(header[1:]):
        return True
    return len(header) == len(body) > 2 and all(as_number(cell) is not None for row in body for cell in row)


def _links_in(edges: pd.DataFrame, source: str, target: str, side: str) -> list[Link]:
    """A column of signs such as -> and <->, as dagitty and Tetrad write, gives each edge's kind."""
    edges = edges[(edges[source] != "") | (edges[target] != "")]
    if (half := np.flatnonzero((edges[source] == "") | (edges[target] == ""))).size:
        raise InputError(f"Edge {half[0] + 1} of {side} lacks its source or its target. Fill it in or remove it.")
    kinds = next((key for key in edges if len(edges) and all(map(ends_of, edges[key]))), None)
    return [
        Link(
            edge[source],
            edge[target],
            *(ends_of(edge.get(kinds, "")) or (TAIL, ARROW)),
            left_open=edge.get("oriented_by", "").casefold() == "none",
            lag=lag_of(edge.get("lag", ""), side),
        )
        for edge in edges.to_dict("records")
    ]


def from_cells(rows: Cells, side: str) -> NamedGraph:
    """A matrix with or without names, or pairs of names with no header."""
    while len(rows) > 1 and sum(map(bool, rows[0])) == 1 < len(rows[1]) and as_number(rows[0][0] or "0") is None:
        rows = rows[1:]  # a title
    if not rows:
        raise InputError(f"Cannot read {side} as a graph: it is empty. Give {FORMS}.")
    if len(rows) > 1 and len(rows[0]) == len(rows[1]) - 1:  # R leaves out the corner
        rows = [["", *rows[0]], *rows[1:]]
    cells = _padded(rows)
    header, body = cells.iloc[0].tolist(), cells.iloc[1:]
    if len(header) == 2 and all(cell and as_number(cell) is None for cell in cells.to_numpy().flat):
        if set(header) & set(body.to_numpy().flat):  # so the first row is an edge too
            return from_links([Link(*pair) for pair in cells.to_numpy()], None, side)
        raise InputError(f"Cannot tell whether the first row of {side} is an edge. Give it the header source,target.")
    if len(header) == len(body):  # names above the columns only
        return from_matrix(body.map(_entry), header, side)
    if all(as_number(cell) is not None for cell in header):
        return from_matrix(cells.map(_entry), None, side)
    return _from_labelled(body.iloc[:, 1:].map(_entry).set_axis(body[0].tolist()).set_axis(header[1:], axis=1), side)


def _entry(cell: str) -> str:
    """pcalg prints a dot for 0, and people leave it out or tick a 1."""
    return {"": "0", ".": "0", "false": "0", "true": "1", "x": "1"}.get(cell.casefold(), cell.replace(",", "."))


def _from_labelled(frame: pd.DataFrame, side: str) -> NamedGraph:
    if frame.empty or set(frame.index) != set(frame.columns):
        raise InputError(f"Cannot read {side} as a graph. Give {FORMS} whose rows and columns have the same names.")
    distinct(frame.index, side)
    return from_matrix(frame.loc[list(frame.columns)], frame.columns, side)


def from_matrix(cells: Any, names: Iterable[str] | None, side: str) -> NamedGraph:
    """Any entry but 0 is an arc from its row to its column, unless the entries are the marks at the ends of edges."""
    labels = None if names is None else distinct(names, side)
    try:
        matrix = np.asarray(cells, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"Cannot read {side} as a graph. Give {FORMS} with a number in every cell.") from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or np.isnan(matrix).any():
        raise InputError(f"Cannot read {side}, of shape {matrix.shape}, as a graph. Give {FORMS} with no empty cell.")
    linked = matrix != 0
    codes = set(np.unique(matrix[linked]))
    if codes == {1} and not linked.trace():
        return _from_zeros_and_ones(linked, labels, side)
    # No weighted DAG fills both cells of a pair, and a matrix of ends fills both for every edge.
    if codes and (linked == linked.T).all() and not linked.trace():
        if codes <= _CAUSAL_LEARN_MARKS.keys():
            note = f"Read {side} as causal-learn's matrix: -1 is a tail, 1 an arrowhead and 2 a circle, at the row."
            return replace(_from_ends(matrix, _CAUSAL_LEARN_MARKS, labels, side), notes=(note,))
        if codes <= _PCALG_MARKS.keys() and (matrix != matrix.T).any():
            note = f"Read {side} as pcalg's PAG matrix: 1 is a circle, 2 an arrowhead and 3 a tail, at the column."
            return replace(_from_ends(matrix.T, _PCALG_MARKS, labels, side), notes=(note,), ancestral=True)
    return NamedGraph(labels, linked, np.zeros(matrix.shape, dtype=bool))


def _from_zeros_and_ones(linked: np.ndarray, names: tuple[str, ...] | None, side: str) -> NamedGraph:
    """A 1 both ways is an undirected edge.

    pcalg writes a CPDAG from column to row. That shows where only the transposed matrix is a CPDAG, unless it has
    no undirected edge and so could be anyone's DAG.
    """
    undirected = linked & linked.T
    if not (undirected.any() or names) or not _is_cpdag(linked.T) or _is_cpdag(linked):
        return NamedGraph(names, linked, undirected)
    if undirected.any():
        note = (
            f"Read {side} as pcalg's CPDAG, with each arrow from the column to the row, since it is no CPDAG the other "
            "way round. If its arrows go from the row to the column, give them as an edge list."
        )
        return NamedGraph(names, linked.T, undirected, notes=(note,))
    note = f"In {side}, each arrow was read from the row to the column. If it is a CPDAG from pcalg, transpose it."
    return NamedGraph(names, linked, undirected, notes=(note,))


def _is_cpdag(marks: np.ndarray) -> bool:
    directed = marks & ~marks.T
    dag = extension(directed, marks & marks.T) if is_dag(directed) else None
    return dag is not None and bool((equivalence_class(dag) == marks).all())


def _from_ends(matrix: np.ndarray, marks: dict[int, str], names: Iterable[str] | None, side: str) -> NamedGraph:
    """Entry i, j is the mark at i of the edge between i and j."""
    nodes = list(map(str, range(len(matrix)) if names is None else names))
    links = []
    for i, j in np.argwhere(np.triu(matrix, 1)):
        if not {matrix[i, j], matrix[j, i]} <= marks.keys():
            raise InputError(f"The edge between {nodes[i]!r} and {nodes[j]!r} in {side} has an unknown end. Remove it.")
        links.append(Link(nodes[i], nodes[j], marks[matrix[i, j]], marks[matrix[j, i]]))
        if matrix[i, j] > 3:
            links.append(Link(nodes[i], nodes[j], ARROW, ARROW))
    graph = from_links(links, nodes, side)
    graph = replace(graph, ancestral=graph.ancestral or bool(graph.bidirected))  # as FCI writes
    return replace(graph, names=None) if names is None else graph
