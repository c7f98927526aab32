"""Where a result goes: files, a terminal or a pipe."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from .console import err, out, plain, progress

if TYPE_CHECKING:
    from causalvae._result.result import Result


def deliver(result: "Result", outputs: list[Path], quiet: bool) -> None:
    """Standard output gets the summary, unless it is a pipe and no file is named: then it gets the edge list."""
    from causalvae._export.edge_list import to_csv

    from . import summary

    # Files come before any printing, so that a closed pipe cannot cost the run.
    with progress(quiet or not outputs) as report:
        for path in sorted(outputs, key=_least_likely_to_fail_first):
            report(plain(f"Writing {path}"), None)
            result.save(path)

    view = result._view
    piped = not outputs and not sys.stdout.isatty()
    if not quiet:
        summary.print_summary(view, err if piped else out)
    if piped:
        sys.stdout.buffer.write(to_csv(view).encode())
        sys.stdout.buffer.flush()
    elif not outputs:
        summary.print_edges(view, out)
    elif not quiet and sys.stdout.isatty():
        summary.print_edges(view, out, most=summary.EDGES_BESIDE_FILES)
    summary.print_notes(view, err, quiet)
    if outputs and not quiet:
        err.print(plain(f"Wrote {', '.join(map(str, outputs))}"))


def _least_likely_to_fail_first(path: Path) -> bool:
    return path.suffix.lower() not in (".json", ".csv")
