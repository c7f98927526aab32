"""Running a model forward in time, and for several subjects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.frames import decode
from causalvae._data.time.forecasts import OF_A_FACTOR
from causalvae._data.time.timeline import calendar, features_of
from causalvae._scm.model import SCM
from causalvae._scm.record import Record

_WARM_UP = 50  # steps; of a start that is off, a series that keeps 0.9 of itself then has half a percent left


class Paths:
    """Many subjects, or many courses of one series, that go forward together. Rows are laid out as the model's."""

    def __init__(self, record: Record, model: SCM, starts: np.ndarray, seed: int, do: Mapping[int, Any]) -> None:
        """Each path's next step is its start. `do` holds while it warms up."""
        assert record.timeline
        self._timeline, self._model, self._own, self._seed = record.timeline, model, len(record.columns), seed
        self._past, self._made, warm_up = list[np.ndarray](), 0, _WARM_UP if self._timeline.lags else 0
        self.steps, self._untouched = starts - warm_up, self._past
        self.draw_subjects(do)
        for _ in range(warm_up):
            self.advance(do)

    def draw_subjects(self, do: Mapping[int, Any]) -> None:
        """Their levels and lasting columns, always from the same noise."""
        levels = [at for at, given in enumerate(self._timeline.given, self._own) if given.kind == "level"]
        kept = [*self._timeline.lasting, *levels]
        rows = self._model.sample(len(self.steps), np.random.default_rng(self._seed), do, kept)
        self._kept = {column: rows[:, column] for column in kept}

    def advance(self, do: Mapping[int, Any]) -> np.ndarray:
        """Copies of one object draw the same noise, so they differ only by what is set."""
        rows, kept = self._next(self._past, do), slice(-self._timeline.lags - 1, None)
        if self._timeline.factors:  # setting a column does not move them, so they are read from a course without it
            self._untouched = [*self._untouched, self._next(self._untouched, {})][kept]
        self._past, self.steps, self._made = [*self._past, rows][kept], self.steps + 1, self._made + 1
        return rows

    def _next(self, past: list[np.ndarray], do: Mapping[int, Any]) -> np.ndarray:
        timeline, clock, known = self._timeline, self._timeline.clock, dict(self._kept)
        within = np.clip(self.steps, 0, timeline.steps - 1)  # a trend is not carried beyond the data
        for at, given in enumerate(timeline.given, self._own):
            if given.kind == "past" and given.lag <= len(past):
                known[at] = past[-given.lag][:, given.source]
            elif given.kind == "common" and timeline.factors and given.lag <= len(past):
                known[at] = timeline.factors.scores(self._untouched[-given.lag])[:, given.source]
            elif given.kind == "forecast" and (forecasts := timeline.forecasts) and given.lag <= len(past):
                course = self._untouched if forecasts.columns[given.source] == OF_A_FACTOR else past
                known[at] = forecasts.of(features_of(course[-given.lag], forecasts.inputs))[:, given.source]
            elif given.kind == "calendar" and clock:
                steps = within if given.term == "trend" else self.steps
                known[at] = calendar(given.term, clock, steps)[:, given.source]
        known |= {column: own.at(clock, self.steps) for column, own in timeline.scheduled.items() if own and clock}
        rng = np.random.default_rng([self._seed, 1 + self._made])
        return self._model.sample(len(self.steps), rng, known | dict(do))


def draw_series(record: Record, model: SCM, n: int, do: Mapping[int, float], seed: int) -> pd.DataFrame:
    """`n` rows in order: one series, or new subjects with as many rows each as those that were learned from."""
    timeline = record.timeline
    assert timeline
    length = n if timeline.subjects == 1 else min(max(timeline.steps, 1), n)
    held = {column: 0.0 if column in timeline.walks else value for column, value in do.items()}
    paths = Paths(record, model, np.zeros(-(-n // length), int), seed, held)
    values = np.stack([paths.advance(held)[:, : len(record.columns)] for _ in range(length)], axis=1)
    for column, walk in timeline.walks.items():
        values[..., column] = walk.unscaled(walk.scaled(do.get(column, walk.typical)) + values[..., column].cumsum(1))
    frame = decode(values.reshape(-1, values.shape[2])[:n], record.columns)
    subject, step = divmod(np.arange(n), length)
    if timeline.clock:
        frame.insert(0, "_".join(timeline.time), timeline.clock.times(step))
    if timeline.subject is not None:
        frame.insert(0, timeline.subject, subject + 1)
    return frame
