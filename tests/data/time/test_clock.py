"""Times as people write them, against the steps that they were written from."""

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._data.load import load_table
from causalvae._queries.new_rows import ordering_of
from causalvae._settings import Settings

KEPT = np.random.default_rng(0).permutation(np.delete(np.arange(60), [7, 20, 21]))  # shuffled, with steps lost
DAYS, MONTHS = pd.date_range("2020-01-06", periods=60), pd.date_range("1990-01-01", periods=60, freq="MS")
QUARTERS = pd.period_range("1990Q1", periods=60, freq="Q")
HOURS = pd.date_range("2021-10-30", periods=60, freq="h", tz="Europe/Berlin")  # through the repeated hour
WEEKS = pd.date_range("2015-06-01", periods=60, freq="7D").isocalendar()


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
        *(
            ({"t": [form.format(k) for k in range(1, 61)]}, "1")
            for form in ("visit {}", "wave-{}", "{} h", "FY20{:02}")
        ),
        *(({"t": [form.format(k) for k in range(-40, 20)]}, "1") for form in ("Day {}", "T{:+}", "D{}", "week_{}")),
        ({"t": [f"{k} days before" for k in range(60, 0, -1)]}, "1"),
        *(
            ({"t": HOURS.tz_convert("UTC").strftime(form)}, "1 hour")
            for form in ("%Y%m%dT%H%M%S", "%c", "%b %d %Y %I%p")
        ),
        ({"t": [f"Day −{k}" for k in range(60, 0, -1)]}, "1"),
        *(
            ({"t": DAYS.strftime(form)}, "1 day")
            for form in ("%y-%m-%d", "%d%m%Y", "%d%b%Y", "%A, %d %B %Y", "%Y年%m月%d日")
        ),
        *(({"t": DAYS.strftime(form).astype(int)}, "1 day") for form in ("%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y")),
        *(({"t": MONTHS.strftime(form)}, "1 month") for form in ("%m.%Y", "%m/%y", "%YM%m", "%y-%b")),
        *(({"t": MONTHS.strftime(form).astype(float)}, "1 month") for form in ("%m.%Y", "%Y.%m", "%Y%m", "%m%Y")),
        ({"t": pd.date_range("1966-01-01", periods=60, freq="MS").strftime("%b-%y")}, "1 month"),  # over 68 and 69
        ({"t": pd.date_range("1997-01-01", periods=60, freq="MS").strftime("%d/%m/%y")}, "1 month"),
        ({"t": [f"{1580 + k // 12}-{k % 12 + 1:02}-01" for k in range(60)]}, "1 month"),
        *(({"t": [f"{y}{mark}{(y + 1) % 100:02}" for y in range(1960, 2020)]}, "1") for mark in "-/"),
        *(({"t": QUARTERS.strftime(form)}, "1 quarter") for form in ("Q%q %Y", "%Y.%q", "%qQ%y", "%Y:Q%q")),
        ({"t": WEEKS.year.to_numpy(), "week": WEEKS.week.to_numpy()}, "1 week"),
        ({"t": 2015 + np.arange(60) // 52, "week": np.arange(60) % 52 + 1}, "1 week"),  # ISO's 2015 has 53
        ({"t": (100 * WEEKS.year + WEEKS.week).to_numpy(int)}, "1 week"),
        *(({"t": HOURS.strftime(form)}, "1 hour") for form in ("%Y-%m-%d %H:%M %Z", "%d.%m.%Y %H:%M:%S%z")),
        ({"t": HOURS.tz_convert("America/Chicago").strftime("%m/%d/%Y %I:%M %p %Z")}, "1 hour"),
        ({"t": pd.date_range("2001-01-31", periods=60, freq="2597470s")}, "30.1 days"),
    ],
)
def test_steps_are_those_that_the_times_were_written_from(times, step):
    table = load_table(frame_with(**times).iloc[KEPT], Settings(time="t"))
    assert table.step_of_row.tolist() == KEPT.tolist()
    assert (table.timeline.clock.step, table.nodes) == (step, ("a", "b"))


@pytest.mark.parametrize(("zone", "start"), [("Europe/Paris", "2021-03-01"), ("America/Denver", "2022-03-01")])
def test_local_times_go_on_through_the_hour_that_is_skipped_and_the_one_that_repeats(zone, start):
    local = pd.date_range(start, periods=6500, freq="h", tz=zone).strftime("%Y-%m-%d %H:%M")
    assert local.has_duplicates
    assert load_table(frame_with(t=local), Settings(time="t")).step_of_row.tolist() == list(range(6500))


def test_a_few_new_rows_are_read_as_the_learned_ones_were_and_another_step_is_refused():
    frame = frame_with(t=pd.date_range("1958-01-01", periods=200, freq="MS").strftime("%d/%m/%y"))
    timeline = cv.learn(frame, time="t", mechanism="linear")._view.record.timeline
    assert ordering_of(timeline, frame.iloc[[3, 4]], None).step_of_row.tolist() == [3, 4]
    with pytest.raises(cv.InputError, match=r"step of 1 month .* step of 1 quarter"):
        ordering_of(timeline, frame.iloc[::3], None)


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
            "row 1 .* in another order",
        ),
        (np.random.default_rng(0).random(40), {}, r"too uneven .* row \d+ .*Average"),
        ([f"T-{k}" for k in range(1, 31)], {}, "count up or down"),
        (DAYS.strftime("%b-%d"), {}, "no year"),
        ([*range(30), None], {}, "is empty in 1 row, first in row 30"),
        (range(12), {"lags": 5}, "Too few steps.*fewer --lags"),
        (range(30), {"subject": "t"}, "both --time and --subject"),
    ],
)
def test_bad_times_are_refused_with_the_row_and_the_remedy(times, options, words):
    with pytest.raises(cv.InputError, match=words):
        cv.learn(frame_with(t=list(times)), time="t", **options)
