"""One method on one case with one seed, as a worker process runs it."""

import hashlib
import io
import time
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.metadata import version
from itertools import combinations
from typing import Any

import pandas as pd

from causalvae._io.graphs.read_graph import read_graph
from causalvae._lab.cases import Case, Sampled
from causalvae._lab.evaluation import evaluate
from causalvae._lab.methods import MATRIX_METHODS, STEPS, Contender, as_graph, as_matrix, pooled, without_time
from causalvae._lab.simulation import simulate
from causalvae._settings import DEFAULT_METHOD, Settings

Row = dict[str, Any]
Run = Callable[..., Any]  # `causalvae._run.run`, which lies above this package


@dataclass(frozen=True)
class Trial:
    case: Case
    method: Contender
    seed: int
    run: Run

    @property
    def heading(self) -> Row:
        """What names the trial in the results. The key changes with the data, the options and the package's version."""
        package = f"{self.method.package} {version(self.method.package)}"
        names = {"family": self.case.family, "case": self.case.name, "method": self.method.label, "seed": self.seed}
        key = hashlib.sha256(repr((names, self.case.origin, self.method.origin, package)).encode()).hexdigest()[:16]
        return names | {"package": package, "key": key}


def run_trial(trial: Trial) -> Row:
    """The trial's figures. A method that fails has an `error` instead, and the benchmark goes on."""
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            return _measure(trial)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # a panic in a peer's Rust code is not an Exception
        return {"error": " ".join(f"{type(error).__name__}: {error}".split())}


def _measure(trial: Trial) -> Row:
    sampled = trial.case.load()
    size = {"rows": len(sampled.data)}
    for step in trial.method.prepare:
        sampled = STEPS[step](sampled)
    fit = _ready_to_fit(trial, sampled)
    wall, cpu = time.perf_counter(), time.process_time()
    graph = fit()
    clock = {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
    figures = evaluate(graph, sampled.truth)
    row: Row = size | figures.to_dict() | {"shd_half": (figures.shd + figures.shd_strict) / 2} | clock
    if not isinstance(graph, pd.DataFrame):
        row |= {"ending": graph.training.ending, **graph.figures}
        if sampled.shifts is not None and trial.method.name == DEFAULT_METHOD:
            row |= _shift_figures(graph.shifts, sampled.shifts)
    if sampled.hidden is not None:
        row["f1_hidden"] = _f1_hidden(graph, sampled.hidden)
    return row


def _ready_to_fit(trial: Trial, sampled: Sampled) -> Callable[[], Any]:
    """Everything that is not the fit itself happens here, before the clock starts."""
    method, seed = trial.method, trial.seed
    if method.name in MATRIX_METHODS:
        peer, frame = MATRIX_METHODS[method.name], as_matrix(sampled)
        import_module(peer.module)
        values, names = frame.to_numpy(float).copy(order="C"), frame.columns
        return lambda: as_graph(peer.function(values, seed, **method.options), names, "time" in sampled.options)
    _warm_up(trial.run, method.name, method.options.get("mechanism"))
    if method.name != DEFAULT_METHOD:
        sampled = without_time(pooled(sampled))
    settings = Settings(**sampled.options | method.options, method=method.name, seed=seed)
    return partial(trial.run, sampled.data, settings, ablation=method.ablation or None, with_summaries=False)


@cache
def _warm_up(run: Run, method: str, mechanism: str | None) -> None:
    """Import and compile on tiny tables, once a process."""
    if method != DEFAULT_METHOD:
        run(simulate(nodes=3, rows=100).data, Settings(method=method, time_limit=0.1), with_summaries=False)
        return
    for tiny in (
        simulate(nodes=4, rows=200, mechanism="gp"),
        simulate(nodes=4, rows=200, categorical=0.25, missing=0.05),
    ):
        run(tiny.data, Settings(mechanism=mechanism), with_summaries=False)


def _f1_hidden(graph: Any, real: pd.DataFrame) -> float:
    """Over the pairs of columns that share a hidden cause. A peer claims one by a bidirected edge."""

    def sharing(hidden: pd.DataFrame) -> set[frozenset[str]]:
        return {frozenset(pair) for _, own in hidden.groupby("hidden") for pair in combinations(own["column"], 2)}

    if not isinstance(graph, pd.DataFrame):
        found = sharing(graph.hidden)
    else:
        found = {frozenset(graph.columns[list(pair)]) for pair in read_graph(graph, "the estimate").bidirected}
    wanted = sharing(real)
    return 2 * len(found & wanted) / (len(found) + len(wanted)) if found or wanted else 1.0


def _shift_figures(found: pd.DataFrame, real: pd.DataFrame) -> Row:
    """Over (domain, node) pairs, whatever the kind of shift."""
    flagged, moved = (set(zip(frame["domain"], frame["node"], strict=True)) for frame in (found, real))
    row: Row = {"shifts_flagged": len(flagged)}
    if moved:
        hits = len(flagged & moved)
        row |= {"shift_precision": hits / max(len(flagged), 1), "shift_recall": hits / len(moved)}
    return row
