"""causalvae impute"""

from pathlib import Path
from typing import Annotated, Any

import typer

from causalvae._errors import InputError
from causalvae._settings import READING

from . import options
from .options import option

EXAMPLES = """
causalvae impute result.json data.csv -o filled.csv
causalvae impute result.json data.csv -o filled.csv --uncertainty spread.csv
causalvae impute result.json rna.csv scans.csv -o joined.parquet
"""


@options.with_settings(options.in_panels(READING))
def impute(
    saved: options.SavedResult,
    data: Annotated[
        list[str],
        typer.Argument(metavar="DATA...", help="The table with gaps, or one file per modality.", show_default=False),
    ],
    output: Annotated[
        Path | None,
        option("--output", "-o", metavar="FILE", help="Write .csv, .tsv, .xlsx or .parquet, instead of printing CSV."),
    ] = None,
    uncertainty: Annotated[
        Path | None,
        option(
            metavar="FILE",
            help="Also write each cell's uncertainty: a standard deviation for a number, the chance of being wrong "
            "for a level, and 0 where it was seen.",
        ),
    ] = None,
    from_domain: options.FromDomain = None,
    quiet: options.Quiet = False,
    **given: Any,
) -> None:
    """Fill a table's gaps from a saved result."""
    from causalvae._errors import counted, listed
    from causalvae._io.files import TABLE_SUFFIXES, TYPED_SUFFIXES, check_output, delimited, files_behind, write_table
    from causalvae._io.saved.results import read_record
    from causalvae._queries.impute.fill import impute_files

    from .console import err, plain, print_notes, print_written, write_out

    record = read_record(saved)
    for path in filter(None, (output, uncertainty)):
        check_output(path, TABLE_SUFFIXES, [saved, *data, *files_behind(record)])
    if output and uncertainty and output.resolve() == uncertainty.resolve():
        raise InputError(f"-o and --uncertainty both name {output}. Give each its own file.")
    text = output is None or output.suffix.lower() not in TYPED_SUFFIXES
    filled = impute_files(record, data, given, from_domain, text)
    csv_sep = ";" if filled.decimal == "," else ","
    if output:
        write_table(filled.table, output, csv_sep)
    else:
        write_out(delimited(filled.table, csv_sep))
    if uncertainty:
        write_table(filled.spread, uncertainty)
    print_notes(filled.notes)
    if not quiet:
        cells = counted(sum(int(gaps.sum()) for gaps in filled.gaps.values()), "cell")
        added = (
            f" The table lacked {listed(filled.added)}, so every value there is an estimate." if filled.added else ""
        )
        err.print(plain(f"Filled {cells}.{added}"))
        print_written([path for path in (output, uncertainty) if path])
