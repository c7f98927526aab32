"""The terminal: results on standard output, progress and warnings on standard error, and Ctrl-C."""

import json
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

from rich.console import Console

from causalvae._monitor import Monitor

# Without markup, a column named [red] or :smile: stays text.
out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")
_ECHO_SECONDS = 0.25  # a wrapper such as `timeout` or `uv run` passes the terminal's own signal on a second time


def plain(text: str) -> str:
    """Text whose control characters are spelled out, so that a column's name cannot drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


@contextmanager
def progress(quiet: bool = False) -> Iterator[Callable[[str, float | None], None]]:
    """Yields `report(stage, share done or None)`, which draws a bar on a terminal.

    Compiling is announced in a log too: it happens once, and would otherwise look like a hang.
    """
    announced: set[str] = set()

    def announce(stage: str, done: float | None = None) -> None:
        if not quiet and stage.startswith("Compiling") and stage not in announced:
            announced.add(stage)
            err.print(stage)

    if quiet or not err.file.isatty():
        yield announce
        return

    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=err, transient=True, refresh_per_second=5, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=None)

        def report(stage: str, done: float | None = None) -> None:
            announce(stage)
            # A task that reaches its total stops its clock, and `update` cannot take a total away again.
            bar.tasks[0].total = None if done is None else 1.001
            bar.update(task, description=stage, completed=done or 0)

        yield report


@contextmanager
def stopping_on_interrupt(monitor: Monitor) -> Iterator[None]:
    """The first Ctrl-C asks the learner for its best graph so far, and the second abandons the run."""
    first: float | None = None

    def interrupted(number: int, frame: FrameType | None) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            monitor.interrupt()
            # Not through the console, whose lock the interrupted code may hold.
            with suppress(OSError):
                os.write(2, b"\nInterrupted: finishing with the best graph so far. Press Ctrl-C again to abandon it.\n")
        elif time.monotonic() - first > _ECHO_SECONDS:
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGINT, interrupted)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def deliver_answer(answer: Any, outputs: Sequence[Path], as_json: bool) -> None:
    """An effect or an explanation. Files come first, so that a closed pipe cannot cost them."""
    for path in dict.fromkeys(outputs):
        answer.save(path)
    if as_json:
        print(json.dumps(answer.to_dict(), indent=2))
    else:
        for line in answer._lines():
            out.print(plain(line))
    print_notes(answer.notes)
    print_written(outputs)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        err.print(plain(f"Note: {note}"))


def print_written(paths: Sequence[Path]) -> None:
    if paths:
        err.print(plain(f"Wrote {', '.join(map(str, dict.fromkeys(paths)))}"))


def write_out(content: bytes) -> None:
    """A table on standard output, which stays UTF-8 with plain line ends on every system."""
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()
