"""Gaps: how many there are, and which columns and modalities were seen together."""

import shlex
from itertools import combinations

import numpy as np

from causalvae._data.table import Table, columns_by_node
from causalvae._errors import counted, joined

_WIDE = 20  # columns


def _modalities(table: Table) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, column in enumerate(table.columns):
        if column.modality is not None:
            positions.setdefault(column.modality, []).append(position)
    return dict(sorted(positions.items()))


def _present(table: Table, groups: dict[str, list[int]]) -> np.ndarray:
    """Rows × groups: whether any of the group's columns has a value."""
    seen = ~np.isnan(table.values)
    return np.column_stack([seen[:, positions].any(axis=1) for positions in groups.values()])


def seen_together(table: Table) -> list[tuple[tuple[str, ...], int]]:
    """Each combination of modalities that occurs, with its number of rows, commonest first."""
    if not (modalities := _modalities(table)):
        return []
    patterns, counts = np.unique(_present(table, modalities), axis=0, return_counts=True)
    names = np.array(list(modalities), dtype=object)
    found = [(tuple(names[pattern]), int(count)) for pattern, count in zip(patterns, counts, strict=True)]
    return sorted(found, key=lambda item: (-item[1], item[0]))


def never_together(table: Table) -> np.ndarray:
    """Nodes × nodes: true where no row has both."""
    if not np.isnan(table.values).any(axis=1).all():
        return np.zeros((len(table.nodes),) * 2, dtype=bool)
    present = _present(table, columns_by_node(table.columns)).astype(np.float32)
    return present.T @ present == 0


def wide_modality_notes(table: Table) -> list[str]:
    modalities = _modalities(table).items()
    wide = [name for name, own in modalities if sum(not table.columns[at].block for at in own) >= _WIDE]
    if not wide:
        return []
    options = " ".join(f"--node {shlex.quote(name)}" for name in wide)
    return [f"Each column of {joined(wide)} is a node of its own. For one node in a modality's place, add {options}."]


def presence_notes(table: Table) -> list[str]:
    gaps = np.isnan(table.values)
    if not gaps.any():
        return []
    share = f"{gaps.mean():.1%}" if gaps.mean() >= 0.001 else "under 0.1%"
    notes = [
        f"Gaps: {counted(gaps.sum(), 'cell')} ({share}) in {counted(gaps.any(axis=1).sum(), 'row')}. Those "
        "rows were kept, assuming that a gap does not depend on the missing value."
    ]
    if apart := _pairs_apart(table):
        notes.append(
            f"Never seen in the same row: {joined(apart)}. The data cannot show an edge between them, so none is "
            "drawn, though one may exist."
        )
    return notes


def _pairs_apart(table: Table) -> list[str]:
    """In words, with whole modalities named once."""
    apart = never_together(table)
    position_of = {node: position for position, node in enumerate(table.nodes)}
    nodes_in = {
        modality: [position_of[table.columns[column].node] for column in columns]
        for modality, columns in _modalities(table).items()
    }
    pairs = []
    for first, second in combinations(nodes_in, 2):
        a, b = nodes_in[first], nodes_in[second]
        if apart[np.ix_(a, b)].all():
            apart[np.ix_(a, b)] = apart[np.ix_(b, a)] = False
            pairs.append(f"the columns of {first!r} with those of {second!r}")
    return pairs + [f"{table.nodes[a]!r} with {table.nodes[b]!r}" for a, b in np.argwhere(np.triu(apart))]
