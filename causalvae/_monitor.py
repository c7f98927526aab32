"""Progress, the time limit and Ctrl-C, as a learner sees them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

Progress = Callable[[str, float | None], None]  # the stage in words, and the share of it done if known
_QUICKLY_DESCRIBED = 500  # nodes, whose chances, checks and curves take about two seconds


class Monitor:
    """Learners poll `should_stop` in their loops and then return the best graph so far."""

    def __init__(self, time_limit: float | None = None, progress: Progress | None = None) -> None:
        self._deadline = None if time_limit is None else time.monotonic() + time_limit
        self._progress = progress
        self._stage = "Starting"
        self._outer_stage: str | None = None
        self.stopped_by: Literal["time limit", "interrupt"] | None = None
        self.stopped_in: str | None = None  # the stage that was cut short, worded to follow "while"

    def report(self, stage: str, done: float | None = None) -> None:
        """`stage` begins with a verb in -ing. A remark may follow a semicolon."""
        self._stage = stage
        if self._progress:
            self._progress(stage, done)

    @contextmanager
    def during(self, stage: str) -> Iterator[None]:
        """A stage with steps that report themselves. A run that stops in one of them has stopped in `stage`."""
        before, self._outer_stage = self._outer_stage, stage
        self.report(stage)
        try:
            yield
        finally:
            self._outer_stage = before

    def interrupt(self) -> None:
        self._stop("interrupt")

    def should_stop(self) -> bool:
        if self.stopped_by is None and self._deadline is not None and time.monotonic() > self._deadline:
            self._stop("time limit")
        return self.stopped_by is not None

    def hurries(self, nodes: int) -> bool:
        """Whether the run has stopped on a table so wide that even describing its graph must be cut short."""
        return nodes > _QUICKLY_DESCRIBED and self.should_stop()

    def _stop(self, cause: Literal["time limit", "interrupt"]) -> None:
        stage = (self._outer_stage or self._stage).partition(";")[0]
        self.stopped_by, self.stopped_in = cause, self.stopped_in or stage[:1].lower() + stage[1:]
