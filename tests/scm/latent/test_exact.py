"""`impute` where it has a closed form, against conditioning a joint normal, and against a grid."""

import numpy as np
import pytest
from scipy.stats import norm

from causalvae._data.columns.coding import Coding, Numbers
from causalvae._scm.mechanisms.mechanism import NumberMechanism, Reading, ReadingNoise
from causalvae._scm.mechanisms.sample import DOMAIN, Variable
from causalvae._scm.mechanisms.terms import Function, Term
from causalvae._scm.model import SCM

SLOPES = np.array([[0, 0, 0, 0], [0.8, 0, 0, 0], [-0.5, 0.6, 0, 0], [0, 0, 1.2, 0]])  # [child, parent]
NOISE, CONSTANT, AWAY = np.array([[1, 0.5, 0.7, 0.4], [0.1, -0.2, 0.3, 0], [1, 0, -0.5, 0.2]])


def linear(child):
    parents = tuple(np.flatnonzero(SLOPES[child]).tolist())
    weights = np.array([CONSTANT[child], *SLOPES[child, parents], AWAY[child]])
    mean = Function((Term("line", (*parents, DOMAIN)),), weights)
    return NumberMechanism(child, parents, mean, Function((), np.log(NOISE[[child]])), None, None)


def model_of(mechanisms, **parts):
    count = len(mechanisms)
    codecs = tuple(Numbers((at,), np.zeros(1), np.ones(1), np.ones((1, 1))) for at in range(count))
    return SCM(Coding(codecs, np.arange(count)), (*[Variable()] * count, Variable(2)), tuple(mechanisms), **parts)


def conditional(row, domain, blur=0.0):
    mixing, gap = np.linalg.inv(np.eye(4) - SLOPES), np.isnan(row)
    mean, covariance = mixing @ (CONSTANT + domain * AWAY), mixing * NOISE**2 @ mixing.T + np.diag([0, blur**2, 0, 0])
    slopes = covariance[gap][:, ~gap] @ np.linalg.inv(covariance[~gap][:, ~gap])
    left = covariance[gap][:, gap] - slopes @ covariance[~gap][:, gap]
    return mean[gap] + slopes @ (row - mean)[~gap], np.sqrt(left.diagonal())


@pytest.mark.parametrize("blur", [0.0, 0.6])
def test_every_pattern_of_gaps_is_filled_exactly(blur):
    rng = np.random.default_rng(0)
    model = model_of([*map(linear, range(4))], reading_noise=(ReadingNoise(1, blur, False, 0.3),) if blur else ())
    rows, domains = np.where(rng.random((100, 4)) < 0.5, np.nan, rng.normal(size=(100, 4))), rng.integers(2, size=100)
    for row, domain, filled, spread in zip(rows, domains, *model.impute(rows, domains), strict=True):
        gap = np.isnan(row)
        np.testing.assert_allclose([filled[gap], spread[gap]], conditional(row, domain, blur), atol=1e-5)


def test_a_domains_gap_is_filled_as_that_domain_reads_it():
    doubled = Reading(1, 2, read=np.array([-2.0, 2]), true=np.array([-1.0, 1]))
    row = np.array([0.5, -1, np.nan, 1])
    filled, spread = model_of([*map(linear, range(4))], readings=(doubled,)).impute(row[None], np.array([1]))
    np.testing.assert_allclose([filled[0, 2], spread[0, 2]], 2 * np.ravel(conditional(row, 1)), atol=1e-5)


def test_a_readings_log_slope_sums_over_the_seen_cells():
    bent = Reading(1, 0, read=np.array([0.0, 1, 2]), true=np.array([0.0, 2, 5]))
    assert bent.log_slope(np.array([0.5, 1.5, np.nan, 9])) == pytest.approx(np.log(2 * 3 * 2.5))


def test_a_curve_is_felt_through_other_gaps_and_not_through_seen_cells():
    bend = Function((Term("line", (3,)), Term("slow", (3,))), np.array([0, 0, -3.0, 0, 0, 0, 0]))
    model = model_of([*map(linear, range(4)), NumberMechanism(4, (3,), bend, Function((), np.log([0.5])), None, None)])
    shielded = np.array([np.nan, 0.3, 0.5, np.nan, 2])
    filled, spread = model.impute(shielded[None])
    mean, deviation = conditional(shielded[:4], 0)
    np.testing.assert_allclose([filled[0, 0], spread[0, 0]], [mean[0], deviation[0]], atol=1e-5)

    grid = np.linspace(-4, 4, 401)
    two, three = np.meshgrid(grid, grid, indexing="ij")
    curve = -3 * np.cos(np.pi * (0.5 + 0.5 * np.tanh(three / 2.5)))
    chance = norm.pdf(two, CONSTANT[2], NOISE[2]) * norm.pdf(three, 1.2 * two, NOISE[3]) * norm.pdf(2, curve, 0.5)
    filled = model.impute(np.tile([0, 0, np.nan, np.nan, 2], (100, 1)))[0]
    assert filled[:, 2].mean() == pytest.approx((two * chance).sum() / chance.sum(), abs=0.05)
