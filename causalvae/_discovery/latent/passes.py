"""Kernels that choose and fit, in one pass along a causal order, a linear graph whose noises may be correlated.

Given the nodes before it, a node is a regression on its parents and on one *pseudo-variable* for each node whose noise
its own is correlated with: that node's row of the earlier noises' precision matrix, times those noises. Input `k` is
node `k`, and input `nodes + k` its pseudo-variable. Earlier fits are not revised, so a total is a little above the
exact score's, and far cheaper.
"""

from typing import NamedTuple

import numpy as np

from causalvae._discovery.search.compiling import inlined, kernel

MOST_INPUTS = 16
FORBIDDEN, REQUIRED, TIE = 50.0, 0.0, 1e-6  # prices
_MOST_CHANGES = 12  # to one node's inputs in one pass
_COLLINEAR = 1e-6  # the share of an input's variance that the others must leave


class Problem(NamedTuple):
    """Prices and totals are in twice the log-likelihood of one row."""

    gram: np.ndarray  # of the nodes
    prices: np.ndarray  # [node, input]
    rebate: float  # for a correlation that closes a triangle of them, as a hidden cause of three nodes does
    least_price: float


class Pass(NamedTuple):
    """An order, with the first `counts` of each node's `inputs` and their `weights`."""

    order: np.ndarray
    counts: np.ndarray
    inputs: np.ndarray
    weights: np.ndarray
    totals: np.ndarray  # for each node

    @classmethod
    def along(cls, order: np.ndarray) -> "Pass":
        nodes, shape = len(order), (len(order), MOST_INPUTS)
        return cls(order.copy(), np.zeros(nodes, np.int64), np.zeros(shape, np.int64), np.zeros(shape), np.zeros(nodes))


class Scratch(NamedTuple):
    place: np.ndarray  # of each node in the order
    gram: np.ndarray  # of all inputs
    precision: np.ndarray  # of the noises so far
    tied: np.ndarray  # the pairs whose noises are correlated
    pull: np.ndarray  # the weight of each noise in the newest one
    # Of the regression of every input on those of one node:
    through: np.ndarray  # [own input, any input]: the weights
    variance: np.ndarray  # that is left
    covariance: np.ndarray  # that is left, with the node
    inflation: np.ndarray  # the diagonal of the inverse Gram matrix

    @classmethod
    def of(cls, nodes: int) -> "Scratch":
        return cls(
            place=np.zeros(nodes, np.int64),
            gram=np.zeros((2 * nodes, 2 * nodes)),
            precision=np.zeros((nodes, nodes)),
            tied=np.zeros((nodes, nodes), bool),
            pull=np.zeros(nodes),
            through=np.zeros((MOST_INPUTS, 2 * nodes)),
            variance=np.zeros(2 * nodes),
            covariance=np.zeros(2 * nodes),
            inflation=np.zeros(MOST_INPUTS),
        )


@kernel
def refit(problem: Problem, scratch: Scratch, own: Pass, begin: int) -> float:
    """The total, once the nodes from position `begin` on have chosen their inputs again."""
    nodes, gram, total = len(own.order), scratch.gram, 0.0
    for at in range(nodes):
        scratch.place[own.order[at]] = at
        for other in range(nodes):
            gram[at, other], scratch.precision[at, other], scratch.tied[at, other] = problem.gram[at, other], 0.0, False
            gram[at, nodes + other] = gram[nodes + at, other] = gram[nodes + at, nodes + other] = 0.0
    for at in range(nodes):
        if at >= begin:
            _choose(problem, scratch, own, own.order[at])
        _append(scratch, own, own.order[at])
        total += own.totals[own.order[at]]
    return total


@kernel
def _choose(problem: Problem, scratch: Scratch, own: Pass, node: int) -> None:
    """Drop the inputs that now come later, and then change the others while that pays."""
    count = 0
    for at in range(own.counts[node]):
        if scratch.place[own.inputs[node, at] % len(own.order)] < scratch.place[node]:
            own.inputs[node, count] = own.inputs[node, at]
            count += 1
    own.counts[node] = count
    for change in range(_MOST_CHANGES + 1):
        _regress(scratch, own, node)
        leaving, joining = _best_change(problem, scratch, own, node)
        if change == _MOST_CHANGES or max(leaving, joining) < 0:
            break
        if leaving >= 0:
            own.counts[node] -= 1
            own.inputs[node, leaving] = own.inputs[node, own.counts[node]]
        if joining >= 0:
            own.inputs[node, own.counts[node]] = joining
            own.counts[node] += 1
    own.totals[node] = np.log(max(scratch.variance[node], _COLLINEAR))
    for at in range(own.counts[node]):
        own.weights[node, at] = scratch.through[at, node]
        own.totals[node] += _price(problem, scratch, own, node, own.inputs[node, at], at, at)


@inlined
def _best_change(problem: Problem, scratch: Scratch, own: Pass, node: int) -> tuple[int, int]:
    """The place of an input to delete and an input to add, or -1. Totals are compared by their exponentials."""
    nodes, count, left = len(own.order), own.counts[node], max(scratch.variance[node], _COLLINEAR)
    best, leaving, joining = 1 - TIE, -1, -1
    for at in range(0 if count == MOST_INPUTS else -1, count):
        weight, own_variance, factor, through = 0.0, 0.0, 1 / left, scratch.through[max(at, 0)]
        if at >= 0:
            refund = _price(problem, scratch, own, node, own.inputs[node, at], count, at)
            if refund == REQUIRED:
                continue
            weight, own_variance, factor = through[node], 1 / scratch.inflation[at], np.exp(-refund) / left
        without = left + weight * weight * own_variance
        if without * factor < best:
            best, leaving, joining = without * factor, at, -1
        for earlier in range(2 * scratch.place[node]):
            offer = own.order[earlier >> 1] + nodes * (earlier & 1)
            variance = scratch.variance[offer] + through[offer] ** 2 * own_variance
            across = scratch.covariance[offer] + through[offer] * weight * own_variance
            hoped = (without * variance - across * across) * factor
            if (
                hoped * (1 + problem.least_price) < best * variance
                and variance > _COLLINEAR * scratch.gram[offer, offer]
            ):
                hoped *= np.exp(_price(problem, scratch, own, node, offer, count, at)) / variance
                if hoped < best:
                    best, leaving, joining = hoped, at, offer
    return leaving, joining


@inlined
def _price(problem: Problem, scratch: Scratch, own: Pass, node: int, offer: int, count: int, leaving: int) -> float:
    """Beside the node's first `count` inputs, less the one at `leaving`."""
    nodes = len(own.order)
    for at in range(count if offer >= nodes else 0):
        other = own.inputs[node, at] - nodes
        if other >= 0 and at != leaving and scratch.tied[other, offer - nodes]:
            return problem.prices[node, offer] - problem.rebate
    return problem.prices[node, offer]


@kernel
def _regress(scratch: Scratch, own: Pass, node: int) -> None:
    """One input of the node after another, dropping any that the earlier ones already give."""
    gram, through, width, count = scratch.gram, scratch.through, len(scratch.gram), 0
    for other in range(width):
        scratch.variance[other], scratch.covariance[other] = gram[other, other], gram[node, other]
    for listed in range(own.counts[node]):
        new = own.inputs[node, listed]
        left, across = scratch.variance[new], scratch.covariance[new]
        if left <= _COLLINEAR * gram[new, new]:
            continue
        for other in range(width):
            through[count, other] = gram[new, other] / left
        for at in range(count):
            _subtract(through[count], through[at, new] / left, gram[own.inputs[node, at]])
        for other in range(width):
            scratch.variance[other] -= through[count, other] ** 2 * left
        _subtract(scratch.covariance, across, through[count])
        for at in range(count):
            scratch.inflation[at] += through[at, new] ** 2 / left
            _subtract(through[at], through[at, new], through[count])
        scratch.inflation[count], own.inputs[node, count] = 1 / left, new
        count += 1
    own.counts[node] = count


@kernel
def _append(scratch: Scratch, own: Pass, node: int) -> None:
    """Give the node its pseudo-variable, and bring those of its district up to date."""
    gram, precision, pull, nodes = scratch.gram, scratch.precision, scratch.pull, len(own.order)
    new = nodes + node
    for other in range(2 * nodes):
        gram[new, other], pull[other >> 1] = gram[node, other], 0.0
    for at in range(own.counts[node]):
        source, weight = own.inputs[node, at], own.weights[node, at]
        _subtract(gram[new], weight, gram[source])
        if source >= nodes:
            scratch.tied[node, source - nodes] = scratch.tied[source - nodes, node] = True
            _subtract(pull, -weight, precision[source - nodes])
    left = max(gram[new, node], _COLLINEAR)
    for other in range(2 * nodes):
        gram[new, other] = gram[other, new] = gram[new, other] / left
    gram[new, new] = precision[node, node] = 1 / left
    for mate in range(nodes):
        if pull[mate] != 0:
            _subtract(gram[nodes + mate], pull[mate], gram[new])
            for other in range(2 * nodes):
                gram[other, nodes + mate] -= pull[mate] * gram[other, new]
            _subtract(precision[mate], -pull[mate] / left, pull)
            precision[mate, node] = precision[node, mate] = -pull[mate] / left


@kernel
def _subtract(row: np.ndarray, weight: float, other: np.ndarray) -> None:
    for at in range(len(row)):
        row[at] -= weight * other[at]
