"""Rows that are not independent: they follow from their predecessors, or several belong to one subject.

In a series, next rows are clearly closer than rows four apart. Sorting does not do that, and what restarts with a sort
key or a grid's factor is passed over. Rows that share an ID are alike in another column, beyond a smooth effect of its
value. An ID has a telling name, too many values for a category, or many numbers with equally many rows.
"""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalvae._data.columns.kinds import MOST_LEVELS
from causalvae._data.table import Table
from causalvae._data.time.survey import constant_within
from causalvae._errors import listed
from causalvae._stats.groups import centred

# Limits on the work.
_RUN_OF_ROWS = 3000
_SAMPLED_ROWS = 20_000
_MOST_COLUMNS = 100
_MOST_IDS = 5

_SURE = 4.5  # standard errors: by chance, in one table of 3000 with 100 columns
_FAR = 4  # rows
_GROWTH = 1.2  # of the mean squared step from one row to `_FAR`, which an autocorrelation of 1/6 gives
_IN_ORDER = 0.7  # the share of steps that go one way in a column sorted within groups of three or four rows
_SHARED = 0.15  # the share of a column's variance that belongs to the subject; with 8 rows each, it halves the evidence
_FEWEST_SUBJECTS = 5
_FEWEST_UNNAMED = 15  # with fewer, one cannot see whether neighbouring numbers are alike
_ID_WORDS = {"id", "uuid", "nr", "subject", "subj", "patient", "participant", "person", "respondent", "household"}


def dependence_note(table: Table, written: pd.DataFrame) -> str | None:
    """`written` holds the same rows as they were read, with the columns that were left out."""
    has_time, has_subjects = table.step_of_row is not None, table.subject_of_row is not None
    if has_time and not has_subjects:  # no time repeats, so there is one series
        return None
    subject = None if has_subjects else _repeating_id(table, written)
    series = [] if has_time else _series(_within_subjects(table) if has_subjects else table, written)
    if subject and not (series and subject.is_plain_number):  # the years of a monthly series are no ID
        finding = (
            f"{subject.name!r} looks like an ID, with {subject.count:,} values that repeat, and rows that share one "
            f"are alike in {listed(subject.alike, most=3)}"
        )
        remedy = f"Pass --subject {subject.name!r}, and --time too if a column says when each row was taken."
    elif series:
        finding = f"each follows from those before it in {listed(series, most=3)}, as in a time series"
        remedy = "Name the column of dates or steps with --time."
    else:
        return None
    return (
        f"The rows are not independent: {finding}. The graph is unreliable, since unrelated columns can then look "
        f"linked, and stably so. {remedy}"
    )


def _within_subjects(table: Table) -> Table:
    """Neighbours that are alike only because they are one subject's are no series."""
    numbers = [not column.levels for column in table.columns]
    values = np.where(numbers, centred(table.values, np.asarray(table.subject_of_row)), np.nan)
    return replace(
        table, values=np.where(constant_within(table.values, np.asarray(table.subject_of_row)), np.nan, values)
    )


def _spread_out(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def _ranks(table: Table, rows: np.ndarray | slice) -> pd.DataFrame:
    """Of the columns whose values have an order."""
    ordered = np.flatnonzero([len(column.levels) <= 2 or column.ordered for column in table.columns])
    chosen = ordered[_spread_out(len(ordered), _MOST_COLUMNS)]
    return pd.DataFrame(table.values[rows][:, chosen], columns=[table.columns[at].name for at in chosen]).rank()


def _codes(cells: pd.Series) -> np.ndarray:
    """Each cell's place among the column's values, as numbers if they are all numbers. A gap is NaN."""
    if cells.dtype.kind not in "iuf":
        cells = cells.astype(object).map(lambda cell: str(cell) or None, na_action="ignore")
        numbers = pd.to_numeric(cells, errors="coerce")
        cells = numbers if numbers.count() == cells.count() else cells
    codes = pd.factorize(cells, sort=True)[0]
    return np.where(codes < 0, np.nan, codes)


def _series(table: Table, written: pd.DataFrame) -> list[str]:
    """Columns in which next rows are closer than rows a little further apart.

    Sorting also makes neighbours alike, but it leaves each row its own noise, which is as large at any short distance.
    """
    start = max(0, (len(table.values) - _RUN_OF_ROWS) // 2)
    rows = slice(start, start + _RUN_OF_ROWS)
    ranks = _ranks(table, rows)
    x = ranks.to_numpy()
    near, far = (pd.DataFrame((x[lag:] - x[:-lag]) ** 2) for lag in (1, _FAR))
    if table.domain_of_row is not None:
        domain = table.domain_of_row[rows]
        near.loc[domain[1:] != domain[:-1]] = far.loc[domain[_FAR:] != domain[:-_FAR]] = np.nan
    gain, step = far - near, near.mean()
    found = (gain.mean() > _SURE * gain.sem()) & (gain.mean() > (_GROWTH - 1) * step)
    if not found.any():
        return []
    others = [name for name in written if name not in ranks][:_MOST_COLUMNS]
    for position, key in enumerate([*x.T, *(_codes(written[name].iloc[rows]) for name in others)]):
        if (restarts := _restarts(key)) is None:
            continue
        # What depends on a sort key, or on a grid's factor, leaps where that starts again. A series goes on.
        if restarts.any():
            found &= ~(near[restarts].mean() > (1.5 + 3 / np.sqrt(restarts.sum())) * near[~restarts].mean())
        if position < len(found):
            found[position] = False
    return ranks.columns[(gain.mean() / step)[found].sort_values(ascending=False, kind="stable").index].tolist()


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


@dataclass(frozen=True)
class _Subjects:
    name: str
    count: int
    alike: list[str]
    is_plain_number: bool


def _repeating_id(table: Table, written: pd.DataFrame) -> _Subjects | None:
    """A column of many repeating values, whose rows are alike in a way that their order does not explain.

    An ordinary category is a cause like any other, and the graph allows for it. So a column of few values needs an
    ID's name, or to be whole numbers that each have the same number of rows.
    """
    rows = np.sort(np.random.default_rng(0).permutation(len(written))[:_SAMPLED_ROWS])
    kept = {column.name: at for at, column in enumerate(table.columns)}
    few, suspects = rows[_spread_out(len(rows), 200)], []
    for name in written.columns:
        is_number = name in kept and table.columns[kept[name]].kind == "number"
        if is_number and (table.columns[kept[name]].block or (table.values[few, kept[name]] % 1 > 0).any()):
            continue
        cells = pd.Series(table.values[rows, kept[name]]) if is_number else written[name].iloc[rows]
        counts = cells.value_counts().to_numpy()
        counts = counts[counts > 0]
        is_named = bool(_ID_WORDS & {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)})
        is_even = (
            cells.dtype.kind in "iuf" and len(counts) >= _FEWEST_UNNAMED and np.mean(counts == np.median(counts)) > 0.8
        )
        if (counts > 1).sum() >= _FEWEST_SUBJECTS and (is_named or is_even or len(counts) > MOST_LEVELS):
            suspects.append((not is_named, counts.std() / counts.mean(), name, cells))
    if not suspects:
        return None
    ranks = _ranks(table, rows)
    for is_unnamed, _, name, cells in sorted(suspects, key=lambda suspect: suspect[:3])[:_MOST_IDS]:
        codes = _codes(cells)
        if table.domain_of_row is not None and _is_nested(table.domain_of_row[rows], codes):
            continue
        if alike := _alike_within(codes, ranks.drop(columns=name, errors="ignore"), in_any_order=not is_unnamed):
            counts = written[name].value_counts().to_numpy()
            if counts[counts > 1].sum() > counts.sum() / 2 and counts.max() < counts.sum() / 4:
                return _Subjects(name, int((counts > 1).sum()), alike, is_unnamed and cells.dtype.kind in "iuf")
    return None


def _is_nested(fine: np.ndarray, coarse: np.ndarray) -> bool:
    return bool(pd.Series(coarse).groupby(fine).nunique().max() <= 1)


def _alike_within(codes: np.ndarray, ranks: pd.DataFrame, in_any_order: bool) -> list[str]:
    """The columns that vary clearly more between the groups than within them."""
    groups = ranks.groupby(codes)
    sizes, means = groups.count(), groups.mean()
    spare = (sizes - 1).clip(lower=0)
    within = (groups.var() * spare).sum() / spare.sum()
    # Each group is compared with the next, so that a smooth effect of a number, such as age, counts for nothing.
    weights = 1 / (1 / sizes + 1 / sizes.shift())
    squares = (means.diff() ** 2 * weights).dropna(how="all")
    between = (squares.sum() - within * squares.count()) / (2 * weights.sum())
    # The log of an F ratio is about normal. Successive differences overlap, which leaves two thirds of their freedom.
    doubt = np.sqrt(3 / squares.count() + 2 / spare.sum())
    found = (squares.mean() > within * np.exp(_SURE * doubt / (2 if in_any_order else 1))) & (
        between > _SHARED * ranks.var()
    )
    if not in_any_order:
        found &= (means.diff() ** 2).mean() > means.var()  # twice the variance if the order means nothing
    return (between / ranks.var())[found].sort_values(ascending=False, kind="stable").index.tolist()
