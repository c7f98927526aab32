"""The front door, mediators, several causes, each row's effect, drivers, and intervals in hard cases."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalvae as cv
from causalvae._io.view import view_of

ROWS = 450  # too few for boosted trees, which keeps these quick


def near(reported, truth):
    """Within about three standard errors."""
    interval = getattr(reported, "total_interval", None) or reported.interval
    return abs(reported.total - truth) < 0.9 * np.ptp(interval)


def test_the_front_door_follows_a_curved_mediator(fitted):
    rng = np.random.default_rng(0)
    keen, *noise = rng.normal(size=(3, 2 * ROWS))
    ad = 1 * (keen + noise[0] > 0)
    visit = ad + rng.normal(size=2 * ROWS)
    table = pd.DataFrame({"ad": ad, "visit": visit, "spend": visit + visit**2 / 2 + 2 * keen + noise[1]})
    effect = fitted(table, "keen>ad keen>spend ad>visit visit>spend", hidden="keen").effect("ad", "spend")
    assert effect.design == "front door" and near(effect, 1.5) and np.ptp(effect.total_interval) < 0.8
    assert effect.estimates["crude"].total > 3 and "robust" not in str(effect)


def test_direct_and_indirect_effects_match_the_product_of_slopes(fitted):
    z, *noise = np.random.default_rng(0).normal(size=(4, ROWS))
    x = z + noise[0]
    m = 2 * x + z + noise[1]
    table = pd.DataFrame({"z": z, "x": x, "m": m, "y": x + 0.5 * m + z + noise[2]})
    effect = fitted(table, "z>x z>m z>y x>m x>y m>y").effect("x", "y", through="m")
    ols = pytest.importorskip("statsmodels.formula.api").ols
    a, b = ols("m ~ x + z", table).fit(), ols("y ~ x + m + z", table).fit()
    sobel = np.hypot(a.params.x * b.bse.m, b.params.m * a.bse.x)
    assert effect.parts["direct"].total == pytest.approx(b.params.x, abs=0.4 * b.bse.x)
    assert effect.parts["indirect"].total == pytest.approx(a.params.x * b.params.m, abs=0.4 * sobel)
    assert np.ptp(effect.parts["indirect"].interval) == pytest.approx(2 * 1.645 * sobel, rel=0.15)
    assert {"direct", "indirect"} <= {line.split()[0] for line in str(effect).splitlines()}


@pytest.mark.parametrize("numeric", [False, True])
def test_two_causes_at_once(fitted, numeric):
    rng = np.random.default_rng(0)
    z, *noise = rng.normal(size=(3, ROWS))
    a, b = 1 * (rng.random((2, ROWS)) < expit(z))
    b = z + noise[0] - np.mean(z + noise[0]) if numeric else b
    table = pd.DataFrame({"z": z, "a": a, "b": b, "y": a + 2 * b + 1.5 * a * b + z + noise[1] / 2})
    effect = fitted(table, "z>a z>b z>y a>y b>y").effect("a", "y", also="b")
    assert near(effect, 4.5) and np.ptp(effect.total_interval) < 0.5
    assert all(
        near(effect.parts[name], size) for name, size in {"a alone": 1, "b alone": 2, "interaction": 1.5}.items()
    )


@pytest.mark.parametrize("numeric", [False, True])
@pytest.mark.parametrize("spread", [0, 1])
def test_each_rows_effect(fitted, numeric, spread):
    rng = np.random.default_rng(0)
    z, *noise = rng.normal(size=(3, ROWS))
    x, truth = z / 2 + noise[0] if numeric else 1 * (z / 2 + noise[0] > 0), 1 + spread * z
    table = pd.DataFrame({"z": z, "x": x, "y": truth * x + z + noise[1] / 2})
    effect = fitted(table, "z>x z>y x>y").effect("x", "y", per_row=True)
    assert np.sqrt(np.mean((effect.row_effects - truth) ** 2)) < 0.2
    assert ("no real differences" in effect.checks["per row"]) == (not spread) and "row_effects" not in effect.to_dict()
    if not numeric:  # the best half gains half of the mean, and spread × the normal density at 0
        assert effect.series["gain"]["gain"][10] == pytest.approx(0.5 + 0.4 * spread, abs=0.12)


def test_drivers_are_ranked_and_kept_apart_from_effects_and_correlates(fitted, cli, tmp_path):
    z, small, *noise = np.random.default_rng(0).normal(size=(7, ROWS))
    y = 2 * z - 0.5 * small + noise[0]
    table = pd.DataFrame({"<z>": z, "small": 10 * small, "y": y, "echo": y + noise[1], "twin": z + noise[2]})
    table = table.assign(idle=noise[3], other=noise[3] + noise[4])
    table.to_csv("rows.csv", index=False)
    edges = [("<z>", "y"), ("small", "y"), ("y", "echo"), ("<z>", "twin"), ("idle", "other")]
    cv.fit("rows.csv", edges, mechanism="linear").save("r.json")
    answer = json.loads(cli("drivers", "r.json", "y", "--json", "-o", "d.csv", "-o", "d.html").out)
    assert (answer["effects"], answer["correlates"]) == (["echo"], ["twin"])
    saved = pd.read_csv("d.csv")
    truths = (saved["to"] - saved["from"]) * [2, -0.05]
    assert list(saved["column"]) == ["<z>", "small"] and (abs(saved.total - truths) < saved.high - saved.low).all()
    assert "<z>" not in (tmp_path / "d.html").read_text() and "&lt;z&gt;" in (tmp_path / "d.html").read_text()


@pytest.mark.parametrize(("seed", "slope"), [(0, 0.4), (1, 0.28), (2, 0.28), (3, 0.28)])
def test_a_driver_needs_no_edge(fitted, seed, slope):
    x, z, idle, noise = np.random.default_rng(seed).normal(size=(4, ROWS))
    table = pd.DataFrame({"x": x, "z": z, "idle": idle, "y": z + slope * x + noise})
    record = replace(fitted(table, "z>y idle>x")._record, verdict=None)
    assert list(cv.Result(view_of(record), table).drivers("y").table["column"]) == ["z", "x"]


@pytest.mark.parametrize("seed", range(3))
def test_a_contrast_of_a_number_also_gives_what_a_line_would(fitted, seed):
    z, *noise = np.random.default_rng(seed).normal(size=(3, ROWS))
    table = pd.DataFrame({"z": z, "x": z + noise[0], "y": 0.5 * (z + noise[0]) + z + noise[1]})
    result = fitted(table, "z>x z>y x>y")
    slope, effect = result.effect("x", "y"), result.effect("x", "y", from_=0.5, to=-0.5)
    line = effect.estimates["line"]
    assert [line.total, *line.interval] == pytest.approx([-slope.total, *np.negative(slope.total_interval[::-1])])
    assert np.ptp(line.interval) < np.ptp(effect.total_interval) / 2
    assert "if a line" in str(effect) and "line" not in slope.estimates


@pytest.mark.parametrize("seed", range(2))
def test_a_driver_has_the_answer_that_effect_gives(seed):
    rng = np.random.default_rng(seed)
    z, *noise = rng.normal(size=(3, ROWS))
    x = z + noise[0]
    table = pd.DataFrame({"z": np.where(rng.random(ROWS) < 0.1, np.nan, z), "x": x, "y": x + z + noise[1]})
    result = cv.learn(table, mechanism="linear", hidden="off", after="y")
    drivers = result.drivers("y").table
    assert set(drivers["column"]) == {"x", "z"}
    for driver in drivers.to_dict("records"):
        effect = result.effect(driver["column"], "y", from_=driver["from"], to=driver["to"])
        assert [driver[key] for key in ("total", "low", "high")] == pytest.approx(
            [effect.total, *effect.total_interval]
        )


def covered(fitted, draw, edges, truth, draws=12, **options):
    tables = [draw(np.random.default_rng(seed)) for seed in range(draws)]
    result = fitted(tables[0], edges)
    intervals = [result.effect("x", "y", data=table, **options).total_interval for table in tables]
    return sum(low <= truth <= high for low, high in intervals)


def test_an_instrument_of_random_labels_rules_out_nothing(fitted):
    def draw(rng):
        hidden, *noise = rng.normal(size=(3, 300))
        labels = rng.choice(list("abcdefghijkl"), 300)
        return pd.DataFrame({"x": hidden + noise[0], "y": 3 * hidden + noise[0] + noise[1], "z": labels})

    assert covered(fitted, draw, "x>y", 1, draws=4, instrument="z") == 4


def test_one_extreme_weight_widens_the_interval(fitted):
    def draw(rng):
        x, weights = np.arange(200) % 2, np.r_[1e5, np.ones(199)]
        return pd.DataFrame({"x": x, "y": 1.4 * x + rng.normal(size=200), "w": weights})

    assert covered(fitted, draw, "x>y", 1.4, weights="w") >= 10


def test_the_first_step_of_a_concave_dose(fitted):
    def draw(rng):
        dose = np.maximum(rng.normal(3, 8, 1000), 0).round()
        return pd.DataFrame({"x": dose, "y": 4 * np.sqrt(dose) + rng.normal(size=1000)})

    assert covered(fitted, draw, "x>y", 4, from_=0, to=1) >= 9


@pytest.mark.parametrize("subjects", [False, True])
def test_the_robustness_value_with_nothing_to_adjust_for(fitted, subjects):
    rng, who = np.random.default_rng(0), np.arange(400) // 10
    level = 3 * subjects * rng.normal(size=40)[who]
    table = pd.DataFrame({"who": who, "x": level + rng.normal(size=400)})
    table["y"] = 2 * table.x + level + rng.normal(size=400)
    effect = fitted(table, "x>y", **{"subject": "who"} if subjects else {}).effect("x", "y")
    line = pytest.importorskip("statsmodels.formula.api").ols("y ~ x + C(who)" if subjects else "y ~ x", table).fit()
    f = line.tvalues.x / line.df_resid**0.5
    assert effect.sensitivity.robustness_value == pytest.approx(((f**4 + 4 * f**2) ** 0.5 - f**2) / 2, abs=0.01)


def test_an_effect_from_a_dict_saves_and_an_endless_interval_is_valid_json(fitted, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("xyz"))
    effect = fitted(table, "x>y").effect("x", "y", data=table, instrument="z", level=0.99)
    again = cv.Effect.from_dict(json.loads(json.dumps(effect.to_dict(), allow_nan=False)))
    assert again == effect and again.total_interval == (-np.inf, np.inf)
    again.save(tmp_path / "effect.html")
    assert "99%" in (tmp_path / "effect.html").read_text()


def test_the_opening_sentence_gives_the_size_the_baseline_and_the_interval(fitted):
    table = pd.DataFrame({"drug": np.repeat([0, 1], 100), "ill": np.arange(200) % 100 < np.repeat([50, 20], 100)})
    assert fitted(table, "drug>ill").effect("drug", "ill", level=0.95).sentence == (
        "Setting drug to 1 instead of 0 lowers the chance that ill is True by 30 percentage points "
        "(95% interval 17.2 to 42.8), from 50%."
    )


def test_an_effect_saved_with_format_2_opens_whole(tmp_path):
    saved = json.loads((Path(__file__).parent / "effect-format-2.json").read_text())
    effect = cv.Effect.from_dict(saved)
    assert json.loads(json.dumps(effect.to_dict())).items() >= saved.items()
    effect.save(tmp_path / "effect.html")
    assert (
        f"{saved['total']['1']:+.4g}" in str(effect) and saved["methods"][:40] in (tmp_path / "effect.html").read_text()
    )
