import numpy as np
import pandas as pd
import pytest

import causalvae as cv


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("lag", [0, 2])
def test_an_edge_whose_sign_differs_between_regimes_is_found(lag, seed):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(600, 4)), columns=["heat", "load", "cost", "other"])
    winter = np.arange(600) // 100 % 2 == 1
    frame["load"] += np.where(winter, -0.6, 0.6) * frame.heat.shift(lag).fillna(0)
    frame = frame.assign(cost=frame.cost + frame.load, season=np.where(winter, "winter", "summer"), k=range(600))
    edges = cv.learn(frame, domain="season", mechanism="linear", **{"time" if lag else "ignore": "k"}).edges
    assert set(map(frozenset, zip(edges.source, edges.target, strict=True))) == {
        frozenset(["heat", "load"]),
        frozenset(["load", "cost"]),
    }
    assert edges.strength.min() > 0.1
