"""Hill climbing where causes interact."""

import numpy as np
import pytest

from causalvae._data.table import Column, Table
from causalvae._discovery.stages.hill_climb import add_unscreened_causes, hill_climb
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.data import Data
from causalvae._scm.score import Scorer


@pytest.fixture
def three_causes(rng):
    """y depends on a and b, and on c only through its product with b. Gives the score, and a, b, c, y as nodes."""
    a, b, c, other, noise = rng.normal(size=(5, 1000))
    y = a * b + a + b + np.tanh(b) * c + 0.5 * noise
    data = Data.of(Table(tuple(map(Column, "abcyz")), np.column_stack([a, b, c, y, other])), Constraints.none(5))
    return Scorer(data, data.values, False), np.argsort(data.coding.positions)[:4].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_a_cause_that_acts_only_with_another_is_found_by_refitting(three_causes):
    scorer, (a, b, c, y) = three_causes
    lacking = tuple(frozenset([a, b] if node == y else []) for node in range(5))
    found = add_unscreened_causes(scorer, lacking, np.inf, Monitor())
    assert found == tuple(frozenset([a, b, c] if node == y else []) for node in range(5))


def test_a_climb_ends_when_its_work_is_spent(three_causes):
    scorer, empty = three_causes[0], (frozenset(),) * 5
    assert hill_climb(scorer, empty, range(5), 0, Monitor()) == empty
    assert any(hill_climb(scorer, empty, range(5), np.inf, Monitor()))
