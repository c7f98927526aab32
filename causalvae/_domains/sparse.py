"""Least squares that pays a price for every unknown that it moves from zero."""

import numpy as np

# Equations with unit noise in a few of the unknowns: which ones, and domains × equations × (those, then the observed).
Block = tuple[list[int], np.ndarray]


def sparse_solutions(blocks: list[Block], prices: np.ndarray) -> tuple[np.ndarray, float]:
    """The unknowns of each domain, shaped like `prices`, and the sum of all misfits and prices paid."""
    solutions, cost, size = np.zeros(prices.shape), 0.0, prices.shape[1] + 1
    if not blocks:
        return solutions, cost
    columns = (np.array([*unknowns, size - 1]) for unknowns, _ in blocks)
    cells = np.concatenate([(size * own[:, None] + own).ravel() for own in columns])
    products = np.hstack([(rows.transpose(0, 2, 1) @ rows).reshape(len(prices), -1) for _, rows in blocks])
    for domain, own in enumerate(products):
        gram = np.bincount(cells, own, size * size).reshape(size, size)
        solutions[domain], paid = _stepwise(gram, prices[domain])
        cost += paid
    return solutions, cost


def sparse_solution(design: np.ndarray, observed: np.ndarray, prices: np.ndarray) -> tuple[np.ndarray, float]:
    """For one system that is written out in full."""
    block = list(range(len(prices))), np.column_stack([design, observed])[None]
    solutions, cost = sparse_solutions([block], prices[None])
    return solutions[0], cost


def _stepwise(swept: np.ndarray, prices: np.ndarray) -> tuple[np.ndarray, float]:
    """Selection by sweeps, in place, on the Gram matrix of the design and then the observed."""
    count = len(prices)
    smallest = 1e-7 * swept.diagonal()[:count] + 1e-12
    chosen = np.zeros(count, bool)
    for _ in range(4 * count):
        pivots = np.abs(swept.diagonal()[:count])
        worth = swept[-1, :count] ** 2 / np.maximum(pivots, 1e-300)
        saving = np.where(chosen, prices - worth, np.where(pivots > smallest, worth - prices, -1))
        step = int(np.argmax(np.where(chosen & (saving > 1e-6), np.inf, saving)))  # deletions first
        if saving[step] <= 1e-6:
            break
        if not chosen[step]:  # of additions that explain the same, the smallest: rounding should not decide
            step = int(np.argmax(pivots * (~chosen & (saving > max(saving[step] - 1e-4, 0)))))
        pivot, column = swept[step, step], swept[step].copy()
        touched = np.flatnonzero(column)
        swept[np.ix_(touched, touched)] -= np.outer(column[touched], column[touched]) / pivot
        swept[step] = swept[:, step] = column / abs(pivot)
        swept[step, step], chosen[step] = -1 / pivot, not chosen[step]
    return np.where(chosen, swept[-1, :count], 0), float(swept[-1, -1] + prices[chosen].sum())
