"""What the designs share: the user's columns as they were measured, and one fit for each output and subgroup."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from causalvae._data.frames import encode
from causalvae._errors import InputError
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.identification import Findings
from causalvae._queries.effects.query import Query
from causalvae._stats.bases import indicators, regressors

HONOURS = ("before", "after", "adjust", "by", "weights")
_ROUNDING = 1e-7  # of the outcome's spread
# From one output and the rows' weights, which are 0 in the rows to leave out. Its baseline is a plain number.
OneOutput = Callable[[np.ndarray, np.ndarray], Findings]


def measured(query: Query, at: int) -> np.ndarray:
    """A column in the user's units, also where the model holds its changes from step to step."""
    record, rows = query.record, query.required_rows
    if record.timeline and at in record.timeline.walks:
        return encode(rows.frame, [record.columns[at]], record.settings.get("missing", ()))[:, 0]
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


def findings_of(query: Query, fit: OneOutput, factor: float) -> Findings:
    """`factor` takes the fit's change of the cause to the one that was asked. Plots are of the last output."""
    rows, estimand, by = query.required_rows, query.estimand, query.options.by
    rows.check([estimand.cause, estimand.outcome])
    cells, levels = measured(query, estimand.outcome), len(estimand.target.levels)
    outputs = indicators(cells, levels).T[int(levels == 2) :] if levels else cells[None]
    weights = rows.weights * (rows.used & ~np.isnan(cells))

    def among(kept: np.ndarray) -> Findings:
        each = [fit(np.nan_to_num(output), weights * kept) for output in outputs]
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

    whole = among(rows.used)
    groups = {} if by is None else rows.groups(query.other_column("by", by))
    subgroups, notes = {}, list(whole.notes)
    for name, kept in groups.items():
        try:
            subgroups[name] = among(kept).total
        except InputError as error:
            notes.append(f"No estimate where {by} is {name}. {error}")
    if groups and not subgroups:
        raise InputError(f"--by: no subgroup can be used. {notes[-1]}")
    if query.options.horizon is not None:
        whole = replace(whole, scope=f"{whole.scope}, at step {query.options.horizon} after the start")
    counts = {name: np.count_nonzero(weights * kept) for name, kept in groups.items()}
    return replace(whole, subgroups=subgroups, subgroup_rows={name: int(n) for name, n in counts.items()}, notes=notes)
