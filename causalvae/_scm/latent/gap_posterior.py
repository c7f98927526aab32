"""The posterior of gaps in closed form, wherever the mechanisms around them are linear and normal.

Given its seen cells, a row's gaps fall into independent groups, joined where two are in one family. So a curve or a
category in one corner of the graph leaves the gaps elsewhere exact.
"""

from collections.abc import Sequence

import numpy as np

from causalvae._scm.latent.gaps import batches
from causalvae._scm.mechanisms.mechanism import Mechanism, NumberMechanism, ReadingNoise
from causalvae._scm.mechanisms.sample import Sample, Variable


class LinearPart:
    """The linear-Gaussian equations of a model. Its unknowns are the variables, and then each noisy reading."""

    def __init__(
        self,
        variables: tuple[Variable, ...],
        mechanisms: Sequence[Mechanism],
        reading_noise: Sequence[ReadingNoise],
        in_blocks: Sequence[int],
    ) -> None:
        """The variables `in_blocks` are left to the sampler, since their columns need joint draws."""
        self._variables, self._reading_noise = variables, reading_noise
        self._equations = [m for m in mechanisms if isinstance(m, NumberMechanism) and _is_line(m)]
        self._source = np.array([*range(len(variables)), *(blur.variable for blur in reading_noise)])
        size, readings = len(self._source), list(enumerate(reading_noise, len(variables)))
        self._warped, self._linear = np.zeros((2, size), bool)
        self._unmixing, self._families = np.zeros((size, size)), np.eye(size, dtype=np.float32)
        for mechanism in mechanisms:
            self._families[mechanism.child, list(mechanism.parents)] = 1
        for equation in self._equations:
            self._warped[equation.child], self._linear[equation.child] = equation.warp is not None, True
        self._linear[list(in_blocks)] = False
        for mechanism in set(mechanisms) - set(self._equations):
            self._linear[list(mechanism.parents)] = False
        for equation in self._equations:
            (term,), scale = equation.mean.terms, np.exp(-equation.log_scale.weights[0])
            self._unmixing[equation.child, equation.child], at = scale, 1
            for parent in term.inputs:
                if not variables[parent].levels:
                    self._enter(equation.child, parent, scale * equation.mean.weights[at], term.warped)
                at += variables[parent].levels - 1 if variables[parent].levels else 1
        for at, blur in readings:
            self._warped[at], self._linear[at], self._families[at, blur.variable] = blur.warped, True, 1
            self._unmixing[at, at] = 1 / blur.size
            self._enter(at, blur.variable, 1 / blur.size, blur.warped)
        self._precision = self._unmixing.T @ self._unmixing

    def _enter(self, child: int, parent: int, slope: float, warped: bool) -> None:
        self._unmixing[child, parent] = -slope
        if self._variables[parent].warp and warped != self._warped[parent]:  # a line on another scale is a curve
            self._linear[parent] = False

    def posterior(self, encoded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each gap's mean and deviation on its line, variables × rows. NaN if it is no gap, or has no closed form."""
        count, noisy = len(self._variables), self._source[len(self._variables) :]
        unknown = np.isnan(encoded)[self._source]
        unknown[noisy] = True
        solved = unknown & ~self._joined_to(unknown & ~self._linear[:, None], unknown)
        mean, deviation = np.full((2, *unknown.shape), np.nan)
        if solved.any():
            # The log-density is quadratic, so one Newton step from any guess is exact.
            guess, noise = Sample(self._variables, np.nan_to_num(encoded)), np.zeros(unknown.shape)
            lines, rng = np.zeros(unknown.shape), np.random.default_rng(0)
            for equation in self._equations:
                noise[equation.child] = equation.to_noise(guess, rng)
            for at in np.flatnonzero(self._linear).tolist():
                lines[at] = guess.line(self._source[at], self._warped[at])[0]
            pull = self._unmixing.T @ noise  # a true value is guessed to be as read, which leaves the reading no noise
            for rows, gaps in batches(solved):
                covariance = np.linalg.inv(self._precision[gaps[:, :, None], gaps[:, None, :]])
                cells = gaps[:, :, None], rows[:, None, :]
                mean[cells] = lines[cells] - covariance @ pull[cells]
                deviation[cells] = np.sqrt(covariance.diagonal(0, 1, 2))[:, :, None]
        mean[noisy], deviation[noisy] = mean[count:], deviation[count:]  # a gap is filled with what would be read
        return mean[:count], deviation[:count]

    def values(self, variable: int, lines: np.ndarray) -> np.ndarray:
        """From the line that `posterior` speaks of."""
        warp, last = self._variables[variable].warp, np.flatnonzero(self._source == variable)[-1]
        return warp.inverse(lines) if warp and self._warped[last] else lines

    def _joined_to(self, some: np.ndarray, unknown: np.ndarray) -> np.ndarray:
        """All the unknowns that a path through families and other unknowns joins to these."""
        joined, rows = some.copy(), np.flatnonzero(some.any(axis=0))
        while len(rows := rows[(unknown[:, rows] & ~joined[:, rows]).any(axis=0)]):
            before = joined[:, rows]
            joined[:, rows] = unknown[:, rows] & (self._families.T @ (self._families @ before) > 0)
            rows = rows[(joined[:, rows] != before).any(axis=0)]
        return joined


def _is_line(mechanism: NumberMechanism) -> bool:
    return mechanism.is_gaussian and mechanism.mean.terms[0].kind == "line"
