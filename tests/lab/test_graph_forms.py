import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae.cli.main import run

NAMES = ["=sum", "NA", "007", "나이", "alone"]
EDGES = [("=sum", "NA"), ("007", "NA"), ("NA", "나이")]
GRAPH = nx.DiGraph(EDGES)
GRAPH.add_node("alone")
MATRIX = nx.to_pandas_adjacency(GRAPH, NAMES)
LIST = pd.DataFrame(EDGES, columns=["source", "target"])

FILES = {
    "list.csv": lambda path: LIST.to_csv(path, index=False),
    "indexed.csv": LIST.to_csv,
    "guarded.csv": lambda path: LIST.replace("=sum", "'=sum").to_csv(path, index=False, encoding="utf-8-sig"),
    "cdt.csv": lambda path: LIST.set_axis(["Cause", "Effect"], axis=1).to_csv(path, index=False),
    "list.tsv": lambda path: LIST.to_csv(path, index=False, sep="\t"),
    "matrix.csv": (-0.5 * MATRIX.iloc[::-1]).to_csv,
    "header.csv": lambda path: MATRIX.to_csv(path, index=False),
    "graph.graphml": lambda path: nx.write_graphml(GRAPH, path),
}


@pytest.mark.parametrize("name", FILES)
def test_files_are_matched_by_name(name, tmp_path):
    FILES[name](tmp_path / name)
    figures = cv.evaluate(tmp_path / name, EDGES)
    assert (figures.shd, figures.right) == (0, 3)


@pytest.mark.parametrize(
    "graph", [GRAPH, LIST, MATRIX.iloc[::-1], MATRIX.iloc[:, ::-1] > 0, (MATRIX > 0).reset_index(drop=True), set(EDGES)]
)
def test_objects_are_matched_by_name(graph):
    assert cv.evaluate(graph, EDGES).shd == 0
    assert cv.evaluate(graph, MATRIX.T).reversed == 3


def test_a_matrix_may_have_nodes_named_source_and_target(tmp_path):
    matrix = nx.to_pandas_adjacency(nx.DiGraph([("target", "source")]))
    matrix.to_csv(tmp_path / "m.csv")
    assert cv.evaluate(matrix, [("target", "source")]).right == cv.evaluate(tmp_path / "m.csv", matrix).right == 1


def test_arrays_go_by_position_only_where_the_names_are_positions(tmp_path):
    chain = np.eye(3, k=1)
    np.save(tmp_path / "a.npy", chain)
    np.savetxt(tmp_path / "a.csv", chain, delimiter=",")
    others = [tmp_path / "a.npy", tmp_path / "a.csv", chain.tolist(), pd.DataFrame(chain), [(1, 2), (0, 1)]]
    for other in (*others, [("x1", "x2"), ("x0", "x1")]):
        assert cv.evaluate(chain, other).to_dict() == cv.evaluate(chain, chain).to_dict()
    with pytest.raises(cv.InputError, match="Label the matrix"):
        cv.evaluate(chain, [("a", "b"), ("b", "c")])


def test_a_result_scores_the_same_in_every_format(tmp_path):
    simulation = cv.simulate(nodes=6, rows=300, edges_per_node=0.5)
    result = cv.learn(simulation.data, mechanism="linear")
    expected = cv.evaluate(result, simulation.truth)
    assert expected.undirected == (result.edges.oriented_by == "none").sum() > 0
    for name in ("r.json", "r.graphml", "r.csv", "r.dot"):
        result.save(tmp_path / name)
        figures = cv.evaluate(tmp_path / name, simulation.truth)
        assert (figures.shd, figures.shd_strict, figures.sid) == (expected.shd, expected.shd_strict, expected.sid)
    assert cv.evaluate(result.to_networkx(), simulation.truth) == expected


def test_nodes_that_a_full_graph_lacks_are_noted():
    figures = cv.evaluate(MATRIX, [*EDGES, ("NA", "lonely")])
    assert (figures.missing, figures.nodes) == (1, 6)
    assert ["'lonely'" in note for note in figures.notes] == [True]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "no file"),
        ("", "is empty"),
        ("source,target\nx,y\n", "no node name in common"),
        ("source,target\na,\n", "Edge 1"),
        ("a,b\n1,2\n3,4\n5,6\n", "same names"),
        (",a,b\na,0,yes\nb,0,0\n", "a number in every cell"),
        ("a,a\n0,1\n0,0\n", "two nodes"),
    ],
)
def test_bad_files_exit_2_with_a_remedy(text, words, tmp_path, capsys):
    (tmp_path / "truth.csv").write_text("source,target\na,b\n")
    if text is not None:
        (tmp_path / "bad.csv").write_text(text)
    assert run(["evaluate", str(tmp_path / "bad.csv"), str(tmp_path / "truth.csv")]) == 2
    assert words in capsys.readouterr().err


@pytest.fixture
def command(tmp_path):
    (tmp_path / "estimate.csv").write_text("source,target\na,b\nc,b\nnode,<d>\n")
    (tmp_path / "truth.csv").write_text("source,target\na,b\nb,c\nc,<d>\n")
    return ["evaluate", str(tmp_path / "estimate.csv"), str(tmp_path / "truth.csv")]


def test_the_command_prints_figures_and_conventions(command, capsys):
    assert run([*command, "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert [figures[name] for name in ("shd", "fdr", "tpr")] == pytest.approx([3, 2 / 3, 1 / 3])
    assert run(command) == 0
    assert "a reversed edge costs 1" in capsys.readouterr().out


@pytest.mark.needs("dot")
def test_the_picture_shows_each_kind_of_edge(command, tmp_path):
    assert run([*command, "-o", str(tmp_path / "p.svg")]) == 0
    picture = (tmp_path / "p.svg").read_text()
    assert [picture.count(f'class="edge {kind}"') for kind in ("right", "missing", "extra", "reversed")] == [1] * 4
    assert ">&lt;d&gt;</text>" in picture
