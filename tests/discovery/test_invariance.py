"""The edges do not depend on units, on the order of rows or columns, or on the names of columns and levels."""

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._data.columns.coding import Coding
from causalvae._data.load import load_table
from causalvae._settings import Settings

TABLES = {
    "curves": {"mechanism": "mlp"},
    "categories and gaps": {"categorical": 0.4, "missing": 0.1, "skewed": 0.5},
    "domains": {"domains": 2, "shifted": 0.2},
}


@pytest.mark.parametrize("kind", TABLES)
def test_the_same_edges_after_every_change_of_presentation(kind, rng, seed, arrows):
    simulation = cv.simulate(nodes=6, rows=400, edges_per_node=1.3, seed=seed, **TABLES[kind])
    changed = simulation.data.sample(frac=1, random_state=rng).iloc[:, ::-1].copy()
    for at, name in enumerate(changed.columns.difference(["domain"])):
        if changed[name].dtype.kind == "f":
            changed[name] = (changed[name] + rng.normal(0, 50)) * 10 ** rng.uniform(-4, 4) * (-1) ** at
        else:
            changed[name] = changed[name].map(dict(zip("abcd", "zyxw", strict=True)))
    before, after = (cv.learn(data, **simulation.options) for data in (simulation.data, changed))
    assert len(before.edges) >= 4
    assert arrows(after) == arrows(before)
    np.testing.assert_allclose(after.edges.strength, before.edges.strength, atol=1e-4)
    np.testing.assert_allclose(after.edges.weight.abs(), before.edges.weight.abs(), atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_the_coding_takes_the_columns_in_one_order_whatever_their_names(rng):
    """Also in a balanced design, whose factors all have the same distribution."""
    a, b, c = np.indices((2, 2, 2, 25)).reshape(4, -1)[:3]
    frame = pd.DataFrame({"a": a, "b": b, "c": c}).replace({0: "low", 1: "high"})
    frame = frame.assign(x=a + 2 * b + rng.normal(size=200), y=rng.exponential(size=200), z=rng.poisson(3, 200))
    names = dict(zip(frame, rng.permutation(list("uvwpqr")), strict=True))
    before, after = (load_table(data, Settings()) for data in (frame, frame.rename(columns=names)))
    assert Coding.of(before).positions.tolist() == Coding.of(after).positions.tolist()
