"""Blame averaged over the likely graphs, against the exact posterior and against known culprits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import causalvae as cv
from causalvae._graph.draws import packed
from causalvae._graph.graph import DRAWS
from causalvae._io.view import view_of
from causalvae._queries.explain.shares import Movement, Share
from causalvae._queries.explain.versions import Version, averaged_share, without_the_wild

SEEDS = range(4)


def chain(rows, seed, columns="ab", slope=0.8, **moved):
    """Each column acts on the next, and all have variance 1."""
    noise, frame, last = np.random.default_rng(seed).standard_normal((len(columns), rows)), pd.DataFrame(), None
    for name, own in zip(columns, noise, strict=True):
        last = frame[name] = (own if last is None else slope * last + (1 - slope**2) ** 0.5 * own) + moved.get(name, 0)
    return frame


def in_doubt(normal, edges, turned):
    """As if learned, with draws × edges of whether each is `turned`."""
    record = cv.fit(normal, edges)._record
    by_ends = dict(zip(edges, np.transpose(turned), strict=True))
    marked = [
        replace(edge, oriented_by="none", p_arrow=1 - own.mean(), reversed_in=packed(own))
        for edge in record.graph.edges
        for own in [by_ends[edge.source, edge.target]]
    ]
    graph = replace(record.graph, edges=tuple(marked))
    return cv.Result(view_of(replace(record, graph=graph, verdict=None)))


@pytest.mark.parametrize("against", [0.25, 0.5])
def test_rows_that_fit_either_direction_leave_the_chances_as_they_were(against):
    """With a correlation near 1, a change in either column moves both alike."""
    for seed in SEEDS:
        turned = np.arange(DRAWS)[:, None] < against * DRAWS
        result = in_doubt(chain(2000, seed, slope=0.999), [("a", "b")], turned)
        new = chain(50, seed + 10, slope=0.999, a=1.5)
        new["b"] += (new.a - new.b).mean()
        why = result.explain(new, "b")
        found = why.causes.set_index("column")
        assert dict(found.p_origin) == pytest.approx({"a": 1 - against, "b": against}, abs=0.11)
        assert dict(found.contribution) == pytest.approx(dict(found.p_origin * why.change), rel=0.05)
        assert (found.low == 0).all()
        assert (found.high > why.change).all()
        assert dict(found.candidates) == {"a": "b", "b": "a"}
        assert sum("depends on an open arrow" in note for note in why.notes) == 1
        assert "of the likely graphs" in str(why).splitlines()[2]


def test_the_new_rows_can_call_for_a_graph_that_was_never_drawn():
    edges = [("d", "c"), ("c", "b"), ("b", "a")]
    for seed in SEEDS:
        turned = np.arange(DRAWS)[:, None] < [80, 40, 0]  # a is never the root
        result = in_doubt(chain(2000, seed, "abcd"), edges, turned)
        why = result.explain(chain(300, seed + 10, "abcd", a=3), "d")
        found = why.causes.set_index("column").loc["a"]
        assert found.p_origin >= 0.3
        assert found.contribution == pytest.approx(found.p_origin * 3 * 0.8**3, rel=0.15)


def test_a_change_that_settles_the_arrows_is_blamed_without_doubt():
    for seed in SEEDS:
        result = cv.learn(chain(1000, seed, "abcde"), hidden="off")
        assert (result.edges.oriented_by == "none").all()
        why = result.explain(chain(300, seed + 10, "abcde", c=2), "e")
        first = why.causes.iloc[0]
        assert (first.column, why.to_dict()["causes"][0]["path"]) == ("c", ["c", "d", "e"])
        assert first.p_origin >= 0.95
        assert first.contribution == pytest.approx(2 * 0.8**2, rel=0.15)
        assert not any("open arrow" in note for note in why.notes)


def test_a_given_graph_has_no_chances():
    why = cv.fit(chain(500, 0), [("a", "b")]).explain(chain(100, 1, a=2), "b")
    assert why.causes.p_origin.isna().all()


@pytest.mark.parametrize(("chance", "low"), [(1, 10 - 1.645), (0.97, 10 + norm.ppf(0.02 / 0.97)), (0.5, 0)])
def test_the_interval_is_that_of_the_mixture(chance, low):
    told = [Version(None, chance, None, {0: Share(10, 1, 0)}, []), Version(None, 1 - chance, None, {}, [])]
    amount, interval = averaged_share(0, told)
    assert (amount, *interval) == pytest.approx((10 * chance, low, 10 + norm.ppf(1 - 0.05 / chance)), abs=1e-3)


def test_a_graph_whose_shares_are_far_from_the_change_is_left_out_unless_all_are():
    told = [
        Version(None, chance, None, {0: Share(amount, 1, 0)}, []) for chance, amount in ((0.6, 9), (0.2, 0), (0.2, 500))
    ]
    assert [own.chance for own in without_the_wild(told, Movement(0, 0, 0, 10, 1))] == pytest.approx([0.75, 0.25])
    assert len(without_the_wild(told[2:], Movement(0, 0, 0, 10, 1))) == 1
