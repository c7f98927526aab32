"""The likelihood of a linear graph whose codes are read with noise: `Σ = (I − A)⁻ᵀ S (I − A)⁻¹ + T`.

`S` and `T` are diagonal, and hold the variances of the mechanisms' noise and of the encoders'. A code that is read with
noise screens nothing off, so a score without `T` links the neighbours of every block.
"""

from dataclasses import dataclass

import numpy as np

from causalvae._stats.gram import inverse_root

# Priors on the logarithms of T. A graph says little about any one of them, and encoders trained alike are alike.
_USUAL_NOISE, _LEVEL_SPREAD, _OWN_SPREAD = np.log(0.15), 1.0, 0.25
_MOST_STEPS = 12
_ENOUGH = 0.02  # a gain in deviance
_LEAST_VARIANCE = 0.02


@dataclass(frozen=True, eq=False)
class NoisyFit:
    deviance: float  # against the model that fits exactly, with the prior's penalty
    noise: np.ndarray  # the diagonal of T
    true: np.ndarray  # the covariance without it
    slopes: np.ndarray  # of the arrows, in the order of `np.nonzero`
    covariance: np.ndarray  # of those slopes


class NoisyLikelihood:
    """Over variables with these `correlations`, of which those at `noisy` are codes."""

    def __init__(self, correlations: np.ndarray, noisy: np.ndarray, rows: float) -> None:
        self.correlations, self.noisy, self.rows = correlations, noisy, rows
        self._exact = np.linalg.slogdet(correlations)[1] + len(correlations)
        self._prior = np.linalg.inv(_OWN_SPREAD**2 * np.eye(len(noisy)) + _LEVEL_SPREAD**2)
        self.work = 0.0  # a count of the arithmetic done

    def without_noise(self, noise: np.ndarray) -> np.ndarray:
        """The correlations less this noise, or less as much of it as leaves a covariance matrix."""
        root = np.sqrt(noise)
        most = np.linalg.eigvalsh(root[:, None] * np.linalg.inv(self.correlations) * root)[-1]
        return self.correlations - np.diag(noise) * min(1, 0.9 / max(most, 1e-9))

    def exact(self, arrows: np.ndarray) -> NoisyFit:
        """With no noise."""
        slopes, variances = _regressions(self.correlations, arrows)
        mixing = np.linalg.inv(np.eye(len(arrows)) - slopes)
        deviance = self.rows * (np.log(variances).sum() + len(arrows) - self._exact)
        sources, targets = np.nonzero(arrows)
        information = self.correlations[np.ix_(sources, sources)] * (targets[:, None] == targets) / variances[targets]
        covariance = np.linalg.inv(information * self.rows)
        return NoisyFit(deviance, np.zeros(len(arrows)), mixing.T * variances @ mixing, slopes[arrows], covariance)

    def fit(self, arrows: np.ndarray, noise: np.ndarray) -> NoisyFit:
        """By Fisher scoring from this `noise`. The parameters are the slopes, `log S` and `log T`."""
        count, size = int(arrows.sum()), len(arrows)
        start = self.without_noise(noise)
        slopes, variances = _regressions(start, arrows)
        noise = np.maximum((self.correlations - start).diagonal()[self.noisy], _LEAST_VARIANCE)
        point = np.concatenate([slopes[arrows], np.log(np.maximum(variances, 1e-6)), np.log(noise)])
        state, damping = self._state(arrows, point), 0.0
        for _ in range(_MOST_STEPS):
            gradient, information = self._derivatives(arrows, point, *state[1:])
            root = inverse_root(information + damping * np.diag(information.diagonal()) + np.eye(len(point)))
            step = root.T @ (root @ gradient)
            self.work += len(point) ** 3 + 1e6
            if gradient @ step < _ENOUGH:
                break
            trial = point - step / max(1, np.abs(step).max())
            if (reached := self._state(arrows, trial))[0] < state[0]:
                point, state, damping = trial, reached, damping / 10
            else:
                damping = 10 * damping + 0.01
        noise = np.zeros(size)
        noise[self.noisy] = np.exp(point[count + size :])
        return NoisyFit(state[0], noise, state[2], point[:count], 2 * root[:, :count].T @ root[:, :count])

    def _state(self, arrows: np.ndarray, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """The deviance, `(I − A)⁻¹`, the covariance without noise, and `Σ⁻¹`."""
        count, size = int(arrows.sum()), len(arrows)
        unmixing = np.eye(size)
        unmixing[arrows] = -point[:count]
        mixing = np.linalg.inv(unmixing)
        true, log_noise = mixing.T * np.exp(point[count : count + size]) @ mixing, point[count + size :]
        read = true.copy()
        read[self.noisy, self.noisy] += np.exp(log_noise)
        root = inverse_root(read)
        precision, unusual = root.T @ root, log_noise - _USUAL_NOISE
        misfit = np.vdot(precision, self.correlations) - 2 * np.log(root.diagonal()).sum() - self._exact
        return self.rows * misfit + unusual @ self._prior @ unusual, mixing, true, precision

    def _derivatives(
        self, arrows: np.ndarray, point: np.ndarray, mixing: np.ndarray, true: np.ndarray, precision: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the expected Hessian. Each parameter changes `Σ` by `uvᵀ + vuᵀ`, for a row of each."""
        (sources, targets), codes = np.nonzero(arrows), slice(len(point) - len(self.noisy), None)
        own = np.vstack([mixing, np.eye(len(arrows))[self.noisy]])
        u = np.vstack([true[sources], own * np.exp(point[len(sources) :, None]) / 2])
        v = np.vstack([mixing[targets], own])
        pu, pv = u @ precision, v @ precision
        gradient = 2 * self.rows * ((pu - pu @ self.correlations @ precision) * v).sum(axis=1)
        across = pu @ v.T
        information = 2 * self.rows * ((pu @ u.T) * (pv @ v.T) + across * across.T)
        gradient[codes] += 2 * self._prior @ (point[codes] - _USUAL_NOISE)
        information[codes, codes] += 2 * self._prior
        return gradient, information


def _regressions(covariance: np.ndarray, arrows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each variable's slopes on its parents, and the variance that they leave."""
    both = arrows.T[:, :, None] & arrows.T[:, None]
    grams, moments = np.where(both, covariance, np.eye(len(arrows))), covariance * arrows.T
    slopes = np.linalg.solve(grams, moments[..., None])[..., 0]
    return slopes.T, covariance.diagonal() - (slopes * moments).sum(axis=1)
