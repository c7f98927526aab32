"""No output replaces a file that its answer was made from."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import causalvae as cv

WRITING = [
    "explain r.json new.csv b -o",
    "drivers r.json b -o",
    "effect r.json a b --per-row",
    "impute r.json new.csv -o",
    "show r.json -o first.dot -o",
]


@pytest.fixture
def files(cli):
    """What the folder holds."""
    a, noise = np.random.default_rng(0).normal(size=(2, 200))
    table = pd.DataFrame({"a": a, "b": a + noise})
    table.to_csv("data.csv", index=False)
    table.head(40).to_csv("new.csv", index=False)
    Path("graph.csv").write_text("source,target\na,b\n")
    cv.fit("data.csv", "graph.csv", mechanism="linear").save("r.json")
    return contents()


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("command", WRITING)
def test_a_command_keeps_the_table_and_the_graph_behind_its_result(cli, files, command):
    for name in ("data.csv", "graph.csv"):
        done = cli(*command.split(), name)
        assert done.status == 2 and "would be overwritten" in done.err
    assert contents() == files


def test_a_moved_or_old_result_knows_its_table_by_name(cli, files):
    Path("kept").mkdir()
    shutil.move("r.json", "kept")
    old = Path(__file__).parent / "saved" / "format-2.json"
    Path("old.json").write_text(json.dumps(json.loads(old.read_bytes()) | {"sources": ["data.csv"]}))
    for saved in ("kept/r.json", "old.json"):
        assert "would be overwritten" in cli("show", saved, "-o", "data.csv").err


def test_an_answer_keeps_the_result_that_it_is_from(files):
    result = cv.load("r.json").narrow(target="b")
    answers = result.effect("a", "b"), result.drivers("b"), result.explain("new.csv", "b")
    for answer, name in [*((answer, "r.json") for answer in answers), (answers[1], "data.csv"), (result, "graph.csv")]:
        with pytest.raises(cv.InputError, match="would be overwritten"):
            answer.save(name)
    assert contents() == files
    result.save("r.json")  # which loses nothing


def test_a_result_keeps_its_knowledge(cli, files):
    Path("known.txt").write_text("/knowledge\nforbiddirect\nb a\n")
    cv.learn("data.csv", knowledge="known.txt", mechanism="linear").save("r.json")
    assert "would be overwritten" in cli("impute", "r.json", "new.csv", "-o", "known.txt").err


def test_a_comparison_keeps_its_graphs(tmp_path):
    (truth := tmp_path / "truth.dot").write_text("digraph { a -> b }")
    with pytest.raises(cv.InputError, match="would be overwritten"):
        cv.evaluate([("b", "a")], truth).save_picture(truth)
