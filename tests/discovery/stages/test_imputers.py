"""The saved masked encoder, the choice between it and the mechanisms, and the VRR of what users get."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import causalvae as cv
from causalvae._data.load import load_table
from causalvae._discovery.methods import DagGnnSettings
from causalvae._discovery.network.train import _as_arrays, build
from causalvae._discovery.stages.imputers import ranking_violations
from causalvae._graph.knowledge import Constraints
from causalvae._io.saved.results import read_record
from causalvae._scm.data import Data
from causalvae._scm.fit import gaussian_draw
from causalvae._scm.mechanisms.sample import Sample
from causalvae._settings import Settings

MODALITIES = {"left": "a*", "middle": "b*", "right": "c*"}


def cohort(bent):
    rng = np.random.default_rng(0)
    a, *noise = rng.normal(size=(4, 1000))
    b = (a**2 - 1 if bent else a) + 0.3 * noise[0]
    whole = pd.DataFrame({"a": a, "a2": a + noise[1], "b": 10 * b + 5, "c": b + a + 0.5 * noise[2]})
    absent = rng.integers(5, size=1000)
    return whole.mask(absent[:, None] == [0, 0, 1, 2])


@pytest.fixture(scope="module")
def misfitted():
    """Straight lines for a curve, so that the network knows more than the mechanisms."""
    return cv.learn(cohort(bent=True), modality=MODALITIES, mechanism="linear")


def test_the_arrays_predict_what_the_network_does():
    simulation = cv.simulate(nodes=6, rows=200, modalities=2, categorical=0.4, domains=2, missing=0.05)
    table = load_table(simulation.data, Settings(**simulation.options))
    data = Data.of(table, Constraints.none(6))
    sample = Sample(data.variables, gaussian_draw(data, np.random.default_rng(0)))
    trainer, rows = build(data, sample, np.zeros((6, 6), bool), False, DagGnnSettings())
    with torch.no_grad():
        for parameter in trainer.masked.parameters():
            parameter += 0.1 * torch.randn(parameter.shape, generator=torch.Generator().manual_seed(0))
        centre, log_sigma = trainer.masked(rows.x, rows.seen, rows.domain)
    layout = trainer.model.layout
    expected = torch.where(layout.is_number, centre + log_sigma.exp(), layout.log_chances(centre)[0].exp())
    predicted = _as_arrays(trainer.masked, data, sample, False).predict(data.as_read, np.ones((1, 1)))
    found = np.vstack([own[bool(data.variables[variable].levels) :] for variable, own in predicted.items()])
    np.testing.assert_allclose(found, expected, atol=2e-3, rtol=2e-3)


def test_the_encoder_serves_where_it_beats_the_mechanisms(misfitted):
    assert misfitted.figures["encoder_error"] < 0.9
    rows = pd.DataFrame({"a": [-1.5, 0, 1.5], "a2": [-1.5, 0, 1.5], "b": np.nan, "c": np.nan})
    filled, spread = misfitted.impute(rows, uncertainty=True)
    np.testing.assert_allclose(filled.b, [17.5, -5, 17.5], atol=4)
    assert spread.b.between(2, 7).all()  # the noise is 3, and a straight line leaves 14


def test_gaps_unlike_those_it_was_tested_on_go_to_the_mechanisms(misfitted, tmp_path):
    misfitted.save(tmp_path / "result.json")
    model = read_record(tmp_path / "result.json").model
    rows = np.array([[1.5, np.nan, np.nan, 1], [np.nan] * 4, [1.5, 1.5, np.nan, np.nan]])
    without = replace(model, gap_encoders=())
    assert [np.allclose(model.impute(row)[0], without.impute(row)[0]) for row in rows[:, None]] == [True, True, False]


def test_the_encoder_fills_an_absent_block_and_a_partly_seen_one_fills_itself():
    rng, data = np.random.default_rng(1), cohort(bent=True)
    data = data.assign(a2=data.a + 0.1 * rng.normal(size=1000), b2=data.b + rng.normal(size=1000))
    result = cv.learn(data, modality=MODALITIES, node={"a": "a*", "b": "b*"}, mechanism="linear")
    rows = pd.DataFrame({"a": [-1.5, 0], "a2": np.nan, "b": np.nan, "b2": np.nan, "c": np.nan})
    filled = result.impute(rows.assign(a2=rows.a))
    np.testing.assert_allclose(filled[["b", "b2"]], [[17.5, 17.5], [-5, -5]], atol=5)
    filled, spread = result.impute(rows, uncertainty=True)
    np.testing.assert_allclose(filled.a2, rows.a, atol=0.05)
    np.testing.assert_allclose(spread.a2, 0.1, rtol=0.1)


def test_a_saved_encoder_needs_no_torch(misfitted, tmp_path):
    misfitted.save(tmp_path / "result.json")
    (rows := cohort(bent=True).head(20)).to_csv(tmp_path / "rows.csv", index=False)
    script = (
        "import sys, causalvae as cv; cv.load('result.json').impute('rows.csv').to_csv('filled.csv', index=False); "
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "filled.csv"), misfitted.impute(rows), rtol=1e-5)


def test_right_mechanisms_keep_the_job_and_normal_ones_never_grow_surer_on_less(tmp_path):
    result = cv.learn(cohort(bent=False), modality=MODALITIES)
    result.save(tmp_path / "result.json")
    assert "GapEncoder" not in (tmp_path / "result.json").read_text()
    assert result.figures["vrr"] == 0


def test_vrr_is_the_share_of_gaps_whose_doubt_falls():
    class SurerOfBOnLess:
        def impute(self, values, domain):
            return values, np.isnan(values).sum(axis=1, keepdims=True) * np.array([1, 1, -1, 1])

    rows = cohort(bent=False).dropna().assign(b=np.nan)
    rows.iloc[:50] = np.random.default_rng(0).normal(size=(50, 4))  # so that b is a column at all
    table = load_table(rows, Settings(modality=MODALITIES)).take(slice(50, None))
    assert ranking_violations(table, SurerOfBOnLess()) == {"vrr": 1.0}
