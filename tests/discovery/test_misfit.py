"""What the default learner does on tables that break its assumptions."""

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae import datasets
from causalvae._data.table import Column, Table
from causalvae._graph.knowledge import Constraints
from causalvae._scm.checks.residuals import lack_of_fit
from causalvae._scm.data import Data
from causalvae._scm.score import Scorer


def sensors(rng, name, rows=1000):
    """An even cause, read with noise, and saturating effects of it. No DAG over these readings fits them."""
    cause = rng.uniform(-1, 1, rows)
    effects = [np.tanh(1.5 * (cause + size * rng.normal(size=rows))) for size in (0.05, 0.07, 0.09)]
    return {f"{name}{at}": column for at, column in enumerate([cause + 0.1 * rng.normal(size=rows), *effects])}


@pytest.fixture
def confounded(rng):
    z1, z2, z3, *noise = rng.normal(size=(5, 1000))
    dose = z1 + z2 + z3 + 0.6 * noise[0]
    return pd.DataFrame({"z1": z1, "z2": z2, "z3": z3, "dose": dose, "y": dose + z1 + z2 + z3 + 0.5 * noise[1]})


def test_an_edge_between_columns_with_three_parents_in_common_is_kept(confounded):
    assert cv.learn(confounded, forbid="y->*").effect("dose", "y").total == pytest.approx(1, abs=0.06)


def test_unrelated_columns_that_fit_badly_change_no_edge_and_no_mark(rng, confounded):
    towns = {name: rng.integers(48, size=1000).astype(str).astype(object) + "th" for name in ("home", "work")}
    alone, among = (cv.learn(table).edges for table in (confounded, confounded.assign(**sensors(rng, "a"), **towns)))
    assert len(among) > len(alone)
    among, chances = among[among.target.isin(confounded)].reset_index(drop=True), ["p_link", "p_arrow"]
    pd.testing.assert_frame_equal(among.drop(columns=chances), alone.drop(columns=chances))
    pd.testing.assert_frame_equal(among[chances], alone[chances], atol=0.05)


def test_a_weak_cause_that_a_strong_interaction_hides_is_not_set_apart(rng, links):
    a, b, weak, noise = rng.uniform(-1, 1, size=(4, 1000))
    data = pd.DataFrame({"a": a, "b": b, "w": weak, "y": a + b + 4 * a * b + 0.04 * weak + 0.1 * noise})
    assert links(cv.learn(data).edges) == {"ay", "by", "wy"}


def test_a_shortcut_round_a_slightly_noisy_reading_is_doubtful_but_stays_in_the_model(rng):
    cause, own, blur, noise = rng.uniform(-1, 1, size=(4, 3000))
    middle = cause + 0.3 * own
    data = pd.DataFrame({"a": cause, "b": middle + 0.08 * blur, "c": middle + 0.03 * noise})
    result = cv.learn(data, forbid=["*->a", "c->*"])
    support = {row.source + row.target: row.support for row in result.edges.itertuples()}
    assert support == {"ab": "clear", "bc": "clear", "ac": "doubtful"}
    assert ["a", "c"] in result.effect("a", "c").paths
    assert cv.learn(data, forbid=["*->a", "c->*"], require="a->c").edges.support.eq("clear").all()


def test_lack_of_fit_is_found_only_at_the_node_that_no_mechanism_fits(rng):
    cause, noise = rng.uniform(-1, 1, size=(2, 1500))
    skew_that_flips = np.sign(cause) * (rng.exponential(size=1500) - 1)
    values = np.column_stack([cause, np.sin(3 * cause) + noise, np.sin(3 * cause) + skew_that_flips])
    data = Data.of(Table(tuple(map(Column, "abc")), values), Constraints.none(3))
    missed = lack_of_fit(Scorer(data, data.values, False), tuple(map(frozenset, [(), (0,), (0,)])))
    assert missed[0] == missed[1] == 0 and missed[2] > 50


def test_a_shared_code_for_not_measured_opens_an_arrow_until_it_is_declared(rng, arrows):
    cause, noise, chance = rng.uniform(size=(3, 1000))
    data = pd.DataFrame({"a": 5 + cause, "b": 5 + cause + noise}).mul(chance > 0.1, axis=0)
    assert arrows(cv.learn(data)) == {"a--b"}
    assert arrows(cv.learn(data, missing="0")) == {"a->b"}


def test_the_only_cause_of_a_count_has_a_strength():
    farmers = datasets.load("insurance").data[["age", "household"]]
    assert cv.learn(farmers, before="age").edges.strength[0] > 0.03
