"""The search for hidden causes that act linearly and for noisy readings, from its start to the judge's verdict."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from causalvae._discovery.latent.by_shapes import find_by_shapes
from causalvae._discovery.latent.factors import StructuralEm
from causalvae._discovery.latent.judge import ENOUGH, Judge
from causalvae._discovery.latent.moves import as_causes, as_usually_told, triangles_at_edges
from causalvae._discovery.latent.search import HiddenSearch
from causalvae._discovery.latent.starts import Starts, nearly_determined
from causalvae._discovery.state import State
from causalvae._graph.dags import dag_of, reachable
from causalvae._scm.latent.graph import TIE, LatentGraph
from causalvae._scm.latent.hidden import FEWEST_NODES, Linearised, curved_pairs, is_bent
from causalvae._scm.score import Scorer

# About microseconds, for 20 nodes or more.
_FIRST_WORK, _PROBING_WORK, _EXPLORING_WORK, _WIDE_WORK, _READINGS_WORK = 0.2e6, 0.6e6, 2.5e6, 3e6, 3e6
_ANNEALING_WORK, _ANNEALING_RUNS = 0.6e6, 3
_STARTING_WORK = 60_000  # for each node
_INEXACT_EFFORT = 0.3  # a long search on a score that does not describe the columns only finds its misfit


class _Start(NamedTuple):
    linearised: Linearised
    judge: Judge
    graph: LatentGraph
    runners_up: list[LatentGraph]


def with_hidden_causes(state: State, only_wide: bool) -> State:
    """The state's graph is the best without them. With `only_wide`, the search ends unless its start convinces."""
    if (start := _start(state)) is None:
        return state
    linearised, judge, best, runners_up = start
    count, is_clear = state.settings.hidden_count, judge.evidence(best).exceeds(ENOUGH)
    if only_wide and not is_clear:
        return state
    # Unconvincing readings would absorb the traces that narrow causes leave.
    best = judge.plain if best.noisy and not is_clear else best
    is_broad = count or only_wide or best.score.wide or len(best.noisy) >= FEWEST_NODES
    if not is_broad and (by_shapes := find_by_shapes(state)):
        return _completed(state, *by_shapes, np.zeros((len(state.graph),) * 2, bool))
    rival, search = min((_searched(state, judge, own) for own in (best, *runners_up)), key=lambda one: one[0].total)
    best = rival if count else judge.where_it_pays(judge.where_shapes_allow(rival, search))
    dag = dag_of(state.graph)
    if count or judge.evidence(best).convinces:
        best = best if count else judge.where_narrow_ones_pay(best, search)
        # After a narrow win, an arrow that the plain graph has the other way round is in doubt.
        narrow = judge.plain.total - best.total < 2 * ENOUGH * best.score.unit
        return _completed(state, linearised, best, search, dag.T & narrow)
    if (evidence := judge.evidence(rival)).exceeds(0) and evidence.mechanisms > 0:  # else the noises' shapes refute it
        state = replace(state, margins=search.margins(judge.plain))
        return state.contesting(dag & ~dag_of(rival.parents)[: len(dag), : len(dag)])
    return state


def _start(state: State) -> _Start | None:
    graph, scorer, seed, monitor = state.graph, state.scorer, state.settings.seed, state.monitor
    curved, precise = curved_pairs(scorer, graph, state.warped), nearly_determined(graph, scorer)
    bent = is_bent(curved, graph)
    work = _STARTING_WORK * len(graph) * (_INEXACT_EFFORT if bent else 1)

    def begun(linearised: Linearised) -> _Start:
        plain = given = linearised.score.graph(graph)
        if scorer.nonlinear_nodes(graph):
            plain = StructuralEm(linearised.score, seed, monitor).without_hidden(given)
        starts = Starts(plain, state.settings.hidden_count, work, seed, monitor)
        return _Start(linearised, Judge(given, plain, scorer, bent), starts.best(precise), starts.runners_up())

    linearised = Linearised(scorer, state.everything, state.warped, curved)
    if linearised.score.may_be_confounded.sum() < 2:
        return None
    start, among = begun(linearised), np.outer(precise, precise)
    # A hidden cause that is not normal bends the links among its precise readings, though it acts on each by a line.
    if among.any() and (state.warped or (curved & among).any()) and not monitor.should_stop():
        straight = begun(Linearised(scorer, state.everything, False, curved & ~among))
        evidence = straight.judge.evidence(straight.graph)._replace(exact=False)
        if straight.graph.links < start.graph.links - ENOUGH and evidence.convinces:
            return straight
    return start


def _searched(state: State, judge: Judge, best: LatentGraph) -> tuple[LatentGraph, HiddenSearch]:
    """A quick pass over the traces that narrow causes leave, and a long search only if that is promising."""
    count, seed, monitor = state.settings.hidden_count, state.settings.seed, state.monitor
    effort = min(state.data.nodes / 20, 1) ** 2 * (_INEXACT_EFFORT if judge.bent else 1)
    if all_noisy := len(best.noisy) >= FEWEST_NODES and not count:
        # A hidden cause could otherwise win merely by mending what the start got wrong.
        search = HiddenSearch(best.score, seed, monitor, len(best.hidden))
        search.spend(effort * _READINGS_WORK)
        best = search.explore(best)
    starts = [best]
    if best is judge.plain and best is not judge.given:
        starts.append(_keeping_order(judge.given, state.scorer))
    passes = []
    for start in starts:
        search = HiddenSearch(start.score, seed, monitor, count)
        start = search.with_count(start)
        search.spend(_FIRST_WORK)
        start = start if start is judge.plain else search.descend(start, range(len(start.parents)))
        passes.append((search.first_pass(start), search))
    best, search = min(passes, key=lambda one: one[0].total)
    if not (count or all_noisy or best.score.wide):
        best = _best_of_fresh_orders(best, search, judge)
    if all_noisy or (not (count or judge.is_promising(best)) and judge.has_a_trace(best)):
        search.spend(effort * _PROBING_WORK)
        best = probed if judge.is_promising(probed := search.wander(best)) else best
    if count or (judge.is_promising(best) and (best.hidden or not all_noisy)):
        effort *= 1 if judge.bent or judge.evidence(best).exact else _INEXACT_EFFORT
        search.spend(effort * (_WIDE_WORK if best.score.wide else _EXPLORING_WORK))
        best = search.explore(best)
    return best, search


def _best_of_fresh_orders(best: LatentGraph, search: HiddenSearch, judge: Judge) -> LatentGraph:
    """One run if the plain graph has a triangle, and more while hidden causes show a trace and the runs disagree."""
    totals: list[float] = []
    for _ in range(_ANNEALING_RUNS if judge.suits_lines and triangles_at_edges(judge.plain).any() else 0):
        search.spend(_ANNEALING_WORK)
        found = search.annealed(judge.plain.parents)
        if any(abs(found.total - total) < TIE for total in totals):
            break
        totals.append(found.total)
        search.spend(_FIRST_WORK)
        best = min(best, search.first_pass(found), key=lambda graph: graph.total) if found.hidden else best
        if not judge.has_a_trace(best):
            break
    return best


def _keeping_order(given: LatentGraph, scorer: Scorer) -> LatentGraph:
    """Mechanisms that are not linear-Gaussian have fixed an order, which the linear score must not undo."""
    ordered = np.isin(range(len(given.parents)), scorer.nonlinear_nodes(given.parents)) & ~scorer.data.coarse
    against = reachable(dag_of(given.parents)).T & np.outer(ordered, ordered)
    return replace(given.score, allowed=given.score.allowed & ~against).graph(given.parents)


def _completed(
    state: State, linearised: Linearised, best: LatentGraph, search: HiddenSearch, in_doubt: np.ndarray
) -> State:
    best = best if state.settings.hidden_count else as_usually_told(best)
    before, best = dag_of(best.parents), as_causes(best)
    places = sorted(best.hidden, key=lambda place: (-len(best.children[place]), best.children[place]))
    completed = linearised.completed(best, places, np.random.default_rng(state.settings.seed))
    turned = (dag_of(best.parents) & ~before)[np.ix_(*[[*range(len(in_doubt)), *places]] * 2)]
    state = state.with_latent(completed).contesting(
        np.pad(search.contested(best) | in_doubt, (0, len(places))) | turned
    )
    return replace(state, margins=np.pad(search.margins(best), (0, len(places)), constant_values=np.inf))
