"""The odds of each arrow if the model is right. The constants are set by how often it is right on simulations."""

import numpy as np

from causalvae._data.columns.hints import hold_codes
from causalvae._discovery.directions.orient import Orienter
from causalvae._discovery.state import State
from causalvae._graph.dags import dag_of
from causalvae._scm.checks.residuals import lack_of_fit

# Log odds for an arrow that the model fixes: a base, then more for a clear link, and for a telling mechanism.
_FIXED, _PER_CLARITY, _BY_MECHANISM = 2.6, 0.7, 3.0
_PREFERRED = 1.0  # for an arrow that the model prefers, but not by its margin


def model_odds(state: State, strength: np.ndarray, clarity: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[source, target]: the log odds, the links that could point either way, and the arrows that knowledge implies."""
    scorer, graph, data, dag = state.scorer, state.graph, state.data, dag_of(state.graph)
    misfit = np.zeros(len(graph)) if state.monitor.should_stop() else lack_of_fit(scorer, graph)
    orienter = Orienter(scorer, state.adaptors.cost if state.adaptors else None, state.monitor)
    labels, confounded = orienter.labels(graph, strength, len(state.table.values), misfit), _maybe_confounded(state)
    fixed = dag & (labels != "none") & ~(confounded & (labels == "data"))
    equivalent = dag & ~fixed & ~orienter.compelled(dag)
    telling = _at_either_end(np.array([orienter.speaks(graph, {node}) for node in range(len(graph))]))
    by_lines = ~(telling | _at_either_end(data.coarse | data.ever_intervened)) & (state.adaptors is None)
    odds = np.zeros(dag.shape, np.float32)
    odds[fixed] = _FIXED + _PER_CLARITY * clarity[fixed] + _BY_MECHANISM * telling[fixed]
    if (by_colliders := fixed & by_lines & (labels == "data")).any() and not data.hidden:
        from causalvae._discovery.directions.dense import most_odds  # numba takes half a second to load

        odds = np.minimum(odds, most_odds(data, dag, by_colliders, state.warped, state.monitor))
    alike = (data.is_category == data.is_category[:, None]) & ~telling
    odds[dag & ~fixed & ~(equivalent & alike) & ~confounded] = _PREFERRED
    return odds - odds.T, equivalent, labels == "knowledge"


def rough_odds(state: State) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `model_odds`, from the graph's shape alone."""
    dag = dag_of(state.graph)
    compelled = Orienter(state.scorer, None, state.monitor).compelled(dag)
    odds = np.float32(_PREFERRED) * compelled
    return odds - odds.T, dag & ~compelled, np.zeros_like(dag)


def _maybe_confounded(state: State) -> np.ndarray:
    """The pairs that a hidden cause would explain as well. Whatever left two columns unmeasured is one."""
    coded = np.pad(hold_codes(state.table), (0, state.data.hidden))[list(state.data.coding.positions)]
    pairs = np.outer(coded, coded)
    for edge in state.contested:
        pairs[edge] = True
    return pairs


def _at_either_end(nodes: np.ndarray) -> np.ndarray:
    return np.asarray(nodes | nodes[:, None])
