"""The stages for what no row shows. Each gives a graph, and a score that holds draws of the hidden causes."""

from dataclasses import replace

import numpy as np

from causalvae._discovery.latent.hidden import with_hidden_causes
from causalvae._discovery.latent.starts import find_dominant
from causalvae._discovery.stages.hill_climb import hill_climb
from causalvae._discovery.stages.training import is_smooth
from causalvae._discovery.state import State
from causalvae._scm.fit import EM_ROUNDS, SAMPLE_ROWS, redrawn
from causalvae._scm.latent.hidden import can_tell, curved_pairs, encoded, is_bent
from causalvae._scm.record import Training

_CROWDED = 2.75  # edges for each node; wide causes gave starts of 4 to 6, where the suite's true graphs have 2
_ROWS_PER_NODE = 16  # for the encoder, which reads eight features of each
_MOST_SEARCHED_NODES = 100  # on more, a search that does not know of wide causes takes minutes


def dominant_causes(state: State) -> State:
    """Before any search, and only on a wide table."""
    data, settings = state.data, state.settings
    if data.nodes - len(data.given) <= _MOST_SEARCHED_NODES or settings.hidden != "auto" or not _looks(state):
        return state
    found = find_dominant(state.scorer.head(SAMPLE_ROWS), state.everything, settings.seed, state.monitor)
    return replace(state, scorer=state.scorer.head(SAMPLE_ROWS)).with_latent(found) if found else state


def wide_causes(state: State) -> State:
    """A crowded start is their mark. Finding them now spares the later stages a graph full of false edges."""
    graph, scorer, data, settings = state.graph, state.scorer, state.data, state.settings
    crowded = sum(len(own - data.given) for own in graph) > _CROWDED * (data.nodes - len(data.given))
    if not (crowded and _looks(state)):
        return state
    bent = is_bent(curved_pairs(scorer, graph, state.warped), graph)
    if not bent or "train" in settings.without or data.rows < _ROWS_PER_NODE * data.nodes or not is_smooth(data):
        return with_hidden_causes(state, only_wide=True)
    from causalvae._discovery.network.curved_causes import learn_hidden  # torch takes over a second to load

    if (trained := learn_hidden(graph, scorer, state.warped, settings.hidden_count, settings, state.monitor)) is None:
        return state
    (learned, unfloored), rng = trained, np.random.default_rng(settings.seed)
    completed = encoded(scorer, state.everything, learned.graph, learned.drawn, learned.encoder, unfloored.dag, rng)
    history = tuple({"elbo": elbo, "h": 0.0} for elbo in learned.elbo)
    training = Training("stopped" if state.monitor.stopped_by else "converged", 0.0, history)
    return replace(state.with_latent(completed), training=training)


def hidden_causes(state: State) -> State:
    """Of any width, and noisy readings, given the best graph without them."""
    if not _looks(state):
        return state
    state = with_hidden_causes(state, only_wide=False)
    if not state.observed:
        return state
    graph, scorer = state.graph, state.scorer
    for _ in range(EM_ROUNDS if scorer.data.missing.any() else 0):
        scorer = redrawn(scorer, graph, state.rng)
    graph = hill_climb(scorer, graph, scorer.nonlinear_nodes(graph), scorer.budget / 4, state.monitor)
    return replace(state, graph=graph, scorer=scorer)


def _looks(state: State) -> bool:
    count = state.settings.hidden_count
    return not state.observed and bool(can_tell(state.data.nodes, state.data.rows) if count is None else count)
