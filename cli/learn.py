"""causalvae learn"""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from causalvae._errors import InputError
from causalvae._settings import KNOWLEDGE, Settings, options_of

from . import options

if TYPE_CHECKING:
    from causalvae._io.graphs.drawing import Drawing
    from causalvae._result import Result

EXAMPLES = """
causalvae learn data.csv
causalvae learn data.csv -o graph.svg -o result.json -o report.html
causalvae learn data.csv --before age --randomised arm --after outcome
causalvae learn data.csv --missing glucose=0 --forbid '*->age' --bootstrap 20
causalvae learn data.csv --domain hospital
causalvae learn rna.csv scans.csv clinic.csv --id patient
causalvae learn data.csv --method notears --standardize > edges.csv
"""


@options.with_settings(options_of("learn"))
def learn(
    data: options.Data,
    outputs: options.Outputs = None,
    target: options.Target = None,
    ask: Annotated[
        bool,
        options.option("--ask", help="Put questions that settle open arrows, and save the answers.", panel=KNOWLEDGE),
    ] = False,
    quiet: options.Quiet = False,
    **given: Any,
) -> None:
    """Learn a causal graph from a table.

    With no -o, a terminal gets a summary and the edges, and a pipe gets the edges as CSV.
    Ctrl-C stops early and keeps the best graph so far.
    """
    from .summary import deliver

    outputs = outputs or []
    settings = Settings(**given, target=options.one_target(target))
    learning = partial(run_for, data, outputs=outputs, quiet=quiet)
    if not ask:
        return deliver(learning(settings), outputs, quiet)
    if "-" in data:
        raise InputError("--ask reads your answers from standard input, so the table must be a file. Save it first.")
    from .ask import with_answers

    deliver(with_answers(learning, settings), outputs, quiet)


def run_for(
    data: list[str], settings: Settings, outputs: list[Path], quiet: bool, drawing: "Drawing | None" = None
) -> "Result":
    """The run behind `learn` and `fit`, with as much detail as its outputs will show."""
    from causalvae._io.formats import check_outputs
    from causalvae._monitor import Monitor

    from .console import progress, stopping_on_interrupt

    check_outputs(outputs, [*data, *settings.knowledge, *([drawing.path] if drawing and drawing.path else [])])
    with_summaries = any(path.suffix.lower() in (".json", ".html") for path in outputs) or (
        sys.stdout.isatty() and not quiet
    )

    with progress(quiet) as report:
        monitor = Monitor(settings.time_limit, report)
        with stopping_on_interrupt(monitor):
            from causalvae._run import run

            return run(
                data[0] if len(data) == 1 else data, settings, monitor, with_summaries=with_summaries, drawing=drawing
            )
