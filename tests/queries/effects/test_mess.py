"""Everyday mess that a plain interval gets confidently wrong: whole groups, dropout, rare events and bends."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalvae as cv

SEEDS = range(3)


def villages(seed, count=12, name="village"):
    rng = np.random.default_rng(seed)
    village = np.repeat(np.arange(count), 25)
    treat = (rng.permutation(count) % 2)[village]
    y = rng.normal(size=count)[village] + rng.normal(size=len(village))
    return pd.DataFrame({name: [f"v{at}" for at in village], "treat": treat, "y": y})


@pytest.fixture(scope="module")
def trial(fitted):
    return fitted(villages(0), "treat>y")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cause_set_by_village_has_the_interval_of_the_villages_means(trial, seed):
    table = villages(seed)
    means = table.groupby("village").mean().groupby("treat").y
    by_t_test = 2 * 1.812 * np.sqrt((means.var() / means.size()).sum())
    effect = trial.effect("treat", "y", data=table)
    assert np.ptp(effect.total_interval) == pytest.approx(1.1 * by_t_test, rel=0.15)
    assert "clustered in 12 values of village" in effect.methods
    assert np.ptp(trial.effect("treat", "y", data=table.drop(columns="village")).total_interval) < by_t_test / 2


def test_a_learned_graph_does_not_adjust_for_the_villages():
    result = cv.learn(villages(0), mechanism="linear", hidden="off")
    effect = result.effect("treat", "y", before="village")
    assert effect.adjusted_for == [] and 1 < np.ptp(effect.total_interval) < 4
    assert np.ptp(result.effect("treat", "y", after="village").total_interval) < 1


def test_numbers_are_groups_by_their_name_or_if_the_cause_is_no_threshold_on_them(trial):
    table = villages(0)
    number = table.pop("village").str[1:].astype(int)
    sorted_by_arm = number + 100 * table.treat
    for name, cells, is_clustered in (
        ("x", number, True),
        ("x", sorted_by_arm, False),
        ("school", sorted_by_arm, True),
    ):
        effect = trial.effect("treat", "y", data=table.assign(**{name: cells}))
        assert ("clustered" in effect.methods) == is_clustered


def test_too_few_groups_are_named(trial):
    effect = trial.effect("treat", "y", data=villages(0, count=4, name="county"))
    assert any("one county. There are too few such groups" in note for note in effect.notes)


@pytest.mark.parametrize(("gappy", "because_of"), [("y", "interim"), ("x", "y")])
def test_gaps_that_a_later_column_foretells_leave_no_bias(fitted, gappy, because_of):
    def draw(seed, rows=480):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({"x": 1.0 * (rng.random(rows) < 0.5)})
        table["interim"] = 2 * table.x + 2 * rng.normal(size=rows)
        table["y"] = table.x * table.interim + 0.5 * rng.normal(size=rows)
        table.loc[rng.random(rows) < 0.8 * expit(2 * table[because_of] - 4), gappy] = np.nan
        return table

    result, tables = fitted(draw(0), "x>interim interim>y x>y"), [draw(seed) for seed in range(5)]
    effects = [result.effect("x", "y", data=table) for table in tables]
    assert np.mean([effect.total for effect in effects]) == pytest.approx(2, abs=0.3)
    assert np.mean([effect.estimates["crude"].total for effect in effects]) < 1.6


def test_an_arm_with_no_event_does_not_seem_exact(fitted):
    """Fisher's exact test gives p = 0.39."""
    table = pd.DataFrame({"x": np.repeat([0, 1], [900, 100]), "y": 1 * (np.arange(1000) < 14)})
    low, high = fitted(table, "x>y").effect("x", "y").total_interval["1"]
    assert -0.04 < low < 0 < high < 0.01


@pytest.mark.parametrize(
    ("spread", "curve", "ends"), [(np.exp, np.log1p, (0.5, 2)), (np.positive, np.tanh, (-1.3, 1.3))]
)
def test_a_change_between_the_quartiles_follows_a_bent_curve(fitted, spread, curve, ends):
    def draw(seed):
        rng = np.random.default_rng(seed)
        x = spread(rng.normal(size=1000) * (2 if spread is np.positive else 1))
        return pd.DataFrame({"x": x, "y": curve(x) + 0.1 * rng.normal(size=1000)})

    result = fitted(draw(0), "x>y")
    totals = [result.effect("x", "y", data=draw(seed), from_=ends[0], to=ends[1]).total for seed in SEEDS]
    assert np.mean(totals) == pytest.approx(curve(ends[1]) - curve(ends[0]), rel=0.035)


def test_an_instrument_does_not_start_from_the_mean_of_all_rows(fitted):
    rng = np.random.default_rng(0)
    offer = 1 * (rng.random(400) < 0.7)
    took = offer * (rng.random(400) < 0.9)
    table = pd.DataFrame({"offer": offer, "took": took, "cured": 1 * (rng.random(400) < 0.2 + 0.7 * took)})
    effect = fitted(table, "offer>took took>cured").effect("took", "cured", instrument="offer")
    assert effect.baseline is None and "from" not in effect.sentence


def cutoff(running, y):
    return pd.DataFrame({"running": running, "x": 1 * (running >= 0), "y": y + (running >= 0)})


@pytest.fixture(scope="module")
def sharp(fitted):
    return fitted(cutoff(*np.random.default_rng(0).normal(size=(2, 200))), "running>x x>y running>y")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cutoff_counts_the_groups_that_share_a_value(sharp, seed):
    rng = np.random.default_rng(seed)
    running, level = rng.uniform(-1, 1, 200), rng.normal(size=200)
    pupils = cutoff(running.repeat(10), level.repeat(10) + 0.1 * rng.normal(size=2000))
    widths = [np.ptp(sharp.effect("x", "y", data=own).total_interval) for own in (pupils, cutoff(running, level))]
    assert widths[0] == pytest.approx(widths[1], rel=0.35)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cutoff_on_whole_years_allows_for_the_lost_months(sharp, seed):
    rng = np.random.default_rng(seed)
    age = rng.uniform(-10, 10, 6000)
    effect = sharp.effect("x", "y", data=cutoff(np.floor(age), np.maximum(age, 0) + 0.1 * rng.normal(size=6000)))
    assert effect.total == pytest.approx(1.5, abs=0.1) and effect.total_interval[0] == pytest.approx(0.95, abs=0.1)


def test_a_status_with_three_values_is_not_taken_for_no_censoring(fitted):
    rng = np.random.default_rng(0)
    times = rng.exponential(10, (3, 200))
    table = pd.DataFrame({"drug": np.arange(200) % 2, "time": times.min(axis=0), "status": times.argmin(axis=0)})
    with pytest.raises(cv.InputError, match="--survival 'time=status=VALUE'"):
        fitted(table, "drug>time drug>status").effect("drug", "time")
    effect = cv.learn(table, survival="time=status=1", mechanism="linear").effect("drug", "status")
    assert any("competing event" in note for note in effect.notes)
