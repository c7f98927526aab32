"""Hidden causes and noisy readings, from table to result."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import causalvae as cv
from causalvae._discovery.latent.factors import _sparsest_rotation
from causalvae._discovery.network.unfolding import Surface
from causalvae._graph.equivalence import visible_edges


def effects_of(result):
    return sorted("".join(sorted(own)) for _, own in result.hidden.groupby("hidden").column)


@pytest.fixture(scope="module")
def batch():
    """A batch moves eight columns, among which a → b → c."""
    rng = np.random.default_rng(0)
    cause = rng.normal(size=1500)
    values = cause[:, None] * rng.uniform(0.6, 1.2, 8) + rng.normal(size=(1500, 8))
    values[:, 1] -= 0.6 * values[:, 0]
    values[:, 2] -= 0.7 * values[:, 1]
    table = pd.DataFrame(values, columns=list("abcdefgh"))
    return table, cause, cv.learn(table)


def test_a_wide_cause_leaves_only_the_true_edges(batch, links):
    table, _, result = batch
    assert links(result.edges) == {"ab", "bc"} and effects_of(result) == ["abcdefgh"]
    assert result.nodes == list(table) == list(result.sample(5)) == list(result.adjacency)
    plain = cv.learn(table, hidden="off")
    assert len(plain.edges) > 10 and plain.hidden.empty


def test_scores_follow_the_cause_also_with_gaps_and_after_saving(batch, tmp_path):
    table, cause, result = batch
    result.save(tmp_path / "r.json")
    scores = cv.load(tmp_path / "r.json").hidden_scores(table.assign(d=np.nan)[:300])
    assert list(scores) == ["hidden_1"] and np.corrcoef(scores.hidden_1, cause[:300])[0, 1] > 0.88


def test_a_name_never_clashes_and_the_number_can_be_fixed(batch):
    table = batch[0].rename(columns={"h": "hidden_1"})
    assert set(cv.learn(table, hidden=2, mechanism="linear").hidden.hidden) == {"hidden__1", "hidden__2"}
    with pytest.raises(cv.InputError, match="auto, off or a whole number"):
        cv.learn(table, hidden="some")


def test_gaps_domains_a_category_and_knowledge_beside_a_wide_cause(batch, rng, links):
    table, cause, _ = batch
    table = table.mask(rng.random(table.shape) < 0.03).assign(
        k=cause + rng.normal(size=1500) > 0, t=rng.normal(size=1500)
    )
    table = table.assign(site=np.arange(1500) % 2, d=table.d + table.t, e=table.e + np.arange(1500) % 2)
    result = cv.learn(table, domain="site", forbid="*->t", mechanism="linear")
    assert links(result.edges) == {"ab", "bc", "dt"} and effects_of(result) == ["abcdefghk"]
    assert list(result.shifts.node) == ["e"]


def test_a_cause_of_two_columns_that_have_causes_of_their_own(rng, links):
    a, b, c, d, hidden, *noise = rng.normal(size=(7, 3000))
    table = pd.DataFrame(
        {"a": a, "b": b, "c": c, "d": d, "x": a + b + hidden + noise[0], "y": c + d + hidden + noise[1]}
    )
    result = cv.learn(table)
    assert links(result.edges) == {"ax", "bx", "cy", "dy"} and effects_of(result) == ["xy"]
    low, high = result.effect("x", "y").total_interval
    assert low <= 0 <= high


@pytest.mark.parametrize("seed", range(4))
def test_one_cause_of_its_own_at_each_end_is_enough_in_a_small_table(rng, links):
    p, q, hidden, *noise = rng.uniform(-1, 1, (5, 3000))
    result = cv.learn(pd.DataFrame({"p": p, "x": p + hidden + noise[0], "y": q + hidden + noise[1], "q": q}))
    assert links(result.edges) == {"px", "qy"} and effects_of(result) == ["xy"]


def test_narrow_causes_are_found_where_they_make_the_graph_dense():
    """Two causes of four columns each, in a chain of twelve."""
    found = 0
    for rng in map(np.random.default_rng, range(4)):
        values = rng.normal(size=(2000, 12))
        for effects in ([0, 3, 6, 9], [1, 4, 7, 11]):
            values[:, effects] += rng.normal(size=(2000, 1)) * rng.uniform(0.7, 1.2, 4)
        for node in range(1, 12):
            values[:, node] += rng.uniform(0.4, 0.7) * values[:, node - 1]
        result = cv.learn(pd.DataFrame(values, columns=list("abcdefghijkl")), mechanism="linear")
        found += effects_of(result) == ["adgj", "behl"] and len(result.edges) == 11
    assert found >= 3


def test_a_hidden_cause_that_only_ties_with_edges_leaves_them_be():
    """One factor of these five columns fits nearly as well as their five edges."""
    kept = 0
    for rng in map(np.random.default_rng, range(5)):
        treated, noise = rng.random(300) < 0.5, rng.normal(size=(4, 300))
        mood = 0.8 * treated + noise[0]
        harm = mood + noise[1]
        table = pd.DataFrame({"treated": treated, "mood": mood, "harm": harm, "worry": mood + noise[2]})
        result = cv.learn(table.assign(vote=0.5 * (mood + harm) + noise[3]))
        kept += result.hidden.empty and len(result.edges) >= 4
    assert kept == 5


def test_no_hidden_cause_acts_on_a_randomised_column(batch):
    """Even if it moves with the batch, as h does."""
    effects = set(cv.learn(batch[0], randomised="h", mechanism="linear").hidden.column)
    assert len(effects) >= 6 and "h" not in effects


def test_skewed_noise_refutes_a_hidden_mediator_that_the_covariance_allows(rng, links):
    causes, noise = rng.normal(size=(2000, 6)), rng.exponential(size=(2, 2000)) ** 2
    x = causes.sum(axis=1) + noise[0] / 2
    table = pd.DataFrame(causes, columns=list("abcdef")).assign(x=x, y=causes.sum(axis=1) + x + noise[1])
    result = cv.learn(table, mechanism="linear")
    assert result.hidden.empty and links(result.edges) == {"xy", *(c + e for c in "abcdef" for e in "xy")}


def with_a_pair(rng, pair):
    """A hidden cause of x and y that the covariances show, and a pair p, q on which they are silent."""
    a, b, c, d, hidden, *noise = rng.exponential(size=(10, 2000))
    x, y = a + b + hidden + noise[0], c + d + hidden + noise[1]
    p, q = pair(*noise[2:])
    z = x + y + p + 2 * q + 2 * rng.exponential(size=2000)
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "x": x, "y": y, "p": p, "q": q, "z": z})


def test_skewed_noise_tells_a_hidden_cause_of_two_columns_from_an_edge(rng, links):
    known = {"ax", "bx", "cy", "dy", "xz", "yz", "pz", "qz"}
    result = cv.learn(with_a_pair(rng, lambda cause, one, other: (cause + one, cause + other)))
    assert links(result.edges) == known and effects_of(result) == ["pq", "xy"]
    result = cv.learn(with_a_pair(rng, lambda cause, one, other: (cause, cause + other)))
    assert links(result.edges) == known | {"pq"} and effects_of(result) == ["xy"]


def test_a_curve_among_lines_is_not_told_as_a_hidden_cause(rng, links):
    a, b, *noise = rng.exponential(size=(6, 2000))
    c, d = a + b + noise[0], 3 * np.tanh(a) + noise[1]
    result = cv.learn(pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "e": c + noise[2], "f": d + noise[3]}))
    assert result.hidden.empty and links(result.edges) == {"ac", "bc", "ad", "ce", "df"}


def test_a_noisy_mediator_leaves_no_shortcut(rng, links):
    a, b, own, blur, *noise = rng.normal(size=(6, 3000))
    true = a + b + own
    table = pd.DataFrame({"a": a, "b": b, "m": true + 0.8 * blur, "y": true + noise[0], "z": true + noise[1]})
    table["y"] += (w := rng.normal(size=3000))
    result = cv.learn(table.assign(w=w))
    assert links(result.edges) == {"am", "bm", "my", "mz", "wy"} and result.hidden.empty
    assert result.columns.set_index("name").reading_noise["m"] == pytest.approx(0.64 / 3.64, abs=0.03)


def test_noise_in_every_reading_is_seldom_told_as_a_hidden_cause(monkeypatch):
    monkeypatch.setattr("causalvae._discovery.latent.hidden._EXPLORING_WORK", 0.5e6)
    monkeypatch.setattr("causalvae._discovery.latent.hidden._READINGS_WORK", 1e6)
    errors, with_hidden = np.zeros(2), 0
    for simulation in (cv.simulate(nodes=14, rows=2000, reading_noise=0.2, seed=seed) for seed in range(4)):
        found, plain = (cv.learn(simulation.data, mechanism="linear", hidden=how) for how in ("auto", "off"))
        errors += [cv.evaluate(result, simulation.truth).shd for result in (found, plain)]
        with_hidden += not found.hidden.empty
    assert with_hidden <= 1 and 2 * errors[0] < errors[1]


def test_precise_sensors_of_hidden_sources_do_not_cause_each_other(rng):
    readings = rng.uniform(-1.7, 1.7, (2000, 2)) @ rng.uniform(0.2, 1, (2, 8))
    table = pd.DataFrame(readings + rng.uniform(0.05, 0.3, 8) * rng.normal(size=(2000, 8)), columns=list("abcdefgh"))
    result = cv.learn(table)
    assert result.edges.empty and result.hidden.hidden.nunique() == 2


def test_blended_factors_are_turned_back_to_their_own_columns(rng):
    own = rng.uniform(0.5, 1, (12, 3)) * (rng.random((12, 3)) < 0.6)
    blended = own @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    turned = blended @ _sparsest_rotation(blended, 0.01)
    assert (np.abs(turned) < 0.05).sum() == (own == 0).sum() > (np.abs(blended) < 0.05).sum()


def test_traits_stand_behind_their_ratings():
    simulation = cv.simulate(nodes=17, rows=1000, traits=3, edges_per_node=1, seed=1)
    strongest = (
        cv.learn(simulation.data, mechanism="linear").hidden.sort_values("strength").groupby("column").hidden.last()
    )
    ratings = simulation.hidden[simulation.hidden.column.map(simulation.data.nunique()) <= 5]
    assert pd.crosstab(ratings.hidden.to_numpy(), strongest[ratings.column].to_numpy()).max().tolist() == [5, 5, 5]


def test_the_encoder_follows_a_cause_that_acts_through_curves(rng, links, tmp_path):
    cause, noise = rng.normal(size=1500), 0.4 * rng.normal(size=(1500, 10))
    values = np.sin(np.outer(cause, rng.uniform(0.6, 1.6, 10)) + rng.uniform(0, 6, 10)) + noise
    values[:, 1] += np.tanh(2 * values[:, 0])
    table = pd.DataFrame(values, columns=list("abcdefghij"))
    result = cv.learn(table)
    assert result.training.history and effects_of(result) == ["abcdefghij"] and len(links(result.edges) ^ {"ab"}) <= 1
    result.save(tmp_path / "r.json")
    scores = cv.load(tmp_path / "r.json").hidden_scores(table[:200]).hidden_1
    assert abs(scores.corr(pd.Series(cause[:200]), method="spearman")) > 0.9


def test_a_surface_that_linear_factors_would_fold_is_flattened(rng):
    cause = rng.uniform(-1, 1, 800)
    effects = 20 * np.array([np.cos(3 * cause), np.sin(3 * cause), 0.2 * cause])
    left = effects + rng.normal(size=effects.shape)
    assert abs(spearmanr(np.linalg.svd(left - left.mean(1, keepdims=True))[2][0], cause).statistic) < 0.8
    assert abs(spearmanr(Surface(left, effects, 2).causes(1)[0], cause).statistic) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_invented(seed):
    result = cv.learn(cv.simulate(nodes=12, rows=1000, seed=seed).data, mechanism="linear")
    assert result.hidden.empty and not (result.columns.reading_noise > 0).any()


def test_too_few_rows_give_a_note(batch):
    result = cv.learn(batch[0][:50], mechanism="linear")
    assert result.hidden.empty and any("too few rows to tell hidden causes" in note for note in result.notes)


def test_only_an_arrow_with_a_witness_rules_out_confounding():
    dag = np.zeros((5, 5), bool)
    dag[[0, 1, 2, 2, 0, 1], [2, 2, 3, 4, 4, 4]] = True
    visible = visible_edges(dag, dag, np.zeros(5, bool), np.full(dag.shape, 2.0))
    assert np.argwhere(visible).tolist() == [[2, 3]]
    assert not visible_edges(dag, dag, np.zeros(5, bool), np.full(dag.shape, 0.5)).any()


@pytest.mark.parametrize("seed", range(2))
def test_many_correlated_traits_of_three_items_each(rng):
    traits = rng.normal(size=(600, 8)) + 0.9 * rng.normal(size=(600, 1)) * rng.uniform(0.5, 1, 8)
    items = np.repeat(traits, 3, axis=1) + 0.8 * rng.normal(size=(600, 24))
    result = cv.learn(pd.DataFrame(items, columns=[trait + item for trait in "abcdefgh" for item in "123"]))
    strongest = result.hidden.sort_values("strength").groupby("hidden").tail(3)
    assert sorted(strongest.groupby("hidden").column.agg(lambda own: "".join(own.str[0]))) == [
        3 * t for t in "abcdefgh"
    ]
    assert len(result.edges) <= 1


def test_wide_causes_are_found_among_strong_edges_and_bring_no_narrow_ones(monkeypatch):
    """The columns' own factors follow the edges here, so only the annealed start finds the causes."""
    monkeypatch.setattr("causalvae._discovery.latent.hidden._WIDE_WORK", 0.5e6)
    counts, wrong = [], []
    for seed in range(4):
        simulation = cv.simulate(nodes=20, wide=2, seed=seed)
        result = cv.learn(simulation.data, mechanism="linear")
        counts.append(result.hidden.hidden.nunique())
        wrong.append(cv.evaluate(result, simulation.truth).shd)
    assert counts.count(2) >= 3 and np.median(wrong) <= 8, (counts, wrong)


def test_false_links_beside_hidden_causes_are_the_less_likely_ones(monkeypatch):
    monkeypatch.setattr("causalvae._discovery.latent.hidden._EXPLORING_WORK", 2e6)
    chances = {True: [], False: []}
    for seed in range(3):
        simulation = cv.simulate(nodes=14, rows=2000, edges_per_node=1.3, hidden=3, seed=seed)
        truth = set(map(frozenset, zip(simulation.truth.source, simulation.truth.target, strict=True)))
        for edge in cv.learn(simulation.data, mechanism="linear", hidden=3).edges.itertuples():
            chances[frozenset((edge.source, edge.target)) in truth].append(edge.p_link)
    assert np.mean(chances[False]) < 0.93 < np.mean(chances[True])


def test_above_a_hundred_columns_two_wide_causes_keep_their_own_columns():
    """Any blend of the two fits as well, but gives both nearly every column."""
    for seed in range(3):
        simulation = cv.simulate(nodes=110, rows=1500, edges_per_node=1, wide=2, seed=seed)
        result = cv.learn(simulation.data, mechanism="linear")
        assert len(result.hidden) == pytest.approx(len(simulation.hidden), rel=0.08)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("own_noise", "causes"), [(0.0, 0), (0.25, 1)])
def test_among_many_columns_only_an_exact_reading_is_the_cause_itself(rng, own_noise, causes):
    cause, noise = rng.normal(size=(1000, 1)), rng.normal(size=(1000, 110))
    values = cause * rng.uniform(0.6, 1, 110) + noise
    values[:, 0] = cause[:, 0] + own_noise * noise[:, 0]
    result = cv.learn(values, mechanism="linear")
    assert result.hidden.hidden.nunique() == causes
    assert len(result.edges) == pytest.approx(109 * (1 - causes), abs=2)
