"""The edge list as CSV."""

import csv
import io

from causalvae._export.spreadsheet import as_text
from causalvae._result.view import View

_SPLITS_A_CELL_SOMEWHERE = set(";\t\r")  # in spreadsheets of other countries, or in other CSV readers


def to_csv(view: View) -> str:
    risky = any(_SPLITS_A_CELL_SOMEWHERE.intersection(edge.source + edge.target) for edge in view.edges)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL if risky else csv.QUOTE_MINIMAL)
    writer.writerow(view.edge_columns)
    for edge in view.edges:
        cells = (getattr(edge, column) for column in view.edge_columns)
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue()
