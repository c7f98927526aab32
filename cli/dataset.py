"""causalvae dataset"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from causalvae._errors import InputError

from .options import option

EXAMPLES = """
causalvae dataset
causalvae dataset sachs -o sachs.csv --truth reference.csv
causalvae dataset sachs-baseline | causalvae learn -
"""


def dataset(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Leave it out to list them all.", show_default=False)
    ] = None,
    output: Annotated[
        Path | None, option("--output", "-o", metavar="DATA.csv", help="Write the table here. A pipe gets it as CSV.")
    ] = None,
    truth: Annotated[Path | None, option(metavar="EDGES.csv", help="Write the reference graph here.")] = None,
) -> None:
    """List the bundled data sets, or write one out."""
    from causalvae import datasets
    from causalvae._io.files import TABLE_SUFFIXES, check_output, write_table

    from .console import err, out, plain

    if name is None:
        if output or truth:
            raise InputError(f"Name the data set to write: {', '.join(datasets.names())}.")
        for each in map(datasets.load, datasets.names()):
            out.print(each.name, style="bold")
            out.print(f"  {each.description}\n  {each.credit}")
        return

    chosen = datasets.load(name)
    if output:
        check_output(output, TABLE_SUFFIXES)
    if truth:
        if chosen.truth is None:
            raise InputError(f"{name} has no reference graph. Drop --truth.")
        if output and output.resolve() == truth.resolve():
            raise InputError(f"-o and --truth both name {output}. Give each its own file.")
        check_output(truth, (".csv",))

    err.print(f"{chosen.description}\n{chosen.credit}")
    for path, frame in ((output, chosen.data), (truth, chosen.truth)):
        if path and frame is not None:
            write_table(frame, path)
            err.print(plain(f"Wrote {path}"))
    if not output and not truth:
        if sys.stdout.isatty():
            out.print(f"\n{chosen.data.head().to_string(index=False)}\n... Add -o {name}.csv to write the whole table.")
        else:
            chosen.data.to_csv(sys.stdout, index=False, lineterminator="\n")
