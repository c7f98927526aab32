"""The order search against scoring every parent set under every order of five nodes."""

from itertools import permutations, product

import numpy as np
import pytest

from causalvae._discovery.search import search as search_module
from causalvae._discovery.search.search import search
from causalvae._discovery.search.state import Problem
from causalvae._graph.dags import is_dag
from causalvae._monitor import Monitor

NODES, ROWS, KICKS = 5, 400, 150


def problem_for(seed, own=(1,) * NODES, extra=0, knowledge=False):
    """Each node has `own` features, and `extra` curved ones that an edge may also use."""
    rng, own, blocks = np.random.default_rng(seed), np.array(own), []
    for count in own:
        value = rng.normal(size=(count, ROWS))
        for block in blocks:
            if rng.random() < 0.55:
                value += rng.choice([-1, 1], (count, len(block))) * rng.uniform(0.3, 1, len(block)) @ block
        value /= value.std(axis=1, keepdims=True)
        blocks.append(np.vstack([value, *(np.cos((k + 1) * value[0]) for k in range(extra))]))
    sizes = own + extra
    allowed, required = ~np.eye(NODES, dtype=bool), np.zeros((NODES, NODES), bool)
    if knowledge:
        place = rng.permutation(NODES)
        required = (place[:, None] > place) & (rng.random((NODES, NODES)) < 0.2)
        allowed = required | (allowed & (rng.random((NODES, NODES)) < 0.7))
    return Problem(
        gram=np.corrcoef(np.vstack(blocks)),
        first=np.cumsum(sizes) - sizes,
        own=own,
        width=(allowed * sizes).astype(np.int16),
        required=required,
        edge_cost=np.full((NODES, NODES), 1.5 * np.log(ROWS)),
        feature_cost=0.5 * np.log(ROWS) * np.outer(own, np.ones(NODES)),
        rows=float(ROWS),
    )


def family_score(problem, child, sizes):
    """From the determinant of the child's residual covariance."""
    inputs = [problem.first[parent] + k for parent, size in enumerate(sizes) for k in range(size)]
    both = [*inputs, *range(problem.first[child], problem.first[child] + problem.own[child])]
    with_child, without = (np.linalg.slogdet(problem.gram[np.ix_(part, part)])[1] for part in (both, inputs))
    costs = problem.edge_cost[child] @ np.sign(sizes) + problem.feature_cost[child] @ sizes
    return ROWS * (with_child - without) + costs


def best_score(problem):
    families = []
    for child in range(NODES):
        choices = [
            [0] * (not problem.required[child, parent]) + [*range(problem.own[parent], width + 1)]
            for parent, width in enumerate(problem.width[child].tolist())
        ]
        scored = [(family_score(problem, child, sizes), {*np.flatnonzero(sizes)}) for sizes in product(*choices)]
        families.append(sorted(scored, key=lambda family: family[0]))
    return min(
        sum(
            next((score for score, parents in families[child] if parents <= set(order[:at])), np.inf)
            for at, child in enumerate(order)
        )
        for order in permutations(range(NODES))
    )


def check_valid(problem, found):
    assert is_dag(found.dag)
    assert (problem.width >= found.sizes.T).all()
    assert (problem.own <= found.sizes.T)[found.dag.T | problem.required].all()
    assert found.score == pytest.approx(sum(family_score(problem, c, found.sizes[:, c]) for c in range(NODES)))


@pytest.mark.parametrize(
    "options",
    [{}, {"knowledge": True}, {"own": (2, 1, 3, 1, 2)}, {"extra": 2}, {"own": (1, 2, 1, 1, 2), "knowledge": True}],
    ids=["plain", "knowledge", "wide nodes", "curves", "wide nodes and knowledge"],
)
def test_the_search_finds_the_best_graph(options):
    for seed in range(12):
        problem = problem_for(seed, **options)
        found = search(problem, 5000, seed, Monitor())
        check_valid(problem, found)
        assert found.score == pytest.approx(best_score(problem), abs=1e-3), seed


def test_the_search_ends_once_its_kicks_gain_nothing():
    problem, monitor = problem_for(0), Monitor(60)
    assert search(problem, 10**12, 0, monitor).score == pytest.approx(best_score(problem), abs=1e-3)
    assert monitor.stopped_by is None


@pytest.mark.parametrize("knowledge", [False, True])
def test_a_memo_that_keeps_filling_still_leads_to_the_best_graph(knowledge, monkeypatch):
    memos, empty_memo = [], search_module.empty_memo
    monkeypatch.setattr(search_module, "empty_memo", lambda *arguments: memos.append(0) or empty_memo(*arguments))
    for seed in range(10):
        problem = problem_for(seed, knowledge=knowledge)
        found = search(problem, KICKS, seed, Monitor(), capacity=24 if knowledge else 40)
        check_valid(problem, found)
        assert found.score == pytest.approx(best_score(problem), abs=1e-3), seed
    assert len(memos) > 30


def test_an_interrupted_search_returns_a_valid_graph_that_a_second_search_finishes():
    stopped = Monitor()
    stopped.interrupt()
    for seed in range(5):
        problem = problem_for(seed, knowledge=True)
        early = search(problem, KICKS, seed, stopped)
        check_valid(problem, early)
        assert search(problem, KICKS, seed, Monitor(), early).score == pytest.approx(best_score(problem), abs=1e-3)
