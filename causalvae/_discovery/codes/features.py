"""The features of one block, of which its code is a weighted sum. Nothing here looks at another node."""

from dataclasses import dataclass

import numpy as np

from causalvae._data.columns.codes import CodeEncoder, Inputs, shortened, squared_distances
from causalvae._stats.groups import means_by, sums_by

_MOST_AXES = 256
_MOST_FACTORS = 64
_MOST_LANDMARKS = 300
_ROWS_PER_LANDMARK = 5  # a landmark is their mean, so that a saved result holds no row
_CURVED_FACTORS = 24  # that the radial units see; more would drown every distance in noise
_REACH = 0.45  # of the mean squared distance between two rows
_MOST_CURVES = 200
_MOST_DOMAIN_FEATURES = 200  # over all domains
_PRIOR_ROWS = 10  # a domain's scales are drawn towards the pooled ones as by this many rows
_FAINT = 0.005  # the variance under which a principal component is not scaled up in full


@dataclass(frozen=True, eq=False)
class Features:
    """Features are centred in each domain, have variance 1, and are 0 where the block is absent.

    Each domain's own features add to the shared ones, so its last layer is drawn towards a shared one.
    """

    inputs: Inputs
    present: np.ndarray
    domain: np.ndarray
    values: np.ndarray  # rows × features: those that all domains share, and then each domain's own
    kinds: np.ndarray  # kinds × features: each kind's prior variances, which sum to 1
    mapping: np.ndarray  # (columns + units) × shared features
    repeated: np.ndarray  # the shared features that each domain has a copy of
    means: np.ndarray  # domains × shared features, before centring

    @classmethod
    def of(cls, cells: np.ndarray, domain_of_row: np.ndarray, domains: int, adapts: bool) -> "Features":
        """The rows must be in a random order. With `adapts`, each domain gets features of its own."""
        present = ~np.isnan(cells).all(axis=1)
        cells, domain = cells[present], domain_of_row[present]
        inputs = _inputs(cells, domain, domains)
        standard = inputs.standard(cells, domain)
        units, factors = inputs.units(standard), len(inputs.factors)
        axes, spreads = principal_axes(standard, _MOST_AXES)
        curves, sizes = _kernel_axes(inputs, units[:, factors:])
        mapping = np.zeros((standard.shape[1] + units.shape[1], len(spreads) + len(sizes)))
        mapping[: standard.shape[1], : len(spreads)] = axes.T / np.sqrt(spreads)
        mapping[-len(curves) :, len(spreads) :] = curves
        shared = np.hstack([standard @ axes.T / np.sqrt(spreads), units[:, factors:] @ curves])
        means = np.nan_to_num(means_by(domain, shared))
        means = np.pad(means, ((0, domains - len(means)), (0, 0)))
        shared -= means[domain]

        # A signal may lie along the large components, along any of the leading ones, or on a rough or a smooth surface.
        kinds = np.zeros((4, shared.shape[1]))
        kinds[0, : len(spreads)] = spreads
        kinds[1, :factors] = spreads[:factors] / (spreads[:factors] + _FAINT)
        kinds[2:, len(spreads) :] = sizes, sizes**1.5
        kinds /= kinds.sum(axis=1, keepdims=True) + 1e-12
        repeated = np.argsort(-kinds[1:3].sum(axis=0))[
            : _MOST_DOMAIN_FEATURES // domains if adapts and domains > 1 else 0
        ]
        copies = [shared[:, repeated] * (domain == at)[:, None] for at in range(domains)]
        own = np.tile(kinds[1:3, repeated], domains)
        kinds = np.block([[kinds, np.zeros((4, own.shape[1]))], [np.zeros((2, kinds.shape[1])), own]])
        values = np.zeros((len(present), kinds.shape[1]), np.float32)
        values[present] = np.hstack([shared, *copies])
        return cls(inputs, present, domain_of_row, values, kinds[kinds.any(axis=1)], mapping, repeated, means)

    @property
    def shared(self) -> int:
        return self.mapping.shape[1]

    def encoder(self, weights: np.ndarray) -> CodeEncoder:
        """The network whose output is `values @ weights`."""
        domains, columns = self.inputs.centres.shape
        by_domain = np.tile(weights[: self.shared], (domains, 1, 1))
        by_domain[:, self.repeated] += weights[self.shared :].reshape(domains, len(self.repeated), weights.shape[1])
        layers = self.mapping @ by_domain
        biases = -np.einsum("df,dfc->dc", self.means, by_domain)
        return CodeEncoder(self.inputs, layers[:, :columns], layers[:, columns:], biases)


def principal_axes(centred: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Axes × columns and their variances, largest first. The time is in line with rows and with columns."""
    rows, columns = centred.shape
    basis = np.eye(columns) if columns <= 2 * most else np.linalg.qr(centred[: 2 * most].T)[0]
    for _ in range(2 if basis.shape[1] < min(rows, columns) else 0):  # subspace iteration
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    scores = centred @ basis
    variances, axes = np.linalg.eigh(scores.T @ scores / rows)
    kept = np.flatnonzero(variances > 1e-8 * variances[-1])[::-1][:most]
    return (basis @ axes[:, kept]).T, variances[kept]


def _inputs(cells: np.ndarray, domain: np.ndarray, domains: int) -> Inputs:
    def sums(values: np.ndarray) -> np.ndarray:
        return np.pad(sums_by(domain, np.nan_to_num(values)), ((0, domains - 1 - domain.max()), (0, 0)))

    counts = sums(1.0 * ~np.isnan(cells))
    total = np.maximum(counts.sum(axis=0), 1)
    centres = np.where(counts > 0, sums(cells) / np.maximum(counts, 1), sums(cells).sum(axis=0) / total)
    squares = sums((cells - centres[domain]) ** 2)
    scales = np.sqrt((squares + _PRIOR_ROWS * squares.sum(axis=0) / total) / (counts + _PRIOR_ROWS))
    scales = np.where(scales > 1e-12 * np.abs(centres), scales, 1)
    axes, variances = principal_axes(np.nan_to_num((cells - centres[domain]) / scales[domain]), _MOST_FACTORS)
    count = int(np.clip(len(cells) // 4, 1, _MOST_FACTORS))
    inputs = Inputs(centres, scales, axes[:count] * np.sqrt(variances[:count, None]), np.zeros(0), 1.0)
    if np.isnan(cells).any():  # zeros in the gaps blur the small components, which may be the ones that matter
        axes, variances = principal_axes(inputs.standard(cells, domain), _MOST_FACTORS)
        inputs = Inputs(centres, scales, axes[:count] * np.sqrt(variances[:count, None]), np.zeros(0), 1.0)
    scores = inputs.scores(inputs.standard(cells, domain))[:, :_CURVED_FACTORS]
    seeds = scores[: min(_MOST_LANDMARKS, len(scores) // _ROWS_PER_LANDMARK)]
    nearest = np.argpartition(squared_distances(seeds, scores), _ROWS_PER_LANDMARK - 1)[:, :_ROWS_PER_LANDMARK]
    reach = _REACH * 2 * float(variances[: scores.shape[1]].sum())
    return Inputs(centres, scales, shortened(inputs.factors, 7), shortened(scores[nearest].mean(axis=1), 4), reach)


def _kernel_axes(inputs: Inputs, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Kernel principal components by Nyström's method: units × components of variance 1, and their sizes."""
    among = np.exp(-squared_distances(inputs.landmarks, inputs.landmarks) / inputs.reach)
    sizes, vectors = np.linalg.eigh(among)
    whitening = vectors / np.sqrt(np.maximum(sizes, 0) + 1e-4)
    axes, variances = principal_axes((units - units.mean(axis=0)) @ whitening, _MOST_CURVES)
    return whitening @ axes.T / np.sqrt(variances), variances
