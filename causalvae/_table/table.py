"""A typed, checked table: what every learner is given."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["number", "category"] = "number"
    levels: tuple[str, ...] = ()  # code k in `Table.values` stands for levels[k]
    ordered: bool = False
    pooled: tuple[str, ...] = ()  # rare levels that share the last code
    modality: str | None = None
    block: str | None = None  # the vector-valued node that this column is part of
    indicators: tuple[
        str, ...
    ] = ()  # the 0/1 columns that spell the last levels; all zeros is the first, if one is left

    @property
    def own_names(self) -> tuple[str, ...]:
        """The columns of the user's table that this one stands for."""
        return self.indicators or (self.name,)

    @property
    def node(self) -> str:
        return self.block or self.name


def columns_by_node(columns: tuple[Column, ...]) -> dict[str, list[int]]:
    """The positions of each node's columns, with nodes in order of first appearance."""
    positions: dict[str, list[int]] = {}
    for position, column in enumerate(columns):
        positions.setdefault(column.node, []).append(position)
    return positions


@dataclass(frozen=True, eq=False)
class Table:
    columns: tuple[Column, ...]
    values: np.ndarray  # rows × columns, float64, in the user's units; level codes for categories; NaN is a gap
    domains: tuple[str, ...] = ()  # the reference comes first; empty, or at least two
    domain_of_row: np.ndarray | None = None  # positions in `domains`
    intervened: tuple[tuple[str, str], ...] = ()  # (domain, node) pairs that were set by experiment
    notes: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()  # the user's columns that are not in `columns`
    dependent_rows: str | None = None  # the note that rows are not independent

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        """Node names, in the order of every adjacency matrix."""
        return tuple(columns_by_node(self.columns))

    def take(self, rows: np.ndarray) -> "Table":
        domain_of_row = None if self.domain_of_row is None else self.domain_of_row[rows]
        return replace(self, values=self.values[rows], domain_of_row=domain_of_row)
