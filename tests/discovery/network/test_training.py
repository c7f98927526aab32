"""The training stage alone, with no search before it and no discrete move after it."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import multivariate_normal

import causalvae as cv
from causalvae._data.load import load_table
from causalvae._discovery.lagrangian import Multipliers
from causalvae._discovery.methods import DagGnnSettings
from causalvae._discovery.network import autoencoder as mechanisms
from causalvae._discovery.network import train as train_module
from causalvae._discovery.network.train import build, train
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.data import Data
from causalvae._scm.fit import gaussian_draw
from causalvae._scm.mechanisms.sample import Sample
from causalvae._settings import Settings
from causalvae._torch import Adam
from causalvae.dann import proxy_a_distance

SEED = 0


def matrix(names, edges):
    dag = pd.DataFrame(False, index=names, columns=names)
    for source, target in edges:
        dag.loc[source, target] = True
    return dag.to_numpy(copy=True)


def prepared(frame, edges, **options):
    """The first arguments of `build` and `train`, with `edges` as the start."""
    table = load_table(frame, Settings(**options))
    data = Data.of(table, Constraints.none(len(table.nodes)), len(frame))
    sample = Sample(data.variables, gaussian_draw(data, np.random.default_rng(0)))
    return data, sample, data.coding.from_table_order(matrix(list(table.nodes), edges)), False


def from_the_truth(**recipe):
    simulation = cv.simulate(seed=SEED, **recipe)
    return prepared(simulation.data, simulation.truth[["source", "target"]].to_numpy(), **simulation.options)


@pytest.mark.parametrize("mechanism", ["linear", "gp"])
def test_training_keeps_a_right_start(mechanism):
    arguments = from_the_truth(nodes=8, edges_per_node=1.5, mechanism=mechanism)
    trained = train(*arguments, DagGnnSettings(), Monitor())
    assert trained.training.ending == "converged"
    assert np.argwhere(trained.dag != arguments[2]).tolist() == []


def test_training_mostly_repairs_a_reversed_edge_and_often_a_false_one():
    turned = repaired = 0
    for seed in range(4):
        a, b, c, d = np.random.default_rng(seed).normal(size=(4, 1000))
        b = a + np.sin(2 * a) + 0.5 * b
        c = 2 * np.tanh(b) + 0.5 * c
        d = c + 0.5 * c**2 + 0.5 * d
        frame = pd.DataFrame({"a": a, "b": b, "c": c, "d": d})
        dag = train(*prepared(frame, ["ab", "bc", "dc", "ac"]), DagGnnSettings(), Monitor()).dag
        truth = prepared(frame, ["ab", "bc", "cd"])[2]
        turned, repaired = turned + dag[truth].all(), repaired + (dag == truth).all()
    assert turned >= 3 and repaired >= 2


def test_the_adversarys_gradient_reaches_the_adjacency_with_its_sign_reversed(monkeypatch):
    trainer, rows = build(*from_the_truth(nodes=4, rows=200, edges_per_node=1, domains=2), DagGnnSettings())
    model, adversary = trainer.model, trainer.adversary

    def gradients(reversal):
        loss = adversary(model(rows.x, rows.domain).z, rows.domain, reversal)
        return torch.autograd.grad(loss, [model.mechanisms.adjacency, adversary.network.weights[0]])

    on_adjacency, on_classifier = gradients(0.5)
    monkeypatch.setattr("causalvae._discovery.network.masked.reverse_gradient", lambda z, weight: z)
    plain_on_adjacency, plain_on_classifier = gradients(0.5)
    assert plain_on_adjacency.abs().max() > 1e-4
    torch.testing.assert_close(on_adjacency, -0.5 * plain_on_adjacency, rtol=1e-4, atol=1e-8)
    torch.testing.assert_close(on_classifier, plain_on_classifier)


@pytest.fixture
def bent_readings():
    """Skewed noise, and a second site whose instruments bend every reading."""
    (a, b, c), away = np.random.default_rng(SEED).exponential(size=(3, 2000)), np.arange(2000) % 2 == 1
    frame = pd.DataFrame({"a": a, "b": a + b, "c": c})
    frame.loc[away] = frame.assign(a=np.log(a), b=np.log(a + b), c=-np.exp(-c))
    return build(*prepared(frame.assign(site=np.where(away, "away", "home")), ["ab"], domain="site"), DagGnnSettings())


def distance_between_domains(trainer, rows):
    z, first = trainer.elbo(rows)[0].z.detach().numpy().T, rows.domain[0].numpy() == 1
    return proxy_a_distance(z[first], z[~first])


def test_a_fresh_probe_finds_the_domains_closer_after_training(bent_readings):
    before = distance_between_domains(*bent_readings)
    bent_readings[0].run(Monitor())
    assert distance_between_domains(*bent_readings) < 0.6 * before


def test_the_adversary_draws_the_domains_together_with_no_help_from_the_likelihood(bent_readings):
    trainer, rows = bent_readings
    before, adaptors = distance_between_domains(trainer, rows), trainer.model.encoder.adaptors
    adam = Adam([adaptors, *trainer.adversary.parameters()], 0.02, shares=[0.3, 1, 1, 1, 1])
    for step in range(200):
        batch = rows[step % 8 :: 8]
        adam.step(trainer.adversary(trainer.model(batch.x, batch.domain).z, batch.domain, 1.0))
    assert distance_between_domains(trainer, rows) < before - 0.15


def test_the_elbo_stays_just_under_the_exact_likelihood_of_a_linear_gaussian_model():
    arguments = from_the_truth(nodes=4, rows=600, edges_per_node=1, missing=0.15)
    trainer, rows = build(*arguments, DagGnnSettings(mechanism="linear"))
    model = trainer.model
    with torch.no_grad():  # at its start the model is linear, so z = Bx + b gives its normal distribution
        points = model(torch.eye(4, 5)).z.double().numpy()
    inverse = np.linalg.inv(points[:, :4] - points[:, 4:])
    mean, covariance = -inverse @ points[:, 4], inverse @ inverse.T
    exact = np.mean(
        [
            multivariate_normal(mean[seen], covariance[seen][:, seen]).logpdf(x[seen]) if seen.any() else 0
            for x, seen in zip(rows.x.numpy().T, rows.seen.numpy().T, strict=True)
        ]
    )
    repeated, adam, gaps = rows[torch.arange(20 * len(rows)) % len(rows)], Adam(trainer.masked.parameters(), 0.01), []
    for _ in range(4):
        gaps.append(exact - trainer.elbo(repeated)[1].item())
        for _ in range(50):
            adam.step(-trainer.elbo(rows)[1])
    assert min(gaps) > -0.01  # the ELBO is a Monte Carlo estimate
    assert gaps[-1] < 0.1 < gaps[0]


@pytest.mark.parametrize("form", ["confidence", "entropy"])
def test_cml_changes_the_gradient_of_the_masked_encoder_alone(form):
    arguments = from_the_truth(nodes=6, rows=300, modalities=3, categorical=0.3)

    def gradients(cml):
        trainer = build(*arguments, DagGnnSettings(cml=cml))[0]
        parameters = [trainer.masked.network.weights[-1], trainer.model.mechanisms.adjacency]
        return torch.autograd.grad(trainer.loss(Multipliers()), parameters)

    (masked, adjacency), (masked_without, adjacency_without) = gradients(form), gradients("off")
    assert (masked - masked_without).norm() > 0.05 * masked_without.norm()
    torch.testing.assert_close(adjacency, adjacency_without)


@pytest.fixture(scope="module")
def everything():
    recipe = {"nodes": 6, "rows": 300, "categorical": 0.3, "missing": 0.05, "domains": 2, "modalities": 2}
    simulation = cv.simulate(**recipe)
    intervened = {simulation.data.domain.iloc[-1]: "m0_x1"}
    edges = simulation.truth[["source", "target"]].to_numpy()
    return prepared(simulation.data, edges, intervened=intervened, **simulation.options)


@pytest.mark.parametrize("exact_channels", [0, 40], ids=["wide", "narrow"])
def test_a_training_step_reads_nothing_back_from_the_device(everything, exact_channels, monkeypatch):
    """A `meta` tensor has no values, so any look at one raises, as does mixing it with a tensor on the CPU."""
    generator = torch.Generator
    monkeypatch.setattr(mechanisms, "EXACT_DETERMINANT_CHANNELS", exact_channels)
    monkeypatch.setattr(train_module, "choose_device", lambda *_: torch.device("meta"))
    monkeypatch.setattr(train_module, "_begin_at", lambda *_: None)  # it runs once, in numpy
    with monkeypatch.context() as patch:
        patch.setattr(torch, "Generator", lambda device: generator())
        trainer = build(*everything, DagGnnSettings())[0]
    parameters = [p for module in (trainer.model, trainer.masked, trainer.adversary) for p in module.parameters()]
    loss = trainer.loss(Multipliers())
    Adam(parameters, 0.01).step(loss)
    assert all(tensor.is_meta for tensor in (loss, *parameters))


def test_training_ignores_torchs_default_device_dtype_and_seed(everything):
    def one_step():
        monitor = Monitor(progress=lambda *_: monitor.interrupt())
        return train(*everything, DagGnnSettings(), monitor)

    usual, state = one_step(), torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"):
            unusual = one_step()
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(torch.get_rng_state(), state)
    assert np.array_equal(unusual.filled, usual.filled)
    assert unusual.figures == pytest.approx(usual.figures)
