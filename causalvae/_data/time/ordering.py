"""Which subject and which step each row belongs to, from the columns that a `Timeline` names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import Cells, check_filled
from causalvae._data.time.clock import Clock
from causalvae._data.time.dates import Spelling, Times, in_standard_time, repeated_times
from causalvae._data.time.timeline import Timeline
from causalvae._data.time.times import Place, part_of_year_beside, read_times
from causalvae._errors import InputError, listed, unknown_name

_FEWEST_TO_SHOW_STEP = 4  # intervals among new rows; fewer may all be lost steps


@dataclass(frozen=True, eq=False)
class Ordering:
    """Arrays follow the rows as they came."""

    timeline: Timeline
    subject_of_row: np.ndarray | None
    step_of_row: np.ndarray | None = None
    series_of_row: np.ndarray | None = None  # the subject; or the domain, if domains run side by side


def declared_timeline(frame: pd.DataFrame, time: Sequence[str], subject: Sequence[str]) -> Timeline:
    """From --time and --subject. Of several subject columns, the ID is the one with the most values."""
    time, subject = _names(frame, time, "--time"), _names(frame, subject, "--subject")
    if both := [name for name in time if name in subject]:
        raise InputError(f"{both[0]!r} is both --time and --subject. Name another column for one of them.")
    ordered = [name for _, name in sorted((len(Cells.of(frame[name]).texts), name) for name in subject)]
    return Timeline(time, ordered[-1] if ordered else None, nested_in=tuple(ordered[:-1]))


def _names(frame: pd.DataFrame, asked: Sequence[str], flag: str) -> tuple[str, ...]:
    names = [part for text in asked for part in ([text] if text in frame else map(str.strip, text.split(",")))]
    if absent := [name for name in names if name not in frame]:
        raise InputError(f"{flag}: {unknown_name('column', absent[0], frame.columns)}")
    return tuple(dict.fromkeys(names))


def order_rows(frame: pd.DataFrame, timeline: Timeline, domain_of_row: np.ndarray | None, place: Place) -> Ordering:
    """The clock is found from the rows, unless `timeline` has one."""
    subjects = _subjects_of(frame, timeline, domain_of_row, place)
    timeline = replace(timeline, subjects=1 if subjects is None else int(subjects.max()) + 1)
    if not timeline.time:
        usual = 1 if subjects is None else int(np.median(np.bincount(subjects)))
        return Ordering(replace(timeline, steps=usual), subjects)

    known = timeline.clock.spelling if timeline.clock else Spelling()
    series = np.zeros(len(frame), np.intp) if subjects is None else subjects
    written = read_times(frame, timeline.time, place, known)
    times = _without_summer_time(written, series, known)
    if repeated_times(series, times.values).any() and domain_of_row is not None:
        if subjects is not None and not timeline.nested_in_domain:  # nobody is in two places at once
            return order_rows(frame, replace(timeline, nested_in_domain=True), domain_of_row, place)
        series = series * (domain_of_row.max() + 1) + domain_of_row
        times = _without_summer_time(written, series, known)
    if repeated_times(series, times.values).any():
        if len(timeline.time) == 1 and (part := part_of_year_beside(frame, timeline.time[0])):
            return order_rows(frame, replace(timeline, time=(*timeline.time, part)), domain_of_row, place)
        raise _repeated_time(timeline, series, times, place)
    clock, steps = _steps(timeline, series, times, place)
    return Ordering(replace(timeline, clock=clock, steps=int(np.ptp(steps)) + 1), subjects, steps, series)


def _without_summer_time(times: Times, series: np.ndarray, known: Spelling) -> Times:
    if not times.dated:
        return times
    seconds, zone = in_standard_time(times.values, series, known.zone)
    return Times(seconds, replace(times.spelling, zone=zone))


def _repeated_time(timeline: Timeline, series: np.ndarray, times: Times, place: Place) -> InputError:
    row = int(repeated_times(series, times.values).argmax())
    first = int(((series == series[row]) & (times.values == times.values[row])).argmax())
    within, remedy = "", "If they belong to different subjects, name that column with --subject"
    if timeline.subject is not None:
        within = f" within one {timeline.subject!r}"
        remedy = "If the IDs start again at each site, name the site's column with a second --subject"
    return InputError(
        f"The time {listed(timeline.time)} repeats{within}: {place(row)} has the same as {place(first)}. {remedy}. "
        "Otherwise keep one row for each time, or average them."
    )


def _steps(timeline: Timeline, series: np.ndarray, times: Times, place: Place) -> tuple[Clock, np.ndarray]:
    order = np.lexsort([times.values, series])
    times, follows = replace(times, values=times.values[order]), np.diff(series[order], prepend=-1) == 0
    if timeline.clock is None and not follows.any():
        raise InputError(f"Too few steps: no {timeline.subject or 'domain'!r} has more than one row. Drop --time.")
    clock = timeline.clock or Clock.of(times, follows).named(" ".join(timeline.time))
    if times.dated == (clock.unit == "number"):
        kind = "numbers" if times.dated else "dates"
        raise InputError(f"The result was learned with {kind} in {listed(timeline.time)}. Give {kind} here too.")
    steps = clock.steps(times, follows, lambda row: place(int(order[row])))
    intervals = np.diff(steps)[follows[1:]]
    if timeline.lags and len(intervals) >= _FEWEST_TO_SHOW_STEP and intervals.min() > 1:
        raise InputError(
            f"The result was learned with a step of {clock.step} in {listed(timeline.time)}, and these rows have a "
            f"step of {Clock.of(times, follows).step}. Give rows with the same step, or learn again from these."
        )
    return clock, steps[np.argsort(order)]


def _subjects_of(
    frame: pd.DataFrame, timeline: Timeline, domain_of_row: np.ndarray | None, place: Place
) -> np.ndarray | None:
    """Numbered in the order of their names, so that the order of the rows changes nothing."""
    if timeline.subject is None:
        return None
    keys = [_codes(frame[name], name, place) for name in (*timeline.nested_in, timeline.subject) if name in frame]
    if timeline.nested_in_domain and domain_of_row is not None:
        keys.append(domain_of_row)
    return pd.DataFrame(np.column_stack(keys)).groupby(list(range(len(keys)))).ngroup().to_numpy()


def _codes(column: pd.Series, name: str, place: Place) -> np.ndarray:
    cells = Cells.of(column)
    check_filled(cells.codes < 0, f"The subject {name!r}", "subject", place)
    return np.unique(_one_spelling(cells.texts), return_inverse=True)[1][cells.codes]


def _one_spelling(ids: Sequence[str]) -> list[str]:
    """P001 and p001 are one ID, unless the IDs are random letters, among which both cases occur by design."""
    folded = [" ".join(text.casefold().split()) for text in ids]
    is_random = 2 * sum(text not in (text.lower(), text.upper(), text.title()) for text in ids) > len(ids)
    return list(ids) if is_random and len({text.rstrip("0123456789") for text in folded}) > len(ids) / 4 else folded


def spelling_notes(frame: pd.DataFrame, timeline: Timeline) -> list[str]:
    """On IDs that are written almost alike."""
    if timeline.subject is None:
        return []
    ids = pd.Series(Cells.of(frame[timeline.subject]).texts, dtype=object)
    subjects = pd.Series(_one_spelling(ids.tolist()), dtype=object)
    unpadded = subjects.drop_duplicates().str.replace(r"(?<!\d)0+(?=\d)", "", regex=True)
    findings = {
        "that differ only in case or spacing were taken as one subject": subjects,
        "that differ only in leading zeros were taken as different subjects": unpadded,
    }
    return [
        f"IDs {finding}, such as {listed(ids[keys.index[keys == keys[keys.duplicated()].iloc[0]]], most=2)}."
        for finding, keys in findings.items()
        if keys.duplicated().any()
    ]
