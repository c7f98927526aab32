"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from causalvae._errors import InputError


def option(*names: str, metavar: str | None = None, help: str, panel: str | None = None) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


def one_target(given: list[str] | None) -> str | None:
    targets = list(dict.fromkeys(given or []))
    if len(targets) > 1:
        raise InputError(
            f"--target takes one column, and was given {', '.join(map(repr, targets))}. "
            "Run causalvae show RESULT.json --target COL once for each."
        )
    return targets[0] if targets else None


READING = "Reading the file"
COLUMNS = "Columns"

SavedResult = Annotated[
    Path, typer.Argument(metavar="RESULT.json", help="A result saved by learn.", show_default=False)
]
Outputs = Annotated[
    list[Path] | None,
    option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write .csv (edges), .json (the whole result), .html (a report), .svg, .png, .pdf, .dot, .graphml "
        "or .dagitty. Repeatable.",
    ),
]
Target = Annotated[
    list[str] | None,  # a list only so that a repeat is seen; see `one_target`
    option("--target", metavar="COL", help="Show only this column's causes and effects, direct or not."),
]
Seed = Annotated[int, option("--seed", metavar="N", help="Seed of every random choice (default 0).")]
Quiet = Annotated[bool, option("--quiet", "-q", help="No progress and no summary; warnings still appear.")]
AsJson = Annotated[bool, option("--json", help="Print JSON.")]

Sep = Annotated[str | None, option("--sep", metavar="S", help="The character between cells.", panel=READING)]
Decimal = Annotated[str | None, option("--decimal", metavar="C", help="The decimal mark: . or ,", panel=READING)]
Encoding = Annotated[
    str | None, option("--encoding", metavar="E", help="The text encoding, such as cp1252.", panel=READING)
]
SkipRows = Annotated[int | None, option("--skip-rows", metavar="N", help="Lines above the header.", panel=READING)]
Sheet = Annotated[str | None, option("--sheet", metavar="NAME", help="The sheet of an Excel file.", panel=READING)]

Ignore = Annotated[
    list[str] | None, option("--ignore", metavar="COL", help="Leave a column out. Repeatable.", panel=COLUMNS)
]
Categorical = Annotated[
    list[str] | None,
    option("--categorical", metavar="COL", help="Treat numbers as the codes of levels. Repeatable.", panel=COLUMNS),
]
Continuous = Annotated[
    list[str] | None,
    option("--continuous", metavar="COL", help="Treat a two-valued column as a number. Repeatable.", panel=COLUMNS),
]
Missing = Annotated[
    list[str] | None,
    option(
        "--missing",
        metavar="[COL=]VALUE",
        help="A value that stands for a gap, in one column or in all. Repeatable.",
        panel=COLUMNS,
    ),
]
