"""Which edges the default learner finds, which way they point, and what it says of them."""

import numpy as np
import pandas as pd
import pytest
import torch

import causalvae as cv
from causalvae._errors import InputError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
both_mechanisms = pytest.mark.parametrize("mechanism", ["auto", "linear"])


def table(**columns):
    return pd.DataFrame(columns)


@pytest.fixture
def chain(rng):
    a, b, c = rng.normal(size=(3, 1000))
    return table(a=a, b=a + b, c=c - 0.8 * (a + b))


@both_mechanisms
def test_a_gaussian_pair_and_chain_have_no_direction(chain, arrows, mechanism):
    assert arrows(cv.learn(chain[["a", "b"]], mechanism=mechanism)) == {"a--b"}
    assert arrows(cv.learn(chain, mechanism=mechanism)) == {"a--b", "b--c"}


@both_mechanisms
def test_a_collider_orients_its_edges_and_those_below(rng, arrows, mechanism):
    a, b, c, d = rng.normal(size=(4, 1000))
    result = cv.learn(table(a=a, b=b, c=a - b + c, d=a - b + c + d), mechanism=mechanism)
    assert arrows(result) == {"a->c", "b->c", "c->d"}
    assert set(result.edges.oriented_by) == {"data"}


def test_a_slope_of_a_fifth_is_found_among_strong_ones(rng, seed, links):
    simulation = cv.simulate(nodes=10, rows=5000, units="standard", seed=seed)
    data = simulation.data.assign(y=0.2 * simulation.data.x3 + rng.normal(size=5000))
    edges = cv.learn(data).edges
    assert {link for link in links(edges) if "y" in link} == {"x3y"}


@pytest.mark.parametrize("names", ["ab", "ba"])
@pytest.mark.parametrize("kind", ["uniform", "exponential", "square", "sine"])
def test_non_gaussian_noise_or_a_curve_orients_a_pair(rng, arrows, kind, names):
    if kind in ("uniform", "exponential"):
        cause, noise = getattr(rng, kind)(size=(2, 1000))
        effect = cause + noise
    else:
        cause, noise = rng.normal(size=(2, 1000))
        effect = (cause**2 if kind == "square" else np.sin(2 * cause)) + 0.4 * noise
    assert arrows(cv.learn(table(**dict(zip(names, (cause, effect), strict=True))))) == {"->".join(names)}


def test_parents_that_only_interact_are_found(rng, arrows):
    a, b, c = rng.normal(size=(3, 1000))
    assert arrows(cv.learn(table(a=a, b=b, c=a * b + 0.5 * c))) == {"a->c", "b->c"}


def test_noise_whose_spread_follows_the_cause_neither_flips_nor_adds(rng, arrows, links):
    a, b, c, d = rng.normal(size=(4, 1500))
    b = a + np.exp(np.tanh(a)) * b
    c = b + np.exp(-np.tanh(b)) * c
    result = cv.learn(table(a=a, b=b, c=c, d=d))
    assert links(result.edges) == {"ab", "bc"}
    assert not arrows(result) & {"b->a", "c->b"}


def test_a_chain_read_through_monotone_maps_is_the_same_open_chain(chain, arrows):
    assert arrows(cv.learn(chain.assign(a=np.exp(chain.a), b=np.exp(chain.b / 1.5)))) == {"a--b", "b--c"}


def test_a_category_screens_off_its_cause_from_its_effect(rng, links):
    a, c = rng.normal(size=(2, 1000))
    level = (np.outer(a, [-1.5, 0, 1.5]) + rng.gumbel(size=(1000, 3))).argmax(axis=1)
    edges = cv.learn(table(a=a, b=np.array(list("pqr"))[level], c=np.array([0, 2, -1.5])[level] + c)).edges
    assert links(edges) == {"ab", "bc"}
    assert edges.weight.isna().all()


@both_mechanisms
def test_weight_and_strength_are_those_of_least_squares(rng, mechanism):
    a, b, c = rng.normal(size=(3, 2000))
    data = table(a=5 * a + 3, b=b / 100, c=a - 0.4 * b + c)
    standard = (data - data.mean()) / data.std()
    slopes, whole = np.linalg.lstsq(standard[["a", "b"]], standard.c)[:2]
    without = np.array([np.linalg.lstsq(standard[[other]], standard.c)[1][0] for other in "ba"])
    edges = cv.learn(data, mechanism=mechanism).edges
    assert edges.source.tolist() == ["a", "b"]
    np.testing.assert_allclose(edges.weight, slopes, atol=0.005)
    np.testing.assert_allclose(edges.strength, 1 - whole / without, atol=0.005)


def test_min_strength_drops_the_weak_edge_unless_it_is_required(rng, links):
    a, b, c = rng.normal(size=(3, 2000))
    data = table(a=a, b=b, c=a + 0.25 * b + c)
    assert links(cv.learn(data, min_strength=0.02).edges) == {"ac", "bc"}
    assert links(cv.learn(data, min_strength=0.1).edges) == {"ac"}
    assert links(cv.learn(data, min_strength=0.1, require="b->c").edges) == {"ac", "bc"}


@both_mechanisms
def test_forbidding_one_direction_leaves_the_other_free(rng, mechanism):
    a, b = rng.uniform(size=(2, 500))
    edges = cv.learn(table(a=a, b=a + b), forbid="a->b", mechanism=mechanism).edges
    assert edges[["source", "target", "oriented_by"]].to_numpy().tolist() == [["b", "a", "knowledge"]]


def test_knowledge_spreads_along_a_chain_but_not_against_it(chain, arrows):
    assert arrows(cv.learn(chain, require="a->b")) == {"a->b", "b->c"}
    assert arrows(cv.learn(chain, require="b->a")) == {"b->a", "b--c"}


def test_knowledge_against_the_truth_is_obeyed_in_every_stage(seed):
    simulation = cv.simulate(nodes=6, rows=400, edges_per_node=1.5, mechanism="gp", missing=0.05, seed=seed)
    first, *others = zip(simulation.truth.source, simulation.truth.target, strict=True)
    adjacency = cv.learn(simulation.data, require=[first[::-1]], forbid=others[:4]).adjacency
    assert adjacency.loc[first[::-1]] == 1
    assert not any(adjacency.loc[edge] for edge in others[:4])


def test_a_time_limit_returns_the_graph_so_far_and_says_so(chain):
    result = cv.learn(chain, time_limit=1e-9, require="a->b")
    assert result.training.ending == "stopped"
    assert result.adjacency.loc["a", "b"] == 1
    assert any("time limit" in note for note in result.notes)


def test_a_wide_run_that_is_stopped_at_once_is_not_sure_of_its_arrows():
    edges = cv.learn(cv.simulate(nodes=550, rows=300).data, time_limit=1e-9).edges
    assert len(edges) > 500 and edges["p_arrow"].max() < 0.85 and (edges["oriented_by"] == "none").all()


@both_mechanisms
def test_cuda_is_refused_without_a_gpu(chain, mechanism, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="--device"):
        cv.learn(chain, device="cuda", mechanism=mechanism)


def test_a_faint_curve_with_no_slope_is_found():
    x, noise, other = np.random.default_rng(0).standard_normal((3, 1500))
    edges = cv.learn(pd.DataFrame({"x": x, "y": 0.5 * np.cos(2 * x) + noise, "other": other})).edges
    assert edges[["source", "target"]].to_numpy().tolist() == [["x", "y"]]


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_skewed_cause_orients_a_line_with_normal_noise(rng, arrows, names):
    cause = rng.exponential(size=1000)
    data = table(**dict(zip(names, (cause, cause + rng.normal(size=1000)), strict=True)))
    assert arrows(cv.learn(data)) == {"->".join(names)}
