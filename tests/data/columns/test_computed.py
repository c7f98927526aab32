import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._data.columns.close_fits import Screen, close_fits, ridge_precision
from causalvae._data.columns.computed import find_formulas
from causalvae._data.columns.cuts import find_cuts
from causalvae._data.constraints import gather, resolve
from causalvae._graph.dags import is_dag
from causalvae._settings import Settings


def people(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    height = rng.normal(1.7, 0.1, rows)
    weight = rng.normal(24, 3.5, rows) * height**2
    others = {name: rng.lognormal(3, 0.5, rows) for name in "abc"}
    return pd.DataFrame({"height": height, "weight": weight, **others, "change": rng.normal(0, 5, rows)})


def written(**options):
    return people(**options).round({"height": 2, "weight": 1, "a": 2, "b": 2, "c": 2, "change": 1})


def with_bmi(frame):
    return frame.assign(bmi=(frame.weight / frame.height**2).round(1))


def found(table):
    names = [column.name for column in table.columns]
    return {formula.text(names).replace("'", ""): formula.directed for formula in find_formulas(table)}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("formula", "digits"),
    [
        ("weight / height^2", 1),
        ("weight / height^2", 0),
        ("703 * weight / height^2", 0),
        ("a * b", 2),
        ("a * b", 4),
        ("a / b", 15),
        ("100 * change / weight", 1),
        ("a * b / c", 1),
        ("a^2", 4),
        ("log(a)", 3),
        ("a + b", 0),
        ("a - b", 1),
        ("0.25 * weight + 0.25 * a + 0.25 * b + 0.25 * c", 1),
        ("1.8 * change + 32", 0),
        ("100 * a / (a + b + c)", 1),
        ("b / (b + a)", 3),
    ],
)
def test_the_formula_and_its_direction_are_recovered(formula, digits, seed, load):
    frame = written(seed=seed)
    frame.insert(seed, "y", frame.eval(formula.replace("^", "**")).round(digits))
    table = load(frame)
    assert found(table) == {f"y = {formula}": True}
    assert [note.split(":")[0] for note in table.notes] == ["Computed from other columns"]


def test_the_digits_decide_and_not_the_look_of_the_formula(load):
    frame = with_bmi(people()).round({"height": 2})
    frame["weight"] = (frame.bmi * frame.height**2).round(1)
    assert found(load(frame[["height", "weight", "bmi"]])) == {"weight = height^2 * bmi": True}


def test_with_no_rounding_the_bits_decide(load):
    assert found(load(people().eval("y = a / b**2"))) == {"y = a / b^2": True}


def test_columns_that_were_all_rounded_afterwards_get_no_direction(load):
    table = load(with_bmi(people()).round({"height": 2, "weight": 1}))
    assert found(table) == {"bmi = weight / height^2": False}
    assert "no direction was imposed" in table.notes[0]
    assert not resolve(gather(Settings()), table)[0].required.any()


def test_gaps_slips_and_many_other_columns_do_not_hide_it(load):
    rng = np.random.default_rng(1)
    frame = with_bmi(written()).join(pd.DataFrame(rng.lognormal(size=(400, 60))).add_prefix("x"))
    frame.loc[:2, "weight"] += 20
    assert found(load(frame.mask(rng.random(frame.shape) < 0.05))) == {"bmi = weight / height^2": True}


def test_formulas_that_share_inputs_are_not_mixed(load):
    frame = written().eval("ratio = a / b").eval("product = a * b").round({"product": 2})
    assert found(load(frame)) == {"ratio = a / b": True, "product = a * b": True}


@pytest.mark.parametrize("digits", [3, 15])
def test_shares_beside_their_parts_are_not_refused(digits, load):
    parts = written()[["a", "b", "c"]]
    table = load(parts.join(parts.div(parts.sum(axis=1), axis=0).round(digits).add_suffix("s")))
    assert set(found(table)) == {"as = a / (a + b + c)", "bs = b / (b + a + c)", "cs = c / (c + a + b)"}
    assert len(table.notes) == 1


@pytest.mark.parametrize("seed", range(5))
def test_tight_laws_and_coarse_ratings_are_not_formulas(seed, load):
    rng, frame = np.random.default_rng(seed + 10), written(seed=seed)
    assert not found(load(frame.assign(y=(frame.a * frame.b * rng.normal(1, 0.002, 400)).round(2))))
    ratings = rng.normal(3, 1, (400, 1)) + rng.normal(0, 0.15, (400, 6))
    assert not found(load(pd.DataFrame(ratings.round()).add_prefix("x")))


@pytest.mark.parametrize(
    ("options", "parents"),
    [
        ({}, {"height", "weight"}),
        ({"require": ["a->bmi"]}, {"height", "weight", "a"}),
        ({"forbid": ["weight->bmi"]}, None),
        ({"require": ["bmi->a", "a->weight"]}, None),
    ],
)
def test_the_inputs_are_its_only_parents_unless_knowledge_says_otherwise(options, parents, load):
    table = load(with_bmi(written()))
    constraints, notes = resolve(gather(Settings(**options)), table)
    required, allowed = (set(np.compress(m[:, -1], table.nodes)) for m in (constraints.required, constraints.allowed))
    assert is_dag(constraints.required)
    if parents:
        assert required == allowed == parents and not notes
    else:
        assert not required and "b" in allowed and "'bmi'" in notes[0]


def test_an_input_acts_through_the_computed_column():
    frame = with_bmi(written(rows=1000)[["height", "weight"]])
    frame["pressure"] = 100 + frame.bmi + np.random.default_rng(1).normal(0, 4, 1000)
    result = cv.learn(frame, forbid=["weight->height"])
    assert result.effect("weight", "pressure").total == pytest.approx(np.mean(frame.height**-2), abs=0.05)


def cuts_in(table):
    return {(table.columns[cut.target].name, table.columns[cut.number].name): cut.starts for cut in find_cuts(table)}


def test_a_category_cut_from_a_number_is_noted_and_is_its_effect(load):
    rng = np.random.default_rng(0)
    frame = written(rows=1000).assign(school=rng.integers(4, 19, 1000))
    bands = pd.cut(frame.weight, [0, 60, 75, 200], right=False, labels=["light", "mid", "heavy"]).astype(str)
    table = load(frame.assign(dropout=frame.school < 12, band=bands.mask(rng.random(1000) < 0.1)))
    assert cuts_in(table) == {("dropout", "school"): (12,), ("band", "weight"): (60, 75)}
    assert any("'dropout' from 'school', at 12" in note for note in table.notes)
    constraints, _ = resolve(gather(Settings()), table)
    into = constraints.allowed[:, table.nodes.index("dropout")] & constraints.required[:, table.nodes.index("dropout")]
    assert np.flatnonzero(into).tolist() == [table.nodes.index("school")]


def test_a_category_that_may_be_the_cause_is_not_taken_for_a_cut(load):
    rng = np.random.default_rng(0)
    frame, yes = written(), rng.random(400) < 0.4
    effects = {
        "apart": 12 * yes + rng.uniform(size=400),
        "strong": 7 * yes + rng.normal(size=400),
        "dose": yes * frame.a,
    }
    assert not cuts_in(load(frame.assign(yes=yes, rare=frame.b >= frame.b.nlargest(2).min(), **effects)))


@pytest.mark.parametrize("shape", [(30, 50), (50, 30)])
def test_ridge_precision_is_the_inverse(shape):
    scores = np.random.default_rng(0).normal(size=shape)
    inverse = np.linalg.inv(scores.T @ scores + 0.05 * np.eye(shape[1]))
    diagonal, rows = ridge_precision(scores, 0.05, 5)
    assert diagonal == pytest.approx(inverse.diagonal()) and list(rows) == np.argsort(-diagonal)[:5].tolist()
    assert np.array(list(rows.values())) == pytest.approx(inverse[list(rows)])


@pytest.mark.parametrize("rows", [30, 150, 600])
def test_the_screen_rules_out_only_sets_without_a_close_fit(rows):
    rng, outcomes = np.random.default_rng(rows), set()
    for noise in np.tile([0, 1e-3, 3e-3, 1e-2, 1], 10):
        x = rng.normal(size=(rows, 5))
        x[:, 0] = x[:, 1] - 2 * x[:, 2] + noise * x[:, 0]
        x[np.linspace(0, rows - 1, rows // 50).astype(int), 0] += 5  # as many slips as a formula may have
        x, slack = x.round(2), np.full(5, 0.005)
        outcomes.add((Screen(x, slack).rules_out(range(5)), any(close_fits(x, slack))))
    assert (True, True) not in outcomes
    assert {(True, False), (False, True)} <= outcomes
