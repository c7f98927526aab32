"""DAG-GNN as published (Yu, Chen, Gao & Yu 2019), in its two forms. Rows are `batch × nodes × features`."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from causalvae._data.table import Table, columns_by_node
from causalvae._discovery.lagrangian import Schedule
from causalvae._discovery.methods import DagGnn2019Settings
from causalvae._discovery.network.autoencoder import polynomial_h
from causalvae._discovery.published.common import diverged, fit_from_weights, require_one_complete_table, scale_notes
from causalvae._discovery.published.descent import GraphNetwork, Plan, as_parameter, as_tensor, train
from causalvae._errors import InputError
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.record import Fit
from causalvae._stats.ranks import standardised
from causalvae._torch import choose_device, with_gradients

HIDDEN_UNITS = 64
LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
LARGEST_LOG_SIGMA = 15.0  # keeps σ² and 1/σ² within single precision
METHOD = "dag-gnn-2019"
BATCH = 100
STEPS = 300
RATE = 0.01


class Mlp(torch.nn.Module):
    """One hidden layer of ReLUs over the features, shared by all nodes."""

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.inner = as_parameter(rng.normal(0, math.sqrt(2 / (inputs + HIDDEN_UNITS)), (inputs, HIDDEN_UNITS)))
        self.outer = as_parameter(rng.normal(0, math.sqrt(2 / (outputs + HIDDEN_UNITS)), (HIDDEN_UNITS, outputs)))
        self.inner_bias = as_parameter(rng.uniform(-1, 1, HIDDEN_UNITS) / math.sqrt(inputs))
        self.outer_bias = as_parameter(np.zeros(outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = torch.addmm(self.inner_bias, x.flatten(0, 1), self.inner).relu_()
        return torch.addmm(self.outer_bias, hidden, self.outer).unflatten(0, x.shape[:2])


def mix_nodes(matrix: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """`matrixᵀ X` for each row's `X`."""
    return (x.transpose(1, 2) @ matrix).transpose(1, 2)


class Vae(GraphNetwork):
    """`numbers` and `levels` (m × d) mark the features that hold a number or a one-hot level; the rest is padding."""

    numbers: torch.Tensor
    not_levels: torch.Tensor
    identity: torch.Tensor

    def __init__(self, constraints: Constraints, numbers: np.ndarray, levels: np.ndarray) -> None:
        super().__init__(constraints)
        self.raw = as_parameter(np.zeros(constraints.allowed.shape))
        self.has_levels = bool(levels.any())
        self.register_buffer("numbers", as_tensor(numbers))
        self.register_buffer("not_levels", torch.tensor(~levels))
        self.register_buffer("identity", as_tensor(np.eye(len(numbers))))

    def adjacency(self) -> torch.Tensor:
        return self.raw * self.open

    def squared_weights(self) -> torch.Tensor:
        return self.adjacency().square()

    def reconstruction(self, x: torch.Tensor, mean: torch.Tensor, log_sigma: torch.Tensor | None) -> torch.Tensor:
        """`log p(X|Z)`, summed over rows: Gaussian for numbers, and a softmax of `mean` for a discrete node."""
        error = x - mean
        if log_sigma is None:
            surprise = 0.5 * error.square()
        else:
            surprise = 0.5 * (error * (-log_sigma).exp()).square() + log_sigma
        total = -((surprise.sum(0) + len(x) * LOG_ROOT_TWO_PI) * self.numbers).sum()
        if self.has_levels:
            log_probability = mean.masked_fill(self.not_levels, -1e9).log_softmax(-1)
            total = total + (x * log_probability).masked_fill(self.not_levels, 0).sum()
        return total


class PaperVae(Vae):
    """Yu, Chen, Gao & Yu 2019: `Z` is sampled and both variances are learned."""

    def __init__(self, constraints: Constraints, numbers: np.ndarray, levels: np.ndarray, rng: np.random.Generator):
        super().__init__(constraints, numbers, levels)
        features, self.noise_shape = numbers.shape[1], numbers.shape
        self.encoder, self.decoder = Mlp(features, 2 * features, rng), Mlp(features, 2 * features, rng)
        for mlp in (self.encoder, self.decoder):
            mlp.outer.data[:, features:] = 0  # σ starts at 1 whatever the units

    def loss(self, rows: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        """`−ELBO` a row, with one draw of `Z` for each."""
        residual = self.identity - self.adjacency()
        mu_z, log_sigma_z = _split(mix_nodes(residual, self.encoder(rows)))
        sigma_z = log_sigma_z.exp()
        # `inv` would wait for the device to say whether it succeeded; a failure shows as NaN in the loss.
        inverse = torch.linalg.inv_ex(residual).inverse
        mu_x, log_sigma_x = _split(self.decoder(mix_nodes(inverse, mu_z + sigma_z * noise)))
        kl = 0.5 * (sigma_z.square() + mu_z.square() - 2 * log_sigma_z - 1).sum()
        return (kl - self.reconstruction(rows, mu_x, log_sigma_x)) / len(rows)


def _split(output: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    mu, log_sigma = output.chunk(2, dim=-1)
    return mu, log_sigma.clamp(-LARGEST_LOG_SIGMA, LARGEST_LOG_SIGMA)


class CodeVae(Vae):
    """The authors' code: `Z` is not sampled, the output variance is 1, the KL is `½‖μ‖²`, and `A = sinh(3B)`."""

    def __init__(self, constraints: Constraints, numbers: np.ndarray, levels: np.ndarray, rng: np.random.Generator):
        super().__init__(constraints, numbers, levels)
        features = numbers.shape[1]
        self.encoder, self.decoder = Mlp(features, features, rng), Mlp(features, features, rng)
        self.offset = as_parameter(np.zeros(features))

    def adjacency(self) -> torch.Tensor:
        return torch.sinh(3 * self.raw) * self.open

    def loss(self, rows: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        # Without sampling, the decoder's `(I − Aᵀ)⁻¹` undoes the encoder's `I − Aᵀ` exactly.
        encoded = self.encoder(rows)
        mu_z = encoded - mix_nodes(self.adjacency(), encoded + self.offset)
        return (0.5 * mu_z.square().sum() - self.reconstruction(rows, self.decoder(encoded), None)) / len(rows)


@with_gradients()
def learn_dag_gnn_2019(table: Table, constraints: Constraints, settings: DagGnn2019Settings, monitor: Monitor) -> Fit:
    """`A`'s diagonal is fixed at zero. λ is updated after every solve, as in the paper; the authors' code first raises
    `c` until `h` has fallen enough."""
    require_one_complete_table(table, METHOD)
    is_number = np.array([column.kind == "number" for column in table.columns])
    values = np.where(is_number, standardised(table.values), table.values) if settings.standardize else table.values
    features, numbers, levels = node_features(replace(table, values=values))

    device = choose_device(settings.device, work=BATCH * len(numbers) * HIDDEN_UNITS)
    rng = np.random.default_rng(settings.seed)
    network = (PaperVae if settings.form == "paper" else CodeVae)(constraints, numbers, levels, rng).to(device)
    try:
        training = train(network, as_tensor(features, device), plan_for(settings), rng, monitor)
    except FloatingPointError:
        remedy = "Lower alpha or eta." if settings.standardize else "Add --standardize."
        raise diverged(METHOD, values, remedy) from None

    history = tuple(
        {"elbo": -row["loss"], **{key: row[key] for key in ("h", "lambda", "c")}} for row in training.history
    )
    names = [column.name for column in table.columns if column.kind == "number"]
    notes = scale_notes(values[:, is_number], names, METHOD)
    training = replace(training, history=history)
    return fit_from_weights(table, constraints, network.weights(), settings.threshold, training, notes)


def plan_for(settings: DagGnn2019Settings) -> Plan:
    schedule = Schedule(rule="dag-gnn", eta=settings.eta, gamma=settings.gamma, largest_c=1e20)
    return Plan(schedule, partial(polynomial_h, alpha=settings.alpha), STEPS, BATCH, RATE)


def node_features(table: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `n × m × d` array, padded with zeros, and the `m × d` masks of its numbers and its one-hot levels."""
    parts = [_features_of(table, positions) for positions in columns_by_node(table.columns).values()]
    widths = np.array([part.shape[1] for part, _ in parts])
    features = np.zeros((len(table.values), len(parts), widths.max()), dtype=np.float32)
    with np.errstate(over="ignore"):  # training then stops and names the cause
        for node, (part, _) in enumerate(parts):
            features[:, node, : widths[node]] = part
    used, discrete = np.arange(widths.max()) < widths[:, None], np.array([[discrete] for _, discrete in parts])
    return features, used & ~discrete, used & discrete


def _features_of(table: Table, positions: list[int]) -> tuple[np.ndarray, bool]:
    categories = [table.columns[position] for position in positions if table.columns[position].kind == "category"]
    if not categories:
        return table.values[:, positions], False
    if len(positions) > 1:
        raise InputError(
            f"{METHOD} needs numbers in a vector-valued node, and {categories[0].name!r} is a category. "
            "Mark it as continuous, or use --method dag-gnn."
        )
    return table.values[:, positions] == np.arange(len(categories[0].levels)), True
