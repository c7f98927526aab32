"""The suffix of a file picks its format."""

import os
from collections.abc import Iterable
from pathlib import Path

from causalvae._export.files import check_output, write_atomically
from causalvae._export.graphviz import DRAWINGS, require_dot
from causalvae._result.view import View

SUFFIXES = (".csv", ".json", ".html", *DRAWINGS, ".dot", ".dagitty", ".graphml")


def check_outputs(paths: Iterable[Path], inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
    inputs = list(inputs)
    for path in paths:
        check_output(path, SUFFIXES, inputs)
        if path.suffix.lower() in DRAWINGS:
            require_dot(path)


def save(view: View, path: Path) -> None:
    check_outputs([path], view.record.inputs)
    write_atomically(path, _content(view, path.suffix.lower()))


def _content(view: View, suffix: str) -> bytes | str:
    """Each format loads its own libraries, so that an edge list waits for none of them."""
    if suffix == ".csv":
        from causalvae._export.edge_list import to_csv

        return to_csv(view)
    if suffix == ".json":
        from causalvae._result.saved import to_json

        return to_json(view.record)
    if suffix == ".graphml":
        from causalvae._export.graphs import to_graphml

        return to_graphml(view)
    if suffix == ".dagitty":
        from causalvae._export.dagitty import to_dagitty

        return to_dagitty(view)
    if suffix == ".html":
        from causalvae._report.page import to_html

        return to_html(view)
    from causalvae._export.dot import draw, to_dot

    return to_dot(view) if suffix == ".dot" else draw(view, suffix)
