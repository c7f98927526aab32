"""Acyclicity measures, Adam and the augmented Lagrangian, against closed forms and other libraries."""

import math

import numpy as np
import pytest
import torch
from scipy.linalg import expm

from causalvae._discovery.lagrangian import Schedule, augmented_lagrangian
from causalvae._discovery.network.autoencoder import exponential_h, polynomial_h
from causalvae._errors import InputError
from causalvae._monitor import Monitor
from causalvae._torch import WORK_WORTH_A_GPU, Adam, choose_device


def cycle(nodes):
    return torch.eye(nodes, dtype=torch.float64).roll(1, 1)


@pytest.mark.parametrize("h", [polynomial_h, exponential_h])
def test_h_is_zero_on_a_dag_and_positive_on_a_cycle(h):
    rng = np.random.default_rng(0)
    order = rng.permutation(7)
    assert h(torch.tensor(np.triu(5 * rng.random((7, 7)), 1)[np.ix_(order, order)])) == 0
    assert all(h(cycle(nodes)) > 0 for nodes in range(1, 7))


def test_h_of_a_cycle_in_closed_form():
    pair = torch.tensor([[0, 0.9], [0.4, 0]], dtype=torch.float64)
    assert polynomial_h(pair) == pytest.approx(2 * 0.36 / 4)
    assert exponential_h(pair) == pytest.approx(2 * math.cosh(0.6) - 2)
    assert polynomial_h(cycle(4), alpha=0.5) == pytest.approx(4 * 0.5**4)
    assert polynomial_h(cycle(4), power=3) == 0


def test_the_gradients_of_h_in_closed_form():
    weights = np.random.default_rng(0).normal(0, 0.6, (6, 6))
    base = np.eye(6) + weights**2 / 6
    for h, value, slope in [
        (polynomial_h, np.linalg.matrix_power(base, 6), np.linalg.matrix_power(base, 5)),
        (exponential_h, expm(weights**2), expm(weights**2)),
    ]:
        tensor = torch.tensor(weights, requires_grad=True)
        measured = h(tensor * tensor)
        assert measured.item() == pytest.approx(np.trace(value) - 6, rel=1e-6)
        np.testing.assert_allclose(torch.autograd.grad(measured, tensor)[0], 2 * slope.T * weights, rtol=1e-5)


def test_adam_takes_the_steps_of_torchs_own():
    def start():
        rng = np.random.default_rng(0)
        return [torch.tensor(rng.normal(size=shape), requires_grad=True) for shape in [(3, 2), (2,), (1,)]]

    def loss(matrix, vector, unused):
        return ((matrix @ vector).sin() - 0.5).square().sum()

    ours, theirs = start(), start()
    adam = Adam(ours, 0.05, (0.8, 0.99), shares=[1, 0.1, 1])
    reference = torch.optim.Adam([{"params": theirs[::2]}, {"params": theirs[1:2], "lr": 0.005}], 0.05, (0.8, 0.99))
    for _ in range(30):
        adam.step(loss(*ours))
        reference.zero_grad()
        loss(*theirs).backward()
        reference.step()
    torch.testing.assert_close(ours, theirs)
    assert loss(*ours) < loss(*start()) / 2


def constrained(monitor=None, **schedule):
    """Minimise ½(x − 3)² under h = x − 1 = 0, whose multiplier is 2. Each solve is exact."""
    solved, accepted = [], []

    def solve(now):
        solved.append((3 - now.lam + now.c) / (1 + now.c))
        return {"h": solved[-1] - 1}

    monitor = monitor or Monitor()
    return augmented_lagrangian(solve, Schedule(**schedule), monitor, lambda: accepted.append(solved[-1])), accepted


@pytest.mark.parametrize(
    ("rule", "first_solves"),
    [
        ("dag-gnn", [(0, 1), (1, 1), (1.5, 10), (1.5 + 5 / 11, 10)]),
        ("notears", [(0, 1), (1, 1), (1, 10), (1 + 10 / 11, 10)]),
    ],
)
def test_the_lagrangian_reaches_the_known_solution_by_its_rule(rule, first_solves):
    training, accepted = constrained(rule=rule)
    assert training.ending == "converged"
    assert accepted[-1] == pytest.approx(1, abs=1e-8)
    assert training.history[-1]["lambda"] == pytest.approx(2, abs=1e-6)
    np.testing.assert_allclose([(row["lambda"], row["c"]) for row in training.history[:4]], first_solves)
    assert len(training.history) - len(accepted) == (rule == "notears")


@pytest.mark.parametrize("rule", ["dag-gnn", "notears"])
def test_the_lagrangian_says_why_it_ended_early(rule):
    stopped = Monitor()
    stopped.interrupt()
    endings = [constrained(rule=rule, most_solves=3), constrained(rule=rule, largest_c=5), constrained(stopped)]
    assert [(training.ending, len(training.history)) for training, _ in endings] == [
        ("not converged", 3),
        ("not converged", 2),
        ("stopped", 1),
    ]


def test_a_gpu_is_refused_when_absent_and_chosen_only_for_large_work(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="--device cpu"):
        choose_device("cuda", 1)
    assert choose_device("auto", WORK_WORTH_A_GPU).type == "cpu"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert [choose_device("auto", work).type for work in (1, WORK_WORTH_A_GPU)] == ["cpu", "cuda"]
