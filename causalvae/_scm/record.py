"""What a learner hands back, and everything that a result holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from causalvae._data.table import Column, Table, columns_by_node
from causalvae._graph.draws import causal_orders
from causalvae._graph.graph import CausalGraph, Edge
from causalvae._graph.knowledge import Barred

if TYPE_CHECKING:
    from causalvae._data.time.timeline import Timeline
    from causalvae._scm.block_links import BlockLink
    from causalvae._scm.checks.residuals import Checks
    from causalvae._scm.checks.verdict import Verdict
    from causalvae._scm.model import SCM
    from causalvae._scm.summaries import Summaries


@dataclass(frozen=True)
class Training:
    ending: Literal["converged", "not converged", "stopped", "not needed"]
    h: float | None = None
    history: tuple[dict[str, float], ...] = ()  # one row per solve: "elbo" or "loss", "h", "lambda", "c"


@dataclass(frozen=True)
class Shift:
    """One node that moved in one domain, against the reference."""

    domain: str
    node: str
    kind: Literal["reading", "noise", "slope"]
    size: float  # in standard deviations
    ambiguous: bool = False  # at a node without children, a shifted reading and shifted noise look the same


@dataclass(frozen=True, eq=False)
class Fit:
    """A graph, and what was found on the way to it. Its nodes are the table's, then those of `added`."""

    graph: CausalGraph
    training: Training
    model: "SCM | None" = None
    shifts: tuple[Shift, ...] = ()
    figures: dict[str, float] = field(default_factory=dict)  # "a_distance_before", "a_distance_after", "vrr"
    notes: tuple[str, ...] = ()
    added: tuple[Column, ...] = ()  # hidden causes
    reading_noise: dict[str, float] = field(default_factory=dict)  # by column, as a share of its variance
    block_links: "tuple[BlockLink, ...]" = ()

    def completed(self, table: Table) -> Table:
        """The table as the mechanisms see it: with a draw of each hidden cause, and of each noisy reading's truth."""
        values = self.model.completed(table.values, table.domain_of_row) if self.model else table.values
        return replace(table, columns=table.columns + self.added, values=values)


@dataclass(frozen=True, eq=False)
class Record:
    """Matrices are nodes × nodes in the order of `nodes`. No field holds rows of data."""

    columns: tuple[Column, ...]  # the user's
    rows: int
    gaps: tuple[int, ...]  # empty cells in each column
    graph: CausalGraph  # over `model_columns`, with the strongest edges first
    training: Training
    settings: dict[str, Any] = field(default_factory=dict)  # `Settings.to_dict()`
    sources: tuple[str, ...] = ()  # the data files as the user named them; empty for a table in memory
    inputs: tuple[str, ...] = ()  # their absolute paths, which no output may replace
    checksums: tuple[str, ...] = ()  # the SHA-256 of each of `inputs` when it was read; empty if it was a pipe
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
    resampled_hidden: Sequence[Sequence[Sequence[int]]] = ()  # by resample and hidden cause, the nodes that it acts on
    model: "SCM | None" = None
    summaries: "Summaries | None" = None
    checks: "Checks | None" = None
    verdict: "Verdict | None" = None  # only of a graph that was given to `fit`
    added: tuple[Column, ...] = ()  # what the model holds beyond the user's columns
    reading_noise: dict[str, float] = field(default_factory=dict)  # by column, as a share of its variance
    barred: tuple[Barred, ...] = ()  # by the user's knowledge
    by_design: tuple[str, ...] = ()  # the columns that a cutoff or a start date sets
    timeline: "Timeline | None" = None  # with --time or --subject
    hinted: tuple[str, ...] = ()  # the nodes whose names suggest that they come first
    block_links: "tuple[BlockLink, ...]" = ()  # the edges at trained codes

    @property
    def in_time(self) -> bool:
        return bool(self.timeline and self.timeline.clock)

    @property
    def model_columns(self) -> tuple[Column, ...]:
        return self.columns + self.added

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        """The user's, which come first in the graph."""
        return tuple(columns_by_node(self.columns))

    @cached_property
    def hidden(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.graph.nodes if node.hidden)

    @cached_property
    def hidden_edges(self) -> tuple[Edge, ...]:
        """Those that join a hidden cause to another, or to one of the user's nodes."""
        hidden, known = set(self.hidden), {*self.hidden, *self.nodes}
        ends = ((edge, {edge.source, edge.target}) for edge in self.graph.edges)
        return tuple(edge for edge, pair in ends if pair & hidden and pair <= known)

    @cached_property
    def hidden_shares(self) -> np.ndarray:
        """The share of resamples in which each pair of nodes has a hidden cause in common."""
        counts = np.zeros((len(self.nodes),) * 2)
        for causes in self.resampled_hidden:
            together = np.zeros(counts.shape, bool)
            for nodes in causes:
                together[np.ix_(nodes, nodes)] = True
            counts += together
        np.fill_diagonal(counts, 0)
        return counts / max(self.resamples, 1)

    @property
    def graph_is_given(self) -> bool:
        return self.verdict is not None

    @property
    def has_chances(self) -> bool:
        """Whether edges have `p_link` and `p_arrow`, as those of the default learner do."""
        return not self.graph_is_given and any(edge.p_arrow is not None for edge in self.graph.edges)

    @cached_property
    def orders(self) -> np.ndarray | None:
        """Draws × nodes: each node's place in a causal order of each likely graph. None for a graph without chances."""
        if not self.has_chances:
            return None
        return causal_orders(self.graph, len(self.nodes), self.barred, self.hinted)

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        """Those among the user's nodes, at any lag."""
        own = set(self.nodes)
        return tuple(edge for edge in self.graph.folded if edge.source in own and edge.target in own)
