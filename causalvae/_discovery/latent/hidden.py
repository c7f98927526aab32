"""The stage that looks for hidden causes and noisy readings, and decides whether the data call for them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from causalvae._discovery.latent.by_shapes import find_by_shapes
from causalvae._discovery.latent.factors import StructuralEm
from causalvae._discovery.latent.moves import as_causes, as_usually_told, neighbours
from causalvae._discovery.latent.readings import with_noisy_readings
from causalvae._discovery.latent.search import HiddenSearch
from causalvae._graph.dags import Graph, dag_of, density, descendants
from causalvae._monitor import Monitor
from causalvae._scm.data import Data
from causalvae._scm.latent.graph import TIE, LatentGraph
from causalvae._scm.latent.hidden import FEWEST_NODES, Completed, Linearised, curved_pairs, is_bent
from causalvae._scm.score import Scorer

# In edges. Set on simulations with and without hidden causes: see docs/studies/hidden.py.
_WORTH_EXPLORING = 0.95  # one path that cancels by accident saves up to 0.9
_TRACE = 0.2
_WORTH_KEEPING, _ENOUGH = 1.25, 3.0  # for each hidden cause or noisy reading, and for any number of them
_CLEAR = 2.5  # where the mechanisms' own score does not agree
_COPULA_ERROR = 0.4  # a row; edges beat a true cause that is not normal by up to 0.22, in 30 such causes
_DENSITIES, _ACCIDENTS = (0.3, 0.55), 0.2
# About microseconds.
_FIRST_WORK, _PROBING_WORK, _EXPLORING_WORK, _WIDE_WORK, _READINGS_WORK = 0.2e6, 0.6e6, 8e6, 5e6, 3e6
_TRIANGLES = 0.2
_PERVASIVE = 0.04  # the share of all variance that one direction holds; sparse graphs of 1000 columns stay under it
_MOST_WIDE = 12
_LEAST_COVERAGE = 0.6  # of the columns, for causes to count as wide
_LEAST_OWN_NOISE = 0.1  # with less beside a hidden cause, that cause may be the column in disguise
_PRECISE = 0.8  # the share of a column's variance that its parents explain


class Outcome(NamedTuple):
    completed: Completed | None
    contested: np.ndarray  # the arrows that an equally good graph with a hidden cause lacks


def find_hidden(
    graph: Graph,
    scorer: Scorer,
    everything: Data,
    warped: bool,
    count: int | None,
    seed: int,
    monitor: Monitor,
    only_wide: bool = False,
) -> Outcome:
    """`graph` is the best without them. `count` fixes the number of hidden causes."""
    curved, nothing = curved_pairs(scorer, graph, warped), Outcome(None, np.zeros((len(graph),) * 2, bool))
    precise = _nearly_determined(graph, scorer)

    def begun(linearised: Linearised) -> tuple[Linearised, _Judge, LatentGraph]:
        em, given = StructuralEm(linearised.score, seed, monitor), linearised.score.graph(graph)
        plain = em.without_hidden(given) if scorer.nonlinear_nodes(graph) else given
        judge = _Judge(given, plain, scorer, is_bent(curved, graph))
        return linearised, judge, _best_start(em, plain, precise, count, seed, monitor)

    linearised = Linearised(scorer, everything, warped, curved)
    if linearised.score.may_be_confounded.sum() < 2:
        return nothing
    linearised, judge, best = begun(linearised)
    # A hidden cause that is not normal bends the links among its precise readings, though it acts on each by a line.
    if (among := np.outer(precise, precise)).any() and (warped or (curved & among).any()):
        _, strict, rival = straight = begun(Linearised(scorer, everything, False, curved & ~among))
        if rival.links < best.links - _CLEAR and strict._replace(bent=True).prefers(rival, _CLEAR):
            linearised, judge, best = straight
    given, plain = judge.given, judge.plain
    if only_wide and not judge.prefers(best, _CLEAR):
        return nothing
    if best.noisy and not judge.prefers(best, _ENOUGH):  # it would absorb the traces that narrow causes leave
        best = plain
    if all_noisy := len(best.noisy) >= FEWEST_NODES and not count:
        # A hidden cause could otherwise win merely by mending what the start got wrong.
        search = HiddenSearch(best.score, seed, monitor, len(best.hidden))
        search.spend(_READINGS_WORK)
        best = search.explore(best)
    broad = count or only_wide or best.score.wide or all_noisy
    if not broad and (by_shapes := find_by_shapes(graph, scorer, everything, seed, monitor)):
        return _outcome(*by_shapes, nothing.contested, True, seed)
    starts = [best, *([_keeping_order(given, scorer)] if best is plain and plain is not given else [])]
    passes = []
    for start in starts:
        search = HiddenSearch(start.score, seed, monitor, count)
        start = search.with_count(start)
        search.spend(_FIRST_WORK)
        start = start if start is plain else search.descend(start, range(len(start.parents)))
        passes.append((search.first_pass(start), search))
    best, search = min(passes, key=lambda one: one[0].total)
    if all_noisy or (not (count or judge.is_promising(best)) and judge.has_a_trace(best)):
        search.spend(_PROBING_WORK)
        best = probed if judge.is_promising(probed := search.wander(best)) else best
    if count or (judge.is_promising(best) and (best.hidden or not all_noisy)):
        search.spend(_WIDE_WORK if best.score.wide else _EXPLORING_WORK)
        best = search.explore(best)
    rival, shown = best, np.s_[: len(graph), : len(graph)]
    best = best if count else judge.where_it_pays(judge.where_shapes_allow(best, search))
    if not (count or judge.prefers(best, _worth(len(best.hidden) + len(best.noisy)))):
        as_good = judge.prefers(rival, 0) and judge.flexible_gain(rival) > 0
        return Outcome(None, dag_of(graph) & ~dag_of(rival.parents)[shown] & as_good)
    # After a narrow win, an arrow that the plain graph has the other way round is not settled.
    narrow = plain.total - best.total < 2 * _ENOUGH * best.score.unit
    return _outcome(linearised, best, search, dag_of(graph).T & narrow, not count, seed)


def _outcome(
    linearised: Linearised, best: LatentGraph, search: HiddenSearch, unsettled: np.ndarray, retell: bool, seed: int
) -> Outcome:
    best = as_usually_told(best) if retell else best
    before, best = dag_of(best.parents), as_causes(best)
    places = sorted(best.hidden, key=lambda place: (-len(best.children[place]), best.children[place]))
    completed = linearised.completed(best, places, np.random.default_rng(seed))
    turned = (dag_of(best.parents) & ~before)[np.ix_(*[[*range(len(unsettled)), *places]] * 2)]
    return Outcome(completed, np.pad(search.contested(best) | unsettled, (0, len(places))) | turned)


def _worth(unseen: int) -> float:
    return min(_WORTH_KEEPING * unseen, _ENOUGH)


def _nearly_determined(graph: Graph, scorer: Scorer) -> np.ndarray:
    """The members of the families that leave their child little noise, if there are enough for a hidden cause."""
    children = [n for n, own in enumerate(graph) if len(own) > 1 and scorer.screening(n).explained(n, own) > _PRECISE]
    members = np.isin(range(len(graph)), [node for child in children for node in (child, *graph[child])])
    return members & (len(children) >= FEWEST_NODES - 1)


def _keeping_order(given: LatentGraph, scorer: Scorer) -> LatentGraph:
    """Mechanisms that are not linear-Gaussian have fixed an order, which the linear score must not undo."""
    speaks = np.isin(range(len(given.parents)), scorer.nonlinear_nodes(given.parents)) & ~scorer.data.coarse
    against = descendants(dag_of(given.parents)).T & np.outer(speaks, speaks)
    return replace(given.score, allowed=given.score.allowed & ~against).graph(given.parents)


def _best_start(
    em: StructuralEm, plain: LatentGraph, precise: np.ndarray, count: int | None, seed: int, monitor: Monitor
) -> LatentGraph:
    """The plain graph, a factor model of all columns or of the `precise` ones, or noise in every reading."""
    score, rivals = plain.score, [plain]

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
        if rivals[-1].total > min(rival.total for rival in rivals[:-1]) - score.unit:
            break
    if _in_triangles(plain) < _TRIANGLES:
        return min(rivals, key=lambda rival: rival.total)
    # Several traits may pay only together, so their number is also taken from the spectrum.
    if len(rivals) - 1 < (evident := em.evident_factors()) <= most:
        rivals.append(from_factors(evident))
    if precise.any() and (best_fitting := em.best_fitting_factors(precise, _MOST_WIDE)):
        rivals.append(from_factors(best_fitting, precise))
    if score.may_be_noisy.sum() >= FEWEST_NODES:
        # What the readings gain is no evidence of a hidden cause, so each must be worth keeping by itself.
        noisy = with_noisy_readings(plain, replace(score, surcharge=_WORTH_KEEPING), seed, monitor)
        # One noisy column can pass for a wide cause, and would bar the search that gives that cause all its columns.
        if len(noisy.noisy) >= FEWEST_NODES or not min(rivals, key=lambda rival: rival.total).score.wide:
            rivals.append(noisy)
    return min(rivals, key=lambda rival: rival.total)


def _in_triangles(graph: LatentGraph) -> float:
    """The share of its edges. Traits, and noise in every reading, put most edges in one."""
    linked, edges = neighbours(graph), list(graph.edges())
    return sum(bool(linked[a] & linked[b]) for a, b in edges) / max(len(edges), 1)


def find_pervasive(scorer: Scorer, everything: Data, seed: int, monitor: Monitor) -> Completed | None:
    """Causes of most columns of a wide table, from its spectrum. Without them its search would take very long."""
    data, empty = scorer.data, (frozenset[int](),) * scorer.data.nodes
    warped = not scorer.linear and 2 * sum(variable.warp is not None for variable in data.variables) > data.nodes
    linearised = Linearised(scorer, everything, warped, np.zeros((data.nodes,) * 2, bool))
    count = StructuralEm(linearised.score, seed, monitor).evident_factors(_PERVASIVE * data.nodes)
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


def _reaches_most(found: LatentGraph) -> bool:
    """Whether its hidden causes reach most columns, which is what makes each of their edges likely."""
    enough = len(_reached(found)) >= _LEAST_COVERAGE * found.score.may_be_confounded.sum()
    return enough and min(len(found.children[place]) for place in found.hidden) > 2


def _precise_readings(found: LatentGraph) -> int:
    return sum(found.own_noise(column) <= _LEAST_OWN_NOISE for column in _reached(found))


class _Judge(NamedTuple):
    given: LatentGraph  # the best plain graph by the mechanisms' score
    plain: LatentGraph  # and by the linear one
    scorer: Scorer
    bent: bool

    def prefers(self, found: LatentGraph, by: float) -> bool:
        """A hidden cause could also make up for what the linear score misses. The more that is, the more is asked."""
        gain = self._gain(found) - self._accidents()
        if found.is_plain or gain < by:
            return False
        saved = min(self.given.links, self.plain.links) - found.links
        if saved < -_CLEAR and not found.score.wide and self.flexible_gain(found) < 0:
            return False  # neither simpler nor better by the mechanisms' score, so it only mends the linear one
        if self._is_linear(found):
            return gain > min(2 * by, _ENOUGH) > 0 or gain + saved > by + _CLEAR or self.flexible_gain(found) > by
        if min(saved, gain) > max(by, _CLEAR):
            # Curves can mimic a wide cause. Against a narrow one, what they lose outweighs a smaller gain.
            return bool(found.score.wide) or not self.bent or self.flexible_gain(found) > -gain
        return saved > 0 and self.flexible_gain(found) > by

    def is_promising(self, found: LatentGraph) -> bool:
        """Narrow causes make a plain graph dense themselves, and a first pass wins back only a part of that."""
        if found.is_plain or self._gain(found) - self._accidents() / 2 < _WORTH_EXPLORING:
            return False
        return self._is_linear(found) or self.prefers(found, _WORTH_EXPLORING) or self.flexible_gain(found) > _CLEAR

    def has_a_trace(self, found: LatentGraph) -> bool:
        return bool(found.hidden) and self._is_linear(found) and self._gain(found) - self._accidents() / 2 > _TRACE

    def where_shapes_allow(self, found: LatentGraph, search: HiddenSearch) -> LatentGraph:
        """Edges in place of each hidden pair that the noises' shapes refute, which the linear score cannot see."""
        margin = _COPULA_ERROR * self.scorer.data.rows / found.score.unit
        for hidden in found.hidden if self.scorer.nonlinear_nodes(self.given.parents) else ():
            if hidden in found.hidden and len(found.children[hidden]) == 2:
                rival = max(search.with_edges_instead(found, hidden), key=self.flexible_gain)
                found = rival if self.flexible_gain(rival) > self.flexible_gain(found) + margin else found
        return found

    def where_it_pays(self, found: LatentGraph) -> LatentGraph:
        """Plain again in each connected piece that gains too little. No piece may pay for another's hidden causes."""
        linked, nodes = dag_of(found.parents), found.score.nodes
        linked[:nodes, :nodes] |= dag_of(self.given.parents)
        count, piece_of = connected_components(linked, directed=False)
        for piece in (np.flatnonzero(piece_of == at).tolist() for at in range(count if count > 1 else 0)):
            if unseen := len(found.noisy.union(found.hidden).intersection(piece)):
                change = {node: self.given.parents[node] if node < nodes else frozenset() for node in piece}
                without = found.edited(change, found.noisy.difference(piece))
                found = without if without.total < found.total + _worth(unseen) * found.score.unit else found
        return found

    def flexible_gain(self, found: LatentGraph) -> float:
        """In edges, with mechanisms of any shape: a normal copula joins the residuals of each district."""
        score, scorer = found.score, self.scorer
        shown = tuple(frozenset(p for p in parents if p < score.nodes) for parents in found.parents[: score.nodes])
        copula = (score.graph(shown).total - found.total) * scorer.data.rows / score.features.rows
        return (scorer.total(self.given.parents) - scorer.total(shown) + copula) / score.unit

    def _gain(self, found: LatentGraph) -> float:
        return (self.plain.total - found.total) / found.score.unit

    def _is_linear(self, found: LatentGraph) -> bool:
        tied = [node for node in range(found.score.nodes) if len(found.district_of[node].families) > 1]
        return not (self.bent or self.scorer.data.is_category[tied].any())

    def _accidents(self) -> float:
        """In a dense graph paths nearly cancel by accident, and some hidden cause can then save this many edges."""
        nodes, edges = len(self.plain.parents), self.plain.links
        return float(edges * np.interp(density(edges, nodes), _DENSITIES, (0, _ACCIDENTS)))
