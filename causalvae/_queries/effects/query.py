"""What is asked: the estimand, the options, and the result and rows that are to answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np

from causalvae._data.table import Column, columns_by_node
from causalvae._errors import InputError, counted, listed
from causalvae._queries.effects.effect import Amount, Span, spelled
from causalvae._queries.effects.graph_criteria import GraphCriteria, at_any_lag
from causalvae._queries.effects.rows import UserRows
from causalvae._queries.interventions import outcome_position, position_of, value_of
from causalvae._scm.record import Record

MOST_STEPS = 1000
_MOST_PATHS = 100
_ADDED = {
    "calendar": "the calendar",
    "level": "each subject's level",
    "common": "what moves all columns",
    "forecast": "what was expected of earlier steps",
}
_DECILES = (np.arange(10) + 0.5) / 10


@dataclass(frozen=True)
class Options:
    """Each is the flag of the same name."""

    from_: Any = None
    to: Any = None
    level: float = 0.9
    before: Sequence[str] = ()
    after: Sequence[str] = ()
    horizon: int | None = None
    on: str = "all"
    by: str | None = None
    weights: str | None = None
    adjust: Sequence[str] | None = None
    instrument: str | None = None
    also: Sequence[str] = ()
    through: Sequence[str] = ()
    per_row: bool = False
    cutoff: str | None = None
    until: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.level, Real) or not 0.5 <= self.level < 1:
            raise InputError(f"--level takes a share from 0.5 to under 1, such as 0.95, not {self.level!r}.")
        if self.on not in ("all", "treated"):
            raise InputError(f"--on takes 'all' or 'treated', not {self.on!r}.")
        if (self.from_ is None) != (self.to is None):
            raise InputError("--from and --to go together. Give both, or neither for the change per unit.")
        if self.horizon is not None and not (isinstance(self.horizon, Integral) and 0 <= self.horizon <= MOST_STEPS):
            raise InputError(f"--horizon takes a whole number of steps from 0 to {MOST_STEPS}, not {self.horizon!r}.")

    def given(self) -> dict[str, Any]:
        """Those that are not at their defaults."""
        return {own.name: value for own in fields(self) if (value := getattr(self, own.name)) != own.default}


def is_barred(record: Record, cause: str, effect: str) -> bool:
    """Whether the user's knowledge leaves no path from one node to the other."""
    return any(cause in causes and effect in effects for causes, effects in record.barred)


def flag(option: str) -> str:
    return "--" + option.rstrip("_").replace("_", "-")


@dataclass(frozen=True, eq=False)
class Estimand:
    """`contrast` times the mean outcome at each of the cause's `settings`, among the rows `on`."""

    cause: int  # positions among the model's columns
    outcome: int
    source: Column
    target: Column
    settings: np.ndarray  # numbers, or codes of levels
    contrast: np.ndarray
    per_unit: bool = False  # then the settings are the cause's usual values, and the contrast is a slope
    on: str = "all"
    horizon: int | None = None

    @classmethod
    def of(cls, record: Record, cause: Any, outcome: Any, options: Options, rows: UserRows | None) -> "Estimand":
        ends = position_of(cause, record), outcome_position(outcome, record)
        source, target = (record.columns[at] for at in ends)
        if source is target:
            raise InputError(f"The cause and the outcome are both {source.name!r}. Name two different columns.")
        if options.horizon is not None and not record.in_time:
            raise InputError("--horizon counts steps of time, and this result has none. Learn with --time, or drop it.")
        per_unit, contrast = options.from_ is None and not source.levels, np.array([-1.0, 1.0])
        if per_unit:
            settings = _usual_values(record, rows, ends[0])
            contrast = _slope_over(settings)
        else:
            settings = _two_settings(source, options)
        return cls(*ends, source, target, settings, contrast, per_unit, options.on, options.horizon)

    def among(self, record: Record, rows: UserRows) -> "Estimand":
        """The same question of fewer rows, whose usual values may be others."""
        if not self.per_unit:
            return self
        settings = _usual_values(record, rows, self.cause)
        return replace(self, settings=settings, contrast=_slope_over(settings))

    @property
    def labels(self) -> list[Any]:
        """The settings as the user writes them."""
        return [self.source.levels[int(x)] if self.source.levels else x for x in self.settings.tolist()]

    @property
    def step(self) -> float:
        """The change of the cause that the effect is for."""
        return 1.0 if self.per_unit else float(self.contrast @ self.settings)

    def amount(self, values: np.ndarray) -> Amount:
        outputs = self._each_output(values).tolist()
        return dict(zip(self.target.levels, outputs, strict=True)) if self.target.levels else outputs[0]

    def span(self, values: np.ndarray) -> Span:
        """From the least to the greatest along the first axis."""
        values = self._each_output(values)
        spans = list(zip(values.min(axis=0).tolist(), values.max(axis=0).tolist(), strict=True))
        return dict(zip(self.target.levels, spans, strict=True)) if self.target.levels else spans[0]

    def _each_output(self, values: np.ndarray) -> np.ndarray:
        """The change in a yes/no outcome's second level implies that in its first."""
        if len(self.target.levels) == 2 and values.shape[-1] == 1:
            return np.concatenate([-values, values], axis=-1)
        return values


def _slope_over(settings: np.ndarray) -> np.ndarray:
    centred = settings - settings.mean()
    return np.asarray(centred / (centred @ centred))


def _two_settings(source: Column, options: Options) -> np.ndarray:
    if options.from_ is not None:
        settings = np.array([value_of(options.from_, source), value_of(options.to, source)], dtype=float)
        if settings[0] == settings[1]:
            raise InputError(f"--from and --to are both {spelled(options.to)}. Give two different values.")
        return settings
    if len(source.levels) > 2 and not source.ordered:
        raise InputError(
            f"{source.name!r} is a category, so it has no unit. Choose two of its levels with --from and --to: "
            f"{listed(source.levels)}."
        )
    return np.array([0.0, len(source.levels) - 1])


def _usual_values(record: Record, rows: UserRows | None, cause: int) -> np.ndarray:
    name = record.columns[cause].name
    if rows is not None:
        rows.check([cause])
        cells = rows.cells[cause][rows.used]
        deciles, ends = np.nanquantile(cells, _DECILES), np.array([np.nanmin(cells), np.nanmax(cells)])
    elif record.summaries and (spread := record.summaries.spreads.get(name)):
        deciles, ends = np.array(spread.deciles), np.array([spread.low, spread.high])
    else:
        raise InputError(f"This result does not hold the usual values of {name!r}. Give --from and --to.")
    if not np.ptp(ends):
        raise InputError(f"{name!r} is {ends[0]:g} in every row, so these rows show no effect of it.")
    return deciles if np.ptp(deciles) else ends


@dataclass(frozen=True, eq=False)
class Query:
    """Nodes go by their positions in the graph, and columns by theirs in `rows`, which starts with the model's."""

    record: Record
    estimand: Estimand
    options: Options
    rows: UserRows | None  # None if the table is gone
    brief: bool = False  # only the estimates are wanted, and none of their checks
    labels: Sequence[str] = ()  # the columns that name groups, in each of which the cause has one value

    @property
    def required_rows(self) -> UserRows:
        """The rows, for what cannot do without them."""
        if self.rows is None:
            raise InputError("This effect needs the rows, and the result's table is gone or has changed. Add --data.")
        return self.rows

    @cached_property
    def criteria(self) -> GraphCriteria:
        position = self.record.graph.position
        return GraphCriteria(
            self.record.graph, position[self.estimand.source.node], position[self.estimand.target.node]
        )

    @cached_property
    def paths(self) -> list[list[str]]:
        """The possibly causal paths, at any lag and shortest first."""
        graph = at_any_lag(self.record.graph)
        found = islice(graph.paths(self.criteria.cause, self.criteria.outcome), _MOST_PATHS)
        named = ([graph.names[node] for node in path] for path in found)
        return [path for path in named if self.record.graph_is_given or set(self.labels).isdisjoint(path[1:-1])]

    @property
    def is_mediated(self) -> bool:
        return any(len(path) > 2 for path in self.paths)

    @cached_property
    def subject_levels(self) -> list[int]:
        """The columns of subjects' levels. They are made from the outcome, so comparing within stands in for them."""
        given = self.record.timeline.given if self.record.timeline else ()
        return [len(self.record.columns) + at for at, own in enumerate(given) if own.kind == "level"]

    @cached_property
    def subgroups(self) -> dict[str, np.ndarray]:
        """The rows of each group of --by."""
        by = self.options.by
        return {} if by is None else self.required_rows.groups(self.other_column("by", by))

    def briefly(self) -> "Query":
        return replace(self, brief=True, rows=self.rows and self.rows.briefly())

    def other_column(self, option: str, name: Any) -> int:
        """The position of a column that an option names."""
        at = self.required_rows.position(str(name), flag(option))
        if at in (self.estimand.cause, self.estimand.outcome):
            raise InputError(f"{flag(option)} names {name!r}, which is the cause or the outcome. Name another column.")
        return at

    def nodes(self, columns: Iterable[int]) -> list[int]:
        """Of those columns that the model has."""
        known = self.record.model_columns
        return sorted({self.record.graph.position[known[at].node] for at in columns if at < len(known)})

    def columns(self, nodes: Iterable[int]) -> list[int]:
        return sorted(at for node in nodes for at in self._columns_of[node])

    @cached_property
    def _columns_of(self) -> list[list[int]]:
        return list(columns_by_node(self.record.model_columns).values())

    def names(self, columns: Iterable[int]) -> list[str]:
        """Of their nodes, with what the model added for time and subjects in plain words."""
        known = self.record.model_columns if self.rows is None else self.rows.columns
        given = dict(enumerate(self.record.timeline.given if self.record.timeline else (), len(self.record.columns)))

        def name(at: int) -> str:
            if known[at].of and not (at in given and given[at].kind == "common"):
                return f"{known[at].of} {counted(known[at].lag, 'step')} earlier"
            return _ADDED[given[at].kind] if at in given else known[at].node

        return list(dict.fromkeys(map(name, columns)))
