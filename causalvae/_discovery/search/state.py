"""The problem that the kernels solve, the memory that they work in, and how they are compiled."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import njit, typeof

FAMILIES, MEMBERS, OFFERS, FULL = range(4)  # the counters in `Memo.used`
# The kernels allocate nothing, and counting references to their many arrays would take most of their time.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "fastmath": True, "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = _OPTIONS | {
    "no_cpython_wrapper": True
}  # for other kernels only: a Python wrapper doubles the compiling
kernel: Any = njit(**_INNER)
inlined: Any = njit(forceinline=True, **_INNER)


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
    member: np.ndarray  # (parent, size)
    offer: np.ndarray  # (parent, size)
    offer_gain: np.ndarray
    picked: np.ndarray  # scratch from here on
    size_of: np.ndarray
    factor: np.ndarray
    second_factor: np.ndarray
    projection: np.ndarray
    unexplained: np.ndarray


def empty_memo(problem: Problem, capacity: int) -> Memo:
    nodes, features = len(problem.own), len(problem.gram)
    widest = int(max(problem.width.max(), problem.own.max()))
    most_required = int((problem.required @ problem.own).max())
    depth = 2 * widest + most_required + int(min(96, max(2, problem.rows / 3)))
    return Memo(
        used=np.zeros(4, np.int64),
        salt=np.random.default_rng(0).integers(1, 2**48, (nodes, widest + 1)),
        slots=np.zeros(2 * capacity, np.int32),
        key=np.empty(capacity, np.int64),
        child=np.empty(capacity, np.int32),
        score=np.empty(capacity),
        members=np.empty((capacity, 2), np.int32),
        offers=np.empty((capacity, 2), np.int32),
        smaller=np.empty(capacity, np.int32),
        member=np.empty((8 * capacity, 2), np.int16),
        offer=np.empty((16 * capacity, 2), np.int16),
        offer_gain=np.empty(16 * capacity, np.float32),
        picked=np.empty(depth, np.int64),
        size_of=np.zeros(nodes, np.int64),
        factor=np.empty((depth, depth)),
        second_factor=np.empty((depth, depth)),
        projection=np.empty((depth, max(depth, features))),
        unexplained=np.empty((2, features)),
    )


class Entry:
    """A kernel for Python to call. It is kept compiled beside the source or else in the user's cache folder.

    A cache that cannot be read or written costs only the time to compile.
    """

    def __init__(self, function: Callable[..., int]) -> None:
        self._name = function.__name__
        self._compiled = self._uncached = njit(nogil=True, **_OPTIONS)(function)
        with suppress(RuntimeError):  # neither place is writable
            self._compiled = njit(cache=True, nogil=True, **_OPTIONS)(function)

    @property
    def needs_compiling(self) -> bool:
        folder = self._compiled.stats.cache_path
        return not (self._compiled.signatures or (folder and any(Path(folder).glob(f"*.{self._name}-*.nbc"))))

    def __call__(self, *arguments: Any) -> int:
        if not self._compiled.signatures:
            self._load(tuple(map(typeof, arguments)))
        return self._compiled(*arguments)

    def _load(self, types: tuple[Any, ...]) -> None:
        # A damaged pickle may raise anything. A fault in the kernel itself comes up again in the call.
        with suppress(Exception):
            self._compiled.compile(types)
        if not self._compiled.signatures:
            with suppress(Exception):
                self._compiled.recompile()  # empties the cache, so that it is written afresh
                self._compiled.compile(types)
        if not self._compiled.signatures:
            self._compiled = self._uncached
