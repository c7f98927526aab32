"""One category that is spelled as several 0/1 columns, with or without a column for its reference level."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from os.path import commonprefix

import numpy as np

from causalvae._data.columns.kinds import MOST_LEVELS, unused_label
from causalvae._data.table import Column, Table, columns_by_node
from causalvae._errors import listed, matching
from causalvae._stats.bases import indicators

_CHANCE = 0.01  # of a note on independent columns, allowing for the number of groups that could have been picked
_MOST_NOTES = 10


def _is_indicator(column: Column, values: np.ndarray) -> bool:
    if column.kind == "category":
        return tuple(map(str.casefold, column.levels)) in (("0", "1"), ("false", "true")) and not column.indicators
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def possible_levels(ones: np.ndarray, column: Column) -> np.ndarray:
    """Rows × levels: those that a row's 0/1 cells, some of which may be gaps, leave open."""
    named = (ones == 1).any(axis=1, keepdims=True)
    possible = np.where(named, ones == 1, np.isnan(ones))
    return np.hstack([~named, possible]) if len(column.levels) > len(column.indicators) else possible


def level_codes(ones: np.ndarray, column: Column) -> np.ndarray:
    possible = possible_levels(ones, column)
    return np.where(possible.sum(axis=1) == 1, possible.argmax(axis=1), np.nan)


def indicator_values(codes: np.ndarray, column: Column) -> np.ndarray:
    """The inverse of `level_codes`."""
    return indicators(codes, len(column.levels))[:, -len(column.indicators) :]


def join_indicators(table: Table, nodes: Collection[str]) -> Table:
    """Turn each of these vector-valued nodes into a category, if its columns spell one."""
    columns, values, notes, dropped = list(table.columns), table.values, [], set()
    for node, positions in columns_by_node(table.columns).items():
        if node not in nodes or not 2 <= len(positions) <= MOST_LEVELS:
            continue
        ones = values[:, positions]
        if not all(_is_indicator(columns[at], own) for at, own in zip(positions, ones.T, strict=True)):
            continue
        names = tuple(columns[at].name for at in positions)
        if overlaps := int((np.nansum(ones, axis=1) > 1).sum()):
            notes.append(f"--node {node} is a vector, not a category: {overlaps:,} of its rows have several ones.")
            continue
        levels = (unused_label("none", names), *names) if (ones == 0).all(axis=1).any() else names
        first, *rest = positions
        columns[first] = Column(node, "category", levels, modality=columns[first].modality, indicators=names)
        values = values.copy()
        values[:, first] = level_codes(ones, columns[first])
        dropped.update(rest)
        notes.append(f"Joined 0/1 columns as the category {node!r}, with the levels {listed(levels)}.")
    kept = [at for at in range(len(columns)) if at not in dropped]
    values = np.ascontiguousarray(values[:, kept]) if dropped else values
    return replace(table, columns=tuple(columns[at] for at in kept), values=values, notes=(*table.notes, *notes))


def indicator_notes(table: Table) -> list[str]:
    positions = [
        at
        for at, column in enumerate(table.columns)
        if column.levels and column.block is None and _is_indicator(column, table.values[:, at])
    ]
    names = [table.columns[at].name for at in positions]
    taken = {*table.left_out, *table.nodes, *(name for column in table.columns for name in column.own_names)}
    notes = []
    for group in _exclusive_groups(table.values[:, positions], names):
        members = [names[at] for at in group]
        notes.append(
            f"No row has a 1 in more than one of {listed(members, most=MOST_LEVELS)}. If they spell one category, "
            f"edges between them only say so: join them with {_node_options(members, taken)}."
        )
    return notes[:_MOST_NOTES]


def _exclusive_groups(values: np.ndarray, names: Sequence[str]) -> Iterator[list[int]]:
    """Columns that are never 1 together, where chance does not explain that."""
    ones, seen = (values == 1).astype(np.float32), (~np.isnan(values)).astype(np.float32)
    apart, free = ones.T @ ones == 0, np.ones(len(names), dtype=bool)
    stems = [_stem(name) for name in names]
    for first in np.flatnonzero(apart.any(axis=1)).tolist():
        if not free[first]:
            continue
        group, candidates = [first], free & apart[first]
        for at in sorted(np.flatnonzero(candidates).tolist(), key=lambda at: stems[at] != stems[first]):
            if candidates[at] and len(group) < MOST_LEVELS:
                group.append(at)
                candidates &= apart[at]
        complete = seen[:, group].all(axis=1)
        rows, counts = int(complete.sum()), {at: int(ones[complete, at].sum()) for at in group}
        # A rare column may miss the others by luck. It stays if it is named like one that cannot have.
        total = sum(counts.values())
        sure = [at for at in group if _log_chance([total - counts[at], counts[at]], rows) < math.log(_CHANCE)]
        group = sorted(at for at in group if at in sure or stems[at] in {stems[own] for own in sure} - {""})
        allowance = math.log(_CHANCE) - math.log(math.comb(len(names), len(group)))
        if len(group) > 1 and _log_chance([counts[at] for at in group], rows) < allowance:
            free[group] = False
            yield group


def _log_chance(counts: Sequence[int], rows: int) -> float:
    """That shuffled columns with these numbers of ones never meet: a ratio of multinomial to binomial counts."""
    ways = math.lgamma(rows + 1) - math.lgamma(rows - sum(counts) + 1)
    return ways - sum(math.lgamma(rows + 1) - math.lgamma(rows - count + 1) for count in counts)


def _stem(name: str) -> str:
    """`plan_` of `plan_b`."""
    return re.sub(r"[^\W_]*$", "", name)


def _node_options(members: Sequence[str], taken: set[str]) -> str:
    prefix = commonprefix(members)  # noqa: RUF071 (these are names, not paths)
    prefix = _stem(prefix) or prefix
    node = re.sub(r"[\W_]+$|=", "", prefix).strip() or "group"
    patterns = [f"{prefix}*"] if set(matching(f"{prefix}*", taken)) == set(members) else members
    while node in taken:
        node += "_level"
    taken.add(node)
    return " ".join(f"--node {f'{node}={pattern}'!r}" for pattern in patterns)
