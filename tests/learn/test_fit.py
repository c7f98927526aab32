import json
from itertools import combinations
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._graph.dags import find_cycle, parents_of, separator
from causalvae._io.reproduce import command

TRUE = [("a", "b"), ("b", "c"), ("c", "e"), ("d", "e")]


@pytest.fixture(scope="module")
def frame():
    a, b, c, d, e, spare = np.random.default_rng(0).normal(size=(6, 600))
    b += a
    c += 0.8 * b
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "e": e + 0.5 * c - d, "spare": spare})


def pairs(findings):
    return [(each.source, each.target) for each in findings]


def test_a_true_graph_passes_and_is_kept_as_given(frame):
    result = cv.fit(frame, [*TRUE, ("a", "e")], mechanism="linear")
    verdict = result.verdict
    assert sorted(map(tuple, result.edges[["source", "target"]].to_numpy())) == sorted([*TRUE, ("a", "e")])
    assert (verdict.contradicted, pairs(verdict.needless)) == (False, [("a", "e")])
    assert verdict.reversible == (("a", "b"), ("b", "c"))
    assert "Left out 'spare': not in the graph." in result.notes
    assert result.effect("a", "c").total == pytest.approx(0.8, abs=0.15)


def test_the_missing_edge_alone_is_named_with_its_partial_r_squared(frame):
    (found,) = cv.fit(frame, [("a", "b"), ("b", "c"), ("d", "e")], mechanism="linear").verdict.missing
    precision = np.linalg.inv(frame[["c", "d", "e"]].cov())
    assert (found.source, found.target, found.either_way) == ("c", "e", False)
    assert found.strength == pytest.approx(precision[0, 2] ** 2 / precision[0, 0] / precision[2, 2], abs=0.02)


def test_the_command_saves_draws_and_repeats_its_verdict(cli, frame):
    frame.to_csv("data.csv", index=False)
    Path("g.dot").write_text("digraph { a -> b -> c; d -> e; a -> d }")
    done = cli("fit", "data.csv", "--graph", "g.dot", "--json", "-o", "r.json", "-o", "r.html", "-o", "r.dot")
    printed, result = json.loads(done.out), cv.load("r.json")
    assert (done.status, printed["contradicted"]) == (0, True)
    assert (printed["missing"], printed["needless"]) == ([["c", "e"]], [["a", "d"]])
    assert result.verdict == cv.fit("data.csv", "g.dot").verdict
    assert "it lacks 1 edge" in Path("r.html").read_text(encoding="utf-8")
    assert any("contradict" in note for note in result.effect("a", "c").notes)
    assert cv.evaluate("r.dot", "g.dot").shd == 0
    assert command(result._view).startswith("causalvae fit data.csv --graph g.dot")
    assert "would be overwritten" in cli("fit", "data.csv", "--graph", "g.dot", "-o", "g.dot").err


def test_stability_is_how_often_an_edge_is_needed(frame):
    result = cv.fit(frame, [*TRUE, ("a", "e")], mechanism="linear", bootstrap=4, jobs=1)
    stability = result.edges.set_index(["source", "target"])["stability"]
    assert stability["a", "e"] < 0.5 and (stability[TRUE] == 1).all()


def test_undirected_edges_stay_open_and_make_no_collider(frame, tmp_path):
    (tmp_path / "g.dagitty").write_text("pdag { a -- b; c -- b; c -> e; d -> e }")
    result = cv.fit(frame, tmp_path / "g.dagitty", mechanism="linear")
    assert not result.verdict.contradicted
    assert sorted(result.edges["oriented_by"]) == ["knowledge", "knowledge", "none", "none"]


def test_a_bare_matrix_follows_the_columns_and_a_full_graph_cannot_be_tested(frame):
    result = cv.fit(frame[["c", "b", "a"]], np.tri(3, k=-1), mechanism="linear")
    assert result.adjacency.loc["a", "b"] == 1 and "cannot be tested" in repr(result)


@pytest.mark.parametrize(
    ("graph", "options", "words"),
    [
        ([*TRUE, ("e", "b")], {}, "b -> c -> e -> b"),
        ([("a", "b"), ("b", "a")], {}, "a -- b"),
        ([("a", "a"), ("a", "b")], {}, "a -> a"),
        ([("a", "spar")], {}, "nearest is 'spare'"),
        ([*TRUE, ("u", "a")], {}, "--hidden u"),
        (TRUE, {"hidden": "ee"}, "no node 'ee'"),
        (TRUE, {"ignore": "a"}, "that column is no node"),
        (nx.cycle_graph("abcd"), {}, "Give some of them a direction"),
        (np.zeros((2, 2)), {}, "2 unnamed nodes"),
        ([], {}, "nothing to fit"),
    ],
)
def test_a_graph_that_cannot_be_fitted_is_an_error(frame, graph, options, words):
    with pytest.raises(cv.InputError) as caught:
        cv.fit(frame, graph, **options)
    assert words in str(caught.value)


def test_an_option_of_the_search_is_refused(frame):
    with pytest.raises(TypeError, match="forbid"):
        cv.fit(frame, TRUE, forbid="a->b")


def test_separators_and_cycles_agree_with_networkx():
    rng = np.random.default_rng(0)
    for _ in range(30):
        dag = np.triu(rng.random((8, 8)) < 0.35, 1)
        graph, hidden = nx.DiGraph(dag), frozenset(rng.choice(8, 2, replace=False).tolist())
        seen = set(range(8)) - hidden
        for other, node in combinations(sorted(seen), 2):
            given = separator(parents_of(dag), node, other, hidden)
            if given is None:
                assert nx.find_minimal_d_separator(graph, node, other, restricted=seen) is None
            else:
                assert nx.is_d_separator(graph, node, other, set(given)) and set(given) <= seen
        arcs = rng.random((6, 6)) < 0.2
        cycle = find_cycle(arcs)
        assert bool(cycle) != nx.is_directed_acyclic_graph(nx.DiGraph(arcs))
        assert all(arcs[a, b] for a, b in zip(cycle, cycle[1:] + cycle[:1], strict=True))


def test_subjects_levels_are_no_missing_edge():
    rng, who = np.random.default_rng(0), np.arange(900) // 10
    a, b, c = rng.normal(size=(3, 900)) + 2 * rng.normal(size=90)[who]  # one lasting cause of all three
    frame = pd.DataFrame({"who": who, "a": a, "b": b + a, "c": c + 0.7 * (b + a)})
    passed = cv.fit(frame, [("a", "b"), ("b", "c")], subject="who", mechanism="linear").verdict
    assert (passed.contradicted, passed.tests, passed.needless) == (False, 1, ())
    assert cv.fit(frame, [("a", "b"), ("a", "c")], subject="who", mechanism="linear").verdict.contradicted


def test_a_graph_in_time_names_earlier_steps():
    x = np.random.default_rng(0).normal(size=(1500, 2))
    for step in range(2, 1500):
        x[step] += 0.6 * x[step - 1, 0], 0.5 * x[step - 2, 0]
    frame = pd.DataFrame({"t": range(1500), "a": x[:, 0], "b": x[:, 1]})
    assert not cv.fit(frame, [("a@1", "a"), ("a@2", "b")], time="t", mechanism="linear").verdict.contradicted
    assert pairs(cv.fit(frame, [("a@2", "b")], time="t", mechanism="linear").verdict.missing) == [("a@1", "a")]


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("dag { z -> a -> b -> c; u [latent]; u -> {a b} }", ()),
        ("digraph { z -> a -> b -> c; u -> {a b} }", "u"),
        ("dag { z -> a -> b -> c; a <-> b }", ()),
    ],
)
def test_a_declared_hidden_cause_excuses_what_it_explains(tmp_path, text, hidden):
    z, u, a, b, c = np.random.default_rng(0).normal(size=(5, 1000))
    a += z + u
    b += 0.5 * a + u
    frame = pd.DataFrame({"z": z, "a": a, "b": b, "c": c + b})
    (tmp_path / "g.dot").write_text(text)
    result = cv.fit(frame, tmp_path / "g.dot", hidden=hidden, mechanism="linear")
    assert (result.verdict.contradicted, result.verdict.tests) == (False, 2)  # c against z and a; z and b stay linked
    assert sorted(result.hidden["column"]) == ["a", "b"] and len(result.edges) == 3
    assert cv.fit(frame, result.edges, mechanism="linear").verdict.contradicted
