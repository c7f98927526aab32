"""causalvae explain"""

from pathlib import Path
from typing import Annotated, Any

import typer

from causalvae._settings import READING

from . import options
from .options import option

EXAMPLES = """
causalvae explain result.json this-week.csv latency -o why.html
causalvae explain result.json this-week.csv latency --row 17
causalvae explain result.json this-week.csv --json
"""


@options.with_settings(options.in_panels(READING))
def explain(
    saved: options.SavedResult,
    data: Annotated[
        str, typer.Argument(metavar="NEW_DATA", help="The rows to hold against normal running.", show_default=False)
    ],
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[TARGET]",
            help="The column that moved. Without one, the columns where something began are ranked.",
            show_default=False,
        ),
    ] = None,
    row: Annotated[
        int | None, option(metavar="N", help="Explain this row alone. The first under the header is 1.")
    ] = None,
    output: Annotated[
        list[Path] | None,
        option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write .html (a page), .svg, .png or .pdf (the waterfall and paths), .dot, .csv or .json. Repeatable.",
        ),
    ] = None,
    from_domain: options.FromDomain = None,
    as_json: options.AsJson = False,
    **given: Any,
) -> None:
    """Why a column moved in new data, or why one row is odd."""
    from causalvae._io.files import check_output, files_behind
    from causalvae._io.pages.explanation import SUFFIXES, Explanation
    from causalvae._io.saved.results import read_record
    from causalvae._queries.explain.attribution import explain as account_for

    from .console import deliver_answer

    record = read_record(saved)
    inputs = (str(saved), data, *files_behind(record))
    for path in output or ():
        check_output(path, SUFFIXES, inputs)
    answer = Explanation(account_for(record, data, target, row, from_domain, given), record, inputs)
    deliver_answer(answer, output or (), as_json)
