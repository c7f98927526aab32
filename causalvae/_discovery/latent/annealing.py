"""A kernel that anneals the causal order of a linear graph whose noises may be correlated."""

from typing import NamedTuple

import numpy as np

from causalvae._discovery.latent.passes import REQUIRED, TIE, Pass, Problem, Scratch, refit
from causalvae._discovery.search.compiling import Entry, kernel

_ALONG_A_LINK = 0.8  # of the moves; the others carry a node anywhere


class Moves(NamedTuple):
    """The random draws for a run of moves."""

    node: np.ndarray
    partner: np.ndarray  # uniform; it picks one of the node's inputs, or of all nodes
    along_a_link: np.ndarray
    forwards: np.ndarray  # whether the earlier of the two passes the later, or the other way round
    drags: np.ndarray  # whether it takes its descendants, or its ancestors, with it
    rise: np.ndarray  # of the total, that is still taken

    @classmethod
    def drawn(cls, chances: np.ndarray, temperatures: np.ndarray, rng: np.random.Generator) -> "Moves":
        """One for each temperature, at nodes that are drawn by their `chances`."""
        partner, link, forwards, drags = rng.random((4, len(temperatures)))
        nodes = rng.choice(len(chances), len(temperatures), p=chances)
        return cls(nodes, partner, link < _ALONG_A_LINK, forwards < 0.5, drags < 0.5, rng.exponential(temperatures))


@Entry
def anneal(problem: Problem, scratch: Scratch, own: Pass, trial: Pass, best: Pass, moves: Moves) -> int:
    """Walk on from `own`, and keep in `best` whatever beats it. Returns the number of moves that were taken."""
    total, least, taken = refit(problem, scratch, own, np.int64(0)), 0.0, 0
    for node in range(len(best.totals)):
        least += best.totals[node]
    for step in range(len(moves.node)):
        if total < least - TIE:
            least = total
            _copy(own, best)
        _copy(own, trial)
        begin = _move(problem, scratch.place, own, trial, moves, step)
        if begin >= 0:
            tried = refit(problem, scratch, trial, begin)
            if tried < total + moves.rise[step]:
                total, taken = tried, taken + 1
                _copy(trial, own)
    return taken


@kernel
def _move(problem: Problem, place: np.ndarray, own: Pass, trial: Pass, moves: Moves, step: int) -> int:
    """Reorder `trial`. Returns the first position that changed, or -1 if none did or knowledge forbids it."""
    nodes, node = len(own.order), moves.node[step]
    for at in range(nodes):
        place[own.order[at]] = at
    partner = int(moves.partner[step] * nodes)
    if own.counts[node] and moves.along_a_link[step]:
        partner = own.inputs[node, int(moves.partner[step] * own.counts[node])] % nodes
    begin, end = min(place[partner], place[node]), max(place[partner], place[node])
    _carry(own, place, begin, end, moves.forwards[step], moves.drags[step])
    filled = begin
    for shift in range(-nodes, 2 * nodes, nodes):
        for at in range(begin, end + 1):
            if place[own.order[at]] == at + shift:
                trial.order[filled] = own.order[at]
                filled += 1
    for at in range(begin, end + 1):
        later = own.order[at]
        for listed in range(own.counts[later]):
            parent = own.inputs[later, listed]
            is_turned = place[parent % nodes] % nodes >= begin and place[parent % nodes] > place[later]
            if is_turned and problem.prices[later, parent] == REQUIRED:
                return -1
    return begin if begin < end else -1


@kernel
def _carry(own: Pass, place: np.ndarray, begin: int, end: int, forwards: bool, drags: bool) -> None:
    """Put the node at one end of a span beyond the other, by shifting its `place` a whole order's length."""
    nodes = len(own.order)
    place[own.order[begin if forwards else end]] += nodes if forwards else -nodes
    for step in range(1, end - begin if drags else 0):
        at = begin + step if forwards else end + 1 - step
        node = own.order[at]
        for listed in range(own.counts[node]):
            parent = own.inputs[node, listed]
            if parent < nodes and forwards and place[parent] >= nodes:
                place[node] = at + nodes
            elif parent < nodes and not forwards and place[node] < 0 and place[parent] > begin:
                place[parent] -= nodes


@kernel
def _copy(source: Pass, target: Pass) -> None:
    for node in range(len(source.order)):
        target.order[node], target.counts[node] = source.order[node], source.counts[node]
        target.totals[node] = source.totals[node]
        for at in range(source.counts[node]):
            target.inputs[node, at], target.weights[node, at] = source.inputs[node, at], source.weights[node, at]
