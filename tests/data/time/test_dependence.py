from itertools import product

import numpy as np
import pandas as pd
import pytest

import causalvae as cv


@pytest.fixture
def note(load):
    return lambda frame, **options: load(frame, **options).dependent_rows


def series(memory, rows, seed):
    x = np.random.default_rng(seed).normal(size=(rows, 3))
    for row in range(1, rows):
        x[row] += memory * x[row - 1]
    return pd.DataFrame(x, columns=list("abc"))


def survey(rows, seed):
    rng = np.random.default_rng(seed)
    age, score, region = rng.integers(18, 90, rows), rng.normal(size=rows), rng.integers(0, 20, rows)
    frame = pd.DataFrame({"age": age, "score": score, "region": [f"r{k}" for k in region]})
    frame["sex"] = rng.choice(["f", "m"], rows)
    frame["pay"] = np.sin(age / 15) + score + rng.normal(size=20)[region] + rng.normal(0, 0.5, rows)
    return frame.assign(echo=score + rng.normal(0, 0.1, rows), wear=age + rng.normal(0, 2, rows))


def visits(subjects, each, seed=0):
    rng = np.random.default_rng(seed)
    who = np.arange(subjects).repeat(each)
    return who, pd.DataFrame(rng.normal(size=(subjects, 3))[who] + rng.normal(size=(len(who), 3)), columns=list("abc"))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("memory", "rows"), [(1, 150), (0.8, 300), (0.4, 2000)])
def test_series_are_noted_until_shuffled(memory, rows, seed, note):
    frame = series(memory, rows, seed)
    assert "follows from those before" in note(frame)
    assert "follows from those before" in note(frame.assign(year=np.arange(rows) // 12, month=np.arange(rows) % 12))
    assert note(frame.sample(frac=1, random_state=0)) is None


def test_walks_with_a_strong_drift_are_noted(note):
    assert note(series(1, 300, 0).add(0.8 * np.arange(300), axis=0))


@pytest.mark.parametrize("rows", [200, 2000])
@pytest.mark.parametrize(
    "keys", [["score"], ["age"], ["region"], ["age", "score"], ["region", "pay"], ["sex", "region", "age", "score"]]
)
def test_sorted_rows_are_not(keys, rows, note):
    frame = survey(rows, rows).sort_values(keys)
    assert note(frame) is None
    assert note(frame, ignore=keys) is None
    assert note(frame, domain="sex") is None


@pytest.mark.parametrize("noise", [0.01, 0.3])
def test_a_designed_grid_is_not(noise, note):
    grid = pd.DataFrame(product(range(4), range(16), range(20)), columns=list("abc"))
    grid["y"] = grid.a + np.sin(grid.b / 4) + np.sqrt(grid.c) + np.random.default_rng(0).normal(0, noise, len(grid))
    assert note(grid) is None


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("name", "subjects", "each", "label"),
    [("k", 200, 4, "s{}".format), ("k", 60, 20, "s{}".format), ("k", 30, 10, int), ("Patient", 12, 10, "p{}".format)],
)
def test_a_repeating_id_is_named(name, subjects, each, label, shuffle, note):
    who, frame = visits(subjects, each)
    frame[name] = list(map(label, who))
    frame = frame.sample(frac=1, random_state=0) if shuffle else frame
    assert f"{name!r} looks like an ID, with {subjects} values" in note(frame)
    assert f"{name!r} looks like an ID" in note(frame, ignore=name)


def test_an_id_whose_rows_have_nothing_in_common_is_harmless(note):
    assert note(series(0, 600, 0).assign(subject=np.arange(600) // 6)) is None


def test_the_note_comes_first_in_a_result():
    result = cv.learn(series(1, 150, 0).assign(const=1), mechanism="linear")
    assert result.notes[0].startswith("The rows are not independent") and "unreliable" in result.notes[0]
