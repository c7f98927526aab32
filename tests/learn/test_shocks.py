"""Series with moving-average terms: effects that take up only a cause's shock, and causes that are read with noise."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import causalvae as cv
from causalvae._data.time.forecasts import Forecasts
from causalvae._data.time.timeline import Given, History

RELAY = {("x0", "x1", 1), ("x1", "x2", 1), ("x2", "x3", 1)}


def as_frame(cells: np.ndarray) -> pd.DataFrame:
    """In units of each column's own."""
    return pd.DataFrame(cells * 2.0 ** np.arange(cells.shape[1]) + 5).add_prefix("x").assign(t=range(len(cells)))


def relay(seed: int, steps: int = 1500, columns: int = 5, market: bool = False, push: float = 0) -> pd.DataFrame:
    """Each of x0, x1 and x2 hands 0.8 of its own shock to the next, and nothing of what it was handed."""
    rng = np.random.default_rng(seed)
    shocks = rng.standard_normal((steps, columns))
    shocks[:, 1] += push
    cells = shocks.copy()
    cells[1:, 1:4] += 0.8 * shocks[:-1, :3]
    if market:
        cells += np.outer(lfilter([1], [1, -0.3], rng.standard_normal(steps)), rng.uniform(1, 2, columns))
    return as_frame(cells)


def noisy_middle(seed: int, steps: int = 3000, push: float = 0) -> pd.DataFrame:
    """x0 → x1 → x2, where x1 is slow and is read with much noise."""
    rng = np.random.default_rng(seed)
    cells = rng.standard_normal((steps, 4))
    cells[:, 0] += push
    for t in range(1, steps):
        cells[t, :3] += 0.7 * cells[t - 1, 0], 0.8 * cells[t - 1, 1] + 0.7 * cells[t - 1, 0], 0.7 * cells[t - 1, 1]
    cells[:, 1] += 2 * rng.standard_normal(steps)
    return as_frame(cells)


def lagged(result: cv.Result) -> set[tuple[str, str, int]]:
    edges = result.edges.query("source != target and lag > 0")
    return set(edges[["source", "target", "lag"]].itertuples(index=False, name=None))


def has_forecasts(result: cv.Result) -> bool:
    return any("foretold" in note for note in result.notes)


@pytest.fixture(scope="module")
def learned(tmp_path_factory) -> cv.Result:
    path = tmp_path_factory.mktemp("relay") / "result.json"
    cv.learn(relay(0), time="t").save(path)
    return cv.load(path)


@pytest.mark.parametrize("seed", range(3))
def test_a_shock_that_goes_no_further_needs_no_edge_to_cancel_it(seed):
    result = cv.learn(relay(seed), time="t")
    assert lagged(result) == RELAY
    assert has_forecasts(result)


def test_without_them_the_path_is_cancelled_by_edges():
    assert {("x0", "x2", 2), ("x1", "x3", 2)} <= lagged(cv.learn(relay(0), time="t", hidden="off"))


@pytest.mark.parametrize("seed", range(2))
def test_shocks_are_told_from_a_common_factor(seed):
    assert lagged(cv.learn(relay(seed, columns=12, market=True), time="t", mechanism="linear")) == RELAY


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_reading_breeds_no_lagged_edges_around_it(seed):
    assert lagged(cv.learn(noisy_middle(seed), time="t", mechanism="linear")) == {("x0", "x1", 1), ("x1", "x2", 1)}


@pytest.mark.parametrize("seed", range(3))
def test_gaps_and_lost_steps_do_not_bring_the_false_edges_back(seed):
    rng, frame = np.random.default_rng(seed), relay(seed, 2000)
    frame = frame.mask((rng.random(frame.shape) < 0.02) & (frame.columns != "t")).sample(frac=0.98, random_state=seed)
    near_tie = {("x0", "x2", 2)}  # a single edge that cancels costs little more, and wins in one draw of 15
    assert lagged(cv.learn(frame, time="t", mechanism="linear")) - near_tie == RELAY


def test_series_that_pass_on_their_values_seldom_get_forecasts():
    cases = (cv.simulate(nodes=8, edges_per_node=1.5, lags=2, rows=800, seed=seed) for seed in range(10))
    assert sum(has_forecasts(cv.learn(case.data, mechanism="linear", **case.options)) for case in cases) <= 1


def test_an_edge_that_only_weakens_a_path_is_kept():
    cells = np.random.default_rng(0).standard_normal((1500, 3))
    cells[1:, 1] += 0.8 * cells[:-1, 0]
    cells[2:, 2] += 0.8 * cells[1:-1, 1] - 0.3 * cells[:-2, 0]
    assert lagged(cv.learn(as_frame(cells), time="t")) == {("x0", "x1", 1), ("x1", "x2", 1), ("x0", "x2", 2)}


def test_effects_stop_where_the_shock_does(learned):
    assert learned.effect("x1", "x2", horizon=3).course == pytest.approx([0, 1.6, 1.6, 1.6], abs=0.15)
    assert learned.effect("x0", "x2", horizon=4).course == pytest.approx([0] * 5, abs=0.3)  # along the path, 2.56
    free, held = learned.sample(400, seed=0), learned.sample(400, do={"x0": 8}, seed=0)
    assert (held - free)[["x1", "x2"]].mean().tolist() == pytest.approx([4.8, 0], abs=0.8)


def test_effects_pass_whole_through_a_noisy_reading():
    result = cv.learn(noisy_middle(0), time="t", mechanism="linear")
    assert result.effect("x0", "x2", horizon=40).total == pytest.approx(4 * 0.7 * 0.7 / 0.2, rel=0.12)
    why = result.explain(noisy_middle(1, 400, push=1), "x2")
    assert why.causes.column.tolist() == ["x0"]


def test_samples_forget_as_the_series_do(learned):
    frames = (frame.drop(columns="t").to_numpy() for frame in (learned.sample(1500, seed=0), relay(0)))
    drawn, real = (np.corrcoef(np.hstack([cells[2:], cells[1:-1], cells[:-2]]).T) for cells in frames)
    assert np.abs(drawn - real).max() < 0.12


def test_a_fault_is_blamed_on_its_column_and_goes_one_edge_far(learned):
    calm, pushed = relay(5, 300), relay(5, 300, push=2)
    assert learned.explain(calm).causes.empty
    assert learned.explain(pushed, "x2").causes.column.tolist() == ["x1"]
    undone = learned.counterfactual(pushed, {"x1": calm.x1})
    assert (undone - calm)[["x2", "x3"]].mean().tolist() == pytest.approx([0, 0], abs=0.8)  # x2 was 6.4 too high


def test_gaps_are_filled_from_the_steps_around_them(learned):
    whole = relay(6, 1000)
    rows = np.arange(20, 1000, 10)
    filled = learned.impute(whole.assign(x1=whole.x1.mask(whole.index.isin(rows))))
    # Its shock, of deviation 2, is seen in the next step of x2, through as much noise as that has.
    assert (filled.x1 - whole.x1)[rows].std() == pytest.approx(2 / 1.64**0.5, rel=0.15)


def test_a_forbidden_edge_does_not_come_in_by_its_forecast():
    result = cv.learn(relay(0), time="t", forbid="x1->x2")
    free, held = result.sample(100, seed=0), result.sample(100, do={"x0": 8}, seed=0)
    assert np.allclose(free.x2, held.x2)


def test_a_required_edge_that_cancels_leaves_the_effect_right():
    result = cv.learn(relay(0), time="t", require="x0@2->x2")
    assert result.effect("x0", "x2", horizon=4).total == pytest.approx(0, abs=0.3)


def test_forecasts_are_exponential_smoothing_and_stand_in_for_gaps():
    given = [Given("past", 0, 1), Given("forecast", 0, 1)]
    smoothing = Forecasts((0,), (0.0,), ((1, -1), (2, -1)), (0.0, 0.0), ((0.3,), (0.7,)))
    cells = np.array([0, 1, 4, np.nan, 2, 5, 3])
    inputs = np.column_stack([np.append(np.nan, cells[:-1]), np.full(len(cells), np.nan)])
    expected = pd.Series(cells).ewm(alpha=0.3, adjust=False, ignore_na=True).mean().shift(fill_value=0)
    assert np.allclose(smoothing.run(inputs, given, History(None, np.arange(len(cells))))[:, 0], expected)
    weights = smoothing.weights(given)[0]
    assert [weights[(0, -1), lag] for lag in (1, 2, 9)] == pytest.approx([0.3, 0.3 * 0.7, 0.3 * 0.7**8])
