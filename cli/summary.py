"""Where a result goes, and how a terminal shows it: on one screen, with what changes the conclusion first."""

import sys
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from causalvae._errors import counted
from causalvae._graph.graph import Edge
from causalvae._io import wording
from causalvae._io.formats import to_csv
from causalvae._io.names import column_type, contrast
from causalvae._io.view import View
from causalvae._io.wording import comma_list
from causalvae._queries.questions import as_flags, questions
from causalvae._scm.record import Record

from .console import err, out, plain, print_written, progress, write_out

if TYPE_CHECKING:
    from causalvae._result import Result

_FEWEST_EDGES = 3  # that are listed, however low the screen
_AROUND_EDGES = 5  # lines: a blank, the table's heading and foot, the files written and the prompt
_MOST_QUESTIONS = 3
_LONGEST_ANSWERS = 76  # on one line; wrapped, a flag would be parted from its value
_MOST_NAMES = 12
_MOST_GAPS = 4
_MOST_DOMAINS = 3
_MOST_LINES = 6  # under one heading
_HEADINGS = ("lag", "weight", "strength", "p_link", "p_arrow", "stability", "oriented_by", "support")
_MARKS = ("oriented_by", "support")  # the columns of the edge table that are words

Line = tuple[str, str]  # a prefix, and the text that hangs from it


def deliver(result: "Result", outputs: list[Path], quiet: bool, all_edges: bool = False) -> None:
    """Standard output gets the summary, unless it is a pipe and no file is named: then it gets the edge list."""
    _write(result, outputs, quiet)  # before any printing, so that a closed pipe cannot cost the run
    view, on_terminal = result._view, sys.stdout.isatty()
    piped = not outputs and not on_terminal
    summary, closing = ([], []) if quiet else (summary_lines(view), question_lines(view))
    notes = [("Note: ", note) for note in view.record.notes if quiet or note != view.record.dependent_rows]
    used = print_lines(summary, err if piped else out) + print_lines(notes, err)
    if piped:
        write_out(to_csv(view).encode())
    elif not outputs and (quiet or all_edges):
        print_edges(view, out)
    elif on_terminal and not quiet:
        print_edges(view, out, most=max(_FEWEST_EDGES, out.height - used - len(closing) - _AROUND_EDGES))
    if not quiet:
        print_written(outputs)
    print_lines(closing, err if piped else out)


def _write(result: "Result", outputs: list[Path], quiet: bool) -> None:
    """Those first that are least likely to fail."""
    with progress(quiet or not outputs) as report:
        for path in sorted(dict.fromkeys(outputs), key=lambda path: path.suffix.lower() not in (".json", ".csv")):
            report(plain(f"Writing {path}"), None)
            result.save(path)


def summary_lines(view: View) -> list[Line]:
    record, lines = view.record, []
    for sentence in wording.overview(view):
        text = sentence.removeprefix("Caution: ")
        lines.append((sentence.removesuffix(text), text))
    lines += [("  ", line) for line in _capped([wording.hidden_cause(view, name, _MOST_NAMES) for name in view.hidden])]
    if noisy := wording.noisy_readings(view, _MOST_NAMES):
        lines.append(("", noisy))
    sections = {
        "Domains": _domains(record),
        "Shifted": _shifts(record),
        "Modalities": _modalities(record),
        "Columns": _columns(record),
    }
    for title, own in sections.items():
        lines += [(f"{'' if number else title + ':':{len(title) + 2}}", line) for number, line in enumerate(own)]
    return lines


def question_lines(view: View) -> list[Line]:
    asked = questions(view.record, view.edges, _MOST_QUESTIONS)
    lines = [("", "To settle open arrows, learn again with your answers, or with --ask:")] if asked else []
    for question in asked:
        answers = [f"If so: {as_flags(question.yes)}"]
        if question.no:
            answers.append(f"If not: {as_flags(question.no)}")
        if len(both := "  ".join(answers)) <= _LONGEST_ANSWERS:
            answers = [both]
        lines.append(("  ", f"{question.text} ({counted(len(question.edges), 'arrow')})"))
        lines += [("    ", answer) for answer in answers]
    return lines


def print_lines(lines: list[Line], console: Console) -> int:
    """With a hanging indent on a terminal; a log gets whole lines, which can be searched. Returns the lines used."""
    used = 0
    for prefix, text in lines:
        whole = Text(plain(text))
        wrapped = whole.wrap(console, console.width - len(prefix)) if console.is_terminal else [whole]
        for number, line in enumerate(wrapped):
            line.rstrip()
            style = "yellow" if prefix in ("Caution: ", "Note: ") else "bold"
            console.print(Text(" " * len(prefix) if number else prefix, style), line, sep="")
            used += 1
    return used


def print_edges(view: View, console: Console, most: int | None = None) -> None:
    if not view.edges:
        return
    table = Table(box=None, pad_edge=False, padding=(0, 1))
    headings = [name for name in _HEADINGS if name in view.filled_columns and (view.doubtful or name != "support")]
    for heading in ("source", "", "target"):
        table.add_column(heading, overflow="fold", no_wrap=not heading)
    for heading in headings:
        table.add_column(heading, justify="left" if heading in _MARKS else "right", no_wrap=True)
    # A column's own past comes last, since it is strong and no news.
    for edge in sorted(view.edges, key=lambda edge: edge.source == edge.target)[:most]:
        style = "dim" if edge.support == "doubtful" or edge.source == edge.target else None
        table.add_row(*_edge_cells(view.record, edge, headings), style=style)
    console.print()
    console.print(table, soft_wrap=False)
    if most is not None and len(view.edges) > most:
        rest = counted(len(view.edges) - most, "more edge")
        console.print(f"... and {rest}; -o report.html or -o edges.csv has them all.", style="dim")


def _edge_cells(record: Record, edge: Edge, headings: list[str]) -> list[str | Text]:
    cells: dict[str, str | Text] = {**wording.figures(record, edge), "support": edge.support}
    cells["oriented_by"] = wording.direction(record, edge)
    cells["weight"] = Text(str(cells["weight"]), "blue" if (edge.weight or 0) > 0 else "red")
    arrow = "--" if edge.oriented_by == "none" else "->"
    return [plain(edge.source), arrow, plain(edge.target), *(cells[heading] for heading in headings)]


def _capped(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_LINES:
        return lines
    return [*lines[: _MOST_LINES - 1], f"... and {len(lines) - _MOST_LINES + 1:,} more, in the .html report."]


def _columns(record: Record) -> list[str]:
    by_type, blocks = defaultdict(list), dict.fromkeys(column.block for column in record.columns if column.block)
    for column in record.columns:
        if not column.block:
            levels = f"{len(column.levels)} levels" if len(column.levels) > 2 else contrast(column)
            by_type[column_type(column)].append(column.name + (f" ({levels})" if levels else ""))
    if blocks:
        by_type["vector"] = [f"{name} ({wording.block_reading(record, name)})" for name in blocks]
    lines = [f"{kind} ({len(names)}): {comma_list(names, _MOST_NAMES)}" for kind, names in by_type.items()]
    gaps = sorted(zip(record.gaps, record.columns, strict=True), key=lambda pair: -pair[0])
    if any(record.gaps):
        lines.append(
            "gaps: " + comma_list((f"{column.name} ({count:,})" for count, column in gaps if count), _MOST_GAPS)
        )
    return lines


def _domains(record: Record) -> list[str]:
    if not record.domains:
        return []
    sizes = [f"{name} ({rows:,} rows)" for name, rows in zip(record.domains, record.domain_rows, strict=True)]
    lines = [f"{sizes[0]} is the reference for {comma_list(sizes[1:], _MOST_NAMES)}."]
    if record.intervened:
        pairs = (f"{node} in {domain}" for domain, node in record.intervened)
        lines.append(f"Set by experiment: {comma_list(pairs, _MOST_NAMES)}.")
    if distance := wording.a_distance(record):
        lines.append(distance)
    return lines if record.shifts else [*lines, "Nothing shifted between them."]


def _shifts(record: Record) -> list[str]:
    by_node = defaultdict(list)
    for shift in sorted(record.shifts, key=lambda shift: -abs(shift.size)):
        by_node[shift.node].append(f"{wording.shift_kind(shift)} in {shift.domain} ({shift.size:.2f} sd)")
    return _capped([f"{node}: {comma_list(moves, _MOST_DOMAINS)}" for node, moves in by_node.items()])


def _modalities(record: Record) -> list[str]:
    if not record.seen_together:
        return []
    sizes = [f"{name} ({counted(size, 'column')})" for name, size in wording.modality_sizes(record).items()]
    together = [f"{' + '.join(names) or 'none'}: {counted(rows, 'row')}" for names, rows in record.seen_together]
    lines = [f"{comma_list(sizes, _MOST_NAMES)}.", f"Seen together: {comma_list(together, _MOST_LINES)}."]
    return [*lines, *filter(None, [wording.ranking_violations(record)])]
