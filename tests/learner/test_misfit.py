"""What the default learner does on tables that break its assumptions."""

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._daggnn.data import Data
from causalvae._daggnn.misfit import leftover_dependence
from causalvae._daggnn.proxies import find_proxies, through_source
from causalvae._daggnn.scorer import Scorer
from causalvae._daggnn.stand_ins import look_past_stand_ins, prefer_upstream
from causalvae._daggnn.twins import find_twins, separate
from causalvae._knowledge.constraints import Constraints
from causalvae._learners.monitor import Monitor
from causalvae._table.table import Column, Table


def scorer_of(*columns, floor=0.1, required=(), forbidden=()):
    """Nodes are numbered as the columns are."""
    table = Table(tuple(Column(f"x{at}") for at in range(len(columns))), np.column_stack(columns))
    known = Constraints.none(len(columns))
    for edge in required:
        known.required[edge] = True
    for edge in forbidden:
        known.allowed[edge] = False
    data = Data.of(table, known, 4000)
    return Scorer(data, data.values, False, floor)


def graph(*parents):
    return tuple(map(frozenset, parents))


@pytest.fixture
def sensor(rng):
    """Three causes, and a precise reading of their sum."""
    causes = rng.normal(size=(3, 1500))
    return *causes, causes.sum(axis=0) + 0.3 * rng.normal(size=1500)


def test_a_reading_gives_way_to_the_causes_that_it_stands_in_for(rng, sensor):
    effect = sum(sensor[:3]) + rng.normal(size=1500)
    start = graph((), (), (), (0, 1, 2), (3,))
    assert look_past_stand_ins(scorer_of(*sensor, effect), start, Monitor())[4] == {0, 1, 2}
    assert look_past_stand_ins(scorer_of(*sensor, effect, required=[(3, 4)]), start, Monitor()) == start


def test_a_true_parent_keeps_its_edge_however_well_its_causes_explain_it(rng, sensor):
    effect = sensor[3] + rng.normal(size=1500)
    start = graph((), (), (), (0, 1, 2), (3,))
    assert look_past_stand_ins(scorer_of(*sensor, effect), start, Monitor()) == start


def test_a_near_copy_gives_way_to_its_original(rng):
    original, slip, noise = rng.normal(size=(3, 1000))
    columns, start = (original, original + 0.02 * slip, original + noise), graph((), (0,), (1,))
    assert prefer_upstream(scorer_of(*columns), start, 20) == graph((), (0,), (0,))
    assert prefer_upstream(scorer_of(*columns, forbidden=[(0, 2)]), start, 20) == start


def test_twins_are_unlinked_and_share_causes_that_only_act_together(rng):
    *causes, disturbance, one, other = rng.normal(size=(8, 1500))
    signal = sum(causes[:3]) + causes[3] * causes[4] + 0.5 * disturbance
    columns = *causes, signal + 0.1 * one, signal + 0.1 * other
    start = graph(*[()] * 5, range(5), (0, 1, 2, 5))
    assert find_twins(scorer_of(*columns), start) == [(5, 6)]
    assert find_twins(scorer_of(*columns, required=[(5, 6)]), start) == []
    assert separate(scorer_of(*columns, forbidden=[(5, 6), (6, 5)]), start, [(5, 6)])[5:] == graph(range(5), range(5))


def readings(rng, blur, noises=(0.05, 0.09, 0.09)):
    """An even cause, read with `blur`, and a saturating effect of it for each size of noise."""
    cause = rng.uniform(-1, 1, 800)
    effects = [np.tanh(1.5 * (cause + size * rng.normal(size=800))) for size in noises]
    return cause + blur * rng.normal(size=800), *effects


def test_a_noisily_read_cause_gets_its_edges_back_from_its_sharpest_effect(rng):
    scorer, start = scorer_of(*readings(rng, 0.1)), graph((1,), (), (1,), (1,))
    (group,) = find_proxies(scorer, start)
    assert through_source(scorer, start, group) == graph((), (0,), (0,), (0,))


def test_an_exact_cause_or_knowledge_leaves_nothing_to_guess(rng):
    assert find_proxies(scorer_of(*readings(rng, 0)), graph((), (0,), (0,), (0,))) == []
    assert find_proxies(scorer_of(*readings(rng, 0.1), required=[(1, 0)]), graph((1,), (), (1,), (1,))) == []


def test_many_noisy_readings_raise_the_floor_and_the_notes_say_so(rng, links):
    noises = 0.05, 0.07, 0.09, 0.12, 0.14
    columns = {f"{name}{at}": column for name in "abc" for at, column in enumerate(readings(rng, 0.1, noises))}
    result = cv.learn(pd.DataFrame(columns))
    assert any("does not fit" in note for note in result.notes)
    assert any("noisy readings" in note and "guesses 'a0'" in note for note in result.notes)
    assert links(result.edges) == {f"{name}0{name}{at}" for name in "abc" for at in range(1, 6)}
    assert set(result.edges.oriented_by) == {"none"}
    assert not any("does not fit" in note for note in cv.learn(pd.DataFrame(columns), min_strength=0.01).notes)


def test_leftover_dependence_is_found_only_where_no_mechanism_fits(rng):
    cause, noise = rng.uniform(-1, 1, size=(2, 1500))
    skew_that_flips = np.sign(cause) * (rng.exponential(size=1500) - 1)
    assert leftover_dependence(scorer_of(cause, np.sin(3 * cause) + noise), graph((), (0,))) == 0
    assert leftover_dependence(scorer_of(cause, np.sin(3 * cause) + skew_that_flips), graph((), (0,))) > 50


def test_a_shared_code_for_not_measured_opens_an_arrow_until_it_is_declared(rng, arrows):
    cause, noise, chance = rng.uniform(size=(3, 1000))
    data = pd.DataFrame({"a": 5 + cause, "b": 5 + cause + noise}).mul(chance > 0.1, axis=0)
    assert arrows(cv.learn(data)) == {"a--b"}
    assert arrows(cv.learn(data, missing="0")) == {"a->b"}
