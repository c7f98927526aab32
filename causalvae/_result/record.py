"""Everything that a run learned: the content of a saved result."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from causalvae._learners.fit import Shift, Training
from causalvae._table.table import Column, columns_by_node

if TYPE_CHECKING:
    from causalvae._checks import Checks
    from causalvae._mechanisms.model import Model
    from causalvae._summaries import Summaries


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    weight: float | None  # None where a category or a vector-valued node is involved
    strength: float
    oriented_by: str
    stability: float | None = None
    support: str = "clear"  # or "doubtful", if misfit at this edge could account for it


@dataclass(frozen=True, eq=False)
class Record:
    """Matrices are nodes × nodes in the order of `nodes`. No field holds rows of data."""

    columns: tuple[Column, ...]
    rows: int
    gaps: tuple[int, ...]  # empty cells in each column
    edges: tuple[Edge, ...]  # strongest first
    training: Training
    settings: dict[str, Any] = field(default_factory=dict)  # `Settings.to_dict()`
    sources: tuple[str, ...] = ()  # the data files as the user named them; empty for a table in memory
    inputs: tuple[str, ...] = ()  # their absolute paths, which no output may replace; not saved
    notes: tuple[str, ...] = ()
    dependent_rows: str | None = None  # the note that rows are not independent, which is also the first of `notes`
    domains: tuple[str, ...] = ()  # the reference comes first
    domain_rows: tuple[int, ...] = ()
    intervened: tuple[tuple[str, str], ...] = ()  # (domain, node)
    shifts: tuple[Shift, ...] = ()
    seen_together: tuple[tuple[tuple[str, ...], int], ...] = ()  # each combination of modalities, and its rows
    figures: dict[str, float] = field(default_factory=dict)
    resamples: int = 0
    shares: np.ndarray | None = None  # the share of resamples with each arrow
    model: "Model | None" = None
    summaries: "Summaries | None" = None
    checks: "Checks | None" = None

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        return tuple(columns_by_node(self.columns))

    @cached_property
    def position(self) -> dict[str, int]:
        return {node: position for position, node in enumerate(self.nodes)}

    @cached_property
    def dag(self) -> np.ndarray:
        return self._matrix(self.edges)

    @cached_property
    def undirected(self) -> np.ndarray:
        """The edges of `dag` whose direction is open."""
        return self._matrix(tuple(edge for edge in self.edges if edge.oriented_by == "none"))

    def _matrix(self, edges: tuple[Edge, ...]) -> np.ndarray:
        matrix = np.zeros((len(self.nodes), len(self.nodes)), dtype=bool)
        for edge in edges:
            matrix[self.position[edge.source], self.position[edge.target]] = True
        return matrix
