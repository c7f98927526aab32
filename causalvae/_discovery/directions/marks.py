"""What is said of each edge of the final graph: its chances, what directs it, and what could account for it."""

import numpy as np
from scipy.special import expit, logit

from causalvae._discovery.directions.evidence import SURE, ArrowEvidence
from causalvae._discovery.directions.links import link_chances
from causalvae._discovery.state import State
from causalvae._graph.dags import dag_of, edge_ends, reachable
from causalvae._graph.draws import packed
from causalvae._graph.equivalence import visible_edges
from causalvae._scm.all_rows import Refit
from causalvae._scm.checks.residuals import doubtful_edges, lack_of_fit

_OWN_ODDS = 1.1  # the least that the rows must say for an arrow itself, whatever its neighbours suggest
_MOVED = 0.1  # in chance; by this much names must raise an arrow that they do not touch, to be credited with it
_FAINT_ODDS = 1.4  # log odds; on tables left out of the fit, arrows under this are right less often than they claim
_VISIBLE = 20.0  # a χ², about what an edge costs: a witness must be able to show a hidden cause that clearly


def edge_marks(state: State, refit: Refit) -> dict[str, np.ndarray]:
    """Further fields of the edges, in the order of `edge_ends`."""
    scorer, graph, dag = state.scorer, refit.graph, dag_of(refit.graph)
    evidence = state.arrows or ArrowEvidence.of(state)
    doubtful, misfit = np.zeros_like(dag), np.zeros(len(dag))
    if not state.monitor.should_stop():
        misfit = lack_of_fit(scorer, graph)
        doubtful = doubtful_edges(scorer, graph, refit.strength, misfit)
    drawn, ends = evidence.orientations(dag), edge_ends(dag)
    labels, firm, witnessed = _oriented_by(dag, evidence, drawn.chance), np.zeros_like(dag), np.zeros(dag.shape)
    firm[ends] = labels != "none"
    witnessed[ends] = np.sqrt(len(state.table.values) / _VISIBLE) * np.where(doubtful[ends], 0, refit.strength[ends])
    visible = visible_edges(dag, firm, np.arange(len(graph)) >= len(graph) - state.data.hidden, witnessed)
    return {
        "oriented_by": labels,
        "support": np.where(doubtful[ends], "doubtful", "clear"),
        "confounding": np.where(visible[ends], "unlikely", "possible"),
        "p_link": link_chances(state, refit, evidence, doubtful, misfit).round(3),
        "p_arrow": calibrated(np.maximum(drawn.chance, 0.5)).round(3),
        "reversed_in": np.array([packed(draws) for draws in drawn.reversals.T], object),
    }


def calibrated(chance: np.ndarray) -> np.ndarray:
    """Chances of arrows, with those near a half drawn nearer. Their order is kept."""
    odds = logit(chance.clip(0, 1))
    return np.asarray(expit(odds * np.minimum(np.abs(odds) / _FAINT_ODDS, 1)))


def _oriented_by(dag: np.ndarray, evidence: ArrowEvidence, chance: np.ndarray) -> np.ndarray:
    """The strongest reason for each edge's direction."""
    ends = edge_ends(dag)
    by_rows, by_names, sure = evidence.from_rows(*ends), evidence.from_names(*ends), chance >= SURE
    unnamed = evidence.orientations(dag, with_names=False).chance if by_names.any() else chance
    named = (by_names > np.maximum(by_rows, 0)) | (chance > np.maximum(unnamed, SURE - _MOVED) + _MOVED)
    labels = np.select(
        [
            evidence.is_loading(*ends),
            evidence.is_ruled(*ends),
            sure & named,
            sure & (by_rows >= _OWN_ODDS) & evidence.implied[ends],
            sure & (by_rows >= _OWN_ODDS),
        ],
        ["data", "knowledge", "name", "knowledge", "data"],
        "none",
    ).astype(object)
    # The reverse of an arrow beside a path of claimed ones would close a cycle.
    for reasons in (("data",), ("data", "knowledge"), ("data", "knowledge", "name")):
        claimed = np.zeros_like(dag)
        claimed[ends] = np.isin(labels, reasons)
        labels[sure & (labels == "none") & reachable(claimed)[ends]] = reasons[-1]
    return labels
