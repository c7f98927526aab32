"""Where resamples run: in this process, in joblib's, or on a Dask cluster."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from typing import Any, TypeVar

from causalvae._errors import InputError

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
            raise InputError(f"--scheduler: {address} has no workers. Start one: dask worker {address}") from None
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
