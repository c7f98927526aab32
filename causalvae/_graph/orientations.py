"""Draws of the acyclic ways to point a graph's links, by Gibbs sampling. Sets of nodes are the bits of an integer."""

from dataclasses import dataclass
from math import exp

import numpy as np
from scipy.special import expit

from causalvae._graph.dags import edge_list
from causalvae._graph.graph import DRAWS

_UPDATES = 12_000  # of one edge each; about a twentieth of a second
_SWEEPS = (16, 4 * DRAWS)  # the fewest and the most
_SETTLED = 6.0  # log odds beyond which an edge is never turned
_UNLIKELY = 0.05  # a turn under this chance counts at face value, which spares most searches for a cycle


@dataclass(frozen=True, eq=False)
class Orientations:
    """In the order of `np.argwhere(dag)`."""

    dag: np.ndarray
    chance: np.ndarray  # that each edge points as in the DAG
    reversals: np.ndarray  # draws × edges

    def seen_from(self, dag: np.ndarray) -> "Orientations":
        """The same draws, for another DAG with these links."""
        place = {edge: at for at, edge in enumerate(edge_list(self.dag))}
        own = [place[edge if edge in place else edge[::-1]] for edge in edge_list(dag)]
        turned = ~self.dag[dag]
        return Orientations(dag, np.abs(turned - self.chance[own]), self.reversals[:, own] ^ turned)


def draw_orientations(
    dag: np.ndarray, log_odds: np.ndarray, equivalent: np.ndarray, collider_cost: float
) -> Orientations:
    """An acyclic graph with the links of `dag` weighs the product of the odds of those edges that it keeps.

    Its log weight falls by `collider_cost` for each two `equivalent` links that meet head to head, and whose tails are
    not linked: those are the links that can turn without changing any independence only if no such collider arises.
    """
    edges = edge_list(dag)
    free = np.flatnonzero(log_odds < _SETTLED).tolist()
    sweeps = int(np.clip(_UPDATES // max(len(free), 1), *_SWEEPS))
    equivalent = equivalent | equivalent.T
    chain, rng = _Chain(dag, equivalent, collider_cost), np.random.default_rng(0)
    kept, history, odds = np.zeros(len(free)), np.zeros((sweeps, len(edges)), bool), log_odds.tolist()
    turned, alone = [False] * len(edges), expit(-log_odds)
    # An unlikely turn that makes no collider has the same chance in every state, and mostly needs no look at the graph.
    steady = np.where((alone < _UNLIKELY) & ~equivalent[dag], alone, np.inf).tolist()
    for sweep in range(-(sweeps // 4), sweeps if free else 0):  # the first are a burn-in
        stays = []
        for edge, luck in zip(free, rng.random(len(free)).tolist(), strict=True):
            if luck >= steady[edge] and not turned[edge]:
                stays.append(1 - steady[edge])
                continue
            source, target = edges[edge][::-1] if turned[edge] else edges[edge]
            turn, happened = chain.update(source, target, -odds[edge] if turned[edge] else odds[edge], luck)
            stays.append(turn if turned[edge] else 1 - turn)
            turned[edge] ^= happened
        if sweep >= 0:
            kept += stays
            history[sweep] = turned
    chance = 1 - alone
    chance[free] = kept / sweeps  # the mean of the conditional chances is far steadier than the share of draws
    return Orientations(dag, chance, history[np.arange(DRAWS) * sweeps // DRAWS])


class _Chain:
    def __init__(self, dag: np.ndarray, equivalent: np.ndarray, collider_cost: float) -> None:
        self._children, self._parents = _sets(dag), _sets(dag.T)
        self._linked = [own | other for own, other in zip(self._children, self._parents, strict=True)]
        self._equivalent, self._collider_cost = _sets(equivalent), collider_cost

    def update(self, source: int, target: int, log_odds: float, luck: float) -> tuple[float, bool]:
        """The chance that this arrow turns, given all others, and whether it did."""
        if self._equivalent[target] >> source & 1:
            log_odds += self._collider_cost * (self._colliders(target, source) - self._colliders(source, target))
        turn = 1 / (1 + exp(log_odds if log_odds < 50 else 50))
        if turn < _UNLIKELY and luck >= turn:
            return turn, False
        if self._has_detour(source, target):
            return (turn if turn < _UNLIKELY else 0.0), False
        if luck < turn:
            for sets, own, other in ((self._children, source, target), (self._parents, target, source)):
                sets[own] ^= 1 << other
                sets[other] ^= 1 << own
        return turn, luck < turn

    def _colliders(self, source: int, target: int) -> int:
        return (self._parents[target] & self._equivalent[target] & ~self._linked[source] & ~(1 << source)).bit_count()

    def _has_detour(self, source: int, target: int) -> bool:
        """Whether a longer path also leads there, so that turning the edge would close a cycle.

        It searches from both ends, and always widens the smaller frontier.
        """
        near = frontier = self._children[source] & ~(1 << target)
        far = other = self._parents[target] & ~(1 << source)
        steps, other_steps = self._children, self._parents
        while frontier and other and not near & far:
            if frontier.bit_count() > other.bit_count():
                near, frontier, steps, far, other, other_steps = far, other, other_steps, near, frontier, steps
            reached = 0
            while frontier and not reached & far:
                node = frontier.bit_length() - 1
                reached |= steps[node]
                frontier ^= 1 << node
            frontier = reached & ~near
            near |= reached
        return bool(near & far)


def _sets(matrix: np.ndarray) -> list[int]:
    return [int.from_bytes(row.tobytes(), "little") for row in np.packbits(matrix, axis=1, bitorder="little")]
