"""Every format is read back by something other than the code that wrote it."""

import itertools
import json
import math
import random
import subprocess
from xml.etree import ElementTree

import networkx as nx
import pandas as pd
import pytest

import causalvae as cv
from causalvae._data.table import Column
from causalvae._io.files import as_text, from_text
from causalvae._io.graphs.sketch import sketch
from causalvae._scm.record import Shift

AWKWARD = [
    'say "hi"', "a:b", "C:\\new\\N", "<b>bold</b>", "혈압", "node", "graph", "a->b", "x,y", "R&D &amp; &nbsp;",
    "=1+1", "{a|b}", "%1", "1.5", "it's", "a;=b", "--", "\\",  'q\\"',
]  # fmt: skip
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def awkward(result_with):
    chain = [(a, b, 0.5, 0.9 - 0.01 * k, "data") for k, (a, b) in enumerate(itertools.pairwise(AWKWARD))]
    return result_with([*AWKWARD, "alone"], chain)


@pytest.fixture(scope="module")
def varied(result_with):
    columns = [Column("a", modality="lab"), Column("b", modality="lab"), Column("c", modality='"scan"')]
    columns += [Column("d", "category", ("x", "y", "z")), Column("e0", block="e"), Column("e1", block="e")]
    edges = [("a", "b", 0.7, 0.6, "data"), ("b", "c", -0.2, 0.05, "none"), ("c", "d", math.nan, 0.3, "knowledge")]
    shares = {("a", "b"): 0.95, ("b", "c"): 0.25, ("c", "b"): 0.3, ("c", "d"): 0.8}
    return result_with(columns, edges, shares=shares, shifts=[Shift("away", "b", "noise", 0.4)])


def as_graphviz_reads_it(source):
    graph = json.loads(subprocess.run(["dot", "-Tjson"], input=source.encode(), capture_output=True, check=True).stdout)
    objects = graph["objects"]
    edges = {(objects[edge["tail"]]["name"], objects[edge["head"]]["name"]): edge for edge in graph.get("edges", [])}
    return {item["name"]: item for item in objects}, edges


def pairs(result):
    return list(zip(result.edges.source, result.edges.target, strict=True))


def test_csv_holds_the_edge_table(varied, tmp_path):
    varied.save(tmp_path / "e.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "e.csv"), varied.edges)


def test_csv_guards_formulas_and_keeps_every_name(awkward, tmp_path):
    awkward.save(tmp_path / "e.csv")
    cells = pd.read_csv(tmp_path / "e.csv", dtype=str, keep_default_na=False)
    assert not cells.source.str.startswith(tuple("=+-@")).any()
    assert [from_text(cell) for cell in cells.source] == AWKWARD[:-1]


def test_the_formula_guard_has_an_exact_inverse():
    rng = random.Random(0)
    for _ in range(2000):
        name = "".join(rng.choices("'=+-@ \ta", k=rng.randrange(5)))
        assert from_text(as_text(name)) == name
        assert not as_text(name).lstrip(" ").startswith(tuple("=+-@"))


def test_graphml_keeps_names_and_unlinked_nodes(awkward, tmp_path):
    awkward.save(tmp_path / "g.graphml")
    graph = nx.read_graphml(tmp_path / "g.graphml")
    assert list(graph) == [*AWKWARD, "alone"]
    assert list(graph.edges) == pairs(awkward)


def test_graphml_and_networkx_carry_the_edge_columns(varied, tmp_path):
    varied.save(tmp_path / "g.graphml")
    read, direct = nx.read_graphml(tmp_path / "g.graphml"), varied.to_networkx()
    expected = {"weight": -0.2, "strength": 0.05, "oriented_by": "none", "stability": 0.55, "support": "clear"}
    expected["confounding"] = "possible"
    assert read.edges["b", "c"] == direct.edges["b", "c"] == expected
    assert "weight" not in read.edges["c", "d"]
    assert math.isnan(direct.edges["c", "d"]["weight"])
    assert read.nodes["e"] == {"type": "vector"}


def test_a_control_character_leaves_xml_well_formed(result_with, tmp_path):
    result_with(["bell\x07", "b"], []).save(tmp_path / "g.graphml")
    assert list(nx.read_graphml(tmp_path / "g.graphml")) == ["bell<U+0007>", "b"]


@pytest.mark.needs("dot")
def test_dot_holds_exactly_the_nodes_and_edges(awkward):
    nodes, edges = as_graphviz_reads_it(awkward.to_dot())
    drawn = [[step["text"] for step in node["_ldraw_"] if step["op"] == "T"] for node in nodes.values()]
    assert drawn == [[name] for name in [*AWKWARD, "alone"]]
    assert len(edges) == len(AWKWARD) - 1
    assert ("혈압", "node") in edges


@pytest.mark.needs("dot")
def test_the_drawing_shows_sign_strength_direction_stability_shifts_and_modalities(varied):
    nodes, edges = as_graphviz_reads_it(varied.to_dot())
    raises, lowers, unsigned = edges["a", "b"], edges["b", "c"], edges["c", "d"]
    assert len({raises["color"], lowers["color"], unsigned["color"]}) == 3
    assert float(raises["penwidth"]) > float(unsigned["penwidth"]) > float(lowers["penwidth"])
    assert ["_hdraw_" in edge for edge in (raises, lowers, unsigned)] == [True, False, True]
    assert [edge.get("style") for edge in (raises, lowers, unsigned)] == [None, "dashed", None]
    assert nodes["b"]["color"] != nodes["a"]["color"] == nodes["c"]["color"]
    assert nodes["cluster_0"]["nodes"] == [nodes["a"]["_gvid"], nodes["b"]["_gvid"]]
    assert nodes["cluster_1"]["label"] == '"scan"'


@pytest.mark.parametrize("graphviz", [pytest.param(True, marks=pytest.mark.needs("dot")), False])
def test_svg_shows_names_as_text(awkward, graphviz, tmp_path):
    if graphviz:
        awkward.save(tmp_path / "g.svg")
    root = ElementTree.fromstring((tmp_path / "g.svg").read_bytes() if graphviz else sketch(awkward._view))
    groups = {group.get("id"): group for group in root.iter(f"{SVG}g")}
    assert [groups[f"node{k}"].find(f"{SVG}text").text for k in range(len(AWKWARD) + 1)] == [*AWKWARD, "alone"]


@pytest.mark.needs("dot")
@pytest.mark.parametrize(("name", "magic"), [("g.png", b"\x89PNG"), ("G.PDF", b"%PDF")])
def test_the_suffix_picks_the_picture(varied, name, magic, tmp_path):
    varied.save(tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(magic)


@pytest.mark.needs("dot")
def test_an_empty_graph_is_said_in_words_and_drawn_as_a_block(result_with, tmp_path):
    result_with([f"x{k}" for k in range(60)], []).save(tmp_path / "g.svg")
    root = ElementTree.parse(tmp_path / "g.svg").getroot()
    width, height = map(float, root.get("viewBox").split()[2:])
    assert "No edges were found." in "".join(root.itertext())
    assert 1 / 3 < width / height < 3


def test_without_dot_only_pictures_are_refused(varied, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(cv.InputError, match="Install Graphviz"):
        varied.save(tmp_path / "g.svg")
    for name in ("g.dot", "g.html"):
        varied.save(tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["g.dot", "g.html"]
