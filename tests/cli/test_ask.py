import io
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

QUICK = ("--hidden", "off", "--mechanism", "linear")


@pytest.fixture
def chain(cli):
    columns = np.cumsum(np.random.default_rng(0).normal(size=(3, 1000)), axis=0)
    pd.DataFrame(columns.T, columns=["a", "b b", "c"]).to_csv("chain.csv", index=False)
    return ("learn", "chain.csv", *QUICK)


def test_the_summary_ends_with_questions_and_waits_for_nothing(cli, chain, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    done = cli(*chain, "-o", "r.json")
    assert done.out.splitlines()[-1].strip().startswith("If so: --")
    assert done.out.count("If so:") == 3
    table = pd.read_csv(io.StringIO(cli("show", "r.json", "--table", "questions").out))
    assert len(table) == 4
    assert table.if_yes[0].removeprefix("add ") in done.out


def test_answers_update_the_graph_and_give_it_again_as_a_file(cli, chain, monkeypatch):
    Path("answers.toml").write_text("# from an earlier day")
    monkeypatch.setattr("sys.stdin", io.StringIO("perhaps\ny\ny\n"))
    asked = cli(*chain, "--ask")
    assert set(pd.read_csv(io.StringIO(asked.out)).oriented_by) == {"knowledge"}
    assert Path("answers.toml").read_text() == "# from an earlier day"
    assert tomllib.loads(Path("answers-2.toml").read_text())
    assert cli(*chain, "--knowledge", "answers-2.toml").out == asked.out


@pytest.mark.parametrize("replies", ["", "\n\n"], ids=["none", "skipped"])
def test_no_answers_leave_no_file(cli, chain, monkeypatch, replies):
    monkeypatch.setattr("sys.stdin", io.StringIO(replies))
    assert cli(*chain, "--ask").out == cli(*chain).out
    assert not list(Path().glob("*.toml"))
    assert "must be a file" in cli("learn", "-", "--ask").err
