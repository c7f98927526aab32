"""Edges that comparing a subject with itself cannot show: from what lasts, and from what is the same for all.

Each kind is learned from a small table of its own, with one row for each of its cases.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from causalvae._data.table import FEWEST_ROWS, Column, Table, columns_by_node
from causalvae._data.time.periods import changing_columns, period_effects, periods_of, same_for_all
from causalvae._data.time.timeline import Timeline
from causalvae._graph.graph import CausalGraph, Edge
from causalvae._graph.knowledge import Constraints
from causalvae._scm.record import Fit
from causalvae._stats.groups import means_by

Learn = Callable[[Table, Constraints], Fit]


def nodes_of(table: Table, columns: Iterable[int]) -> set[str]:
    return {table.columns[at].node for at in columns}


def among(constraints: Constraints, table: Table, names: Iterable[str]) -> Constraints:
    pairs = np.ix_(*2 * [[table.nodes.index(name) for name in names]])
    return Constraints(constraints.allowed[pairs], constraints.required[pairs])


def level_nodes(table: Table) -> dict[str, str]:
    """The node of each node's level."""
    lines = table.timeline.lines if table.timeline else ()
    return {table.columns[line.target[0]].node: table.columns[line.level].node for line in lines if line.level}


def across_subjects(learn: Learn, table: Table, constraints: Constraints, within: CausalGraph) -> list[Edge]:
    """The edges from what lasts, learned from one row for each subject, in which a column that changes is its mean."""
    assert table.timeline
    firsts = np.unique(np.asarray(table.subject_of_row), return_index=True)[1]
    if len(firsts) < FEWEST_ROWS:
        return []
    lasting = nodes_of(table, table.timeline.lasting)
    stands_for = {node: node for node in lasting} | {level: node for node, level in level_nodes(table).items()}
    means = table.take(firsts).only(np.flatnonzero(np.isin(table.nodes, list(stands_for))))
    means = Table(tuple(replace(column, added=None, modality=None) for column in means.columns), means.values)
    names = [stands_for[node] for node in means.nodes]
    known = among(constraints, table, names)
    for edge in within.edges:
        if edge.source in names and edge.target in names:
            known.required[names.index(edge.source), names.index(edge.target)] = True
    edges = (edge for edge in learn(means, known).graph.edges if edge.source in lasting and edge.target in stands_for)
    return [replace(edge, target=stands_for[edge.target]) for edge in edges]


def across_periods(learn: Learn, table: Table, constraints: Constraints, within: CausalGraph) -> list[Edge]:
    """The edges from what is the same for all, learned from one row for each period.

    In it, a node is the period's effect on what the node's causes in `within` leave, beside that of the period before.
    """
    common, periods = np.flatnonzero(same_for_all(table)).tolist(), periods_of(table)
    sources = nodes_of(table, (at for at in common if table.columns[at].lag or not table.columns[at].added))
    names = nodes_of(table, changing_columns(table))
    changing = {node: own for node, own in columns_by_node(table.columns).items() if node in names}
    targets = [node for node, own in changing.items() if not table.columns[own[0]].added]
    if not (sources and targets) or periods.max() + 1 < FEWEST_ROWS:
        return []
    columns = [replace(table.columns[at], added=None, modality=None, of=None, lag=0) for at in common]
    cells, pasts = [means_by(periods, table.values[:, common]).round(9)], {}
    for node in targets:
        causes = [at for edge in within.edges if edge.target == node for at in changing.get(edge.source, ())]
        effects, pasts[node] = period_effects(table, changing[node], causes), f"{node} in the period before"
        cells += [effects, np.vstack([effects.mean(axis=0), effects[:-1]])]
        columns += [*_numbers_named(node, effects.shape[1]), *_numbers_named(pasts[node], effects.shape[1])]
    steps = np.unique(np.asarray(table.step_of_row))
    rows = Table(tuple(columns), np.hstack(cells), timeline=Timeline(), step_of_row=steps, series_of_row=0 * steps)
    place, size = {node: at for at, node in enumerate(rows.nodes)}, len(rows.nodes)
    allowed, required = np.zeros((size, size), bool), np.zeros((size, size), bool)
    for node in targets:
        required[place[pasts[node]], place[node]] = True
        for source in nodes_of(table, common):
            own, whole = (place[source], place[node]), (table.nodes.index(source), table.nodes.index(node))
            allowed[own], required[own] = constraints.allowed[whole] and source in sources, constraints.required[whole]
    found = learn(rows, Constraints(allowed | required, required)).graph.edges
    return [edge for edge in found if edge.source in sources and edge.target in targets]


def _numbers_named(node: str, count: int) -> list[Column]:
    return [Column(node)] if count == 1 else [Column(f"{node}[{part}]", block=node) for part in range(count)]
