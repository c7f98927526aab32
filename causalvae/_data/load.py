"""From the user's data and options to a `Table`."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from causalvae._data.columns.censoring import censoring_notes, draw_censored, with_piles
from causalvae._data.columns.choose import ColumnOptions
from causalvae._data.columns.computed import find_formulas
from causalvae._data.columns.groups import numbered_groups
from causalvae._data.columns.hints import nesting_notes, typing_notes
from causalvae._data.columns.indicators import indicator_notes
from causalvae._data.columns.presence import presence_notes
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
from causalvae._settings import DEFAULT_METHOD, Settings


def load_table(
    data: Any, settings: Settings, nodes: Collection[str] | None = None, named: Collection[str] = ()
) -> Table:
    """Read, type and check. Rows keep their order.

    Given a graph's `nodes`, other columns are left out. Those that knowledge has `named` stay nodes if they can be.
    """
    combined = _with_dated_index(combine(data, settings))
    frame = combined.frame
    if len(frame) < FEWEST_ROWS:
        raise InputError(
            f"Too few rows: {combined.origin} has {len(frame)}. Learning a graph needs at least {FEWEST_ROWS}."
        )
    domains, domain_of_row, notes_on_domains = find_domains(combined, settings)
    timeline = declared_timeline(frame, settings.time, settings.subject)
    pairs = declared_pairs(settings.survival, list(frame.columns))
    options = ColumnOptions(combined, settings, getattr(data, "ndim", 2) == 3, nodes)

    def typed(timeline: Timeline, groups: Collection[str] = ()) -> Table:
        table = options.typed([*timeline.keys, *(pair.status for pair in pairs)], groups)
        return replace(table, domains=domains, domain_of_row=domain_of_row)

    table, groups, free = typed(timeline), list[str](), list[str]()
    if settings.method == DEFAULT_METHOD:  # the published ones take the rows as they stand
        durations = {own.name for at, own in enumerate(table.columns) if look_alike(table, at)}
        decided = {*options.kinds, *options.block_of, *durations, *(pair.time for pair in pairs)}
        kept = {*decided, *timeline.keys, *({*named, *(options.nodes or ()), settings.target} & set(table.nodes))}
        free = [name for name in options.used if name not in kept and all(name != pair.status for pair in pairs)]
        declared, timeline = timeline, Undeclared(table, frame, free, partial(combined.place, "")).completed(timeline)
        groups = numbered_groups(table, set(table.nodes) - decided - set(timeline.keys))
        table = with_piles(typed(timeline, groups) if groups or timeline.keys != declared.keys else table, decided)
    if timeline.keys:
        table = replace(
            table, **vars(order_rows(frame, timeline, domain_of_row, partial(combined.place, timeline.keys[-1])))
        )
    table = with_survival(table, frame, pairs, settings.missing)
    table = replace(table, formulas=None if timeline.time else find_formulas(table))
    notes = (
        *combined.notes,
        *table.notes,
        *spelling_notes(frame, timeline),
        *typing_notes(table, set(options.kinds), groups),
        *censoring_notes(table),
        *indicator_notes(table),
        *(() if timeline.time else sum_notes(table, formulas=table.formulas, refuse=nodes is None)),
        *nesting_notes(table),
        *notes_on_domains,
        *domain_notes(table),
        *presence_notes(table),
        *look_alike_notes(table, pairs),
        *_width_notes(table),
    )
    unused = [name for name in frame if name not in free and name not in groups]
    table = replace(table, notes=notes, dependent_rows=dependence_note(table, frame, unused))
    return draw_censored(replace(table, intervened=interventions(settings.intervened, table)), settings.seed)


def _with_dated_index(combined: Combined) -> Combined:
    """A DataFrame's index of dates, or of subjects and dates, as columns."""
    index = combined.frame.index
    levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
    if not any(isinstance(level, pd.DatetimeIndex | pd.PeriodIndex) for level in levels):
        return combined
    names = ["index" if name is None else name for name in index.names]
    return replace(combined, frame=with_index(combined.frame, [name for name in names if isinstance(name, str)]))


def _width_notes(table: Table) -> Iterator[str]:
    if len(table.columns) >= len(table.values):
        yield (
            f"There are {len(table.columns):,} columns and only {len(table.values):,} rows. Only the strongest edges "
            "can be found, and some will be chance: --bootstrap shows which hold, and --node makes a block of "
            "columns one node."
        )
