"""Each design, from a table to an effect: when it is used, when it is not, and that it finds the truth."""

import json

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.survfunc import SurvfuncRight

import causalvae as cv

NEVER = np.inf
PANEL = {"time": "year", "subject": "region"}


def panel(starts, seed=0, years=12, noise=0.2):
    """The effect is 1 in the first year and grows by 1 a year, which sets a two-way regression far off."""
    rng = np.random.default_rng(seed)
    region, year = np.indices((len(starts), years)).reshape(2, -1)
    effect = np.maximum(year - np.array(starts)[region] + 1, 0)
    jobs = rng.normal(0, 3, len(starts))[region] + rng.normal(size=years)[year] + effect
    jobs += rng.normal(0, noise, len(jobs))
    data = pd.DataFrame(
        {"region": [f"r{at}" for at in region], "year": 2000 + year, "law": 1 * (effect > 0), "jobs": jobs}
    )
    return data, effect[effect > 0].mean()


def near(effect, truth, width):
    """Within four standard errors or so, with an interval that is neither empty nor idle."""
    low, high = effect.total_interval
    return 0 < high - low < width and abs(effect.total - truth) < 1.25 * (high - low)


@pytest.fixture(scope="module")
def regions():
    return cv.learn(panel([4, 8, NEVER] * 10)[0], **PANEL)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("starts", "design", "width"),
    [
        ([4, 8, NEVER] * 10, "difference in differences", 0.3),
        ([9, *[NEVER] * 15], "synthetic control", 1),
        ([7, 9, *[NEVER] * 15], "synthetic control", 1),
        ([9, NEVER], "interrupted series", 4),
    ],
)
def test_the_number_of_units_picks_the_design(regions, starts, design, width, seed):
    data, truth = panel(starts, seed)
    effect = regions.effect("law", "jobs", data=data)
    assert effect.design == design and near(effect, truth, width)


@pytest.mark.parametrize(
    ("starts", "noise", "message"),
    [([4, NEVER], 1, "from chance"), ([4] * 12, 1, "everywhere at once"), ([4, NEVER] * 6, 0, "no noise")],
)
def test_a_panel_that_cannot_tell_is_refused(regions, starts, noise, message):
    with pytest.raises(cv.InputError, match=message):
        regions.effect("law", "jobs", data=panel(starts, noise=noise)[0])


def test_the_event_study_and_a_horizon_show_the_growth(regions):
    data = panel([4, 8, NEVER] * 10)[0]
    before, after = regions.effect("law", "jobs", data=data).series["charts"][0]["lines"]
    np.testing.assert_allclose(before["y"], 0, atol=0.3)
    np.testing.assert_allclose(after["y"], np.arange(1, 9), atol=0.3)
    assert near(regions.effect("law", "jobs", data=data, horizon=2), 3, 0.5)
    with pytest.raises(cv.InputError, match="at most 7 steps"):
        regions.effect("law", "jobs", data=data, horizon=8)


@pytest.mark.parametrize("seed", range(3))
def test_an_earlier_drift_widens_the_interval_to_the_truth(regions, seed):
    data, truth = panel([6, NEVER] * 15, seed)
    data["jobs"] += 0.3 * (data.year - 2000) * data.groupby("region").law.transform("max")
    effect = regions.effect("law", "jobs", data=data, level=0.99)
    assert effect.total > truth + 1 and effect.total_interval[0] < truth
    assert any("did not move alike" in note for note in effect.notes)


def test_neither_the_coding_nor_the_order_nor_a_declared_time_matters(regions):
    data = panel([4, 8, NEVER] * 10)[0]
    total = regions.effect("law", "jobs", data=data).total
    assert regions.effect("law", "jobs", data=data, from_=1, to=0).total == pytest.approx(-total)
    words = data.assign(law=np.where(data.law, "treated", "untreated")).sample(frac=1, random_state=0)
    assert cv.learn(words).effect("law", "jobs", from_="untreated", to="treated").total == pytest.approx(total)


def test_a_law_of_one_state_counts_as_one_unit_however_many_regions_it_has(regions):
    data, truth = panel([9] * 6 + [NEVER] * 66)
    data["state"] = data.region.str[1:].astype(int) // 6
    effect = regions.effect("law", "jobs", data=data)
    assert effect.design == "synthetic control" and near(effect, truth, 1)


def test_subgroups_and_gaps(regions):
    data, truth = panel([6, NEVER] * 16)
    data["coast"] = data.region.str[1:].astype(int) < 16
    data["jobs"] = (data.jobs + 2 * data.law * data.coast).mask(np.arange(len(data)) % 37 == 0)
    totals = [own.total for own in regions.effect("law", "jobs", data=data, by="coast").subgroups.values()]
    assert totals == pytest.approx([truth, truth + 2], abs=0.3)


def test_a_cause_that_comes_and_goes_is_no_policy(regions):
    data = panel([4, 8, NEVER] * 10)[0]
    data["law"] = np.random.default_rng(0).integers(2, size=len(data))
    assert regions.effect("law", "jobs", data=data).design == "back door"


@pytest.mark.parametrize("period", ["after", "second"])
def test_a_group_times_a_period_gives_the_difference_of_four_means(period):
    rng = np.random.default_rng(0)
    group, later = rng.integers(2, size=(2, 400))
    data = pd.DataFrame({"state": np.where(group, "NJ", "PA"), period: later, "raised": group * later})
    data["staff"] = rng.normal(3 * group - later + 2 * data.raised)
    effect, means = cv.learn(data).effect("raised", "staff"), data.groupby(["state", period]).staff.mean().unstack()
    assert effect.design == "difference in differences"
    assert effect.total == pytest.approx([1, -1] @ means.to_numpy() @ [-1, 1])


def shop(seed, lift):
    rng = np.random.default_rng(seed)
    day = np.arange(150)
    other, on = 100 + rng.normal(size=150).cumsum(), 1 * (day >= 110)
    sales = other + 4 * (day % 7 >= 5) + lift * on + rng.normal(0, 0.5, 150)
    visits = 5 * lift * on + rng.normal(size=150)
    return pd.DataFrame(
        {"day": pd.date_range("2024", periods=150), "other": other, "visits": visits, "ad": on, "sales": sales}
    )


def test_a_series_is_forecast_from_those_that_did_not_move():
    result = cv.learn(shop(0, 3), time="day")
    for seed, lift in enumerate((3, 3, 0, 0)):
        effect = result.effect("ad", "sales", data=shop(seed, lift))
        assert effect.design == "interrupted series" and near(effect, lift, 1.2)
        assert sorted(effect.adjusted_for) == (["other"] if lift else ["other", "visits"])


def grants(seed, fuzzy=False, rows=3000):
    rng = np.random.default_rng(seed)
    mark, keen = rng.normal(60, 12, rows), rng.normal(size=rows)
    grant = 1 * (keen + 2 * (mark >= 65) > 1 if fuzzy else mark >= 65)
    return pd.DataFrame({"mark": mark, "grant": grant, "pay": (mark / 20) ** 3 + 3 * grant + 2 * keen})


@pytest.fixture(scope="module")
def marks():
    return cv.learn(grants(0, rows=120))


@pytest.mark.parametrize("seed", range(3))
def test_a_sharp_cutoff_is_found_and_a_fuzzy_one_is_named(marks, seed):
    sharp = marks.effect("grant", "pay", data=grants(seed))
    assert sharp.design == "regression discontinuity" and "mark = 65" in sharp.assumption and near(sharp, 3, 1.5)
    fuzzy = marks.effect("grant", "pay", data=grants(seed, fuzzy=True), cutoff="mark=65")
    assert near(fuzzy, 3, 2.5) and "first stage" in fuzzy.checks


@pytest.mark.parametrize(
    ("cutoff", "message"),
    [
        ("mark", "COL=VALUE"),
        ("mark=50", "does not clearly jump"),
        ("mark=200", "Too few rows"),
        ("pay=3", "the outcome"),
    ],
)
def test_a_wrong_cutoff_is_refused(marks, cutoff, message):
    with pytest.raises(cv.InputError, match=message):
        marks.effect("grant", "pay", data=grants(0), cutoff=cutoff)


def test_groups_far_apart_are_still_refused(marks):
    data = grants(0)
    with pytest.raises(cv.InputError, match="no overlap"):
        marks.effect("grant", "pay", data=data[(data.mark - 65).abs() > 5], before="mark")


def trial(seed, rows=1000, confounded=True):
    """The drug does nothing, and its arm is followed for less long."""
    rng = np.random.default_rng(seed)
    age = rng.normal(size=rows)
    drug = 1 * (confounded * age + rng.logistic(size=rows) > 0)
    life, followed = rng.exponential(30 * np.exp(-0.6 * age)), rng.uniform(0, np.where(drug, 30, 70))
    return pd.DataFrame({"age": age, "drug": drug, "months": np.minimum(life, followed), "died": 1 * (life < followed)})


@pytest.fixture(scope="module")
def patients():
    return cv.learn(trial(0), survival="months=died", before="age")


@pytest.mark.parametrize("seed", range(2))
def test_short_follow_up_and_age_make_no_effect_on_survival(patients, seed):
    effect = patients.effect("drug", "months", data=trial(seed), until=20)
    assert effect.design == "survival" and near(effect, 0, 2)
    assert not any("do not match" in note for note in effect.notes)


def test_a_given_graph_takes_a_survival_pair_too():
    result = cv.fit(trial(0), [("age", "drug"), ("age", "months"), ("drug", "months")], survival="months=died")
    effect = result.effect("drug", "months", until=20)
    assert effect.design == "survival" and near(effect, 0, 2)


def test_with_nothing_to_adjust_for_it_is_the_difference_of_kaplan_and_meiers_areas(patients):
    data, areas, risks = trial(0, 400, confounded=False), [], []
    for _, arm in data.groupby("drug"):
        curve = SurvfuncRight(arm.months, arm.died)
        early = curve.surv_times < 20
        areas.append(np.diff([0, *curve.surv_times[early], 20]) @ [1, *curve.surv_prob[early]])
        risks.append(1 - curve.surv_prob[early][-1])
    time, risk = (patients.effect("drug", name, data=data, until=20, adjust=[]) for name in ("months", "died"))
    assert time.total == pytest.approx(areas[1] - areas[0])
    assert (risk.total["1"], risk.risk_ratio) == pytest.approx((risks[1] - risks[0], risks[1] / risks[0]))


def test_no_horizon_passes_the_follow_up(patients):
    assert patients.effect("drug", "months").series["charts"][0]["lines"][0]["x"][-1] < 30
    with pytest.raises(cv.InputError, match="past the end of follow-up"):
        patients.effect("drug", "months", until=50)


def test_an_undeclared_pair_never_gets_the_plain_difference():
    result = cv.learn(trial(0), before="age")
    effect = result.effect("drug", "months")
    assert abs(result.effect("drug", "died").total["1"]) < 0.12  # the plain difference is about −0.25
    assert effect.design == "survival" and near(effect, 0, 2.5) and "died" not in effect.adjusted_for
    assert cv.learn(trial(0), before="age", ignore="died").effect("drug", "months").total < -2


def test_a_design_is_saved_and_drawn(regions, marks, tmp_path):
    effects = regions.effect("law", "jobs", data=panel([9, *[NEVER] * 8])[0]), marks.effect("grant", "pay")
    for effect in effects:
        effect.save(tmp_path / "effect.json")
        assert cv.Effect.from_dict(json.loads((tmp_path / "effect.json").read_text())).series == effect.series
        effect.save(tmp_path / "effect.svg")
    assert sum(effects[0].series["weights"].values()) == pytest.approx(1)
    assert "mark" in (tmp_path / "effect.svg").read_text()


def test_without_the_rows_a_design_is_refused_and_not_left_to_the_model(regions, marks, tmp_path):
    for result, cause, outcome in ((regions, "law", "jobs"), (marks, "grant", "pay")):
        result.save(tmp_path / "result.json")
        with pytest.raises(cv.InputError, match="needs the rows"):
            cv.load(tmp_path / "result.json").effect(cause, outcome)
