"""From the user's data and options to a `Table`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalvae._data.columns.cells import Cells, has_code, holds_plain_numbers, missing_codes
from causalvae._data.columns.computed import find_formulas
from causalvae._data.columns.hints import nesting_notes, typing_notes
from causalvae._data.columns.indicators import indicator_notes, join_indicators
from causalvae._data.columns.kinds import CONSTANT, Kind, LeftOut, only_value, typed_column
from causalvae._data.columns.presence import presence_notes
from causalvae._data.columns.sums import sum_notes
from causalvae._data.columns.survival import declared_pairs, look_alike_notes, with_survival
from causalvae._data.domains import domain_notes, find_domains, interventions
from causalvae._data.read.combine import Combined, combine
from causalvae._data.table import FEWEST_ROWS, Column, Table, columns_by_node
from causalvae._data.time.dependence import dependence_note
from causalvae._data.time.ordering import order_rows
from causalvae._data.time.timeline import Timeline
from causalvae._errors import InputError, counted, lacking_node, listed, select, spelled_as
from causalvae._settings import Settings


def group_of_column(options: Sequence[str], names: Collection[str], flag: str) -> dict[str, str]:
    """A name that is given twice collects the columns of both patterns."""
    group_of: dict[str, str] = {}
    for option in options:
        group, _, pattern = (part.strip() for part in option.partition("="))
        if not group or not pattern:
            raise InputError(f"{flag} takes NAME=PATTERN, such as 'rna=rna_*', not {option!r}.")
        for name in select(pattern, names, f"{flag} {option}"):
            if group_of.setdefault(name, group) != group:
                raise InputError(
                    f"Column {name!r} is in both {flag} {group_of[name]} and {flag} {group}. Narrow a pattern."
                )
    return group_of


def check_blocks(columns: tuple[Column, ...]) -> None:
    for node, positions in columns_by_node(columns).items():
        members = [columns[position] for position in positions]
        if len({member.block for member in members}) > 1:
            raise InputError(f"--node {node} has the name of a column outside it. Give the node another name.")
        if len(modalities := {member.modality or "none" for member in members}) > 1:
            raise InputError(f"--node {node} spans the modalities {listed(sorted(modalities))}. Keep it within one.")


def load_table(data: Any, settings: Settings, nodes: Collection[str] | None = None) -> Table:
    """Read, type and check. Rows keep their order. Given a graph's `nodes`, other columns are left out."""
    combined = combine(data, settings)
    if (rows := len(combined.frame)) < FEWEST_ROWS:
        raise InputError(f"Too few rows: {combined.origin} has {rows}. Learning a graph needs at least {FEWEST_ROWS}.")
    domains, domain_of_row, notes_on_domains = find_domains(combined, settings)
    ordering = None
    if settings.time or settings.subject is not None:
        timeline, key = Timeline(settings.time, settings.subject), settings.subject or settings.time[0]
        ordering = order_rows(combined.frame, timeline, domain_of_row, lambda row: combined.place(key, row))
    keys = (*ordering.timeline.time, ordering.timeline.subject) if ordering else ()
    pairs = declared_pairs(settings.survival, list(combined.frame.columns))
    keys = (*keys, *(pair.status for pair in pairs))
    table = typed_table(combined, settings, vector_nodes=getattr(data, "ndim", 2) == 3, keys=keys, nodes=nodes)
    table = with_survival(table, combined.frame, pairs, settings.missing)
    table = replace(table, domains=domains, domain_of_row=domain_of_row, **(vars(ordering) if ordering else {}))
    table = replace(table, formulas=None if settings.time else find_formulas(table))
    notes = [
        *combined.notes,
        *table.notes,
        *indicator_notes(table),
        *(() if settings.time else sum_notes(table, formulas=table.formulas, refuse=nodes is None)),
        *nesting_notes(table),
        *notes_on_domains,
        *domain_notes(table),
        *presence_notes(table),
        *look_alike_notes(table, pairs),
    ]
    if len(table.columns) >= rows:
        notes.append(
            f"There are {len(table.columns):,} columns and only {rows:,} rows. Only the strongest edges can be found, "
            "and some will be chance: --bootstrap shows which hold, and --node makes a block of columns one node."
        )
    table = replace(table, dependent_rows=dependence_note(table, combined.frame))
    return replace(table, intervened=interventions(settings.intervened, table), notes=tuple(notes))


def typed_table(
    combined: Combined,
    settings: Settings,
    vector_nodes: bool,
    keys: Collection[str | None] = (),
    nodes: Collection[str] | None = None,
) -> Table:
    """`keys` are the columns of time and subject, which place rows and are no nodes."""
    frame = combined.frame
    everything = list(frame.columns)
    ignored = {name for pattern in settings.ignore for name in select(pattern, everything, "--ignore")}
    names = [name for name in everything if name not in ignored and name not in (settings.id, settings.domain, *keys)]
    asked = _asked_kinds(settings, everything)
    missing = missing_codes(settings.missing, everything)
    modality_of = combined.modality_of | group_of_column(settings.modality, everything, "--modality")
    block_of = {name: name.partition("[")[0] for name in names if vector_nodes}
    node_of = group_of_column(settings.node, everything, "--node")
    block_of |= node_of
    nodes = nodes and list(spelled_as(set(nodes), {block_of.get(name, name) for name in everything}).values())
    omitted = [name for name in names if nodes is not None and block_of.get(name, name) not in nodes]
    names = [name for name in names if name not in omitted]

    columns: list[Column] = []
    values = np.empty((len(names), len(frame)))
    left_out: dict[str, list[str]] = {"not in the graph": omitted} if omitted else {}
    for name in names:
        in_block = name in block_of and holds_plain_numbers(frame[name])  # two values there are still coordinates
        kind = asked.get(name, "number" if in_block else None)
        typed = typed_column(name, frame[name], kind, missing[name], combined.place)
        if isinstance(typed, LeftOut):
            left_out.setdefault(typed.reason, []).append(name)
        else:
            values[len(columns)] = typed[1]
            columns.append(
                replace(combined.described(typed[0]), modality=modality_of.get(name), block=block_of.get(name))
            )

    kept = {column.name for column in columns}
    constant = [name for name in omitted if len(Cells.of(frame[name], missing[name]).texts) == 1]
    constant += left_out.get(CONSTANT.reason, [])
    table = Table(
        tuple(columns),
        np.ascontiguousarray(values[: len(columns)].T),
        left_out=tuple(name for name in everything if name not in kept),
        constants=tuple((name, only_value(frame[name], missing[name])) for name in constant),
    )
    notes = [f"Left out {listed(group, most=20)}: {reason}." for reason, group in left_out.items()]
    for option in settings.missing:
        if not any(has_code(frame[name], code) for name, code in missing_codes([option], everything).items() if code):
            notes.append(f"--missing {option} matches no cell.")
    check_blocks(table.columns)
    vectors = {node for name, node in node_of.items() if asked.get(name) == "number"}
    table = join_indicators(table, set(node_of.values()) - vectors)
    if len(table.nodes) < 2:
        for name in (name for name in nodes or () if name not in table.nodes):
            raise lacking_node(name, table.nodes, table.left_out, notes)
        hint = "If its columns are split by an unusual mark, pass --sep." if len(everything) == 1 else " ".join(notes)
        raise InputError(
            f"Too few columns: a graph needs at least 2, and {combined.origin} has "
            f"{counted(len(table.nodes), 'usable column')}. {hint or 'Leave more columns in.'}"
        )
    return replace(table, notes=(*notes, *table.notes, *typing_notes(table.columns, table.values, set(asked))))


def _asked_kinds(settings: Settings, names: list[str]) -> dict[str, Kind]:
    categories = {name for pattern in settings.categorical for name in select(pattern, names, "--categorical")}
    numbers = {name for pattern in settings.continuous for name in select(pattern, names, "--continuous")}
    if both := sorted(categories & numbers):
        raise InputError(f"Both --categorical and --continuous name {listed(both)}. Keep one of them.")
    return {name: "category" if name in categories else "number" for name in categories | numbers}
