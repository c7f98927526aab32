"""causalvae effect"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from causalvae._errors import InputError, splits
from causalvae._settings import READING

from . import options
from .options import option

if TYPE_CHECKING:
    from causalvae._result import Result

EXAMPLES = """
causalvae effect result.json dose recovery
causalvae effect result.json dose recovery --from 10 --to 20 --json
causalvae effect result.json treated weight --data study.csv --by sex -o effect.html
causalvae effect result.json schooling wage --data study.csv --instrument distance
"""
ROWS = "With --data"


@options.with_settings(options.in_panels(READING))
def effect(
    saved: options.SavedResult,
    cause: Annotated[str, typer.Argument(metavar="CAUSE", help="The column to set.", show_default=False)],
    outcome: Annotated[str, typer.Argument(metavar="OUTCOME", help="The column to watch.", show_default=False)],
    from_: Annotated[str | None, option("--from", metavar="A", help="The number or level to start from.")] = None,
    to: Annotated[str | None, option("--to", metavar="B", help="The number or level to change it to.")] = None,
    horizon: Annotated[int | None, option("--horizon", metavar="N", help="With --time, the steps to follow.")] = None,
    data: Annotated[
        list[str] | None,
        option("--data", metavar="DATA", help="Estimate on these rows, doubly robust, with checks. One for each file."),
    ] = None,
    on: Annotated[
        str, option(metavar="all|treated", help="Whose average effect: all rows (default), or the treated.", panel=ROWS)
    ] = "all",
    by: Annotated[
        str | None, option(metavar="COL", help="Also give the effect in each level, or third, of it.", panel=ROWS)
    ] = None,
    weights: Annotated[str | None, option(metavar="COL", help="The column of survey weights.", panel=ROWS)] = None,
    adjust: Annotated[
        list[str] | None,
        option(metavar="COL", help="Adjust for this, not the graph's choice; '' for nothing. Repeatable.", panel=ROWS),
    ] = None,
    instrument: Annotated[
        str | None, option(metavar="COL", help="A column that moves the outcome only through the cause.", panel=ROWS)
    ] = None,
    outputs: Annotated[
        list[Path] | None,
        option("--output", "-o", metavar="FILE", help="Write .html (a page), .json, .svg, .png or .pdf. Repeatable."),
    ] = None,
    as_json: options.AsJson = False,
    **given: Any,
) -> None:
    """What changes in one column if another is set by hand: per unit, or between two values."""
    from causalvae._io.files import check_output
    from causalvae._io.pages.effect_page import SUFFIXES
    from causalvae._result import load

    from .console import deliver_answer

    outputs = list(dict.fromkeys(outputs or []))
    for path in outputs:
        check_output(path, SUFFIXES, [saved, *(data or [])])
    asked: dict[str, Any] = {"on": on, "by": by, "weights": weights, "adjust": adjust, "instrument": instrument}
    answer = load(saved).effect(cause, outcome, from_=from_, to=to, data=data, horizon=horizon, **asked, **given)
    deliver_answer(answer, outputs, as_json)


def with_effects(result: "Result", asked: list[str], outputs: list[Path]) -> "Result":
    """For `show --effect`: the result, with these effects at the top of its report."""
    from causalvae._io.pages.effect_page import read_effect

    if not any(path.suffix.lower() == ".html" for path in outputs):
        raise InputError("--effect puts an effect at the top of the report. Add -o report.html.")
    effects = []
    for text in asked:
        pairs = [(cause.strip(), outcome.strip()) for cause, outcome in splits(text, "->")]
        if pairs and not Path(text).is_file():
            effects.append(result.effect(*max(pairs, key=lambda pair: len(set(pair) & set(result.nodes)))))
        elif any(path.resolve() == Path(text).resolve() for path in outputs):
            raise InputError(f"{text} is an input of this command and would be overwritten. Choose another name.")
        elif text.lower().endswith(".json"):
            effects.append(read_effect(Path(text), result._record))
        else:
            raise InputError(f"--effect takes 'CAUSE->OUTCOME', in quotes, or a .json from effect -o, not {text!r}.")
    return type(result)(replace(result._view, effects=tuple(effects)))
