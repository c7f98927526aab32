from itertools import product

import numpy as np
import pandas as pd
import pytest

import causalvae as cv


@pytest.fixture
def note(load):
    return lambda frame, **options: load(frame, **options).dependent_rows


def series(memory, rows, seed):
    x = np.random.default_rng(seed).normal(size=(rows, 3))
    for row in range(1, rows):
        x[row] += memory * x[row - 1]
    return pd.DataFrame(x, columns=list("abc"))


def survey(rows, seed):
    rng = np.random.default_rng(seed)
    age, score, region = rng.integers(18, 90, rows), rng.normal(size=rows), rng.integers(0, 20, rows)
    frame = pd.DataFrame({"age": age, "score": score, "region": [f"r{k}" for k in region]})
    frame["sex"] = rng.choice(["f", "m"], rows)
    frame["pay"] = np.sin(age / 15) + score + rng.normal(size=20)[region] + rng.normal(0, 0.5, rows)
    return frame.assign(echo=score + rng.normal(0, 0.1, rows), wear=age + rng.normal(0, 2, rows))


def visits(subjects, each, seed=0):
    rng = np.random.default_rng(seed)
    who = np.arange(subjects).repeat(each)
    return who, pd.DataFrame(rng.normal(size=(subjects, 3))[who] + rng.normal(size=(len(who), 3)), columns=list("abc"))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("memory", "rows"), [(1, 150), (0.8, 300), (0.4, 2000)])
def test_series_are_noted_until_shuffled(memory, rows, seed, note):
    frame = series(memory, rows, seed)
    assert "follows from those before" in note(frame)
    assert "follows from those before" in note(frame.assign(lap=np.arange(rows) // 12, leg=np.arange(rows) % 12))
    assert note(frame.sample(frac=1, random_state=0)) is None


def test_walks_with_a_strong_drift_are_noted(note):
    assert note(series(1, 300, 0).add(0.8 * np.arange(300), axis=0))


@pytest.mark.parametrize("rows", [200, 2000])
@pytest.mark.parametrize(
    "keys", [["score"], ["age"], ["region"], ["age", "score"], ["region", "pay"], ["sex", "region", "age", "score"]]
)
def test_sorted_rows_are_not(keys, rows, note):
    frame = survey(rows, rows).sort_values(keys)
    assert note(frame) is None
    assert note(frame, ignore=keys) is None
    assert note(frame, domain="sex") is None


@pytest.mark.parametrize("noise", [0.01, 0.3])
def test_a_designed_grid_is_not(noise, note):
    grid = pd.DataFrame(product(range(4), range(16), range(20)), columns=list("abc"))
    grid["y"] = grid.a + np.sin(grid.b / 4) + np.sqrt(grid.c) + np.random.default_rng(0).normal(0, noise, len(grid))
    assert note(grid) is None


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("name", "subjects", "each", "label"),
    [
        ("k", 200, 4, "s{}".format),
        ("k", 60, 20, "s{}".format),
        ("k", 30, 10, int),
        ("k", 300, 2, int),
        ("Patient", 12, 10, "p{}".format),
    ],
)
def test_a_repeating_id_makes_subjects_unless_ignored(name, subjects, each, label, shuffle, load):
    who, frame = visits(subjects, each)
    frame[name] = list(map(label, who))
    frame = frame.sample(frac=1, random_state=0) if shuffle else frame
    table = load(frame)
    assert (table.timeline.subject, table.timeline.subjects, table.dependent_rows) == (name, subjects, None)
    assert table.nodes == ("a", "b", "c") and f"--ignore {name!r}" in table.timeline.undeclared
    table = load(frame, ignore=name)
    assert table.timeline is None and f"the same {name!r} are alike" in table.dependent_rows


def test_knowledge_keeps_an_id_as_a_node_only_if_it_needs_an_edge_of_it():
    who, frame = visits(80, 5)
    frame["region"] = who
    assert cv.learn(frame, forbid="*->region", mechanism="linear").edges.empty
    assert "region" in cv.learn(frame, require="region->a", mechanism="linear").nodes


def test_an_id_whose_rows_have_nothing_in_common_changes_nothing(load):
    table = load(series(0, 600, 0).assign(subject=np.arange(600) // 6))
    assert table.timeline is None and table.dependent_rows is None


DAYS = pd.date_range("2021-03-01", periods=200)


@pytest.mark.parametrize(
    "times",
    [
        {"when": DAYS},
        {"Datum": DAYS.strftime("%d.%m.%Y")},
        {"packed": DAYS.strftime("%Y%m%d").astype(int)},
        {"period": pd.period_range("1970Q1", periods=200, freq="Q").astype(str)},
        {"week_no": np.arange(200)},
        {"year": 2000 + np.arange(200) // 12, "month": 1 + np.arange(200) % 12},
        {"date": DAYS[np.arange(200) // 24].astype(str), "hour": np.arange(200) % 24},
    ],
)
def test_times_make_a_series_in_any_row_order_if_rows_depend_along_them(times, load):
    order = np.random.default_rng(0).permutation(200)
    table = load(series(0.5, 200, 0).assign(**times).iloc[order])
    assert table.timeline.time == tuple(times) and table.step_of_row.tolist() == order.tolist()
    assert table.nodes == ("a", "b", "c")
    assert load(series(0, 200, 0).assign(**times).iloc[order]).timeline is None


def test_an_index_of_dates_counts_and_options_overrule(load):
    frame = series(1, 200, 0)
    assert load(frame.set_axis(DAYS)).timeline.time == ("index",)
    assert load(frame.assign(date=DAYS), ignore="date").timeline is None
    assert load(frame.assign(date=DAYS), method="notears").timeline is None
    assert "day" in load(frame.assign(day=np.arange(200)), continuous="day").nodes


@pytest.mark.parametrize("seed", range(3))
def test_birth_dates_make_no_series_though_age_has_effects(seed, load):
    frame = survey(1000, seed)
    days = 365 * frame.age + np.random.default_rng(seed).integers(0, 365, 1000)
    for name in ("born", "date"):
        assert load(frame.assign(**{name: pd.Timestamp("2020-01-01") - pd.to_timedelta(days, "D")})).timeline is None


def test_a_series_at_uneven_times_is_refused(refusal):
    days = np.sort(np.random.default_rng(0).choice(100_000, 300, replace=False))
    frame = series(0.95, 300, 0).assign(date=pd.to_datetime(days, unit="h")).sample(frac=1, random_state=0)
    assert "time series along 'date'" in refusal(frame) and "--ignore 'date'" in refusal(frame)


@pytest.mark.parametrize("options", [{}, {"time": "date"}])
def test_a_few_series_side_by_side_are_told_apart(options, load):
    shops = [series(0.6, 200, seed).assign(date=DAYS, shop=shop) for seed, shop in enumerate("ABC")]
    timeline = load(pd.concat(shops), **options).timeline
    assert (timeline.time, timeline.subject, timeline.subjects) == (("date",), "shop", 3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"subject": "id"},
        {"subject": "id", "domain": "centre"},
        {"subject": "id", "domain": "centre", "time": "k"},
        {"subject": ["centre", "id"], "time": "k"},
        {"subject": "id,centre"},
    ],
)
def test_ids_that_start_again_at_each_site_are_different_subjects(options, load):
    who, frame = visits(90, 6)
    frame = frame.assign(id=who % 30, centre=np.array(["x", "y", "z"])[who // 30], k=np.arange(540) % 6)
    assert load(frame, **options).timeline.subjects == 90


def test_subjects_who_meet_every_condition_stay_whole(load):
    who, frame = visits(40, 6)
    frame = frame.assign(id=who, arm=["x", "y"] * 120)
    assert (
        load(frame, subject="id").timeline.subjects == load(frame, subject="id", domain="arm").timeline.subjects == 40
    )


def test_case_does_not_split_an_id_and_leading_zeros_do(load, save):
    who, frame = visits(20, 6)
    table = load(frame.assign(id=[f"{'Pp'[row % 2]}{k:03}" for row, k in enumerate(who)]), subject="id")
    assert table.timeline.subjects == 20 and any("'P000' and 'p000'" in note for note in table.notes)
    path = save(frame.assign(id=[f"{k - 10:03}" if k >= 10 else str(k) for k in who]))
    for table in (load(path, subject="id"), load(path)):
        assert table.timeline.subjects == 20 and any("leading zeros" in note for note in table.notes)


def test_unrelated_walks_get_no_edge_and_the_summary_says_why():
    result = cv.learn(series(1, 200, 0).assign(date=DAYS).sample(frac=1, random_state=0), mechanism="linear")
    assert (result.edges.source == result.edges.target).all() and "time series along 'date'" in str(result)


def test_the_note_comes_first_in_a_result():
    result = cv.learn(series(1, 150, 0).assign(const=1), mechanism="linear")
    assert result.notes[0].startswith("The rows are not independent") and "unreliable" in result.notes[0]


def growth(subjects, seed, times=(0, 2, 4, 7, 12, 13)):
    """Units that are numbered in the order of their size, and that grow by far more than they differ."""
    rng = np.random.default_rng(seed)
    who, time = np.arange(subjects).repeat(len(times)), np.tile(times, subjects)
    size = np.sort(rng.normal(size=subjects))[who] + 3 * time + rng.normal(0, 0.5, len(who))
    return pd.DataFrame({"k": who + 1, "time": time, "size": size, "food": rng.normal(size=len(who))})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("name", "subjects"), [("firm", 10), ("chick", 50), ("subject", 8)])
def test_a_number_that_forms_a_panel_with_the_time_makes_subjects(name, subjects, seed, load):
    timeline = load(growth(subjects, seed).rename(columns={"k": name})).timeline
    assert (timeline.subject, timeline.subjects) == (name, subjects)


def test_an_amount_that_is_crossed_with_the_time_stays_a_node(load):
    frame = growth(10, 0)
    assert "dose" in load(frame.rename(columns={"k": "dose"})).nodes
    assert "k" in load(frame.assign(k=2**frame.k)).nodes


@pytest.mark.parametrize("seed", range(3))
def test_a_measurement_is_no_id_for_having_na_in_it_or_a_patient_in_its_name(seed, load, save):
    rng = np.random.default_rng(seed)
    area = rng.lognormal(5, 0.8, 1500).round()
    frame = pd.DataFrame({"area": area, "price": np.log(area) + rng.normal(0, 0.2, 1500)})
    with_gaps = frame.assign(area=frame.area.mask(frame.index < 30)).to_csv(index=False, na_rep="NA")
    assert load(save(with_gaps)).nodes == ("area", "price")
    stepped = pd.DataFrame({"patient_age": (age := rng.integers(20, 32, 1500)), "y": age + rng.normal(0, 0.3, 1500)})
    assert load(stepped).nodes == ("patient_age", "y")


def test_an_id_may_have_a_letter_among_its_numbers(load):
    who, frame = visits(80, 4)
    assert load(frame.assign(subject=[f"{k}a" if k == 7 else str(k) for k in who])).timeline.subjects == 80


def test_a_table_that_is_one_column_of_several_series_is_told_so(refusal):
    long = series(0.8, 200, 0).assign(date=DAYS).melt("date", var_name="gas")
    assert "same 'gas'" in refusal(long) and "give each its own column" in refusal(long)


def test_a_numbered_panel_is_found_along_dates_or_a_time_that_was_named(load):
    frame = growth(20, 0, times=range(6))
    assert load(frame.rename(columns={"time": "round"}), time="round").timeline.subject == "k"
    assert load(frame.assign(date=DAYS[frame.pop("time")])).timeline.subject == "k"


def test_a_panel_at_uneven_times_is_refused_for_that_and_not_for_repeats(refusal):
    message = refusal(growth(20, 0, times=(0, 2, 4, 6, 8, 9)), time="time")
    assert "too uneven" in message and "repeats" not in message
