"""What is installed, and what may be imported from where."""

import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import causalvae as cv

ROOT = Path(__file__).parents[1]
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]


def source_files():
    """Each file that must be installed, with the package that it belongs to."""
    for package, folder in SETUPTOOLS["package-dir"].items():
        for path in (ROOT / folder).rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith("."):
                yield ".".join([package, *path.parent.relative_to(ROOT / folder).parts]), path


def test_every_package_is_listed_under_the_one_top_level_name():
    assert {package for package, _ in source_files()} == set(SETUPTOOLS["packages"])
    assert {package.split(".")[0] for package in SETUPTOOLS["packages"]} == {"causalvae"}


def test_every_data_file_is_listed():
    patterns = SETUPTOOLS["package-data"]
    left_out = [
        path
        for package, path in source_files()
        if path.suffix != ".py" and not any(map(path.match, patterns.get(package, [])))
    ]
    assert left_out == []


def test_every_public_name_resolves_and_is_documented():
    assert [name for name in cv.__all__ if not getattr(cv, name).__doc__] == []


def test_the_type_stub_is_current():
    writer = runpy.run_path(str(ROOT / "tests" / "write_stub.py"))
    assert writer["PATH"].read_text(encoding="utf-8") == writer["stub"](), "Run python tests/write_stub.py"


def modules_loaded_by(*arguments, folder=None):
    script = "import sys; from causalvae.cli.main import run; assert run(sys.argv[1:]) == 0; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_help_loads_no_numerical_library():
    assert not {"numpy", "pandas", "torch", "numba"} & modules_loaded_by("learn", "--help")


def test_learning_an_edge_list_loads_no_slow_library_that_it_does_not_need(tmp_path):
    cv.simulate(nodes=3, rows=100, edges_per_node=1).data.to_csv(tmp_path / "data.csv", index=False)
    unneeded = {"cdt", "jinja2", "matplotlib", "networkx", "scipy.stats", "sklearn", "torch._dynamo"}
    assert not unneeded & modules_loaded_by("learn", "data.csv", "-o", "e.csv", folder=tmp_path)
