"""What is said of each edge of the final graph: its chances, what directs it, and what could account for it."""

import numpy as np
from scipy.special import expit

from causalvae._discovery.directions.evidence import SURE, ArrowEvidence, clarity
from causalvae._discovery.state import State
from causalvae._graph.dags import dag_of, reachable
from causalvae._graph.draws import packed
from causalvae._graph.equivalence import visible_edges
from causalvae._scm.all_rows import Refit
from causalvae._scm.checks.residuals import doubtful_edges, lack_of_fit

LINK_WEIGHTS = np.array([1.36, 1.3, -0.46])  # log odds, for each of `signs_of_links`; see studies/chances.py
_DOUBTFUL = -0.6  # not fitted: misfit comes back in every sample, so further rows cannot check it
_OWN_ODDS = 1.1  # the least that the rows must say for an arrow itself, whatever its neighbours suggest
_MOVED = 0.1  # in chance; by this much names must raise an arrow that they do not touch, to be credited with it
_VISIBLE = 20.0  # a χ², about what an edge costs: a witness must be able to show a hidden cause that clearly


def edge_marks(state: State, refit: Refit) -> dict[str, np.ndarray]:
    """Further fields of the edges, as matrices in the score's order."""
    scorer, graph, dag = state.scorer, refit.graph, dag_of(refit.graph)
    evidence = state.arrows or ArrowEvidence.of(state)
    doubtful = np.zeros_like(dag)
    if not state.monitor.should_stop():
        doubtful = doubtful_edges(scorer, graph, refit.strength, lack_of_fit(scorer, graph))
    drawn = evidence.orientations(dag)
    labels = _as_matrix(dag, _oriented_by(dag, evidence, drawn.chance), "none")
    p_link = expit(signs_of_links(state, refit, evidence) @ LINK_WEIGHTS + _DOUBTFUL * doubtful[dag])
    p_link[state.data.constraints.required[dag]] = 1
    hidden = np.arange(len(graph)) >= len(graph) - state.data.hidden
    witnessed = np.sqrt(len(state.table.values) / _VISIBLE) * np.where(doubtful, 0, refit.strength)
    visible = visible_edges(dag, dag & (labels != "none"), hidden, witnessed)
    return {
        "oriented_by": labels,
        "support": np.array(["clear", "doubtful"], object)[doubtful.astype(np.int8)],
        "confounding": np.array(["possible", "unlikely"], object)[visible.astype(np.int8)],
        "p_link": _as_matrix(dag, p_link.round(3).tolist()),
        "p_arrow": _as_matrix(dag, np.maximum(drawn.chance, 0.5).round(3).tolist()),
        "reversed_in": _as_matrix(dag, [packed(draws) for draws in drawn.reversals.T]),
    }


def signs_of_links(state: State, refit: Refit, evidence: ArrowEvidence) -> np.ndarray:
    """For each edge: 1, its clarity, and the share of its source that the target's other causes explain."""
    dag = dag_of(refit.graph)
    routes = [
        0.0 if state.monitor.should_stop() else state.scorer.screening(b).explained(a, refit.graph[b] - {a})
        for a, b in np.argwhere(dag).tolist()
    ]
    clear = np.maximum(clarity(refit.strength, state.data, state.everything.rows), evidence.clarity)[dag]
    return np.column_stack([np.ones(len(routes)), clear, routes])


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
