"""The exact likelihood of a graph with hidden causes and noisy readings, where those act linearly and noise is normal.

It is a product over *districts*: the nodes that hidden causes or noisy parents tie together (Tian and Pearl 2002).
Within one, every other parent is a plain regressor, so curves, categories and earlier steps need no special case. Each
district is fitted once, by Fisher scoring, and its information matrix prices every small change to it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgesv, dposv

from causalvae._graph.dags import Parents

LEAST_VARIANCE = 1e-5
_MOST_NEWTON_PARAMETERS = 350  # beyond this a step of EM is far cheaper, and a cause so wide needs few of them
_MOST_STEPS = 25
_CONVERGED = 0.25  # in twice the log-likelihood

Values = dict[tuple[int, int], float]  # by (feature, its input); the inputs NOISE and READING hold variances
NOISE, READING = -1, -2


class Family(NamedTuple):
    node: int
    parents: Parents
    noisy: bool


@dataclass(frozen=True, eq=False)
class Features:
    """Nodes from `nodes` on are hidden, and each is one further feature that no row shows."""

    gram: np.ndarray  # of features that are orthonormal within each node
    first: list[int]
    own: list[int]  # how many of a node's features are the node itself
    size: np.ndarray  # [parent, child]: how many an edge uses
    rows: float

    @cached_property
    def nodes(self) -> int:
        return len(self.own)

    def of(self, node: int, child: int | None = None) -> range:
        """A node's own features, or those that `child` would use."""
        if node >= self.nodes:
            return range(len(self.gram) + node - self.nodes, len(self.gram) + node - self.nodes + 1)
        count = self.own[node] if child is None or child >= self.nodes else self.size[node, child]
        return range(self.first[node], self.first[node] + count)

    def regression(self, family: Family, gram: np.ndarray | None = None) -> Values:
        """Least squares on the parents that `gram` holds."""
        gram, values = self.gram if gram is None else gram, Values()
        inputs = [at for parent in sorted(family.parents) for at in self.of(parent, family.node) if at < len(gram)]
        for feature in self.of(family.node):
            across = gram[feature, inputs]
            weights = solve(gram[inputs][:, inputs], across) if inputs else across
            values |= {(feature, at): weight for at, weight in zip(inputs, weights.tolist(), strict=True)}
            values[feature, NOISE] = max(gram[feature, feature] - float(weights @ across), LEAST_VARIANCE)
            inputs.append(feature)
        return values


def solve(matrix: np.ndarray, right: np.ndarray, ridge: float = 1e-7) -> np.ndarray:
    """For a matrix that should be positive definite. The ridge grows until it is."""
    scale = np.abs(matrix.diagonal()) + 1e-9
    while True:
        damped = matrix.copy()
        damped.flat[:: len(matrix) + 1] += ridge * scale
        _, solution, failed = dposv(damped, right, overwrite_a=True)
        if not failed or ridge > 1e6:
            return solution
        ridge = max(30 * ridge, 1e-3)


class _Point(NamedTuple):
    """The district at one value of its parameters. Linear maps are from the features that it uses."""

    deviance: float  # per row
    theta: np.ndarray
    mixing: np.ndarray  # channels × channels: how each noise reaches each channel
    mean: np.ndarray  # of each channel, given the regressors alone
    variances: np.ndarray  # of each channel's noise, then of each noisy reading
    precision: np.ndarray  # of those noises, as the seen cells show them
    pull: np.ndarray  # each noise's posterior mean, over its variance


class District:
    """Its *channels* are its nodes' own features. A noisy node's channel is the true value, not the reading."""

    def __init__(
        self, features: Features, families: tuple[Family, ...], start: Mapping[tuple[int, int], float]
    ) -> None:
        self._features, self.families, self.work = features, families, 0.0
        self.channels = [at for family in families for at in features.of(family.node)]
        self.owners = [family.node for family in families for _ in features.of(family.node)]
        self._noisy = [at for at, family in enumerate(families) if family.noisy]
        shown = len(features.gram)
        latent = {features.of(f.node)[0] for f in families if f.noisy or f.node >= features.nodes}
        keys, self._edges = [], list[tuple[int, int]]()
        for node, parents, _ in families:
            inputs = [(at, parent) for parent in sorted(parents) for at in features.of(parent, node)]
            for feature in features.of(node):
                keys += [(feature, at) for at, _ in inputs]
                self._edges += [(parent, node) for _, parent in inputs]
                inputs.append((feature, node))
        seen = [at for at in self.channels if at < shown]
        self.used = seen + sorted({at for _, at in keys if at < shown}.difference(seen))
        self._seen, self._weights = len(seen), len(keys)
        row = {feature: at for at, feature in enumerate(self.channels)}
        column = {feature: at for at, feature in enumerate(self.used)}
        column |= {feature: len(self.used) + row[feature] for feature in latent}
        read = [features.first[families[at].node] for at in self._noisy]
        self._read = [row[feature] for feature in read]
        self._keys = keys + [(at, NOISE) for at in seen] + [(at, READING) for at in read]
        noises = [*range(len(seen)), *range(len(row), len(row) + len(read))]
        self._row = np.array([row[feature] for feature, _ in keys] + noises)
        self._column = np.array([column[at] for _, at in keys] + [len(self.used) + len(row) + at for at in noises])
        self._gram = features.gram[self.used][:, self.used]
        self._least = np.array([-np.inf] * len(keys) + [LEAST_VARIANCE] * len(seen) + [0.0] * len(read))
        self._latent = sorted(row[feature] for feature in latent)
        self._pinned, self._identity = np.zeros(len(self._keys), bool), np.eye(len(row))
        self._point = self._fit(self._start(start))
        self.deviance = features.rows * self._point.deviance

    @cached_property
    def values(self) -> Values:
        return dict(zip(self._keys, self._point.theta.tolist(), strict=True))

    def posterior(self) -> tuple[list[int], np.ndarray, np.ndarray]:
        """The features that no row shows exactly, the map from `used` to their means, and their covariance."""
        means, covariance = self._posterior(self._point)
        return (
            [self.channels[at] for at in self._latent],
            means[self._latent],
            covariance[self._latent][:, self._latent],
        )

    @cached_property
    def directions(self) -> np.ndarray:
        """Channels × all features, of unit variance: a seen channel's residual, and a hidden one's posterior mean."""
        maps = np.vstack([self._point.pull[: self._seen], self._posterior(self._point)[0][self._seen :]])
        whole = np.zeros((len(maps), len(self._features.gram)))
        whole[:, self.used] = maps / np.sqrt((maps @ self._gram * maps).sum(axis=1) + 1e-12)[:, None]
        return whole

    def noises(self) -> tuple[np.ndarray, np.ndarray]:
        """The map from `used` to what the regressors leave of each seen channel, and each shared noise's weight."""
        seen, point = self._seen, self._point
        return np.eye(seen, len(self.used)) - point.mean[:seen], point.mixing[:seen, self._latent]

    def needless(self, price: Mapping[tuple[int, int], float]) -> list[tuple[float, list[tuple[int, int]]]]:
        """Edges whose deletion may pay, by Wald's test: all that can go one after another, and then each alone.

        An edge from a node to itself stands for the noise in its reading.
        """
        owner = self._edges + [(-1, -1)] * self._seen + [(self.families[at].node,) * 2 for at in self._noisy]
        edges = [edge for edge in dict.fromkeys(owner) if edge in price]
        if not edges or self._is_large:
            return []
        number = {edge: at for at, edge in enumerate(edges)}
        group = np.array([number.get(edge, len(edges)) for edge in owner])
        group[self._pinned] = len(edges)
        prices = np.where(np.bincount(group, minlength=len(edges))[: len(edges)], [price[e] for e in edges], -np.inf)
        theta, covariance, steps, alone = self._point.theta, self._covariance / self._features.rows, [], None
        while True:
            gains = (
                prices
                - np.bincount(group, theta**2 / np.maximum(covariance.diagonal(), 1e-14), len(edges))[: len(edges)]
            )
            alone = gains if alone is None else alone
            if not gains[best := int(gains.argmax())] > 0:
                break
            steps.append((gains[best], edges[best]))
            prices[best] = -np.inf
            for at in np.flatnonzero(group == best):
                along = covariance[at] / max(covariance[at, at], 1e-14)
                theta, covariance = theta - along * theta[at], covariance - np.outer(along, covariance[at])
        together = [(sum(gain for gain, _ in steps), [edge for _, edge in steps])] if len(steps) > 1 else []
        return together + [(alone[at], [edges[at]]) for at in np.flatnonzero(alone > 0)]

    @cached_property
    def add_gains(self) -> np.ndarray:
        """Channels × (all features, then the channels): what one more weight would gain, by the score test."""
        if self._is_large:
            return np.zeros((len(self.channels), len(self._features.gram) + len(self.channels)))
        count, row, column = len(self.channels), self._row, self._column
        inputs, moments, score, cross, shift = self._moments
        across, latent = self._features.gram[self.used], slice(len(self.used), len(self.used) + count)
        given, precision = self._point.pull @ across, self._point.precision
        between = np.vstack([(inputs @ across).T, moments[latent]])[:, column]
        own_shift = np.hstack([0 * given, shift[:, latent]])[row].T
        own_cross = np.hstack([given, cross[:, latent]])[row].T
        shared = precision[:count, None, row] * between + shift[:count, None, column] * (own_cross - own_shift)
        shared += cross[:count, None, column] * own_shift
        alone = np.outer(precision.diagonal()[:count], np.append(np.ones(across.shape[1]), moments.diagonal()[latent]))
        alone[:, -count:] += cross[:count, latent] ** 2
        flat = shared.reshape(-1, len(row))
        left = alone - ((flat @ self._covariance) * flat).sum(axis=1).reshape(alone.shape)
        self.work += 100 + flat.size * (len(row) + 100) / 2e4
        gains = self._features.rows * np.hstack([given, score[:, latent]])[:count] ** 2
        return np.where(left > 1e-3 * alone, gains / np.maximum(left, 1e-12), 0)

    @property
    def _is_large(self) -> bool:
        return len(self._keys) > _MOST_NEWTON_PARAMETERS

    @cached_property
    def _moments(self) -> "_Moments":
        return self._moments_at(self._point)

    @cached_property
    def _covariance(self) -> np.ndarray:
        """Of the estimates, for one row."""
        free = np.flatnonzero(~self._pinned)
        covariance = np.zeros((len(self._keys),) * 2)
        information = self._information(self._point, self._moments)[free][:, free]
        covariance[free[:, None], free] = solve(information, np.eye(len(free)))
        return covariance

    def _start(self, start: Mapping[tuple[int, int], float]) -> np.ndarray:
        shown, children = len(self._features.gram), dict[int, list[int]]()
        for at, (_, source) in enumerate(self._keys[: self._weights]):
            children.setdefault(source, []).append(at)
        caused = {feature for feature, _ in self._keys}
        for source, own in children.items():  # two children show only the product of their weights
            self._pinned[own[0]] = source >= shown and len(own) == 2 and source not in caused
        return np.maximum([start.get(key, 0.0) for key in self._keys], self._least)

    def _at(self, theta: np.ndarray) -> _Point:
        used, count, seen, weights = len(self.used), len(self.channels), self._seen, self._weights
        matrix = np.zeros((count, used + count))
        matrix[self._row[:weights], self._column[:weights]] = theta[:weights]
        mixing = dgesv(self._identity - matrix[:, used:], self._identity)[2]
        mean, variances = mixing @ matrix[:, :used], np.ones(count + len(self._read))
        variances[self._row[weights:]] = theta[weights:]
        reach = np.hstack([mixing[:seen], self._identity[:seen, self._read]]) if self._read else mixing[:seen]
        left = -mean[:seen]
        left[:, :seen] += self._identity[:seen, :seen]
        root, whitened, failed = dposv((reach * variances) @ reach.T, np.hstack([left, reach]))
        deviance = np.inf if failed else 2 * np.log(root.diagonal()).sum()
        deviance += np.vdot(whitened[:, :used], left @ self._gram)
        both = reach.T @ whitened
        self.work += 35 + count**2 * (used + count) / 3e3
        return _Point(deviance, theta, mixing, mean, variances, both[:, used:], both[:, :used])

    def _posterior(self, point: _Point) -> tuple[np.ndarray, np.ndarray]:
        count = len(self.channels)
        spread = point.mixing * point.variances[:count]
        covariance = spread @ (point.mixing.T - point.precision[:count, :count] @ spread.T)
        return point.mean + spread @ point.pull[:count], covariance

    def _moments_at(self, point: _Point) -> "_Moments":
        used, count = len(self.used), len(self.channels)
        spread = point.mixing * point.variances[:count]
        inputs = np.vstack([np.eye(used), point.mean + spread @ point.pull[:count], point.pull / 2])
        products = inputs @ self._gram
        observed = point.pull @ products.T
        cross = np.hstack([observed[:, :used], point.precision[:, :count] @ spread.T, point.precision / 2])
        shift = cross.copy()
        shift[:, :used] = 0
        score = observed - shift
        shift[:count, used : used + count] -= point.mixing.T
        return _Moments(inputs, products @ inputs.T, score, cross, shift)

    def _information(self, point: _Point, moments: "_Moments") -> np.ndarray:
        """Louis's (1982) formula, with expectations in place of the terms that could make it indefinite."""
        row, column = self._row, self._column
        cross, shift = moments.cross[row][:, column], moments.shift[row][:, column]
        mixed = (cross - shift / 2) * shift.T
        self.work += 60 + len(row) ** 2 * (len(row) + 200) / 2e4
        return point.precision[row][:, row] * moments.products[column][:, column] + mixed + mixed.T

    def _fit(self, theta: np.ndarray) -> _Point:
        point, ridge, rows = self._at(theta), 1e-6, self._features.rows
        for _ in range(_MOST_STEPS if self._latent else 0):
            if self._is_large:
                trial = self._at(self._em_step(point))
            else:
                moments = self._moments_at(point)
                score, information = moments.score[self._row, self._column], self._information(point, moments)
                at_bound = (point.theta <= self._least) & (score < 0)
                if at_bound.any():
                    score[at_bound] = information[at_bound] = information[:, at_bound] = 0
                    information[at_bound, at_bound] = 1
                while True:
                    step = solve(information, score, ridge)
                    if rows * (step @ score) < _CONVERGED:
                        return point
                    trial = self._at(np.maximum(point.theta + step, self._floor(point.theta)))
                    if trial.deviance < point.deviance or ridge > 1e3:
                        break
                    ridge = max(10 * ridge, 0.01)
                ridge /= 10
            gain, point = point.deviance - trial.deviance, min(point, trial, key=lambda one: one.deviance)
            if not rows * gain > _CONVERGED:
                break
        return point

    def _floor(self, theta: np.ndarray) -> np.ndarray:
        """A noise shrinks by steps, since the likelihood is far from quadratic in it."""
        floor, noises = self._least.copy(), slice(self._weights, self._weights + self._seen)
        floor[noises] = np.maximum(theta[noises] / 6, LEAST_VARIANCE)
        return floor

    def _em_step(self, point: _Point) -> np.ndarray:
        used, count, (means, covariance) = len(self.used), len(self.channels), self._posterior(point)
        inputs, theta = np.vstack([np.eye(used), means]), point.theta.copy()
        whole = inputs @ self._gram @ inputs.T
        whole[used:, used:] += covariance
        starts = np.searchsorted(self._row[: self._weights], np.arange(count + 1))
        for channel in range(count):
            own = slice(*starts[channel : channel + 2])
            given = self._column[own]
            across = whole[used + channel, given]
            theta[own] = solve(whole[given[:, None], given], across) if len(given) else 0
            if channel < self._seen:
                theta[self._weights + channel] = whole[used + channel, used + channel] - theta[own] @ across
        reading = slice(count, None)
        pulls = (point.pull[reading] @ self._gram * point.pull[reading]).sum(axis=1) - point.precision.diagonal()[
            reading
        ]
        theta[self._weights + self._seen :] += point.variances[reading] ** 2 * pulls
        self.work += 30 * count
        return np.maximum(theta, self._least)


class _Moments(NamedTuple):
    """Over *inputs*: the features that are used, each channel's posterior mean, and half of each noise's pull.

    A variance behaves as the weight of the last kind. The matrices after `products` are noises × inputs.
    """

    inputs: np.ndarray
    products: np.ndarray
    score: np.ndarray
    cross: np.ndarray
    shift: np.ndarray  # minus the posterior covariance


def fresh_loadings(features: Features, values: Values, hidden: int, children: list[int]) -> Values:
    """A start for a new hidden cause: the leading direction of its children's residuals under `values`."""
    channels = [at for child in children for at in features.of(child) if at < len(features.gram)]
    row, left = {feature: at for at, feature in enumerate(channels)}, np.zeros((len(channels), len(features.gram)))
    left[range(len(channels)), channels] = 1
    for (feature, source), weight in values.items():
        if feature in row and 0 <= source < len(features.gram):
            left[row[feature], source] -= weight
    used = np.flatnonzero(left.any(axis=0))
    covariance = left[:, used] @ features.gram[used][:, used] @ left[:, used].T
    scale = np.sqrt(covariance.diagonal() + 1e-12)
    sizes, axes = np.linalg.eigh(covariance / scale / scale[:, None])
    shares = np.clip(axes[:, -1] * np.sqrt(max(sizes[-1] - sizes[:-1].mean(), 0.05)), -0.95, 0.95)
    source, start = features.of(hidden)[0], {}
    for feature, share, size in zip(channels, shares.tolist(), scale.tolist(), strict=True):
        start[feature, source], start[feature, NOISE] = share * size, values[feature, NOISE] * (1 - share**2)
    return start
