"""Running a design's fit for each output and subgroup, on the user's columns as they were measured."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from causalvae._data.frames import encode
from causalvae._errors import InputError
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.estimation import subgroup_notes
from causalvae._queries.effects.identification import Findings, Identification
from causalvae._queries.effects.query import Query
from causalvae._queries.new_rows import missing_in
from causalvae._stats.bases import indicators, regressors

ACCEPTED = ("before", "after", "adjust", "by", "weights")
_ROUNDING = 1e-7  # of the outcome's spread
# From one output and the rows' weights, which are 0 in the rows to leave out. Its baseline is a plain number.
OneOutput = Callable[[Query, np.ndarray, np.ndarray], Findings]


def measured(query: Query, at: int) -> np.ndarray:
    """A column in the user's units, also where the model holds its changes from step to step."""
    record, rows = query.record, query.required_rows
    if record.timeline and at in record.timeline.walks:
        return encode(rows.frame, [record.columns[at]], missing_in(record))[:, 0]
    return rows.cells[at]


def two_valued_cause(query: Query) -> np.ndarray | None:
    """Without the rows, a cause that needs a design is refused."""
    if query.rows is None and query.estimand.source.name not in query.record.by_design:
        return None
    cause = np.where(query.required_rows.used, measured(query, query.estimand.cause), np.nan)
    values = np.unique(cause[~np.isnan(cause)])
    has_settings = not query.estimand.source.levels or np.isin(query.estimand.settings, values).all()
    return cause if len(values) == 2 and has_settings else None


def named_columns(query: Query) -> list[int] | None:
    """Those of --adjust."""
    if query.options.adjust is None:
        return None
    ends = query.estimand.cause, query.estimand.outcome
    return [at for at in query.required_rows.positions(query.options.adjust, "--adjust") if at not in ends]


def covariates(query: Query, columns: Sequence[int], bends: bool = False) -> np.ndarray:
    values = np.reshape([measured(query, at) for at in columns], (len(columns), len(query.required_rows.used))).T
    return regressors(values, [len(query.required_rows.columns[at].levels) for at in columns], bends)


def outcome_name(query: Query) -> str:
    target = query.estimand.target
    return f"share with {target.name} = {target.levels[-1]}" if target.levels else target.name


def _scaled(estimate: Estimate, factor: float) -> Estimate:
    if estimate.bounds is None:
        return estimate.scaled(factor)
    return replace(estimate.scaled(factor), bounds=lambda level: np.sort(factor * estimate.interval(level), axis=0))


def design_estimator(fit: OneOutput, change: float = 1.0) -> Callable[[Query, Identification], Findings]:
    """`fit` gives the effect of this `change` of the cause, which is then scaled to the change that was asked."""

    def estimator(query: Query, _: Identification) -> Findings:
        rows, factor = query.required_rows, query.estimand.step / change
        rows.check([query.estimand.cause, query.estimand.outcome])
        weights = rows.weights * (rows.used & ~np.isnan(measured(query, query.estimand.outcome)))
        whole, subgroups, reasons = _over_outputs(query, fit, factor, weights), {}, {}
        for name, kept in query.subgroups.items():
            try:
                subgroups[name] = _over_outputs(query, fit, factor, weights * kept).total
            except InputError as error:
                reasons[name] = str(error)[0].lower() + str(error)[1:].removesuffix(".")
        if query.options.horizon is not None:
            whole = replace(whole, scope=f"{whole.scope}, at step {query.options.horizon} after the start")
        counts = {name: int(np.count_nonzero(weights * kept)) for name, kept in query.subgroups.items()}
        notes = [*whole.notes, *subgroup_notes(query, reasons)]
        return replace(whole, subgroups=subgroups, subgroup_rows=counts, notes=notes)

    return estimator


def _over_outputs(query: Query, fit: OneOutput, factor: float, weights: np.ndarray) -> Findings:
    """A category has an output for each level, and a yes/no outcome only one. Plots and checks are of the last."""
    estimand, cells = query.estimand, measured(query, query.estimand.outcome)
    levels = len(estimand.target.levels)
    outputs = indicators(cells, levels).T[int(levels == 2) :] if levels else cells[None]
    each = [fit(query, np.nan_to_num(output), weights) for output in outputs]
    total = each[-1].total
    if not (np.ptp(cells[weights > 0]) and total.error[0] > _ROUNDING * np.nanstd(outputs[-1])):
        raise InputError(
            f"The rows compared show no noise in {estimand.target.name!r}, so there is nothing to judge an effect "
            "against. It may be constant, or computed from other columns."
        )
    if len(each) > 1:
        values, errors = np.transpose([(own.total.value[0], own.total.error[0]) for own in each])
        total = Estimate.from_error(values, errors, total.freedom)
    baselines = np.array([own.baseline for own in each], float) + (total.value if factor < 0 else 0)
    baseline = estimand.amount(np.append(1 - baselines, baselines) if levels == 2 else baselines)
    rivals = [replace(own, total=own.total.scaled(factor)) for own in each[-1].rivals if len(each) == 1]
    return replace(each[-1], total=_scaled(total, factor), baseline=baseline, rivals=rivals)
