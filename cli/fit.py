"""causalvae fit"""

import json
from typing import Annotated, Any

from causalvae._settings import Settings, options_of

from . import options
from .learn import run_for
from .options import option

EXAMPLES = """
causalvae fit data.csv --graph graph.csv
causalvae fit data.csv --graph model.dagitty -o verdict.svg -o result.json -o report.html
causalvae fit data.csv --graph graph.csv --hidden ability --json
"""

Graph = Annotated[
    str,
    option(
        "--graph",
        metavar="GRAPH",
        help="An edge list (source,target), a matrix, DOT, dagitty, Tetrad, GraphML or a saved result.",
    ),
]
Hidden = Annotated[
    list[str] | None, option(metavar="NODE", help="A node of the graph that was not measured. Repeatable.")
]


@options.with_settings(options_of("fit"))
def fit(
    data: options.Data,
    graph: Graph,
    hidden: Hidden = None,
    outputs: options.Outputs = None,
    as_json: Annotated[bool, option("--json", help="Print the verdict as JSON.")] = False,
    target: options.Target = None,
    quiet: options.Quiet = False,
    **given: Any,
) -> None:
    """Fit a graph of your own, and test whether the data contradict it.

    Nothing is added to the graph or taken from it. The result serves effect, impute and show, as learn's does.
    """
    from causalvae._io.graphs.drawing import Drawing
    from causalvae._io.verdict import to_json

    from .console import err
    from .summary import deliver, print_lines

    settings = Settings(**given, target=options.one_target(target))
    outputs = outputs or []
    result = run_for(data, settings, outputs, quiet, Drawing.read(graph, hidden))
    if outputs or not as_json:
        deliver(result, outputs, quiet or as_json)
    else:
        print_lines([("Note: ", note) for note in result.notes], err)
    if as_json and result.verdict:
        print(json.dumps(to_json(result.verdict), indent=2))
