"""`causalvae benchmark`."""

from pathlib import Path
from typing import Annotated

import typer

from .options import Quiet, option

EXAMPLES = """
causalvae benchmark gauss gp sachs -m dag-gnn -m notears:standardize=true -m flop:restarts=20
causalvae benchmark mlp:rows=2000,nodes=10 --without curves --without train+hill-climb --draws 5 --jobs 2
causalvae benchmark my-cases my-cases/sites:domain=site -o results
"""

_CASES = (
    "Simulations, bundled data sets (sachs, …) or folders with data.csv and truth.csv in or below them. Options follow "
    "a colon. Default: gauss gp sachs-baseline. The simulations are gauss, gauss100, faint, nongauss, skewed, gp, mlp, "
    "noise, scale-free, dense, few-rows, heavy-tails, outliers, heteroscedastic, gaps, mixed, domains, domains-bent, "
    "modalities, blocks, blocks-sites, blocks-partial, hidden-few, hidden-wide, hidden-curved, readings, "
    "questionnaire, series, series-curved, series50, seasonal, walks, panel, clusters, paper-linear, paper-cos, "
    "paper-sin."
)
_METHODS = (
    "dag-gnn (the default), dag-gnn-2019, notears, notears-mlp; with the peers extra also flop, fci, pcmci-plus, "
    "var-lingam, dagma, dagma-mlp and gcastle-notears, -notears-mlp, -dag-gnn, -pc. Options follow a colon. "
    "Repeatable."
)


def benchmark(
    cases: Annotated[list[str] | None, typer.Argument(metavar="[CASES]...", help=_CASES, show_default=False)] = None,
    methods: Annotated[list[str] | None, option("--method", "-m", metavar="NAME", help=_METHODS)] = None,
    without: Annotated[
        list[str] | None,
        option("--without", metavar="STAGE", help="Also run dag-gnn without this stage, or several joined by +."),
    ] = None,
    folder: Annotated[
        Path,
        option("--output", "-o", metavar="FOLDER", help="For results.csv, table.md, plot.png (default benchmark)."),
    ] = Path("benchmark"),
    draws: Annotated[int, option("--draws", metavar="N", help="Cases of each simulation (default 3).")] = 3,
    seeds: Annotated[int, option("--seeds", metavar="N", help="Seeds of each method on each case (default 1).")] = 1,
    jobs: Annotated[int, option("--jobs", metavar="N", help="Fits at once, or -1 for every core (default 1).")] = 1,
    metric: Annotated[
        str, option("--metric", metavar="NAME", help="The figure to plot, as evaluate names it (default shd_half).")
    ] = "shd_half",
    quiet: Quiet = False,
) -> None:
    """Compare methods on cases with a known graph. Run it again to resume, or to add methods or cases.

    Among the peers, flop takes restarts (20) and penalty (2), fci takes alpha (0.05), pcmci-plus takes lags (3) and
    alpha (0.01), and var-lingam takes lags (3). The others keep their own defaults.

    For any method, prepare=STEP first changes the table. The steps are pool (forget domains and modalities),
    standardize, ranks (normal scores), standardize-within and ranks-within (in each domain), impute (scikit-learn's
    IterativeImputer), and components and canonical (one direction of each block).
    """
    from causalvae._lab.benchmark import PLOT, RESULTS, TABLE, run_benchmark
    from causalvae._run import run

    from .console import err, plain, progress

    with progress(quiet) as report:
        outcome = run_benchmark(
            cases or ["gauss", "gp", "sachs-baseline"],
            [*(methods or ["dag-gnn"]), *(f"dag-gnn:without={stage}" for stage in without or ())],
            folder,
            run,
            draws=draws,
            seeds=seeds,
            jobs=jobs,
            metric=metric,
            progress=report,
        )
    print(outcome.report, end="")
    failures = outcome.results.dropna(subset=["error"])
    for row in failures.itertuples():
        err.print(plain(f"{row.method} failed on {row.family}, case {row.case}: {row.error}"))
    if outcome.report and not quiet:
        reused = f" {outcome.reused} fits were taken from an earlier run." if outcome.reused else ""
        err.print(f"Wrote {RESULTS}, {TABLE} and {PLOT} in {folder}.{reused}")
    if outcome.left:
        err.print(f"Interrupted with {outcome.left} fits to go. Run the same command to resume.")
    if outcome.left or len(failures):
        raise typer.Exit(1)
