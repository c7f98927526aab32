"""The learner on rows in time or of subjects. What changes is learned within subjects, and what lasts between them."""

from dataclasses import replace

import numpy as np

from causalvae._data.table import Column, Table, columns_by_node, graph_nodes
from causalvae._data.time.periods import changing_columns, same_for_all, within_both
from causalvae._data.time.timeline import features, features_of
from causalvae._discovery.across import Learn, across_periods, across_subjects, among, level_nodes, nodes_of
from causalvae._graph.graph import CausalGraph, Edge
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.fit import fit
from causalvae._scm.lines import corrected, level_columns, with_lines
from causalvae._scm.record import Fit, Training
from causalvae._stats.groups import centred, means_by

_MOST_SHARES = 12  # columns; so many may be inputs to every mechanism


def learn_in_time(learn: Learn, table: Table, constraints: Constraints, linear: bool, seed: int) -> Fit:
    assert table.timeline
    found = (
        learn(table, constraints)
        if table.subject_of_row is None
        else _by_subject(learn, table, constraints, linear, seed)
    )
    given = {column.node for column in table.columns if column.added}
    earlier = given | nodes_of(table, [*table.timeline.scheduled, *table.timeline.lasting])
    rest = among(constraints, table, [node for node in table.nodes if node not in earlier])
    told = rest.required.any() or not (rest.allowed | np.eye(len(rest.allowed), dtype=bool)).all()

    def marked(edge: Edge) -> Edge:
        """The learner takes the order of time for knowledge."""
        follows = (
            edge.oriented_by == "knowledge" and edge.target not in earlier and (edge.source in earlier or not told)
        )
        return replace(edge, oriented_by="time") if follows or edge.source in given else edge

    graph = replace(found.graph, edges=tuple(map(marked, found.graph.edges)))
    return replace(found, graph=graph, shifts=tuple(shift for shift in found.shifts if shift.node not in given))


def _by_subject(learn: Learn, table: Table, constraints: Constraints, linear: bool, seed: int) -> Fit:
    assert table.timeline
    moving, level_of = _centred(table)
    known = among(constraints, table, moving.nodes)
    for node, level in level_of.items():
        known.allowed[moving.nodes.index(level)] |= known.allowed[moving.nodes.index(node)]
    if sum(column.node in level_of.values() for column in moving.columns) <= _MOST_SHARES:
        # A category acts by its distance from its shares. If their edges had a price, turning the arrow would save it.
        shares = [moving.nodes.index(level) for level in level_of.values()]
        has_level = np.isin(moving.nodes, list(level_nodes(table)))
        known.required[shares] |= known.allowed[shares] & has_level
    if table.timeline.shaken:  # no subject's own change says what those that are the same for all do
        common = np.isin(moving.nodes, list(nodes_of(table, np.flatnonzero(same_for_all(table)))))
        known.allowed[np.ix_(common, ~common)] = known.required[np.ix_(common, ~common)]
    within = learn(moving, known) if moving.nodes else Fit(CausalGraph((), ()), Training("not needed"))
    edges = [edge for edge in within.graph.edges if edge.source not in level_of.values()]
    edges += across_periods(learn, corrected(table), constraints, within.graph) if table.timeline.shaken else []
    edges += across_subjects(learn, table, constraints, within.graph) if table.timeline.lasting else []
    found = {(edge.source, edge.target): edge for edge in edges}
    required = ((table.nodes[source], table.nodes[target]) for source, target in np.argwhere(constraints.required))
    edges = [*found.values()] + [Edge(*pair, oriented_by="knowledge") for pair in required if pair not in found]
    whole = fit_with_levels(CausalGraph(graph_nodes(table.columns + within.added), tuple(edges)), table, linear, seed)
    # Beside a subject's level every cause looks strong, so each edge keeps the strength that it was found with.
    # The model holds the period effects as noise, so beside those it keeps that weight too.
    numbers = {column.node for column in table.columns if table.timeline.shaken and not column.levels}
    pairs = ((edge, found.get((edge.source, edge.target), edge)) for edge in whole.graph.edges)
    kept = (
        replace(edge, strength=own.strength, weight=(own if edge.target in numbers else edge).weight)
        for edge, own in pairs
    )
    return replace(within, graph=replace(whole.graph, edges=tuple(kept)), model=whole.model, notes=whole.notes)


def fit_with_levels(graph: CausalGraph, table: Table, linear: bool, seed: int, monitor: Monitor | None = None) -> Fit:
    """The model of the rows as they were written, in which a subject's level is one more cause of each column."""
    values, levels = corrected(table).values.copy(), level_columns(table)
    values[:, levels] = with_lines(table, graph).values[:, levels]
    return fit(graph, replace(table, values=values), linear, seed, monitor)


def _centred(table: Table) -> tuple[Table, dict[str, str]]:
    """The nodes that change, with numbers centred in each subject and rid of any period effects.

    A category cannot be centred, so its subject's shares stay beside it, and its period's. The second part names their
    nodes.
    """
    assert table.timeline
    subjects, levels = np.unique(np.asarray(table.subject_of_row), return_inverse=True)[1], level_columns(table)
    values = corrected(table).values.copy()
    numbers = [at for at, column in enumerate(table.columns) if not column.levels and at not in levels]
    if table.timeline.shaken:
        own = [at for at in changing_columns(table) if at in numbers]
        values[:, own] = within_both(table, values[:, own]) + np.nanmean(values[:, own], axis=0)
    values[:, numbers] += np.nanmean(values[:, numbers], axis=0) - means_by(subjects, values[:, numbers])[subjects]
    categories = {column.node for column in table.columns if column.levels}
    level_of = {node: level for node, level in level_nodes(table).items() if node in categories}
    spare = nodes_of(table, [*table.timeline.lasting, *levels]) - set(level_of.values())
    nodes = np.array([at for at, node in enumerate(table.nodes) if node not in spare], int)
    moving = replace(table, values=values).only(nodes)
    for node, level in level_of.items() if table.timeline.shaken else ():
        cells = features_of(table.values, features(table.columns, columns_by_node(table.columns)[node]))
        moving = _widened(moving, level, np.nan_to_num(centred(cells, subjects) - within_both(table, cells)))
    return moving.take(np.flatnonzero(np.bincount(subjects)[subjects] > 1)), level_of


def _widened(table: Table, node: str, cells: np.ndarray) -> Table:
    """With more columns in one of the added nodes."""
    columns = [replace(column, block=node) if column.node == node else column for column in table.columns]
    end = columns_by_node(table.columns)[node][-1] + 1
    columns[end:end] = [Column(f"{node}[period {part}]", block=node, added="given") for part in range(cells.shape[1])]
    values = np.hstack([table.values[:, :end], cells, table.values[:, end:]])
    return replace(table, columns=tuple(columns), values=values)
