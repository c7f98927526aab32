"""A fitted variable: its decoder from noise, the encoder that recovers the noise, and how each domain reads it."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import log_softmax, ndtr, ndtri

from causalvae._scm.mechanisms.sample import NormalScoreTransform, Sample
from causalvae._scm.mechanisms.terms import Function
from causalvae._stats.ranks import normal_quantiles

QUADRATURE = normal_quantiles(24)


@dataclass(frozen=True, eq=False)
class NumberMechanism:
    """`warp(x) = mean(parents) + exp(log_scale(parents)) · shape⁻¹(z)`, with z standard normal."""

    child: int
    parents: tuple[int, ...]
    mean: Function
    log_scale: Function
    warp: NormalScoreTransform | None
    shape: NormalScoreTransform | None

    @property
    def is_gaussian(self) -> bool:
        """Whether it is linear with normal noise of one size, on the warped scale if there is one."""
        return len(self.mean.terms) == 1 and not (self.log_scale.terms or self.shape)

    def decode(self, sample: Sample, noise: np.ndarray) -> np.ndarray:
        shaped = self.shape.inverse(noise) if self.shape else noise
        value = self.mean(sample) + np.exp(self.log_scale(sample)) * shaped
        return self.warp.inverse(value) if self.warp else value

    def encode(self, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        value = sample.target(self.child, True) if self.warp else sample.values[self.child]
        residual = (value - self.mean(sample)) * np.exp(-self.log_scale(sample))
        return self.shape.forward(residual) if self.shape else residual

    def to_noise(self, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        """Unlike `encode`, it treats each row alone, and `from_noise` undoes it beyond the data too."""
        value = sample.line(self.child, self.warp is not None)[0]
        residual = (value - self.mean(sample)) * np.exp(-self.log_scale(sample))
        return self.shape.forward(residual) if self.shape else residual

    def from_noise(self, sample: Sample, noise: np.ndarray) -> np.ndarray:
        value = self.mean(sample) + np.exp(self.log_scale(sample)) * (self.shape.undo(noise) if self.shape else noise)
        return self.warp.undo(value) if self.warp else value

    def expected(self, sample: Sample) -> np.ndarray:
        return self.decode(sample, QUADRATURE[:, None]).mean(axis=0) if self.warp else self.mean(sample)

    def log_density(self, sample: Sample) -> np.ndarray:
        """Up to a constant."""
        log_scale = self.log_scale(sample)
        residual = (sample.line(self.child, self.warp is not None)[0] - self.mean(sample)) * np.exp(-log_scale)
        density = -log_scale - 0.5 * (self.shape.forward(residual) if self.shape else residual) ** 2
        if self.shape:
            density += self.shape.log_slope(residual)
        return density + self.warp.log_slope(sample.values[self.child]) if self.warp else density


@dataclass(frozen=True, eq=False)
class LevelTable:
    """Logits for each combination of categorical parents that was seen, and a last column for any other."""

    inputs: tuple[int, ...]
    combinations: np.ndarray
    logits: np.ndarray

    def __call__(self, sample: Sample) -> np.ndarray:
        combination = combine_levels(sample, self.inputs)
        at = np.minimum(np.searchsorted(self.combinations, combination), len(self.combinations) - 1)
        return self.logits[:, np.where(self.combinations[at] == combination, at, -1)]


def combine_levels(sample: Sample, variables: tuple[int, ...]) -> np.ndarray:
    combination = np.zeros(sample.rows, np.intp)
    for variable in variables:
        combination = combination * sample.variables[variable].levels + sample.codes(variable)
    return combination


@dataclass(frozen=True, eq=False)
class CategoryMechanism:
    """A softmax over levels. The noise picks a level by where it falls among the cumulative probabilities."""

    child: int
    parents: tuple[int, ...]
    logits: Function | LevelTable
    is_gaussian: ClassVar[bool] = False

    def decode(self, sample: Sample, noise: np.ndarray) -> np.ndarray:
        return (self.expected(sample).cumsum(axis=0)[:-1] < ndtr(noise)).sum(axis=0).astype(float)

    def encode(self, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        chances, seen = self.expected(sample), (sample.codes(self.child), np.arange(sample.rows))
        return ndtri(np.clip(chances.cumsum(axis=0)[seen] - rng.random(sample.rows) * chances[seen], 1e-9, 1 - 1e-9))

    to_noise, from_noise = encode, decode

    def expected(self, sample: Sample) -> np.ndarray:
        """Levels × rows."""
        return np.exp(log_softmax(self.logits(sample), axis=0))

    def log_density(self, sample: Sample) -> np.ndarray:
        return log_softmax(self.logits(sample), axis=0)[sample.codes(self.child), np.arange(sample.rows)]


Mechanism = NumberMechanism | CategoryMechanism


class Fitted(NamedTuple):
    mechanism: Mechanism
    deviance: float  # −2 log-likelihood, up to a constant
    complexity: float  # what its parameters cost, in the same units
    residual: np.ndarray  # outputs × rows
    linear_gaussian: bool  # or categorical: either way, the fit alone says nothing about direction
    work: float  # roughly the microseconds that the fit takes

    @property
    def score(self) -> float:
        return self.deviance + self.complexity


def best_fit(options: list[Fitted]) -> Fitted:
    """With the work of all."""
    return min(options, key=lambda fit: fit.score)._replace(work=sum(fit.work for fit in options))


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

    def log_slope(self, values: np.ndarray) -> float:
        """Of `correct`, summed over the values that were seen: what it adds to their log-likelihood."""
        step = 1e-6 * np.ptp(self.read)
        return float(np.nansum(np.log((self.correct(values + step) - self.correct(values)) / step)))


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


@dataclass(frozen=True, eq=False)
class ReadingNoise:
    """Normal noise between a variable's true value, which its effects follow, and its cell."""

    variable: int
    size: float  # a standard deviation
    warped: bool  # whether it adds to the normal score
    share: float  # of the reading's variance
