"""The problem that the kernels solve, and the memory that they work in."""

from typing import NamedTuple

import numpy as np

FAMILIES, MEMBERS, OFFERS, FULL, WORK, PROJECTED = range(6)  # the counters in `Memo.used`
FILTER_WORDS = 4


class Problem(NamedTuple):
    """Matrices over nodes are indexed [child, parent]."""

    gram: np.ndarray  # mean products of the centred features
    first: np.ndarray  # where each node's features begin
    own: np.ndarray  # how many of them are the node itself: what is predicted, and the least that an edge uses
    width: np.ndarray  # the most features that an edge may use; 0 forbids it
    required: np.ndarray
    edge_cost: np.ndarray
    feature_cost: np.ndarray  # for each feature that the edge uses
    rows: float


class Memo(NamedTuple):
    used: np.ndarray
    salt: np.ndarray  # a family's key is the sum of one random number per (node, size), so an edit updates it at once
    slots: np.ndarray  # open addressing: key → family + 1
    key: np.ndarray
    child: np.ndarray
    score: np.ndarray
    members: np.ndarray  # each family's range in `member`
    offers: np.ndarray  # each family's range in `offer` and `offer_gain`
    smaller: np.ndarray  # the best family with less in it, or the family itself
    named: np.ndarray  # a Bloom filter of each family's members and offers, which spares most looks at those lists
    member: np.ndarray  # (parent, size)
    offer: np.ndarray  # (parent, size)
    offer_gain: np.ndarray
    cheapest: np.ndarray  # for each child, the least that a new parent costs
    projected: np.ndarray  # the features that were last regressed on; the next family often begins with the same
    projection: np.ndarray  # of every feature on each of those, beyond the ones before it
    unexplained: np.ndarray  # row k: the variance of every feature that the first k of those leave
    picked: np.ndarray  # scratch from here on
    factor: np.ndarray
    second_factor: np.ndarray
    inverse: np.ndarray


def empty_memo(problem: Problem, capacity: int, largest_start: int = 0) -> Memo:
    """`largest_start` is the most features that a node's parents have when the search begins."""
    nodes, features = len(problem.own), len(problem.gram)
    widest = int(max(problem.width.max(), problem.own.max()))
    most_required = int((problem.required @ problem.own).max())
    depth = 2 * widest + most_required + max(int(min(96, max(2, problem.rows / 3))), largest_start)
    unexplained = np.empty((depth + 1, features))
    unexplained[0] = problem.gram.diagonal()
    return Memo(
        used=np.zeros(6, np.int64),
        salt=np.random.default_rng(0).integers(1, 2**48, (nodes, widest + 1)),
        slots=np.zeros(2 * capacity, np.int32),
        key=np.empty(capacity, np.int64),
        child=np.empty(capacity, np.int32),
        score=np.empty(capacity),
        members=np.empty((capacity, 2), np.int32),
        offers=np.empty((capacity, 2), np.int32),
        smaller=np.empty(capacity, np.int32),
        named=np.zeros((capacity, FILTER_WORDS), np.int64),
        member=np.empty((8 * capacity, 2), np.int16),
        offer=np.empty((16 * capacity, 2), np.int16),
        offer_gain=np.empty(16 * capacity, np.float32),
        cheapest=problem.edge_cost.min(axis=1) + problem.feature_cost.min(axis=1),
        projected=np.empty(depth, np.int64),
        projection=np.empty((depth, features)),
        unexplained=unexplained,
        picked=np.empty(depth, np.int64),
        factor=np.empty((depth, depth)),
        second_factor=np.empty((depth, depth)),
        inverse=np.empty((depth, depth)),
    )
