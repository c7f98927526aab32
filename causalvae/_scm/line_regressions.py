"""The regressions behind a `Line`: within subjects, across periods and across subjects, with errors to match."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from causalvae._data.rows import Rows
from causalvae._data.table import Table
from causalvae._data.time.lags import within_share
from causalvae._data.time.own_trends import own_trends
from causalvae._data.time.periods import same_for_all, shaken_periods
from causalvae._data.time.timeline import Feature, Line, features_of
from causalvae._scm.mechanisms.sample import COSINES, cosines
from causalvae._stats.gram import pseudo_inverse
from causalvae._stats.groups import centred, centred_two_ways, means_by, sums_by, two_way_effects
from causalvae._stats.sandwich import critical_value

_MOST_BEND_ROWS = 20_000
_DIGITS = 7
_USUAL_LEVEL = 0.9
_OF_ROWS, _OF_PERIODS, _OF_SUBJECTS = range(3)  # whose differences a slope rests on


class Regressions:
    def __init__(self, table: Table) -> None:
        assert table.timeline
        self._values, self._units, self._lasting = table.values, Rows(table).units, set(table.timeline.lasting)
        own, terms = len(table.columns) - len(table.timeline.given), [given.term for given in table.timeline.given]
        self._trend = (own + terms.index("trend") if "trend" in terms else -1, -1)
        self._by_subject = table.subject_of_row is not None
        self._subjects = (
            np.unique(np.asarray(table.subject_of_row), return_inverse=True)[1] if self._by_subject else 0 * self._units
        )
        # Domains differ in level too. Within subjects that is seldom so, and is left to the levels.
        self._groups = self._subjects if self._by_subject or table.domain_of_row is None else table.domain_of_row
        # The correction of a short panel's lags adds to their variance.
        self._caution = 1 / within_share(self._subjects, bool(table.timeline.drifting)) if table.timeline.lags else 1.0
        self._periods, self._along = shaken_periods(table), own_trends(table)
        self._common = set(np.flatnonzero(same_for_all(table)).tolist() if table.timeline.shaken else ())

    def line(self, target: Feature, inputs: list[Feature], others: list[Feature]) -> Line:
        """What changes is fitted within subjects, and within periods if those have effects. Then what is the same for
        all is fitted to the periods' mean residuals, and what lasts to the subjects'."""

        def level(feature: Feature) -> int:
            if {target[0], feature[0]} & self._lasting:
                return _OF_SUBJECTS
            return _OF_PERIODS if {target[0], feature[0]} & self._common else _OF_ROWS

        left, parts = features_of(self._values, [target])[:, 0], []
        for at, fit in enumerate((self._within, self._across_periods, self._across_subjects)):
            own, rivals = ([feature for feature in some if level(feature) == at] for some in (inputs, others))
            if own or rivals or at == level(target):
                parts.append((own, rivals, fit(left, own, rivals)))
                left = left - features_of(self._values, own) @ parts[-1][2].slopes
        found = (pair for _, rivals, solution in parts for pair in zip(rivals, solution.added, strict=True))
        return Line(
            target,
            tuple(feature for own, _, _ in parts for feature in own),
            _short(np.concatenate([solution.slopes for _, _, solution in parts])),
            tuple(map(_short, block_diag(*(solution.covariance for _, _, solution in parts)))),
            parts[0][2].noise,
            tuple((*feature, *_short(figures)) for feature, figures in found if np.isfinite(figures).all()),  # type: ignore[misc]
        )

    def _within(self, target: np.ndarray, inputs: list[Feature], others: list[Feature]) -> "_Solution":
        own = np.column_stack([target, features_of(self._values, inputs)])
        bends = list(self._bends(own)) if self._trend in inputs else []
        cells, count = np.column_stack([own, *bends, features_of(self._values, others)]), len(inputs)
        if self._periods is not None:
            cells[np.isnan(own).any(axis=1)] = np.nan
            cells = centred_two_ways(cells, self._subjects, self._periods, self._along)
        found = _least_squares(cells, count + len(bends), self._groups, self._units)
        return found._replace(slopes=found.slopes[:count], covariance=self._caution * found.covariance[:count, :count])

    def _across_periods(self, left: np.ndarray, inputs: list[Feature], others: list[Feature]) -> "_Solution":
        """Neighbouring periods are alike, so the errors count blocks of them, and are widened for being few."""
        assert self._periods is not None
        effects = two_way_effects(left[:, None], self._subjects, self._periods)
        effects[np.isnan(means_by(self._periods, left))] = np.nan
        cells = np.hstack([effects, means_by(self._periods, features_of(self._values, inputs + others))])
        blocks = np.arange(len(cells)) // round(len(cells) ** (1 / 3))
        found = _least_squares(cells, len(inputs), np.zeros(len(cells), int), blocks)
        widening = critical_value(_USUAL_LEVEL, max(blocks[-1], 1)) / critical_value(_USUAL_LEVEL)
        return found._replace(covariance=widening**2 * found.covariance, added=found.added * [1, widening])

    def _across_subjects(self, left: np.ndarray, inputs: list[Feature], others: list[Feature]) -> "_Solution":
        means = means_by(self._subjects, np.column_stack([left, features_of(self._values, inputs + others)]))
        return _least_squares(means, len(inputs), np.zeros(len(means), int), np.arange(len(means)))

    def _bends(self, cells: np.ndarray) -> np.ndarray:
        """The slowest curves of time, as many as BIC keeps, so that a trend that is not straight biases no slope."""
        steps, rows = self._values[:, self._trend[0]], np.flatnonzero(~np.isnan(cells).any(axis=1))
        position = (steps - steps.min()) / max(np.ptp(steps), 1)
        # Cosines are flat at both ends, where growth is steepest.
        waves = np.vstack([position**2, position**3, cosines(position, COSINES)[1:]])[: max(int(np.ptp(steps)) - 1, 0)]
        rows = rows[:: 1 + len(rows) // _MOST_BEND_ROWS]
        if len(rows) <= 2 * (len(waves) + cells.shape[1]):
            return waves[:0]
        design = centred(np.column_stack([cells[rows, 1:], waves.T[rows], cells[rows, 0]]), self._groups[rows])
        left = np.cumsum(np.linalg.qr(design).R[::-1, -1] ** 2)[len(waves) :: -1] + 1e-300
        return waves[: int(np.argmin(len(rows) * np.log(left) + np.log(len(rows)) * np.arange(len(left))))]


class _Solution(NamedTuple):
    slopes: np.ndarray
    covariance: np.ndarray
    noise: float
    added: np.ndarray  # for each further column, its slope and standard error if it were added alone


def _short(numbers: np.ndarray) -> tuple[float, ...]:
    return tuple(float(f"{number:.{_DIGITS}g}") for number in numbers)


def _least_squares(cells: np.ndarray, count: int, groups: np.ndarray, units: np.ndarray) -> _Solution:
    """Of the first column on the next `count`, within groups, with a cluster-robust covariance."""
    rows = ~np.isnan(cells[:, : count + 1]).any(axis=1)
    if rows.sum() <= count + 1:
        return _Solution(
            np.zeros(count), np.zeros((count, count)), 1.0, np.full((cells.shape[1] - count - 1, 2), np.nan)
        )
    cells, units, groups = centred(cells[rows], groups[rows]), units[rows], groups[rows]
    cells[np.isnan(cells)] = 0
    x, rest = cells[:, 1 : count + 1], np.delete(cells, np.s_[1 : count + 1], axis=1)
    inverse = pseudo_inverse(x.T @ x)[0] if count else np.zeros((0, 0))
    weights = inverse @ (x.T @ rest)
    before, rest = (rest**2).sum(axis=0), rest - x @ weights
    left, clusters = rest[:, 0], len(np.unique(units))
    small = clusters / max(clusters - 1, 1) * (len(left) - 1) / max(len(left) - count - 1, 1)
    noise = left @ left / max(len(left) - count - np.count_nonzero(np.bincount(groups)), 1)

    pulls = inverse @ sums_by(units, x * left[:, None]).T
    robust = small * pulls @ pulls.T
    # A cause that varies in few units, as a single switch does, makes the robust error too small.
    robust += np.diag(np.maximum(noise * inverse.diagonal() - robust.diagonal(), 0))
    sizes = (rest[:, 1:] ** 2).sum(axis=0)
    sizes = np.where(sizes > 1e-9 * before[1:], sizes, np.nan)
    slopes = left @ rest[:, 1:] / sizes
    variances = (
        small * (sums_by(units, rest[:, 1:] * (left[:, None] - slopes * rest[:, 1:])) ** 2).sum(axis=0) / sizes**2
    )
    added = np.column_stack([slopes, np.sqrt(np.maximum(variances, noise / sizes))])
    return _Solution(weights[:, 0], robust, float(noise), added)
