"""Finding a two-valued cause that a cutoff on a number sets."""

from dataclasses import dataclass

import numpy as np

from causalvae._queries.effects.designs.local_lines import FEWEST_VALUES

_MISPLACED = 0.05  # of the smaller side: the rows that may lie on the wrong side
_FEWEST_ROWS = 15  # on each side
_NEAREST = 10  # distinct values on each side, whose span the leap across the cutoff may reach
_SMALL_LEAP = 0.1  # or this share of a side's median distance, since real values come in clumps
_THICK = 0.35  # a side's first tenth over its first half, from the cutoff: 0.2 if flat, about 0.5 in a normal tail
_SUDDEN = 0.85  # the share of the nearest rows that must lie on the right side; a steep slope leaves them mixed


@dataclass(frozen=True, eq=False)
class Threshold:
    cutoff: float
    above: np.ndarray  # by row


def has_two_sides(running: np.ndarray, above: np.ndarray) -> bool:
    return all(
        side.sum() >= _FEWEST_ROWS and len(np.unique(running[side])) >= FEWEST_VALUES for side in (above, ~above)
    )


def find_threshold(cause: np.ndarray, running: np.ndarray) -> Threshold | None:
    """A cutoff runs through the thick of the values. A number that the cause sets apart thins out, or leaps."""
    seen = ~np.isnan(cause + running)
    values, position, counts = np.unique(running[seen], return_inverse=True, return_counts=True)
    if len(values) < 2 * FEWEST_VALUES or not np.ptp(cause[seen]):
        return None
    on = cause[seen] == cause[seen].max()
    on = on if position[on].mean() >= position.mean() else ~on
    ons = np.bincount(position, on)
    misplaced = np.cumsum(ons)[:-1] + np.cumsum((counts - ons)[::-1])[-2::-1]
    first = int(misplaced.argmin()) + 1
    above = position >= first
    if misplaced.min() > _MISPLACED * min(on.sum(), (~on).sum()) or not has_two_sides(running[seen], above):
        return None
    nearest = np.argsort(np.abs(position - first + 0.5), kind="stable")[: int(max(4 * misplaced.min(), 1))]
    leap = values[first] - values[first - 1]
    span = min(np.ptp(values[first:][:_NEAREST]), np.ptp(values[:first][-_NEAREST:]))
    sides = running[seen][above] - values[first], values[first - 1] - running[seen][~above]
    thick = any(np.quantile(side, 0.1) <= _THICK * np.median(side) for side in sides)
    meet = leap <= max(span, _SMALL_LEAP * min(np.median(side) for side in sides))
    if (on == above)[nearest].mean() < _SUDDEN or not (meet and thick):
        return None
    return Threshold(_roundest(values[first - 1], values[first]), running >= values[first])


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` to `high`; of two, the greater."""
    for digits in range(-int(np.log10(max(abs(low), abs(high)))) - 1, 16):
        if (number := round(float(np.floor(high * 10.0**digits + 1e-9) / 10.0**digits), digits)) >= low:
            return min(number, float(high)) + 0.0
    return float(high)


def given_threshold(cause: np.ndarray, running: np.ndarray, cutoff: float) -> Threshold:
    """Rows at the cutoff itself join the side whose nearest rows they are more like in the cause."""
    seen = ~np.isnan(cause + running)
    above, tied = running >= cutoff, seen & (running == cutoff)
    sides = [np.flatnonzero(seen & side) for side in (running < cutoff, running > cutoff)]
    if tied.any() and all(map(len, sides)):
        count = max(tied.sum(), _FEWEST_ROWS)
        means = [
            cause[rows[np.argsort(np.abs(running[rows] - cutoff), kind="stable")[:count]]].mean() for rows in sides
        ]
        # Only a clear likeness overrules the usual rule, that the cutoff itself counts as above.
        margin = 2 * cause[seen].std() / np.sqrt(tied.sum())
        if abs(cause[tied].mean() - means[1]) > abs(cause[tied].mean() - means[0]) + margin:
            above = running > cutoff
    return Threshold(cutoff, above)
