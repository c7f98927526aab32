"""Multinomial logistic regression with a normal prior, and Laplace's approximation to its evidence."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

_MOST_STEPS, _CONVERGED = 12, 0.05  # in twice the log-likelihood
_MOST_EXACT_WEIGHTS = 120  # the whole Hessian costs rows × weights², which for 30 levels on 100 features is a minute
_CONJUGATE_STEPS = 6
_CHUNK = 20_000  # rows


class SoftmaxFit(NamedTuple):
    weights: np.ndarray  # levels but the first × features
    chances: np.ndarray  # levels but the first × rows
    deviance: float
    complexity: float  # what the weights cost, in twice the log of the evidence
    steps: int


def softmax_regression(design: np.ndarray, seen: np.ndarray, precision: float) -> SoftmaxFit:
    """By Newton's method. `design` is features × rows with the constant first, and `seen` marks levels × rows."""
    marks = seen[1:].astype(float)

    def assess(weights: np.ndarray) -> tuple[np.ndarray, float, float]:
        logits = (weights @ design).clip(-30, 30)
        odds = np.exp(logits)
        total = 1 + odds.sum(axis=0)
        deviance = 2 * float(np.log(total).sum() - np.vdot(logits, marks))
        return odds / total, deviance, deviance + precision * float((weights**2).sum())

    weights = np.zeros((len(seen) - 1, len(design)))
    weights[:, 0] = np.log((seen[1:].sum(axis=1) + 0.5) / (seen[0].sum() + 0.5))
    if design.shape[1] > 2 * _CHUNK:  # a few rows bring Newton's method most of the way
        weights = softmax_regression(design[:, :_CHUNK], seen[:, :_CHUNK], precision).weights
    newton_step = _exact_step if weights.size <= _MOST_EXACT_WEIGHTS else _conjugate_step
    chances, deviance, loss = assess(weights)
    steps = 0
    while steps < _MOST_STEPS:
        steps += 1
        slope = (marks - chances) @ design.T - precision * weights
        step, log_determinant = newton_step(design, chances, slope, precision)
        if (step * slope).sum() < _CONVERGED * max(1, weights.size / _MOST_EXACT_WEIGHTS):
            break
        while (trial := assess(weights + step))[2] > loss + 1e-6:
            step /= 2
        weights, (chances, deviance, loss) = weights + step, trial
    complexity = loss - deviance + log_determinant - weights.size * np.log(precision)
    return SoftmaxFit(weights, chances, deviance, complexity, steps)


def _exact_step(
    design: np.ndarray, chances: np.ndarray, slope: np.ndarray, precision: float
) -> tuple[np.ndarray, float]:
    """With the log-determinant of the Hessian."""
    (outputs, size), hessian = slope.shape, precision * np.eye(slope.size)
    for rows in (slice(begin, begin + _CHUNK) for begin in range(0, design.shape[1], _CHUNK)):
        weighted = (chances[:, None, rows] * design[:, rows]).reshape(outputs * size, -1)
        hessian -= weighted @ weighted.T
        own = (weighted @ design[:, rows].T).reshape(outputs, size, size)
        hessian.reshape(outputs, size, outputs, size)[np.arange(outputs), :, np.arange(outputs)] += own
    root, step, _ = dposv(hessian, slope.ravel())  # the prior keeps it positive definite
    return step.reshape(slope.shape), 2 * float(np.log(root.diagonal()).sum())


def _conjugate_step(
    design: np.ndarray, chances: np.ndarray, slope: np.ndarray, precision: float
) -> tuple[np.ndarray, float]:
    """By conjugate gradients, preconditioned by each level's own block of the Hessian."""
    design, chances = design.astype(np.float32), chances.astype(np.float32)
    scaled = (design * spread for spread in np.sqrt(chances * (1 - chances)))
    blocks = np.array([part @ part.T for part in scaled], float) + precision * np.eye(len(design))
    inverses = np.linalg.inv(blocks)
    step, left, direction, before = np.zeros_like(slope), slope, np.zeros_like(slope), 1.0
    for _ in range(_CONJUGATE_STEPS):
        eased = np.einsum("oij,oj->oi", inverses, left)
        size = float((eased * left).sum()) + 1e-30
        direction, before = eased + size / before * direction, size
        moved = chances * (direction.astype(np.float32) @ design)
        bent = (moved - chances * moved.sum(axis=0)) @ design.T + precision * direction
        length = size / (float((direction * bent).sum()) + 1e-30)
        step, left = step + length * direction, left - length * bent
    # The levels compete for each row. For constant chances this is exactly what that takes off the determinant.
    shares = chances.mean(axis=1, dtype=float)
    competition = len(design) * (np.log1p(-shares.sum()) - np.log1p(-shares).sum())
    return step, float(np.linalg.slogdet(blocks)[1].sum() + competition)
