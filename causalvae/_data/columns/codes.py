"""A wide block's trained encoder and decoder as plain arrays, so that a saved result holds them."""

from dataclasses import dataclass, replace

import numpy as np

from causalvae._data.columns.coding import Numbers, factor_posterior
from causalvae._stats.ranks import standardised_with_gaps

FARTHEST = 6.0  # standard deviations; a wild cell would otherwise decide its row's code
_UNALIGNED = 0.3  # a variance. Smaller components of a new domain are hardly moved, since their axes are unsure.
_ROWS_PER_FACTOR = 2  # at which a new domain's own covariances count for half
_CORRECTIONS = 3


@dataclass(frozen=True, eq=False)
class Inputs:
    """What an encoder sees of a block. It follows from the block's own columns alone."""

    centres: np.ndarray  # domains × columns
    scales: np.ndarray
    factors: np.ndarray  # the leading principal axes × columns, each times its standard deviation
    landmarks: np.ndarray  # units × the first factors. Each is a mean of several rows.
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
        distances = squared_distances(scores[:, : self.landmarks.shape[1]], self.landmarks)
        return np.hstack([scores, np.exp(-distances / self.reach)])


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

    def encode_new_domain(self, cells: np.ndarray) -> np.ndarray:
        """For rows of one domain that was not trained on. Their codes have mean 0 and variance 1.

        The rows are moved as little as will give them the usual means and covariances. A domain classifier that is
        quadratic then cannot tell them apart, which is where its reversed gradient would come to rest.
        """
        factors, present = self.inputs.factors, ~np.isnan(cells).all(axis=1)
        own = replace(self.inputs, centres=np.zeros((1, cells.shape[1])), scales=np.ones((1, cells.shape[1])))
        standard = own.standard(standardised_with_gaps(cells[present]), np.zeros(present.sum(), np.intp))
        scores, variances = own.scores(standard), (factors**2).sum(axis=1)
        usual, trust = np.diag(variances + _UNALIGNED), len(scores) / (len(scores) + _ROWS_PER_FACTOR * len(factors))
        theirs = trust * (scores.T @ scores / len(scores) + _UNALIGNED * np.eye(len(usual))) + (1 - trust) * usual
        root = np.sqrt(usual)
        sizes, axes = np.linalg.eigh(root @ theirs @ root)
        transport = root @ (axes / np.sqrt(sizes)) @ axes.T @ root  # Monge's map between the two normal laws
        standard += (scores @ transport - scores) @ (factors / np.sqrt(variances[:, None]))
        codes = np.full((len(cells), self.biases.shape[1]), np.nan)
        codes[present] = standard @ self.shortcut.mean(axis=0) + own.units(standard) @ self.heads.mean(axis=0)
        return standardised_with_gaps(codes)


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

    def with_leftover(self, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A drawn style leaks into the code, so the rows are then moved until they encode as their means say."""
        own = np.sqrt(np.maximum(1 - (self.style**2).sum(axis=0), 0))
        style = rng.standard_normal((len(means), len(self.style))) @ self.style
        cells = means + (style + own * rng.standard_normal(style.shape)) * self.private[0]
        wanted = (means - self.intercepts[0]) / self.scale @ np.linalg.pinv(self.slopes[0] / self.scale)
        for _ in range(_CORRECTIONS):
            cells += (wanted - self.encoder.encode(cells, _positions(None, len(cells)))) @ self.slopes[0]
        return cells

    def from_other_columns(self, cells: np.ndarray, domain: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        inputs, at = self.encoder.inputs, _positions(domain, len(cells))
        mean, deviation = factor_posterior((cells - inputs.centres[at]) / inputs.scales[at], inputs.factors)
        return mean * inputs.scales[at] + inputs.centres[at], deviation * inputs.scales[at]


def code_names(node: str, width: int) -> list[str]:
    return [node] if width == 1 else [f"{node}[{at + 1}]" for at in range(width)]


def _positions(domain: np.ndarray | None, rows: int) -> np.ndarray:
    return np.zeros(rows, np.intp) if domain is None else domain.astype(np.intp)
