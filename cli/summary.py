"""Where a result goes, and how a terminal shows it."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from causalvae._io import wording
from causalvae._io.view import View
from causalvae._scm.record import Record

from .console import err, out, plain, progress

if TYPE_CHECKING:
    from causalvae._result import Result

EDGES_BESIDE_FILES = 15
_CROWDED = 100  # edges
_MOST_NAMES = 60
_MOST_DOMAINS_NAMED = 3
_MOST_LINES = 30
_MOST_FLAGS = 5
_FIGURES, _MARK = 56, 10  # characters in a row of edges: all but the names, and each further column


def print_summary(view: View, console: Console) -> None:
    record = view.record
    first, *rest = wording.overview(view)
    console.print(plain(first), style="bold")
    if record.dependent_rows:
        _print_wrapped(console, "Caution: ", record.dependent_rows)
    if record.training.ending != "not needed":
        rest.append(wording.training_outcome(record))
    if len(view.edges) > _CROWDED:
        rest.append(
            "To see less at once, explore -o report.html, or save -o result.json and narrow it with "
            "show --target COL --depth 1, or --min-strength X."
        )
    for sentence in rest:
        console.print(plain(sentence))
    sections = {
        "Columns": _columns(record),
        "Hidden causes": _capped([wording.hidden_cause(view, name, _MOST_NAMES) for name in view.hidden], _MOST_LINES),
        "Noisy readings": list(filter(None, [wording.noisy_readings(view, _MOST_NAMES)])),
        "Domains": _domains(record),
        "Shifted": _shifts(record),
        "Modalities": _modalities(record),
        "Model checks": _checks(record),
    }
    for title, lines in sections.items():
        if lines:
            console.print()
            console.print(title, style="bold")
            for line in lines:
                _print_wrapped(console, "  ", line)


def print_edges(view: View, console: Console, most: int | None = None) -> None:
    if not view.edges:
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    # Width is scarce, so a mark that is the same for all edges is left out.
    names = sum(max(len(getattr(edge, end)) for edge in view.edges[:most]) for end in ("source", "target"))
    has_room = console.width >= names + _FIGURES + _MARK * (bool(view.doubtful) + bool(view.record.resamples))
    told_apart = {"support": view.doubtful, "confounding": wording.confounding(view) and has_room}
    headings = [name for name in view.edge_columns[1:-2] if told_apart.get(name, True)]
    for heading in ("source", "", *headings):
        numeric = heading in ("weight", "strength", "stability", "lag")
        table.add_column(
            heading,
            justify="right" if numeric else "left",
            overflow="fold",
            no_wrap=heading not in ("source", "target"),
        )
    # A column's own past comes last, since it is strong and no news.
    for edge in sorted(view.edges, key=lambda edge: edge.source == edge.target)[:most]:
        figures = wording.figures(edge)
        table.add_row(
            plain(edge.source),
            "--" if edge.oriented_by == "none" else "->",
            plain(edge.target),
            Text(figures["weight"], "blue" if (edge.weight or 0) > 0 else "red"),
            figures["strength"],
            edge.oriented_by,
            *([] if edge.stability is None else [figures["stability"]]),
            *([edge.support] if view.doubtful else []),
            *([edge.confounding] if "confounding" in headings else []),
            *([str(edge.lag)] if "lag" in headings else []),
            style="dim" if edge.support == "doubtful" or edge.source == edge.target else None,
        )
    console.print()
    console.print(table, soft_wrap=False)
    if most is not None and len(view.edges) > most:
        console.print(f"... and {wording.counted(len(view.edges) - most, 'weaker edge')}.", style="dim")


def print_notes(view: View, console: Console, quiet: bool) -> None:
    """Quiet keeps the warnings about this run, and drops the caution that holds for every run."""
    notes = [note for note in view.record.notes if not quiet or note not in wording.STANDING_NOTES]
    if notes and not quiet:
        console.print()
    for note in notes:
        _print_wrapped(console, "Note: ", note)


def _print_wrapped(console: Console, prefix: str, text: str) -> None:
    """A hanging indent on a terminal. A log gets whole lines, which can be searched."""
    lines = Text(plain(text)).wrap(console, console.width - len(prefix)) if console.is_terminal else [Text(plain(text))]
    for number, line in enumerate(lines):
        console.print(Text(" " * len(prefix) if number else prefix, "yellow"), line, sep="")


def _listed(names: Iterable[str], most: int = _MOST_NAMES) -> str:
    return wording.listed(names, most)


def _capped(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"... and {len(lines) - most:,} more, in the .html report."]


def _columns(record: Record) -> list[str]:
    by_type, blocks = defaultdict(list), defaultdict(list)
    for column in record.columns:
        if column.block:
            blocks[column.block].append(column.name)
        else:
            levels = f"{len(column.levels)} levels" if len(column.levels) > 2 else wording.contrast(column)
            by_type[wording.column_type(column)].append(column.name + (f" ({levels})" if levels else ""))
    if blocks:
        by_type["vector"] = [f"{name} ({wording.counted(len(members), 'column')})" for name, members in blocks.items()]
    # Only the most numerous type is cut short, so that the type of every column can still be told.
    commonest = max(by_type, key=lambda kind: len(by_type[kind]))
    lines = [
        f"{kind} ({len(names)}): {_listed(names, _MOST_NAMES if kind == commonest else len(names))}"
        for kind, names in by_type.items()
    ]
    gaps = sorted(zip(record.gaps, record.columns, strict=True), key=lambda pair: -pair[0])
    if any(record.gaps):
        lines.append("gaps: " + _listed((f"{column.name} ({count:,})" for count, column in gaps if count), 8))
    return lines


def _domains(record: Record) -> list[str]:
    if not record.domains:
        return []
    sizes = [f"{name} ({rows:,} rows)" for name, rows in zip(record.domains, record.domain_rows, strict=True)]
    lines = [f"{sizes[0]} is the reference for {_listed(sizes[1:])}."]
    if record.intervened:
        lines.append(f"Set by experiment: {_listed(f'{node} in {domain}' for domain, node in record.intervened)}.")
    distance = wording.a_distance(record)
    return [*lines, *([distance] if distance else []), *([] if record.shifts else ["No node shifted."])]


def _shifts(record: Record) -> list[str]:
    by_node = defaultdict(list)
    for shift in sorted(record.shifts, key=lambda shift: -abs(shift.size)):
        by_node[shift.node].append(f"{wording.shift_kind(shift)} in {shift.domain} ({shift.size:.2f} sd)")
    return _capped([f"{node}: {_listed(moves, _MOST_DOMAINS_NAMED)}" for node, moves in by_node.items()], _MOST_LINES)


def _modalities(record: Record) -> list[str]:
    if not record.seen_together:
        return []
    sizes = [f"{name} ({wording.counted(size, 'column')})" for name, size in wording.modality_sizes(record).items()]
    together = [
        f"{' + '.join(names) or 'none'}: {wording.counted(rows, 'row')}" for names, rows in record.seen_together
    ]
    violations = wording.ranking_violations(record)
    return [
        f"{_listed(sizes)}. Seen together:",
        *(f"  {line}" for line in _capped(together, _MOST_LINES)),
        *([violations] if violations else []),
    ]


def _checks(record: Record) -> list[str]:
    if record.checks is None:
        return []
    kinds = {"parent": "along their edge", "residual": "residuals"}  # the edge may be open, so neither is the cause
    pairs = [f"{f.node} and {f.other} ({kinds[f.kind]}, {f.dependence:.2f})" for f in record.checks.flags]
    return [
        wording.checks_outcome(record.checks),
        *([f"Most dependent: {_listed(pairs, _MOST_FLAGS)}."] if pairs else []),
    ]


def deliver(result: "Result", outputs: list[Path], quiet: bool) -> None:
    """Standard output gets the summary, unless it is a pipe and no file is named: then it gets the edge list."""
    from causalvae._io.formats import to_csv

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
