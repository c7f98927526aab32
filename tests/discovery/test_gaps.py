"""Gaps, modalities and vector-valued nodes, and the model that fills them in."""

import json

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._data.load import load_table
from causalvae._discovery.learner import learn_dag_gnn
from causalvae._discovery.methods import DagGnnSettings
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.model import SCM
from causalvae._settings import Settings

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def walk(rng):
    """The chain a → b → c → d, with slopes and noise of 1."""
    return pd.DataFrame(rng.normal(size=(1500, 4)).cumsum(axis=1), columns=list("abcd"))


@pytest.mark.parametrize("mechanism", ["auto", "linear"])
def test_gaps_that_depend_on_a_seen_column_leave_a_gaussian_chain_as_it_is(walk, rng, arrows, mechanism):
    data = walk.assign(b=walk.b.mask(walk.a > 0.5), c=walk.c.mask(rng.random(len(walk)) < 0.3))
    result = cv.learn(data, mechanism=mechanism)
    assert arrows(result) == {"a--b", "b--c", "c--d"}
    np.testing.assert_allclose(result.edges.strength, [3 / 4, 2 / 3, 1 / 2], atol=0.06)


def test_weights_with_gaps_that_depend_on_a_seen_column_are_on_the_full_scale(walk):
    edges = cv.learn(walk[["a", "b"]].assign(b=walk.b.mask(walk.a > 0.5)), require="a->b").edges
    assert edges.weight[0] == pytest.approx(2**-0.5, abs=0.04)


def test_a_pair_never_seen_together_gets_no_edge(walk, links):
    first_half = walk.index < 750
    data = walk.assign(b=walk.b.mask(first_half), c=walk.c.mask(~first_half))
    result = cv.learn(data, modality={"left": "b", "right": "c"})
    assert links(result.edges) >= {"ab", "cd"}
    assert "bc" not in links(result.edges)


def test_a_block_of_columns_is_one_node(walk, rng, links):
    scan = pd.DataFrame(np.outer(walk.b, rng.normal(size=12)) + 0.3 * rng.normal(size=(1500, 12))).add_prefix("px")
    result = cv.learn(walk.drop(columns="b").join(scan), node={"b": "px*"})
    assert links(result.edges) == {"ab", "bc", "cd"}
    assert result.edges.weight.isna().tolist() == result.edges[["source", "target"]].eq("b").any(axis=1).tolist()


def test_filled_cells_are_near_the_conditional_mean_with_honest_intervals(walk, rng):
    gaps = rng.random(walk.shape) < 0.25
    gaps[gaps.all(axis=1)] = False
    data, covariance = walk.mask(gaps), np.minimum.outer(range(1, 5), range(1, 5))
    best = walk.to_numpy(copy=True)
    for row, gap in zip(best, gaps, strict=True):
        row[gap] = covariance[gap][:, ~gap] @ np.linalg.solve(covariance[~gap][:, ~gap], row[~gap])
    filled, deviation = cv.learn(data).impute(data, uncertainty=True)
    error = (filled - walk).to_numpy()
    assert not error[~gaps].any()
    assert error[gaps].std() < 1.1 * (best - walk.to_numpy())[gaps].std()
    assert 0.85 < np.mean(np.abs(error[gaps]) < 1.645 * deviation.to_numpy()[gaps]) < 0.95


def test_a_gap_is_filled_along_the_curve(rng):
    a, noise = rng.normal(size=(2, 800))
    result = cv.learn(pd.DataFrame({"a": a, "b": a**2 + 0.3 * noise}))
    filled, deviation = result.impute(pd.DataFrame({"a": [-1.2, 0, 1.2], "b": np.nan}), uncertainty=True)
    np.testing.assert_allclose(filled.b, [1.44, 0, 1.44], atol=0.2)
    np.testing.assert_allclose(deviation.b, 0.3, atol=0.12)


def model_of(data, **options):
    table = load_table(data, Settings(**options))
    settings = DagGnnSettings(without=("train",))
    return table, learn_dag_gnn(table, Constraints.none(len(table.nodes)), settings, Monitor()).model


def test_the_noise_of_a_models_own_rows_is_standard_normal_and_independent(seed):
    data = cv.simulate(nodes=6, rows=800, mechanism="gp", noise="mixed", heteroscedastic=1, categorical=0.3, seed=seed)
    model = model_of(data.data)[1]
    noise = model.residuals(model.sample(20_000, np.random.default_rng(0)))
    np.testing.assert_allclose(noise.mean(axis=0), 0, atol=0.04)
    np.testing.assert_allclose(np.cov(noise.T), np.eye(6), atol=0.06)


def test_a_model_is_the_same_after_a_trip_through_json(seed):
    simulation = cv.simulate(
        nodes=7, rows=500, mechanism="mlp", skewed=0.5, categorical=0.3, missing=0.03, domains=2, shifted=0.3, seed=seed
    )
    table, model = model_of(simulation.data, **simulation.options)
    loaded = SCM.from_dict(json.loads(json.dumps(model.to_dict(), allow_nan=False)))
    rows, domains = table.values[::10], table.domain_of_row[::10]
    for use in (
        lambda model: model.sample(50, np.random.default_rng(0)),
        lambda model: model.residuals(rows, domains),
        lambda model: model.impute(rows, domains),
        lambda model: np.column_stack([model.expected(position, rows) for position in range(7)]),
    ):
        np.testing.assert_allclose(use(loaded), use(model), rtol=1e-9)


def test_a_few_gaps_in_a_count_leave_its_links_as_they_are(links):
    """A draw between two counts once made the rounding step look finer, and its noise look peaked."""
    for seed in range(5):
        rng = np.random.default_rng(seed)
        cause = rng.normal(size=600)
        data = pd.DataFrame({"a": cause, "b": rng.poisson(np.exp(1 + 0.2 * cause)), "c": rng.poisson(2, 600)})
        gappy = data.assign(b=data.b.mask(rng.random(600) < 0.02), c=data.c.mask(rng.random(600) < 0.02))
        whole, holed = cv.learn(data).edges, cv.learn(gappy).edges
        assert links(holed) == links(whole) == {"ab"}
        assert holed.strength[0] == pytest.approx(whole.strength[0], abs=0.03)


@pytest.mark.parametrize("draw", range(2))
def test_the_seed_moves_no_link_of_a_table_with_many_gaps(draw, links):
    data = cv.simulate(nodes=8, rows=300, effect_size=0.4, noise="mixed", missing=0.25, seed=draw).data.round(1)
    found = [links(cv.learn(data, seed=seed).edges) for seed in range(3)]
    assert found[0] == found[1] == found[2] != set()
