from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import causalvae as cv
from causalvae._data.rows import Rows
from causalvae._data.table import Column, Table
from causalvae._scm.checks.residuals import check_model


def hidden_cause():
    x, y, hidden, own_a, own_b = np.random.default_rng(0).exponential(size=(5, 1500))
    return pd.DataFrame({"x": x, "y": y, "a": x + hidden + 0.5 * own_a, "b": y + hidden + 0.5 * own_b})


def checked(values, dag):
    fit = SimpleNamespace(
        added=(),
        completed=lambda table: table,
        graph=SimpleNamespace(dag=dag),
        model=SimpleNamespace(residuals=lambda values, domains: values),
    )
    return check_model(Table(tuple(Column(f"x{k}") for k in range(len(dag))), values), fit)


def test_two_binary_columns_give_pearsons_test():
    rng = np.random.default_rng(0)
    a = rng.random(400) < 0.5
    b = rng.random(400) < 0.4 + 0.15 * a
    expected = stats.chi2_contingency(pd.crosstab(a, b), correction=False).pvalue
    p = checked(np.c_[a, b] * 1.0, np.zeros((2, 2), bool)).nodes[0].p_residuals
    assert p == pytest.approx(2 * expected, rel=0.01)


def test_unrelated_columns_do_not_change_the_test_against_a_parent():
    values, dag = np.random.default_rng(0).normal(size=(500, 60)), np.zeros((60, 60), bool)
    values[:, 1] += 0.25 * values[:, 0]
    dag[0, 1] = True
    alone, among = checked(values[:, :2], dag[:2, :2]), checked(values, dag)
    assert alone.nodes[1].flagged and alone.nodes[1].p_parents == among.nodes[1].p_parents
    assert "its cause" not in alone.flags[0].sentence


def test_under_five_percent_of_independent_residuals_are_flagged():
    rng, flagged = np.random.default_rng(0), []
    fit = SimpleNamespace(
        added=(),
        completed=lambda table: table,
        graph=SimpleNamespace(dag=np.zeros((20, 20), bool)),
        model=SimpleNamespace(residuals=lambda values, domains: values),
    )
    for _ in range(40):
        values = np.hstack([rng.standard_t(2, (300, 14)), rng.poisson(0.5, (300, 6))])
        values[rng.random(values.shape) < 0.1] = np.nan
        checks = check_model(Table(tuple(Column(f"x{k}") for k in range(20)), values), fit)
        flagged += [node.flagged for node in checks.nodes]
        assert all(node.p_residuals is not None for node in checks.nodes)
    assert np.mean(flagged) < 0.05


def test_a_model_that_fits_is_not_flagged():
    assert cv.learn(cv.simulate(nodes=10, rows=1000).data, mechanism="linear").checks.empty


@pytest.mark.parametrize(("forbid", "kind"), [([], "parent"), (["a->b", "b->a"], "residual")])
def test_a_hidden_common_cause_is_flagged_with_or_without_an_edge(forbid, kind):
    flag = cv.learn(hidden_cause(), mechanism="linear", hidden="off", forbid=forbid).checks.iloc[0]
    assert {flag.node, flag.other} == {"a", "b"} and flag.kind == kind


def test_a_missing_curve_is_flagged_and_effects_say_so():
    a, noise = np.random.default_rng(0).normal(size=(2, 1000))
    result = cv.learn(pd.DataFrame({"a": a, "b": a + 0.5 * a**2 + noise}), mechanism="linear", require=["a->b"])
    assert result.checks[["node", "other", "kind"]].to_numpy().tolist() == [["b", "a", "parent"]]
    assert any("checks flag b" in note for note in result.effect("a", "b").notes)


def test_the_subsample_ignores_the_order_of_rows_and_columns_and_is_fair_to_repeated_rows():
    rng = np.random.default_rng(0)
    values = 1.0 * (rng.random((20_000, 2)) < [0.3, 0.6])
    a, b = Column("a"), Column("b")
    sample = Rows(Table((a, b), values)).sample(2000).values
    np.testing.assert_array_equal(
        Rows(Table((b, a), rng.permutation(values)[:, ::-1])).sample(2000).values[:, ::-1], sample
    )
    assert sample.mean(axis=0) == pytest.approx([0.3, 0.6], abs=0.03)


def test_a_tied_number_and_a_category_do_not_share_their_jitter():
    rng = np.random.default_rng(0)
    rating = rng.choice([1, 2, 3, 4, 5], 400, p=[0.7, 0.18, 0.07, 0.03, 0.02])
    data = pd.DataFrame({"a": rating, "sex": rng.choice(["f", "m"], 400), "z": rng.normal(size=400)})
    assert cv.learn(data).checks.empty
