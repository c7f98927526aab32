"""Where the search for hidden causes begins: a factor model, or noise in every reading."""

from dataclasses import replace

import numpy as np

from causalvae._discovery.latent.factors import StructuralEm
from causalvae._discovery.latent.judge import WORTH_KEEPING
from causalvae._discovery.latent.moves import triangles_at_edges
from causalvae._discovery.latent.readings import with_noisy_readings
from causalvae._discovery.latent.search import HiddenSearch
from causalvae._graph.dags import Graph
from causalvae._monitor import Monitor
from causalvae._scm.data import Data
from causalvae._scm.latent.graph import TIE, LatentGraph
from causalvae._scm.latent.hidden import FEWEST_NODES, Completed, Linearised
from causalvae._scm.score import Scorer

_TRIANGLES = 0.2  # of the edges
_DOMINANT = 0.04  # the share of all variance that one direction holds; sparse graphs of 1000 columns stay under it
_MOST_WIDE = 12
_FEWEST_TRAITS, _CLUSTERS_PER_FACTOR = 4, 1.5  # the spectrum counts traits that correlate as one
_LEAST_COVERAGE = 0.6  # of the columns, for causes to count as wide
_LEAST_OWN_NOISE = 0.1  # with less beside a hidden cause, that cause may be the column in disguise
_PRECISE = 0.8  # the share of a column's variance that its parents explain


def nearly_determined(graph: Graph, scorer: Scorer) -> np.ndarray:
    """The members of the families that leave their child little noise, if there are enough for a hidden cause."""
    children = [n for n, own in enumerate(graph) if len(own) > 1 and scorer.screening(n).explained(n, own) > _PRECISE]
    members = np.isin(range(len(graph)), [node for child in children for node in (child, *graph[child])])
    return members & (len(children) >= FEWEST_NODES - 1)


def best_start(
    plain: LatentGraph, precise: np.ndarray, count: int | None, work: float, seed: int, monitor: Monitor
) -> LatentGraph:
    """The plain graph, a factor model of all columns or of the `precise` ones, or noise in every reading."""
    score, rivals, em = plain.score, [plain], StructuralEm(plain.score, seed, monitor)

    limit = score.work + work

    def may_go_on() -> bool:
        return score.work < limit and not monitor.should_stop()

    def from_factors(factors: int, among: np.ndarray | bool = True) -> LatentGraph:
        found = StructuralEm(replace(score, wide=factors), seed, monitor).from_factors(factors, plain.parents, among)
        if _is_wide(found):
            return found
        full = score.graph(found.parents, found.noisy, found.expected_moments())
        if _precise_readings(found) <= len(found.hidden):
            return full
        # A column in disguise costs an edge more than the column itself, so it cannot win without the discount.
        full = HiddenSearch(score, seed, monitor, count).descend(full, full.hidden)
        return found if _reaches_most(found) and full.hidden and full.total < plain.total - TIE else full

    if count:
        found = from_factors(min(count, int(score.may_be_confounded.sum()) - 1))
        return min(plain, found, key=lambda rival: rival.total)
    most = min(_MOST_WIDE, int(score.may_be_confounded.sum()) // 3)
    for factors in range(1, most + 1):
        rivals.append(from_factors(factors))
        if rivals[-1].total > min(rival.total for rival in rivals[:-1]) - score.unit or not may_go_on():
            break
    limit = max(limit, score.work + work / 2)
    triangles = triangles_at_edges(plain)  # traits, and noise in every reading, put most edges in one
    if np.count_nonzero(triangles) < _TRIANGLES * max(len(triangles), 1) or monitor.should_stop():
        return min(rivals, key=lambda rival: rival.total)
    # Several traits may pay only together, so their number is also taken from the spectrum.
    if len(rivals) - 1 < (evident := em.evident_factors()) <= most:
        rivals.append(from_factors(evident))
    if _FEWEST_TRAITS <= evident <= most:
        traits = min(round(_CLUSTERS_PER_FACTOR * evident), most)
        found = StructuralEm(replace(score, wide=traits), seed, monitor).from_clusters(traits, plain.parents)
        if _reaches_most(found, fewest=2) and not _precise_readings(found):
            rivals.append(found)
    if precise.any() and may_go_on() and (best_fitting := em.best_fitting_factors(precise, _MOST_WIDE)):
        rivals.append(from_factors(best_fitting, precise))
    if score.may_be_noisy.sum() >= FEWEST_NODES and may_go_on():
        # What the readings gain is no evidence of a hidden cause, so each must be worth keeping by itself.
        noisy = with_noisy_readings(plain, replace(score, surcharge=WORTH_KEEPING), seed, monitor)
        # One noisy column can pass for a wide cause, and would bar the search that gives that cause all its columns.
        if len(noisy.noisy) >= FEWEST_NODES or not min(rivals, key=lambda rival: rival.total).score.wide:
            rivals.append(noisy)
    return min(rivals, key=lambda rival: rival.total)


def find_dominant(scorer: Scorer, everything: Data, seed: int, monitor: Monitor) -> Completed | None:
    """Causes of most columns of a wide table, from its spectrum. Without them its search would take very long."""
    data, empty = scorer.data, (frozenset[int](),) * scorer.data.nodes
    warped = not scorer.linear and 2 * sum(variable.warp is not None for variable in data.variables) > data.nodes
    linearised = Linearised(scorer, everything, warped, np.zeros((data.nodes,) * 2, bool))
    count = StructuralEm(linearised.score, seed, monitor).evident_factors(_DOMINANT * data.nodes)
    if not 0 < count <= _MOST_WIDE:
        return None
    found = StructuralEm(replace(linearised.score, wide=count), seed, monitor).from_factors(count, empty)
    if not _is_wide(found):
        return None
    places = sorted(found.hidden, key=lambda place: -len(found.children[place]))
    return linearised.completed(found, places, np.random.default_rng(seed))


def _is_wide(found: LatentGraph) -> bool:
    return _reaches_most(found) and not _precise_readings(found)


def _reached(found: LatentGraph) -> set[int]:
    return {child for place in found.hidden for child in found.children[place] if child < found.score.nodes}


def _reaches_most(found: LatentGraph, fewest: int = 3) -> bool:
    """Whether its hidden causes reach most columns, which is what makes each of their edges likely."""
    enough = len(_reached(found)) >= _LEAST_COVERAGE * found.score.may_be_confounded.sum()
    return enough and min(len(found.children[place]) for place in found.hidden) >= fewest


def _precise_readings(found: LatentGraph) -> int:
    return sum(found.own_noise(column) <= _LEAST_OWN_NOISE for column in _reached(found))
