import inspect
import io
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

import causalvae as cv
from causalvae._io.reproduce import command
from causalvae._io.wording import overview
from causalvae.cli.learn import learn
from causalvae.cli.main import COMMANDS
from causalvae.cli.show import TABLES
from causalvae.cli.summary import print_edges

QUICK = ("--mechanism", "linear")
EXAMPLE = Path(__file__).parents[1] / "io" / "saved" / "format-1.json"


@pytest.fixture
def collider(cli):
    """data.csv holds a → c ← [b], an unlinked column and a constant one."""
    rng = np.random.default_rng(0)
    a, b, noise, alone = rng.normal(size=(4, 400))
    frame = pd.DataFrame({"a": a, "[b]": b, "c": 2 * a - 0.7 * b + noise, "alone": alone, "flat": 1})
    frame.to_csv("data.csv", index=False)


def pairs(csv):
    return pd.read_csv(io.StringIO(csv))[["source", "target"]].to_numpy().tolist()


def test_a_pipe_gets_only_the_edge_list(cli, collider):
    done = cli("learn", "data.csv", *QUICK)
    assert (done.status, pairs(done.out)) == (0, [["a", "c"], ["[b]", "c"]])
    assert "number (4): a, [b], c, alone" in done.err


def test_quiet_keeps_only_the_warnings(cli, collider):
    done = cli("learn", "data.csv", *QUICK, "--quiet", "-o", "e.csv")
    assert done.out == ""
    assert all(line.startswith("Note: ") for line in done.err.splitlines())
    assert "'flat'" in done.err


def test_show_repeats_and_narrows_what_was_learned(cli, collider):
    cli("learn", "data.csv", *QUICK, "--target", "a", "-o", "r.json", "-o", "narrow.csv")
    assert pairs(Path("narrow.csv").read_text()) == [["a", "c"]]
    assert cli("show", "r.json").out == cli("learn", "data.csv", *QUICK).out
    assert cli("show", "r.json", "--target", "a").out == Path("narrow.csv").read_text()
    assert pairs(cli("show", "r.json", "--min-strength", "0.5").out) == [["a", "c"]]
    assert "There are no edges on a path to or from alone" in cli("show", "r.json", "--target", "alone").err


def test_the_reported_command_reproduces_the_result(cli, collider):
    cli("learn", "data.csv", *QUICK, "--seed", "3", "--forbid", "*->[b]", "--ignore", "alone", "-o", "first.json")
    cli(*shlex.split(command(cv.load("first.json")._view))[1:], "-o", "second.json")
    assert Path("first.json").read_bytes() == Path("second.json").read_bytes()


@pytest.mark.parametrize(
    "narrowing", [{"target": "a", "depth": 1}, {"min_strength": 0.5}, {"target": "c", "hide_doubtful": True}]
)
def test_the_reported_commands_reproduce_a_narrowed_result(cli, collider, narrowing):
    narrowed = cv.learn("data.csv", mechanism="linear").narrow(**narrowing)
    narrowed.save("first.csv")
    learning, showing = (shlex.split(line)[1:] for line in command(narrowed._view).splitlines())
    cli(*learning)
    shown = cli(*showing)
    assert shown.out == Path("first.csv").read_text()
    assert overview(narrowed._view)[1] in shown.err


def test_doubt_is_told_near_the_top_and_doubtful_edges_can_be_hidden(cli, result_with):
    edges = [("a", "b", 0.5, 0.3, "data"), ("b", "c", 0.1, 0.01, "data")]
    result = result_with("abc", edges, doubtful=["bc"], dependent_rows="Each row follows from the last.")
    result.save("r.json")
    done = cli("show", "r.json")
    assert done.err.splitlines()[1].startswith("Caution: Each row follows from the last.")
    assert done.err.count("Each row follows") == 1 and "could explain 1 of 2 edges" in done.err
    assert [line.rsplit(",")[-4] for line in done.out.splitlines()] == ["support", "clear", "doubtful"]
    assert pairs(cli("show", "r.json", "--hide-doubtful").out) == [["a", "b"]]
    terminal = io.StringIO()
    print_edges(result._view, Console(file=terminal, width=80))
    assert [line.split()[-1] for line in terminal.getvalue().splitlines() if "->" in line] == ["clear", "doubtful"]


def test_the_summary_covers_domains_and_modalities(cli):
    result, summary = cv.load(EXAMPLE), cli("show", EXAMPLE).err
    assert f"differ by {result.figures['a_distance_before']:.2f} as read" in summary
    assert len(result.shifts) > 0
    for shift in result.shifts.itertuples():
        assert f"in {shift.domain} ({shift.size:.2f} sd)" in summary
    for names, rows in result._record.seen_together:
        assert f"{' + '.join(names)}: {rows} row" in summary


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("learn absent.csv -o e.csv", "absent.csv"),
        ("learn data.csv -o e.csv -o ./data.csv", "would be overwritten"),
        ("learn absent.csv -o e.csv -o e.docx", "e.docx"),  # outputs are checked before the data are even read
        ("learn data.csv -o e.csv --target aloen", "'alone'"),
        ("learn data.csv -o e.csv --threshold 0.1", "--threshold does not apply"),
        ("learn data.csv -o e.csv --target a --target c", "--target takes one column"),
        ("show r.json --target a --target c", "--target takes one column"),
        ("learn data.csv --seed many", "--seed"),
        ("show data.csv", "not a saved result"),
        ("learn data.csv -o e.csv --ignore alone,alone", "repeating the option"),
        ("show absent.json", "absent.json"),
        ("dataset sacks -o e.csv", "'sachs'"),
        ("dataset sachs -o e.csv --truth e.csv", "its own file"),
        ("dataset two-moons -o e.csv --truth t.csv", "no reference graph"),
    ],
)
def test_bad_input_is_one_message_and_no_file(cli, collider, arguments, message):
    before = Path("data.csv").read_bytes()
    done = cli(*arguments.split())
    assert (done.status, done.out, done.err.count("Error:")) == (2, "", 1)
    assert message in done.err
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_a_result_will_not_replace_its_own_data(collider):
    with pytest.raises(cv.InputError, match="would be overwritten"):
        cv.learn("data.csv", mechanism="linear").save("data.csv")


def test_a_name_cannot_drive_the_terminal(cli, result_with):
    result_with(["\x1b[2Jwipe", "b"], []).save("r.json")
    assert "\\x1b[2Jwipe" in cli("show", "r.json").err


@pytest.mark.parametrize(("name", "rows", "edges"), [("sachs", 7466, 20), ("sachs-baseline", 853, 17)])
def test_dataset_writes_the_table_its_reference_and_its_credit(cli, name, rows, edges):
    done = cli("dataset", name, "-o", "data.csv", "--truth", "truth.csv")
    assert (pd.read_csv("data.csv").shape, len(pd.read_csv("truth.csv"))) == ((rows, 11), edges)
    assert "Sachs, Perez" in done.err
    assert cli("dataset", name).out == Path("data.csv").read_text()


def test_the_python_options_mirror_the_flags():
    flags = set(inspect.signature(learn).parameters) - {"context", "outputs", "quiet", "ask"}
    assert flags <= set(inspect.signature(cv.learn).parameters)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples(cli, name):
    assert f"causalvae {name}" in cli(name, "--help").out.split("Examples:")[1]


@pytest.mark.parametrize("name", TABLES)
def test_show_prints_each_table_as_csv(cli, name):
    wanted = getattr(cv.load(EXAMPLE), name.replace("-", "_"))
    printed = pd.read_csv(io.StringIO(cli("show", EXAMPLE, "--table", name).out))
    assert (list(printed.columns), len(printed)) == (list(wanted.columns), len(wanted))
    assert cli("show", EXAMPLE, "--table", "edges").out == cli("show", EXAMPLE).out
    assert "takes one of edges" in cli("show", EXAMPLE, "--table", "edge").err


def test_a_lack_of_memory_is_a_message(monkeypatch, capsys):
    from causalvae.cli import main

    def run(arguments):
        raise ImportError("libtorch_cpu.so: failed to map segment from shared object")  # as under ulimit -v

    monkeypatch.setattr(main, "run", run)
    monkeypatch.setattr(main, "gc", SimpleNamespace(set_threshold=id, freeze=list))
    with pytest.raises(SystemExit, match="1"):
        main.main()
    assert "Out of memory" in capsys.readouterr().err
