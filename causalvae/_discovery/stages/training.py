"""The stage that trains the autoencoder, with the masked encoder for gaps and the adversary for domains."""

from dataclasses import replace

import numpy as np

from causalvae._discovery.methods import DagGnnSettings
from causalvae._discovery.stages.hill_climb import adopt_better_parts, interacts
from causalvae._discovery.state import State
from causalvae._graph.dags import dag_of, parents_of
from causalvae._scm.data import Data
from causalvae._scm.fit import redrawn

_FEWEST_NODES = 5  # on fewer, hill climbing needs no proposals
_MOST_COARSE = 0.2  # of the nodes


def check_device(settings: DagGnnSettings) -> None:
    """Refuse a GPU that is not there at once, even if no training turns out to be needed."""
    if settings.device == "cuda":
        from causalvae._torch import choose_device

        choose_device("cuda", 0)


def train(state: State) -> State:
    """Its proposals of edges, draws for gaps and readings of domains are kept where they score better."""
    if state.monitor.should_stop():
        return replace(state, training=replace(state.training, ending="stopped"))
    if not _is_needed(state):
        return state
    from causalvae._discovery.network.train import train as train_network  # torch takes over a second to load

    scorer, graph = state.observed or state.scorer, state.graph
    data = scorer.data
    start = dag_of(graph)[: data.nodes, : data.nodes]
    trained = train_network(data, scorer.sample, start, state.warped, state.settings, state.monitor)
    encoder = (trained.encoder, data) if trained.encoder else None
    state = replace(state, training=trained.training, figures=trained.figures, encoder=encoder)
    # The network knows no hidden causes. And with linear-Gaussian mechanisms the start's fits and draws are exact.
    if state.observed or state.monitor.should_stop() or not scorer.nonlinear_nodes(graph):
        return state
    if data.missing.any():
        scorer = redrawn(scorer, graph, state.rng, trained.filled)
    if state.adaptors:
        adapted = data.read_through(trained.readings)
        rival = scorer.on(adapted, np.where(data.missing, scorer.sample.values, adapted.values))
        scorer = min(scorer, rival, key=lambda one: one.total(graph) - 2 * one.data.log_slope())
    return replace(state, scorer=scorer, graph=adopt_better_parts(scorer, graph, parents_of(trained.dag)))


def _is_needed(state: State) -> bool:
    """Only where the network has a task that no closed form does, since it takes longer than all other stages."""
    data = state.data
    if data.given:  # it would spend itself on rebuilding them
        return False
    if len(data.modalities) > 1 and data.missing.any():
        return True
    if data.nodes < _FEWEST_NODES or data.is_category.all():
        return False
    return data.domains > 1 or (is_smooth(data) and not state.observed and interacts(state.scorer, state.graph))


def is_smooth(data: Data) -> bool:
    """The network's likelihood is a density, which describes neither categories nor numbers with many ties."""
    return bool(data.coarse.mean() < _MOST_COARSE)
