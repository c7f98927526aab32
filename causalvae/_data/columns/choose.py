"""Which of a frame's columns go into the table, and as what."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import Cells, has_code, holds_plain_numbers, missing_codes
from causalvae._data.columns.indicators import join_indicators
from causalvae._data.columns.kinds import CONSTANT, Kind, LeftOut, Typed, category, only_value, typed_column
from causalvae._data.frames import censored_in
from causalvae._data.read.combine import Combined
from causalvae._data.table import Column, Table, columns_by_node
from causalvae._errors import InputError, counted, lacking_node, listed, matching, select, spelled_as, unknown_name
from causalvae._settings import Settings

_OMITTED = "not in the graph"


class ColumnOptions:
    """What the options say about each column. Given a graph's `nodes`, other columns are left out."""

    def __init__(
        self, combined: Combined, settings: Settings, vector_nodes: bool = False, nodes: Collection[str] | None = None
    ) -> None:
        self._combined, self._settings, names = combined, settings, combined.frame.columns.tolist()
        ignored = {name for pattern in settings.ignore for name in select(pattern, names, "--ignore")}
        self.used = [name for name in names if name not in ignored and name not in (settings.id, settings.domain)]
        self.kinds, self._missing = _asked_kinds(settings, names), missing_codes(settings.missing, names)
        self._modality_of = combined.modality_of | _group_of_column(settings.modality, names, "--modality")
        self._node_of = _group_of_column(self._spelled_out(settings.node), names, "--node")
        self.block_of = {name: name.partition("[")[0] for name in self.used if vector_nodes} | self._node_of
        self.nodes = nodes and list(spelled_as(set(nodes), {self.block_of.get(n, n) for n in names}).values())

    def typed(self, keys: Collection[str] = (), groups: Collection[str] = (), why: str | None = None) -> Table:
        """`keys`, such as the time, are no nodes, and `why` tells of any that the user did not name.

        `groups` are numbers that only name groups.
        """
        frame, names = self._combined.frame, {name for name in self.used if name not in keys}
        columns, values, left_out = list[Column](), np.empty((len(names), len(frame))), dict[str, list[str]]()
        if self.nodes is not None:
            omitted = [name for name in self.used if name in names and self.block_of.get(name, name) not in self.nodes]
            names, left_out = names - set(omitted), {_OMITTED: omitted} if omitted else {}
        for name, cells in frame.items():
            if name not in names:
                continue
            if isinstance(typed := self._typed_column(name, cells, name in groups), LeftOut):
                left_out.setdefault(typed.reason, []).append(name)
            else:
                values[len(columns)] = typed[1]
                columns.append(typed[0])
        kept = {column.name for column in columns}
        constant = [n for n in left_out.get(_OMITTED, ()) if len(Cells.of(frame[n], self._missing[n]).texts) == 1]
        constant += left_out.get(CONSTANT.reason, [])
        table = Table(
            tuple(columns),
            values[: len(columns)].T,
            notes=(*(f"Left out {listed(own, most=20)}: {why}." for why, own in left_out.items()), *self._idle_codes()),
            left_out=tuple(name for name in frame.columns.tolist() if name not in kept),
            constants=tuple((name, only_value(frame[name], self._missing[name])) for name in constant),
        )
        _check_blocks(table.columns)
        vectors = {node for name, node in self._node_of.items() if self.kinds.get(name) == "number"}
        table = join_indicators(table, set(self._node_of.values()) - vectors)
        self._check_enough_nodes(table, why)
        return replace(table, censored=censored_in(frame, table.columns, table.values, self._settings.missing))

    def _spelled_out(self, options: Sequence[str]) -> list[str]:
        """A `--node` without a pattern names modalities, each of which becomes a node."""
        sizes, spelled = Counter(self._modality_of.values()), []
        for option in options:
            if "=" in option or not sizes:
                spelled.append(option)
            elif modalities := matching(option, sizes):
                spelled += [
                    f"{own}={name}" for name, own in self._modality_of.items() if own in modalities and sizes[own] > 1
                ]
            else:
                raise InputError(f"--node: {unknown_name('modality', option, sizes)} Or give it as NAME=PATTERN.")
        return spelled

    def _typed_column(self, name: str, cells: pd.Series, is_group: bool) -> Typed:
        in_block = name in self.block_of and holds_plain_numbers(cells)  # two values there are still coordinates
        kind = self.kinds.get(name, "number" if in_block else None)
        typed = typed_column(name, cells, kind, self._missing[name], self._combined.place)
        if isinstance(typed, LeftOut):
            return typed
        column, values = typed
        if is_group:
            column, values = category(name, Cells.of(pd.Series(values)))
            column = replace(column, gap_codes=typed[0].gap_codes)
        label, unit = self._combined.captions(name)
        modality, block = self._modality_of.get(name), self.block_of.get(name)
        if label or unit or modality is not None or block is not None:
            column = replace(column, modality=modality, block=block, label=label, unit=unit)
        return column, values

    def _idle_codes(self) -> Iterator[str]:
        frame = self._combined.frame
        for option in self._settings.missing:
            codes = missing_codes([option], list(frame.columns))
            if not any(has_code(frame[name], own) for name, own in codes.items() if own):
                yield f"--missing {option} matches no cell."

    def _check_enough_nodes(self, table: Table, why_keys: str | None) -> None:
        if len(table.nodes) >= 2:
            return
        for name in (name for name in self.nodes or () if name not in table.nodes):
            raise lacking_node(name, table.nodes, table.left_out, table.notes)
        hint = " ".join(table.notes) or "Leave more columns in."
        if why_keys:
            hint = " ".join([*table.notes, why_keys, "If one column holds several series, give each its own column."])
        elif self._combined.frame.shape[1] == 1:
            hint = "If its columns are split by an unusual mark, pass --sep."
        raise InputError(
            f"Too few columns: a graph needs at least 2, and {self._combined.origin} has "
            f"{counted(len(table.nodes), 'usable column')}. {hint}"
        )


def _group_of_column(options: Sequence[str], names: Collection[str], flag: str) -> dict[str, str]:
    """A name that is given twice collects the columns of both patterns."""
    group_of: dict[str, str] = {}
    for option in options:
        group, _, pattern = (part.strip() for part in option.partition("="))
        if not group or not pattern:
            raise InputError(f"{flag} takes NAME=PATTERN, such as 'rna=rna_*', not {option!r}.")
        for name in select(pattern, names, f"{flag} {option}"):
            if group_of.setdefault(name, group) != group:
                raise InputError(
                    f"Column {name!r} is in both {flag} {group_of[name]} and {flag} {group}. Narrow a pattern."
                )
    return group_of


def _check_blocks(columns: tuple[Column, ...]) -> None:
    for node, positions in columns_by_node(columns).items():
        members = [columns[position] for position in positions]
        if len({member.block for member in members}) > 1:
            raise InputError(f"--node {node} has the name of a column outside it. Give the node another name.")
        if len(modalities := {member.modality or "none" for member in members}) > 1:
            raise InputError(f"--node {node} spans the modalities {listed(sorted(modalities))}. Keep it within one.")


def _asked_kinds(settings: Settings, names: list[str]) -> dict[str, Kind]:
    categories = {name for pattern in settings.categorical for name in select(pattern, names, "--categorical")}
    numbers = {name for pattern in settings.continuous for name in select(pattern, names, "--continuous")}
    if both := sorted(categories & numbers):
        raise InputError(f"Both --categorical and --continuous name {listed(both)}. Keep one of them.")
    return {name: "category" if name in categories else "number" for name in categories | numbers}
