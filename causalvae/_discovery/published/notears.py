"""NOTEARS (Zheng, Aragam, Ravikumar & Xing 2018): linear, by L-BFGS-B over `W = W⁺ − W⁻`."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize
from scipy.special import expit

from causalvae._data.table import Table
from causalvae._discovery.lagrangian import Multipliers, Schedule, augmented_lagrangian
from causalvae._discovery.methods import NotearsSettings
from causalvae._discovery.published.common import (
    REQUIRED_IN_H,
    as_numbers,
    diverged,
    fit_from_weights,
    open_edges,
    scale_notes,
    share_done,
)
from causalvae._errors import InputError
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.record import Fit, Training
from causalvae._stats.ranks import standardised

SCHEDULE = Schedule(rule="notears")

Differentiable = Callable[[np.ndarray], tuple[float, np.ndarray]]  # a value and its gradient


def learn_notears(table: Table, constraints: Constraints, settings: NotearsSettings, monitor: Monitor) -> Fit:
    values, names = as_numbers(table, "notears"), list(table.nodes)
    if settings.standardize:
        values = standardised(values)
    if settings.loss == "logistic":
        _require((values == 0) | (values == 1), values, names, "--loss logistic needs 0 and 1")
    if settings.loss == "poisson":
        _require((values >= 0) & (values % 1 == 0), values, names, "--loss poisson needs counts")
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            weights, training = optimise(LOSSES[settings.loss](values), settings.l1, constraints, monitor)
    except FloatingPointError:
        remedy = "Add --standardize." if settings.loss == "l2" else "Use --loss l2 on the logs of the counts."
        raise diverged("notears", values, remedy) from None
    notes = () if settings.loss == "logistic" else scale_notes(values, names, "notears")
    return fit_from_weights(table, constraints, weights, settings.threshold, training, notes)


def _require(valid: np.ndarray, values: np.ndarray, names: list[str], need: str) -> None:
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        raise InputError(f"{need}, and column {names[column]!r} holds {values[row, column]:g}. Use --loss l2.")


def least_squares(x: np.ndarray) -> Differentiable:
    """`‖X − XW‖²/2n` on centred data, through the covariance, so that a step costs the same for any number of rows."""
    centred = x - x.mean(axis=0)
    covariance, identity = centred.T @ centred / len(x), np.eye(x.shape[1])

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        residual = w - identity
        gradient = covariance @ residual
        return 0.5 * np.vdot(residual, gradient), gradient

    return loss


def logistic(x: np.ndarray) -> Differentiable:
    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        logits = x @ w
        return (np.logaddexp(0, logits) - x * logits).sum() / len(x), x.T @ (expit(logits) - x) / len(x)

    return loss


def poisson(x: np.ndarray) -> Differentiable:
    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        log_rate = x @ w
        rate = np.exp(log_rate)
        return (rate - x * log_rate).sum() / len(x), x.T @ (rate - x) / len(x)

    return loss


LOSSES = {"l2": least_squares, "logistic": logistic, "poisson": poisson}


def h_and_gradient(squared: np.ndarray) -> tuple[float, np.ndarray]:
    """`polynomial_h` and its gradient in closed form: autograd would take most of a step's time."""
    m = len(squared)
    base = np.eye(m) + squared / m
    gradient = np.linalg.matrix_power(base, m - 1).T
    return np.vdot(gradient, base) - m, gradient


def optimise(
    loss: Differentiable, l1: float, constraints: Constraints, monitor: Monitor
) -> tuple[np.ndarray, Training]:
    m = len(constraints.allowed)
    free = np.flatnonzero(open_edges(constraints))
    optional = ~constraints.required
    required_in_h, price = REQUIRED_IN_H * constraints.required, np.tile(l1 * optional.flat[free], 2)
    accepted = latest = np.zeros(2 * len(free))

    def weights(halves: np.ndarray) -> np.ndarray:
        w = np.zeros(m * m)
        w[free] = halves[: len(free)] - halves[len(free) :]
        return w.reshape(m, m)

    def objective(halves: np.ndarray, multipliers: Multipliers) -> tuple[float, np.ndarray]:
        w = weights(halves)
        in_h = w * optional
        (value, gradient), (h, h_gradient) = loss(w), h_and_gradient(in_h * in_h + required_in_h)
        smooth = (gradient + 2 * (multipliers.lam + multipliers.c * h) * h_gradient * in_h).take(free)
        total = value + multipliers.penalty(h) + price @ halves
        if not np.isfinite(total + smooth @ smooth):
            raise FloatingPointError  # L-BFGS-B would step back and call that convergence
        return total, price + np.concatenate([smooth, -smooth])

    def poll(intermediate_result: OptimizeResult) -> None:
        if monitor.should_stop():
            raise StopIteration

    def solve(multipliers: Multipliers) -> dict[str, float]:
        nonlocal latest
        if len(free):
            found = minimize(
                objective, accepted, (multipliers,), "L-BFGS-B", jac=True, bounds=Bounds(0, np.inf), callback=poll
            )
            latest = found.x
        w = weights(latest)
        h = float(h_and_gradient(w * w * optional + required_in_h)[0])
        monitor.report("Optimising", share_done(h, SCHEDULE.h_tolerance))
        return {"loss": float(loss(w)[0] + price @ latest), "h": h}

    def accept() -> None:
        nonlocal accepted
        accepted = latest

    training = augmented_lagrangian(solve, SCHEDULE, monitor, accept)
    return weights(accepted), training
