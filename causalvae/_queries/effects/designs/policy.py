"""A cause that starts at some time. How many units have it, and how many do not, decides among three designs."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from causalvae._data.time.times import read_times
from causalvae._errors import InputError, counted, matching
from causalvae._queries.effects.designs import one_series, parallel_trends, synthetic_control
from causalvae._queries.effects.designs.fitting import two_valued_cause
from causalvae._queries.effects.designs.rollout import Grouping, Rollout, find_rollout, looks_like_time, products
from causalvae._queries.effects.identification import Identification
from causalvae._queries.effects.query import Query

Design = Callable[[Query, Rollout], Identification]
_FEW_TREATED = 4  # clusters; the residuals of so few say too little of their noise
_FEWEST_DONORS = 4
_MANY_ROWS = 5  # of a cluster in a period


def identify(query: Query) -> Identification | None:
    cause = two_valued_cause(query)
    if cause is None or query.options.cutoff is not None:
        return None
    for rollout in _rollouts(query, cause):
        if design := _design(query, rollout):
            return design(query, _at_the_horizon(query, rollout))
    return None


def _rollouts(query: Query, cause: np.ndarray) -> Iterator[Rollout]:
    record, rows, timeline = query.record, query.required_rows, query.record.timeline
    ends = {*query.estimand.source.own_names, *query.estimand.target.own_names}
    columns = [Grouping.of(name, rows.frame[name]) for name in rows.frame.columns if name not in ends]
    if record.domains and rows.table.domain_of_row is not None:
        columns.append(Grouping(record.settings.get("domain", "domain"), rows.table.domain_of_row, record.domains))
    subjects = next((own for own in columns if timeline and own.name == timeline.subject), None)
    ignored = {
        name for pattern in record.settings.get("ignore", ()) for name in matching(pattern, list(rows.frame.columns))
    }
    kept = [own for own in columns if own.name not in ignored and own is not subjects]
    for periods in _periods(query, kept):
        groups = [own for own in columns if own.name != periods.name and len(own.labels) <= 0.75 * len(cause)]
        if rollout := find_rollout(cause, periods, groups, subjects):
            yield rollout
    if not record.in_time:
        yield from products(cause, kept)


def _periods(query: Query, columns: list[Grouping]) -> Iterator[Grouping]:
    """The result's time, or else each column that looks like one."""
    timeline, rows = query.record.timeline, query.required_rows
    if timeline and timeline.clock and rows.table.step_of_row is not None:
        steps, codes = np.unique(rows.table.step_of_row, return_inverse=True)
        yield Grouping(", ".join(timeline.time), codes, _labels(timeline.clock.times(steps)))
        return
    for column in filter(looks_like_time, columns):
        if len(column.labels) == 2:
            yield from (column, column.reversed())
        elif rows.frame[column.name].dtype.kind in "iuf":
            yield column
        elif (column.codes >= 0).all():
            try:
                times = read_times(rows.frame, [column.name], str)
            except InputError:
                continue
            values, codes = np.unique(times.values, return_inverse=True)
            yield Grouping(column.name, codes, _labels(values.astype("datetime64[s]") if times.dated else values))


def _labels(times: np.ndarray) -> list[object]:
    return list((np.datetime_as_string(times, "auto") if times.dtype.kind == "M" else times).tolist())


def _design(query: Query, rollout: Rollout) -> Design | None:
    """None where the table holds no comparison in time, and other strategies may still find one."""
    clusters, periods, used = rollout.clusters.codes, rollout.periods.codes, rollout.used
    treated, donors = int(np.isfinite(rollout.starts).sum()), int(np.isinf(rollout.starts).sum())
    starts = np.unique(rollout.starts[np.isfinite(rollout.starts)])
    cells = len(np.unique(clusters[used] * len(rollout.periods.labels) + periods[used]))
    long_past = len(starts) == 1 and len(np.unique(periods[used & (periods < starts[0])])) >= one_series.LONG_PAST
    if not donors and len(starts) == 1:
        return _without_untreated(query, rollout, long_past, cells)
    if treated <= _FEW_TREATED and donors >= max(_FEWEST_DONORS, 2 * treated + 1):
        return synthetic_control.identification
    if treated >= 2 and (donors >= 2 or len(starts) >= 3):
        return parallel_trends.identification
    if long_past:
        return one_series.identification
    if used.sum() >= _MANY_ROWS * cells:
        return parallel_trends.without_clusters
    if treated == 1 and donors >= 2:
        return synthetic_control.identification
    if len(starts) == 2:
        return parallel_trends.identification
    raise InputError(
        f"{query.estimand.source.name!r} starts in {counted(treated, 'unit')}, with {donors} to compare and under "
        f"{one_series.LONG_PAST} periods before. That cannot tell its effect from chance. Add units or periods."
    )


def _without_untreated(query: Query, rollout: Rollout, long_past: bool, cells: int) -> Design | None:
    """The cause starts everywhere at once."""
    # Without a time, many rows at each value are a cutoff's.
    if long_past and (query.record.in_time or cells == rollout.used.sum()):
        return one_series.identification
    # Before and after alone are a plain comparison, and so is what --adjust asks for.
    if not query.record.in_time or len(rollout.periods.labels) == 2 or query.options.adjust is not None:
        return None
    raise InputError(
        f"{query.estimand.source.name!r} starts everywhere at once, after under {one_series.LONG_PAST} periods, so "
        "its effect cannot be told from the passing of time. Add untreated units or earlier periods. For the plain "
        "change from before to after, pass --adjust ''."
    )


def _at_the_horizon(query: Query, rollout: Rollout) -> Rollout:
    """Of the treated rows, only those so many periods after their start."""
    if (horizon := query.options.horizon) is None:
        return rollout
    since = rollout.periods.codes - rollout.start
    if not (rollout.treated & (since == horizon)).any():
        raise InputError(
            f"--horizon: the table follows {query.estimand.source.name!r} for at most "
            f"{counted(int(since[rollout.treated].max()), 'step')} after its start. Ask for no more, or drop it."
        )
    return replace(rollout, used=rollout.used & ((since < 0) | (since == horizon)))
