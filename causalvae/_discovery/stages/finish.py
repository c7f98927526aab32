"""The last stages, and the step from the state to a fitted model."""

from dataclasses import replace

import numpy as np

from causalvae._discovery.directions.marks import weigh_edges
from causalvae._discovery.directions.orient import Orienter
from causalvae._discovery.stages.imputers import with_better_imputer
from causalvae._discovery.state import State
from causalvae._scm.fit import describe, drop_weak
from causalvae._scm.record import Fit


def best_equivalent(state: State) -> State:
    orienter = Orienter(state.scorer, state.adaptors.cost if state.adaptors else None, state.monitor)
    return replace(state, graph=orienter.best_equivalent(state.graph))


def prune(state: State) -> State:
    """A sample cannot refute an edge that further rows showed, so on a long table only the user's floor counts."""
    rows = state.data.rows
    chance = -np.expm1(-np.log(rows) / rows) if rows == state.everything.rows else 0.0
    return replace(state, graph=drop_weak(state.scorer, state.graph, max(state.scorer.floor, chance)))


def as_fit(state: State) -> Fit:
    graph, scorer, table, adaptors = state.graph, state.scorer, state.table, state.adaptors
    everything, settings, monitor = state.everything, state.settings, state.monitor
    contested = np.zeros((len(graph),) * 2, bool)
    for edge in state.contested:
        contested[edge] = True
    refit, marks = weigh_edges(graph, scorer, everything, table, adaptors, contested, settings, monitor)
    fit = replace(describe(table, scorer, refit, adaptors, **marks), training=state.training, figures=state.figures)
    if state.encoder and settings.imputing and not monitor.should_stop():
        return with_better_imputer(fit, *state.encoder)
    return fit
