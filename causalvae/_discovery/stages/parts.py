"""The parts of a table that have nothing to do with each other.

Each is learned alone, so that no choice of scale, budget or margin made for one reaches another.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtri, ndtri

from causalvae._data.columns.strays import without_strays
from causalvae._data.domains import without_stuck_values
from causalvae._data.table import Table, columns_by_node
from causalvae._discovery.methods import DagGnnSettings
from causalvae._discovery.stages.imputers import ranking_violations
from causalvae._graph.dags import edge_ends
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.fit import HELD_ROWS, joined, named
from causalvae._scm.latent.hidden import FEWEST_NODES, can_tell
from causalvae._scm.mechanisms.terms import product_gains
from causalvae._scm.record import Fit
from causalvae._stats.bases import cosine_basis, indicators
from causalvae._stats.dependence import Blocks
from causalvae._stats.ranks import mid_ranks, normal_scores

# The chance that a test joins two unrelated columns. It is above the chance of a false edge, so no edge is lost.
_CHANCE = 5e-5
_CHANCE_IN_ALL = 0.02  # a narrow table can afford more for each pair, and its faintest links need it
_PRODUCT_GAIN = 30.0  # there are many triples, and chance passes this in one of twenty million
_COSINES = 3  # of a number's rank: they follow spread, skew and bends
_FEWEST_IN_DOMAIN = 30  # rows
_FIRST_ROWS = 5000  # enough to show that most tables are all of one part


def learn_by_parts(
    learn: Callable[[Table, Constraints], Fit],
    table: Table,
    constraints: Constraints,
    settings: DagGnnSettings,
    monitor: Monitor,
) -> Fit:
    """Parts that their residuals show to be linked after all are learned again, together."""
    fits: dict[tuple[int, ...], Fit] = {}

    def learn_each(parts: list[np.ndarray]) -> Fit:
        for part in sorted(parts, key=len, reverse=True):
            if tuple(part) not in fits:
                pairs = np.ix_(part, part)
                known = Constraints(constraints.allowed[pairs], constraints.required[pairs])
                fits[tuple(part)] = learn(table.only(part), known)
        return joined(table, parts, [fits[tuple(part)] for part in parts])

    table, on_strays = without_strays(table)
    table, on_stuck = without_stuck_values(table)
    notes = (*on_strays, *on_stuck)
    as_one = settings.hidden_count or monitor.should_stop()
    parts = [np.arange(len(table.nodes))] if as_one else independent_parts(table, constraints, monitor)
    fit = learn_each(parts)
    if len(parts) > 1 and fit.model and fit.graph.edges and not monitor.should_stop():
        rows = table.take(slice(None, None, 1 + len(table.values) // (5 * HELD_ROWS)))
        residuals = fit.model.residuals(fit.completed(rows).values, rows.domain_of_row)
        fit = learn_each(rejoined(rows, parts, residuals[:, : len(rows.columns)]))
    if settings.imputing and fit.model and table.timeline is None and not monitor.should_stop():
        fit = replace(fit, figures=fit.figures | ranking_violations(table, fit.model))
    if settings.hidden == "auto" and not can_tell(len(table.nodes), len(table.values)):
        few = "columns" if len(table.nodes) < FEWEST_NODES else "rows"
        notes += (f"There are too few {few} to tell hidden causes from edges, so none were looked for.",)
    return named(replace(fit, notes=notes), _free_names(table, len(fit.added)))


def _free_names(table: Table, count: int) -> list[str]:
    taken, stem = {*table.nodes, *table.left_out, *(n for c in table.columns for n in c.own_names)}, "hidden"
    while taken & {f"{stem}_{at + 1}" for at in range(count)}:
        stem += "_"
    return [f"{stem}_{at + 1}" for at in range(count)]


def independent_parts(table: Table, constraints: Constraints, monitor: Monitor) -> list[np.ndarray]:
    """The nodes of each part. Required edges and modalities hold their nodes together."""
    linked = constraints.required.copy()
    in_modality = [bool(table.columns[own[0]].modality) for own in columns_by_node(table.columns).values()]
    linked |= np.outer(in_modality, in_modality)
    nodes = set(table.nodes)
    pasts = [column for column in table.columns if column.of in nodes]  # and a node holds on to its past
    linked[[table.nodes.index(c.node) for c in pasts], [table.nodes.index(str(c.of)) for c in pasts]] = True
    rows = len(table.values)
    for step in sorted({1, max(rows // _FIRST_ROWS, 1)}, reverse=True):
        for found in _dependence(table.take(slice(None, None, step)), linked):
            linked |= found
            if _is_as_good_as_whole(linked) or monitor.should_stop():
                return [np.arange(len(linked))]
    return _parts(linked)


def _is_as_good_as_whole(linked: np.ndarray) -> bool:
    """Beside a very wide part, chance would rejoin one of a few stray nodes, and all would then be learned twice."""
    largest = max(map(len, _parts(linked)))
    stray = len(linked) - largest
    return not stray or (10 * stray < largest and largest * stray * _CHANCE > 0.5)


def rejoined(table: Table, parts: list[np.ndarray], noise: np.ndarray) -> list[np.ndarray]:
    """Join parts where one's noise depends on another's columns: a strong mechanism can hide a weak cause."""
    linked = np.zeros((len(table.nodes),) * 2, bool)
    for part in parts:
        linked[part[0], part] = True
    leftovers = Blocks(list(normal_scores(noise).T[..., None]), table.domain_of_row)
    columns = _blocks(table, mid_ranks(table.values))
    return _parts(linked | _by_node(table, _dependent(leftovers, columns)))


def _parts(linked: np.ndarray) -> list[np.ndarray]:
    links = coo_array((np.ones(np.count_nonzero(linked)), edge_ends(linked)), linked.shape)
    count, part_of = connected_components(links, directed=False)
    return [np.flatnonzero(part_of == part) for part in range(count)]


def _levels(table: Table) -> np.ndarray:
    return np.array([len(column.levels) for column in table.columns])


def _by_node(table: Table, by_column: np.ndarray) -> np.ndarray:
    position = {node: at for at, node in enumerate(table.nodes)}
    node_of = np.array([position[column.node] for column in table.columns])
    linked = np.zeros((len(position),) * 2, bool)
    linked[tuple(node_of[ends] for ends in edge_ends(by_column))] = True
    return linked


def _dependence(table: Table, linked: np.ndarray) -> Iterator[np.ndarray]:
    """Pairs of nodes that depend on each other, by ever dearer tests. The caller adds them to `linked`."""
    levels, ranks = _levels(table), mid_ranks(table.values)
    lines = _blocks(table, ranks)
    yield _by_node(table, _dependent(lines, lines))
    yield _by_node(table, _partly_dependent(lines))
    together = np.zeros((len(levels),) * 2, bool)
    for gain, target, one, other in product_gains(lines.features, lines.features, levels[lines.owner] > 0):
        together[lines.owner[target], lines.owner[[one, other]]] |= gain > _PRODUCT_GAIN
    yield _by_node(table, together)
    del lines
    for domain in range(len(table.domains)):  # slopes of opposite signs cancel out over all rows
        own = table.take(np.flatnonzero(table.domain_of_row == domain))
        if len(own.values) >= _FEWEST_IN_DOMAIN:
            lines = _blocks(own, mid_ranks(own.values))
            yield _by_node(own, _dependent(lines, lines))
    curves, largest = _blocks(table, ranks, _COSINES), max(_parts(linked), key=len)
    inside = {table.nodes[node] for node in largest}
    yield _by_node(table, _dependent(curves, curves, np.array([c.node not in inside for c in table.columns])))


def _blocks(table: Table, ranks: np.ndarray, cosines: int = 0) -> Blocks:
    """Each column's levels, or else the normal scores and cosines of its `ranks`, within domains."""

    def basis(at: int, levels: int) -> np.ndarray:
        if levels:
            return indicators(table.values[:, at], levels)
        scores = ndtri(ranks[:, at])
        return np.vstack([scores, cosine_basis(ranks[:, at], cosines + 1).T[1:]]).T if cosines else scores[:, None]

    return Blocks([basis(*column) for column in enumerate(_levels(table))], table.domain_of_row)


def _dependent(some: Blocks, others: Blocks, among: np.ndarray | None = None) -> np.ndarray:
    """Columns × columns, by a χ² test on the rows that show both. Only the columns `among` are tested."""
    return _is_significant(some.chi_squares(others, among)[0], some, others)


def _partly_dependent(blocks: Blocks) -> np.ndarray:
    """The same, given all other columns."""
    width, rows = blocks.features.shape
    if rows < 2 * width:
        return np.zeros((len(blocks.widths),) * 2, bool)
    precision = np.linalg.inv((blocks.features @ blocks.features.T).astype(float) + 1e-5 * rows * np.eye(width))
    squares = precision**2 / np.outer(precision.diagonal(), precision.diagonal())
    return _is_significant((rows - width) * blocks.summed(squares, blocks), blocks, blocks)


def _is_significant(statistic: np.ndarray, some: Blocks, others: Blocks) -> np.ndarray:
    freedom = np.maximum(np.outer(some.widths, others.widths), 1)
    limit = chdtri(np.arange(freedom.max() + 1), max(_CHANCE, _CHANCE_IN_ALL / freedom.size))[freedom]
    # With few rows an edge is cheaper than this limit, and no correlation can reach it.
    return statistic > limit * min(1, 0.055 * some.features.shape[1] ** 0.5)
