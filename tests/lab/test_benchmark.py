import os
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LassoLarsIC, LinearRegression

import causalvae as cv
from causalvae._lab import benchmark as runner
from causalvae._lab import trial
from causalvae._lab.cases import SIMULATIONS, find_cases
from causalvae._lab.methods import STEPS, as_matrix, find_methods, sort_and_regress
from causalvae._lab.trial import Trial, run_trial
from causalvae._run import run

SMALL = "nodes=5,rows=200"


def one_trial(case, method, run=run):
    return Trial(find_cases([case], 1)[0], find_methods([method])[-1], 0, run)


@pytest.fixture
def in_this_process(monkeypatch):
    """Spares the start of a worker, and lists the trials that were run."""
    ran = []

    def finish(trials, jobs):
        ran.extend(trials)
        return ((one, run_trial(one)) for one in trials)

    monkeypatch.setattr(runner, "_in_workers", finish)
    return ran


def test_it_writes_three_files_resumes_and_notices_changed_data(cli, tmp_path, in_this_process):
    cli("simulate", "-o", "cases/=raw/0", "--nodes", 4, "--rows", 500, "--units", "raw", "--edges-per-node", 1)
    command = ("benchmark", "cases", f"gauss:{SMALL}", "-m", "notears:standardize=true", "--draws", 1)
    first = cli(*command)
    assert first.status == 0
    assert (tmp_path / "benchmark/table.md").read_text() == first.out
    assert (tmp_path / "benchmark/plot.png").read_bytes().startswith(b"\x89PNG")
    results = pd.read_csv("benchmark/results.csv").set_index(["family", "method"])
    simulation = cv.simulate(nodes=5, rows=200)
    direct = cv.evaluate(cv.learn(simulation.data, method="notears", standardize=True), simulation.truth)
    assert results.loc[(f"gauss:{SMALL}", "notears:standardize=true"), ["shd", "sid"]].tolist() == [
        direct.shd,
        direct.sid,
    ]
    assert results.loc[("'=raw", "empty"), "shd"] == 4
    assert len(in_this_process) == len(results) == 6

    assert cli(*command).out == first.out
    assert len(in_this_process) == 6
    cli("simulate", "-o", "cases/=raw/0", "--nodes", 4, "--seed", 1, "--overwrite")
    cli(*command)
    assert [one.case.family for one in in_this_process[6:]] == ["=raw"] * 3


def test_a_failure_is_recorded_and_the_rest_goes_on(cli, in_this_process):
    done = cli("benchmark", f"gaps:{SMALL}", "-m", "notears", "--draws", 1)
    assert done.status == 1
    assert "notears failed on" in done.err
    assert pd.read_csv("benchmark/results.csv").shd.notna().tolist() == [True, True, False]


def test_workers_agree_with_this_process_and_one_that_dies_fails_only_its_trial():
    good = Trial(find_cases([f"gauss:{SMALL}"], 1)[0], find_methods([])[0], 0, run)
    fatal = replace(good, case=replace(good.case, load=partial(os._exit, 1)))
    finished = dict(runner._finish_all([fatal, good], jobs=2))
    assert "died" in finished[fatal]["error"]
    assert finished[good]["shd"] == run_trial(good)["shd"] == 10


def test_ablations_and_case_options_reach_the_learner(cli, tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(trial, "_warm_up", lambda *_: None)

    def watched(data, settings, **more):
        calls.append((settings, more))
        return run(data, settings, **more)

    cli("simulate", "-o", "sites", "--nodes", 4, "--rows", 400, "--domains", 2)
    row = run_trial(
        one_trial("sites:ignore=x0", "dag-gnn:without=train+curves,adversary=false,mechanism=linear", watched)
    )
    ((settings, more),) = calls
    assert (settings.domain, settings.ignore, settings.mechanism) == ("domain", ("x0",), "linear")
    assert more["ablation"] == {"without": ("train", "curves"), "adversary": False}
    assert 0 <= row["shift_recall"] <= 1


def test_every_named_simulation_and_data_set_loads():
    fewer = {"questionnaire": ",traits=1,ratings=3", "panel": ",subjects=10", "clusters": ",subjects=10"}
    fewer |= {name: ",blocks=6,width=2,modalities=3" for name in SIMULATIONS if name.startswith("blocks")}
    specs = (f"{name}:nodes=6,rows=60{fewer.get(name, '')}" for name in SIMULATIONS)
    for case in find_cases([*specs, "sachs-conditions"], draws=1):
        sampled = case.load()
        matrix = as_matrix(sampled)
        assert set(sampled.truth.source) <= {*matrix, *sampled.options.get("node", ())}
        assert matrix.shape[1] in (6, 11, 12)
        assert np.isfinite(matrix).all(axis=None)


@pytest.mark.filterwarnings("ignore:.*Early stopping criterion")
def test_preparations():
    sites = find_cases([f"domains:{SMALL}"], 1)[0].load()
    assert np.allclose(STEPS["standardize-within"](sites).data.groupby("domain").std(ddof=0), 1)
    assert STEPS["ranks"](sites).data.rank().equals(sites.data.rank())
    assert (STEPS["pool"](sites).options, STEPS["pool"](sites).data.shape[1]) == ({}, 5)
    gappy, whole = find_cases([f"gaps:{SMALL}"], 1)[0].load(), cv.simulate(nodes=5, rows=200).data

    def error(filled):
        return ((filled - whole) / whole.std()).pow(2).mean(axis=None)

    assert error(STEPS["impute"](gappy).data) < 0.6 * error(as_matrix(gappy))


def test_sort_and_regress_matches_scikit_learns_adaptive_lasso():
    x = cv.simulate(nodes=8, rows=1000, edges_per_node=1.5, units="raw").data.to_numpy()
    order, expected = np.argsort(x.var(axis=0)), np.zeros((8, 8), dtype=bool)
    for k in range(1, 8):
        earlier, target = x[:, order[:k]], x[:, order[k]]
        gain = np.abs(LinearRegression().fit(earlier, target).coef_)
        expected[order[:k], order[k]] = LassoLarsIC("bic").fit(earlier * gain, target).coef_ != 0
    assert np.array_equal(sort_and_regress(x, 0), expected)


@pytest.mark.skipif(not find_spec("flopsearch"), reason="needs the peers extra")
def test_flop_is_read_with_the_right_direction():
    """Two separate colliders, which FLOP finds from any start: it takes no seed."""
    row = run_trial(one_trial("gauss:nodes=6,edges-per-node=0.7", "flop:restarts=100"))
    assert (row["shd_strict"], row["right"]) == (0, 4)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["gaus"], "'gauss'"),
        (["gauss:row=5"], "'rows'"),
        (["gauss:rows=many"], "--rows"),
        (["two-moons"], "no reference graph"),
        (["."], "holds no case"),
        (["-m", "notear"], "'notears'"),
        (["-m", "notears:adversary=false"], "no option 'adversary'"),
        (["--without", "start"], "no stage 'start'"),
        (["-m", "dag-gnn:adversary=no"], "true or false"),
        (["--seeds", "0"], "--seeds"),
        (["-o", "mine"], "would be overwritten"),
    ],
)
def test_bad_input_is_refused_before_any_fit(arguments, words, cli, tmp_path, in_this_process):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/results.csv").write_text("my,own\n1,2\n")
    done = cli("benchmark", *arguments)
    assert (done.status, in_this_process) == (2, [])
    assert words in done.err
