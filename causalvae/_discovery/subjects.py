"""The learner on rows in time or of subjects. What changes is learned within subjects, and what lasts between them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from causalvae._data.table import FEWEST_ROWS, Table, columns_by_node, graph_nodes
from causalvae._data.timeline import means_by
from causalvae._graph.graph import CausalGraph, Edge
from causalvae._graph.knowledge import Constraints
from causalvae._scm.fit import fit
from causalvae._scm.lines import corrected, level_columns, with_lines
from causalvae._scm.record import Fit, Training

Learn = Callable[[Table, Constraints], Fit]


def learn_in_time(learn: Learn, table: Table, constraints: Constraints, linear: bool, seed: int) -> Fit:
    found = (
        learn(table, constraints)
        if table.subject_of_row is None
        else _by_subject(learn, table, constraints, linear, seed)
    )
    own = sum(not table.columns[at].added for at, *_ in columns_by_node(table.columns).values())
    position = found.graph.position

    def marked(edge: Edge) -> Edge:
        """The learner takes the order of time for knowledge."""
        source, target = position[edge.source], position[edge.target]
        if own <= source < len(table.nodes):
            return replace(edge, oriented_by="time")
        told = (
            constraints.required[:own, :own].any()
            or not (constraints.allowed[:own, :own] | np.eye(own, dtype=bool))[:, caused].all()
        )
        ruled = max(source, target) < own and not caused[source]
        return replace(edge, oriented_by="time") if edge.oriented_by == "knowledge" and (ruled or not told) else edge

    timeline = table.timeline
    assert timeline
    caused = ~np.isin(table.nodes[:own], [table.columns[at].node for at in (*timeline.scheduled, *timeline.lasting)])
    graph = replace(found.graph, edges=tuple(map(marked, found.graph.edges)))
    return replace(found, graph=graph, shifts=tuple(shift for shift in found.shifts if position[shift.node] < own))


def _among(constraints: Constraints, nodes: list[int]) -> Constraints:
    return Constraints(constraints.allowed[np.ix_(nodes, nodes)], constraints.required[np.ix_(nodes, nodes)])


def _by_subject(learn: Learn, table: Table, constraints: Constraints, linear: bool, seed: int) -> Fit:
    table = replace(table, subject_of_row=np.unique(np.asarray(table.subject_of_row), return_inverse=True)[1])
    assert table.timeline
    position = {node: at for at, node in enumerate(table.nodes)}
    lasting = sorted({position[table.columns[at].node] for at in table.timeline.lasting})
    level_of = {
        position[table.columns[line.target[0]].node]: position[table.columns[line.level].node]
        for line in table.timeline.lines
        if line.level is not None
    }
    within = _within(learn, table, constraints, lasting, level_of)
    edges = [edge for edge in within.graph.edges if position.get(edge.source) not in level_of.values()]
    edges += _between(learn, table, constraints, lasting, level_of, within.graph) if lasting else []
    known = {(edge.source, edge.target): edge for edge in edges}
    required = ((table.nodes[source], table.nodes[target]) for source, target in np.argwhere(constraints.required))
    edges += [Edge(*pair, oriented_by="knowledge") for pair in required if pair not in known]
    graph = CausalGraph(graph_nodes(table.columns + within.added), tuple(edges))

    levelled = with_lines(table, graph)
    values = corrected(table).values.copy()
    values[:, level_columns(table)] = levelled.values[:, level_columns(table)]
    whole = fit(graph, replace(levelled, values=values), linear, seed)
    # Beside a subject's level every cause looks strong, so each edge keeps the strength that it was found with.
    kept = (replace(edge, strength=known.get((edge.source, edge.target), edge).strength) for edge in whole.graph.edges)
    return replace(within, graph=replace(whole.graph, edges=tuple(kept)), model=whole.model, notes=whole.notes)


def _within(learn: Learn, table: Table, constraints: Constraints, lasting: list[int], level_of: dict[int, int]) -> Fit:
    """Numbers are centred in each subject. A category cannot be, so its subject's shares stay beside it."""
    subjects, levels = np.asarray(table.subject_of_row), set(level_columns(table))
    values = corrected(table).values.copy()
    numbers = [at for at, column in enumerate(table.columns) if not column.levels and at not in levels]
    values[:, numbers] += np.nanmean(values[:, numbers], axis=0) - means_by(subjects, values[:, numbers])[subjects]
    firsts = [table.columns[own[0]] for own in columns_by_node(table.columns).values()]
    spare = {*lasting, *(level for node, level in level_of.items() if not firsts[node].levels)}
    if not (nodes := [node for node in range(len(table.nodes)) if node not in spare]):
        return Fit(CausalGraph((), ()), Training("not needed"))
    allowed = constraints.allowed.copy()
    for node, level in level_of.items():
        allowed[level] |= allowed[node]
    rows = np.flatnonzero(np.bincount(subjects)[subjects] > 1)
    return learn(
        replace(table, values=values).take(rows).only(np.array(nodes)),
        _among(replace(constraints, allowed=allowed), nodes),
    )


def _between(
    learn: Learn,
    table: Table,
    constraints: Constraints,
    lasting: list[int],
    level_of: dict[int, int],
    within: CausalGraph,
) -> list[Edge]:
    """The edges from what lasts, learned from one row for each subject, in which a column that changes is its mean."""
    subjects = np.asarray(table.subject_of_row)
    if subjects.max() + 1 < FEWEST_ROWS:
        return []
    stands_for = dict(
        sorted(({node: node for node in lasting} | {level: node for node, level in level_of.items()}).items())
    )
    means = table.take(np.unique(subjects, return_index=True)[1]).only(np.array(list(stands_for)))
    columns = tuple(replace(column, added=None, modality=None) for column in means.columns)
    means = Table(columns, means.values)
    known, names = _among(constraints, list(stands_for.values())), [table.nodes[node] for node in stands_for.values()]
    for edge in within.edges:
        if edge.source in names and edge.target in names:
            known.required[names.index(edge.source), names.index(edge.target)] = True
    name_of, sources = dict(zip(means.nodes, names, strict=True)), {table.nodes[node] for node in lasting}
    edges = learn(means, known).graph.edges
    return [
        replace(edge, target=name_of[edge.target])
        for edge in edges
        if edge.source in sources and edge.target in name_of
    ]
