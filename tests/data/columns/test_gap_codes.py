import numpy as np
import pandas as pd
import pytest

from causalvae._data.columns.gap_codes import gap_codes
from causalvae._data.frames import encode

RNG = np.random.default_rng(0)
RATING, SCORE = RNG.integers(1, 6, 900), RNG.normal(50, 8, 900).round(1)
PAY = np.where(RNG.random(900) < 0.3, 0, RNG.lognormal(10, 0.7, 900).round())


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        *((RATING, codes) for codes in [(97, 98, 99), (9,), (8, 9), (7, 8, 9), (8,), (77, 88), (-1,), (-9, -8, 99)]),
        (RNG.integers(1, 8, 900), (9,)),
        (RNG.integers(0, 11, 900), (88, 99)),
        (RNG.integers(18, 86, 900), (99,)),
        *((SCORE, codes) for codes in [(-999,), (999.9,), (-99.9,), (99,), (9998, 9999), (-1,)]),
        *((RNG.normal(size=900), codes) for codes in [(-9999,), (-9,), (9,)]),
        *((PAY, codes) for codes in [(-2, -1), (9999999,), (-99,)]),
    ],
)
def test_codes_are_found(values, codes):
    assert gap_codes(np.r_[values, np.repeat(codes, 20), np.nan]) == codes


def test_one_cell_is_a_code_only_far_from_all_others():
    assert gap_codes(np.r_[SCORE, -999]) == (-999,)
    assert gap_codes(np.r_[SCORE, 99]) == ()


@pytest.mark.parametrize(
    "values",
    [(1, 3, 9), (0, 3, 6, 9), (3, 4, 5, 6, 8), (1, 2, 4, 8), (-1, 0, 1), (-2, -1, 1, 2), (-1, 1), range(100), (0, 99)],
)
def test_levels_of_a_design_are_no_codes(values):
    assert gap_codes(np.repeat(list(values), 40).astype(float)) == ()


def test_a_scale_that_runs_through_zero_has_no_codes():
    assert gap_codes(np.repeat([-9.0, -8, -7, -5, -3, -2, -1, 0, 2, 3, 4, 5, 8, 10], 3)) == ()
    assert gap_codes(np.r_[RATING, [-3, -2, -1] * 20].astype(float)) == (-3, -2, -1)


def test_true_tails_are_left_alone():
    rng = np.random.default_rng(1)
    draws = [
        lambda rows: rng.poisson(2.5, rows),
        lambda rows: rng.geometric(0.45, rows) - 1,
        lambda rows: rng.geometric(0.06, rows),
        lambda rows: rng.lognormal(2, 0.8, rows).round(),
        lambda rows: np.minimum(rng.normal(80, 10, rows).round(), 99),
        lambda rows: rng.normal(6, 2.5, rows).round(),
    ]
    assert sum(bool(gap_codes(1.0 * draw(rows))) for draw in draws for rows in (50, 500) for _ in range(150)) <= 2


def test_codes_are_gaps_in_new_rows_too_unless_the_column_is_declared(load):
    frame = pd.DataFrame({"x": np.r_[RATING, [98, 99] * 9], "yes": np.r_[RATING % 2 + 1, [9] * 18]})
    table = load(frame)
    assert table.columns[1].levels == ("1", "2") and np.isnan(table.values).sum() == 36
    assert "98 and 99 in 'x'; 9 in 'yes'" in table.notes[0]
    assert np.isnan(encode(frame.tail(1), table.columns)).all()
    assert not np.isnan(load(frame, continuous="x", categorical="yes").values).any()


@pytest.mark.parametrize("seed", range(3))
def test_numbers_are_groups_only_if_their_order_means_nothing(seed, load):
    rng = np.random.default_rng(seed)
    clinic, age = rng.integers(1, 31, 1500), rng.integers(20, 50, 1500)
    y = rng.normal(size=31)[clinic] + np.sin(age / 4) + rng.normal(size=1500)
    frame = pd.DataFrame({"clinic": clinic, "age": age, "y": y})
    assert [len(column.levels) for column in load(frame).columns] == [30, 0, 0]
    assert not load(frame, continuous="clinic").columns[0].levels
