"""Partialling out for a numeric cause (Robinson 1988): a slope, or the rise of a curve between two settings."""

import numpy as np

from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.estimators.estimator import Estimator, Sample, demeaned, jackknife_factor, normalised
from causalvae._stats.bases import linear_spline, quantile_knots
from causalvae._stats.regression import least_squares

_ROWS_PER_KNOT, _MOST_KNOTS = 150, 4  # of a dose–response curve
_UNITS_PER_KNOT = 10
# The rows to each side of a setting are their number to a power between these. The best fit would take 0.8; with
# fewer, the smoother's bias shrinks faster than its error.
_REACH = np.array([0.6, 0.7])
_CONTRADICTS = 2.0  # standard errors
_FLOOR = 30  # rows at the least value, as at no dose, which is then a state of its own


class PartiallyLinear(Estimator):
    """With a `contrast` of the settings, the total is that of the curve. Without, it is the slope."""

    name = "partialling out"

    def __init__(self, sample: Sample, settings: np.ndarray, contrast: np.ndarray | None = None) -> None:
        super().__init__(sample, ~np.isnan(sample.cause))
        self.cause, self._settings, self._contrast = sample.cause, settings, contrast
        self._cause_mean = self.predict(np.where(self.usable, sample.cause, np.nan))
        expected = self.expected(sample.cause, [self._cause_mean, *settings])
        self.cause_residuals, self.outcome_residuals = sample.cause - self._cause_mean, sample.outcomes - expected[0]
        self.unexplained = sample.outcomes - expected[1]  # with the cause's own part left in
        self._expected, self._to_debias = expected[2:], self.outcome_residuals
        if sample.subjects is not None:  # the model's own curve also compares subjects with each other
            self._expected, self._to_debias = np.broadcast_to(expected[1], expected[2:].shape), self.unexplained

    def total(self, among: np.ndarray) -> Estimate:
        if self._contrast is not None:
            return self.curve(among).weighted(self._contrast)
        return self._slope(among)

    def line(self, among: np.ndarray) -> Estimate | None:
        return None if self._contrast is None else self._slope(among).scaled(self._contrast @ self._settings)

    def _slope(self, among: np.ndarray) -> Estimate:
        return self.slopes(self.cause_residuals[None], self.unexplained, among).weighted(np.ones(1))

    def curve(self, among: np.ndarray) -> Estimate:
        """Between two settings, a plain fit gives the value unless a fine one contradicts it (Lepski 1991).

        The error is always the fine fit's, with their distance added, so that it allows for the plain one's bias.
        """
        seen = self.cause[self.weights * among > 0]
        knots = min(len(seen) // _ROWS_PER_KNOT, _MOST_KNOTS)
        if self._lasting:  # a curve through every unit would leave none to show its error
            knots = min(knots, len(np.unique(self.sample.units[self.weights * among > 0])) // _UNITS_PER_KNOT)
        basis = self._basis(seen, knots)
        fine = self._debiased(among, basis, knots)
        if self._contrast is None:
            return fine
        gap = fine - self._debiased(among, basis[:, :1], knots)
        rise = gap.weighted(self._contrast)
        if (np.abs(rise.value) > _CONTRADICTS * rise.error).any():
            return fine
        return fine + Estimate.from_error(-gap.value, gap.value)

    def _debiased(self, among: np.ndarray, basis: np.ndarray, knots: int) -> Estimate:
        """The outcome's model, debiased by functions of the cause with the inputs partialled out of them."""
        shares, target = normalised(self.weights * among), normalised(self.sample.weights * among)
        bends = basis[: len(shares)].T
        moves = basis[len(shares) :] - bends @ shares
        # The inputs foretell the bends through the expected dose, so one small regression on that does for all.
        foretold = self.within(linear_spline(self._cause_mean, quantile_knots(self._cause_mean, 2 * knots)).T, shares)
        bends = least_squares(foretold.T, self.within(bends, shares).T, shares).residuals
        left = np.nan_to_num(self._to_debias)
        fit = least_squares(bends, self.within(left, shares).T, shares)
        mean = self._expected @ target + left @ shares + moves @ fit.coefficients
        loadings, jackknife = moves @ fit.inverse @ bends.T * shares, self.left_out(shares + fit.leverage())
        influence = demeaned(self._expected, target) * target * jackknife_factor(target)
        influence += shares * jackknife * (demeaned(left, shares) - (bends @ fit.coefficients).T)
        influence += loadings[:, None] * jackknife * fit.residuals.T
        contrast = np.eye(len(mean))[-1] if self._contrast is None else self._contrast
        return Estimate.from_rows(mean, influence, self.sample.units, contrast @ (shares + loadings))

    def _basis(self, seen: np.ndarray, count: int) -> np.ndarray:
        """Of every row's cause and then of the settings. A value that many rows have gets a mean of its own."""
        values, ranked = np.concatenate([np.nan_to_num(self.cause), self._settings]), np.sort(seen)
        knots, piles = quantile_knots(seen, count), {ranked[0]: _FLOOR}
        if self._contrast is not None:
            knots, reach = _knots_around(np.sort(self._settings), ranked, knots)
            piles = dict.fromkeys(self._settings, max(reach, _FLOOR)) | piles
        steps = [values == value for value, fewest in piles.items() if (seen == value).sum() >= fewest]
        return np.column_stack([linear_spline(values - seen.mean(), knots - seen.mean()), *steps])


def _knots_around(settings: np.ndarray, ranked: np.ndarray, usual: np.ndarray) -> tuple[np.ndarray, int]:
    """Knots at two settings and some rows to each side of them, the `usual` ones further off, and that many rows.

    The nearer the settings are to each other, the less of the curve elsewhere may speak for them.
    """
    firsts, ends = (np.searchsorted(ranked, settings, side) for side in ("left", "right"))
    apart, (least, most) = firsts[1] - ends[0], len(ranked) ** _REACH
    reach = int(np.clip(apart / 2, least, most))
    inwards = min(reach, apart // 3)
    inner = [ends[0] + inwards, firsts[1] - inwards] if inwards >= least else []
    # Each tail keeps a piece of its own, or its far rows would tilt the piece that ends at a setting.
    first, last = reach // 2, len(ranked) - 1 - reach // 2
    low, high, *between = ranked[np.clip([firsts[0] - reach, ends[1] + reach, *inner], first, last)]
    knots = np.unique([low, high, *between, *settings, *usual[(usual < low) | (usual > high)]])
    inside = (knots >= ranked[first]) & (knots <= ranked[last]) & (knots > ranked[0]) & (knots < ranked[-1])
    return knots[inside], reach
