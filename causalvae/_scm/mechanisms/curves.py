"""How a mechanism's mean moves with one cause. An edge's weight, colour and plotted curve all come from here."""

from collections.abc import Callable

import numpy as np

BINS = 12
FEWEST_IN_BIN = 5  # so that no plotted bin gives away a row
_BACKGROUND_ROWS = 1000  # over all the steps of one curve
_TURN = 0.25  # of the curve's range; by eye, where a move against the trend stops looking like a ripple


def bins_of(x: np.ndarray, by_value: bool = False, fewest: int = FEWEST_IN_BIN) -> list[np.ndarray]:
    """The rows of each value, or of bins of about equal size that keep ties together."""
    order = np.argsort(x, kind="stable")
    ordered = x[order]
    starts = np.flatnonzero(np.diff(ordered)) + 1
    if not by_value and len(starts) >= BINS:
        count = min(BINS, len(x) // FEWEST_IN_BIN)
        cuts = ordered[np.arange(1, count) * len(x) // count - 1]
        starts = np.unique(np.minimum(np.searchsorted(ordered, cuts, side="right"), starts[-1]))
    return [rows for rows in np.split(order, starts) if len(rows) >= fewest]


def local_effects(
    x: np.ndarray, bins: list[np.ndarray], mean_at: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's centre, and the accumulated local effects there (Apley and Zhu 2020), as bins × outputs.

    `mean_at(rows, values)` is the mechanism's mean for those rows with the cause set to those values. Each step between
    two bins is averaged over their own rows, so the model is never asked about a mix of causes that no row resembles.
    """
    centres, steps = np.array([x[rows].mean() for rows in bins]), len(bins) - 1
    pairs = [np.concatenate(bins[at : at + 2]) for at in range(steps)]
    size = max(_BACKGROUND_ROWS // steps, FEWEST_IN_BIN)
    pairs = [rows[np.linspace(0, len(rows) - 1, min(size, len(rows))).astype(int)] for rows in pairs]
    counts = np.array([len(rows) for rows in pairs])
    values = np.concatenate([centres[:-1].repeat(counts), centres[1:].repeat(counts)])
    means = mean_at(np.concatenate(pairs * 2), values).reshape(2, counts.sum(), -1)
    start, end = np.add.reduceat(means, np.cumsum(counts) - counts, axis=1) / counts[:, None]
    return centres, np.cumsum(np.vstack([start[0], end - start]), axis=0)


def slope_of(centres: np.ndarray, heights: np.ndarray, counts: np.ndarray) -> float:
    """The least-squares slope of a curve, or NaN if the curve turns, since no one sign then describes it."""
    offsets = centres - np.average(centres, weights=counts)
    slope = float((counts * offsets) @ heights / ((counts * offsets) @ offsets))
    rising = heights if slope > 0 else -heights
    setback = (np.maximum.accumulate(rising) - rising).max()
    return np.nan if setback > _TURN * np.ptp(heights) + 1e-9 else slope
