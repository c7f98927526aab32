"""Knowledge on the way into a published method, and its weights on the way out."""

from dataclasses import replace

import numpy as np

from causalvae._graph.dags import descendants, heaviest_dag
from causalvae._knowledge.constraints import Constraints
from causalvae._learners.fit import Fit, Training
from causalvae._table.table import Table

# What `h` sees in place of a required edge's squared weight. The edge is in the graph however small its weight is,
# so a cycle through it must always cost.
REQUIRED_IN_H = 1.0


def open_edges(constraints: Constraints) -> np.ndarray:
    """The edges that may get a weight: allowed, and not against a path of required edges."""
    return constraints.allowed & ~descendants(constraints.required).T


def fit_from_weights(
    table: Table,
    constraints: Constraints,
    weights: np.ndarray,
    threshold: float,
    training: Training,
    notes: tuple[str, ...],
) -> Fit:
    """Keep the weights above the threshold, less the weakest edge of any cycle that is left."""
    from causalvae._daggnn.learner import describe_graph

    above = np.abs(weights) > threshold
    dag = heaviest_dag(np.abs(weights) * above, constraints.required)
    if cut := int((above & ~dag).sum()):
        notes += (f"Edges above the threshold formed cycles, so the weakest were left out: {cut} in all.",)
    if training.ending == "not converged":
        notes += (f"Training did not converge: h ended at {training.h:.1e}, above 1e-08. Large values can cause this.",)
    fit = describe_graph(table, dag, training)
    decided = constraints.required | ~open_edges(constraints).T
    return replace(fit, oriented_by=np.where(decided, "knowledge", fit.oriented_by), notes=(*notes, *fit.notes))


def share_done(h: float, tolerance: float) -> float:
    """Progress, as the share of the way from h = 1 to the tolerance on a log scale."""
    return float(np.clip(np.log(max(h, tolerance)) / np.log(tolerance), 0, 1))
