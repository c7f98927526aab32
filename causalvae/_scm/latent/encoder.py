"""The trained `q(hidden | row)` as plain arrays, so that a saved result holds it and needs no torch to use it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from causalvae._scm.mechanisms.sample import DOMAIN, Sample, cosines, squash

COSINES = 7  # of each number


def encoder_inputs(sample: Sample, variables: tuple[int, ...], warped: bool) -> np.ndarray:
    lines = [sample.line(variable, warped) for variable in (*variables, DOMAIN)]
    curves = [sample.cosines(variable)[:COSINES] for variable in variables if not sample.variables[variable].levels]
    return np.vstack([np.ones(sample.rows), *lines, *curves])


def hidden_basis(drawn: np.ndarray) -> np.ndarray:
    """The line and the cosines of each hidden cause, which the decoder weights."""
    return np.vstack([np.vstack([row, cosines(squash(row), COSINES)]) for row in drawn])


@dataclass(frozen=True, eq=False)
class Encoder:
    """One layer of SiLU units beside a linear shortcut. It gives each hidden cause's mean, and then its `log σ`."""

    inputs: tuple[int, ...]
    hidden: tuple[int, ...]
    warped: bool
    first: np.ndarray
    first_bias: np.ndarray
    last: np.ndarray
    last_bias: np.ndarray
    shortcut: np.ndarray

    def draw(self, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        """Hidden causes × rows."""
        inputs = encoder_inputs(sample, self.inputs, self.warped)
        units = self.first @ inputs + self.first_bias
        mean, log_sigma = np.split(self.last @ (units * expit(units)) + self.last_bias + self.shortcut @ inputs, 2)
        return mean + np.exp(np.clip(log_sigma, -5, 1)) * rng.standard_normal(mean.shape)

    def rescaled(self, centre: np.ndarray, factor: np.ndarray) -> "Encoder":
        """For the hidden causes less `centre`, times `factor`. Both are columns."""
        scale, shift = np.vstack([factor, np.ones_like(factor)]), np.vstack([-centre * factor, np.log(np.abs(factor))])
        return replace(
            self, last=scale * self.last, last_bias=scale * self.last_bias + shift, shortcut=scale * self.shortcut
        )
