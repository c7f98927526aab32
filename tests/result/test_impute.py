"""Filling in, against the closed form: b = 2a + noise, so b given a is N(2a, 0.5²)."""

import numpy as np
import pandas as pd
import pytest

import causalvae as cv


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    a = rng.normal(size=1500)
    sign = np.where(a + rng.logistic(0, 0.3, 1500) > 0, "high", "low")
    return pd.DataFrame({"a": a, "b": 2 * a + rng.normal(0, 0.5, 1500), "sign": sign})


@pytest.fixture(scope="module")
def result(data):
    return cv.learn(data, mechanism="linear", missing={"b": -99})


def test_gaps_get_their_conditional_mean_and_spread(result):
    frame = pd.DataFrame({"note": list("xyz"), "b": [np.nan, -99, 0.25], "a": [1.5, -1.5, 0.1]}, index=[7, 7, 3])
    before = frame.copy()
    filled, spread = result.impute(frame, uncertainty=True)
    assert list(filled.b) == [pytest.approx(3, abs=0.3), pytest.approx(-3, abs=0.3), 0.25]
    assert list(spread.b) == [pytest.approx(0.5, abs=0.2), pytest.approx(0.5, abs=0.2), 0]
    assert list(filled.sign[:2]) == ["high", "low"]
    pd.testing.assert_frame_equal(filled[["note", "a"]], frame[["note", "a"]])
    pd.testing.assert_frame_equal(frame, before)


def test_the_command_fills_a_file_and_never_replaces_it(result, data, cli):
    result.save("r.json")
    data.head(50).assign(b=data.b.where(data.index >= 10)).to_csv("gaps.csv", index=False)
    done = cli("impute", "r.json", "gaps.csv", "-o", "filled.csv", "--uncertainty", "spread.csv")
    filled, spread = pd.read_csv("filled.csv"), pd.read_csv("spread.csv")
    assert "Filled 10 cells" in done.err
    assert np.abs(filled.b - 2 * filled.a)[:10].max() < 0.4
    assert np.allclose(filled.b[10:], data.b[10:50])
    assert list(spread.b > 0) == [True] * 10 + [False] * 40
    assert cli("impute", "r.json", "gaps.csv", "-o", "gaps.csv").status == 2


def test_the_command_joins_modalities_and_keeps_every_id(data, cli):
    table = data.head(300).rename_axis("patient").reset_index()
    table[["patient", "a"]][20:].to_csv("lab.csv", index=False)
    table[["patient", "b"]][:-20].to_csv("scan.csv", index=False)
    cli("learn", "lab.csv", "scan.csv", "--id", "patient", "--mechanism", "linear", "-o", "r.json")
    assert cli("impute", "r.json", "lab.csv", "scan.csv", "-o", "all.csv").status == 0
    filled = pd.read_csv("all.csv").sort_values("patient", ignore_index=True)
    assert list(filled.patient) == list(range(300))
    assert np.abs(filled.a - table.a)[:20].mean() < 0.4


def test_each_row_is_filled_for_its_own_domain(data, cli):
    data[["a", "b"]][:400].to_csv("home.csv", index=False)
    data[["a", "b"]].assign(b=data.b + 10)[400:800].to_csv("away.csv", index=False)
    cli("learn", "home.csv", "away.csv", "--mechanism", "linear", "-o", "r.json")
    result, row = cv.load("r.json"), pd.DataFrame({"a": [0.0]})
    assert result.impute(row, domain="home").b[0] == pytest.approx(0, abs=0.5)
    assert result.impute(row, domain="away").b[0] == pytest.approx(10, abs=0.5)
    with pytest.raises(cv.InputError, match="home, away"):
        result.impute(row)


def test_a_table_of_other_columns_is_refused(result):
    with pytest.raises(cv.InputError, match="none of the result's columns"):
        result.impute(pd.DataFrame({"other": [1.0]}))
