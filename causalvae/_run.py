"""One run, from the user's data to a result."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from causalvae._bootstrap import bootstrap, check_enough_rows
from causalvae._checks import check_model
from causalvae._errors import InputError, unknown_name
from causalvae._knowledge.resolve import gather, resolve
from causalvae._learners.fit import Fit
from causalvae._learners.monitor import Monitor
from causalvae._methods import Method
from causalvae._result.build import build_result
from causalvae._result.result import Result
from causalvae._settings import DEFAULT_METHOD, Settings
from causalvae._summaries import summarise
from causalvae._table.combine import paths_in
from causalvae._table.load import load_table
from causalvae._table.table import Table
from causalvae._workers import cluster_at


def run(
    data: Any,
    settings: Settings,
    monitor: Monitor | None = None,
    *,
    ablation: Mapping[str, Any] | None = None,
    explain: bool = True,
) -> Result:
    """`ablation` overrides the learner's own settings. Without `explain`, there are no summaries or checks."""
    started = time.monotonic()
    monitor = monitor or Monitor(settings.time_limit)
    method = Method.of(settings, ablation)
    statements = gather(settings)
    monitor.report("Reading")
    table = load_table(data, settings)
    _check_against_table(settings, table)
    constraints, notes = resolve(statements, table)

    with cluster_at(settings.scheduler) as client:
        method.learner()  # importing is no part of a fit's time
        before = time.monotonic()
        fit = method.fit(table, constraints, monitor)
        seconds = time.monotonic() - before
        notes += [*fit.notes, *_caveats(fit, settings, monitor)]
        stability = None
        if settings.bootstrap:
            graph_is_final = monitor.stopped_by is None
            stability = bootstrap(
                method,
                table,
                constraints,
                settings,
                monitor,
                client=client,
                started=started,
                fit_seconds=seconds,
                keep=explain,
            )
            if graph_is_final and stability.resamples < settings.bootstrap and monitor.should_stop():
                notes.append(f"{_why_stopped(monitor)} while resampling. The graph itself is complete.")
            notes += stability.notes

    if explain:
        monitor.report("Checking the model")
    return build_result(
        table,
        replace(fit, notes=tuple(notes)),
        options=settings.to_dict(),
        sources=tuple(paths_in(data)),
        bootstrap=stability,
        summaries=summarise(table, fit, stability.kept if stability else ()) if explain else None,
        checks=check_model(table, fit) if explain else None,
        dependent_rows=table.dependent_rows,
    )


def _check_against_table(settings: Settings, table: Table) -> None:
    """What would otherwise be ignored, or fail only after the learning."""
    names = [*table.nodes, *(column.name for column in table.columns)]
    if settings.target in table.left_out:
        raise InputError(
            f"--target {settings.target!r} is not in the graph: an option takes it out, or it cannot be a node. "
            "Run without --target, and read the notes."
        )
    if settings.target is not None and settings.target not in names:
        raise InputError(f"--target: {unknown_name('column', settings.target, names)}")
    if settings.cml is not None and not any(column.modality for column in table.columns):
        raise InputError("--cml applies only to modalities. Pass --modality or one file for each, or drop it.")
    if settings.bootstrap:
        check_enough_rows(table)


def _why_stopped(monitor: Monitor) -> str:
    return "The run was interrupted" if monitor.stopped_by == "interrupt" else "The time limit was reached"


def _caveats(fit: Fit, settings: Settings, monitor: Monitor) -> list[str]:
    notes = []
    if monitor.stopped_by:
        notes.append(
            f"{_why_stopped(monitor)} while {monitor.stopped_in}, so this is the best graph so far. "
            "It may have false edges; a full run may give another."
        )
    elif fit.training.ending == "not converged" and settings.method == DEFAULT_METHOD:  # the others say so themselves
        notes.append("Training did not converge. The graph is a DAG all the same; --bootstrap shows which edges hold.")
    if settings.mechanism == "linear":
        notes.append("--mechanism linear fits straight lines only. A curved effect may be missed, or add false edges.")
    return notes
