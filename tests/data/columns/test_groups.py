import numpy as np
import pandas as pd
import pytest


def labelled(seed, name="ward", step=0.0):
    """30 numbers, each with a level of its own; `step` makes those levels rise with the number."""
    rng = np.random.default_rng(seed)
    number = rng.integers(30, size=900)
    level = rng.normal(size=30) + step * np.arange(30)
    return pd.DataFrame({name: number + 20, "x": level[number] + rng.normal(size=900), "y": rng.normal(size=900)})


def kind(table, name):
    return next(column.kind for column in table.columns if column.name == name)


@pytest.mark.parametrize("seed", range(3))
def test_numbers_are_groups_only_if_their_order_means_nothing(seed, load):
    assert kind(load(labelled(seed, "k")), "k") == "category"
    assert kind(load(labelled(seed, "k", step=0.3)), "k") == "number"
    assert kind(load(labelled(seed, "k"), continuous="k"), "k") == "number"


def test_an_amount_stays_one_by_its_name_by_a_fraction_or_in_a_series(load):
    assert kind(load(labelled(0, "teacher_age")), "teacher_age") == "number"
    data = labelled(0, "k")
    assert kind(load(data.assign(k=data.k.astype(float).mask(data.index == 800, 20.5))), "k") == "number"
    assert kind(load(data.assign(t=range(900)), time="t"), "k") == "number"


def test_a_name_makes_a_few_numbers_groups(load):
    rng = np.random.default_rng(0)
    names = ["race", "site_id", "Marital status", "site_visits", "age_group", "num_site"]
    frame = pd.DataFrame(rng.integers(1, 5, (300, len(names))), columns=names)
    assert [len(column.levels) for column in load(frame).columns] == [4, 4, 4, 0, 0, 0]
    assert kind(load(frame, continuous="race"), "race") == kind(load(frame, name_hints="off"), "race") == "number"


@pytest.mark.parametrize("seed", range(3))
def test_a_count_with_a_pile_at_zero_is_no_group(seed, load):
    rng = np.random.default_rng(seed)
    months = np.where(rng.random(900) < 0.6, 0, rng.integers(1, 13, 900))
    frame = pd.DataFrame({"k": months, "x": 2 * (months > 0) + rng.normal(size=13)[months] + rng.normal(size=900)})
    assert kind(load(frame), "k") == "number"
