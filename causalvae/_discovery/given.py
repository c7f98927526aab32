"""A given graph in the place of a learner, so that `fit` runs as `learn` does."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from causalvae._data.columns.strays import without_strays
from causalvae._data.table import Table
from causalvae._discovery.codes.denoising import without_noise
from causalvae._discovery.methods import Learner
from causalvae._discovery.subjects import fit_with_levels
from causalvae._graph.graph import CausalGraph
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.checks.verdict import needed_edges
from causalvae._scm.fit import fit
from causalvae._scm.record import Fit, Training


@dataclass(frozen=True)
class Given(Learner):
    graph: CausalGraph

    def fit(self, table: Table, constraints: Constraints, monitor: Monitor) -> Fit:
        monitor.report("Fitting")
        fitting = fit if table.subject_of_row is None else fit_with_levels
        table, as_read = self.without_noise(table, monitor)
        return as_read(fitting(self.graph, table, self.settings.mechanism == "linear", self.settings.seed, monitor))

    def without_noise(self, table: Table, monitor: Monitor) -> tuple[Table, Callable[[Fit], Fit]]:
        """True codes are drawn under the graph and any edges that it lacks, so that a test of it can still fail."""
        count = len(table.nodes)
        known = Constraints(~np.eye(count, dtype=bool), self.graph.dag[:count, :count])
        return without_noise(table, known, self.settings, monitor)

    def load(self) -> None:  # type: ignore[override]
        """It needs no heavy library."""

    def on_resamples(self) -> Learner:
        return _Needed(self.name, self.settings, self.graph)


class _Needed(Given):
    """The graph is the same in every resample, so an edge's stability is how often the rows need it."""

    def fit(self, table: Table, constraints: Constraints, monitor: Monitor) -> Fit:
        return Fit(needed_edges(self.graph, without_strays(table)[0], constraints), Training("not needed"))
