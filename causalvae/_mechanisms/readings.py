"""Per-domain maps from what an instrument read to the reference domain's scale."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Reading:
    """An increasing map, straight between knots and continued beyond them."""

    domain: int
    variable: int
    read: np.ndarray
    true: np.ndarray

    def correct(self, values: np.ndarray) -> np.ndarray:
        return _through(values, self.read, self.true)

    def distort(self, values: np.ndarray) -> np.ndarray:
        return _through(values, self.true, self.read)


def _through(values: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    beyond = values - np.clip(values, source[0], source[-1])
    return np.interp(values, source, target) + beyond * np.ptp(target) / np.ptp(source)


def apply_readings(readings: tuple[Reading, ...], values: np.ndarray, undo: bool = False) -> np.ndarray:
    """`values` is variables × rows with the domain last."""
    mapped = values.copy() if readings else values
    rows = {domain: np.flatnonzero(values[-1] == domain) for domain in {reading.domain for reading in readings}}
    for reading in readings:
        cells = reading.variable, rows[reading.domain]
        mapped[cells] = reading.distort(mapped[cells]) if undo else reading.correct(mapped[cells])
    return mapped
