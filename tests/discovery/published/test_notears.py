import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import approx_fprime
from sklearn.linear_model import Lasso

import causalvae as cv
from causalvae._discovery.network.autoencoder import polynomial_h
from causalvae._discovery.published.notears import LOSSES, h_and_gradient, least_squares, optimise
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor


def arcs(result):
    return set(zip(result.edges.source, result.edges.target, strict=True))


@pytest.mark.parametrize("name", LOSSES)
def test_each_gradient_matches_finite_differences(name):
    rng = np.random.default_rng(0)
    loss, w = LOSSES[name](rng.integers(0, 2, (30, 3)).astype(float)), rng.normal(0, 0.3, 9)
    numeric = approx_fprime(w, lambda flat: loss(flat.reshape(3, 3))[0])
    assert loss(w.reshape(3, 3))[1].ravel() == pytest.approx(numeric, abs=1e-5)


def test_the_closed_form_h_matches_autograd():
    squared = torch.tensor(np.random.default_rng(0).random((5, 5)), requires_grad=True)
    expected = polynomial_h(squared)
    h, gradient = h_and_gradient(squared.detach().numpy())
    assert h == pytest.approx(expected.item())
    assert np.allclose(gradient, torch.autograd.grad(expected, squared)[0])


def test_given_the_order_it_is_the_lasso():
    x = cv.simulate(nodes=4, rows=300, units="standard").data.to_numpy()
    forward = np.triu(np.ones((4, 4), dtype=bool), 1)
    weights, training = optimise(least_squares(x), 0.1, Constraints(forward, ~forward & forward), Monitor())
    assert training.ending == "converged"
    for node in range(1, 4):
        assert weights[:node, node] == pytest.approx(Lasso(0.1, tol=1e-8).fit(x[:, :node], x[:, node]).coef_, abs=1e-3)


def test_it_finds_the_papers_kind_of_graph_and_warns_about_units():
    simulation = cv.simulate(nodes=8, rows=1000, edges_per_node=1, units="raw")
    result = cv.learn(simulation.data, method="notears")
    assert cv.evaluate(result, simulation.truth).shd == 0
    assert not any("scales differ" in note for note in result.notes)
    stretched = simulation.data.assign(x0=100 * simulation.data.x0).iloc[:, :3]
    assert any("scales differ" in note and "'x0'" in note for note in cv.learn(stretched, method="notears").notes)
    assert not any("scales differ" in note for note in cv.learn(stretched, method="notears", standardize=True).notes)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_binary_and_count_losses_find_the_linked_pair(loss):
    rng = np.random.default_rng(0)

    def draw(index):
        return rng.binomial(1, 1 / (1 + np.exp(-4 * index))) if loss == "logistic" else rng.poisson(np.exp(0.6 * index))

    a, b = draw(np.zeros((2, 1500)))
    result = cv.learn(pd.DataFrame({"a": a, "b": b, "c": draw(a)}), method="notears", loss=loss)
    assert arcs(result) == {("a", "c")}


@pytest.mark.parametrize(("loss", "words"), [("logistic", "0 and 1"), ("poisson", "counts")])
def test_a_loss_refuses_values_outside_its_range(loss, words):
    with pytest.raises(cv.InputError, match=f"{words}, and column 'x0'"):
        cv.learn(cv.simulate(nodes=3, rows=50).data, method="notears", loss=loss)


def test_counts_that_overflow_stop_the_run_and_do_not_pass_for_an_empty_graph():
    counts = np.random.default_rng(0).poisson(5000, (100, 3))
    with pytest.raises(cv.InputError, match=r"NaN.*logs of the counts"):
        cv.learn(counts, method="notears", loss="poisson")
