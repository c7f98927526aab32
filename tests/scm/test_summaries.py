import json

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._scm.summaries import Summaries


@pytest.fixture(scope="module")
def learned():
    rng = np.random.default_rng(0)
    z, *noise = rng.normal(size=(3, 2000))
    ward = rng.choice(["east", "west"], 2000)
    x = z + noise[0]
    table = pd.DataFrame({"z": z, "x": x, "ward": ward, "y": x - 4 * z + 2 * (ward == "west") + 0.5 * noise[1]})
    table["ill"] = np.where(rng.random(2000) < np.where(ward == "west", 0.8, 0.3), "yes", "no")
    summaries = cv.learn(table, mechanism="linear", require=["ward->ill"])._record.summaries
    return table, summaries, {(curve.source, curve.target): curve for curve in summaries.curves}


def test_a_curve_shows_the_slope_with_other_causes_held(learned):
    table, _, curves = learned
    curve = curves["x", "y"]
    (series,) = curve.series
    assert table.x.corr(table.y) < 0 and np.polyfit(curve.bins, series.observed, 1)[0] == pytest.approx(1, abs=0.05)
    assert sum(curve.counts) == 2000 and series.error == pytest.approx(0.5 / np.sqrt(curve.counts), rel=0.2)
    assert np.average(series.observed, weights=curve.counts) == pytest.approx(table.y.mean(), abs=0.05)


def test_a_category_shows_shares_by_level(learned):
    table, _, curves = learned
    curve = curves["ward", "ill"]
    assert curve.bins == ("east", "west") and curve.series[0].level == "yes"
    assert curve.series[0].observed == pytest.approx((table.ill == "yes").groupby(table.ward).mean().tolist(), abs=1e-3)


def test_summaries_survive_json(learned):
    table, summaries, _ = learned
    again = Summaries.from_dict(json.loads(json.dumps(summaries.to_dict(), allow_nan=False)))
    assert (again.spreads, again.curves) == (summaries.spreads, summaries.curves)
    np.testing.assert_array_equal(again.moments.groups[0].root, summaries.moments.groups[0].root)
    assert (summaries.spreads["x"].low, summaries.spreads["x"].high) == (table.x.min(), table.x.max())
