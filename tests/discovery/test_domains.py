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


def chain_at_two_sites(seed, shift=0.0):
    noise = np.random.default_rng(seed).normal(size=(3, ROWS))
    noise[0] += shift * AWAY
    return pd.DataFrame(dict(zip("abc", noise.cumsum(axis=0), strict=True))).assign(site=np.where(AWAY, "away", "home"))


def fit_chain(data):
    return cv.fit(data, graph=[("a", "b"), ("b", "c")], domain="site", reference="home")


@pytest.mark.parametrize("seed", range(3))
def test_a_column_that_the_reference_lacks_is_not_taken_for_the_cause_of_what_shifted(arrows, seed):
    data = chain_at_two_sites(seed, shift=1.5)
    data["d"] = data.a + np.random.default_rng(seed + 10).normal(size=ROWS)
    data.loc[~AWAY, "b"] = np.nan
    result = cv.learn(data, domain="site", reference="home", mechanism="linear")
    assert "b->a" not in arrows(result)
    assert any("No shift can be seen in 'b'" in note for note in result.notes)


@pytest.mark.parametrize("seed", range(3))
def test_other_units_are_one_shift_however_large_the_factor(seed):
    data = chain_at_two_sites(seed)
    data.loc[AWAY, "b"] *= 1000
    result = fit_chain(data)
    assert result.shifts[["node", "kind"]].to_numpy().tolist() == [["b", "reading"]]
    effect = result.effect("b", "c")
    assert effect.total == pytest.approx(1, abs=0.15)
    assert not any("extrapolation" in note for note in effect.notes)


def test_a_skewed_column_that_follows_a_shifted_cause_is_seldom_itself_flagged():
    tables = (chain_at_two_sites(seed, shift=0.8) for seed in range(6))
    flagged = [fit_chain(data.assign(b=np.exp(data.b / 2))).shifts.node.tolist() for data in tables]
    assert flagged.count(["a"]) >= 4


@pytest.mark.parametrize("seed", range(3))
def test_a_column_that_a_domain_never_showed_is_filled_as_in_the_others(seed):
    data = chain_at_two_sites(seed, shift=3)
    gappy = data.assign(b=data.b.where(~AWAY))
    with pytest.warns(UserWarning, match="'b' in 'away'"):
        filled, spread = fit_chain(gappy).impute(gappy, uncertainty=True)
    errors = (filled.b - data.b)[AWAY]
    assert abs(errors.mean()) < 0.3
    assert (errors.abs() < 1.645 * spread.b[AWAY]).mean() == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("seed", range(2))
def test_an_outcome_in_other_units_is_left_out_of_an_effect_and_opposite_effects_are_named(seed):
    data = chain_at_two_sites(seed)
    fahrenheit = fit_chain(data.assign(c=np.where(AWAY, 1.8 * data.c + 32, data.c))).effect("b", "c")
    assert fahrenheit.total == pytest.approx(1, abs=0.15)
    for sign, differs in ((1, False), (-1, True)):
        notes = fit_chain(data.assign(c=np.where(AWAY, sign, 1) * data.c)).effect("b", "c").notes
        assert any("differs between domains" in note for note in notes) == differs


@pytest.mark.parametrize("seed", range(2))
def test_a_cause_that_was_set_for_whole_files_is_compared_between_them(seed):
    rng = np.random.default_rng(seed)
    sites = {
        f"s{dose}": pd.DataFrame({"dose": dose + 0.5, "y": 2 * dose + rng.normal(0, 0.5) + rng.normal(size=60)})
        for dose in range(12)
    }
    effect = cv.fit(sites, graph=[("dose", "y")]).effect("dose", "y")
    assert effect.total == pytest.approx(2, abs=0.15)
    assert any("counts those 12 groups" in note for note in effect.notes)
    assert not any("straight line" in note for note in effect.notes)


def chain_at_three_sites(seed):
    """a → b → c → d, of which a lies higher at each further site."""
    site, cells = np.arange(ROWS) % 3, np.random.default_rng(seed).normal(size=(4, ROWS))
    cells[0] += site
    for at in range(1, 4):
        cells[at] += 0.8 * cells[at - 1]
    return pd.DataFrame(cells.T, columns=list("abcd")).assign(site=site)


@pytest.mark.parametrize("seed", range(4))
def test_a_column_that_only_one_site_shows_is_no_hidden_cause(seed, links):
    data = chain_at_three_sites(seed)
    result = cv.learn(data.assign(b=data.b.where(data.site == 2)), domain="site", mechanism="linear")
    assert result.hidden.empty and links(result.edges) == {"ab", "bc", "cd"}


@pytest.mark.parametrize("seed", range(2))
def test_edges_around_a_pair_that_no_site_shows_together_are_doubtful(seed, links):
    data = chain_at_three_sites(seed)
    data = data.assign(b=data.b.where(data.site > 0), c=data.c.where(data.site == 0))
    edges = cv.learn(data, domain="site", mechanism="linear").edges
    assert links(edges) - {"ab", "cd"} and links(edges.query("p_link > 0.5")) <= {"ab", "cd"}
