"""`effect` with data: against closed forms, statsmodels and known truths."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalvae as cv
from causalvae._data.table import graph_nodes
from causalvae._graph.graph import CausalGraph, Edge, Node
from causalvae._io.view import view_of
from causalvae._queries.effects.estimators.aipw import AIPW
from causalvae._queries.effects.estimators.estimator import Sample
from causalvae._queries.effects.estimators.nuisance import CrossFit
from causalvae._queries.effects.estimators.partially_linear import PartiallyLinear
from causalvae._queries.effects.graph_criteria import GraphCriteria

ROWS = 1500


def ols(table, formula, **options):
    return pytest.importorskip("statsmodels.formula.api").ols(formula, table).fit(**options)


@pytest.fixture(scope="module")
def study(fitted):
    """The drug adds 1 for men and 3 for women, who take it more often. Each unit of dose adds 0.5 to the level."""
    rng = np.random.default_rng(0)
    age, near, *noise = rng.normal(size=(6, ROWS))
    woman = rng.random(ROWS) < 0.5
    drug = rng.random(ROWS) < expit(0.8 * age + 2 * woman - 1)
    dose = age + near + noise[0]
    table = pd.DataFrame({"age": age, "sex": np.where(woman, "f", "m"), "near": near, "drug": 1 * drug, "dose": dose})
    table["y"] = drug * (1 + 2 * woman) + age + np.abs(age) + noise[1]
    table["level"] = 0.5 * dose - age + noise[2]
    table["after"] = table.y + noise[3]
    edges = "age>drug sex>drug age>y sex>y drug>y y>after age>dose near>dose dose>level age>level"
    return table, fitted(table, edges)


def covers(interval, value):
    """Within about three standard errors."""
    return abs(np.mean(interval) - value) < 0.9 * np.ptp(interval)


def test_all_rows_the_treated_and_subgroups(study):
    table, result = study
    own = 1 + 2 * (table.sex == "f")
    effect = result.effect("drug", "y", data=table, by="sex")
    assert covers(effect.total_interval, own.mean()) and np.ptp(effect.total_interval) < 0.3
    assert (effect.estimator, effect.adjusted_for) == ("aipw", ["age", "sex"])
    assert effect.estimates["crude"].total == pytest.approx(table.groupby("drug").y.mean().diff()[1])
    assert covers(effect.subgroups["f"].interval, 3) and covers(effect.subgroups["m"].interval, 1)
    assert effect.subgroups_p < 1e-6
    treated = result.effect("drug", "y", data=table, on="treated")
    assert covers(treated.total_interval, own[table.drug == 1].mean()) and treated.total > effect.total + 0.25
    arms = table.groupby("drug").age
    assert effect.balance[0].before == pytest.approx(arms.mean().diff()[1] / arms.var(ddof=0).mean() ** 0.5)
    assert max(abs(line.after) for line in effect.balance) < 0.1


def test_a_linear_case_agrees_with_least_squares_and_its_robustness_value(study):
    table, result = study
    effect, line = result.effect("dose", "level", data=table), ols(table, "level ~ dose + age + near", cov_type="HC1")
    assert effect.total == pytest.approx(line.params.dose, abs=0.15 * line.bse.dose)
    assert np.ptp(effect.total_interval) == pytest.approx(np.ptp(line.conf_int(0.1).loc["dose"]), rel=0.03)
    plain = ols(table, "level ~ dose + age + near")
    f = plain.tvalues / plain.df_resid**0.5
    assert effect.sensitivity.robustness_value == pytest.approx(((f**4 + 4 * f**2) ** 0.5 - f**2).dose / 2, rel=0.03)
    assert effect.sensitivity.strongest == "age" and effect.instruments == ["near"]
    assert effect.sensitivity.strongest_on_outcome == pytest.approx((f**2 / (1 + f**2)).age, rel=0.03)


@pytest.mark.parametrize("estimator", [AIPW, PartiallyLinear])
@pytest.mark.parametrize("blind", ["outcome", "cause", "both"])
def test_either_model_may_be_wrong(monkeypatch, estimator, blind):
    rng, rows, given = np.random.default_rng(0), 4000, CrossFit.given
    x, *noise = rng.normal(size=(3, rows))
    cause = 1.0 * (rng.random(rows) < expit(1.5 * np.cos(2 * x))) if estimator is AIPW else np.cos(2 * x) + noise[0]

    def without_inputs(self, target, lead, settings):
        wrong = blind in ("both", "cause" if lead is None else "outcome")
        return given(CrossFit(np.empty((0, rows)), ones, folds) if wrong else self, target, lead, settings)

    monkeypatch.setattr(CrossFit, "given", without_inputs)
    ones, folds = np.ones(rows), np.arange(rows) % 2
    rows_ = Sample(cause, (cause + 2 * np.cos(2 * x) + noise[1])[None], x[None], ones, np.arange(rows), folds)
    found = estimator(rows_, np.array([0.0, 1.0]))
    error = abs(found.total(ones > 0).value[0] - 1)
    assert error > 0.5 if blind == "both" else error < 0.12


def test_trees_take_what_splines_cannot():
    inputs = np.random.default_rng(0).normal(size=(3, 3000))
    truth = 1.0 * (inputs[0] > 0.5) * (inputs[1] > -0.3) * (np.abs(inputs[2]) < 1)
    predict = CrossFit(inputs, np.ones(3000), np.arange(3000) % 2)
    assert np.std(predict(2 * truth) - 2 * truth) < 0.45 * np.std(2 * truth) and predict.used_trees


def test_an_instrument_agrees_with_two_stage_least_squares(fitted):
    rng = np.random.default_rng(0)
    x, z, unseen, spare, *noise = rng.normal(size=(6, ROWS))
    t = z + x + unseen + noise[0]
    table = pd.DataFrame({"x": x, "z": z, "t": t, "y": t + x + 2 * unseen + noise[1], "spare": spare})
    result = fitted(table, "x>t x>y z>t t>y")
    effect, first = result.effect("t", "y", data=table, instrument="z"), ols(table, "t ~ z + x", cov_type="HC1")
    gmm = pytest.importorskip("statsmodels.sandbox.regression.gmm")
    two_stage = gmm.IV2SLS(table.y, table[["t", "x"]].assign(one=1), table[["z", "x"]].assign(one=1)).fit()
    assert effect.total == pytest.approx(two_stage.params.t, abs=0.2 * two_stage.bse.t)
    assert np.ptp(effect.total_interval) == pytest.approx(2 * 1.645 * two_stage.bse.t, rel=0.08)
    assert effect.first_stage.f == pytest.approx(first.tvalues.z**2, rel=0.05) and not effect.first_stage.weak
    assert "weak instrument" in str(result.effect("t", "y", data=table, instrument="spare"))
    assert "contradicts the instrument" in str(result.effect("t", "y", data=table, instrument="x"))


def test_weights_undo_a_biased_sample(study):
    table, result = study
    chance = np.where(table.sex == "f", 0.3, 1)
    sample = table.assign(w=1 / chance)[np.random.default_rng(1).random(ROWS) < chance]
    plain, weighted = (result.effect("drug", "y", data=sample, weights=w) for w in (None, "w"))
    assert plain.total < 1.65 and covers(weighted.total_interval, 2) and "weighted by w" in weighted.methods


def test_rows_with_gaps_stay_in(study):
    table, result = study
    rng, gappy = np.random.default_rng(1), table.copy()
    gappy.loc[rng.random(ROWS) < 0.4, "age"] = np.nan
    effect = result.effect("dose", "level", data=gappy)
    assert covers(effect.total_interval, 0.5) and effect.estimates["robust"].rows == ROWS
    lost = table.assign(y=table.y.mask((table.sex == "f") & (rng.random(ROWS) < 0.6)))
    assert covers(result.effect("drug", "y", data=lost).total_interval, 2)


def test_a_curve_levels_and_a_risk(fitted):
    rng = np.random.default_rng(0)
    x, *noise = rng.normal(size=(3, ROWS))
    dose, ward = x + noise[0], np.array(["a", "b", "c"])[np.digitize(x + rng.logistic(size=ROWS), [-1, 1])]
    ill = rng.random(ROWS) < expit(x - 1.5 * (ward == "c"))
    table = pd.DataFrame({"x": x, "dose": dose, "y": np.cos(dose) + x + 0.3 * noise[1], "ward": ward, "ill": ill})
    result = fitted(table, "x>dose x>y dose>y x>ward x>ill ward>ill")
    effect = result.effect("dose", "y", data=table, from_=0, to=2)
    doses, means = np.transpose(effect.curve)
    np.testing.assert_allclose(means, np.cos(doses) + x.mean(), atol=0.1)
    assert covers(effect.total_interval, np.cos(2) - 1)
    risk, (before, after) = result.effect("ward", "ill", data=table, from_="a", to="c"), expit([x, x - 1.5]).mean(1)
    assert covers(risk.total_interval["True"], after - before) and covers(risk.risk_ratio_interval, after / before)
    assert sum(risk.total.values()) == pytest.approx(0)


def test_subjects_are_compared_with_themselves_and_counted_once():
    rng, who = np.random.default_rng(0), np.arange(600) // 10
    level, own = rng.normal(size=(2, 60))[:, who]
    t = level + rng.normal(size=600)
    table = pd.DataFrame({"who": who, "t": t, "y": (1 + own / 2) * t + 2 * level + rng.normal(size=600)})
    effect = cv.learn(table, subject="who", require="t->y", mechanism="linear").effect("t", "y", data=table)
    within = table - table.groupby("who").transform("mean")
    line = ols(within, "y ~ t", cov_type="cluster", cov_kwds={"groups": who})
    assert effect.total == pytest.approx(line.params.t, abs=0.25 * line.bse.t) and "60 subjects" in effect.methods
    assert np.ptp(effect.total_interval) == pytest.approx(np.ptp(line.conf_int(0.1).loc["t"]), rel=0.12)


def test_confounders_too_weak_for_edges_count_if_they_are_known_to_come_first():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1000, 8))).add_prefix("x")
    pull = 0.1 * table.iloc[:, :7].sum(axis=1)
    table["t"] = pull + rng.normal(size=1000)
    table["y"] = table.t + pull + rng.normal(size=1000)
    result = cv.learn(table, forbid=["[ty]->x*", "y->t"], mechanism="linear")
    effect = result.effect("t", "y")
    assert len(result.edges) < 8 and set(effect.adjusted_for) == set(table) - {"t", "y"}
    assert covers(effect.total_interval, 1)


def test_confounders_that_act_through_a_bend_or_a_product_count_without_an_edge():
    a, b, c, spare, *noise = np.random.default_rng(0).normal(size=(6, 800))
    t = a + np.abs(b) + a * c + noise[0]
    table = pd.DataFrame({"a": a, "b": b, "c": c, "spare": spare, "t": t, "y": t + a + b**2 + a * c + noise[1]})
    result = cv.learn(table, forbid=["[bcs]*->*", "*->[abcs]*", "y->t"], mechanism="linear")
    effect = result.effect("t", "y", data=table)
    assert set(effect.adjusted_for) >= set("abc") and covers(effect.total_interval, 1)


def test_the_graph_warns_of_an_unsafe_choice(study):
    table, result = study
    safe, open_, late = (
        " ".join(result.effect("dose", "level", data=table, adjust=names).notes) for names in ("age", [], ["age", "y"])
    )
    assert "unsafe" not in safe + late and "back door open through age" in open_
    assert "after may follow from" in str(result.effect("drug", "y", data=table, adjust=["age", "sex", "after"]))


def test_a_given_graph_with_no_path_is_no_finding_unless_it_is_overruled(study):
    table, result = study
    effect = result.effect("dose", "y", data=table)
    assert (effect.total, effect.estimator) == (0, "graph") and "--adjust" in effect.notes[-1]
    assert covers(result.effect("dose", "y", data=table, adjust="age").total_interval, 0)


@pytest.mark.parametrize(
    ("edges", "held", "confounders", "untold"),
    [
        ("H>t H>w w>y t>y", "w", "", ""),
        ("H>w w>t H>y t>y", "w", "", ""),
        ("H>t H>y t>y H>p H>q H>m y>m", "pq", "H", ""),
        ("H>t H>y t>y", "", "H", "H"),
        ("H>t H>y t>y z>t", "z", "H", ""),
        ("H>t H>y t>m m>y", "", "H", ""),
    ],
)
def test_what_hidden_causes_leave_of_a_back_door(edges, held, confounders, untold):
    names = list(dict.fromkeys("ty" + edges.replace(">", "").replace(" ", "")))
    nodes = tuple(Node(name, hidden=name == "H") for name in names)
    doors = GraphCriteria(CausalGraph(nodes, tuple(Edge(*edge.split(">")) for edge in edges.split())), 0, 1)
    found = doors.adjustment_set()
    answers = ["".join(names[at] for at in own) for own in (found, doors.confounders(found), doors.unidentified(found))]
    assert answers == [held, confounders, untold]


@pytest.mark.parametrize("proxies", ["", "pqr"])
def test_a_hidden_cause_is_allowed_for_or_said_to_hide_the_effect(fitted, proxies, tmp_path):
    h, *noise = np.random.default_rng(0).normal(size=(6, ROWS))
    table = pd.DataFrame({"t": h + noise[0], "y": 2 * h + noise[0] + noise[1]})
    table = table.assign(**{name: h + own for name, own in zip(proxies, noise[2:], strict=False)})
    record = fitted(table.assign(H=h), "t>y " + " ".join(f"H>{name}" for name in table))._record
    columns = (*record.columns[:-1], replace(record.columns[-1], added="hidden"))
    graph = replace(record.graph, nodes=graph_nodes(columns))
    result = cv.Result(view_of(replace(record, columns=columns[:-1], added=columns[-1:], graph=graph)))
    for data in (None, table):
        effect = result.effect("t", "y", data=data)
        assert (effect.hidden, set(effect.adjusted_for)) == (["H"], set(proxies))
        if proxies:  # adjusting for them alone gives 1.2
            assert effect.total == pytest.approx(1, abs=0.07) and "has a hidden cause" in str(effect)
        else:
            assert effect.total_range == pytest.approx((0, 1.5), abs=0.07) and "cannot be told" in str(effect)
    effect.save(tmp_path / "effect.html")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda table: table.drop(columns="age"), {}, "do not match the result: the table lacks 'age'"),
        (lambda table: table.assign(sex="x"), {}, "no level 'x'"),
        (lambda table: table[table.drug == 0], {}, "the arm where drug is 1 is empty"),
        (lambda table: table.assign(drug=1 * (table.age > 0))[table.age.abs() > 0.4], {}, "no overlap.*above all age"),
        (lambda table: table.assign(w=table.age), {"weights": "w"}, "'w' is negative in"),
        (lambda table: table.assign(arm=table.drug), {"by": "arm", "adjust": []}, "above all arm"),
        (lambda table: table, {"by": "after"}, "follows from"),
        (lambda table: table, {"adjust": "y"}, "part of the question"),
        (lambda table: table, {"instrument": "naer"}, "nearest is 'near'"),
        (lambda table: table, {"level": 95}, "such as 0.95"),
        (lambda table: table, {"before": "age", "after": "age"}, "both name 'age'"),
        (lambda table: table, {"instrument": "near", "on": "treated"}, "--on does not apply"),
    ],
)
def test_bad_rows_and_options(study, change, options, message):
    with pytest.raises(cv.InputError, match=message):
        study[1].effect("drug", "y", data=change(study[0]), **options)


def test_an_empty_subgroup_and_other_units_get_notes(study):
    table, result = study
    effect = result.effect("drug", "y", data=table[table.sex == "f"].assign(age=lambda t: 50 + t.age), by="sex")
    assert effect.subgroups["m"].total is None and "sex is m: it is empty" in str(effect)
    assert "age has the median" in effect.notes[0]


def test_the_command_writes_a_page_a_plot_and_json_that_the_report_takes(cli, study, tmp_path):
    name = "<script>$x^</script>"
    table = study[0][["age", "sex", "drug", "y"]].rename(columns={"age": name})
    table.to_csv("rows.csv", index=False)
    cv.learn(table, forbid=["y->*", "drug->sex", f"drug->{name}"], mechanism="linear").save("r.json")
    outputs = ["-o", "e.html", "-o", "e.json", "-o", "e.png"]
    done = cli("effect", "r.json", "drug", "y", "--data", "rows.csv", "--by", "sex", "--json", *outputs)
    answer, page = json.loads(done.out), (tmp_path / "e.html").read_text()
    assert answer == json.loads((tmp_path / "e.json").read_text()) and answer["estimator"] == "aipw"
    assert json.loads(json.dumps(cv.Effect.from_dict(answer).to_dict())) == answer
    assert "<script" not in page and "cross-fitted over 10 folds" in page and page.count("<img") == 3
    assert (tmp_path / "e.png").read_bytes().startswith(b"\x89PNG")
    assert cli("show", "r.json", "--effect", "e.json", "--effect", "sex->y", "-o", "report.html").status == 0
    report = (tmp_path / "report.html").read_text()
    assert report.index(f"{answer['total']:+.4g}") < report.index("etting sex to") < report.index('id="graph"')
    assert "overwritten" in cli("effect", "r.json", "drug", "y", "-o", "r.json").err


@pytest.mark.parametrize(
    ("name", "spread", "noted"), [("sampling_weight", 0.2, 1), ("weight", 0.2, 0), ("weight", 1, 1)]
)
def test_learn_notes_a_column_like_sampling_weights(name, spread, noted):
    from causalvae._data.load import load_table
    from causalvae._settings import Settings

    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=200), name: rng.lognormal(4, spread, 200)})
    assert sum("--weights" in note for note in load_table(table, Settings()).notes) == noted


def test_an_effect_does_not_depend_on_the_order_or_units_of_columns(study, fitted):
    table, edges = study[0][["age", "sex", "drug", "y"]], "age>drug sex>drug age>y sex>y drug>y"
    other = table.iloc[::-1, ::-1].assign(age=12 * table.age + 400)
    totals = [fitted(own, edges).effect("drug", "y", data=own).total for own in (table, other)]
    assert totals[0] == pytest.approx(totals[1], rel=1e-6)


def test_levels_that_are_numbers_stand_apart_from_their_chances(study):
    assert re.search(r"at f: 0 \([\d.]+%\), 1 \([\d.]+%\)", str(study[1].effect("sex", "drug")))
