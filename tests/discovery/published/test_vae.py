import numpy as np
import pytest
import torch
from scipy import special, stats

from causalvae._discovery.lagrangian import Multipliers, Schedule
from causalvae._discovery.network.autoencoder import exponential_h
from causalvae._discovery.published.dag_gnn_2019 import CodeVae, PaperVae
from causalvae._discovery.published.descent import Plan, as_tensor, descend, train
from causalvae._discovery.published.notears_mlp import NodeNetworks
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor

M = 3
IDENTITY, ONES = np.eye(M), np.ones(M)
NUMBERS = np.ones((M, 1), dtype=bool)


def make_linear(mlp, slope, log_sigma=None):
    """`relu(x) − relu(−x)` is x, so the real network can be an exact linear map."""
    for parameter in mlp.parameters():
        parameter.data.zero_()
    mlp.inner.data[0, :2] = torch.tensor([1.0, -1.0])
    mlp.outer.data[:2, 0] = torch.tensor([slope, -slope])
    if log_sigma is not None:
        mlp.outer_bias.data[1] = log_sigma


def linear_paper_vae(a, encoder, log_sigma_z, decoder, sigma_x):
    vae = PaperVae(Constraints.none(M), NUMBERS, ~NUMBERS, np.random.default_rng(0))
    vae.raw.data[:] = as_tensor(a)
    make_linear(vae.encoder, encoder, log_sigma_z)
    make_linear(vae.decoder, decoder, np.log(sigma_x))
    return vae


def exact_elbo(vae, x):
    """A linear model's ELBO is quadratic in the draws, so these 2m points give its expectation exactly."""
    points = np.sqrt(M) * np.vstack([IDENTITY, -IDENTITY])
    rows, noise = np.repeat(x, len(points), axis=0), np.tile(points, (len(x), 1))
    return -vae.loss(as_tensor(rows[:, :, None]), as_tensor(noise[:, :, None])).item()


@pytest.mark.parametrize("seed", range(5))
def test_the_papers_elbo_matches_the_closed_form_and_stays_below_the_likelihood(seed):
    rng = np.random.default_rng(seed)
    a, x = np.triu(rng.uniform(-0.8, 0.8, (M, M)), 1), rng.standard_normal((4, M))
    encoder, log_sigma_z, decoder, sigma_x = rng.uniform([0.4, -0.8, 0.7, 0.5], [0.9, -0.2, 1.3, 1.0])
    elbo = exact_elbo(linear_paper_vae(a, encoder, log_sigma_z, decoder, sigma_x), x)

    mu, sigma = encoder * x @ (IDENTITY - a), np.exp(log_sigma_z * ONES @ (IDENTITY - a))
    mixing = decoder * np.linalg.inv(IDENTITY - a)
    cost_of_sampling = (sigma**2 @ mixing**2).sum() / (2 * sigma_x**2)
    reconstruction = stats.norm.logpdf(x, mu @ mixing, sigma_x).sum(axis=1) - cost_of_sampling
    kl = 0.5 * (sigma**2 + mu**2 - 2 * np.log(sigma) - 1).sum(axis=1)
    likelihood = stats.multivariate_normal(cov=mixing.T @ mixing + sigma_x**2 * IDENTITY).logpdf(x).mean()

    assert cost_of_sampling > 0.1  # so a model that did not sample would fail
    assert elbo == pytest.approx((reconstruction - kl).mean(), rel=1e-5)
    assert elbo < likelihood


def test_the_reported_elbo_is_sampled_and_reaches_the_likelihood_when_the_encoder_is_the_posterior():
    rng = np.random.default_rng(0)
    x, vae = rng.standard_normal((1000, M)), linear_paper_vae(np.zeros((M, M)), 0.5, np.log(0.5) / 2, 1.0, 1.0)
    no_steps = Plan(Schedule(), exponential_h, steps=0, batch=1, rate=0)
    elbos = [-train(vae, as_tensor(x[:, :, None]), no_steps, rng, Monitor()).history[0]["loss"] for _ in range(20)]
    assert 0.01 < np.std(elbos) < 0.1
    assert np.mean(elbos) == pytest.approx(stats.norm.logpdf(x, scale=np.sqrt(2)).sum(axis=1).mean(), abs=0.04)


def test_the_codes_loss_is_least_squares_on_sinh_weights():
    rng = np.random.default_rng(0)
    raw, x = rng.uniform(-0.3, 0.3, (M, M)), rng.standard_normal((20, M))
    vae = CodeVae(Constraints.none(M), NUMBERS, ~NUMBERS, rng)
    vae.raw.data[:] = as_tensor(raw)
    make_linear(vae.encoder, 1.0)
    make_linear(vae.decoder, 0.5)
    residual = x - x @ (np.sinh(3 * raw) * (1 - IDENTITY))
    expected = (0.5 * residual**2 - stats.norm.logpdf(x, 0.5 * x)).sum(axis=1).mean()
    assert vae.loss(as_tensor(x[:, :, None]), None).item() == pytest.approx(expected, rel=1e-5)


def test_a_discrete_node_has_a_softmax_over_its_own_levels():
    numbers = np.array([[1, 0, 0], [0, 0, 0], [0, 0, 0]], dtype=bool)
    levels = np.array([[0, 0, 0], [1, 1, 0], [1, 1, 1]], dtype=bool)
    rng = np.random.default_rng(0)
    mean, x = rng.standard_normal((3, 3)), np.array([[0.3, 0, 0], [0, 1, 0], [0, 0, 1]])
    expected = (
        stats.norm.logpdf(0.3, mean[0, 0]) + special.log_softmax(mean[1, :2])[1] + special.log_softmax(mean[2])[2]
    )
    vae = CodeVae(Constraints.none(M), numbers, levels, rng)
    assert vae.reconstruction(as_tensor(x[None]), as_tensor(mean[None]), None).item() == pytest.approx(
        expected, rel=1e-5
    )


@pytest.mark.parametrize("kind", [PaperVae, CodeVae, NodeNetworks])
def test_a_solve_reads_nothing_back_and_ties_no_tensor_to_the_cpu(kind):
    """Meta tensors hold no values, so reading one raises, as does mixing one with a CPU tensor."""
    rng, levels = np.random.default_rng(0), np.array([[0, 0], [0, 0], [1, 1]], dtype=bool)
    if kind is NodeNetworks:
        network, shape = kind(Constraints.none(M), rng), (10, M)
    else:
        network, shape = kind(Constraints.none(M), ~levels, levels, rng), (10, M, 2)
    plan = Plan(Schedule(), exponential_h, steps=2, batch=5, rate=0.01)
    descend(network.to("meta"), torch.empty(shape, device="meta"), plan, Multipliers(), rng, Monitor())
    held = [value for module in network.modules() for value in vars(module).values() if torch.is_tensor(value)]
    assert {tensor.device.type for tensor in (*held, *network.parameters(), *network.buffers())} == {"meta"}
