"""Minibatch Adam inside the augmented Lagrangian, for the two neural methods."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from causalvae._discovery.lagrangian import Multipliers, Schedule, augmented_lagrangian
from causalvae._discovery.published.common import REQUIRED_IN_H, open_edges, share_done
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.record import Training
from causalvae._torch import Adam

STEPS_AT_ONCE = 20  # their random draws reach the device together
WARM_UP_STEPS = 20
MOST_DAMPING = 0.003  # any lower, and the weights could not move far enough to break a last cycle
ROWS_FOR_HISTORY = 1000


class GraphNetwork(torch.nn.Module, ABC):
    """A model with a weighted graph inside, of which knowledge closes some edges and fixes others."""

    open: torch.Tensor
    required: torch.Tensor
    noise_shape: tuple[int, ...] = (0,)  # of the standard normal draws that `loss` needs for one row

    def __init__(self, constraints: Constraints) -> None:
        super().__init__()
        self.register_buffer("open", as_tensor(open_edges(constraints)))
        self.register_buffer("required", torch.tensor(constraints.required))

    @abstractmethod
    def loss(self, rows: torch.Tensor, noise: torch.Tensor) -> torch.Tensor: ...

    @abstractmethod
    def squared_weights(self) -> torch.Tensor: ...

    def in_h(self) -> torch.Tensor:
        """In double precision: h is a trace less m, and has to resolve 1e-8."""
        return self.squared_weights().double().masked_fill(self.required, REQUIRED_IN_H)

    def weights(self) -> np.ndarray:
        return self.squared_weights().detach().sqrt().cpu().numpy()


@dataclass(frozen=True)
class Plan:
    schedule: Schedule
    h: Callable[[torch.Tensor], torch.Tensor]
    steps: int  # in one solve
    batch: int
    rate: float

    def rate_at(self, step: int, c: float) -> float:
        """Up and down within a solve, and lower as c grows: Adam jitters every closed edge by about the rate, and a
        large c would answer that by shrinking the true edges on the same cycles."""
        damping = min(max((c / 10) ** -0.25, MOST_DAMPING), 1)
        return self.rate * damping * min((step + 1) / WARM_UP_STEPS, 1 - step / self.steps)


def as_tensor(values: np.ndarray, device: torch.device | None = None) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32, device=device)


def as_parameter(values: np.ndarray) -> torch.nn.Parameter:
    return torch.nn.Parameter(as_tensor(values))


def descend(
    network: GraphNetwork,
    rows: torch.Tensor,
    plan: Plan,
    multipliers: Multipliers,
    rng: np.random.Generator,
    monitor: Monitor,
) -> None:
    """One solve. Nothing is read back from the device."""
    adam = Adam(network.parameters(), rate=0.0, betas=(0.9, 0.99))
    for first in range(0, plan.steps, STEPS_AT_ONCE):
        batches, noises = _draw(network, rows, min(STEPS_AT_ONCE, plan.steps - first), plan.batch, rng)
        for step, (batch, noise) in enumerate(zip(batches, noises, strict=True), first):
            if monitor.should_stop():
                return
            adam.rate = plan.rate_at(step, multipliers.c)
            adam.step(network.loss(rows[batch], noise) + multipliers.penalty(plan.h(network.in_h())))


def _draw(
    network: GraphNetwork, rows: torch.Tensor, steps: int, batch: int, rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Row numbers and noise for some steps. They come from numpy, so that every device gets the same draws."""
    batch = min(batch, len(rows))
    chosen = np.stack([rng.choice(len(rows), batch, replace=False, shuffle=False) for _ in range(steps)])
    noise = rng.standard_normal((steps, batch, *network.noise_shape), dtype=np.float32)
    return torch.tensor(chosen, device=rows.device), as_tensor(noise, rows.device)


def train(
    network: GraphNetwork, rows: torch.Tensor, plan: Plan, rng: np.random.Generator, monitor: Monitor
) -> Training:
    """Fit the network in place. Raises FloatingPointError if the loss stops being a number."""
    (sample,), (noise,) = _draw(network, rows, 1, ROWS_FOR_HISTORY, rng)

    def solve(multipliers: Multipliers) -> dict[str, float]:
        descend(network, rows, plan, multipliers, rng, monitor)
        with torch.no_grad():
            loss, h = network.loss(rows[sample], noise).item(), plan.h(network.in_h()).item()
        if not math.isfinite(loss + h):
            raise FloatingPointError
        monitor.report("Training", share_done(h, plan.schedule.h_tolerance))
        return {"loss": loss, "h": h}

    return augmented_lagrangian(solve, plan.schedule, monitor)
