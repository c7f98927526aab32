"""The real program, on a pseudo-terminal."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

import causalvae as cv
from causalvae._monitor import Monitor
from causalvae.cli import console as interrupt
from causalvae.cli.console import progress

pty = pytest.importorskip("pty")
PROGRAM = [sys.executable, "-c", "from causalvae.cli.main import main; main()"]


def test_ctrl_c_writes_the_best_graph_so_far(tmp_path):
    cv.simulate(nodes=6, rows=300).data.to_csv(tmp_path / "data.csv", index=False)
    screen, terminal = pty.openpty()
    # So many resamples that the run cannot end by itself.
    arguments = ["learn", "data.csv", "--mechanism", "linear", "--bootstrap", "10000", "--jobs", "1", "-o", "r.json"]
    program = [*PROGRAM, *arguments]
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


def test_ctrl_c_while_workers_start_shows_no_traceback(tmp_path):
    cv.simulate(nodes=4, rows=100).data.to_csv(tmp_path / "data.csv", index=False)
    # A worker sends the terminal's signal to the program and itself, as soon as its Python has started.
    (tmp_path / "sitecustomize.py").write_text(
        "import os, signal, sys\n"
        "if 'LokyProcess-1' in sys.orig_argv:\n"
        "    os.kill(os.getppid(), signal.SIGINT)\n"
        "    os.kill(os.getpid(), signal.SIGINT)\n"
    )
    arguments = ["learn", "data.csv", "--mechanism", "linear", "--bootstrap", "1000", "--jobs", "2", "-o", "r.json"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([*PROGRAM, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "KeyboardInterrupt" not in done.stderr + done.stdout
    assert any("interrupted while resampling" in note for note in cv.load(tmp_path / "r.json").notes)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("arguments", [["--version"], ["dataset", "sachs"]], ids=["at exit", "midway"])
def test_a_full_standard_output_gets_one_message(arguments):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*PROGRAM, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith("Error: No space left on device.")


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
