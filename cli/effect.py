"""causalvae effect"""

from pathlib import Path
from typing import Annotated, Any

import typer

from causalvae._settings import READING

from . import options
from .options import option

EXAMPLES = """
causalvae effect result.json dose recovery
causalvae effect result.json dose recovery --from 10 --to 20 --json
causalvae effect result.json treated weight --before age --after diet --by sex -o effect.html
causalvae effect result.json schooling wage --instrument distance
"""
ORDER, WHOM, DESIGN = "What came first", "For whom", "Other questions and designs"
Columns = list[str] | None


@options.with_settings(options.in_panels(READING))
def effect(
    saved: options.SavedResult,
    cause: Annotated[str, typer.Argument(metavar="CAUSE", help="The column to set.", show_default=False)],
    outcome: Annotated[str, typer.Argument(metavar="OUTCOME", help="The column to watch.", show_default=False)],
    from_: Annotated[str | None, option("--from", metavar="A", help="The number or level to start from.")] = None,
    to: Annotated[str | None, option("--to", metavar="B", help="The number or level to change it to.")] = None,
    horizon: Annotated[int | None, option("--horizon", metavar="N", help="With --time, the steps to follow.")] = None,
    level: options.Level = 0.9,
    data: options.OtherRows = None,
    before: Annotated[Columns, option(metavar="COL", help="It came before the cause. Repeatable.", panel=ORDER)] = None,
    after: Annotated[Columns, option(metavar="COL", help="It came after the cause. Repeatable.", panel=ORDER)] = None,
    adjust: Annotated[
        Columns, option(metavar="COL", help="Adjust for just these; '' for nothing. Repeatable.", panel=ORDER)
    ] = None,
    on: Annotated[
        str, option(metavar="all|treated", help="Whose average effect: all rows (default), or the treated.", panel=WHOM)
    ] = "all",
    by: Annotated[
        str | None, option(metavar="COL", help="Also give the effect in each level, or third, of it.", panel=WHOM)
    ] = None,
    weights: Annotated[str | None, option(metavar="COL", help="The column of survey weights.", panel=WHOM)] = None,
    per_row: Annotated[
        Path | None, option("--per-row", metavar="FILE", help="Write each row's own effect to this .csv.", panel=WHOM)
    ] = None,
    also: Annotated[Columns, option(metavar="COL", help="Set this cause too. Repeatable.", panel=DESIGN)] = None,
    through: Annotated[
        Columns, option(metavar="COL", help="Split off the effect through this mediator. Repeatable.", panel=DESIGN)
    ] = None,
    instrument: Annotated[
        str | None, option(metavar="COL", help="A column that moves the outcome only through the cause.", panel=DESIGN)
    ] = None,
    cutoff: Annotated[
        str | None, option(metavar="COL=VALUE", help="The cause jumps where this column passes a value.", panel=DESIGN)
    ] = None,
    until: Annotated[
        float | None, option(metavar="TIME", help="For a time to an event, the end of follow-up.", panel=DESIGN)
    ] = None,
    outputs: Annotated[list[Path] | None, options.outputs(".html (a page), .json, .svg, .png or .pdf")] = None,
    as_json: options.AsJson = False,
    **given: Any,
) -> None:
    """What changes in one column if another is set by hand: per unit, or between two values."""
    from causalvae._io.files import check_output, write_atomically
    from causalvae._io.pages.effect_page import SUFFIXES
    from causalvae._result import load

    from .console import deliver_answer

    result = load(saved)
    inputs = [*result._inputs(), *(data or [])]
    for path in outputs or ():
        check_output(path, SUFFIXES, inputs)
    if per_row:
        check_output(per_row, (".csv",), inputs)
    asked: dict[str, Any] = {"from_": from_, "to": to, "level": level, "horizon": horizon, "on": on, "by": by}
    asked |= {"weights": weights, "adjust": adjust, "instrument": instrument, "cutoff": cutoff, "until": until}
    asked |= {"before": before or (), "after": after or (), "also": also or (), "through": through or ()}
    answer = result.effect(cause, outcome, data=data, per_row=bool(per_row), **asked, **given)
    if per_row:
        cells = ("" if effect is None else f"{effect:.6g}" for effect in answer.row_effects)
        write_atomically(per_row, "row,effect\n" + "".join(f"{row},{cell}\n" for row, cell in enumerate(cells, 1)))
    deliver_answer(answer, outputs or (), as_json)
