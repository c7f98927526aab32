"""Columns that are noisy readings of one hidden quantity.

If a cause is measured with more noise than its effects, its sharpest effect stands in for it, and takes its edges. No
score can undo that. But a curve piles an even cause up unevenly, so the evenest column is the likeliest source (the
principle of information-geometric inference, Janzing et al. 2012).
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from causalvae._daggnn.moves import descendants, edges_at
from causalvae._daggnn.scorer import Graph, Scorer, dag_of
from causalvae._mechanisms.warp import normal_scores

_ALIKE = 0.85  # the squared correlation of normal scores
_FEWEST = 3  # two columns cannot show that neither is exact
_CHANCE = 20.0  # in twice the log-likelihood
_FACTOR_ROUNDS = 100
_BINS = 12


@dataclass(frozen=True)
class Proxies:
    members: tuple[int, ...]
    source: int


def find_proxies(scorer: Scorer, graph: Graph) -> list[Proxies]:
    """Groups of closely linked columns that one hidden factor describes better than any tree over them.

    A group in which knowledge rules on any edge is left alone.
    """
    scores, rows = _Scores(scorer), scorer.sample.rows
    known = scorer.data.constraints.required | ~(scorer.data.allowed | np.eye(len(graph), dtype=bool))
    alike = np.zeros_like(known)
    for a, b in edges_at(graph, range(len(graph))):
        alike[a, b] = scores.alike(a, b)
    _, group_of = connected_components(alike, directed=False)
    found = []
    for group in np.flatnonzero(np.bincount(group_of) >= _FEWEST):
        members = np.flatnonzero(group_of == group).tolist()
        if known[np.ix_(members, members)].any():
            continue
        correlation = np.corrcoef(scores.of(members))
        loadings = _loadings(correlation)
        if rows * (_tree_deviance(correlation) - _factor_deviance(correlation, loadings)) > _CHANCE:
            uneven = np.array([2 * rows * _unevenness(scores.values(member)) for member in members])
            sharpest = np.argmax(np.where(uneven < uneven.min() + _CHANCE, np.abs(loadings), 0))
            found.append(Proxies(tuple(members), members[sharpest]))
    return found


def through_source(scorer: Scorer, graph: Graph, group: Proxies) -> Graph:
    """Hand the source the members' causes, and every effect that a member holds only as a stand-in."""
    scores, members, source = _Scores(scorer), frozenset(group.members), group.source
    allowed, required = scorer.data.allowed, scorer.data.constraints.required
    wanted = list(graph)
    for node, parents in enumerate(graph):
        inside, outside = sorted(parents & members), parents - members
        free = inside and allowed[source, node] and not required[inside, node].any()
        if node == source:
            causes = frozenset().union(*(graph[member] for member in members)) - members
            wanted[node] = causes.intersection(scorer.allowed_parents[source])
        elif node in members or (free and scores.stand_in(inside, sorted(members), node, sorted(outside))):
            wanted[node] = outside | {source}
    wanted[source] -= descendants(tuple(wanted), source)
    return graph if (required & ~dag_of(tuple(wanted))).any() else tuple(wanted)


class _Scores:
    """Normal scores of single numbers. Anything else is left as it was found."""

    def __init__(self, scorer: Scorer) -> None:
        self._sample, self._members = scorer.sample, scorer.data.coding.members
        self._usable = ~scorer.data.coarse & [len(members) == 1 for members in self._members]

    def values(self, node: int) -> np.ndarray:
        return self._sample.target(self._members[node][0], False)

    def of(self, nodes: list[int]) -> np.ndarray:
        return np.array([normal_scores(self.values(node)) for node in nodes])

    def alike(self, one: int, other: int) -> bool:
        return bool(self._usable[[one, other]].all() and np.corrcoef(self.of([one, other]))[0, 1] ** 2 > _ALIKE)

    def stand_in(self, parents: list[int], group: list[int], child: int, others: list[int]) -> bool:
        """Whether the group's factor explains the child as well as its `parents` in the group do."""
        if not self._usable[[child, *others]].all():
            return False
        readings, target = self.of(group), self.of([child])[0]
        loadings = _loadings(np.corrcoef(readings))
        factor = loadings / (1 - loadings**2) @ readings
        designs = (np.vstack([first, *self.of(others)]).T for first in (factor, [factor, *self.of(parents)]))
        by_factor, by_parents = (np.var(target - x @ np.linalg.lstsq(x, target)[0]) for x in designs)
        return bool(len(target) * np.log(by_factor / by_parents) < _CHANCE)


def _loadings(correlation: np.ndarray) -> np.ndarray:
    """Of one factor, by EM."""
    loadings = 0.95 * np.sign(correlation[0])
    for _ in range(_FACTOR_ROUNDS):
        weights = loadings / (1 - loadings**2)
        weights /= 1 + weights @ loadings
        shared = correlation @ weights
        loadings = np.clip(shared / (1 - weights @ loadings + weights @ shared), -0.9999, 0.9999)
    return loadings


def _factor_deviance(correlation: np.ndarray, loadings: np.ndarray) -> float:
    model = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    return float(np.linalg.slogdet(model)[1] + np.trace(np.linalg.solve(model, correlation)) - len(model))


def _tree_deviance(correlation: np.ndarray) -> float:
    lost = np.log1p(-np.minimum(correlation**2, 1 - 1e-9)) * (1 - np.eye(len(correlation)))
    return float(minimum_spanning_tree(lost).sum())


def _unevenness(values: np.ndarray) -> float:
    """The divergence from a uniform distribution over the same range."""
    widths = np.diff(np.quantile(values, np.linspace(0.01, 0.99, _BINS + 1)))
    return float(-np.log(widths / widths.mean() + 1e-9).mean())
