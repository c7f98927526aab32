import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import causalvae as cv
from causalvae._data.columns.shared_scale import without_shared_scale


def links(result):
    return set(map(frozenset, zip(result.edges.source, result.edges.target, strict=True)))


def closed(amounts, total=100, digits=1):
    return pd.DataFrame((total * amounts / amounts.sum(axis=1, keepdims=True)).round(digits)).add_prefix("s")


@pytest.mark.parametrize(("total", "digits"), [(100, 0), (1, 12), (1440, 1)])
def test_shares_are_linked_only_where_their_amounts_are(total, digits):
    rng = np.random.default_rng(digits)
    logs = 0.5 * rng.normal(size=(800, 6))
    logs[:, 1] += logs[:, 0]
    frame = closed(np.exp(logs), total, digits).assign(age=rng.normal(50, 10, 800))
    result = cv.learn(frame.assign(y=np.exp(logs[:, 2]) + rng.normal(size=800)))
    assert links(result) == {frozenset(["s0", "s1"]), frozenset(["s2", "y"])} and not len(result.hidden)
    assert sum("Shares of a whole" in note for note in result.notes) == 1
    assert not any("linear function" in note for note in result.notes)


def test_each_whole_is_found_and_nothing_else(load):
    rng = np.random.default_rng(0)
    first, second = closed(rng.gamma(2, size=(300, 4))), closed(rng.gamma(3, size=(300, 3))).add_prefix("t")
    frame = pd.concat([first, second], axis=1).assign(size=rng.gamma(9, size=300))
    assert sorted(load(frame.mask(rng.random(frame.shape) < 0.02)).shares) == [(0, 1, 2, 3), (4, 5, 6)]
    assert load(closed(rng.gamma(1, size=(30, 60)), digits=3)).shares == (tuple(range(60)),)
    assert not load(frame.drop(columns=["s0", "ts0"])).shares
    assert not load(frame.drop(columns="s0"), continuous="t*").shares


def chain(noise):
    return pd.DataFrame(noise @ np.linalg.inv(np.eye(noise.shape[1]) - 0.7 * np.eye(noise.shape[1], k=2)))


@pytest.mark.parametrize("seed", range(3))
def test_a_scale_that_rows_share_makes_no_edges_and_biases_no_slope(seed):
    rng = np.random.default_rng(seed)
    frame = chain(rng.normal(size=(1500, 6)) * rng.lognormal(0, 0.8, (1500, 1))).add_prefix("x")
    frame = frame.mask(rng.random(frame.shape) < 0.02 * (seed == 2))
    result = cv.learn(frame.assign(other=rng.normal(size=1500)), forbid=["*->x0"])
    assert links(result) == {frozenset([f"x{at}", f"x{at + 2}"]) for at in range(4)}
    slope = result.sample(20_000).cov().pipe(lambda own: own.x0.x2 / own.x0.x0)
    assert slope == pytest.approx(0.7, abs=0.08)


@pytest.mark.parametrize("seed", range(2))
def test_stormy_spells_that_series_share_do_not_link_them(seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(800, 5)) * np.exp(lfilter([0.3], [1, -0.9], rng.normal(size=(800, 1)), axis=0))
    noise[1:, 1] += 0.5 * lfilter([1], [1, -0.5], noise[:-1, 0])
    frame = pd.DataFrame(lfilter([1], [1, -0.5], noise, axis=0)).assign(t=range(800))
    edges = cv.learn(frame, time="t").edges.query("source != target")
    found = edges[["source", "target", "lag"]].to_numpy().tolist()  # with the scale left in, about ten are false
    assert found[0] == ["0", "1", 1] and len(found) <= 2 and (edges.lag > 0).all()


@pytest.mark.parametrize("seed", range(4))
def test_heavy_tails_of_other_kinds_are_no_shared_scale(seed, load):
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=(1500, 6))
    factor = rng.normal(size=(1500, 1))
    for cells in (chain(rng.standard_t(2.5, (1500, 6))), normal + factor**3, np.exp(normal + factor), normal):
        table = load(np.asarray(cells))
        assert without_shared_scale(table) is table
