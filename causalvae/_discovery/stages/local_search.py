"""The stages that change a few edges at a time, and refit the mechanisms that each change touches."""

from dataclasses import replace

from causalvae._discovery.stages.absent_blocks import BlockEm, absent_blocks, climb_by_blocks
from causalvae._discovery.stages.hill_climb import (
    add_joint_causes,
    add_unscreened_causes,
    hill_climb,
    wanting_parents,
)
from causalvae._discovery.state import State
from causalvae._graph.dags import parents_of
from causalvae._scm.fit import EM_ROUNDS, redrawn

_PAIRING, _CLIMBING, _CLIMBING_AGAIN, _REFITTING = 0.15, 0.6, 0.15, 0.4  # shares of the score's budget
_BLOCK_ROUNDS = 3  # after the first
_MOST_EM_NODES = 100  # beyond this, exact EM takes longer than climbing on draws


def across_absent_blocks(state: State) -> State:
    """Where many rows lack whole blocks of columns, this does the work of the other stages here."""
    graph, scorer, data, monitor = state.graph, state.scorer, state.data, state.monitor
    if not _lacks_blocks(state):
        return state
    if not scorer.is_flexible(graph) and data.nodes <= _MOST_EM_NODES:
        dag = BlockEm(data, state.warped, scorer.floor, monitor).best()
        return replace(state, graph=parents_of(dag))
    for share in (_CLIMBING, *[_CLIMBING_AGAIN] * _BLOCK_ROUNDS):
        before, graph = graph, climb_by_blocks(scorer, graph, absent_blocks(data), share * scorer.budget, monitor)
        for _ in range(EM_ROUNDS if not monitor.should_stop() else 0):
            scorer = redrawn(scorer, graph, state.rng)
        if graph == before:
            break
    return replace(state, graph=graph, scorer=scorer)


def joint_causes(state: State) -> State:
    if state.scorer.linear or _lacks_blocks(state):
        return state
    work = _PAIRING * state.scorer.budget
    return replace(state, graph=add_joint_causes(state.scorer, state.graph, work, state.monitor))


def climb(state: State) -> State:
    """Where there are gaps, it alternates with new draws for them (stochastic EM)."""
    graph, scorer, monitor = state.graph, state.scorer, state.monitor
    if _lacks_blocks(state):
        return state
    nodes = set(scorer.nonlinear_nodes(graph))
    if not scorer.linear:
        nodes.update(wanting_parents(scorer, graph, monitor))
    if not (nodes or state.observed):
        return state
    graph = hill_climb(scorer, graph, nodes, _CLIMBING * scorer.budget, monitor)
    for _ in range(EM_ROUNDS if state.data.missing.any() else 0):
        if not monitor.should_stop():
            scorer = redrawn(scorer, graph, state.rng)
            graph = hill_climb(scorer, graph, nodes, _CLIMBING_AGAIN * scorer.budget, monitor)
    return replace(state, graph=graph, scorer=scorer)


def unscreened_causes(state: State) -> State:
    if _lacks_blocks(state):
        return state
    work = _REFITTING * state.scorer.budget
    return replace(state, graph=add_unscreened_causes(state.scorer, state.graph, work, state.monitor))


def _lacks_blocks(state: State) -> bool:
    return state.data.nodes > 1 and not state.observed and len(absent_blocks(state.data)) > 0
