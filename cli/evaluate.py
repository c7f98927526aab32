"""`causalvae evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from .options import AsJson, option

EXAMPLES = """
causalvae evaluate edges.csv truth.csv
causalvae evaluate result.json truth.graphml --json -o differences.svg
"""

_FORMS = (
    "An edge list or labelled matrix (.csv, .tsv), a .dot, a .dagitty, Tetrad's .txt, a .graphml, a .npy or a saved "
    ".json."
)


def evaluate(
    estimate: Annotated[Path, typer.Argument(metavar="ESTIMATE", help=_FORMS, show_default=False)],
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="The same forms.", show_default=False)],
    as_json: AsJson = False,
    pictures: Annotated[
        list[Path] | None,
        option("--output", "-o", metavar="PICTURE", help="Draw the differences: .svg, .png, .pdf or .dot."),
    ] = None,
) -> None:
    """Compare an estimated graph with the true one: SHD, FDR, TPR, SID and more."""
    from causalvae._io.formats import check_outputs
    from causalvae._lab import evaluation

    check_outputs(pictures or (), (estimate, truth), evaluation.PICTURES)
    figures = evaluation.evaluate(estimate, truth)
    for picture in pictures or ():
        figures.save_picture(picture)
    if as_json:
        words = {"conventions": evaluation.CONVENTIONS, "notes": figures.notes}
        print(json.dumps(figures.to_dict() | words, indent=2))
    else:
        print(figures)
