"""The parts of a table that have nothing to do with each other.

Each is learned alone, so that no choice of scale, budget or margin made for one reaches another.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtri, ndtri
from threadpoolctl import threadpool_limits

from causalvae._data.columns.strays import without_strays
from causalvae._data.table import Table, columns_by_node
from causalvae._discovery.methods import DagGnnSettings
from causalvae._discovery.stages.imputers import ranking_violations
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.fit import HELD_ROWS, joined, named
from causalvae._scm.latent.hidden import FEWEST_NODES, can_tell
from causalvae._scm.mechanisms.terms import product_gains
from causalvae._scm.record import Fit

# The chance that a test joins two unrelated columns. It is above the chance of a false edge, so no edge is lost.
_CHANCE = 5e-5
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

    with threadpool_limits(1, "blas"):  # the matrices are small, and one thread keeps the sums in one order
        table, notes = without_strays(table)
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
    pasts = [column for column in table.columns if column.of in table.nodes]  # and a node holds on to its past
    linked[[table.nodes.index(c.node) for c in pasts], [table.nodes.index(str(c.of)) for c in pasts]] = True
    rows = len(table.values)
    for step in sorted({1, max(rows // _FIRST_ROWS, 1)}, reverse=True):
        for found in _dependence(table.take(slice(None, None, step)), linked):
            linked |= found
            if len(_parts(linked)) == 1 or monitor.should_stop():
                return [np.arange(len(linked))]
    # Beside a very wide part, chance would rejoin one of a few stray nodes, and all would then be learned twice.
    largest = max(map(len, _parts(linked)))
    stray = len(linked) - largest
    return [np.arange(len(linked))] if 10 * stray < largest and largest * stray * _CHANCE > 0.5 else _parts(linked)


def rejoined(table: Table, parts: list[np.ndarray], noise: np.ndarray) -> list[np.ndarray]:
    """Join parts where one's noise depends on another's columns: a strong mechanism can hide a weak cause."""
    linked = np.zeros((len(table.nodes),) * 2, bool)
    for part in parts:
        linked[part[0], part] = True
    numbers = np.zeros(len(table.columns), int)
    leftovers, columns = _Basis(table, noise, numbers, 0), _Basis(table, table.values, _levels(table), 0)
    return _parts(linked | _by_node(table, leftovers.dependent(columns)))


def _parts(linked: np.ndarray) -> list[np.ndarray]:
    count, part_of = connected_components(linked, directed=False)
    return [np.flatnonzero(part_of == part) for part in range(count)]


def _levels(table: Table) -> np.ndarray:
    return np.array([len(column.levels) for column in table.columns])


def _by_node(table: Table, by_column: np.ndarray) -> np.ndarray:
    position = {node: at for at, node in enumerate(table.nodes)}
    node_of = np.array([position[column.node] for column in table.columns])
    linked = np.zeros((len(position),) * 2, bool)
    linked[tuple(node_of[ends] for ends in np.nonzero(by_column))] = True
    return linked


def _dependence(table: Table, linked: np.ndarray) -> Iterator[np.ndarray]:
    """Pairs of nodes that depend on each other, by ever dearer tests. The caller adds them to `linked`."""
    levels = _levels(table)
    lines = _Basis(table, table.values, levels, 0)
    yield _by_node(table, lines.dependent(lines))
    yield _by_node(table, lines.partly_dependent())
    together = np.zeros((len(levels),) * 2, bool)
    for gain, target, one, other in product_gains(lines.features, lines.features, levels[lines.owner] > 0):
        together[lines.owner[target], lines.owner[[one, other]]] |= gain > _PRODUCT_GAIN
    yield _by_node(table, together)
    del lines
    for domain in range(len(table.domains)):  # slopes of opposite signs cancel out over all rows
        own = table.take(np.flatnonzero(table.domain_of_row == domain))
        if len(own.values) >= _FEWEST_IN_DOMAIN:
            lines = _Basis(own, own.values, levels, 0)
            yield _by_node(own, lines.dependent(lines))
    curves, largest = _Basis(table, table.values, levels, _COSINES), max(_parts(linked), key=len)
    inside = {table.nodes[node] for node in largest}
    yield _by_node(table, curves.dependent(curves, np.array([c.node not in inside for c in table.columns])))


class _Basis:
    """Orthonormal basis functions of each column's ranks or levels, centred in each domain and 0 in a gap."""

    def __init__(self, table: Table, values: np.ndarray, levels: np.ndarray, cosines: int) -> None:
        self._seen = (~np.isnan(values.T)).astype(np.float32)
        domain = np.zeros(len(values), np.intp) if table.domain_of_row is None else table.domain_of_row
        blocks = [_block(cells, count, cosines, domain) for cells, count in zip(values.T, levels, strict=True)]
        self._sizes = np.array([len(block) for block in blocks])
        self.features, self.owner = np.vstack(blocks), np.repeat(np.arange(len(blocks)), self._sizes)

    def dependent(self, other: "_Basis", among: np.ndarray | None = None) -> np.ndarray:
        """Columns × columns, by a χ² test on the rows that show both. Only the columns `among` are tested."""
        chosen = slice(None) if among is None else among[self.owner]
        products = self.features[chosen] @ other.features.T
        sums = self._summed(products**2, self.owner[chosen], other.owner)
        return self._passes(sums / np.maximum(self._seen @ other._seen.T, 1), other)

    def partly_dependent(self) -> np.ndarray:
        """The same, given all other columns."""
        width, rows = self.features.shape
        if rows < 2 * width:
            return np.zeros((len(self._sizes),) * 2, bool)
        precision = np.linalg.inv((self.features @ self.features.T).astype(float) + 1e-5 * rows * np.eye(width))
        squares = precision**2 / np.outer(precision.diagonal(), precision.diagonal())
        return self._passes((rows - width) * self._summed(squares, self.owner, self.owner), self)

    def _summed(self, squares: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        count = len(self._sizes)
        return np.bincount((down[:, None] * count + across).ravel(), squares.ravel(), count**2).reshape(count, count)

    def _passes(self, statistic: np.ndarray, other: "_Basis") -> np.ndarray:
        freedom = np.maximum(np.outer(self._sizes, other._sizes), 1)
        limit = chdtri(np.arange(freedom.max() + 1), _CHANCE)[freedom]
        # With few rows an edge is cheaper than this limit, and no correlation can reach it.
        rows = self.features.shape[1]
        return statistic > limit * min(1, 0.055 * rows**0.5)


def _block(cells: np.ndarray, levels: int, cosines: int, domain: np.ndarray) -> np.ndarray:
    seen = ~np.isnan(cells)
    if levels:
        raw = 1.0 * (np.arange(levels)[:, None] == cells[seen])
    else:
        _, position, counts = np.unique(cells[seen], return_inverse=True, return_counts=True)
        ranks = (np.cumsum(counts) - counts / 2) / max(len(position), 1)
        raw = np.vstack([ndtri(ranks), np.cos(np.pi * np.arange(2, cosines + 2)[:, None] * ranks)]).take(position, 1)
    if (group := domain[seen]).any():
        raw -= np.array([(np.bincount(group, row) / np.maximum(np.bincount(group), 1))[group] for row in raw])
    else:
        raw -= raw.sum(axis=1, keepdims=True) / max(len(group), 1)
    variances, axes = np.linalg.eigh(raw @ raw.T / max(seen.sum(), 1))
    live = variances > 1e-9
    block = np.zeros((live.sum(), len(cells)), np.float32)
    block[:, seen] = (axes[:, live] / np.sqrt(variances[live])).T @ raw
    return block
