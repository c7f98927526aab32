"""The search for hidden causes and noisy readings, on their exact linear score.

Wide causes and noise in every reading start from a factor model, and the order search runs on expected moments. Those
favour the graph that made them, so narrow causes need moves that the exact score judges.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from causalvae._discovery.search.search import Found, search
from causalvae._discovery.search.state import Problem
from causalvae._graph.dags import Change, Graph, above, dag_of, parents_of, topological_order, walk
from causalvae._monitor import Monitor
from causalvae._scm.districts import District
from causalvae._scm.latent import LatentGraph, LatentScore

_TIE = 0.5  # the fits are no more exact
_TRIED = 3  # of a district's offers
_DETOUR = 2.5  # edges: how much worse a graph may score on the way to a better one
_LONG_DETOUR = 8
_IDLE_ROUNDS, _REORDERINGS = 8, 10
_EM_ROUNDS = 5
_CONTESTING_WORK = 0.7e6
_MOST_WIDE = 12
_FEWEST_FOR_CAUSES = 4  # children, for a hidden cause to have causes of its own

Ban = frozenset[tuple[int, int]]  # edges that a descent may not put back, or take away
Kick = Callable[[LatentGraph], tuple[LatentGraph, Ban] | None]


class HiddenSearch:
    def __init__(self, score: LatentScore, seed: int, monitor: Monitor, count: int | None = None) -> None:
        self._score, self._seed, self._monitor, self._count = score, seed, monitor, count
        self._rng, self._nodes = np.random.default_rng(seed), score.nodes
        features = score.features
        self._owner = np.repeat(np.arange(self._nodes), np.diff([*features.first, len(features.gram)]))
        self._rank = np.arange(len(features.gram)) - np.array(features.first)[self._owner]
        self._offers: dict[District, list[tuple[float, list[tuple[int, int]]]]] = {}
        self._limit = np.inf

    def spend(self, work: float) -> None:
        self._limit = self._score.work + work

    @property
    def _spent(self) -> bool:
        return self._score.work > self._limit or self._monitor.should_stop()

    # Structural EM

    def from_factors(self, count: int, order: Graph) -> LatentGraph:
        """From a model with `count` factors and no edges."""
        features, reached = self._score.features, np.flatnonzero(self._score.may_be_confounded)
        lines = [features.first[node] for node in reached]
        given = [at for node in np.flatnonzero(~self._score.may_be_confounded) for at in features.of(node)]
        weights = np.zeros((len(lines), len(features.gram)))
        weights[range(len(lines)), lines] = 1
        if given:  # the factors are of what the given columns leave
            weights[:, given] = -np.linalg.lstsq(features.gram[given][:, given], features.gram[given][:, lines])[0].T
        loadings, noise = factor_analysis(weights @ features.gram @ weights.T, count)
        covariance = np.linalg.inv(np.eye(count) + loadings.T / noise @ loadings)
        means = covariance @ (loadings.T / noise) @ weights
        across = means @ features.gram
        moments = np.block([[features.gram, across.T], [across, across @ means.T + covariance]])
        anchors = [reached[np.argsort(-np.abs(own))[:2]].tolist() for own in loadings.T]
        empty = (frozenset[int](),) * (self._nodes + count)
        return self.iterated(self._searched(moments, empty, frozenset(), anchors, order))

    def from_noisy_readings(self, plain: LatentGraph, share: float) -> LatentGraph:
        """From taking `share` of the most noise that all readings could hold."""
        features, noisy = self._score.features, np.flatnonzero(self._score.may_be_noisy)
        lines, moments = [features.first[node] for node in noisy], features.gram.copy()
        moments[lines, lines] -= share / np.linalg.eigvalsh(np.linalg.inv(moments)[lines][:, lines])[-1]
        everywhere = frozenset(noisy.tolist())
        return self.iterated(self._searched(moments, plain.parents, everywhere, []), everywhere)

    def without_hidden(self, graph: LatentGraph) -> LatentGraph:
        """The best plain graph on this score, which is what a hidden cause has to beat."""
        return self._searched(self._score.features.gram, graph.parents, frozenset(), [])

    def iterated(self, graph: LatentGraph, noisy: frozenset[int] = frozenset()) -> LatentGraph:
        for _ in range(_EM_ROUNDS):
            if graph.is_plain or self._monitor.should_stop():
                break
            moments, shown = graph.expected_moments(), len(self._owner)
            first, anchors = self._score.features.first, []
            for place in range(self._nodes, len(graph.parents)):
                own = [child for child in graph.children[place] if child < self._nodes]
                anchors.append(sorted(own, key=lambda c: -abs(moments[first[c], shown + place - self._nodes]))[:2])
            rival = self._searched(moments, graph.parents, graph.noisy | noisy, anchors)
            if rival.total > graph.total - _TIE or not self._may_follow(graph, rival):
                break
            graph = rival
        return graph

    def _searched(
        self, moments: np.ndarray, start: Graph, noisy: frozenset[int], anchors: list[list[int]], order: Graph = ()
    ) -> LatentGraph:
        """The order search, with each hidden cause as a column that must cause its `anchors`."""
        score, nodes, size = self._score, self._nodes, len(start)
        features, dag = score.features, dag_of(start)
        own, live = np.append(features.own, np.ones(size - nodes, int)), np.array([bool(a) for a in anchors], bool)
        width, cost, required = np.zeros((size, size), np.int16), np.zeros((size, size)), np.zeros((size, size), bool)
        width[:nodes, :nodes], cost[:nodes, :nodes] = features.size * score.allowed, score.edge_cost
        width[nodes:, :nodes] = np.outer(live, score.may_be_confounded)
        cost[nodes:, :nodes] = [score.price(nodes, child) for child in range(nodes)]
        caused = live & (dag[nodes:].sum(axis=1) >= _FEWEST_FOR_CAUSES)
        width[:, nodes:] = np.outer(own * np.append(np.ones(nodes, bool), live), caused)
        cost[:, nodes:] = np.array([score.price(parent, nodes) for parent in range(size)])[:, None]
        width[nodes:, nodes:] |= np.outer(live, live) & bool(order)
        np.fill_diagonal(width, 0)
        required[:nodes, :nodes] = score.required
        for place, children in enumerate(anchors, start=nodes):
            required[place, children] = True
        scale = np.sqrt(moments.diagonal())
        problem = Problem(
            moments / scale / scale[:, None] + 1e-9 * np.eye(len(scale)),
            np.append(features.first, len(self._owner) + np.arange(size - nodes)),
            own,
            np.ascontiguousarray(width.T),
            np.ascontiguousarray(required.T),
            np.ascontiguousarray(cost.T),
            np.zeros((size, size)),
            features.rows,
        )
        places = [*range(nodes, size), *topological_order(dag_of(order))] if order else topological_order(dag)
        begin = Found(np.maximum(dag, required) * width.astype(np.int64), np.array(places), np.inf)
        kicks = size if size < 60 else 0
        found = search(problem, kicks, self._seed, self._monitor, begin, capacity=600 * size, quiet=True)
        score.work += 12 * size**2
        return score.graph(parents_of(found.dag), noisy, moments)

    # Moves that the exact score judges

    def descend(self, graph: LatentGraph, nodes: Iterable[int], ban: Ban = frozenset()) -> LatentGraph:
        waiting = set(nodes)
        while waiting and not self._monitor.should_stop():
            if (district := graph.district_of.get(waiting.pop())) is None:
                continue
            waiting.difference_update(family.node for family in district.families)
            for _, trial in zip(range(_TRIED), self._trials(graph, district, ban), strict=False):
                if trial.total < graph.total - _TIE and self._may_follow(graph, trial):
                    waiting |= _touched(graph, trial)
                    graph = trial
                    break
        return graph

    def _may_follow(self, graph: LatentGraph, trial: LatentGraph) -> bool:
        return self._count is None or abs(len(trial.hidden) - self._count) <= abs(len(graph.hidden) - self._count)

    def _trials(self, graph: LatentGraph, district: District, ban: Ban) -> Iterator[LatentGraph]:
        """Graphs one step away that the tests expect to be better, the likeliest first."""
        offers = self._offers_of(graph, district) + self._ties(graph, district)
        for _, edges in sorted(offers, key=lambda offer: -offer[0]):
            if not ban.isdisjoint(edges):
                continue
            source, target = edges[0]
            if source < 0:  # a new hidden cause of two
                if ban.isdisjoint([(-1 - source, target), (target, -1 - source)]) or True:
                    yield graph.edited({n: graph.parents[n] | {graph.spare} for n in (-1 - source, target)})
            elif source == target or source in graph.parents[target]:
                change: Change = {}
                for parent, child in edges:
                    change[child] = change.get(child, graph.parents[child]) - {parent}
                yield graph.edited(change, graph.noisy - {parent for parent, child in edges if parent == child})
            elif target not in above(graph.parents, source):
                yield graph.edited({target: graph.parents[target] | {source}})

    def _offers_of(self, graph: LatentGraph, district: District) -> list[tuple[float, list[tuple[int, int]]]]:
        if district in self._offers:
            return self._offers[district]
        score, nodes, features = self._score, self._nodes, self._score.features
        members, before = [family.node for family in district.families], district.work
        price = {
            (parent, node): score.price(parent, node)
            + (
                score.hidden_cost(3) - score.hidden_cost(2)
                if parent >= nodes and len(graph.children[parent]) == 3
                else 0
            )
            + (
                score.price(parent, node) + score.hidden_cost(2)
                if parent >= nodes and len(graph.children[parent]) == 2
                else 0
            )
            for parent, node in graph.edges(members)
            if max(parent, node) >= nodes or not score.required[parent, node]
        }
        saved = score.readings_cost(len(graph.noisy)) - score.readings_cost(max(len(graph.noisy) - 1, 0))
        offers = district.needless(price | {(node, node): saved for node in members if node in graph.noisy})
        gains, shown, at = district.add_gains, len(self._owner), 0
        place = {node: shown + district.channels.index(features.of(node)[0]) for node in members}
        latent = [node for node in members if node >= nodes or node in graph.noisy]
        for node in members:
            own = gains[at : (at := at + len(features.of(node)))].sum(axis=0)
            if node >= nodes and len(graph.children[node]) < _FEWEST_FOR_CAUSES:
                continue
            width = features.size[:, node] if node < nodes else np.array(features.own)
            gain = np.bincount(self._owner, own[:shown] * (self._rank < width[self._owner]), len(graph.parents))
            gain[latent] = own[[place[other] for other in latent]]
            gain[:nodes] *= score.allowed[:, node] if node < nodes else 1
            offers += [
                (surplus, [(parent, node)])
                for parent in np.flatnonzero(gain > score.unit / 2).tolist()
                if parent != node and parent not in graph.parents[node]
                if parent < nodes or node >= nodes or score.may_be_confounded[node]
                if (surplus := gain[parent] - 0.8 * score.price(parent, node)) > 0
            ]
        score.work += district.work - before + 150 + 40 * len(members)
        if len(self._offers) > 6000:
            self._offers.clear()
        self._offers[district] = offers
        return offers

    def _ties(self, graph: LatentGraph, district: District) -> list[tuple[float, list[tuple[int, int]]]]:
        """Offers of a hidden cause, old or new, to nodes whose residuals move together."""
        score, nodes = self._score, self._nodes
        if graph.is_plain:
            return []
        others = [one for one in dict.fromkeys(graph.district_of.values())]
        owners = [[f.node for f in one.families for _ in score.features.of(f.node)] for one in (district, *others)]
        theirs = np.concatenate([one.directions for one in others])
        gains = score.features.rows * (district.directions @ score.features.gram @ theirs.T) ** 2
        score.work += 40 + 2 * nodes
        flat, offers = [node for own in owners[1:] for node in own], []
        for here, there in np.argwhere(gains > score.unit * 0.6).tolist():
            low, high = sorted((owners[0][here], flat[there]))
            if low == high or low >= nodes or not score.may_be_confounded[low]:
                continue
            if high >= nodes and graph.district_of[low] is not graph.district_of[high]:
                offers.append((gains[here, there] - score.unit, [(high, low)]))
            elif high < nodes and score.may_be_confounded[high] and gains[here, there] > 0.9 * score.unit:
                shared = any(p >= nodes for p in graph.parents[low] & graph.parents[high])
                if not shared and low not in graph.parents[high] and high not in graph.parents[low]:
                    offers.append((gains[here, there] - score.unit, [(-1 - low, high)]))
        return offers

    # Kicks

    def kicked(self, graph: LatentGraph, kick: Kick, reorder: bool = False) -> LatentGraph:
        if (found := kick(graph)) is None or not self._may_follow(graph, found[0]):
            return graph
        trial = self.descend(found[0], _touched(graph, found[0]), found[1])
        if (
            reorder
            and not trial.is_plain
            and graph.total - _TIE < trial.total < graph.total + _LONG_DETOUR * self._score.unit
        ):
            before, trial = trial, self.iterated(trial)
            trial = self.descend(trial, _touched(before, trial))
        return self.descend(trial, _touched(graph, trial)) if trial.total < graph.total - _TIE else trial

    def first_pass(self, graph: LatentGraph, around: Iterable[int] | None = None) -> LatentGraph:
        """Offer a hidden cause, or noise, wherever edges form a triangle: either leaves such traces."""
        for kick in self._kicks(graph, range(len(graph.parents)) if around is None else around, first=True):
            if self._spent:
                break
            graph = min(graph, self.kicked(graph, kick), key=lambda one: one.total)
        return graph

    def explore(self, graph: LatentGraph) -> LatentGraph:
        """Rounds of every kick while they gain, and in between, fresh orders around the most crowded nodes."""
        rounds = 0
        while not self._spent and rounds < _IDLE_ROUNDS:
            before = graph
            for kick in self._kicks(graph := self.iterated(graph), range(len(graph.parents))) if not rounds else ():
                if not self._spent:
                    trial = self.kicked(graph, kick, reorder=kick.func == self.confound)
                    graph = trial if trial.total < graph.total + _TIE / 10 else graph
            for _ in range(_REORDERINGS):
                if not self._spent:
                    trial = self._reordered(graph)
                    graph = trial if trial.total < graph.total + _TIE / 10 else graph
            rounds = 0 if graph.total < before.total - 4 * _TIE else rounds + 1
        return graph

    def contested(self, graph: LatentGraph) -> np.ndarray:
        """The arrows among columns that a graph within `_MARGIN` of this one turns round or gives to a hidden cause."""
        contested = np.zeros((self._nodes,) * 2, bool)
        self.spend(_CONTESTING_WORK)
        for source, target in graph.edges():
            if max(source, target) < self._nodes and not self._spent:
                rival = self.kicked(graph, partial(self.confound, members=frozenset((source, target))))
                contested[source, target] = source not in rival.parents[target] and rival.total < graph.total
        return contested

    def with_count(self, graph: LatentGraph) -> LatentGraph:
        """Add hidden causes, each where it costs least, until there are as many as were asked for."""
        free = np.flatnonzero(self._score.may_be_confounded).tolist()
        while len(graph.hidden) < (self._count or 0) and not self._monitor.should_stop():
            pairs = [edge for edge in graph.edges() if set(edge) <= set(free)][:100] or [tuple(free[:2])]
            trials = [self.kicked(graph, partial(self.confound, members=frozenset(pair))) for pair in pairs]
            trials.append(graph.edited({node: graph.parents[node] | {graph.spare} for node in pairs[0]}))
            graph = min((one for one in trials if len(one.hidden) > len(graph.hidden)), key=lambda one: one.total)
        return graph

    def _reordered(self, graph: LatentGraph) -> LatentGraph:
        """A hidden cause makes the true order dear, so force a few arrows round, and then look for one there."""
        linked, nodes = _links(graph, self._nodes), self._nodes
        edges = [(a, b) for a, b in graph.edges() if max(a, b) < nodes]
        crowding = np.array([(0.2 + len(linked[a] & linked[b])) for a, b in edges])
        if not edges:
            return graph
        source, target = edges[self._rng.choice(len(edges), p=crowding / crowding.sum())]
        trial = graph
        for _ in range(1 + self._rng.integers(3)):
            for hidden in [h for h in trial.hidden if target in trial.children[h] and self._rng.random() < 0.5][:1]:
                if len(trial.children[hidden]) <= 3 and (
                    found := self.unconfound(trial, hidden, self._rng.random() < 0.5)
                ):
                    trial = found[0]
            if found := self.reverse(trial, source, target):
                trial = self.descend(found[0], _touched(graph, found[0]), found[1])
            near = [
                (a, b)
                for a, b in trial.edges()
                if {a, b} & {source, target} and {a, b} != {source, target} and max(a, b) < nodes
            ]
            if not near:
                break
            source, target = near[self._rng.integers(len(near))]
        if trial.total > graph.total + _LONG_DETOUR * self._score.unit:
            return graph
        for _ in range(2):
            before, trial = trial, self.first_pass(trial, _changed(graph, trial))
            if trial is before:
                break
        return self.descend(trial, _touched(graph, trial))

    def _kicks(self, graph: LatentGraph, around: Iterable[int], first: bool = False) -> list[Kick]:
        nodes, near, kicks = self._nodes, set(around), list[Kick]()
        linked, cliques, whole = _links(graph, nodes), set(), len(near) >= nodes
        for source, target in graph.edges():
            if near.isdisjoint((source, target)) or max(source, target) >= nodes:
                kicks += [partial(self.reverse, source=source, target=target)] * (
                    not first and min(source, target) < nodes and source in near and target in near
                )
                continue
            common = linked[source] & linked[target]
            if not first or graph.parents[source] & graph.parents[target] or (common and whole):
                kicks.append(partial(self.confound, members=frozenset((source, target))))
            if not first:
                kicks.append(partial(self.reverse, source=source, target=target))
            clique = {source, target}
            for other in self._rng.permutation(sorted(common)).tolist():
                clique |= {other} if clique <= linked[other] else set()
            cliques |= {frozenset(clique)} if len(clique) > 3 - whole else set()
            if (
                whole
                and common & set(graph.children[target]) & set(graph.children[source])
                and target not in graph.noisy
            ):
                kicks.append(partial(self.blur, node=target))
        for hidden in graph.hidden:
            children = frozenset(child for child in graph.children[hidden] if child < nodes)
            if not first and not near.isdisjoint(children) and len(children) <= 6:
                kicks += [partial(self.unconfound, hidden=hidden, flip=flip) for flip in (False, True)]
                for other in sorted(set().union(*(linked[child] for child in children)) - children):
                    if len(linked[other] & children) > 1:
                        cliques.add(frozenset(children | {other}))
        kicks += [partial(self.confound, members=clique) for clique in sorted(cliques, key=sorted)]
        return [kicks[at] for at in self._rng.permutation(len(kicks))]

    def confound(self, graph: LatentGraph, members: frozenset[int]) -> tuple[LatentGraph, Ban] | None:
        """One hidden cause in place of all that links `members`."""
        score, nodes = self._score, self._nodes
        if not score.may_be_confounded[list(members)].all():
            return None
        cut = [(p, node) for p, node in graph.edges(members) if p in members and not score.required[p, node]]
        inner = [h for h in graph.hidden if members.issuperset(graph.children[h])]
        if not cut and len(inner) < 2:
            return None
        wider = [h for h in graph.hidden if h not in inner and len(members.intersection(graph.children[h])) > 1]
        hidden = wider[0] if wider else graph.spare
        change = {
            node: graph.parents[node] - {p for p, at in cut if at == node} - set(inner) | {hidden} for node in members
        }
        if wider and any(members & above(graph.parents, parent) for parent in graph.parents[hidden]):
            return None
        ban = [
            *((hidden, node) for node in members if len(members) == 2),
            *cut * (len(members) == 2 and hidden < nodes),
        ]
        return graph.edited(change), frozenset(ban)

    def unconfound(self, graph: LatentGraph, hidden: int, flip: bool) -> tuple[LatentGraph, Ban] | None:
        """Edges in place of a hidden cause. Each child is offered the parents of those before it."""
        if hidden not in graph.hidden or max(graph.children[hidden]) >= self._nodes:
            return None
        children = graph.children[hidden][:: -1 if flip else 1]
        earlier = {child: above(graph.parents, child) for child in children}
        children.sort(key=lambda child: len(earlier[child].intersection(earlier)))
        change, offered = {}, set(graph.parents[hidden])
        for child in children:
            change[child] = graph.parents[child] - {hidden} | self._allowed(offered, child)
            offered |= {child, *(parent for parent in graph.parents[child] if parent < self._nodes)}
        return self._if_acyclic(graph, change, frozenset((-1 - a, b) for a in children for b in children))

    def reverse(self, graph: LatentGraph, source: int, target: int) -> tuple[LatentGraph, Ban] | None:
        """Put `target` before `source`, and offer each end the other's parents."""
        if target >= len(graph.parents) or source not in graph.parents[target]:
            return None
        later = set(walk(source, graph.children.__getitem__))
        turned = graph.parents[target] & later
        if len(turned) > 3 or any(max(p, target) < self._nodes and self._score.required[p, target] for p in turned):
            return None
        if source >= self._nodes and len(graph.children[source]) <= _FEWEST_FOR_CAUSES:
            return None
        kept = graph.parents[target] - later
        change = {
            node: graph.parents[node] | self._allowed({target, *(p for p in kept if p < self._nodes)}, node)
            for node in turned
        }
        change[target] = kept | self._allowed(set().union(*(graph.parents[node] for node in turned)) - later, target)
        return self._if_acyclic(graph, change, frozenset([(target, source), (source, target)]))

    def blur(self, graph: LatentGraph, node: int) -> tuple[LatentGraph, Ban] | None:
        if not self._score.may_be_noisy[node] or node in graph.noisy:
            return None
        return graph.edited({}, graph.noisy | {node}), frozenset([(node, node)])

    def _allowed(self, parents: Iterable[int], child: int) -> frozenset[int]:
        score, nodes = self._score, self._nodes
        if child >= nodes:
            return frozenset(parents) - {child}
        return frozenset(
            p for p in parents if (score.allowed[p, child] if p < nodes else score.may_be_confounded[child])
        )

    def _if_acyclic(self, graph: LatentGraph, change: Change, ban: Ban) -> tuple[LatentGraph, Ban] | None:
        parents = tuple(change.get(node, own) for node, own in enumerate(graph.parents))
        if any(node in above(parents, p) for node, own in change.items() for p in own - graph.parents[node]):
            return None
        return graph.edited(change), ban


def _links(graph: LatentGraph, nodes: int) -> list[set[int]]:
    """Each column's neighbours, by an edge or by a narrow hidden cause."""
    linked = [{n for n in (*graph.parents[node], *graph.children[node]) if n < nodes} for node in range(nodes)]
    for hidden in graph.hidden:
        children = {child for child in graph.children[hidden] if child < nodes}
        for child in children if len(children) <= 6 else ():
            linked[child] |= children - {child}
    return linked


def _touched(graph: LatentGraph, other: LatentGraph) -> set[int]:
    return {node for node, district in other.district_of.items() if district is not graph.district_of.get(node)}


def _changed(graph: LatentGraph, other: LatentGraph) -> set[int]:
    return {node for node, (one, two) in enumerate(zip(graph.parents, other.parents, strict=False)) if one != two}


def factor_analysis(covariance: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Loadings by maximum likelihood, turned by varimax so that each factor has columns of its own; and the noises."""
    total = covariance.diagonal()
    noise, basis = total / 2, np.linalg.eigh(covariance)[1][:, -count:]
    for _ in range(20):
        scaled = covariance / np.sqrt(noise) / np.sqrt(noise)[:, None]
        basis = np.linalg.qr(scaled @ (scaled @ basis))[0]
        sizes, axes = np.linalg.eigh(basis.T @ scaled @ basis)
        loadings = np.sqrt(noise)[:, None] * (basis @ axes) * np.sqrt(np.maximum(sizes - 1, 0.01))
        noise = np.maximum(total - (loadings**2).sum(axis=1), 0.1 * total)
    turned, standard = np.eye(count), loadings / np.sqrt(total)[:, None]
    for _ in range(30):
        own = standard @ turned
        left, _, right = np.linalg.svd(standard.T @ (own**3 - own * (own**2).mean(axis=0)))
        turned = left @ right
    return loadings @ turned, noise
