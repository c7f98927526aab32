"""A wide block's trained encoder and decoder as plain arrays, so that a saved result holds them."""

from dataclasses import dataclass

import numpy as np

from causalvae._data.columns.coding import Numbers, factor_posterior

FARTHEST = 6.0  # standard deviations; a wild cell would otherwise decide its row's code


@dataclass(frozen=True, eq=False)
class Inputs:
    """What an encoder sees of a block. It follows from the block's own columns alone."""

    centres: np.ndarray  # domains × columns
    scales: np.ndarray
    factors: np.ndarray  # the leading principal axes × columns, each times its standard deviation
    landmarks: np.ndarray  # units × factors. Each is a mean of several rows.
    reach: float  # the squared distance at which a unit falls to 1/e

    def standard(self, cells: np.ndarray, domain: np.ndarray) -> np.ndarray:
        """In each domain's own units. Gaps follow from the row's other cells, and a row with none stays empty."""
        standard = np.clip((cells - self.centres[domain]) / self.scales[domain], -FARTHEST, FARTHEST)
        gaps = np.isnan(standard)
        if (partial := gaps.any(axis=1) & ~gaps.all(axis=1)).any():
            standard[partial] = factor_posterior(standard[partial], self.factors)[0]
        return standard

    def scores(self, standard: np.ndarray) -> np.ndarray:
        return standard @ (self.factors.T / np.linalg.norm(self.factors, axis=1))

    def units(self, standard: np.ndarray) -> np.ndarray:
        """The hidden layer: the principal components, and a radial unit around each landmark."""
        scores = self.scores(standard)
        return np.hstack([scores, np.exp(-squared_distances(scores, self.landmarks) / self.reach)])


def shortened(values: np.ndarray, digits: int) -> np.ndarray:
    """To so many digits of the largest value, which halves the saved file."""
    return np.round(values, digits - int(np.ceil(np.log10(np.abs(values).max(initial=1e-30)))))


def squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (rows * rows).sum(axis=1)[:, None] + (others * others).sum(axis=1) - 2 * rows @ others.T


@dataclass(frozen=True, eq=False)
class CodeEncoder:
    """A radial-basis network beside a linear shortcut. Each domain has a last layer of its own."""

    inputs: Inputs
    shortcut: np.ndarray  # domains × columns × code
    heads: np.ndarray  # domains × units × code
    biases: np.ndarray  # domains × code

    def encode(self, cells: np.ndarray, domain: np.ndarray) -> np.ndarray:
        """Rows × code, with NaN where the block is absent."""
        standard = self.inputs.standard(cells, domain)
        units, codes = self.inputs.units(standard), np.empty((len(cells), self.biases.shape[1]))
        for at in np.unique(domain):
            rows = domain == at
            codes[rows] = standard[rows] @ self.shortcut[at] + units[rows] @ self.heads[at] + self.biases[at]
        return codes


@dataclass(frozen=True, eq=False, kw_only=True)
class Codes(Numbers):
    """A block that enters the graph as a trained code. The fields of `Numbers` decode it in the reference domain."""

    encoder: CodeEncoder
    intercepts: np.ndarray  # domains × columns, in the user's units like the next two
    slopes: np.ndarray  # domains × code × columns
    private: np.ndarray  # domains × columns: the standard deviation of what the code leaves
    style: np.ndarray  # factors × columns: how the columns of that private part move together, in its own units

    def encode(self, values: np.ndarray, domain: np.ndarray | None = None) -> np.ndarray:
        return self.encoder.encode(values[:, self.columns], _positions(domain, len(values))).T

    def decode(self, variables: np.ndarray, domain: np.ndarray | None = None) -> np.ndarray:
        at = _positions(domain, variables.shape[1])
        return self.intercepts[at] + sum(own[:, None] * self.slopes[at, k] for k, own in enumerate(variables))

    def leftover(self, domain: np.ndarray | None = None) -> np.ndarray:
        return self.private[0] if domain is None else self.private[domain.astype(np.intp)]

    def draw_leftover(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        own = np.sqrt(np.maximum(1 - (self.style**2).sum(axis=0), 0))
        style = rng.standard_normal((rows, len(self.style))) @ self.style
        return (style + own * rng.standard_normal(style.shape)) * self.private[0]

    def from_other_columns(self, cells: np.ndarray, domain: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        inputs, at = self.encoder.inputs, _positions(domain, len(cells))
        mean, deviation = factor_posterior((cells - inputs.centres[at]) / inputs.scales[at], inputs.factors)
        return mean * inputs.scales[at] + inputs.centres[at], deviation * inputs.scales[at]


def _positions(domain: np.ndarray | None, rows: int) -> np.ndarray:
    return np.zeros(rows, np.intp) if domain is None else domain.astype(np.intp)
