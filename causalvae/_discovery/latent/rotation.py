"""Factors fit equally well in any blend, so something else must choose among the blends."""

from collections.abc import Callable
from itertools import combinations

import numpy as np


def best_rotation(count: int, cost: Callable[[np.ndarray], float], angles: int, sweeps: int) -> np.ndarray:
    """Turns each pair of `count` factors in turn. `cost` takes the rotation, and must ignore its order and signs."""
    best = np.eye(count)
    for pair in [*combinations(range(count), 2)] * sweeps:
        trials = np.repeat(best[None], angles, axis=0)
        for trial, angle in zip(trials, np.linspace(0, np.pi / 2, angles, endpoint=False), strict=True):
            trial[:, pair] = best[:, pair] @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        best = min(trials, key=cost)
    return best
