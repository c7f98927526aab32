"""The chance that two columns are directly linked. docs/studies/chances.py fits and checks the weights.

A search returns one of many near ties. A link that only some ways of pointing its neighbours call for, or only one
draw of the gaps, is among the first to go in the others. And a link that every sample shows may still stand in for a
hidden cause that was missed, since such a cause links all its effects and their causes.
"""

import numpy as np
from scipy.special import expit

from causalvae._discovery.directions.evidence import ArrowEvidence, clarity
from causalvae._discovery.state import State
from causalvae._graph.dags import dag_of, edge_ends
from causalvae._graph.graph import KEPT_IN_DOUBT
from causalvae._scm.all_rows import Refit
from causalvae._scm.checks.residuals import CLEAR_DEPENDENCE
from causalvae._scm.fit import SAMPLE_ROWS, gaussian_draws
from causalvae._scm.score import Scorer

WEIGHTS = np.array([1.87, 0.8, 0.98])  # log odds, for each of `signs_of_links`
DIRECT_WEIGHTS = np.array([5.11, -1.58, -0.86, -1.26])  # log odds of being no stand-in, for `signs_of_stand_ins`
_TIED, _PER_MARGIN = 1.4, 1.5  # log odds, in simulations, of a link against a graph with hidden causes that lacks it
_LEAST_GAINS = (-2.5, 2.0)  # logs of a gain over an edge's cost; beyond these, a link is no less or more sure
_DRAWS = 4


def link_chances(
    state: State, refit: Refit, evidence: ArrowEvidence, doubtful: np.ndarray, misfit: np.ndarray
) -> np.ndarray:
    """For each edge, in the order of `np.argwhere`. `misfit` is each node's lack of fit."""
    dag = dag_of(refit.graph)
    chances = expit(signs_of_links(state, refit, evidence) @ WEIGHTS) * np.where(doubtful[dag], KEPT_IN_DOUBT, 1)
    chances *= expit(signs_of_stand_ins(dag, evidence, misfit) @ DIRECT_WEIGHTS)
    if state.margins is not None:
        chances *= expit(_TIED + _PER_MARGIN * np.maximum(state.margins[dag], -1))
    return np.where(state.data.constraints.required[dag], 1, chances)


def signs_of_links(state: State, refit: Refit, evidence: ArrowEvidence) -> np.ndarray:
    """For each edge: 1, its clarity, and the same of its least gain."""
    dag, data = dag_of(refit.graph), state.data
    clear = np.maximum(clarity(refit.strength, data, state.everything.rows)[dag], evidence.clarity[dag])
    least = np.zeros(len(clear))
    if not state.monitor.should_stop():
        gains = [least_gains(scorer, dag | dag.T)[dag] / scorer.data.rows for scorer in _with_fresh_draws(state)]
        least = np.log(state.everything.rows * np.mean(gains, axis=0) / data.edge_cost(0.0)[dag] + 1e-9)
    return np.column_stack([np.ones(len(clear)), clear, least.clip(*_LEAST_GAINS)])


def signs_of_stand_ins(dag: np.ndarray, evidence: ArrowEvidence, misfit: np.ndarray) -> np.ndarray:
    """For each edge: 1, the log count of the triangles of columns that it is in, the same weighted by the doubt about
    the model, and the log of the worse lack of fit at its ends."""
    data, (sources, targets) = evidence.data, edge_ends(dag)
    columns = [node for node in range(data.nodes - data.hidden) if node not in data.given]
    neighbours = (dag | dag.T).take(columns, axis=1)
    triangles = np.log1p(np.count_nonzero(neighbours[sources] & neighbours[targets], axis=1))
    worse = np.log1p(np.maximum(misfit[sources], misfit[targets]) / CLEAR_DEPENDENCE)
    return np.column_stack([np.ones(len(sources)), triangles, expit(-evidence.trust) * triangles, worse])


def least_gains(scorer: Scorer, linked: np.ndarray, among: list[int] | None = None) -> np.ndarray:
    """Roughly what each link gains at the least, given nothing or all the neighbours of either end.

    With `among`, only the links between those nodes are right.
    """
    gains = np.zeros(linked.shape, np.float32)
    for node in range(len(linked)) if among is None else among:
        screening, neighbours = scorer.screening(node), frozenset(np.flatnonzero(linked[node]).tolist())
        for other, gain in screening.delete_gains(node, neighbours).items():
            gains[other, node] = min(gain, screening.delete_gains(node, frozenset([other]))[other])
    return np.minimum(gains, gains.T)


def _with_fresh_draws(state: State) -> list[Scorer]:
    """The score's own draws of the gaps chose these links, so they cannot vouch for them."""
    if not state.data.missing.any():
        return [state.scorer]
    few = state.scorer.head(SAMPLE_ROWS)
    draws = gaussian_draws(few.data, state.rng)
    return [few.on(few.data, next(draws)) for _ in range(_DRAWS)]
