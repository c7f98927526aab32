"""The stages that search over causal orders, with mechanisms that one Gram matrix can fit."""

from dataclasses import replace

from causalvae._discovery.search.search import Found
from causalvae._discovery.stages.absent_blocks import absent_blocks
from causalvae._discovery.stages.start import curved_start, linear_start, with_faint_edges
from causalvae._discovery.state import State
from causalvae._graph.dags import dag_of, parents_of
from causalvae._scm.fit import SAMPLE_ROWS
from causalvae._scm.latent.hidden import FEWEST_NODES
from causalvae._scm.score import Scorer


def lines(state: State) -> State:
    """The best linear graph, on the columns' own scales or, if some are not normal, on normal scores."""
    whole, data, monitor = state.scorer, state.data, state.monitor
    if data.nodes == 1 or state.observed:
        return state
    scales = (False, True) if not whole.linear and any(variable.warp for variable in data.variables) else (False,)
    starts: dict[bool, Found] = {}
    for warped in scales:
        if not ((starts or state.adaptors) and monitor.should_stop()):
            starts[warped] = linear_start(data, warped, whole.floor, state.settings.seed, monitor)
    few = whole.head(SAMPLE_ROWS)
    if monitor.should_stop():  # the first search got furthest; it saw only lines, so no more is fitted
        graph = state.graph if state.adaptors else parents_of(starts[False].dag)
        return replace(state, graph=graph, scorer=Scorer(few.data, few.sample.values, True, few.floor))
    graphs = {warped: parents_of(found.dag) for warped, found in starts.items()}
    if len(scales) > 1:
        few = few.narrowed(min(graphs.values(), key=few.total))
    warped = min(graphs, key=lambda warped: few.total(graphs[warped]))
    # Where lines with normal noise describe the table, further rows cost little.
    if few.data is not data and not all(map(few.is_flexible, graphs.values())):
        few = few.on(data, whole.sample.values)
    return replace(state, graph=graphs[warped], warped=warped, scorer=few, starts=starts)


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
    rivals = [(state.graph, state.warped)]
    for warped in sorted(state.starts.keys() & {warped for scales in scorer.scales for warped in scales}):
        found = curved_start(
            data, scorer.sample, state.starts[warped], warped, scorer.floor, state.settings.seed, state.monitor
        )
        rivals.append((parents_of(found.dag), warped))
    if state.monitor.should_stop():
        return state
    graph, warped = min(rivals, key=lambda rival: scorer.total(rival[0]))
    return replace(state, graph=graph, warped=warped)


def faint_edges(state: State) -> State:
    """Only where the linear score is exact: elsewhere faint edges are as likely to be misfit."""
    scorer, data = state.scorer, state.data
    if data.rows < state.everything.rows or data.missing.any() or data.given or state.observed or scorer.floor:
        return state
    if data.nodes < FEWEST_NODES or data.is_category.any() or scorer.is_flexible(state.graph):
        return state
    fixed = scorer.nonlinear_nodes(state.graph)
    dag = with_faint_edges(data, dag_of(state.graph), fixed, state.warped, state.settings.seed, state.monitor)
    return replace(state, graph=parents_of(dag))


def on_all_rows(state: State) -> State:
    """Where the order search is exact, it is cheap enough to run on the rows that the score does not hold."""
    scorer, everything = state.scorer, state.everything
    if scorer.data.rows == everything.rows or everything.missing.any() or everything.nodes == 1:
        return state
    by_domain = any(scorer.family(node, parents).by_domain for node, parents in enumerate(state.graph))
    if state.observed or by_domain or scorer.nonlinear_nodes(state.graph):
        return state
    data = scorer.data.with_rows_of(everything)
    found = linear_start(data, state.warped, scorer.floor, state.settings.seed, state.monitor)
    return replace(state, graph=parents_of(found.dag))
