"""Local search over node orders: slide one node to its best place, and kick the order when nothing moves."""

from typing import NamedTuple

import numpy as np

from causalvae._discovery.search.compiling import Entry, inlined, kernel
from causalvae._discovery.search.families import TIE, climb, file_family, may_name, resized, size_in, wants
from causalvae._discovery.search.state import FAMILIES, FULL, Memo, Problem

_SLIDES_TO_END_A_ROUND = 64  # beyond those asked for; a whole round over thousands of nodes takes many seconds


class Walk(NamedTuple):
    order: np.ndarray
    place: np.ndarray  # twice each node's position, so that a sliding node can stand between two others
    family: np.ndarray
    best_order: np.ndarray
    best_family: np.ndarray
    restless: np.ndarray  # nodes whose surroundings changed since they last slid
    passed: np.ndarray  # scratch: the family that each node would have once the sliding node has passed it
    random: np.ndarray
    paused: np.ndarray  # in a round of slides that was left midway: its first node, and the turns taken


def walk_from(order: np.ndarray, seed: int) -> Walk:
    nodes = np.arange(len(order))
    random = np.random.default_rng(seed).integers(1, 2**31 - 1, 1)
    restless = np.ones(len(order), bool)
    place, paused = 2 * np.argsort(order), np.zeros(2, np.int64)
    return Walk(order.copy(), place, nodes, order.copy(), nodes.copy(), restless, nodes.copy(), random, paused)


@inlined
def _draw(walk: Walk, below: int) -> int:
    """A Lehmer generator of the walk's own, since numba's is shared by the process."""
    walk.random[0] = walk.random[0] * 48271 % 2147483647
    return walk.random[0] % below


@kernel
def _adopt(memo: Memo, walk: Walk, node: int, family: int) -> None:
    if family != walk.family[node]:
        for changed in (walk.family[node], family):
            for at in range(memo.members[changed, 0], memo.members[changed, 1]):
                walk.restless[memo.member[at, 0]] = True
        walk.restless[node], walk.family[node] = True, family


@kernel
def _slide(problem: Problem, memo: Memo, walk: Walk, node: int, forced: int) -> None:
    """Move `node` to its best position, or as near to `forced` as required edges let it if that is not negative."""
    home = walk.place[node] // 2
    best_change, best_at, best_family, ties = 0.0, home, walk.family[node], 1
    for step in (-1, 1):
        at, family, others_change = home + step, walk.family[node], 0.0
        while 0 <= at < len(walk.order) and (forced < 0 or (forced - at) * step >= 0):
            other = walk.order[at]
            if problem.required[node, other] or problem.required[other, node]:
                break
            walk.place[node] = 2 * at + step
            theirs = walk.family[other]
            earlier, later = (node, other) if step < 0 else (other, node)
            losing, gaining = (family, theirs) if step < 0 else (theirs, family)
            if may_name(memo, losing, later) and size_in(memo, losing, later):
                losing = climb(problem, memo, resized(problem, memo, losing, later, np.int64(0)), walk.place)
            if may_name(memo, gaining, earlier) and wants(memo, gaining, earlier):
                gaining = climb(problem, memo, gaining, walk.place)
            family, theirs = (losing, gaining) if step < 0 else (gaining, losing)
            walk.passed[other] = theirs
            others_change += memo.score[theirs] - memo.score[walk.family[other]]
            change = others_change + memo.score[family] - memo.score[walk.family[node]]
            if forced >= 0 or change < best_change - TIE:
                best_change, best_at, best_family, ties = change, at, family, 1
            elif change < best_change + TIE:
                ties += 1
                if _draw(walk, ties) == 0:  # drifting among equivalent orders opens later moves
                    best_at, best_family = at, family
            at += step
    step = 1 if best_at > home else -1
    stir = forced >= 0 or best_change < -TIE
    for at in range(home, best_at, step):
        other = walk.order[at + step]
        walk.order[at], walk.place[other] = other, 2 * at
        if stir:
            _adopt(memo, walk, other, walk.passed[other])
        walk.family[other] = walk.passed[other]
    if stir:
        _adopt(memo, walk, node, best_family)
    walk.order[best_at], walk.place[node], walk.family[node] = node, 2 * best_at, best_family
    walk.restless[node] = False


@kernel
def _kick(problem: Problem, memo: Memo, walk: Walk) -> None:
    """Force a few neighbouring nodes elsewhere."""
    nodes = len(walk.order)
    node = _draw(walk, nodes)
    for _ in range(1 + _draw(walk, 4)):
        begin, end = memo.members[walk.family[node], 0], memo.members[walk.family[node], 1]
        neighbour = memo.member[begin + _draw(walk, np.int64(end - begin)), 0] if end > begin else _draw(walk, nodes)
        style = _draw(walk, np.int64(3))
        mover = neighbour if style == 1 else node
        goal = _draw(walk, nodes) if style == 2 else walk.place[neighbour + node - mover] // 2
        _slide(problem, memo, walk, mover, goal)
        node = neighbour


@kernel
def _keep_better(memo: Memo, walk: Walk) -> None:
    change = 0.0
    for node in range(len(walk.order)):
        change += memo.score[walk.family[node]] - memo.score[walk.best_family[node]]
    keep = change < TIE and not memo.used[FULL]
    for at in range(len(walk.order)):
        if keep:
            walk.best_order[at], walk.best_family[at] = walk.order[at], walk.family[at]
        else:
            walk.order[at], walk.family[at] = walk.best_order[at], walk.best_family[at]
            walk.place[walk.order[at]] = 2 * at


@kernel
def _begin(problem: Problem, memo: Memo, walk: Walk, sizes: np.ndarray) -> None:
    """Give each node the parents in `sizes` [child, parent], improved within the order."""
    for node in range(len(walk.order)):  # family k is node k without parents
        file_family(problem, memo, node, memo.salt[node, 0], np.int64(0))
    for node in range(len(walk.order)):
        family = node
        for parent in range(len(walk.order)):
            if sizes[node, parent]:
                family = resized(problem, memo, family, parent, np.int64(sizes[node, parent]))
        walk.family[node] = walk.best_family[node] = climb(problem, memo, family, walk.place)


@Entry
def advance(problem: Problem, memo: Memo, walk: Walk, sizes: np.ndarray, slides: int, kicks: int) -> int:
    """Slide restless nodes, and kick whenever all are at rest. Returns the kicks left, or -1 when it is finished.

    It comes back after about `slides` slides, so that the caller can look at the clock and at the work done.
    """
    nodes = len(walk.order)
    if memo.used[FAMILIES] == 0:
        _begin(problem, memo, walk, sizes)
    while slides > 0 and not memo.used[FULL]:
        taken, walk.paused[1] = walk.paused[1], 0
        offset, moved = walk.paused[0] if taken else _draw(walk, nodes), taken > 0
        for turn in range(taken, nodes):
            node = (offset + turn) % nodes
            if walk.restless[node] and not memo.used[FULL]:
                _slide(problem, memo, walk, node, np.int64(-1))
                slides, moved = slides - 1, True
                if slides < -_SLIDES_TO_END_A_ROUND:
                    walk.paused[0], walk.paused[1] = offset, turn + 1
                    return kicks
        if not moved:
            _keep_better(memo, walk)
            if kicks == 0:
                return -1
            _kick(problem, memo, walk)
            slides, kicks = slides - 1, kicks - 1
    return kicks
