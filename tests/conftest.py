import os
import shutil
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

# Parallel workers that each take every core only slow one another down.
if "PYTEST_XDIST_WORKER" in os.environ:
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        if shutil.which(marker.args[0]) is None:
            pytest.skip(f"{marker.args[0]} is not on PATH")


@dataclass(frozen=True)
class Done:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs `causalvae ARGUMENTS` in this process, in an empty folder."""
    from causalvae.cli.main import run

    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        capsys.readouterr()
        return Done(run([str(argument) for argument in arguments]), *capsys.readouterr())

    return invoke


@pytest.fixture(scope="session")
def result_with():
    """Builds a result from edges given as (source, target, weight, strength, oriented_by), with no learner."""
    import numpy as np

    from causalvae._data.table import Column, Table, graph_nodes
    from causalvae._graph.graph import CausalGraph
    from causalvae._recording import build_result
    from causalvae._scm.record import Fit, Training

    def build(
        columns,
        edges,
        *,
        shares=None,
        shifts=(),
        options=None,
        doubtful=(),
        dependent_rows=None,
        hidden=(),
        reading_noise=None,
    ):
        columns = tuple(Column(column) if isinstance(column, str) else column for column in columns)
        domains = ("home", *dict.fromkeys(shift.domain for shift in shifts)) if shifts else ()
        domain_of_row = np.arange(60) % len(domains) if domains else None
        table = Table(columns, np.zeros((60, len(columns))), domains, domain_of_row)
        added, names = tuple(Column(name, added="hidden") for name in hidden), (*table.nodes, *hidden)
        shape, at = (len(names),) * 2, names.index
        dag, weight, strength, by = np.zeros(shape, bool), np.zeros(shape), np.zeros(shape), np.empty(shape, object)
        for source, target, *figures in edges:
            cell = at(source), at(target)
            dag[cell], (weight[cell], strength[cell], by[cell]) = True, figures
        bootstrap = None
        if shares is not None:
            bootstrap = SimpleNamespace(resamples=20, shares=np.zeros(shape), hidden=())
            for (source, target), share in shares.items():
                bootstrap.shares[at(source), at(target)] = share
        support = np.full(shape, "clear", object)
        for source, target in doubtful:
            support[at(source), at(target)] = "doubtful"
        marks = {"weight": weight, "strength": strength, "oriented_by": by, "support": support}
        graph = CausalGraph.of(graph_nodes(columns + added), dag, **marks)
        fit = Fit(
            graph, Training("converged", 1e-9), shifts=tuple(shifts), added=added, reading_noise=reading_noise or {}
        )
        return build_result(table, fit, options=options or {}, bootstrap=bootstrap, dependent_rows=dependent_rows)

    return build
