"""The graphs that are likely once the new rows are seen, drawn by Gibbs sampling of the open arrows near the change.

The result's likely graphs are the prior. The new rows favour those in which few mechanisms changed.
"""

from collections import Counter

import numpy as np
from scipy.special import logit

from causalvae._graph.dags import reachable, steps_to
from causalvae._graph.draws import reversals
from causalvae._graph.graph import DRAWS
from causalvae._queries.explain.blame import Blame
from causalvae._queries.explain.normal import threshold

_BURN_IN, _SWEEPS = 20, 200
_KEPT = 20  # graphs; one of them is the twentieth that a 90% interval leaves at each end
_MOST_REFITS = 150  # after that, the draws keep to the sets of parents that were tried
_MOST_CHANCE = 0.98  # of an open arrow, whatever it is said to be


def likely_graphs(blame: Blame, goal: int | None) -> list[tuple[np.ndarray, float]]:
    """DAGs with their chances, the likeliest first. Without chances or open arrows there is only the blame's own."""
    links = _links_in_doubt(blame) if blame.normal.record.has_chances else []
    if not links:
        return [(blame.graph.dag, 1.0)]
    draws = _Chain(blame, links).draws()
    changed = set(blame.changed())
    ends = {end for link in links for end in link}

    def blamed(dag: np.ndarray) -> list[int]:
        nodes = (changed - ends) | {node for node in ends if blame.has_changed(node, dag)}
        reaches = np.ones(len(dag), bool) if goal is None else np.isfinite(steps_to(goal, blame.arrows(dag)))
        return sorted(node for node in nodes if reaches[node])

    # Evenly spaced among graphs sorted by whom they blame, so that a few stand for all with the right chances.
    draws.sort(key=lambda dag: (blamed(dag), dag.tobytes()))
    kept = draws[_SWEEPS // _KEPT // 2 :: _SWEEPS // _KEPT]
    counts, dags = Counter(dag.tobytes() for dag in kept), {dag.tobytes(): dag for dag in kept}
    return [(dags[key], count / len(kept)) for key, count in counts.most_common()]


def _links_in_doubt(blame: Blame) -> list[tuple[int, int]]:
    """The result's open edges at a column that moved, those at the most unusual columns first."""
    graph, changed, values, drawn = blame.normal.record.graph, blame.changed(), blame.rows.values, blame.normal.drawn
    shift = np.abs(values.mean(axis=1) - drawn.mean(axis=1))
    is_shifted = shift > threshold(1) * drawn.std(axis=1) / np.sqrt(values.shape[1])
    below = np.flatnonzero(reachable(blame.arrows())[changed].any(axis=0)).tolist()
    moved = {*changed, *(node for node in below if is_shifted[blame.members[node]].any())}
    links = [
        (source, target)
        for source, target in np.argwhere(graph.dag & blame.graph.loose).tolist()
        if {source, target} & moved and not {(source, target), (target, source)} & set(blame.overruled)
    ]
    links = [link for link in links if all(end in blame.tested and blame.can_refit(end) for end in link)]
    return sorted(links, key=lambda link: -max(map(blame.unusual, link)))


class _Prior:
    """The chance of a graph: each arrow's own, times how the arrows at each node go together in the likely graphs.

    Those are too few to hold every graph that the new rows may call for. This product (Bethe's) is exact on a tree.
    """

    def __init__(self, blame: Blame, links: list[tuple[int, int]]) -> None:
        graph = blame.normal.record.graph
        by_ends = {(graph.position[edge.source], graph.position[edge.target]): edge for edge in graph.edges}
        edges = [by_ends[link] for link in links]
        turned, kept = reversals(edges), np.minimum([edge.p_arrow or 0.5 for edge in edges], _MOST_CHANCE)
        self._neighbours, self._chances, self._draws = {}, {}, {}
        for node in {end for link in links for end in link}:
            own = [at for at, link in enumerate(links) if node in link]
            is_target = np.array([links[at][1] == node for at in own])
            self._neighbours[node] = [sum(links[at]) - node for at in own]
            self._chances[node] = np.where(is_target, kept[own], 1 - kept[own])  # that each is a parent
            self._draws[node] = turned[:, own] ^ is_target
        self._factors: dict[tuple[int, bytes], float] = {}

    def log_factor(self, node: int, dag: np.ndarray) -> float:
        are_parents = dag[self._neighbours[node], node]
        if (key := (node, are_parents.tobytes())) not in self._factors:
            chances = np.where(are_parents, self._chances[node], 1 - self._chances[node])
            agree = self._draws[node] == are_parents
            # The more sets of parents the draws show, the more they are likely to have missed (Witten and Bell 1991).
            missed = len(np.unique(agree, axis=0))
            together = (agree.all(axis=1).sum() + missed * chances.prod()) / (DRAWS + missed)
            alone = (agree.sum(axis=0) + missed * chances) / (DRAWS + missed)
            # Half of an arrow's own log chance is counted at each of its ends.
            self._factors[key] = float(np.log(together) - np.log(alone).sum() + np.log(chances).sum() / 2)
        return self._factors[key]


class _Chain:
    def __init__(self, blame: Blame, links: list[tuple[int, int]]) -> None:
        self._blame, self._links, self._prior = blame, links, _Prior(blame, links)
        self._dag, self._refits = blame.graph.dag.copy(), 0
        self._known: dict[tuple[int, bytes], float] = {}

    def draws(self) -> list[np.ndarray]:
        rng, found = np.random.default_rng(0), []
        for _ in range(_BURN_IN + _SWEEPS):
            for link, luck in zip(self._links, logit(rng.random(len(self._links))), strict=True):
                self._update(link, luck)
            found.append(self._dag)
        return found[_BURN_IN:]

    def _update(self, link: tuple[int, int], luck: float) -> None:
        """Turn the arrow if its log odds of turning pass `luck`."""
        source, target = link if self._dag[link] else link[::-1]
        turned = self._dag.copy()
        turned[source, target], turned[target, source] = False, True
        odds = sum(self._prior.log_factor(end, turned) - self._prior.log_factor(end, self._dag) for end in link)
        odds -= sum(self._log_likelihood(end, self._dag) for end in link)
        if odds < luck or np.isfinite(steps_to(target, turned)[source]):  # the second would be a cycle
            return
        for end in link:  # a log likelihood is at most 0, so one end may settle it and spare the other's refit
            if self._refits >= _MOST_REFITS and not self._blame.has_law(end, turned):
                return
            self._refits += not self._blame.has_law(end, turned)
            odds += self._log_likelihood(end, turned)
            if odds < luck:
                return
        self._dag = turned

    def _log_likelihood(self, node: int, dag: np.ndarray) -> float:
        """Of the node's normal score: it is chance, or a change. The two are equally likely at the least that counts.

        A change may be of any order of size, so the larger it is, the less likely it was to be just that large.
        """
        if (key := (node, dag[:, node].tobytes())) not in self._known:
            score, least = self._blame.unusual(node, dag), self._blame.least
            if_changed = -(least**2) / 2 - np.log(max(score / least, 1))
            self._known[key] = float(np.logaddexp(-(score**2) / 2, if_changed) - np.logaddexp(0, -(least**2) / 2))
        return self._known[key]
