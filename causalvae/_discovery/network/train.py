"""The training stage: from a start graph to the autoencoder, and from the trained autoencoder back to a graph."""

from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

import numpy as np
import torch

from causalvae._discovery.methods import DagGnnSettings
from causalvae._discovery.network.autoencoder import FEATURES, Autoencoder, Layout, features
from causalvae._discovery.network.masked import MaskedEncoder
from causalvae._discovery.network.trainer import BATCH, Plan, Rows, Trainer
from causalvae._discovery.stages.imputers import absent_groups
from causalvae._graph.dags import heaviest_dag
from causalvae._monitor import Monitor
from causalvae._scm.data import Data
from causalvae._scm.latent.gap_encoder import LINE_REACH, GapEncoder
from causalvae._scm.latent.gaps import values_from_lines
from causalvae._scm.mechanisms.mechanism import Reading
from causalvae._scm.mechanisms.sample import Sample
from causalvae._scm.mechanisms.terms import lines
from causalvae._scm.record import Training
from causalvae._stats.regression import least_squares
from causalvae._torch import choose_device, threads, with_gradients

_MOST_CANDIDATES = 8  # for one node, unless the start links it to more
_START_ROWS = 2000
_READ_OFF_ROWS = 1000
_KNOTS = 32
_DECIMALS = 5  # of a saved weight: far below the noise of training, and a third of the text
_SLOTS_WORTH_THREADS = 4000


@dataclass(frozen=True, eq=False)
class Trained:
    dag: np.ndarray
    training: Training
    filled: np.ndarray  # the values, with the masked encoder's draws in the gaps
    readings: tuple[Reading, ...]
    figures: dict[str, float]
    encoder: GapEncoder | None = None


def candidates_around(data: Data, start: np.ndarray) -> np.ndarray:
    """The start's links and, while there is room, pairs that share a child. Only numbers may change direction."""
    linked = start | start.T
    shared = start.astype(np.float32) @ start.T.astype(np.float32)
    for one, other in sorted(np.argwhere(np.triu(shared, 1)).tolist(), key=lambda pair: -shared[tuple(pair)]):
        if max(linked[one].sum(), linked[other].sum()) < _MOST_CANDIDATES:
            linked[one, other] = linked[other, one] = True
    numbers = ~data.is_category
    return start | (linked & np.outer(numbers, numbers) & data.allowed & ~data.constraints.required.T)


def build(
    data: Data, sample: Sample, start: np.ndarray, warped: bool, settings: DagGnnSettings
) -> tuple[Trainer, Rows]:
    """A trainer whose model begins as the least-squares fit of the start."""
    widths = [len(sample.line(variable, False)) for variable in range(len(data.node_of_variable))]
    variable = np.repeat(np.arange(len(widths)), widths)
    node, is_number = data.node_of_variable[variable], np.array([not data.variables[v].levels for v in variable])
    candidates = candidates_around(data, start)
    device = choose_device(settings.device, len(node) * int(candidates.sum(axis=0).max() + FEATURES) * BATCH)
    layout, generator = (
        Layout.of(node, is_number, candidates, device),
        torch.Generator(device).manual_seed(settings.seed),
    )

    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.bool if array.dtype == bool else torch.float32, device=device)

    rows = Rows(
        tensor(np.clip(lines(sample, range(len(widths)), warped), -LINE_REACH, LINE_REACH)),
        tensor(1.0 * (np.arange(data.domains)[:, None] == data.domain_of_row)),
        tensor(~data.missing[variable]) if data.missing.any() else None,
        tensor(~data.intervened[data.domain_of_row].T) if data.intervened.any() else None,
    )
    model = Autoencoder(layout, data.domains, generator, linear=settings.mechanism == "linear")
    _begin_at(model, rows[:_START_ROWS], start, settings)
    plan = Plan(
        edge_cost=float(np.median(data.edge_cost(settings.min_strength or 0.0))) / (2 * data.rows),
        fixed_edges=tensor(0.5 * _fixed_edges(data, start)),
        membership=tensor(1.0 * data.modalities[:, node]) if len(data.modalities) > 1 else None,
        cml=settings.cml,
        cml_weight=settings.cml_weight,
        adaptors=settings.adaptors,
        adversary=settings.adversary,
    )
    return Trainer(model, rows, plan, generator), rows


def _fixed_edges(data: Data, start: np.ndarray) -> np.ndarray:
    """Required edges, and those of categories, whose direction is left to the discrete moves."""
    return data.constraints.required | (start & (data.is_category | data.is_category[:, None]))


@torch.no_grad()
def _begin_at(model: Autoencoder, rows: Rows, start: np.ndarray, settings: DagGnnSettings) -> None:
    layout, mechanisms = model.layout, model.mechanisms
    node, source, outgoing = (part.cpu().numpy() for part in (layout.node, layout.source, layout.outgoing))
    is_number, in_start = (
        layout.is_number.cpu().numpy()[:, 0],
        layout.used.cpu().numpy()[:, :, 0] & start[node[source], node[:, None]],
    )
    phi = features(rows.x)[0].cpu().numpy()
    offsets = rows.domain.cpu().numpy() if settings.adaptors else np.ones((1, len(rows)))
    adjacency = np.zeros((layout.channels * layout.outgoing_slots, FEATURES))
    means, log_sigma = np.zeros((layout.channels, len(offsets))), np.zeros(layout.channels)
    for channel, target in enumerate(phi[:, 0]):
        parents = source[channel, in_start[channel]]
        usable = (np.arange(FEATURES) == 0) | (is_number[parents, None] & (settings.mechanism != "linear"))
        design = np.vstack([phi[parents][usable], offsets]).astype(float)
        ridge = np.append(np.where(np.nonzero(usable)[1], 0.5, 1e-3), np.full(len(offsets), 1e-3))
        weights = least_squares(design.T, target, penalty=ridge).coefficients
        log_sigma[channel] = np.log((target - weights @ design).std() + 0.02)
        if not is_number[channel]:  # a linear probability's slope, as a logit's
            share = np.clip(target.mean(), 0.05, 0.95)
            weights *= 1 / (share * (1 - share))
            weights[-len(offsets) :] += np.log(share / (1 - share)) - 1 / (1 - share)
        at = np.nonzero(usable)
        adjacency[outgoing[channel, in_start[channel]][at[0]], at[1]] = weights[: -len(offsets)]
        means[channel] = weights[-len(offsets) :]
    for parameter, value in (
        (mechanisms.adjacency, adjacency),
        (mechanisms.bias, means[:, 0]),
        (model.log_sigma, log_sigma),
    ):
        parameter.copy_(torch.as_tensor(value, device=rows.x.device).view_as(parameter))
    model.noise_means.copy_(torch.as_tensor(means - means[:, :1], device=rows.x.device))
    mechanisms.inner.mul_(torch.as_tensor(np.where(in_start, 1, 0.1), device=rows.x.device)[:, None])


@with_gradients()
def train(
    data: Data, sample: Sample, start: np.ndarray, warped: bool, settings: DagGnnSettings, monitor: Monitor
) -> Trained:
    monitor.report("Training")
    with threads(many=False):
        trainer, rows = build(data, sample, start, warped, settings)
    with threads(many=trainer.model.layout.source.numel() > _SLOTS_WORTH_THREADS):
        training = trainer.run(monitor)
    with torch.no_grad(), threads(many=False):
        encoded, model = trainer.elbo(rows[:_READ_OFF_ROWS])[0], trainer.model
        ratio = model.layout.by_nodes(encoded.influence * torch.exp(-2 * model.log_sigma)).cpu().numpy()
        drawn = trainer.filled(rows)[0].cpu().numpy().astype(float)
    if not (np.isfinite(ratio).all() and np.isfinite(drawn).all()):
        return Trained(start, Training("not converged"), sample.values, data.readings, {})
    worth = data.rows * np.log1p(ratio) - 2 * data.edge_cost(settings.min_strength or 0.0)
    dag = heaviest_dag(np.where(ratio >= ratio.T, worth, 0), _fixed_edges(data, start))
    filled = values_from_lines(
        data.variables[:-1], data.values[:-1], drawn, np.random.default_rng(settings.seed), warped
    )
    readings = _readings(model, data, warped) if data.domains > 1 and settings.adaptors else data.readings
    encoder = _as_arrays(trainer.masked, data, sample, warped) if trainer.masked else None
    return Trained(dag, training, np.vstack([filled, data.values[-1]]), readings, trainer.held_out_figures(), encoder)


def _as_arrays(masked: MaskedEncoder, data: Data, sample: Sample, warped: bool) -> GapEncoder:
    def plain(tensor: torch.Tensor) -> np.ndarray:
        return tensor.detach().cpu().numpy().astype(float).round(_DECIMALS)

    return GapEncoder(
        inputs=tuple(range(len(data.node_of_variable))),
        variables=sample.variables,
        readings=data.readings,
        warped=warped,
        weights=tuple(map(plain, masked.network.weights)),
        biases=tuple(map(plain, masked.network.biases)),
        shortcut=plain(masked.shortcut),
        groups=absent_groups(data),
    )


@torch.no_grad()
@threads(many=False)
def _readings(model: Autoencoder, data: Data, warped: bool) -> tuple[Reading, ...]:
    """The data's readings, each followed by what its adaptor learned.

    The adversary's reversed gradient has reached the adaptors, the encoders and the adjacency. So the training stage
    keeps these readings only if they raise the likelihood.
    """
    device, refined = model.log_sigma.device, []
    first_channel = np.cumsum([0, *(max(v.levels - 1, 0) if v.levels else 1 for v in data.variables)])
    by_domain = attrgetter("domain")
    for domain, readings in groupby(sorted(data.readings, key=by_domain), by_domain):
        as_read = data.as_read[:, data.domain_of_row == domain]
        own = [reading for reading in readings if not np.isnan(as_read[reading.variable]).all()]
        grid = np.zeros((model.layout.channels, _KNOTS))
        knots = {}
        for reading in own:
            seen = as_read[reading.variable, ~np.isnan(as_read[reading.variable])]
            knots[reading] = np.union1d(reading.read, np.quantile(seen, np.linspace(0.02, 0.98, 7)))
            warp, true = data.variables[reading.variable].warp, reading.correct(knots[reading])
            grid[first_channel[reading.variable], : len(true)] = warp.forward(true) if warped and warp else true
        one_hot = torch.eye(data.domains, dtype=torch.float32, device=device)[:, [domain] * _KNOTS]
        x = torch.as_tensor(grid, dtype=torch.float32, device=device)
        shared = model.encoder.inverse(model.encoder(x, one_hot)[0]).cpu().numpy().astype(float)
        for reading, read in knots.items():
            warp, true = data.variables[reading.variable].warp, shared[first_channel[reading.variable], : len(read)]
            true = warp.inverse(true) if warped and warp else true
            refined.append(Reading(domain, reading.variable, read, true) if (np.diff(true) > 0).all() else reading)
    return tuple(refined)
