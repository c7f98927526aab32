"""Trouble from outside the data: the caller's autograd mode, the compiled cache, and a run that is stopped."""

import errno
import importlib.util
import sys

import pytest
import torch

import causalvae as cv
from causalvae._monitor import Monitor


@pytest.mark.parametrize("method", ["dag-gnn", "dag-gnn-2019", "notears-mlp"])
def test_the_callers_autograd_mode_changes_nothing(method, chain, monkeypatch):
    for module in ("dag_gnn_2019", "notears_mlp"):
        monkeypatch.setattr(f"causalvae._discovery.published.{module}.STEPS", 5)
    options = {"domain": "domain"} if method == "dag-gnn" else {}
    if options:  # it trains only where the network has a task
        chain = cv.simulate(nodes=6, rows=300, domains=2).data
    plain = cv.learn(chain, method=method, **options)
    assert plain.training.history
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            inside = cv.learn(chain, method=method, **options)
            assert not torch.is_grad_enabled()
        assert inside.edges.equals(plain.edges) and inside.training.history == plain.training.history


@pytest.fixture
def doubler(tmp_path, monkeypatch):
    """Loads a small kernel afresh, as a new process would."""
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    source = tmp_path / "doubling.py"
    source.write_text(
        "from causalvae._discovery.search.compiling import Entry\n@Entry\ndef double(x):\n    return 2 * x\n"
    )

    def load():
        spec = importlib.util.spec_from_file_location("doubling", source)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "doubling", module)
        spec.loader.exec_module(module)
        return module.double

    return load


@pytest.mark.parametrize("part", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 100])
def test_a_damaged_cache_is_written_afresh(doubler, tmp_path, part, kept):
    assert doubler().needs_compiling and doubler()(2) == 4 and not doubler().needs_compiling
    (file,) = tmp_path.rglob(f"*.{part}")
    file.write_bytes(file.read_bytes()[:kept])
    assert doubler()(3) == 6
    again = doubler()
    assert again(4) == 8 and again._compiled.stats.cache_hits


def test_a_cache_that_can_be_neither_read_nor_replaced_is_left_out(doubler, tmp_path):
    doubler()(2)
    (index,) = tmp_path.rglob("*.nbi")
    index.unlink()
    index.mkdir()
    assert doubler()(3) == 6


def test_a_full_disk_costs_only_the_cache(doubler, monkeypatch):
    def full(*paths):
        raise OSError(errno.ENOSPC, "No space left on device")

    kernel = doubler()
    monkeypatch.setattr("os.replace", full)
    assert kernel(3) == 6 and doubler().needs_compiling


def test_a_monitor_remembers_the_first_stage_that_it_stopped():
    monitor = Monitor(-1)
    monitor.report("Compiling the search; this happens once")
    assert monitor.stopped_in is None
    assert monitor.should_stop()
    monitor.report("Training")
    monitor.interrupt()
    assert monitor.stopped_in == "compiling the search"


@pytest.mark.parametrize(("inside", "expected"), [(True, "aligning"), (False, "training")])
def test_a_step_is_counted_to_the_stage_around_it(inside, expected):
    monitor = Monitor()
    with monitor.during("Aligning"):
        monitor.report("Searching")
        if inside:
            monitor.interrupt()
    monitor.report("Training")
    monitor.interrupt()
    assert monitor.stopped_in == expected
