"""The trained `q(x_missing | x_seen)` as plain arrays, so that a saved result holds it and needs no torch to use it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from causalvae._scm.latent.gaps import lines_with_gaps
from causalvae._scm.mechanisms.mechanism import Reading, apply_readings
from causalvae._scm.mechanisms.sample import Variable

LINE_REACH = 8.0
LOG_SIGMA_RANGE = (-4.0, 2.0)


@dataclass(frozen=True, eq=False)
class GapEncoder:
    """Layers of SiLU units beside a linear shortcut. Arrays that come in are the model's variables × rows, as read.

    It keeps the warps and readings that it was trained with, since the model's own are refined afterwards.
    """

    inputs: tuple[int, ...]
    variables: tuple[Variable, ...]  # of the inputs, and then the domain
    readings: tuple[Reading, ...]  # numbered like `variables`
    warped: bool
    weights: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]
    shortcut: np.ndarray
    groups: np.ndarray  # groups × inputs: those that it has learned to do without, such as a modality
    absent: tuple[int, ...] = ()  # the numbers of absent groups in the rows that it was trained and tested on

    def serves(self, as_read: np.ndarray) -> np.ndarray:
        """The rows whose gaps are like those that it has met. A network knows nothing of other patterns."""
        gaps = np.isnan(as_read[list(self.inputs)])
        absent = (1.0 * self.groups) @ ~gaps == 0
        return ((self.groups.T @ absent) == gaps).all(axis=0) & np.isin(absent.sum(axis=0), self.absent)

    def predict(self, as_read: np.ndarray, scores: np.ndarray) -> dict[int, np.ndarray]:
        """By variable: a category's levels × rows of probabilities, or a number's quantiles at these normal scores."""
        domain, channels = as_read[-1], len(self.shortcut)
        own = apply_readings(self.readings, as_read[[*self.inputs, -1]])
        lines = np.vstack(lines_with_gaps(self.variables[:-1], own[:-1], self.warped))
        shown = np.clip(np.nan_to_num(lines), -LINE_REACH, LINE_REACH)
        domains = np.arange(self.weights[0].shape[1] - 2 * channels)[:, None] == domain
        units = np.vstack([shown, -1.0 * np.isnan(lines), domains])
        for depth, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            units = weights @ (units * expit(units) if depth else units) + bias
        centre, sigma = units[:channels] + self.shortcut @ shown, np.exp(np.clip(units[channels:], *LOG_SIGMA_RANGE))
        predictions, at = [], 0
        for variable in self.variables[:-1]:
            if variable.levels:
                predictions.append(softmax(np.pad(centre[at : at + variable.levels - 1], ((1, 0), (0, 0))), axis=0))
            else:
                points = centre[at] + sigma[at] * scores
                predictions.append(variable.warp.inverse(points) if self.warped and variable.warp else points)
            at += variable.levels - 1 if variable.levels else 1
        for reading in self.readings:
            points, there = predictions[reading.variable], domain == reading.domain
            points[:, there] = reading.distort(points[:, there])
        return dict(zip(self.inputs, predictions, strict=True))
