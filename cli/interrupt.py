"""Ctrl-C while learning."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from causalvae._learners.monitor import Monitor

_ECHO_SECONDS = 0.25  # a wrapper such as `timeout` or `uv run` passes the terminal's own signal on a second time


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
