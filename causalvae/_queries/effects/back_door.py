"""Identification by adjustment: rows that are alike in what came before the cause are compared."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from causalvae._errors import InputError, joined
from causalvae._graph.dags import steps_to
from causalvae._queries.effects import diagnostics, estimation, graph_notes
from causalvae._queries.effects.adjustment import Adjustment
from causalvae._queries.effects.effect import signed
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.identification import Findings, Identification, direct_fields
from causalvae._queries.effects.per_row import with_effect_of_each_row
from causalvae._queries.effects.query import Query, is_barred

_ACCEPTED = ("before", "after", "adjust", "on", "by", "weights", "per_row", "horizon")
_FEW_ROWS = 0.2  # of all


def ruled_out(query: Query) -> Identification | None:
    """Only the user can rule an effect out. A learned arrow never does."""
    record, criteria, options = query.record, query.criteria, query.options
    if record.in_time or options.adjust is not None:
        return None
    cause, outcome = query.estimand.source.node, query.estimand.target.node
    if record.graph_is_given:
        barred = bool(np.isinf(steps_to(criteria.outcome, record.graph.possible)[criteria.cause]))
    else:
        barred = is_barred(record, cause, outcome)
    if not barred:
        return None
    note = (
        f"There is no path from {cause} to {outcome}: what you gave as known rules out every one. So the effect is "
        "zero by that assumption, and is no finding from the rows. To estimate it all the same, use --adjust."
    )
    zero = Findings(Estimate.from_error(np.zeros(len(query.estimand.target.levels) or 1), 0), "graph")
    assumption = f"It assumes that you are right that {cause} cannot act on {outcome}."
    notes = [note, *graph_notes.on_missing_edges(query, None)]
    return Identification(
        "knowledge", assumption, lambda *_: zero, accepts=("before", "after", "on", "weights"), notes=notes
    )


def identify(query: Query) -> Identification:
    if query.options.horizon:
        raise InputError("On the rows the effect is that within one step. Drop --horizon, or the options for the rows.")
    adjustment, cause, outcome = Adjustment.of(query), query.estimand.source.name, query.estimand.target.name
    _check_subgroups(adjustment)
    assumption = f"It assumes that no common cause of {cause} and {outcome} is missing from the table."
    if query.estimand.source.randomised:
        assumption = f"It assumes that {cause} was assigned by chance."
    return Identification(
        "back door",
        assumption,
        partial(_estimate, adjustment),
        adjustment.chosen,
        _ACCEPTED,
        _rule(query),
        adjustment.alternatives,
        adjustment.undecided,
        [*graph_notes.on_adjustment(query, adjustment.chosen), *graph_notes.on_missing_edges(query, adjustment)],
    )


def _rule(query: Query) -> str:
    if query.options.adjust is not None:
        return "columns of our own choice"
    if query.record.graph_is_given:
        return "the graph's causes of the treatment and of the outcome that do not descend from the treatment"
    return "the columns that were known, or found likely, to come before the treatment"


def _check_subgroups(adjustment: Adjustment) -> None:
    query, by = adjustment.query, adjustment.query.options.by
    if by is None or query.options.adjust is not None:
        return
    for node in query.criteria.after_the_cause(query.nodes([query.other_column("by", by)])):
        if not adjustment.roles.known.get(node, not query.record.graph_is_given):
            raise InputError(
                f"--by: {by!r} follows from {query.estimand.source.name!r} or {query.estimand.target.name!r}, so its "
                "groups differ by the effect itself. Name a column that comes before them, or say that this one does "
                "with --before."
            )


def _estimate(adjustment: Adjustment, query: Query, identification: Identification) -> Findings:
    columns = identification.adjustment_set
    findings = _on_rows(adjustment, query, columns) if query.rows else _without_rows(adjustment, columns)
    if not query.brief and query.is_mediated:
        findings = replace(findings, fields=findings.fields | direct_fields(query.estimand, adjustment.saved.directs()))
    if columns != adjustment.chosen or query.options.adjust is not None or query.estimand.source.randomised:
        return findings
    return _allowing_for_the_unmeasured(adjustment, findings)


def _on_rows(adjustment: Adjustment, query: Query, columns: Sequence[int]) -> Findings:
    fit = estimation.fit(query, columns)
    if query.brief:
        return fit.findings
    findings = estimation.with_diagnostics(query, fit)
    sensitivity = diagnostics.sensitivity(query, fit.estimator, findings.total, fit.adjusted)
    comparisons = {"crude": findings.comparisons["crude"]}
    if not (query.record.timeline or query.required_rows.cluster):  # the moments take every row as independent
        comparisons["model"] = _without_rows(adjustment, query.columns(query.nodes(columns)))
    comparisons |= {"robust": fit.findings, **fit.findings.comparisons}
    findings = replace(findings, comparisons=comparisons, fields=findings.fields | {"sensitivity": sensitivity})
    if query.options.per_row:
        return with_effect_of_each_row(query, estimation.fit(query, adjustment.modifiers), findings)
    return findings


def _without_rows(adjustment: Adjustment, columns: Sequence[int]) -> Findings:
    query, saved, estimand = adjustment.query, adjustment.saved, adjustment.query.estimand
    curve, notes = saved.total(columns), []
    if not saved.moments:
        notes.append("This is the fitted model's answer alone: the result holds no moments of the rows to check it.")
    if saved.rows < _FEW_ROWS * query.record.rows and not query.record.domains:
        notes.append(f"Only {saved.rows:,.0f} rows show both columns, so the estimate leans on others.")
    if query.record.domains:
        notes.append(f"This is the effect in the reference domain, {query.record.domains[0]}.")
    return Findings(
        curve.weighted(estimand.contrast),
        "regression" if saved.moments else "model",
        rows=round(saved.rows),
        baseline=estimand.amount(curve.value.mean(axis=0)),
        curve=curve,
        has_interval=not adjustment.confounders_may_interact,
        notes=notes,
    )


def _allowing_for_the_unmeasured(adjustment: Adjustment, findings: Findings) -> Findings:
    """With the model's correction for the hidden causes and noisy readings that the graph's best set leaves.

    What the learner only inferred is in doubt, so the interval then spans the estimate with and without it.
    """
    query, criteria = adjustment.query, adjustment.query.criteria
    chosen = (node for node in query.nodes(adjustment.chosen) if criteria.usable[node])
    nodes = sorted({*criteria.adjustment_set(), *chosen})
    hidden, noisy = criteria.confounders(nodes), adjustment.saved.noisy(nodes)
    if not (hidden or noisy) or criteria.graph.reaches(criteria.outcome, criteria.cause):
        return findings
    corrected = _corrected(query, findings, adjustment.saved.correction(nodes))
    given, unidentified = query.record.graph_is_given, bool(criteria.unidentified(nodes))
    if unidentified:  # the hidden cause may account for none of the association, or for all of it
        zero = Findings(Estimate.from_error(0 * corrected.total.value, 0), "graph")
        answer = replace(findings, rivals=[corrected, zero], identified=not given)
    elif given:
        answer = corrected
    elif criteria.graph.reaches(criteria.cause, criteria.outcome) and all(
        len(criteria.proxies(node)) > 1 for node in hidden
    ):
        answer = replace(corrected, rivals=[findings])
    else:  # the correction would echo the missing path, or rest on the shapes of the noise alone
        answer = replace(findings, rivals=[corrected])
    both = "" if unidentified else _with_and_without(findings, corrected, answer)
    names = [criteria.graph.names[node] for node in hidden]
    fields: dict[str, Any] = {"hidden": names}
    if hidden:
        fields["assumption"] = "It assumes that the model has the hidden causes right, and that there are no others."
    return replace(
        answer,
        fields=answer.fields | fields,
        notes=[" ".join([*_unmeasured_notes(query, names, noisy, unidentified), both]).strip(), *answer.notes],
        methods=[*answer.methods, f"A structural model allowed for hidden causes or noisy readings. {both}".strip()],
    )


def _corrected(query: Query, findings: Findings, curve: Estimate) -> Findings:
    shift = curve.weighted(query.estimand.contrast)
    subgroups = {name: own + shift for name, own in findings.subgroups.items()}
    return replace(
        findings, total=findings.total + shift, curve=findings.curve and findings.curve + curve, subgroups=subgroups
    )


def _with_and_without(plain: Findings, corrected: Findings, answer: Findings) -> str:
    first, second = (signed(float(own.total.value[-1])) for own in (plain, corrected))
    reported = "second" if answer.total is corrected.total else "first"
    return f"Adjusting alone gives {first}, and with the model's correction {second}; the {reported} is reported."


def _unmeasured_notes(query: Query, hidden: list[str], noisy: list[str], unidentified: bool) -> Iterator[str]:
    pair = f"{query.estimand.source.name} and {query.estimand.target.name}"
    if unidentified:
        yield (
            f"The effect cannot be told from a hidden cause of {pair} ({joined(hidden)}), since too few other columns "
            "show that cause. The interval reaches from no effect to the whole association, and the truth may lie "
            "outside it. An experiment or an instrument would tell."
        )
    elif hidden:
        yield f"The graph has a hidden cause of {pair} ({joined(hidden)}), which no set of columns fully adjusts for."
    if noisy:
        shares = joined([f"{name} ({query.record.reading_noise[name]:.0%} noise)" for name in noisy])
        yield f"The model takes {shares} as measured with error."
