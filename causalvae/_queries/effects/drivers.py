"""What acts on an outcome: the effect of a realistic change in each column that may, and what only goes with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from causalvae._data.table import Column
from causalvae._errors import InputError
from causalvae._graph.dags import steps_to
from causalvae._graph.draws import drawn_dag
from causalvae._graph.graph import DRAWS
from causalvae._queries.effects import graph_notes
from causalvae._queries.effects.answer import answered, why_no_rows
from causalvae._queries.effects.effect import Effect
from causalvae._queries.effects.estimators.estimator import FEWEST
from causalvae._queries.effects.query import Estimand, Options, Query
from causalvae._queries.effects.rows import UserRows
from causalvae._queries.interventions import position_of
from causalvae._scm.record import Record
from causalvae._stats.dependence import dependence_test
from causalvae._stats.groups import means_by
from causalvae._stats.multiple import bonferroni

_LIKELY_ENOUGH = 0.25  # the chance of a path to the outcome; a link that may point either way must count
_FALSE_CORRELATE = 0.05  # over all columns


@dataclass(frozen=True)
class Driver:
    effect: Effect
    p_acts: float | None  # the chance that the graph has a path from it to the outcome, if edges have chances
    is_open: bool  # the path may also point the other way

    @property
    def level(self) -> str | None:
        """Of an outcome that is a category, the level that is told: the second of two, or the most changed."""
        if not isinstance(totals := self.effect.total, dict):
            return None
        return list(totals)[1] if len(totals) == 2 else max(totals, key=lambda level: abs(totals[level]))

    def told(self, figure: Any) -> Any:
        return figure[self.level] if isinstance(figure, dict) else figure


@dataclass(frozen=True)
class Ranking:
    outcome: str
    level: float
    drivers: list[Driver]  # the largest effect first
    effects: list[str]  # the columns that the outcome acts on
    correlates: list[str]  # those that go with it, with no path either way
    notes: list[str]


def rank_drivers(record: Record, outcome: Any, level: float, rows: UserRows | None) -> Ranking:
    target, options = position_of(outcome, record), Options(level=level)
    if rows is None:
        raise InputError(f"Ranking drivers needs the rows, and {why_no_rows(record)}. Add --data with the table.")
    rows.check([target])
    name = record.columns[target].name
    acts, follows = _chances_of_paths(record, record.graph.position[name])
    drivers, notes, effects, others = [], [], list[int](), list[int]()
    for at, column in enumerate(record.columns):
        node = record.graph.position[column.node]
        if at == target:
            continue
        if acts[node] < _LIKELY_ENOUGH:
            (effects if follows[node] > 0.5 else others).append(at)
        elif column.block:
            notes.append(f"{column.block} may act on {name} too, but has no single value to change.")
        else:
            try:
                effect = _effect_of_a_realistic_change(record, at, target, options, rows)
            except InputError as error:
                notes.append(f"{column.name} may act on {name}, but has no estimate. {error}")
                continue
            chance = float(acts[node]) if record.has_chances else None
            if effect.total is None:
                notes.append(f"The effect of {column.name} cannot be told from that of a hidden cause.")
            else:
                drivers.append(Driver(effect, chance, bool(follows[node] >= _LIKELY_ENOUGH)))
    correlates = [at for at in others if bonferroni(_association(rows, at, target), len(others)) < _FALSE_CORRELATE]
    drivers.sort(key=lambda driver: -abs(driver.told(driver.effect.total)))
    names = (list(dict.fromkeys(record.columns[at].node for at in own)) for own in (effects, correlates))
    return Ranking(name, level, drivers, next(names), next(names), list(dict.fromkeys([*rows.notes, *notes])))


def _chances_of_paths(record: Record, outcome: int) -> tuple[np.ndarray, np.ndarray]:
    """For each node, that it has a path to the outcome, and that the outcome has one to it."""
    graphs = [graph_notes.at_any_lag(record.graph).possible]
    if record.has_chances and not record.in_time:
        graphs = [drawn_dag(record.graph, draw) for draw in range(DRAWS)]
    paths = [[np.isfinite(steps_to(outcome, arrows)) for arrows in (graph, graph.T)] for graph in graphs]
    acts, follows = np.mean(paths, axis=0)
    return acts, follows


def _effect_of_a_realistic_change(record: Record, cause: int, outcome: int, options: Options, rows: UserRows) -> Effect:
    rows.check([cause])
    column = record.columns[cause]
    seen = rows.used & ~np.isnan(rows.cells[cause] + rows.cells[outcome])
    ends = _realistic_change(column, rows.cells[cause][seen], rows.lines(outcome)[-1][seen])
    from_, to = (column.levels[int(end)] if column.levels else float(end) for end in ends)
    options = Options(from_, to, options.level)
    estimand = Estimand.of(record, column.name, record.columns[outcome].name, options, rows)
    return answered(Query(record, estimand, options, rows).briefly())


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
