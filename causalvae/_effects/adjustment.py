"""The response of an outcome by regression adjustment, from the moments that a result keeps of all rows."""

from dataclasses import dataclass, replace

import numpy as np

from causalvae._mechanisms.gaussian import Gaussian
from causalvae._moments import Basis

_BEND_COST = 3.0  # for each knot, in twice the log-likelihood; chance pays for five knots once in a hundred
_CLEAR_BIAS = 3.5  # standard errors of the simulation that measured it


@dataclass(frozen=True, eq=False)
class Response:
    """The mean outcome at each setting of the cause. Outputs are a number, or the chance of each level."""

    mean: np.ndarray  # settings × outputs
    covariance: np.ndarray  # outputs × settings × settings
    freedom: float = np.inf

    def contrast(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A weighted sum over the settings, and its standard error."""
        return weights @ self.mean, np.sqrt(np.maximum(weights @ self.covariance @ weights, 0))

    @classmethod
    def of_rows(cls, rows: np.ndarray) -> "Response":
        """The mean of settings × rows × outputs."""
        centred = (rows - rows.mean(axis=1, keepdims=True)).transpose(2, 0, 1)
        return cls(rows.mean(axis=1), centred @ centred.transpose(0, 2, 1) / rows.shape[1] ** 2)


class Adjustment:
    """A least-squares regression of the outcome on the cause and the held columns, each with bends where they pay.

    `bases` are of the outcome, the cause and the held columns, in the order of their functions in `moments`.
    """

    def __init__(self, bases: list[Basis], moments: Gaussian, rows: float, settings: np.ndarray) -> None:
        self._bases, self._moments, self._rows, self._settings = bases, moments, rows, settings
        self._starts = np.cumsum([0, *(basis.size for basis in bases)])
        outcome, cause, *held = (list(range(at, at + b.lines)) for at, b in zip(self._starts, bases, strict=False))
        self._outcome, self._inputs = outcome, [*cause, *(at for own in held for at in own)]
        for place, basis in enumerate(bases[1:], start=1):
            bends = list(range(self._starts[place] + basis.lines, self._starts[place + 1]))
            others = [at for at in self._inputs if not self._starts[1] <= at < self._starts[2]]
            # Double selection again: a held column's bends count if they explain the outcome or the cause.
            if self._pays(outcome, self._inputs, bends) or (place > 1 and self._pays(cause, others, bends)):
                self._inputs += bends

    def response(self) -> Response:
        mean, covariance = self._moments.mean, self._moments.covariance
        precision, freedom = self._precision(covariance, self._inputs), max(self._rows - len(self._inputs) - 1, 1)
        slopes, moves = precision @ covariance[np.ix_(self._inputs, self._outcome)], self._moves(mean)
        left = (
            covariance[np.ix_(self._outcome, self._outcome)] - covariance[np.ix_(self._outcome, self._inputs)] @ slopes
        )
        offset, units = self._units()
        variances = np.maximum(np.diag(units.T @ left @ units), 0) / freedom
        spread = variances[:, None, None] * (1 + moves @ precision @ moves.T)
        return Response(offset + (mean[self._outcome] + moves @ slopes) @ units, spread, freedom)

    def checked(self, drawn: np.ndarray, expected: np.ndarray, truth: Response, weights: np.ndarray) -> Response:
        """The response, allowing for what the fitted model knows and an additive regression does not.

        The same regression is run on rows `drawn` from the model, where `truth` is known, and `expected` is each row's
        mean outcome. That shows its bias from interactions and fine curves, and how uneven noise changes its error.
        """
        response, features = self.response(), np.vstack([b(x) for b, x in zip(self._bases, drawn.T, strict=True)])
        mean, (offset, units) = features.mean(axis=1), self._units()
        inputs = features[self._inputs] - mean[self._inputs, None]
        precision = self._precision(inputs @ inputs.T / len(drawn), list(range(len(inputs))))
        influence = (1 + self._moves(mean) @ precision @ inputs) / len(drawn)  # settings × rows

        def residual(outcome: np.ndarray) -> np.ndarray:
            return outcome - outcome.mean(axis=0) - inputs.T @ (precision @ (inputs @ outcome) / len(drawn))

        def sandwich(outcome: np.ndarray) -> np.ndarray:
            return np.array([(influence * left**2) @ influence.T for left in residual(outcome).T])

        noisy = offset + features[self._outcome].T @ units
        even = (residual(noisy) ** 2).mean(axis=0) * ((weights @ influence) ** 2).sum()
        uneven = np.where(even > 0, weights @ sandwich(noisy) @ weights / (even + 1e-300), 1)
        response = replace(response, covariance=response.covariance * uneven[:, None, None])
        bias = Response(truth.mean - influence @ expected, truth.covariance + sandwich(expected))
        tests = (bias.contrast(row) for row in (weights, *(np.eye(len(weights)) - 1 / len(weights))))
        if not any((np.abs(size) > _CLEAR_BIAS * error).any() for size, error in tests):
            return response
        return Response(response.mean + bias.mean, response.covariance + bias.covariance, response.freedom)

    def _moves(self, mean: np.ndarray) -> np.ndarray:
        """Settings × inputs: how far each setting moves the cause's functions from their mean."""
        moves, own = np.zeros((len(self._settings), len(mean))), slice(*self._starts[1:3])
        moves[:, own] = self._bases[1](self._settings).T - mean[own]
        return moves[:, self._inputs]

    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        """The offset and matrix that turn the outcome's lines into outputs."""
        basis = self._bases[0]
        if not basis.levels:
            return np.array([basis.centre]), np.array([[basis.scale]])
        return np.eye(basis.levels)[0], np.column_stack([-np.ones(basis.lines), np.eye(basis.lines)])

    def _pays(self, targets: list[int], inputs: list[int], bends: list[int]) -> bool:
        def left(given: list[int]) -> np.ndarray:
            covariance = self._moments.covariance
            across = covariance[np.ix_(given, targets)]
            explained = (across * (self._precision(covariance, given) @ across)).sum(axis=0)
            return np.maximum(covariance.diagonal()[targets] - explained, 1e-12)

        spare = self._rows - len(inputs) - len(bends)
        gain = spare * np.log(left(inputs) / left(inputs + bends)).sum() if bends else 0
        return bool(gain > _BEND_COST * len(bends) * len(targets))

    @staticmethod
    def _precision(covariance: np.ndarray, among: list[int]) -> np.ndarray:
        return np.linalg.inv(covariance[np.ix_(among, among)] + 1e-11 * np.eye(len(among)))
