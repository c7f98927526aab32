"""Progress, the time limit and Ctrl-C, as a learner sees them."""

import time
from collections.abc import Callable
from typing import Literal

Progress = Callable[[str, float | None], None]  # the stage in words, and the share of it done if known


class Monitor:
    """Learners poll `should_stop` in their loops and then return the best graph so far."""

    def __init__(self, time_limit: float | None = None, progress: Progress | None = None) -> None:
        self._deadline = None if time_limit is None else time.monotonic() + time_limit
        self._progress = progress
        self.stopped_by: Literal["time limit", "interrupt"] | None = None

    def report(self, stage: str, done: float | None = None) -> None:
        if self._progress:
            self._progress(stage, done)

    def interrupt(self) -> None:
        self.stopped_by = "interrupt"

    def should_stop(self) -> bool:
        if self.stopped_by is None and self._deadline is not None and time.monotonic() > self._deadline:
            self.stopped_by = "time limit"
        return self.stopped_by is not None
