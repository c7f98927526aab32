"""Whether rows follow from their predecessors: along known steps, or in the order in which they stand."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import Cells, as_number, is_gap_word
from causalvae._data.columns.groups import SURE, Ranks
from causalvae._data.table import Table
from causalvae._data.time.schedules import constant_within
from causalvae._data.time.stepwise import MOST_ROWS
from causalvae._data.time.timeline import History
from causalvae._graph.graph import CausalGraph, Edge
from causalvae._stats.gaps import nan_mean, nan_variance
from causalvae._stats.groups import centred
from causalvae._stats.multiple import critical_z
from causalvae._stats.ranks import mid_ranks

_RUN_OF_ROWS, _MOST_COLUMNS = 3000, 100  # limits on the work
_FALSE_ALARMS = 0.005  # for a column's own last step, and again for all other lags
_LAGS = (1, 2, 3)
_LIKE_A_CLOCK = 0.999  # the correlation with time of a counter or an age
_CLEAR_TREND = 0.6  # a correlation with time; two columns that have it seem linked
_SHARED_MEMORY = 1 / 3  # the product of two autocorrelations that doubles the variance of a correlation
_FAR = 4  # rows
_GROWTH = 1.2  # of the mean squared step from one row to `_FAR`, which an autocorrelation of 1/6 gives
_IN_ORDER = 0.7  # the share of steps that go one way in a column sorted within groups of three or four rows


def autocorrelated_in_time(table: Table, beyond_time: bool) -> list[str]:
    """The columns that depend on an earlier step of their series. With `beyond_time`, what all series share is none."""
    table = table.take(np.lexsort([np.asarray(table.step_of_row), np.asarray(table.series_of_row)])[:MOST_ROWS])
    assert table.step_of_row is not None and table.series_of_row is not None
    series, steps = table.series_of_row, table.step_of_row
    ranks, history = Ranks.of(table), History(series, steps)
    place = {column.name: at for at, column in enumerate(table.columns)}
    cells = centred(ranks.values, series)
    if beyond_time and len(np.unique(series)) > 1:
        cells = centred(centred(cells, np.unique(steps, return_inverse=True)[1]), series)
    cells = np.nan_to_num(cells)
    # A population that grows every year has the ranks of a counter, but not its values.
    trends, values = (
        _correlations(mid_ranks(steps), cells, series),
        table.values[:, [place[name] for name in ranks.names]],
    )
    free = (np.abs(cells) > 1e-9).any(axis=0) & (
        np.minimum(trends, _correlations(steps, values, series)) < _LIKE_A_CLOCK
    )
    cells, names = cells[:, free], list(compress(ranks.names, free))
    # Taking out a series' mean makes any two of its rows unlike, by this share of the covariance within a row.
    bias = 1 / np.maximum(np.bincount(series)[series] - 1, 1)
    # In a short series not even a steep trend makes a lag clear.
    by_chance = np.tanh(critical_z(_FALSE_ALARMS, max(len(names), 1)) / np.sqrt(max(len(cells) - 3, 1)))
    surplus = (
        trends[free] - max(by_chance, _CLEAR_TREND) if len(np.unique(series)) == 1 else np.full(len(names), -np.inf)
    )
    for lag in _LAGS:
        rows = np.flatnonzero(history.before(lag) >= 0)
        now, before = cells[rows], cells[history.before(lag)[rows]]
        z = (before + now * bias[rows, None]).T @ now / np.sqrt((before**2).T @ now**2 + 1e-300)
        needed = np.full(z.shape, critical_z(_FALSE_ALARMS, len(_LAGS) * z.size))
        if lag == 1:
            np.fill_diagonal(needed, critical_z(_FALSE_ALARMS, len(z)))
        surplus = np.maximum(surplus, (np.abs(z) - needed).max(axis=0, initial=-np.inf))
    return [names[at] for at in np.argsort(-surplus, kind="stable") if surplus[at] > 0]


def _correlations(time: np.ndarray, values: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Of each column with the time, within series and without their signs."""
    times, cells = (np.nan_to_num(centred(own, series)) for own in (time[:, None] + 0 * values, values))
    return np.abs((times * cells).sum(axis=0)) / (
        np.linalg.norm(times, axis=0) * np.linalg.norm(cells, axis=0) + 1e-300
    )


def _within_subjects(table: Table) -> Table:
    """Neighbours that are alike only because they are one subject's are no series."""
    subjects = np.asarray(table.subject_of_row)
    varies = ~constant_within(table.values, subjects) & [not column.levels for column in table.columns]
    return replace(table, values=np.where(varies, centred(table.values, subjects), np.nan))


def ordered_codes(cells: pd.Series) -> np.ndarray:
    """Each cell's place among the column's values, as numbers if they are all numbers. A gap is NaN."""
    if cells.dtype.kind not in "iuf":
        written = Cells.of(cells)
        gap_words = set(filter(is_gap_word, written.texts))
        if gap_words and all(text in gap_words or as_number(text) is not None for text in written.texts):
            written = Cells.of(cells, gap_words)
        numbers = [as_number(text) for text in written.texts]
        keys = np.array(written.texts if None in numbers else numbers)
        return written.per_row(np.argsort(np.argsort(keys, kind="stable")))
    codes = pd.factorize(cells, sort=True)[0]
    return np.where(codes < 0, np.nan, codes)


def autocorrelated_in_order(table: Table, written: pd.DataFrame) -> list[str]:
    """Columns in which next rows of the table are closer than rows a little further apart.

    Sorting also makes neighbours alike, but it leaves each row its own noise, which is as large at any short distance.
    """
    if table.subject_of_row is not None:
        table = _within_subjects(table)
    start = max(0, (len(table.values) - _RUN_OF_ROWS) // 2)
    rows = slice(start, start + _RUN_OF_ROWS)
    names, ranks = Ranks.of(table, rows)
    near, far = ((ranks[lag:] - ranks[:-lag]) ** 2 for lag in (1, _FAR))
    if table.domain_of_row is not None:
        domain = table.domain_of_row[rows]
        near[domain[1:] != domain[:-1]] = far[domain[_FAR:] != domain[:-_FAR]] = np.nan
    gains = far - near[: len(far)]
    gain, step = nan_mean(gains), nan_mean(near)
    found = gain > (_GROWTH - 1) * step
    if found.any():
        found &= gain > SURE * np.sqrt(nan_variance(gains) / np.maximum((~np.isnan(gains)).sum(axis=0), 1))
    if not found.any():
        return []
    others = [name for name in written if name not in names][:_MOST_COLUMNS]
    for position, key in enumerate([*ranks.T, *(ordered_codes(written[name].iloc[rows]) for name in others)]):
        if (restarts := _restarts(key)) is None:
            continue
        # What depends on a sort key, or on a grid's factor, leaps where that starts again. A series goes on.
        if restarts.any():
            found &= ~(nan_mean(near[restarts]) > (1.5 + 3 / np.sqrt(restarts.sum())) * nan_mean(near[~restarts]))
        if position < len(found):
            found[position] = False
    return [names[at] for at in sorted(np.flatnonzero(found), key=lambda at: step[at] / gain[at])]


def with_dependent_rows(table: Table, graph: CausalGraph, required: np.ndarray) -> CausalGraph:
    """For rows without a time: a lower `p_link` between two columns that both follow from the row before."""
    names, ranks = Ranks.of(table)
    ranks = np.nan_to_num(ranks - 0.5)
    memories = (ranks[1:] * ranks[:-1]).sum(axis=0) / ((ranks**2).sum(axis=0) + 1e-300)
    node_of = {column.name: column.node for column in table.columns}
    memory = {node_of[name]: own for name, own in zip(names, memories, strict=True)}

    def is_doubted(edge: Edge) -> bool:
        is_slow = memory.get(edge.source, 0) * memory.get(edge.target, 0) > _SHARED_MEMORY
        return is_slow and not required[graph.position[edge.source], graph.position[edge.target]]

    return replace(graph, edges=tuple(edge.in_doubt() if is_doubted(edge) else edge for edge in graph.edges))


def _restarts(key: np.ndarray) -> np.ndarray | None:
    """If the rows look sorted by `key`, at least within groups, the steps at which a new run of it begins."""
    steps = np.diff(key)
    up, down, same = steps > 0, steps < 0, steps == 0
    if not (up | down).any():
        return None
    moves, back, variance = up | down, down if up.sum() > down.sum() else up, np.nanvar(key)
    # A series with a trend also goes mostly one way, but it does not go back to the start.
    is_sorted = back.sum() <= (1 - _IN_ORDER) * moves.sum() and (not back.any() or np.mean(steps[back] ** 2) > variance)
    # Shuffled, a column's mean squared step is twice its variance. A slow series also stands still, but then creeps.
    stands_still = same.sum() >= _IN_ORDER * (moves | same).sum() and np.nanmean(steps**2) < 1.8 * variance
    if stands_still and (is_sorted or np.mean(steps[moves] ** 2) > variance / 2):
        return moves
    return back if is_sorted else None
