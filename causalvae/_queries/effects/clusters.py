"""A cause that was set for whole groups, such as villages. The groups are then the units (Abadie et al. 2023)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalvae._data.columns.words import is_named_as_id, words_in
from causalvae._data.time.periods import periods_that_set
from causalvae._errors import matching
from causalvae._queries.effects.estimators.estimator import FEWEST
from causalvae._queries.effects.query import Query
from causalvae._stats.groups import extremes_by

_GROUP_WORDS = {"cluster", "village", "town", "city", "county", "district", "region", "state", "community", "family"}
_GROUP_WORDS |= {"school", "classroom", "clinic", "hospital", "ward", "site", "centre", "center", "litter", "cage"}
_GROUP_WORDS |= {"plot", "farm", "store", "shop", "branch", "firm", "team", "batch"}
_SCREENED_ROWS = 2000
_FEWEST_TURNS = 2  # of the cause along a column of numbers; a threshold on an amount makes none, and a band one


@dataclass(frozen=True, eq=False)
class Groups:
    """A column in each of whose groups the cause has one value."""

    name: str
    codes: np.ndarray  # by row; a row with a gap is a group of its own
    count: int
    is_label: bool  # and not a number that may be an amount, such as each village's size
    can_cluster: bool  # there are enough of them, at each value of the cause, to show how much they differ by chance


def with_clusters(query: Query) -> tuple[Query, list[str]]:
    """The rows are clustered by the coarsest such column, and no label that determines the cause is adjusted for."""
    rows, options = query.rows, query.options
    if rows is None or (query.record.in_time and rows.subjects is None):
        return query, []
    assigned = query.other_column("instrument", options.instrument) if options.instrument else query.estimand.cause
    name = rows.columns[assigned].name
    if (periods := periods_that_set(rows.table, assigned)) is not None:
        note = f"{name} is the same for all subjects, so the interval counts the steps and not the subjects."
        return replace(query, rows=rows.clustered("the time", periods)), [note]
    found = list(_groups(query, assigned))
    labels = [own for own in found if own.is_label]
    query = replace(query, labels=[own.name for own in labels])
    if usable := [own for own in found if own.can_cluster]:
        groups = min(usable, key=lambda own: (not own.is_label, own.count, own.name))
        note = (
            f"{name} is the same in all rows of one {groups.name}, so the interval counts those {groups.count:,} "
            "groups and not the rows."
        )
        return replace(query, rows=rows.clustered(groups.name, groups.codes)), [note]
    if not labels:
        return query, []
    groups = max(labels, key=lambda own: (own.count, own.name))
    note = (
        f"{name} is the same in all rows of one {groups.name}. There are too few such groups to show how much they "
        "differ by chance, so the interval counts only the rows, and any other difference passes for the effect."
    )
    return query, [note]


def _groups(query: Query, assigned: int) -> Iterator[Groups]:
    """A column that --after names follows from the cause, so it did not set it."""
    rows = query.required_rows
    cause, frame = np.where(rows.used, rows.cells[assigned], np.nan), rows.frame
    if rows.domain is not None and (domain := rows.columns[rows.domain]).name not in frame:  # each file is one
        frame = frame.assign(**{domain.name: np.array(domain.levels)[rows.cells[rows.domain].astype(int)]})
    names, ends = list(frame.columns), (assigned, query.estimand.cause, query.estimand.outcome)
    left_out = {name for at in ends for name in rows.columns[at].own_names}
    left_out |= {name for pattern in query.options.after for name in matching(pattern, names)}
    if np.isnan(cause).all():
        return
    step = 1 + len(frame) // _SCREENED_ROWS
    for name in (name for name in names if name not in left_out):
        if not _is_constant_within(cause[::step], _codes(frame[name].iloc[::step])):
            continue
        codes = _codes(frame[name])
        count = len(np.unique(codes[rows.used]))
        if count > rows.used.sum() / 2 or count >= rows.units.max() + 1:
            continue
        if not (_is_constant_within(cause, codes) and _is_constant_within(1.0 * codes, rows.units)):
            continue
        values = extremes_by(codes, cause)[0]
        values = values[~np.isnan(values)]
        is_label = frame[name].dtype.kind not in "iufM" or _is_named_as_group(name)
        if is_label or _turns(values) >= _FEWEST_TURNS:
            compared = query.estimand.settings if assigned == query.estimand.cause else np.unique(values)
            is_replicated = not rows.columns[assigned].levels or all((values == own).sum() >= 2 for own in compared)
            yield Groups(name, codes, count, is_label, count >= FEWEST and is_replicated)


def _codes(column: pd.Series) -> np.ndarray:
    """In the order of the values."""
    codes = pd.factorize(column if column.dtype.kind in "iufM" else column.astype("string"), sort=True)[0]
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def _is_constant_within(values: np.ndarray, groups: np.ndarray) -> bool:
    low, high = extremes_by(groups, values)
    return not (low < high).any()


def _is_named_as_group(name: str) -> bool:
    """As `school` and `school_id` are, and `school_size` is not."""
    words = words_in(name)
    return bool(words) and all(word in _GROUP_WORDS or is_named_as_id(word) for word in words)


def _turns(values: np.ndarray) -> int:
    rises = np.sign(np.diff(values))
    return int(np.count_nonzero(np.diff(rises[rises != 0])))
