import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._io.saved.results import FORMAT_VERSION
from causalvae._monitor import Monitor
from causalvae._run import run
from causalvae._settings import Settings

SAVED = Path(__file__).parent
NEWEST = SAVED / f"format-{FORMAT_VERSION}.json"


@pytest.fixture(scope="module")
def learned():
    data = cv.simulate(nodes=4, rows=300, edges_per_node=1, missing=0.05, categorical=0.25).data
    return data, cv.learn(data, mechanism="linear")


def test_a_loaded_result_answers_as_the_original_did(learned, tmp_path):
    data, result = learned
    result.save(tmp_path / "r.json")
    loaded = cv.load(tmp_path / "r.json")
    for table in ("edges", "adjacency", "columns", "shifts", "checks"):
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(result, table))
    assert (loaded.notes, loaded.training) == (result.notes, result.training)
    pd.testing.assert_frame_equal(loaded.sample(20), result.sample(20))
    pd.testing.assert_frame_equal(loaded.impute(data), result.impute(data))
    cause, outcome = result.edges.loc[0, ["source", "target"]]
    assert loaded.effect(cause, outcome, data=data) == result.effect(cause, outcome)


def test_the_same_run_saves_the_same_bytes_and_no_rows(learned, tmp_path):
    data, result = learned
    result.save(tmp_path / "first.json")
    cv.learn(data, mechanism="linear").save(tmp_path / "second.json")
    text = (tmp_path / "first.json").read_text()
    assert text == (tmp_path / "second.json").read_text()
    saved_numbers = set(map(float, re.findall(r"-?\d+\.\d+(?:e[-+]?\d+)?", text)))
    assert data.select_dtypes("number").isin(saved_numbers).to_numpy().mean() < 0.05  # extremes and a few quantiles


def test_loading_and_saving_loses_nothing(tmp_path):
    cv.load(NEWEST).save(tmp_path / "again.json")
    again, original = (json.loads(path.read_bytes()) for path in (tmp_path / "again.json", NEWEST))
    assert again | {"written_by": ""} == original | {"written_by": ""}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_still_opens_and_means_the_same(version):
    path = SAVED / f"format-{version}.json"
    result, then = cv.load(path), pd.read_csv(path.with_suffix(".quartiles.csv"))
    assert list(result.edges.strength) == [edge["strength"] for edge in json.loads(path.read_bytes())["edges"]]
    now = result.sample(20_000)[then.columns].quantile([0.25, 0.5, 0.75]).to_numpy()
    assert np.abs((now - then) / (then.iloc[2] - then.iloc[0])).to_numpy().max() < 0.05


def test_blocks_of_format_2_open_whole_and_fill_gaps_as_they_did(tmp_path):
    """Both files are from the release that wrote format 2, in which a block entered as its principal components."""
    path = SAVED / "format-2-blocks.json"
    result, then = cv.load(path), pd.read_csv(path.with_suffix(".filled.csv"))
    assert list(result.edges.strength) == [edge["strength"] for edge in json.loads(path.read_bytes())["edges"]]
    assert list(result.columns.node) == ["dose", *["scan"] * 6, "lab", "lab"]
    assert list(result.sample(5)) == list(then)

    gaps = np.zeros(then.shape, bool)
    gaps[0::3, 1:7] = gaps[1::3, [0, 2]] = gaps[2::3, 7] = True  # a whole block, and parts of each
    filled, spread = result.impute(then.mask(gaps), uncertainty=True)
    assert ((spread > 0) == gaps).all(axis=None)
    assert (np.abs(filled - then) <= 0.3 * spread).all(axis=None)
    assert result.codes(then).notna().all(axis=None)

    result.save(tmp_path / "again.json")
    pd.testing.assert_frame_equal(cv.load(tmp_path / "again.json").impute(then.mask(gaps)), filled)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: "[1, 2]", "not a causalvae result"),
        (lambda text: re.sub(r'"format_version": \d+', '"format_version": 999', text), "newer.*Upgrade"),
        (lambda text: text.replace('"edges":', '"egdes":', 1), "damaged: 'edges' is missing"),
        (lambda text: text.replace('{"source":"', '{"source":"gone', 1), "damaged"),
    ],
)
def test_a_spoiled_file_is_refused_by_name(spoil, message, tmp_path):
    (tmp_path / "r.json").write_text(spoil(NEWEST.read_text(encoding="utf-8")), encoding="utf-8")
    with pytest.raises(cv.InputError, match=rf"r\.json.*{message}"):
        cv.load(tmp_path / "r.json")


def test_a_result_remembers_its_table_as_it_was_read_and_can_move_with_it(learned, tmp_path):
    (old := tmp_path / "old").mkdir()
    learned[0].to_csv(old / "data.csv", index=False)
    digest = hashlib.sha256((old / "data.csv").read_bytes()).hexdigest()

    def overwrite(stage, _):
        if stage != "Reading":
            (old / "data.csv").write_text("changed while learning")

    run(old / "data.csv", Settings(mechanism="linear"), Monitor(None, overwrite)).save(old / "r.json")
    record = cv.load(old.rename(tmp_path / "new") / "r.json")._record
    assert (record.inputs, record.checksums) == ((str(tmp_path / "new" / "data.csv"),), (digest,))
