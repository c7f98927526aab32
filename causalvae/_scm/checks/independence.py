"""Is one node independent of others, given some more? A generalised covariance measure (Shah and Peters 2020).

Both sides are regressed on one rich basis of the given nodes, and the products of their residuals are summed over each
independent unit. The level holds if either regression is about right, whatever the shape and spread of the noise.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betainc, chdtrc, ndtri

from causalvae._data.rows import Rows
from causalvae._data.table import Table
from causalvae._data.time.own_trends import own_trends
from causalvae._data.time.periods import first_in_period, same_for_all, shaken_periods
from causalvae._stats.bases import cosine_basis, orthonormal
from causalvae._stats.groups import centred, centred_two_ways
from causalvae._stats.multiple import bonferroni
from causalvae._stats.ranks import mid_ranks, normal_scores, standardised
from causalvae._stats.sandwich import quadratic_form

FEWEST_ROWS = 20
# The basis is a first choice that docs/studies/fit.py bears out. Each function costs one row's evidence.
_ROWS_PER_FUNCTION = 6
_MOST_COSINES = 16
_BUMPS_PER_INPUT = 40
_MOST_FUNCTIONS = 400  # for time's sake
_DOMAIN_ROWS = 100  # a domain with fewer shares its regressions with the other small ones
_FEATURES = 5  # of each node: a line and four cosines, or the commonest levels but one
_FEWEST_STEPS = 20  # of a subject; centring T steps makes up a strength of about 4/T² with its lags (Nickell 1981)
_FARTHEST = 5.0  # standard deviations; one wild cell must not be a feature of its own


@dataclass(frozen=True)
class Dependence:
    p: float
    strength: float  # the share of the target's remaining variation that the other node explains, beyond chance


class Independence:
    """Tests on one table. Nodes go by their positions in it. Each test uses the rows that show all of its nodes."""

    def __init__(self, table: Table) -> None:
        rows = Rows(table)
        order = np.argsort(rows.coding.positions)
        self._levels = [rows.coding.nodes[at].levels for at in order]
        self._values = [rows.encoded[list(rows.coding.members[at])].T for at in order]
        self._seen = np.array([~np.isnan(values).any(axis=1) for values in self._values])
        self._units, self._domain = rows.units, rows.encoded[-1].astype(np.intp)
        self._stratum = np.where(np.bincount(self._domain)[self._domain] >= _DOMAIN_ROWS, self._domain, -1)
        self._subjects, self._periods = table.subject_of_row, shaken_periods(table)
        self._along = own_trends(table)
        levels = table.timeline.lines if table.timeline else ()
        self._has_level = {table.nodes.index(table.columns[line.target[0]].node) for line in levels if line.level}
        self._free = np.ones_like(self._seen)
        for domain, name in table.intervened:
            self._free[table.nodes.index(name)] &= self._domain != table.domains.index(domain)
        if self._subjects is not None and any(column.lag for column in table.columns):
            self._free &= np.bincount(self._subjects)[self._subjects] >= _FEWEST_STEPS
        if self._subjects is not None and table.step_of_row is not None:  # such a column has one case a step
            common = [table.nodes.index(table.columns[at].node) for at in np.flatnonzero(same_for_all(table))]
            self._free[common] &= first_in_period(table)
        self._features = np.zeros((len(self._units), len(order), _FEATURES))
        for node, seen in enumerate(self._seen):
            for own in self._strata(seen):
                features = _features(self._values[node][own], self._levels[node])
                self._features[own, node, : features.shape[1]] = features

    def is_exact(self, others: Sequence[int]) -> bool:
        """Whether testing these together gives what testing each alone would. Gaps that differ make it a screening."""
        return bool((self._seen[list(others)] == self._seen[others[0]]).all())

    def test(self, target: int, others: Sequence[int], given: Sequence[int]) -> list[Dependence | None]:
        """For each of `others`; None where too few rows speak to it."""
        seen = self._seen[list(others)].T
        usable = self._seen[[target, *given]].all(axis=0) & self._free[target] & seen.any(axis=1)
        strata = [own for own in self._strata(usable) if len(own) >= FEWEST_ROWS]
        if not strata:
            return [None] * len(others)
        parts = [self._residuals(target, others, given, own, seen[own]) for own in strata]
        left, covariance, right, room = (np.concatenate(part) for part in zip(*parts, strict=True))
        rows = np.concatenate(strata)
        units = np.unique(self._units[rows], return_inverse=True)[1]
        by_unit = csr_array((room**-0.5, (units, np.arange(len(rows)))))  # a residual is smaller than its noise
        count, seen = left.shape[1], seen[rows]
        # A line has the most power where it is right. Curves, and a number's spread, each get a test of their own.
        is_number = not self._levels[target] and self._values[target].shape[1] == 1
        kinds = [(1, 1), (1, _FEATURES), (2, 3)] if is_number else [(count, 1), (count, _FEATURES)]
        freedom, clusters = room @ seen, (by_unit @ seen > 0).sum(axis=0)
        found = [_test(left[:, :a], covariance[:, :a, :a], right[:, :, :b], by_unit, clusters) for a, b in kinds]
        p = bonferroni(np.min([own for own, _ in found], axis=0), len(kinds))
        gains = np.array([gain for _, gain in found]) / np.maximum(freedom, 1)
        # For a number's mean the gain is a partial R². Otherwise it is a deviance, as in the model's strengths.
        strength = np.maximum(-np.expm1(-gains.max(axis=0)), gains[:2].max(axis=0) * is_number).clip(0, 1)
        tested = (seen.sum(axis=0) >= FEWEST_ROWS) & (np.abs(right).max(axis=(0, 2)) > 0) & left.any()
        return [Dependence(float(p[at]), float(strength[at])) if tested[at] else None for at in range(len(others))]

    def _strata(self, usable: np.ndarray) -> list[np.ndarray]:
        return [np.flatnonzero(usable & (self._stratum == each)) for each in np.unique(self._stratum[usable])]

    def _residuals(
        self, target: int, others: Sequence[int], given: Sequence[int], rows: np.ndarray, seen: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The target's residuals, their covariance in each row, the others' residuals, and 1 − each row's leverage."""
        numbers = [self._values[node][rows] for node in given if not self._levels[node]]
        codes = [self._values[node][rows, 0] for node in given if self._levels[node]] + [self._domain[rows]]
        subjects, periods, own_share = None, None, np.zeros(len(rows))
        along = None if self._along is None else self._along[rows]
        if self._subjects is not None and target in self._has_level:
            _, subjects, sizes = np.unique(self._subjects[rows], return_inverse=True, return_counts=True)
            own_share = np.minimum((1 if along is None else 2) / sizes[subjects], 1)
            if self._periods is not None:
                _, periods, sizes = np.unique(self._periods[rows], return_inverse=True, return_counts=True)
                own_share += (1 - own_share) / sizes[periods]

        def within(x: np.ndarray) -> np.ndarray:
            if subjects is None:
                return x
            return centred(x, subjects) if periods is None else centred_two_ways(x, subjects, periods, along)

        basis = _basis(np.hstack([np.empty((len(rows), 0)), *numbers]), [own for own in codes if np.ptp(own)], within)

        def unexplained(x: np.ndarray) -> np.ndarray:
            residual = within(x) - basis @ (basis.T @ x)
            return residual * (np.abs(residual).max(axis=0) > 1e-4)  # what the given nodes determine is a constant

        room, values = np.maximum(1 - own_share - (basis**2).sum(axis=1), 1e-6), self._values[target][rows]
        if self._levels[target]:
            shown = (values == np.arange(1, min(self._levels[target], _FEATURES + 1))).astype(float)
            left = unexplained(shown)
            chances = np.clip(shown - left, 0, 1)
            chances /= np.maximum(chances.sum(axis=1, keepdims=True), 1)
            covariance = chances[:, :, None] * (np.eye(left.shape[1]) - chances[:, None])
        else:
            left = unexplained(standardised(values))
            if values.shape[1] == 1:  # the column or its normal scores, whichever is the better explained
                left = min(left, unexplained(standardised(normal_scores(values))), key=np.std)
                left = np.hstack([left, unexplained(np.sqrt(np.abs(left) / np.sqrt(room[:, None])))])
            left = left / np.where(left.any(axis=0), left.std(axis=0), 1)
            covariance = np.tile(left.T @ left / room.sum(), (len(rows), 1, 1))

        features, gaps = self._features[rows][:, list(others)].reshape(len(rows), -1), ~seen.repeat(_FEATURES, axis=1)
        right = unexplained(features)
        for _ in range(3 if gaps.any() else 0):  # EM for the regression on the rows that each is seen in
            features = features - gaps * right
            right = unexplained(features)
        return left, covariance, (right * ~gaps).reshape(len(rows), -1, _FEATURES), room


def _test(
    left: np.ndarray, covariance: np.ndarray, right: np.ndarray, by_unit: csr_array, clusters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each other node's p, and its χ² statistic beyond chance.

    The p is the larger of two. The units' own scatter allows for uneven noise and for rows that belong together, but
    is too small where two rare events never meet; the model's variance is right there.
    """
    rows, count = right.shape[:2]
    products = (left[:, None, :, None] * right[:, :, None]).reshape(rows, count, -1)
    total, size = products.sum(axis=0), products.shape[2]
    sums = (by_unit @ products.reshape(rows, -1)).reshape(-1, count, size).transpose(1, 0, 2)
    robust, freedom = quadratic_form(total, sums.transpose(0, 2, 1) @ sums)
    squares = (right[..., :, None] * right[..., None, :]).reshape(rows, -1)
    a, b = left.shape[1], right.shape[2]
    variance = (covariance.reshape(rows, -1).T @ squares).reshape(a, a, count, b, b).transpose(2, 0, 3, 1, 4)
    statistic, model_freedom = quadratic_form(total, variance.reshape(count, size, size))
    # Hotelling's distribution, which is χ² where the units are many.
    spare = np.maximum(clusters - freedom, 1e-9)
    by_units = betainc(spare / 2, freedom / 2, np.clip(1 - robust / np.maximum(clusters, 1), 0, 1))
    by_units = np.where(clusters > freedom, by_units, 1)
    return np.maximum(by_units, chdtrc(model_freedom, statistic)), statistic - model_freedom


def _features(values: np.ndarray, levels: int) -> np.ndarray:
    """The functions of a node through which it may act. Code 0 is the commonest level."""
    if levels:
        return standardised((values == np.arange(1, min(levels, _FEATURES + 1))).astype(float))
    line = np.clip(standardised(values), -_FARTHEST, _FARTHEST)
    cosines = cosine_basis(mid_ranks(values[:, 0]), 4)[:, [1, 0, 2, 3]]  # the first is nearly the line
    return standardised(np.hstack([line, cosines])[:, :_FEATURES])


def _basis(numbers: np.ndarray, codes: list[np.ndarray], within: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Orthonormal columns: lines and levels, then as many curves, cells, products and bumps as the rows afford."""
    rows = len(numbers)
    ranks = mid_ranks(numbers)
    lines, scores = standardised(numbers), standardised(ndtri(ranks))
    levels = [own[:, None] == np.unique(own)[1:] for own in codes]
    always = np.hstack([np.ones((rows, 1)), lines, scores, *levels])
    most = min(max(rows // _ROWS_PER_FUNCTION, 4), _MOST_FUNCTIONS)
    further: list[np.ndarray] = []
    if numbers.size:
        cosines = int(np.clip(most // (2 * numbers.shape[1]), 2, _MOST_COSINES))
        further.append(lines**2)
        further += list(np.moveaxis(cosine_basis(ranks, cosines), -1, 0))
        further.append(lines**3)
    if len(codes) > 1:
        _, cell, counts = np.unique(np.column_stack(codes), axis=0, return_inverse=True, return_counts=True)
        further.append(cell.reshape(-1, 1) == np.argsort(-counts, kind="stable")[: most // (1 + bool(numbers.size))])
    inputs = [*scores.T[:, :, None], *levels]
    for a, b in combinations(inputs, 2):
        if sum(part.shape[1] for part in further) < most and a.dtype == float:
            further.append(a * b)
    spare = min(most - sum(part.shape[1] for part in further), _BUMPS_PER_INPUT * (len(inputs) - 1))
    if numbers.size and spare > 0:
        points = np.hstack(inputs)
        centres = points[np.lexsort(points.T)[np.random.default_rng(0).permutation(rows)[:spare]]]
        distances = (points**2).sum(axis=1)[:, None] - 2 * points @ centres.T + (centres**2).sum(axis=1)
        further.append(np.exp(-distances / len(inputs)))
    functions = np.hstack([always, *further])[:, : always.shape[1] + most]
    return orthonormal(within(functions), functions)
