"""Shares of a whole, such as percentages. One rises only as others fall, whether or not they have anything in common.

The graph is learned on the amounts behind them. Each row's lost total is drawn from the normal model of the amounts'
logarithms that has the fewest links among all those that give these shares.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from causalvae._data.columns.close_fits import finite_rows
from causalvae._data.columns.coding import shuffled_rows
from causalvae._data.rows import evenly_spaced
from causalvae._data.table import FEWEST_ROWS, Table
from causalvae._data.time.timeline import features, features_of
from causalvae._errors import listed
from causalvae._stats.ranks import normal_scores, standardised
from causalvae._stats.regression import least_squares

_FEWEST_SHARES = 3  # of two, one only repeats the other
_TESTED_ROWS = 2000
_SLACK = 0.08  # by how much rounding may move the total, against what independent columns would
_MOST_OTHERS = 200  # columns beside the shares, for time's sake
_ROUNDS = 40


def with_shares(table: Table, names: Collection[str]) -> Table:
    """With each set of these columns that adds up to one total in every row, and no formula that only says so."""
    cells, formulas = table.values[evenly_spaced(len(table.values), _TESTED_ROWS)], table.formulas or []
    computed = {formula.target for formula in formulas if formula.form == "share"}  # their amounts are in the table
    own = (at for at, c in enumerate(table.columns) if c.name in names and not c.levels)
    is_signed = (cells < 0).any(axis=0)
    wholes = _wholes(cells, [at for at in own if at not in computed and not is_signed[at]])
    formulas = [formula for formula in formulas if not any(set(formula.columns) <= set(whole) for whole in wholes)]
    return replace(table, shares=tuple(map(tuple, wholes)), formulas=formulas)


def _wholes(cells: np.ndarray, columns: list[int]) -> list[list[int]]:
    if not (found := _one_whole(cells, columns)):
        return []
    inner = _wholes(cells, found[1:])  # two wholes together add up to one total as well
    rest = sorted(set(found).difference(*inner))
    own = [*inner, rest] if inner and _one_whole(cells, rest) == rest else [found]
    return [*own, *_wholes(cells, sorted(set(columns) - set(found)))]


def _one_whole(cells: np.ndarray, columns: list[int]) -> list[int]:
    """All the columns, or those that get about equal weights when they are summed to a constant by least squares."""
    complete = finite_rows(cells[:, columns])
    if len(columns) < _FEWEST_SHARES or len(complete) < FEWEST_ROWS:
        return []
    guesses = [np.ones(len(columns), bool)]
    if len(complete) > len(columns):
        weights = least_squares(complete, np.ones(len(complete))).coefficients
        guesses.insert(0, np.abs(weights / weights[np.argmax(weights * complete.mean(axis=0))] - 1) < 0.5)
    for chosen in guesses:
        parts = complete[:, chosen]
        totals, spreads = parts.sum(axis=1), np.subtract(*np.quantile(parts, [0.95, 0.05], axis=0))
        moves = np.quantile(np.abs(totals - np.median(totals)), 0.9)
        # A column that varies less than the total does is not shown to be part of it.
        if moves < _SLACK * np.linalg.norm(spreads) / 2 and (spreads > 4 * moves).sum() >= _FEWEST_SHARES:
            return np.array(columns)[chosen].tolist()
    return []


def as_amounts(table: Table, seed: int) -> Table:
    """With amounts, whose totals lie around the whole, in the place of shares."""
    if not table.shares:
        return table
    values, notes = table.values.copy(), list(table.notes)
    for whole in map(list, table.shares):
        others = [at for at, column in enumerate(table.columns) if at not in whole and not column.added]
        beside = features_of(table.values, features(table.columns, others)[: min(_MOST_OTHERS, len(values) // 5)])
        by_name = sorted(whole, key=lambda at: table.columns[at].name)
        noise = np.random.default_rng(seed).normal(size=len(values))[
            np.argsort(shuffled_rows(table.values[:, by_name].T))
        ]
        values[:, whole] *= _totals(table.values[:, whole], np.nan_to_num(normal_scores(beside)), noise)[:, None]
        names, total = (table.columns[at].name for at in whole), np.nanmedian(table.values[:, whole].sum(axis=1))
        notes.append(
            f"Shares of a whole, which add up to {total:.3g}: {listed(names, most=6)}. Their edges are those of the "
            "amounts behind them, so the total alone makes none."
        )
    return replace(table, values=values, notes=tuple(notes))


def _totals(shares: np.ndarray, others: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """A draw of each row's total, about 1."""
    least = np.nanmin(np.where(shares > 0, shares, np.nan), axis=0)
    logs = np.log(np.maximum(shares, least / 2))
    logs = np.nan_to_num(logs - np.nanmean(logs, axis=0))
    ratios = logs - logs.mean(axis=1, keepdims=True)
    cells = np.hstack([ratios / ratios.std(), standardised(others)])
    is_share = np.arange(cells.shape[1]) < shares.shape[1]
    lost = _lost_direction(cells, is_share)
    level = (noise - cells @ lost) / lost[is_share].sum() * ratios.std()
    return np.exp(level - logs.mean(axis=1))


def _lost_direction(cells: np.ndarray, is_share: np.ndarray) -> np.ndarray:
    """The amounts' precision matrix is that of their log-ratios plus `v vᵀ`. This `v` leaves it the most zeros.

    It is a robust fit of rank one, in which the entries that stay large, the links, count less from round to round.
    """
    rows, width = cells.shape
    centring = np.eye(width) - np.outer(is_share, is_share) / is_share.sum()
    ridge = (width / rows) ** 2 * np.eye(width)
    known = centring @ np.linalg.inv(cells.T @ cells / rows + np.eye(width) - centring + ridge) @ centring
    lost = np.sqrt(known.diagonal() / (is_share.sum() - 1)) * is_share
    for tolerance in np.geomspace(0.5, 2 / rows**0.5, _ROUNDS):
        precision = known + np.outer(lost, lost)
        scale = np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
        weights = (1 - np.eye(width)) / ((1 + (precision / scale / tolerance) ** 2) * scale) ** 2
        lost = (lost - (weights * known) @ lost / (weights @ lost**2)) / 2
        lost[is_share] = np.maximum(lost[is_share], 0)
    return lost
