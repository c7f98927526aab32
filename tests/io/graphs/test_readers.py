"""DOT and dagitty text as data, and the marks of doubt in drawings."""

import json
import random
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from causalvae._data.table import Column
from causalvae._io import wording
from causalvae._io.formats import to_dagitty, to_graphml
from causalvae._io.graphs.dot import draw, to_dot
from causalvae._io.graphs.dot_text import read_dot
from causalvae._io.graphs.sketch import sketch
from causalvae._io.view import view_of

NAMES = ["age", "daily dose", "recovery", "혈압", "alone"]
EDGES = [("age", "daily dose"), ("age", "recovery"), ("daily dose", "recovery"), ("recovery", "혈압")]
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def view(result_with):
    """It has clusters, an unlinked node inside one, and a caveat. The second edge is doubtful."""
    columns = [Column(name, modality="chart" if k < 3 else "lab") for k, name in enumerate(NAMES)]
    record = result_with(columns, [(a, b, 0.5, 0.5 - k / 10, "data") for k, (a, b) in enumerate(EDGES)])._view.record
    edges = tuple(replace(edge, support="doubtful") if k == 1 else edge for k, edge in enumerate(record.edges))
    return view_of(replace(record, graph=replace(record.graph, edges=edges)))


def test_pydot_reads_every_node_and_edge(view):
    (parsed,) = pytest.importorskip("pydot").graph_from_dot_data(to_dot(view))
    graph = nx.DiGraph(nx.nx_pydot.from_pydot(parsed))
    assert (list(graph), list(graph.edges)) == (NAMES, EDGES)
    assert [graph.edges[edge]["support"] for edge in EDGES] == ["clear", "doubtful", "clear", "clear"]
    assert not graph.name


def test_graphml_keeps_support_and_names_with_spaces(view):
    graph = nx.parse_graphml(to_graphml(view))
    assert list(graph) == NAMES and graph.edges[EDGES[1]]["support"] == "doubtful"


@pytest.mark.parametrize("as_file", [False, True])
def test_dowhy_finds_the_confounder(view, as_file, tmp_path):
    dowhy = pytest.importorskip("dowhy")
    (tmp_path / "g.dot").write_text(to_dot(view), encoding="utf-8")
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 5)), columns=NAMES)
    model = dowhy.CausalModel(data, "daily dose", "recovery", str(tmp_path / "g.dot") if as_file else to_dot(view))
    assert set(model._graph.get_all_nodes()) == set(NAMES)
    assert model.identify_effect().get_backdoor_variables() == ["age"]


@pytest.mark.needs("dot")
def test_graphviz_does_not_renumber_a_name_that_begins_with_percent(result_with):
    source = result_with(["%fat", " %fat", "50%"], [("%fat", "50%", 1, 0.5, "data")]).to_dot()
    graph = json.loads(subprocess.run(["dot", "-Tjson0"], input=source.encode(), capture_output=True).stdout)
    assert [node["name"] for node in graph["objects"]] == [" %fat", "  %fat", "50%"]
    assert [node["label"] for node in graph["objects"]] == ["%fat", " %fat", "50%"]


@pytest.mark.parametrize("write", [to_dot, to_dagitty])
def test_any_name_comes_back(write, result_with):
    rng = random.Random(0)
    names = list(dict.fromkeys("".join(rng.choices('\\"% a<>-{;&#/', k=rng.randint(1, 4))) for _ in range(300)))
    names += ["node", "node ", "graph", "edge", "subgraph"]
    graph = read_dot(write(result_with(names, [(names[1], names[0], 1, 0.5, "data")])._view), "")
    assert list(graph.names) == names and np.argwhere(graph.marks).tolist() == [[1, 0]]


def test_dagitty_text(result_with, tmp_path):
    edges = [("a", 'b "c"', 1, 0.5, "data"), ("a", "d\te", 1, 0.4, "none")]
    result = result_with(["a", 'b "c"', "d\te", "node"], edges)
    result.save(tmp_path / "g.dagitty")
    expected = 'pdag {\n"a"\n"b \\"c\\""\n"d<U+0009>e"\n"node "\n"a" -> "b \\"c\\""\n"a" -- "d<U+0009>e"\n}\n'
    assert (tmp_path / "g.dagitty").read_text() == expected
    assert to_dagitty(result.narrow(target="node")._view) == 'dag {\n"node " [outcome]\n}\n'


@pytest.mark.parametrize("svg", [pytest.param(lambda view: draw(view, ".svg"), marks=pytest.mark.needs("dot")), sketch])
def test_a_doubtful_edge_is_faint(view, svg):
    root = ElementTree.fromstring(svg(view))
    groups = {group.get("id"): group for group in root.iter(f"{SVG}g")}
    clear, doubtful = (bytes.fromhex(groups[f"edge{k}"].find(f"{SVG}path").get("stroke")[1:]) for k in (0, 1))
    assert min(doubtful) > min(clear) + 100 and doubtful[2] > doubtful[0]  # paler, and still blue


@pytest.mark.needs("dot")
def test_a_picture_has_the_caveat_in_one_line(view):
    root = ElementTree.fromstring(draw(view, ".svg"))
    assert wording.caveat(view) in [text.text for text in root.iter(f"{SVG}text")]
    sure = replace(view, edges=view.edges[:1])
    assert "Caution" not in "".join(ElementTree.fromstring(draw(sure, ".svg")).itertext())


@pytest.mark.parametrize("svg", [pytest.param(lambda view: draw(view, ".svg"), marks=pytest.mark.needs("dot")), sketch])
def test_a_binary_column_says_which_way_its_signs_run(result_with, svg):
    columns = [Column("dose", "category", ("high", "low")), Column("cured", "category", ("no", "yes"))]
    words = " ".join(
        ElementTree.fromstring(svg(result_with(columns, [("dose", "cured", -1, 0.5, "data")])._view)).itertext()
    )
    assert "low vs high" in words and "yes vs" not in words
