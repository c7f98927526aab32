"""What is adjusted for, and what the interval spans, when the order of the columns is in doubt."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._graph.draws import packed
from causalvae._graph.graph import DRAWS
from causalvae._io.view import view_of
from causalvae._scm.summaries import Resample

ROWS = 400


def slope(table, *adjusted):
    return np.linalg.lstsq(table[["x", *adjusted]].assign(one=1), table.y)[0][0]


def as_learned(result, table, turned=(), **changes):
    """The same graph as a learner would give it. `turned` is the share of likely graphs that reverse an edge."""
    record, shares = result._record, dict(turned)
    edges = tuple(
        replace(edge, p_arrow=1 - share, reversed_in=packed(np.arange(DRAWS) < share * DRAWS))
        for edge in record.graph.edges
        for share in [shares.get(f"{edge.source}>{edge.target}", 0)]
    )
    return cv.Result(view_of(replace(record, graph=replace(record.graph, edges=edges), verdict=None, **changes)), table)


@pytest.fixture(scope="module")
def triangle(fitted):
    z, *noise = np.random.default_rng(0).normal(size=(4, ROWS))
    table = pd.DataFrame({"z": z, "x": z + noise[0], "y": 3 * z + noise[0] + noise[1]})
    table["later"] = table.y + noise[2]
    return table, fitted(table, "z>x z>y x>y y>later")


def test_an_undecided_column_is_spanned_named_and_settled_by_a_flag(triangle):
    table, given = triangle
    result, ends = as_learned(given, table, {"z>x": 0.3}), (slope(table, "z"), slope(table))
    effect = result.effect("x", "y")
    assert effect.total == pytest.approx(ends[0], abs=0.03) and effect.total_range == pytest.approx(ends, abs=0.03)
    assert effect.total_interval[0] < ends[0] - 0.05 and effect.total_interval[1] > ends[1] + 0.05
    (named,) = effect.undecided
    assert named.column == "z" and (named.p_before, named.if_before, named.if_after) == pytest.approx(
        (0.7, *ends), abs=0.03
    )
    for told, expected in zip(({"before": "z"}, {"after": "z"}), ends, strict=True):
        settled = result.effect("x", "y", **told)
        assert settled.total == pytest.approx(expected, abs=0.03) and np.ptp(settled.total_interval) < 0.35
        assert not settled.undecided


def test_a_rare_order_counts_only_at_a_high_level(triangle):
    table, given = triangle
    result = as_learned(given, table, {"z>x": 0.03})
    usual, high = (result.effect("x", "y", level=level).total_interval for level in (0.9, 0.99))
    assert usual[1] < 1.3 and high[1] > slope(table)


def test_resampled_graphs_widen_the_interval(triangle):
    table, given = triangle
    z, x, y = map(given._record.graph.position.get, "zxy")
    resamples = tuple(Resample([[*pair, 0], [z, y, 0], [x, y, 0]]) for pair in [(z, x)] * 7 + [(x, z)] * 3)
    result = as_learned(given, table, summaries=replace(given._record.summaries, resamples=resamples))
    assert result.effect("x", "y").total_interval[1] > slope(table)


def test_a_learned_arrow_from_the_outcome_gives_no_zero(triangle, fitted):
    table = triangle[0]
    effect = as_learned(fitted(table, "z>x z>y y>x y>later"), table).effect("x", "y", after="later")
    assert effect.total == pytest.approx(slope(table, "z"), abs=0.03) and "leans the other way" in str(effect)


@pytest.mark.parametrize("barred", [(), ((("cough", "y"), ("x",)),)])
def test_a_cause_of_the_outcome_is_not_adjusted_for_because_its_edge_from_the_cause_was_missed(fitted, barred):
    rng = np.random.default_rng(0)
    x, noise = rng.integers(2, size=ROWS), rng.normal(size=(2, ROWS))
    table = pd.DataFrame({"x": x, "cough": 0.3 * x + noise[0], "y": 1.6 * x + 2 * noise[0] + noise[1]})
    effect = as_learned(fitted(table, "x>y cough>y"), table, barred=barred).effect("x", "y")
    assert effect.adjusted_for == [] and effect.total == pytest.approx(slope(table))


def test_the_table_is_remembered_until_it_changes(triangle, cli, tmp_path):
    table = triangle[0].round(4)
    table.to_csv("rows.csv", index=False, sep="|")
    cv.learn("rows.csv", sep="|", mechanism="linear").save("r.json")
    (tmp_path / "elsewhere").mkdir()
    remembered = cv.load(tmp_path / "elsewhere" / ".." / "r.json").effect("x", "y")
    assert remembered == cv.load("r.json").effect("x", "y", data=table) and remembered.estimator == "partialling out"
    table[:-1].to_csv("rows.csv", index=False, sep="|")
    without = cv.load("r.json").effect("x", "y", before="z", after="later")
    assert without.estimator == "regression" and without.total == pytest.approx(slope(table, "z"), abs=1e-3)
    assert without.total_interval is not None  # one confounder has none to interact with
    declined = cv.load("r.json").effect("x", "y")
    assert declined.total_interval is None and "rows.csv is gone or has changed" in declined.notes[0]
    assert "--by needs the rows" in cli("effect", "r.json", "x", "y", "--by", "z").err


def test_a_live_result_keeps_a_copy_of_its_frame(triangle, fitted):
    table = triangle[0].copy()
    result, expected = fitted(table, "x>y"), slope(table)
    table["y"] = 0.0
    assert result.narrow(target="y").effect("x", "y").total == pytest.approx(expected)


@pytest.mark.parametrize(
    ("edges", "words"),
    [("z>y x>y y>later", "x -> z would move it by about +1.0"), ("z>x z>y x>y x>later", "none of the edges")],
)
def test_a_contradicted_graph_says_whether_that_matters(triangle, fitted, edges, words):
    assert words in str(fitted(triangle[0], edges).effect("x", "y"))


def test_the_order_of_the_rows_changes_nothing(triangle):
    table, result = triangle
    assert result.effect("x", "y", data=table.sort_values("y")).total == pytest.approx(result.effect("x", "y").total)


def test_a_column_whose_name_puts_it_first_sharpens_a_trial(fitted):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.integers(2, size=ROWS), "age": rng.normal(size=ROWS)})
    table["y"] = table.x + 3 * table.age + rng.normal(size=ROWS)
    effect = as_learned(fitted(table, "x>y age>y"), table, hinted=("age",)).effect("x", "y")
    assert effect.adjusted_for == ["age"] and np.ptp(effect.total_interval) < 0.4
