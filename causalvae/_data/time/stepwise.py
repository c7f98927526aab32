"""The regressions by which a first look at each series finds its seasons, its memory and whether it wanders."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from causalvae._stats.groups import centred
from causalvae._stats.regression import least_squares, with_constant

MOST_ROWS = 20_000
FALSE_ALARMS = 0.05  # the chance that any lag in the whole table seems useful and is not
_MOST_CHOSEN = 30
_FILLING_ROUNDS = 3


def complete_rows(parts: Sequence[np.ndarray], subjects: np.ndarray | None) -> list[np.ndarray]:
    """The rows that show all parts, centred."""
    rows = np.flatnonzero(~np.any([np.isnan(part).any(axis=1) for part in parts], axis=0))[:MOST_ROWS]
    groups = np.zeros(len(rows), np.intp) if subjects is None else subjects[rows]
    return [centred(part[rows], groups) if len(rows) else part[rows] for part in parts]


def carried_forward(values: np.ndarray) -> np.ndarray:
    """Each gap gets the last value before it, or else the first after it."""
    return pd.DataFrame(values).ffill().bfill().fillna(0).to_numpy()


def residuals(target: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return least_squares(inputs, target).residuals if inputs.size else target


def filled_from(values: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Each gap gets the fit of its column on `inputs`. Under a trend or a season, the mean would be far off."""
    gaps, filled = np.isnan(values), np.nan_to_num(values)
    for _ in range(_FILLING_ROUNDS if gaps.any() else 0):
        filled = np.where(gaps, filled - residuals(filled, with_constant(inputs)), values)
    return filled


def stepwise(gram: np.ndarray, cross: np.ndarray, total: float, rows: int, cost: float) -> list[int]:
    """Forward selection, then backward elimination. `cost` is each input's, in twice the log-likelihood."""
    chosen: list[int] = []
    for _ in range(min(_MOST_CHOSEN, rows // 4)):
        weights = np.linalg.solve(gram[np.ix_(chosen, chosen)], gram[chosen])
        free, agreement = gram.diagonal() - (weights * gram[chosen]).sum(axis=0), cross - cross[chosen] @ weights
        left = total - cross[chosen] @ np.linalg.solve(gram[np.ix_(chosen, chosen)], cross[chosen])
        gains = np.where(free > 1e-6 * rows, agreement**2 / np.maximum(free, 1e-6), 0)
        if left < 1e-6 * rows or gains.max() <= left * -np.expm1(-cost / rows):
            break
        chosen.append(int(gains.argmax()))
    while chosen:
        inverse = np.linalg.inv(gram[np.ix_(chosen, chosen)])
        slopes = inverse @ cross[chosen]
        losses = slopes**2 / inverse.diagonal()
        if losses.min() > (total - slopes @ cross[chosen]) * np.expm1(cost / rows):
            break
        chosen.pop(int(losses.argmin()))
    return chosen
