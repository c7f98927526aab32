"""Series, panels and grouped rows, against systems whose graphs and effects are known in closed form."""

import json

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._queries.new_rows import model_table


def series(steps: int, seed: int = 0, subjects: int = 1) -> pd.DataFrame:
    """x = 0.5 x@1 − 0.2 y@1 + e, y = 0.6 y@1 + 0.8 x@1 + e, z = y + e, each with a level of the subject's own."""
    rng = np.random.default_rng(seed)
    x, y, z = rng.standard_normal((3, 50 + steps, subjects)) + (subjects > 1) * rng.standard_normal((3, 1, subjects))
    for t in range(1, len(x)):
        x[t] += 0.5 * x[t - 1] - 0.2 * y[t - 1]
        y[t] += 0.6 * y[t - 1] + 0.8 * x[t - 1]
    frame = pd.DataFrame({name: own[50:].T.ravel() for name, own in zip("xyz", (x, y, y + z), strict=True)})
    return frame.assign(t=frame.index % steps, **({"who": frame.index // steps} if subjects > 1 else {}))


TRUTH = {("x", "x", 1), ("y", "x", 1), ("y", "y", 1), ("x", "y", 1), ("y", "z", 0)}
HELD_X_ON_Y = 2 * (1 - 0.6 ** np.arange(6))


def edges(result: cv.Result) -> set[tuple[str, str, int]]:
    return set(result.edges[["source", "target", "lag"]].itertuples(index=False, name=None))


@pytest.fixture(scope="module")
def learned() -> cv.Result:
    return cv.learn(series(1500), time="t", bootstrap=4, jobs=1)


def test_lags_and_feedback_are_found_in_shuffled_rows_with_lost_steps(learned):
    assert edges(learned) == edges(cv.learn(series(1500).sample(frac=0.9, random_state=0), time="t")) == TRUTH
    assert "lag" in learned.edges and learned.edges["stability"].min() > 0.7
    assert not any("not independent" in note for note in learned.notes)
    assert "--time" in cv.learn(series(500).drop(columns="t")).notes[0]


def test_no_lag_reaches_across_a_lost_step(learned):
    frame = series(20).drop(index=9)
    table = model_table(learned._record, frame)
    past = table.values[:, [column.name for column in table.columns].index("x@1")]
    np.testing.assert_array_equal(past, frame.set_index("t")["x"].reindex(frame["t"] - 1))


def test_a_held_change_follows_the_closed_form(learned, tmp_path):
    learned.save(tmp_path / "r.json")
    effect = cv.load(tmp_path / "r.json").effect("x", "z", horizon=5)
    np.testing.assert_allclose(effect.course, HELD_X_ON_Y, rtol=0.1)
    assert effect.total_interval[0] < effect.total < effect.total_interval[1] < effect.total + 0.15
    assert learned.effect("x", "z").total == pytest.approx(2, rel=0.1)
    effect.save(tmp_path / "effect.svg")
    assert "steps since" in (tmp_path / "effect.svg").read_text()
    assert cv.load(tmp_path / "r.json").edges.equals(learned.edges)


def test_samples_and_fillings_respect_time(learned):
    frame, drawn = series(1500), learned.sample(600)
    assert drawn["y"].corr(drawn["x"].shift()) == pytest.approx(frame["y"].corr(frame["x"].shift()), abs=0.1)
    lost = frame.index % 10 == 5
    filled, spread = learned.impute(frame.assign(x=frame["x"].mask(lost))[::-1], uncertainty=True)
    # x enters its own equation, its next step's and y's, so its posterior precision is 1 + 0.5² + 0.8².
    assert (filled["x"] - frame["x"])[lost].std() == pytest.approx(1.89**-0.5, rel=0.15)
    assert spread["x"].sort_index()[lost].mean() == pytest.approx(1.89**-0.5, rel=0.1)


def test_exports_hold_the_lags(learned, tmp_path):
    for suffix in ("csv", "dot", "graphml", "json"):
        learned.save(path := tmp_path / f"graph.{suffix}")
        assert cv.evaluate(path, learned).shd_strict == 0
    learned.save(tmp_path / "report.html")
    assert 'id="unrolled"' in (tmp_path / "report.html").read_text()
    wrong = learned.edges.assign(lag=learned.edges["lag"].replace(1, 2))
    assert (cv.evaluate(wrong, learned).shd, cv.evaluate(wrong, learned).to_dict()["shd_without_lags"]) == (4, 0)
    fitted = cv.fit(series(1500), tmp_path / "graph.csv", time="t")
    assert edges(fitted) == TRUTH


def test_a_saved_result_does_not_grow_with_the_subjects(tmp_path):
    for subjects in (40, 400):
        cv.learn(series(5, subjects=subjects), time="t", subject="who").save(tmp_path / f"{subjects}.json")
    few, many = (len(str(json.loads((tmp_path / f"{n}.json").read_bytes())["timeline"])) for n in (40, 400))
    assert many < 1.5 * few


def test_knowledge_holds_at_every_lag_unless_it_names_one():
    frame = series(600).rename(columns={"z": "x@1"})  # a name that the model's own must not take
    found = edges(cv.learn(frame, time="t", forbid=["y->x", "x@2->*"], require="x@3->y"))
    assert ("x", "y", 3) in found and ("y", "x@1", 0) in found
    assert not any(edge[:2] == ("y", "x") or edge[::2] == ("x", 2) for edge in found)


def test_a_lag_beyond_the_limit_is_noticed():
    noise = np.random.default_rng(0).standard_normal((2, 407))
    frame = pd.DataFrame({"t": range(400), "a": noise[0, 7:], "b": noise[0, :-7] + noise[1, 7:]})
    assert edges(cv.learn(frame, time="t")) == {("a", "b", 7)}
    assert any("Try --lags 7" in note for note in cv.learn(frame, time="t", lags=2).notes)


def test_trends_seasons_and_walks_breed_no_edges():
    case = cv.simulate(nodes=6, edges_per_node=0, lags=1, seasonal=1, walks=0.5, rows=800)
    frame = case.data.assign(weekend=pd.to_datetime(case.data["date"]).dt.day_of_week > 4)
    result = cv.learn(frame, **case.options)
    assert {source for source, target, _ in edges(result) if source != target} <= {"weekend"}
    for words in (
        "a yearly cycle in",
        "no steady level",
        "These follow from the time alone, so they were given no causes: 'weekend'",
    ):
        assert any(words in note for note in result.notes)


def test_a_short_panel_has_unbiased_lags():
    """Least squares within these subjects gives y's own past about 0.45."""
    result = cv.learn(series(6, subjects=800), time="t", subject="who")
    assert edges(result) == TRUTH
    np.testing.assert_allclose(result.effect("x", "y", horizon=5).course, HELD_X_ON_Y, atol=0.15)
    twice = cv.learn(series(2, subjects=200), time="t", subject="who")
    assert set(twice.edges["lag"]) == {0} and any("three steps in a row" in note for note in twice.notes)
    assert result.sample(12)["who"].tolist() == [1] * 6 + [2] * 6


def test_what_lasts_is_judged_by_counting_subjects():
    rng, who = np.random.default_rng(0), np.arange(3000) // 50
    size, idle, level, other = rng.standard_normal((4, 60))
    effort = level[who] + rng.standard_normal(3000)
    mark = 0.5 * effort + (2 * size - level + other)[who] + rng.standard_normal(3000)
    frame = pd.DataFrame({"who": who, "size": size[who], "idle": idle[who], "effort": effort, "mark": mark})
    result = cv.learn(frame, subject="who", forbid="mark->*")
    assert set(zip(result.edges["source"], result.edges["target"], strict=True)) == {
        ("size", "mark"),
        ("effort", "mark"),
    }
    assert "lag" not in result.edges
    assert result.effect("effort", "mark").total == pytest.approx(0.5, abs=0.05)
    low, high = result.effect("size", "mark").total_interval
    assert high - low == pytest.approx(2 * 1.645 * (2 / 60) ** 0.5, rel=0.4)
    lost = frame.index % 25 == 0
    filled = result.impute(frame.assign(mark=frame["mark"].mask(lost)))
    assert (filled["mark"] - frame["mark"])[lost].std() == pytest.approx(1, abs=0.2)


def test_hidden_causes_categories_and_gaps_work_in_a_panel():
    case = cv.simulate(
        nodes=10, edges_per_node=0.5, lags=1, wide=1, categorical=0.1, missing=0.01, subjects=30, rows=2400
    )
    result = cv.learn(case.data, **case.options, mechanism="linear")
    assert cv.evaluate(result, case.truth).shd <= 3
    assert result.impute(case.data[:60]).notna().all().all() and len(result.sample(5)) == 5
    numbers = list(case.data.select_dtypes(float))
    assert np.isfinite(result.effect(*numbers[:2], horizon=2).total_interval).all()


def test_domains_may_be_regimes_or_run_side_by_side():
    sites = pd.concat([series(500, seed).assign(site=seed) for seed in (0, 1)])
    sites["z"] += 3 * sites["site"]
    for frame in (sites, sites.assign(t=range(1000))):
        result = cv.learn(frame, time="t", domain="site")
        assert edges(result) == TRUTH and set(result.shifts["node"]) == {"z"}
