"""Effects in time where a link within the step is open."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._io.view import view_of


@pytest.fixture(scope="module")
def series():
    """x adds 1 to y directly, and 2 more through m. Half of y lasts into the next step."""
    x, *noise = np.random.default_rng(0).normal(size=(3, 1500))
    m = 2 * x + noise[0]
    y = pd.Series(x + m + noise[1]).ewm(alpha=0.5, adjust=False).mean() * 2
    table = pd.DataFrame({"t": range(1500), "x": x, "m": m, "y": y})
    edges = [("x", "m"), ("x", "y"), ("m", "y"), ("y@1", "y")]
    return cv.fit(table, edges, time="t", mechanism="linear")


def test_the_sentence_gives_the_effect_at_once_and_in_the_long_run(series):
    effect = series.effect("x", "y")
    assert (effect.course[0], effect.total) == pytest.approx((3, 6), rel=0.06)
    assert f"at once is {effect.course[0]:.3g}" in effect.sentence and "in the long run" in effect.sentence


def test_open_links_give_the_total_and_the_direct_effect_each_its_own_range(series):
    record = series._record
    edges = [edge if "@" in edge.source else replace(edge, oriented_by="none") for edge in record.graph.edges]
    edges = [replace(edge, oriented_by="data") if edge.target == "y" else edge for edge in edges]
    opened = cv.Result(view_of(replace(record, graph=replace(record.graph, edges=tuple(edges)), verdict=None)))
    effect = opened.effect("x", "y", horizon=0)
    assert effect.total_range == pytest.approx((1, 3), abs=0.15) and effect.total == pytest.approx(3, abs=0.15)
    assert effect.direct == pytest.approx(1, abs=0.15) and effect.direct_range is None


def test_a_learned_arrow_from_the_outcome_gives_no_zero_within_the_step(series):
    learned = cv.Result(view_of(replace(series._record, verdict=None)))
    assert learned.effect("m", "x", horizon=0).total == pytest.approx(0.4, abs=0.03)
