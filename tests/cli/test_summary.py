"""What a terminal shows of a result."""

import io
import itertools
import sys

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

import causalvae as cv
from causalvae._io.names import plain_name
from causalvae.cli import summary


def test_a_plain_run_fits_one_screen(result_with, monkeypatch):
    names = [f"column_{k}" for k in range(40)]
    result = result_with(names, [(*pair, 0.5, 0.2, "none") for pair in itertools.pairwise(names)])
    screen = Console(file=io.StringIO(), width=80, height=24, force_terminal=True, color_system=None, soft_wrap=True)
    for stream in ("out", "err"):
        monkeypatch.setattr(summary, stream, screen)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    summary.deliver(result, [], quiet=False)
    lines = screen.file.getvalue().splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80
    listed = sum(" -- " in line for line in lines)
    assert listed >= 5 and any(f"and {39 - listed} more edges" in line for line in lines)
    assert lines[-1].strip().startswith(("If so: --", "If not: --"))


@pytest.mark.parametrize(
    ("oriented_by", "options", "words"),
    [
        ("knowledge", {}, "1 from how a column was computed"),
        ("knowledge", {"before": ["a"]}, "1 from what you said"),
        ("knowledge", {"survival": ["b=died"]}, "1 from what you said"),
        ("time", {"subject": "who"}, "1 from what never changes within a subject"),
    ],
)
def test_a_direction_is_not_put_down_to_knowledge_or_time_that_was_not_given(result_with, oriented_by, options, words):
    assert words in repr(result_with("ab", [("a", "b", 0.5, 0.2, oriented_by)], options=options))


def test_a_column_that_all_subjects_share_is_named_as_a_reason():
    rng, (who, step) = np.random.default_rng(0), np.divmod(np.arange(400), 20)
    rate = rng.normal(size=20)[step]
    panel = pd.DataFrame({"who": who, "t": step, "rate": rate, "y": rate + rng.normal(size=400)})
    result = cv.learn(panel, time="t", subject="who", lags=1, mechanism="linear", hidden="off")
    assert "a column that all subjects share" in repr(result)


def test_the_columns_that_the_model_adds_are_named_in_words():
    steps, noise = np.arange(200), np.random.default_rng(0).normal(size=(2, 200))
    table = pd.DataFrame({"t": steps, "a": 0.05 * steps + noise[0], "b": np.roll(noise[0], 2) + noise[1]})
    record = cv.learn(table, time="t", lags=2, mechanism="linear", hidden="off")._record
    names = {plain_name(record, name) for name in record.graph.names}
    assert {"a", "the trend", "a (2 steps earlier)"} <= names and not any("@" in name for name in names)
