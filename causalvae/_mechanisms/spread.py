"""Noise whose size depends on the parents or the domain."""

import numpy as np

from causalvae._mechanisms.regression import Regression
from causalvae._mechanisms.sample import DOMAIN, Sample, squash, waves
from causalvae._mechanisms.screens import stands_out
from causalvae._mechanisms.terms import Function, Term, lines


class Spread:
    """The log of the noise's size as a very smooth function of the parents, of their linear fit, and of the domain."""

    def __init__(
        self, sample: Sample, parents: tuple[int, ...], warped: bool, slopes: np.ndarray, residual: np.ndarray
    ) -> None:
        size = np.sqrt(np.abs(residual) / (residual.std() + 1e-9))  # close to normal, so tests on it hold their level
        standard = (size - size.mean()) / (size.std() + 1e-9)
        offers = [
            Term("line" if sample.variables[variable].levels else "slow", (variable,))
            for variable in (*parents, DOMAIN)
            if stands_out(sample.probes(variable) @ standard.astype(np.float32), 7)
        ]
        if len(parents) > 1:
            index = slopes @ lines(sample, parents, warped)
            centre, scale = index.mean(), index.std() + 1e-9
            along = waves(squash((index - centre) / scale), 3)
            if stands_out(along @ standard / (along.std(axis=1) * sample.rows**0.5 + 1e-9), 7):
                offers.append(Term("slow-ridge", parents, warped, np.append(-centre, slopes) / scale))
        self.terms: tuple[Term, ...] = ()
        self.complexity, self.log_scale = 0.0, np.zeros(sample.rows)
        if offers:
            self._regression = Regression(sample, Term("line", ()), size)
            self._regression.offer(offers)
            self.terms, self.complexity = self._regression.terms, self._regression.complexity
            self.refit(residual)

    def refit(self, residual: np.ndarray) -> None:
        """Fisher scoring for the mean absolute residual, with single rows kept from dominating."""
        for _ in range(3 if self.terms else 0):
            size = np.abs(residual) * np.exp(-self.log_scale)
            size = np.minimum(size / (size.mean() + 1e-18), 6)
            self._weights = self._regression.smooth(self.log_scale + size / (size.mean() + 1e-18) - 1)
            self.log_scale = self._regression.apply(self._weights).astype(float)

    def function(self, offset: float) -> Function:
        if not self.terms:
            return Function((), np.array([offset]))
        return Function(
            self.terms, self._regression.function(self._weights).weights + offset * np.eye(len(self._weights))[0]
        )
