import gzip
import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from causalvae._data import table as limits
from causalvae._data.read.inputs import read_frame
from causalvae._settings import Settings


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def with_row(text, position, row):
    lines = text.splitlines()
    return "\n".join([*lines[:position], row, *lines[position:]]) + "\n"


def income_as(frame, write, **options):
    return csv(frame.assign(income=frame.income.map(write)), **options)


def assert_same(table, clean):
    assert table.columns == clean.columns
    np.testing.assert_allclose(table.values, clean.values, rtol=1e-14)


SWAP_MARKS = str.maketrans(",.", ".,")
AS_PEOPLE_SAVE = {
    "clean": csv,
    "byte-order mark": lambda f: "\ufeff" + csv(f),
    "Windows line ends": lambda f: csv(f, lineterminator="\r\n"),
    "old Mac line ends": lambda f: csv(f, lineterminator="\r"),
    "tabs": lambda f: csv(f, sep="\t"),
    "bars": lambda f: csv(f, sep="|"),
    "semicolons": lambda f: csv(f, sep=";"),
    "decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "decimal commas and NA": lambda f: csv(f, sep=";", decimal=",", na_rep="NA"),
    "thousands commas": lambda f: income_as(f, "{:,.2f}".format),
    "thousands dots": lambda f: income_as(f, lambda x: f"{x:,.2f}".translate(SWAP_MARKS), sep=";", decimal=","),
    "currency and brackets": lambda f: income_as(f, lambda x: f"${x}" if x > 0 else f"(${-x})"),
    "real minus signs": lambda f: csv(f).replace("-", "−"),
    "everything quoted": lambda f: csv(f, quoting=1),
    "spaces after separators": lambda f: csv(f, sep=";").replace(";", "; "),
    "separator at line ends": lambda f: csv(f).replace("\n", ",\n"),
    "separator after data only": lambda f: csv(f).replace("\n", ",\n").replace(",\n", "\n", 1),
    "empty rows": lambda f: "\n\n" + with_row(with_row(csv(f), 5, ""), 1, ",,,,") + "\n,,,,\n",
    "title": lambda f: "Survey, spring\n\n" + csv(f),
    "padded title": lambda f: "Survey,,,,\n,,,,\n" + csv(f),
    "header twice": lambda f: with_row(csv(f), 60, csv(f).splitlines()[0]),
    "totals": lambda f: csv(f) + f"{f.age.sum()},{f.income.sum():.2f},Total,,\n",
    "saved index": lambda f: f.to_csv(),
    "row names from R": lambda f: f.set_axis(f.index + 1).to_csv().removeprefix(","),
}


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE)
def test_a_file_gives_the_clean_table(form, frame, load, save):
    assert_same(load(save(AS_PEOPLE_SAVE[form](frame))), load(frame))


def test_the_clean_table_holds_the_values(frame, load):
    table = load(frame)
    np.testing.assert_array_equal(table.values[:, [0, 1, 4]], frame[["age", "income", "change"]])
    assert [table.columns[2].levels[int(code)] for code in table.values[:, 2]] == frame.city.tolist()


def test_what_is_skipped_is_noted(frame, load, save):
    assert "1 title row" in load(save(AS_PEOPLE_SAVE["title"](frame))).notes[0]
    assert "row 122" in load(save(AS_PEOPLE_SAVE["totals"](frame))).notes[0]
    assert "saved index" in load(save(frame.to_csv())).notes[0]


def test_gzip_parquet_and_standard_input(frame, load, save, monkeypatch):
    assert_same(load(save(gzip.compress(csv(frame).encode()), "data.csv.gz")), load(frame))
    assert_same(load(save(frame.to_parquet(), "data.parquet")), load(frame))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(csv(frame).encode())))
    assert_same(load("-"), load(frame))


def test_excel(frame, load, refusal, tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["a survey"]}).to_excel(book, sheet_name="Read me", index=False)
        frame.to_excel(book, sheet_name="Spring", index=False, startrow=2)
        book.sheets["Spring"]["A1"] = "Survey"
    assert_same(load(path), load(frame))
    with pd.ExcelWriter(path, mode="a") as book:
        frame.head(50).to_excel(book, sheet_name="Autumn", index=False)
    assert "--sheet" in refusal(path)
    assert "nearest is 'Autumn'" in refusal(path, sheet="autum")
    assert_same(load(path, sheet="Autumn"), load(frame.head(50)))


@pytest.mark.parametrize(
    ("write", "flag", "options"),
    [
        (lambda f: csv(f).encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (lambda f: csv(f).encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (lambda f: csv(f.assign(city=f.city.str[:1]), sep=" "), "--sep", {"sep": "space"}),
        (lambda f: "site,north,year,2024,draft\n" + csv(f), "--skip-rows", {"skip_rows": 1}),
    ],
)
def test_a_message_names_the_flag_that_settles_it(write, flag, options, frame, load, refusal, save):
    path = save(write(frame))
    assert flag in refusal(path)
    np.testing.assert_array_equal(load(path, **options).values[:, 1], frame.income)


@pytest.mark.parametrize("sep", [";", "\t", "|"])
@pytest.mark.parametrize("whole_rows", [0, 150])
def test_a_dot_before_three_digits_is_not_guessed(sep, whole_rows, load, refusal, save):
    rows = [(str(k + 3), k % 7) for k in range(whole_rows)] + [(f"{k + 1}.500", k % 7) for k in range(20)]
    text = "a;b\n" + "".join(f"{a};{b}\n" for a, b in rows)
    path = save(text.replace(";", sep))
    assert "'1.500' could have a decimal point" in refusal(path)
    assert [load(path, decimal=mark).values[whole_rows, 0] for mark in ",."] == [1500, 1.5]
    assert load(save(text.replace(";", ","))).values[whole_rows, 0] == 1.5
    assert load(save((text + "0.500;1\n").replace(";", sep))).values[whole_rows, 0] == 1.5


@pytest.mark.parametrize(
    ("row", "units"),
    [
        (["years", "EUR", "", "-", "%"], ["years", "EUR", None, None, "%"]),
        (["[a]", "[k€]", "", "(yes/no)", "[1]"], ["a", "k€", None, "yes/no", None]),
        (["", "mg/dL", "", "", ""], [None, "mg/dL", None, None, None]),
        (["°C", "1", "n/a", "n/a", "m s-1"], ["°C", None, None, None, "m s-1"]),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_row_of_units_gives_the_columns_their_units(row, units, suffix, frame, load, tmp_path):
    written = pd.concat([pd.DataFrame([row], columns=frame.columns), frame.astype(object)])
    getattr(written, f"to_{suffix.replace('xlsx', 'excel')}")(path := tmp_path / f"data.{suffix}", index=False)
    table = load(path)
    assert [column.unit for column in table.columns] == units
    np.testing.assert_array_equal(table.values, load(frame).values)


@pytest.mark.parametrize(("name", "step"), [("Visit date", "D"), ("sampleDate", "h"), ("t", "MS"), ("period", "ME")])
def test_excels_numbers_for_dates_are_dates(name, step, numbers, load, save):
    dates = pd.Series(pd.date_range("2001-01-01", periods=200, freq=step))
    path = save(numbers.assign(**{name: 36892 + (dates - pd.Timestamp("2001-01-01")) / pd.Timedelta(days=1)}))
    assert read_frame(path, Settings())[name].tolist() == dates.tolist()
    assert name in load(path).left_out and name in load(path, continuous=name).nodes


def test_a_salary_is_no_date(numbers, load, save):
    assert "updated_pay" in load(save(numbers.assign(updated_pay=(45000 + 3000 * numbers.a).round() + numbers.b))).nodes


def test_a_comma_before_three_digits_is_not_guessed(load, refusal, save):
    path = save("a;b\n" + "".join(f"{k + 1},{k * k + 100};{k % 7}\n" for k in range(20)))
    assert "--decimal" in refusal(path)
    assert load(path, decimal=",").values[0, 0] == 1.1
    assert load(path, decimal=".").values[0, 0] == 1100


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ("\n\n,,\n", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,5\n", "Too few rows"),
        ("a\n" + "1.5\n2.5\n4\n" * 5, "Too few columns"),
        ("a,b,a\n" + "1,2,3\n" * 20, "repeated column names: 'a'"),
        ("0.5,0.25,3\n" + "1.5,2,3\n" * 20, "Add a row of names"),
        ("Survey,draft\npet,ill\n" + "cat,no\ndog,yes\n" * 20, "pass --skip-rows 1"),
        ("a,b,c\nHow old?,How tall?,-\n" + "1,2,3\n" * 20, "If the next describes the columns"),
        ("a,b,c\n" + "1,2,3\n" * 20 + "1,2", "Row 22 .* has 2 cells"),
        ("a,b,c\n" + "1,2,3\n" * 20 + "1,2,3,4\n", "Row 22 .* has 4 cells"),
        ("a,b,c\n1,2,3,4\n" + "1,2,3\n" * 20, "Row 2 .* has 4 cells"),
        ("a,b\n" + "1,5,2\n7,25,3\n" * 10, "2 names, but .* 3 cells"),
        ("a,b\n" + "1,2\n" * 20 + '1,"2\n3,4\n', "unclosed quote"),
    ],
)
def test_a_broken_file_is_refused_by_name(content, words, load, save):
    with pytest.raises(ValueError, match=words) as caught:
        load(save(content))
    assert "data.csv" in str(caught.value)


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet", "data.csv.gz", "data.xls"])
def test_a_file_that_is_not_what_its_suffix_says(name, refusal, save):
    assert name in refusal(save("a,b\n1,2\n", name))


def test_a_missing_file_and_a_folder(refusal, tmp_path):
    assert "no file" in refusal(tmp_path / "absent.csv")
    assert "is a folder" in refusal(tmp_path)


def test_a_typo_names_its_cell(frame, refusal, save):
    frame = frame.astype({"income": object})
    frame.loc[40, "income"] = "12o.5"
    message = refusal(save("Survey\n\n" + with_row(csv(frame), 9, "")))
    assert all(part in message for part in ("'income'", "row 45 of", "'12o.5'", "--missing"))


def test_odd_names_survive(numbers, load, save):
    names = ['say "hi"', "a:b", "back\\slash", "<b>", "혈압", "node"]
    assert load(save(numbers.set_axis(names, axis=1))).nodes == tuple(names)


def test_numbered_columns_are_a_header(numbers, load, save):
    assert load(save(numbers.set_axis(range(6), axis=1))).nodes == tuple("012345")


def test_an_option_for_another_kind_of_file_is_refused(frame, refusal, save):
    assert "--sep applies only" in refusal(frame, sep=";")
    assert "--sheet applies only" in refusal(save(frame), sheet="a")


def test_limits(refusal, save, monkeypatch):
    row = ",".join(f"x{k}" for k in range(5001)) + "\n"
    assert "limit is 5,000" in refusal(save(row * 2))
    assert "limit is 5,000,000" in refusal(np.broadcast_to(0.0, (5_000_001, 2)))
    assert "limit is 100,000,000 cells" in refusal(np.broadcast_to(0.0, (1_000_000, 101)))
    monkeypatch.setattr(limits, "MOST_BYTES", 10)
    assert "over the limit" in refusal(save("a,b\n" + "1,2\n" * 20))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_levels_and_domains_are_their_text(suffix, numbers, load, tmp_path):
    table = numbers.assign(version=["1.1", "1.10", "02", "2"] * 50, site=["01"] * 120 + ["1"] * 80)
    getattr(table, f"to_{suffix.replace('xlsx', 'excel')}")(path := tmp_path / f"data.{suffix}", index=False)
    loaded = load(path, categorical="version", domain="site")
    assert loaded.columns[-1].levels == ("1.1", "1.10", "02", "2") and loaded.domains == ("01", "1")


def test_files_are_joined_on_the_text_of_their_ids(numbers, load, save):
    ids = [f"{row:04}" for row in range(200)]
    first = save(numbers[["a"]].assign(id=ids), "a.csv")
    table = load([first, save(numbers[["b"]].assign(id=[*ids[:-1], "X1"]), "b.csv")], id="id")
    np.testing.assert_allclose(table.values[:199], numbers[["a", "b"]][:199])
    assert len(table.values) == 201
    table = load([first, save(numbers[["b"]].assign(id=[*ids[:-1], "199"]), "b.csv")], id="id")
    assert "'0199' in" in table.notes[1] and "'199' in" in table.notes[1]


def test_whole_numbers_that_a_gap_turned_into_floats_are_the_same_levels(numbers, load, save):
    numbers["group"] = np.arange(200) % 3
    paths = [save(numbers[:100], "a.csv"), save(numbers[100:].replace({"group": {2: np.nan}}), "b.csv")]
    assert load(paths, categorical="group").columns[-1].levels == ("0", "1", "2")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_long_ids_are_not_rounded_into_a_node(suffix, numbers, load, tmp_path):
    table = numbers.assign(key=pd.array([None, *range(10**18, 10**18 + 199 * 7, 7)], dtype="Int64"))
    getattr(table, f"to_{suffix}")(path := tmp_path / f"data.{suffix}", index=False)
    assert load(path).left_out == ("key",)


def test_levels_that_differ_in_normal_form_are_one(numbers, load):
    assert load(numbers.assign(x=["caf\u00e9", "cafe\u0301", "tea", "tea"] * 50)).columns[-1].levels == ("café", "tea")


@pytest.mark.parametrize("position", [0, 2, 6])
@pytest.mark.parametrize(("opening", "closing", "last"), [('"', '"', 150), ('"ok', 'ok"', 150), ('"', '"', 31)])
def test_stray_quotes_do_not_swallow_rows(opening, closing, last, position, numbers, refusal, save):
    numbers.insert(position, "note", "ok")
    numbers.loc[[30, last], "note"] = "OPEN", "CLOSE"
    message = refusal(save(csv(numbers).replace("OPEN", opening).replace("CLOSE", closing)))
    assert "line 32 of" in message and f"until line {last + 2}" in message


@pytest.mark.parametrize("position", [0, 1, 2])
def test_a_quoted_cell_may_hold_line_breaks(position, numbers, load, save):
    table = numbers[["a", "b"]].copy()
    table.insert(position, "note", ['Dear all,\nred, green, "blue"\n\nbye', "ok"] * 100)
    assert_same(load(save(table)), load(table))


def test_a_decimal_comma_may_first_appear_late(load, refusal, save):
    top = "dose;y\n" + "".join(f"0;{k % 7}\n" for k in range(120))
    path = save(top + "3,217;32\n1,049;13\n")
    assert "--decimal" in refusal(path)
    assert load(path, decimal=",").values[120, 0] == 3.217
    assert load(save(top + "3,217;32\n0,5;13\n")).values[120:, 0].tolist() == [3.217, 0.5]


def test_a_named_index_in_parquet_is_a_column(numbers, load, save):
    assert_same(load(save(numbers.set_index("a").to_parquet(), "data.parquet")), load(numbers))


def test_a_workbook_may_hold_its_negatives_as_text(frame, load, tmp_path):
    ledger = frame.assign(income=[x if x > 0 else f"({-x})" for x in frame.income])
    ledger.to_excel(path := tmp_path / "book.xlsx", index=False)
    assert_same(load(path), load(frame))


@pytest.mark.parametrize("cell", ["XFD1048576", "XFD3", "H900000"])
def test_a_stray_cell_in_a_workbook_is_named(cell, frame, refusal, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        frame.to_excel(book, index=False)
        book.sheets["Sheet1"][cell] = "x"
    assert f"Cell {cell} of" in refusal(path)


@pytest.mark.parametrize(
    ("name", "words"), [("a.sas7bdat", "a SAS file"), ("a.RData", "an R data"), ("a.csv", "suffix")]
)
def test_a_format_that_is_not_read_is_named(name, words, refusal, save):
    assert words in refusal(save(b"PK\x03\x04" + bytes(50), name))


def peak_memory(action):
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_small_file_takes_little_memory(frame, load, save):
    assert peak_memory(lambda: load(save(frame)))[1] < 50e6


@pytest.mark.parametrize(
    ("line", "words"),
    [(b"1,2\n", "limit is 5,000,000"), (b"1," * 499 + b"2\n", "100,000,000 cells"), (b"1", "no line break")],
    ids=["long", "wide", "one line"],
)
def test_a_compressed_file_beyond_the_limits_is_refused_before_it_is_held(line, words, refusal, save):
    path = save(gzip.compress(line * (10**6 // len(line))) * 1500, "data.csv.gz")
    message, peak = peak_memory(lambda: refusal(path))
    assert words in message and peak < 150e6


def test_parquet_beyond_the_limits_is_refused_from_its_footer(refusal, save, monkeypatch):
    path = save(pd.DataFrame(np.zeros((5_000_001, 2), bool), columns=["a", "b"]).to_parquet(), "data.parquet")
    monkeypatch.delattr("pyarrow.parquet.ParquetFile.read")
    assert "5,000,001 rows" in refusal(path)


def test_a_workbook_may_hold_durations(load, numbers, tmp_path):
    from openpyxl import Workbook

    book = Workbook()
    book.active.append(["a", "b", "wait"])
    for a, b, wait in numbers[["a", "b", "c"]].to_numpy().tolist():
        book.active.append([a, b, pd.Timedelta(seconds=round(600 + 100 * wait)).to_pytimedelta()])
    book.save(tmp_path / "data.xlsx")
    assert load(tmp_path / "data.xlsx").values[:, 2] == pytest.approx((600 + 100 * numbers["c"]).round())
