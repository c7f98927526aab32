"""Columns and cells that were typed by the rules, but perhaps not as the user meant them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import as_text, has_fractions, is_gap_word
from causalvae._data.columns.gap_codes import zero_stands_apart
from causalvae._data.columns.kinds import MOST_LEVELS
from causalvae._data.columns.words import is_named_as_amount, is_named_as_time
from causalvae._data.read.source import is_unnamed
from causalvae._data.table import Column, Table, columns_by_node
from causalvae._errors import counted, joined, listed
from causalvae._stats.groups import extremes_by

_MOST_CODES = 10
_BY_CHANCE = 0.01  # the equal rows that a row may expect, and still count as copied if it has one
_SCREENED_ROWS = 200  # nearly every pair is ruled out on these alone
_FEWEST_REPEATS = 10  # rows beyond one a level; with fewer, a pair may be nested by chance
# Names from survey programs and public surveys, and those that may as well be a body's or a parcel's weight.
_SURVEY_WEIGHT = re.compile(
    r"((sampl(e|ing)|samp|survey|svy|design|final|fnl|person|per|hh|pop|post(strat)?|p|ip)(w|wt|wgt|wght|weights?))\d*"
    r"|wt(mec|int|ss|fa)\w*|\w*(wgt|wght)\w*"
)
_ANY_WEIGHT = re.compile(r"w|wt|weights?")
_BODY_WEIGHT = re.compile(r"l?(b|birth|body|post)(wt|wgt|wght)\w*")
_FREQUENCY = re.compile(r"(?i)freq|frequency|counts?|n")
_MANY_PEOPLE = 1000  # that one respondent stands for; few things that are weighed average this and vary as widely


def typing_notes(table: Table, asked: set[str], groups: list[str]) -> list[str]:
    """`asked` names the columns whose type the user gave, and `groups` the numbers that were found to name groups."""
    cells_of = list(zip(table.columns, np.ascontiguousarray(table.values.T), strict=True))
    numbers = {own.name: cells for own, cells in cells_of if not (own.levels or own.block)}
    return [
        *(note for column, cells in cells_of if column.levels for note in _level_notes(column, cells)),
        *_retyping_notes(table.columns, groups),
        *_number_notes(numbers, asked),
        *_frequency_notes(table),
        *_other_notes(table),
    ]


def _retyping_notes(columns: tuple[Column, ...], groups: list[str]) -> Iterator[str]:
    if coded := [f"{joined(list(map(as_text, own.gap_codes)))} in {own.name!r}" for own in columns if own.gap_codes]:
        yield (
            f"Read as codes for no answer, and so as gaps: {'; '.join(coded[:8])}{'; and more' if coded[8:] else ''}. "
            "If they are true values, pass --continuous COL."
        )
    if groups:
        yield (
            f"Read as groups, by their names or since the order of their numbers means nothing: {listed(groups)}. "
            "If they are amounts, pass --continuous COL."
        )


def _number_notes(numbers: dict[str, np.ndarray], asked: set[str]) -> Iterator[str]:
    unsure = (name for name in numbers if not (name in asked or is_named_as_amount(name) or is_named_as_time(name)))
    if few := [name for name in unsure if _has_few_whole_values(numbers[name])]:
        yield f"Read as counts or ratings: {listed(few, most=20)}. If the numbers only name groups, pass --categorical."
    if zeros := {name: int((cells == 0).sum()) for name, cells in numbers.items() if zero_stands_apart(cells)}:
        found = joined([f"0 in {name!r} ({counted(rows, 'row')})" for name, rows in zeros.items()])
        yield (
            f"Read as numbers, though they stand apart from the other values: {found}. If they mean that nothing was "
            f"measured, they can add edges and turn arrows: pass --missing {f'{next(iter(zeros))}=0'!r} for each."
        )
    if weights := [name for name, cells in numbers.items() if _looks_like_weights(name, cells)]:
        yield (
            f"These look like sampling weights: {listed(weights)}. The graph takes them as a variable, and weighs all "
            f"rows alike. If they are weights, pass --ignore {weights[0]!r} here, and --weights to effect --data."
        )


def _frequency_notes(table: Table) -> Iterator[str]:
    """For a cross-tabulation: each combination of a few columns' levels stands once, beside its number of cases."""
    for at, column in enumerate(table.columns):
        counts = table.values[:, at]
        if table.timeline or column.levels or not _FREQUENCY.fullmatch(column.name) or has_fractions(counts):
            continue
        others = pd.DataFrame(np.delete(table.values, at, axis=1))
        levels = others.nunique().to_numpy(float)
        is_grid = len(levels) > 1 and levels.max() <= MOST_LEVELS and levels.prod() <= 4 * len(others)
        if is_grid and (counts >= 0).all() and not others.duplicated().any():
            yield (
                f"This looks like a table of counts, but each row was taken as one case, so the other columns seem "
                f"unrelated. If {column.name!r} counts cases, repeat each row that often and drop the column. In "
                f"pandas: df.loc[df.index.repeat(df.pop({column.name!r}))]"
            )


def _other_notes(table: Table) -> Iterator[str]:
    levels = ((level, column.name) for column in table.columns for level in column.levels)
    if gap_words := [(level, name) for level, name in levels if _usually_a_gap(level)]:
        found = joined([f"{level!r} in {name!r}" for level, name in gap_words])
        yield f"Read as a level, not as a gap: {found}. To make it a gap, pass --missing {gap_words[0][0]!r}."
    if table.step_of_row is None and (repeats := _repeated_rows(table.values)):
        yield (
            f"Rows that are exact copies of another: {repeats:,}. If they are separate observations that happen to "
            "agree, keep them. If they were entered twice, delete them: they count as fresh evidence, which can make "
            "false edges look strong and stable."
        )
    if unnamed := [column.name for column in table.columns if is_unnamed(column.name)]:
        yield f"Columns without a name are called {listed(unnamed)}."


def _looks_like_weights(name: str, cells: np.ndarray) -> bool:
    """A plain "weight" must also average 1, or spread widely in numbers that no scales show: computed or large."""
    name = re.sub(r"[\s_.-]", "", name.casefold())
    named = bool(_SURVEY_WEIGHT.fullmatch(name)) and not _BODY_WEIGHT.fullmatch(name)
    if not (named or _ANY_WEIGHT.fullmatch(name)) or not (cells >= 0).all():
        return False
    is_weighed = np.allclose(cells, cells.round(2), rtol=1e-6) and np.median(cells) < _MANY_PEOPLE
    is_spread = name != "w" and cells.std() > 0.5 * cells.mean()
    return named or abs(cells.mean() - 1) < 0.01 or (is_spread and not is_weighed)


def _repeated_rows(values: np.ndarray) -> int:
    """The number of copies, if many are of rows too distinctive to agree by chance, as rows of zeros do."""
    complete = np.flatnonzero(~np.isnan(values).any(axis=1))
    keys = np.zeros(len(complete), dtype=np.uint64)
    for column in values.T:
        keys = pd.util.hash_array(keys) + pd.util.hash_array(column[complete])
        if len(keys) - len(pd.unique(keys)) <= len(values) / 50:
            return 0
    _, firsts, sizes = np.unique(keys, return_index=True, return_counts=True)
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
    spellings = Counter(map(_plainest, written))
    if alike := [level for level in written if spellings[_plainest(level)] > 1]:
        notes.append(
            f"Levels of {column.name!r} that differ only in case, spacing or a last stop were kept apart: "
            f"{listed(alike)}."
        )
    return notes


def _plainest(level: str) -> str:
    """NFKC makes full-width letters ordinary ones."""
    return " ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".,;")


def _has_few_whole_values(numbers: np.ndarray) -> bool:
    if has_fractions(numbers):
        return False
    seen = numbers[~np.isnan(numbers)]
    return len(np.unique(seen)) <= min(_MOST_CODES, len(seen) / 4)


def nesting_notes(table: Table) -> list[str]:
    positions = [position for position, column in enumerate(table.columns) if column.kind == "category"]
    codes = table.values[:, positions]
    unpooled = codes.copy()
    for own, position in zip(unpooled.T, positions, strict=True):
        if table.columns[position].pooled:  # pooled cities lie in several countries
            own[own == len(table.columns[position].levels) - 1] = np.nan
    nested = {
        (fine, int(coarse))
        for fine in range(len(positions))
        for coarse in np.flatnonzero(_determined(unpooled[:_SCREENED_ROWS, fine], codes[:_SCREENED_ROWS]))
        if coarse != fine and _is_nested(unpooled[:, fine], codes[:, coarse])
    }
    names = [repr(table.columns[position].name) for position in positions]
    found = [
        f"{names[fine]} {'is a relabelling of' if (coarse, fine) in nested else 'determines'} {names[coarse]}"
        for fine, coarse in sorted(nested)
        if fine < coarse or (coarse, fine) not in nested
    ]
    advice = (
        "An edge between them is a definition, not a cause, and either may take the other's edges. Consider --ignore."
    )
    return [f"Nested categories: {joined(found)}. {advice}"] if found else []


def _determined(fine: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which of `others` have one value within each level of `fine`."""
    return ~np.less(*extremes_by(fine, others)).any(axis=0)


def _is_nested(fine: np.ndarray, coarse: np.ndarray) -> bool:
    both = ~np.isnan(fine + coarse)
    pairs, counts = np.unique(fine[both] + 1j * coarse[both], return_counts=True)
    levels = len(np.unique(pairs.real))
    return len(pairs) == levels and len(np.unique(pairs.imag)) > 1 and counts.sum() - levels >= _FEWEST_REPEATS


def hold_codes(table: Table) -> np.ndarray:
    """For each node, whether it has zeros that may stand for "not measured"."""
    firsts = (positions[0] for positions in columns_by_node(table.columns).values())
    return np.array([table.columns[at].kind == "number" and zero_stands_apart(table.values[:, at]) for at in firsts])
