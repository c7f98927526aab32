"""The stage that writes each link the likelier way round."""

from dataclasses import replace

import numpy as np

from causalvae._discovery.directions.evidence import MOSTLY_SMOOTH, SURE, ArrowEvidence
from causalvae._discovery.stages.hill_climb import best_parents
from causalvae._discovery.state import State
from causalvae._graph.dags import Graph, changed, dag_of, descendants, heaviest_dag, parents_of
from causalvae._graph.equivalence import v_structure_edges
from causalvae._scm.fit import drop_weak

_CHOOSING = 0.3  # of the score's budget
_TIE = 0.03  # about the error of a sampled chance; within it an arrow stays as it was found


def likelier_arrows(state: State) -> State:
    """Turned arrows imply other independences, so the columns at their ends then choose their causes again.

    They do so only where the new direction is sure. Otherwise a guess about an arrow would bring links of its own.
    """
    evidence, before = ArrowEvidence.of(state), dag_of(state.graph)
    if evidence.hurried:
        return replace(state, arrows=evidence)
    dag, sure = by_majority(before, evidence)
    if (v_structure_edges(dag) != v_structure_edges(before)).any() and not state.monitor.should_stop():
        ends = np.flatnonzero((sure | sure.T).any(axis=0)).tolist()
        dag = by_majority(dag_of(_with_causes_chosen_again(state, parents_of(dag), ends)), evidence)[0]
    return replace(state, graph=parents_of(dag), arrows=evidence)


def by_majority(dag: np.ndarray, evidence: ArrowEvidence) -> tuple[np.ndarray, np.ndarray]:
    """The same links, each the way that most draws point it, and those that are surely the reverse of `dag`'s."""
    chance = evidence.orientations(dag).chance
    sources, targets = np.nonzero(dag)
    weights, certain, sure = np.zeros(dag.shape), np.zeros_like(dag), np.zeros_like(dag)
    if (chance + _TIE > 0.5).all():
        return dag, sure
    weights[sources, targets], weights[targets, sources] = 1 + chance + _TIE, 2 - chance - _TIE
    certain[sources, targets] = evidence.is_ruled(sources, targets) | evidence.is_loading(sources, targets)
    sure[targets, sources] = 1 - chance >= SURE
    turned = heaviest_dag(weights, certain)
    # Edges that are each a little likelier the other way need not be so together.
    keeps_colliders = evidence.trust > 0 or evidence.smooth_share > MOSTLY_SMOOTH
    if keeps_colliders and not sure.any() and (v_structure_edges(turned) != v_structure_edges(dag)).any():
        return dag, sure
    return turned, sure


def _with_causes_chosen_again(state: State, graph: Graph, nodes: list[int]) -> Graph:
    scorer, limit = state.scorer, state.scorer.work + _CHOOSING * state.scorer.budget
    for node in nodes:
        if state.monitor.should_stop():
            break
        pool = set(scorer.allowed_parents[node]) - descendants(graph, node)
        graph = changed(graph, {node: best_parents(scorer, node, graph[node], pool, limit=limit)})
    return drop_weak(scorer, graph, scorer.floor)
