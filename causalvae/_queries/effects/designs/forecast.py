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
# White noise and a pure random walk each get a quarter. With less for the walk, its intervals are too narrow.
_PRIOR = np.log(np.select([_SHARE == 0, _MEMORY < 0.999, _SHARE < 1], [0.25, 0.35 / 25, 0.15 / 4], 0.25))
# The prior spreads of standardised slopes, in units of the noise. The first leaves a group of columns out.
_SPREADS = (1e-4, 0.3, 3.0, 30.0)
_TREND_SPREADS = (1e-4, 1.0, 10.0)
_FLAT = 1e4


@dataclass(frozen=True, eq=False)
class Forecast:
    effect: float  # the mean of the outcome less its forecast
    error: float
    freedom: float
    expected: np.ndarray  # on every row: one step ahead before the start, and from the start on after it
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

    def noise_of_mean(self) -> np.ndarray:
        """The variance of the mean noise from the start on, given the rows before."""
        count = len(self._steps) - self.start
        reach, total = np.zeros(len(_NOISES)), count * (1 - _SHARE)
        for gap in np.diff(self._steps[self.start - 1 :])[::-1]:
            total = total + (reach + 1) ** 2 * _innovation(gap)
            reach = (reach + 1) * _MEMORY**gap
        return (total + reach**2 * self._doubt) / count**2


class _Posterior:
    """Over priors × kinds of noise, given the first `count` rows. The first column after the constant is the trend."""

    def __init__(
        self,
        outcome: np.ndarray,
        steps: np.ndarray,
        count: int,
        inputs: np.ndarray,
        seasons: Sequence[np.ndarray],
        spreads: Sequence[float],
    ) -> None:
        blocks = [steps[:, None], inputs, *seasons]
        raw = np.column_stack([*blocks, outcome])
        sizes = np.where(np.ptp(raw[:count], axis=0) > 0, raw[:count].std(axis=0), np.inf)
        self.scale = sizes[-1] = outcome[:count].std() or 1.0
        columns = np.column_stack([np.ones(len(raw)), (raw - raw[:count].mean(axis=0)) / sizes])
        self.filtered, widths = _Filtered(columns, steps, count), [1, *(block.shape[1] for block in blocks)]

        def regressions(of_seasons: list[float]) -> tuple[np.ndarray, ...]:
            priors = [[_FLAT, *choice, *of_seasons] for choice in product(_TREND_SPREADS, spreads)]
            return self.filtered.regressions(np.repeat(priors, widths, axis=1))

        chosen = [_SPREADS[0]] * len(seasons)
        for at in range(len(seasons)):
            trials = [[*chosen[:at], spread, *chosen[at + 1 :]] for spread in _SPREADS]
            chosen = max(trials, key=lambda trial: logsumexp(regressions(trial)[0]))
        evidence, self.slopes, self._precision, self._noise = regressions(chosen)
        self.chances = softmax(evidence)
        self.seasons = [at for at, spread in enumerate(chosen) if spread > _SPREADS[0]]

    def of(
        self, loadings: np.ndarray, offset: np.ndarray | float = 0, noise: np.ndarray | float = 0
    ) -> tuple[float, float]:
        """The mean and the error of `offset + loadings @ slopes`, with `noise` added. Each is by kind of noise."""
        values = offset + (self.slopes * loadings).sum(axis=-1)
        doubt = (np.linalg.solve(self._precision, loadings[None, ..., None])[..., 0] * loadings).sum(axis=-1)
        mean = (self.chances * values).sum()
        variance = (self.chances * (self._noise * (doubt + noise) + (values - mean) ** 2)).sum()
        return float(self.scale * mean), float(self.scale * np.sqrt(variance))


def forecast(
    outcome: np.ndarray, steps: np.ndarray, start: int, controls: np.ndarray, seasons: Sequence[np.ndarray] = ()
) -> Forecast:
    """Rows are in order, have no gaps, and are treated from row `start`. Each season is a block of columns."""
    posterior = _Posterior(outcome, steps, start, controls, seasons, _SPREADS if controls.size else _SPREADS[:1])
    chances, surprises = posterior.chances, posterior.filtered.surprises
    mean = surprises[:, start:].mean(axis=1)
    effect, error = posterior.of(-mean[:, :-1], mean[:, -1], posterior.filtered.noise_of_mean())
    weights = np.column_stack([-np.einsum("pn,pnc->nc", chances, posterior.slopes), chances.sum(axis=0)])
    expected = outcome - posterior.scale * np.einsum("nrc,nc->r", surprises, weights)
    return Forecast(effect, error, start - 2, expected, posterior.seasons)


def shift(series: np.ndarray, steps: np.ndarray, start: int, seasons: Sequence[np.ndarray] = ()) -> float:
    """By how many standard errors a series moved at the start: by a lasting step, or away from its forecast."""
    begun = (np.arange(len(series)) >= start)[:, None].astype(float)
    posterior = _Posterior(series, steps, len(series), begun, seasons, [_FLAT])
    step, error = posterior.of(np.eye(1, posterior.slopes.shape[-1], 2))
    drift = forecast(series, steps, start, begun[:, :0], seasons)
    return max(abs(step) / error, abs(drift.effect) / drift.error)
