"""The stages that search over causal orders, with mechanisms that one Gram matrix can fit."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from causalvae._discovery.search.search import Found
from causalvae._discovery.search.state import Problem
from causalvae._discovery.stages.absent_blocks import absent_blocks
from causalvae._discovery.stages.start import (
    curved_start,
    faint_edge_discount,
    gram_problem,
    linear_start,
    node_lines,
    searched_again,
)
from causalvae._discovery.state import State
from causalvae._graph.dags import dag_of, parents_of
from causalvae._monitor import Monitor
from causalvae._scm.data import Data
from causalvae._scm.fit import SAMPLE_ROWS
from causalvae._scm.latent.hidden import FEWEST_NODES
from causalvae._scm.score import Scorer


def lines(state: State) -> State:
    """The best linear graph, on the columns' own scales or, if some are not normal, on normal scores."""
    whole, data, monitor = state.scorer, state.data, state.monitor
    if data.nodes == 1 or state.observed:
        return state
    scales: tuple[bool, ...] = (
        (False, True) if not whole.linear and any(variable.warp for variable in data.variables) else (False,)
    )
    if monitor.should_stop():
        scales = () if state.adaptors else (False,)
    with ThreadPoolExecutor(1) as spare:
        sampled = spare.submit(_prepared_sample, whole, len(scales), monitor)
        starts = _side_by_side(lambda warped: linear_start(data, warped, whole.floor, monitor), scales, monitor)
        few = sampled.result()
    if monitor.should_stop():  # the search saw only lines, so no more is fitted
        graph = state.graph if state.adaptors else parents_of(starts[False].dag)
        return replace(state, graph=graph, scorer=Scorer(few.data, few.sample.values, True, few.floor))
    graphs = {warped: parents_of(found.dag) for warped, found in starts.items()}
    if len(scales) > 1:
        few = few.narrowed(min(graphs.values(), key=few.total))
    warped = min(graphs, key=lambda warped: few.total(graphs[warped]))
    # Where lines with normal noise describe the table, further rows cost little.
    if few.data is not data and not all(map(few.is_flexible, graphs.values())):
        few = whole if few.scales == whole.scales else few.on(data, whole.sample.values)
    return replace(state, graph=graphs[warped], warped=warped, scorer=few, starts=starts)


def _prepared_sample(whole: Scorer, searches: int, monitor: Monitor) -> Scorer:
    """The score on a sample. A single search leaves a core free to start on the fits."""
    few = whole.head(SAMPLE_ROWS)
    for scorer in dict.fromkeys((few, whole)) if searches == 1 else ():
        if not monitor.should_stop():
            scorer.prepare()
    return few


def curves(state: State) -> State:
    """Search on from each linear graph, with curves where its residuals show them."""
    scorer, data = state.scorer, state.data
    if (
        scorer.linear
        or not state.starts
        or not all(scorer.is_flexible(parents_of(s.dag)) for s in state.starts.values())
    ):
        return state
    # Where blocks are absent, the normal distribution that stands in for them bends every link to a category.
    if data.is_category.any() and len(absent_blocks(data)):
        return state
    found = _side_by_side(
        lambda warped: curved_start(data, scorer.sample, state.starts[warped], warped, scorer.floor, state.monitor),
        sorted(state.starts.keys() & {warped for scales in scorer.scales for warped in scales}),
        state.monitor,
    )
    if state.monitor.should_stop():
        return state
    rivals = [(state.graph, state.warped), *((parents_of(own.dag), warped) for warped, own in found.items())]
    graph, warped = min(rivals, key=lambda rival: scorer.total(rival[0]))
    return replace(state, graph=graph, warped=warped)


def _side_by_side(search: Callable[[bool], Found], scales: Sequence[bool], monitor: Monitor) -> dict[bool, Found]:
    """The search on each scale. The kernel releases the interpreter's lock, so two cores share the work."""
    with ThreadPoolExecutor(1) as pool:
        second = {warped: pool.submit(search, warped) for warped in scales[1:]}
        try:
            first = {warped: search(warped) for warped in scales[:1]}
            return first | {warped: pending.result() for warped, pending in second.items()}
        except BaseException:
            monitor.interrupt()  # or Ctrl-C would wait for the other search
            raise


def on_all_rows(state: State) -> State:
    """Where the order search is exact, it is cheap enough to run on the rows that the score does not hold."""
    if state.data.rows == state.everything.rows or not _is_linear(state):
        return state
    data = _most_rows(state)
    return _searched(state, gram_problem(data, node_lines(data, state.warped), state.scorer.floor))


def faint_edges(state: State) -> State:
    """Only where the order search is exact: elsewhere faint edges are as likely to be misfit."""
    if state.data.given or state.scorer.floor or state.data.nodes < FEWEST_NODES or not _is_linear(state):
        return state
    data = _most_rows(state)
    problem = gram_problem(data, node_lines(data, state.warped), 0.0)
    discount = faint_edge_discount(data, problem, dag_of(state.graph))
    return _searched(state, problem._replace(edge_cost=problem.edge_cost - discount)) if discount else state


def _is_linear(state: State) -> bool:
    """Blocks that are often absent are beyond the order search too, as it sees only their expected statistics."""
    if state.data.nodes == 1 or state.observed or len(absent_blocks(state.data)):
        return False
    return not state.scorer.is_flexible(state.graph)


def _most_rows(state: State) -> Data:
    """The score's own rows, or the table's complete ones if they are more. EM on all rows would take too long."""
    if state.data.rows == state.everything.rows:
        return state.data
    complete = np.asarray(~state.everything.missing.any(axis=0))
    if complete.sum() <= state.data.rows:
        return state.data
    return state.data.with_rows_of(state.everything if complete.all() else state.everything.take(complete))


def _searched(state: State, problem: Problem) -> State:
    fixed = state.scorer.nonlinear_nodes(state.graph)
    dag = searched_again(problem, dag_of(state.graph), fixed, state.monitor)
    return replace(state, graph=parents_of(dag))
