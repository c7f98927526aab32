"""Every form of a graph that `fit` and `evaluate` take."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx
import numpy as np
import pandas as pd

from causalvae._data.columns.cells import as_number, as_text
from causalvae._data.read.delimited import decoded, text_cells
from causalvae._data.read.source import File, read_bytes
from causalvae._data.read.workbook import as_texts, sheet_cells
from causalvae._errors import InputError
from causalvae._io.graphs import edge_lines, tabular
from causalvae._io.graphs.dot_text import is_dot, read_dot, with_attributes
from causalvae._io.graphs.named import ARROW, TAIL, Link, NamedGraph, from_links, lag_of
from causalvae._io.saved.results import read_record
from causalvae._io.view import View, view_of
from causalvae._settings import Settings


def read_graph(graph: Any, side: str, with_hidden: bool = False) -> NamedGraph:
    """`side` names the graph in messages, unless it has a file name. `with_hidden` keeps a result's hidden causes."""
    if isinstance(graph, str | os.PathLike):
        if not (path := Path(graph)).exists():
            raise InputError(f"There is no file {path}. Check the path.")
        return read_graph(_READERS.get(path.suffix.lower(), _from_text)(path), str(path), with_hidden)
    if isinstance(graph, NamedGraph):
        return graph
    if isinstance(view := getattr(graph, "_view", graph), View):  # a Result
        return _from_view(view, side, with_hidden)
    if isinstance(graph, nx.Graph):
        return _from_networkx(graph, side)
    if hasattr(general := getattr(graph, "G", graph), "get_node_names"):  # causal-learn's CausalGraph or GeneralGraph
        return tabular.from_causal_learn(general, side)
    if isinstance(graph, pd.DataFrame):
        return tabular.from_frame(graph, side)
    if isinstance(graph, list | tuple | set | frozenset) and all(map(_is_pair, graph)):
        return from_links([Link(*pair) for pair in sorted((str(a), str(b)) for a, b in graph)], None, side)
    return tabular.from_matrix(graph.toarray() if hasattr(graph, "toarray") else graph, None, side)


def _from_view(view: View, side: str, with_hidden: bool) -> NamedGraph:
    hidden, edges = (view.hidden, view.all_edges) if with_hidden else ((), view.edges)
    links = [Link(edge.source, edge.target, left_open=edge.oriented_by == "none") for edge in edges]
    if view.record.in_time:
        links = [replace(link, lag=edge.lag) for link, edge in zip(links, edges, strict=True)]
    return from_links(links, (*view.nodes, *hidden), side, hidden)


def _from_networkx(graph: nx.Graph, side: str) -> NamedGraph:
    head = ARROW if graph.is_directed() else TAIL
    links = [
        Link(str(a), str(b), TAIL, head, data.get("oriented_by") == "none", lag_of(data.get("lag"), side))
        for a, b, data in graph.edges.data()
    ]
    return with_attributes(links, {str(node): data for node, data in graph.nodes.data()}, side)


def _is_pair(item: Any) -> bool:
    """Lists of numbers are the rows of a matrix; tuples, and lists of names, are edges."""
    is_edge = isinstance(item, tuple) or (isinstance(item, list) and all(isinstance(name, str) for name in item))
    return is_edge and len(item) == 2


def _file(path: Path) -> File:
    return File(read_bytes(path, str(path), is_text=False), str(path), Settings())


def _from_text(path: Path) -> NamedGraph:
    """The content tells the format, since people save any of these as .txt."""
    file, side = _file(path), str(path)
    text = decoded(file).replace("\r\n", "\n").replace("\r", "\n")
    if edge_lines.is_tetrad(text) and not is_dot(text):
        return edge_lines.read_tetrad(text, side)
    if is_dot(text) or path.suffix.lower() in (".dot", ".gv"):
        return read_dot(text, side)
    rows = _trimmed(text_cells(file))
    if all(len(row) == 1 for row in rows):
        rows = _trimmed(text_cells(replace(file, settings=Settings(sep="space"))))
    return _from_rows(rows, [_plain(line) for line in text.split("\n")], side)


def _from_workbook(path: Path) -> NamedGraph:
    rows = _trimmed(as_texts(sheet_cells(_file(path))[0]))
    return _from_rows(rows, [" ".join(row) for row in rows], str(path))


def _plain(text: str) -> str:
    """Without what comes of copying from a web page or a README."""
    return "" if text.startswith("```") else as_text(text.replace("\N{NO-BREAK SPACE}", " "))


def _trimmed(rows: list[list[str]]) -> list[list[str]]:
    """Without spaces around cells, empty rows, or empty columns at the sides."""
    rows = [cells for row in rows if any(cells := [_plain(cell) for cell in row])]
    used = [at for row in rows for at, cell in enumerate(row) if cell]
    return [row[min(used) : max(used) + 1] for row in rows]


def _from_rows(rows: list[list[str]], lines: list[str], side: str) -> NamedGraph:
    if graph := tabular.edge_list(rows, side):
        return graph
    if rows and all(len(row) == 3 and edge_lines.ends_of(row[1]) for row in rows):
        return edge_lines.read_arrows((f'"{a}" {sign} "{b}"' for a, sign, b in rows), side)
    ends_in_numbers = len(rows) > 2 and len(rows[-1]) > 1 and all(as_number(cell) is not None for cell in rows[-1][1:])
    if edge_lines.has_arrows(lines) and not ends_in_numbers:  # a matrix may have an arrow in a name
        return edge_lines.read_arrows(lines, side)
    return tabular.from_cells(rows, side)


def _by_library(load: Callable[[Path], Any]) -> Callable[[Path], Any]:
    def read(path: Path) -> Any:
        try:
            return load(path)
        except (OSError, EOFError, ValueError, KeyError, ParseError, nx.NetworkXError) as error:
            raise InputError(f"Cannot read {path} as a graph: {str(error).strip()}. Save it again.") from None

    return read


# Each gives anything that `read_graph` takes. Other suffixes are read as text.
_READERS: dict[str, Callable[[Path], Any]] = {
    ".json": lambda path: view_of(read_record(path)),
    ".graphml": _by_library(nx.read_graphml),
    ".gml": _by_library(nx.read_gml),
    ".npy": _by_library(np.load),
    ".parquet": _by_library(pd.read_parquet),
    ".xlsx": _from_workbook,
    ".xlsm": _from_workbook,
}
