"""The designs' estimators on arrays, against other packages, brute force and closed forms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize

from causalvae._queries.effects.designs import forecast as forecasting
from causalvae._queries.effects.designs.donor_weights import simplex_weights, synthetic_control
from causalvae._queries.effects.designs.imputation import Panel, event_study
from causalvae._queries.effects.designs.local_lines import Sides
from causalvae._queries.effects.designs.rollout import Grouping, find_rollout, products
from causalvae._queries.effects.designs.threshold import find_threshold, given_threshold


def test_imputation_is_a_regression_on_the_untreated_rows():
    rng = np.random.default_rng(0)
    unit, period = np.divmod(np.sort(rng.choice(240, 200, replace=False)), 8)
    start, (outcome, covariate), weights = (
        np.array([3, 5, np.inf])[unit % 3],
        rng.normal(size=(2, 200)),
        rng.uniform(1, 2, 200),
    )
    panel = Panel(unit, period, start, outcome, weights)
    design, treated = (
        np.column_stack([pd.get_dummies(unit), pd.get_dummies(period, drop_first=True), covariate]),
        panel.treated,
    )
    gaps = outcome - sm.WLS(outcome[~treated], design[~treated], weights[~treated]).fit().predict(design)
    found = event_study(panel, covariate[:, None], unit)
    assert found.total.value == pytest.approx(np.average(gaps[treated], weights=weights[treated]))
    second = period - start == 1
    assert found.by_time[1].value == pytest.approx(np.average(gaps[second], weights=weights[second]))
    with_lead = np.column_stack([design, period - start == -1])
    lead = sm.WLS(outcome[~treated], with_lead[~treated], weights[~treated]).fit().params[-1]
    assert found.by_time[-1].value == pytest.approx(lead)


def test_two_groups_in_two_periods_give_the_interaction_and_its_robust_error():
    rng = np.random.default_rng(0)
    group, period = rng.integers(2, size=(2, 200))
    outcome = rng.normal(group * period, 1 + group)
    panel = Panel(group, period, np.where(group, 1, np.inf), outcome, np.ones(200))
    theirs = sm.OLS(outcome, sm.add_constant(np.column_stack([group, period, group * period]))).fit(cov_type="HC2")
    assert event_study(panel, np.empty((200, 0)), np.arange(200)).total[:2] == pytest.approx(
        (theirs.params[3], theirs.bse[3])
    )


def test_the_weights_are_those_of_a_general_optimiser():
    rng = np.random.default_rng(0)
    paths, target = rng.normal(size=(12, 6)), rng.normal(size=12) + 5
    theirs = minimize(
        lambda w: 12 * np.var(paths @ w - target) + 0.25 * w @ w,
        np.full(6, 1 / 6),
        bounds=[(0, 1)] * 6,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(simplex_weights(paths, target, 0.5), theirs.x, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_synthetic_control_follows_a_trend_that_the_mean_of_the_donors_lacks(seed):
    rng = np.random.default_rng(seed)
    slopes = np.append(0.7, np.linspace(-1, 1, 30))
    paths = slopes[:, None] * np.arange(25) + rng.normal(0, 0.2, (31, 25))
    paths[0] += 100 + 3 * (np.arange(25) >= 20)  # above every donor
    assert synthetic_control(paths[:1], paths[1:], np.array([20])).match.effect == pytest.approx(3, abs=0.4)


def test_the_filter_gives_the_conditional_normal_distribution():
    steps, start = np.array([0, 1, 2, 5, 6, 8, 9, 12]), 5
    values = np.random.default_rng(0).normal(size=8)
    filtered = forecasting._Filtered(values[:, None], steps, start)
    for at, (memory, share) in enumerate(forecasting._NOISES):
        covariance = share / (1 - memory**2) * memory ** np.abs(steps - steps[:, None]) + (1 - share) * np.eye(8)
        slopes = np.linalg.solve(covariance[:start, :start], covariance[:start, start:])
        left = covariance[start:, start:] - covariance[start:, :start] @ slopes
        np.testing.assert_allclose(
            filtered.surprises[at, start:, 0], values[start:] - values[:start] @ slopes, atol=1e-7
        )
        assert filtered.noise_of_mean()[at] == pytest.approx(left.mean(), rel=1e-5)


def curved_jump():
    rng = np.random.default_rng(0)
    distance = 2 * rng.beta(2, 4, 1000) - 1
    return distance, np.sin(4 * distance) + 0.5 * (distance >= 0) * (1 + distance) + rng.normal(0, 0.2, 1000)


def test_the_jump_is_that_of_rdrobust():
    distance, outcome = curved_jump()
    sides = Sides(distance, distance >= 0, np.ones(1000), np.arange(1000))
    jump = sides.jump(outcome)
    found = (
        jump.on_outcome @ outcome,
        np.linalg.norm(sides.influence(jump, outcome)),
        jump.bandwidth,
        jump.bias_bandwidth,
    )
    # The robust estimate, its error and both bandwidths, from rdrobust 2.1.1 with vce="hc3".
    assert found == pytest.approx((0.395779, 0.067629, 0.156388, 0.293662), rel=1e-4)


@pytest.mark.parametrize("digits", [1, 2, 9])
def test_bunching_is_found_and_rounding_is_not_taken_for_it(digits):
    def p(seed, moved):
        rng = np.random.default_rng(seed)
        distance = rng.normal(0.5, 2, 6000)
        distance = np.where((distance > -0.6) & (rng.random(6000) < moved), np.abs(distance), distance).round(digits)
        return Sides(distance, distance >= 0, np.ones(6000), np.arange(6000)).bunching(2.0)[1]

    assert sum(p(seed, 0) < 0.05 for seed in range(20)) <= 3
    assert max(p(seed, 0.4) for seed in range(5)) < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_a_threshold_is_told_from_a_steep_slope_and_from_groups_set_apart(seed):
    rng = np.random.default_rng(seed)
    mark, coin = rng.normal(60, 12, 1000), rng.integers(2, size=1000).astype(float)
    assert find_threshold(1.0 * (mark < 65), mark).cutoff == 65
    assert find_threshold(1.0 * (mark.round() > 60), mark.round()).cutoff == 60
    assert find_threshold(1.0 * ((mark > 65) ^ (np.arange(1000) < 8)), mark).cutoff == pytest.approx(65, abs=0.1)
    assert find_threshold(1.0 * (mark + rng.logistic(0, 2, 1000) > 65), mark) is None
    for apart in (4, 5, 6, 10):
        assert find_threshold(coin, mark + 12 * apart * coin) is None
    assert find_threshold(coin, coin * mark) is None


def test_rows_on_the_cutoff_join_the_side_that_they_are_like():
    mark = np.repeat(np.arange(20.0), 30)
    assert (given_threshold(1.0 * (mark <= 10), mark, 10).above == (mark > 10)).all()
    assert (given_threshold(1.0 * (mark < 10), mark, 10).above == (mark >= 10)).all()


@pytest.mark.parametrize(("level", "rank"), [(0.8, 16), (0.9, 18)])
def test_each_unit_in_turn_is_covered_as_often_as_the_level_says(level, rank):
    paths = np.random.default_rng(0).standard_t(3, (20, 12)).cumsum(axis=1)
    found = [synthetic_control(paths[[at]], np.delete(paths, at, axis=0), np.array([8])) for at in range(20)]
    assert rank - 1 <= sum(np.prod(own.interval(level)) <= 0 for own in found) <= rank + 1


def test_no_start_is_found_in_an_ordinary_table():
    rng = np.random.default_rng(0)
    year, site, smokes, drinks = (rng.integers(count, size=300) for count in (10, 200, 2, 2))
    columns = [Grouping.of(name, pd.Series(own)) for name, own in (("site", site), ("a", smokes), ("b", drinks))]
    years = Grouping.of("year", pd.Series(year))
    for cause in (smokes | drinks, smokes ^ drinks, smokes * (rng.random(300) < 0.5), rng.random(300) < 0.01 * year):
        assert find_rollout(1.0 * cause, years, columns, None) is None
        assert not list(products(1.0 * cause, columns))
    assert next(products(1.0 * smokes * drinks, columns)).treated.sum() == (smokes * drinks).sum()
