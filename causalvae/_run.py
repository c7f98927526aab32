"""One run, from the user's data to a result."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from causalvae._data.columns.names import hinted_nodes
from causalvae._data.columns.presence import seen_together
from causalvae._data.columns.strays import without_strays
from causalvae._data.constraints import gather, resolve, with_captions, with_randomised
from causalvae._data.load import as_modelled, load_table
from causalvae._data.read.checksum import checksum
from causalvae._data.read.combine import paths_in
from causalvae._data.table import Table
from causalvae._data.time.common_factors import has_wide_cause
from causalvae._data.time.unroll import time_notes, unroll
from causalvae._discovery.bootstrap import bootstrap, check_enough_rows, cluster_at
from causalvae._discovery.codes.step import learn_codes
from causalvae._discovery.given import Given
from causalvae._discovery.methods import Learner
from causalvae._errors import InputError, unknown_name
from causalvae._graph.graph import CausalGraph, Edge
from causalvae._graph.knowledge import Barred, Statements
from causalvae._io.view import view_of
from causalvae._io.wording import no_edges
from causalvae._monitor import Monitor
from causalvae._queries.effects.designs.recognition import set_by_design
from causalvae._result import Result
from causalvae._scm.checks.mended import Mended, with_missing_edges
from causalvae._scm.checks.residuals import check_model
from causalvae._scm.checks.verdict import CONTRADICTED, Verdict, judge
from causalvae._scm.lines import with_lines
from causalvae._scm.record import Fit, Record
from causalvae._scm.summaries import keep_resample, summarise
from causalvae._settings import DEFAULT_METHOD, Settings

if TYPE_CHECKING:
    from causalvae._discovery.bootstrap import Bootstrap
    from causalvae._io.graphs.drawing import Drawing
    from causalvae._scm.checks.residuals import Checks
    from causalvae._scm.summaries import Summaries

_QUICKLY_CHECKED = 1000  # nodes, whose checks take about a second; those of 3000 take nine
_DIGITS = 6  # far below any sampling error, and short enough to read


def run(
    data: Any,
    settings: Settings,
    monitor: Monitor | None = None,
    *,
    ablation: Mapping[str, Any] | None = None,
    explain: bool = True,
    drawing: "Drawing | None" = None,
) -> Result:
    """`ablation` overrides the learner's own settings. Without `explain`, there are no summaries or checks.

    A `drawing` is fitted and tested, in the place of a learned graph.
    """
    started = time.monotonic()
    monitor = monitor or Monitor(settings.time_limit)
    method = Learner.of(settings, ablation)
    statements = gather(replace(settings, require=drawing.lagged) if drawing and settings.time else settings)
    if drawing:
        _check_no_edges_are_known(settings)
    monitor.report("Reading")
    table = load_table(data, settings, drawing.observed(bool(settings.time)) if drawing else None, statements.names)
    _check_against_table(settings, table)
    as_read = table = with_captions(with_randomised(table, statements), statements)
    if table.timeline:
        sought = getattr(method.settings, "hidden_count", 0) != 0
        hidden = has_wide_cause(drawing.graph, len(table.nodes)) if drawing else sought
        table, constraints, notes = unroll(table, statements, settings.lags, hidden)
    else:
        constraints, notes = resolve(statements, table, table.formulas)
    table = as_modelled(table, settings)
    if drawing:
        method = Given(method.name, method.settings, drawing.on(table, constraints))
        _check_randomised(method.graph, table)
        notes += drawing.notes
    coded = learn_codes(table, method.settings, monitor)
    table = coded.table

    with cluster_at(settings.scheduler) as client:
        method.load()  # importing is no part of a fit's time
        before = time.monotonic()
        fit = method.fit(table, constraints, monitor)
        factors = table.timeline.factors if table.timeline else None
        if factors and not (has_wide_cause(fit.graph, len(factors.columns)) or monitor.should_stop()):
            table, constraints, notes = unroll(as_read, statements, settings.lags)  # their past would mask true lags
            table = as_modelled(table, settings)
            fit = method.fit(table, constraints, monitor)
        seconds = time.monotonic() - before
        if table.domains and fit.model and method.settings.adaptors:
            from causalvae._queries.distances import a_distances

            columns, whole = coded.in_columns(table, fit)
            fit = replace(fit, figures=fit.figures | a_distances(without_strays(columns)[0], whole.model, monitor))
        notes += [*fit.notes, *_caveats(fit, settings, monitor)]
        stability = None
        if settings.bootstrap:
            graph_is_final = monitor.stopped_by is None
            stability = bootstrap(
                method.on_resamples(),
                table,
                constraints,
                settings,
                monitor,
                graph=fit.graph,
                client=client,
                started=started,
                fit_seconds=seconds,
                keep=explain,
            )
            if graph_is_final and stability.resamples < settings.bootstrap and monitor.should_stop():
                notes.append(f"{_why_stopped(monitor)} while resampling. The graph itself is complete.")
            notes += stability.notes
            if drawing:  # effects keep to the graph that was given
                stability = replace(stability, kept=(keep_resample(fit),) * stability.resamples)
    verdict = mended = None
    if drawing:
        monitor.report("Testing the graph")
        verdict = replace(judge(fit.graph, without_strays(table)[0], constraints), arguments=drawing.arguments)
        notes += [CONTRADICTED] * verdict.contradicted
        if verdict.contradicted and explain:
            mended = Given(method.name, method.settings, with_missing_edges(fit.graph, verdict)).fit(
                table, constraints, monitor
            )

    if table.timeline:
        table = with_lines(table, fit.graph)
        notes += time_notes(table, fit.graph)
    if explain:
        monitor.report("Checking the model")
    checks = check_model(table, fit) if explain and _has_time_to_check(table, monitor) else None
    mended = mended and coded.in_columns(table, mended)[1]
    table, fit = coded.in_columns(table, fit)
    summaries = summarise(table, fit, stability.kept if stability else ()) if explain else None
    if summaries and mended:
        summaries = replace(summaries, mended=Mended.of(table, mended))
    return build_result(
        table,
        replace(fit, notes=tuple(notes)),
        options=settings.to_dict(),
        sources=tuple(paths_in(data)),
        bootstrap=stability,
        summaries=summaries,
        checks=checks,
        verdict=verdict,
        dependent_rows=table.dependent_rows,
        by_design=set_by_design(as_read) if explain else (),
        barred=constraints.barred(table.nodes) if statements != Statements() else (),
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


def _check_no_edges_are_known(settings: Settings) -> None:
    said = gather(settings)
    if said.tiers or said.forbidden or said.required or any(role.kind != "randomised" for role in said.roles):
        raise InputError(
            "fit takes its edges from the graph alone, so --knowledge may hold only labels, units and randomised."
        )


def _check_randomised(graph: CausalGraph, table: Table) -> None:
    chance = {column.node for column in table.columns if column.randomised}
    for edge in graph.edges:
        if edge.target in chance and edge.oriented_by != "none":
            raise InputError(
                f"--randomised says that {edge.target!r} has no cause, but the graph has {edge.source!r} -> "
                f"{edge.target!r}. Remove the edge, or drop the option."
            )


def _has_time_to_check(table: Table, monitor: Monitor) -> bool:
    return monitor.stopped_by is None or len(table.nodes) <= _QUICKLY_CHECKED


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


def build_result(
    table: Table,
    fit: Fit,
    *,
    options: dict[str, Any],
    sources: tuple[str, ...] = (),
    bootstrap: "Bootstrap | None" = None,
    summaries: "Summaries | None" = None,
    checks: "Checks | None" = None,
    verdict: "Verdict | None" = None,
    dependent_rows: str | None = None,
    barred: tuple[Barred, ...] = (),
    by_design: tuple[str, ...] = (),
) -> Result:
    """`options` is `Settings.to_dict()`. Its target narrows this result but is not saved, so a file is always whole."""
    shares = None if bootstrap is None or not bootstrap.resamples else np.round(bootstrap.shares, _DIGITS)
    columns = tuple(column for column in table.columns if not column.added)
    emptiness = () if fit.graph.edges or verdict else (no_edges(options.get("method", DEFAULT_METHOD), fit.training),)
    notes = (*filter(None, [dependent_rows]), *table.notes, *fit.notes, *emptiness)
    uses_names = options.get("name_hints") != "off" and any(edge.p_arrow for edge in fit.graph.edges)
    has_modalities = any(column.modality for column in table.columns)
    record = Record(
        columns=columns,
        added=table.columns[len(columns) :] + fit.added,
        reading_noise={name: round(float(share), _DIGITS) for name, share in fit.reading_noise.items()},
        timeline=table.timeline,
        rows=len(table.values),
        gaps=tuple(np.isnan(table.values[:, : len(columns)]).sum(axis=0).tolist()),
        graph=_for_reading(fit.graph, shares),
        training=fit.training,
        settings={
            option: value
            for option, value in options.items()
            if option != "target" and (option != "min_stability" or shares is not None)
        },
        sources=sources,
        inputs=tuple(map(os.path.abspath, sources)),
        checksums=tuple(map(checksum, sources)),
        notes=tuple(dict.fromkeys(notes)),
        dependent_rows=dependent_rows,
        domains=table.domains,
        domain_rows=() if table.domain_of_row is None else tuple(np.bincount(table.domain_of_row).tolist()),
        intervened=table.intervened,
        shifts=fit.shifts,
        seen_together=tuple(seen_together(table)) if has_modalities else (),
        figures=fit.figures,
        resamples=0 if bootstrap is None else bootstrap.resamples,
        shares=None if shares is None else shares[: len(table.nodes), : len(table.nodes)],
        resampled_hidden=bootstrap.hidden if bootstrap else (),
        model=fit.model,
        summaries=summaries,
        checks=checks,
        verdict=verdict,
        barred=barred,
        by_design=by_design,
        hinted=hinted_nodes(table) if uses_names else (),
    )
    return Result(view_of(record, target=options.get("target")))


def _for_reading(graph: CausalGraph, shares: np.ndarray | None) -> CausalGraph:
    """With each edge's stability, its figures rounded, and the strongest first."""

    def stability(edge: Edge) -> float | None:
        i, j = graph.position[edge.source], graph.position[edge.target]
        if shares is None or max(i, j) >= len(shares):
            return None
        return min(1.0, round(float(shares[i, j] + shares[j, i]), _DIGITS - 1))

    edges = (
        replace(
            edge,
            weight=None if edge.weight is None or np.isnan(edge.weight) else round(edge.weight, _DIGITS),
            strength=round(edge.strength, _DIGITS),
            stability=stability(edge),
        )
        for edge in graph.edges
    )
    return replace(graph, edges=tuple(sorted(edges, key=lambda edge: (-edge.strength, edge.source, edge.target))))
