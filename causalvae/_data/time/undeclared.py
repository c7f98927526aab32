"""Series and subjects that the options do not name.

A column of times makes a series if rows depend on each other along it. A column of repeating IDs makes subjects if
the rows of one ID are alike.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalvae._data.columns.kinds import holds_dates
from causalvae._data.columns.words import TIME_WORDS, is_named_as_id, words_in
from causalvae._data.table import FEWEST_ROWS, Table
from causalvae._data.time.dependence import autocorrelated_in_order, autocorrelated_in_time, ordered_codes
from causalvae._data.time.identifiers import repeating_id, with_sites
from causalvae._data.time.ordering import order_rows
from causalvae._data.time.timeline import History, Timeline
from causalvae._data.time.times import Place, read_times
from causalvae._errors import InputError, listed

_MOST_DATES, _MOST_LABELS = 5, 50  # columns that are tried
_IDLE_WORDS = {"no", "nr", "num", "number", "index", "idx", "id", "fiscal", "calendar", "study", "obs", "stamp"}
_BIRTH_WORDS = {"birth", "born", "dob", "birthday", "birthdate"}


@dataclass(frozen=True, eq=False)
class Undeclared:
    table: Table  # typed, without the columns that the options name as time or subject
    frame: pd.DataFrame  # the same rows as they were read
    free: Sequence[str]  # the columns that may become the time or the subject
    place: Place

    def completed(self, declared: Timeline, named: set[str]) -> Timeline:
        """`declared`, with what it lacks and the rows show. A node that knowledge has `named` is not taken as time."""
        if declared.time:
            found = declared if declared.subject else self._with_series_told_apart(declared)
        elif declared.subject:
            subjects = with_sites(declared, self.table, self.frame)
            found = self._series([subjects], self._times(set(self.table.nodes))) or subjects
        else:
            subjects = repeating_id(self.table, self.frame, self.free)
            # An ID without a telling name may only label stretches of one series, as its months do.
            owners = [subjects] if subjects.subject and is_named_as_id(subjects.subject) else [Timeline(), subjects]
            series = self._series(owners, self._times(named & set(self.table.nodes)))
            found = series or _unless_runs(subjects, self.table, self.frame)
        return replace(found, undeclared=_announcement(declared, found))

    def _series(self, owners: list[Timeline], times: Iterator[tuple[str, ...]]) -> Timeline | None:
        """The first time along which rows depend on each other, within the first of `owners` that gives even steps."""
        uneven = []
        for time in times:
            if (table := self._ordered(time, owners)) is None:
                uneven.append(time)
                continue
            assert table.timeline
            keys = (*table.timeline.time, table.timeline.subject)
            others = np.flatnonzero([node not in keys for node in table.nodes])
            if autocorrelated_in_time(table.only(others), beyond_time=time[0] in table.nodes):
                return replace(table.timeline, clock=None)
        if owners[-1].subject is None:
            for time in uneven:
                self._refuse_if_series(time)
        return None

    def _ordered(self, time: tuple[str, ...], owners: list[Timeline]) -> Table | None:
        if owners[0].subject is None and self.frame.duplicated(list(time)).any():
            owners = [*owners, *self._labels(time)]
        for timeline in [replace(owner, time=time) for owner in owners if owner.subject not in time]:
            try:
                ordering = order_rows(self.frame, timeline, self.table.domain_of_row, self.place)
            except InputError:
                continue
            following = History(ordering.series_of_row, np.asarray(ordering.step_of_row)).has([1]).sum()
            if following >= max(len(self.frame) / 3, FEWEST_ROWS):
                return replace(self.table, **vars(ordering))
        return None

    def _with_series_told_apart(self, declared: Timeline) -> Timeline:
        if not self.frame.duplicated(list(declared.time)).any():
            return declared
        subjects = repeating_id(self.table, self.frame, self.free, declared.time)
        table = self._ordered(declared.time, [Timeline(), subjects])
        if table and table.timeline:
            return replace(table.timeline, clock=None)
        return replace(subjects, time=declared.time)  # the refusal is then of what is wrong within a subject

    def _times(self, kept: Collection[str]) -> Iterator[tuple[str, ...]]:
        """Columns that spell a time together, then dates, then columns with the name of a time."""
        words = {name: [word for word in words_in(name) if word not in _IDLE_WORDS] for name in self.free}
        words = {name: own for name, own in words.items() if name not in kept and _BIRTH_WORDS.isdisjoint(own)}
        named = {own[0]: name for name, own in words.items() if len(own) == 1 and own[0] in TIME_WORDS}
        left_out = (name for name in words if name in self.table.left_out)
        dates = [name for name in left_out if TIME_WORDS.intersection(words[name]) or holds_dates(self.frame[name])]
        if clock := named.get("hour") or named.get("time"):
            yield from ((day, clock) for day in dates[:_MOST_DATES] if day != clock)
        for parts in (("year", "month", "day", "hour"), ("year", "month", "day")):
            if all(part in named for part in parts):
                yield tuple(named[part] for part in parts)
        yield from ((name,) for name in dict.fromkeys([*dates[:_MOST_DATES], *named.values()]))

    def _labels(self, time: tuple[str, ...]) -> list[Timeline]:
        """The columns of words or IDs within each of whose values no time repeats, the coarsest first."""
        numbers = {column.name for column in self.table.columns if not column.levels}
        names = [name for name in self.free if name not in time and (name not in numbers or is_named_as_id(name))]
        when = self.frame.groupby(list(time), observed=True, dropna=False, sort=False).ngroup().to_numpy()
        codes = {name: ordered_codes(self.frame[name]) for name in names[:_MOST_LABELS]}
        apart = [name for name, own in codes.items() if not pd.Series(when + 1j * own).duplicated().any()]
        return [Timeline(subject=name) for name in sorted(apart, key=lambda name: codes[name].max())]

    def _refuse_if_series(self, time: tuple[str, ...]) -> None:
        """Rows that follow each other along times that cannot be used would give false edges."""
        dated = np.flatnonzero((self.frame[list(time)].notna() & self.frame[list(time)].ne("")).all(axis=1))
        if time[0] in self.table.nodes or len(dated) < len(self.frame) / 2:
            return
        try:
            times = read_times(self.frame.iloc[dated], time, self.place).values
        except InputError:
            return
        order = dated[np.argsort(times, kind="stable")]
        is_distinct = len(np.unique(times)) >= len(times) / 2
        if not (is_distinct and autocorrelated_in_order(self.table.take(order), self.frame.iloc[order])):
            return
        try:
            order_rows(self.frame, Timeline(time), self.table.domain_of_row, self.place)
            problem = "Too few of them have the step before them. Average the rows over a longer step."
        except InputError as error:
            problem = str(error)
        raise InputError(
            f"The rows form a time series along {listed(time)}. {problem} To take the rows as independent all the "
            f"same, pass --ignore {time[0]!r}."
        )


def _unless_runs(subjects: Timeline, table: Table, frame: pd.DataFrame) -> Timeline:
    """A number that only counts stretches of one series, as its years do, is no ID."""
    name = subjects.subject
    is_plain = name is not None and not is_named_as_id(name) and frame[name].dtype.kind in "iuf"
    if not (is_plain and autocorrelated_in_order(table, frame)):
        return subjects
    runs = np.unique(ordered_codes(frame[name]), return_inverse=True)[1]
    return Timeline() if autocorrelated_in_order(replace(table, subject_of_row=runs), frame) else subjects


def _announcement(declared: Timeline, found: Timeline) -> str | None:
    parts, ignored = [], []
    if found.time and not declared.time:
        parts.append(f"The rows were taken as a time series along {listed(found.time)}, as each follows from the last.")
        ignored.append(found.time[0])
    if found.subject and not declared.subject:
        parts.append(f"Rows with the same {found.subject!r} were taken as one subject's.")
        ignored.append(found.subject)
    if not parts:
        return None
    return " ".join([*parts, f"To undo this, pass {' '.join(f'--ignore {name!r}' for name in ignored)}."])


def dependence_note(table: Table, frame: pd.DataFrame, unused: Sequence[str]) -> str | None:
    """For rows that are still dependent: no column gives their time, or options keep the `unused` ones from it."""
    if table.step_of_row is not None:
        return None
    subjects = Timeline() if table.timeline else _unless_runs(repeating_id(table, frame, unused), table, frame)
    if subjects.subject:
        finding = f"those with the same {subjects.subject!r} are alike"
        remedy = f"Pass --subject {subjects.subject!r}."
    elif series := autocorrelated_in_order(table, frame):
        finding = f"each follows from those before it in {listed(series, most=3)}, as in a time series"
        remedy = "Name the column of dates or steps with --time; if there is none, add one that numbers the rows."
    else:
        return None
    return (
        f"The rows are not independent: {finding}. "
        f"Unrelated columns then look linked, so the graph is unreliable. {remedy}"
    )
