"""Weak effects, long tables, causes that act together and dense graphs."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalvae as cv


def survey(rng, rows=2000, nodes=15, edges=35):
    """Weak effects, skewed noise, and some yes/no and rounded columns."""
    weights, pairs = np.zeros((nodes, nodes)), np.transpose(np.triu_indices(nodes, 1))
    weights[tuple(rng.permutation(pairs)[:edges].T)] = rng.uniform(0.15, 0.35, edges) * rng.choice([-1, 1], edges)
    values = np.zeros((rows, nodes))
    for node in range(nodes):
        value = values @ weights[:, node] + (rng.gamma(4, size=rows) - 4) / 2
        value = 1.0 * (value > 0.2) if node % 5 == 1 else np.round(2 * value) if node % 5 == 3 else value
        values[:, node] = value / value.std()
    names = [f"x{node}" for node in range(nodes)]
    truth = pd.DataFrame([(names[a], names[b]) for a, b in np.argwhere(weights)], columns=["source", "target"])
    return pd.DataFrame(values, columns=names), truth


def test_a_survey_of_weak_effects(rng, links):
    data, truth = survey(rng)
    edges = cv.learn(data).edges
    assert len(links(edges) ^ links(truth)) <= 3
    assert (edges.support == "doubtful").mean() <= 0.1


@pytest.mark.parametrize(
    ("recipe", "most_wrong"),
    [({}, 2), ({"mechanism": "gp"}, 1), ({"noise": "uniform"}, 1), ({"categorical": 0.3, "missing": 0.05}, 4)],
)
def test_accuracy_at_the_size_of_the_benchmark(links, recipe, most_wrong):
    simulation = cv.simulate(nodes=20, rows=1000, seed=1, **recipe)
    assert len(links(cv.learn(simulation.data, **simulation.options).edges) ^ links(simulation.truth)) <= most_wrong


@pytest.mark.parametrize("noise", ["normal", "exponential"])
def test_a_small_effect_in_a_long_trial_is_kept_and_sized_on_all_rows(rng, arrows, noise):
    rows = 60_000
    treated, (age, spare) = rng.integers(2, size=rows), rng.normal(size=(2, rows))
    outcome = 0.05 * treated + age + getattr(rng, noise)(size=rows)
    data = pd.DataFrame({"treated": treated, "age": age, "spare": spare, "outcome": outcome})
    result = cv.learn(data, forbid=["outcome->*"])
    slope = np.linalg.lstsq(np.column_stack([treated, age, np.ones(rows)]), outcome)[0][0]
    assert arrows(result) == {"treated->outcome", "age->outcome"}
    assert result.effect("treated", "outcome").total == pytest.approx(slope, rel=0.01)
    weight = result.edges.set_index("source").weight["treated"]
    assert weight * outcome.std() / treated.std() == pytest.approx(slope, rel=0.06)


def test_the_causes_of_a_rare_treatment_are_judged_on_all_rows(rng, arrows):
    need, luck = rng.normal(size=(2, 16_000))
    data = pd.DataFrame({"need": need, "luck": luck, "treated": rng.random(16_000) < expit(-5 + need + 0.45 * luck)})
    assert arrows(cv.learn(data, forbid="treated->*")) == {"need->treated", "luck->treated"}


@pytest.mark.parametrize("outcome", ["number", "yes/no"])
def test_categories_that_act_only_together(rng, arrows, outcome):
    (drug, sex), (age, noise) = rng.integers(2, size=(2, 2000)), rng.logistic(size=(2, 2000))
    y = 1.5 * (drug == sex) + 0.5 * age + noise - 0.75
    data = pd.DataFrame({"drug": drug, "sex": sex, "age": age, "y": y if outcome == "number" else y > 0})
    assert arrows(cv.learn(data, forbid="y->*" if outcome == "yes/no" else ())) == {"drug->y", "sex->y", "age->y"}


@pytest.mark.parametrize("commoner", ["no", "yes"])
def test_a_yes_no_column_gives_signed_weights(rng, commoner):
    smokes = rng.random(2000) < (0.3 if commoner == "no" else 0.7)
    lung = rng.normal(size=2000) - smokes
    data = pd.DataFrame({"smokes": np.where(smokes, "yes", "no"), "lung": lung, "runs": rng.logistic(size=2000) < lung})
    weight = cv.learn(data, require=["smokes->lung", "lung->runs"]).edges.set_index("source").weight
    assert weight["smokes"] == pytest.approx(np.corrcoef(smokes, lung)[0, 1], abs=0.01)
    assert weight["lung"] == pytest.approx(np.corrcoef(lung, data.runs)[0, 1], abs=0.04)


def test_few_arrows_of_dense_graphs_are_backwards(rng):
    right = backwards = 0
    for density in (0.75, 0.75, 0.75, 0.5, 0.5):
        weights = np.triu(rng.random((12, 12)) < density, 1) * rng.uniform(0.3, 1, (12, 12)) * rng.choice([-1, 1], 12)
        data = pd.DataFrame(rng.normal(size=(1000, 12)) @ np.linalg.inv(np.eye(12) - weights))
        edges = cv.learn(data.rename(columns=str), mechanism="linear", hidden="off").edges
        edges = edges.query("oriented_by == 'data'")
        ends = edges.source.astype(int), edges.target.astype(int)
        right, backwards = right + np.count_nonzero(weights[ends]), backwards + np.count_nonzero(weights.T[ends])
    assert right >= 20 and backwards <= right / 9
