"""Series that one slow hidden cause moves, each after a delay of its own, with a few true edges among them."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import causalvae as cv

TRUTH = {("x0", "x1"), ("x2", "x3"), ("x4", "x5")}


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    """For causes that act within a step, which these series do not have."""
    for budget in ("_WIDE_WORK", "_EXPLORING_WORK", "_READINGS_WORK"):
        monkeypatch.setattr(f"causalvae._discovery.latent.hidden.{budget}", 0.2e6)


def gauges(seed: int, steps: int = 2000, columns: int = 12) -> tuple[pd.DataFrame, np.ndarray]:
    """Also gives the cause."""
    rng = np.random.default_rng(seed)
    rain, cells = 0.3 * lfilter([1], [1, -0.95], rng.standard_normal(steps + 4)), rng.standard_normal((steps, columns))
    for column, lead in enumerate(rng.integers(0, 4, columns)):
        cells[:, column] += rng.uniform(0.6, 1.4) * rain[lead : lead + steps]
    for t in range(2, steps):
        cells[t] += 0.3 * cells[t - 1]
        cells[t, [1, 3, 5]] += 0.3 * cells[t - 2, [0, 2, 4]]
    return pd.DataFrame(cells).add_prefix("x").assign(t=range(steps)), rain[4:]


def suspects_one(result: cv.Result) -> bool:
    return any("slow and unseen" in note for note in result.notes)


def test_many_edges_that_stand_in_for_it_no_longer_look_sure():
    results = [cv.learn(gauges(seed)[0], time="t", mechanism="linear") for seed in range(3)]
    assert all(map(suspects_one, results))
    edges = pd.concat(result.edges.query("source != target") for result in results)
    is_true = np.array([pair in TRUTH for pair in zip(edges.source, edges.target, strict=True)])
    assert (edges.p_link[is_true] > 0.9).mean() > 0.75
    assert (edges.p_link[~is_true] <= 0.5).mean() > 1 / 3  # just under half, in most draws


def test_a_required_edge_stays_sure():
    result = cv.learn(gauges(0)[0], time="t", mechanism="linear", require="x7@1->x8")
    assert suspects_one(result)
    assert result.edges.query("source == 'x7' and target == 'x8' and lag == 1").p_link.item() == 1


@pytest.mark.parametrize("seed", range(2))
def test_none_is_suspected_once_it_is_measured(seed):
    frame, rain = gauges(seed)
    assert not suspects_one(cv.learn(frame.assign(rain=rain), time="t", mechanism="linear", lags=4))


def test_none_is_suspected_in_most_sparse_systems():
    cases = (cv.simulate(nodes=8, edges_per_node=2, lags=2, rows=1500, seed=seed) for seed in range(6))
    assert sum(suspects_one(cv.learn(case.data, mechanism="linear", **case.options)) for case in cases) <= 1


@pytest.mark.parametrize("seed", [1, 5])
def test_gaps_in_seasonal_series_are_taken_for_neither_a_slow_cause_nor_noisy_readings(seed):
    frame = cv.simulate(nodes=10, edges_per_node=1.5, lags=2, rows=2000, seasonal=0.7, seed=seed).data
    gaps = (np.random.default_rng(seed).random(frame.shape) < 0.08) & (frame.columns != "date")
    result = cv.learn(frame.mask(gaps), time="date", mechanism="linear")
    assert not any("slow and unseen" in note or "foretold" in note for note in result.notes)
