"""The stage that reads every domain on the reference's scale."""

from dataclasses import replace

from causalvae._discovery.stages.start import linear_start
from causalvae._discovery.state import State
from causalvae._graph.dags import parents_of
from causalvae._scm.fit import HELD_ROWS, gaussian_draw
from causalvae._scm.mechanisms.adaptors import Adaptors

_ROUNDS = 2


def align(state: State) -> State:
    """Alternate between the graph and the readings under which the domains share it."""
    if state.everything.domains == 1 or not state.settings.adaptors:
        return state
    data, monitor, graph = state.everything.take(slice(HELD_ROWS)), state.monitor, state.graph
    adaptors = Adaptors(data, monitor, state.table_nodes)
    readings = adaptors.standardising()
    for done in range(_ROUNDS):
        found = linear_start(data.read_through(readings), False, state.scorer.floor, monitor)
        if not (done and monitor.should_stop()):  # a search that was cut short is worse than the one before
            graph = parents_of(found.dag)
            readings = adaptors.aligning(graph)
        if monitor.should_stop():
            break
    data = data.read_through(readings)
    return replace(state, graph=graph, scorer=state.scorer.on(data, gaussian_draw(data, state.rng)), adaptors=adaptors)
