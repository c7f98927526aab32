import os
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest

import causalvae as cv
from causalvae import cdt as adapters

# Only now, since the adapter's module imports cdt without its side effects.
from cdt.causality.graph.model import GraphModel  # isort: skip
from cdt.data import load_dataset  # isort: skip
from cdt.metrics import SHD, precision_recall  # isort: skip


@pytest.fixture(scope="module")
def sachs():
    data, truth = load_dataset("sachs")
    return data.iloc[:853], truth


@pytest.mark.parametrize("seed", range(10))
def test_shd_agrees_with_cdt(seed):
    first, second = np.random.default_rng(seed).integers(0, 2, (2, 6, 6)) * (1 - np.eye(6, dtype=int))
    assert cv.evaluate(first, second).shd_strict == SHD(second, first, double_for_anticausal=False)
    first, second = np.triu(first)[::-1, ::-1], np.triu(second)
    figures = cv.evaluate(first, second)
    assert figures.shd == SHD(second, first, double_for_anticausal=False)
    assert figures.shd + figures.reversed == SHD(second, first)


@pytest.mark.parametrize(
    ("name", "method", "options"),
    [
        ("DagGnn", "dag-gnn", {"mechanism": "linear"}),
        ("Notears", "notears", {"standardize": True, "time_limit": 0.5}),
        ("DagGnn2019", "dag-gnn-2019", {"standardize": True, "time_limit": 0.5, "threshold": 0}),
        ("NotearsMlp", "notears-mlp", {"standardize": True, "time_limit": 0.5, "threshold": 0}),
    ],
)
def test_each_learner_is_a_graph_model_that_cdt_can_score(name, method, options, sachs):
    data, truth = sachs
    model = getattr(adapters, name)(**options)
    graph = model.predict(data)
    assert isinstance(model, GraphModel)
    assert (f"learned by {method} " in repr(model.result_)) == (name != "DagGnn")
    assert list(graph) == list(data.columns)
    assert nx.is_directed_acyclic_graph(graph)
    assert SHD(truth, graph, double_for_anticausal=False) == cv.evaluate(model.result_.adjacency, truth).shd
    if name == "DagGnn":
        assert precision_recall(truth, graph.to_undirected().to_directed())[0] > len(truth.edges) / 110


def test_a_skeleton_limits_the_links_and_labels_keep_their_type():
    data = cv.simulate(nodes=4, rows=300, units="raw").data.set_axis(range(4), axis=1)
    model = adapters.Notears()
    free = model.predict(data)
    skeleton = nx.Graph(list(free.edges)[1:])
    for given in (skeleton, nx.DiGraph(list(skeleton.edges))):
        limited = model.predict(data, given)
        assert list(limited) == [0, 1, 2, 3]
        assert limited.edges
        assert all(skeleton.has_edge(*edge) for edge in limited.edges)


def test_a_left_out_column_is_an_unlinked_node():
    data = cv.simulate(nodes=3, rows=200, edges_per_node=1, units="raw").data
    data.insert(1, "constant", 1.0)
    graph = adapters.Notears(ignore="x2").predict(data)
    assert list(graph) == list(data.columns) and graph.degree("constant") == graph.degree("x2") == 0
    assert SHD(nx.empty_graph(data.columns, nx.DiGraph), graph) == len(graph.edges) == 1


def test_cdts_shd_charges_for_an_edge_without_direction():
    truth, estimate = np.eye(2, k=1), 1 - np.eye(2)
    figures = cv.evaluate(estimate, truth)
    assert (figures.shd, figures.shd_strict) == (0, SHD(truth, estimate, double_for_anticausal=False)) == (0, 1)


@pytest.mark.parametrize(("visible", "count"), [("", 0), ("GPU-8932f937-d72c,MIG-0e1b2c3d-77aa", 2)])
def test_importing_the_adapter_leaves_the_process_as_it_was(visible, count):
    code = (
        "import os, warnings; before = warnings.formatwarning; import causalvae.cdt;"
        f"assert warnings.formatwarning is before and os.environ['CUDA_VISIBLE_DEVICES'] == {visible!r};"
        f"import cdt; assert cdt.SETTINGS.GPU == {count}"
    )
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"CUDA_VISIBLE_DEVICES": visible}, check=True)
