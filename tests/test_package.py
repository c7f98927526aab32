"""What is installed, and what may be imported from where."""

import ast
import importlib
import inspect
import runpy
import subprocess
import sys
import tomllib
from operator import attrgetter
from pathlib import Path

import typer

import causalvae as cv
from causalvae.cli.main import build_app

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


BASE = ["_errors", "_lazy", "_settings", "_monitor", "_threads", "_torch", "_stats"]
SEVEN = ["_graph", "_data", "_scm", "_discovery", "_queries", "_io", "_lab"]
LAYERS = [*BASE, "_graph", "_data", "_classifiers", "dann", "cml", *SEVEN[2:-1], "bundled", "datasets", "_lab"]
LAYERS += ["_effect", "_result", "_job", "_recording", "_run", "_learn", "_estimators", "cdt", "__init__", "cli"]


def imports():
    """(importer, imported) for every import of our own, those inside functions and for type checkers included."""
    for package, path in source_files():
        for node in ast.walk(ast.parse(path.read_bytes())) if path.suffix == ".py" else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = (f"{start}{alias.name}".split(".") for alias in node.names)
                for name in (name for name in names if name[0] == "causalvae"):
                    yield f"{package}.{path.stem}", name[1] if name[1:] and name[1] in LAYERS else "__init__"


def test_imports_point_down_the_layers():
    pairs = list(imports())
    upwards = [(a, b) for a, b in pairs if LAYERS.index(b) > LAYERS.index(a.split(".")[1])]
    assert upwards == []
    classifiers = {b for a, b in pairs if a.split(".")[1] in ("dann", "cml", "_classifiers")}
    assert classifiers & set(SEVEN) <= {"_data"}


# What the released manual shows. Each line is a name with its arguments or its fields, or a command with its flags.
FIRST_RELEASE = (ROOT / "tests" / "public-0.1.txt").read_text(encoding="utf-8").splitlines()


def test_every_name_argument_and_flag_of_the_first_release_still_exists():
    commands = typer.main.get_command(build_app()).commands
    for module in ("dann", "cml", "datasets", "cdt"):
        importlib.import_module(f"causalvae.{module}")
    gone = []
    for name, *words in map(str.split, FIRST_RELEASE):
        if name == "causalvae":
            name, *words = words
            known = {flag for option in commands[name].params for flag in option.opts}
        else:
            found = attrgetter(name)(cv)
            known = {*inspect.signature(found).parameters, *dir(found)} if words else set()
        gone += [f"{name} {word}" for word in words if word not in known]
    assert gone == []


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
    unneeded |= {"numpy.f2py.f2py2e", "numba.np.arraymath"}  # the second comes with numba's compiler
    cv.learn(tmp_path / "data.csv")  # so that the search has been compiled
    assert not unneeded & modules_loaded_by("learn", "data.csv", "-o", "e.csv", folder=tmp_path)
