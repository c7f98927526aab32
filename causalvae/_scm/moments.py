"""The means and covariances of a few basis functions of each column, over all rows.

They are sufficient for any additive regression of one column on others, so a saved result can estimate an effect, with
its standard error, and yet hold no rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causalvae._data.table import Column, Table
from causalvae._scm.latent.gaps import Gaps, Gaussian
from causalvae._stats.bases import indicators, linear_spline, quantile_knots

_MOST_NUMBERS = 600_000  # in a saved result: about 5 MB, and enough for 1000 columns
_MOST_BASIS = 400  # functions in all; beyond that, columns get fewer knots
_ROWS_PER_FUNCTION = 8
_MOST_KNOTS = 5
_CHUNK_CELLS = 2_000_000
_EM_ROUNDS = 12
_DIGITS = 7


@dataclass(frozen=True, eq=False)
class Basis:
    """A number's line and its bends at the knots, in standard units. A category's indicators, but the first level's."""

    levels: int
    centre: float = 0.0
    scale: float = 1.0
    knots: tuple[float, ...] = ()

    @classmethod
    def of(cls, column: Column, cells: np.ndarray, knots: int = _MOST_KNOTS) -> "Basis":
        seen = cells[~np.isnan(cells)]
        if column.levels or not len(seen):
            return cls(len(column.levels))
        centre, scale = float(seen.mean()), float(seen.std()) or 1.0
        return cls(0, centre, scale, tuple(np.round((quantile_knots(seen, knots) - centre) / scale, _DIGITS).tolist()))

    @property
    def lines(self) -> int:
        return self.levels - 1 if self.levels else 1

    @property
    def size(self) -> int:
        return self.lines + len(self.knots)

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Functions × rows, with NaN in a gap."""
        if self.levels:
            return indicators(cells, self.levels).T[1:]
        return linear_spline((cells - self.centre) / self.scale, np.array(self.knots)).T


@dataclass(frozen=True, eq=False)
class Group:
    """The rows of one domain."""

    domain: int
    rows: int
    mean: np.ndarray
    root: np.ndarray  # of the covariance, which rounding would harm more where columns are nearly collinear
    together: np.ndarray | None  # with gaps, the rows that show each pair of columns

    @classmethod
    def of(cls, domain: int, values: np.ndarray, bases: tuple[Basis, ...]) -> "Group":
        step = max(_CHUNK_CELLS // sum(basis.size for basis in bases), 1000)

        def features(rows: np.ndarray) -> np.ndarray:
            return np.vstack([basis(cells) for basis, cells in zip(bases, rows.T, strict=True)])

        # With gaps, what a normal distribution expects of them. It assumes no graph, and so echoes none.
        gaps = np.isnan(values)
        guide = Gaussian.fit(features(values[:: 1 + len(values) // step]), _EM_ROUNDS) if gaps.any() else None
        mean, square = 0.0, 0.0
        for begin in range(0, len(values), step):
            block = features(values[begin : begin + step])
            part, share = Gaps(block).expect(guide)[0] if guide else Gaussian.fit(block), block.shape[1] / len(values)
            mean, square = mean + share * part.mean, square + share * (part.covariance + np.outer(part.mean, part.mean))
        variances, axes = np.linalg.eigh(square - np.outer(mean, mean))
        root = np.linalg.qr((axes * np.sqrt(np.maximum(variances, 1e-13))).T)[1].T
        seen = (~gaps).astype(np.float32)
        together = (seen.T @ seen).astype(int) if guide else None
        root *= np.sign(root.diagonal())
        return cls(domain, len(values), np.round(mean, _DIGITS), np.round(root, _DIGITS) + 0.0, together)


@dataclass(frozen=True, eq=False)
class Moments:
    bases: tuple[Basis, ...]  # of each column
    groups: tuple[Group, ...]  # the reference domain, and as many of the others as there is room for

    @classmethod
    def of(cls, table: Table) -> "Moments | None":
        """None if the table is too wide."""
        lines = sum(Basis(len(column.levels)).lines for column in table.columns)
        domain = np.zeros(len(table.values), int) if table.domain_of_row is None else table.domain_of_row
        counts, numbers = np.bincount(domain), sum(not column.levels for column in table.columns)
        room = min(_MOST_BASIS, counts[0] // _ROWS_PER_FUNCTION, int((2 * _MOST_NUMBERS / len(counts)) ** 0.5))
        knots = int(np.clip((room - lines) // max(numbers, 1), 0, _MOST_KNOTS))
        some = table.values[:: 1 + len(table.values) // 100_000]
        bases = tuple(Basis.of(column, cells, knots) for column, cells in zip(table.columns, some.T, strict=True))
        kept = [0, *(1 + np.argsort(-counts[1:], kind="stable")).tolist()]
        kept = [at for at in kept[: 2 * _MOST_NUMBERS // sum(basis.size for basis in bases) ** 2] if counts[at] > 1]
        groups = (Group.of(at, table.values[domain == at] if len(counts) > 1 else table.values, bases) for at in kept)
        return cls(bases, tuple(groups)) if kept else None

    @cached_property
    def _starts(self) -> list[int]:
        return np.cumsum([0, *(basis.size for basis in self.bases)]).tolist()

    def pooled(self, columns: list[int], domains: set[int]) -> tuple[Gaussian, float]:
        """The columns' covariance within these domains, with the first one's mean, and the rows that it rests on.

        Those are the rows that show both of the first two columns.
        """
        at = [place for column in columns for place in range(*self._starts[column : column + 2])]
        groups = [group for group in self.groups if group.domain in domains]
        counts = [group.rows if group.together is None else group.together[tuple(columns[:2])] for group in groups]
        weights = np.add(counts, 1e-6)
        covariance = sum(w * group.root[at] @ group.root[at].T for w, group in zip(weights, groups, strict=True))
        return Gaussian(groups[0].mean[at], covariance / weights.sum()), float(sum(counts) - len(groups) + 1)

    def to_dict(self) -> dict[str, Any]:
        def lower(matrix: np.ndarray | None) -> list[float] | None:
            return None if matrix is None else matrix[np.tril_indices(len(matrix))].tolist()

        groups = [
            vars(group) | {"mean": group.mean.tolist(), "root": lower(group.root), "together": lower(group.together)}
            for group in self.groups
        ]
        return {"bases": [vars(basis) for basis in self.bases], "groups": groups}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Moments":
        def square(lower: list[float], size: int) -> np.ndarray:
            matrix = np.zeros((size, size), np.array(lower).dtype)
            matrix[np.tril_indices(size)] = lower
            return matrix

        bases, groups = tuple(Basis(**basis | {"knots": tuple(basis["knots"])}) for basis in saved["bases"]), []
        for group in saved["groups"]:
            together = group["together"] and square(group["together"], len(bases))
            together = None if together is None else np.maximum(together, together.T)
            root = square(group["root"], len(group["mean"]))
            groups.append(Group(group["domain"], group["rows"], np.array(group["mean"]), root, together))
        return cls(bases, tuple(groups))
