"""The last stages, and the step from the state to a fitted model."""

from dataclasses import replace

import numpy as np

from causalvae._discovery.directions.marks import edge_marks
from causalvae._discovery.directions.orient import Orienter
from causalvae._discovery.stages.imputers import with_better_imputer
from causalvae._discovery.state import State
from causalvae._scm.fit import describe, drop_weak, fitted
from causalvae._scm.record import Fit


def best_equivalent(state: State) -> State:
    orienter = Orienter(state.scorer, state.adaptors.cost if state.adaptors else None, state.monitor)
    return replace(state, graph=orienter.best_equivalent(state.graph))


def prune(state: State) -> State:
    """A sample cannot refute an edge that further rows showed, so on a long table only the user's floor counts."""
    if state.monitor.should_stop() and not state.scorer.floor:
        return state
    rows = state.data.rows
    chance = -np.expm1(-np.log(rows) / rows) if rows == state.everything.rows else 0.0
    return replace(state, graph=drop_weak(state.scorer, state.graph, max(state.scorer.floor, chance)))


def as_fit(state: State) -> Fit:
    refit = fitted(state.graph, state.scorer, state.everything, state.monitor)
    fit = describe(state.table, state.scorer, refit, state.adaptors, **edge_marks(state, refit))
    fit = replace(fit, training=state.training, figures=state.figures)
    if state.encoder and state.settings.imputing and not state.monitor.should_stop():
        return with_better_imputer(fit, *state.encoder)
    return fit
