"""Iterated local search among graphs with hidden causes and noisy readings. The exact linear score judges each step."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from operator import attrgetter

import numpy as np

from causalvae._discovery.latent.correlated import by_correlated_noises
from causalvae._discovery.latent.factors import StructuralEm
from causalvae._discovery.latent.moves import (
    Ban,
    Kick,
    all_kicks,
    confound,
    neighbours,
    repairs,
    reverse,
    traces,
    unconfound,
)
from causalvae._discovery.latent.relaxing import relax
from causalvae._graph.dags import Change, Graph, ancestors, dag_of
from causalvae._monitor import Monitor
from causalvae._scm.latent.districts import District
from causalvae._scm.latent.graph import FEWEST_FOR_CAUSES, MOST_KEPT, TIE, LatentGraph, LatentScore

_TRIED = 3  # of a district's offers, or of the repairs for dependent noises
_HOPE = 0.8  # the score test is only an estimate, so an edge is tried if it promises this share of its price
_DETOUR = 8  # edges: how much worse a graph may score on the way to a better one
SUSPECT = 1 / 3  # edges: the dependence between two noises that is worth looking into
_CLEAR_TURN = 3  # edges
_IDLE_ROUNDS, _REORDERINGS, _RELAXATIONS, _ROTATIONS = 6, 10, 30, 3
_WANDER = 1.5  # edges: how far above the best graph a walk may stay
_CONTESTING_WORK = 0.3e6  # about microseconds
_OVERTIME = 25_000  # for each node, so that a descent can end once the work is spent

Offer = tuple[float, list[tuple[int, int]]]  # an expected gain, and the edges to add or delete, as in a `Ban`
_total = attrgetter("total")


class HiddenSearch:
    """With a `count`, no step takes the number of hidden causes further from it."""

    def __init__(self, score: LatentScore, seed: int, monitor: Monitor, count: int | None = None) -> None:
        self._score, self._monitor, self._count, self._nodes = score, monitor, count, score.nodes
        self._rng, self._em, features = np.random.default_rng(seed), StructuralEm(score, seed, monitor), score.features
        self._owner = np.repeat(np.arange(self._nodes), np.diff([*features.first, len(features.gram)]))
        self._rank = np.arange(len(features.gram)) - np.array(features.first)[self._owner]
        self._offers: dict[District, list[Offer]] = {}
        self._best_with, self._best_without = np.full((2, self._nodes, self._nodes), np.inf)  # of the graphs met
        self._limit, self._overtime = score.work, _OVERTIME * self._nodes

    def spend(self, work: float) -> None:
        self._limit = self._score.work + work

    @property
    def _spent(self) -> bool:
        return self._score.work > self._limit or self._monitor.should_stop()

    def first_pass(self, graph: LatentGraph, around: set[int] | None = None) -> LatentGraph:
        for kick in traces(graph, self._rng, around):
            graph = graph if self._spent else min(graph, self._kicked(graph, kick), key=_total)
        return self._met(graph)

    def annealed(self, plain: Graph) -> LatentGraph:
        """A fresh start, in an order that suits narrow hidden causes."""
        work = self._limit - self._score.work
        found = by_correlated_noises(self._score.graph(plain), work, self._rng, self._monitor)
        self.spend(work)
        return self._met(self.mended(self.descend(found, range(len(found.parents)))))

    def wander(self, graph: LatentGraph) -> LatentGraph:
        """The best graph on a walk of relaxations, each of which may reshape several hidden causes at once."""
        best = graph
        for _ in range(0 if self._score.wide else _RELAXATIONS):
            if self._spent:
                break
            trial = self._kicked(graph, partial(relax, rng=self._rng))
            graph = trial if trial.total < best.total + _WANDER * self._score.unit else graph
            best = min(best, graph, key=_total)
        return best

    def explore(self, graph: LatentGraph) -> LatentGraph:
        """Wide causes are turned last, since a small gain from that would bar the way to an edge between them."""
        graph = self._in_rounds(graph)
        for _ in range(_ROTATIONS):
            self._limit = max(self._limit, self._score.work)
            if self._monitor.should_stop() or (turned := self._rotated(graph)).total > graph.total - TIE:
                break
            graph = self._in_rounds(turned)
        return graph

    def _in_rounds(self, graph: LatentGraph) -> LatentGraph:
        """A round of every kick after each gain, and fresh orders in between. Ties are taken, to drift among equals."""
        idle = 0
        while not self._spent and idle < _IDLE_ROUNDS:
            before = self._reordered_by_em(graph)
            graph = self.wander(before)
            for kick in [
                *(all_kicks(graph, self._rng) if idle % 3 == 0 else ()),
                *[None] * _REORDERINGS,
            ]:
                if self._spent:
                    break
                trial = self._kicked(graph, kick) if kick else self._met(self._reordered(graph))
                near = trial is not graph and 0 <= trial.total - graph.total < _DETOUR * self._score.unit
                if near and self._score.wide and kick and kick.func is confound:
                    trial = self._reordered_by_em(trial)
                graph = trial if trial.total < graph.total + TIE / 10 else graph
            idle = 0 if graph.total < before.total - 4 * TIE else idle + 1
        return graph

    def contested(self, graph: LatentGraph) -> np.ndarray:
        """The arrows among columns in whose place a hidden cause scores as well."""
        contested = np.zeros((self._nodes,) * 2, bool)
        self.spend(_CONTESTING_WORK)
        for source, target in graph.edges():
            if max(source, target) < self._nodes and not self._spent:
                rival = self._kicked(graph, partial(confound, members=frozenset((source, target))))
                contested[source, target] = source not in rival.parents[target] and rival.total < graph.total + TIE
        return contested

    def with_edges_instead(self, graph: LatentGraph, hidden: int) -> list[LatentGraph]:
        self.spend(0)
        return [self._kicked(graph, partial(unconfound, hidden=hidden, flip=flip)) for flip in (False, True)]

    def with_count(self, graph: LatentGraph) -> LatentGraph:
        """Add hidden causes, each where it costs least, until there are as many as were asked for."""
        free = np.flatnonzero(self._score.may_be_confounded).tolist()
        self.spend(self._overtime)
        while len(graph.hidden) < (self._count or 0):
            pairs = [edge for edge in graph.edges() if set(edge) <= set(free)][:100] or [(free[0], free[1])]
            kicks = () if self._spent else (partial(confound, members=frozenset(pair)) for pair in pairs)
            trials = [self._kicked(graph, kick) for kick in kicks]
            trials.append(graph.edited({node: graph.parents[node] | {graph.spare} for node in pairs[0]}))
            graph = min((trial for trial in trials if len(trial.hidden) > len(graph.hidden)), key=_total)
        return graph

    def descend(self, graph: LatentGraph, nodes: Iterable[int], ban: Ban = frozenset()) -> LatentGraph:
        """Add and delete in the districts of these nodes, and of those that a step touches."""
        waiting = set(nodes)
        while waiting and self._score.work < self._limit + self._overtime and not self._monitor.should_stop():
            if (district := graph.district_of.get(waiting.pop())) is None:
                continue
            waiting.difference_update(family.node for family in district.families)
            for trial in islice(self._trials(graph, district, ban), _TRIED):
                if trial.normal_total < graph.normal_total - TIE and self._may_follow(graph, trial):
                    waiting |= _touched(graph, trial)
                    graph = trial
                    break
        return graph

    def _may_follow(self, graph: LatentGraph, trial: LatentGraph) -> bool:
        return self._count is None or abs(len(trial.hidden) - self._count) <= abs(len(graph.hidden) - self._count)

    def _kicked(self, graph: LatentGraph, kick: Kick) -> LatentGraph:
        trial = self._descended(graph, kick)
        hopeful = trial is not graph and trial.normal_total < graph.total + self._score.unit
        return self._met(self.mended(trial, graph) if hopeful else trial)

    def _met(self, graph: LatentGraph) -> LatentGraph:
        dag = dag_of(graph.parents)[: self._nodes, : self._nodes]
        np.minimum(self._best_with, graph.total, out=self._best_with, where=dag | dag.T)
        np.minimum(self._best_without, graph.total, out=self._best_without, where=~(dag | dag.T))
        return graph

    def margins(self, graph: LatentGraph) -> np.ndarray:
        """For each pair of columns, by how many edges the best graph that was met with their link beats any without."""
        return (self._best_without - np.minimum(self._best_with, graph.total)) / self._score.unit

    def mended(self, graph: LatentGraph, before: LatentGraph | None = None) -> LatentGraph:
        """A descent cannot tell an edge from a hidden cause, so follow where noises are left dependent."""
        while self._score.shapes and not self._spent:
            fresh = graph.dependence - (before.dependence if before else 0) > SUSPECT * self._score.unit
            trials = (self._descended(graph, kick) for kick in islice(repairs(graph, fresh), _TRIED))
            if (better := next((trial for trial in trials if trial.total < graph.total - TIE), None)) is None:
                break
            graph = better
        return graph

    def _descended(self, graph: LatentGraph, kick: Kick) -> LatentGraph:
        if (found := kick(graph)) is None or not self._may_follow(graph, found[0]):
            return graph
        trial = self.descend(found[0], _touched(graph, found[0]), found[1])
        if trial.normal_total > graph.total - TIE or trial.total > graph.total - TIE:
            return trial
        return min(self.descend(trial, _touched(graph, trial)), trial, key=_total)

    def _reordered_by_em(self, graph: LatentGraph) -> LatentGraph:
        found = self._em.iterated(graph)
        return self.descend(found, _touched(graph, found)) if self._may_follow(graph, found) else graph

    def _rotated(self, graph: LatentGraph) -> LatentGraph:
        wide = [place for place in graph.hidden if place < self._nodes + self._score.wide]
        if len(wide) < 2:
            return graph
        found = self._em.rotated(graph)
        found = self.descend(found, _touched(graph, found))
        # A rotation suits independent causes. Among traits that act on each other, a small gain only blurs them.
        needed = _CLEAR_TURN * self._score.unit * any(graph.parents[place] for place in wide)
        return found if self._may_follow(graph, found) and found.total < graph.total - needed else graph

    def _reordered(self, graph: LatentGraph) -> LatentGraph:
        """A hidden cause makes the true order dear, so force a few arrows round, and then look for one there."""
        linked, rng, trial = neighbours(graph), self._rng, graph
        edges = [edge for edge in graph.edges() if max(edge) < self._nodes]
        if not edges:
            return graph
        crowding = np.array([0.2 + len(linked[a] & linked[b]) for a, b in edges])
        edge = edges[rng.choice(len(edges), p=crowding / crowding.sum())]
        for _ in range(1 + rng.integers(3)):
            narrow = [p for p in sorted(trial.parents[edge[1]]) if p >= self._nodes and len(trial.children[p]) <= 3]
            if narrow and rng.random() < 0.5 and (found := unconfound(trial, narrow[0], rng.random() < 0.5)):
                trial = found[0]
            if found := reverse(trial, *edge):
                trial = self.descend(found[0], _touched(graph, found[0]), found[1])
            if not (near := [e for e in trial.edges() if len({*e} & {*edge}) == 1 and max(e) < self._nodes]):
                break
            edge = near[rng.integers(len(near))]
        if trial.total > graph.total + _DETOUR * self._score.unit:
            return graph
        for _ in range(2):
            changed = {node for node in range(self._nodes) if graph.parents[node] != trial.parents[node]}
            before, trial = trial, self.first_pass(trial, changed)
            if trial is before:
                break
        return self.descend(trial, _touched(graph, trial)) if self._may_follow(graph, trial) else graph

    def _trials(self, graph: LatentGraph, district: District, ban: Ban) -> Iterator[LatentGraph]:
        """Graphs one step away that the tests expect to be better, the likeliest first."""
        if district not in self._offers:
            if len(self._offers) > MOST_KEPT:
                self._offers.clear()
            before = district.work
            self._offers[district] = self._deletions(graph, district) + self._additions(graph, district)
            self._score.work += district.work - before + 200 + 60 * len(district.families)
        for _, edges in sorted(self._offers[district] + self._ties(graph, district), key=lambda offer: -offer[0]):
            source, target = edges[0]
            if not ban.isdisjoint(edges):
                continue
            if source < 0:
                yield graph.edited({node: graph.parents[node] | {graph.spare} for node in (-1 - source, target)})
            elif source == target or source in graph.parents[target]:
                change: Change = {}
                for parent, child in edges:
                    change[child] = change.get(child, graph.parents[child]) - {parent}
                yield graph.edited(change, graph.noisy - {parent for parent, child in edges if parent == child})
            elif target not in ancestors(graph.parents, source):
                yield graph.edited({target: graph.parents[target] | {source}})

    def _deletions(self, graph: LatentGraph, district: District) -> list[Offer]:
        score, members = self._score, [family.node for family in district.families]

        def saving(parent: int, child: int) -> float:
            price, count = score.price(parent, child), len(graph.children[parent])
            if parent < self._nodes:
                return price
            return (
                price
                + score.hidden_cost(parent, count)
                + (price if count == 2 else -score.hidden_cost(parent, count - 1))
            )

        free = (edge for edge in graph.edges(members) if max(edge) >= self._nodes or not score.required[edge])
        reading = score.readings_cost(len(graph.noisy)) - score.readings_cost(max(len(graph.noisy) - 1, 0))
        return district.needless(
            {e: saving(*e) for e in free} | {(n, n): reading for n in graph.noisy.intersection(members)}
        )

    def _additions(self, graph: LatentGraph, district: District) -> list[Offer]:
        score, nodes, features, shown = self._score, self._nodes, self._score.features, len(self._owner)
        members, offers, at = [family.node for family in district.families], list[Offer](), 0
        latent = [node for node in members if node >= nodes or node in graph.noisy]
        places = [shown + district.channels.index(features.of(node)[0]) for node in latent]
        for node in members:
            own = district.add_gains[at : (at := at + len(features.of(node)))].sum(axis=0)
            if node >= nodes and len(graph.children[node]) < FEWEST_FOR_CAUSES:
                continue
            width = features.size[:, node] if node < nodes else np.array(features.own)
            gain = np.bincount(self._owner, own[:shown] * (self._rank < width[self._owner]), len(graph.parents))
            gain[latent] = own[places]
            if node < nodes:
                gain[:nodes] *= score.allowed[:, node]
                gain[nodes:] *= score.may_be_confounded[node]
            for parent in set(np.flatnonzero(gain > score.unit / 3).tolist()) - graph.parents[node] - {node}:
                if (surplus := gain[parent] - _HOPE * score.price(parent, node)) > 0:
                    offers.append((surplus, [(parent, node)]))
        return offers

    def _ties(self, graph: LatentGraph, district: District) -> list[Offer]:
        """Offers of a hidden cause, old or new, to nodes whose residuals move together."""
        score, nodes, offers = self._score, self._nodes, list[Offer]()
        if graph.is_plain:
            return offers
        others = dict.fromkeys(graph.district_of.values())
        owners, theirs = [node for one in others for node in one.owners], [one.directions for one in others]
        gains = score.features.rows * (district.directions @ score.features.gram @ np.concatenate(theirs).T) ** 2
        score.work += 60 + 3 * nodes
        for here, there in np.argwhere(gains > _HOPE * score.unit).tolist():
            low, high = sorted((district.owners[here], owners[there]))
            if low == high or low >= nodes or not score.may_be_confounded[low]:
                continue
            if high >= nodes and graph.district_of[low] is not graph.district_of[high]:
                offers.append((gains[here, there] - score.unit, [(high, low)]))
            elif high < nodes and score.may_be_confounded[high]:
                shared = any(parent >= nodes for parent in graph.parents[low] & graph.parents[high])
                if not (shared or low in graph.parents[high] or high in graph.parents[low]):
                    offers.append((gains[here, there] - score.unit, [(-1 - low, high)]))
        return offers


def _touched(graph: LatentGraph, other: LatentGraph) -> set[int]:
    return {node for node, district in other.district_of.items() if district is not graph.district_of.get(node)}
