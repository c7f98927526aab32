"""The suffix of a file picks its format. The plain ones are written here: CSV, dagitty and GraphML."""

import csv
import io
import json
import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from causalvae._io.files import as_text, check_output, files_behind, write_atomically
from causalvae._io.graphs.graphviz import DRAWINGS, printable, require_dot
from causalvae._io.names import describe_nodes
from causalvae._io.view import View

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

_SPLITS_A_CELL_SOMEWHERE = set(";\t\r")  # in spreadsheets of other countries, or in other CSV readers


def to_csv(view: View) -> str:
    return _csv(view.edge_columns, list(map(attrgetter(*view.edge_columns), view.edges)))


def table_to_csv(frame: "pd.DataFrame") -> str:
    """A list in a cell is written as JSON."""
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return _csv(
        frame.columns, [[json.dumps(c, ensure_ascii=False) if isinstance(c, list) else c for c in r] for r in rows]
    )


def _csv(header: Iterable[str], rows: Sequence[Sequence[object]]) -> str:
    written = {cell: as_text(cell) for cell in set(chain.from_iterable(rows)) if isinstance(cell, str)}
    risky = any(map(_SPLITS_A_CELL_SOMEWHERE.intersection, written))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL if risky else csv.QUOTE_MINIMAL)
    writer.writerow(header)
    writer.writerows([written[cell] if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue()


def to_dagitty(view: View) -> str:
    """dagitty can hold an edge with no direction, but only in a `pdag`."""
    lines = [f"{_quoted(node)} [outcome]" if node == view.target else _quoted(node) for node in view.nodes]
    lines += [_quoted(cause) + ' [latent,type="hidden"]' for cause in view.hidden]
    for edge in view.all_edges:
        source = view.record.graph.unfolded(edge)  # it takes no cycles, so an earlier step is a node of its own
        lines.append(f"{_quoted(source)} {'--' if edge.oriented_by == 'none' else '->'} {_quoted(edge.target)}")
    kind = "pdag" if any(edge.oriented_by == "none" for edge in view.all_edges) else "dag"
    return kind + " {\n" + "".join(f"{line}\n" for line in lines) + "}\n"


def _quoted(name: str) -> str:
    """Its strings hold no control character. A continued line keeps a last backslash from escaping the quote."""
    text = re.sub("[\x00-\x1f\x7f]", lambda match: f"<U+{ord(match[0]):04X}>", name).replace('"', '\\"')
    if re.fullmatch("(graph|node) *", text):  # names that dagitty refuses
        text += " "
    elif text.endswith("\\"):
        text += "\\\n"
    return f'"{text}"'


def to_networkx(view: View) -> "nx.DiGraph":
    import networkx as nx

    graph = nx.MultiDiGraph() if view.record.in_time else nx.DiGraph()  # a pair may be linked at several lags
    for node in describe_nodes(view):
        graph.add_node(node.name, type=node.type, **({"modality": node.modality} if node.modality else {}))
    graph.add_nodes_from(view.hidden, observed="no")  # DoWhy's mark
    for edge in view.all_edges:
        attributes = {column: getattr(edge, column) for column in view.edge_columns[2:]}
        known = {column: value for column, value in attributes.items() if value is not None}
        graph.add_edge(edge.source, edge.target, **{"weight": math.nan} | known)
    return graph


def to_graphml(view: View) -> bytes:
    import networkx as nx

    graph = nx.relabel_nodes(to_networkx(view), printable)
    for _, attributes in graph.nodes(data=True):
        attributes.update({key: printable(text) for key, text in attributes.items()})
    for _, _, attributes in graph.edges(data=True):
        if math.isnan(attributes["weight"]):
            del attributes["weight"]
    content = io.BytesIO()
    nx.write_graphml_xml(graph, content, named_key_ids=True)
    return content.getvalue()


def check_outputs(
    paths: Iterable[Path], inputs: Sequence[str | os.PathLike[str]] = (), suffixes: Collection[str] = ()
) -> None:
    """For files that show a graph: in any of the `WRITERS`' formats, unless `suffixes` names fewer."""
    for path in paths:
        check_output(path, suffixes or WRITERS, inputs)
        if path.suffix.lower() in DRAWINGS:
            require_dot(path)


def save(view: View, path: Path) -> None:
    check_outputs([path], files_behind(view.record))
    write_atomically(path, WRITERS[path.suffix.lower()](view, path))


def _saved(view: View, path: Path) -> str:
    from causalvae._io.saved.results import to_json

    return to_json(view.record, path.parent)


def _report(view: View, _: Path) -> str:
    from causalvae._io.pages.report import to_html

    return to_html(view)


def _drawn(view: View, path: Path) -> bytes | str:
    from causalvae._io.graphs.dot import draw, to_dot

    return to_dot(view) if path.suffix.lower() == ".dot" else draw(view, path.suffix.lower())


# Each loads its own libraries, so that an edge list waits for none of them.
WRITERS: dict[str, Callable[[View, Path], bytes | str]] = {
    ".csv": lambda view, _: to_csv(view),
    ".json": _saved,
    ".html": _report,
    **dict.fromkeys([*DRAWINGS, ".dot"], _drawn),
    ".dagitty": lambda view, _: to_dagitty(view),
    ".graphml": lambda view, _: to_graphml(view),
}
