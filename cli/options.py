"""Options that several commands share."""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from causalvae._errors import InputError
from causalvae._settings import OPTIONS, flag


def option(*names: str, metavar: str | None = None, help: str, panel: str | None = None) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


def outputs(formats: str) -> Any:
    return option("--output", "-o", metavar="FILE", help=f"Write {formats}. Repeatable.")


def _flag_of(name: str) -> Any:
    declared = OPTIONS[name]
    help = declared.help if declared.joiner is None else f"{declared.help} Repeatable."
    spellings = map(flag, filter(None, [name, declared.alias]))
    return option(*spellings, metavar=declared.metavar or None, help=help, panel=declared.panel)


def in_panels(*panels: str) -> list[str]:
    return [name for name, declared in OPTIONS.items() if declared.panel in panels]


def with_settings(names: Iterable[str]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these fields of `Settings` as flags, unless it has its own. They arrive in its `**given`."""

    def parameter(name: str) -> inspect.Parameter:
        kind: Any = OPTIONS[name].kind if OPTIONS[name].kind in (int, float, bool) else str
        kind = (kind if OPTIONS[name].joiner is None else list[str]) | None
        annotation: Any = Annotated[kind, _flag_of(name)]
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    def decorate(command: Any) -> Callable[..., None]:
        signature = inspect.signature(command)
        flags = [name for name in names if OPTIONS[name].metavar is not None and name not in signature.parameters]
        own = list(signature.parameters.values())[:-1]
        command.__signature__ = signature.replace(parameters=[*own, *map(parameter, flags)])
        return command

    return decorate


def one_target(given: list[str] | None) -> str | None:
    targets = list(dict.fromkeys(given or []))
    if len(targets) > 1:
        raise InputError(
            f"--target takes one column, and was given {', '.join(map(repr, targets))}. "
            "Run causalvae show RESULT.json --target COL once for each."
        )
    return targets[0] if targets else None


Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...",
        help="A table (CSV, TSV, Excel, Parquet, gzip, or - for standard input). Several files are domains if they "
        "share their columns, and modalities if they share none.",
        show_default=False,
    ),
]
SavedResult = Annotated[
    Path, typer.Argument(metavar="RESULT.json", help="A result saved by learn or fit.", show_default=False)
]
Outputs = Annotated[
    list[Path] | None,
    outputs(".csv (edges), .json (the whole result), .html (a report), .svg, .png, .pdf, .dot, .graphml or .dagitty"),
]
Target = Annotated[list[str] | None, _flag_of("target")]  # a list only so that a repeat is seen; see `one_target`
OtherRows = Annotated[
    list[str] | None,
    option("--data", metavar="DATA", help="Use these rows, not those that were learned from. One for each file."),
]
FromDomain = Annotated[str | None, option(metavar="DOMAIN", help="The domain of every row, if no column names it.")]
Level = Annotated[float, option(metavar="SHARE", help="The level of every interval. Default 0.9.")]
Seed = Annotated[int, option(metavar="N", help="Seed of the random draws (default 0).")]
Quiet = Annotated[bool, option("--quiet", "-q", help="No progress and no summary; warnings still appear.")]
AsJson = Annotated[bool, option("--json", help="Print JSON.")]
