"""Least squares that pays a price for every unknown that it moves from zero."""

import numpy as np


def sparse_solution(design: np.ndarray, observed: np.ndarray, prices: np.ndarray) -> tuple[np.ndarray, float]:
    """Stepwise selection by sweeps. Equations have unit noise. Returns the unknowns, and the misfit plus the prices."""
    count = design.shape[1]
    both = np.column_stack([design, observed])
    swept = both.T @ both
    smallest = 1e-7 * swept.diagonal()[:count] + 1e-12
    chosen = np.zeros(count, bool)
    for _ in range(4 * count):
        pivots = np.abs(swept.diagonal()[:count])
        worth = swept[-1, :count] ** 2 / np.maximum(pivots, 1e-300)
        saving = np.where(chosen, prices - worth, np.where(pivots > smallest, worth - prices, -1))
        step = int(np.argmax(np.where(chosen & (saving > 1e-6), np.inf, saving)))  # deletions first
        if saving[step] <= 1e-6:
            break
        pivot, column = swept[step, step], swept[step].copy()
        touched = np.flatnonzero(column)
        swept[np.ix_(touched, touched)] -= np.outer(column[touched], column[touched]) / pivot
        swept[step] = swept[:, step] = column / abs(pivot)
        swept[step, step], chosen[step] = -1 / pivot, not chosen[step]
    return np.where(chosen, swept[-1, :count], 0), float(swept[-1, -1] + prices[chosen].sum())
