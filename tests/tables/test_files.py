import gzip
import io

import numpy as np
import pandas as pd
import pytest

from causalvae._table import limits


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
        ("a,b\nkg,cm\n" + "1,2\n" * 20, "If the next holds units"),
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
