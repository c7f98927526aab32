"""What is said of each edge of the final graph: its chances, what directs it, and what could account for it."""

import numpy as np
from scipy.special import expit, logit

from causalvae._discovery.directions.evidence import SURE, ArrowEvidence
from causalvae._discovery.directions.links import link_chances
from causalvae._discovery.state import State
from causalvae._graph.dags import dag_of, reachable
from causalvae._graph.draws import packed
from causalvae._graph.equivalence import visible_edges
from causalvae._scm.all_rows import Refit
from causalvae._scm.checks.residuals import doubtful_edges, lack_of_fit

_OWN_ODDS = 1.1  # the least that the rows must say for an arrow itself, whatever its neighbours suggest
_MOVED = 0.1  # in chance; by this much names must raise an arrow that they do not touch, to be credited with it
_FAINT_ODDS = 1.4  # log odds; on tables left out of the fit, arrows under this are right less often than they claim
_VISIBLE = 20.0  # a χ², about what an edge costs: a witness must be able to show a hidden cause that clearly


def edge_marks(state: State, refit: Refit) -> dict[str, np.ndarray]:
    """Further fields of the edges, as matrices in the score's order."""
    scorer, graph, dag = state.scorer, refit.graph, dag_of(refit.graph)
    evidence = state.arrows or ArrowEvidence.of(state)
    doubtful, misfit = np.zeros_like(dag), np.zeros(len(dag))
    if not state.monitor.should_stop():
        misfit = lack_of_fit(scorer, graph)
        doubtful = doubtful_edges(scorer, graph, refit.strength, misfit)
    drawn = evidence.orientations(dag)
    labels = _as_matrix(dag, _oriented_by(dag, evidence, drawn.chance), "none")
    hidden = np.arange(len(graph)) >= len(graph) - state.data.hidden
    witnessed = np.sqrt(len(state.table.values) / _VISIBLE) * np.where(doubtful, 0, refit.strength)
    visible = visible_edges(dag, dag & (labels != "none"), hidden, witnessed)
    return {
        "oriented_by": labels,
        "support": np.array(["clear", "doubtful"], object)[doubtful.astype(np.int8)],
        "confounding": np.array(["possible", "unlikely"], object)[visible.astype(np.int8)],
        "p_link": _as_matrix(dag, link_chances(state, refit, evidence, doubtful, misfit).round(3).tolist()),
        "p_arrow": _as_matrix(dag, calibrated(np.maximum(drawn.chance, 0.5)).round(3).tolist()),
        "reversed_in": _as_matrix(dag, [packed(draws) for draws in drawn.reversals.T]),
    }


def calibrated(chance: np.ndarray) -> np.ndarray:
    """Chances of arrows, with those near a half drawn nearer. Their order is kept."""
    odds = logit(chance.clip(0, 1))
    return np.asarray(expit(odds * np.minimum(np.abs(odds) / _FAINT_ODDS, 1)))


def _oriented_by(dag: np.ndarray, evidence: ArrowEvidence, chance: np.ndarray) -> list[str]:
    """The strongest reason for each edge's direction."""
    ends = np.nonzero(dag)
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
    return labels.tolist()


def _as_matrix(dag: np.ndarray, values: list[float] | list[str] | list[int], absent: str | None = None) -> np.ndarray:
    matrix = np.empty(dag.shape, object)
    matrix.fill(absent)  # `np.full` would make a new string for every cell
    matrix[dag] = np.array(values, object)
    return matrix
