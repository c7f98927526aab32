"""Every feature at once, and tables at the edge of what can be learned. None may crash or make numpy warn."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import causalvae as cv

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def learn(data, **options):
    result = cv.learn(data, **options)
    assert nx.is_directed_acyclic_graph(result.to_networkx())
    assert result.edges.strength.between(0, 1).all()
    assert not np.isinf(result.edges.weight).any()
    assert result.sample(10).notna().all(axis=None)
    return result


@pytest.fixture
def walk(rng):
    return pd.DataFrame(rng.normal(size=(300, 3)).cumsum(axis=1), columns=list("abc"))


@pytest.mark.parametrize(("mechanism", "bootstrap"), [("auto", 2), ("linear", 0)])
def test_categories_gaps_domains_modalities_and_knowledge_together(seed, links, mechanism, bootstrap):
    simulation = cv.simulate(
        nodes=6, rows=800, edges_per_node=1, categorical=0.3, missing=0.03, domains=2, modalities=3, seed=seed
    )
    required = tuple(simulation.truth.loc[0, ["source", "target"]])
    knowledge = {"require": [required], "forbid": [("*", required[0])]}
    result = learn(simulation.data, mechanism=mechanism, bootstrap=bootstrap, **knowledge, **simulation.options)
    assert result.adjacency.loc[required] == 1
    assert not result.adjacency[required[0]].any()
    assert len(links(result.edges) & links(simulation.truth)) >= 4  # of six, on a third of the rows for each pair
    assert len(links(result.edges) - links(simulation.truth)) <= 2
    assert ("stability" in result.edges) == bool(bootstrap)
    assert {"vrr", "a_distance_after"} <= result.figures.keys()


def test_ten_rows_of_two_columns(rng, arrows):
    a, b = rng.normal(size=(2, 10))
    assert arrows(learn(pd.DataFrame({"a": a, "b": a + 0.05 * b}))) == {"a--b"}


@pytest.mark.parametrize("missing", [0, 0.1])
def test_more_columns_than_rows_of_noise_give_few_edges(rng, missing):
    noise = rng.normal(size=(20, 30))
    assert len(learn(np.where(rng.random(noise.shape) < missing, np.nan, noise)).edges) <= 2


def test_a_near_exact_sum_is_a_collider(rng, arrows):
    a, b, c = rng.normal(size=(3, 300))
    assert arrows(learn(pd.DataFrame({"a": a, "b": b, "c": a + b + 1e-5 * c}))) == {"a->c", "b->c"}


def test_columns_that_are_constant_or_empty_in_a_resample(walk):
    rare, sparse = np.zeros(300), np.full(300, np.nan)
    rare[:2], sparse[:3] = [1, 2], [1, 2, 5]
    result = learn(walk.assign(rare=rare, sparse=sparse), bootstrap=6, mechanism="linear")
    assert result.edges.stability.tolist() == [1, 1]


def test_a_category_of_fifty_levels(rng, links):
    level, (b, c) = rng.integers(50, size=1000), rng.normal(size=(2, 1000))
    b += 1.5 * rng.normal(size=50)[level]
    assert links(learn(pd.DataFrame({"a": [f"town {k}" for k in level], "b": b, "c": b + c})).edges) == {"ab", "bc"}


@pytest.mark.parametrize("outlier", [999, -1e9])
def test_one_huge_outlier_changes_no_link(walk, links, outlier):
    walk.loc[0, "b"] = outlier
    assert links(learn(walk).edges) == {"ab", "bc"}


def test_twenty_domains_of_fifteen_rows(walk, links):
    assert links(learn(walk.assign(site=[f"s{k % 20}" for k in range(300)]), domain="site").edges) == {"ab", "bc"}


def test_categories_alone_with_gaps_and_domains(walk, rng, links):
    a = rng.integers(3, size=600)
    b = np.where(rng.random(600) < 0.7, a, rng.integers(3, size=600))
    data = pd.DataFrame({"a": a, "b": b, "c": rng.integers(2, size=600)}).map("level {}".format)
    data = data.mask(rng.random(data.shape) < 0.1).assign(site=["home", "away"] * 300)
    assert links(learn(data, domain="site").edges) == {"ab"}


def test_forbidding_everything_gives_no_edge(walk):
    assert learn(walk, forbid="*->*").edges.empty
