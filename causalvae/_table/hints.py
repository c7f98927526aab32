"""Notes on columns that were typed by the rules, but perhaps not as the user meant."""

from collections import Counter

import numpy as np
import pandas as pd

from causalvae._table.cells import is_gap_word
from causalvae._table.names import counted, joined, listed
from causalvae._table.source import is_unnamed
from causalvae._table.table import Column

_USUAL_GAP_CODES = (0, -1, -9, -99, -999, -9999, 99, 999, 9999, 99999)
_MOST_CODES = 10
_NEAR_ZERO = 0.1  # of the median: a column whose other values come down this far can as well reach zero
_BY_CHANCE = 0.01  # the equal rows that a row may expect, and still count as copied if it has one


def typing_notes(columns: tuple[Column, ...], values: np.ndarray, settled: set[str]) -> list[str]:
    """`settled` names the columns whose type the user gave."""
    codes, gap_codes, gap_words, notes = [], [], [], []
    for column, cells in zip(columns, map(np.ascontiguousarray, values.T), strict=True):
        if column.kind == "category":
            notes += _level_notes(column, cells)
            gap_words += [f"{level!r} in {column.name!r}" for level in column.levels if _usually_a_gap(level)]
        elif column.block is None:
            if column.name not in settled and _looks_like_codes(cells):
                codes.append(column.name)
            if (code := stray_code(cells)) is not None:
                gap_codes.append((column.name, code, int((cells == code).sum())))
    if codes:
        notes.append(
            f"Read as numbers, though a few whole values may be codes: {listed(codes, most=20)}. That suits counts "
            "and ratings. If the numbers only name groups, pass --categorical."
        )
    if gap_codes:
        found = joined([f"{code} in {name!r} ({counted(rows, 'row')})" for name, code, rows in gap_codes])
        example = "{}={}".format(*gap_codes[0])
        notes.append(
            f"Read as numbers, though they stand apart from the other values: {found}. "
            "If they are true values, as no earnings or no dose would be, nothing needs doing. If they mean that "
            "nothing was measured, they can add edges and turn arrows: "
            f"pass --missing {example!r}, once for each column."
        )
    if gap_words:
        notes.append(f"Read as a level, not as a gap: {joined(gap_words)}. --missing makes it a gap.")
    if repeats := _repeated_rows(values):
        notes.append(
            f"Rows that are exact copies of another: {repeats:,}. If they are separate observations that happen to "
            "agree, keep them. If they were entered twice, delete them: they count as fresh evidence, which can make "
            "false edges look strong and stable."
        )
    if unnamed := [column.name for column in columns if is_unnamed(column.name)]:
        notes.append(f"Columns without a name are called {listed(unnamed)}.")
    return notes


def _repeated_rows(values: np.ndarray) -> int:
    """The number of copies, if many are of rows too distinctive to agree by chance, as rows of zeros do."""
    complete = np.flatnonzero(~np.isnan(values).any(axis=1))
    keys = np.zeros(len(values), dtype=np.uint64)
    for column in values.T:
        keys = pd.util.hash_array(keys) + pd.util.hash_array(column)
    if pd.Series(keys[complete]).duplicated().sum() <= len(values) / 50:
        return 0
    _, firsts, sizes = np.unique(keys[complete], return_index=True, return_counts=True)
    expected, has_rare_value = np.full(len(firsts), float(len(firsts))), np.zeros(len(firsts), dtype=bool)
    for column in values.T:
        codes = pd.factorize(column[complete[firsts]])[0]
        sharers = np.bincount(codes)[codes] - 1
        # A value that no other row has could still have been shared, about as often as the column's others are.
        expected *= np.maximum(sharers, (np.count_nonzero(sharers) + 1) / len(firsts)) / len(firsts)
        has_rare_value |= sharers == 0
    copies = sizes - 1
    return int(copies.sum()) if copies[has_rare_value & (expected < _BY_CHANCE)].sum() > len(values) / 50 else 0


def _usually_a_gap(level: str) -> bool:
    return is_gap_word(level) and level.casefold() != "none"


def _level_notes(column: Column, codes: np.ndarray) -> list[str]:
    notes = []
    if column.pooled:
        rows = int((codes == len(column.levels) - 1).sum())
        notes.append(
            f"Pooled {len(column.pooled):,} rare levels of {column.name!r} ({counted(rows, 'row')}) as "
            f"{column.levels[-1]!r}: {listed(column.pooled, most=5)}."
        )
    written = (*column.levels, *column.pooled)
    spellings = Counter(level.casefold() for level in written)
    if alike := [level for level in written if spellings[level.casefold()] > 1]:
        notes.append(f"Levels of {column.name!r} that differ only in case were kept apart: {listed(alike)}.")
    return notes


def _looks_like_codes(numbers: np.ndarray) -> bool:
    seen = numbers[~np.isnan(numbers)]
    return bool((seen == np.round(seen)).all()) and len(np.unique(seen)) <= min(_MOST_CODES, len(seen) / 4)


def stray_code(numbers: np.ndarray) -> int | None:
    """A usual code for a gap that is repeated at one end of a column, well away from its neighbours."""
    for end, side in ((np.nanmin(numbers), 1), (np.nanmax(numbers), -1)):
        if end in _USUAL_GAP_CODES and (numbers == end).sum() >= 3:
            seen = numbers[~np.isnan(numbers)]
            steps = np.abs(np.diff(np.unique(seen)[::side][:12]))
            if end == 0 and len(steps) and steps[0] < _NEAR_ZERO * abs(np.median(seen[seen != 0])):
                continue  # a floor, as of earnings
            if len(steps) > 2 and steps[0] >= 4 * np.median(steps[1:]):
                return int(end)
    return None
