import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._scm.mechanisms.curves import bins_of, local_effects, slope_of


def test_local_effects_ask_only_about_causes_that_occur_together():
    x = np.random.default_rng(0).normal(size=3000).clip(-2, 2)

    def mean_at(rows, values):  # 2x wherever the other cause is near x, as it is in every row, and wild elsewhere
        return 2 * values + np.where(abs(values - x[rows]) > 1.5, -1000, 0)

    centres, heights = local_effects(x, bins_of(x), mean_at)
    np.testing.assert_allclose(heights[:, 0], 2 * centres)


@pytest.mark.parametrize(
    ("heights", "slope"), [([0, 2, 4, 6], 2), ([9, 3, 1, 2], -2.3), ([4, 0, 1, 5], np.nan), ([0, 0, 0, 0], 0)]
)
def test_a_curve_has_a_slope_unless_it_turns(heights, slope):
    assert slope_of(np.arange(4.0), np.array(heights, float), np.ones(4)) == pytest.approx(slope, nan_ok=True)


def test_a_column_that_is_mostly_at_its_top_still_has_two_bins():
    assert [len(rows) for rows in bins_of(np.minimum(np.arange(1000.0), 20))] == [20, 980]


@pytest.mark.parametrize("seed", range(3))
def test_a_weight_is_the_slope_of_its_plotted_curve_and_a_u_has_none(seed):
    a, b, u, noise = np.random.default_rng(seed).normal(size=(4, 1500))
    table = pd.DataFrame({"a": np.exp(a), "b": np.exp(a + 0.5 * b), "u": u})
    table["y"] = 2 * np.log(table.a) - np.log(table.b) + (u - 0.3) ** 2 + 0.3 * noise
    graph = pd.DataFrame({"source": ["a", "a", "b", "u"], "target": ["b", "y", "y", "y"]})
    record = cv.fit(table, graph)._record
    weights = {edge.source: edge.weight for edge in record.edges if edge.target == "y"}
    assert weights["u"] is None and weights["a"] > 0 > weights["b"]
    for curve in (curve for curve in record.summaries.curves if curve.target == "y" and curve.source != "u"):
        plotted = np.polyfit(curve.bins, curve.series[0].fitted, 1, w=np.sqrt(curve.counts))[0]
        assert weights[curve.source] == pytest.approx(plotted * table[curve.source].std() / table.y.std(), rel=0.05)
