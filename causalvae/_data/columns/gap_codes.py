"""Numbers that stand for "no answer", such as 97 to 99, 9 on a scale of five, or −999."""

import re

import numpy as np

_CODE = re.compile(r"[89]|9[5-9]|9+9[5-9]|9+\.9+|77+|88+|666+|-[1-9]|-9+[5-9]|-9+\.9+|-(66|77|88)\d*")
_BY_CHANCE = 1e-3  # that a tail which only falls has all its last cells on codes
_NEAREST = 6  # values beside the codes, whose spacing the leap is measured in
_MANY_VALUES = 50
_FAR = 3  # times the range of the other values: there even a single cell is a code
_MOST_SHORT = 0.3  # of the rows; a code of one digit that more rows hold is more likely a level of a design


def gap_codes(numbers: np.ndarray) -> tuple[float, ...]:
    """The codes at either end of a column. A heavy tail has other values among and beside them, and is left alone."""
    ends = np.fmin.reduce(numbers, initial=0), np.fmax.reduce(numbers, initial=0)
    if not any(_is_code(float(end)) for end in ends):
        return ()
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    high = _codes_at_end(values[::-1], counts[::-1]) if values[-1] > 0 else 0
    low = _codes_at_end(values[: len(values) - high], counts[: len(values) - high]) if values[0] < 0 else 0
    return (*values[:low].tolist(), *values[len(values) - high :].tolist())


def _is_code(value: float) -> bool:
    return _CODE.fullmatch(f"{value:.7g}" if value % 1 else f"{value:.0f}") is not None


def _codes_at_end(values: np.ndarray, counts: np.ndarray) -> int:
    """How many of the distinct values, which run inwards from one end, are codes."""
    found = 0
    for count, value in enumerate(values[:-2], 1):
        refused = value == 7 and count > 1  # 7, 8 and 9 are "refused", "don't know" and "no answer"
        if not (_is_code(value) or refused) or value * values[0] < 0:
            break
        if _stand_apart(values[:count], values[count:], int(counts[:count].sum()), int(counts.sum())):
            found = count
    return found


def _stand_apart(codes: np.ndarray, others: np.ndarray, cells: int, rows: int) -> bool:
    leap, spacing = abs(codes[-1] - others[0]), np.abs(np.diff(others[:_NEAREST])).mean()
    beside_measurements = abs(codes[0]) == 9 and len(others) > _MANY_VALUES and others.min() < 0  # as of z-scores
    is_short = abs(codes[-1]) < 10 and not beside_measurements
    if is_short and codes[0] > 0:
        is_rating = others[-1] in (0, 1) and (np.diff(others) == -1).all()
        if not is_rating or cells > _MOST_SHORT * rows or (codes[0] == 8 and leap < 3):
            return False
    elif is_short:  # below an amount that cannot be negative, and no part of a scale from −2 to 2
        runs_on = len(codes) >= 3 and leap <= spacing < 2  # as a scale from −10 to 10 does, through 0
        if others[0] < 0 or runs_on or set(-codes) == set(others) - {0}:
            return False
        if cells >= 3 and not np.array_equal(others[:3], np.arange(len(others[:3]))):
            return bool(len(others) > _NEAREST or cells <= _MOST_SHORT * rows)
    elif leap > _FAR * np.ptp(others) or (codes[0] < 0 <= others[0] and cells >= 3):
        return True
    empty_places = leap / spacing - 1
    fewest = 1 if is_short else 5  # a score that stops at 99 may lack a few values before it by chance
    return bool(empty_places > fewest - 0.01 and (len(codes) / (len(codes) + empty_places)) ** cells < _BY_CHANCE)


def zero_stands_apart(numbers: np.ndarray) -> bool:
    """Whether zeros lie well away from all other values. They may be true, as no dose is, so they stay numbers."""
    if np.count_nonzero(numbers == 0) < 3 or np.nanmin(numbers) < 0 < np.nanmax(numbers):
        return False
    sizes = np.abs(numbers)
    steps = np.diff(np.unique(sizes[sizes >= 0])[:12])
    # Values that come down to a tenth of their median, as earnings do, can as well reach zero.
    return bool(len(steps) > 2 and steps[0] >= max(0.1 * np.median(sizes[sizes > 0]), 4 * np.median(steps[1:])))
