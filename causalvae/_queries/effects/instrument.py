"""Identification by an instrument: a column that moves the outcome only through the cause."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from causalvae._errors import InputError
from causalvae._queries.effects import estimation
from causalvae._queries.effects.adjustment import Adjustment
from causalvae._queries.effects.effect import WEAK_F, FirstStage
from causalvae._queries.effects.estimators.estimator import Estimator, Sample
from causalvae._queries.effects.estimators.instrumental import InstrumentalVariable
from causalvae._queries.effects.identification import Findings, Identification
from causalvae._queries.effects.query import Query


def identify(query: Query) -> Identification | None:
    if query.options.instrument is None:
        return None
    at = query.other_column("instrument", query.options.instrument)
    source, criteria = query.estimand.source, query.criteria
    name, outcome = query.required_rows.columns[at].name, query.estimand.target.name
    if len(source.levels) > 2:
        raise InputError(f"--instrument needs a numeric or yes/no cause, and {source.name!r} has more levels.")
    query.required_rows.check([at])
    if not np.nanstd(query.required_rows.cells[at][query.required_rows.used]):
        raise InputError(f"--instrument: {name} does not vary. Name another column.")
    adjustment, node = Adjustment.of(query), next(iter(query.nodes([at])), None)
    columns, rule = set(adjustment.chosen), "columns of our own choice"
    if query.options.adjust is None:
        beside = [own for own in criteria.beside_instrument(node) if adjustment.roles.known.get(own, True)]
        moved = [] if node is None else np.flatnonzero(criteria.moved_by(node)).tolist()
        columns = columns.difference(query.columns(moved)).union(query.columns(beside))
        rule = "the columns that come before the treatment and do not follow from the instrument"
    elif name in query.options.adjust:
        raise InputError(f"--adjust names {name!r}, which is part of the question. Leave it out.")
    assumption = (
        f"It assumes that {name} is as good as random, moves no row the other way, and acts on {outcome} only through "
        f"{source.name}."
    )
    notes = [] if node is None else list(_contradictions(query, node, query.nodes([*columns, *query.subject_levels])))
    accepts = "instrument", "adjust", "before", "after", "by", "weights", "horizon"
    return Identification("instrument", assumption, _estimate, sorted(columns - {at}), accepts, rule, notes=notes)


def _contradictions(query: Query, node: int, nodes: list[int]) -> Iterator[str]:
    name, cause, outcome = query.record.graph.names[node], query.estimand.source.name, query.estimand.target.name
    if not query.criteria.excludes(node, set(nodes) - {node}):
        yield (
            f"The graph contradicts the instrument: it links {name} with {outcome} other than through {cause}. Unless "
            f"that link is the trace of a hidden cause of {cause} and {outcome}, this is biased."
        )
    if query.record.graph.must_reach(query.criteria.cause, node):
        yield f"The graph contradicts the instrument: it has {cause} acting on {name}."


def _estimate(query: Query, identification: Identification) -> Findings:
    rows, estimand = query.required_rows, query.estimand
    at = query.other_column("instrument", query.options.instrument)
    column, lines = rows.columns[at], rows.lines(at)

    def make(_: Query, sample: Sample) -> Estimator:
        return InstrumentalVariable(sample, lines, estimand.step)

    within = rows.changes_within_subjects(estimand.cause) and rows.changes_within_subjects(at)
    fit = estimation.fit(query, identification.adjustment_set, make, within)
    assert isinstance(fit.estimator, InstrumentalVariable)
    findings = estimation.with_diagnostics(query, fit, (lines[-1], fit.estimator.instrument_residuals[-1]))
    (f, slope), notes = fit.estimator.first_stage(), []
    if f < WEAK_F:
        notes.append(
            f"{column.name} is a weak instrument: it barely moves {estimand.source.name} (F = {f:.1f}, under "
            f"{WEAK_F}). The estimate leans towards the confounded one, so read the interval."
        )
    if np.isinf(findings.total.interval(query.options.level)).any():
        notes.append("The interval has no ends: with this instrument, the rows rule out no effect, however large.")
    stage = FirstStage(column.name, f, slope if len(lines) == 1 else None, f < WEAK_F)
    method = f"The instrument was {column.name}, with a first-stage F of {f:,.1f} and Anderson and Rubin's interval."
    return replace(
        findings,
        scope=f"in the rows that {column.name} moves",
        fields=findings.fields | {"first_stage": stage},
        notes=[*notes, *findings.notes],
        methods=[method, *findings.methods],
    )
