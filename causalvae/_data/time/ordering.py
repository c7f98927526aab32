"""Which subject and which step each row belongs to, from the columns that `--time` and `--subject` name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import Cells
from causalvae._data.time.clock import Clock, Place, read_times, season_beside
from causalvae._data.time.timeline import Timeline
from causalvae._errors import InputError, counted, listed, unknown_name


@dataclass(frozen=True, eq=False)
class Ordering:
    """Arrays follow the rows as they came."""

    timeline: Timeline
    subject_of_row: np.ndarray | None
    step_of_row: np.ndarray | None = None
    series_of_row: np.ndarray | None = None  # the subject; or the domain, if domains run side by side


def time_names(asked: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    parts = (part for text in asked for part in ([text] if text in names else map(str.strip, text.split(","))))
    return tuple(dict.fromkeys(parts))


def order_rows(frame: pd.DataFrame, timeline: Timeline, domain_of_row: np.ndarray | None, place: Place) -> Ordering:
    """The clock is found from the rows, unless `timeline` has one."""
    time = time_names(timeline.time, list(frame.columns))
    for flag, name in [*(("--time", name) for name in time), ("--subject", timeline.subject)]:
        if name is not None and name not in frame:
            raise InputError(f"{flag}: {unknown_name('column', name, frame.columns)}")
    if timeline.subject in time:
        raise InputError(f"{timeline.subject!r} is both --time and --subject. Name another column for one of them.")
    subjects = None if timeline.subject is None else _subjects(frame[timeline.subject], timeline.subject, place)
    timeline = replace(timeline, time=time, subjects=1 if subjects is None else int(subjects.max()) + 1)
    if not time:
        usual = 1 if subjects is None else int(np.median(np.bincount(subjects)))
        return Ordering(replace(timeline, steps=usual), subjects)

    times = read_times(frame, time, place, timeline.clock.day_first if timeline.clock else None)
    series = np.zeros(len(frame), np.intp) if subjects is None else subjects
    if _repeats(series, times.values).any() and domain_of_row is not None:
        series = series * (domain_of_row.max() + 1) + domain_of_row
    if (repeats := _repeats(series, times.values)).any():
        if len(time) == 1 and (season := season_beside(frame, time[0])):
            return order_rows(frame, replace(timeline, time=(*time, season)), domain_of_row, place)
        row = int(repeats.argmax())
        first = int(((series == series[row]) & (times.values == times.values[row])).argmax())
        remedy = "If they belong to different subjects, name that column with --subject; otherwise keep"
        within = "" if subjects is None else f" within one {timeline.subject!r}"
        raise InputError(
            f"The time {listed(time)} repeats{within}: {place(row)} has the same as {place(first)}. "
            f"{remedy if subjects is None else 'Keep'} one row for each time, or average them."
        )
    order = np.lexsort([times.values, series])
    times, follows = replace(times, values=times.values[order]), np.diff(series[order], prepend=-1) == 0
    if timeline.clock is None and not follows.any():
        raise InputError(f"Too few steps: no {timeline.subject or 'domain'!r} has more than one row. Drop --time.")
    clock = timeline.clock or Clock.of(times, follows)
    if times.dated == (clock.unit == "number"):
        kind = "numbers" if times.dated else "dates"
        raise InputError(f"The result was learned with {kind} in {listed(time)}. Give {kind} here too.")
    steps = np.empty(len(order), np.int64)
    steps[order] = clock.steps(times, follows, lambda row: place(int(order[row])))
    return Ordering(replace(timeline, clock=clock, steps=int(np.ptp(steps)) + 1), subjects, steps, series)


def _repeats(series: np.ndarray, times: np.ndarray) -> np.ndarray:
    return pd.DataFrame({"series": series, "time": times}).duplicated().to_numpy()


def _subjects(column: pd.Series, name: str, place: Place) -> np.ndarray:
    """Numbered in the order of their names, so that the order of the rows changes nothing."""
    cells = Cells.of(column)
    if (empty := cells.codes < 0).any():
        raise InputError(
            f"The subject {name!r} is empty in {counted(empty.sum(), 'row')}, first in {place(int(empty.argmax()))}. "
            "Give each row a subject, or delete those rows."
        )
    return np.argsort(np.argsort(np.array(cells.texts, object)))[cells.codes]
