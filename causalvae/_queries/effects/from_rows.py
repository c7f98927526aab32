"""From a question and the user's rows to an `Effect`. The graph says what to adjust for, and the rows say how much."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from causalvae._errors import InputError
from causalvae._queries.effects import diagnostics, estimate, remarks
from causalvae._queries.effects.effect import Effect, Estimate, FirstStage
from causalvae._queries.effects.estimate import amount, span
from causalvae._queries.effects.experiment import Response
from causalvae._queries.effects.plan import FEWEST, READING, Options, Plan
from causalvae._queries.effects.robust import Arms, Dose, Estimator, Figure, Instrumented, Study, pooled, reach
from causalvae._queries.effects.study import UserRows
from causalvae._scm.record import Record

_LEAST_KEPT = 0.25  # of an arm; with less, the rows left are only those near a boundary between the arms
_LEAST_LEFT = 1e-3  # of a numeric cause's variance
WEAK = 10  # a first stage's F (Staiger and Stock 1997)


@dataclass(frozen=True, eq=False)
class Fitted:
    """One adjustment set's answers, pooled over the fillings of its gaps."""

    held: list[int]
    estimator: Estimator  # of the last filling
    total: Response
    curve: Response | None
    groups: dict[str, Response]


def answer(
    record: Record,
    cause: Any,
    outcome: Any,
    from_: Any,
    to: Any,
    data: Any,
    options: Options,
    horizon: int | None = None,
) -> Effect:
    options.check(has_data=data is not None)
    if data is not None and record.in_time:
        if horizon:
            raise InputError("With --data the effect is that within one step. Drop --data, or --horizon.")
        horizon = 0
    model = estimate.estimate_effect(record, cause, outcome, from_, to, horizon)
    if data is None:
        return model
    rows = UserRows(record, data, dict.fromkeys(READING) | dict(options.reading), options.weights)
    return _analysed(Plan(record, estimate.question_of(record, cause, outcome, from_, to), rows, options, model))


def _estimator(plan: Plan, study: Study, instrumented: bool) -> Estimator:
    if instrumented and plan.instrument is not None:
        return Instrumented(study, plan.rows.lines(plan.instrument), plan.step)
    if plan.source.levels and study.subjects is not None:
        settings, arms = plan.question.settings, np.array([0.0, 1.0])
        treated = np.where(np.isin(study.cause, settings), study.cause == settings[1], np.nan)
        return Dose(replace(study, cause=treated), arms, plan.question.weights)
    if plan.source.levels:
        return Arms(study, plan.question.settings, plan.options.on == "treated")
    return Dose(study, plan.question.settings, None if plan.model.from_ is None else plan.question.weights)


def _fit(plan: Plan, held: list[int], groups: dict[str, np.ndarray], crude: bool = False) -> Fitted:
    totals, curves, by_group = [], [], {name: list[Response]() for name in groups}
    for study in plan.rows.studies(*plan.ends, held, plan.within and not crude):
        estimator = _estimator(plan, study, instrumented=not crude)
        _check_overlap(plan, estimator, held)
        totals.append(estimator.total(plan.rows.used))
        curves.append(estimator.curve(plan.rows.used))
        for name, among in groups.items():
            if not plan.lacking(among & estimator.usable & estimator.kept):
                by_group[name].append(estimator.total(among))
    contrast, curve = estimator.contrast, [own for own in curves if own]
    found = {name: pooled(own, contrast) for name, own in by_group.items() if len(own) == len(totals)}
    mean_curve = pooled(curve, plan.question.weights) if curve else None
    return Fitted(held, estimator, pooled(totals, contrast), mean_curve, found)


def _check_overlap(plan: Plan, estimator: Estimator, held: list[int]) -> None:
    if isinstance(estimator, Arms):
        kept = (estimator.arms & estimator.kept).sum(axis=1)
        shares = (kept / estimator.arms.sum(axis=1))[plan.options.on == "treated" :]
        enough = kept.min() >= FEWEST and shares.max() >= _LEAST_KEPT
    else:
        enough = diagnostics.overlap(estimator).variance_left > _LEAST_LEFT
    if not enough:
        lines = diagnostics.balance(estimator, plan.rows, held, None)
        worst = f", above all {max(lines, key=lambda line: abs(line.before)).column}," if lines else ""
        raise InputError(
            f"There is no overlap: the columns adjusted for{worst} all but determine {plan.source.name!r}, so no "
            "rows are alike in them and differ in it. If such a column does not act on the outcome, leave it out "
            "by naming the others with --adjust. Otherwise these rows cannot show the effect."
        )


def _analysed(plan: Plan) -> Effect:
    rows, options, experiment, model = plan.rows, plan.options, plan.experiment, plan.model
    overruled = options.adjust is not None or plan.instrument is not None
    if experiment.is_zero and not overruled:
        advice = "The rows were not used. To estimate it all the same, say what to adjust for with --adjust."
        return replace(model, notes=[*model.notes, advice])
    plan.leave_out_unlike_domains()
    sets = plan.sets()
    needed = sorted({at for held in sets for at in held or ()})
    rows.check(needed)
    plan.leave_out_rows_with_no_past(needed)
    shown = rows.used & ~np.isnan(rows.cells[plan.ends[1]])
    if reason := plan.lacking(shown):
        raise InputError(f"There is no estimate from the rows that show {plan.target.name!r}: {reason}.")
    main_set, *other_sets = [held for held in sets if held is not None] or [[]]
    main = _fit(plan, main_set, plan.groups)
    estimator, nodes = main.estimator, plan.nodes(main.held + plan.levels)
    figures = [estimator.figure(fit.total) for fit in (main, *(_fit(plan, held, {}) for held in other_sets))]
    adjusted, untold = figures[0], not overruled and plan.doors.untold(nodes)
    if correction := None if overruled else experiment.correction(nodes):
        main = _corrected(plan, main, correction)
        figures = [estimator.figure(main.total), *figures[0 if untold else 1 :]]
    figures += [Figure(*np.zeros((4, len(adjusted.size))))] * bool(None in sets or untold)
    sizes, settled = np.array([figure.size for figure in figures]), len(figures) == 1
    total = amount(sizes[0], plan.target) if settled else None
    interval = span(np.array([end for figure in figures for end in (figure.low, figure.high)]), plan.target)
    direct = all(len(path) == 2 for path in model.paths)
    crude, count = _fit(plan, [], {}, crude=True), int((estimator.usable & estimator.kept).sum())
    effect = replace(
        model,
        total=total,
        total_range=None if settled else span(sizes, plan.target),
        total_interval=interval,
        direct=total if direct else model.direct,
        direct_range=(None if settled else span(sizes, plan.target)) if direct else model.direct_range,
        adjusted_for=list(dict.fromkeys(rows.columns[at].node for at in main.held))
        + ["each subject's level"] * plan.within,
        estimator=estimator.name,
        hidden=[experiment.graph.names[node] for node in plan.doors.confounders(nodes) if correction],
        on=options.on,
        weights=options.weights,
        estimates={
            "crude": _estimate(plan, crude.estimator.figure(crude.total), int(crude.estimator.usable.sum())),
            "model": Estimate(model.total, model.total_interval, plan.record.rows),
            "robust": _estimate(plan, adjusted, count),
        },
        overlap=diagnostics.overlap(estimator),
        balance=diagnostics.balance(estimator, rows, main.held, plan.instrument),
        **_curve(plan, main.curve if settled else None),
        **_subgroups(plan, main),
        **_doubts(plan, main, adjusted),
    )
    run = remarks.Run(
        chosen=options.adjust is not None,
        folds=rows.folds if len(estimator.study.inputs) else 0,
        trees=estimator.predict.used_trees,
        filled=int(rows.gaps_in(main.held).sum()),
        fillings=rows.fillings,
        unusable=int((rows.used & np.isnan(rows.cells[plan.ends[0]] + rows.cells[plan.ends[1]])).sum()),
        units=len(np.unique(rows.units[rows.used])) if rows.units.max() + 1 < len(rows.units) else None,
        screened=plan.screened,
        within=plan.within,
        corrected=bool(correction),
    )
    notes = [*rows.notes, *plan.graph_notes(main.held, effect, len(sets) > 1), *remarks.notes(effect, run)]
    notes += plan.notes
    return replace(effect, notes=list(dict.fromkeys(notes)), methods=remarks.methods(effect, plan.record, run))


def _corrected(plan: Plan, fit: Fitted, correction: Response) -> Fitted:
    total = correction
    if len(fit.total.mean) != len(correction.mean):
        size, error = correction.contrast(plan.question.weights)
        total = Response(size[None], error[:, None, None] ** 2)
    groups = {name: own + total for name, own in fit.groups.items()}
    return replace(fit, total=fit.total + total, curve=fit.curve and fit.curve + correction, groups=groups)


def _estimate(plan: Plan, figure: Figure, rows: int) -> Estimate:
    ends = np.array([figure.low, figure.high])
    return Estimate(amount(figure.size, plan.target), span(ends, plan.target), rows)


def _curve(plan: Plan, curve: Response | None) -> dict[str, Any]:
    if curve is None:
        return {"curve": [], "curve_interval": [], "risk_ratio": None, "risk_ratio_interval": None}
    if plan.model.from_ is None:
        plan.notes += estimate.bend_notes(plan.question, curve)
    ratio = estimate.ratio_interval(curve, plan.question.weights) if len(plan.target.levels) == 2 else None
    return estimate.curve_of(plan.question, curve, reach(curve)) | {
        "risk_ratio": ratio and ratio[0],
        "risk_ratio_interval": ratio and ratio[1],
    }


def _subgroups(plan: Plan, fit: Fitted) -> dict[str, Any]:
    if plan.by is None:
        return {}
    by, usable = plan.rows.columns[plan.by].name, fit.estimator.usable & fit.estimator.kept
    figures, groups = {name: fit.estimator.figure(own) for name, own in fit.groups.items()}, {}
    for name, among in plan.groups.items():
        count = int((among & usable).sum())
        groups[name] = _estimate(plan, figures[name], count) if name in figures else Estimate(None, None, count)
        if name not in figures:
            reason = plan.lacking(among & usable) or "too few of its rows overlap"
            plan.notes.append(f"No estimate where {by} is {name}: {reason if count else 'the subgroup is empty'}.")
    if not figures:
        raise InputError(f"--by: no subgroup can be used. {plan.notes[-1]} Name a column with larger groups.")
    sizes, precisions = np.transpose([(f.size[-1], 1 / (f.error[-1] ** 2 + 1e-300)) for f in figures.values()])
    cochran = precisions @ (sizes - np.average(sizes, weights=precisions)) ** 2
    testable = len(figures) > 1 and len(plan.target.levels) <= 2
    p = float(chdtrc(len(figures) - 1, cochran)) if testable else None
    return {"by": by, "subgroups": groups, "subgroups_p": p}


def _doubts(plan: Plan, fit: Fitted, figure: Figure) -> dict[str, Any]:
    if not isinstance(fit.estimator, Instrumented) or plan.instrument is None:
        return {"sensitivity": diagnostics.sensitivity(fit.estimator, figure, plan.step, plan.rows, fit.held)}
    column, strength = plan.rows.columns[plan.instrument], fit.estimator.strength(fit.total)
    slope = None if len(column.levels) > 2 else float(fit.total.mean[1, 0])
    if strength * len(fit.estimator.instruments_left) <= reach(fit.total) ** 2:
        plan.notes.append(
            f"These rows do not show that {column.name} moves {plan.source.name} at all, so they rule out no "
            "effect, however large. The interval given is far too narrow."
        )
    return {"first_stage": FirstStage(column.name, strength, slope, strength < WEAK)}
