"""The `causalvae` command. Commands import the library inside their bodies, so `--help` loads none of it."""

import inspect
import sys
from importlib import import_module
from typing import Annotated

import typer

from causalvae._errors import InputError

# Each is a function of that name in the module of that name, next to an EXAMPLES text.
COMMANDS = [
    "learn",
    "show",
    "impute",
    "dataset",
]

BAD_INPUT = 2

EXAMPLES = """
causalvae dataset sachs -o sachs.csv
causalvae learn sachs.csv -o graph.svg -o result.json
causalvae effect result.json PKA praf
"""


def _epilog(examples: str) -> str:
    lines = inspect.cleandoc(examples).splitlines()
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines if line.strip())


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("causalvae", version("causalvae"))
        raise typer.Exit


def _overview(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Learn a causal graph from a table, with no tuning."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        name="causalvae",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback(epilog=_epilog(EXAMPLES))(_overview)
    for name in COMMANDS:
        module = import_module(f"causalvae.cli.{name}")
        app.command(name, epilog=_epilog(module.EXAMPLES))(getattr(module, name))
    return app


def run(arguments: list[str]) -> int:
    """Run one command and return its exit status."""
    try:
        build_app()(arguments, prog_name="causalvae")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return BAD_INPUT
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    return 0


def main() -> None:
    sys.exit(run(sys.argv[1:]))
