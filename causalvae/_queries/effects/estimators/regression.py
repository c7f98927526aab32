"""An additive spline regression of the outcome on the cause and an adjustment set, from their moments alone."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalvae._queries.effects.estimate import Estimate
from causalvae._scm.latent.gaps import Gaussian
from causalvae._scm.moments import Basis
from causalvae._stats.gram import inverse_root

_BEND_COST = 3.0  # for each knot, in twice the log-likelihood; chance pays for five knots once in a hundred


@dataclass(frozen=True, eq=False)
class Regression:
    bases: dict[int, Basis]  # by column: the outcome, the cause, then the others, as their functions lie in `moments`
    moments: Gaussian
    rows: float
    settings: np.ndarray
    inputs: np.ndarray  # the functions that are regressed on

    @classmethod
    def with_bends(cls, bases: dict[int, Basis], moments: Gaussian, rows: float, settings: np.ndarray) -> "Regression":
        """On every line, and on a column's bends if they explain the outcome or the cause (double selection)."""
        owner = np.repeat(np.arange(len(bases)), [basis.size for basis in bases.values()])
        is_line = np.concatenate([np.arange(basis.size) < basis.lines for basis in bases.values()])

        def left(targets: np.ndarray, given: np.ndarray) -> np.ndarray:
            explained = (_root(moments.covariance, given) @ moments.covariance[np.ix_(given, targets)]) ** 2
            return np.maximum(moments.covariance.diagonal()[targets] - explained.sum(axis=0), 1e-12)

        def pays(end: int, given: np.ndarray, bends: np.ndarray) -> bool:
            targets, spare = is_line & (owner == end), rows - (given | bends).sum()
            gain = spare * np.log(left(targets, given) / left(targets, given | bends)).sum()
            return bool(gain > _BEND_COST * bends.sum() * targets.sum())

        used = is_line & (owner > 0)
        for place in np.unique(owner[~is_line & (owner > 0)]):
            bends = ~is_line & (owner == place)
            if pays(0, used, bends) or (place > 1 and pays(1, used & (owner > 1), bends)):
                used = used | bends
        return cls(bases, moments, rows, settings, np.flatnonzero(used))

    def only(self, adjusted: Collection[int]) -> "Regression":
        owner = np.repeat(list(self.bases), [basis.size for basis in self.bases.values()])
        return replace(self, inputs=self.inputs[np.isin(owner[self.inputs], [list(self.bases)[1], *adjusted])])

    def curve(self) -> Estimate:
        """The mean outcome at each setting."""
        mean, covariance, outcome = self.moments.mean, self.moments.covariance, np.arange(self._ends[0].lines)
        root, freedom = _root(covariance, self.inputs), max(self.rows - len(self.inputs) - 1, 1)
        slopes, moves = root @ covariance[np.ix_(self.inputs, outcome)], self._moves(mean) @ root.T
        left, (offset, units) = covariance[np.ix_(outcome, outcome)] - slopes.T @ slopes, self._units
        variances = np.maximum(np.diag(units.T @ left @ units), 0) / freedom
        value = offset + (mean[outcome] + moves @ slopes) @ units
        return Estimate.from_covariance(value, variances[:, None, None] * (1 + moves @ moves.T), freedom)

    def tried_on(self, drawn: np.ndarray, expected: np.ndarray, contrast: np.ndarray) -> tuple[Estimate, Estimate]:
        """The curve with errors that allow for uneven noise, and the curve that this regression finds in `drawn`.

        Those are rows drawn from the fitted model, and `expected` is each one's mean outcome.
        """
        features = np.vstack([basis(cells) for basis, cells in zip(self.bases.values(), drawn.T, strict=True)])
        mean, (offset, units) = features.mean(axis=1), self._units
        inputs = features[self.inputs] - mean[self.inputs, None]
        root = _root(inputs @ inputs.T / len(drawn), np.arange(len(inputs)))
        axes = root @ inputs
        loadings = (1 + self._moves(mean) @ root.T @ axes) / len(drawn)  # settings × rows

        def residuals(outcome: np.ndarray) -> np.ndarray:
            return outcome - outcome.mean(axis=0) - axes.T @ (axes @ outcome) / len(drawn)

        squares, shares = residuals(offset + features[: len(units)].T @ units) ** 2, (contrast @ loadings) ** 2
        even = squares.mean(axis=0) * shares.sum()
        uneven = np.where(even > 0, shares @ squares / (even + 1e-300), 1)
        curve = self.curve()
        covariance = np.array([(loadings * left**2) @ loadings.T for left in residuals(expected).T])
        widened = replace(curve.scaled(np.sqrt(uneven)), value=curve.value)
        return widened, Estimate.from_covariance(loadings @ expected, covariance)

    @cached_property
    def _ends(self) -> list[Basis]:
        return list(self.bases.values())[:2]

    def _moves(self, mean: np.ndarray) -> np.ndarray:
        """Settings × inputs: how far each setting moves the cause's functions from their mean."""
        outcome, cause = self._ends
        moves, own = np.zeros((len(self.settings), len(mean))), slice(outcome.size, outcome.size + cause.size)
        moves[:, own] = cause(self.settings).T - mean[own]
        return moves[:, self.inputs]

    @property
    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        """The offset and matrix that turn the outcome's lines into outputs."""
        basis = self._ends[0]
        if not basis.levels:
            return np.array([basis.centre]), np.array([[basis.scale]])
        return np.eye(basis.levels)[0], np.column_stack([-np.ones(basis.lines), np.eye(basis.lines)])


def _root(covariance: np.ndarray, among: np.ndarray) -> np.ndarray:
    part = covariance[np.ix_(among, among)]
    return inverse_root(part + 1e-11 * np.eye(len(part)))
