"""Put each row beside its past, its calendar and its subject's levels, so that the learner for plain tables applies."""

from dataclasses import replace

import numpy as np

from causalvae._data.columns.computed import find_formulas
from causalvae._data.columns.formula import Formula
from causalvae._data.columns.sums import sum_notes
from causalvae._data.constraints import resolve
from causalvae._data.table import FEWEST_ROWS, MOST_CELLS, MOST_COLUMNS, Table, columns_by_node
from causalvae._data.time.added_columns import AddedColumns
from causalvae._data.time.forecasts import OF_A_FACTOR
from causalvae._data.time.lag_rules import constraints_in_time, without_lags
from causalvae._data.time.pasts import Pasts
from causalvae._data.time.schedules import constant_within, schedules
from causalvae._data.time.shocks import add_forecasts
from causalvae._data.time.timeline import History, Timeline, as_changes, features, features_of, widened
from causalvae._data.time.walks import find_walks
from causalvae._errors import InputError, counted, joined, listed
from causalvae._graph.graph import CausalGraph
from causalvae._graph.knowledge import Constraints, Statements
from causalvae._stats.groups import means_by

_CYCLES = dict.fromkeys(("year", "month", "quarter"), "a yearly cycle") | {
    "weekday": "a weekly cycle",
    "day": "a daily cycle",
}


def unroll(
    table: Table, statements: Statements, lags: int | None, hidden: bool = False, shocks: bool = False
) -> tuple[Table, Constraints, list[str]]:
    """The wider table, the constraints on its nodes, and notes. Knowledge that names no lag holds at every lag.

    With `hidden`, factors that move most columns of a series get a past too. With `shocks`, a column may respond to
    what was new in an earlier step.
    """
    statements, rules = without_lags(statements, table)
    formulas = find_formulas(table) if table.formulas is None else table.formulas
    known, notes = resolve(statements, table, formulas)
    computed = sorted(formula.target for formula in formulas if formula.directed)
    table, notes_on_subjects = _with_lasting_columns(table)
    notes += notes_on_subjects
    added, rows, shared = AddedColumns(table), np.ones(len(table.values), bool), list[int]()
    if history := History.of(table):
        table, shared = _with_schedules_and_walks(table, history, formulas)
    timeline = table.timeline
    assert timeline
    if history:
        changes = replace(table, values=as_changes(table.values, timeline.walks, history))
        pasts = Pasts(changes, history, computed)
        rows = pasts.add_to(added, rules, lags, common=hidden and table.subject_of_row is None)
        notes += [*sum_notes(table, formulas, refuse=False, changes=changes), *pasts.notes]
        table = replace(table, timeline=replace(timeline, shaken=pasts.shaken, drifting=pasts.drifting))
    _add_levels(added, table, {*timeline.lasting, *timeline.scheduled, *shared, *computed})
    width = len(table.columns) + len(added.columns)
    if width > MOST_COLUMNS or width * len(rows) > MOST_CELLS:
        raise InputError(
            f"Beside their past, the {len(rows):,} rows have {width:,} columns, and the limits are {MOST_COLUMNS:,} "
            f"columns and {MOST_CELLS:,} cells. Pass fewer --lags, or leave columns or rows out."
        )
    wide = _with_added(table, added, history)
    if shocks and history and table.subject_of_row is None and not table.domains:
        add_forecasts(added, wide, history)
        wide = _with_added(table, added, history) if added.forecasts else wide
    wide = wide.take(np.flatnonzero(rows)) if not rows.all() else wide
    return wide, constraints_in_time(wide, known, added, rules, computed, shared), notes


def _with_added(table: Table, added: AddedColumns, history: History | None) -> Table:
    assert table.timeline
    timeline = replace(table.timeline, given=tuple(added.given), lines=tuple(added.lines))
    timeline = replace(timeline, factors=added.factors, forecasts=added.forecasts)
    values = widened(table.values, timeline, table.subject_of_row, table.step_of_row, history)
    return replace(table, columns=table.columns + tuple(added.columns), values=values, timeline=timeline)


def _with_lasting_columns(table: Table) -> tuple[Table, list[str]]:
    timeline, subjects = table.timeline, table.subject_of_row
    assert timeline
    if subjects is None:
        return table, []
    if timeline.subjects == 1:
        return replace(table, subject_of_row=None), [f"All rows have the same {timeline.subject!r}."]
    if len(subjects) - timeline.subjects < FEWEST_ROWS:
        raise InputError(
            f"--subject: nearly every {timeline.subject!r} has a single row, so the rows are independent already. "
            "Drop --subject, or name a column whose values repeat."
        )
    lasting = _whole_nodes(table, constant_within(table.values, subjects))
    values, sizes = table.values.copy(), np.bincount(subjects)
    values[:, lasting] = means_by(subjects, values[:, lasting])[subjects]  # often written in the first row alone
    categories = [at for at in lasting if table.columns[at].levels]
    values[:, categories] = np.round(values[:, categories])
    each = f"{sizes.min():,} to {sizes.max():,}" if np.ptp(sizes) else f"{sizes.min():,}"
    notes = [
        f"{counted(timeline.subjects, 'subject')} with {each} rows each. Each subject is compared with itself, so "
        "steady differences between subjects make no edges."
    ]
    if timeline.nested_in or timeline.nested_in_domain:
        notes.append(f"The IDs in {timeline.subject!r} start again in each {listed(timeline.nested_in) or 'domain'}.")
    if lasting:
        notes.append(
            f"Constant within each subject: {listed(table.columns[at].name for at in lasting)}. Their edges rest on "
            "comparing subjects, and nothing that changes is taken to cause them."
        )
    return replace(table, values=values, timeline=replace(timeline, lasting=tuple(lasting))), notes


def _whole_nodes(table: Table, chosen: np.ndarray) -> list[int]:
    return sorted(at for own in columns_by_node(table.columns).values() if chosen[own].all() for at in own)


def _with_schedules_and_walks(table: Table, history: History, formulas: list[Formula]) -> tuple[Table, list[int]]:
    """Also gives the columns that all subjects share."""
    assert table.timeline and table.step_of_row is not None
    lasting, found = set(table.timeline.lasting), schedules(table, history)
    masks = np.isin(range(len(table.columns)), list(found)), constant_within(table.values, table.step_of_row)
    scheduled, shared = (sorted({*_whole_nodes(table, mask)} - lasting) for mask in masks)
    timeline = replace(table.timeline, scheduled={at: found[at] for at in scheduled})
    # A formula holds among values, and not among some of their changes.
    still = {*lasting, *scheduled, *(at for formula in formulas for at in formula.columns)}
    numbers = [at for at, column in enumerate(table.columns) if not (column.levels or column.block or at in still)]
    walks = find_walks(replace(table, timeline=timeline), numbers, history)
    return replace(table, timeline=replace(timeline, walks=walks)), shared


def _add_levels(added: AddedColumns, table: Table, without: set[int]) -> None:
    """For each node in which subjects differ."""
    if table.subject_of_row is None:
        return
    for positions in columns_by_node(table.columns).values():
        means = means_by(table.subject_of_row, features_of(table.values, features(table.columns, positions)))
        if positions[0] not in without and (np.nanstd(means, axis=0) > 1e-9 * np.nanmax(np.abs(means), axis=0)).any():
            added.add_level(positions)


def time_notes(table: Table, graph: CausalGraph) -> list[str]:
    """What was found for each column."""
    timeline, notes = table.timeline or Timeline(), []
    added = table.columns[len(table.columns) - len(timeline.given) :]
    term_of = {column.node: given.term for column, given in zip(added, timeline.given, strict=True) if given.term}
    followers: dict[str, dict[str, None]] = {}
    for edge in sorted(graph.edges, key=lambda edge: graph.position[edge.target]):
        if term := term_of.get(edge.source):
            followers.setdefault(_CYCLES.get(term.split()[-1], f"a {term}"), {})[edge.target] = None
    if followers and not timeline.shaken:  # period effects include these, and pass for them by chance
        parts = [f"{words} in {listed(names, most=12)}" for words, names in sorted(followers.items())]
        notes.append(f"Trends and seasons were allowed for: {'; '.join(parts)}.")
    if timeline.drifting:
        names = [table.columns[at].name for at in timeline.drifting]
        notes.append(
            f"Some subjects rise faster than others in {listed(names, most=12)}. So each is compared with its own "
            "trend, and with the others at the same step. Slow effects are then hard to see."
        )
    elif timeline.shaken:
        names = [table.columns[at].name for at in timeline.shaken]
        notes.append(
            f"Something moves all subjects at once, step by step, in {listed(names, most=12)}. So subjects are "
            "compared within each step, and the edges of a column that is the same for all rest on the steps alone."
        )
    if timeline.factors:
        notes.append(
            f"Most columns move together, by {counted(timeline.factors.count, 'common factor')} whose earlier steps "
            "are allowed for and make no edges. That past is only estimated, so weak lagged edges may be false."
        )
    if timeline.forecasts:
        names = [table.columns[at].name for at in sorted(timeline.forecasts.columns) if at != OF_A_FACTOR]
        notes.append(
            "These seem to be read with noise, or to pass on only part of what they received, so their edges also "
            f"allow for what their past foretold of them: {listed(names, most=12)}."
        )
    if timeline.walks:
        walks = ((repr(table.columns[at].name), walk.grows) for at, walk in timeline.walks.items())
        names = [f"{name} (as a percentage)" if grows else name for name, grows in walks]
        notes.append(
            "These drift with no steady level, so their edges are about the change from one step to the next: "
            f"{joined(names, most=12)}."
        )
    if timeline.scheduled:
        names = [table.columns[at].name for at in timeline.scheduled]
        notes.append(f"These follow from the time alone, so they were given no causes: {listed(names)}.")
    return notes
