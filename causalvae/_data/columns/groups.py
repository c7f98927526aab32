"""Columns whose values only name groups of rows: the rows of one value are alike, and the next value is no closer."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from causalvae._data.columns.cells import has_fractions
from causalvae._data.columns.kinds import MOST_LEVELS, RARE_BELOW
from causalvae._data.columns.words import is_named_as_amount, is_named_as_group
from causalvae._data.rows import evenly_spaced, sampled_rows
from causalvae._data.table import Table
from causalvae._stats.gaps import nan_mean, nan_variance
from causalvae._stats.groups import group_sizes, means_by, sums_by
from causalvae._stats.ranks import mid_ranks

SURE = 4.5  # standard errors: by chance, in one table of 3000 with 100 columns
_MOST_COLUMNS, _MOST_ROWS, _MOST_SUSPECTS = 100, 20_000, 30  # limits on the work
_SHARED = 0.15  # the share of a column's variance that belongs to the group; with 8 rows each, it halves the evidence
_PILE = 1 / 3  # of the rows; a column that starts at 0 and has one value this often is a count or a score
_FEWEST_GROUPS = 10  # among fewer, one cannot see whether neighbouring numbers are alike, and a curve can follow them


class Ranks(NamedTuple):
    """Of the columns whose values have an order."""

    names: list[str]
    values: np.ndarray

    @classmethod
    def of(cls, table: Table, rows: np.ndarray | slice = slice(None)) -> "Ranks":
        ordered = np.flatnonzero([len(column.levels) <= 2 or column.ordered for column in table.columns])
        chosen = ordered[evenly_spaced(len(ordered), _MOST_COLUMNS)]
        return cls([table.columns[at].name for at in chosen], mid_ranks(table.values[:, chosen][rows]))

    def without(self, *names: str) -> np.ndarray:
        return self.values[:, [name not in names for name in self.names]]


def _by_group(codes: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a code: their groups, numbered from 0 in the codes' order, and their values."""
    known = ~np.isnan(codes)
    return np.unique(codes[known], return_inverse=True)[1], values[known]


def named_groups(table: Table, names: Collection[str]) -> list[str]:
    """Those of `names` that hold a few whole numbers under a name such as `race` or `site`."""
    found = []
    for column, cells in zip(table.columns, table.values.T, strict=True):
        if column.name in names and not column.levels and is_named_as_group(column.name) and not has_fractions(cells):
            counts = group_sizes(cells)
            if len(counts) <= MOST_LEVELS and np.median(counts) >= RARE_BELOW:
                found.append(column.name)
    return found


def numbered_groups(table: Table, names: Collection[str]) -> list[str]:
    """Those of `names` that hold whole numbers in whose order no other column rises, falls or bends."""
    rows, suspects = sampled_rows(len(table.values), _MOST_ROWS), {}
    for at in np.flatnonzero(~has_fractions(table.values[rows[:200]])):
        column, codes = table.columns[at], table.values[rows, at]
        is_number = column.name in names and not (column.levels or column.block)
        # Rows of one age are alike wherever people are counted more than once.
        if is_number and not is_named_as_amount(column.name) and _may_be_levels(codes):
            suspects[column.name] = codes
    if not suspects:
        return []
    ranks = Ranks.of(table, rows)
    return [
        name
        for name, codes in list(suspects.items())[:_MOST_SUSPECTS]
        if is_clustered(codes, others := ranks.without(name), is_amount=True) and not follows_order(codes, others)
    ]


def _may_be_levels(codes: np.ndarray) -> bool:
    counts = group_sizes(codes)
    return bool(
        _FEWEST_GROUPS <= len(counts) <= MOST_LEVELS and np.median(counts) >= RARE_BELOW and are_like_labels(codes)
    )


def are_like_labels(codes: np.ndarray) -> bool:
    """They count up with few left out, or are codes of three to six digits. Doses and durations spread out."""
    counts, low, high = group_sizes(codes), np.nanmin(codes), np.nanmax(codes)
    if has_fractions(codes) or (low == 0 and counts.max() > _PILE * counts.sum()):
        return False
    same_length = 100 <= low <= high < 1e6 and len(f"{low:.0f}") == len(f"{high:.0f}")
    return bool(same_length or (low >= 0 and high - low < 3 * len(counts)))


def follows_order(codes: np.ndarray, ranks: np.ndarray) -> bool:
    """Whether the groups' means in any column, or their sizes, are like those of the next group."""
    groups, cells = _by_group(codes, ranks)
    sizes = np.bincount(groups)
    profile = np.column_stack([means_by(groups, cells), np.sqrt(sizes)])[sizes >= RARE_BELOW]
    with np.errstate(all="ignore"):
        likeness = 1 - nan_mean(np.diff(profile, axis=0) ** 2) / (2 * nan_variance(profile))  # von Neumann's ratio
    return bool((likeness * np.sqrt(len(profile)) > 2.5 + np.log(profile.shape[1]) / 4).any())


def is_clustered(codes: np.ndarray, ranks: np.ndarray, is_amount: bool, bar: float = SURE) -> bool:
    """Whether any column varies clearly more between the groups than within them, by `bar` standard errors.

    If the codes may be an amount, the groups' means must also not follow its order.
    """
    groups, cells = _by_group(codes, ranks)
    sizes, means = sums_by(groups, 1.0 * ~np.isnan(cells)), means_by(groups, cells)
    # Each group is compared with the next, so that a smooth effect of a number, such as age, counts for nothing.
    steps = np.diff(means, axis=0) ** 2
    pairs, spare = (~np.isnan(steps)).sum(axis=0), np.maximum(sizes - 1, 0).sum(axis=0)
    with np.errstate(all="ignore"):  # a column with too few cells gets NaN, and is not found
        within = np.nansum((cells - means[groups]) ** 2, axis=0) / spare
        weights = 1 / (1 / sizes[1:] + 1 / sizes[:-1])
        square = nan_mean(steps * weights)
        between = (square - within) * pairs / (2 * weights.sum(axis=0))
        # The log of an F ratio is about normal. Successive differences overlap, and keep two thirds of their freedom.
        found = square > within * np.exp(bar * np.sqrt(3 / pairs + 2 / spare))
    found &= between > _SHARED * nan_variance(ranks)
    if is_amount:
        found &= nan_mean(steps) > nan_variance(means)  # twice the variance if the order means nothing
    return bool(found.any())
