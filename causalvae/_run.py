"""One run, from the user's data to a result."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from causalvae._data.columns.strays import without_strays
from causalvae._data.read.checksum import checksum
from causalvae._data.read.combine import paths_in
from causalvae._data.table import Table
from causalvae._data.time.common_factors import has_wide_cause
from causalvae._data.time.unroll import time_notes
from causalvae._discovery.bootstrap import bootstrap, cluster_at
from causalvae._discovery.given import Given
from causalvae._discovery.methods import Learner
from causalvae._job import Job
from causalvae._monitor import Monitor
from causalvae._queries.effects.designs.recognition import set_by_design
from causalvae._recording import build_result
from causalvae._result import Result
from causalvae._scm.checks.mended import Mended, with_missing_edges
from causalvae._scm.checks.residuals import check_model
from causalvae._scm.checks.verdict import Verdict, judge
from causalvae._scm.lines import with_lines
from causalvae._scm.record import Fit
from causalvae._scm.summaries import Summaries, keep_resample, spreads_of, summarise
from causalvae._settings import DEFAULT_METHOD, Settings
from causalvae._threads import one_blas_thread

if TYPE_CHECKING:
    from causalvae._discovery.bootstrap import Bootstrap
    from causalvae._io.graphs.drawing import Drawing
    from causalvae._scm.checks.residuals import Checks


@one_blas_thread()
def run(
    data: Any,
    settings: Settings,
    monitor: Monitor | None = None,
    *,
    ablation: Mapping[str, Any] | None = None,
    with_summaries: bool = True,
    drawing: "Drawing | None" = None,
) -> Result:
    """`ablation` overrides the learner's own settings. Without `with_summaries`, there are no summaries or checks.

    A `drawing` is fitted and tested, in the place of a learned graph.
    """
    started, monitor = time.monotonic(), monitor or Monitor(settings.time_limit)
    sources = [(path, checksum(path)) for path in paths_in(data)]  # now, since a file may change during the run
    job = Job.of(data, settings, Learner.of(settings, ablation), drawing, monitor)
    stability = verdict = None
    with cluster_at(settings.scheduler) as client:  # opened first, so that a wrong address costs no learning
        job.method.load()  # importing is no part of a fit's time
        before = time.monotonic()
        job, fit = _learned(job, monitor)
        seconds = time.monotonic() - before
        fit = _with_domain_distances(job, fit, monitor)
        notes = [*job.notes, *fit.notes, *_caveats(fit, settings, monitor)]
        if settings.bootstrap:
            stability = _resampled(
                job, fit, monitor, client=client, started=started, fit_seconds=seconds, keep=with_summaries
            )
            notes += stability.notes
    if drawing:
        monitor.report("Testing the graph")
        assert isinstance(job.method, Given)
        judged = without_strays(job.method.without_noise(job.table, monitor)[0])[0]
        verdict = replace(judge(fit.graph, judged, job.constraints), arguments=drawing.arguments)
    table = job.table
    if table.timeline:
        table = with_lines(table, fit.graph, None if drawing else job.constraints.allowed)
        notes += time_notes(table, fit.graph)
    table, fit, summaries, checks = _described(job, table, fit, verdict, stability, monitor, with_summaries)
    return build_result(
        table,
        replace(fit, notes=tuple(notes)),
        options=settings.to_dict(),
        sources=sources,
        bootstrap=stability,
        summaries=summaries,
        checks=checks,
        verdict=verdict,
        dependent_rows=table.dependent_rows,
        by_design=set_by_design(job.as_read) if with_summaries else (),
        barred=job.barred,
    )


def _learned(job: Job, monitor: Monitor) -> tuple[Job, Fit]:
    """If series turn out to have no wide hidden cause, they are learned again: its past would mask their true lags."""
    fit = job.method.fit(job.table, job.constraints, monitor)
    factors = job.table.timeline.factors if job.table.timeline else None
    if not factors or has_wide_cause(fit.graph, len(factors.columns)) or monitor.should_stop():
        return job, fit
    job = job.without_common_factors()
    return job, job.method.fit(job.table, job.constraints, monitor)


def _with_domain_distances(job: Job, fit: Fit, monitor: Monitor) -> Fit:
    if not (job.table.domains and fit.model and job.method.settings.adaptors):
        return fit
    from causalvae._queries.distances import a_distances

    columns, whole = job.coded.in_columns(job.table, fit)
    assert whole.model
    return replace(fit, figures=fit.figures | a_distances(without_strays(columns)[0], whole.model, monitor))


def _resampled(job: Job, fit: Fit, monitor: Monitor, **how: Any) -> "Bootstrap":
    graph_is_final = monitor.stopped_by is None
    found = bootstrap(
        job.method.on_resamples(), job.table, job.constraints, job.settings, monitor, graph=fit.graph, **how
    )
    if graph_is_final and found.resamples < job.settings.bootstrap and monitor.should_stop():
        cut_short = f"{_why_stopped(monitor)} while resampling. The graph itself is complete."
        found = replace(found, notes=(cut_short, *found.notes))
    if isinstance(job.method, Given):  # effects keep to the graph that was given
        found = replace(found, kept=(keep_resample(fit),) * found.resamples)
    return found


def _described(
    job: Job,
    learned: Table,
    fit: Fit,
    verdict: Verdict | None,
    stability: "Bootstrap | None",
    monitor: Monitor,
    with_summaries: bool,
) -> "tuple[Table, Fit, Summaries | None, Checks | None]":
    """The table and the fit in the user's own columns, with what pages and later questions need of the rows."""
    table, whole = job.coded.in_columns(learned, fit)
    if not with_summaries:
        return table, whole, None, None
    if monitor.stopped_by and monitor.hurries(len(learned.nodes)):
        return table, whole, Summaries(spreads_of(table.as_written()), ()), None
    monitor.report("Checking the model")
    checks = check_model(learned, fit)
    summaries = summarise(table, whole, stability.kept if stability else ())
    if verdict and verdict.contradicted:
        fuller = Given(job.method.name, job.method.settings, with_missing_edges(fit.graph, verdict))
        mended = job.coded.in_columns(learned, fuller.fit(job.table, job.constraints, monitor))[1]
        summaries = replace(summaries, mended=Mended.of(table, mended))
    return table, whole, summaries, checks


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
        notes.append("Training did not end on one graph, so some edges may be chance. --bootstrap shows which hold.")
    if settings.mechanism == "linear":
        notes.append("--mechanism linear fits straight lines only. A curved effect may be missed, or add false edges.")
    return notes
