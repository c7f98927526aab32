"""Every form of a graph that `evaluate` takes."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx
import numpy as np
import pandas as pd

from causalvae._errors import InputError
from causalvae._export.spreadsheet import from_text
from causalvae._metrics.named import NamedGraph
from causalvae._result.result import Result, load

EDGE_HEADERS = (("source", "target"), ("cause", "effect"), ("from", "to"))
_FORMS = "an edge list with the header source,target, or a square matrix"

Edge = tuple[str, str, bool]  # source, target, and whether the direction is left open


def read_graph(graph: Any, side: str) -> NamedGraph:
    """`side` names the graph in messages, unless it has a file name."""
    if isinstance(graph, str | os.PathLike):
        return _from_file(Path(graph))
    if isinstance(graph, Result):
        return _from_edges(_edges_of(graph.edges, "source", "target", side), graph.nodes, side)
    if isinstance(graph, nx.Graph):
        edges = [(str(a), str(b), data.get("oriented_by") == "none") for a, b, data in graph.edges(data=True)]
        backwards = [] if graph.is_directed() else [(b, a, False) for a, b, _ in edges]
        return _from_edges(edges + backwards, list(map(str, graph.nodes)), side)
    if isinstance(graph, pd.DataFrame):
        return _from_frame(graph, side)
    if isinstance(graph, list | tuple | set | frozenset) and all(map(_is_pair, graph)):
        return _from_edges(sorted((str(a), str(b), False) for a, b in graph), None, side)
    return _from_matrix(graph.toarray() if hasattr(graph, "toarray") else graph, None, side)


def _is_pair(item: Any) -> bool:
    """Lists of numbers are the rows of a matrix; tuples, and lists of names, are edges."""
    is_edge = isinstance(item, tuple) or (isinstance(item, list) and all(isinstance(name, str) for name in item))
    return is_edge and len(item) == 2


def _from_file(path: Path) -> NamedGraph:
    if not path.exists():
        raise InputError(f"There is no file {path}. Check the path.")
    suffix = path.suffix.lower()
    if suffix == ".json":
        return read_graph(load(path), str(path))
    try:
        if suffix == ".graphml":
            return read_graph(nx.read_graphml(path), str(path))
        if suffix == ".npy":
            return read_graph(np.load(path), str(path))
        cells = pd.read_csv(path, sep="\t" if suffix == ".tsv" else ",", header=None, dtype=str, keep_default_na=False)
    except InputError:
        raise
    except (OSError, EOFError, ValueError, KeyError, ParseError, nx.NetworkXError) as error:
        raise InputError(
            f"Cannot read {path} as a graph: {str(error).strip()}. Give a .csv or .tsv in UTF-8 with {_FORMS}, "
            "a .graphml, a .npy or a saved .json."
        ) from None
    return _from_cells(cells, str(path))


def _from_cells(cells: pd.DataFrame, side: str) -> NamedGraph:
    header, body = [from_text(cell) for cell in cells.iloc[0]], cells.iloc[1:]
    if ends := _edge_columns(header, body):
        return _from_edges(_edges_of(body.map(from_text).set_axis(header, axis=1), *ends, side), None, side)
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
        return _from_edges(_edges_of(frame, *ends, side), None, side)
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


def _edges_of(frame: pd.DataFrame, source: str, target: str, side: str) -> list[Edge]:
    ends = frame[[source, target]]
    blank = (ends.isna() | ends.eq("")).to_numpy()
    if (half := np.flatnonzero(blank.sum(axis=1) == 1)).size:
        raise InputError(f"Edge {half[0] + 1} of {side} lacks its source or its target. Fill it in or remove it.")
    marks = frame["oriented_by"] if "oriented_by" in frame else [""] * len(frame)
    rows = zip(frame[source], frame[target], marks, blank[:, 0], strict=True)
    return [(str(a), str(b), str(mark) == "none") for a, b, mark, empty in rows if not empty]


def _from_edges(edges: list[Edge], nodes: list[str] | None, side: str) -> NamedGraph:
    names = _distinct(dict.fromkeys(name for edge in edges for name in edge[:2]) if nodes is None else nodes, side)
    position = {name: k for k, name in enumerate(names)}
    arcs, left_open = np.zeros((2, len(names), len(names)), dtype=bool)
    for source, target, is_open in edges:
        arcs[position[source], position[target]] = True
        left_open[position[source], position[target]] |= is_open
    return NamedGraph(names, arcs, left_open, lists_every_node=nodes is not None)


def _from_labelled(frame: pd.DataFrame, side: str) -> NamedGraph:
    if frame.empty or set(frame.index) != set(frame.columns):
        raise InputError(f"Cannot read {side} as a graph. Give {_FORMS} whose rows and columns have the same names.")
    _distinct(frame.index, side)
    return _from_matrix(frame.loc[list(frame.columns)], frame.columns, side)


def _from_matrix(cells: Any, names: Iterable[str] | None, side: str) -> NamedGraph:
    """Any entry but 0 is an arc from its row to its column."""
    labels = None if names is None else _distinct(names, side)
    try:
        matrix = np.asarray(cells, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"Cannot read {side} as a graph. Give {_FORMS} with a number in every cell.") from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or np.isnan(matrix).any():
        raise InputError(f"Cannot read {side}, of shape {matrix.shape}, as a graph. Give {_FORMS} with no empty cell.")
    return NamedGraph(labels, matrix != 0, np.zeros(matrix.shape, dtype=bool))


def _distinct(names: Iterable[str], side: str) -> tuple[str, ...]:
    index = pd.Index(list(names))
    if index.has_duplicates:
        raise InputError(f"The name {index[index.duplicated()][0]!r} is on two nodes of {side}. Rename one.")
    return tuple(index)
