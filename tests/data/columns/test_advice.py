import numpy as np
import pandas as pd

from causalvae._data.columns.gap_codes import zero_stands_apart


def earnings(rng, rows):
    return np.where(rng.random(rows) < 0.4, 0, 200 + rng.exponential(8000, rows).round(2))


def test_a_floor_at_zero_is_no_code_but_a_zero_far_from_all_else_is():
    rng = np.random.default_rng(0)
    assert not zero_stands_apart(earnings(rng, 2000))
    assert not zero_stands_apart(rng.poisson(2, 2000) * 1.0)
    assert zero_stands_apart(np.r_[np.zeros(800), rng.normal(120, 15, 1200)])


def test_rows_that_agree_by_chance_in_a_narrow_table_are_no_copies(load):
    rng = np.random.default_rng(0)
    arms = pd.DataFrame({"arm": rng.integers(0, 2, 2000), "pay": earnings(rng, 2000)})
    assert load(arms).notes == ()
    assert load(arms.assign(pay=rng.normal(size=2000).round(3))).notes == ()
    (note,) = load(pd.concat([arms, arms])).notes
    assert "keep them" in note and "delete them" in note


def test_levels_that_are_one_word_typed_in_several_ways_are_named(load, numbers):
    levels = ["New York", "New  York", "new york.", "Ｎｅｗ York", "A+", "A-", "1.1", "11"]
    (note,) = (note for note in load(numbers.assign(city=levels * 25)).notes if "kept apart" in note)
    assert [repr(level) in note for level in levels] == [True] * 4 + [False] * 4
