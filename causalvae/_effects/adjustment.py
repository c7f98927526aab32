"""The response of an outcome in an equivalent graph, by regression adjustment on rows drawn from the model."""

import numpy as np

from causalvae._table.table import Column

KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)
MOST_INTERACTIONS = 200


def adjusted_response(
    rows: np.ndarray, columns: tuple[Column, ...], cause: int, outcome: int, holding: list[int], settings: np.ndarray
) -> np.ndarray:
    """Settings × outputs: `E[outcome | cause, holding]`, averaged over the held columns.

    The regression has a broken line for each number, an indicator for each level, and the cause's interactions.
    """
    count = len(rows)
    line, bends = _features(np.append(rows[:, cause], settings), columns[cause], count)
    held = [_features(rows[:, position], columns[position], count) for position in holding]
    own = np.hstack([line, bends])
    parts = [own[:count], *(part for both in held for part in both)]
    if line.shape[1] * sum(other.shape[1] for other, _ in held) <= MOST_INTERACTIONS:
        parts += [(line[:count, :, None] * other[:, None]).reshape(count, -1) for other, _ in held]
    design = np.hstack([np.ones((count, 1)), *parts])
    levels, seen = columns[outcome].levels, rows[:, outcome, None]
    target = seen == np.arange(len(levels)) if levels else seen
    centre = target.mean(axis=0)
    weights = np.linalg.solve(design.T @ design + 0.1 * np.eye(design.shape[1]), design.T @ (target - centre))
    # Every other feature averages to zero over the held columns.
    return centre + weights[0] + own[count:] @ weights[1 : 1 + own.shape[1]]


def _features(x: np.ndarray, column: Column, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The straight part and the bends, centred on the first `count` values."""
    if column.levels:
        line, bends = 1.0 * (x[:, None] == np.arange(1, len(column.levels))), np.empty((len(x), 0))
    else:
        line = x[:, None] / (x[:count].std() or 1)
        bends = np.maximum(line - np.unique(np.quantile(line[:count], KNOTS)), 0)
    return line - line[:count].mean(axis=0), bends - bends[:count].mean(axis=0)
