"""The autoencoder's Jacobian, likelihood and decoder, against autograd and closed forms."""

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from causalvae._discovery.network import autoencoder as mechanisms
from causalvae._discovery.network.autoencoder import Autoencoder, Layout, log_determinant

CPU = torch.device("cpu")
FULL = ~np.eye(4, dtype=bool)
DAG = np.triu(FULL)[np.ix_([2, 0, 3, 1], [2, 0, 3, 1])]


def layout_of(candidates):
    return Layout.of(np.arange(len(candidates)), np.ones(len(candidates), bool), candidates, CPU)


def shaken(layout, domains=1):
    """A model with every parameter away from its start."""
    generator = torch.Generator().manual_seed(0)
    model = Autoencoder(layout, domains, generator)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.25 * torch.randn(parameter.shape, generator=generator)
    return model


def linear(weights):
    """The model `x = Wᵀx + z`."""
    layout = layout_of(weights != 0)
    model = Autoencoder(layout, 1, torch.Generator(), linear=True)
    child, slot = layout.used[:, :, 0].nonzero().T
    cells = layout.source[child, slot], child
    with torch.no_grad():
        model.mechanisms.adjacency.flatten(0, 1)[layout.outgoing[child, slot], 0] = torch.tensor(weights).float()[cells]
    return model, lambda gradient: (gradient.flatten(0, 1)[layout.outgoing[child, slot], 0], cells)


def normal_rows(channels, rows):
    return torch.randn(channels, rows, generator=torch.Generator().manual_seed(1))


def one_hot(domains, rows):
    return torch.eye(domains)[:, torch.arange(rows) % domains]


def test_the_jacobian_is_that_of_autograd():
    candidates = FULL & (np.random.default_rng(0).random((4, 4)) < 0.7)
    model, e, domain = shaken(layout_of(candidates), 3), normal_rows(4, 6), one_hot(3, 6)
    jacobian = model.mechanisms(e, domain)[1]
    automatic = torch.autograd.functional.jacobian(lambda e: model.mechanisms(e, domain)[0].sum(1), e)
    for row in range(6):
        dense = model.layout.by_nodes(jacobian[:, :, row])
        torch.testing.assert_close(dense, automatic[:, :, row].T)
        assert np.array_equal(dense != 0, candidates)


@pytest.mark.parametrize("candidates", [DAG, FULL], ids=["dag", "cycles"])
def test_the_likelihood_is_the_change_of_variables_from_the_noise(candidates):
    model, x, domain = shaken(layout_of(candidates), 3), normal_rows(4, 6), one_hot(3, 6)
    encoded = model(x, domain)
    slopes = torch.autograd.functional.jacobian(lambda x: model(x, domain).z.sum(1), x).permute(2, 0, 1)
    expected = torch.distributions.Normal(0, 1).log_prob(encoded.z).sum(0) + slopes.slogdet()[1]
    torch.testing.assert_close(encoded.log_likelihood, expected.mean(), rtol=1e-4, atol=1e-4)


def test_a_two_cycle_has_the_gaussian_likelihood_and_gradient():
    weights, x = np.array([[0, 0.8, 0], [-0.5, 0, 0.6], [0, 0, 0]]), normal_rows(3, 50)
    model, at_edges = linear(weights)
    likelihood = model(x).log_likelihood
    inverse = np.linalg.inv(np.eye(3) - weights)
    assert likelihood.item() == pytest.approx(multivariate_normal(cov=inverse.T @ inverse).logpdf(x.T).mean())
    gradient, cells = at_edges(torch.autograd.grad(likelihood, model.mechanisms.adjacency)[0])
    expected = (x @ x.T).numpy() / 50 @ (np.eye(3) - weights) - inverse.T
    np.testing.assert_allclose(gradient, expected[cells], atol=1e-5)


def test_the_determinant_for_wide_tables_is_exact_on_disjoint_two_cycles(monkeypatch):
    weights = np.zeros((5, 5))
    weights[[0, 1, 1, 2, 3, 0, 3], [1, 0, 2, 3, 2, 4, 4]] = [0.8, -0.5, 2, 0.7, 0.9, 1, -3]
    model = linear(weights)[0]
    jacobian = model.mechanisms(normal_rows(5, 3))[1].detach()
    for most_channels in (5, 4):
        monkeypatch.setattr(mechanisms, "EXACT_DETERMINANT_CHANNELS", most_channels)
        np.testing.assert_allclose(log_determinant(model.layout, jacobian), np.log(1.4 * 0.37), rtol=1e-5)


def test_the_determinant_is_zero_on_a_dag():
    model = shaken(layout_of(DAG))
    assert log_determinant(model.layout, model.mechanisms(normal_rows(4, 9))[1]).abs().max() < 1e-5


@pytest.mark.parametrize("domain", [None, one_hot(3, 30)], ids=["shared", "adapted"])
def test_the_decoder_inverts_the_encoder(domain):
    model, x = shaken(layout_of(DAG), 3), 2 * normal_rows(4, 30)
    torch.testing.assert_close(model.decode(model(x, domain).z, domain), x, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("bend", [-30.0, 3.0])
def test_the_encoder_rises_whatever_its_parameters(bend):
    encoder = shaken(layout_of(DAG)).encoder
    encoder.bends.data.fill_(bend)
    value, log_slope = encoder(torch.linspace(-6, 6, 200).expand(4, -1))
    assert (value.diff() > 0).all()
    assert log_slope.isfinite().all()


def test_a_category_is_a_softmax_over_its_levels():
    layout = Layout.of(np.array([0, 1, 1, 2]), np.array([True, False, False, False]), np.triu(FULL[:3, :3]), CPU)
    logits, levels = normal_rows(4, 3), torch.eye(3)[1:]
    got = layout.category_log_likelihood(logits, torch.cat([normal_rows(1, 3), levels, levels[:1]]))
    three, two = (torch.cat([torch.zeros(1, 3), part]).log_softmax(0) for part in (logits[1:3], logits[3:]))
    torch.testing.assert_close(got, torch.stack([torch.zeros(3), three.diagonal(), two[[0, 1, 0], [0, 1, 2]]]))


def test_a_node_set_by_experiment_adds_nothing_to_the_likelihood():
    x, natural = normal_rows(2, 20), torch.tensor([[True], [False]]).expand(2, 20)
    likelihood = linear(np.array([[0, 0.8], [0.5, 0]]))[0](x, natural=natural).log_likelihood
    assert likelihood.item() == pytest.approx(multivariate_normal().logpdf(x[0] - 0.5 * x[1]).mean())
