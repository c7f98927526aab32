"""What one series would have been after a start date, from its own past and from other series.

The model is a regression whose noise is white noise plus a first-order autoregression, which may be a random walk.
It is fitted before the start. The forecast is averaged over the kinds of noise and over how much a trend and the
other series matter, each by its evidence, so doubt about all three reaches the interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import logsumexp, softmax

# Each kind of noise: the autoregression's memory, and its share of the variance that is new in a step.
_NOISES = [(0.0, 0.0), *product((0.3, 0.6, 0.8, 0.9, 0.97, 0.9999), (0.003, 0.03, 0.2, 0.6, 1.0))]
_MEMORY, _SHARE = np.transpose(_NOISES)
_PRIOR = np.log(np.where(_SHARE == 0, 0.25, 0.75 / (len(_NOISES) - 1)))
# The prior spreads of standardised slopes, in units of the noise. The first leaves a group of columns out.
_SPREADS = (1e-4, 0.3, 3.0, 30.0)
_TREND_SPREADS = (1e-4, 1.0, 10.0)
_FLAT = 1e4
_HORIZONS = (1, 4, 16)  # steps over which a jump is looked for, beside the whole span


@dataclass(frozen=True, eq=False)
class Forecast:
    effect: float  # the mean of the outcome less its forecast
    error: float
    freedom: float
    expected: np.ndarray  # on every row: one step ahead before the start, and from the start on after it
    jump: float  # the largest gap over the first steps or over all, in standard errors
    seasons: list[int]  # those that were used


def _innovation(gap: np.ndarray | float) -> np.ndarray:
    """The variance that the autoregression gains in so many steps."""
    return _SHARE * (1 - _MEMORY ** (2 * gap)) / (1 - _MEMORY**2)


class _Filtered:
    """Kalman's filter, run on every column and for every kind of noise at once. The last column is the outcome."""

    def __init__(self, columns: np.ndarray, steps: np.ndarray, start: int) -> None:
        self.start, self._steps = start, steps
        self.surprises = np.empty((len(_NOISES), *columns.shape))  # each cell, less what the noise's past foretells
        variances = np.empty((len(_NOISES), start))
        state, doubt = np.zeros((len(_NOISES), columns.shape[1])), _innovation(np.inf)
        for row, gap in enumerate(np.diff(steps[:start], prepend=steps[0])):
            state, doubt = state * _MEMORY[:, None] ** gap, doubt * _MEMORY ** (2 * gap) + _innovation(gap)
            self.surprises[:, row], variances[:, row] = columns[row] - state, doubt + 1 - _SHARE
            gain = doubt / variances[:, row]
            state, doubt = state + gain[:, None] * self.surprises[:, row], doubt * (1 - gain)
        fading = _MEMORY[:, None] ** (steps[start:] - steps[start - 1])
        self.surprises[:, start:] = columns[start:] - fading[..., None] * state[:, None]
        whitened = self.surprises[:, :start] / np.sqrt(variances)[..., None]
        self._gram, self._log_determinant = whitened.swapaxes(1, 2) @ whitened, np.log(variances).sum(axis=1)
        self._doubt = doubt

    def regressions(self, spreads: np.ndarray) -> tuple[np.ndarray, ...]:
        """Priors × noises: the log evidence, the slopes, their precision and the scale of the noise."""
        precision = self._gram[:, :-1, :-1] + (np.eye(spreads.shape[1]) / spreads[:, None] ** 2)[:, None]
        across = self._gram[:, :-1, -1]
        slopes = np.linalg.solve(precision, across[None, ..., None])[..., 0]
        squares = np.maximum(self._gram[:, -1, -1] - (slopes * across).sum(axis=-1), 1e-14)
        volume = np.linalg.slogdet(precision)[1] + 2 * np.log(spreads).sum(axis=1)[:, None] + self._log_determinant
        return _PRIOR - (volume + (self.start - 1) * np.log(squares)) / 2, slopes, precision, squares / (self.start - 3)

    def noise_of_mean(self, count: int) -> np.ndarray:
        """The variance of the mean noise in the first `count` rows from the start, given the rows before."""
        reach, total = np.zeros(len(_NOISES)), count * (1 - _SHARE)
        for gap in np.diff(self._steps[self.start - 1 : self.start + count])[::-1]:
            total = total + (reach + 1) ** 2 * _innovation(gap)
            reach = (reach + 1) * _MEMORY**gap
        return (total + reach**2 * self._doubt) / count**2


def forecast(
    outcome: np.ndarray, steps: np.ndarray, start: int, controls: np.ndarray, seasons: Sequence[np.ndarray] = ()
) -> Forecast:
    """Rows are in order, have no gaps, and are treated from row `start`. Each season is a block of columns."""
    blocks = [steps[:, None], controls, *seasons]
    raw = np.column_stack([*blocks, outcome])
    sizes = np.where(np.ptp(raw[:start], axis=0) > 0, raw[:start].std(axis=0), np.inf)
    scale = sizes[-1] = outcome[:start].std() or 1.0
    filtered = _Filtered(np.column_stack([np.ones(len(raw)), (raw - raw[:start].mean(axis=0)) / sizes]), steps, start)
    widths = [1, *(block.shape[1] for block in blocks)]

    def priors(of_seasons: list[float]) -> np.ndarray:
        choices = product(_TREND_SPREADS, _SPREADS if controls.size else _SPREADS[:1])
        return np.repeat([[_FLAT, *choice, *of_seasons] for choice in choices], widths, axis=1)

    chosen = [_SPREADS[0]] * len(seasons)
    for at in range(len(seasons)):
        trials = [[*chosen[:at], spread, *chosen[at + 1 :]] for spread in _SPREADS]
        chosen = max(trials, key=lambda trial: logsumexp(filtered.regressions(priors(trial))[0]))
    evidence, slopes, precision, noise = filtered.regressions(priors(chosen))
    chances = softmax(evidence)

    def mean_gap(count: int) -> tuple[float, float]:
        mean = filtered.surprises[:, start : start + count].mean(axis=1)
        gaps = mean[:, -1] - (slopes * mean[:, :-1]).sum(axis=-1)
        of_slopes = (np.linalg.solve(precision, mean[None, :, :-1, None])[..., 0] * mean[:, :-1]).sum(axis=-1)
        gap = (chances * gaps).sum()
        variances = noise * (of_slopes + filtered.noise_of_mean(count)) + (gaps - gap) ** 2
        return float(scale * gap), float(scale * np.sqrt((chances * variances).sum()))

    span = len(outcome) - start
    means = [mean_gap(count) for count in (*(count for count in _HORIZONS if count < span), span)]
    weights = np.column_stack([-np.einsum("pn,pnc->nc", chances, slopes), chances.sum(axis=0)])
    expected = outcome - scale * np.einsum("nrc,nc->r", filtered.surprises, weights)
    used = [at for at, spread in enumerate(chosen) if spread > _SPREADS[0]]
    return Forecast(*means[-1], start - 2, expected, max(abs(gap) / error for gap, error in means), used)
