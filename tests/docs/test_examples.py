"""The manual's examples run, and its commands and reference match the code."""

import importlib.util
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

import causalvae as cv
from causalvae._lab.cases import SIMULATIONS
from causalvae.cli.main import COMMANDS, build_app

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
# Commands on the other pages repeat these, take minutes, or need the reader's own files.
PAGES_WITH_QUICK_COMMANDS = ["index", "usage"]
OPTIONAL = ("dowhy", "pgmpy")


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh|bash|shell|console")).replace("\\\n", " ").splitlines()
    calls = [re.search(r"(?:^|\$ |\| )causalvae (.*?)(?: [|>] .*)?$", line.strip()) for line in lines]
    return [shlex.split(call[1], comments=True) for call in calls if call]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        for package in OPTIONAL:
            if f"from {package}" in block and importlib.util.find_spec(package) is None:
                pytest.skip(f"{package} is not installed; `make test-handover` runs this page")
        if re.search(r"\.(svg|png|pdf)\b", block) and not shutil.which("dot"):
            pytest.skip("dot is not on PATH")
        exec(compile(block, f"{page}.md", "exec"), namespace)


@pytest.mark.needs("dot")
@pytest.mark.parametrize("page", PAGES_WITH_QUICK_COMMANDS)
def test_shell_examples_run(page, cli):
    assert commands(page)
    for words in commands(page):
        done = cli(*words)
        assert done.status == 0, (words, done.err)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_shell_examples_use_real_commands_and_flags(page):
    real = typer.main.get_command(build_app()).commands
    for name, *words in commands(page):
        flags = {"--help", *(flag for option in real[name].params for flag in (*option.opts, *option.secondary_opts))}
        assert {word.split("=")[0] for word in words if re.match(r"--?[a-z]", word)} <= flags


def test_the_reference_lists_every_command_and_public_name():
    assert set(re.findall(r"^\| `(\w+)` \|", PAGES["commands"], re.MULTILINE)) == set(COMMANDS)
    documented = set(re.findall(r"^::: causalvae\.(\w+)", PAGES["api"], re.MULTILINE))
    assert documented == {*cv.__all__, "datasets", "dann", "cml", "cdt"}


def test_the_help_of_benchmark_lists_every_simulation():
    cases = typer.main.get_command(build_app()).commands["benchmark"].params[0]
    assert set(re.findall(r"[\w-]+", cases.help.partition("The simulations are")[2])) == set(SIMULATIONS)


def test_the_readme_links_every_page():
    assert set(re.findall(r"\(docs/(\w+)\.md\)", PAGES["README"])) == set(PAGES) - {"README"}
