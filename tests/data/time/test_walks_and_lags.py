import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from statsmodels.tsa.stattools import adfuller

from causalvae._data.time.timeline import History
from causalvae._data.time.unroll import unroll
from causalvae._data.time.walks import dickey_fuller, find_walks
from causalvae._graph.knowledge import Statements


def series(memory, rows, count, seed=0):
    noise = np.random.default_rng(seed).normal(size=(rows, count))
    return pd.DataFrame(lfilter([1], [1, -memory], noise, axis=0)).add_prefix("x")


@pytest.fixture
def unrolled(load):
    return lambda frame: unroll(load(frame.assign(t=range(len(frame))), time="t"), Statements(), None)[0]


@pytest.mark.filterwarnings("ignore:adfuller currently returns")
@pytest.mark.parametrize(("regression", "degree"), [("c", 0), ("ct", 1), ("ctt", 2)])
def test_the_statistic_is_that_of_statsmodels(regression, degree):
    cells, steps = lfilter([1], [1, -0.6], series(1, 300, 1).x0), np.arange(300)
    found = dickey_fuller(cells, np.vander(steps, degree + 1)[:, :-1] / 1.0, History(None, steps), 0 * steps)
    lags = adfuller(cells, 3, regression, "BIC")[2]
    assert lags and found.statistic == pytest.approx(adfuller(cells[3 - lags :], lags, regression, None)[0])


@pytest.mark.parametrize(("memory", "rows", "low", "high"), [(1, 40, 0.88, 1), (1, 100, 0.88, 1), (0.5, 100, 0, 0.02)])
def test_the_share_of_series_that_are_taken_for_walks(memory, rows, low, high, load):
    tables = [load(series(memory, rows, 10, seed).assign(t=range(rows)), time="t") for seed in range(10)]
    walks = sum(len(find_walks(table, list(range(10)), History(None, table.step_of_row))) for table in tables)
    assert low <= walks / 100 <= high


def test_noise_around_a_bent_trend_is_no_walk(unrolled):
    assert not unrolled(series(0.3, 200, 5).add(8 * np.sin(np.arange(200) / 35), axis=0)).timeline.walks


@pytest.mark.parametrize(("lag", "memory"), [(21, 0), (45, 0.7), (90, 0.3)])
def test_a_far_lag_is_offered_and_no_other(lag, memory, unrolled):
    frame = series(memory, 1000, 4)
    frame["x1"] += 0.5 * frame.x0.shift(lag).fillna(0)
    far = {column.name for column in unrolled(frame).columns if column.lag > 12}
    assert f"x0@{lag}" in far and far <= {f"x0@{lag}", f"x0@{lag + 1}"}


def test_a_cycle_that_two_columns_follow_is_no_far_lag(unrolled):
    rng = np.random.default_rng(0)
    frame = series(0.3, 1500, 3) + rng.normal(size=(30, 3))[np.arange(1500) % 30]
    assert max(column.lag for column in unrolled(frame).columns) <= 12


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shared", [0, 1])
def test_shocks_that_all_subjects_share_are_seen_and_buy_no_deep_lags(shared, seed, load):
    rng = np.random.default_rng(seed)
    shocks = rng.normal(size=(30, 40, 3)) + shared * rng.normal(size=(30, 1, 3))
    x = lfilter([1], [1, -0.4], shocks, axis=0)
    x[6:, :, 1] += 0.5 * x[:-6, :, 0]
    frame = pd.DataFrame(x[6:].reshape(-1, 3)).add_prefix("x")
    table = load(frame.assign(t=frame.index // 40, id=frame.index % 40), time="t", subject="id")
    wide = unroll(table, Statements(), None)[0]
    deep = {column.name for column in wide.columns if column.lag > 3}
    assert "x0@6" in deep and deep <= {"x0@6", "x0@7"}
    assert wide.timeline.shaken == (0, 1, 2) * shared
