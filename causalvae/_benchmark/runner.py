"""Running trials in parallel, and keeping each result as soon as it is known."""

import signal
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future, as_completed
from pathlib import Path

import pandas as pd
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from causalvae._benchmark.trial import Row, Trial, run_trial
from causalvae._errors import InputError
from causalvae._export.files import write_atomically
from causalvae._export.spreadsheet import as_text, from_text
from causalvae._learners.monitor import Progress

_NAMES = ("family", "case", "method")
_LAST = ("package", "key", "error")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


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
