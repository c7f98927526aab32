"""Trends, seasons and walks that would link unrelated columns, or give an effect a narrow interval that misses."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import causalvae as cv
from causalvae._data.time.unroll import unroll
from causalvae._graph.knowledge import Statements

QUICK = {"mechanism": "linear", "hidden": "off"}


def series(cells, time="year"):
    return pd.DataFrame(cells, columns=list("abc")[: cells.shape[1]]).assign(**{time: 1 + np.arange(len(cells))})


def panel(cells):
    frame = pd.DataFrame(cells.reshape(-1, cells.shape[2]), columns=list("abc"))
    return frame.assign(year=frame.index // cells.shape[1], id=frame.index % cells.shape[1])


def sure_links(result):
    edges = result.edges.query("source != target and p_link > 0.8")
    return {"".join(sorted(pair)) for pair in zip(edges.source, edges.target, strict=True)}


@pytest.mark.parametrize("seed", range(2))
def test_subjects_that_grow_faster_in_everything_link_nothing(seed):
    """Within subjects and years alone, the slope is about 1.2."""
    rng = np.random.default_rng(seed)
    cells = rng.normal(size=(10, 60, 3)) + 0.6 * np.arange(10)[:, None, None] * rng.normal(size=(60, 1))
    cells[..., 1] += 0.5 * cells[..., 0]
    result = cv.learn(panel(cells), **QUICK)
    assert sure_links(result) == {"ab"}
    assert result.effect("a", "b", horizon=0).total == pytest.approx(0.5, abs=0.15)
    assert result.effect("a", "b", data=panel(cells)).total == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("memory", [[1, -0.6], [1, -1], [1, 0, 0, -0.9]])
def test_memory_walks_and_short_cycles_are_no_trends_of_a_subject(memory, seed, load):
    cells = lfilter([1], memory, np.random.default_rng(seed).normal(size=(30, 200, 3)), axis=0)[-6:]
    assert not unroll(load(panel(cells), time="year", subject="id"), Statements(), None)[0].timeline.drifting


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_approach_to_a_subjects_level_is_left_to_the_lags(seed, load):
    rng = np.random.default_rng(seed)
    cells = lfilter([1], [1, -0.9], rng.normal(size=(8, 200, 3)) + 3 * rng.normal(size=(200, 3)), axis=0)
    assert not unroll(load(panel(cells), time="year", subject="id"), Statements(), None)[0].timeline.drifting


@pytest.mark.parametrize("seed", range(3))
def test_a_count_of_months_has_seasons(seed):
    rng = np.random.default_rng(seed)
    cells = rng.normal(size=(120, 3)) + 2 * np.sin(np.arange(120)[:, None] * np.pi / 6 + rng.random(3))
    assert not sure_links(cv.learn(series(cells, "month"), **QUICK))


@pytest.mark.parametrize("seed", range(3))
def test_fifteen_years_of_growth_are_a_series_with_a_trend(seed):
    rng = np.random.default_rng(seed)
    result = cv.learn(series(rng.normal(size=(15, 3)) + np.arange(15)[:, None] * rng.uniform(0.5, 1, 3)), **QUICK)
    assert not sure_links(result)


def test_columns_that_rise_every_year_are_no_counters(load):
    assert load(series(np.exp(np.arange(60)[:, None] * [0.04, 0.07]) + np.eye(60, 2) / 100)).timeline.time == ("year",)


@pytest.mark.parametrize("seed", range(3))
def test_firms_that_come_and_go_are_a_panel(seed, load):
    rng = np.random.default_rng(seed)
    frame = panel(lfilter([1], [1, -0.5], rng.normal(size=(30, 40, 3)), axis=0) + rng.normal(size=(40, 3)))
    frame = frame[(frame.year - frame.id % 15).between(0, 8 + frame.id % 7)].rename(columns={"id": "firm"})
    assert load(frame).timeline.keys == ("year", "firm")


@pytest.mark.parametrize("seed", range(3))
def test_walks_without_a_time_have_no_sure_links(seed):
    walks = np.random.default_rng(seed).normal(size=(100, 3)).cumsum(axis=0)
    result = cv.learn(series(walks).drop(columns="year"), **QUICK)
    assert len(result.edges) and not sure_links(result)


@pytest.mark.parametrize("seed", range(3))
def test_a_walk_whose_level_another_column_follows_is_not_differenced(seed, load):
    """The follower's own noise is so large that it does not pass for a walk."""
    rng = np.random.default_rng(seed)
    walks = rng.normal(size=(400, 2)).cumsum(axis=0)
    follower = 0.5 * walks[:, 0] + 5 * rng.normal(size=400)
    with_it, without = (
        unroll(load(series(cells), time="year"), Statements(), None)[0].timeline.walks
        for cells in (np.column_stack([walks, follower]), walks)
    )
    assert 0 in without and set(with_it) == set(without) - {0}


@pytest.mark.parametrize("seed", range(3))
def test_an_effect_against_the_way_a_link_is_written_has_the_error_of_its_own_regression(seed):
    """At this slope, the reverse slope hardly depends on it, so the noises' sizes make all of the error."""
    cells = np.random.default_rng(seed).normal(size=(200, 2))
    cells[:, 0] += cells[:, 1]
    effects = cv.learn(series(cells), time="year", lags=0, **QUICK).effect
    for cause, outcome, error in (("a", "b", 0.5), ("b", "a", 1)):
        low, high = effects(cause, outcome).total_interval
        assert high - low > 0.7 * 2 * 1.645 * error / 200**0.5
