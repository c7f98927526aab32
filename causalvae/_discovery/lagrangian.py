"""The augmented-Lagrangian loop: minimise `loss + λh + (c/2)h²` for growing λ and c."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

from causalvae._monitor import Monitor
from causalvae._scm.record import Training

Value = TypeVar("Value")


@dataclass(frozen=True)
class Multipliers:
    lam: float = 0.0
    c: float = 1.0

    def penalty(self, h: Value) -> Value:
        return self.lam * h + 0.5 * self.c * h * h  # type: ignore[operator, return-value]


@dataclass(frozen=True)
class Schedule:
    """`dag-gnn` updates λ after every solve; `notears` first solves again with a larger c until h has fallen."""

    rule: Literal["dag-gnn", "notears"] = "dag-gnn"
    first: Multipliers = Multipliers()
    eta: float = 10.0
    gamma: float = 0.25
    h_tolerance: float = 1e-8
    largest_c: float = 1e16
    most_solves: int = 100


# Minimises under the given multipliers and returns figures for the history, "h" among them.
Solve = Callable[[Multipliers], dict[str, float]]


def augmented_lagrangian(
    solve: Solve, schedule: Schedule, monitor: Monitor, accept: Callable[[], None] = lambda: None
) -> Training:
    """Run the dual ascent. `accept` is called after each solve that λ is updated from."""
    now, previous_h = schedule.first, math.inf
    history: list[dict[str, float]] = []
    while True:
        figures = solve(now)
        h = figures["h"]
        history.append({**figures, "lambda": now.lam, "c": now.c})
        next_c = now.c * schedule.eta if h > schedule.gamma * previous_h else now.c
        spent = next_c >= schedule.largest_c or len(history) >= schedule.most_solves
        if schedule.rule == "notears" and next_c > now.c and not spent and not monitor.should_stop():
            now = Multipliers(now.lam, next_c)
            continue
        accept()
        if monitor.should_stop():
            return Training("stopped", h, tuple(history))
        if h <= schedule.h_tolerance or spent:
            return Training("converged" if h <= schedule.h_tolerance else "not converged", h, tuple(history))
        now, previous_h = Multipliers(now.lam + now.c * h, next_c), h
