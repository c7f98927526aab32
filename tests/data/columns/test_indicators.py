import re
import shlex
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._data.columns.indicators import _log_chance
from causalvae._data.constraints import gather, resolve
from causalvae._settings import Settings


def plans(rows=900, **options):
    """Plan b adds 2 to spend, and plan c adds 4."""
    rng = np.random.default_rng(0)
    plan = rng.choice(list("abc"), rows)
    table = pd.DataFrame({"plan": plan, "spend": 2.0 * (plan == "b") + 4 * (plan == "c") + rng.normal(0, 0.5, rows)})
    return pd.get_dummies(table, **{"dtype": int} | options), plan


def advice(table):
    notes = [note for note in table.notes if "spell one category" in note]
    return [shlex.split(re.search(r"--node .*'", note).group())[1::2] for note in notes]


@pytest.mark.parametrize("dtype", [int, bool])
@pytest.mark.parametrize(("drop_first", "first"), [(True, "(none)"), (False, "plan_a")])
def test_the_node_that_the_note_names_makes_one_category(drop_first, first, dtype, load, save):
    data, plan = plans(drop_first=drop_first, dtype=dtype)
    assert advice(load(save(data))) == [["plan=plan_*"]]
    table = load(save(data), node="plan=plan_*")
    assert table.nodes == ("spend", "plan") and table.columns[1].levels == (first, "plan_b", "plan_c")
    assert table.values[:, 1].tolist() == ["abc".index(level) for level in plan] and not advice(table)


def test_columns_with_nothing_common_in_their_names_are_listed(load):
    data = plans(drop_first=True)[0].set_axis(["group", "north", "west"], axis=1)
    assert advice(load(data)) == [["group_level=north", "group_level=west"]]


def test_many_small_levels_are_found_beside_rare_flags_that_are_not(load):
    rng = np.random.default_rng(0)
    flags = pd.DataFrame(rng.random((300, 60)) < 0.03).add_prefix("flag")
    assert not advice(load(flags))
    towns = pd.get_dummies(rng.integers(0, 20, 300), prefix="town", drop_first=True)
    assert advice(load(flags.join(towns))) == [["town=town_*"]]


def test_the_chance_of_never_meeting_is_that_of_brute_force():
    draws = list(product(*(combinations(range(6), count) for count in (2, 1, 2))))
    assert np.exp(_log_chance([2, 1, 2], 6)) == pytest.approx(np.mean([len({*a, *b, *c}) == 5 for a, b, c in draws]))


def test_overlapping_or_continuous_columns_stay_a_vector(load):
    data = plans(drop_first=True)[0]
    assert load(data, node="plan=plan_*", continuous="plan_*").columns[-1].block == "plan"
    data.loc[0, ["plan_b", "plan_c"]] = 1
    table = load(data, node="plan=plan_*")
    assert table.columns[-1].block == "plan" and "is a vector" in table.notes[0]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    path = tmp_path_factory.mktemp("plans") / "r.json"
    cv.learn(plans(drop_first=True)[0], node="plan=plan_*", require="plan->spend", mechanism="linear").save(path)
    return cv.load(path)


def test_a_joined_category_is_a_cause_and_an_outcome(result):
    assert result.effect("plan", "spend", from_="(none)", to="plan_b").total == pytest.approx(2, abs=0.15)
    assert result.effect("spend", "plan").total == {"(none)": 0, "plan_b": 0, "plan_c": 0}


def test_samples_have_the_columns_of_the_table(result):
    rows = result.sample(500)
    assert list(rows) == ["spend", "plan_b", "plan_c"]
    assert set(zip(rows.plan_b, rows.plan_c, strict=True)) == {(0, 0), (1, 0), (0, 1)}
    pd.testing.assert_frame_equal(result.sample(9, do={"plan_c": 1}), result.sample(9, do={"plan": "plan_c"}))
    assert result.sample(9, do={"plan_c": 1}).plan_c.eq(1).all()
    with pytest.raises(cv.InputError, match="several levels"):
        result.sample(9, do={"plan_c": 0})


def test_gaps_are_filled_in_the_columns_of_the_table(result):
    nan = np.nan
    rows = pd.DataFrame({"spend": [0, 4, nan, 2], "plan_b": [nan, nan, 1, 0], "plan_c": [nan, nan, nan, nan]})
    filled, spread = result.impute(rows, uncertainty=True)
    assert filled[["plan_b", "plan_c"]].to_numpy().tolist() == [[0, 0], [0, 1], [1, 0], [0, 0]]
    assert filled.spend[2] == pytest.approx(2, abs=0.2) and list(filled) == list(spread) == list(rows)
    assert spread.plan_c[2:].tolist() == [0, 0.5]
    with pytest.raises(cv.InputError, match="row 1 has a 1 in several"):
        result.impute(pd.DataFrame({"plan_b": [1], "plan_c": [1]}))


def test_knowledge_may_name_the_columns_that_were_joined(load, numbers):
    group = np.arange(200) % 3
    table = load(numbers.assign(black=(group == 1) * 1, hisp=(group == 2) * 1), node=["group=black", "group=hisp"])
    constraints, _ = resolve(gather(Settings(require="hisp->b")), table)
    assert np.argwhere(constraints.required).tolist() == [[table.nodes.index("group"), table.nodes.index("b")]]
