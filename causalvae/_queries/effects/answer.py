"""From a user's question to an `Effect`: estimand, identification, estimator, and intervals that span the doubt."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from causalvae._errors import InputError, joined
from causalvae._queries.effects import graph_notes, strategies
from causalvae._queries.effects.designs import survival
from causalvae._queries.effects.effect import Effect, Reported, Undecided
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.estimators.estimator import NoOverlap
from causalvae._queries.effects.identification import Doubt, Findings, Identification
from causalvae._queries.effects.methods_text import methods
from causalvae._queries.effects.query import Estimand, Options, Query, flag
from causalvae._queries.effects.rows import READING, UserRows, files_unchanged, remembered_files
from causalvae._queries.interventions import beyond_the_data
from causalvae._scm.record import Record
from causalvae._stats.multiple import equality_test

_ALWAYS = ("from_", "to", "level")  # the options that every strategy honours
_WITHOUT_ROWS = (*_ALWAYS, "before", "after", "horizon")
_MOST_REFITS = 4  # of the alternative sets; the others are only shifted
_WORTH_NAMING = 0.25  # standard errors between the two estimates of an undecided column
_BENT = 0.1  # the share of the curve's variance that a straight line leaves
_CLEAR_BEND = 2.0  # times the squares that chance would leave about a line


def rows_for(record: Record, data: Any, kept: Any, reading: Mapping[str, Any], weights: str | None) -> UserRows | None:
    """`data` if it is given. Else the table that was learned from: as a live result `kept` it, or from its files."""
    for name in reading.keys() - set(READING):
        raise TypeError(f"got an unexpected keyword argument {name!r}")
    reading = {name: value for name, value in reading.items() if value is not None}
    if data is not None:
        return UserRows(record, data, reading, weights)
    if reading:
        raise InputError(f"{flag(next(iter(reading)))} says how to read --data. Add that, or drop it.")
    data = kept if kept is not None and files_unchanged(record) else remembered_files(record)
    return None if data is None else UserRows(record, data, {}, weights, remembered=True)


def answer(record: Record, cause: Any, outcome: Any, options: Options, rows: UserRows | None) -> Effect:
    if rows is None and (needing := [name for name in options.given() if name not in _WITHOUT_ROWS]):
        raise InputError(f"{flag(needing[0])} needs the rows, and {why_no_rows(record)}. Add --data with the table.")
    estimand = survival.risk_estimand(record, cause, outcome, options, rows)
    return answered(Query(record, estimand or Estimand.of(record, cause, outcome, options, rows), options, rows))


def answered(query: Query) -> Effect:
    query, domain_notes = _in_alike_domains(query)
    identification = strategies.identify(query)
    if unused := [name for name in query.options.given() if name not in (*_ALWAYS, *identification.honours)]:
        raise InputError(
            f"{flag(unused[0])} does not apply with the other options, or to an effect by {identification.strategy}."
        )
    findings = identification.estimator(query, identification)
    identification = replace(identification, undecided=_worth_naming(identification.undecided, findings.total))
    moved = (findings.total + Estimate.from_error(move, 0) for own in identification.undecided for move in own.moves)
    either_way = [Findings(total, findings.estimator) for total in moved]
    findings = replace(
        findings, rivals=[*findings.rivals, *_on_alternatives(query, identification, findings.total), *either_way]
    )
    effect = _effect(query, identification, findings)
    notes = [*(query.rows.notes if query.rows else ()), *identification.notes, *findings.notes]
    if identification.rule:  # the answer rests on the graph
        notes = [*_own_notes(query, findings), *notes, *graph_notes.on_paths(query, effect.paths), *domain_notes]
    return replace(effect, notes=list(dict.fromkeys(notes)), methods=methods(query, identification, findings, effect))


def fingerprint(record: Record) -> str:
    """What tells one result from another, also after saving."""
    edges = [(edge.source, edge.target, edge.lag, edge.oriented_by, edge.strength) for edge in record.edges]
    return hashlib.sha256(repr((record.nodes, record.rows, edges)).encode()).hexdigest()[:12]


def _in_alike_domains(query: Query) -> tuple[Query, list[str]]:
    """Without the domains where an experiment cut the paths, or an end is read differently."""
    record, rows = query.record, query.rows
    if rows is None or rows.domain is None:
        return query, []
    after = {record.graph.names[node] for node in np.flatnonzero(query.doors.on_the_way)}
    ends = {query.estimand.source.node, query.estimand.target.node}
    unlike = {domain for domain, node in record.intervened if node in after}
    unlike |= {s.domain for s in record.shifts if s.node in ends and s.kind == "reading" and not s.ambiguous}
    present = [record.domains[int(code)] for code in np.unique(rows.cells[rows.domain][rows.used])]
    kept = [domain for domain in present if domain not in unlike] or present
    notes = [f"This is the average effect over {joined(kept)}."]
    if left_out := [domain for domain in present if domain not in kept]:
        notes.append(
            f"Left out {joined(left_out)}, where an experiment cut the paths, or the cause or the outcome is read "
            "differently."
        )
    among = np.isin(rows.cells[rows.domain], [record.domains.index(domain) for domain in kept])
    return replace(query, rows=rows.among(among)), notes


def _worth_naming(doubts: Sequence[Doubt], total: Estimate) -> list[Doubt]:
    return [own for own in doubts if (np.ptp(own.moves, axis=0) > _WORTH_NAMING * total.error).any()]


def _on_alternatives(query: Query, identification: Identification, total: Estimate) -> Iterator[Findings]:
    brief = query.briefly()
    for place, alternative in enumerate(identification.alternatives):
        rough = [Findings(total + alternative.shift, "regression")] if alternative.shift else []
        if rough and (query.brief or place >= _MOST_REFITS):
            yield from rough
            continue
        try:
            yield identification.estimator(brief, replace(identification, adjustment_set=alternative.adjustment_set))
        except NoOverlap:
            yield from rough


def _effect(query: Query, identification: Identification, findings: Findings) -> Effect:
    estimand, options, record = query.estimand, query.options, query.record
    answers = [findings, *findings.rivals]

    def ends(estimates: Sequence[Estimate | None]) -> np.ndarray:
        return np.concatenate([own.interval(options.level) for own in estimates if own])

    def reported(estimates: Sequence[Estimate | None], rows: int, has_interval: bool = True) -> Reported:
        total = estimand.amount(estimates[0].value) if estimates[0] else None
        return Reported(total, estimand.span(ends(estimates)) if estimates[0] and has_interval else None, rows)

    own = reported([one.total for one in answers], findings.rows, findings.has_interval)
    total = own.total if findings.identified else None
    total_range = estimand.span(np.array([one.total.value for one in answers])) if findings.rivals else None
    paths = [] if findings.estimator == "graph" else graph_notes.paths(query)
    loose = graph_notes.at_any_lag(record.graph)
    steps = dict.fromkeys(step for path in paths for step in pairwise(path))
    adjusted = list(identification.adjustment_set)
    if query.rows and identification.strategy == "back door" and query.rows.changes_within_subjects(estimand.cause):
        adjusted += query.subject_levels
    fields: dict[str, Any] = {}
    if findings.curve and findings.identified and (paths or query.rows):
        fields |= _curve(query, findings, [one.curve for one in answers if one.curve])
    if findings.course:
        fields["course"] = [estimand.amount(value) for value in findings.course.value]
        fields["course_interval"] = list(map(estimand.span, ends([one.course for one in answers]).swapaxes(0, 1)))
    if record.timeline and record.timeline.clock and identification.rule:
        fields |= {"horizon": 0, "step": record.timeline.clock.step}
    if len(findings.subgroups) > 1 and len(estimand.target.levels) <= 2:
        groups = [(one.value[-1], one.error[-1], one.freedom) for one in findings.subgroups.values()]
        fields["subgroups_p"] = equality_test(*np.transpose(groups))
    from_, to = (None, None) if estimand.per_unit else estimand.labels
    treated = f"in the rows where {estimand.source.name} is {to}" if options.on == "treated" else ""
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
        adjusted_for=query.names(adjusted),
        paths=paths,
        open_steps=[[a, b] for a, b in steps if loose.loose[loose.position[a], loose.position[b]]],
        curve=[],
        notes=[],
        estimator=findings.estimator,
        instruments=[record.graph.names[node] for node in query.doors.instruments()] if paths else [],
        on=options.on,
        weights=options.weights,
        estimates={
            name: reported([other.total], other.rows, other.has_interval or name == "model")
            for name, other in findings.comparisons.items()
        },
        by=options.by,
        subgroups={
            name: reported([one.subgroups.get(name) for one in answers], rows)
            for name, rows in findings.subgroup_rows.items()
        },
        level=options.level,
        design=identification.strategy,
        assumption=identification.assumption,
        scope=treated or findings.scope,
        baseline=findings.baseline,
        undecided=[
            Undecided(one.column, one.p_before, *(estimand.amount(findings.total.value + move) for move in one.moves))
            for one in identification.undecided
        ],
        parts={name: reported([one.parts.get(name) for one in answers], findings.rows) for name in findings.parts},
        checks=findings.checks,
        series=findings.series,
        arguments=_arguments(options),
        result=fingerprint(record),
        labels={column.name: column.label for column in (estimand.source, estimand.target) if column.label},
        units={column.name: column.unit for column in (estimand.source, estimand.target) if column.unit},
    )
    return replace(effect, **fields | findings.fields)


def _curve(query: Query, findings: Findings, curves: list[Estimate]) -> dict[str, Any]:
    """The fields that follow from the mean outcome at each setting."""
    estimand, level = query.estimand, query.options.level
    values = np.concatenate([curves[0].value[None], *(own.interval(level) for own in curves)])
    values = values.clip(0, 1) if estimand.target.levels else values
    at = dict(zip(estimand.labels, values.swapaxes(0, 1), strict=True))
    fields: dict[str, Any] = {"curve": [(label, estimand.amount(own[0])) for label, own in at.items()]}
    if findings.has_interval and curves[0].error.any():
        fields["curve_interval"] = [estimand.span(own) for own in at.values()]
    if not estimand.per_unit:
        fields["baseline"] = estimand.amount(values[0, 0])
    if len(estimand.target.levels) == 2 and all((own.value[:, 1] > 0).all() for own in curves):
        logs = [own.mapped(lambda part: part[:, 1:]).log().weighted(estimand.contrast) for own in curves]
        ratios = np.exp(np.hstack([logs[0].value, *(own.interval(level)[:, 0] for own in logs)]).clip(-50, 50))
        fields["risk_ratio"] = float(ratios[0])
        if "curve_interval" in fields:
            fields["risk_ratio_interval"] = float(ratios.min()), float(ratios.max())
    return fields


def _own_notes(query: Query, findings: Findings) -> Iterator[str]:
    estimand = query.estimand
    if not findings.has_interval:
        yield (
            f"There is no interval, since {why_no_rows(query.record)}. Without the rows, confounders that interact "
            "can bias this estimate unseen. Add --data with the table."
        )
    if estimand.per_unit and findings.curve and _is_bent(estimand, findings.curve):
        yield "The response is not a straight line, so one slope misleads. Read the curve, or use --from and --to."
    if findings.estimator in ("regression", "model", "lines"):
        yield from filter(None, (beyond_the_data(x, estimand.source, query.record) for x in estimand.settings))


def _is_bent(estimand: Estimand, curve: Estimate) -> bool:
    centring = np.eye(len(curve.value)) - 1 / len(curve.value)
    off_line = curve.weighted(centring - np.outer(centring @ estimand.settings, estimand.contrast))
    bend, spread = (off_line.value**2).sum(), ((centring @ curve.value) ** 2).sum()
    return bool(
        bend > _BENT * spread > 1e-20 * (curve.value**2).sum() and bend > _CLEAR_BEND * (off_line.error**2).sum()
    )


def why_no_rows(record: Record) -> str:
    if record.inputs and not files_unchanged(record):
        return f"{joined(record.sources)} is gone or has changed since it was learned from"
    return "this result does not know where its table is"


def _arguments(options: Options) -> list[str]:
    """The flags that ask this again."""
    words = []
    for name, given in options.given().items():
        if name != "per_row":  # which names a file of its own
            values = (given or [""]) if isinstance(given, tuple) else [given]
            words += [word for value in values for word in (flag(name), str(value))]
    return words
