"""What lets a search over very many nodes be stopped."""

from itertools import pairwise

import numpy as np

from causalvae._discovery.search.orders import advance, walk_from
from causalvae._discovery.search.search import Found, best_explained_first, search
from causalvae._discovery.search.state import Problem, empty_memo
from causalvae._monitor import Monitor

NODES = 300


def problem(required=()):
    x = np.random.default_rng(0).normal(size=(NODES, 1000))
    for node in range(1, NODES):
        x[node] += 0.8 * x[node // 2] - 0.4 * x[node // 3]
    needed, ones = np.zeros((NODES, NODES), bool), np.ones((NODES, NODES))
    for parent, child in required:
        needed[child, parent] = True
    width = (1 - np.eye(NODES)).astype(np.int16)
    return Problem(np.corrcoef(x), np.arange(NODES), np.ones(NODES, np.int64), width, needed, 15 * ones, ones, 1000.0)


def test_each_node_of_the_first_order_is_the_best_explained_of_those_left():
    gram, order = problem().gram, best_explained_first(problem(), Monitor())
    for step in (1, 100, 255, 256, 257, 290):
        before, rest = order[:step], order[step:]
        across = gram[np.ix_(before, rest)]
        explained = (across * np.linalg.solve(gram[np.ix_(before, before)], across)).sum(axis=0)
        assert explained.argmax() == 0


def test_a_stopped_search_keeps_the_required_edges_in_order():
    late = best_explained_first(problem(), Monitor())[::-1][:10]
    chain = list(pairwise(late))
    found = search(problem(chain), 100, 0, Monitor(-1))
    place, (parents, children) = np.argsort(found.order), np.nonzero(found.dag)
    assert all(found.dag[edge] for edge in chain) and (place[parents] < place[children]).all()


def test_pausing_within_a_round_changes_nothing():
    wide, ends = problem(), []
    for slides in (1, 10**9):
        memo, walk, sizes = (
            empty_memo(wide, 300_000),
            walk_from(np.arange(NODES)[::-1], 0),
            np.zeros(wide.gram.shape, np.int16),
        )
        kicks, pauses = 5, 0
        while kicks >= 0:
            kicks = advance(wide, memo, walk, sizes, slides, kicks)
            pauses += walk.paused[1] > 0
        assert bool(pauses) == (slides == 1)
        ends.append(walk.best_order.tolist())
    assert ends[0] == ends[1]


def test_a_start_with_more_parents_than_a_search_would_reach_is_kept_whole():
    nodes, rows = 150, 5000
    values = np.random.default_rng(0).normal(size=(nodes, rows))
    values[-1] += values[:-1].sum(axis=0)
    star = np.zeros((nodes, nodes), bool)
    star[:-1, -1] = True
    problem = Problem(
        gram=np.corrcoef(values),
        first=np.arange(nodes),
        own=np.ones(nodes, np.int64),
        width=star.T.astype(np.int16, order="C"),
        required=np.zeros_like(star),
        edge_cost=np.full(star.shape, 20.0),
        feature_cost=np.zeros(star.shape),
        rows=float(rows),
    )
    assert (search(problem, 0, 0, Monitor(), Found.of(star)).dag == star).all()


def test_no_single_parent_would_improve_a_family_of_a_wide_graph():
    """More nodes than a family's filter has bits, so some share one."""
    wide = problem()
    found = search(wide, 20, 0, Monitor())

    def score(child, parents):
        across = wide.gram[parents, child]
        left = 1 - across @ np.linalg.solve(wide.gram[np.ix_(parents, parents)], across)
        return wide.rows * np.log(left) + 16 * len(parents)

    for place in range(0, NODES, 7):
        child = found.order[place]
        parents = set(np.flatnonzero(found.dag[:, child]))
        rivals = [score(child, sorted(parents ^ {other})) for other in found.order[:place]]
        assert min(rivals, default=np.inf) > score(child, sorted(parents)) - 1e-3
