"""Difference in differences: the treated units' change, less that of the units not yet treated."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from causalvae._errors import InputError, counted, joined
from causalvae._queries.effects.designs.charts import Chart, chart, line
from causalvae._queries.effects.designs.fitting import (
    ACCEPTED,
    covariates,
    design_estimator,
    named_columns,
    outcome_name,
)
from causalvae._queries.effects.designs.imputation import EventStudy, Panel, event_study
from causalvae._queries.effects.designs.rollout import MANY_CLUSTERS, Grouping, Rollout
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.identification import Findings, Identification
from causalvae._queries.effects.query import Query
from causalvae._queries.effects.roles import Roles
from causalvae._stats.groups import centred, means_by

_DRIFTING = 0.05  # a p-value


def identification(query: Query, rollout: Rollout) -> Identification:
    cause, outcome = query.estimand.source.name, query.estimand.target.name
    assumption = f"It assumes that without {cause}, {outcome} would have moved alike in the treated and the untreated."
    if not rollout.in_time:
        assumption = (
            f"It assumes that without {cause}, the gap in {outcome} by {rollout.units.name} would be the same at both "
            f"values of {rollout.periods.name}."
        )
    adjusted, undecided = _covariates(query, rollout)
    estimator = design_estimator(partial(_fit, rollout, adjusted, undecided), rollout.change)
    return Identification("difference in differences", assumption, estimator, adjusted, (*ACCEPTED, "on", "horizon"))


def without_clusters(query: Query, rollout: Rollout) -> Identification:
    """For too few groups to show their own noise, each of many rows."""
    count = len(rollout.used)
    many_units = len(rollout.units.labels) >= MANY_CLUSTERS and rollout.units is not rollout.clusters
    finer = rollout.units if many_units else Grouping("", np.arange(count), range(count))
    note = (
        f"There are too few values of {rollout.clusters.name} to show how much a whole group moves by chance. The "
        "interval counts only the noise of the rows within them."
    )
    return replace(identification(query, replace(rollout, clusters=finer)), notes=[note])


def _covariates(query: Query, rollout: Rollout) -> tuple[list[int], list[int]]:
    """Of the columns that change within units: those known to come before the cause, and its causes in the graph."""
    if (named := named_columns(query)) is not None:
        return named, []
    roles, used = Roles.of(query), rollout.used
    linked = query.record.graph.dag[:, query.criteria.cause]
    known, guessed = list[int](), list[int]()
    for node, name in enumerate(query.record.nodes):
        if name in (rollout.units.name, rollout.periods.name) or not roles.known.get(node, linked[node]):
            continue
        columns = query.columns([node])
        values = covariates(query, columns)[used]
        within = (centred(values, own.codes[used]).std(axis=0) for own in (rollout.units, rollout.periods))
        if (np.minimum(*within) > 1e-6 * values.std(axis=0)).any():
            (known if node in roles.known else guessed).extend(columns)
    return known, guessed


def _fit(
    rollout: Rollout, adjusted: list[int], undecided: list[int], query: Query, outcome: np.ndarray, weights: np.ndarray
) -> Findings:
    """If the test of earlier trends fails, the interval also spans the estimate with that drift carried on."""
    used = rollout.used & (weights > 0)
    panel = Panel(
        rollout.units.codes[used], rollout.periods.codes[used], rollout.start[used], outcome[used], weights[used]
    )

    def study(columns: Sequence[int]) -> EventStudy:
        found = used.any() and event_study(panel, covariates(query, columns)[used], rollout.clusters.codes[used])
        if not found:
            raise InputError(
                "No treated row has an earlier row of its own and untreated ones beside it to compare with."
            )
        return found

    found = study(adjusted)
    rivals, notes = [], list(_left_out(rollout, panel, found))
    if found.earlier_p is not None and found.earlier_p < _DRIFTING and found.trend_carried_on:
        rivals.append(found.trend_carried_on)
        notes.append(
            "The treated and the untreated did not move alike before the start, which speaks against the assumption. "
            "The interval is widened to allow for their earlier drift going on."
        )
    if undecided and abs((other := study([*adjusted, *undecided]).total).value - found.total.value) > found.total.error:
        rivals.append(other)
        notes.append(
            f"It matters whether {joined(query.names(undecided))} came before {query.estimand.source.name} or after, "
            "and the interval spans both. Say which with --before or --after."
        )
    clustered = f", clustered by {rollout.clusters.name}" if rollout.clusters.name else ""
    return Findings(
        Estimate.from_error(*found.total),
        "imputation",
        rows=len(panel.outcome),
        baseline=found.baseline,
        scope=f"in the {counted(found.rows, 'treated row')}",
        rivals=[Findings(Estimate.from_error(*figure), "imputation") for figure in rivals],
        checks={"layout": _layout(rollout), "earlier trends": _earlier_trends(found)},
        series={"charts": list(_charts(query, rollout, panel, found))},
        notes=notes,
        methods=[
            f"Levels of {rollout.units.name} and of {rollout.periods.name} were fitted on the untreated rows, and each "
            "treated row was compared with its fitted value (Borusyak, Jaravel and Spiess 2024).",
            f"Standard errors are robust{clustered}.",
        ],
        fields={"adjusted_for": [rollout.units.name, rollout.periods.name, *query.names(adjusted)]},
    )


def _left_out(rollout: Rollout, panel: Panel, found: EventStudy) -> Iterator[str]:
    if lost := int(panel.treated.sum()) - found.rows:
        yield (
            f"Left out {counted(lost, 'treated row')} with nothing to compare: their {rollout.units.name} is never "
            "seen untreated, or too few others are still untreated then."
        )


def _layout(rollout: Rollout) -> str:
    treated, starts = (np.unique(own[rollout.treated]) for own in (rollout.units.codes, rollout.start))
    first, last = (rollout.periods.spelled(int(start)) for start in starts[[0, -1]])
    when = first if len(starts) == 1 else f"{first} to {last}"
    count = len(np.unique(rollout.units.codes[rollout.used]))
    who = f"{len(treated):,} of the {count:,} values of {rollout.units.name} start"
    if len(treated) == 1:
        who = f"{rollout.units.name} = {rollout.units.spelled(treated[0])} starts"
    return f"{who} at {rollout.periods.name} = {when}"


def _earlier_trends(found: EventStudy) -> str:
    if found.earlier_slope is None:
        return "cannot be tested, as there is only one period before the start"
    slope = found.earlier_slope.value
    return f"the gap moved by {slope:+.2g} a period; test that it was steady: p = {found.earlier_p:.2g}"


def _charts(query: Query, rollout: Rollout, panel: Panel, found: EventStudy) -> Iterator[Chart]:
    name = outcome_name(query)
    if len(found.by_time) > 1:
        times, figures = np.array(list(found.by_time)), list(found.by_time.values())
        values = np.array([own.value for own in figures])
        ends = np.hstack([Estimate.from_error(*own).interval(query.options.level) for own in figures])
        sides = (("comparison", times < 0, "before: should be 0"), ("treated", times >= 0, "the effect"))
        lines = [
            line(role, times[own], values[own], label, points=True, interval=ends[:, own])
            for role, own, label in sides
            if own.any()
        ]
        caption = "Event study: the gap between the treated and what the untreated foretell, with intervals."
        yield chart(caption, "periods since the start", f"gap in {name}", lines, -0.5, gaps=True)
    ever, places, lines = np.isfinite(panel.start), rollout.periods.places, []
    for role, own, label in (("treated", ever, "ever treated"), ("comparison", ~ever, "never treated")):
        if own.any():
            periods, codes = np.unique(panel.period[own], return_inverse=True)
            lines.append(line(role, places[periods], means_by(codes, panel.outcome[own], panel.weights[own]), label))
    first = places[int(panel.start.min())].item() if len(places) > 2 else None
    yield chart("The mean outcome of each group in each period.", rollout.periods.name, name, lines, first)
