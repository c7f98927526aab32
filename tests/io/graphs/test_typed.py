"""Graphs as people type and save them, and graphs that promise less than a DAG."""

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._io.graphs.drawing import Drawing
from causalvae._io.graphs.read_graph import read_graph

EDGES = {("age", "job skill"), ("age", "wage"), ("job skill", "wage")}
TYPED = {
    "semicolons": "source;target\nage;job skill\nage;wage\njob skill;wage\n",
    "padded": "\ufeffMy graph,\r\n\r\n Source , TARGET \r\nage , job skill\r\n,\r\n age,wage\r\njob skill,wage",
    "spaces": 'from to\nage "job skill"\nage   wage\n"job skill" wage\n',
    "child first": "Child\tParent\njob skill\tage\nwage\tage\nwage\tjob skill\n",
    "no header": "age,job skill\nage,wage\njob skill,wage\n",
    "kinds": '"","v","w","e"\n"1","job skill","age","<-"\n"2","age","wage","->"\n"3","job skill","wage","->"\n',
    "arrows": "# my graph\nage -> job skill\n\nage->wage  # surely\rjob skill --> wage\n",
    "copied": "```csv\nsource,target\nage,job\xa0skill\nage,wage\njob skill,wage\n```",
    "chain": "1. age → job skill → wage\n2. wage <- age",
    "lists": 'age -> "job skill", wage; job skill => wage;',
    "cells": "age;->;job skill\nage;->;wage\njob skill;->;wage\n",
    "quoted lines": '"age -> job skill, wage"\njob skill -> wage\n',
    "dot": 'digraph { age -> "job skill", wage; "job skill" -> wage }',
    "dagitty": 'dag { age -> "job skill", wage, "job skill" -> wage }',
    "ticks": ";age;job skill;wage\nage;;x;0,5\njob skill;;;1\nwage;;;\n",
    "from R": '"age" "job skill" "wage"\n"age" 0 1 1\n"job skill" 0 0 1\n"wage" 0 0 0\n',
}


@pytest.fixture
def file(tmp_path):
    def write(text, name="graph.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def arcs(graph):
    return {(graph.names[a], graph.names[b]) for a, b in np.argwhere(graph.arcs)}


@pytest.mark.parametrize("form", TYPED)
@pytest.mark.parametrize("name", ["graph.txt", "graph.CSV"])
def test_every_spelling_is_the_same_graph(form, name, file):
    graph = read_graph(file(TYPED[form], name), "")
    assert arcs(graph) == EDGES and len(graph.names) == 3


def test_a_workbook_holds_an_edge_list_or_arrows(tmp_path):
    pd.DataFrame(sorted(EDGES), columns=["Cause", "Effect"]).to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1)
    pd.Series([f"{a} -> {b}" for a, b in EDGES]).to_excel(tmp_path / "b.xlsx", index=False, header=False)
    assert arcs(read_graph(tmp_path / "a.xlsx", "")) == arcs(read_graph(tmp_path / "b.xlsx", "")) == EDGES


@pytest.mark.parametrize("text", ["a -> b, c -> d", "a ->", "a -> -> b", "x,y\na,b\nb,c"])
def test_what_could_mean_two_things_is_refused(text, file):
    with pytest.raises(cv.InputError, match=r"line 1|first row"):
        read_graph(file(text), "")


def test_capitals_need_not_match_unless_they_tell_two_columns_apart(file):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 4)), columns=["age", "job_skill", "x", "X"])
    assert cv.fit(data, file("AGE -> Job skill -> X")).nodes == ["age", "job_skill", "X"]
    assert cv.evaluate([("age", "wage")], [("Age", "Wage")]).shd == 0


def test_pcalgs_cpdag_is_read_from_column_to_row():
    cpdag = pd.DataFrame(0, index=list("wxyz"), columns=list("wxyz"))
    for a, b in ("wx", "xw", "xz", "yz"):
        cpdag.loc[a, b] = 1
    assert arcs(read_graph(cpdag.T, "")) == arcs(read_graph(cpdag, "")) == set(map(tuple, ("wx", "xw", "xz", "yz")))
    assert [edge.oriented_by for edge in Drawing.read(cpdag.T).graph.edges].count("none") == 1
    assert "transpose" in read_graph(cpdag.T.iloc[1:, 1:], "").notes[0]


@pytest.mark.parametrize(
    ("text", "confounded"),
    [
        ("dag { x -> y }", []),
        ("mag { x -> y }", ["xy"]),
        ("mag { z -> x -> y }", ["zx"]),
        ("mag { z -> x -> y z -> y }", ["zx", "zy", "xy"]),
        ("mag { z -> c <-> x -> y c -> y }", ["cx", "zc"]),  # x -> y is visible by way of the collider c
        ("pag { a @-> x b @-> x x -> y }", ["ax", "xb"]),
        ("Graph Nodes:\nx;y\n\nGraph Edges:\n1. x o-o y\n", ["xy"]),
    ],
)
def test_an_ancestral_graph_may_hide_a_cause_beside_each_edge_that_is_not_visible(text, confounded, file):
    assert [n.name.replace(" <-> ", "") for n in Drawing.read(file(text)).graph.nodes if n.hidden] == confounded


@pytest.mark.parametrize("text", ["dag { s [selected] x -> s <- y }", "mag { x -- y }"])
def test_selection_is_refused(text, file):
    with pytest.raises(cv.InputError, match="Selection is not modelled"):
        Drawing.read(file(text))
