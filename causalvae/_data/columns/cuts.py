"""Categories that were cut from a number, as `obese` is from `bmi`, or an age group from the age."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import lgamma, log

import numpy as np

from causalvae._data.table import Table
from causalvae._stats.groups import extremes_by

_SCREENED_ROWS = 200  # nearly every pair is ruled out on these alone
_FEWEST_ROWS = 150  # in simulations, groups that a category sets apart pass one time in 20 at 60 rows, in 400 at 300
_BY_CHANCE = 1e-6  # that any pair of the table lines up so
_NEAREST = 6  # values on each side of a cut, whose spacing it is compared with
_LEAP = 8  # times their mean spacing, on the denser side; over nine in ten cuts of a normal column pass
_THICK = 0.3  # a level's first tenth over its first half, from the cut: 0.2 if flat, about 0.5 for a normal tail
_ON_THE_CUT = 0.02  # the share of rows that may share a value across a cut, if the number was rounded afterwards


@dataclass(frozen=True)
class Cut:
    """Columns are positions in the table."""

    target: int
    number: int
    starts: tuple[float, ...]  # for each level but the lowest, the roundest number from which it may start

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.target, self.number)


def find_cuts(table: Table) -> Iterator[Cut]:
    own = [(at, column) for at, column in enumerate(table.columns) if column.block is None and not column.added]
    numbers = np.array([at for at, column in own if column.kind == "number"], int)
    categories = [at for at, column in own if column.kind == "category" and not column.pooled]
    head = table.values[:: max(1, len(table.values) // _SCREENED_ROWS)]
    readings = head[:, numbers]
    for target in categories if len(numbers) else ():
        low, high = np.sort(extremes_by(head[:, target], readings), axis=1)
        for number in numbers[~(high[:-1] > low[1:]).any(axis=0)].tolist():
            if starts := _starts(table.values[:, target], table.values[:, number], len(numbers) * len(categories)):
                yield Cut(target, number, starts)
                break


def _starts(codes: np.ndarray, values: np.ndarray, pairs: int) -> tuple[float, ...]:
    """Where the levels meet, if they all do. A level of one value may as well be the category's own effect."""
    seen = ~np.isnan(codes + values)
    levels = sorted((np.sort(values[seen & (codes == code)]) for code in np.unique(codes[seen])), key=np.median)
    chance = lgamma(len(levels) + 1) + sum(lgamma(len(level) + 1) for level in levels) - lgamma(seen.sum() + 1)
    if seen.sum() < _FEWEST_ROWS or len(levels) < 2 or not all(map(np.ptp, levels)) or chance > log(_BY_CHANCE / pairs):
        return ()
    meet = all(_meet(below, above, seen.sum()) for below, above in pairwise(levels))
    return tuple(_roundest(float(below[-1]), float(above[0])) for below, above in pairwise(levels)) if meet else ()


def _roundest(low: float, high: float) -> float:
    """Above `low` and up to `high`: people cut at 2500, though the next value in the table may be 2523."""
    for digits in range(1, 7):
        if low < (rounded := float(f"{(low + high) / 2:.{digits}g}")) <= high:
            return rounded
    return high


def _meet(below: np.ndarray, above: np.ndarray, rows: int) -> bool:
    """A cut runs through the thick of the values. Groups that a category sets apart thin out, or leave a leap."""
    leap, sides = above[0] - below[-1], (below[-1] - below[::-1], above - above[0])
    if not leap and sum((side == 0).sum() for side in sides) > _ON_THE_CUT * rows:
        return False
    spacing = min(np.diff(np.unique(side)[:_NEAREST]).mean() for side in sides)
    return bool(0 <= leap <= _LEAP * spacing) and any(np.quantile(s, 0.1) <= _THICK * np.median(s) for s in sides)
