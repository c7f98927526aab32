"""From the user's columns to the model's variables and back.

Variables do not depend on units, on the order of rows and columns, or on the names of columns and levels.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalvae._data.table import Table, columns_by_node
from causalvae._stats.gaps import nan_mean
from causalvae._stats.ranks import distinct_values

NARROW = 5  # columns: a block of no more keeps them all, and a wider one without a code keeps as many components
_LEAST_NOISE = 1e-4  # in a column, beyond the factors
_CELLS_AT_ONCE = 4_000_000
_KEY_DIGITS = 8  # sums in another order of rows differ only beyond these
_GRID = 2.0**20  # standard units are rounded to this, so that a change of units leaves no trace in the last bits


@dataclass(frozen=True, eq=False)
class Numbers:
    """One column, or the leading principal components of a block."""

    columns: tuple[int, ...]
    centre: np.ndarray
    scale: np.ndarray
    loadings: np.ndarray  # variables × columns: the change in each standardised column for a unit of the variable
    levels: int = 0

    @classmethod
    def of(cls, columns: list[int], values: np.ndarray) -> "Numbers":
        gaps = np.isnan(values)
        centre = np.where(gaps.all(axis=0), 0, nan_mean(values))
        scale = np.sqrt(nan_mean((values - centre) ** 2))
        centred, scale = np.where(gaps, 0, values - centre), np.where(scale > 1e-12 * np.abs(centre), scale, 1)
        scores, loadings = centred / scale, np.ones((1, 1))
        if len(columns) > 1:
            loadings = _components(scores[~gaps.all(axis=1)])
            scores = scores @ loadings.T
        lean = (scores * scores * scores).sum(axis=0)
        return cls(tuple(columns), centre, scale, loadings * np.where(lean < -1e-6, -1, 1)[:, None])

    @property
    def size(self) -> int:
        return len(self.loadings)

    def encode(self, values: np.ndarray, domain: np.ndarray | None = None) -> np.ndarray:
        standard = (values[:, self.columns] - self.centre).T / self.scale[:, None]
        if self.loadings.size == 1 and abs(self.loadings.item()) == 1:  # a plain column
            variables = self.loadings * standard + 0.0
        else:  # a partly seen block is projected from the columns that it has
            weight = self.loadings**2 @ ~np.isnan(standard)
            variables = self.loadings @ np.nan_to_num(standard) / np.where(weight > 0, weight, np.nan)
        return np.rint(variables * _GRID) / _GRID

    def decode(self, variables: np.ndarray, domain: np.ndarray | None = None) -> np.ndarray:
        return variables.T @ self.loadings * self.scale + self.centre

    def leftover(self, domain: np.ndarray | None = None) -> np.ndarray:
        """The standard deviation of what the variables leave out of each column."""
        return self.scale * np.sqrt(np.maximum(1 - (self.loadings**2).sum(axis=0), 0))

    def with_leftover(self, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Decoded rows of the reference domain, with a draw of what the variables leave out."""
        return means + rng.standard_normal(means.shape) * self.leftover()

    def from_other_columns(self, cells: np.ndarray, domain: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of each gap in a block, given the row's other cells there."""
        mean, deviation = factor_posterior((cells - self.centre) / self.scale, self.loadings)
        return mean * self.scale + self.centre, deviation * self.scale


def factor_posterior(standard: np.ndarray, loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardised rows with their gaps filled under a factor model, and each cell's standard deviation."""
    count, noise = len(loadings), np.maximum(1 - (loadings**2).sum(axis=0), 0) + _LEAST_NOISE
    products = (loadings[:, None] * loadings).reshape(count**2, -1)
    filled, deviation = standard.copy(), np.zeros(standard.shape)
    for rows in np.array_split(np.arange(len(standard)), 1 + len(standard) * count**2 // _CELLS_AT_ONCE):
        gaps = np.isnan(standard[rows])
        weights = ~gaps / noise
        covariance = np.linalg.inv(np.eye(count) + (weights @ products.T).reshape(-1, count, count))
        scores = np.einsum("rij,rj->ri", covariance, weights * np.nan_to_num(standard[rows]) @ loadings.T)
        filled[rows] = np.where(gaps, scores @ loadings, standard[rows])
        deviation[rows] = gaps * np.sqrt(covariance.reshape(len(rows), -1) @ products + noise)
    return filled, deviation


def _components(standard: np.ndarray) -> np.ndarray:
    """All of a small block's components; of a wide one, those that stand above pure noise."""
    rows, width = standard.shape
    _, singular, directions = np.linalg.svd(standard[:: 1 + rows // 20_000], full_matrices=False)
    variances = singular**2 / len(standard[:: 1 + rows // 20_000])
    floor = 1e-6 if width <= NARROW else (1 + (width / rows) ** 0.5) ** 2
    count = int(np.clip((variances > floor).sum(), 1, min(NARROW, max(1, rows // 20))))
    return directions[:count] * np.sqrt(variances[:count, None] + 1e-12)


@dataclass(frozen=True, eq=False)
class Levels:
    """A category, recoded with its commonest level first."""

    columns: tuple[int, ...]
    order: np.ndarray  # the table's code for each of the variable's
    size: int = 1

    @property
    def levels(self) -> int:
        return len(self.order)

    def encode(self, values: np.ndarray, domain: np.ndarray | None = None) -> np.ndarray:
        codes = values[:, self.columns[0]]
        return np.where(np.isnan(codes), np.nan, np.argsort(self.order)[np.nan_to_num(codes).astype(np.intp)])[None]

    def decode(self, variables: np.ndarray, domain: np.ndarray | None = None) -> np.ndarray:
        return self.order[variables.T.astype(np.intp)].astype(float)


@dataclass(frozen=True, eq=False)
class Coding:
    """Nodes in an order that follows from their cells. Each is one variable, or a few for a block."""

    nodes: tuple[Numbers | Levels, ...]
    positions: np.ndarray  # of each node in `Table.nodes`

    @classmethod
    def of(cls, table: Table) -> "Coding":
        groups = columns_by_node(table.columns)
        by_name = sorted(range(len(groups)), key=table.nodes.__getitem__)
        ordered = [sorted(groups[table.nodes[node]], key=lambda at: table.columns[at].name) for node in by_name]
        is_category = [len(group) == 1 and table.columns[group[0]].kind == "category" for group in ordered]
        nodes: list[Numbers | Levels] = [
            _by_count(table, group[0]) if category else _numbers(table, group)
            for group, category in zip(ordered, is_category, strict=True)
        ]
        order = _order_by_contents(nodes, table.values)
        nodes = [nodes[at] for at in order]
        if any(is_category):
            # Levels that are equally common are told apart by the rows that they occur in.
            encoded = ((node, node.encode(table.values)[0]) for node in nodes)
            company = _fingerprints([level_counts(cells) if node.levels else cells for node, cells in encoded])
            nodes = [_by_count(table, n.columns[0], company) if isinstance(n, Levels) else n for n in nodes]
        return cls(tuple(nodes), np.array(by_name)[order])

    @cached_property
    def members(self) -> tuple[tuple[int, ...], ...]:
        """The variables of each node."""
        ends = np.cumsum([node.size for node in self.nodes]).tolist()
        return tuple(tuple(range(end - node.size, end)) for node, end in zip(self.nodes, ends, strict=True))

    @cached_property
    def node_of_column(self) -> dict[int, int]:
        return {column: index for index, node in enumerate(self.nodes) for column in node.columns}

    def encode(self, values: np.ndarray, domain_of_row: np.ndarray | None = None) -> np.ndarray:
        """Variables × rows, with the domain last."""
        domain = np.zeros(len(values)) if domain_of_row is None else domain_of_row
        return np.concatenate([*(node.encode(values, domain) for node in self.nodes), domain[None]])

    def from_table_order(self, matrix: np.ndarray) -> np.ndarray:
        return matrix[np.ix_(self.positions, self.positions)]


def _numbers(table: Table, group: list[int]) -> Numbers:
    if table.columns[group[0]].node in table.coded:
        return Numbers(tuple(group), np.zeros(len(group)), np.ones(len(group)), np.eye(len(group)))
    return Numbers.of(group, table.values[:, group])


def _order_by_contents(nodes: list[Numbers | Levels], values: np.ndarray) -> np.ndarray:
    """By the shape of each node's distribution. Equal shapes, as in a balanced design, go by the rows' other cells.

    The order breaks the ties of every search, so a name may decide only between nodes that nothing else tells apart.
    """
    company, encoded = np.zeros(len(values)), [node.encode(values)[0] for node in nodes]
    for node, cells in zip(nodes, encoded, strict=True):
        company += level_counts(cells) / len(values) if node.levels else np.where(np.isnan(cells), 0, cells)

    def key(node: Numbers | Levels, cells: np.ndarray) -> tuple[float, ...]:
        seen = ~np.isnan(cells)
        if node.levels:
            codes = cells[seen].astype(np.intp)
            shape = np.sum((np.bincount(codes) / len(values)) ** 2)
            link = np.linalg.norm(np.bincount(codes, company[seen]))
        else:
            shape, link = np.abs(cells[seen]).sum() / len(values), abs(cells[seen] @ company[seen])
        return -node.levels, round(shape, _KEY_DIGITS), round(link / len(values), _KEY_DIGITS)

    keys = list(map(key, nodes, encoded))
    return np.array(sorted(range(len(nodes)), key=keys.__getitem__), np.intp)


def _by_count(table: Table, column: int, company: np.ndarray | None = None) -> Levels:
    seen, levels = ~np.isnan(table.values[:, column]), len(table.columns[column].levels)
    codes = table.values[seen, column].astype(np.intp)
    tie = np.zeros(levels) if company is None else np.bincount(codes, company[seen] % 2**20, levels)
    return Levels((column,), np.lexsort([tie, -np.bincount(codes, minlength=levels)]))


def level_counts(codes: np.ndarray) -> np.ndarray:
    """How many rows have each row's level, which says nothing of its name."""
    codes = np.nan_to_num(codes + 1).astype(np.intp)
    return np.bincount(codes)[codes].astype(float)


def _fingerprints(variables: "list[np.ndarray] | np.ndarray") -> np.ndarray:
    """A scrambled number for each row, made from ranks so that rounding cannot change it."""
    prints = np.zeros(len(variables[0]), np.uint64)
    for values in variables:
        prints = (prints + distinct_values(values)[1].astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        prints ^= prints >> np.uint64(29)
    return prints


def shuffled_rows(encoded: np.ndarray) -> np.ndarray:
    """A random-looking order of the rows that depends only on what they hold."""
    prints = _fingerprints(encoded)
    order = np.argsort(prints, kind="stable")  # equal rows are interchangeable
    return order[np.random.default_rng(0).permutation(len(order))]


def row_numbers(encoded: np.ndarray) -> np.ndarray:
    """Rows are numbered from 0 by what they hold, so that copies share a number."""
    return np.unique(_fingerprints(encoded), return_inverse=True)[1]
