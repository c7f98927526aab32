"""Fills the reference pages from the code when the site is built."""

import io
from contextlib import redirect_stdout
from types import ModuleType

import causalvae
from causalvae import cml, dann
from causalvae.cli.main import COMMANDS, run

MARKER = "<!-- the help of every command -->"


def on_page_markdown(markdown: str, **_: object) -> str:
    if MARKER in markdown:
        markdown = markdown.replace(MARKER, "\n".join(map(_section, COMMANDS)))
    for module in (dann, cml):
        markdown = markdown.replace(f"::: {module.__name__}\n", _entries(module))
    return markdown


def _entries(module: ModuleType) -> str:
    """These modules import their names on first use, where mkdocstrings cannot see them."""
    homes = {name: home for name, home in module._HOME_OF.items() if name not in causalvae.__all__}
    return "\n".join(f"::: {home}.{name}\n" for name, home in homes.items())


def _section(command: str) -> str:
    with redirect_stdout(io.StringIO()) as printed:
        run([command, "--help"])
    return f"## {command}\n\n```text\n{printed.getvalue()}```\n"
