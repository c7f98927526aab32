"""NOTEARS with one small network a node (Zheng, Dan, Aragam, Ravikumar & Xing 2020)."""

import math

import numpy as np
import torch

from causalvae._data.table import Table
from causalvae._discovery.lagrangian import Schedule
from causalvae._discovery.methods import NotearsMlpSettings
from causalvae._discovery.network.autoencoder import exponential_h
from causalvae._discovery.published.common import as_numbers, diverged, fit_from_weights, scale_notes
from causalvae._discovery.published.descent import GraphNetwork, Plan, as_parameter, as_tensor, descend, train
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.record import Fit
from causalvae._stats.ranks import standardised
from causalvae._torch import choose_device, with_gradients

METHOD = "notears-mlp"
HIDDEN_UNITS = 10
# Adam stands in for the paper's L-BFGS-B, which needs the host at every step.
BATCH = 250
STEPS = 300
RATE = 0.05


class NodeNetworks(GraphNetwork):
    """`first[j, :, i]` holds node j's first-layer weights on input i; their norm is `W_ij`."""

    def __init__(self, constraints: Constraints, rng: np.random.Generator) -> None:
        super().__init__(constraints)
        self.l1 = self.l2 = 0.0
        m, bound = len(constraints.allowed), 1 / math.sqrt(HIDDEN_UNITS)
        self.first = as_parameter(rng.uniform(-1, 1, (m, HIDDEN_UNITS, m)) / math.sqrt(m))
        self.first_bias = as_parameter(rng.uniform(-1, 1, (m * HIDDEN_UNITS, 1)))
        self.second = as_parameter(rng.uniform(-bound, bound, (m, 1, HIDDEN_UNITS)))
        self.second_bias = as_parameter(np.zeros((m, 1, 1)))

    def squared_weights(self) -> torch.Tensor:
        return self.first.square().sum(1).T * self.open

    def loss(self, rows: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        first = self.first * self.open.T[:, None]
        hidden = torch.addmm(self.first_bias, first.flatten(0, 1), rows.T).sigmoid_().unflatten(0, first.shape[:2])
        error = torch.baddbmm(self.second_bias, self.second, hidden)[:, 0] - rows.T
        ridge = first.square().sum() + self.second.square().sum()
        lasso = first.abs().sum(1).masked_fill(self.required.T, 0).sum()
        return 0.5 * error.square().sum() / len(rows) + 0.5 * self.l2 * ridge + self.l1 * lasso


@with_gradients()
def learn_notears_mlp(table: Table, constraints: Constraints, settings: NotearsMlpSettings, monitor: Monitor) -> Fit:
    values = as_numbers(table, METHOD)
    # The biases are not penalised, so centring leaves the optimum where it is, and spares Adam the way there.
    rows = standardised(values) if settings.standardize else values - values.mean(axis=0)
    device = choose_device(settings.device, work=max(BATCH, len(table.nodes)) * len(table.nodes) * HIDDEN_UNITS)
    rng = np.random.default_rng(settings.seed)
    network = NodeNetworks(constraints, rng).to(device)
    plan = Plan(Schedule(rule="notears"), exponential_h, STEPS, BATCH, RATE)
    on_device = as_tensor(rows, device)
    # A first solve without penalties: from a random start, they erase any curve that has no slope on average.
    descend(network, on_device, plan, plan.schedule.first, rng, monitor)
    network.l1, network.l2 = settings.l1, settings.l2
    try:
        training = train(network, on_device, plan, rng, monitor)
    except FloatingPointError:
        raise diverged(METHOD, values) from None
    notes = scale_notes(rows, list(table.nodes), METHOD)
    still_random = training.ending == "stopped" and len(training.history) == 1
    weights = np.zeros(constraints.allowed.shape) if still_random else network.weights()
    return fit_from_weights(table, constraints, weights, settings.threshold, training, notes)
