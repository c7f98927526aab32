"""A time to an event as the outcome. The censoring is taken out of each row, and any other strategy then applies."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from causalvae._data.columns.survival import Pair, horizon, look_alike, named_as_pair, read_pair
from causalvae._data.table import Column
from causalvae._errors import InputError, counted, joined, listed
from causalvae._queries.effects import estimation
from causalvae._queries.effects.adjustment import Adjustment
from causalvae._queries.effects.designs.charts import Chart, chart, line
from causalvae._queries.effects.designs.fitting import covariates
from causalvae._queries.effects.effect import spelled
from causalvae._queries.effects.estimators.aipw import AIPW
from causalvae._queries.effects.identification import Findings, Identification
from causalvae._queries.effects.query import Estimand, Options, Query
from causalvae._queries.effects.rows import UserRows
from causalvae._queries.new_rows import missing_in
from causalvae._scm.record import Record
from causalvae._stats.regression import least_squares, with_constant
from causalvae._stats.survival import uncensored

Strategy = Callable[[Query], Identification]
_STILL_FOLLOWED = 0.1  # of each arm, at the default horizon
_FEWEST_FOLLOWED = 10  # rows of an arm at the horizon
_MOST_ENDINGS = 5  # values of a status
_MARKS = 40  # points on a curve


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Arrays run over the rows, with NaN in those that cannot be used."""

    pair: Pair  # with its level
    marks: np.ndarray  # the last is the horizon
    restricted: np.ndarray  # the time before the event, up to the horizon
    free: np.ndarray  # rows × marks: whether the event is still to come


def _pair(record: Record, cause: str, outcome: str, rows: UserRows | None) -> Pair | None:
    """The pair that the outcome is part of: one that --survival named, or two columns that look like one."""
    pairs = [read_pair(text) for text in record.settings.get("survival", ())]
    if not record.in_time:
        pairs += _alike_in_rows(record, rows, pairs) if rows else _alike_by_name(record, outcome)
    pairs = [own for own in pairs if cause not in (own.time, own.status)]
    pair = next((own for own in pairs if outcome in (own.time, own.status)), None)
    if pair is None and rows and not record.in_time:
        _refuse_several_endings(record, cause, outcome, rows)
    if pair and rows is None:
        raise InputError(
            f"{pair.time!r} is taken as a time to an event, with {pair.status!r} as its status. Allowing for the "
            "censoring needs the rows, so add --data with the table."
        )
    return pair


def _refuse_several_endings(record: Record, cause: str, outcome: str, rows: UserRows) -> None:
    """Where a status has more than two values, only the user knows which is the event."""
    if not any(column.name == outcome and not column.levels for column in record.columns):
        return
    for column, cells in zip(record.columns, rows.cells, strict=False):
        if column.name not in (cause, outcome) and named_as_pair(outcome, column.name):
            values = np.unique(cells[~np.isnan(cells)]).tolist()
            endings = column.levels or [spelled(value) for value in values]
            if 2 < len(endings) <= _MOST_ENDINGS:
                raise InputError(
                    f"{outcome!r} looks like a time to an event, and {column.name!r} has the values {listed(endings)}. "
                    f"Say which is the event, by learning again with --survival '{outcome}={column.name}=VALUE'. If no "
                    f"time was cut short, learn again with --ignore {column.name!r}."
                )


def _alike_in_rows(record: Record, rows: UserRows, declared: list[Pair]) -> list[Pair]:
    times = {pair.time for pair in declared}
    found = (look_alike(rows.table, at) for at, column in enumerate(record.columns) if column.name not in times)
    return list(filter(None, found))


def _alike_by_name(record: Record, outcome: str) -> list[Pair]:
    numbers, statuses = ([own.name for own in record.columns if len(own.levels) == count] for count in (0, 2))
    ends = product([outcome] if outcome in numbers else numbers, [outcome] if outcome in statuses else statuses)
    return [Pair(*names) for names in ends if named_as_pair(*names)]


def risk_estimand(record: Record, cause: Any, outcome: Any, options: Options, rows: UserRows | None) -> Estimand | None:
    """Where the outcome is a status: the chance of the event by the horizon. Its node is that of its time."""
    pair = _pair(record, str(cause), str(outcome), rows)
    if rows is None or pair is None or pair.status != str(outcome):
        return None
    levels = pair.events(rows.frame, missing_in(record))[0]
    target = Column(pair.status, "category", levels, block=pair.time)
    return replace(Estimand.of(record, cause, pair.time, options, rows), target=target)


def identify(query: Query, then: Strategy) -> Identification | None:
    """`then` identifies the effect on the outcome that has no censoring."""
    if (pair := _pair(query.record, query.estimand.source.name, query.estimand.target.node, query.rows)) is None:
        return None
    notes = []
    if pair.status in query.record.nodes:
        notes.append(
            f"{pair.time} was taken as a time to an event, with {pair.status} as its status. If not, learn again "
            f"with --ignore {pair.time if query.estimand.target.levels else pair.status}."
        )
        query = replace(query, options=replace(query.options, after=(*query.options.after, pair.status)))
    follow_up = _follow_up(query, pair, notes)
    inner = then(_with_outcome(query, follow_up.restricted))
    if inner.undecided:
        undecided = joined([own.column for own in inner.undecided])
        notes.append(f"It may matter whether {undecided} came before the cause. Say so with --before or --after.")
    return replace(
        inner,
        strategy="survival" if inner.strategy == "back door" else inner.strategy,
        assumption=f"{inner.assumption[:-1]}, and that those who left early were at no other risk than similar rows.",
        estimator=partial(_estimate, follow_up, inner),
        accepts=(*inner.accepts, "until"),
        # The saved moments are of another horizon, so their estimates cannot stand in for a fit on the rows.
        alternatives=[replace(own, shift=None) for own in inner.alternatives[:4]],
        undecided=(),
        notes=[*notes, *inner.notes],
    )


def _follow_up(query: Query, pair: Pair, notes: list[str]) -> FollowUp:
    rows, estimand = query.required_rows, query.estimand
    rows.check([estimand.cause, estimand.outcome])
    (others, level), event = pair.events(rows.frame, missing_in(query.record))
    if rows.frame[pair.status][~np.isnan(event)].nunique() > 2:
        notes.append(
            f"Rows where {pair.status} is {others} count as censored. If one of those is a competing event, this is "
            "the effect in a world without it, where the risk is higher than the one that is seen."
        )
    cause, time = rows.cells[estimand.cause], rows.cells[estimand.outcome]
    pair.check_times(time)
    seen = rows.used & ~np.isnan(time + event + cause)
    arms = {"the table": seen}
    if estimand.source.levels:
        arms = {
            f"the rows where {estimand.source.name} is {label}": seen & (cause == code)
            for label, code in zip(estimand.labels, estimand.settings, strict=True)
        }
    for name, own in arms.items():
        if own.sum() < 2:
            raise InputError(f"Too few of {name} show both {pair.time!r} and {pair.status!r}.")
    until = _horizon(query, time, event, arms, notes)
    rows.check(predictors := _predictors(query))
    inputs, marks = covariates(query, predictors, bends=True), np.linspace(0, until, _MARKS + 1)[1:]
    restricted, free = np.full(len(time), np.nan), np.full((len(time), _MARKS), np.nan)
    levels = [seen & (cause == code) for code in np.unique(cause[seen])] if estimand.source.levels else [seen]
    for own in levels:  # each arm has its own hazards
        restricted[own], free[own] = uncensored(time[own], event[own], inputs[own], until, marks)
    return FollowUp(replace(pair, level=level), marks, restricted, free)


def _predictors(query: Query) -> list[int]:
    """The columns on which leaving early may depend: all that any estimate may use."""
    options, adjustment = query.options, Adjustment.of(query)
    named = [options.instrument, options.cutoff and options.cutoff.rpartition("=")[0], *options.also, *options.through]
    columns = {query.estimand.cause, *adjustment.chosen}
    columns.update(query.required_rows.positions([*filter(None, named)], "--survival"))
    if options.adjust is None:
        columns.update(adjustment.columns(adjustment.candidates))
    return sorted(columns.difference(query.subject_levels))


def _horizon(query: Query, time: np.ndarray, event: np.ndarray, arms: dict[str, np.ndarray], notes: list[str]) -> float:
    until = query.options.until
    if until is None:
        shares = [np.clip(_FEWEST_FOLLOWED / own.sum(), _STILL_FOLLOWED, 0.5) for own in arms.values()]
        until = min(horizon(time[own], share) for own, share in zip(arms.values(), shares, strict=True))
    elif not isinstance(until, Real) or not 0 < until < np.inf:
        raise InputError(
            f"--until takes a time above 0, in the units of {query.estimand.target.node!r}, not {until!r}."
        )
    for name, own in arms.items():
        last, followed = time[own].max(), int((time[own] >= until).sum())
        if not followed and not event[own & (time == last)].all():
            raise InputError(
                f"--until {until:g} is past the end of follow-up, which in {name} is {last:g}. Ask for less."
            )
        if 0 < followed < _FEWEST_FOLLOWED:
            notes.append(
                f"Only {counted(followed, 'row')} of {name} reach {until:g}, so the interval may be too narrow."
            )
    if not (event[np.any([*arms.values()], axis=0) & (time < until)] == 1).any():
        raise InputError(f"No row has the event before {until:g}, so there is nothing to compare. Raise --until.")
    return float(until)


def _with_outcome(query: Query, cells: np.ndarray) -> Query:
    rows = copy(query.required_rows)
    rows.columns, rows.cells = list(rows.columns), list(rows.cells)
    rows.notes = []  # these cells are not meant to be like those that the result was learned from
    rows.cells[query.estimand.outcome] = cells
    return replace(query, rows=rows, estimand=replace(query.estimand, target=rows.columns[query.estimand.outcome]))


def _with_both_levels(query: Query, findings: Findings) -> Findings:
    """Findings on the risk as a number, in the form of a yes/no outcome's."""
    curve, baseline = findings.curve, findings.baseline
    if curve:
        curve = curve.mapped(lambda part: np.concatenate([-part, part], axis=1))
        curve = replace(curve, value=curve.value + np.array([1, 0]))
    if isinstance(baseline, float):
        baseline = query.estimand.amount(np.array([1 - baseline, baseline]))
    rivals = [_with_both_levels(query, own) for own in findings.rivals]
    return replace(findings, curve=curve, baseline=baseline, rivals=rivals)


def _estimate(follow_up: FollowUp, inner: Identification, query: Query, identification: Identification) -> Findings:
    pair, until = follow_up.pair, follow_up.marks[-1]
    inner = replace(inner, adjustment_set=identification.adjustment_set)
    outcomes = {"time": follow_up.restricted, "risk": 1 - follow_up.free[:, -1]}
    asked, other = ("time", "risk") if query.estimand.target.name == pair.time else ("risk", "time")
    findings = inner.estimator(_with_outcome(query, outcomes[asked]), inner)
    if asked == "risk":
        findings = _with_both_levels(query, findings)
    if query.brief:
        return findings
    brief = replace(query.briefly(), options=replace(query.options, by=None))
    beside = inner.estimator(_with_outcome(brief, outcomes[other]), inner)
    words = {"time": "the time before the event up to", "risk": f"the chance that {pair.status} is {pair.level} by"}
    scope = f"by {pair.time} = {until:g}" if asked == "risk" else f"counting {words['time']} {until:g}"
    low, high = beside.total.interval(query.options.level)[:, 0]
    text = f"{words[other]} {until:g} changes by {beside.total.value[0]:+.3g} ({low:+.3g} to {high:+.3g})"
    if beside.curve and not query.estimand.per_unit:
        text += f", from {beside.curve.value[0, 0]:.4g}"
    # The saved moments are of another horizon, so only --through gives a direct effect.
    direct: dict[str, Any] = {"direct": None, "direct_range": None} if query.is_mediated else {}
    if "direct" in findings.parts:
        direct = {"direct": query.estimand.amount(findings.parts["direct"].value)}
    charts = _curves(_with_outcome(brief, outcomes["risk"]), follow_up, inner)
    return replace(
        findings,
        scope=", ".join(filter(None, [scope, findings.scope])),
        comparisons={name: own for name, own in findings.comparisons.items() if name != "model"},
        checks={other: text, **findings.checks},
        series={**findings.series, "charts": [*charts, *findings.series.get("charts", ())]},
        methods=[
            f"The event was {pair.status} = {pair.level}. Censoring was allowed for by Cox models of the event and of "
            "censoring, doubly robustly (Rubin and van der Laan 2007).",
            *findings.methods,
        ],
        fields=findings.fields | direct,
    )


def _curves(query: Query, follow_up: FollowUp, inner: Identification) -> Iterator[Chart]:
    """Each arm's chance of being free of the event, weighted as in the estimate and corrected by a regression."""
    estimand = query.estimand
    if inner.strategy != "back door" or not estimand.source.levels:
        return
    estimator = estimation.fit(query, inner.adjustment_set).estimator
    if not isinstance(estimator, AIPW):
        return
    design, free = with_constant(estimator.sample.inputs.T), np.nan_to_num(follow_up.free)
    typical = np.average(design, axis=0, weights=estimator.sample.weights * estimator.target * estimator.kept)
    lines = []
    for role, label, weights in zip(("comparison", "treated"), estimand.labels, estimator.balancing, strict=True):
        fit = least_squares(design, free, weights / weights.mean(), np.append(0, np.ones(design.shape[1] - 1)))
        curve = np.minimum.accumulate(np.append(1, typical @ fit.coefficients)).clip(0)
        lines.append(line(role, np.append(0, follow_up.marks), curve, f"{estimand.source.name} = {spelled(label)}"))
    caption = "The chance of being still free of the event under each value, adjusted as the estimate is."
    yield chart(caption, follow_up.pair.time, "free of the event", lines, None)
