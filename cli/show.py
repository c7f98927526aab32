"""causalvae show"""

import sys
from typing import Annotated

from causalvae._errors import InputError

from . import options
from .options import option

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
        float | None, option(metavar="X", help="Show only edges at least this stable, from 0 to 1.")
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

    from .effect import with_effects
    from .summary import deliver

    column = options.one_target(target)
    outputs = list(dict.fromkeys(outputs or []))
    if table is not None and table not in TABLES:
        raise InputError(f"--table takes one of {', '.join(TABLES)}, not {table!r}.")
    if table and outputs:
        raise InputError(f"--table prints its table, and takes no -o. Drop -o, and add: > {table}.csv")
    check_outputs(outputs, [saved])
    result = load(saved).narrow(
        target=column, depth=depth, min_strength=min_strength, min_stability=min_stability, hide_doubtful=hide_doubtful
    )
    if effect:
        result = with_effects(result, effect, outputs)
    if table:
        sys.stdout.buffer.write(table_to_csv(getattr(result, table.replace("-", "_"))).encode())
        sys.stdout.buffer.flush()
    else:
        deliver(result, outputs, quiet, all_edges=True)
