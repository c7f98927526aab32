"""From a user's question to an `Effect`: estimand, identification, estimator, and intervals that span the doubt."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalvae._errors import InputError, joined
from causalvae._queries.effects import graph_notes, strategies
from causalvae._queries.effects.clusters import with_clusters
from causalvae._queries.effects.designs import survival
from causalvae._queries.effects.effect import Effect
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.estimators.estimator import NoOverlap
from causalvae._queries.effects.identification import Doubt, Findings, Identification
from causalvae._queries.effects.methods_text import methods
from causalvae._queries.effects.query import Estimand, Options, Query, flag
from causalvae._queries.effects.reporting import to_effect
from causalvae._queries.effects.rows import UserRows, why_no_rows
from causalvae._queries.interventions import beyond_the_data
from causalvae._scm.record import Record
from causalvae._threads import one_blas_thread

_ALWAYS = ("from_", "to", "level")  # the options that every strategy accepts
_WITHOUT_ROWS = (*_ALWAYS, "before", "after", "horizon")
_MOST_REFITS = 4  # of the alternative sets; the others are only shifted
_WORTH_NAMING = 0.25  # standard errors between the two estimates of an undecided column
# The shift of a reading, in standard deviations, that costs a domain its rows; and the same where it may be real.
_OTHER_READING, _OTHER_UNITS = 0.2, 3.0
_BENT = 0.1  # the share of the curve's variance that a straight line leaves
_CLEAR_BEND = 2.0  # times the squares that chance would leave about a line


def query_for(record: Record, cause: Any, outcome: Any, options: Options, rows: UserRows | None) -> Query:
    if rows is None and (needing := [name for name in options.given() if name not in _WITHOUT_ROWS]):
        raise InputError(f"{flag(needing[0])} needs the rows, and {why_no_rows(record)}. Add --data with the table.")
    estimand = survival.risk_estimand(record, cause, outcome, options, rows)
    return Query(record, estimand or Estimand.of(record, cause, outcome, options, rows), options, rows)


@one_blas_thread()
def answer(query: Query) -> Effect:
    query, domain_notes = _in_alike_domains(query)
    query, cluster_notes = with_clusters(query)
    identification = strategies.identify(query)
    if unused := [name for name in query.options.given() if name not in (*_ALWAYS, *identification.accepts)]:
        raise InputError(
            f"{flag(unused[0])} does not apply with the other options, or to an effect by {identification.strategy}."
        )
    findings = identification.estimator(query, identification)
    # Doubt about the graph: every interval is to span what the other plausible adjustment sets give.
    identification = replace(identification, undecided=_worth_naming(identification.undecided, findings.total))
    findings = replace(findings, rivals=[*findings.rivals, *_rivals(query, identification, findings)])
    effect = to_effect(query, identification, findings)
    notes = [*(query.rows.notes if query.rows else ()), *identification.notes, *findings.notes]
    if identification.rule and identification.strategy != "model":  # the estimate is from the rows' units
        notes = [*cluster_notes, *notes]
    if identification.rule:  # the answer rests on the graph
        notes = [*_own_notes(query, findings), *notes, *graph_notes.on_paths(query), *domain_notes]
    return replace(effect, notes=list(dict.fromkeys(notes)), methods=methods(query, identification, findings, effect))


def _in_alike_domains(query: Query) -> tuple[Query, list[str]]:
    """Without the domains where an experiment cut the paths, or an end is read differently or not at all."""
    record, rows = query.record, query.rows
    if rows is None or rows.domain is None:
        return query, []
    estimand, of_row = query.estimand, rows.cells[rows.domain]
    after = {record.graph.names[node] for node in np.flatnonzero(query.criteria.causal_nodes)}
    ends = (estimand.source.node, estimand.target.node)
    reasons = {domain: f"an experiment set {node}" for domain, node in record.intervened if node in after}
    for shift in record.shifts:
        least = _OTHER_UNITS if shift.ambiguous else _OTHER_READING
        if shift.node in ends and shift.kind == "reading" and shift.size > least:
            reasons[shift.domain] = f"{shift.node} seems to be read differently than in {record.domains[0]}"
    present = {record.domains[int(code)]: rows.used & (of_row == code) for code in np.unique(of_row[rows.used])}
    for domain, own in present.items():
        for at in (estimand.cause, estimand.outcome):
            if np.isnan(rows.cells[at][own]).all():
                reasons[domain] = f"{rows.columns[at].name} is absent"
    kept = [domain for domain in present if domain not in reasons] or list(present)
    notes = [f"This is the average effect over {joined(kept)}."]
    if not (left_out := [domain for domain in present if domain not in kept]):
        return query, notes
    for reason in dict.fromkeys(reasons[domain] for domain in left_out):
        notes.append(f"Left out {joined([own for own in left_out if reasons[own] == reason])}, where {reason}.")
    rows = rows.among(np.any([present[domain] for domain in kept], axis=0))
    return replace(query, rows=rows, estimand=estimand.among(record, rows)), notes


def _worth_naming(doubts: Sequence[Doubt], total: Estimate) -> list[Doubt]:
    return [own for own in doubts if (np.ptp(own.moves, axis=0) > _WORTH_NAMING * total.error).any()]


def _rivals(query: Query, identification: Identification, findings: Findings) -> Iterator[Findings]:
    """The answer with each alternative adjustment set, and with each undecided column on either side of the cause."""
    brief = query.briefly()
    for place, alternative in enumerate(identification.alternatives):
        shifted = [Findings(findings.total + alternative.shift, "regression")] if alternative.shift else []
        if shifted and place >= _MOST_REFITS:
            yield from shifted
            continue
        try:
            yield identification.estimator(brief, replace(identification, adjustment_set=alternative.adjustment_set))
        except NoOverlap:
            yield from shifted
    for doubt in identification.undecided:
        yield from (Findings(findings.total + Estimate.from_error(move, 0), findings.estimator) for move in doubt.moves)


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
