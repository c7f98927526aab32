"""Panels in which the same shocks hit every subject, and all columns, at each step."""

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._stats.groups import centred_two_ways

TRUTH = {("a", "b", 0), ("rain", "c", 0), *((name, name, 1) for name in "abc")}
KEYS = {"time": "year", "subject": "firm", "mechanism": "linear"}


def firms(seed, count=40, years=30):
    """b = 0.5 a, and c = 2 rain. Beside each column's own shocks, one a year moves them all."""
    rng = np.random.default_rng(seed)
    shocks, rain = (
        rng.normal(size=(years + 10, 1, 3)) + rng.normal(size=(years + 10, 1, 1)),
        rng.normal(size=years + 10),
    )
    cells = rng.normal(size=(years + 10, count, 3)) + 0.7 * shocks
    for year in range(1, len(cells)):
        cells[year] += 0.4 * cells[year - 1]
        cells[year, :, 1] += 0.5 * cells[year, :, 0]
        cells[year, :, 2] += 2 * rain[year]
    frame = pd.DataFrame((cells[10:] + rng.normal(size=(count, 3))).reshape(-1, 3), columns=list("abc"))
    frame = frame.assign(rain=rain[10:].repeat(count), year=frame.index // count, firm=frame.index % count)
    return frame[rng.random(len(frame)) > 0.05]


@pytest.fixture(scope="module")
def learned():
    return [cv.learn(firms(seed), **KEYS) for seed in range(4)]


def test_they_link_no_two_columns_of_a_subject_and_hide_no_edge(learned):
    """The edges of the rain rest on 30 years, among which chance makes a few."""
    for result in learned:
        is_true = np.array(
            [edge in TRUTH for edge in result.edges[["source", "target", "lag"]].itertuples(index=False)]
        )
        assert is_true.sum() == len(TRUTH) and result.edges.p_link[is_true].min() > 0.9
        assert result.edges[~is_true].query("source != 'rain' or p_link > 0.85").empty
        assert any("moves all subjects at once" in note for note in result.notes)


def test_they_confound_no_effect(learned, tmp_path):
    """Within subjects alone, the slope is about 0.75."""
    learned[0].save(tmp_path / "r.json")
    for result in (cv.load(tmp_path / "r.json"), *learned[1:]):
        assert result.effect("a", "b", horizon=0).total == pytest.approx(0.5, abs=0.08)
    assert learned[0].effect("a", "b", data=firms(0)).total == pytest.approx(0.5, abs=0.08)


def test_the_effect_of_what_is_the_same_for_all_rests_on_the_years(learned):
    """30 years with shocks of size 1 give a standard error near 0.2, and 1200 rows would give 0.04."""
    low, high = np.transpose([result.effect("rain", "c", horizon=0).total_interval for result in learned])
    assert np.mean((low < 2) & (high > 2)) >= 0.75 and 0.4 < np.mean(high - low) < 1.2


def test_they_are_no_change_to_explain(learned):
    assert sum(len(result.explain(firms(seed)).causes) for seed, result in enumerate(learned[:2])) == 0
    moved = firms(0).eval("b = b + 4 * (year > 20)").query("year > 17")
    assert list(learned[0].explain(moved).causes.column)[:1] == ["b"]


def test_they_do_not_contradict_the_true_graph():
    graph = pd.DataFrame(sorted(TRUTH), columns=["source", "target", "lag"])
    assert sum(cv.fit(firms(seed), graph, **KEYS).verdict.contradicted for seed in range(3)) == 0


def test_centring_two_ways_leaves_what_a_regression_on_both_sets_of_indicators_leaves():
    frame = firms(0, count=8, years=6)
    design = pd.get_dummies(frame[["firm", "year"]].astype(str)).to_numpy(float)
    cells = frame[["a", "rain"]].to_numpy()
    found = centred_two_ways(cells, frame.firm.to_numpy(), frame.year.to_numpy())
    assert found == pytest.approx(cells - design @ np.linalg.lstsq(design, cells)[0], abs=1e-3)
    assert not found[:, 1].any()


def test_what_is_the_same_for_all_acts_only_where_it_enters():
    """It reaches b through a. Across years a and b also share shocks, which would hide that."""
    for seed in range(2):
        frame = firms(seed)
        left = 4 * np.random.default_rng(seed).integers(2, size=30)[frame.year]
        edges = cv.learn(frame.assign(vote=left, a=frame.a + left, b=frame.b + left / 2), **KEYS).edges
        assert set(edges.query("source == 'vote' and p_link > 0.8").target) == {"a"}
        assert not edges.duplicated(["source", "target", "lag"]).any()


@pytest.mark.parametrize("seed", range(2))
def test_they_link_no_two_categories_and_turn_no_arrow_of_one(seed):
    frame, rng = firms(seed).drop(columns=["rain", "c"]), np.random.default_rng(seed)
    mood = 1.5 * rng.normal(size=30)[frame.year]
    hires, builds = (rng.normal(size=len(frame)) + mood > 0 for _ in range(2))
    edges = cv.learn(frame.assign(hires=hires, builds=builds, b=frame.b + hires), **KEYS).edges
    links = edges.query("source != target and lag == 0")
    assert {frozenset(pair) for pair in zip(links.source, links.target, strict=True)} == {
        frozenset("ab"),
        frozenset(["hires", "b"]),
    }
    assert links.query("target == 'hires' and oriented_by != 'none'").empty


def test_on_the_rows_too_the_years_are_the_cases_of_what_is_the_same_for_all(learned):
    effects = [result.effect("rain", "a", data=firms(seed)) for seed, result in enumerate(learned[:3])]
    assert sum(effect.total_interval[0] < 0 < effect.total_interval[1] for effect in effects) >= 2
    assert all("values of the time" in effect.methods for effect in effects)
    assert "within each step" in learned[0].effect("a", "b").methods
