"""Put each row beside its past, its calendar and its subject's levels, so that the learner for plain tables applies."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from causalvae._data.columns.computed import find_formulas
from causalvae._data.columns.sums import sum_notes
from causalvae._data.constraints import NodeFinder, resolve
from causalvae._data.table import FEWEST_ROWS, MOST_CELLS, MOST_COLUMNS, Column, Table, columns_by_node
from causalvae._data.time import survey
from causalvae._data.time.common_factors import Factors
from causalvae._data.time.timeline import (
    Given,
    History,
    Line,
    Timeline,
    as_changes,
    calendar,
    calendar_levels,
    calendar_terms,
    features_of,
    means_by,
    widened,
)
from causalvae._errors import InputError, counted, joined, listed, matching
from causalvae._graph.graph import CausalGraph
from causalvae._graph.knowledge import Constraints, Rule, Statements

_USUAL_LAGS = 3  # offered for every column where rows are plenty; deeper ones only where the survey finds a use
_DEEPEST = 12  # that the survey looks: a year of months
_MOST_SURVEYED = 2000  # features, for time's sake
_CHEAP_ROWS = 0.8  # the share of rows that must be left for lags that nothing has asked for
_LAG = re.compile(r"(.*?)\s*@\s*(\d+)\s*")


@dataclass(frozen=True)
class _Lagged:
    """A rule whose cause names a lag, as in 'rain@2->level'."""

    causes: list[int]
    lag: int
    effects: list[int]
    required: bool
    where: str


class _Plan:
    """The columns to add, and the edges from them that are required."""

    def __init__(self, table: Table) -> None:
        self.own, self.columns, self.given = table.columns, list[Column](), list[Given]()
        self.factors: Factors | None = None
        self.required, self.lines = list[tuple[str, str]](), list[Line]()
        names, self._mark = [*table.nodes, *(column.name for column in table.columns), *table.left_out], "@"
        while any(self._mark in name for name in names):  # so that no added name can be one of the user's
            self._mark += "@"

    def name(self, stem: str, suffix: object) -> str:
        return f"{stem}{self._mark}{suffix}"

    def add_past(self, source: int, lag: int) -> None:
        column = self.own[source]
        block = column.block and self.name(column.block, lag)
        past = replace(column, name=self.name(column.name, lag), block=block, modality=None, indicators=())
        self.columns.append(replace(past, added="given", lag=lag, of=column.node))
        self.given.append(Given("past", source, lag))

    def add_common(self, factors: Factors, lags: list[int]) -> None:
        """Their edges are required: left to the score, faint ones drop out, bias slopes and breed false edges."""
        self.factors = factors
        for lag in lags:
            for factor in range(factors.count):
                self.columns.append(Column(self.name(self.name("", f"common_{factor + 1}"), lag), added="given"))
                self.given.append(Given("common", factor, lag))
                self.required += [(self.columns[-1].node, self.own[at].node) for at in factors.columns]

    def add_calendar(self, term: str, levels: tuple[str, ...], width: int, targets: list[int]) -> None:
        node, kind = self.name("", term), "category" if levels else "number"
        for part in range(width):
            name, block = (node, None) if width == 1 else (f"{node}[{part}]", node)
            self.columns.append(Column(name, kind, levels, block=block, added="given"))  # type: ignore[arg-type]
            self.given.append(Given("calendar", part, term=term))
        self.required += [(node, self.own[target].node) for target in targets]

    def add_level(self, positions: list[int]) -> None:
        features, node = survey.features(self.own, positions), self.own[positions[0]].node
        for part, feature in enumerate(features):
            name, block = (node, None) if len(features) == 1 else (f"{node}[{part}]", self.name(node, "subject"))
            self.lines.append(Line(feature, (), (), (), level=len(self.own) + len(self.columns)))
            self.columns.append(Column(self.name(name, "subject"), block=block, added="given"))
            self.given.append(Given("level", feature[0]))
        self.required.append((self.name(node, "subject"), node))


def unroll(
    table: Table, statements: Statements, lags: int | None, hidden: bool = False
) -> tuple[Table, Constraints, list[str]]:
    """The wider table, the constraints on its nodes, and notes. Knowledge that names no lag holds at every lag.

    With `hidden`, factors that move most columns of a series get a past too.
    """
    statements, lagged = _without_lags(statements, table)
    formulas = find_formulas(table)
    known, notes = resolve(statements, table, formulas)
    computed = sorted(formula.target for formula in formulas if formula.directed)
    table = _with_subjects(table, notes)
    assert table.timeline
    plan, rows, shared = _Plan(table), np.ones(len(table.values), bool), list[int]()
    history = None if table.step_of_row is None else History(table.series_of_row, table.step_of_row)
    if history:
        table, shared = _with_roles(table, history, [formula.columns for formula in formulas])
        changes = replace(table, values=as_changes(table.values, table.timeline.walks, history))  # type: ignore[union-attr]
        notes += sum_notes(table, changes, formulas, refuse=False)
        rows = _plan_time(
            plan, changes, history, computed, lagged, lags, hidden and table.subject_of_row is None, notes
        )
    timeline = table.timeline
    assert timeline
    if table.subject_of_row is not None:
        for positions in columns_by_node(table.columns).values():
            means = means_by(table.subject_of_row, features_of(table.values, survey.features(table.columns, positions)))
            differs = (np.nanstd(means, axis=0) > 1e-9 * np.nanmax(np.abs(means), axis=0)).any()
            if differs and positions[0] not in (*timeline.lasting, *timeline.scheduled, *shared, *computed):
                plan.add_level(positions)
    width = len(table.columns) + len(plan.columns)
    if width > MOST_COLUMNS or width * len(rows) > MOST_CELLS:
        raise InputError(
            f"Beside their past, the {len(rows):,} rows have {width:,} columns, and the limits are {MOST_COLUMNS:,} "
            f"columns and {MOST_CELLS:,} cells. Pass fewer --lags, or leave columns or rows out."
        )
    timeline = replace(timeline, given=tuple(plan.given), lines=tuple(plan.lines), factors=plan.factors)
    values = widened(table.values, timeline, table.subject_of_row, table.step_of_row, history)
    wide = replace(table, columns=table.columns + tuple(plan.columns), values=values, timeline=timeline)
    wide = wide.take(np.flatnonzero(rows)) if not rows.all() else wide
    return wide, _constraints(wide, known, plan, lagged, computed, shared), notes


def _without_lags(statements: Statements, table: Table) -> tuple[Statements, list[_Lagged]]:
    finder, lagged, names = NodeFinder(table), [], [*table.nodes, *(column.name for column in table.columns)]

    def plain(rules: tuple[Rule, ...], required: bool) -> Iterator[Rule]:
        for rule in rules:
            cause, effect = finder.ends(rule)
            if matching(cause, names) or not (found := _LAG.fullmatch(cause)) or table.step_of_row is None:
                yield rule
                continue
            bare = Rule(((found[1], effect),), rule.where)
            finder.check_names(Statements(forbidden=(bare,)))
            if required and not int(found[2]):
                yield bare
            else:
                lagged.append(
                    _Lagged(finder.nodes(found[1]), int(found[2]), finder.nodes(effect), required, rule.where)
                )

    rules = tuple(plain(statements.forbidden, False)), tuple(plain(statements.required, True))
    return replace(statements, forbidden=rules[0], required=rules[1]), lagged


def _with_subjects(table: Table, notes: list[str]) -> Table:
    timeline, subjects = table.timeline, table.subject_of_row
    assert timeline
    if subjects is None:
        return table
    if timeline.subjects == 1:
        notes.append(f"{timeline.subject!r} names a single subject, so there are no levels to tell apart.")
        return replace(table, subject_of_row=None)
    if len(subjects) - timeline.subjects < FEWEST_ROWS:
        raise InputError(
            f"--subject: nearly every {timeline.subject!r} has a single row, so the rows are independent already. "
            "Drop --subject, or name a column whose values repeat."
        )
    lasting = _whole_nodes(table, survey.constant_within(table.values, subjects))
    values, sizes = table.values.copy(), np.bincount(subjects)
    values[:, lasting] = means_by(subjects, values[:, lasting])[subjects]  # often written in the first row alone
    each = f"{sizes.min():,}" + f" to {sizes.max():,}" * bool(np.ptp(sizes))
    notes.append(
        f"{counted(timeline.subjects, 'subject')} of {each} rows, each with lasting levels of its own. Edges come from "
        "what changes within a subject."
    )
    if lasting:
        notes.append(
            f"Constant within each subject: {listed(table.columns[at].name for at in lasting)}. Their edges rest on "
            "comparing subjects, and nothing that changes is taken to cause them."
        )
    categories = [at for at in lasting if table.columns[at].levels]
    values[:, categories] = np.round(values[:, categories])
    return replace(table, values=values, timeline=replace(timeline, lasting=tuple(lasting)))


def _whole_nodes(table: Table, chosen: np.ndarray) -> list[int]:
    return sorted(at for own in columns_by_node(table.columns).values() if chosen[own].all() for at in own)


def _terms(table: Table) -> dict[str, np.ndarray]:
    """The features of each calendar term. The trend's are a cubic's, so that one with no slope shows too."""
    assert table.timeline and table.timeline.clock and table.step_of_row is not None
    clock, steps, terms = table.timeline.clock, table.step_of_row, {}
    for term in calendar_terms(clock, int(np.ptp(steps))):
        cells, levels = calendar(term, clock, steps), len(calendar_levels(term, clock))
        if term == "trend":
            cells = (2 * (cells - cells.min()) / np.ptp(cells) - 1) ** np.arange(1, min(np.ptp(steps), 3) + 1)
        terms[term] = 1.0 * (cells == np.unique(cells)[1:]) if levels else cells
    return {term: cells for term, cells in terms.items() if cells.size}


def _with_roles(table: Table, history: History, formulas: list[tuple[int, ...]]) -> tuple[Table, list[int]]:
    """With the columns that time sets and those that wander marked. Also gives those that all subjects share."""
    assert table.timeline and table.series_of_row is not None
    lasting = set(table.timeline.lasting)
    schedules, everything = survey.schedules(table, history), range(len(table.columns))
    masks = np.isin(everything, list(schedules)), survey.constant_within(table.values, np.asarray(table.step_of_row))
    fixed, shared = (sorted({*_whole_nodes(table, mask)} - lasting) for mask in masks)
    beside = np.hstack([*_terms(table).values(), features_of(table.values, survey.features(table.columns, fixed))])
    walks = {
        at: walk
        for at, column in enumerate(table.columns)
        if not (column.levels or column.block or at in lasting or at in fixed)
        and (walk := survey.walk_of(table.values[:, at], np.nan_to_num(beside), history, table.series_of_row))
    }
    held = survey.held_in_place(table, walks, np.nan_to_num(beside), history)
    for columns in (held, *formulas):  # a formula holds among values, and not among some of their changes
        walks = {at: walk for at, walk in walks.items() if at not in columns}
    return replace(
        table, timeline=replace(table.timeline, walks=walks, scheduled={at: schedules[at] for at in fixed})
    ), shared


def _plan_time(
    plan: _Plan,
    table: Table,
    history: History,
    computed: list[int],
    lagged: list[_Lagged],
    asked: int | None,
    common: bool,
    notes: list[str],
) -> np.ndarray:
    """Add the calendar and the past to `plan`. Gives the rows whose past is in the table."""
    timeline, steps = table.timeline, table.step_of_row
    assert timeline and timeline.clock and steps is not None
    nodes, extra = list(columns_by_node(table.columns).values()), bool(timeline.walks)
    still = {*timeline.lasting, *timeline.scheduled, *computed}
    moving = [at for at in range(len(table.columns)) if at not in still]
    counts = [int(history.has(range(1, lag + 1)).sum()) for lag in (0, 1)]
    series = len(np.unique(np.asarray(table.series_of_row)))
    if asked != 0 and counts[1] < (counts[0] - series) / 3:
        raise InputError(
            f"The steps are too uneven to lag: the usual one is {timeline.clock.step}, but only {counts[1]:,} of "
            f"{counts[0]:,} rows have the step before them. Average the rows over a longer step, or number them 1, 2, "
            "3, … in a column of their own and give that to --time."
        )

    def rows_for(lag: int) -> np.ndarray:
        return history.has(range(1, lag + extra + 1))

    def affordable(lag: int, share: float) -> bool:
        rows = rows_for(lag)
        return rows.sum() - (table.subject_of_row is not None) * series >= max(
            share * (counts[0] - series), FEWEST_ROWS
        )

    named = max((rule.lag for rule in lagged if rule.required), default=0)
    if asked is not None and named > asked:
        raise InputError(
            f"An edge of lag {named} is required, which is more than --lags {asked}. Raise or drop --lags."
        )
    if asked is None and not named and table.subject_of_row is not None and not affordable(1, 0):
        asked = 0
        notes.append(
            "A lag cannot be told from a subject's level in under three steps in a row, so none is looked for."
        )
    if not affordable(least := max(1 if asked is None else asked, named), 0):
        remedy = "Pass fewer --lags, or bring" if least > 1 else "Pass --lags 0, or bring" if least else "Bring"
        raise InputError(
            f"Too few steps: {counted(int(rows_for(least).sum()), 'row')} have the {counted(least + extra, 'step')} "
            f"before them, and learning needs {FEWEST_ROWS} beyond each subject's first. {remedy} a longer series."
        )

    terms, fixed = (
        _terms(table),
        np.nan_to_num(features_of(table.values, survey.features(table.columns, list(timeline.scheduled)))),
    )
    followers: dict[str, list[int]] = {}
    for own in (own for own in nodes if own[0] in moving):
        target = features_of(table.values, survey.features(table.columns, own))
        for at in survey.seasons_of(target, list(terms.values()), fixed, history, table.subject_of_row):
            followers.setdefault(list(terms)[at], []).append(own[0])
    for term in (term for term in terms if term in followers):
        width = calendar(term, timeline.clock, steps[:1]).shape[1]
        plan.add_calendar(term, calendar_levels(term, timeline.clock), width, followers[term])

    widest = _MOST_SURVEYED // (2 * len(survey.features(table.columns, moving)) or 1)
    deepest = max(lag for lag in range(1, max(min(_DEEPEST, widest), 1) + 1) if lag == 1 or affordable(lag, 0.5))
    beside = np.hstack([fixed, *(terms[term] for term in followers)])
    useful = survey.useful_lags(table, moving, beside, history, deepest) if moving and affordable(1, 0) else set()
    found = max((lag for _, lag in useful), default=1)
    usual = max(
        lag for lag in range(1, _USUAL_LAGS + 1) if lag == 1 or (lag <= deepest and affordable(lag, _CHEAP_ROWS))
    )
    pairs = {
        (at, lag)
        for at in moving
        for lag in range(1, 1 + (max(usual, min(found, _USUAL_LAGS)) if asked is None else asked))
    }
    pairs |= {(at, lag) for own in nodes for column, lag in useful if column in own and asked is None for at in own}
    pairs |= {(at, rule.lag) for rule in lagged if rule.required for cause in rule.causes for at in nodes[cause]}
    for source, lag in sorted(pairs, key=lambda pair: pair[::-1]):
        plan.add_past(source, lag)
    if common and (factors := survey.common_factors(table, sorted(pairs), beside, history)):
        plan.add_common(factors, sorted({lag for _, lag in pairs}))

    most = max((lag for _, lag in pairs), default=0)
    rows, lost = rows_for(most), counts[0] - series - counts[1]
    how = f", chosen by looking {counted(deepest, 'step')} back" * (asked is None)
    notes.append(
        f"One step of {listed(timeline.time)} is {timeline.clock.step}, and lags go up to {most}{how}. "
        + f"Steps are lost in {counted(lost, 'place')}, and no lag reaches across them. " * bool(lost)
        + f"{int(rows.sum()):,} of the {len(rows):,} rows have their past in the table; the others serve only as past."
        * bool(not rows.all())
    )
    notes[-1] = notes[-1].strip()
    if useful and (found > asked if asked is not None else found == deepest > 1):
        names = listed(sorted({table.columns[at].name for at, lag in useful if lag == found}), most=3)
        notes.append(
            f"The limit on lags seems to bind: the past of {names} still matters after {counted(found, 'step')}. "
            f"Try --lags {found if asked is not None else 2 * found}, or average the rows over a longer step."
        )
    return rows


def _constraints(
    wide: Table, known: Constraints, plan: _Plan, lagged: list[_Lagged], computed: list[int], shared: list[int]
) -> Constraints:
    timeline, own, size = wide.timeline, len(known.allowed), len(wide.nodes)
    assert timeline
    position = {node: at for at, node in enumerate(wide.nodes)}
    lasting, fixed, common, formulas = (
        [position[wide.columns[at].node] for at in columns]
        for columns in (timeline.lasting, timeline.scheduled, shared, computed)
    )
    allowed, required = np.zeros((size, size), bool), np.zeros((size, size), bool)
    allowed[:own, :own], required[:own, :own] = known.allowed, known.required
    pasts = {(position[column.of], column.lag): position[column.node] for column in plan.columns if column.of}
    allowed[own:, :own] = True
    for (node, _), past in pasts.items():
        allowed[past, :own] = known.allowed[node] | (np.arange(own) == node)
    for source, target in plan.required:
        required[position[source], position[target]] = True
    for column, given in zip(plan.columns, plan.given, strict=True):
        if given.kind == "level":
            allowed[position[column.node]] = False
    allowed[:, [position[column.node] for column in wide.columns if column.randomised]] = False
    allowed[:, fixed] = allowed[own:, formulas] = False
    allowed[:, lasting] &= np.isin(np.arange(size), lasting)[:, None]
    for node in common:  # it has one value a step, so no subject's row says what causes it
        allowed[:, node] &= np.arange(size) == pasts.get((node, 1))
    for rule in sorted(lagged, key=lambda rule: not rule.required):
        sources = [
            at for cause in rule.causes if (at := pasts.get((cause, rule.lag), None if rule.lag else cause)) is not None
        ]
        cells = np.ix_(sources, rule.effects)
        if not rule.required and required[cells].any():
            raise InputError(
                f"The knowledge contradicts itself: {rule.where} forbids a required edge. Drop one of them."
            )
        (required if rule.required else allowed)[cells] = rule.required
    return Constraints(allowed | required, required)


def time_notes(table: Table, graph: CausalGraph) -> list[str]:
    """What was found for each column."""
    timeline, notes = table.timeline or Timeline(), []
    added = table.columns[len(table.columns) - len(timeline.given) :]
    term_of = {column.node: given.term for column, given in zip(added, timeline.given, strict=True) if given.term}
    followers: dict[str, dict[str, None]] = {}
    for edge in sorted(graph.edges, key=lambda edge: graph.position[edge.target]):
        if term := term_of.get(edge.source):
            followers.setdefault(_IN_WORDS.get(term.split()[-1], f"a {term}"), {})[edge.target] = None
    if followers:
        parts = [f"{words} in {listed(names, most=12)}" for words, names in sorted(followers.items())]
        notes.append(f"The calendar is allowed for, and makes no edges: {'; '.join(parts)}.")
    if timeline.factors:
        notes.append(
            f"Most columns move together, by {counted(timeline.factors.count, 'common factor')} whose earlier steps "
            "are allowed for and make no edges. That past is only estimated, so weak lagged edges may be false."
        )
    if timeline.walks:
        names = [repr(table.columns[at].name) + " (in proportion)" * walk.grows for at, walk in timeline.walks.items()]
        notes.append(
            f"Wandering like a random walk, so edges concern the change in one step: {joined(names, most=12)}."
        )
    if timeline.scheduled:
        names = [table.columns[at].name for at in timeline.scheduled]
        notes.append(f"Set by the time alone, so given no causes and no lags: {listed(names)}.")
    return notes


_IN_WORDS = dict.fromkeys(("year", "month", "quarter"), "a yearly cycle") | {
    "weekday": "a weekly cycle",
    "day": "a daily cycle",
}
