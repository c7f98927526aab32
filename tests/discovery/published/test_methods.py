import networkx as nx
import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._monitor import Monitor
from causalvae._run import run
from causalvae._settings import PUBLISHED_METHODS, Settings


def arcs(result):
    return {(edge.source, edge.target): edge.oriented_by for edge in result.edges.itertuples()}


@pytest.fixture
def chain():
    """a → b → c, with the equal noise variances that these methods rely on."""
    a, b, c = np.random.default_rng(0).standard_normal((3, 400))
    return pd.DataFrame({"a": a, "b": 1.5 * a + b, "c": -1.5 * (1.5 * a + b) + c})


@pytest.mark.parametrize("method", PUBLISHED_METHODS)
def test_a_forbidden_direction_leaves_the_other_free(method, chain):
    assert arcs(cv.learn(chain[["a", "b"]], method=method, forbid="a->b")) == {("b", "a"): "knowledge"}


@pytest.mark.parametrize("method", PUBLISHED_METHODS)
def test_a_required_edge_steers_training_and_threshold_0_still_gives_a_dag(method, chain):
    """Were c → a added afterwards, training would end at a → b → c, and a cycle would have to be cut."""
    result = cv.learn(chain, method=method, require="c->a", threshold=0)
    assert arcs(result)["c", "a"] == "knowledge"
    assert len(result.edges) == 3
    assert nx.is_directed_acyclic_graph(result.to_networkx())
    assert result.training.h < 1e-6


def test_dag_gnn_2019_finds_vector_valued_edges_and_follows_eta_and_gamma():
    x = np.random.default_rng(0).standard_normal((400, 3, 2))
    x[:, 1] += 1.5 * x[:, 0]
    result = cv.learn(x, method="dag-gnn-2019", alpha=1, eta=30, gamma=0.1)
    assert arcs(result) == {("x0", "x1"): "method"}
    history = pd.DataFrame(result.training.history)
    assert list(history) == ["elbo", "h", "lambda", "c"]
    assert np.allclose(history["lambda"].diff()[1:], (history.c * history.h)[:-1])
    slow = (history.h > 0.1 * history.h.shift()).to_numpy()[:-1]
    assert slow.any()
    assert np.allclose((history.c / history.c.shift())[1:], np.where(slow, 30, 1))


def test_dag_gnn_2019_links_discrete_nodes():
    rng = np.random.default_rng(0)
    cause, other = rng.choice(list("uvw"), (2, 400))
    data = pd.DataFrame({"cause": cause, "effect": np.where(rng.random(400) < 0.85, cause, "u"), "other": other})
    assert list(map(set, arcs(cv.learn(data, method="dag-gnn-2019")))) == [{"cause", "effect"}]


def test_the_papers_form_trains(chain):
    result = cv.learn(chain[["a", "b"]], method="dag-gnn-2019", form="paper")
    assert list(map(set, arcs(result))) == [{"a", "b"}]
    assert result.training.history[-1]["elbo"] > result.training.history[0]["elbo"]


def test_notears_mlp_sees_a_curve_that_notears_cannot():
    cause, noise = np.random.default_rng(0).standard_normal((2, 400))
    data = pd.DataFrame({"cause": cause, "effect": 3 * np.abs(cause) + 0.5 * noise})
    assert arcs(cv.learn(data, method="notears-mlp")) == {("cause", "effect"): "method"}
    assert arcs(cv.learn(data, method="notears")) == {}


@pytest.mark.parametrize("method", PUBLISHED_METHODS)
def test_a_loss_that_overflows_stops_the_run(method, chain):
    with pytest.raises(cv.InputError, match=r"NaN.*--standardize"):
        cv.learn(chain * (1e99 if method == "notears" else 1e30), method=method)


@pytest.mark.parametrize("method", PUBLISHED_METHODS)
def test_an_interrupt_keeps_the_graph_so_far(method, chain):
    solves = []

    def interrupt_after_three_solves(stage, done):
        solves.extend([done] * (done is not None))
        if len(solves) == 3:
            monitor.interrupt()

    monitor = Monitor(progress=interrupt_after_three_solves)
    result = run(chain, Settings(method=method), monitor, with_summaries=False)
    assert (result.training.ending, len(result.training.history)) == ("stopped", 3)
    assert len(result.edges) >= 2


@pytest.mark.parametrize("method", PUBLISHED_METHODS)
def test_a_run_that_stops_at_once_invents_no_edge(method):
    noise = cv.simulate(nodes=5, rows=400, edges_per_node=0, units="standard").data
    assert cv.learn(noise, method=method, time_limit=1e-9).edges.empty


@pytest.mark.parametrize("method", PUBLISHED_METHODS)
def test_gaps_are_refused(method, chain):
    with pytest.raises(cv.InputError, match="'b' has empty cells"):
        cv.learn(chain.assign(b=chain.b.mask(chain.index == 3)), method=method)


@pytest.mark.parametrize("method", ["notears", "notears-mlp"])
def test_notears_refuses_three_levels(method, chain):
    with pytest.raises(cv.InputError, match="'d' has 3 levels"):
        cv.learn(chain.assign(d=np.resize(list("uvw"), 400)), method=method)
