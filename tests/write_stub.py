"""Writes causalvae/__init__.pyi: what editors, type checkers and the manual see of the public names."""

import inspect
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import causalvae as cv
from causalvae import _learn

PATH = Path(cv.__file__).with_suffix(".pyi")


def definition(function):
    signature = str(inspect.signature(function))
    for alias in ("Pairs", "Names"):
        signature = signature.replace(inspect.formatannotation(getattr(_learn, alias)), alias)
    signature = re.sub(r"Optional\[(Literal\[.*?\])\]", r"\1 | None", signature)
    signature = re.sub(r"Union\[(Literal\[.*?\]), str\]", r"\1 | str", signature)
    signature = re.sub(r"\b(collections\.abc|typing|causalvae\._result)\.", "", signature)
    return f"def {function.__name__}{signature}:\n" + textwrap.indent(f'"""{function.__doc__}\n"""', "    ")


def stub():
    spelled_out = [name for name in cv.__all__ if cv._HOME_OF[name] == _learn.__name__]
    lines = [
        "# Written by tests/write_stub.py, from __init__.py and the fields of Settings. Do not edit.\n",
        "import os",
        "from collections.abc import Iterable",
        "from typing import Any, Literal",
        "from causalvae._learn import Names, Pairs",
        *(f"from {home} import {name}" for name, home in cv._HOME_OF.items() if name not in spelled_out),
        f"\n__all__ = {cv.__all__}\n",
        *(definition(getattr(cv, name)) for name in spelled_out),
    ]
    text = "\n".join(lines) + "\n"
    for command in (["check", "--fix-only", "--quiet"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--stdin-filename", str(PATH), "-"]
        text = subprocess.run(ruff, input=text, capture_output=True, encoding="utf-8", check=True).stdout
    return text


if __name__ == "__main__":
    PATH.write_text(stub(), encoding="utf-8")
