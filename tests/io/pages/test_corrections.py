"""Doubt, labels and the reader's corrections in the report, through to the graph that is learned with them."""

import shlex
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._io.view import view_of

pytestmark = pytest.mark.needs("chromium")
ODD = 'a "b"\\->*'


def correct(page, what, choice):
    """`what` is a node's name, or the two ends of an edge in either order."""
    if isinstance(what, str):
        page.fill("#search", what)
        page.press("#search", "Enter")
    else:
        cell = [page.get_by_role("cell", name=name, exact=True) for name in what]
        page.locator("#edge-table tbody tr").filter(has=cell[0]).filter(has=cell[1]).click()
    page.locator("#panel .choices").get_by_text(choice).click()


def download(page, folder):
    with page.expect_download() as started:
        page.click("#download")
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


@pytest.fixture
def triangle(opened, result_with):
    return opened(result_with("abc", [(*pair, 0.5, 0.3, "data") for pair in ("ab", "bc", "ac")]))


def test_the_downloaded_file_and_its_command_give_the_corrected_graph(cli, opened, tmp_path):
    x, y, z, w = np.random.default_rng(0).normal(size=(4, 400))
    pd.DataFrame({ODD: x, "y": x + y, "z": z, "w": z + w}).to_csv("data.csv", index=False)
    Path("corrections.toml").write_text('[labels]\ny = "Yield"\n')
    first = cv.learn("data.csv", mechanism="linear", knowledge="corrections.toml")
    ((source, target),) = first.edges[first.edges.source.isin([ODD, "y"])][["source", "target"]].to_numpy()
    page = opened(first)
    correct(page, (ODD, "y"), f"{target} → {source}")
    correct(page, "w", "Assigned by chance")
    assert page.locator("#canvas .turned").count() >= 1 and page.locator("#canvas :is(.kept, .turned)").count() == 2
    assert tomllib.loads(download(page, tmp_path).read_text()) == {"randomised": ["w"], "require": [[target, source]]}
    assert cli(*shlex.split(page.inner_text("#hand-over code"))[1:]).status == 0
    second = cv.load("corrected.json")
    assert set(zip(second.edges.source, second.edges.target, strict=True)) == {(target, source), ("w", "z")}
    assert "Yield" in Path("corrected.html").read_text(), "the earlier file still counts"


def test_a_choice_replaces_the_last_and_can_be_undone(triangle, tmp_path):
    correct(triangle, ("a", "b"), "Forbid it")
    correct(triangle, ("a", "b"), "No link either way")
    assert tomllib.loads(download(triangle, tmp_path).read_text()) == {"forbid": [["a", "b"], ["b", "a"]]}
    assert triangle.locator("#canvas .removed").count() == 1
    triangle.click("#corrections >> text=Undo")
    assert triangle.locator("#canvas .removed, [aria-pressed=true], #download:visible").count() == 0


@pytest.mark.parametrize(
    ("last", "problem"),
    [((("a", "c"), "Turn it round"), "form a loop"), (("a", "Measured at the end"), "another answer rules that out")],
)
def test_corrections_that_conflict_cannot_be_downloaded(triangle, last, problem):
    correct(triangle, ("a", "b"), "Keep the arrow")
    correct(triangle, ("b", "c"), "Keep the arrow")
    assert triangle.is_visible("#download")
    correct(triangle, *last)
    assert problem in triangle.inner_text("#conflict") and not triangle.is_visible("#download")


@pytest.mark.parametrize("graphviz", [pytest.param(True, marks=pytest.mark.needs("dot")), False])
def test_the_drawing_shows_the_doubt_of_each_link_and_arrow(opened, result_with, graphviz, monkeypatch):
    if not graphviz:
        monkeypatch.setenv("PATH", "")
    edges = [("a", "b", 0.5, 0.4, "data"), ("b", "c", 0.5, 0.3, "none"), ("c", "d", 0.5, 0.2, "none")]
    record, chances = result_with("abcd", edges)._record, [(1.0, 0.97), (0.95, 0.75), (0.6, 0.52)]
    marked = (replace(e, p_link=link, p_arrow=arrow) for e, (link, arrow) in zip(record.edges, chances, strict=True))
    result = cv.Result(view_of(replace(record, graph=replace(record.graph, edges=tuple(marked)))))
    page = opened(result)
    heads = [
        page.eval_on_selector_all(f"#edge{k} polygon", "all => all.map(h => h.getAttribute('fill'))") for k in range(3)
    ]
    assert heads[0][0].startswith("#") and heads[1][0] in ("none", "white") and not heads[2]
    assert [bool(page.get_attribute(f"#edge{k} path", "stroke-dasharray")) for k in range(3)] == [False, False, True]
    assert result.to_dot().count("dir=none") == 2, "other programs must not take a leaning for a direction"
    page.locator("#edge-table tbody tr").nth(1).click()
    assert page.inner_text("#panel li:has-text('chance of arrow')").endswith("75%")
    page.fill("#min-p_link", "0.8")
    assert page.inner_text("#edge-count") == "2 of 3 edges"


def test_labels_and_units_from_a_knowledge_file_reach_the_page(opened, tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 200))
    (path := tmp_path / "k.toml").write_text('[labels]\n"wt.82" = "Weight <gain>"\n[units]\n"wt*" = "kg"\n')
    page = opened(cv.learn(pd.DataFrame({"q": x, "wt.82": x + y}), mechanism="linear", knowledge=path))
    page.fill("#search", "weight")
    page.press("#search", "Enter")
    assert page.inner_text("#panel p") == "Weight <gain> (kg)"
    assert "Weight <gain>" in page.text_content("#node1") and " kg" in page.inner_text("#columns")


def test_an_answer_to_a_question_becomes_its_statement(opened, result_with, tmp_path):
    page = opened(result_with("ab", [("a", "b", 0.5, 0.3, "none")]))
    page.locator("#questions li", has_text="Does a come before b?").get_by_role("button", name="No").click()
    assert tomllib.loads(download(page, tmp_path).read_text()) == {"forbid": [["a", "b"]]}
    assert page.locator("#canvas .turned").count() == 1
