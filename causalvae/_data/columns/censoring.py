"""Readings beyond a detection limit: cells such as `<0.59`, and a pile of equal values at the end of a column.

Such a cell is no gap, since it says much about its value. It gets a draw from beyond the limit, given the rest of its
row, by a censored regression (Tobin 1958) that is fitted by stochastic EM.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from causalvae._data.columns.coding import shuffled_rows
from causalvae._data.table import Column, Table
from causalvae._data.time.timeline import History, features, features_of
from causalvae._errors import joined
from causalvae._stats.bases import indicators
from causalvae._stats.groups import means_by
from causalvae._stats.ranks import normal_scores, standardised
from causalvae._stats.regression import least_squares, with_constant

_FEWEST_READINGS = 15  # distinct values within the limits; with fewer, a cell stays at its limit
_LEAST_PILE = 0.02  # of the rows
_NEAREST = 5  # distinct values, and a pile has three times their mean count
_SURE = 3.0  # standard errors
_NORMAL_ENOUGH = 0.98  # below this, the readings do not look like a bell whose tail is cut off
_TRUE_BOUNDS = {-1: (0,), 1: (0, 1, 100)}  # no earnings, or a full score, is the value itself
_MOST_PREDICTORS = 50
_SWEEPS = 15
_NEIGHBOURING_STEPS = (-3, -2, -1, 1, 2, 3)


@dataclass(frozen=True, eq=False)
class Censored:
    """The censored cells of one column."""

    column: int
    sides: np.ndarray  # for each row, −1 if the value is below its limit, +1 if above, and 0 if it was read
    limits: np.ndarray  # for each row; where `sides` is 0, the reading


def censored_cells(column: Column, position: int, cells: np.ndarray, marks: np.ndarray | None) -> Censored | None:
    """`marks` are the sides that the cells themselves show."""
    if marks is None and column.floor is None and column.ceiling is None:
        return None
    sides, limits = np.zeros(len(cells), int) if marks is None else marks.copy(), cells.copy()
    for side, pile in ((-1, column.floor), (1, column.ceiling)):
        if pile is not None and (piled := cells == pile).any():
            sides[piled] = side
            if (within := side * (pile - cells) > 0).any():  # laboratories also write half the limit
                limits[piled] = side * np.max(side * cells[within])
    return Censored(position, sides, limits) if sides.any() else None


def with_piles(table: Table, names: Collection[str]) -> Table:
    """With a floor or ceiling for each of these columns whose pile of equal values hides further variation."""
    values, enough = table.values, max(5, _LEAST_PILE * len(table.values))
    ends = {-1: np.fmin.reduce(values), 1: np.fmax.reduce(values)}
    piled = {side: (values == end).sum(axis=0) >= enough for side, end in ends.items()}
    suspects = [
        (at, side)
        for at, column in enumerate(table.columns)
        if column.name in names and not column.levels
        for side in ends
        if piled[side][at] and ends[side][at] not in _TRUE_BOUNDS[side] and _has_pile(side * values[:, at])
    ]
    if not suspects:
        return table
    columns, marks = list(table.columns), {own.column: own.sides for own in table.censored}
    scores, owners = _scores(table)
    for at, side in suspects:
        cells, pile = values[:, at], float(ends[side][at])
        is_cut_off = max(_quantile_correlations(cells, side * (cells == pile))) > _NORMAL_ENOUGH
        if at not in marks and is_cut_off and _lies_beyond(side * cells, scores[:, owners != at]):
            columns[at] = replace(columns[at], floor=pile) if side < 0 else replace(columns[at], ceiling=pile)
    found = (censored_cells(column, at, table.values[:, at], marks.get(at)) for at, column in enumerate(columns))
    return replace(table, columns=tuple(columns), censored=tuple(filter(None, found)))


def _has_pile(cells: np.ndarray) -> bool:
    """Whether the largest value is far commoner than those next to it."""
    pile, *counts = np.unique(-cells[~np.isnan(cells)], return_counts=True)[1]
    return len(counts) >= _FEWEST_READINGS and bool(pile > 3 * np.mean(counts[:_NEAREST]) + _SURE * pile**0.5)


def _quantile_correlations(cells: np.ndarray, sides: np.ndarray) -> tuple[float, float]:
    """The correlation of the readings with their normal scores: as they are, and as logarithms if they have any."""
    read = (sides == 0) & ~np.isnan(cells)
    scores = normal_scores(np.where(sides, np.copysign(np.inf, sides), cells))[read]
    logged = np.corrcoef(scores, np.log(cells[read]))[0, 1] if np.nanmin(cells) > 0 else 0.0
    return np.corrcoef(scores, cells[read])[0, 1], logged


def _lies_beyond(cells: np.ndarray, others: np.ndarray) -> bool:
    """Whether the rows at the column's largest value look, in the other columns, like rows well beyond it."""
    piled, read = cells == np.nanmax(cells), cells < np.nanmax(cells)
    score = np.nan_to_num(normal_scores(cells))
    design = with_constant(others[:, _best_predictors(others[read], score[read])])
    guess = design @ least_squares(design[read], score[read]).coefficients
    line = least_squares(with_constant(score[read] - score[read].max()), guess[read])
    error = np.sqrt(guess[piled].var() / piled.sum() + line.noise() * line.inverse[0, 0])
    return bool(guess[piled].mean() - line.coefficients[0] > _SURE * error)


def _scores(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Normal scores of the numbers and of each level's indicator, with 0 in a gap; and the column of each."""
    own = features(table.columns, [at for at, column in enumerate(table.columns) if not column.added])
    scores = np.nan_to_num(normal_scores(features_of(table.values, own)))
    return standardised(scores), np.array([column for column, _ in own])


def _best_predictors(others: np.ndarray, target: np.ndarray) -> np.ndarray:
    closeness = np.abs(standardised(others).T @ (target - target.mean()))
    return np.argsort(-closeness, kind="stable")[: min(_MOST_PREDICTORS, 1 + len(target) // 10)]


def draw_censored(table: Table, seed: int = 0) -> Table:
    """With a draw in each censored cell. The order of rows and columns makes no difference."""
    wanted = [own for own in table.censored if len(np.unique(own.limits[own.sides == 0])) >= _FEWEST_READINGS]
    if not wanted:
        return table
    values = table.values.copy()
    for own in wanted:
        values[:, own.column] = own.limits
    scores, owners = _scores(replace(table, values=values))
    by_name = sorted(range(len(table.columns)), key=lambda at: table.columns[at].name)
    order = np.argsort(shuffled_rows(values[:, [at for at in by_name if not table.columns[at].levels]].T))
    chains = [_Chain(own) for own in sorted(wanted, key=lambda own: by_name.index(own.column))]
    history, rng = History.of(table), np.random.default_rng(seed)
    for _ in range(_SWEEPS):
        around = _context(table, history, scores)
        for chain in chains:
            mine = owners == chain.cells.column
            chain.step(np.hstack([scores[:, ~mine], around]), rng.random(len(order))[order])
            scores[:, mine] = np.nan_to_num(chain.latent)[:, None]
    for chain in chains:
        values[:, chain.cells.column] = chain.values()
    return replace(table, values=values)


def _context(table: Table, history: History | None, scores: np.ndarray) -> np.ndarray:
    """What says more about a row than its own cells do: its domain, its subject and the steps around it."""
    parts = [scores[:, :0]]
    if table.domain_of_row is not None:
        parts.append(indicators(table.domain_of_row, len(table.domains))[:, 1:])
    if (subjects := table.subject_of_row) is not None:
        sizes = np.bincount(subjects)[subjects, None]
        parts.append((means_by(subjects, scores)[subjects] * sizes - scores) / np.maximum(sizes - 1, 1))
    if history:
        parts += [np.nan_to_num(history.earlier(scores, lag)) for lag in _NEIGHBOURING_STEPS]
    return np.hstack(parts)


class _Chain:
    """One column in standard units, of its logarithm if that is closer to normal."""

    def __init__(self, cells: Censored) -> None:
        self.cells, limits = cells, cells.limits
        self._logged = bool(np.argmax(_quantile_correlations(limits, cells.sides)))
        scaled = np.log(limits) if self._logged else limits
        self._centre, self._spread = np.nanmean(scaled), np.nanstd(scaled)
        self._bounds = (scaled - self._centre) / self._spread
        self.latent, self._chosen = self._bounds + cells.sides, np.zeros(0, int)

    def step(self, others: np.ndarray, uniform: np.ndarray) -> None:
        seen, hidden = ~np.isnan(self.latent), self.cells.sides != 0
        if not len(self._chosen):
            self._chosen = _best_predictors(others[seen], self.latent[seen])
        design = with_constant(others[:, self._chosen])
        fit, side = least_squares(design[seen], self.latent[seen]), self.cells.sides[hidden]
        mean, spread = design[hidden] @ fit.coefficients, np.sqrt(fit.noise()) + 1e-9
        beyond = log_ndtr(side * (mean - self._bounds[hidden]) / spread)
        self.latent[hidden] = mean - side * spread * ndtri_exp(beyond + np.log1p(-uniform[hidden]))

    def values(self) -> np.ndarray:
        scaled = self._centre + self._spread * self.latent
        return np.where(self.cells.sides, np.exp(scaled) if self._logged else scaled, self.cells.limits)


def censoring_notes(table: Table) -> list[str]:
    parts, piled = [], False
    for own in table.censored:
        column = table.columns[own.column]
        piled |= column.floor is not None or column.ceiling is not None
        for side, word in ((-1, "below"), (1, "above")):
            if (beyond := own.sides == side).any():
                limit = np.median(own.limits[beyond])
                parts.append(f"{column.name!r} ({beyond.sum():,} {word} {limit:.4g})")
    if not parts:
        return []
    note = f"Some readings lie beyond a limit of measurement, and were estimated from their rows: {joined(parts)}."
    return [f"{note} If a repeated lowest or highest value is exact, pass --continuous COL." if piled else note]
