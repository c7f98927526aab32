"""A graph over columns and hidden causes, scored by its districts, and what it says of the values that no row shows."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

import numpy as np

from causalvae._graph.dags import Change, Graph, Parents, changed, walk
from causalvae._scm.latent.districts import NOISE, READING, District, Family, Features, Values, fresh_loadings
from causalvae._scm.latent.shapes import Shapes

# In edges. A cause of two or three columns has as many free weights as one edge or a triangle, which win a tie.
TWO_CHILDREN, THREE_CHILDREN = 1.1, 3.05
_WIDE_CHILD = 0.6  # where causes reach most columns, an edge from one costs little more than its weight
_ONE_READING = 1.3
_ALL_READINGS, _FURTHER_READING = 3.0, 0.2  # where one instrument is noisy, the rest are likely to be
_FIRST_READING_NOISE = 0.3  # of the column's own noise
TIE = 0.5  # the fits are no more exact
FEWEST_FOR_CAUSES = 3  # children, for a hidden cause to have causes of its own
MOST_KEPT = 6000  # districts


@dataclass(eq=False)
class LatentScore:
    """Matrices are [parent, child], over the nodes that rows show."""

    features: Features
    edge_cost: np.ndarray
    allowed: np.ndarray
    required: np.ndarray
    may_be_confounded: np.ndarray
    may_be_noisy: np.ndarray
    unit: float  # what an edge with one weight costs
    wide: int = 0  # how many of the first hidden causes are wide
    surcharge: float = 0.0  # in edges, on each hidden cause
    shapes: Shapes | None = None  # for a table of lines with noise that is not normal
    inflation: tuple[float, ...] = ()  # of each node's price as the end of a loading, where it has more gaps than most
    _work: list[float] = field(default_factory=lambda: [0.0])  # shared, like the districts, with copies at other prices
    _districts: dict[tuple[Family, ...], District] = field(default_factory=dict)

    @cached_property
    def nodes(self) -> int:
        return self.features.nodes

    @property
    def is_mostly_smooth(self) -> bool:
        """Among coarse columns, a harder search finds mostly this score's own misfit."""
        return bool(2 * self.may_be_noisy.sum() > self.may_be_confounded.sum())

    @property
    def work(self) -> float:
        """Roughly microseconds, but the same in every run."""
        return self._work[0]

    @work.setter
    def work(self, work: float) -> None:
        self._work[0] = work

    def price(self, parent: int, child: int) -> float:
        """Of an edge, or of one more child for a hidden cause."""
        if max(parent, child) < self.nodes:
            return float(self.edge_cost[parent, child])
        weights = len(self.features.of(parent)) * len(self.features.of(child))
        share = _WIDE_CHILD if child < self.nodes and self._is_wide(parent) else 1
        inflation = self.inflation[end] if (end := min(parent, child)) < len(self.inflation) else 1
        return inflation * (self.unit * share + (weights - 1) * math.log(self.features.rows))

    def hidden_cost(self, hidden: int, children: int) -> float:
        """Beyond the price of its edges."""
        if children < 3:
            return self.unit * (self.surcharge + TWO_CHILDREN - 2 * (_WIDE_CHILD if self._is_wide(hidden) else 1))
        return self.unit * (self.surcharge + THREE_CHILDREN - 3)

    def _is_wide(self, hidden: int) -> bool:
        return hidden < self.nodes + self.wide

    def readings_cost(self, count: int) -> float:
        return self.unit * min(_ONE_READING * count, _ALL_READINGS + _FURTHER_READING * count)

    def district(self, families: tuple[Family, ...], start: "Start") -> District:
        if families not in self._districts:
            if len(self._districts) > MOST_KEPT:
                self._districts.clear()
            self._districts[families] = district = District(self.features, families, start.values(families))
            self.work += district.work + 20 * len(families)
        return self._districts[families]

    def total(self, graph: Graph) -> float:
        return self.graph(graph).total

    def graph(self, parents: Graph, noisy: Parents = frozenset(), moments: np.ndarray | None = None) -> "LatentGraph":
        """`moments` are those of all features and hidden causes under some other graph, to start the fit from."""
        return LatentGraph(self, *_tidy(parents, noisy, self.nodes), Start(self.features, None, moments))


@dataclass(frozen=True, eq=False)
class Start:
    """Where a fit begins: at a neighbouring graph's values, at regressions on expected moments, or at `given`."""

    features: Features
    near: "LatentGraph | None"
    moments: np.ndarray | None = None
    given: Values | None = None

    def values(self, families: tuple[Family, ...]) -> Values:
        if self.given and len(families) > 1 and (self.features.first[families[0].node], NOISE) in self.given:
            return self.given
        features, near, values = self.features, self.near, dict[tuple[int, int], float]()
        latent = {family.node for family in families if family.noisy or family.node >= features.nodes}
        known = {node for node in latent if near and node in near.district_of and near.children[node]}
        for family in families:
            old = near.district_of.get(family.node) if near else None
            if near and old and (family.node in known or known & family.parents & near.parents[family.node]):
                own = features.of(family.node)
                values |= {key: value for key, value in old.values.items() if key[0] in own}
            elif family.node < features.nodes or self.moments is not None:
                values |= features.regression(family, self.moments)
        for hidden in sorted(latent - known) if self.moments is None else ():
            children = [family.node for family in families if hidden in family.parents and family.node < features.nodes]
            if hidden >= features.nodes and len(children) > 1:
                values |= fresh_loadings(features, values, hidden, children)
        for family in families:
            if family.noisy and (features.first[family.node], READING) not in values:
                self._add_reading_noise(values, features.first[family.node])
        return values

    def _add_reading_noise(self, values: Values, feature: int) -> None:
        if self.moments is None:
            values[feature, READING] = _FIRST_READING_NOISE * values[feature, NOISE]
            values[feature, NOISE] -= values[feature, READING]
        else:
            values[feature, READING] = max(1 - self.moments[feature, feature], 0.05 * values[feature, NOISE])


def children_of(parents: Graph) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in parents]
    for child, own in enumerate(parents):
        for parent in own:
            children[parent].append(child)
    return children


def _tidy(parents: Graph, noisy: Parents, nodes: int) -> tuple[Graph, Parents]:
    """Without what no data could show: a hidden cause of one node, or noise in the reading of a node with no effect."""
    while True:
        children = children_of(parents)
        idle = {h for h in range(nodes, len(parents)) if len(children[h]) < 2 and (children[h] or parents[h])}
        if not idle:
            break
        parents = tuple(frozenset() if node in idle else own - idle for node, own in enumerate(parents))
    while len(parents) > nodes and not children[len(parents) - 1]:
        parents = parents[:-1]
    return parents, frozenset(node for node in noisy if children[node])


class LatentGraph:
    """A fitted graph. Nodes from `score.nodes` on are hidden, and one without children is an empty place."""

    def __init__(self, score: LatentScore, parents: Graph, noisy: Parents, start: Start) -> None:
        self.score, self.parents, self.noisy, self.children = score, parents, noisy, children_of(parents)
        self.hidden = [node for node in range(score.nodes, len(parents)) if self.children[node]]
        self.district_of: dict[int, District] = {}
        latent, near = noisy.union(self.hidden), start.near
        self.costs: list[float] = [
            near.costs[node]
            if near and node < len(near.parents) and near.parents[node] is own
            else sum(score.price(parent, node) for parent in own)
            for node, own in enumerate(parents)
        ]
        self.cost = sum(self.costs) + score.readings_cost(len(noisy))
        self.cost += sum(score.hidden_cost(node, len(self.children[node])) for node in self.hidden)
        self.normal_total = self.cost  # as if all noise were normal

        def tied(node: int) -> list[int]:
            return [*(parents[node] & latent), *(self.children[node] if node in latent else ())]

        for node in range(score.nodes):
            if node in self.district_of:
                continue
            members = [node]
            if node in latent or not latent.isdisjoint(parents[node]):
                members = sorted(walk(node, tied))
            district = score.district(tuple(Family(at, parents[at], at in noisy) for at in members), start)
            self.district_of |= dict.fromkeys(members, district)
            self.normal_total += district.deviance
        score.work += 20 + 3 * len(parents)

    @cached_property
    def dependence(self) -> np.ndarray:
        """For each pair of columns, what the noises' shapes hold against it."""
        if not (shapes := self.score.shapes):
            return np.zeros((0, 0))
        before, found = shapes.work, shapes.dependence(dict.fromkeys(self.district_of.values()))
        self.score.work += shapes.work - before
        return found

    @cached_property
    def total(self) -> float:
        return self.normal_total + float(self.dependence.sum()) / 2

    @property
    def is_plain(self) -> bool:
        return not (self.hidden or self.noisy)

    @property
    def links(self) -> float:
        """Its cost in edges, as if each had one weight."""
        shown = [self.score.price(*edge) for edge in self.edges() if max(edge) < self.score.nodes]
        return len(shown) + (self.cost - sum(shown)) / self.score.unit

    @property
    def discount(self) -> float:
        """What its wide causes pay less than narrow ones would."""
        score = self.score
        loadings = sum(child < score.nodes <= parent < score.nodes + score.wide for parent, child in self.edges())
        return loadings * (1 - _WIDE_CHILD) * score.unit

    @property
    def spare(self) -> int:
        """A place for one more hidden cause."""
        return next(node for node in count(self.score.nodes + self.score.wide) if node not in self.hidden)

    def edited(self, change: Change, noisy: Parents | None = None) -> "LatentGraph":
        room = max((max(node, *own) if own else node for node, own in change.items()), default=0) + 1
        parents = changed(self.parents + (frozenset(),) * (room - len(self.parents)), change)
        tidied = _tidy(parents, self.noisy if noisy is None else noisy, self.score.nodes)
        return LatentGraph(self.score, *tidied, Start(self.score.features, self))

    def refitted(self, parents: Graph, values: Values) -> "LatentGraph":
        """Another graph, with the `values` from which to fit the districts that changed."""
        tidied = _tidy(parents, self.noisy, self.score.nodes)
        return LatentGraph(self.score, *tidied, Start(self.score.features, self, given=values))

    def edges(self, nodes: Iterable[int] | None = None) -> Iterator[tuple[int, int]]:
        return ((p, node) for node in nodes or range(len(self.parents)) for p in sorted(self.parents[node]))

    @cached_property
    def posterior(self) -> tuple[list[int], np.ndarray, np.ndarray]:
        """The features that no row shows exactly, the map from all shown ones to their means, and their covariance."""
        parts = [
            (one.used, *one.posterior()) for one in dict.fromkeys(self.district_of.values()) if len(one.families) > 1
        ]
        latent = [feature for _, own, *_ in parts for feature in own]
        means, covariance, at = np.zeros((len(latent), len(self.score.features.gram))), np.zeros((len(latent),) * 2), 0
        for used, own, mean, spread in parts:
            span = slice(at, at := at + len(own))
            means[span, used], covariance[span, span] = mean, spread
        return latent, means, covariance

    def expected_moments(self) -> np.ndarray:
        """Of the features, with true values for noisy readings, and then of each place for a hidden cause."""
        gram, (latent, means, covariance) = self.score.features.gram, self.posterior
        moments = np.eye(len(gram) + len(self.parents) - self.score.nodes)
        moments[: len(gram), : len(gram)] = gram
        moments[latent, : len(gram)] = across = means @ gram
        moments[: len(gram), latent] = across.T
        moments[np.ix_(latent, latent)] = across @ means.T + covariance
        return moments

    def residual_map(self, nodes: list[int]) -> np.ndarray:
        """Nodes × features: from the features to each node's line, less what the columns among its causes give."""
        features = self.score.features
        weights = np.eye(len(features.gram))[[features.first[node] for node in nodes]]
        for row, node in zip(weights, nodes, strict=True):
            inputs = [
                at for parent in self.parents[node] if parent < features.nodes for at in features.of(parent, node)
            ]
            row[inputs] = [-self.district_of[node].values[features.first[node], at] for at in inputs]
        return weights

    def reading_noise(self, node: int) -> float:
        """As a share of the reading's variance."""
        return self.district_of[node].values[self.score.features.first[node], READING]

    def own_noise(self, node: int) -> float:
        """As a share of what its strongest hidden cause and its noise give together."""
        features, values = self.score.features, self.district_of[node].values
        feature, hidden = features.first[node], (p for p in self.parents[node] if p >= features.nodes)
        shared = max(values[feature, features.of(parent)[0]] ** 2 for parent in hidden)
        return values[feature, NOISE] / (values[feature, NOISE] + shared)
