"""causalvae drivers"""

from pathlib import Path
from typing import Annotated, Any

import typer

from causalvae._settings import READING

from . import options

EXAMPLES = """
causalvae drivers result.json churn
causalvae drivers result.json churn -o drivers.html -o drivers.csv
"""


@options.with_settings(options.in_panels(READING))
def drivers(
    saved: options.SavedResult,
    outcome: Annotated[str, typer.Argument(metavar="OUTCOME", help="The column to change.", show_default=False)],
    level: options.Level = 0.9,
    data: options.OtherRows = None,
    outputs: Annotated[list[Path] | None, options.outputs(".html, .csv, .json, .svg, .png or .pdf")] = None,
    as_json: options.AsJson = False,
    **given: Any,
) -> None:
    """Every column that acts on an outcome, ranked by the effect of a realistic change."""
    from causalvae._io.files import check_output
    from causalvae._io.pages.drivers import SUFFIXES
    from causalvae._result import load

    from .console import deliver_answer

    result = load(saved)
    for path in outputs or ():
        check_output(path, SUFFIXES, [*result._inputs(), *(data or [])])
    deliver_answer(result.drivers(outcome, data=data, level=level, **given), outputs or (), as_json)
