"""What every learner promises."""

import logging
import random
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone

import causalvae as cv

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module", params=["DagGnn", "DagGnn2019", "Notears", "NotearsMlp"])
def learner(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("causalvae._discovery.published.dag_gnn_2019.STEPS", 40)
        patch.setattr("causalvae._discovery.published.notears_mlp.STEPS", 40)
        yield getattr(cv, request.param)


def process_state():
    return (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.geterr(),
        torch.get_rng_state().tolist(),
        torch.get_default_dtype(),
        torch.get_num_threads(),
        torch.is_grad_enabled(),
        logging.root.level,
        list(logging.root.handlers),
        warnings.formatwarning,
    )


@pytest.fixture(scope="module")
def fitted(learner, chain):
    """The estimator after one fit, the table that it was given, and the state of the process before and after."""
    table, before = chain.copy(), process_state()
    return learner(seed=1).fit(table), table, before, process_state()


def arcs(result):
    return set(zip(result.edges.source, result.edges.target, strict=True))


def test_it_finds_the_links_as_a_dag(fitted):
    result = fitted[0].result_
    assert {frozenset(arc) for arc in arcs(result)} >= {frozenset("ab"), frozenset("bc")}
    assert result.nodes == list("abcd") and not any("d" in arc for arc in arcs(result))
    assert nx.is_directed_acyclic_graph(result.to_networkx())
    assert {(a, b) for (a, b), linked in result.adjacency.stack().items() if linked} == arcs(result)


def test_its_edges_are_described(fitted):
    estimator = fitted[0]
    edges = estimator.result_.edges
    marks = ["oriented_by", "support", "confounding", "p_link", "p_arrow"]
    assert list(edges) == ["source", "target", "weight", "strength", *marks]
    assert edges.strength.between(0, 1).all() and edges.strength.is_monotonic_decreasing
    weight = {frozenset((edge.source, edge.target)): edge.weight for edge in edges.itertuples()}
    assert weight[frozenset("ab")] > 0 > weight[frozenset("bc")]
    assert set(edges.oriented_by) == {"none" if isinstance(estimator, cv.DagGnn) else "method"}


def test_it_leaves_the_data_and_the_process_alone(fitted, chain):
    _, table, before, after = fitted
    pd.testing.assert_frame_equal(table, chain, check_exact=True)
    assert before == after


def test_a_clone_gives_the_same_bytes_and_they_load(fitted, chain, tmp_path):
    again = clone(fitted[0])
    assert not hasattr(again, "result_") and again.get_params() == fitted[0].get_params()
    fitted[0].result_.save(tmp_path / "first.json")
    again.fit(chain).result_.save(tmp_path / "second.json")
    assert (tmp_path / "first.json").read_bytes() == (tmp_path / "second.json").read_bytes()
    pd.testing.assert_frame_equal(cv.load(tmp_path / "first.json").edges, again.result_.edges)


def test_knowledge_is_enforced_while_learning(learner, chain):
    result = learner(forbid=["a->b", "a->c"], require="d->c").fit(chain).result_
    assert not arcs(result) & {("a", "b"), ("a", "c")}
    oriented_by = result.edges.set_index(["source", "target"]).oriented_by
    assert oriented_by["d", "c"] == "knowledge"
    assert oriented_by["b", "a"] == "knowledge", "the other direction stays free"


def test_a_time_limit_gives_a_dag_and_says_so(learner, chain):
    result = learner(time_limit=1e-9, require="d->c").fit(chain).result_
    assert nx.is_directed_acyclic_graph(result.to_networkx()) and ("d", "c") in arcs(result)
    assert any("time limit" in note for note in result.notes)


def test_settings_are_stored_and_checked_only_by_fit(learner, chain):
    estimator = learner().set_params(seed=-1)
    assert repr(estimator) == f"{learner.__name__}(seed=-1)"
    with pytest.raises(cv.InputError, match="--seed"):
        estimator.fit(chain)


def test_the_history_of_a_published_method(chain):
    history = cv.Notears().fit(chain, ignore="d").history_
    assert {"loss", "h", "lambda", "c"} <= set(history) and history.h.iloc[-1] <= 1e-8 < history.h.iloc[0]
