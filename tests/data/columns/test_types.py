import numpy as np
import pandas as pd
import pytest

ROWS = 200
RNG = np.random.default_rng(2)


def cycle(*cells):
    return pd.Series([cells[row % len(cells)] for row in range(ROWS)], dtype=object)


def note_with(table, words):
    return next(note for note in table.notes if words in note)


@pytest.mark.parametrize(
    ("cells", "options", "levels", "gaps"),
    [
        (cycle("b", "a", " a ", ""), {}, ("a", "b"), 50),
        (cycle(True, False, None, True), {}, ("False", "True"), 50),
        (cycle(True, False).astype(bool), {}, ("False", "True"), 0),
        (cycle(0.0, 5.0).astype(float), {}, ("0", "5"), 0),
        (cycle(1, 2, 10).astype("category"), {}, ("1", "2", "10"), 0),
        (cycle(1, 2, 10).astype(int), {"categorical": "x"}, ("1", "2", "10"), 0),
        (cycle("1", "2", "3+"), {}, ("1", "2", "3+"), 0),
        (cycle("mild", "None", "NA"), {}, ("NA", "None", "mild"), 0),
        (cycle("mild", "None", "NA", "mild"), {"missing": "NA"}, ("None", "mild"), 50),
        (cycle(1, 2, 10).astype(int), {}, (), 0),
        (cycle(0, 1).astype(int), {"continuous": "x"}, (), 0),
        (cycle(True, False).astype(bool), {"continuous": "x"}, (), 0),
        (cycle("1.5", "NA", "2", "7"), {}, (), 50),
        (cycle(1, None, 2, 7).astype("Int64"), {}, (), 50),
        (cycle(1, 0, 2, 7).astype(float), {"missing": "x=0"}, (), 50),
        (cycle("1", "-9.0", "2", "low", "7"), {"missing": {"x": [-9, "low"]}}, (), 80),
        (pd.to_timedelta(cycle(1, 2, 5).astype(int), unit="s"), {}, (), 0),
    ],
)
def test_the_type_of_a_column(cells, options, levels, gaps, numbers, load):
    table = load(numbers.assign(x=cells), **options)
    column = table.columns[-1]
    assert (column.name, column.kind, column.levels) == ("x", "category" if levels else "number", levels)
    assert np.isnan(table.values).sum() == gaps


def test_an_ordered_category_keeps_its_order(numbers, load):
    cells = pd.Categorical(cycle("high", "low", "mid"), ["low", "mid", "unused", "high"], ordered=True)
    table = load(numbers.assign(x=cells))
    assert table.columns[-1].ordered and table.columns[-1].levels == ("low", "mid", "high")
    assert table.values[:3, -1].tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("x", 3.0, "constant"),
        ("x", cycle(0.3, 0.1 + 0.2).astype(float), "constant"),
        ("x", "same", "constant"),
        ("x", np.nan, "empty"),
        ("x", RNG.permutation(ROWS) + 1000, "ID"),
        ("x", RNG.integers(10**11, 10**12, ROWS), "ID"),
        ("x", [f"{row / 3:.1f} kg" for row in range(ROWS)], "numbers with units"),
        ("patient_id", RNG.integers(0, 90, ROWS), "ID"),
        ("x", [f"P{row}" for row in range(ROWS)], "ID or free text"),
        ("x", [str(row * 7) if row % 3 else f"A/{row}" for row in range(ROWS)], "ID or free text"),
        ("x", [[row] for row in range(ROWS)], "ID or free text"),
        ("x", pd.date_range("2020-01-01", periods=ROWS), "dates"),
        ("x", cycle("2024-01-05", "2024-02-05 10:30", "3 Mar 2024", "01/04/2024"), "dates"),
        ("x", cycle(20240105, 20240205, 20240331).astype(int), "dates"),
    ],
)
def test_what_is_left_out_is_noted(name, cells, reason, numbers, load):
    table = load(numbers.assign(**{name: cells}))
    assert table.nodes == tuple("abcdef") and table.left_out == (name,)
    assert reason in note_with(table, f"Left out {name!r}")


def test_distinct_whole_measurements_and_kept_counters_stay(numbers, load):
    numbers = numbers.assign(acid=RNG.choice(10**6, ROWS, replace=False), year=np.arange(ROWS))
    assert load(numbers, continuous="year").nodes[-2:] == ("acid", "year")


def test_pooling_depends_on_counts_alone(numbers, load):
    labels = np.repeat(np.arange(70), [3] * 60 + [1] * 10)
    cells = np.concatenate([labels[:-10].clip(max=20), labels[-10:] + 100, np.full(10, 20)])
    cells = np.where(cells < 20, cells // 4, cells)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        name_of, order = {k: f"L{new}" for k, new in enumerate(rng.permutation(200))}, rng.permutation(ROWS)
        table = load(numbers.assign(x=[name_of[k] for k in cells]).iloc[order])
        assert set(table.columns[-1].pooled) == {name_of[k] for k in range(160, 170)}
        assert (table.values[:, -1] == len(table.columns[-1].levels) - 1).tolist() == (cells[order] > 100).tolist()
    assert "10 rare levels of 'x' (10 rows)" in note_with(table, "Pooled")


def test_levels_tied_at_the_limit_are_pooled_together(load):
    cells = np.repeat([f"L{k}" for k in range(60)], [20] * 45 + [6] * 15)
    column = load(pd.DataFrame({"x": cells, "y": RNG.normal(size=len(cells))})).columns[0]
    assert (len(column.levels), len(column.pooled)) == (46, 15)


def test_hints(numbers, load):
    glucose = np.where(np.arange(ROWS) < 9, 0, RNG.integers(70, 150, ROWS))
    numbers = numbers.assign(origin=cycle(1, 2, 3), glucose=glucose, pet=cycle("Cat", "cat", "NA", "dog", "dog"))
    table = load(numbers)
    assert "'origin'" in note_with(table, "--categorical")
    assert "0 in 'glucose' (9 rows)" in note_with(table, "--missing 'glucose=0'")
    assert "'NA' in 'pet'" in note_with(table, "not as a gap")
    assert "'Cat' and 'cat'" in note_with(table, "case")
    assert load(numbers, continuous="origin", ignore=["glucose", "pet"]).notes == ()


def test_a_code_that_matches_nothing_is_noted(numbers, load):
    notes = load(numbers.assign(x=cycle("u", "v", "-9")), missing=["-9", "a=-9"]).notes
    assert [note for note in notes if "matches no cell" in note] == ["--missing a=-9 matches no cell."]


def test_copied_rows_are_noted_unless_chance_explains_them(numbers, load):
    assert "another: 50." in note_with(load(pd.concat([numbers, numbers.head(50)])), "copies")
    assert load(numbers > 0).notes == ()


def test_nested_categories_get_a_note(numbers, load):
    city = cycle("Lyon", "Paris", "Bonn", "Ulm", "Rome")
    country = city.map({"Lyon": "F", "Paris": "F", "Bonn": "D", "Ulm": "D", "Rome": "I"})
    table = load(numbers.assign(city=city, country=country, pet=cycle("cat", "dog", "fish")))
    assert note_with(table, "Nested").startswith("Nested categories: 'city' determines 'country'.")


@pytest.mark.parametrize(
    ("cells", "options", "words"),
    [
        (np.r_[np.inf, RNG.normal(size=ROWS - 1)], {}, "'x' has infinity (inf) in row 0"),
        (np.r_[1e200, RNG.normal(size=ROWS - 1)], {}, "too large"),
        (RNG.normal(size=ROWS) * 1j, {}, "complex"),
        ([*cycle("1", "2", "3")[:-1], "e"], {}, "row 199 of the table has 'e'"),
        (["lost" if row % 3 else str(row / 7) for row in range(ROWS)], {}, "--missing 'x=lost'"),
        (cycle("a", "b"), {"continuous": "x"}, "has 'a'"),
        (RNG.normal(size=ROWS), {"categorical": "x"}, "cannot be a category"),
        (1, {"categorical": "x", "continuous": "*"}, "Both --categorical and --continuous name 'x'"),
        (1, {"ignore": "X"}, "--ignore: There is no column 'X'. The nearest is 'x'."),
        (1, {"missing": "xx=0"}, "nearest is 'x'"),
        (1, {"ignore": "[a-e]"}, "1 usable column"),
    ],
)
def test_refusals(cells, options, words, numbers, refusal):
    assert words in refusal(numbers.assign(x=cells), **options)


def test_an_exact_name_is_never_a_pattern(numbers, load):
    assert load(numbers.rename(columns={"f": "*"}), ignore="*").nodes == tuple("abcde")


def test_arrays(numbers, load, refusal):
    array = numbers.to_numpy()
    assert load(array).nodes == load(array.tolist()).nodes == ("x0", "x1", "x2", "x3", "x4", "x5")
    assert np.isnan(load(np.ma.masked_greater(array, 2)).values).sum() == (array > 2).sum()
    vectors = load(array.reshape(ROWS, 3, 2))
    assert vectors.nodes == ("x0", "x1", "x2") and vectors.columns[3].name == "x1[1]"
    np.testing.assert_array_equal(vectors.values, array)
    assert "1 dimensions" in refusal(array[:, 0])
