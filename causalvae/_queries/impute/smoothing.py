"""Filling gaps from a row's own cells, its subject's other rows, and the steps before and after it."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csc_array, eye_array
from scipy.sparse.linalg import splu

from causalvae._data.time.ordering import Ordering
from causalvae._data.time.timeline import History, Timeline, features_of, widened
from causalvae._queries.new_rows import ordering_of
from causalvae._scm.model import SCM
from causalvae._scm.record import Record
from causalvae._stats.groups import means_by

_ROUNDS = 3  # of Gauss–Newton; where mechanisms are lines, the first is exact
_DRAWS = 100  # give each standard deviation to within 7%


def fill_in_time(
    record: Record, model: SCM, frame: pd.DataFrame, values: np.ndarray, domain_of_row: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """As `SCM.impute`, for the user's columns.

    The model fills each row from its own cells and a rough past. Then all numbers' gaps are moved together to where
    they leave the least noise in every mechanism that they enter, at their own step or a later one.
    """
    timeline, own = record.timeline, values.shape[1]
    assert timeline
    placed = ordering_of(timeline, frame, domain_of_row)
    values = _per_subject(timeline, values, placed)
    _fill_scheduled(timeline, values, placed)
    gaps = np.isnan(values)
    history = History.of(placed)
    rough = _rough(record, values, placed)
    wide = _wide(record, rough, gaps, placed, history)
    # A gap is felt up to the largest lag later, and only those rows need their hidden causes and lost past.
    near = gaps.any(axis=1)
    before = [history.before(lag) for lag in range(_reach(timeline, own) + 2)] if history else []
    for rows in before[1:]:
        near = near | ((rows >= 0) & gaps.any(axis=1)[rows])
    wide[:, :own][gaps] = np.nan
    spread = np.zeros(wide.shape)
    wide[near], spread[near] = model.impute(wide[near], None if domain_of_row is None else domain_of_row[near])
    guessed = gaps & ~np.isin(np.arange(own), list(timeline.walks))
    filled, spread = np.where(guessed, wide[:, :own], rough), spread[:, :own] * gaps
    filled = _per_subject(timeline, filled, placed)
    moved = gaps & [not (c.levels or c.block or at in timeline.lasting) for at, c in enumerate(record.columns)]
    if history and moved.any():
        smoother = _Smoother(timeline, moved, before)
        for _ in range(_ROUNDS):
            now = _wide(record, filled, gaps, placed, history)
            now[:, own:] = np.where(np.isnan(now[:, own:]), wide[:, own:], now[:, own:])
            smoother.improve(filled, _noise(timeline, model, now, near, gaps, domain_of_row))
        spread[moved] = smoother.deviations(filled)
    return filled, spread


def _reach(timeline: Timeline, own: int) -> int:
    """For how many steps a cell enters the mechanisms."""
    return max([timeline.lags, *(lag for weights in timeline.forecast_weights(own).values() for _, lag in weights)])


def _per_subject(timeline: Timeline, values: np.ndarray, placed: Ordering) -> np.ndarray:
    """A copy in which each column that never changes within a subject has the subject's first value throughout."""
    values, lasting = values.copy(), list(timeline.lasting)
    if placed.subject_of_row is not None and lasting:
        values[:, lasting] = pd.DataFrame(values[:, lasting]).groupby(placed.subject_of_row).transform("first")
    return values


def _fill_scheduled(timeline: Timeline, values: np.ndarray, placed: Ordering) -> None:
    """Fills, in place, the gaps of the columns that follow the calendar."""
    for column, schedule in timeline.scheduled.items():
        if schedule and timeline.clock and placed.step_of_row is not None:
            planned = schedule.at(timeline.clock, placed.step_of_row)
            values[:, column] = np.where(np.isnan(values[:, column]), planned, values[:, column])


def _rough(record: Record, values: np.ndarray, placed: Ordering) -> np.ndarray:
    """Numbers on a line between their neighbours, and levels carried on. Failing that, any usual value."""
    assert record.timeline
    series = placed.subject_of_row if placed.series_of_row is None else placed.series_of_row
    series = np.zeros(len(values), int) if series is None else series
    steps = np.arange(len(values)) if placed.step_of_row is None else placed.step_of_row
    order = np.lexsort([steps, series])
    cells, when = pd.DataFrame(values[order]), pd.DataFrame(np.where(np.isnan(values), np.nan, steps[:, None])[order])
    (low, begin), (high, end) = (
        [getattr(part.groupby(series[order]), way)() for part in (cells, when)] for way in ("ffill", "bfill")
    )
    share = (begin.rsub(steps[order], axis=0) / (end - begin)).fillna(0) * [not c.levels for c in record.columns]
    spreads, walks = record.summaries.spreads if record.summaries else {}, record.timeline.walks
    usual = {
        at: walks[at].typical if at in walks else np.median(spreads[c.name].deciles) if c.name in spreads else 0
        for at, c in enumerate(record.columns)
    }
    return (low + share * (high - low)).fillna(low).fillna(high).fillna(usual).to_numpy()[np.argsort(order)]


def _wide(
    record: Record, filled: np.ndarray, gaps: np.ndarray, placed: Ordering, history: History | None
) -> np.ndarray:
    """A subject's level rests on the rows that show its column. With none, it is a gap too."""
    assert record.timeline
    wide = widened(filled, record.timeline, None, placed.step_of_row, history)
    for line in record.timeline.lines:
        if line.level is not None and (subjects := placed.subject_of_row) is not None:
            left = features_of(wide, [line.target, *line.inputs]) @ np.append(1, np.negative(line.slopes))
            wide[:, line.level] = means_by(subjects, np.where(gaps[:, line.target[0]], np.nan, left))[subjects]
    return np.hstack([wide, np.full((len(wide), len(record.model_columns) - wide.shape[1]), np.nan)])


def _noise(
    timeline: Timeline, model: SCM, wide: np.ndarray, near: np.ndarray, gaps: np.ndarray, domain: np.ndarray | None
) -> np.ndarray:
    """Lines × rows: what the model leaves of each number, in standard deviations."""
    noise = np.zeros((len(timeline.lines), len(wide)))
    for at, line in enumerate(timeline.lines):
        if (column := line.target[0]) not in timeline.lasting and line.target[1] < 0:
            rows = near | (domain is not None)
            left = np.full(len(wide), np.nan)
            left[rows] = wide[rows, column] - model.expected(column, wide[rows])
            if domain is not None:  # the model expects what the reference domain would show
                left -= np.nan_to_num(means_by(domain, np.where(gaps[:, column], np.nan, left)))[domain]
            noise[at] = np.nan_to_num(left) / np.sqrt(line.noise + 1e-300)
    return noise


class _Smoother:
    """The sparse derivative of all noise by all gaps, taken from the lines, and the least squares that it gives."""

    def __init__(self, timeline: Timeline, gaps: np.ndarray, before: list[np.ndarray]) -> None:
        """`before[lag]` is each row's row so many steps earlier, or −1."""
        self._walks, self._gaps, (rows, own) = timeline.walks, gaps, gaps.shape
        number = np.where(gaps, np.cumsum(gaps).reshape(gaps.shape) - 1, -1)
        weights, entries = timeline.weights(timeline.lines, own), []
        for at, line in enumerate(timeline.lines):
            if line.target[0] in timeline.lasting or line.target[1] >= 0:
                continue
            has_value = before[line.target[0] in timeline.walks] >= 0
            terms = zip((line.target, *line.inputs), (-1, *line.slopes), strict=True)
            slopes = ((cell, slope * weight) for feature, slope in terms for cell, weight in weights[feature].items())
            for ((source, _), lag), slope in slopes:
                for back, sign in ((lag, -1), (lag + 1, 1))[: 1 + (source in timeline.walks)]:
                    hit = np.flatnonzero(has_value & (before[back] >= 0) & (number[before[back], source] >= 0))
                    size = np.full(len(hit), sign * slope / np.sqrt(line.noise + 1e-300))
                    entries.append((size, at * rows + hit, number[before[back][hit], source]))
        sizes, equations, unknowns = map(np.concatenate, zip(*entries, strict=True))
        self._equations, equations = np.unique(equations, return_inverse=True)
        self._slopes = coo_array((sizes, (equations, unknowns)), (len(self._equations), gaps.sum())).tocsr()
        gram = self._slopes.T @ self._slopes
        # A walk that is never seen has no level, and stays about where it was put.
        ridge = eye_array(gaps.sum()).multiply(1e-9 * np.where(gram.diagonal() > 0, gram.diagonal(), 1e9))
        self._solver = splu(csc_array(gram + ridge))

    def improve(self, filled: np.ndarray, noise: np.ndarray) -> None:
        step = np.zeros(filled.shape)
        step[self._gaps] = -self._solver.solve(self._slopes.T @ noise.ravel()[self._equations])
        for column, walk in self._walks.items():
            step[:, column] = walk.unscaled(walk.scaled(filled[:, column]) + step[:, column]) - filled[:, column]
        filled[self._gaps] += np.nan_to_num(step[self._gaps])

    def deviations(self, filled: np.ndarray) -> np.ndarray:
        """Of the posterior: the solution for pure noise varies just as it does."""
        rng, stretch = np.random.default_rng(0), np.ones(filled.shape)
        draws = (self._solver.solve(self._slopes.T @ rng.standard_normal(len(self._equations))) for _ in range(_DRAWS))
        for column, walk in self._walks.items():
            stretch[:, column] = filled[:, column] / walk.typical if walk.grows else 1
        return np.sqrt(sum(draw**2 for draw in draws) / _DRAWS) * stretch[self._gaps]
