"""The learner on rows in time or of subjects. What changes is learned within subjects, and what lasts between them."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from causalvae._data.table import FEWEST_ROWS, Table, graph_nodes
from causalvae._data.time.periods import period_effects, periods_of, same_for_all
from causalvae._graph.graph import CausalGraph, Edge
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.fit import fit
from causalvae._scm.lines import corrected, level_columns, with_lines
from causalvae._scm.record import Fit, Training
from causalvae._stats.groups import means_by

Learn = Callable[[Table, Constraints], Fit]


def learn_in_time(learn: Learn, table: Table, constraints: Constraints, linear: bool, seed: int) -> Fit:
    assert table.timeline
    found = (
        learn(table, constraints)
        if table.subject_of_row is None
        else _by_subject(learn, table, constraints, linear, seed)
    )
    given = {column.node for column in table.columns if column.added}
    earlier = given | _nodes(table, [*table.timeline.scheduled, *table.timeline.lasting])
    rest = _among(constraints, table, [node for node in table.nodes if node not in earlier])
    told = rest.required.any() or not (rest.allowed | np.eye(len(rest.allowed), dtype=bool)).all()

    def marked(edge: Edge) -> Edge:
        """The learner takes the order of time for knowledge."""
        follows = (
            edge.oriented_by == "knowledge" and edge.target not in earlier and (edge.source in earlier or not told)
        )
        return replace(edge, oriented_by="time") if follows or edge.source in given else edge

    graph = replace(found.graph, edges=tuple(map(marked, found.graph.edges)))
    return replace(found, graph=graph, shifts=tuple(shift for shift in found.shifts if shift.node not in given))


def _nodes(table: Table, columns: Iterable[int]) -> set[str]:
    return {table.columns[at].node for at in columns}


def _among(constraints: Constraints, table: Table, names: Iterable[str]) -> Constraints:
    pairs = np.ix_(*2 * [[table.nodes.index(name) for name in names]])
    return Constraints(constraints.allowed[pairs], constraints.required[pairs])


def _levels(table: Table) -> dict[str, str]:
    """The node of each node's level."""
    lines = table.timeline.lines if table.timeline else ()
    return {table.columns[line.target[0]].node: table.columns[line.level].node for line in lines if line.level}


def _by_subject(learn: Learn, table: Table, constraints: Constraints, linear: bool, seed: int) -> Fit:
    assert table.timeline
    centred, level_of = _centred(table)
    known = _among(constraints, table, centred.nodes)
    for node, level in level_of.items():
        known.allowed[centred.nodes.index(level)] |= known.allowed[centred.nodes.index(node)]
    within = learn(centred, known) if centred.nodes else Fit(CausalGraph((), ()), Training("not needed"))
    edges = [edge for edge in within.graph.edges if edge.source not in level_of.values()]
    edges += _across_periods(learn, table, constraints, within.graph) if table.timeline.shaken else []
    edges += _between(learn, table, constraints, within.graph) if table.timeline.lasting else []
    found = {(edge.source, edge.target): edge for edge in edges}
    required = ((table.nodes[source], table.nodes[target]) for source, target in np.argwhere(constraints.required))
    edges += [Edge(*pair, oriented_by="knowledge") for pair in required if pair not in found]
    whole = fit_with_levels(CausalGraph(graph_nodes(table.columns + within.added), tuple(edges)), table, linear, seed)
    # Beside a subject's level every cause looks strong, so each edge keeps the strength that it was found with.
    # The model holds the period effects as noise, so beside those it keeps that weight too.
    marks = ("strength", "weight") if table.timeline.shaken else ("strength",)
    pairs = ((edge, found.get((edge.source, edge.target), edge)) for edge in whole.graph.edges)
    kept = (replace(edge, **{mark: getattr(own, mark) for mark in marks}) for edge, own in pairs)
    return replace(within, graph=replace(whole.graph, edges=tuple(kept)), model=whole.model, notes=whole.notes)


def fit_with_levels(graph: CausalGraph, table: Table, linear: bool, seed: int, monitor: Monitor | None = None) -> Fit:
    """The model of the rows as they were written, in which a subject's level is one more cause of each column."""
    values, levels = corrected(table).values.copy(), level_columns(table)
    values[:, levels] = with_lines(table, graph).values[:, levels]
    return fit(graph, replace(table, values=values), linear, seed, monitor)


def _centred(table: Table) -> tuple[Table, dict[str, str]]:
    """The nodes that change, with numbers centred in each subject and rid of any period effects.

    A category cannot be centred, so its subject's shares stay beside it. The second part names their nodes.
    """
    assert table.timeline
    subjects, levels = np.unique(np.asarray(table.subject_of_row), return_inverse=True)[1], level_columns(table)
    values = corrected(table).values.copy()
    numbers = [at for at, column in enumerate(table.columns) if not column.levels and at not in levels]
    if table.timeline.shaken:
        own = _own_numbers(table)
        values[:, own] -= period_effects(replace(table, values=values), own)[periods_of(table)]
    values[:, numbers] += np.nanmean(values[:, numbers], axis=0) - means_by(subjects, values[:, numbers])[subjects]
    categories = {column.node for column in table.columns if column.levels}
    level_of = {node: level for node, level in _levels(table).items() if node in categories}
    spare = _nodes(table, [*table.timeline.lasting, *levels]) - set(level_of.values())
    nodes = np.array([at for at, node in enumerate(table.nodes) if node not in spare], int)
    return replace(table, values=values).take(np.flatnonzero(np.bincount(subjects)[subjects] > 1)).only(nodes), level_of


def _between(learn: Learn, table: Table, constraints: Constraints, within: CausalGraph) -> list[Edge]:
    """The edges from what lasts, learned from one row for each subject, in which a column that changes is its mean."""
    assert table.timeline
    firsts = np.unique(np.asarray(table.subject_of_row), return_index=True)[1]
    if len(firsts) < FEWEST_ROWS:
        return []
    lasting = _nodes(table, table.timeline.lasting)
    stands_for = {node: node for node in lasting} | {level: node for node, level in _levels(table).items()}
    means = table.take(firsts).only(np.flatnonzero(np.isin(table.nodes, list(stands_for))))
    means = Table(tuple(replace(column, added=None, modality=None) for column in means.columns), means.values)
    names = [stands_for[node] for node in means.nodes]
    known = _among(constraints, table, names)
    for edge in within.edges:
        if edge.source in names and edge.target in names:
            known.required[names.index(edge.source), names.index(edge.target)] = True
    edges = (edge for edge in learn(means, known).graph.edges if edge.source in lasting and edge.target in stands_for)
    return [replace(edge, target=stands_for[edge.target]) for edge in edges]


def _own_numbers(table: Table) -> list[int]:
    """Those that change, and not alike for all subjects; with their pasts."""
    assert table.timeline
    still = {*table.timeline.lasting, *level_columns(table), *np.flatnonzero(same_for_all(table)).tolist()}
    return [at for at, column in enumerate(table.columns) if not (column.levels or at in still)]


def _across_periods(learn: Learn, table: Table, constraints: Constraints, within: CausalGraph) -> list[Edge]:
    """The edges from what is the same for all, learned from one row for each period, with each number's effect."""
    numbers, common, periods = _own_numbers(table), np.flatnonzero(same_for_all(table)).tolist(), periods_of(table)
    sources = _nodes(table, (at for at in common if table.columns[at].lag or not table.columns[at].added))
    if not (sources and numbers) or periods.max() + 1 < FEWEST_ROWS:
        return []
    values = means_by(periods, table.values).round(9)
    values[:, numbers] = period_effects(table, numbers)
    columns = tuple(replace(column, added=None, modality=None, of=None, lag=0) for column in table.columns)
    rows = Table(columns, values).only(np.flatnonzero(np.isin(table.nodes, list(_nodes(table, numbers + common)))))
    known, place = _among(constraints, table, rows.nodes), {name: at for at, name in enumerate(rows.nodes)}
    for edge in within.edges:
        if edge.source in place and edge.target in place:
            known.required[place[edge.source], place[edge.target]] = True
    offered = np.outer(np.isin(rows.nodes, list(sources)), np.isin(rows.nodes, list(_nodes(table, numbers))))
    found = learn(rows, Constraints(known.allowed & offered | known.required, known.required)).graph.edges
    return [
        edge
        for edge in found
        if {edge.source, edge.target} <= place.keys() and offered[place[edge.source], place[edge.target]]
    ]
