"""Every form of a graph that `evaluate` takes."""

import io
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx
import numpy as np
import pandas as pd

from causalvae._errors import InputError
from causalvae._io.files import from_text
from causalvae._io.graphs import graph_text as text
from causalvae._io.graphs.named import ARROW, CIRCLE, TAIL, Link, NamedGraph, distinct, from_links, lag_of
from causalvae._io.saved.results import read_record
from causalvae._io.view import View, view_of

EDGE_HEADERS = (("source", "target"), ("cause", "effect"), ("from", "to"))
_FORMS = "an edge list with the header source,target, or a square matrix"
_DOT_SUFFIXES = (".dot", ".gv", ".dagitty", ".dag")
_OPEN_SUFFIXES = (".txt", "")  # which name no format

# Matrices of edge ends. causal-learn's 4 and 5 are a tail and an arrowhead on a pair that is also bidirected.
_CAUSAL_LEARN_MARKS = {-1: TAIL, 1: ARROW, 2: CIRCLE, 4: TAIL, 5: ARROW}  # at the row's node
_PCALG_MARKS = {1: CIRCLE, 2: ARROW, 3: TAIL}  # at the column's node


def read_graph(graph: Any, side: str, with_hidden: bool = False) -> NamedGraph:
    """`side` names the graph in messages, unless it has a file name. `with_hidden` keeps a result's hidden causes."""
    if isinstance(graph, str | os.PathLike):
        return _from_file(Path(graph), with_hidden)
    if isinstance(view := getattr(graph, "_view", graph), View):  # a Result
        hidden, edges = (view.hidden, view.all_edges) if with_hidden else ((), view.edges)
        links = [Link(edge.source, edge.target, left_open=edge.oriented_by == "none") for edge in edges]
        if view.record.in_time:
            links = [replace(link, lag=edge.lag) for link, edge in zip(links, edges, strict=True)]
        return from_links(links, (*view.nodes, *hidden), side, hidden)
    if isinstance(graph, nx.Graph):
        return _from_networkx(graph, side)
    if hasattr(general := getattr(graph, "G", graph), "get_node_names"):  # causal-learn's CausalGraph or GeneralGraph
        return _from_ends(general.graph, _CAUSAL_LEARN_MARKS, general.get_node_names(), side)
    if isinstance(graph, pd.DataFrame):
        return _from_frame(graph, side)
    if isinstance(graph, list | tuple | set | frozenset) and all(map(_is_pair, graph)):
        return from_links([Link(*pair) for pair in sorted((str(a), str(b)) for a, b in graph)], None, side)
    return _from_matrix(graph.toarray() if hasattr(graph, "toarray") else graph, None, side)


def _from_networkx(graph: nx.Graph, side: str) -> NamedGraph:
    head = ARROW if graph.is_directed() else TAIL
    links = [
        Link(str(a), str(b), TAIL, head, data.get("oriented_by") == "none", lag_of(data.get("lag"), side))
        for a, b, data in graph.edges.data()
    ]
    latent = [str(node) for node, data in graph.nodes.data() if text.is_latent(data)]
    inferred = frozenset(str(node) for node, data in graph.nodes.data() if text.is_inferred(data))
    return replace(from_links(links, map(str, graph.nodes), side, latent), inferred=inferred)


def _is_pair(item: Any) -> bool:
    """Lists of numbers are the rows of a matrix; tuples, and lists of names, are edges."""
    is_edge = isinstance(item, tuple) or (isinstance(item, list) and all(isinstance(name, str) for name in item))
    return is_edge and len(item) == 2


def _from_file(path: Path, with_hidden: bool) -> NamedGraph:
    if not path.exists():
        raise InputError(f"There is no file {path}. Check the path.")
    suffix = path.suffix.lower()
    if suffix == ".json":
        return read_graph(view_of(read_record(path)), str(path), with_hidden)
    try:
        if suffix == ".graphml":
            return read_graph(nx.read_graphml(path), str(path))
        if suffix == ".npy":
            return read_graph(np.load(path), str(path))
        source: Path | io.StringIO = path
        if suffix in (*_DOT_SUFFIXES, *_OPEN_SUFFIXES):
            content = path.read_text(encoding="utf-8-sig")
            if suffix in _DOT_SUFFIXES or text.is_graph_text(content):
                return text.parse_graph(content, str(path))
            source = io.StringIO(content)
        separator = "\t" if suffix == ".tsv" else ","
        cells = pd.read_csv(source, sep=separator, header=None, dtype=str, keep_default_na=False)
    except InputError:
        raise
    except (OSError, EOFError, ValueError, KeyError, ParseError, nx.NetworkXError) as error:
        raise InputError(
            f"Cannot read {path} as a graph: {str(error).strip()}. Give a .csv or .tsv in UTF-8 with {_FORMS}, "
            "a .dot, a .dagitty, Tetrad's .txt, a .graphml, a .npy or a saved .json."
        ) from None
    return _from_cells(cells, str(path))


def _from_cells(cells: pd.DataFrame, side: str) -> NamedGraph:
    header, body = [from_text(cell) for cell in cells.iloc[0]], cells.iloc[1:]
    if ends := _edge_columns(header, body):
        return from_links(_edges_of(body.map(from_text).set_axis(header, axis=1), *ends, side), None, side)
    if len(header) == len(body):  # names above the columns only
        return _from_matrix(body, header, side)
    labels = [from_text(cell) for cell in body.iloc[:, 0]]
    if pd.to_numeric(pd.Series(header), errors="coerce").notna().all():
        return _from_matrix(cells, None, side)
    return _from_labelled(body.iloc[:, 1:].set_axis(labels).set_axis(header[1:], axis=1), side)


def _from_frame(frame: pd.DataFrame, side: str) -> NamedGraph:
    frame = frame.rename(columns=str)
    labels, header = list(map(str, frame.index)), list(frame.columns)
    if (ends := _edge_columns(header, frame)) and sorted(labels) != sorted(header):
        return from_links(_edges_of(frame, *ends, side), None, side)
    if frame.index.equals(pd.RangeIndex(len(frame))) and sorted(labels) != sorted(header):
        return _from_cells(pd.DataFrame([header, *frame.astype(object).map(_as_cell).to_numpy()]), side)
    return _from_labelled(frame.set_axis(labels), side)


def _as_cell(value: Any) -> str:
    return str(int(value) if isinstance(value, bool | np.bool_) else value)


def _edge_columns(header: list[str], body: pd.DataFrame) -> tuple[str, str] | None:
    """The source and target columns, unless they are two nodes of a matrix that labels its rows."""
    if len(header) > 2 and sorted(map(str, body.iloc[:, 0])) == sorted(header[1:]):
        return None
    by_folded = {name.strip().casefold(): name for name in header if header.count(name) == 1}
    return next(((by_folded[a], by_folded[b]) for a, b in EDGE_HEADERS if a in by_folded and b in by_folded), None)


def _edges_of(frame: pd.DataFrame, source: str, target: str, side: str) -> list[Link]:
    ends = frame[[source, target]]
    blank = (ends.isna() | ends.eq("")).to_numpy()
    if (half := np.flatnonzero(blank.sum(axis=1) == 1)).size:
        raise InputError(f"Edge {half[0] + 1} of {side} lacks its source or its target. Fill it in or remove it.")
    marks = frame["oriented_by"] if "oriented_by" in frame else [""] * len(frame)
    lags = [lag_of(cell, side) for cell in frame.get("lag", [""] * len(frame))]
    rows = zip(frame[source], frame[target], marks, lags, blank[:, 0], strict=True)
    return [
        Link(str(a), str(b), left_open=str(mark) == "none", lag=lag) for a, b, mark, lag, empty in rows if not empty
    ]


def _from_labelled(frame: pd.DataFrame, side: str) -> NamedGraph:
    if frame.empty or set(frame.index) != set(frame.columns):
        raise InputError(f"Cannot read {side} as a graph. Give {_FORMS} whose rows and columns have the same names.")
    distinct(frame.index, side)
    return _from_matrix(frame.loc[list(frame.columns)], frame.columns, side)


def _from_matrix(cells: Any, names: Iterable[str] | None, side: str) -> NamedGraph:
    """Any entry but 0 is an arc from its row to its column, unless the entries are the marks at the ends of edges."""
    labels = None if names is None else distinct(names, side)
    try:
        matrix = np.asarray(cells, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"Cannot read {side} as a graph. Give {_FORMS} with a number in every cell.") from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or np.isnan(matrix).any():
        raise InputError(f"Cannot read {side}, of shape {matrix.shape}, as a graph. Give {_FORMS} with no empty cell.")
    linked = matrix != 0
    codes = set(np.unique(matrix[linked]))
    # No weighted DAG fills both cells of a pair, and a matrix of ends fills both for every edge.
    if codes - {1} and (linked == linked.T).all() and not linked.trace():
        if codes <= _CAUSAL_LEARN_MARKS.keys():
            note = f"Read {side} as causal-learn's matrix: -1 is a tail, 1 an arrowhead and 2 a circle, at the row."
            return replace(_from_ends(matrix, _CAUSAL_LEARN_MARKS, labels, side), notes=(note,))
        if codes <= _PCALG_MARKS.keys() and (matrix != matrix.T).any():
            note = f"Read {side} as pcalg's PAG matrix: 1 is a circle, 2 an arrowhead and 3 a tail, at the column."
            return replace(_from_ends(matrix.T, _PCALG_MARKS, labels, side), notes=(note,))
    return NamedGraph(labels, linked, np.zeros(matrix.shape, dtype=bool))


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
    return replace(graph, names=None) if names is None else graph
