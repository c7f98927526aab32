"""causalvae learn"""

import sys
from typing import Annotated

import typer

from . import options
from .options import option

EXAMPLES = """
causalvae learn data.csv
causalvae learn data.csv -o graph.svg -o result.json -o report.html
causalvae learn data.csv --missing glucose=0 --forbid '*->age' --bootstrap 20
causalvae learn data.csv --domain hospital
causalvae learn rna.csv scans.csv clinic.csv --id patient
causalvae learn data.csv --method notears --standardize > edges.csv
"""

_METHOD = "Method"
_PUBLISHED = "Published methods only"
_KNOWLEDGE = "What you already know"
_STABILITY = "Stability"
_DOMAINS = "Domains: one system at several sites or under several conditions"
_MODALITIES = "Modalities: groups of columns that are present or absent together"

Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...",
        help="A table (CSV, TSV, Excel, Parquet, gzip, or - for standard input). Several files are domains if they "
        "share their columns, and modalities if they share none.",
        show_default=False,
    ),
]
MinStrength = Annotated[
    float | None,
    option(metavar="X", help="Drop edges weaker than this, from 0 to 1 (default: set from the data).", panel=_METHOD),
]
Method = Annotated[
    str | None, option(metavar="NAME", help="dag-gnn (default), dag-gnn-2019, notears or notears-mlp.", panel=_METHOD)
]
Mechanism = Annotated[
    str | None, option(metavar="auto|linear", help="linear is faster, and fits straight lines only.", panel=_METHOD)
]
TimeLimit = Annotated[
    float | None, option(metavar="SECONDS", help="Stop then, with the best graph so far.", panel=_METHOD)
]
Device = Annotated[str | None, option(metavar="auto|cpu|cuda", help="Where torch trains.", panel=_METHOD)]
Threshold = Annotated[
    float | None, option(metavar="X", help="Drop weights smaller than this (default 0.3).", panel=_PUBLISHED)
]
Standardize = Annotated[bool, option("--standardize", help="Scale every column to unit variance.", panel=_PUBLISHED)]
Form = Annotated[
    str | None, option(metavar="paper|code", help="dag-gnn-2019 as in the paper or the code.", panel=_PUBLISHED)
]
Loss = Annotated[str | None, option(metavar="NAME", help="l2, logistic or poisson, for notears.", panel=_PUBLISHED)]
Knowledge = Annotated[
    str | None, option(metavar="FILE", help="Tiers and edges, in TOML or Tetrad's format.", panel=_KNOWLEDGE)
]
Forbid = Annotated[
    list[str] | None, option(metavar="'A->B'", help="Rule an edge out; * is a wildcard. Repeatable.", panel=_KNOWLEDGE)
]
Require = Annotated[list[str] | None, option(metavar="'A->B'", help="Insist on an edge. Repeatable.", panel=_KNOWLEDGE)]
Bootstrap = Annotated[
    int | None, option(metavar="N", help="Learn on N resamples, to give each edge its stability.", panel=_STABILITY)
]
MinStability = Annotated[
    float | None, option(metavar="X", help="Show only edges at least this stable, from 0 to 1.", panel=_STABILITY)
]
Jobs = Annotated[int | None, option(metavar="N", help="Resamples to run at once; -1 for every core.", panel=_STABILITY)]
Scheduler = Annotated[
    str | None, option(metavar="ADDRESS", help="Run the resamples on this Dask cluster.", panel=_STABILITY)
]
Domain = Annotated[str | None, option(metavar="COL", help="The column that names each row's domain.", panel=_DOMAINS)]
Reference = Annotated[
    str | None, option(metavar="DOMAIN", help="The domain that shifts are measured against.", panel=_DOMAINS)
]
Intervened = Annotated[
    list[str] | None,
    option(metavar="DOMAIN=COL", help="A column that was set by experiment there. Repeatable.", panel=_DOMAINS),
]
Modality = Annotated[
    list[str] | None,
    option(metavar="NAME=PATTERN", help="The columns of a modality, as in 'rna=rna_*'. Repeatable.", panel=_MODALITIES),
]
Id = Annotated[str | None, option(metavar="COL", help="The column that joins one file to another.", panel=_MODALITIES)]
Node = Annotated[
    list[str] | None,
    option(metavar="NAME=PATTERN", help="Make a block of columns one node. Repeatable.", panel=_MODALITIES),
]
Cml = Annotated[
    str | None,
    option(metavar="FORM", help="Calibration loss: confidence (default), entropy or off.", panel=_MODALITIES),
]


def learn(
    context: typer.Context,
    data: Data,
    outputs: options.Outputs = None,
    target: options.Target = None,
    seed: options.Seed = 0,
    quiet: options.Quiet = False,
    method: Method = None,
    mechanism: Mechanism = None,
    min_strength: MinStrength = None,
    time_limit: TimeLimit = None,
    device: Device = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    continuous: options.Continuous = None,
    missing: options.Missing = None,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    skip_rows: options.SkipRows = None,
    sheet: options.Sheet = None,
    knowledge: Knowledge = None,
    forbid: Forbid = None,
    require: Require = None,
    bootstrap: Bootstrap = None,
    min_stability: MinStability = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    domain: Domain = None,
    reference: Reference = None,
    intervened: Intervened = None,
    modality: Modality = None,
    id: Id = None,
    node: Node = None,
    cml: Cml = None,
    threshold: Threshold = None,
    standardize: Standardize = False,
    form: Form = None,
    loss: Loss = None,
) -> None:
    """Learn a causal graph from a table.

    With no -o, a terminal gets a summary and the edges, and a pipe gets the edges as CSV.
    Ctrl-C stops early and keeps the best graph so far.
    """
    from causalvae._io.formats import check_outputs
    from causalvae._monitor import Monitor
    from causalvae._settings import Settings

    from .console import progress, stopping_on_interrupt
    from .summary import deliver

    # Every other parameter is the setting of the same name.
    given = {k: v for k, v in context.params.items() if k not in ("data", "outputs", "quiet", "target")}
    settings = Settings(**given, target=options.one_target(target))
    outputs = list(dict.fromkeys(outputs or []))
    check_outputs(outputs, [*data, *([knowledge] if knowledge else [])])
    explain = any(path.suffix.lower() in (".json", ".html") for path in outputs) or (sys.stdout.isatty() and not quiet)

    with progress(quiet) as report:
        monitor = Monitor(settings.time_limit, report)
        with stopping_on_interrupt(monitor):
            from causalvae._run import run

            result = run(data[0] if len(data) == 1 else data, settings, monitor, explain=explain)
    deliver(result, outputs, quiet)
