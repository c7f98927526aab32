"""A whole benchmark: check what was asked, run what is not yet known, and write the three files."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import pandas as pd

from causalvae._benchmark.cases import find_cases
from causalvae._benchmark.methods import find_methods
from causalvae._benchmark.plot import draw_plot
from causalvae._benchmark.runner import Ledger, run_trials
from causalvae._benchmark.summary import LEGEND, METRICS, as_markdown, summarise
from causalvae._benchmark.trial import Trial
from causalvae._errors import InputError, unknown_name
from causalvae._export.files import check_output, write_atomically
from causalvae._learners.monitor import Progress
from causalvae._simulate.files import make_folder

RESULTS, TABLE, PLOT = "results.csv", "table.md", "plot.png"


@dataclass(frozen=True, eq=False)
class Outcome:
    results: pd.DataFrame  # one row per trial that has ended
    report: str  # the table, its legend and the packages' versions
    reused: int  # trials taken from an earlier run
    left: int  # trials that Ctrl-C cut off


def run_benchmark(
    cases: Sequence[str],
    methods: Sequence[str],
    folder: Path,
    *,
    draws: int = 3,
    seeds: int = 1,
    jobs: int = 1,
    metric: str = "shd_half",
    progress: Progress = lambda stage, done: None,
) -> Outcome:
    for option, value in (("--draws", draws), ("--seeds", seeds), ("--jobs", 1 if jobs == -1 else jobs)):
        if value < 1:
            raise InputError(f"{option} must be at least 1, not {value}.")
    if metric not in METRICS:
        raise unknown_name("--metric", metric, METRICS)
    trials = [Trial(*parts) for parts in product(find_cases(cases, draws), find_methods(methods), range(seeds))]
    make_folder(folder)
    for name in (RESULTS, TABLE, PLOT):
        check_output(folder / name, (".csv", ".md", ".png"))
        if (folder / name).exists() and not (folder / RESULTS).exists():
            raise InputError(f"{folder / name} is not from a benchmark, and would be overwritten. Choose another -o.")

    ledger = Ledger(folder / RESULTS)
    reused = sum(map(ledger.has, trials))
    with suppress(KeyboardInterrupt):
        run_trials(trials, ledger, jobs, progress)
    results = ledger.results(trials)
    if results.empty:
        return Outcome(results, "", reused, len(trials))
    table = summarise(results, metric)
    report = f"{as_markdown(table)}\n{LEGEND}\n\nVersions: {', '.join(results['package'].unique())}.\n"
    write_atomically(folder / TABLE, report)
    write_atomically(folder / PLOT, draw_plot(table, metric))
    return Outcome(results, report, reused, len(trials) - len(results))
