"""Difference in differences by imputation (Borusyak, Jaravel and Spiess 2024).

Levels of units and of periods are fitted on the untreated rows alone, and say what each treated row would have been.
No treated row serves as a comparison, so staggered starts and growing effects do no harm.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.special import stdtr

from causalvae._stats.gram import pseudo_inverse
from causalvae._stats.groups import centred, effective_rows, sums_by
from causalvae._stats.multiple import bonferroni
from causalvae._stats.ranks import standardised

_MOST_POINTS = 12  # of the event study, on each side of the start; a longer span is binned
_OWN_COHORT = 0.26  # a cluster with more of its cohort's weight than this has too few peers to show its noise
_NO_WEIGHT = 1e-12


class Figure(NamedTuple):
    value: float
    error: float
    freedom: float

    @property
    def p(self) -> float:
        return float(2 * stdtr(self.freedom, -abs(self.value) / self.error)) if self.error else 1.0


@dataclass(frozen=True, eq=False)
class Panel:
    """Each array has one entry a row. A unit may have many rows in a period, as in repeated cross-sections."""

    unit: np.ndarray  # numbered from 0
    period: np.ndarray  # numbered from 0, in order
    start: np.ndarray  # the period in which the row's unit is first treated; inf if it never is
    outcome: np.ndarray
    weights: np.ndarray

    @property
    def treated(self) -> np.ndarray:
        return self.period >= self.start


@dataclass(frozen=True)
class EventStudy:
    total: Figure  # the mean over the treated rows
    baseline: float  # their mean outcome, had they not been treated
    rows: int  # of them, those that have a comparison
    by_time: dict[float, Figure]  # by periods since the start; before it, each is a placebo
    earlier_slope: Figure | None  # of the gap between the treated and the rest, per period before the start
    earlier_p: float | None  # of the test that the gap was steady
    trend_carried_on: Figure | None  # the total, had the gap kept to that slope


class _TwoWay:
    """Weighted least squares on units, periods and covariates. The more numerous of the two are absorbed."""

    def __init__(self, panel: Panel, covariates: np.ndarray, weights: np.ndarray) -> None:
        rows = np.arange(len(weights))
        self.weights = weights
        fewer, self._absorbed = (
            csr_array((np.ones(len(rows)), (rows, codes))) for codes in sorted((panel.period, panel.unit), key=np.max)
        )
        self._rest = hstack([fewer, csr_array(standardised(covariates))], format="csr")
        sizes = self._absorbed.T @ weights
        self._per_level = 1 / np.where(sizes > 0, sizes, np.inf)
        weighted = self._rest * weights[:, None]
        self._means = (self._absorbed.T @ weighted) * self._per_level[:, None]
        gram = (self._rest.T @ weighted).toarray()
        within = gram - (self._means.T @ (self._means * sizes[:, None])).toarray()
        varies = within.diagonal() > 1e-9 * gram.diagonal()  # what is absorbed leaves only rounding
        self._inverse = pseudo_inverse(within * np.outer(varies, varies))[0]

    def project(self, values: np.ndarray) -> np.ndarray:
        """`X (XᵀWX)⁺ Xᵀ values`, on every row."""
        by_level = self._absorbed.T @ values
        slopes = self._inverse @ (self._rest.T @ values - self._means.T @ by_level)
        return self._absorbed @ (self._per_level * by_level - self._means @ slopes) + self._rest @ slopes

    def gap(self, shares: np.ndarray) -> np.ndarray:
        """The weight of each row's outcome in `shares @ (outcome − fitted)`."""
        return shares - self.weights * self.project(shares)


def comparable(panel: Panel, clusters: np.ndarray) -> np.ndarray:
    """The rows whose unit is seen untreated, in periods when two or more clusters are untreated."""
    untreated = ~panel.treated & (panel.weights > 0)
    count = panel.period.max() + 1
    cells = np.unique((clusters * count + panel.period)[untreated])
    kept = (np.bincount(cells % count, minlength=count) >= 2)[panel.period] & (panel.weights > 0)
    return kept & (np.bincount(panel.unit, untreated & kept) > 0)[panel.unit]


def event_study(panel: Panel, covariates: np.ndarray, clusters: np.ndarray) -> EventStudy | None:
    """None if no treated row has a comparison. Rows of one cluster may depend on each other."""
    weights = panel.weights * comparable(panel, clusters)
    after = weights * panel.treated
    if not after.any():
        return None
    fit = _TwoWay(panel, covariates, weights * ~panel.treated)
    outcome = panel.outcome - np.average(panel.outcome, weights=weights)
    gaps = outcome - fit.project(fit.weights * outcome)
    since = np.where(np.isfinite(panel.start), panel.period - panel.start, 0)
    noise = _noise(panel, gaps, since, weights, clusters)

    def figure(on_outcome: np.ndarray) -> Figure:
        error = np.linalg.norm(sums_by(clusters, on_outcome * noise))
        freedom = effective_rows(sums_by(clusters, on_outcome**2)) - 1  # Satterthwaite's, were the rows equally noisy
        return Figure(float(on_outcome @ outcome), float(error), max(freedom, 1.0))

    def coefficient(regressor: np.ndarray) -> np.ndarray | None:
        """Of one more regressor among the untreated rows (Frisch and Waugh), unless the others determine it."""
        left = fit.gap(fit.weights * regressor)
        return left / (left @ regressor) if left @ regressor > 1e-8 * fit.weights @ regressor**2 else None

    total, by_time = fit.gap(after / after.sum()), {}
    for among in _bins(since, (since < 0) & (weights > 0)):
        if (placebo := coefficient(among.astype(float))) is not None:
            by_time[float(since[among].mean())] = figure(placebo)
    placebos = [own.p for own in by_time.values()]
    for among in _bins(since, after > 0):
        by_time[float(since[among].mean())] = figure(fit.gap(after * among / (after @ among)))
    effect = figure(total)
    baseline = float(np.average(panel.outcome, weights=after)) - effect.value
    found = effect, baseline, int(np.count_nonzero(after)), by_time
    if (slope := coefficient(since)) is None or not placebos:
        return EventStudy(*found, None, None, None)
    # The slope sees a slow drift, and the placebos a sudden dip. With two periods they are one test.
    p = bonferroni(min(figure(slope).p, min(placebos) * len(placebos)), 1 + (len(placebos) > 2))
    return EventStudy(*found, figure(slope), float(p), figure(total - (total @ since) * slope))


def _bins(since: np.ndarray, among: np.ndarray) -> list[np.ndarray]:
    times = np.unique(since[among])
    parts = np.array_split(times, min(len(times), _MOST_POINTS)) if len(times) else []
    return [among & (since >= part[0]) & (since <= part[-1]) for part in parts]


def _noise(panel: Panel, gaps: np.ndarray, since: np.ndarray, weights: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Each row's gap, less the mean of its nearest peers, scaled for its own cluster's share of that mean.

    Peers are its cohort in that period; in a small cohort, the rows as long treated, or untreated in that period.
    """
    cohort = np.unique(panel.start, return_inverse=True)[1]
    peers = (
        (panel.treated, 0.9),
        (np.where(panel.treated, -1 - since, panel.period), 0.51),
        (cohort * (panel.period.max() + 1) + panel.period, _OWN_COHORT),
    )
    noise = gaps
    for key, most in peers:
        cells = np.unique(key, return_inverse=True)[1]
        own = np.unique(cells * (clusters.max() + 1) + clusters, return_inverse=True)[1]
        share = sums_by(own, weights)[own] / (sums_by(cells, weights)[cells] + _NO_WEIGHT)
        noise = np.where(share <= most, centred(gaps, cells, weights) / np.sqrt(1 - np.minimum(share, most)), noise)
    return noise
