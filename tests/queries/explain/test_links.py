"""A fault that travels by a link which was too faint to learn, and two faults that only coincide."""

import numpy as np
import pandas as pd
import pytest

import causalvae as cv

SEEDS = range(5)


def latencies(rows, seed, cache=0.0, site=0.0, calls=1.0):
    """The cache is so fast and even that the site's latency does not show it. `cache` and `site` are delays."""
    own = np.random.default_rng(seed).gamma(9, 1 / 3, (3, rows))
    frame = pd.DataFrame({"cache": 0.005 * own[0] + cache, "database": own[1]})
    return frame.assign(site=calls * frame.cache + frame.database + own[2] + site)


def learned(seed, **knowledge):
    result = cv.learn(latencies(500, seed), mechanism="linear", hidden="off", **knowledge)
    assert "cache" not in {*result.edges.source, *result.edges.target}
    return result


@pytest.fixture(scope="module")
def results():
    return [learned(seed) for seed in SEEDS]


def delay(rows, seed):
    return np.random.default_rng(seed).exponential(20, rows)


@pytest.mark.parametrize("rows", [8, 100])
def test_a_column_that_follows_a_fault_row_by_row_only_passes_it_on(results, rows):
    for seed, result in enumerate(results, 10):
        why = result.explain(latencies(rows, seed, cache=delay(rows, seed)), "site")
        first = why.to_dict()["causes"][0]
        assert (first["path"], first["candidates"]) == (["cache", "site"], ["site"])
        assert first["contribution"] == pytest.approx(why.change, rel=0.15)
        assert "site" not in set(why.causes.column)
        assert any("a link that the graph lacks" in note for note in why.notes)


@pytest.mark.parametrize("together", [False, True])
def test_two_faults_that_coincide_are_both_named(results, together):
    for seed, result in enumerate(results, 20):
        step = 20.0 * (np.arange(60) >= 25)
        cache, site = (step, step) if together else (delay(60, seed), delay(60, seed + 10))
        new = latencies(60, seed, cache, site, calls=0)
        assert {"cache", "site"} <= set(result.explain(new).causes.column)


def test_no_link_is_added_to_a_given_graph_or_against_knowledge():
    new = latencies(100, 1, cache=delay(100, 1))
    for result in (cv.fit(latencies(500, 0), [("database", "site")]), learned(0, forbid=[("cache", "*")])):
        assert list(result.explain(new, "site").causes.column) == ["site"]
