"""What the past foretold of a column, and how that follows from the columns' earlier steps.

A column's value at an earlier step, less what was foretold of it, is its shock. So a mechanism that is given both has a
moving-average term, and its edge still starts at the column.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from causalvae._data.time.timeline import Feature, Given, History, Weights

OF_A_FACTOR = -1
LONGEST_MEMORY = 100  # steps
_FORGOTTEN = 1e-3  # of the largest weight that the same cell has at any lag


@dataclass(frozen=True)
class Forecasts:
    """Lines on the given cells of a row, which include earlier forecasts."""

    columns: tuple[int, ...]  # for each forecast, the user's column, or OF_A_FACTOR
    centres: tuple[float, ...]
    inputs: "tuple[Feature, ...]"
    means: tuple[float, ...]  # of the inputs
    slopes: tuple[tuple[float, ...], ...]  # inputs × forecasts

    def of(self, inputs: np.ndarray) -> np.ndarray:
        """Rows × forecasts, from rows that show all inputs."""
        return self.centres + (inputs - self.means) @ np.array(self.slopes)

    def run(self, inputs: np.ndarray, given: "list[Given | None]", history: "History") -> np.ndarray:
        """Rows × forecasts, step by step. `given` says what each input is, and is None for a column of the present.

        Where an input is a gap, as earlier forecasts are, its own forecast stands in for it, or else its mean.
        """
        lags = np.array([own.lag if own else 0 for own in given])
        stand_ins = np.array([self._stand_in(own) for own in given])
        before = np.column_stack([history.before(lag) for lag in range(lags.max() + 1)])
        cells, slopes = np.ascontiguousarray(inputs - self.means), np.array(self.slopes)
        expected = np.zeros((len(cells) + 1, len(self.columns) + 1))  # −1 finds zeros, as a row and as a column
        for row in history.order:
            known = np.where(np.isnan(cells[row]), expected[before[row, lags], stand_ins], cells[row])
            expected[row, :-1] = known @ slopes
        return self.centres + expected[:-1, :-1]

    def _stand_in(self, given: "Given | None") -> int:
        if given and given.kind == "forecast":
            return given.source
        if given and given.kind == "past" and given.source in self.columns:
            return self.columns.index(given.source)
        return -1

    def weights(self, given: "list[Given | None]") -> "list[Weights]":
        """Of each forecast. Setting a column does not move the common factors, so nothing passes through them."""
        slopes = np.array(self.slopes) * (np.array(self.columns) != OF_A_FACTOR)
        direct = {
            at: ((own.source if own else column, level), own.lag if own else 0)
            for at, ((column, level), own) in enumerate(zip(self.inputs, given, strict=True))
            if own is None or own.kind == "past"
        }
        sources = sorted({feature for feature, _ in direct.values()})
        deepest = max(LONGEST_MEMORY, *(lag for _, lag in direct.values()))
        moves = np.zeros((deepest + 1, len(sources), len(self.columns)))
        for at, (feature, lag) in direct.items():
            moves[lag, sources.index(feature)] = slopes[at]
        earlier = [(own, slopes[at]) for at, own in enumerate(given) if own and own.kind == "forecast"]
        for lag in range(deepest + 1):
            for own, slope in earlier:
                if own.lag <= lag:
                    moves[lag] += np.outer(moves[lag - own.lag, :, own.source], slope)
        matters = np.abs(moves) > _FORGOTTEN * np.abs(moves).max(axis=0)
        return [
            {(sources[source], int(lag)): moves[lag, source, at] for lag, source in np.argwhere(matters[..., at])}
            for at in range(len(self.columns))
        ]
