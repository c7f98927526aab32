"""--before, --after and --randomised, and the questions and experiments that settle open arrows."""

import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._graph.draws import packed
from causalvae._graph.graph import DRAWS
from causalvae._io.view import view_of


@pytest.fixture(scope="module")
def star():
    """Four columns hang on the hub, and a fifth on one of them. No direction can be told."""
    noise = np.random.default_rng(0).normal(size=(6, 1500))
    frame = pd.DataFrame(
        {"hub": noise[0]} | {name: noise[0] + own for name, own in zip("abcd", noise[1:], strict=False)}
    )
    return frame.assign(e=frame.d + noise[5])


def quick(frame, **options):
    return cv.learn(frame, hidden="off", mechanism="linear", **options)


def test_each_role_rules_out_what_it_says(star):
    assert not quick(star, before=["a", "hub"]).adjacency.loc[["b", "c", "d", "e"], ["a", "hub"]].any(axis=None)
    assert not quick(star, after=["d", "e"]).adjacency.loc[["d", "e"], ["a", "b", "c", "hub"]].any(axis=None)
    assert quick(star, after=["d", "e"]).adjacency.loc[["d", "e"], ["d", "e"]].sum(axis=None) == 1
    for spelling in ("randomised", "randomized"):
        edges = quick(star, **{spelling: "e"}).edges
        assert set(edges.source + edges.target) == {"ed", "dhub", "huba", "hubb", "hubc"}
        assert set(edges.oriented_by) == {"knowledge"}


def test_a_knowledge_file_says_the_same_as_the_flags(star, tmp_path):
    (tmp_path / "one.toml").write_text('randomized = ["a"]')
    (tmp_path / "two.toml").write_text('after = ["e"]')
    filed = quick(star, knowledge=[tmp_path / "one.toml", tmp_path / "two.toml"])
    pd.testing.assert_frame_equal(filed.edges, quick(star, randomised="a", after="e").edges)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"before": "a", "after": "a"}, "'a' is named by both --before 'a' and --after 'a'"),
        ({"before": "hubb"}, "--before 'hubb'.*'hub'"),
        ({"randomised": "a", "require": "hub->a"}, "forbidden by --randomised 'a'"),
    ],
)
def test_roles_that_cannot_hold_are_refused(star, options, message):
    with pytest.raises(cv.InputError, match=message):
        quick(star, **options)


def test_fit_refuses_a_cause_of_what_was_randomised(star):
    with pytest.raises(cv.InputError, match="'a' has no cause, but the graph has 'hub' -> 'a'"):
        cv.fit(star, [("hub", "a")], randomised="a")


def test_a_yes_settles_the_arrows_that_its_question_promises(star):
    result = quick(star)
    assert set(result.edges.oriented_by) == {"none"}
    assert result.questions.settles.max() >= 4
    for question in result.questions.head(3).itertuples():
        words = shlex.split(question.if_yes)[1:]
        flags = list(zip(words[::2], words[1::2], strict=True))
        options = {key[2:]: [value for own, value in flags if own == key] for key, _ in flags}
        assert (quick(star, **options).edges.oriented_by != "none").sum() >= question.settles


def test_the_first_question_is_one_that_either_answer_helps(star):
    """The hub comes first in only one of the six equivalent graphs, and each answer about hub and d settles several."""
    assert quick(star).questions.question[0] in ("Does hub come before d?", "Does d come before hub?")


@pytest.mark.parametrize(("p_arrow", "first"), [(0.55, "Does hub come before"), (0.84, "Was hub fixed before")])
def test_a_question_about_many_arrows_leads_only_if_a_yes_is_likely(result_with, p_arrow, first):
    record = result_with(["hub", *"abcd"], [("hub", name, 1, 0.3, "none") for name in "abcd"])._record
    for seed in range(5):
        turned = np.random.default_rng(seed).random((4, DRAWS)) > p_arrow
        drawn = zip(record.graph.edges, map(packed, turned), strict=True)
        graph = replace(record.graph, edges=tuple(replace(e, p_arrow=p_arrow, reversed_in=own) for e, own in drawn))
        assert cv.Result(view_of(replace(record, graph=graph))).questions.question[0].startswith(first)


@pytest.mark.parametrize(("reason", "grouped"), [("name", False), ("data", False), ("knowledge", True)])
def test_no_question_drops_the_order_of_an_inferred_arrow(result_with, reason, grouped):
    edges = [("age", "x", 1, 0.3, reason), ("x", "a", 1, 0.2, "none"), ("x", "b", 1, 0.2, "none")]
    flags = result_with(["age", "x", "a", "b"], edges).questions.if_yes
    assert [own for own in flags if "--before x" in own] == ["add --before x --before age --forbid 'x->age'"] * grouped


def test_the_best_experiment_is_at_the_hub_and_a_settled_graph_needs_none(star):
    experiments = quick(star).experiments
    assert (experiments.column[0], experiments.open_edges[0]) == ("hub", 4)
    assert experiments.doubt_removed[0] > 2 * experiments.set_index("column").doubt_removed["a"]
    settled = quick(star, randomised="e")
    assert settled.experiments.empty
    assert settled.questions.empty
