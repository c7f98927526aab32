"""Stability: how often each edge comes back when the graph is learned from other rows.

Each resample is half of the rows, drawn without replacement within each domain. Rows drawn twice would look like
evidence, and make false edges stable. On half-samples a statistic varies as it does under the ordinary bootstrap.
"""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import resource_tracker
from typing import Any, TypeVar

import numpy as np

from causalvae._data.rows import Rows
from causalvae._data.table import FEWEST_ROWS, Table
from causalvae._discovery.methods import Learner
from causalvae._errors import InputError
from causalvae._graph.graph import CausalGraph
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.summaries import Resample, keep_resample
from causalvae._settings import Settings

_CONNECT_SECONDS = 10
_MOST_JOBS = 8  # unless asked for more; each worker holds its own torch
_START_SECONDS = 8  # less work than this is done before workers would have started
_ONE_AT_A_TIME = threading.Lock()

Task = TypeVar("Task")
Done = TypeVar("Done")


@contextmanager
def cluster_at(address: str | None) -> Iterator[Any]:
    """A client of the Dask scheduler there, or None without an address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install it with: pip install 'dask[distributed]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler: no Dask scheduler answers at {address} ({error}). Check the address.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            start = f"dask worker {address} --nworkers -1 --nthreads 1"  # one process a core, as threads take turns
            raise InputError(f"--scheduler: {address} has no workers. On each machine, run: {start}") from None
        yield client


def workers_for(jobs: int | None, tasks: int, seconds_each: float) -> int:
    """How many local processes to use. Without `jobs`, cores are used where they pay."""
    from joblib import cpu_count

    if jobs is None:
        jobs = min(cpu_count(), _MOST_JOBS) if tasks * seconds_each > _START_SECONDS else 1
    return min(cpu_count() if jobs == -1 else jobs, tasks)


def run_all(work: Callable[[Task], Done], tasks: Iterable[Task], client: Any, workers: int) -> Iterator[Done]:
    """Results as they come, from the cluster if there is a `client`. A local worker's death raises BrokenExecutor."""
    import joblib

    if client is None and workers == 1:
        yield from map(work, tasks)
        return
    if client is not None:
        backend = {"backend": "dask", "client": client, "n_jobs": -1}
    else:
        backend = {"backend": "loky", "n_jobs": workers, "inner_max_num_threads": 1, "initializer": _ignore_ctrl_c}
    with joblib.parallel_config(**backend):
        pool = joblib.Parallel(return_as="generator_unordered", batch_size=1, pre_dispatch="n_jobs", max_nbytes=None)
        with _ctrl_c_held_back():
            results = pool(joblib.delayed(work)(task) for task in tasks)
        yield from results


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """Workers started meanwhile inherit the mask, which covers them until they have loaded enough to ignore Ctrl-C."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # starting it later would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _ignore_ctrl_c() -> None:
    """The terminal signals workers too, but it is for the main process to decide what to keep."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums round differently on more threads, so a resample runs on one wherever it runs.

    The limits hold for the whole process, which is why the threads of a Dask worker take turns.
    """
    from threadpoolctl import threadpool_limits

    with _ONE_AT_A_TIME:
        torch = sys.modules.get("torch")
        threads = torch and torch.get_num_threads()
        try:
            with threadpool_limits(1):
                if torch:
                    torch.set_num_threads(1)
                yield
        finally:
            if torch:
                torch.set_num_threads(threads)


@dataclass(frozen=True, eq=False)
class Bootstrap:
    shares: np.ndarray  # of resamples with each arrow; an open direction counts half each way
    resamples: int
    kept: tuple[Resample | None, ...] = ()  # for the intervals of effects
    notes: tuple[str, ...] = ()
    hidden: tuple[list[list[int]], ...] = ()  # by resample and hidden cause, the nodes that it acts on


@dataclass(frozen=True, eq=False)
class _Outcome:
    number: int
    arrows: np.ndarray | None = None  # None if the fit failed or was stopped
    kept: Resample | None = None
    failure: str | None = None
    hidden: list[list[int]] | None = None


@dataclass(frozen=True, eq=False)
class _Task:
    """One object, because Dask would scatter bare arrays, and those are lost with the worker that holds them."""

    number: int
    method: Learner
    table: Table
    constraints: Constraints
    graph: CausalGraph  # learned from all rows
    seconds_left: float | None
    keep: bool

    def run(self, monitor: Monitor | None = None) -> _Outcome:
        monitor = monitor or Monitor(self.seconds_left)
        self.method.load()  # loads the libraries whose threads are to be limited
        try:
            with one_thread():
                fit = self.method.fit(self.table, self.constraints, monitor)
        except InputError as error:
            return _Outcome(self.number, failure=str(error))
        except Exception as error:  # the graph is learned already, and no resample is worth losing it
            return _Outcome(self.number, failure=_in_words(error))
        if monitor.stopped_by:
            return _Outcome(self.number)
        hidden = [np.flatnonzero(row).tolist() for row in _acts_on(fit.graph)]
        fit = replace(fit, graph=on_nodes_of(self.graph, fit.graph))
        open_edges = 0.5 * fit.graph.undirected
        arrows = (fit.graph.dag - open_edges + open_edges.T).astype(np.float16)
        return _Outcome(self.number, arrows, keep_resample(fit) if self.keep else None, hidden=hidden)


def _acts_on(graph: CausalGraph) -> np.ndarray:
    """Hidden causes × nodes, true where a node that is not hidden is the effect, or may be."""
    is_hidden = np.array([node.hidden for node in graph.nodes])
    return graph.possible[is_hidden][:, ~is_hidden]


def on_nodes_of(whole: CausalGraph, resample: CausalGraph) -> CausalGraph:
    """The resample's graph with its hidden causes named as the result's, and without those that the result lacks.

    They are paired for the greatest overlap (Jaccard) in what they act on. Partners have a pair of columns in common.
    """
    ours, theirs = ([node.name for node in graph.nodes if node.hidden] for graph in (whole, resample))
    name = {node.name: node.name for node in resample.nodes if not node.hidden}
    if ours and theirs:
        from scipy.optimize import linear_sum_assignment

        first, second = _acts_on(whole).astype(float), _acts_on(resample).astype(float)
        common, sizes = first @ second.T, first.sum(axis=1, keepdims=True)
        overlap = common * (common >= np.minimum(sizes, 2)) / np.maximum(sizes + second.sum(axis=1) - common, 1)
        pairs = zip(*linear_sum_assignment(overlap, maximize=True), strict=True)
        name |= {theirs[j]: ours[i] for i, j in pairs if overlap[i, j]}
    kept = (edge for edge in resample.edges if edge.source in name and edge.target in name)
    return CausalGraph(whole.nodes, tuple(replace(e, source=name[e.source], target=name[e.target]) for e in kept))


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


def bootstrap(
    method: Learner,
    table: Table,
    constraints: Constraints,
    settings: Settings,
    monitor: Monitor,
    *,
    graph: CausalGraph,
    client: Any,
    started: float,
    fit_seconds: float,
    keep: bool,
) -> Bootstrap:
    """`started` is when the time limit began, by `time.monotonic`. `client` is a Dask client or None.

    The shares, and the graphs that are kept, are over the nodes of `graph`, which was learned from all rows.
    """
    outcomes: dict[int, _Outcome] = {}

    def tasks() -> Iterator[_Task]:
        for number, half in enumerate(Rows(table).halves(settings.bootstrap, settings.seed)):
            if monitor.should_stop():
                return
            if number not in outcomes:
                left = None if settings.time_limit is None else started + settings.time_limit - time.monotonic()
                yield _Task(number, method, half, constraints, graph, left, keep)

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
    return _tally([outcomes[number] for number in sorted(outcomes)], settings.bootstrap, len(graph.nodes), notes)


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
    kept, hidden = tuple(outcome.kept for outcome in done), tuple(outcome.hidden or [] for outcome in done)
    return Bootstrap(shares / len(done), len(done), kept, tuple(notes), hidden)
