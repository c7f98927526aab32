"""Rows become noise and come back, inside the data's range and far outside it."""

import numpy as np
import pandas as pd
import pytest

import causalvae as cv


@pytest.fixture(scope="module")
def learned():
    rng = np.random.default_rng(0)
    load, noise, own = rng.lognormal(size=600), rng.normal(size=600), rng.normal(size=600)
    table = pd.DataFrame({"load": load, "wait": np.exp(0.6 * np.log(load) + 0.3 * noise)})
    table = table.assign(slow=1.0 * (np.log(table.wait) + own > 0), cost=np.maximum(table.wait - 1 + 0.2 * own, 0))
    return table.to_numpy(), cv.learn(table, require=["load->wait", "wait->cost"])._record.model


@pytest.mark.parametrize("factor", [1, 100, -3])
def test_rows_come_back(learned, factor):
    values, model = learned
    values = values * [factor, factor, 1, factor]
    noise = model.to_noise(values)
    np.testing.assert_allclose(model.from_noise(noise), values, rtol=1e-6, atol=1e-9)
    assert np.abs(noise.detail).max() < 1e-4


def test_setting_a_cause_in_a_linear_model_moves_its_effect_by_the_slope():
    a, noise = np.random.default_rng(0).normal(size=(2, 500))
    table = pd.DataFrame({"a": a, "b": 2 * a + noise})
    model = cv.learn(table, require="a->b", mechanism="linear")._record.model
    moved = model.from_noise(model.to_noise(table.to_numpy()), do={0: 500.0})
    np.testing.assert_allclose(moved[:, 1], table.b + np.polyfit(a, table.b, 1)[0] * (500 - a), rtol=1e-5)
