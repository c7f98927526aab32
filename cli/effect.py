"""causalvae effect"""

import json
from typing import Annotated

import typer

from . import options
from .options import option

EXAMPLES = """
causalvae effect result.json dose recovery
causalvae effect result.json dose recovery --from 10 --to 20
causalvae effect result.json school passed --from rural --to urban --json
"""


def effect(
    saved: options.SavedResult,
    cause: Annotated[str, typer.Argument(metavar="CAUSE", help="The column to set.", show_default=False)],
    outcome: Annotated[str, typer.Argument(metavar="OUTCOME", help="The column to watch.", show_default=False)],
    from_: Annotated[str | None, option("--from", metavar="A", help="The number or level to start from.")] = None,
    to: Annotated[str | None, option("--to", metavar="B", help="The number or level to change it to.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """What changes in one column if another is set by hand: per unit, or between two values."""
    from causalvae._result import load

    from .console import err, out, plain

    answer = load(saved).effect(cause, outcome, from_=from_, to=to)
    if as_json:
        print(json.dumps(answer.to_dict(), indent=2))
    else:
        for line in answer._lines():
            out.print(plain(line))
    for note in answer.notes:
        err.print(plain(f"Note: {note}"))
