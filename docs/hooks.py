"""Fills the command reference from the commands' own help when the site is built."""

import io
from contextlib import redirect_stdout

from causalvae.cli.main import COMMANDS, run

MARKER = "<!-- the help of every command -->"


def on_page_markdown(markdown: str, **_: object) -> str:
    return markdown.replace(MARKER, "\n".join(map(_section, COMMANDS))) if MARKER in markdown else markdown


def _section(command: str) -> str:
    with redirect_stdout(io.StringIO()) as printed:
        run([command, "--help"])
    return f"## {command}\n\n```text\n{printed.getvalue()}```\n"
