"""From the user's data and options to a `Table`."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from causalvae._data.columns.censoring import censoring_notes, draw_censored, with_piles
from causalvae._data.columns.choose import ColumnOptions
from causalvae._data.columns.computed import find_formulas
from causalvae._data.columns.groups import named_groups, numbered_groups
from causalvae._data.columns.hints import nesting_notes, typing_notes
from causalvae._data.columns.indicators import indicator_notes
from causalvae._data.columns.presence import presence_notes, wide_modality_notes
from causalvae._data.columns.shared_scale import without_shared_scale
from causalvae._data.columns.shares import as_amounts, with_shares
from causalvae._data.columns.sums import sum_notes
from causalvae._data.columns.survival import declared_pairs, look_alike, look_alike_notes, with_survival
from causalvae._data.domains import domain_notes, find_domains, interventions
from causalvae._data.read.combine import Combined, combine
from causalvae._data.read.memory import with_index
from causalvae._data.table import FEWEST_ROWS, Table
from causalvae._data.time.ordering import declared_timeline, order_rows, spelling_notes
from causalvae._data.time.timeline import Timeline
from causalvae._data.time.undeclared import Undeclared, dependence_note
from causalvae._errors import InputError
from causalvae._graph.knowledge import Statements
from causalvae._settings import DEFAULT_METHOD, Settings


def load_table(
    data: Any, settings: Settings, nodes: Collection[str] | None = None, knowledge: Statements | None = None
) -> Table:
    """Read, type and check. Rows keep their order.

    Given a graph's `nodes`, other columns are left out. Those that `knowledge` needs as nodes stay nodes.
    """
    combined = _with_dated_index(combine(data, settings))
    if (rows := len(frame := combined.frame)) < FEWEST_ROWS:
        raise InputError(f"Too few rows: {combined.origin} has {rows}. Learning a graph needs at least {FEWEST_ROWS}.")
    domains, domain_of_row, notes_on_domains = find_domains(combined, settings)
    timeline = declared = declared_timeline(frame, settings.time, settings.subject)
    pairs = declared_pairs(settings.survival, frame.columns)
    options = ColumnOptions(combined, settings, getattr(data, "ndim", 2) == 3, nodes)
    statuses = {pair.status for pair in pairs}
    table = replace(options.typed({*declared.keys, *statuses}), domains=domains, domain_of_row=domain_of_row)

    undecided, free, knowledge = list[str](), list[str](), knowledge or Statements()
    if settings.method == DEFAULT_METHOD:  # the published methods take the rows as they stand
        undecided = _undecided(table, options, {*declared.keys, *statuses, *(pair.time for pair in pairs)})
        wanted = _wanted_as_nodes(table, options, knowledge, settings.target)
        free = [name for name in undecided if name not in wanted]
        timeline = Undeclared(table, frame, free, partial(combined.place, "")).completed(declared, knowledge.names)
    groups = _groups(table, set(undecided).difference(timeline.keys), timeline, settings)
    if groups or timeline.keys != declared.keys:
        table = options.typed({*timeline.keys, *statuses}, groups, timeline.undeclared)
        table = replace(table, domains=domains, domain_of_row=domain_of_row)

    if timeline.keys:
        ordering = order_rows(frame, timeline, domain_of_row, partial(combined.place, timeline.keys[-1]))
        table = replace(table, **vars(ordering))
    table = with_survival(with_piles(table, set(undecided)), frame, pairs, settings.missing)
    if not timeline.time:  # in a series they are looked for once its walks are known
        table = with_shares(replace(table, formulas=find_formulas(table)), set(undecided))
    table = replace(table, intervened=interventions(settings.intervened, table))
    notes = (
        *combined.notes,
        *table.notes,
        *spelling_notes(frame, timeline),
        *typing_notes(table, set(options.kinds), groups),
        *censoring_notes(table),
        *indicator_notes(table),
        *(() if timeline.time else sum_notes(table, table.formulas or [], refuse=nodes is None)),
        *nesting_notes(table),
        *notes_on_domains,
        *domain_notes(table),
        *presence_notes(table),
        *wide_modality_notes(table),
        *look_alike_notes(table, pairs),
        *_width_notes(table),
    )
    tried = {*free, *groups}
    unused = [name for name in frame.columns.tolist() if name not in tried]
    table = replace(table, notes=notes, dependent_rows=dependence_note(table, frame, unused))
    return draw_censored(table, settings.seed)


def _undecided(table: Table, options: ColumnOptions, keys: set[str]) -> list[str]:
    """The columns on which no option has spoken, so that the rows decide what they are."""
    durations = (column.name for at, column in enumerate(table.columns) if look_alike(table, at))
    decided = {*options.kinds, *options.block_of, *keys, *durations}
    return [name for name in options.used if name not in decided]


def _groups(table: Table, names: set[str], timeline: Timeline, settings: Settings) -> list[str]:
    """The columns whose numbers only name groups, by their names or by their rows."""
    named = [] if settings.name_hints == "off" else named_groups(table, names)
    if timeline.keys:  # rows of one stretch of time or of one subject are alike whatever their numbers mean
        return named
    return [*named, *numbered_groups(table, names.difference(named))]


def _wanted_as_nodes(table: Table, options: ColumnOptions, knowledge: Statements, target: str | None) -> set[str]:
    """These cannot become the time or the subject."""
    randomised = (role.name for role in knowledge.roles if role.kind == "randomised")
    required = Statements(required=knowledge.required).names
    return set(table.nodes) & {*required, *randomised, *(options.nodes or ()), target}


def as_modelled(table: Table, settings: Settings) -> Table:
    """Without what would link all columns and is no cause: a total that shares add up to, or a scale of each row's."""
    if settings.method != DEFAULT_METHOD:
        return table
    modelled = without_shared_scale(as_amounts(table, settings.seed))
    own = 1 + max(at for at, column in enumerate(table.columns) if column.lag or not column.added)
    return table if modelled is table else replace(modelled, written=table.values[:, :own])


def _with_dated_index(combined: Combined) -> Combined:
    """A DataFrame's index of dates, or of subjects and dates, as columns."""
    index = combined.frame.index
    levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
    if not any(isinstance(level, pd.DatetimeIndex | pd.PeriodIndex) for level in levels):
        return combined
    names = ["index" if name is None else name for name in index.names]
    return replace(combined, frame=with_index(combined.frame, [name for name in names if isinstance(name, str)]))


def _width_notes(table: Table) -> Iterator[str]:
    if len(table.nodes) >= len(table.values):
        yield (
            f"There are {len(table.nodes):,} columns and only {len(table.values):,} rows. Only the strongest edges "
            "can be found, and some will be chance: --bootstrap shows which hold, and --node makes a block of "
            "columns one node."
        )
