"""Series that one hidden factor moves at once and one step later, with a few true edges among them."""

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._data.time.common_factors import Factors, wide_factors

TRUTH = {("x0", "x1", 1), ("x2", "x3", 1), ("x4", "x5", 1)}


def market(steps: int = 1200, columns: int = 12) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    factor, own = rng.standard_normal(steps), 0.7 * rng.standard_normal((steps, columns))
    for t in range(1, steps):
        factor[t] += 0.6 * factor[t - 1]
    own[1:, [1, 3, 5]] += 0.6 * own[:-1, [0, 2, 4]]
    cells = own + np.outer(factor, rng.uniform(0.8, 1.6, columns))
    cells[1:] += np.outer(factor[:-1], rng.uniform(-1, 1, columns))
    return pd.DataFrame(cells).add_prefix("x").assign(t=range(steps))


@pytest.fixture(scope="module")
def learned(tmp_path_factory) -> cv.Result:
    path = tmp_path_factory.mktemp("market") / "result.json"
    cv.learn(market(), time="t", mechanism="linear").save(path)
    return cv.load(path)


def test_the_past_of_a_factor_breeds_no_edges(learned):
    assert set(learned.edges[["source", "target", "lag"]].itertuples(index=False, name=None)) == TRUTH
    assert any("1 common factor" in note for note in learned.notes)


@pytest.mark.parametrize("seed", range(3))
def test_a_link_that_the_error_in_the_factors_past_could_make_is_doubtful(seed):
    rng = np.random.default_rng(seed)
    factor, cells = rng.standard_normal(1500), rng.standard_normal((1500, 12))
    cells[1:, 1] += 0.6 * cells[:-1, 0]
    cells += factor[:, None]
    cells[1:, [10, 11]] += 2 * factor[:-1, None]
    edges = cv.learn(pd.DataFrame(cells).add_prefix("x").assign(t=range(1500)), time="t", mechanism="linear").edges
    is_true = (edges.source == "x0") & (edges.target == "x1") & (edges.lag == 1)
    assert edges.support[is_true].item() == "clear" and edges.p_link[is_true].item() > 0.9
    assert set(edges.support[~is_true]) == {"doubtful"} and edges.p_link[~is_true].max() <= 0.5


def test_errors_are_what_the_scores_miss_of_the_factors():
    rng = np.random.default_rng(0)
    loadings, noise, true = rng.standard_normal((5, 2)), np.arange(1.0, 6), rng.standard_normal((20_000, 2))
    factors = Factors(tuple(range(5)), (0.0,) * 5, tuple(map(tuple, loadings)), tuple(noise))
    scores = factors.scores(true @ loadings.T + np.sqrt(noise) * rng.standard_normal((20_000, 5)))
    assert factors.errors == pytest.approx((scores - true).var(axis=0), rel=0.04)


def test_effects_leave_the_factor_alone(learned):
    assert learned.effect("x0", "x1", horizon=3).course == pytest.approx([0, 0.6, 0.6, 0.6], abs=0.07)
    assert learned.effect("x0", "x9", horizon=3).total == pytest.approx(0, abs=0.1)
    free, held = learned.sample(300, seed=0), learned.sample(300, do={"x0": 5}, seed=0)
    assert np.allclose(free["x9"], held["x9"])


def test_samples_keep_the_memory_of_the_factor(learned):
    frames = (frame.drop(columns="t").to_numpy() for frame in (learned.sample(600, seed=0), market()))
    drawn, real = (np.corrcoef(cells[1:].T, cells[:-1].T)[:12, 12:] for cells in frames)
    assert np.abs(drawn - real).mean() < 0.1 < 0.2 < np.abs(real).mean()


def test_scores_are_conditional_means_given_the_cells_that_are_seen():
    loadings, noise = np.random.default_rng(0).standard_normal((5, 2)), np.arange(1.0, 6)
    factors = Factors(tuple(range(5)), (1.0,) * 5, tuple(map(tuple, loadings)), tuple(noise))
    rows, seen = np.array([[2, np.nan, 0, 3, np.nan], [np.nan] * 5]), [0, 2, 3]
    covariance = (loadings @ loadings.T + np.diag(noise))[np.ix_(seen, seen)]
    assert np.allclose(factors.scores(rows)[0], loadings[seen].T @ np.linalg.solve(covariance, rows[0, seen] - 1))
    assert np.isnan(factors.scores(rows)[1]).all()


@pytest.mark.parametrize(("count", "reach", "expected"), [(0, 20, 0), (1, 5, 0), (1, 20, 1), (3, 20, 3)])
def test_only_wide_factors_are_counted(count, reach, expected):
    rng = np.random.default_rng(0)
    loadings = (1 + rng.standard_normal((count, 20)) / 2) * (np.arange(20) < reach)
    cells = rng.standard_normal((1000, count)) @ loadings + 0.7 * rng.standard_normal((1000, 20))
    found = wide_factors(cells, 1000, range(20), np.zeros(20))
    assert (found.count if found else 0) == expected


def test_a_measured_cause_of_all_keeps_its_own_past():
    cells = np.random.default_rng(1).standard_normal((800, 10))
    for t in range(1, len(cells)):
        cells[t, 0] += 0.7 * cells[t - 1, 0]
    cells[:, 1:] += cells[:, :1]
    result = cv.learn(pd.DataFrame(cells).add_prefix("x").assign(t=range(800)), time="t", mechanism="linear")
    found = set(result.edges[["source", "target", "lag"]].itertuples(index=False, name=None))
    assert found == {("x0", "x0", 1), *(("x0", f"x{at}", 0) for at in range(1, 10))}
    assert not any("common factor" in note for note in result.notes)
