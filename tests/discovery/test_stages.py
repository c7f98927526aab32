"""The stages as a list, and that a small change to a table makes a small change to its graph."""

import logging

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._data.table import Column, Table
from causalvae._discovery.learner import STAGES
from causalvae._graph.knowledge import Constraints
from causalvae._run import run
from causalvae._scm.data import Data
from causalvae._scm.latent.hidden import Linearised
from causalvae._scm.score import Scorer
from causalvae._settings import Settings


def test_every_stage_reports_itself_and_can_be_left_out(rng, caplog):
    chain = rng.normal(size=(500, 3)).cumsum(axis=1)
    caplog.set_level(logging.INFO, "causalvae.stages")
    run(chain, Settings(), ablation={"without": ("curves",)}, with_summaries=False)
    changed = {record.args[0]: record.args[2] for record in caplog.records}
    assert list(changed) == [stage.name for stage in STAGES if stage.name != "curves"]
    assert changed["lines"] == 2 and changed["prune"] == 0


def with_a_batch(rng, rows):
    """A hidden cause of six columns, among which a → b, and beside them f → g → h."""
    values = rng.normal(size=(rows, 8))
    values[:, :6] += rng.normal(size=(rows, 1)) * rng.uniform(0.8, 1.3, 6)
    for cause, effect in ((0, 1), (5, 6), (6, 7)):
        values[:, effect] -= 0.7 * values[:, cause]
    return pd.DataFrame(values, columns=list("abcdefgh"))


SMALL_CHANGES = {
    "one more row": lambda table, rng: pd.concat([table, table.mean().to_frame().T], ignore_index=True),
    "one gap": lambda table, rng: table.assign(c=table.c.mask(table.index == 3)),
    "an unrelated column": lambda table, rng: table.assign(z=rng.normal(size=len(table))),
    "a category": lambda table, rng: table.assign(z=np.where(table.h + rng.normal(0, 3, len(table)) > 0, "yes", "no")),
    "other names": lambda table, rng: table.rename(columns=lambda name: f"{rng.integers(10)}{name}"),
}


def structure(table):
    """The links among the first eight columns, and the effects of each hidden cause."""
    result = run(table, Settings(), with_summaries=False)
    pairs = {"".join(sorted(a[-1] + b[-1])) for a, b in zip(result.edges.source, result.edges.target, strict=True)}
    effects = {name[-1] for name in result.hidden.column}
    return {pair for pair in pairs if "z" not in pair} | effects


@pytest.mark.parametrize("seed", range(2))
def test_one_more_row_gap_or_column_changes_little(rng):
    table = with_a_batch(rng, 600)
    before = structure(table)
    assert len(before ^ {"ab", "fg", "gh", *"abcdef"}) <= 1
    moved = {name: len(before ^ structure(change(table, rng))) for name, change in SMALL_CHANGES.items()}
    assert max(moved.values()) <= 1 and moved["other names"] == 0, moved


@pytest.mark.parametrize("seed", range(2))
def test_no_arrow_is_lost_when_the_rows_outgrow_the_score(rng, arrows, monkeypatch):
    monkeypatch.setattr("causalvae._discovery.state.HELD_ROWS", 1000)
    a, b, *noise = rng.normal(size=(5, 1001))
    c = a + b + noise[0]
    table = pd.DataFrame({"a": a, "b": b, "c": c, "d": c + noise[1], "e": 0.5 * c + noise[2]})
    assert arrows(cv.learn(table)) == arrows(cv.learn(table[:1000])) == {"a->c", "b->c", "c->d", "c->e"}


@pytest.mark.parametrize("seed", range(3))
def test_curves_of_columns_with_few_values_leave_the_features_positive_definite(rng):
    values = (rng.poisson(0.3, (700, 6)) + rng.poisson(0.3, (700, 1))).astype(float)
    data = Data.of(Table(tuple(map(Column, "abcdef")), values), Constraints.none(6))
    gram = Linearised(Scorer(data, data.values, False), data, False, np.ones((6, 6), bool)).score.features.gram
    assert np.linalg.eigvalsh(gram)[0] > 1e-3
    np.testing.assert_allclose(gram.diagonal(), 1, atol=1e-4)


def test_where_many_edges_are_faint_the_cheaper_cost_finds_more_true_ones_than_false():
    errors = {(): 0, ("faint-edges",): 0}
    for seed in range(4):
        simulation = cv.simulate(nodes=50, effect_size=0.2, seed=seed)
        for without in errors:
            settings = Settings(mechanism="linear", hidden="off")
            result = run(simulation.data, settings, ablation={"without": without}, with_summaries=False)
            errors[without] += cv.evaluate(result, simulation.truth).shd
    assert errors[()] < 0.95 * errors["faint-edges",]
