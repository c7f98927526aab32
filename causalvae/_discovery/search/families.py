"""Scores of a node given a parent set, each computed once from the Gram matrix and remembered.

A *family* is a child with its parents, and how many features of each parent it uses. The first time the search stands
on a family, every possible addition is priced in one pass, so later visits cost only a look at that list.
"""

import math
from typing import Any

import numpy as np

from causalvae._discovery.search.compiling import inlined, kernel
from causalvae._discovery.search.state import (
    FAMILIES,
    FILTER_WORDS,
    FULL,
    MEMBERS,
    OFFERS,
    PROJECTED,
    WORK,
    Memo,
    Problem,
)

TIE = 1e-6
_SMALLEST_VARIANCE = 1e-9
_UNPRICED = -1
_wide: Any = np.int64  # each width of integer would be compiled for separately


@kernel
def _cholesky(matrix: np.ndarray, size: int) -> None:
    """Factor the lower triangle in place."""
    for i in range(size):
        for j in range(i + 1):
            value = matrix[i, j]
            for k in range(j):
                value -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = value / matrix[j, j] if j < i else math.sqrt(max(value, _SMALLEST_VARIANCE))


@kernel
def _factor_family(problem: Problem, memo: Memo, family: int) -> int:
    """Factor the Gram matrix of the parents' features followed by the child's. Returns the parents' count."""
    inputs = 0
    for at in range(memo.members[family, 0], memo.members[family, 1]):
        for feature in range(memo.member[at, 1]):
            memo.picked[inputs] = problem.first[memo.member[at, 0]] + feature
            inputs += 1
    child = memo.child[family]
    for feature in range(problem.own[child]):
        memo.picked[inputs + feature] = problem.first[child] + feature
    for i in range(inputs + problem.own[child]):
        for j in range(i + 1):
            memo.factor[i, j] = problem.gram[memo.picked[i], memo.picked[j]]
    _cholesky(memo.factor, inputs + problem.own[child])
    return inputs


@inlined
def _name(memo: Memo, family: int, node: int) -> None:
    memo.named[family, (node >> 6) % FILTER_WORDS] |= 1 << (node & 63)


@inlined
def may_name(memo: Memo, family: int, node: int) -> bool:
    """False only if the node is neither a member of the family nor among its offers."""
    return memo.named[family, (node >> 6) % FILTER_WORDS] & (1 << (node & 63)) != 0


@inlined
def size_in(memo: Memo, family: int, parent: int) -> int:
    for at in range(memo.members[family, 0], memo.members[family, 1]):
        if memo.member[at, 0] == parent:
            return memo.member[at, 1]
    return 0


@kernel
def file_family(problem: Problem, memo: Memo, child: int, key: int, end: int) -> int:
    """Score and number the family whose members were just written, up to `end`."""
    family = memo.used[FAMILIES]
    memo.key[family], memo.child[family] = key, child
    memo.offers[family, 0] = memo.smaller[family] = _UNPRICED
    memo.members[family, 0], memo.members[family, 1] = memo.used[MEMBERS], end
    inputs, score = _factor_family(problem, memo, family), 0.0
    for i in range(inputs, inputs + problem.own[child]):
        score += 2 * problem.rows * math.log(memo.factor[i, i])
    for at in range(memo.used[MEMBERS], end):
        parent = _wide(memo.member[at, 0])
        _name(memo, family, parent)
        score += problem.edge_cost[child, parent] + problem.feature_cost[child, parent] * memo.member[at, 1]
    memo.score[family] = score
    memo.used[WORK] += inputs * inputs
    memo.used[FAMILIES], memo.used[MEMBERS] = family + 1, end
    return family


@kernel
def resized(problem: Problem, memo: Memo, family: int, parent: int, size: int) -> int:
    """The family with `size` features of `parent`; 0 drops it. A full memo raises its flag and changes nothing."""
    child, old_size = _wide(memo.child[family]), size_in(memo, family, parent)
    key = memo.key[family] + (memo.salt[parent, size] if size else 0) - (memo.salt[parent, old_size] if old_size else 0)
    if key == memo.key[child]:
        return child
    slot = key % len(memo.slots)
    while memo.slots[slot]:
        if memo.key[memo.slots[slot] - 1] == key and memo.child[memo.slots[slot] - 1] == child:
            return memo.slots[slot] - 1
        slot = (slot + 1) % len(memo.slots)
    end = memo.used[MEMBERS]
    if memo.used[FAMILIES] == len(memo.key) or end + len(memo.picked) > len(memo.member):
        memo.used[FULL] = 1
        return family
    for at in range(memo.members[family, 0], memo.members[family, 1]):
        if memo.member[at, 0] != parent:
            memo.member[end, 0], memo.member[end, 1] = memo.member[at, 0], memo.member[at, 1]
            end += 1
    if size:
        memo.member[end, 0], memo.member[end, 1] = parent, size
        end += 1
    found = file_family(problem, memo, child, key, end)
    memo.slots[slot] = found + 1
    return found


@kernel
def _project(problem: Problem, memo: Memo, depth: int) -> None:
    """Regress every feature on the `depth` that are picked. What the last call found for the leading ones stays."""
    features, shared = len(problem.gram), 0
    while shared < min(depth, memo.used[PROJECTED]) and memo.projected[shared] == memo.picked[shared]:
        shared += 1
    for i in range(shared, depth):
        row, source, weights = memo.projection[i], problem.gram[memo.picked[i]], memo.factor[i]
        for f in range(features):
            row[f] = source[f]
        for j in range(0, i - 3, 4):  # four at a time, since reading and writing the row costs more than the sums
            a, b, c, d = memo.projection[j], memo.projection[j + 1], memo.projection[j + 2], memo.projection[j + 3]
            of_a, of_b, of_c, of_d = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
            for f in range(features):
                row[f] -= of_a * a[f] + of_b * b[f] + of_c * c[f] + of_d * d[f]
        for j in range(i - i % 4, i):
            weight, earlier = weights[j], memo.projection[j]
            for f in range(features):
                row[f] -= weight * earlier[f]
        scale, before, after = 1 / weights[i], memo.unexplained[i], memo.unexplained[i + 1]
        for f in range(features):
            row[f] *= scale
            after[f] = before[f] - row[f] * row[f]
        memo.projected[i] = memo.picked[i]
    memo.used[PROJECTED] = depth


@inlined
def _factor_run(problem: Problem, memo: Memo, begin: int, step: int, count: int, inputs: int, depth: int) -> None:
    """Factor a run of features' block without the child and with it, so that each prefix's worth can be read off.

    Going up, the block is what the projection leaves of the Gram matrix. Going down, it is the precision matrix.
    """
    half = memo.projection if step > 0 else memo.inverse
    for a in range(count):
        for b in range(a + 1):
            value = problem.gram[begin + a, begin + b] if step > 0 else 0.0
            for i in range(depth):
                if i == inputs:
                    memo.factor[a, b] = value
                value -= step * half[i, begin + step * a] * half[i, begin + step * b]
            memo.second_factor[a, b] = value
    _cholesky(memo.factor, count)
    _cholesky(memo.second_factor, count)


@kernel
def _list_offers(problem: Problem, memo: Memo, family: int) -> None:
    """List each parent worth adding or widening, at its best size."""
    child, inputs = memo.child[family], _factor_family(problem, memo, family)
    depth, end = inputs + problem.own[child], memo.used[OFFERS]
    memo.offers[family, 0], memo.offers[family, 1] = end, end
    if end + len(problem.own) > len(memo.offer):
        memo.used[FULL] = 1
        return
    _project(problem, memo, depth)
    before, after = memo.unexplained[inputs], memo.unexplained[depth]
    first, widths, least_ratio = problem.first, problem.width[child], 1 + memo.cheapest[child] / problem.rows
    for parent in range(len(widths)):
        if widths[parent] == 1 and before[first[parent]] < least_ratio * after[first[parent]]:
            continue  # as for nearly every parent in a wide table, whose own costs then need not be read
        present = size_in(memo, family, parent) if may_name(memo, family, parent) else 0
        begin, count = first[parent] + present, widths[parent] - present
        if count <= 0 or depth + count > len(memo.picked):
            continue
        gain, price = 0.0 if present else -problem.edge_cost[child, parent], problem.feature_cost[child, parent]
        best_gain, best_size = TIE, 0
        if count == 1:
            ratio = max(before[begin], _SMALLEST_VARIANCE) / max(after[begin], _SMALLEST_VARIANCE)
            if gain - price + problem.rows * (ratio - 1) > TIE:  # an upper bound that spares most logarithms
                best_gain, best_size = gain - price + problem.rows * math.log(ratio), present + 1
        else:
            _factor_run(problem, memo, begin, 1, count, inputs, depth)
            for a in range(count):
                gain += 2 * problem.rows * math.log(memo.factor[a, a] / memo.second_factor[a, a]) - price
                if gain > best_gain and present + a + 1 >= problem.own[parent]:
                    best_gain, best_size = gain, present + a + 1
        if best_size and best_gain > TIE:
            memo.offer[end, 0], memo.offer[end, 1], memo.offer_gain[end] = parent, best_size, best_gain
            _name(memo, family, parent)
            end += 1
    memo.offers[family, 1] = memo.used[OFFERS] = end


@kernel
def _best_smaller(problem: Problem, memo: Memo, family: int) -> int:
    """The family after the best deletion or narrowing of one parent, if any is a gain."""
    child, inputs = memo.child[family], _factor_family(problem, memo, family)
    depth = inputs + problem.own[child]
    for i in range(depth):  # the inverse of the factor
        for j in range(depth):
            value = 1.0 if i == j else 0.0
            for k in range(j, i):
                value -= memo.factor[i, k] * memo.inverse[k, j]
            memo.inverse[i, j] = value / memo.factor[i, i]
    best_gain, best_parent, best_size, end = TIE, _wide(-1), _wide(0), 0
    for at in range(memo.members[family, 0], memo.members[family, 1]):
        parent, present = _wide(memo.member[at, 0]), _wide(memo.member[at, 1])
        gain, end = 0.0, end + present
        _factor_run(problem, memo, end - 1, -1, present, inputs, depth)
        for a in range(present):
            gain += 2 * problem.rows * math.log(memo.factor[a, a] / memo.second_factor[a, a])
            gain += problem.feature_cost[child, parent] + (problem.edge_cost[child, parent] if a == present - 1 else 0)
            size = present - a - 1
            if gain > best_gain and (size >= problem.own[parent] or not (size or problem.required[child, parent])):
                best_gain, best_parent, best_size = gain, parent, size
    smaller = resized(problem, memo, family, best_parent, best_size) if best_parent >= 0 else family
    return smaller if memo.score[smaller] < memo.score[family] else family


@inlined
def wants(memo: Memo, family: int, parent: int) -> bool:
    """Whether a family that `climb` ended on would gain from `parent`."""
    found = False
    for at in range(memo.offers[family, 0], memo.offers[family, 1]):
        found |= memo.offer[at, 0] == parent
    return found


@kernel
def climb(problem: Problem, memo: Memo, family: int, place: np.ndarray) -> int:
    """Grow and shrink the family until it is a local best among the nodes placed before its child."""
    limit = place[memo.child[family]]
    while True:
        if memo.offers[family, 0] == _UNPRICED:
            _list_offers(problem, memo, family)
        chosen, gain = -1, 0.0
        for at in range(memo.offers[family, 0], memo.offers[family, 1]):
            if memo.offer_gain[at] > gain and place[memo.offer[at, 0]] < limit:
                chosen, gain = at, memo.offer_gain[at]
        better = family
        if chosen >= 0:
            better = resized(problem, memo, family, _wide(memo.offer[chosen, 0]), _wide(memo.offer[chosen, 1]))
        if memo.score[better] >= memo.score[family]:
            if memo.smaller[family] == _UNPRICED:
                memo.smaller[family] = _best_smaller(problem, memo, family)
            better = _wide(memo.smaller[family])
        if better == family:
            return family
        family = better
