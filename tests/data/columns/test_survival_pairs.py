import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._data.columns.survival import Pair, look_alike, named_as_pair
from causalvae._data.load import load_table
from causalvae._settings import Settings


def short_follow_up(seed, rows=1500):
    """The drug does nothing, and those who take it are followed for less long."""
    rng = np.random.default_rng(seed)
    age, drug = rng.normal(size=rows), rng.integers(2, size=rows)
    life, followed = rng.exponential(30 * np.exp(-0.5 * age)), rng.uniform(0, np.where(drug, 30, 70))
    return pd.DataFrame({"age": age, "drug": drug, "months": np.minimum(life, followed), "died": 1 * (life < followed)})


@pytest.mark.parametrize("seed", range(3))
def test_the_pair_is_one_node_and_short_follow_up_makes_no_edge(seed):
    result = cv.learn(short_follow_up(seed), survival="months=died")
    assert list(result.nodes) == ["age", "drug", "months"]
    assert [(edge.source, edge.target) for edge in result._record.edges] == [("age", "months")]


@pytest.mark.parametrize(
    ("name", "event", "other"),
    [
        ("status", 1, 0),
        ("status", 2, 1),
        ("died", True, False),
        ("died", "Yes", "No"),
        ("vital", "Dead", "Alive"),
        ("os_status", "1:DECEASED", "0:LIVING"),
        ("end", "relapsed", "no relapse"),
        ("end", "graduated", "censored"),
        ("censored", 0, 1),
        ("is_alive", "no", "yes"),
    ],
)
def test_the_event_is_found_in_many_spellings(name, event, other):
    frame = pd.DataFrame({name: pd.Series([event, other, other, None], dtype=object)})
    np.testing.assert_array_equal(Pair("t", name).events(frame)[1], [1, 0, 0, np.nan])


def test_a_status_of_three_values_needs_the_event_named():
    data = short_follow_up(0, 200)
    data.loc[:9, "died"] = 2
    with pytest.raises(cv.InputError, match="which value of 'died' means the event"):
        load_table(data, Settings(survival="months=died"))
    assert any("died = 2, in 10 rows" in note for note in load_table(data, Settings(survival="months=died=2")).notes)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("months", "takes TIME=EVENT"),
        ("months=dead", "nearest is 'died'"),
        ("months=died=7", "no value '7'"),
        ("died=months", "'died' must be a number"),
        ("age=died", "'age' is negative"),
        ("died=died", "twice"),
    ],
)
def test_a_wrong_pair_is_refused(option, message):
    with pytest.raises(cv.InputError, match=message):
        load_table(short_follow_up(0, 100), Settings(survival=option))


def test_names_that_make_a_pair():
    pairs = "time status; futime fustat; os_months os_status; rfstime cens; tenure Churn; days_to_relapse relapsed"
    pairs += "; followUpDays DEATH_EVENT; time_to_stroke stroke; YearsAtCompany Attrition; survival_time vital_status"
    others = "hours_per_week died; days marital_status; reaction_time status; year event; time sex; age died"
    others += "; years_education status; time time_of_day; months smoking_status; freetime Pstatus"
    assert [pair for pair in pairs.split("; ") if not named_as_pair(*pair.split())] == []
    assert [pair for pair in others.split("; ") if named_as_pair(*pair.split())] == []


def test_a_study_that_ends_on_one_day_shows_its_status_by_any_name():
    rng = np.random.default_rng(0)
    free = rng.exponential(100, 300)
    data = pd.DataFrame({"week": np.minimum(free, 52), "aid": rng.integers(2, size=300), "arrest": 1 * (free < 52)})
    table = load_table(data, Settings())
    assert look_alike(table, 0) == Pair("week", "arrest", "1")
    assert any("--survival 'week=arrest'" in note for note in table.notes)
