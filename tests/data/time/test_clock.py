"""Times as people write them, against the steps that they were written from."""

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._data.load import load_table
from causalvae._settings import Settings

KEPT = np.random.default_rng(0).permutation(np.delete(np.arange(60), [7, 20, 21]))  # shuffled, with steps lost
DAYS, MONTHS = pd.date_range("2020-01-06", periods=60), pd.date_range("1990-01-01", periods=60, freq="MS")
QUARTERS = pd.period_range("1990Q1", periods=60, freq="Q")
HOURS = pd.date_range("2021-10-30", periods=60, freq="h", tz="Europe/Berlin")  # through the repeated hour


def frame_with(**times) -> pd.DataFrame:
    frame = pd.DataFrame(times)
    return frame.assign(**dict(zip("ab", np.random.default_rng(0).standard_normal((2, len(frame))), strict=True)))


@pytest.mark.parametrize(
    ("times", "step"),
    [
        *(
            ({"t": DAYS.strftime(form)}, "1 day")
            for form in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%b %d, %Y")
        ),
        ({"t": DAYS.strftime("%Y%m%d").astype(int)}, "1 day"),
        ({"t": pd.bdate_range("2020-01-01", periods=60)}, "1 working day"),
        ({"t": pd.date_range("2019-12-30", periods=60, freq="7D").strftime("%G-W%V")}, "1 week"),
        *(({"t": MONTHS.strftime(form)}, "1 month") for form in ("%Y-%m", "%b-%y", "%B %Y")),
        ({"t": MONTHS + pd.offsets.MonthEnd()}, "1 month"),
        ({"t": MONTHS.year, "month": MONTHS.strftime("%b")}, "1 month"),
        ({"t": QUARTERS}, "1 quarter"),
        ({"t": QUARTERS.astype(str)}, "1 quarter"),
        ({"t": QUARTERS.year, "quarter": QUARTERS.quarter}, "1 quarter"),
        ({"t": HOURS}, "1 hour"),
        ({"t": HOURS.astype(str)}, "1 hour"),
        ({"t": 5 + 0.1 * np.arange(60)}, "0.1"),
        ({"t": [f"visit {number}" for number in range(1, 61)]}, "1"),
    ],
)
def test_steps_are_those_that_the_times_were_written_from(times, step):
    table = load_table(frame_with(**times).iloc[KEPT], Settings(time="t"))
    assert table.step_of_row.tolist() == KEPT.tolist()
    assert (table.timeline.clock.step, table.nodes) == (step, ("a", "b"))


def test_a_logger_may_jitter_and_an_index_may_hold_the_time():
    seconds = 600 * np.arange(60) + np.random.default_rng(1).uniform(-20, 20, 60)
    frame = frame_with(t=pd.to_datetime(seconds, unit="s")).iloc[KEPT].set_index("t").rename_axis(None)
    assert load_table(frame, Settings(time="index")).step_of_row.tolist() == KEPT.tolist()


@pytest.mark.parametrize(
    ("times", "options", "words"),
    [
        ([*range(30), 3], {}, r"repeats: row 30 .* as row 3 .*--subject"),
        ([*DAYS[:30].astype(str), "2020-02-31"], {}, r"'2020-02-31', in row 30 .* cannot be read"),
        (
            [f"{day:02}/{month:02}/2020" for day in range(1, 7) for month in range(1, 7)],
            {},
            "row 1 .* could be swapped",
        ),
        (np.random.default_rng(0).random(40), {}, r"too uneven .* row \d+ .*Average"),
        ([*range(30), None], {}, "is empty in 1 row, first in row 30"),
        (range(12), {"lags": 5}, "Too few steps.*fewer --lags"),
        (range(30), {"subject": "t"}, "both --time and --subject"),
    ],
)
def test_bad_times_are_refused_with_the_row_and_the_remedy(times, options, words):
    with pytest.raises(cv.InputError, match=words):
        cv.learn(frame_with(t=list(times)), time="t", **options)
