"""How rows lie in time and in subjects, and the columns that the model takes as given because of it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from causalvae._data.table import Column, Table
from causalvae._data.time.clock import Clock
from causalvae._data.time.common_factors import Factors
from causalvae._data.time.dates import DAY, YEAR, Spelling
from causalvae._data.time.forecasts import Forecasts
from causalvae._stats.groups import means_by

if TYPE_CHECKING:
    from causalvae._data.time.ordering import Ordering

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
# Each term's cycle, and the fewest steps in one.
_TERMS = {
    "time of year": (YEAR, 4),
    "shape of year": (YEAR, 12),
    "weekday": (7 * DAY, 5),
    "time of day": (DAY, 3),
    "shape of day": (DAY, 8),
}
_MONTHLY_TERMS = {"time of year": (YEAR, 12), "month": (YEAR, 12), "quarter": (YEAR, 2)}
Feature = tuple[int, int]  # a column of the model, and the level whose indicator this is, or −1 for a number
Weights = dict[tuple[Feature, int], float]  # how a cell moves with a feature of the user's, so many steps before


@dataclass(frozen=True)
class Given:
    """Where the cells of one added column come from."""

    kind: Literal["past", "calendar", "level", "common", "forecast"]
    source: int  # the user's column whose past or level this is; else a place in the term, the factors or the forecasts
    lag: int = 0
    term: str = ""


@dataclass(frozen=True)
class Walk:
    """A column that wanders, so that the model holds its change from one step to the next."""

    typical: float  # the median
    grows: bool  # then the change is `typical` times that of the logarithm, which keeps the user's units

    def scaled(self, values: Any) -> Any:
        """On the scale whose differences the model holds."""
        return self.typical * np.log(np.where(values > 0, values, np.nan)) if self.grows else values

    def unscaled(self, values: Any) -> Any:
        return np.exp(values / self.typical) if self.grows else values


@dataclass(frozen=True)
class Schedule:
    """A column as a function of the step, or of one field of the date. Each value holds from its key on."""

    by: str
    keys: tuple[float, ...]
    values: tuple[float, ...]

    def at(self, clock: Clock, steps: np.ndarray) -> np.ndarray:
        keys = steps if self.by == "step" else getattr(pd.DatetimeIndex(clock.times(steps)), self.by)
        return np.array(self.values)[np.maximum(np.searchsorted(self.keys, keys, side="right") - 1, 0)]


@dataclass(frozen=True)
class Line:
    """The least-squares line of one feature on its causes, with errors that count subjects or blocks of time."""

    target: Feature
    inputs: tuple[Feature, ...]
    slopes: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]
    noise: float = 0.0  # the variance that it leaves
    others: tuple[tuple[int, int, float, float], ...] = ()  # a feature that is no cause: its slope if added, and error
    level: int | None = None  # the added column that holds each subject's mean residual


@dataclass(frozen=True)
class Timeline:
    """It holds no rows, and is saved with a result."""

    time: tuple[str, ...] = ()
    subject: str | None = None
    clock: Clock | None = None
    subjects: int = 1
    steps: int = 1  # from the first to the last; without time, the usual number of rows of a subject
    given: tuple[Given, ...] = ()  # one for each added column, in their order
    walks: dict[int, Walk] = field(default_factory=dict)  # by column
    lasting: tuple[int, ...] = ()  # the columns that never change within a subject
    scheduled: dict[int, Schedule | None] = field(default_factory=dict)  # what time alone sets; None for a counter
    factors: Factors | None = None  # what moves most columns at once, if its past is among the given columns
    lines: tuple[Line, ...] = ()
    units: int = 0  # the subjects or blocks of time that the errors of `lines` count
    nested_in: tuple[str, ...] = ()  # the columns, such as a site, in each of whose values the IDs start again
    nested_in_domain: bool = False
    undeclared: str | None = None  # the sentence that says which of the time and the subject were found, not given
    forecasts: Forecasts | None = None  # of the columns whose shocks others respond to
    shaken: tuple[int, ...] = ()  # the columns of a panel that show period effects; if any does, all are rid of them
    drifting: tuple[int, ...] = ()  # the same for trends that differ between subjects; it is set only with `shaken`

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that place the rows, and are no nodes."""
        return self.time if self.subject is None else (*self.time, self.subject)

    @property
    def lags(self) -> int:
        return max((given.lag for given in self.given), default=0)

    def given_of(self, inputs: Sequence[Feature], own: int) -> list[Given | None]:
        """What each feature is, or None if it belongs to one of the user's `own` columns."""
        return [self.given[column - own] if column >= own else None for column, _ in inputs]

    def forecast_weights(self, own: int) -> dict[int, Weights]:
        """By the column that holds each."""
        if self.forecasts is None:
            return {}
        weights = self.forecasts.weights(self.given_of(self.forecasts.inputs, own))
        return {
            column: {(feature, lag + given.lag): weight for (feature, lag), weight in weights[given.source].items()}
            for column, given in enumerate(self.given, own)
            if given.kind == "forecast"
        }

    def weights(self, lines: Sequence[Line], own: int) -> dict[Feature, Weights]:
        """Of the features in `lines`. Nothing moves the calendar, the common factors or a subject's level."""
        forecasts, weights = self.forecast_weights(own), dict[Feature, Weights]()
        inputs = list({feature for line in lines for feature in (line.target, *line.inputs)})
        for (column, level), given in zip(inputs, self.given_of(inputs, own), strict=True):
            if given is None:
                weights[column, level] = {((column, level), 0): 1.0}
            elif given.kind == "past":
                weights[column, level] = {((given.source, level), given.lag): 1.0}
            else:
                weights[column, level] = forecasts.get(column, {})
        return weights

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Timeline":
        parts = {
            "clock": (clock := saved["clock"]) and Clock(**clock | {"spelling": Spelling(**clock["spelling"])}),
            "given": tuple(Given(**given) for given in saved["given"]),
            "walks": {int(column): Walk(**walk) for column, walk in saved["walks"].items()},
            "scheduled": {int(column): own and Schedule(**_tuples(own)) for column, own in saved["scheduled"].items()},
            "factors": Factors(**_tuples(saved["factors"])) if saved.get("factors") else None,
            "forecasts": Forecasts(**_tuples(saved["forecasts"])) if saved.get("forecasts") else None,
            "lines": tuple(Line(**_tuples(line)) for line in saved["lines"]),
        }
        return cls(**_tuples(saved) | parts)


def _tuples(saved: Any) -> Any:
    if isinstance(saved, dict):
        return {key: _tuples(value) for key, value in saved.items()}
    return tuple(map(_tuples, saved)) if isinstance(saved, list) else saved


def calendar_terms(clock: Clock, span: int) -> list[str]:
    """The terms that the step is fine enough for, and whose cycle comes round at least twice."""
    seconds, terms = clock.dated.seconds or np.inf, _MONTHLY_TERMS if clock.dated.unit == "month" else _TERMS
    shown = [
        term
        for term, (cycle, parts) in terms.items()
        if parts * seconds <= 1.01 * cycle and (span + 1) * seconds >= 1.98 * cycle
    ]
    return ["trend", *(term for term in shown if term != "quarter" or "month" not in shown)]


def calendar_levels(term: str, clock: Clock) -> tuple[str, ...]:
    if term == "weekday":
        return WEEKDAYS[: 5 if clock.unit == "working day" else 7]
    return tuple(str(number + 1) for number in range({"month": 12, "quarter": 4}.get(term, 0)))


def calendar(term: str, clock: Clock, steps: np.ndarray) -> np.ndarray:
    """Rows × the term's columns: the step, a level's code, a cycle's first wave, or its next two."""
    if term == "trend":
        return steps[:, None].astype(float)
    dates = pd.DatetimeIndex(clock.dated.times(steps))
    if calendar_levels(term, clock):
        codes = dates.day_of_week if term == "weekday" else getattr(dates, term) - 1
        return np.asarray(codes, float)[:, None]
    phase = dates.to_numpy().astype("datetime64[s]").astype(float) / (YEAR if term.endswith("year") else DAY)
    angles = 2 * np.pi * phase[:, None] * ((1,) if term.startswith("time") else (2, 3))
    return np.hstack([np.sin(angles), np.cos(angles)])


class History:
    """Finds each row's predecessors. No lag reaches across a lost step, or into another series."""

    def __init__(self, series: np.ndarray | None, steps: np.ndarray) -> None:
        self._steps = steps - steps.min(initial=0)
        self._keys = self._steps + (0 if series is None else series * (self._steps.max(initial=0) + 1))
        self.order = np.argsort(self._keys, kind="stable")  # of the rows: by series, then by step
        self._found: dict[int, np.ndarray] = {}

    @classmethod
    def of(cls, rows: "Table | Ordering") -> "History | None":
        return None if rows.step_of_row is None else cls(rows.series_of_row, rows.step_of_row)

    def before(self, lag: int) -> np.ndarray:
        """For each row, the row `lag` steps earlier, or −1."""
        if (rows := self._found.get(lag)) is None:
            ordered = self._keys[self.order]
            at = np.minimum(np.searchsorted(ordered, self._keys - lag), len(ordered) - 1)
            rows = np.where((ordered[at] == self._keys - lag) & (self._steps >= lag), self.order[at], -1)
            self._found[lag] = rows
        return rows

    def earlier(self, values: np.ndarray, lag: int) -> np.ndarray:
        rows = self.before(lag)
        past = values[rows]
        past[rows < 0] = np.nan
        return past

    def has(self, lags: Sequence[int]) -> np.ndarray:
        """The rows whose predecessors at all these lags are in the table."""
        return np.all([self.before(lag) >= 0 for lag in (0, *lags)], axis=0)


def as_changes(values: np.ndarray, walks: dict[int, Walk], history: History) -> np.ndarray:
    """The user's columns as the model holds them."""
    values = values.copy() if walks else values
    for column, walk in walks.items():
        scaled = walk.scaled(values[:, column])
        values[:, column] = scaled - history.earlier(scaled, 1)
    return values


def features(columns: Sequence[Column], positions: Sequence[int]) -> list[Feature]:
    """Each number, and the indicators of each category's levels but the first."""
    return [(at, level) for at in positions for level in (range(1, len(columns[at].levels)) or (-1,))]


def features_of(values: np.ndarray, features: Sequence[Feature]) -> np.ndarray:
    """Rows × features, with NaN in a gap."""
    cells, levels = values[:, [column for column, _ in features]], np.array([level for _, level in features])
    return np.where((levels < 0) | np.isnan(cells), cells, cells == levels) if (levels >= 0).any() else cells


def widened(
    values: np.ndarray,
    timeline: Timeline,
    subjects: np.ndarray | None,
    steps: np.ndarray | None,
    history: History | None,
) -> np.ndarray:
    """The user's columns, then the given ones. What lies before the first row is a gap."""
    own = values.shape[1]
    wide = np.full((len(values), own + len(timeline.given)), np.nan, order="F")
    wide[:, :own] = as_changes(values, timeline.walks, history) if history else values
    for at, given in enumerate(timeline.given):
        if given.kind == "calendar" and timeline.clock and steps is not None:
            wide[:, own + at] = calendar(given.term, timeline.clock, steps)[:, given.source]
    if history:
        _fill_earlier(wide, timeline, "past", wide, history)
    if history and timeline.factors:
        _fill_earlier(wide, timeline, "common", timeline.factors.scores(wide), history)
    if history and (forecasts := timeline.forecasts):
        expected = forecasts.run(features_of(wide, forecasts.inputs), timeline.given_of(forecasts.inputs, own), history)
        _fill_earlier(wide, timeline, "forecast", expected, history)
        _pass_on_gaps(wide, timeline)
    return wide if subjects is None else with_levels(wide, timeline.lines, subjects)


def _fill_earlier(wide: np.ndarray, timeline: Timeline, kind: str, present: np.ndarray, history: History) -> None:
    """Fills in, in place, the given columns of one kind from their sources in `present`."""
    own = wide.shape[1] - len(timeline.given)
    for lag in {given.lag for given in timeline.given if given.kind == kind}:
        places = [at for at, given in enumerate(timeline.given) if (given.kind, given.lag) == (kind, lag)]
        sources = [timeline.given[at].source for at in places]
        wide[:, own + np.array(places)] = history.earlier(present[:, sources], lag)


def _pass_on_gaps(wide: np.ndarray, timeline: Timeline) -> None:
    """A forecast that rests on a gap of its own row is a gap too. Else a draw for that gap would seem to add to it."""
    own = wide.shape[1] - len(timeline.given)
    pasts = {(given.source, given.lag): at for at, given in enumerate(timeline.given, own) if given.kind == "past"}
    for column, weights in timeline.forecast_weights(own).items():
        inputs = [pasts[source, lag] for (source, _), lag in weights if (source, lag) in pasts]
        wide[np.isnan(wide[:, inputs]).any(axis=1), column] = np.nan


def with_levels(wide: np.ndarray, lines: Sequence[Line], subjects: np.ndarray) -> np.ndarray:
    """Fill in, in place, each subject's level: the mean of what a column's causes leave of it."""
    for line in lines:
        if line.level is not None:
            left = features_of(wide, [line.target, *line.inputs]) @ np.append(1, np.negative(line.slopes))
            wide[:, line.level] = means_by(subjects, left[:, None])[subjects, 0]
    return wide
