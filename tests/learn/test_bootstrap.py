import multiprocessing
import os
import signal
import socket
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import causalvae as cv
from causalvae._data.load import load_table
from causalvae._data.rows import Rows
from causalvae._discovery.methods import Learner
from causalvae._monitor import Monitor
from causalvae._run import run
from causalvae._settings import Settings

SETTINGS = Settings(mechanism="linear", bootstrap=12)


@pytest.fixture(scope="module")
def faint(chain):
    """With an edge that only some resamples find."""
    return chain.assign(d=chain.d + 0.14 * chain.c)


@pytest.fixture
def saved(faint, tmp_path):
    def content(monitor=None, **options):
        run(faint, replace(SETTINGS, **options), monitor).save(tmp_path / "result.json")
        return (tmp_path / "result.json").read_bytes()

    return content


def test_a_resample_is_half_of_each_domain_with_no_row_twice(chain):
    table = load_table(chain.assign(site=np.repeat(["x", "y"], [41, 259])), Settings(domain="site"))
    first, second = Rows(table).halves(2, seed=0)
    assert np.bincount(first.domain_of_row).tolist() == [129, 20]
    assert len(set(first.values[:, 0])) == 149 and set(first.values[:, 0]) != set(second.values[:, 0])
    assert set(first.values[first.domain_of_row == 1, 0]) <= set(chain.a[:41])


def test_resamples_do_not_depend_on_order_units_or_level_names(chain):
    one = chain.assign(A=np.where(chain.d > 1, "high", "low"))
    other = one.assign(A=one.A.map({"high": "z", "low": "a"}), a=one.a * 1000).iloc[::-1, ::-1]
    chosen = []
    for table in (load_table(frame, Settings()) for frame in (one, other)):
        chosen.append(next(Rows(table).halves(1, seed=0)).values[:, table.nodes.index("b")].tolist())
    assert chosen[0] == chosen[1]


def test_stability_is_the_share_of_resamples_that_link_a_pair(faint):
    result = run(faint, SETTINGS)
    table = load_table(faint, SETTINGS)
    alone = [
        cv.learn(pd.DataFrame(h.values, columns=table.nodes), mechanism="linear") for h in Rows(table).halves(12, 0)
    ]
    linked = sum(fit.adjacency + fit.adjacency.T for fit in alone) / 12
    np.testing.assert_allclose(result.direction_shares + result.direction_shares.T, linked, atol=1e-5)
    stability = result.edges.stability
    np.testing.assert_allclose(stability, [linked.at[e.source, e.target] for e in result.edges.itertuples()], atol=1e-5)
    assert stability.min() < 0.9 and stability.max() == 1
    assert len(run(faint, replace(SETTINGS, min_stability=0.9)).edges) == (stability >= 0.9).sum()


def test_each_direction_has_its_share(chain):
    shares = run(chain, SETTINGS).direction_shares
    assert shares.at["a", "b"] == shares.at["b", "a"] == 0.5
    shares = run(chain, replace(SETTINGS, forbid="*->a")).direction_shares
    assert (shares.at["a", "b"], shares.at["b", "a"]) == (1, 0)


@pytest.mark.parametrize("options", [{"mechanism": "linear"}, {"method": "notears"}])
def test_a_column_that_is_constant_in_a_resample_ends_nothing(options, chain):
    rare = chain.assign(flag=chain.index == 0, spike=np.r_[1.0, 2.0, np.zeros(298)])
    result = cv.learn(rare, bootstrap=5, jobs=1, **options)
    assert result.edges.stability.max() == 1 and not any("resamples" in note for note in result.notes)


@pytest.mark.parametrize("error", [cv.InputError("The loss turned NaN."), MemoryError()])
def test_a_resample_that_cannot_be_learned_is_counted_out(chain, monkeypatch, error):
    fit, calls = Learner.fit, iter(range(99))

    def fails_once(*arguments):
        if next(calls) == 2:
            raise error
        return fit(*arguments)

    monkeypatch.setattr(Learner, "fit", fails_once)
    result = run(chain, replace(SETTINGS, jobs=1))
    assert any("1 of 12 resamples could not" in note for note in result.notes) and result.edges.stability.max() == 1


def test_an_interrupt_keeps_the_resamples_so_far(chain):
    monitor = Monitor(progress=lambda stage, done: stage == "Resampling" and done >= 0.25 and monitor.interrupt())
    notes = " ".join(run(chain, replace(SETTINGS, jobs=1), monitor).notes)
    assert "interrupted while resampling" in notes and "rests on 3 resamples" in notes


def test_too_few_rows_to_halve(chain):
    with pytest.raises(cv.InputError, match="at least 20 rows"):
        run(chain.head(15), SETTINGS)


def test_local_workers_give_the_same_bytes_though_they_keep_being_killed(saved):
    killed = []

    def kill_a_worker(stage, done):
        if stage == "Resampling" and done in (2 / 24, 12 / 24):
            killed.append(next(child for child in multiprocessing.active_children() if "Loky" in child.name))
            os.kill(killed[-1].pid, signal.SIGKILL)

    assert saved(Monitor(progress=kill_a_worker), jobs=2, bootstrap=24) == saved(jobs=1, bootstrap=24)
    assert len(killed) == 2


def test_the_graph_outlives_a_failure_of_all_resampling(chain, monkeypatch):
    def refused(*arguments):
        raise BlockingIOError("No more processes")

    monkeypatch.setattr("causalvae._discovery.bootstrap.run_all", refused)
    result = run(chain, SETTINGS)
    assert len(result.edges) == 2 and any("No more processes" in note for note in result.notes)


def test_a_cluster_gives_the_same_bytes_though_a_worker_is_killed(saved):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        process_of = {nanny.worker_address: nanny.pid for nanny in cluster.workers.values()}
        killed = []

        def kill_a_busy_worker(stage, done):
            busy = [address for address, worker in cluster.scheduler.workers.items() if worker.processing]
            if stage == "Resampling" and done and busy and not killed:
                os.kill(process_of[busy[0]], signal.SIGKILL)
                killed.append(done)

        on_cluster = saved(Monitor(progress=kill_a_busy_worker), scheduler=cluster.scheduler_address, bootstrap=30)
    assert 0 < killed[0] < 1
    assert on_cluster == saved(jobs=1, bootstrap=30)


def test_an_absent_scheduler_is_refused_before_learning(chain, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("causalvae._discovery.bootstrap._CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:  # bound but not listening, so nothing else can be there
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(cv.InputError, match="no Dask scheduler answers"):
            run(chain, replace(SETTINGS, scheduler=f"tcp://127.0.0.1:{ours.getsockname()[1]}"))
