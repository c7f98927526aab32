import numpy as np
import pandas as pd
import pytest

from causalvae._data.frames import decode, encode, encode_domains, fill
from causalvae._data.table import Column

COLUMNS = (
    Column("dose"),
    Column("pet", "category", ("cat", "dog", "(rare)"), pooled=("eel", "owl")),
    Column("ill", "category", ("0", "1")),
    Column("seen", "category", ("False", "True")),
)


def test_encoding_agrees_with_loading_and_decoding_undoes_it(frame, load):
    table = load(frame)
    np.testing.assert_array_equal(encode(frame.iloc[:, ::-1], table.columns), table.values)
    pd.testing.assert_frame_equal(decode(table.values, table.columns).astype(frame.dtypes), frame)


def test_new_rows():
    rows = pd.DataFrame({"pet": ["owl", "dog", None], "dose": ["2.5", "NA", "0"], "ill": [1.0, np.nan, 0.0]})
    values = encode(rows, COLUMNS, missing=["dose=0", "other=1"])
    nan = np.nan
    np.testing.assert_array_equal(values, [[2.5, 2, 1, nan], [nan, 1, nan, nan], [nan, nan, 0, nan]])


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ({"pet": ["cat", "dgo"]}, "data row 2.*nearest is 'dog'"),
        ({"dose": ["1", "l"]}, "data row 2 has 'l'"),
        ({"dose": [np.inf]}, "infinity"),
        ({"other": [1]}, "none of the result's columns"),
    ],
)
def test_rows_that_do_not_fit(rows, words):
    with pytest.raises(ValueError, match=words):
        encode(pd.DataFrame(rows), COLUMNS)


def test_filling_changes_only_the_gaps():
    rows = pd.DataFrame({"who": ["a", "b"], "pet": ["owl", None], "ill": [0, np.nan], "seen": [True, None]}, [7, 7])
    before = rows.copy()
    filled = fill(rows, np.array([[1.5, 0, 1, 0], [2.5, 1, 1, 1]]), COLUMNS)
    expected = {"who": ["a", "b"], "pet": ["owl", "dog"], "ill": [0, 1], "seen": [True, True], "dose": [1.5, 2.5]}
    assert filled.to_dict("list") == expected and filled.index.tolist() == [7, 7]
    pd.testing.assert_frame_equal(rows, before)


def test_domains_of_new_rows():
    assert encode_domains(pd.DataFrame({"site": ["b", "a"]}), "site", ("a", "b")).tolist() == [1, 0]
    with pytest.raises(ValueError, match="row 2 has no 'site'"):
        encode_domains(pd.DataFrame({"site": ["b", None]}), "site", ("a", "b"))
