"""Columns whose values only name groups of rows: the rows of one value are alike, and the next value is no closer."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from causalvae._data.columns.kinds import MOST_LEVELS, RARE_BELOW
from causalvae._data.rows import evenly_spaced, sampled_rows
from causalvae._data.table import Table

SURE = 4.5  # standard errors: by chance, in one table of 3000 with 100 columns
_MOST_COLUMNS, _MOST_ROWS, _MOST_SUSPECTS = 100, 20_000, 30  # limits on the work
_SHARED = 0.15  # the share of a column's variance that belongs to the group; with 8 rows each, it halves the evidence
# Rows of one age are alike wherever people are counted more than once.
_AMOUNTS = frozenset(
    ["age", "years", "months", "weeks", "days", "hours", "minutes", "count", "score", "percent", "pct"]
)
_FEWEST_GROUPS = 10  # among fewer, one cannot see whether neighbouring numbers are alike, and a curve can follow them


def words_in(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def ranks_of(table: Table, rows: np.ndarray | slice) -> pd.DataFrame:
    """Of the columns whose values have an order."""
    ordered = np.flatnonzero([len(column.levels) <= 2 or column.ordered for column in table.columns])
    chosen = ordered[evenly_spaced(len(ordered), _MOST_COLUMNS)]
    return pd.DataFrame(table.values[rows][:, chosen], columns=[table.columns[at].name for at in chosen]).rank()


def numbered_groups(table: Table, names: Collection[str]) -> list[str]:
    """Those of `names` that hold whole numbers in whose order no other column rises, falls or bends."""
    rows, suspects = sampled_rows(len(table.values), _MOST_ROWS), {}
    for column, cells in zip(table.columns, table.values.T, strict=True):
        may_be_label = column.name in names and _AMOUNTS.isdisjoint(words_in(column.name))
        if may_be_label and not (column.levels or column.block or (cells[rows[:200]] % 1 > 0).any()):
            counts = pd.Series(cells[rows]).value_counts()
            is_few = _FEWEST_GROUPS <= len(counts) <= MOST_LEVELS and counts.median() >= RARE_BELOW
            if is_few and _are_like_labels(counts.index):
                suspects[column.name] = cells[rows]
    ranks = ranks_of(table, rows) if suspects else pd.DataFrame()
    found = []
    for name, codes in list(suspects.items())[:_MOST_SUSPECTS]:
        others = ranks.drop(columns=name, errors="ignore")
        if alike_within(codes, others, is_amount=True) and not follows_order(codes, others):
            found.append(name)
    return found


def _are_like_labels(numbers: pd.Index) -> bool:
    """They count up with few left out, or are codes of three to six digits. Doses and durations spread out."""
    if (numbers % 1 > 0).any():
        return False
    low, high = numbers.min(), numbers.max()
    same_length = 100 <= low <= high < 1e6 and len(f"{low:.0f}") == len(f"{high:.0f}")
    return bool(same_length or (low >= 0 and high - low < 3 * len(numbers)))


def follows_order(codes: np.ndarray, ranks: pd.DataFrame) -> bool:
    """Whether the groups' means in any column, or their sizes, are like those of the next group."""
    groups = ranks.groupby(codes)
    profile = groups.mean().assign(**{"": np.sqrt(groups.size())})[groups.size() >= RARE_BELOW]
    likeness = 1 - (profile.diff() ** 2).mean() / (2 * profile.var())  # by von Neumann's ratio
    return bool((likeness * np.sqrt(len(profile)) > 2.5 + np.log(profile.shape[1]) / 4).any())


def alike_within(codes: np.ndarray, ranks: pd.DataFrame, is_amount: bool, bar: float = SURE) -> list[str]:
    """The columns that vary clearly more between the groups than within them, by `bar` standard errors.

    If the codes may be an amount, the groups' means must also not follow its order.
    """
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
    found = (squares.mean() > within * np.exp(bar * doubt)) & (between > _SHARED * ranks.var())
    if is_amount:
        found &= (means.diff() ** 2).mean() > means.var()  # twice the variance if the order means nothing
    return (between / ranks.var())[found].sort_values(ascending=False, kind="stable").index.tolist()
