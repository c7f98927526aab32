"""Graphs as other programs write them."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._io.graphs.read_graph import read_graph


def parts(graph):
    """Arrows, undirected edges and bidirected edges, each a set of joined names."""
    names, marks = graph.names, graph.marks
    kinds = (np.argwhere(marks & ~marks.T), np.argwhere(np.triu(marks & marks.T)), graph.bidirected)
    return tuple({names[a] + names[b] for a, b in pairs} for pairs in kinds)


@pytest.fixture
def written(tmp_path):
    def write(text, name="graph.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


SAME_GRAPH = {
    "g.dagitty": 'pdag {\nbb="0,0,1,1"\na [exposure,pos="-1.2,0.5"]\nb c d e\nU [latent]\n'
    "b <- a <- U\nb--c c <-> d [beta=-.5]}",
    "g.dot": """strict digraph "g" { // a -> e
        a; b; c; d; e; U [observed="no", label=<<b>U</b>>]  /* d -> e */
        U -> a; b -> a [dir=back]; {edge [dir=none] b -> c} c -> d [dir=both]; d -> e [style=invis] }""",
    "tetrad.dot": """digraph g { a b c d e U [latent]
        "U" -> "a" [arrowtail=none, arrowhead=normal]; "a" -> "b" [dir=both, arrowtail=odot, arrowhead=normal];
        "b" -> "c" [arrowtail=none, arrowhead=none]; "c" -> "d" [dir=both, arrowtail=normal, arrowhead=normal]; }""",
    "tetrad.txt": "\ufeffGraph Nodes:\r\na;b;c;d;e;(U)\r\n\r\nGraph Edges:\r\n1. U --> a dd nl\r\n2. b <-o a\r\n"
    "3. b --- c [b --- c]:0.9;\r\n4. c <-> d\r\n\r\nGraph Attributes:\r\nBIC: 1.000000\r\n",
}


@pytest.mark.parametrize("name", SAME_GRAPH)
@pytest.mark.parametrize("by_suffix", [True, False])
def test_every_kind_of_node_and_edge_is_kept(name, by_suffix, written):
    graph = read_graph(written(SAME_GRAPH[name], name if by_suffix else "graph"), "")
    assert graph.names == tuple("abcdeU") and graph.latent == {"U"}
    assert parts(graph) == ({"Ua", "ab"}, {"bc"}, {"cd"})
    assert graph.circled == (((0, 1),) if "tetrad" in name else ())


@pytest.mark.needs("dot")
@pytest.mark.parametrize(
    "body",
    [
        "a -> {b c} -> d; e",
        "a -> b, c; d, e -> f, g -> h [color=red]; i, j [shape=box]",
        'a [label=<<font face="//x">y</font>>] graphite -> nodes -> edge_1 -> subgraphs; "a\tb" -> ""',
        'subgraph cluster_x { label="a -> z"; rank=same; a b } a:n -> b:p:s [label="]"][color=red]',
        '"a" + "b" -> "c\\\nd"; "q\\"r" -> -1.5; 혈압 -> "node"',
        '\n# 1 "x"\nNODE [shape=box] a -> subgraph s { b -> c } /* } */ "//" -> <x>',
    ],
)
def test_dot_is_read_as_graphviz_reads_it(body, written):
    path = written(f"digraph {{ {body} }}")
    theirs = json.loads(subprocess.run(["dot", "-Tjson0", path], capture_output=True, check=True).stdout)
    names = [item["name"] for item in theirs["objects"]]
    graph = read_graph(path, "")
    assert list(graph.names) == names[theirs["_subgraph_cnt"] :]
    assert parts(graph) == ({names[edge["tail"]] + names[edge["head"]] for edge in theirs["edges"]}, set(), set())


def test_names_in_each_dialect(written):
    assert parts(read_graph(written("dag { edge [e] subgraph -> edge }"), ""))[0] == {"subgraphedge"}
    assert parts(read_graph(written("pag { a @-> b @-@ c }"), ""))[:2] == ({"ab"}, {"bc"})
    assert parts(read_graph(written("graph { a -- b }"), ""))[:2] == (set(), {"ab"})
    assert parts(read_graph(written("digraph { 0 [label=x] 1 [label=y] 1 -> 0 }"), ""))[0] == {"yx"}
    tetrad = "Graph Nodes:\nx;y;y y\n\nGraph Edges:\n1. x --> y y dd\n"
    assert parts(read_graph(written(tetrad), ""))[0] == {"xy y"}
    assert parts(read_graph(written("source,target\ndag,graph\n"), ""))[0] == {"daggraph"}


def test_hidden_causes_are_no_edges_and_a_hidden_mediator_is_one(written):
    truth = written("dag { U [latent] M [latent] N [latent] U -> {a b} b -> M -> N -> c a <-> c }")
    figures = cv.evaluate([("a", "b"), ("b", "c")], truth)
    assert (figures.nodes, figures.right, figures.extra, figures.missing) == (3, 1, 1, 0)
    assert "bidirected" in figures.notes[0] and "'U', 'M' and 'N'" in figures.notes[1]
    assert cv.evaluate(truth, truth).right == 5


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("digraph {\na -> b\nb -> }", "line 3"),
        ("digraph { a -> b", "at its end"),
        ('dag { "a -> b }', 'at ."a -> b'),
        ("digraph { a } digraph { b }", "at 'digraph { b }"),
        ("a 1\nb 1\n\na b", "dagitty text with"),
        ("dag " + "{" * 5000, "nest too deeply"),
        ("Graph Nodes:\na;b\n", "no 'Graph Edges:'"),
        ("Graph Nodes:\na;b\n\nGraph Edges:\n1. a --> c", "1. a --> c"),
        ("Graph Nodes:\na;b\n\nGraph Edges:\n1. a => b", "1. a => b"),
    ],
    ids=range(9),
)
def test_broken_text_is_refused(text, words, written):
    with pytest.raises(cv.InputError, match=words):
        read_graph(written(text, "g.dot"), "")


def test_a_causal_learn_matrix_keeps_its_directions(tmp_path):
    chain = np.eye(4, k=1)
    ends = chain.T - chain  # i → j is -1 at [i, j] and 1 at [j, i]
    np.savetxt(tmp_path / "ends.csv", ends, delimiter=",")
    for form in (ends, tmp_path / "ends.csv"):
        assert (cv.evaluate(form, chain).shd_strict, cv.evaluate(form, chain.T).reversed) == (0, 3)
    assert "causal-learn" in cv.evaluate(ends, chain).notes[0]
    assert cv.evaluate(chain * [1, -1, 1, -1], chain).shd_strict == 0  # weights of ±1 are still weights
    assert cv.evaluate(chain + chain.T, chain).undirected == 3


def test_a_pcalg_matrix_has_its_marks_at_the_column():
    pag = pd.DataFrame([[0, 2, 0], [3, 0, 2], [0, 2, 0]], index=list("abc"), columns=list("abc"))
    assert parts(read_graph(pag, "")) == ({"ab"}, set(), {"bc"})


def test_every_form_that_causal_learn_writes(written):
    pytest.importorskip("causallearn")
    from causallearn.graph.Edge import Edge
    from causallearn.graph.Endpoint import Endpoint
    from causallearn.graph.GeneralGraph import GeneralGraph
    from causallearn.graph.GraphNode import GraphNode
    from causallearn.utils.GraphUtils import GraphUtils

    nodes = {name: GraphNode(name) for name in "abcdef"}
    graph, ends = GeneralGraph(list(nodes.values())), {"-": Endpoint.TAIL, ">": Endpoint.ARROW, "o": Endpoint.CIRCLE}
    for first, at_first, at_second, second in ("b->a", "b--c", "c>>d", "eo>d", "aooe"):
        graph.add_edge(Edge(nodes[first], nodes[second], ends[at_first], ends[at_second]))
    matrix = pd.DataFrame(graph.graph, index=list(nodes), columns=list(nodes))
    for form in (graph, matrix, written(str(graph)), written(GraphUtils.to_pydot(graph).to_string(), "g.dot")):
        read = read_graph(form, "")
        assert read.names == tuple(nodes) and parts(read) == ({"ba", "ed"}, {"bc", "ae"}, {"cd"})
    graph.add_edge(Edge(nodes["c"], nodes["d"], Endpoint.TAIL, Endpoint.ARROW))
    assert parts(read_graph(graph, "")) == ({"ba", "ed", "cd"}, {"bc", "ae"}, {"cd"})
