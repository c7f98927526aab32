"""The `causalvae` command. Commands import the library inside their bodies, so `--help` loads none of it."""

import errno
import gc
import inspect
import io
import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from causalvae._errors import InputError
from causalvae._lazy import defer

# Each is a function of that name in the module of that name, next to an EXAMPLES text.
COMMANDS = [
    "learn",
    "fit",
    "show",
    "effect",
    "drivers",
    "explain",
    "impute",
    "shift",
    "dataset",
    "evaluate",
    "simulate",
    "benchmark",
]

FAILED = 1
BAD_INPUT = 2

EXAMPLES = """
causalvae dataset sachs -o sachs.csv
causalvae learn sachs.csv -o graph.svg -o result.json
causalvae effect result.json pka akt
"""


class Command(TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        for unused in ("numpy.f2py", "numpy.testing"):  # scipy imports all of numpy, and these take a tenth of a second
            defer(unused)
        return super().invoke(ctx)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups = defaultdict(list)
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                if parameter.param_type_name == "argument":
                    groups["Arguments"].append((_placeholder(parameter), record[1]))
                else:
                    groups[getattr(parameter, "rich_help_panel", None) or "Options"].append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [parameter for parameter in self.get_params(ctx) if parameter.param_type_name == "argument"]
        return [*map(_placeholder, arguments), "[OPTIONS]"]


def _placeholder(argument: Any) -> str:
    return argument.metavar or argument.name.upper()


def epilog(examples: str) -> str:
    lines = [f"  {line}" for line in inspect.cleandoc(examples).splitlines() if line.strip()]
    return "\n".join(["\b", "Examples:", *lines])  # \b keeps the lines from being wrapped together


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
    """Learn a causal graph from a table, or test your own. Then estimate effects and explain changes."""


def build_app(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        name="causalvae",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
    )
    app.callback(epilog=epilog(EXAMPLES))(_overview)
    for name in commands:
        module = import_module(f"causalvae.cli.{name}")
        command = getattr(module, name)
        summary = inspect.cleandoc(command.__doc__).split("\n\n")[0]  # given whole, it is wrapped and not cut short
        app.command(name, cls=Command, epilog=epilog(module.EXAMPLES), short_help=summary)(command)
    return app


def run(arguments: list[str]) -> int:
    """Run one command and return its exit status."""
    named = [name for name in arguments[:1] if name in COMMANDS]
    try:
        build_app(named or COMMANDS)(arguments, prog_name="causalvae")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return BAD_INPUT
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    return 0


def _refused_by_system(error: OSError) -> int:
    """Such as a full disk behind standard output. A reader that has left needs no message."""
    if not isinstance(error, BrokenPipeError):
        where = f"{error.filename}: " if error.filename else ""
        advice = " Make room, or send the output elsewhere." if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
        with suppress(OSError):
            print(f"Error: {where}{error.strerror or error}.{advice}", file=sys.stderr)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try what is left again at exit, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return FAILED


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal's encoding lacks
    # torch and numba create a great many lasting objects as they load. Sweeping those again and again, and once
    # more at exit, would take a large part of a short run.
    gc.set_threshold(1_000_000)
    try:
        status = run(sys.argv[1:])
        if sys.stdout:
            sys.stdout.flush()
    except OSError as error:
        status = _refused_by_system(error)
    except (MemoryError, ImportError) as error:
        if isinstance(error, ImportError) and "failed to map segment" not in str(error):
            raise
        print(f"Error: Out of memory ({error}). Raise any limit (ulimit -v), or use a smaller table.", file=sys.stderr)
        status = FAILED
    gc.freeze()
    sys.exit(status)
