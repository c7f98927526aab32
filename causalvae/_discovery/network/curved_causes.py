"""How many hidden causes act through curves, and from which starts their encoder is trained."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from causalvae._data.time.common_factors import factor_analysis
from causalvae._discovery.latent.judge import Evidence
from causalvae._discovery.methods import DagGnnSettings
from causalvae._discovery.network.hidden import HiddenTrainer, Learned
from causalvae._discovery.search.search import Found
from causalvae._graph.dags import Graph
from causalvae._monitor import Monitor
from causalvae._scm.score import Scorer
from causalvae._torch import threads

# Set on ten draws of two wide causes among 20 columns, and measured on ten others by docs/studies/hidden.py.
_FIRST_FLOOR, _FLOORS, _LAST_FLOORS = 0.3, (0.1, 0.05, 0.02), (0.02, 0.02)
_MOST_CAUSES, _SPARE_CAUSES, _FEWEST_CHILDREN = 5, 2, 4
_CLEAR_GAIN = 0.1  # per row, for one more cause; a spare one gains about half of this by patching the others


@threads(many=False)
def learn_hidden(
    graph: Graph, scorer: Scorer, warped: bool, count: int | None, settings: DagGnnSettings, monitor: Monitor
) -> tuple[Learned, Found] | None:
    """With as many hidden causes as pay, if any do; and the graph that their last draw gives with no floor.

    The first draw is from a factor model of what the strongest edges leave. The floor then falls round by round, since
    weak edges would otherwise take up the hidden causes' work before those are learned.
    """
    trainer, rng = HiddenTrainer(scorer, warped, settings, monitor), np.random.default_rng(settings.seed)
    plain, strong = trainer.plain(graph, _FLOORS[-1]), trainer.plain(graph, _FIRST_FLOOR)
    left, nodes = trainer.residuals(strong.sizes), len(graph)

    def trained(start: Found, drawn: np.ndarray, floors: tuple[float, ...] = _LAST_FLOORS) -> Learned:
        order = np.append(nodes + np.arange(len(drawn)), start.order[start.order < nodes])
        sizes = np.pad(start.sizes[:nodes, :nodes], (0, len(drawn)))
        return trainer.trained(Found(sizes, order, np.inf), drawn, floors)

    def from_factors(causes: int) -> Learned:
        return trained(strong, _factor_scores(left, causes, rng), _FLOORS)

    def cost(learned: Learned | None) -> float:
        if learned is None or not (count or learned.found.dag[nodes:].sum(axis=1).min() >= _FEWEST_CHILDREN):
            return np.inf
        return learned.total + _CLEAR_GAIN * scorer.data.rows * len(learned.drawn)

    def last_that_pays(growing: Iterable[Learned]) -> Learned | None:
        best = None
        for learned in growing:
            if cost(learned) >= cost(best):
                break
            best = learned
            if monitor.should_stop():
                break
        return best

    counts = [count] if count else range(1, min(_MOST_CAUSES, len(left) // 4) + 1)
    best = last_that_pays(map(from_factors, counts))
    if best is None or not (count or _evidence(best, plain, scorer).convinces):
        return None
    if (most := len(best.drawn) + _SPARE_CAUSES) <= len(left) // 2 and not monitor.should_stop():
        # Spare causes take up what the others miss through a fold, which would otherwise pass for edges.
        roomy = from_factors(most)
        trainer.confine(trainer.searched(roomy.drawn, roomy.found, 0.0).dag)
        surface = trainer.surface(roomy)
        unfolded = last_that_pays(trained(roomy.found, surface.causes(causes)) for causes in counts if causes < most)
        best = min(trained(roomy.found, best.drawn), unfolded or best, key=cost)
    last = trained(best.found, best.drawn)
    return replace(last, elbo=best.elbo + last.elbo), trainer.searched(last.drawn, last.found, 0.0)


def _evidence(learned: Learned, plain: Found, scorer: Scorer) -> Evidence:
    """A cause that merely takes up interactions adds edges. A real one, whose first two count as one, saves some."""
    causes, gain = len(learned.drawn), (plain.score - learned.total) / np.median(scorer.data.edge_cost(scorer.floor))
    return Evidence(causes, gain, gain, plain.dag.sum() - learned.found.dag.sum() + causes, exact=False)


def _factor_scores(left: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A draw from the posterior of a linear factor model."""
    loadings, noise = factor_analysis(np.cov(left), count)
    covariance = np.linalg.inv(np.eye(count) + loadings.T / noise @ loadings)
    means = covariance @ (loadings.T / noise) @ left
    return means + np.linalg.cholesky(covariance) @ rng.standard_normal(means.shape)
