import numpy as np
import pandas as pd
import pytest


def noise(rows, columns, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns))).add_prefix("x")


def named_in(message, frame):
    return {name for name in frame if repr(name) in message}


@pytest.mark.parametrize("gaps", [0, 0.3])
@pytest.mark.parametrize("terms", [{"x3": 1}, {"x3": -1.8}, {"x1": 1, "x7": 1}, {"x0": 2, "x5": -0.5, "x9": 1}])
def test_an_exact_sum_names_its_columns_and_no_others(terms, gaps, refusal):
    frame = noise(600, 30).cumsum(axis=1)
    frame["total"] = 32 + sum(weight * frame[name] for name, weight in terms.items())
    frame = frame.mask(np.random.default_rng(1).random(frame.shape) < gaps)
    message = refusal(frame)
    assert named_in(message, frame) == {"total", *terms} and "--ignore" in message


def test_a_small_term_in_other_units_is_named(refusal):
    frame = noise(100, 5) * [1e6, 1e3, 1, 1e-6, 1]
    assert named_in(refusal(frame.assign(total=frame.x0 + frame.x1)), frame) == {"x0", "x1"}


def test_a_rounded_sum_gets_a_note(load):
    frame = noise(300, 8)
    frame["total"] = frame.x2 + frame.x4
    (note,) = load(frame.round(2)).notes
    assert named_in(note, frame) == {"total", "x2", "x4"} and "almost" in note


def test_shares_of_a_whole_and_dummies_are_not_refused(load):
    shares = noise(300, 20).abs()
    assert load(shares.div(shares.sum(axis=1), axis=0)).shares
    dummies = pd.get_dummies(np.arange(300) % 3, prefix="is").join(noise(300, 2))
    assert named_in(load(dummies).notes[0], dummies) == {"is_0", "is_1", "is_2"}


def test_a_wide_table_is_not_refused(load):
    frame = noise(30, 60)
    sums, wide = load(frame.assign(copy=frame.x7)).notes
    assert named_in(sums, frame) == {"x7"} and "61 columns and only 30 rows" in wide


@pytest.mark.parametrize("shape", [(12, 10), (22, 20), (40, 39), (60, 50)])
def test_few_rows_make_no_sum_by_chance(shape, load):
    assert all(load(noise(*shape, seed)).notes == () for seed in range(5))


def test_huge_codes_in_the_same_rows_are_no_sum(load):
    frame = noise(200, 4)
    frame.iloc[:2, :2] = 123_456_789
    assert load(frame).notes == ()


def test_one_refusal_names_all_that_must_go(load, refusal):
    frame = noise(200, 5)
    frame = frame.assign(total=frame.x0 + frame.x1, inches=frame.x4 / 2.54)
    flagged = [flag.strip(" .'") for flag in refusal(frame).split("--ignore")[1:]]
    assert sorted(flagged) == ["inches", "total"] and load(frame, ignore=flagged).notes == ()
