"""A time to an event and its status, which say whether the event ended the time or follow-up did. They are one node."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import Cells, as_number, is_gap_word, missing_codes
from causalvae._data.table import FEWEST_ROWS, Table
from causalvae._errors import InputError, counted, listed, unknown_name
from causalvae._stats.bases import regressors
from causalvae._stats.survival import completed

_STILL_FOLLOWED = 0.25  # of the rows, at the horizon for learning; later, most times would be drawn and not seen
_AT_THE_END, _ENDED_EARLIER = 0.05, 0.8  # shares of the rows, by which a study that ended on one day is told
_EVENT = re.compile(r"dead|died|death|deceased|event|fail|relapse|recur|progress|churn|^(yes|y|true|t|d)$")
_NO_EVENT = re.compile(r"alive|living|censor|active|surviv|^(no|not|non|n|false|f)\b|free$")
_MEANS_NO_EVENT = {"alive", "survived", "censored", "cnsr"}  # as a column's name
_OF_FOLLOW_UP = (
    "(surv|survival|life|vital|event|follow|followup|fu|obs|os|[dpre]fs|[dfrs])?"  # as in futime, not freetime
)
_DURATION = re.compile(
    rf"{_OF_FOLLOW_UP}(times?|days|weeks|months|years)|week|duration|durat|tenure|survival|surv|follow|followup|fu"
    r"|lenfol|tte|t|os|[dpre]fs|spell"
)
_STATUS = re.compile(
    rf"{_OF_FOLLOW_UP}(status|event)|fu?stat|died|dead|death|deceased|alive|survived|cens|censor|censored|cnsr|delta"
    r"|observed|churn(ed)?|attrition|fail(ed|ure)?|relapsed?|recur(red|rence)?"
)
_FILLER = {"is", "has", "had", "flag", "indicator", "vital", "patient", "final", "overall", "up", "of", "total"}
_LEADS_ON = {"to", "until", "till", "at", "in", "on", "as", "since", "with"}  # as in "days to relapse"


@dataclass(frozen=True)
class Pair:
    time: str
    status: str
    level: str | None = None  # of the status, that means the event

    def events(self, frame: pd.DataFrame, missing: Sequence[str] = ()) -> tuple[tuple[str, str], np.ndarray]:
        """What censoring and the event are called, and for each row 0, 1 or NaN."""
        if self.status not in frame:
            raise InputError(f"The table lacks {self.status!r}, which says how {self.time!r} ended. Keep it in.")
        cells = Cells.of(frame[self.status], missing_codes(missing, list(frame.columns), strict=False)[self.status])
        levels = [text for text in cells.texts if not is_gap_word(text)]
        level = _event_level(self.status, levels) if self.level is None else self.level
        if level is None:
            raise InputError(
                f"--survival: which value of {self.status!r} means the event? It has {listed(levels) or 'none'}. "
                f"Say so, as in --survival '{self.time}={self.status}={[*levels, '1'][0]}'."
            )
        if level not in levels:
            raise InputError(f"--survival: in {self.status!r}: {unknown_name('value', level, levels)}")
        names = " or ".join(text for text in levels if text != level) or f"not {level}", level
        return names, cells.per_row([float(text == level) if text in levels else None for text in cells.texts])

    def check_times(self, times: np.ndarray) -> None:
        if (times < 0).any():
            raise InputError(
                f"The time {self.time!r} is negative in {counted((times < 0).sum(), 'row')}. Correct those, or name a "
                "code for a gap with --missing."
            )


def _event_level(name: str, levels: list[str]) -> str | None:
    if len(levels) != 2:
        return None
    numbers = [number for level in levels if (number := as_number(level)) is not None]
    words = [level.casefold() for level in levels]
    votes = numbers if len(numbers) == 2 else [-1 if _NO_EVENT.search(w) else bool(_EVENT.search(w)) for w in words]
    if votes[0] == votes[1]:
        return None
    answers_the_name = len(numbers) == 2 or bool({"yes", "y", "true", "t"} & set(words))
    turned = answers_the_name and bool(_MEANS_NO_EVENT & set(_words(name)))
    return levels[int(np.argmin(votes) if turned else np.argmax(votes))]


def read_pair(option: str) -> Pair:
    """From `TIME=EVENT` or `TIME=EVENT=VALUE`."""
    time, status, level = (*(part.strip() for part in option.split("=", 2)), "", "")[:3]
    if not time or not status:
        raise InputError(f"--survival takes TIME=EVENT, such as 'months=died', not {option!r}.")
    return Pair(time, status, level or None)


def declared_pairs(options: Sequence[str], names: Collection[str]) -> list[Pair]:
    pairs = [read_pair(option) for option in options]
    used = [name for pair in pairs for name in (pair.time, pair.status)]
    for name in (name for name in used if name not in names):
        raise InputError(f"--survival: {unknown_name('column', name, names)}")
    if twice := sorted({name for name in used if used.count(name) > 1}):
        raise InputError(f"--survival names {listed(twice)} twice. Give each time a status of its own.")
    return pairs


def with_survival(table: Table, frame: pd.DataFrame, pairs: Sequence[Pair], missing: Sequence[str]) -> Table:
    """Each time becomes the time before its event, up to a horizon, with the rest of a censored time drawn."""
    if not pairs:
        return table
    values, notes, names = table.values.copy(), [], [column.name for column in table.columns]
    others = [at for at, name in enumerate(names) if all(name != pair.time for pair in pairs)]
    inputs = regressors(table.values[:, others], [len(table.columns[at].levels) for at in others], bends=True)
    for pair in pairs:
        if pair.time not in names or table.columns[at := names.index(pair.time)].levels:
            raise InputError(f"--survival: {pair.time!r} must be a number, and in the graph. The time comes first.")
        ((_, level), event), time = pair.events(frame, missing), table.values[:, at]
        pair.check_times(time)
        seen = ~np.isnan(time + event)
        if seen.sum() < FEWEST_ROWS or not event[seen].any():
            raise InputError(f"--survival: too few rows show both {pair.time!r} and {pair.status!r}.")
        until = horizon(time[seen], _STILL_FOLLOWED)
        values[:, at] = np.nan
        values[seen, at] = completed(time[seen], event[seen], inputs[seen], until)
        notes.append(
            f"{pair.time!r} and {pair.status!r} are one node, measured at the end: the time before the event, up to "
            f"{until:g}. The event is {pair.status} = {level}, in {counted(int(event[seen].sum()), 'row')}; the "
            "other rows are censored."
        )
    return replace(table, values=values, notes=(*table.notes, *notes))


def horizon(times: np.ndarray, still_followed: float) -> float:
    """A round time that this share of the rows reaches."""
    reached = float(np.quantile(times, 1 - still_followed, method="lower")) or float(times.max()) or 1.0
    unit = 10 ** (np.floor(np.log10(reached)) - 1)
    return float(f"{np.floor(reached / unit + 1e-9) * unit:.2g}")


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def named_as_pair(time: str, status: str) -> bool:
    """As `os_months` and `os_status` are, and neither `hours_per_week` and `died` nor `days` and `marital_status`."""
    words, others = _words(time), _words(status)
    shared = set(words) & set(others)
    if len(words) > 2 and words[1] in _LEADS_ON:
        words = words[:1]
    kinds = [[word for word in own if word not in _FILLER and word not in shared] for own in (words, others)]
    return (
        any(map(_DURATION.fullmatch, words))
        and all(_DURATION.fullmatch(word) or _STATUS.fullmatch(word) for word in kinds[0] + kinds[1])
        and (
            any(map(_STATUS.fullmatch, others)) or (set(others) == shared and not any(map(_DURATION.fullmatch, others)))
        )
    )


def look_alike(table: Table, at: int) -> Pair | None:
    """The status that seems to be a duration's own: by their names, or since all who lasted to the end share it."""
    name, times = table.columns[at].name, table.values[:, at]
    if table.columns[at].levels or not any(map(_DURATION.fullmatch, _words(name))) or (times < 0).any():
        return None
    last = times == np.fmax.reduce(times)
    statuses = [(column, own) for column, own in zip(table.columns, table.values.T, strict=True) if not column.added]
    statuses = [(column, own) for column, own in statuses if len(column.levels) == 2]
    for column, codes in statuses if last.mean() > _AT_THE_END and len(np.unique(times)) > FEWEST_ROWS else ():
        for code, level in enumerate(column.levels):
            if (codes[last] == code).mean() < _AT_THE_END and (codes[~last] == code).mean() > _ENDED_EARLIER:
                return Pair(name, column.name, level)
    return next((Pair(name, column.name) for column, _ in statuses if named_as_pair(name, column.name)), None)


def look_alike_notes(table: Table, declared: Sequence[Pair]) -> Iterator[str]:
    for at, column in enumerate(table.columns):
        if all(column.name != own.time for own in declared) and (pair := look_alike(table, at)):
            yield (
                f"{pair.time!r} looks like a time to an event, with {pair.status!r} as its status. If so, unequal "
                f"follow-up can make false edges: pass --survival '{pair.time}={pair.status}'."
            )
