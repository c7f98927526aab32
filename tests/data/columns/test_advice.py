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


def test_a_plain_weight_is_a_sampling_weight_only_if_no_scales_could_show_it(load, numbers):
    weights = np.random.default_rng(0).lognormal(4, 0.7, 200)

    def is_noted(**column):
        return any("sampling weights" in note for note in load(numbers.assign(**column)).notes)

    assert is_noted(weight=weights) and is_noted(weight=(100 * weights).round()) and is_noted(pweight=weights.round())
    assert not is_noted(weight=weights.round(1)) and not is_noted(bwght=weights.round())


def test_a_cross_tabulation_gets_a_note_whose_remedy_works(load):
    df = pd.MultiIndex.from_product([list("abc"), list("pqrs"), ["no", "yes"]], names=list("xyz")).to_frame(False)
    df["Freq"] = np.random.default_rng(0).integers(0, 90, 24)
    assert load(pd.concat([df, df.assign(Freq=df.Freq + 1)])).notes == ()  # with replicates, the count is an outcome
    (note,) = load(df).notes
    cases = df.Freq.sum()
    assert eval(note.partition("In pandas: ")[2]).shape == (cases, 3)


def test_a_category_does_not_determine_another_by_leaving_out_its_rare_levels(load, numbers):
    kinds = ["human"] * 100 + ["droid"] * 50 + [f"alien {k}" for k in range(50)]
    notes = load(numbers.assign(sex=["f", "m"] * 50 + ["x"] * 50 + ["f", "m"] * 25, kind=kinds)).notes
    assert any("Pooled 50" in note for note in notes) and not any("Nested" in note for note in notes)
