"""The learner's two stages for what no row shows. Each gives a graph and a score that holds draws of it."""

import numpy as np

from causalvae._discovery.methods import DagGnnSettings
from causalvae._discovery.stages.hill_climb import hill_climb
from causalvae._graph.dags import Graph
from causalvae._monitor import Monitor
from causalvae._scm.data import Data
from causalvae._scm.fit import EM_ROUNDS, SAMPLE_ROWS, redrawn
from causalvae._scm.latent.hidden import Completed, can_tell, curved_pairs, encoded, is_bent
from causalvae._scm.record import Training
from causalvae._scm.score import Scorer

_CROWDED = 2.75  # edges for each node; wide causes gave starts of 4 to 6, where the suite's true graphs have 2
_MOST_ENCODED_NODES = 100  # the search offers a curve to every pair

Unseen = tuple[Completed, np.ndarray]  # with the arrows that an equally good graph with a hidden cause lacks


def pervasive_causes(whole: Scorer, everything: Data, settings: DagGnnSettings, monitor: Monitor) -> Completed | None:
    """Before any search, and only on a wide table."""
    data = whole.data
    if (
        data.nodes - len(data.given) <= _MOST_ENCODED_NODES
        or settings.hidden != "auto"
        or not _looks(data, settings, monitor)
    ):
        return None
    from causalvae._discovery.latent.hidden import find_pervasive  # numba takes half a second to load

    with monitor.during("Looking for hidden causes"):
        found = find_pervasive(whole.head(SAMPLE_ROWS), everything, settings.seed, monitor)
        return found and _settled(found, settings, monitor)


def wide_causes(
    graph: Graph, scorer: Scorer, everything: Data, warped: bool, settings: DagGnnSettings, monitor: Monitor
) -> tuple[Unseen, Training] | None:
    """A crowded start is their mark. Finding them now spares the later stages a graph full of false edges."""
    data = scorer.data
    crowded = sum(len(own - data.given) for own in graph) > _CROWDED * (data.nodes - len(data.given))
    if not (crowded and _looks(data, settings, monitor)):
        return None
    bent = is_bent(curved_pairs(scorer, graph, warped), graph)
    if not bent or "train" not in settings.stages or data.nodes > _MOST_ENCODED_NODES:
        found = _in_closed_form(graph, scorer, everything, warped, settings, monitor, only_wide=True)
        return (found, Training("not needed")) if found[0].scorer is not scorer else None
    from causalvae._discovery.network.curved_causes import learn_hidden  # torch takes over a second to load

    if (trained := learn_hidden(graph, scorer, warped, settings.hidden_count, settings, monitor)) is None:
        return None
    (learned, unfloored), rng = trained, np.random.default_rng(settings.seed)
    completed = encoded(scorer, everything, learned.graph, learned.drawn, learned.encoder, unfloored.dag, rng)
    history = tuple({"elbo": elbo, "h": 0.0} for elbo in learned.elbo)
    training = Training("stopped" if monitor.stopped_by else "converged", 0.0, history)
    return (_settled(completed, settings, monitor), np.zeros_like(unfloored.dag)), training


def hidden_causes(
    graph: Graph, scorer: Scorer, everything: Data, warped: bool, settings: DagGnnSettings, monitor: Monitor
) -> Unseen:
    """Of any width, and noisy readings, given the best graph without them."""
    if not _looks(scorer.data, settings, monitor):
        return Completed(graph, scorer, everything), np.zeros((len(graph),) * 2, bool)
    return _in_closed_form(graph, scorer, everything, warped, settings, monitor, only_wide=False)


def _looks(data: Data, settings: DagGnnSettings, monitor: Monitor) -> bool:
    count = settings.hidden_count
    return bool(can_tell(data.nodes, data.rows) if count is None else count) and not monitor.should_stop()


def _in_closed_form(
    graph: Graph,
    scorer: Scorer,
    everything: Data,
    warped: bool,
    settings: DagGnnSettings,
    monitor: Monitor,
    only_wide: bool,
) -> Unseen:
    from causalvae._discovery.latent.hidden import find_hidden  # numba takes half a second to load

    with monitor.during("Looking for hidden causes"):
        arguments = warped, settings.hidden_count, settings.seed, monitor, only_wide
        found, contested = find_hidden(graph, scorer, everything, *arguments)
        return _settled(found, settings, monitor) if found else Completed(graph, scorer, everything), contested


def _settled(found: Completed, settings: DagGnnSettings, monitor: Monitor) -> Completed:
    graph, scorer, rng = found.graph, found.scorer, np.random.default_rng(settings.seed)
    for _ in range(EM_ROUNDS if scorer.data.missing.any() else 0):
        scorer = redrawn(scorer, graph, rng)
    restless = scorer.unsettled(graph) if "settle" in settings.stages else []
    return Completed(hill_climb(scorer, graph, restless, monitor), scorer, found.everything)
