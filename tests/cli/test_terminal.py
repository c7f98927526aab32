"""The real program, on a pseudo-terminal."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

import causalvae as cv
from causalvae._learners.monitor import Monitor
from causalvae.cli import interrupt
from causalvae.cli.console import progress

pty = pytest.importorskip("pty")


def test_ctrl_c_writes_the_best_graph_so_far(tmp_path):
    cv.simulate(nodes=6, rows=300).data.to_csv(tmp_path / "data.csv", index=False)
    screen, terminal = pty.openpty()
    # So many resamples that the run cannot end by itself.
    arguments = ["learn", "data.csv", "--mechanism", "linear", "--bootstrap", "10000", "--jobs", "1", "-o", "r.json"]
    program = [sys.executable, "-c", "from causalvae.cli.main import main; main()", *arguments]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200", "NO_COLOR": "1"}
    shown, interrupted = b"", False
    with subprocess.Popen(program, cwd=tmp_path, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux reports that the program has closed the terminal
            while chunk := os.read(screen, 4096):
                shown += chunk
                if b"esampl" in shown and not interrupted:
                    process.send_signal(signal.SIGINT)
                    interrupted = True
    os.close(screen)
    result = cv.load(tmp_path / "r.json")
    assert process.returncode == 0
    assert b"best graph so far" in shown
    assert b"oriented_by" in shown
    assert len(result.edges) > 0
    assert any("interrupted" in note for note in result.notes)


def test_a_second_ctrl_c_abandons_the_run(monkeypatch):
    monkeypatch.setattr(interrupt, "_ECHO_SECONDS", -1)
    monitor, handler = Monitor(), signal.getsignal(signal.SIGINT)
    with interrupt.stopping_on_interrupt(monitor):
        signal.raise_signal(signal.SIGINT)
        assert monitor.stopped_by == "interrupt"
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize(("quiet", "expected"), [(False, "Compiling the search\n"), (True, "")])
def test_a_log_hears_of_compiling_once_and_of_no_other_stage(quiet, expected, capsys):
    with progress(quiet) as report:
        for stage in ("Reading", "Compiling the search", "Compiling the search", "Training"):
            report(stage, 0.5)
    assert capsys.readouterr().err == expected
