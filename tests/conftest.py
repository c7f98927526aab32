import os
import shutil
from dataclasses import dataclass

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
