"""Running an estimator on the user's rows: imputations, subgroups, the checks, and what there is to say of the run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from causalvae._errors import InputError, counted, joined
from causalvae._queries.effects import diagnostics
from causalvae._queries.effects.dropout import Dropout, find_dropout
from causalvae._queries.effects.effect import UNBALANCED, Balance, Overlap, signed, spelled
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.estimators.aipw import AIPW
from causalvae._queries.effects.estimators.estimator import FEWEST, Estimator, NoOverlap, Sample
from causalvae._queries.effects.estimators.partially_linear import PartiallyLinear
from causalvae._queries.effects.identification import Findings
from causalvae._queries.effects.query import Query
from causalvae._queries.effects.rows import UserRows
from causalvae._stats.groups import effective_rows

_MUCH_TRIMMED = 0.01  # of the rows
_LITTLE_LEFT = 0.05  # of a numeric cause's variance
_FEW_UNITS = 20
_FEWEST_IN_DOMAIN = 30  # rows, for an estimate of its own whose error can be believed
_UNLIKE = 0.005  # the chance of calling domains unlike that share one effect
_SHORT = 20  # steps of a subject; the bias of a lag's slope is about one over that number (Nickell 1981)


@dataclass(frozen=True, eq=False)
class Estimation:
    """One adjustment set's answers, pooled over the imputations of its gaps."""

    rows: UserRows
    adjusted: Sequence[int]
    estimator: Estimator  # of the last imputation
    findings: Findings
    dropout: Dropout | None


def default_estimator(query: Query, sample: Sample) -> Estimator:
    """AIPW between two levels, and partialling out for a number or within subjects."""
    estimand, on_treated = query.estimand, query.estimand.on == "treated"
    if on_treated and not estimand.source.levels:
        raise InputError(
            f"--on treated needs a cause with arms, and {estimand.source.name!r} is a number. Drop --on, or learn "
            "again with --categorical."
        )
    if on_treated and sample.subjects is not None:
        raise InputError(
            f"{estimand.source.name!r} changes within subjects, so each is compared with itself, and the effect is "
            "on those in whom it changes. Drop --on."
        )
    if estimand.per_unit:
        return PartiallyLinear(sample, estimand.settings)
    arms = sample.cause == estimand.settings[:, None]
    if estimand.source.levels and sample.subjects is not None:
        treated = np.where(arms.any(axis=0), arms[1], np.nan)
        return PartiallyLinear(replace(sample, cause=treated), np.array([0.0, 1.0]), estimand.contrast)
    if estimand.source.levels:
        return AIPW(sample, estimand.settings, on_treated)
    return PartiallyLinear(sample, estimand.settings, estimand.contrast)


def fit(
    query: Query,
    adjustment_set: Sequence[int],
    make: Callable[[Query, Sample], Estimator] = default_estimator,
    within: bool | None = None,
) -> Estimation:
    """Unless told otherwise, a cause that changes within subjects is compared within them."""
    estimand, rows = query.estimand, query.required_rows
    adjusted = [at for at in adjustment_set if at not in query.subject_levels]
    rows.check([estimand.cause, estimand.outcome, *adjusted])
    rows = rows.among(~rows.gaps_in([at for at in adjusted if rows.columns[at].lag]))
    if reason := _shortage(query, rows.used & ~np.isnan(rows.cells[estimand.outcome])):
        raise InputError(f"There is no estimate from the rows that show {estimand.target.name!r}: {reason}.")
    groups = query.subgroups
    within = rows.changes_within_subjects(estimand.cause) if within is None else within
    totals, curves, lines = list[Estimate](), list[Estimate](), list[Estimate]()
    by_group = {name: list[Estimate]() for name in groups}
    dropout = None
    for sample in rows.samples(estimand.cause, estimand.outcome, adjusted, within):
        if not totals and make is not _crude_estimator:
            dropout = find_dropout(query, rows, adjusted, sample)
        if dropout:
            sample = replace(sample, weights=sample.weights * dropout.weights)
        estimator = make(query, sample)
        _check_overlap(query, estimator, adjusted)
        usable = estimator.usable & estimator.kept
        totals.append(estimator.total(rows.used))
        curves += filter(None, [estimator.curve(rows.used)])
        lines += filter(None, [None if estimand.source.levels else estimator.line(rows.used)])
        for name, among in groups.items():
            if not _shortage(query, among & usable):
                by_group[name].append(estimator.total(among))
    complete = {name: own for name, own in by_group.items() if len(own) == len(totals)}
    reasons = {
        name: _shortage(query, among & usable) or "too few of its rows overlap"
        for name, among in groups.items()
        if name not in complete
    }
    mean = np.nan_to_num(sample.outcomes) @ estimator.weights / estimator.weights.sum()
    findings = Findings(
        estimator.finished(Estimate.pooled(totals)),
        estimator.name,
        rows=int(usable.sum()),
        # Between two settings the change starts from the first, and the mean of all rows would mislead.
        baseline=estimand.amount(mean) if estimand.per_unit else None,
        curve=Estimate.pooled(curves) if curves else None,
        subgroups={name: estimator.finished(Estimate.pooled(own)) for name, own in complete.items()},
        subgroup_rows={name: int((among & usable).sum()) for name, among in groups.items()},
        comparisons={"line": Findings(Estimate.pooled(lines), estimator.name, int(usable.sum()))} if lines else {},
        notes=subgroup_notes(query, reasons),
    )
    return Estimation(rows, adjusted, estimator, findings, dropout)


def subgroup_notes(query: Query, reasons: dict[str, str]) -> list[str]:
    """Given why each subgroup that has no estimate has none."""
    notes = [f"No estimate where {query.options.by} is {name}: {reason}." for name, reason in reasons.items()]
    if notes and len(notes) == len(query.subgroups):
        raise InputError(f"--by: no subgroup can be used. {notes[-1]} Name a column with larger groups.")
    return notes


def _shortage(query: Query, usable: np.ndarray) -> str | None:
    """Why these rows give no estimate."""
    source, cells = query.estimand.source, query.required_rows.cells[query.estimand.cause]
    if not usable.any():
        return "it is empty"
    for setting in query.estimand.settings if source.levels else ():
        if (count := int((usable & (cells == setting)).sum())) < FEWEST:
            arm = f"the arm where {source.name} is {source.levels[int(setting)]}"
            return f"{arm} has only {counted(count, 'row')}" if count else f"{arm} is empty"
    usable = usable & ~np.isnan(cells)
    if usable.sum() < 2 * FEWEST:
        return f"only {counted(usable.sum(), 'row')} can be used"
    if (units := len(np.unique(query.required_rows.units[usable]))) < FEWEST:
        return f"the rows come from only {units} {_kind_of_units(query.required_rows)}"
    return None if np.ptp(cells[usable]) else f"{source.name} does not vary"


def _kind_of_units(rows: UserRows) -> str:
    return f"values of {rows.cluster}" if rows.cluster else "subjects or blocks of time"


def _check_overlap(query: Query, estimator: Estimator, adjusted: Sequence[int]) -> None:
    if estimator.overlaps:
        return
    lines = diagnostics.balance(estimator, query.required_rows, adjusted)
    worst = f", above all {max(lines, key=lambda line: abs(line.before)).column}," if lines else ""
    raise NoOverlap(
        f"There is no overlap: the columns adjusted for{worst} all but determine {query.estimand.source.name!r}, so "
        "no rows are alike in them and differ in it. If such a column came after it, say so with --after. Otherwise "
        "these rows cannot show the effect."
    )


def with_diagnostics(query: Query, found: Estimation, sides: Sequence[np.ndarray] = ()) -> Findings:
    """The findings with their checks, the crude estimate, notes and methods. `sides` is as for `balance`."""
    findings, estimator = found.findings, found.estimator
    if query.brief:
        return findings
    overlap, balance = diagnostics.overlap(estimator), diagnostics.balance(estimator, found.rows, found.adjusted, sides)
    crude = fit(replace(query, options=replace(query.options, by=None)), [], _crude_estimator, within=False).findings
    return replace(
        findings,
        scope=f"in the {findings.rows:,} rows that have a match" if _much_trimmed(found, overlap) else "",
        comparisons={"crude": crude, "robust": findings, **findings.comparisons},
        fields={"overlap": overlap, "balance": balance},
        notes=[
            *_overlap_notes(query, found, overlap, balance),
            *findings.notes,
            *_row_notes(query, found),
            *_domain_notes(query, found),
        ],
        methods=list(_methods(query, found, overlap)),
    )


def _crude_estimator(query: Query, sample: Sample) -> Estimator:
    return default_estimator(replace(query, estimand=replace(query.estimand, on="all")), sample)


def _much_trimmed(found: Estimation, overlap: Overlap) -> bool:
    return overlap.trimmed > _MUCH_TRIMMED * found.findings.rows


def _overlap_notes(query: Query, found: Estimation, overlap: Overlap, balance: list[Balance]) -> Iterator[str]:
    cause, count = query.estimand.source.name, found.findings.rows
    if _much_trimmed(found, overlap):
        yield (
            f"Overlap is poor: {overlap.trimmed:,} rows were left out, since rows like them almost never have the "
            f"other value of {cause}. This is the effect in the rest."
        )
    if overlap.variance_left < _LITTLE_LEFT and not overlap.arm_rows:
        yield f"Overlap is poor: the columns adjusted for explain {1 - overlap.variance_left:.1%} of {cause}."
    # Three standard errors of a difference between arms that were drawn at random.
    chance = 3 * sum(1 / rows for rows in overlap.effective_rows or [count]) ** 0.5
    if uneven := [line.column for line in balance if abs(line.after) > max(UNBALANCED, chance)]:
        yield f"The rows compared still differ in {joined(uneven)}, so the estimate leans on the outcome's model."


def _row_notes(query: Query, found: Estimation) -> Iterator[str]:
    rows, estimand, subjects = found.rows, query.estimand, found.estimator.sample.subjects
    if (worth := effective_rows(rows.weights[rows.used])) < min(_FEW_UNITS, rows.used.sum() / 2):
        yield f"A few rows hold most of the weight, so all {rows.used.sum():,} are worth only {worth:.0f}. Check them."
    if lost := int((query.required_rows.used & ~rows.used).sum()):
        yield f"Left out {counted(lost, 'row')} whose earlier steps are not in the table."
    has_past = any(rows.columns[at].lag for at in found.adjusted)
    if has_past and subjects is not None and rows.used.sum() < _SHORT * (subjects.max() + 1):
        yield "Each subject has few steps, and comparing within it biases the adjustment for earlier ones."
    if filled := int(rows.gaps_in(found.adjusted).sum()):
        yield (
            f"Gaps in the columns adjusted for were filled from the model, in {counted(filled, 'row')}. That is right "
            "unless a cell's own value is why it is missing."
        )
    if unusable := int(rows.gaps_in([estimand.cause, estimand.outcome]).sum()):
        foretold = f", which {joined(query.names(found.dropout.predictors))} can foretell" if found.dropout else ""
        yield (
            f"{estimand.source.name} or {estimand.target.name} is missing in {counted(unusable, 'row')}{foretold}. "
            "Similar rows stand in for them."
        )
    if (units := len(np.unique(rows.units[rows.used]))) < min(_FEW_UNITS, rows.used.sum()):
        yield f"The interval rests on only {units} {_kind_of_units(rows)}, so its own width is uncertain."
    cells = rows.cells[estimand.cause][rows.used]
    for setting in estimand.settings.tolist():
        if not np.nanmin(cells) <= setting <= np.nanmax(cells):
            yield f"{spelled(setting)} is outside the range of {estimand.source.name}, so this is an extrapolation."


def _domain_notes(query: Query, found: Estimation) -> Iterator[str]:
    """By Cochran's Q. An average would hide an effect of opposite signs, or a column that is coded in reverse."""
    rows, estimator = found.rows, found.estimator
    if rows.domain is None or rows.domain not in found.adjusted or query.options.by is not None:
        return
    estimates = {}
    for code, name in enumerate(query.record.domains):
        among = rows.used & (rows.cells[rows.domain] == code)
        usable = among & estimator.usable & estimator.kept
        if usable.sum() >= _FEWEST_IN_DOMAIN and not _shortage(query, usable):
            own = estimator.finished(estimator.total(among))
            if own.error[-1] > 0 and own.freedom >= _FEW_UNITS / 2:
                estimates[name] = float(own.value[-1]), float(own.error[-1])
    if len(estimates) < 2:
        return
    values, errors = np.transpose([*estimates.values()])
    deviations = (values - np.average(values, weights=errors**-2)) / errors
    if chdtrc(len(values) - 1, deviations @ deviations) < _UNLIKE:
        low, high = ([*estimates][at] for at in (deviations.argmin(), deviations.argmax()))
        yield (
            f"The effect differs between domains: it is {signed(estimates[low][0])} in {low} and "
            f"{signed(estimates[high][0])} in {high}. Check that they code both columns alike; "
            f"--by {rows.columns[rows.domain].name} gives each one's."
        )


def _methods(query: Query, found: Estimation, overlap: Overlap) -> Iterator[str]:
    rows, estimator, timeline = found.rows, found.estimator, query.record.timeline
    if len(estimator.sample.inputs):
        trees = ", with boosted trees where these left a pattern" if estimator.predict.used_trees else ""
        yield (
            f"The treatment and the outcome were each modelled by penalised splines with pairwise interactions{trees}, "
            f"cross-fitted over {rows.folds} folds (Chernozhukov et al. 2018)."
        )
    if query.options.weights is not None:
        yield f"Rows were weighted by {query.options.weights}."
    if overlap.trimmed:
        yield f"We trimmed {counted(overlap.trimmed, 'row')} that had almost no chance of one of the treatments."
    if filled := int(rows.gaps_in(found.adjusted).sum()):
        yield (
            f"Missing covariates in {counted(filled, 'row')} were imputed {rows.imputations(found.adjusted)} times, "
            "and the estimates combined by Rubin's rules."
        )
    if rows.gaps_in([query.estimand.cause, query.estimand.outcome]).any():
        yield "Rows that show both the treatment and the outcome were weighted by their inverse chance of doing so."
    if estimator.sample.subjects is not None:
        yield "Each subject was compared with itself, which removes whatever is constant within a subject."
    if estimator.sample.subjects is not None and timeline and timeline.shaken and not rows.cluster:
        yield "Subjects were also compared within each step, which removes the shocks that move them all."
    units, clustered = len(np.unique(rows.units[rows.used])), ""
    if rows.cluster:
        clustered = f", clustered in {units:,} values of {rows.cluster}"
    elif timeline and units < rows.used.sum():
        clustered = f", clustered in {units:,} {'subjects' if units <= timeline.subjects else 'blocks of time'}"
    yield f"Standard errors are from the influence function{clustered}."
    if query.options.by is not None:
        yield f"The same models include {query.options.by}, and gave the effect in each of its groups."
