import shlex

import networkx as nx
import numpy as np
import pytest

import causalvae as cv
from causalvae._io.reproduce import command

EDGES = [
    ("a", "b", 0.5, 0.2, "data"),
    ("b", "c", -0.8, 0.6, "data"),
    ("x", "c", 0.3, 0.1, "data"),
    ("a", "y", 0.4, 0.15, "data"),
    ("p", "q", 0.6, 0.4, "none"),
]
NODES = [*"abcxypq", "alone"]
SHARES = {("a", "b"): 0.7, ("b", "a"): 0.1, ("b", "c"): 1.0, ("x", "c"): 0.4, ("a", "c"): 0.3}


def pairs(result):
    return [source + target for source, target in zip(result.edges.source, result.edges.target, strict=True)]


def test_edges_come_strongest_first_and_rows_are_causes(result_with):
    result = result_with(NODES, EDGES)
    assert list(result.edges.columns) == [
        "source",
        "target",
        "weight",
        "strength",
        "oriented_by",
        "support",
        "confounding",
        "p_link",
        "p_arrow",
    ]
    assert pairs(result) == ["bc", "pq", "ab", "ay", "xc"]
    assert (result.adjacency.loc["a", "b"], result.adjacency.loc["b", "a"]) == (1, 0)
    assert np.array_equal(result.adjacency, nx.to_numpy_array(result.to_networkx(), NODES, weight=None))


def test_editing_what_a_result_gives_does_not_change_it(result_with):
    result = result_with(NODES, EDGES, shares=SHARES, dependent_rows="Each row follows from the last.")
    result.notes.clear()
    edges, shares = result.edges, result.direction_shares
    edges["strength"], shares.iloc[0, 1] = 0, 0
    assert result.notes
    assert (result.edges.strength[0], result.direction_shares.loc["a", "b"]) == (0.6, 0.7)


def test_a_plain_run_has_no_note_and_an_empty_graph_is_said(result_with):
    assert result_with(NODES, EDGES).notes == []
    empty = result_with(NODES, [])
    assert "No edges were found" in empty.notes[0]
    assert "--threshold" in result_with(NODES, [], options={"method": "notears"}).notes[0]
    assert empty.edges.shape == (0, 9)
    assert list(empty.to_networkx()) == NODES


@pytest.mark.parametrize(
    ("target", "expected"), [("b", ["bc", "ab"]), ("c", ["bc", "ab", "xc"]), ("q", ["pq"]), ("alone", [])]
)
def test_a_target_keeps_its_causes_and_effects(result_with, target, expected):
    narrowed = result_with(NODES, EDGES).narrow(target=target)
    assert pairs(narrowed) == expected
    assert set(narrowed.nodes) == {target, *"".join(expected)}


def test_a_target_does_not_depend_on_which_way_open_edges_happen_to_point(result_with):
    for ends in (["ab", "bc"], ["ba", "bc"], ["ba", "cb"]):
        result = result_with("abc", [(*pair, 0.5, 0.2, "none") for pair in ends])
        assert result.narrow(target="a").nodes == ["a", "b", "c"]


def test_stability_counts_both_directions_and_filters(result_with):
    result = result_with(NODES, EDGES, shares=SHARES)
    assert list(result.edges.stability) == [1.0, 0.0, 0.8, 0.0, 0.4]
    assert pairs(result.narrow(min_stability=0.8)) == ["bc", "ab"]
    assert pairs(result.narrow(min_stability=0.8).narrow(min_strength=0.3)) == ["bc"]
    assert result.narrow(min_strength=0.9).nodes == NODES


def test_doubtful_edges_are_marked_counted_and_can_be_hidden(result_with):
    result = result_with(NODES, EDGES, shares=SHARES, doubtful=["bc", "xc"])
    assert list(result.edges.columns[-5:-2]) == ["stability", "support", "confounding"]
    assert list(result.edges.support) == ["doubtful", "clear", "clear", "clear", "doubtful"]
    assert "could explain 2 of 5 edges" in repr(result)
    clear = result.narrow(hide_doubtful=True)
    assert pairs(clear) == ["pq", "ab", "ay"]
    assert "Showing the 3 edges with clear support." in repr(clear)
    assert clear.narrow(target="a").nodes == ["a", "b", "y"], "no path runs through a hidden edge"
    assert pairs(clear.narrow(hide_doubtful=False)) == pairs(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"target": "alnoe"}, "'alone'"), ({"min_strength": 2}, "0 to 1"), ({"min_stability": 0.5}, "--bootstrap")],
)
def test_narrowing_that_cannot_be_honoured_is_refused(result_with, options, message):
    with pytest.raises(cv.InputError, match=message):
        result_with(NODES, EDGES).narrow(**options)


def test_a_narrowed_result_is_saved_whole(result_with, tmp_path):
    result = result_with(NODES, EDGES, shares=SHARES, options={"target": "c", "min_stability": 0.9})
    result.save(tmp_path / "r.json")
    loaded = cv.load(tmp_path / "r.json")
    assert (pairs(result), result.nodes) == (["bc"], ["b", "c"])
    assert (pairs(loaded), loaded.nodes) == (["bc"], NODES)
    assert len(loaded.narrow(min_stability=0).edges) == len(EDGES)


def test_the_command_survives_a_shell(result_with):
    options = {"method": "notears", "seed": 3, "standardize": True, "forbid": ["*->it's", "a->$b"]}
    assert shlex.split(command(result_with(NODES, EDGES, options=options)._view)) == [
        *("causalvae", "learn", "DATA.csv", "--method", "notears", "--seed", "3", "--standardize"),
        *("--forbid", "*->it's", "--forbid", "a->$b"),
    ]


def test_a_notebook_gets_the_drawing_and_the_table_with_names_as_text(result_with):
    page = result_with(["<i>a</i>", "b"], [("<i>a</i>", "b", 0.5, 0.25, "data")])._repr_html_()
    assert page.index("<svg") < page.index("<table") < page.index("0.250")
    assert "<i>" not in page


def test_a_notebook_gives_the_caveat_once(result_with):
    assert result_with(NODES, EDGES, doubtful=["bc"])._repr_html_().count("Caution:") == 1


def test_depth_counts_steps_from_the_target(result_with):
    result = result_with(NODES, EDGES)
    assert pairs(result.narrow(target="c", depth=1)) == ["bc", "xc"]
    assert pairs(result.narrow(target="c").narrow(depth=2)) == ["bc", "ab", "xc"]
    for options in ({"depth": 1}, {"target": "c", "depth": 0}):
        with pytest.raises(cv.InputError, match="--depth"):
            result.narrow(**options)
