"""From an estimator's findings to the plain figures of an `Effect`. Every interval spans the findings' rivals."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from causalvae._queries.effects.effect import Effect, Reported, Undecided
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.graph_criteria import at_any_lag
from causalvae._queries.effects.identification import Findings, Identification
from causalvae._queries.effects.query import Query, flag
from causalvae._scm.record import Record
from causalvae._stats.multiple import equality_test

Fields = dict[str, Any]  # of `Effect`


def to_effect(query: Query, identification: Identification, findings: Findings) -> Effect:
    """All but the notes and the methods."""
    estimand, options, ends = query.estimand, query.options, (query.estimand.source, query.estimand.target)
    totals = [one.total for one in findings.with_rivals]
    own = _reported(query, totals, findings.rows, findings.has_interval)
    total = own.total if findings.identified else None
    total_range = estimand.span(np.array([one.value for one in totals])) if findings.rivals else None
    from_, to = (None, None) if estimand.per_unit else estimand.labels
    effect = Effect(
        cause=estimand.source.name,
        outcome=estimand.target.name,
        from_=from_,
        to=to,
        total=total,
        direct=total,  # unless the estimator has looked at mediators
        total_range=total_range,
        direct_range=total_range,
        total_interval=own.interval,
        adjusted_for=_adjusted_for(query, identification),
        paths=[],
        open_steps=[],
        curve=[],
        notes=[],
        estimator=findings.estimator,
        on=options.on,
        weights=options.weights,
        by=options.by,
        level=options.level,
        design=identification.strategy,
        assumption=identification.assumption,
        scope=f"in the rows where {estimand.source.name} is {to}" if options.on == "treated" else findings.scope,
        baseline=findings.baseline,
        undecided=[
            Undecided(one.column, one.p_before, *(estimand.amount(findings.total.value + move) for move in one.moves))
            for one in identification.undecided
        ],
        checks=findings.checks,
        series=findings.series,
        arguments=_arguments(query),
        result=fingerprint(query.record),
        labels={column.name: column.label for column in ends if column.label},
        units={column.name: column.unit for column in ends if column.unit},
    )
    fields = _paths(query, identification) | _curve(query, findings) | _course(query, identification, findings)
    return replace(effect, **fields | _breakdown(query, findings) | findings.fields)


def fingerprint(record: Record) -> str:
    """What tells one result from another, also after saving."""
    edges = [(edge.source, edge.target, edge.lag, edge.oriented_by, edge.strength) for edge in record.edges]
    return hashlib.sha256(repr((record.nodes, record.rows, edges)).encode()).hexdigest()[:12]


def _interval_ends(query: Query, estimates: Sequence[Estimate | None]) -> np.ndarray:
    return np.concatenate([own.interval(query.options.level) for own in estimates if own])


def _reported(query: Query, estimates: Sequence[Estimate | None], rows: int, has_interval: bool = True) -> Reported:
    """The first estimate, with an interval that spans those of all."""
    if estimates[0] is None:
        return Reported(None, None, rows)
    interval = query.estimand.span(_interval_ends(query, estimates)) if has_interval else None
    return Reported(query.estimand.amount(estimates[0].value), interval, rows)


def _adjusted_for(query: Query, identification: Identification) -> list[str]:
    columns = list(identification.adjustment_set)
    if (
        query.rows
        and identification.strategy == "back door"
        and query.rows.changes_within_subjects(query.estimand.cause)
    ):
        columns += query.subject_levels
    return query.names(columns)


def _paths(query: Query, identification: Identification) -> Fields:
    if not (identification.rule and query.paths):  # a design does not rest on the graph
        return {}
    graph = at_any_lag(query.record.graph)
    steps = dict.fromkeys(step for path in query.paths for step in pairwise(path))
    return {
        "paths": query.paths,
        "open_steps": [[a, b] for a, b in steps if graph.loose[graph.position[a], graph.position[b]]],
        "instruments": [graph.names[node] for node in query.criteria.instruments()],
    }


def _curve(query: Query, findings: Findings) -> Fields:
    """What follows from the mean outcome at each setting."""
    if not (findings.curve and findings.identified and (query.paths or query.rows)):
        return {}
    estimand, curves = query.estimand, [one.curve for one in findings.with_rivals if one.curve]
    values = np.concatenate([curves[0].value[None], _interval_ends(query, curves)])
    values = values.clip(0, 1) if estimand.target.levels else values
    at = dict(zip(estimand.labels, values.swapaxes(0, 1), strict=True))
    fields: Fields = {"curve": [(label, estimand.amount(own[0])) for label, own in at.items()]}
    if findings.has_interval and curves[0].error.any():
        fields["curve_interval"] = [estimand.span(own) for own in at.values()]
    if not estimand.per_unit:
        fields["baseline"] = estimand.amount(values[0, 0])
    if len(estimand.target.levels) == 2 and all((own.value[:, 1] > 0).all() for own in curves):
        logs = [own.mapped(lambda part: part[:, 1:]).log().weighted(estimand.contrast) for own in curves]
        ratios = np.exp(np.hstack([logs[0].value, _interval_ends(query, logs)[:, 0]]).clip(-50, 50))
        fields["risk_ratio"] = float(ratios[0])
        if "curve_interval" in fields:
            fields["risk_ratio_interval"] = float(ratios.min()), float(ratios.max())
    return fields


def _course(query: Query, identification: Identification, findings: Findings) -> Fields:
    timeline, fields = query.record.timeline, Fields()
    if timeline and timeline.clock and identification.rule:
        fields |= {"horizon": 0, "step": timeline.clock.step}
    if findings.course:
        ends = _interval_ends(query, [one.course for one in findings.with_rivals])
        fields["course"] = list(map(query.estimand.amount, findings.course.value))
        fields["course_interval"] = list(map(query.estimand.span, ends.swapaxes(0, 1)))
    return fields


def _breakdown(query: Query, findings: Findings) -> Fields:
    """The estimates beside the total: those to compare it with, its subgroups and its parts."""
    answers = findings.with_rivals
    fields: Fields = {
        "estimates": {
            name: _reported(query, [other.total], other.rows, other.has_interval or name == "model")
            for name, other in findings.comparisons.items()
        },
        "subgroups": {
            name: _reported(query, [one.subgroups.get(name) for one in answers], rows)
            for name, rows in findings.subgroup_rows.items()
        },
        "parts": {
            name: _reported(query, [one.parts.get(name) for one in answers], findings.rows) for name in findings.parts
        },
    }
    if len(findings.subgroups) > 1 and len(query.estimand.target.levels) <= 2:
        groups = [(one.value[-1], one.error[-1], one.freedom) for one in findings.subgroups.values()]
        fields["subgroups_p"] = equality_test(*np.transpose(groups))
    return fields


def _arguments(query: Query) -> list[str]:
    """The flags that ask this again."""
    words = []
    for name, given in (query.options.given() | (query.rows.options if query.rows else {})).items():
        if name != "per_row":  # which names a file of its own
            values = (given or [""]) if isinstance(given, tuple) else [given]
            words += [word for value in values for word in (flag(name), str(value))]
    return words
