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
_CROWDED = 2.25  # edges for each node; under this, the columns' own factors are start enough
_DOMINANT = 0.04  # the share of all variance that one direction holds; sparse graphs of 1000 columns stay under it
_MOST_WIDE = 12
_NEAR_TIE = 2.0  # edges
_FEWEST_TRAITS, _CLUSTERS_PER_FACTOR = 4, 1.5  # the spectrum counts traits that correlate as one
_LEAST_COVERAGE = 0.6  # of the columns, for causes to count as wide
_LEAST_OWN_NOISE = 0.1  # with less beside a hidden cause, that cause may be the column in disguise
_FEW_REACHED = 25  # columns
_PRECISE = 0.8  # the share of a column's variance that its parents explain


def nearly_determined(graph: Graph, scorer: Scorer) -> np.ndarray:
    """The members of the families that leave their child little noise, if there are enough for a hidden cause."""
    children = [n for n, own in enumerate(graph) if len(own) > 1 and scorer.screening(n).explained(n, own) > _PRECISE]
    members = np.isin(range(len(graph)), [node for child in children for node in (child, *graph[child])])
    return members & (len(children) >= FEWEST_NODES - 1)


class Starts:
    """The graphs from which the search could begin, for as long as there is `work` left to make them."""

    def __init__(self, plain: LatentGraph, count: int | None, work: float, seed: int, monitor: Monitor) -> None:
        self._plain, self._score, self._count, self._seed, self._monitor = plain, plain.score, count, seed, monitor
        self._work, self._limit, self._offers = work, plain.score.work + work, [plain]
        self._columns = int(plain.score.may_be_confounded.sum())
        self._most = min(_MOST_WIDE, self._columns // 3)

    def best(self, precise: np.ndarray) -> LatentGraph:
        """The plain graph, a factor model of all columns or of the `precise` ones, or noise in every reading."""
        if self._count:
            factors = min(self._count, self._columns - 1)
            self._offer(self._from_factors(factors))
            self._offer(self._priced(self._em(factors).annealed(factors)))
            return self._best
        tried = self._ever_more_factors()
        triangles = triangles_at_edges(self._plain)  # traits, and noise in every reading, put most edges in one
        if np.count_nonzero(triangles) < _TRIANGLES * max(len(triangles), 1) or self._monitor.should_stop():
            return self._best
        self._renew()
        self._traits(tried)
        if precise.any() and self._may_go_on and (factors := self._em().best_fitting_factors(precise, _MOST_WIDE)):
            self._offer(self._from_factors(factors, precise))
        if self._score.may_be_noisy.sum() >= FEWEST_NODES and self._may_go_on:
            self._noisy_readings()
        if self._score.is_mostly_smooth and len(triangles) > _CROWDED * self._columns:
            self._renew()
            self._annealed()
        return self._best

    def runners_up(self) -> list[LatentGraph]:
        """The start with one wide cause fewer, if it nearly ties with the best. No search undoes one too many."""
        best, near = self._best, self._best.total + _NEAR_TIE * self._score.unit
        return [one for one in self._offers if 0 < one.score.wide == best.score.wide - 1 and one.total < near][:1]

    def _ever_more_factors(self) -> int:
        """Until one more gains too little. Returns how many were tried."""
        for factors in range(1, self._most + 1):
            before = self._best.total
            self._offer(found := self._from_factors(factors))
            if found.total > before - self._score.unit or not self._may_go_on:
                return factors
        return self._most

    def _traits(self, tried: int) -> None:
        """Several traits may pay only together, so their number is also taken from the spectrum."""
        if tried < (evident := self._em().evident_factors()) <= self._most:
            self._offer(self._from_factors(evident))
        if _FEWEST_TRAITS <= evident <= self._most:
            traits = min(round(_CLUSTERS_PER_FACTOR * evident), self._most)
            found = self._em(traits).from_clusters(traits, self._plain.parents)
            if _reaches_most(found, fewest=2) and not _precise_readings(found):
                self._offer(found)

    def _noisy_readings(self) -> None:
        # What the readings gain is no evidence of a hidden cause, so each must be worth keeping by itself.
        score = replace(self._score, surcharge=WORTH_KEEPING)
        noisy = with_noisy_readings(self._plain, score, self._seed, self._monitor)
        if noisy.is_plain:  # it could win a tie by rounding, and would bring its surcharge to the whole search
            return
        # One noisy column can pass for a wide cause, and would bar the search that gives that cause all its columns.
        if len(noisy.noisy) >= FEWEST_NODES or not self._best.score.wide:
            self._offer(noisy)

    def _annealed(self) -> None:
        """One factor for two causes may gain nothing, so two are always tried."""
        before = np.inf
        for factors in range(1, self._most + 1):
            found = self._em(factors).annealed(factors)
            # It gives even narrow causes most columns, so here the discount must not be what wins.
            if found.total + found.discount < self._plain.total:
                self._offer(self._priced(found))
            if found.total > before - self._score.unit or not self._may_go_on:
                break
            before = found.total

    def _from_factors(self, factors: int, among: np.ndarray | bool = True) -> LatentGraph:
        return self._priced(self._em(factors).from_factors(factors, self._plain.parents, among))

    def _priced(self, found: LatentGraph) -> LatentGraph:
        """With the discount of wide causes only if they are wide."""
        if _is_wide(found):
            return found
        full = self._score.graph(found.parents, found.noisy, found.expected_moments())
        if _precise_readings(found) <= len(found.hidden):
            return full
        # A column in disguise costs an edge more than the column itself, so it cannot win without the discount.
        full = HiddenSearch(self._score, self._seed, self._monitor, self._count).descend(full, full.hidden)
        return found if _reaches_most(found) and full.hidden and full.total < self._plain.total - TIE else full

    def _em(self, wide: int = 0) -> StructuralEm:
        return StructuralEm(replace(self._score, wide=wide), self._seed, self._monitor)

    def _offer(self, found: LatentGraph) -> None:
        self._offers = sorted([*self._offers, found], key=lambda graph: graph.total)

    @property
    def _best(self) -> LatentGraph:
        return self._offers[0]

    def _renew(self) -> None:
        self._limit = max(self._limit, self._score.work + self._work / 2)

    @property
    def _may_go_on(self) -> bool:
        return self._score.work < self._limit and not self._monitor.should_stop()


def find_dominant(scorer: Scorer, everything: Data, seed: int, monitor: Monitor) -> Completed | None:
    """Causes of most columns of a wide table, from its spectrum. Without them its search would take very long."""
    data, empty = scorer.data, (frozenset[int](),) * scorer.data.nodes
    warped = not scorer.linear and 2 * sum(variable.warp is not None for variable in data.variables) > data.nodes
    linearised = Linearised(scorer, everything, warped, np.zeros((data.nodes,) * 2, bool))
    count = StructuralEm(linearised.score, seed, monitor).evident_factors(_DOMINANT * data.nodes)
    if not 0 < count <= _MOST_WIDE:
        return None
    em = StructuralEm(replace(linearised.score, wide=count), seed, monitor)
    if not _is_wide(found := em.from_factors(count, empty)):
        return None
    found = em.rotated_if_better(found)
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
    """Many columns pin a cause down, so that only a far closer one could be that cause in disguise."""
    reached = _reached(found)
    least = _LEAST_OWN_NOISE * min(_FEW_REACHED / max(len(reached), 1), 1)
    return sum(found.own_noise(column) <= least for column in reached)
