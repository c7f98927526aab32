import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import ttest_ind
from scipy.stats.contingency import relative_risk

import causalvae as cv

ROWS = 4000


@pytest.fixture(scope="module")
def confounded():
    """Per unit of dose, recovery gains 0.1 directly and 0.1 through the level."""
    severity, access, *noise = np.random.default_rng(0).normal(size=(5, ROWS))
    dose = 10 * (severity + access + noise[0])
    level = 0.2 * dose + noise[1]
    recovery = 0.1 * dose + 0.5 * level - 9 * severity + 0.3 * noise[2]
    table = pd.DataFrame({"severity": severity, "access": access, "dose": dose, "level": level, "recovery": recovery})
    known = {"before": ["severity", "access"], "after": "recovery", "forbid": "level->dose"}
    return table, cv.learn(table, mechanism="linear", **known)


@pytest.fixture(scope="module")
def chain():
    table = pd.DataFrame(
        np.random.default_rng(0).normal(size=(ROWS, 3)).cumsum(axis=1) * [1, 2, 3], columns=list("abc")
    )
    return table, cv.learn(table, mechanism="linear")


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    ward = rng.choice(["east", "north", "west"], 2000)
    dose = rng.normal(size=2000) + 1.5 * (ward == "north")
    cured = np.where(rng.random(2000) < expit(dose), "yes", "no")
    pain = np.cos(1.5 * dose) + 0.3 * rng.normal(size=2000)
    table = pd.DataFrame({"ward": ward, "dose": dose, "cured": cured, "pain": pain})
    return table, cv.learn(table, require=["ward->dose"])


def test_a_confounded_pair_whose_naive_slope_is_wrong(confounded):
    table, result = confounded
    effect = result.effect("dose", "recovery")
    assert np.polyfit(table.dose, table.recovery, 1)[0] < 0
    assert (effect.total, effect.direct) == pytest.approx((0.2, 0.1), rel=0.05)
    assert effect.total_interval[0] < effect.total < effect.total_interval[1] < effect.total_interval[0] + 0.01
    assert effect.adjusted_for == ["severity", "access"] and effect.total_range is None
    assert effect.paths == [["dose", "recovery"], ["dose", "level", "recovery"]]


def test_between_two_values_and_beyond_the_data(confounded):
    result = confounded[1]
    inside, outside = (result.effect("dose", "level", from_=5, to=to) for to in (-5, 500))
    assert inside.total == pytest.approx(-2, rel=0.03) and not inside.notes
    assert "500 is outside the range of dose" in outside.notes[0]


def test_levels_as_cause_and_as_outcome(mixed):
    effect = mixed[1].effect("ward", "cured", from_="east", to="north")
    gain = expit(np.random.default_rng(1).normal(1.5, size=100_000)).mean() - 0.5
    cured = (mixed[0].cured == "yes").groupby(mixed[0].ward).mean()
    between_wards = cured["north"] - cured["east"]
    assert effect.total == pytest.approx({"no": -between_wards, "yes": between_wards}, abs=0.005)
    assert effect.total["yes"] == pytest.approx(gain, abs=3 * 0.026) and effect.direct == {"no": 0, "yes": 0}
    assert f"risk difference {between_wards:+.2f}"[:-1] in str(effect)


def test_a_dose_response_curve_follows_the_true_one(mixed):
    effect = mixed[1].effect("dose", "pain")
    doses, means = np.transpose(effect.curve)
    np.testing.assert_allclose(means, np.cos(1.5 * doses), atol=0.09)
    assert any("not a straight line" in note for note in effect.notes)


def test_a_two_column_trial_gives_the_difference_of_the_arms_and_welchs_interval():
    rng = np.random.default_rng(0)
    treated = rng.random(3000) < 0.15
    earnings = rng.lognormal(8 + 0.5 * treated, 1) * (rng.random(3000) < 0.7)
    effect = cv.learn(pd.DataFrame({"t": treated, "y": earnings}), require="t->y").effect("t", "y")
    welch = ttest_ind(earnings[treated], earnings[~treated], equal_var=False)
    assert effect.total == pytest.approx(earnings[treated].mean() - earnings[~treated].mean(), rel=1e-5)
    assert np.ptp(effect.total_interval) == pytest.approx(np.ptp(welch.confidence_interval(0.9)), rel=0.2)


def test_the_model_corrects_a_regression_that_an_interaction_would_bias():
    rng = np.random.default_rng(0)
    old = rng.random(4000) < 0.5
    drug = rng.random(4000) < np.where(old, 0.9, 0.5)  # so least squares weighs the young most
    table = pd.DataFrame({"old": old, "drug": drug, "y": 3.0 * drug * old + rng.normal(size=4000)})
    assert cv.learn(table, forbid=["*->old", "y->*"]).effect("drug", "y").total == pytest.approx(1.5, abs=0.15)


def test_a_yes_no_outcome_gives_a_risk_difference_and_a_risk_ratio():
    rng = np.random.default_rng(0)
    drug = rng.random(ROWS) < 0.5
    ill = rng.random(ROWS) < np.where(drug, 0.1, 0.3)
    effect = cv.learn(pd.DataFrame({"drug": drug, "ill": ill}), require="drug->ill").effect("drug", "ill")
    known = relative_risk(ill[drug].sum(), drug.sum(), ill[~drug].sum(), (~drug).sum())
    assert effect.total["True"] == pytest.approx(ill[drug].mean() - ill[~drug].mean(), abs=1e-6)
    assert effect.risk_ratio == pytest.approx(known.relative_risk, rel=1e-4)
    assert effect.risk_ratio_interval == pytest.approx(tuple(known.confidence_interval(0.9)), rel=0.04)
    assert "risk difference" in str(effect) and "risk ratio" in str(effect)


def test_samples_follow_the_data_and_an_intervention_moves_only_effects(confounded):
    table, result = confounded
    plain, set_ = result.sample(20_000), result.sample(20_000, do={"dose": 10})
    np.testing.assert_allclose(plain.corr(), table.corr(), atol=0.04)
    assert (set_.dose == 10).all() and set_.severity.equals(plain.severity)
    assert set_.level.mean() == pytest.approx(2, abs=0.05)
    assert not result.sample(5, seed=1).equals(result.sample(5))


def test_samples_take_levels_and_warn_of_what_the_data_cannot_say(mixed, chain):
    rows = mixed[1].sample(2000, do={"ward": "north"})
    assert set(rows.ward) == {"north"} and rows.dose.mean() == pytest.approx(1.5, abs=0.12)
    with pytest.warns(UserWarning, match="outside the range"):
        mixed[1].sample(1, do={"dose": 99})
    with pytest.warns(UserWarning, match="which way 'a'"):
        chain[1].sample(1, do={"a": 0})
    with pytest.raises(cv.InputError, match="n takes"):
        chain[1].sample(0)


def test_the_command_answers_from_the_saved_file_alone(cli, confounded):
    confounded[1].save("r.json")
    answer = json.loads(cli("effect", "r.json", "dose", "recovery", "--from", -5, "--to", 5, "--json").out)
    assert answer == json.loads(json.dumps(cv.load("r.json").effect("dose", "recovery", from_=-5, to=5).to_dict()))
    assert answer["total"] == pytest.approx(2, rel=0.02) and answer["estimator"] == "regression"
    assert "dose -> level -> recovery" in cli("effect", "r.json", "dose", "recovery").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("dos pain", "'dose'"),
        ("dose dose", "two different"),
        ("ward pain", "'east', 'north' and 'west'"),
        ("ward pain --from east --to nort", "nearest is 'north'"),
        ("dose pain --from 1", "go together"),
        ("dose pain --from 1 --to high", "holds numbers"),
        ("dose pain --from 1 --to inf", "holds numbers"),
    ],
)
def test_bad_questions(cli, mixed, arguments, message):
    mixed[1].save("r.json")
    done = cli("effect", "r.json", *arguments.split())
    assert done.status == 2 and message in done.err


def test_open_steps_are_not_printed_as_arrows(chain, confounded):
    effect = chain[1].effect("c", "a")
    assert effect.open_steps == [["c", "b"], ["b", "a"]] and "c -- b -- a" in str(effect)
    assert "dose -> level -> recovery" in str(confounded[1].effect("dose", "recovery"))


def test_a_path_that_few_resamples_found_gets_a_note():
    a, noise = np.random.default_rng(0).normal(size=(2, 1000))
    noise -= a * (a @ noise) / (a @ a)
    result = cv.learn(pd.DataFrame({"a": a, "b": 0.14 * a + noise}), mechanism="linear", bootstrap=10, jobs=1)
    assert f"only {result.edges.stability[0]:.0%} of resamples" in str(result.effect("a", "b"))


def test_knowledge_that_bars_every_path_is_no_finding(cli):
    shared, *noise = np.random.default_rng(0).normal(size=(4, 500))
    table = pd.DataFrame({"a": 0.3 * shared + noise[0], "b": shared + noise[1], "c": noise[2]})
    cv.learn(table, forbid=["a->b", "b->*", "a->c"]).save("r.json")
    result = cv.load("r.json")
    barred, allowed = result.effect("a", "b"), result.effect("c", "b")
    assert (barred.total, barred.total_interval, barred.estimator) == (0, (0, 0), "graph")
    assert "rules out every one" in barred.notes[0] and allowed.total and allowed.estimator == "regression"
