"""How a table's rows belong together. All sampling, resampling and splitting of rows is here.

None of it depends on units, on the order of rows and columns, or on the names of levels.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from causalvae._data.columns.coding import Coding, level_counts, shuffled_rows
from causalvae._data.table import Table, graph_nodes
from causalvae._data.time.lags import variance_inflation, within_share
from causalvae._data.time.own_trends import own_trends
from causalvae._data.time.periods import same_for_all
from causalvae._data.time.timeline import History

LEADING_ROWS = 2000  # of a balanced order, in which every domain has its share
_OWN_PAST = 0.6  # a column's last step is no surprise as a cause, so it pays about BIC alone and not for sparsity
_SPENT_STEPS = 10  # what a series' level, trend and own past cost it, with the choice among so many like lags
_FEWEST_SUBJECTS = 10  # fewer give no usable error or half, so their series are cut into blocks too


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """At most this many positions, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def sampled_rows(count: int, most: int) -> np.ndarray:
    """At most this many rows, at random and in their order, for a look at a table that is not yet typed for good."""
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).permutation(count)[:most])


class Rows:
    """Independent, by subject, or in time."""

    def __init__(self, table: Table) -> None:
        self._table, self._count = table, len(table.values)

    @cached_property
    def coding(self) -> Coding:
        return Coding.of(self._table)

    @cached_property
    def encoded(self) -> np.ndarray:
        return self.coding.encode(self._table.values, self._table.domain_of_row)

    @cached_property
    def units(self) -> np.ndarray:
        """For each row, the number of its independent unit: its subject, its block of time, or itself."""
        subjects, steps = self._table.subject_of_row, self._table.step_of_row
        if subjects is None and steps is None:
            return np.arange(self._count)
        count = 1 if subjects is None else len(np.unique(subjects))
        if steps is not None and count < _FEWEST_SUBJECTS:
            # Blocks of √n steps: both their length and their number grow.
            blocks = (steps - steps.min()) // max(round((self._count / count) ** 0.5), 1)
            subjects = blocks if subjects is None else subjects * (blocks.max() + 1) + blocks
        return np.unique(np.asarray(subjects), return_inverse=True)[1]

    @property
    def effective(self) -> int:
        """How many independent units there are."""
        return int(self.units.max(initial=-1)) + 1

    @property
    def caution(self) -> np.ndarray:
        """Nodes × nodes: by how much an edge must beat the evidence that independent rows would ask of it."""
        nodes, subjects = graph_nodes(self._table.columns), self._table.subject_of_row
        share = 1.0 if subjects is None else within_share(subjects, own_trends(self._table) is not None)
        caution = np.full((len(nodes),) * 2, 1 / share)
        position = {node.name: at for at, node in enumerate(nodes)}
        for at, node in enumerate(nodes):
            if node.lag:  # correcting a short panel's lags costs as much again
                caution[at] = caution[:, at] = 1 / share**2
        if self._table.step_of_row is not None:
            caution /= max(1 - _SPENT_STEPS / self._count, 0.5)
        for at, node in enumerate(nodes):
            if node.lag == 1 and (own := position.get(node.of or "")) is not None:
                caution[at, own] = caution[own, at] = _OWN_PAST / share**2
        if (steps := self._table.step_of_row) is not None:
            columns = self._table.columns
            if subjects is not None:
                caution *= self._repetition(steps)
            numbers = {c.node: at for at, c in enumerate(columns) if not (c.added or c.levels)}
            inflation = variance_inflation(
                self._table.values[:, list(numbers.values())], History(self._table.series_of_row, steps)
            )
            place = {name: at for at, name in enumerate(numbers)}
            of_node = [place.get(node.of or node.name, -1) for node in nodes]
            caution *= np.pad(inflation, (0, 1), constant_values=1)[np.ix_(of_node, of_node)]
        return caution

    def _repetition(self, steps: np.ndarray) -> np.ndarray:
        """Nodes × nodes, in a panel. Two that are the same for all subjects have one case a step, and not one a row."""
        table = self._table
        common = np.isin(
            table.nodes, [c.node for c, same in zip(table.columns, same_for_all(table), strict=True) if same]
        )
        others = 1 / within_share(steps) if table.timeline and table.timeline.shaken else 1.0
        return np.where(np.outer(common, common), self._count / len(np.unique(steps)), others)

    def sample(self, most: int) -> Table:
        """At most this many rows, in a random order."""
        return self._table.take(shuffled_rows(self.encoded)[:most])

    def balanced_order(self) -> np.ndarray:
        """A random order, any leading part of which shows the small domains too."""
        order, domains = shuffled_rows(self.encoded), len(self._table.domains)
        for domain in range(domains):
            early = np.flatnonzero(self.encoded[-1, order] == domain)[: LEADING_ROWS // domains]
            order = np.concatenate([order[early], np.delete(order, early)])
        order[:LEADING_ROWS] = np.random.default_rng(0).permutation(order[:LEADING_ROWS])
        return order

    def halves(self, count: int, seed: int) -> Iterator[Table]:
        """Half of the units, without replacement, and of independent rows half within each domain."""
        table, rng = self._table, np.random.default_rng(seed)
        if self.effective < self._count:
            for _ in range(count):
                yield table.take(np.flatnonzero(rng.permutation(self.effective)[self.units] < self.effective // 2))
            return
        order = self._sorted()
        by_domain = (order[np.asarray(table.domain_of_row)[order] == at] for at in range(len(table.domains)))
        groups = list(by_domain) or [order]
        for _ in range(count):
            yield table.take(np.concatenate([rng.permutation(rows)[: len(rows) // 2] for rows in groups]))

    def folds(self, count: int, seed: int) -> np.ndarray:
        """Each row's fold. A unit's rows stay together, and units are dealt by what they hold, not by their place."""
        table, rng = self._table, np.random.default_rng(seed)
        shown = [at for at, own in enumerate(table.columns) if not (own.added or np.isnan(table.values[:, at]).all())]
        cells = Table(tuple(table.columns[at] for at in shown), table.values[:, shown])
        contents = np.bincount(self.units, rng.random(self._count)[shuffled_rows(Rows(cells).encoded).argsort()])
        return (rng.permutation(self.effective) % count)[contents.argsort(kind="stable").argsort()][self.units]

    def _sorted(self) -> np.ndarray:
        """By value, and levels by how common they are."""
        table, keys, last_resort = self._table, [], []
        for position in sorted(range(len(table.columns)), key=lambda position: table.columns[position].name):
            key = table.values[:, position]
            if table.columns[position].kind == "category":
                last_resort.append(np.nan_to_num(key + 1))
                key = level_counts(key)
            keys.append(key)
        return np.lexsort(last_resort + keys)
