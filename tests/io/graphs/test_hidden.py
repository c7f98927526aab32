"""What users see of hidden causes and noisy readings: tables, sentences, drawings and files."""

import re
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._io.graphs.dot import draw
from causalvae._io.graphs.dot_text import read_dot
from causalvae._io.graphs.sketch import sketch

SVG = "{http://www.w3.org/2000/svg}"
NAMES = ["age", "q1", "q2", "q3", "dose", "recovery"]
EDGES = [
    ("dose", "recovery", 0.5, 0.3, "data"),
    ("mood", "q1", 0.8, 0.6, "data"),
    ("mood", "q2", -0.7, 0.5, "data"),
    ("mood", "q3", 0.2, 0.05, "data"),
    ("frailty", "dose", 0.4, 0.2, "data"),
    ("frailty", "recovery", -0.3, 0.1, "data"),
    ("age", "mood", 0.3, 0.15, "data"),
    ("frailty", "mood", -0.2, 0.04, "data"),
]
either_layout = pytest.mark.parametrize(
    "svg", [pytest.param(lambda view: draw(view, ".svg"), marks=pytest.mark.needs("dot")), sketch]
)


@pytest.fixture(scope="module")
def result(result_with):
    return result_with(NAMES, EDGES, hidden=["mood", "frailty"], reading_noise={"dose": 0.25})


def pairs(frame):
    return [tuple(row) for row in frame.to_numpy()[:, :2]]


def test_each_edge_is_in_one_table_also_after_saving(result, tmp_path):
    result.save(tmp_path / "r.json")
    for own in (result, cv.load(tmp_path / "r.json")):
        assert own.nodes == list(own.adjacency) == NAMES
        assert list(own.hidden) == ["hidden", "column", "weight", "strength"]
        assert pairs(own.edges) + pairs(own.hidden) + pairs(own.hidden_edges) == [edge[:2] for edge in EDGES]
        assert own.columns.set_index("name").reading_noise.dropna().to_dict() == {"dose": 0.25}


def test_the_summary_says_what_each_acts_on(result, cli):
    result.save("r.json")
    said = cli("show", "r.json").err
    assert "not in the table, act on 5 of 6 columns." in said and "variance: dose (25%)" in said
    assert "mood acts on q1, q2, q3. It depends on age, frailty." in said
    assert "mood acts on q1" in repr(result) and "mood acts on q1" in result._repr_html_()
    assert "mood acts on 3 columns, among them q1." in cli("show", "r.json", "--target", "q1").err
    assert not cli("show", "r.json", "--quiet").err


def test_narrowing_follows_paths_through_hidden_causes(result):
    around = result.narrow(target="age")
    assert around.nodes == ["age", "q1", "q2", "q3"] and pairs(around.hidden_edges) == [("age", "mood")]
    assert pairs(result.narrow(target="dose", depth=1).hidden) == [("frailty", "dose"), ("frailty", "recovery")]
    assert result.narrow(target="mood", depth=1).nodes == ["age", "q1", "q2", "q3"]
    assert set(result.narrow(min_strength=0.4).to_networkx()) == {*NAMES, "mood"}


@pytest.mark.parametrize("suffix", [".dot", ".dagitty", ".graphml", ".json", ".csv"])
def test_every_file_is_scored_by_the_edges_between_columns(result, suffix, tmp_path):
    result.save(path := tmp_path / f"g{suffix}")
    for truth in ([("dose", "recovery")], path):
        figures = cv.evaluate(path, truth)
        assert (figures.shd, figures.estimated_edges) == (0, 1) and not figures.notes


def test_other_tools_are_told_that_they_are_unobserved(result, tmp_path):
    for suffix in (".dot", ".dagitty"):
        result.save(path := tmp_path / f"g{suffix}")
        graph = read_dot(path.read_text(), "")
        assert graph.latent == {"mood", "frailty"} and graph.arcs.sum() == len(EDGES)
    result.save(tmp_path / "g.graphml")
    graph = nx.read_graphml(tmp_path / "g.graphml")
    assert nx.get_node_attributes(graph, "observed") == {"mood": "no", "frailty": "no"}
    assert set(graph.edges) == {edge[:2] for edge in EDGES}


@pytest.mark.parametrize("form", ["to_dot", "to_networkx"])
def test_dowhy_finds_the_effect_confounded(result, form):
    dowhy = pytest.importorskip("dowhy")
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 6)), columns=NAMES)
    model = dowhy.CausalModel(data, "dose", "recovery", getattr(result, form)())
    assert set(model._graph.get_all_nodes(include_unobserved=False)) == set(NAMES)
    assert model.identify_effect().estimands["backdoor"] is None


@either_layout
def test_a_wide_cause_is_drawn_as_tags_and_a_trait_keeps_its_items(result_with, svg):
    names = [f"<x{k}>&" for k in range(20)]
    edges = [("batch", name, (-1) ** k, 0.2, "data") for k, name in enumerate(names[:18])]
    edges += [("trait", name, 0.5, 0.6 if k < 4 else 0.02, "data") for k, name in enumerate(names[:10])]
    result = result_with(names, edges, hidden=["batch", "trait"])
    groups = {group.get("id", ""): group for group in ElementTree.fromstring(svg(result._view)).iter(f"{SVG}g")}
    words = [" ".join(groups[f"node{k}"].itertext()) for k in range(22)]
    assert [re.findall(r"H\d", text) for text in words[:20]] == [["H1"]] * 4 + [["H1", "H2"]] * 6 + [["H1"]] * 8 + [
        []
    ] * 2
    assert "H1: acts on 18 columns" in words[20] and all(name in text for name, text in zip(names, words, strict=False))
    assert [k for k in range(28) if f"edge{k}" in groups and groups[f"edge{k}"].find(f"{SVG}path") is not None] == [
        0,
        1,
        2,
        3,
    ]
    assert result.to_dot().count("->") == 28
