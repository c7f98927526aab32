"""The best DAG for a Gram matrix."""

from dataclasses import dataclass, replace

import numpy as np

from causalvae._discovery.search.orders import advance, walk_from
from causalvae._discovery.search.state import FULL, WORK, Memo, Problem, empty_memo
from causalvae._graph.dags import edge_ends, reachable, topological_order
from causalvae._monitor import Monitor

_SLIDE_WORK_BETWEEN_LOOKS = 100_000  # slides × nodes
_PATIENCE = 6  # kicks for each node; in simulations of 10 to 70 nodes, a longer wait paid in 1 search of 50
# A family's work is its features squared. Simulations use up to this; where nothing fits, small gains never end.
_WORK_PER_NODE = 250_000
_MICROSECONDS = 0.15  # at most, for a unit of that work
_PANEL = 256
_STAGE = "Searching for edges"


@dataclass(frozen=True, eq=False)
class Found:
    sizes: np.ndarray  # [parent, child]: the features that each edge uses
    order: np.ndarray
    score: float  # −2 log-likelihood plus the costs, up to a constant
    work: float = 0.0  # the microseconds that the search is charged

    @classmethod
    def of(cls, dag: np.ndarray) -> "Found":
        """A graph to start from."""
        return cls(dag.astype(np.int16), np.array(topological_order(dag)), np.inf)

    @property
    def dag(self) -> np.ndarray:
        return self.sizes > 0


def best_explained_first(problem: Problem, monitor: Monitor) -> np.ndarray:
    """An order that always takes the node best predicted by those before it, so that neighbours start close.

    It is a pivoted Cholesky factorisation, in panels so that most of the work is products of matrices.
    """
    covariance = problem.gram[np.ix_(problem.first, problem.first)]
    left, unplaced = np.diag(covariance).copy(), np.arange(len(covariance))
    reach = reachable(np.ascontiguousarray(problem.required.T))
    waiting_for = reach.sum(axis=0)
    closeness = np.abs(covariance)
    np.fill_diagonal(closeness, 0)
    rank = -closeness.max(axis=1)
    order = []
    while len(unplaced):
        factor = np.zeros((min(_PANEL, len(unplaced)), len(unplaced)))
        for step in range(len(factor)):
            at = np.argmin(np.where(waiting_for == 0, rank, np.inf))
            order.append(unplaced[at])
            waiting_for -= reach[unplaced[at], unplaced]
            waiting_for[at] = -1
            factor[step] = (covariance[at] - factor[:step, at] @ factor[:step]) / np.sqrt(max(left[at], 1e-3))
            rank = left = left - factor[step] ** 2
        rest = waiting_for >= 0
        unplaced, waiting_for, factor = unplaced[rest], waiting_for[rest], factor[:, rest]
        rank = left = left[rest]
        if monitor.should_stop():  # a node has more required ancestors than any of them has
            order += list(unplaced[np.lexsort((rank, waiting_for))])
            break
        covariance = covariance[np.ix_(rest, rest)]
        covariance -= factor.T @ factor
    return np.array(order, np.int64)


def search(
    problem: Problem,
    kicks: int,
    seed: int,
    monitor: Monitor,
    start: Found | None = None,
    capacity: int | None = None,
    quiet: bool = False,
) -> Found:
    """Iterated local search from `start`.

    Kicking ends early once it has long gained nothing or its work is spent, and so at last does the descent. The memo
    starts afresh after `capacity` families.
    """
    nodes = len(problem.own)
    report = (lambda *_: None) if quiet else monitor.report
    report(_STAGE, 0)
    capacity = capacity or min(4000 * nodes + 100_000, 3_000_000)
    if start is None:
        order, sizes = best_explained_first(problem, monitor), problem.required * problem.own.astype(np.int16)
    else:
        order, sizes = (
            start.order,
            np.minimum(np.where(start.dag.T, np.maximum(start.sizes.T, problem.own), 0), problem.width),
        )
    # The kernel checks no bounds, and an order that is not one could lead it astray.
    assert len(order) == nodes and _is_ordered(problem.required.T, order), "required edges must follow the order"
    if advance.needs_compiling:
        monitor.report("Compiling the search; this happens once")
    planned, score, record, hopeless_at = kicks, np.inf, np.inf, 0
    budget = overtime = _WORK_PER_NODE * nodes / problem.own.mean()  # every family is priced against all features
    slides = 1 + min(_SLIDE_WORK_BETWEEN_LOOKS // (nodes * max(int(problem.width.max()), 1) ** 2), 10 * nodes)
    largest_start = int((sizes * ~problem.required).sum(axis=1).max())
    while True:
        memo, walk = empty_memo(problem, capacity, largest_start), walk_from(order, seed + kicks)
        sizes = np.ascontiguousarray(sizes, np.int16)
        advance(problem, memo, walk, sizes, 0, kicks)
        while kicks >= 0 and not memo.used[FULL] and not monitor.should_stop():
            if memo.used[WORK] > budget + overtime:
                kicks = -1
                break
            if (best := memo.score[walk.best_family].sum()) < record - 1:
                record, hopeless_at = best, kicks - max(_PATIENCE * nodes, 2 * (planned - kicks))
            goes_on = memo.used[WORK] < budget and kicks > hopeless_at
            kicks = advance(problem, memo, walk, sizes, slides, kicks if goes_on else 0)
            report(_STAGE, 1 - max(kicks, 0) / max(planned, 1))
        # A slide that a full memo cut short may have left a parent behind its child.
        reached = _read_out(memo, walk.order, walk.family)
        found = min(_read_out(memo, walk.best_order, walk.best_family), reached, key=_score_if_ordered)
        if kicks < 0 or monitor.should_stop() or (found.score >= score and kicks == 0):
            return replace(found, work=_MICROSECONDS * (overtime - budget + memo.used[WORK]))
        budget -= memo.used[WORK]
        order, sizes, score, kicks = found.order, found.sizes.T, found.score, max(kicks - 1, 0)


def _read_out(memo: Memo, order: np.ndarray, families: np.ndarray) -> Found:
    sizes = np.zeros((len(order), len(order)), np.int16)
    for child, family in enumerate(families):
        parents, counts = memo.member[slice(*memo.members[family])].T
        sizes[parents, child] = counts
    return Found(sizes, order.copy(), float(memo.score[families].sum()))


def _score_if_ordered(found: Found) -> float:
    return found.score if _is_ordered(found.dag, found.order) else np.inf


def _is_ordered(edges: np.ndarray, order: np.ndarray) -> bool:
    place, (parents, children) = np.argsort(order), edge_ends(edges)
    return bool((place[parents] < place[children]).all())
