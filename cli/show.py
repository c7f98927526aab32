"""causalvae show"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from causalvae._errors import InputError, splits

from . import options
from .options import option

if TYPE_CHECKING:
    from causalvae._queries.effects.effect import Effect
    from causalvae._result import Result

EXAMPLES = """
causalvae show result.json
causalvae show result.json --target G3 --depth 2 -o g3.svg
causalvae show result.json --min-stability 0.8 -o stable.csv -o report.html
causalvae show result.json --table checks > checks.csv
causalvae show result.json --table questions
causalvae show result.json --effect 'dose->recovery' --effect effect.json -o report.html
"""

# Each is the property of `Result` with that name.
TABLES = ("edges", "hidden", "hidden-edges", "checks", "shifts", "columns", "questions", "experiments")


def show(
    saved: options.SavedResult,
    outputs: options.Outputs = None,
    target: options.Target = None,
    depth: Annotated[
        int | None, option(metavar="N", help="At most this many steps from the target; 1 for its neighbours.")
    ] = None,
    min_strength: Annotated[
        float | None, option(metavar="X", help="Show only edges at least this strong, from 0 to 1.")
    ] = None,
    min_stability: Annotated[
        float | None,
        option(metavar="X", help="Show only edges at least this stable, from 0 to 1 (default: as given to learn)."),
    ] = None,
    hide_doubtful: Annotated[
        bool, option("--hide-doubtful", help="Hide the edges that misfit could account for.")
    ] = False,
    table: Annotated[str | None, option(metavar="NAME", help=f"Print a table as CSV: {', '.join(TABLES)}.")] = None,
    effect: Annotated[
        list[str] | None,
        option(metavar="A->B|FILE", help="Put this effect, or one saved by effect -o, atop the report. Repeatable."),
    ] = None,
    quiet: options.Quiet = False,
) -> None:
    """Print, narrow or redraw a saved result, without learning again."""
    from causalvae._io.formats import check_outputs, table_to_csv
    from causalvae._result import load

    from .console import write_out
    from .summary import deliver

    column = options.one_target(target)
    outputs = outputs or []
    if table is not None and table not in TABLES:
        raise InputError(f"--table takes one of {', '.join(TABLES)}, not {table!r}.")
    if table and outputs:
        raise InputError(f"--table prints its table, and takes no -o. Drop -o, and add: > {table}.csv")
    result = load(saved).narrow(
        target=column, depth=depth, min_strength=min_strength, min_stability=min_stability, hide_doubtful=hide_doubtful
    )
    check_outputs(outputs, result._inputs())
    if effect:
        result = _with_effects(result, effect, outputs)
    if table:
        write_out(table_to_csv(getattr(result, table.replace("-", "_"))).encode())
    else:
        deliver(result, outputs, quiet, all_edges=True)


def _with_effects(result: "Result", asked: list[str], outputs: list[Path]) -> "Result":
    """The result, with these effects at the top of its report."""
    from causalvae._io.pages.effect_page import read_effect

    if not any(path.suffix.lower() == ".html" for path in outputs):
        raise InputError("--effect puts an effect at the top of the report. Add -o report.html.")
    effects: list[Effect] = []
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
