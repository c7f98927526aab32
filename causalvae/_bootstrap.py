"""Stability: how often each edge comes back when the graph is learned from other rows.

Each resample is half of the rows, drawn without replacement within each domain. Rows drawn twice would look like
evidence, and make false edges stable. On half-samples a statistic varies as it does under the ordinary bootstrap.
"""

import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from causalvae._errors import InputError
from causalvae._knowledge.constraints import Constraints
from causalvae._learners.monitor import Monitor
from causalvae._methods import Method
from causalvae._settings import Settings
from causalvae._summaries import Resample, keep_resample
from causalvae._table.limits import FEWEST_ROWS
from causalvae._table.table import Table
from causalvae._workers import one_thread, run_all, workers_for


@dataclass(frozen=True, eq=False)
class Bootstrap:
    shares: np.ndarray  # of resamples with each arrow; an open direction counts half each way
    resamples: int
    kept: tuple[Resample | None, ...] = ()  # for the intervals of effects
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class _Outcome:
    number: int
    arrows: np.ndarray | None = None  # None if the fit failed or was stopped
    kept: Resample | None = None
    failure: str | None = None


@dataclass(frozen=True, eq=False)
class _Task:
    """One object, because Dask would scatter bare arrays, and those are lost with the worker that holds them."""

    number: int
    method: Method
    table: Table
    constraints: Constraints
    seconds_left: float | None
    keep: bool

    def run(self, monitor: Monitor | None = None) -> _Outcome:
        monitor = monitor or Monitor(self.seconds_left)
        self.method.learner()  # loads the libraries whose threads are to be limited
        try:
            with one_thread():
                fit = self.method.fit(self.table, self.constraints, monitor)
        except InputError as error:
            return _Outcome(self.number, failure=str(error))
        except Exception as error:  # the graph is learned already, and no resample is worth losing it
            return _Outcome(self.number, failure=_in_words(error))
        if monitor.stopped_by:
            return _Outcome(self.number)
        open_edges = 0.5 * (fit.dag & (fit.oriented_by == "none"))
        arrows = (fit.dag - open_edges + open_edges.T).astype(np.float16)
        return _Outcome(self.number, arrows, keep_resample(fit) if self.keep else None)


def _in_words(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0].rstrip(" :.") + "."


class _Silent(Monitor):
    """Stops when the run does, and leaves the progress bar to it."""

    def __init__(self, run: Monitor) -> None:
        super().__init__()
        self._run = run

    def should_stop(self) -> bool:
        self._run.should_stop()
        self.stopped_by = self._run.stopped_by
        return self.stopped_by is not None


def check_enough_rows(table: Table) -> None:
    if len(table.values) < 2 * FEWEST_ROWS:
        raise InputError(f"--bootstrap needs at least {2 * FEWEST_ROWS} rows, since it learns from halves. Drop it.")


def halves(table: Table, resamples: int, seed: int) -> Iterator[Table]:
    order = _row_order(table)
    groups = (
        [order[table.domain_of_row[order] == domain] for domain in range(len(table.domains))]
        if table.domain_of_row is not None
        else [order]
    )
    rng = np.random.default_rng(seed)
    for _ in range(resamples):
        yield table.take(np.concatenate([rng.permutation(rows)[: len(rows) // 2] for rows in groups]))


def _row_order(table: Table) -> np.ndarray:
    """Sorted by value, and levels by how common they are, so the file's order, units and level names do not matter."""
    keys, last_resort = [], []
    for position in sorted(range(len(table.columns)), key=lambda position: table.columns[position].name):
        key = table.values[:, position]
        if table.columns[position].kind == "category":
            codes = np.nan_to_num(key + 1).astype(int)
            key = np.bincount(codes)[codes]
            last_resort.append(codes)
        keys.append(key)
    return np.lexsort(last_resort + keys)


def bootstrap(
    method: Method,
    table: Table,
    constraints: Constraints,
    settings: Settings,
    monitor: Monitor,
    *,
    client: Any,
    started: float,
    fit_seconds: float,
    keep: bool,
) -> Bootstrap:
    """`started` is when the time limit began, by `time.monotonic`. `client` is a Dask client or None."""
    outcomes: dict[int, _Outcome] = {}

    def tasks() -> Iterator[_Task]:
        for number, half in enumerate(halves(table, settings.bootstrap, settings.seed)):
            if monitor.should_stop():
                return
            if number not in outcomes:
                left = None if settings.time_limit is None else started + settings.time_limit - time.monotonic()
                yield _Task(number, method, half, constraints, left, keep)

    workers, deaths, notes = workers_for(settings.jobs, settings.bootstrap, fit_seconds), 0, []
    monitor.report("Resampling", 0)
    while len(outcomes) < settings.bootstrap and not monitor.should_stop():
        here = _Silent(monitor) if client is None and workers == 1 else None
        try:
            for outcome in run_all(partial(_Task.run, monitor=here), tasks(), client, workers):
                outcomes[outcome.number] = outcome
                monitor.report("Resampling", len(outcomes) / settings.bootstrap)
        except BrokenExecutor:
            # Workers that keep dying are likely short of memory. The last resort is this process, which held all rows.
            deaths += 1
            workers = workers if deaths == 1 else max(workers // 2, 1)
        except Exception as error:  # such as a cluster that is gone, or a system that will start no more processes
            notes.append(f"Resampling ended early. {_in_words(error)}")
            break
    return _tally([outcomes[number] for number in sorted(outcomes)], settings.bootstrap, len(table.nodes), notes)


def _tally(outcomes: list[_Outcome], asked: int, nodes: int, notes: list[str]) -> Bootstrap:
    done = [outcome for outcome in outcomes if outcome.arrows is not None]
    failures = [outcome.failure for outcome in outcomes if outcome.failure]
    if failures:
        notes.append(f"{len(failures)} of {asked} resamples could not be learned. The first: {failures[0]}")
    if len(done) < 2:
        return Bootstrap(np.zeros((nodes, nodes)), 0, notes=(*notes, "Too few resamples finished to give a stability."))
    if len(done) < asked:
        notes.append(f"Stability rests on {len(done)} resamples, not the {asked} that were asked for.")
    shares = np.sum([outcome.arrows for outcome in outcomes if outcome.arrows is not None], axis=0, dtype=float)
    return Bootstrap(shares / len(done), len(done), tuple(outcome.kept for outcome in done), tuple(notes))
