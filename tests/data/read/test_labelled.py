"""Stata and SPSS files."""

import numpy as np
import pytest

import causalvae as cv

RATING = {1: "never", 2: "sometimes", 3: "often", 4: "always"}


@pytest.fixture(params=["dta", "sav"])
def write(request, tmp_path):
    def written(table, labels, titles=None, name="data"):
        path = tmp_path / f"{name}.{request.param}"
        if request.param == "dta":
            table.to_stata(path, write_index=False, value_labels=labels, variable_labels=titles)
        else:
            pytest.importorskip("pyreadstat").write_sav(table, path, variable_value_labels=labels, column_labels=titles)
        return path

    return written


def test_levels_are_in_the_order_of_their_codes(write, numbers, load):
    table = numbers[["a"]].assign(sex=[1, 2, 2, np.nan] * 50, walks=[4, 3, 2, 1] * 50, job=[1, 2, 3, 3] * 50)
    labels = {"sex": {1: "male", 2: "female"}, "walks": RATING, "job": {1: "other", 2: "other", 3: "nurse"}}
    path = write(table, labels, {"walks": "How often do you walk?"})
    loaded = load(path)
    expected = [(), ("male", "female"), tuple(RATING.values()), ("other (1)", "other (2)", "nurse")]
    assert [column.levels for column in loaded.columns] == expected and loaded.columns[2].ordered
    assert [column.label for column in loaded.columns] == [None, None, "How often do you walk?", None]
    np.testing.assert_array_equal(loaded.values[:, 1:], table.iloc[:, 1:] - 1)
    np.testing.assert_array_equal(load(path, continuous="job").values[:, 3], table.job)


def test_stacked_files_keep_that_order_though_one_lacks_a_level(write, numbers, load):
    first = write(numbers[["a"]].assign(walks=[4, 2] * 100), {"walks": RATING}, name="first")
    second = write(numbers[["a"]].assign(walks=[1, 3, 2, 2] * 50), {"walks": RATING}, name="second")
    assert load([first, second]).columns[1].levels == tuple(RATING.values())


def test_an_effect_runs_from_the_lower_code_to_the_higher(write, numbers):
    table = numbers[["a"]].assign(arm=[0, 1, 1, 0, 7] * 40)
    table["a"] += 5 * table.arm
    path = write(table, {"arm": {0: "placebo", 1: "drug"}}, {"a": "Relief"})
    result = cv.fit(path, [("arm", "a")], missing="arm=7")
    assert result.effect("arm", "a", data=path).total == pytest.approx(5, abs=0.5)
    result.save(saved := path.with_suffix(".json"))
    assert {column.name: column.label for column in cv.load(saved)._record.columns} == {"a": "Relief", "arm": None}


@pytest.mark.parametrize("missing", [("walks=9", "age=0"), ("walks=weiß nicht", "age=keine Angabe"), ("9", "0")])
def test_missing_names_a_code_or_its_label(missing, write, numbers, load):
    table = numbers[["a"]].assign(walks=[9, 1, 2, 3, 4] * 40, age=[0, *range(20, 69)] * 4)
    path = write(table, {"walks": RATING | {9: "weiß nicht"}, "age": {0: "keine Angabe"}})
    assert "'age' (0 is 'keine Angabe')" in load(path).notes[0]
    loaded = load(path, missing=missing)
    np.testing.assert_array_equal(loaded.values[:2, 1:], [[np.nan, np.nan], [0, 20]])
    assert loaded.columns[1].levels == tuple(RATING.values()) and not any("matches no" in n for n in loaded.notes)


def test_a_label_that_says_no_answer_makes_a_gap_only_if_its_code_is_set_apart(write, numbers, load):
    table = numbers[["a"]].assign(walks=[8, 1, 2, 3, -1] * 40, age=[99, *range(50, 99)] * 4, offer=[3, 1, 2, 2] * 50)
    labels = {"walks": RATING | {8: "Don't know", -1: "Not asked"}, "age": {99: "refused"}}
    loaded = load(write(table, labels | {"offer": {1: "accepted", 2: "pending", 3: "refused"}}))
    np.testing.assert_array_equal(loaded.values[[0, 4], 1:], [[np.nan, np.nan, 2], [np.nan, 53, 2]])
    assert "'age' (99 is 'refused')" in loaded.notes[0]


def test_missing_finds_a_code_in_single_precision(write, numbers, load):
    table = numbers[["a", "b"]].mask(numbers > 1.5, 99.9).astype("float32")
    for data in (table, write(table, {})):
        np.testing.assert_array_equal(np.isnan(load(data, missing="99.9").values), numbers[["a", "b"]] > 1.5)


def test_a_file_that_is_cut_short_is_refused(write, numbers, refusal, save):
    path = write(numbers, {})
    for length in (40, 2000):
        assert "is not a whole" in refusal(save(path.read_bytes()[:length], f"cut{path.suffix}"))
