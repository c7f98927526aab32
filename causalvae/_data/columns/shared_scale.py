"""Rows that differ in scale, as calm and stormy days do, so that all their numbers lie near or far together.

Any column's size then tells the spread of every other, and all seem linked. Each row is rescaled about its mean so
that its Mahalanobis distance is the χ quantile of that distance's rank. This turns any elliptical distribution, such as
the multivariate t, into the normal one with the same slopes.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from causalvae._data.rows import evenly_spaced
from causalvae._data.table import Table
from causalvae._data.time.timeline import features, features_of
from causalvae._errors import listed
from causalvae._stats.ranks import mid_ranks, standardised
from causalvae._stats.regression import least_squares, with_constant

_FEWEST_COLUMNS, _FEWEST_ROWS = 3, 100
_FEWEST_VALUES, _LARGEST_PILE = 20, 0.02  # a rating, or an amount that is often 0, has no scale to share
_TESTED_ROWS, _TESTED_COLUMNS, _PAIRED_COLUMNS = 5000, 100, 15  # limits on the work
_LEAST_CORRELATION = 0.04  # of two columns' sizes; a multivariate t with 12 degrees of freedom has that much
_MOST_SKEW = 0.2  # by Bowley's measure at the deciles; more is a sign of logarithms, and not of a scale
_MOST_POINTED = 1.2  # times the mean on a sphere
_MOST_EXPLAINED = 0.1  # of the far rows, by slopes of their own
_SURE = 4.0  # standard errors
_ROUNDS = 8


def without_shared_scale(table: Table) -> Table:
    if not (sharing := _sharing(table)):
        return table
    others = [at for at in range(len(table.columns)) if at not in sharing]
    values, cells, design = table.values.copy(), table.values[:, sharing], _design(table, others)
    fit = _robust_fit(cells, design)
    factor, left = _factors(fit, (~np.isnan(cells)).sum(axis=1))[:, None], fit.residuals * fit.spread
    slopes = least_squares(design, _filled(cells), fit.weights).coefficients
    # Their earlier steps are rescaled with the row, which makes a regression on them one by weighted least squares.
    nodes = {table.columns[at].node for at in sharing}
    pasts = [at for at in others if table.columns[at].of in nodes]
    centres = np.nanmedian(values[:, pasts], axis=0)
    values[:, pasts] = centres + factor * (values[:, pasts] - centres)
    moved = (_design(replace(table, values=values), others) - design) @ slopes
    values[:, sharing] = cells + moved + (factor - 1) * left
    names = listed((table.columns[at].name for at in sharing), most=4)
    note = f"Rows differ in scale: {names} vary little or much together. That was taken out, and makes no edges."
    return replace(table, values=values, notes=(*table.notes, note))


def _design(table: Table, columns: list[int]) -> np.ndarray:
    """A constant, the domains and these columns."""
    cells = features_of(table.values, features(table.columns, columns))
    cells = np.nan_to_num(cells - np.nanmean(cells, axis=0))
    if table.domain_of_row is None:
        return with_constant(cells)
    return with_constant(cells, table.domain_of_row[:, None] == np.arange(1, len(table.domains)))


def _sharing(table: Table) -> list[int]:
    """The numbers that share a scale: none, unless most of them do."""
    few = table.take(evenly_spaced(len(table.values), _TESTED_ROWS))
    computed = {formula.target for formula in table.formulas or () if formula.directed}
    own = (at for at, column in enumerate(table.columns) if not (column.levels or column.block or column.added))
    is_continuous = _continuous(few.values)
    numbers = [at for at in own if at not in computed and is_continuous[at]]
    if len(numbers) < _FEWEST_COLUMNS or len(few.values) < _FEWEST_ROWS:
        return []
    design = _design(few, sorted(set(range(len(table.columns))) - set(numbers)))
    tested = evenly_spaced(len(numbers), min(_TESTED_COLUMNS, len(design) // 10))
    if 3 * design.shape[1] > len(design) or not _sizes_agree(few.values[:, np.array(numbers)[tested]], design):
        return []
    return [numbers[at] for at in _with_one_scale(few.values[:, numbers], tested, design)]


def _with_one_scale(cells: np.ndarray, tested: np.ndarray, design: np.ndarray) -> list[int]:
    """The columns whose size follows that of the `tested` ones, if they look like draws from one elliptical law."""
    fit = _robust_fit(cells[:, tested], design)
    white = _whitened(fit.residuals, fit.correlation)
    sizes = _sizes(white + 0 * cells[:, tested])
    left = least_squares(design, _filled(cells), fit.weights).residuals + 0 * cells
    others = np.tile(sizes.sum(axis=1, keepdims=True), cells.shape[1])
    others[:, tested] -= sizes
    follows = (standardised(others) * _sizes(left)).mean(axis=0)
    chosen = np.flatnonzero(follows > max(np.median(follows) / 2, 0))
    if len(chosen) < _FEWEST_COLUMNS:
        return []
    low, middle, high = np.nanquantile(left[:, chosen], [0.1, 0.5, 0.9], axis=0)
    is_symmetric = np.median(np.abs(high + low - 2 * middle) / (high - low + 1e-300)) < _MOST_SKEW
    paired = left[:, chosen[evenly_spaced(len(chosen), _PAIRED_COLUMNS)]]
    is_round = _far_rows_point_anywhere(white[:, np.isin(tested, chosen)]) and _same_slopes(fit, design)
    return chosen.tolist() if is_symmetric and is_round and _all_pairs_share(paired, fit.weights) else []


def _sizes_agree(cells: np.ndarray, design: np.ndarray) -> bool:
    """By plain least squares, since weights would fit some rows closely and so make scales differ by themselves."""
    fit = least_squares(design, _filled(cells))
    left = standardised(fit.residuals / np.sqrt(np.maximum(1 - fit.leverage(), 1e-6))[:, None])
    sizes = _sizes(_whitened(left, left.T @ left / len(left)) + 0 * cells)
    correlations = _off_diagonal(sizes.T @ sizes) / len(sizes)
    return bool(np.median(correlations) > max(_LEAST_CORRELATION, _SURE * np.sqrt(2 / correlations.size / len(sizes))))


def _whitened(cells: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    squares, axes = np.linalg.eigh(correlation)
    return cells @ (axes / np.sqrt(np.maximum(squares, 1e-6)) @ axes.T)


def _continuous(values: np.ndarray) -> np.ndarray:
    """The columns that most rows show, with many values and no pile at either end."""
    ordered = np.sort(np.ascontiguousarray(values.T))  # gaps come last
    distinct, seen = 1 + (ordered[:, 1:] > ordered[:, :-1]).sum(axis=1), (~np.isnan(ordered)).sum(axis=1)
    piles = [(values == end.reduce(values)).sum(axis=0) for end in (np.fmin, np.fmax)]
    is_spread = (distinct >= _FEWEST_VALUES) & (np.maximum(*piles) <= max(_LARGEST_PILE * len(values), 2))
    return is_spread & (2 * seen > len(values))


def _filled(cells: np.ndarray) -> np.ndarray:
    gaps = np.isnan(cells)
    return np.where(gaps, np.nanmedian(cells, axis=0), cells) if gaps.any() else np.copy(cells)


def _sizes(residuals: np.ndarray) -> np.ndarray:
    """The ranks of their absolute values, standardised, with 0 in a gap."""
    return standardised(np.nan_to_num(mid_ranks(np.abs(residuals)) - 0.5))


def _off_diagonal(matrix: np.ndarray) -> np.ndarray:
    return matrix[~np.eye(len(matrix), dtype=bool)]


def _far_rows_point_anywhere(white: np.ndarray) -> bool:
    """One heavy-tailed cause sends the far rows in one direction. The fourth power of their cosines then shows it."""
    lengths, width = np.linalg.norm(white, axis=1), white.shape[1]
    far = np.argsort(-lengths)[: max(40, len(white) // 20)]
    directions = white[far] / lengths[far, None]
    return bool(np.mean(_off_diagonal(directions @ directions.T) ** 4) < _MOST_POINTED * 3 / (width * (width + 2)))


def _same_slopes(fit: "_Fit", design: np.ndarray) -> bool:
    """Whether the far rows follow the slopes of the rest. Rivers in flood do not, and those rows say the most."""
    far = np.argsort(-fit.squares)[: max(len(design) // 10, 3 * design.shape[1])]
    left = fit.residuals[far] * np.sqrt(fit.weights[far, None])
    again = least_squares(design[far] * np.sqrt(fit.weights[far, None]), left)
    explained = 1 - (again.residuals**2).sum() / (left**2).sum() * len(far) / (len(far) - again.rank)
    return bool(explained < _MOST_EXPLAINED)


def _all_pairs_share(cells: np.ndarray, weights: np.ndarray) -> bool:
    """Under one scale, a column's size tells that of what it leaves of any other, and all pairs do so about equally.

    With heavy tails that each column has of its own, a cause's size says nothing about what it leaves of its effect.
    """
    gram = np.nan_to_num(cells.T) * weights @ np.nan_to_num(cells)
    slopes, sizes, error = gram / gram.diagonal()[:, None], _sizes(cells), len(cells) ** -0.5
    told = np.array([sizes[:, at] @ _sizes(cells - np.outer(cells[:, at], slopes[at])) for at in range(len(gram))])
    low, middle, high = np.quantile(_off_diagonal(np.minimum(told, told.T)) / len(cells), [0.25, 0.5, 0.75])
    is_clear = middle > max(_LEAST_CORRELATION, _SURE * error / len(told) ** 0.5)
    return bool(is_clear and low > 0 and high - low < middle / 3 + 2 * error)


class _Fit(NamedTuple):
    residuals: np.ndarray  # in units of `spread`
    spread: np.ndarray
    correlation: np.ndarray
    squares: np.ndarray  # each row's squared Mahalanobis distance, for each cell that it shows
    weights: np.ndarray


def _robust_fit(cells: np.ndarray, design: np.ndarray) -> _Fit:
    """Mean and covariance, with each row weighted by one over its squared scale, as in EM for the multivariate t."""
    gaps, filled, weights = np.isnan(cells), _filled(cells), np.ones(len(cells))
    seen, ridge = np.maximum((~gaps).sum(axis=1), 1), (cells.shape[1] / len(cells)) ** 2 + 1e-9
    for _ in range(_ROUNDS):
        left = least_squares(design, filled, weights).residuals
        spread = np.sqrt(weights @ left**2 / weights.sum()) + 1e-150
        left /= spread
        correlation = left.T * weights @ left / weights.sum()
        precision = np.linalg.inv(correlation + ridge * np.eye(len(correlation)))
        for column in np.flatnonzero(gaps.any(axis=0)):  # a gap moves to its mean, given the rest of its row
            step = gaps[:, column] * (left @ precision[column]) / precision[column, column]
            filled[:, column] -= step * spread[column]
            left[:, column] -= step
        squares = ((left @ precision) * left).sum(axis=1) / seen
        weights = 1 / (squares / (squares.mean() * 1e-6 + np.median(squares)) + 1 / seen)
    return _Fit(left, spread, correlation, squares, weights)


def _factors(fit: _Fit, seen: np.ndarray) -> np.ndarray:
    """By which each row's distance from its mean is multiplied. `seen` counts its cells."""
    seen, squares = np.maximum(seen, 1), fit.residuals**2
    factor = np.sqrt(chdtri(seen, 1 - mid_ranks(fit.squares)) / seen / np.maximum(fit.squares, 1e-12))
    return factor * np.sqrt(np.median(squares.sum(axis=0) / (factor**2 @ squares)))  # the columns keep their variance
