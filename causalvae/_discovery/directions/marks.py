"""The learner's last stage: what is said of each edge."""

import numpy as np

from causalvae._data.columns.hints import hold_codes
from causalvae._data.table import Table
from causalvae._discovery.directions.orient import Orienter
from causalvae._discovery.methods import DagGnnSettings
from causalvae._graph.dags import Graph, dag_of
from causalvae._graph.equivalence import visible_edges
from causalvae._monitor import Monitor
from causalvae._scm.all_rows import Refit
from causalvae._scm.checks.residuals import doubtful_edges, lack_of_fit
from causalvae._scm.data import Data
from causalvae._scm.fit import (
    fitted,
)
from causalvae._scm.mechanisms.adaptors import Adaptors
from causalvae._scm.score import Scorer

_VISIBLE = 20.0  # a χ², about what an edge costs: a witness must be able to show a hidden cause that clearly


def weigh_edges(
    graph: Graph,
    scorer: Scorer,
    everything: Data,
    table: Table,
    adaptors: Adaptors | None,
    contested: np.ndarray,
    settings: DagGnnSettings,
    monitor: Monitor,
) -> tuple[Refit, dict[str, np.ndarray]]:
    """The final graph with its mechanisms, and further fields of its edges as matrices in the score's order."""
    refit = fitted(graph, scorer, everything, monitor)
    return refit, _marks(refit, graph, scorer, table, adaptors, contested, monitor)


def _marks(
    refit: Refit,
    sampled: Graph,
    scorer: Scorer,
    table: Table,
    adaptors: Adaptors | None,
    contested: np.ndarray,
    monitor: Monitor,
) -> dict[str, np.ndarray]:
    """`oriented_by`, `support` and `confounding`. The score cannot orient an edge that only further rows showed."""
    graph, strength, late = refit.graph, refit.strength, dag_of(refit.graph) & ~dag_of(sampled)
    misfit = np.zeros(len(graph)) if monitor.should_stop() else lack_of_fit(scorer, graph)
    orienter = Orienter(scorer, adaptors.cost if adaptors else None, monitor)
    labels = orienter.labels(graph, np.where(late, 0, strength), len(table.values), misfit)
    # Whatever left two columns unmeasured is a hidden cause of both.
    coded = np.pad(hold_codes(table), (0, scorer.data.hidden))[list(scorer.data.coding.positions)]
    labels[(np.outer(coded, coded) | late | contested) & (labels == "data")] = "none"
    doubtful = np.zeros_like(late) if monitor.should_stop() else doubtful_edges(scorer, graph, strength, misfit)
    dag, hidden = dag_of(graph), np.arange(len(graph)) >= len(graph) - scorer.data.hidden
    evidence = np.sqrt(len(table.values) / _VISIBLE) * np.where(doubtful, 0, strength)
    visible = visible_edges(dag, dag & (labels != "none"), hidden, evidence)
    return {
        "oriented_by": labels,
        "support": np.array(["clear", "doubtful"], object)[doubtful.astype(np.int8)],
        "confounding": np.array(["possible", "unlikely"], object)[visible.astype(np.int8)],
    }
