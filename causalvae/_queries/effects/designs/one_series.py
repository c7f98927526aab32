"""One series with a start date: it is compared with a forecast from its past and from series that did not change."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from causalvae._data.time.timeline import calendar, calendar_levels, calendar_terms
from causalvae._errors import InputError, counted, joined
from causalvae._queries.effects.designs.charts import chart, line
from causalvae._queries.effects.designs.fitting import ACCEPTED, design_estimator, measured, named_columns, outcome_name
from causalvae._queries.effects.designs.forecast import forecast, shift
from causalvae._queries.effects.designs.rollout import Rollout, without_gaps
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.identification import Findings, Identification
from causalvae._queries.effects.query import Query
from causalvae._queries.effects.roles import Roles
from causalvae._stats.bases import indicators
from causalvae._stats.groups import means_by
from causalvae._stats.ranks import standardised

LONG_PAST = 8  # periods, from which a forecast can judge its own error
_MOST_CONTROLS = 20  # those whose changes follow the outcome's most closely
_MOST_GAPS = 0.2  # of a control's periods, before the start or after it
# Standard errors. Once one other series has clearly moved, the cause is known to spread, and less will do for the rest.
_MOVED, _MAY_HAVE_MOVED = 2.7, 1.3


class Series(NamedTuple):
    name: str
    values: np.ndarray  # by period
    unmoved: bool  # it is known that the cause does not act on it


def identification(query: Query, rollout: Rollout) -> Identification:
    cause, outcome = query.estimand.source.name, query.estimand.target.name
    assumption = (
        f"It assumes that nothing else changed {outcome} when {cause} began, and that {cause} did not act on the "
        "series that foretell it."
    )
    estimator = design_estimator(partial(_fit, rollout), rollout.change)
    return Identification("interrupted series", assumption, estimator, accepts=(*ACCEPTED, "on", "horizon"))


def _series(rollout: Rollout, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The treated units' mean in each period. Each unit's earlier level is taken out, lest gaps move that mean."""
    means = rollout.means(values, weights)[np.isfinite(rollout.starts)].T
    levels = means_by(np.zeros(start := int(np.nanmin(rollout.starts)), int), means[:start])[0]
    one_group = np.zeros(len(levels), int)
    return means_by(one_group, (means - levels).T)[0] + means_by(one_group, levels)[0]


def _candidates(query: Query, rollout: Rollout, outcome: np.ndarray, weights: np.ndarray) -> Iterator[Series]:
    means = rollout.means(outcome, weights)
    for at in np.flatnonzero(np.isinf(rollout.starts)).tolist():
        yield Series(f"{rollout.clusters.name} {rollout.clusters.spelled(at)}", means[at], True)
    named, known, ends = named_columns(query), Roles.of(query).known, (query.estimand.cause, query.estimand.outcome)
    for at in range(len(query.record.columns)) if named is None else named:
        column, before = query.required_rows.columns[at], True if named is not None else known.get(query.nodes([at])[0])
        if before is False or at in ends or column.name in (rollout.periods.name, rollout.clusters.name):
            continue
        cells = measured(query, at)
        for values in indicators(cells, len(column.levels)).T[1:] if column.levels else [cells]:
            yield Series(column.name, _series(rollout, values, weights), bool(before))


def _calendar(query: Query, periods: np.ndarray, start: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Each period's step, and the seasons that come round twice before the start."""
    timeline, steps = query.record.timeline, query.required_rows.table.step_of_row
    if not (timeline and timeline.clock and steps is not None):
        return periods, {}
    steps, seasons = np.unique(steps)[periods], {}
    for term in calendar_terms(timeline.clock, int(np.ptp(steps[:start])))[1:]:
        values, levels = calendar(term, timeline.clock, steps), calendar_levels(term, timeline.clock)
        seasons[term] = indicators(values[:, 0], len(levels)) if levels else values
    return steps, seasons


def _controls(
    others: Iterable[Series], outcome: np.ndarray, steps: np.ndarray, start: int, seasons: dict[str, np.ndarray]
) -> tuple[list[Series], list[str]]:
    """Those to forecast from, in the periods that show the outcome; and the names of those that moved at the start."""
    periods = np.flatnonzero(~np.isnan(outcome))
    candidates = [
        own._replace(values=without_gaps(own.values)[periods])
        for own in others
        if max(part.mean() for part in np.split(np.isnan(own.values[periods]), [start])) <= _MOST_GAPS
    ]
    changes = standardised(np.diff(outcome[periods[:start]]))
    candidates.sort(key=lambda own: -abs(standardised(np.diff(own.values[:start])) @ changes))
    candidates = [own for own in candidates[:_MOST_CONTROLS] if np.ptp(own.values[:start])]
    shifts = [0.0 if own.unmoved else shift(own.values, steps, start, [*seasons.values()]) for own in candidates]
    limit = _MOVED if max(shifts, default=0) < _MOVED else _MAY_HAVE_MOVED
    controls = [own for own, size in zip(candidates, shifts, strict=True) if size < limit]
    moved = [own.name for own, size in zip(candidates, shifts, strict=True) if size >= limit]
    return controls, list(dict.fromkeys(moved))


def _fit(rollout: Rollout, query: Query, outcome: np.ndarray, weights: np.ndarray) -> Findings:
    whole = _series(rollout, outcome, weights)
    periods = np.flatnonzero(~np.isnan(whole))
    series, start = whole[periods], int(np.searchsorted(periods, np.nanmin(rollout.starts)))
    if start < LONG_PAST or start == len(periods):
        raise InputError(
            f"A forecast needs {query.estimand.target.name!r} in {LONG_PAST} periods before the start, and one after."
        )
    steps, seasons = _calendar(query, periods, start)
    controls, moved = _controls(_candidates(query, rollout, outcome, weights), whole, steps, start, seasons)
    inputs = np.reshape([own.values for own in controls], (len(controls), len(steps))).T
    found = forecast(series, steps, start, inputs, [*seasons.values()])
    names = list(dict.fromkeys(own.name for own in controls))
    x, first = rollout.periods.places[periods], rollout.periods.spelled(periods[start])
    lines = [line("treated", x, series, "seen"), line("comparison", x, found.expected, "forecast")]
    caption = "The series, beside its forecast: one step ahead before the start, and from the start on after it."
    notes = []
    if moved:
        notes.append(
            f"Not used for the forecast, since they seem to have moved too at the start: {joined(moved)}. If "
            f"{query.estimand.source.name} cannot have moved one of them, name it with --before."
        )
    sources = joined(["its own past", *names, *(f"the {list(seasons)[at]}" for at in found.seasons)])
    return Findings(
        Estimate.from_error(found.effect, found.error, found.freedom),
        "forecast",
        rows=int(np.count_nonzero(weights * rollout.used)),
        baseline=float(found.expected[start:].mean()),
        scope=f"over the {counted(len(periods) - start, 'period')} from {first}",
        checks={"forecast": f"from {sources}, fitted on {counted(start, 'period')}"},
        series={"charts": [chart(caption, rollout.periods.name, outcome_name(query), lines, x[start].item())]},
        notes=notes,
        methods=[
            f"The outcome was forecast from {sources}, by a regression with autoregressive noise fitted before the "
            "start, and averaged over trends and kinds of noise by their evidence."
        ],
        fields={"adjusted_for": names},
    )
