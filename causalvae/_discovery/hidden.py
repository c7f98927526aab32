"""The stage that looks for hidden causes and noisy readings, and decides whether the data call for them."""

from typing import NamedTuple

import numpy as np

from causalvae._discovery.latent_search import HiddenSearch
from causalvae._graph.dags import Graph, dag_of
from causalvae._monitor import Monitor
from causalvae._scm.data import Data
from causalvae._scm.hidden import FEWEST_NODES, Completed, Linearised, curved_pairs, is_bent
from causalvae._scm.latent import LatentGraph
from causalvae._scm.score import Scorer

# In edges. Set on simulations without hidden causes: see docs/studies/hidden.py.
_WORTH_EXPLORING, _WORTH_KEEPING = 0.5, 1.0
_CLEAR = 3.0  # times as much, where the mechanisms' own score does not agree
_FIRST_WORK, _EXPLORING_WORK = 0.25e6, 8e6  # about microseconds
_DENSITIES, _ACCIDENTS = (0.3, 0.6), 0.2
_MOST_WIDE = 12
_NOISE_SHARE = 0.7  # of the most that all readings could hold; a start


class Unseen(NamedTuple):
    completed: Completed | None
    contested: np.ndarray  # the arrows that an equally good graph with a hidden cause lacks


def find_hidden(
    graph: Graph, scorer: Scorer, everything: Data, warped: bool, count: int | None, seed: int, monitor: Monitor
) -> Unseen:
    """`graph` is the best without them. `count` fixes the number of hidden causes."""
    curved = curved_pairs(scorer, graph, warped)
    linearised, bent = Linearised(scorer, everything, warped, curved), is_bent(curved, graph)
    score, contested = linearised.score, np.zeros((len(graph),) * 2, bool)
    if score.may_be_confounded.sum() < 2:
        return Unseen(None, contested)
    search, given = HiddenSearch(score, seed, monitor, count), score.graph(graph)
    plain = search.without_hidden(given) if scorer.unsettled(graph) else given
    best = _first_finds(search, given, plain, count)

    def is_better(by: float) -> bool:
        """A hidden cause could also make up for what the linear score misses. The more that is, the more is asked."""
        gain = (plain.total - best.total) / score.unit - min(by, 1) * _accidents(plain)
        if best.is_plain or gain < by:
            return False
        tied = [node for node in range(len(graph)) if len(best.district_of[node].families) > 1]
        saved, flexible = min(_links(given), _links(plain)) - _links(best), _flexible_gain(best, graph, scorer)
        import os

        if os.environ.get("V"):
            print(
                f"   by {by} gram {gain:.1f} flexible {flexible / score.unit:.1f} saved {saved:.1f} of {_links(given)}",
                bent,
                [len(best.children[h]) for h in best.hidden],
                len(best.noisy),
                f"{score.work / 1e6:.2f}",
            )
        if not (bent or scorer.data.is_category[tied].any()):
            return flexible > by * score.unit or gain + saved > (1 + _CLEAR) * by
        return (flexible > by * score.unit and saved > 0) or min(saved, gain) > _CLEAR * by

    if count or is_better(_WORTH_EXPLORING):
        search.spend(_EXPLORING_WORK)
        best = search.explore(best)
    if not (count or is_better(_WORTH_KEEPING)):
        if is_better(0.01) and _flexible_gain(best, graph, scorer) > 0:
            contested = dag_of(graph) & ~dag_of(best.parents)[: len(graph), : len(graph)]
        return Unseen(None, contested)
    places = sorted(best.hidden, key=lambda place: (-len(best.children[place]), best.children[place]))
    completed = linearised.completed(best, places, np.random.default_rng(seed))
    return Unseen(completed, np.pad(search.contested(best), (0, len(places))))


def _accidents(plain: LatentGraph) -> float:
    """In a dense graph paths nearly cancel by accident, and some hidden cause can then save about this many edges."""
    nodes, edges = len(plain.parents), sum(map(len, plain.parents))
    return float(edges * np.interp(edges / (nodes * (nodes - 1) / 2), _DENSITIES, (0, _ACCIDENTS)))


def _links(graph: LatentGraph) -> float:
    """Edges, with the hidden causes and noisy readings in their equivalent."""
    score = graph.score
    more = sum(score.hidden_cost(len(graph.children[h])) for h in graph.hidden) + score.readings_cost(len(graph.noisy))
    return sum(map(len, graph.parents)) + more / score.unit


def _flexible_gain(found: LatentGraph, plain: Graph, scorer: Scorer) -> float:
    """Over the plain graph, with mechanisms of any shape: a normal copula joins the residuals of each district."""
    shown = tuple(frozenset(p for p in parents if p < len(plain)) for parents in found.parents[: len(plain)])
    gain = found.score.graph(shown).total - found.total
    return scorer.total(plain) - scorer.total(shown) + gain * scorer.data.rows / found.score.features.rows


def _first_finds(search: HiddenSearch, given: LatentGraph, plain: LatentGraph, count: int | None) -> LatentGraph:
    score, rivals = plain.score, [plain]
    most = min(_MOST_WIDE, int(score.may_be_confounded.sum()) // 3)
    for factors in range(1, most + 1) if count is None else ():
        rivals.append(search.from_factors(factors, plain.parents))
        if rivals[-1].total > min(rival.total for rival in rivals[:-1]) - 1 and (
            factors > 1 or len(plain.parents) > 50
        ):
            break
    if count:
        rivals = [search.with_count(plain), search.with_count(search.from_factors(count, plain.parents))]
    elif score.may_be_noisy.sum() >= FEWEST_NODES:
        rivals.append(search.from_noisy_readings(plain, _NOISE_SHARE))
    search.spend(_FIRST_WORK)
    best = min(rivals, key=lambda rival: rival.total)
    # Where mechanisms are not linear-Gaussian they have fixed the order, which the linear score cannot.
    start = given if best is plain and not count else best
    return search.first_pass(start if start is plain else search.descend(start, range(len(start.parents))))
