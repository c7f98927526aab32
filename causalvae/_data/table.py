"""A typed, checked table, and how small and how large it may be."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from causalvae._errors import InputError
from causalvae._graph.graph import Node

if TYPE_CHECKING:
    from causalvae._data.columns.censoring import Censored
    from causalvae._data.columns.formula import Formula
    from causalvae._data.time.timeline import Timeline

FEWEST_ROWS = 10
MOST_ROWS = 5_000_000
MOST_COLUMNS = 5_000
MOST_CELLS = 100_000_000
MOST_BYTES = 2_000_000_000


def check_size(origin: str, rows: int, columns: int, so_far: bool = False) -> None:
    """With `so_far`, the rest of the file has not been counted."""
    has = "has at least" if so_far else "has"
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{origin} {has} {columns:,} columns, and the limit is {MOST_COLUMNS:,}. Keep the columns that matter. "
            "If each row is a variable, transpose the table."
        )
    if rows > MOST_ROWS:
        raise InputError(f"{origin} {has} {rows:,} rows, and the limit is {MOST_ROWS:,}. Use a random sample of them.")
    if rows * columns > MOST_CELLS:
        raise InputError(
            f"{origin} {has} {rows:,} rows of {columns:,} columns, and the limit is {MOST_CELLS:,} cells. "
            "Use a random sample of the rows."
        )


def check_bytes(origin: str, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{origin} is over the limit of {MOST_BYTES / 1e9:g} GB. Use a random sample of its rows.")


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["number", "category"] = "number"
    levels: tuple[str, ...] = ()  # code k in `Table.values` stands for levels[k]
    ordered: bool = False
    pooled: tuple[str, ...] = ()  # rare levels that share the last code
    modality: str | None = None
    block: str | None = None  # the vector-valued node that this column is part of
    # The 0/1 columns that spell the last levels. All zeros is the first, if one is left.
    indicators: tuple[str, ...] = ()
    # What the model adds to the user's columns: a hidden cause, whose cells are all gaps, or something that is taken as
    # given and has no causes, such as the calendar or an earlier step.
    added: Literal["hidden", "given"] | None = None
    lag: int = 0
    of: str | None = None  # with a lag, the node whose past this is
    label: str | None = None  # what it measures, in the words of a Stata or SPSS file
    unit: str | None = None
    randomised: bool = False  # assigned by chance, so it has no cause, seen or hidden
    gap_codes: tuple[float, ...] = ()  # numbers that were found to stand for "no answer"
    floor: float | None = None  # the value that stands for any reading below the limit of measurement
    ceiling: float | None = None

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


def graph_nodes(columns: tuple[Column, ...]) -> tuple[Node, ...]:
    firsts = (columns[positions[0]] for positions in columns_by_node(columns).values())
    return tuple(Node(column.node, column.lag, column.of, column.added == "hidden") for column in firsts)


@dataclass(frozen=True, eq=False)
class Table:
    columns: tuple[Column, ...]  # the user's, then any that were added
    values: np.ndarray  # rows × columns, float64, in the user's units; level codes for categories; NaN is a gap
    domains: tuple[str, ...] = ()  # the reference comes first; empty, or at least two
    domain_of_row: np.ndarray | None = None  # positions in `domains`
    intervened: tuple[tuple[str, str], ...] = ()  # (domain, node) pairs that were set by experiment
    notes: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()  # the user's columns that are not in `columns`
    constants: tuple[tuple[str, str], ...] = ()  # those of them that hold one value, with that value
    dependent_rows: str | None = None  # the note that rows are not independent
    subject_of_row: np.ndarray | None = None  # numbered from 0
    step_of_row: np.ndarray | None = None  # whole steps of time
    series_of_row: np.ndarray | None = None  # with steps: the subject, or the domain if domains run side by side
    timeline: "Timeline | None" = None  # with --time or --subject
    formulas: "list[Formula] | None" = None  # the computed columns, if loading looked for them
    shares: tuple[tuple[int, ...], ...] = ()  # the columns of each whole
    written: np.ndarray | None = None  # the user's columns and their past as they were, if `values` has them rescaled
    censored: "tuple[Censored, ...]" = ()  # the cells beyond a limit, which hold draws; a part of a table forgets them
    coded: tuple[str, ...] = ()  # the blocks whose columns hold their trained codes

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        """Node names, in the order of every adjacency matrix."""
        return tuple(columns_by_node(self.columns))

    def as_written(self) -> "Table":
        if self.written is None:
            return self
        return replace(self, values=np.hstack([self.written, self.values[:, self.written.shape[1] :]]), written=None)

    def take(self, rows: np.ndarray | slice) -> "Table":
        by_row = ("values", "written", "domain_of_row", "subject_of_row", "step_of_row", "series_of_row")
        parts = {name: own[rows] for name in by_row if (own := getattr(self, name)) is not None}
        return replace(self, censored=(), **parts)

    def only(self, nodes: np.ndarray) -> "Table":
        """The columns of these nodes."""
        if len(nodes) == len(self.nodes):
            return self
        names = {self.nodes[node] for node in nodes}
        kept = [at for at, column in enumerate(self.columns) if column.node in names]
        intervened = tuple(pair for pair in self.intervened if pair[1] in names)
        columns = tuple(self.columns[at] for at in kept)
        by_position = {"formulas": None, "shares": (), "written": None, "censored": ()}  # which no longer holds
        return replace(self, columns=columns, values=self.values[:, kept], intervened=intervened, **by_position)  # type: ignore[arg-type]
