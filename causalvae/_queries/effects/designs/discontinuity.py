"""A cause that a cutoff sets, or makes likelier: rows just above the cutoff are compared with rows just below."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from causalvae._data.columns.cells import as_number
from causalvae._data.rows import Rows
from causalvae._errors import InputError
from causalvae._queries.effects.designs.charts import Chart, chart, line
from causalvae._queries.effects.designs.fitting import (
    ACCEPTED,
    covariates,
    design_estimator,
    measured,
    named_columns,
    outcome_name,
    two_valued_cause,
)
from causalvae._queries.effects.designs.local_lines import FEWEST_VALUES, Jump, Sides
from causalvae._queries.effects.designs.threshold import Threshold, find_threshold, given_threshold, has_two_sides
from causalvae._queries.effects.effect import WEAK_F, signed
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.identification import Findings, Identification
from causalvae._queries.effects.query import Query
from causalvae._queries.effects.roles import Roles
from causalvae._stats.groups import means_by
from causalvae._stats.regression import least_squares, with_constant

_BUNCHED = 0.01  # a p-value
_SHARED_NOISE = 0.01  # a p-value
_COARSE = 0.02  # half of the step between values, as a share of the bandwidth
_BINS = 15  # on each side of the plot


@dataclass(frozen=True, eq=False)
class Cutoff:
    name: str  # of the running variable
    running: np.ndarray
    threshold: Threshold
    cause: np.ndarray  # as a number

    def __str__(self) -> str:
        return f"{self.name} = {self.threshold.cutoff:.10g}"


def identify(query: Query) -> Identification | None:
    cutoff = _found(query) if query.options.cutoff is None else _given(query, query.options.cutoff)
    if cutoff is None:
        return None
    adjusted = [at for at in named_columns(query) or () if query.required_rows.columns[at].name != cutoff.name]
    assumption = (
        f"It assumes that of all that acts on {query.estimand.target.name}, only {query.estimand.source.name} jumps at "
        f"{cutoff}."
    )
    estimator = design_estimator(partial(_fit, cutoff, adjusted))
    return Identification("regression discontinuity", assumption, estimator, adjusted, (*ACCEPTED, "cutoff"))


def _found(query: Query) -> Cutoff | None:
    """A column that --adjust leaves out, or that --after names, sets nothing."""
    if (cause := two_valued_cause(query)) is None:
        return None
    named = named_columns(query)
    after = query.columns(node for node, before in Roles.of(query).told.items() if not before)
    for at in range(len(query.record.columns)) if named is None else named:
        column = query.required_rows.columns[at]
        if column.levels or at in (query.estimand.cause, query.estimand.outcome, *after) or column.name in query.labels:
            continue
        if threshold := find_threshold(cause, running := measured(query, at)):
            return Cutoff(column.name, running, threshold, cause)
    return None


def _given(query: Query, option: str) -> Cutoff:
    name, _, text = (part.strip() for part in option.rpartition("="))
    if not name or (value := as_number(text)) is None or not np.isfinite(value):
        raise InputError(f"--cutoff takes COL=VALUE, such as 'mark=65', not {option!r}.")
    at, estimand = query.other_column("cutoff", name), query.estimand
    if query.required_rows.columns[at].levels:
        raise InputError(f"--cutoff needs a number, and {name!r} is a category. Name the column that the cutoff is on.")
    query.required_rows.check([at, estimand.cause])
    if len(estimand.source.levels) > 2:
        raise InputError(f"--cutoff needs a numeric or yes/no cause, and {estimand.source.name!r} has more levels.")
    cause, running = measured(query, estimand.cause), measured(query, at)
    return Cutoff(query.required_rows.columns[at].name, running, given_threshold(cause, running, value), cause)


def _fit(cutoff: Cutoff, adjusted: list[int], query: Query, outcome: np.ndarray, weights: np.ndarray) -> Findings:
    used = (weights > 0) & ~np.isnan(cutoff.running + cutoff.cause)
    running, above = cutoff.running[used], cutoff.threshold.above[used]
    cause, outcome = cutoff.cause[used], outcome[used]
    if not has_two_sides(running, above):
        raise InputError(
            f"Too few rows lie on one side of {cutoff}: {(~above).sum():,} are below and {above.sum():,} above. Each "
            f"side needs 15, with {FEWEST_VALUES} different values."
        )
    sides = Sides(running - cutoff.threshold.cutoff, above, weights[used], Rows(query.required_rows.table).units[used])
    if shares_noise := _shares_noise(sides, outcome):
        sides = Sides(sides.distance, above, sides.weights, np.unique(running, return_inverse=True)[1])
    jump, plain = sides.jump(outcome), outcome
    if adjusted:
        outcome = outcome - _explained(sides, jump, outcome, covariates(query, adjusted)[used])
        jump = sides.jump(outcome)
    first_stage = _jump_in(sides, jump, cause)
    step, name = float(first_stage.value[0]), query.estimand.source.name
    near = np.abs(sides.distance) < jump.bandwidth
    if not np.ptp(cause[near]) or np.prod(first_stage.interval(query.options.level)) <= 0:
        raise InputError(
            f"{name!r} does not clearly jump at {cutoff}, so the cutoff cannot show its effect. Check the value."
        )
    total = _ratio(sides, jump, outcome, cause)
    effect = float(total.value[0])
    ratio, p = sides.bunching(jump.bias_bandwidth)
    checks = {
        "bandwidth": f"{jump.bandwidth:.3g} each way, with {(near & ~above).sum():,} and {(near & above).sum():,} rows",
        "bunching": f"rows are {ratio:.2f} times as dense just above as just below: p = {p:.2g}",
    }
    notes, charts = [], [_chart(cutoff, sides, jump, plain, outcome_name(query))]
    if shares_noise:
        notes.append(f"Rows with the same {cutoff.name} are alike, so the interval counts its values and not the rows.")
    if p < _BUNCHED:
        notes.append(f"Rows bunch on one side of {cutoff}. If they chose their side, the two sides are not alike.")
    if fuzzy := any(np.ptp(cause[side]) for side in (above, ~above)):
        checks["first stage"] = f"{name} jumps by {signed(step)} (standard error {first_stage.error[0]:.2g})"
        charts.append(_chart(cutoff, sides, jump, cause, name))
        if step**2 < WEAK_F * first_stage.error[0] ** 2:
            notes.append(f"{name} jumps only weakly at the cutoff, so the interval may be too narrow.")
    off = cause.min() if query.estimand.source.levels else cause[near].mean()
    return Findings(
        total,
        "local lines",
        rows=int(near.sum()),
        baseline=float(sides.line(~above, plain - effect * (cause - off), jump.bandwidth)[0]),
        scope=f"in the rows at {cutoff}" + (f" whose {name} the cutoff changes" if fuzzy else ""),
        rivals=list(_if_rounded(sides, jump, outcome, cause)),
        checks=checks,
        series={"charts": charts},
        notes=notes,
        methods=[
            "Lines were fitted on each side with a triangular kernel, in the bandwidth of least squared error, with "
            "robust bias correction (Calonico, Cattaneo and Titiunik 2014).",
            *(["The outcome's jump was divided by the treatment's."] if fuzzy else []),
        ],
        fields={"adjusted_for": [cutoff.name, *query.names(adjusted)]},
    )


def _shares_noise(sides: Sides, outcome: np.ndarray) -> bool:
    """Then the values are the clusters, unless the table has larger ones (Lee and Card 2008)."""
    is_finer = len(np.unique(sides.clusters)) > len(np.unique(sides.distance))
    return is_finer and sides.lack_of_fit(sides.jump(outcome), outcome) < _SHARED_NOISE


def _ratio(sides: Sides, jump: Jump, outcome: np.ndarray, cause: np.ndarray) -> Estimate:
    """The outcome's jump over the cause's."""
    step = float(jump.on_outcome @ cause)
    effect = float(jump.on_outcome @ outcome) / step
    left = _jump_in(sides, jump, outcome - effect * cause)
    return Estimate.from_error(effect, left.error / abs(step), left.freedom)


def _if_rounded(sides: Sides, jump: Jump, outcome: np.ndarray, cause: np.ndarray) -> Iterator[Findings]:
    """The jump midway between the two sides, where it lies if the values are cut short, as ages are (Dong 2015)."""
    middle = (sides.distance[~sides.above].max() + sides.distance[sides.above].min()) / 2
    if (sides.distance == 0).any() and abs(middle) > _COARSE * jump.bandwidth:
        moved = Sides(sides.distance - middle, sides.above, sides.weights, sides.clusters)
        yield Findings(
            _ratio(moved, moved.jump_within(jump.bandwidth, jump.bias_bandwidth), outcome, cause), "local lines"
        )


def _jump_in(sides: Sides, jump: Jump, values: np.ndarray) -> Estimate:
    return Estimate.from_rows(jump.on_outcome @ values, sides.influence(jump, values), sides.clusters, jump.on_outcome)


def _explained(sides: Sides, jump: Jump, outcome: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """By covariates with the same slopes on both sides (Calonico, Cattaneo, Farrell and Titiunik 2019)."""
    kernel, inputs = np.maximum(1 - np.abs(sides.distance) / jump.bandwidth, 0), inputs - inputs.mean(axis=0)
    design = with_constant(sides.above, sides.distance, sides.above * sides.distance, inputs)
    return inputs @ least_squares(design, outcome, sides.weights * kernel).coefficients[4:]


def _chart(cutoff: Cutoff, sides: Sides, jump: Jump, values: np.ndarray, name: str) -> Chart:
    lines, at = [], cutoff.threshold.cutoff
    for role, side, sign in (("comparison", ~sides.above, -1), ("treated", sides.above, 1)):
        reach = np.abs(sides.distance)
        span = min(3 * jump.bandwidth, reach[side].max())
        rows = np.flatnonzero(side & (reach <= span))
        bins = np.unique(np.minimum(reach[rows] / span * _BINS, _BINS - 1).astype(int), return_inverse=True)[1]
        x, y = means_by(bins, np.column_stack([sides.distance[rows], values[rows]]), sides.weights[rows]).T
        ends, (level, slope) = np.array([0, sign * min(jump.bandwidth, span)]), sides.line(side, values, jump.bandwidth)
        lines += [line(role, at + x, y, points=True), line(role, at + ends, level + slope * ends)]
    return chart(f"The mean of {name} in bins, and the line fitted on each side.", cutoff.name, name, lines, at)
