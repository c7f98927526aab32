"""causalvae drivers"""

from pathlib import Path
from typing import Annotated, Any

import typer

from causalvae._settings import READING

from . import options
from .options import option

EXAMPLES = """
causalvae drivers result.json churn
causalvae drivers result.json churn -o drivers.html -o drivers.csv
"""


@options.with_settings(options.in_panels(READING))
def drivers(
    saved: options.SavedResult,
    outcome: Annotated[str, typer.Argument(metavar="OUTCOME", help="The column to change.", show_default=False)],
    level: Annotated[float, option(metavar="SHARE", help="The level of every interval. Default 0.9.")] = 0.9,
    data: Annotated[
        list[str] | None,
        option("--data", metavar="DATA", help="Use these rows, not those that were learned from. One for each file."),
    ] = None,
    outputs: Annotated[
        list[Path] | None,
        option("--output", "-o", metavar="FILE", help="Write .html, .csv, .json, .svg, .png or .pdf. Repeatable."),
    ] = None,
    as_json: options.AsJson = False,
    **given: Any,
) -> None:
    """Every column that acts on an outcome, ranked by the effect of a realistic change."""
    from causalvae._io.files import check_output
    from causalvae._io.pages.drivers import SUFFIXES
    from causalvae._result import load

    from .console import deliver_answer

    outputs = list(dict.fromkeys(outputs or []))
    for path in outputs:
        check_output(path, SUFFIXES, [saved, *(data or [])])
    deliver_answer(load(saved).drivers(outcome, data=data, level=level, **given), outputs, as_json)
