"""Filling in, against the closed form: b = 2a + noise, so b given a is N(2a, 0.5²)."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import causalvae as cv


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    a = rng.normal(size=1500)
    sign = np.where(a + rng.logistic(0, 0.3, 1500) > 0, "high", "low")
    return pd.DataFrame({"a": a, "b": 2 * a + rng.normal(0, 0.5, 1500), "sign": sign})


@pytest.fixture(scope="module")
def result(data):
    return cv.learn(data, mechanism="linear", missing={"b": -99})


def test_gaps_get_their_conditional_mean_and_spread(result):
    frame = pd.DataFrame({"note": list("xyz"), "b": [np.nan, -99, 0.25], "a": [1.5, -1.5, 0.1]}, index=[7, 7, 3])
    before = frame.copy()
    filled, spread = result.impute(frame, uncertainty=True)
    assert list(filled.b) == [pytest.approx(3, abs=0.3), pytest.approx(-3, abs=0.3), 0.25]
    assert list(spread.b) == [pytest.approx(0.5, abs=0.2), pytest.approx(0.5, abs=0.2), 0]
    assert list(filled.sign[:2]) == ["high", "low"]
    pd.testing.assert_frame_equal(filled[["note", "a"]], frame[["note", "a"]])
    pd.testing.assert_frame_equal(frame, before)


def test_the_command_fills_a_file_and_never_replaces_it(result, data, cli):
    result.save("r.json")
    data.head(50).assign(b=data.b.where(data.index >= 10)).to_csv("gaps.csv", index=False)
    done = cli("impute", "r.json", "gaps.csv", "-o", "filled.csv", "--uncertainty", "spread.csv")
    filled, spread = pd.read_csv("filled.csv"), pd.read_csv("spread.csv")
    assert done.err.splitlines() == ["Filled 10 cells.", "Wrote filled.csv, spread.csv"]
    assert np.abs(filled.b - 2 * filled.a)[:10].max() < 0.4
    assert np.allclose(filled.b[10:], data.b[10:50])
    assert list(spread.b > 0) == [True] * 10 + [False] * 40
    assert cli("impute", "r.json", "gaps.csv", "-o", "gaps.csv").status == 2


def test_the_command_joins_modalities_and_keeps_every_id(data, cli):
    table = data.head(300).rename_axis("patient").reset_index()
    table[["patient", "a"]][20:].to_csv("lab.csv", index=False)
    table[["patient", "b"]][:-20].to_csv("scan.csv", index=False)
    cli("learn", "lab.csv", "scan.csv", "--id", "patient", "--mechanism", "linear", "-o", "r.json")
    assert cli("impute", "r.json", "lab.csv", "scan.csv", "-o", "all.csv").status == 0
    filled = pd.read_csv("all.csv").sort_values("patient", ignore_index=True)
    assert list(filled.patient) == list(range(300))
    assert np.abs(filled.a - table.a)[:20].mean() < 0.4


def test_each_row_is_filled_for_its_own_domain(data, cli):
    data[["a", "b"]][:400].to_csv("home.csv", index=False)
    data[["a", "b"]].assign(b=data.b + 10)[400:800].to_csv("away.csv", index=False)
    cli("learn", "home.csv", "away.csv", "--mechanism", "linear", "-o", "r.json")
    result, row = cv.load("r.json"), pd.DataFrame({"a": [0.0]})
    assert result.impute(row, domain="home").b[0] == pytest.approx(0, abs=0.5)
    assert result.impute(row, domain="away").b[0] == pytest.approx(10, abs=0.5)
    with pytest.raises(cv.InputError, match="home, away"):
        result.impute(row)


def test_a_table_of_other_columns_is_refused(result):
    with pytest.raises(cv.InputError, match="none of the result's columns"):
        result.impute(pd.DataFrame({"other": [1.0]}))


WRITTEN = """key,zip,phone,version,note,a,b,sign
1234567890123456789,06942,+4930590079,1.1,"x, ""y""\",1.50,,high
1234567890123456796,09493,+4930566116,1.10,  혈압 ,-1.5e0,-3.00,
,10115,+4930210868,1.1,NA,1,2,high
"""


def cells(content, sep=","):
    return pd.read_csv(io.StringIO(content), sep=sep, dtype=str, keep_default_na=False)


def test_every_cell_but_the_gaps_comes_back_as_written_in_utf8(result, cli, monkeypatch):
    result.save("r.json")
    Path("in.csv").write_bytes(WRITTEN.encode())
    monkeypatch.setattr("sys.stdout", out := io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    assert cli("impute", "r.json", "in.csv").status == 0
    filled, expected = cells(out.buffer.getvalue().decode()), cells(WRITTEN)
    assert float(filled.b[0]) == pytest.approx(3, abs=0.3)
    expected.loc[0, "b"], expected.loc[1, "sign"] = filled.b[0], "low"
    pd.testing.assert_frame_equal(filled, expected)


@pytest.mark.parametrize("name", ["out.parquet", "out.xlsx"])
def test_typed_files_hold_codes_as_text_and_numbers_as_numbers(name, result, cli):
    result.save("r.json")
    Path("in.csv").write_bytes(WRITTEN.encode())
    cli("impute", "r.json", "in.csv", "-o", name)
    filled = pd.read_parquet(name) if name == "out.parquet" else pd.read_excel(name, dtype=object)
    assert filled.loc[1].tolist()[:4] == ["1234567890123456796", "09493", "+4930566116", "1.10"]
    assert filled.loc[1].tolist()[5:] == [-1.5, -3, "low"]


def test_decimal_commas_are_kept_and_used(result, cli):
    result.save("r.json")
    Path("in.csv").write_text("a;b;sign\n1,50;;high\n-1,5;-3,0;low\n")
    filled = cells(cli("impute", "r.json", "in.csv").out, sep=";")
    assert filled.a.tolist() == ["1,50", "-1,5"] and float(filled.b[0].replace(",", ".")) == pytest.approx(3, abs=0.3)
    assert "." not in filled.b[0]


def test_levels_that_look_like_numbers_are_filled_as_text(data, cli):
    table = data[["a"]].assign(version=np.where(data.a > 0, "1.10", "1.1"))[:300]
    table.to_csv("all.csv", index=False)
    cli("learn", "all.csv", "--categorical", "version", "--mechanism", "linear", "-o", "r.json")
    Path("in.csv").write_text("a,version\n2,\n-2,\n,1.10\n")
    filled = cells(cli("impute", "r.json", "in.csv").out)
    assert filled.version.tolist() == ["1.10", "1.1", "1.10"] and float(filled.a[2]) > 0.5


def test_a_named_index_and_awkward_cells_are_written(result, data, cli):
    result.save("r.json")
    when = pd.Timestamp("2020-01-01 09:00", tz="Asia/Seoul")
    data[:3].assign(when=when, key=10**18 + 1, note="#N/A").rename_axis("patient").to_parquet("in.parquet")
    assert cli("impute", "r.json", "in.parquet", "-o", "out.xlsx").status == 0
    row = pd.read_excel("out.xlsx", dtype=object, keep_default_na=False).loc[2, ["patient", "when", "key", "note"]]
    assert row.tolist() == [2, "2020-01-01T09:00:00+09:00", str(10**18 + 1), "#N/A"]
    data[:3].assign(note=[1, "a", 2]).to_excel("mixed.xlsx", index=False)
    cli("impute", "r.json", "mixed.xlsx", "-o", "out.parquet")
    assert pd.read_parquet("out.parquet").note.tolist() == ["1", "a", "2"]
    data[:3].assign(note=["ok", "a\x0bb", "c\rd"]).to_parquet("in.parquet")
    assert "row 3 of column 'note'" in cli("impute", "r.json", "in.parquet", "-o", "out.xlsx").err
    cli("impute", "r.json", "in.parquet", "-o", "out.csv")
    assert pd.read_csv("out.csv").note.tolist() == ["ok", "a\x0bb", "c\rd"]


def test_a_column_in_another_case_is_not_invented(result):
    with pytest.raises(cv.InputError, match="column 'b', and the table has 'B'"):
        result.impute(pd.DataFrame({"a": [1.0], "B": [2.0]}))


def test_whatever_can_be_learned_from_can_be_filled(result, data, tmp_path):
    rows = pd.DataFrame({"a": [1.5, -1.5], "b": [np.nan, -3], "sign": ["high", "low"]})
    rows.to_csv(tmp_path / "in.csv", index=False)
    expected = result.impute(rows).b.tolist()
    modalities = {"one": rows[["a"]], "two": rows[["b", "sign"]]}
    for form in (pa.Table.from_pandas(rows), rows.set_index("a"), tmp_path / "in.csv", modalities):
        assert result.impute(form).b.tolist() == expected
    from_array = cv.learn(data[["a", "b"]].to_numpy()[:300], mechanism="linear")
    for form in (np.array([[1.5, np.nan]]), [[1.5, None]]):
        assert from_array.impute(form).x1[0] == pytest.approx(3, abs=0.3)


def test_the_command_never_replaces_the_table_that_was_learned_from(data, cli):
    data.to_csv("learned.csv", index=False)
    data.head(20).to_csv("new.csv", index=False)
    cv.fit("learned.csv", [("a", "b")], mechanism="linear").save("r.json")
    before = Path("learned.csv").read_bytes()
    for option in ("-o", "--uncertainty"):
        done = cli("impute", "r.json", "new.csv", option, "learned.csv")
        assert done.status == 2 and "would be overwritten" in done.err
    assert Path("learned.csv").read_bytes() == before
