"""Each column's least-squares line on its causes, within subjects and with errors that count independent units.

The lines give each subject its levels, and each effect over time its interval.
"""

from dataclasses import replace

import numpy as np

from causalvae._data.columns.strays import without_strays
from causalvae._data.rows import Rows
from causalvae._data.table import Table, columns_by_node
from causalvae._data.time.periods import within_both
from causalvae._data.time.timeline import Feature, Line, features, features_of, with_levels
from causalvae._data.time.within import lag_correction
from causalvae._graph.graph import CausalGraph
from causalvae._scm.line_regressions import Regressions
from causalvae._stats.groups import centred

_MOST_OTHERS = 20_000  # pairs of features that get a slope though they have no edge, for the saved file's sake
_FAINT = 2**0.5  # standard errors, from which AIC keeps a slope


def level_columns(table: Table) -> list[int]:
    return [line.level for line in table.timeline.lines if line.level is not None] if table.timeline else []


def corrected(table: Table) -> Table:
    """With the numbers of the present moved so that fitting within subjects no longer biases lags."""
    timeline, subjects = table.timeline, table.subject_of_row
    if not (timeline and timeline.lags) or subjects is None or table.step_of_row is None:
        return table
    own = len(table.columns) - len(timeline.given)
    present = features(table.columns, sorted({given.source for given in timeline.given if given.lag}))
    added = [own + at for at, given in enumerate(timeline.given) if given.kind != "level"]
    given = features(table.columns, [*added, *timeline.scheduled])
    past_of = np.zeros((len(given), 2), int)
    for row, (column, level) in enumerate(given):
        if lag := table.columns[column].lag:
            past_of[row] = present.index((timeline.given[column - own].source, level)), lag
    subjects = np.unique(subjects, return_inverse=True)[1]
    y, x = (centred(features_of(table.values, part), subjects) for part in (present, given))
    if timeline.shaken:
        y, x = within_both(table, y), within_both(table, x)
    shift = lag_correction(y, x, past_of, subjects, table.step_of_row, bool(timeline.drifting))
    values = table.values.copy()
    for at, (column, level) in enumerate(present):
        values[:, column] += shift[:, at] * (level < 0)
    return replace(table, values=values)


def with_lines(table: Table, graph: CausalGraph, allowed: np.ndarray | None = None) -> Table:
    """The table with the lines of this graph in its timeline, and with the subjects' levels that they leave.

    A learned graph comes with the edges that were `allowed`, since it may lack faint ones that bias a slope.
    """
    timeline = table.timeline
    assert timeline
    nodes, levels = list(columns_by_node(table.columns).values()), set(level_columns(table))
    level_of = {line.target: line.level for line in timeline.lines}
    own = [at for at, column in enumerate(table.columns) if not column.added]
    targets = features(table.columns, own)
    offers = targets + features(table.columns, [at for at, column in enumerate(table.columns) if column.lag == 1])
    regressions, lines = Regressions(corrected(without_strays(table)[0])), []
    for node, positions in enumerate(nodes):
        causes = [at for parent in np.flatnonzero(graph.dag[: len(nodes), node]) for at in nodes[parent]]
        if table.subject_of_row is None and positions[0] not in timeline.scheduled:
            causes += [at for at in _calendar_of_neighbours(table, graph, node) if at not in causes]
        inputs = features(table.columns, [at for at in causes if at not in levels])
        others = [offer for offer in offers if offer[0] not in (*positions, *causes)]
        for target in features(table.columns, positions) if positions[0] in own else ():
            line = regressions.line(target, inputs, others if len(targets) * len(offers) <= _MOST_OTHERS else [])
            if (
                allowed is not None
                and table.subject_of_row is None
                and (faint := _faint_pasts(table, graph, line, allowed[:, node]))
            ):
                line = regressions.line(target, inputs + faint, [offer for offer in others if offer not in faint])
            lines.append(replace(line, level=level_of.get(target)))
    subjects = None if table.subject_of_row is None else np.unique(table.subject_of_row, return_inverse=True)[1]
    values = table.values if subjects is None else with_levels(table.values.copy(), lines, subjects)
    return replace(table, values=values, timeline=replace(timeline, lines=tuple(lines), units=Rows(table).effective))


def _calendar_of_neighbours(table: Table, graph: CausalGraph, node: int) -> list[int]:
    """The trends and seasons of the nodes that are linked to this one within a step.

    Such a node stands in for them so well that they seem needless, and its slope then takes their part.
    """
    assert table.timeline
    added = enumerate(table.timeline.given, len(table.columns) - len(table.timeline.given))
    dag, terms = graph.dag, [at for at, given in added if given.kind == "calendar"]
    followed = np.nonzero(dag[:, dag[node] | dag[:, node]])[0]
    return [at for at in terms if graph.position[table.columns[at].node] in followed]


def _faint_pasts(table: Table, graph: CausalGraph, line: Line, allowed: np.ndarray) -> list[Feature]:
    """The last step of each cause, or possible cause, within the step, where the line has some use for it.

    A slow cause is so like its last step that the search seldom pays for both, and its slope then takes their sum.
    """
    causes = {table.columns[column].node for column, _ in line.inputs}
    node = table.columns[line.target[0]].node
    causes |= {edge.target for edge in graph.edges if edge.source == node and edge.oriented_by == "none"}
    return [
        (column, level)
        for column, level, slope, error in line.others
        if table.columns[column].of in causes
        and allowed[table.nodes.index(table.columns[column].node)]
        and abs(slope) > _FAINT * error
    ]
