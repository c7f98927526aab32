import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._discovery.directions import trust
from causalvae._run import run
from causalvae._settings import Settings


def survey(seed, rows=1200):
    """As real tables are: coarse, with ceilings, and with a faint cause of everything that nobody measured."""
    rng = np.random.default_rng(seed)
    age, arm, habit = rng.integers(18, 80, rows), rng.integers(0, 2, rows), rng.normal(size=rows)
    noise = rng.normal(size=(4, rows)) + 0.3 * habit
    fitness = np.clip(np.round(6 - 0.05 * age + noise[0]), 1, 6)
    pain = np.clip(np.round(6 - 0.7 * fitness - arm + noise[1]), 0, 10)
    sleep = np.round(np.exp(2 - 0.1 * pain - 0.005 * age + 0.2 * noise[2]))
    mood = np.round(0.4 * sleep - 0.4 * pain + noise[3])
    return pd.DataFrame({"age": age, "arm": arm, "fitness": fitness, "pain": pain, "sleep": sleep, "mood": mood})


def quick(frame, **options):
    return cv.learn(frame, hidden="off", mechanism="linear", **options)


def by_pair(result):
    return result.edges.set_index(["source", "target"])


@pytest.mark.parametrize("seed", range(3))
def test_a_name_directs_its_edges_and_no_claimed_arrow_points_backwards(seed):
    frame = survey(seed)
    result = quick(frame)
    edges, place = result.edges, {name: at for at, name in enumerate(frame)}
    assert by_pair(result).oriented_by["age", "fitness"] == "name"
    claimed = edges[edges.oriented_by != "none"]
    assert (claimed.source.map(place) < claimed.target.map(place)).all()
    assert (claimed.p_arrow >= 0.85).all()
    assert edges.p_arrow.between(0.5, 1).all()
    assert "Taken by name to come first: age." in repr(result)


def test_without_hints_names_and_column_order_change_nothing():
    frame = survey(0)
    names = dict(zip(frame, "fedcba", strict=True))
    plain, blind = quick(frame, name_hints="off"), quick(frame.rename(columns=names).iloc[:, ::-1])
    assert "name" not in set(plain.edges.oriented_by)
    pd.testing.assert_frame_equal(plain.edges.replace({"source": names, "target": names}), blind.edges)


@pytest.mark.parametrize("seed", range(3))
def test_strong_evidence_overrules_a_name(seed):
    x, y, noise = np.random.default_rng(seed).normal(size=(3, 2000))
    edges = by_pair(cv.learn(pd.DataFrame({"x": x, "y": y, "age": x + y + noise})))
    assert edges.oriented_by.to_dict() == {("x", "age"): "data", ("y", "age"): "data"}


def test_knowledge_overrules_a_name():
    edges = quick(survey(0), after="age").edges
    assert "age" not in set(edges.source)
    assert set(edges[edges.target == "age"].p_arrow) == {1}


@pytest.mark.parametrize("seed", range(3))
def test_equivalent_graphs_are_even_until_a_name_breaks_the_tie(seed):
    a, b, c = np.cumsum(np.random.default_rng(seed).normal(size=(3, 2000)), axis=0)
    assert quick(pd.DataFrame({"a": a, "b": b})).edges.p_arrow[0] == pytest.approx(0.5, abs=0.02)
    assert set(quick(pd.DataFrame({"a": a, "b": b, "c": c})).edges.oriented_by) == {"none"}
    named = by_pair(quick(pd.DataFrame({"age": a, "b": b, "c": c})))
    assert named.oriented_by.to_dict() == {("age", "b"): "name", ("b", "c"): "name"}


def test_chances_mean_what_they_say_on_simulations():
    claims = []
    for seed in range(12):
        simulation = cv.simulate(nodes=10, rows=300, edges_per_node=1.5, effect_size=0.5, seed=seed)
        truth = set(zip(simulation.truth.source, simulation.truth.target, strict=True))
        for edge in quick(simulation.data).edges.itertuples():
            right = (edge.source, edge.target) in truth
            claims.append((edge.p_link, edge.p_arrow, right or (edge.target, edge.source) in truth, right))
    claims = pd.DataFrame(claims, columns=["p_link", "p_arrow", "linked", "right"])
    assert claims.linked.mean() == pytest.approx(claims.p_link.mean(), abs=0.06)
    for _, band in claims[claims.linked].groupby(claims.p_arrow >= 0.85):
        assert band.right.mean() == pytest.approx(band.p_arrow.mean(), abs=0.03 + 1 / len(band) ** 0.5)


def test_a_published_method_has_no_chances_and_takes_no_hints():
    edges = cv.learn(survey(0, 200), method="notears", standardize=True).edges
    assert set(edges.oriented_by) == {"method"}
    assert edges[["p_link", "p_arrow"]].isna().all(axis=None)


def test_a_coarse_table_keeps_fainter_links_than_the_usual_cost_allows_and_few_false_ones():
    gained = lost = 0
    for seed in range(48):
        rng = np.random.default_rng(seed)
        slopes = np.triu(rng.random((8, 8)) < 0.4, 2) * 0.13 + np.eye(8, k=1) * 0.4
        frame = pd.DataFrame(np.round(2 * rng.normal(size=(800, 8)) @ np.linalg.inv(np.eye(8) - slopes)))
        settings = Settings(hidden="off", mechanism="linear")
        usual, cheaper = (
            run(frame, settings, ablation={"without": own}, with_summaries=False).adjacency
            for own in (("fading-links",), ())
        )
        new = (cheaper + cheaper.T > usual + usual.T).to_numpy()
        gained, lost = gained + (new & (slopes > 0)).sum(), lost + np.triu(new & (slopes == 0)).sum()
    assert gained >= 12
    assert lost <= gained / 4


@pytest.mark.parametrize("seed", range(2))
def test_what_fills_absent_blocks_does_not_count_against_the_model(seed):
    simulation = cv.simulate(nodes=16, rows=2000, modalities=4, seed=seed)
    settings = Settings(hidden="off", mechanism="linear", **simulation.options)
    found, turned = (run(simulation.data, settings, ablation={"without": own}) for own in (("likelier-arrows",), ()))
    assert cv.evaluate(turned, found.adjacency).shd_cpdag == 0


@pytest.mark.parametrize("seed", range(3))
def test_the_model_is_trusted_less_where_smooth_columns_are_noisy_in_the_same_rows(seed, monkeypatch):
    """As real measurements are."""
    signs, signs_of_fit = [], trust.signs_of_fit
    monkeypatch.setattr(trust, "signs_of_fit", lambda *given: signs.append(signs_of_fit(*given)) or signs[-1])
    for shared in (0.0, 0.6):
        rng = np.random.default_rng(seed)
        values = rng.laplace(size=(1000, 9)) * np.exp(shared * rng.normal(size=(1000, 3)))[:, np.arange(9) % 3]
        for node in range(2, 9):
            values[:, node] += 0.6 * values[:, node - 1] - 0.5 * values[:, node - 2]
        cv.learn(values, hidden="off")
    independent, together = np.array(signs) @ trust.WEIGHTS
    assert independent > 0 and together < independent - 1.5


@pytest.mark.parametrize("seed", range(3))
def test_unrelated_causes_of_one_column_point_at_it_though_the_model_is_not_trusted(rng):
    a, b = rng.integers(5, size=(2, 2000))
    edges = by_pair(cv.learn(pd.DataFrame({"a": a, "b": b, "c": a + b + rng.integers(4, size=2000)})))
    assert edges.oriented_by.to_dict() == {("a", "c"): "data", ("b", "c"): "data"}


@pytest.mark.parametrize("seed", range(3))
def test_a_link_that_only_the_direction_of_others_calls_for_is_less_sure(seed):
    """With c first, its two unrelated causes need a link. It is strong, but it vanishes once c is left out."""
    a, b, noise = np.random.default_rng(seed).normal(size=(3, 400))
    edges = cv.learn(pd.DataFrame({"a": a, "b": b, "c": a + b + noise}), before="c").edges
    among_causes = (edges.source != "c").to_numpy()
    assert edges.strength[among_causes].item() > 0.15
    assert edges.p_link[among_causes].item() < 0.95 < 0.97 < edges.p_link[~among_causes].min()


@pytest.mark.parametrize("seed", range(3))
def test_links_that_stand_in_for_missed_sources_are_not_sure(rng):
    """Six sensors read three skewed sources that are not modelled. One sensor and a dose act on a response."""
    sources, noise = rng.exponential(size=(1500, 3)), rng.normal(size=(1500, 9))
    sensors = pd.DataFrame(sources @ rng.uniform(0.2, 1, (3, 6)) + 0.2 * noise[:, :6], columns=list("abcdef"))
    table = sensors.assign(dose=noise[:, 7], response=noise[:, 7] + sensors.a + noise[:, 8])
    edges = cv.learn(table, hidden="off", mechanism="linear").edges
    is_false = edges.target != "response"
    assert is_false.sum() >= 8 and edges.p_link[is_false].mean() < 0.9 < 0.93 < edges.p_link[~is_false].min()
