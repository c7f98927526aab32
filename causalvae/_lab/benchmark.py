"""A whole benchmark: run in parallel what is not yet known, keep each result at once, and give the means."""

import signal
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, as_completed
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import pandas as pd
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from causalvae._errors import InputError, unknown_name
from causalvae._io.files import as_text, check_output, from_text, write_atomically
from causalvae._lab.cases import find_cases
from causalvae._lab.evaluation import MEANINGS
from causalvae._lab.methods import find_methods
from causalvae._lab.plot import draw_plot
from causalvae._lab.simulation import make_folder
from causalvae._lab.trial import Row, Run, Trial, run_trial
from causalvae._monitor import Progress

_NAMES = ("family", "case", "method")
_LAST = ("package", "key", "error")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
ALWAYS_SHOWN = ("shd", "shd_half", "shd_cpdag", "f1_links", "backwards", "seconds")
METRICS = (*MEANINGS, "shd_half")
_NOT_AVERAGED = (*METRICS, *_NAMES, *_LAST, "f1_without_lags", "seed", "rows", "cpu_seconds", "ending")

LEGEND = (
    "Means over cases and seeds. A true edge left without a direction costs 0 in shd and ½ in shd_half; shd_cpdag "
    "compares equivalence classes. backwards is the share of true links, among those given an arrow, that point the "
    "wrong way. seconds is the fit alone."
)
RESULTS, TABLE, PLOT = "results.csv", "table.md", "plot.png"


class Ledger:
    """The tidy CSV: one row per trial. Rows of earlier runs stay, whether this run asks for them or not."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows: dict[str, Row] = {row["key"]: row for row in _read_rows(path)} if path.exists() else {}

    def has(self, trial: Trial) -> bool:
        """A trial that failed is tried again."""
        row = self._rows.get(trial.heading["key"])
        return row is not None and "error" not in row

    def add(self, trial: Trial, figures: Row) -> None:
        self._rows[trial.heading["key"]] = trial.heading | figures
        frame = _as_frame(list(self._rows.values()))
        frame[list(_NAMES)] = frame[list(_NAMES)].map(as_text)
        write_atomically(self._path, frame.to_csv(index=False))

    def results(self, trials: list[Trial]) -> pd.DataFrame:
        keys = (trial.heading["key"] for trial in trials)
        return _as_frame([self._rows[key] for key in keys if key in self._rows])


def _as_frame(rows: list[Row]) -> pd.DataFrame:
    frame = pd.DataFrame(rows)
    return frame.reindex(columns=[*(name for name in frame if name not in _LAST), *_LAST])


def _read_rows(path: Path) -> list[Row]:
    text = dict.fromkeys((*_NAMES, "key"), str)
    try:
        frame = pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])
        frame[list(_NAMES)] = frame.astype(text)[list(_NAMES)].map(from_text)
    except (KeyError, ValueError, OSError):
        raise InputError(f"{path} is not from a benchmark, and would be overwritten. Choose another -o.") from None
    return [row.dropna().to_dict() for _, row in frame.iterrows()]  # type: ignore[misc]


def run_trials(trials: list[Trial], ledger: Ledger, jobs: int, progress: Progress) -> None:
    """Run the trials that the ledger lacks.

    Each method gets its own workers: some change their process, and loky replaces one that outgrows its first trial.
    """
    waiting = [trial for trial in trials if not ledger.has(trial)]
    done = len(trials) - len(waiting)
    for method in dict.fromkeys(trial.method.label for trial in waiting):
        progress(f"Running {method}: {done} of {len(trials)} done", done / len(trials))
        for trial, figures in _finish_all([trial for trial in waiting if trial.method.label == method], jobs):
            ledger.add(trial, figures)
            done += 1
            progress(f"Running {method}: {done} of {len(trials)} done", done / len(trials))


def _finish_all(trials: list[Trial], jobs: int) -> Iterator[tuple[Trial, Row]]:
    """When a worker dies, the trial that comes first is run alone, to learn whether it was the cause."""
    waiting = dict.fromkeys(trials)
    alone = False
    while waiting:
        batch = list(waiting)[: 1 if alone else None]
        try:
            for trial, figures in _in_workers(batch, jobs):
                del waiting[trial]
                yield trial, figures
            alone = False
        except BrokenExecutor:
            if alone:
                del waiting[batch[0]]
                yield batch[0], {"error": "The worker process died, perhaps for want of memory."}
            alone = not alone


def _in_workers(trials: list[Trial], jobs: int) -> Iterator[tuple[Trial, Row]]:
    workers = cpu_count() if jobs == -1 else jobs
    threads = dict.fromkeys(_THREAD_VARIABLES, str(max(cpu_count() // workers, 1))) if workers > 1 else {}
    pool = ProcessPoolExecutor(min(workers, len(trials)), initializer=_leave_ctrl_c_to_parent, env=threads)
    queue, running = trials[::-1], dict[Future[Row], Trial]()
    try:
        with warnings.catch_warnings():
            # loky replaces a worker that has grown by 300 MB, as importing torch makes it, and loses no trial.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            while queue or running:
                # No more than can run: killed with trials in its own queue, loky prints a traceback.
                while queue and len(running) < workers:
                    trial = queue.pop()
                    running[pool.submit(run_trial, trial)] = trial
                future = next(as_completed(running))
                yield running.pop(future), future.result()
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()


def _leave_ctrl_c_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def summarise(results: pd.DataFrame, metric: str) -> pd.DataFrame:
    """One row per family and method, with any further figures that a method reported."""
    shown = list(dict.fromkeys((*ALWAYS_SHOWN, metric, *(name for name in results if name not in _NOT_AVERAGED))))
    figures = results.reindex(columns=shown).astype(float)
    keys = [results["family"], results["method"]]
    failed = results["error"].notna()
    counts = pd.DataFrame({"runs": ~failed, "failed": failed}).groupby(keys, sort=False).sum()
    table = counts.join(figures.groupby(keys, sort=False).mean()).reset_index()
    return table if failed.any() else table.drop(columns="failed")


def as_markdown(table: pd.DataFrame) -> str:
    """Padded, so that it reads as well in a terminal."""
    columns = []
    for name in table:
        cells = [str(name), *(_cell(str(name), value) for value in table[name])]
        width, is_text = max(3, *map(len, cells)), name in ("family", "method")
        padded = [cell.ljust(width) if is_text else cell.rjust(width) for cell in cells]
        columns.append([padded[0], "-" * width if is_text else "-" * (width - 1) + ":", *padded[1:]])
    return "".join(f"| {' | '.join(line)} |\n" for line in zip(*columns, strict=True))


def _cell(column: str, value: object) -> str:
    if not isinstance(value, float):
        return str(value).replace("|", "\\|")
    return "" if pd.isna(value) else f"{value:.1f}" if column.startswith("shd") else f"{value:.2f}"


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
    run: Run,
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
    trials = [Trial(*parts, run) for parts in product(find_cases(cases, draws), find_methods(methods), range(seeds))]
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
