"""One graph across domains, and what shifted."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import causalvae as cv
from causalvae._scm.mechanisms.adaptors import shift_prices
from causalvae._scm.mechanisms.shifts import Local

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ROWS = 1200
AWAY = np.arange(ROWS) % 2 == 1


def learn(options=None, **columns):
    data = pd.DataFrame(columns).assign(site=np.where(AWAY, "away", "home"))
    return cv.learn(data, domain="site", reference="home", **options or {})


@pytest.fixture
def noise(rng):
    return rng.normal(size=(4, ROWS))


@pytest.mark.parametrize("mechanism", ["auto", "linear"])
@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_shift_in_the_causes_spread_orients_a_gaussian_pair(noise, arrows, names, mechanism):
    cause = noise[0] * (1 + AWAY)
    result = learn({"mechanism": mechanism}, **{names[0]: cause, names[1]: cause + noise[1]})
    assert arrows(result) == {"->".join(names)}
    assert result.shifts[["domain", "node", "kind"]].to_numpy().tolist() == [["away", names[0], "noise"]]


def test_a_shift_that_makes_the_pooled_columns_look_heavy_tailed_flips_no_arrow(arrows):
    a, b = np.random.default_rng(2).normal(size=(2, ROWS))
    a *= 1 + AWAY
    assert arrows(learn(a=a, b=a + b)) in ({"a->b"}, {"a--b"})


def test_without_a_shift_nothing_is_flagged_or_oriented(noise, arrows):
    a, b, c, d = noise.cumsum(axis=0)
    result = learn(a=a, b=b, c=c, d=d)
    assert arrows(result) == {"a--b", "b--c", "c--d"}
    assert result.shifts.empty


def test_of_a_hundred_domains_only_the_one_that_shifted_is_flagged():
    site = np.arange(5000) % 100
    noise = np.random.default_rng(0).normal(size=(12, 5000))
    noise[3] += 2 * (site == 7)
    data = pd.DataFrame(noise.cumsum(axis=0).T).add_prefix("x").assign(site=[f"s{number}" for number in site])
    chain = [f"x{node}->x{node + 1}" for node in range(11)]  # 50 rows are too few for one shift to orient it
    shifts = cv.learn(data, domain="site", reference="s0", mechanism="linear", require=chain).shifts
    assert shifts[["domain", "node"]].to_numpy().tolist() == [["s7", "x3"]]


def test_chance_pays_the_price_of_a_shift_as_seldom_as_intended(rng):
    reference, other = rng.normal(size=(60, 200_000)), rng.normal(size=(10, 200_000))
    t = stats.ttest_ind(reference, other, equal_var=False).statistic
    price = shift_prices(np.array([60, 10, 10, 10, 10]), nodes=2)[1]
    assert np.mean(t**2 > price) * 4 * 2 * 5 == pytest.approx(0.1, rel=0.3)


def test_regressions_in_all_domains_at_once_equal_those_in_each(rng):
    values, domain = rng.normal(size=(3, 200)), np.repeat([0, 1, 2, 4], [90, 70, 5, 35])
    values[0, 100], values[2, domain == 4] = np.nan, 0.1
    local = Local.fit(2, [0, 1], np.ones(2), values, domain, 5)
    assert local.compared.tolist() == [False, True, False, False, False]
    for own in (0, 1):
        *inputs, target = values[:, (domain == own) & ~np.isnan(values[0])]
        design = np.column_stack([*inputs, np.ones(len(target))])
        weights, (squares,), *_ = np.linalg.lstsq(design, target)
        covariance = squares / (len(target) - 3) * np.linalg.inv(design.T @ design)
        np.testing.assert_allclose(local.slopes[own], weights[:2], rtol=1e-6)
        np.testing.assert_allclose(local.covariance[own], covariance[:2, :2], rtol=1e-6)


def test_shifts_that_link_the_pooled_columns_add_no_edge(noise):
    a, b, c, _ = noise + 2 * AWAY
    result = learn(a=a, b=b, c=c)
    assert result.edges.empty
    np.testing.assert_allclose(result.shifts["size"], [2, 2, 2], atol=0.3)
    assert result.figures["a_distance_after"] < 0.4 < 1.5 < result.figures["a_distance_before"]


@pytest.mark.parametrize("kind", ["reading", "noise", "slope"])
def test_each_kind_of_shift_is_told_apart(noise, arrows, kind):
    a, b, c, d = noise
    shifted = AWAY * 1.0
    c = (1 + (kind == "slope") * shifted) * a - b + c + (kind == "noise") * 1.5 * shifted
    result = learn(a=a, b=b, c=c + (kind == "reading") * (0.8 * c + 1) * shifted, d=d + 0.7 * c)
    assert arrows(result) == {"a->c", "b->c", "c->d"}
    assert result.shifts[["node", "kind", "ambiguous"]].to_numpy().tolist() == [["c", kind, False]]


@pytest.mark.parametrize("held", [False, True], ids=["randomised", "held at one value"])
def test_an_experiment_orients_the_edges_around_it(noise, arrows, held):
    a, b, c, dose = noise
    b = np.where(AWAY, 2 if held else 1.4 * dose, a + b)
    result = learn({"intervened": {"away": "b"}}, a=a, b=b, c=b + c)
    assert arrows(result) == {"a->b", "b->c"}
    assert result.edges.set_index("target").strength["b"] == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("lacking", [AWAY, ~AWAY], ids=["another domain", "the reference"])
def test_a_mediator_that_one_domain_lacks_keeps_its_place(noise, links, lacking):
    a, b, c, _ = noise.cumsum(axis=0)
    result = learn(a=a, b=np.where(lacking, np.nan, b), c=c)
    assert links(result.edges) == {"ab", "bc"}
    assert result.shifts.empty


def test_a_column_stuck_in_one_domain_keeps_a_sane_weight(noise):
    a, b, c, _ = noise.cumsum(axis=0)
    edges = learn(a=a, b=np.where(AWAY, 300, b), c=c).edges
    assert len(edges) >= 2
    assert edges.weight.abs().max() < 1.5


def test_weights_and_effects_describe_the_reference_where_a_curve_turns_elsewhere(noise):
    cause = np.where(AWAY, 3 + noise[0], -1.5 + 0.5 * noise[0])
    result = learn({"require": "a->b"}, a=cause, b=cause**2 + 0.3 * noise[1])
    assert result.edges.weight[0] == pytest.approx(np.corrcoef(cause[~AWAY], cause[~AWAY] ** 2)[0, 1], abs=0.1)
    assert result.effect("a", "b").total == pytest.approx(-3, rel=0.1)
    assert "3 is outside the range of a" in str(result.effect("a", "b", from_=-1, to=3))
