"""What acts on an outcome: the effect of a realistic change in each column that may, and what only goes with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from causalvae._data.table import Column
from causalvae._errors import InputError
from causalvae._graph.dags import steps_to
from causalvae._graph.draws import drawn_dag
from causalvae._graph.graph import DRAWS
from causalvae._queries.effects import back_door
from causalvae._queries.effects.adjustment import Adjustment
from causalvae._queries.effects.answer import answer
from causalvae._queries.effects.effect import Effect
from causalvae._queries.effects.estimators.estimator import FEWEST
from causalvae._queries.effects.graph_criteria import at_any_lag
from causalvae._queries.effects.query import Estimand, Options, Query
from causalvae._queries.effects.rows import UserRows, why_no_rows
from causalvae._queries.effects.text import at_main_level, main_level
from causalvae._queries.interventions import outcome_position
from causalvae._scm.record import Record
from causalvae._stats.dependence import dependence_test
from causalvae._stats.groups import means_by
from causalvae._stats.multiple import bonferroni
from causalvae._threads import one_blas_thread

_LIKELY_ENOUGH = 0.25  # the chance of a path to the outcome; a link that may point either way must count
_FALSE_ALARM = 0.05  # over all columns


@dataclass(frozen=True)
class Driver:
    """For an outcome that is a category, its figures are of one `level`."""

    effect: Effect
    p_acts: float | None  # the chance that the graph has a path from it to the outcome; None if it needs none
    is_open: bool  # the path may also point the other way

    @property
    def level(self) -> str | None:
        return main_level(self.effect)

    @property
    def total(self) -> float:
        return at_main_level(self.effect, self.effect.total)

    @property
    def interval(self) -> tuple[float, float]:
        return at_main_level(self.effect, self.effect.total_interval)


@dataclass(frozen=True)
class Ranking:
    outcome: str
    level: float
    drivers: list[Driver]  # the largest effect first
    effects: list[str]  # the columns that the outcome acts on
    correlates: list[str]  # those that go with it, with no path either way
    notes: list[str]


@one_blas_thread()
def rank_drivers(record: Record, outcome: Any, level: float, rows: UserRows | None) -> Ranking:
    """A driver has a likely path to the outcome, or a clear effect though its edge was too weak to be kept."""
    target, options = outcome_position(outcome, record), Options(level=level)
    if rows is None:
        raise InputError(f"Ranking drivers needs the rows, and {why_no_rows(record)}. Add --data with the table.")
    rows.check([target])
    name, count = record.columns[target].name, len(record.columns) - 1
    acts, follows = _chances_of_paths(record, record.graph.position[name])
    drivers, notes, effects, correlates = [], [], [], []
    for at in (at for at in range(len(record.columns)) if at != target):
        column, effect, is_listed = record.columns[at], None, False
        node = record.graph.position[column.node]
        has_path = acts[node] >= _LIKELY_ENOUGH
        if not has_path and follows[node] > 0.5:
            effects.append(column.node)
            continue
        try:
            query = _realistic_query(record, at, target, options, rows)
            effect = answer(query) if has_path or _seems_clear(query, count) else None
            is_listed = effect is not None and (has_path or _is_clear(effect))
        except InputError as error:
            if has_path:
                notes.append(f"{column.node} may act on {name}, but has no estimate. {error}")
        chance = float(acts[node]) if record.has_chances and has_path else None
        if effect and effect.total is None:
            notes.append(f"The effect of {column.name} cannot be told from that of a hidden cause.")
        elif effect and is_listed:
            drivers.append(Driver(effect, chance, bool(follows[node] >= _LIKELY_ENOUGH)))
        elif not has_path and bonferroni(_association(rows, at, target), count) < _FALSE_ALARM:
            correlates.append(column.node)
    drivers.sort(key=lambda driver: -abs(driver.total))
    apart = list(dict.fromkeys(effects)), list(dict.fromkeys(correlates))
    return Ranking(name, level, drivers, *apart, list(dict.fromkeys([*rows.notes, *notes])))


def _seems_clear(query: Query, tests: int) -> bool:
    """Whether the quick regression finds an effect with every plausible adjustment set, among so many tried."""
    if back_door.ruled_out(query):
        return False
    adjustment = Adjustment.of(query)
    main = adjustment.main_estimate
    estimates = [main, *(main + own.shift for own in adjustment.alternatives if own.shift)]
    low, high = np.swapaxes([own.interval(1 - _FALSE_ALARM / tests) for own in estimates], 0, 1)
    return bool(((low > 0).all(axis=0) | (high < 0).all(axis=0)).any())


def _is_clear(effect: Effect) -> bool:
    """The interval between two values of a number allows for any curve, so it can miss what a line shows plainly."""
    if effect.total is None:
        return False
    intervals = [at_main_level(effect, effect.total_interval)]
    if line := effect.estimates.get("line"):
        total = at_main_level(effect, effect.total)
        by_other_sets = np.subtract(at_main_level(effect, effect.total_range) if effect.total_range else total, total)
        intervals.append(at_main_level(effect, line.interval) + by_other_sets)
    return any(low * high > 0 for low, high in intervals)


def _chances_of_paths(record: Record, outcome: int) -> tuple[np.ndarray, np.ndarray]:
    """For each node, that it has a path to the outcome, and that the outcome has one to it."""
    graphs = [at_any_lag(record.graph).possible]
    if record.has_chances and not record.in_time:
        graphs = [drawn_dag(record.graph, draw) for draw in range(DRAWS)]
    paths = [[np.isfinite(steps_to(outcome, arrows)) for arrows in (graph, graph.T)] for graph in graphs]
    acts, follows = np.mean(paths, axis=0)
    return acts, follows


def _realistic_query(record: Record, cause: int, outcome: int, options: Options, rows: UserRows) -> Query:
    rows.check([cause])
    column = record.columns[cause]
    seen = rows.used & ~np.isnan(rows.cells[cause] + rows.cells[outcome])
    ends = _realistic_change(column, rows.cells[cause][seen], rows.lines(outcome)[-1][seen])
    from_, to = (column.levels[int(end)] if column.levels else float(end) for end in ends)
    options = Options(from_, to, options.level)
    estimand = Estimand.of(record, column.name, record.columns[outcome].name, options, rows)
    return Query(record, estimand, options, rows, brief=True)


def _realistic_change(column: Column, cells: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """From the first quartile to the third; or from the commonest level to the one that most clearly differs."""
    if not len(cells) or not np.ptp(cells):
        raise InputError("It does not vary in the rows that show the outcome.")
    if len(column.levels) > 2 and not column.ordered:
        counts, means = np.bincount(cells.astype(int)), means_by(cells.astype(int), outcome)
        evidence = np.where(counts >= FEWEST, np.abs(means - means[counts.argmax()]) * np.sqrt(counts), -1)
        evidence[counts.argmax()] = -2
        return np.array([counts.argmax(), evidence.argmax()])
    spans = (np.quantile(cells, [tail, 1 - tail], method="nearest") for tail in (0.25, 0.05, 0))
    return next(span for span in spans if np.ptp(span))


def _association(rows: UserRows, column: int, outcome: int) -> float:
    seen = rows.used & ~np.isnan(rows.cells[column] + rows.cells[outcome])
    return dependence_test(rows.lines(column).T[seen], rows.lines(outcome).T[seen]) if seen.sum() > FEWEST else 1.0
