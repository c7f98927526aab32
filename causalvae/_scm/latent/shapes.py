"""What the shapes of the noises say against a linear graph with hidden causes.

Noises with no hidden cause in common must be independent, and not merely uncorrelated. Unless all are normal, that
tells an edge from a hidden cause that gives the same covariances (Hoyer, Shimizu, Kerminen and Palviainen 2008).
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import chdtri

from causalvae._scm.latent.districts import District
from causalvae._scm.mechanisms.sample import cosines, squash
from causalvae._stats.gram import inverse_root

_COSINES = 2  # of each noise, beside its line: about a square and a cube. More did no better in simulations.
_CHANCE = float(chdtri((_COSINES + 1) ** 2 - 1, 0.005))
_KEPT_NUMBERS = 20_000_000
_DIGITS = 2  # of a standardised weight, which the rows fix no better


Blend = tuple[tuple[int, float], ...]  # features with their weights


class _Noises(NamedTuple):
    """Of one district."""

    features: list[int]
    blends: list[Blend]
    within: np.ndarray  # the dependence among them


class Shapes:
    """`lines` is features × rows, and `first` is each node's first feature. Only nodes `among` count."""

    def __init__(self, lines: np.ndarray, first: list[int], among: np.ndarray) -> None:
        self._first, self._counted = first, np.outer(among, among)
        self._lines, self.work = lines.astype(np.float32), 0.0
        self._basis = lru_cache(_KEPT_NUMBERS // (lines.shape[1] * (_COSINES + 1)))(self._basis_of)
        self._noises = WeakKeyDictionary[District, _Noises]()

    def dependence(self, districts: Iterable[District]) -> np.ndarray:
        """For each pair of nodes, how far the χ² of what should be independent passes what chance gives."""
        own = [self._noises.get(one) or self._noises.setdefault(one, self._noises_of(one)) for one in districts]
        blend_of = {feature: blend for one in own for feature, blend in zip(one.features, one.blends, strict=True)}
        place = {feature: at for at, feature in enumerate(blend_of)}
        blends = list(blend_of.values())
        found = self._excess(blends, blends)
        for one in own:
            places = [place[feature] for feature in one.features]
            found[np.ix_(places, places)] = one.within
        first = [place[feature] for feature in self._first]
        return found[np.ix_(first, first)] * self._counted

    def _noises_of(self, district: District) -> _Noises:
        """A noise is also independent of any blend of others in which its hidden causes cancel (Xie et al. 2020)."""
        maps, loadings = district.noises()

        def blends(rows: np.ndarray) -> list[Blend]:
            rounded = (rows / np.abs(rows).max(axis=1, keepdims=True)).round(_DIGITS).tolist()
            return [tuple(pair for pair in zip(district.used, row, strict=True) if pair[1]) for row in rounded]

        own, within = blends(maps), np.zeros((len(maps),) * 2)
        for at in range(len(maps) if len(maps) > 2 else 0):
            shared = loadings[:, loadings[at] != 0] * (np.arange(len(maps)) != at)[:, None]
            cancelled, free = maps.copy(), np.arange(len(maps)) != at
            for cause in range(shared.shape[1]):  # Gaussian elimination
                pivot = np.abs(shared[:, cause] * free).argmax()
                if free[pivot] and abs(shared[pivot, cause]) > 1e-6:
                    factors, free[pivot] = shared[:, cause, None] / shared[pivot, cause], False
                    cancelled, shared = cancelled - factors * cancelled[pivot], shared - factors * shared[pivot]
            if free.any():
                within[at, free] = self._excess([own[at]], blends(cancelled[free]))[0]
        return _Noises(district.used[: len(maps)], own, (within + within.T) / 2)

    def _excess(self, some: list[Blend], others: list[Blend]) -> np.ndarray:
        down = np.concatenate([self._basis(blend) for blend in some])
        across = down if others is some else np.concatenate([self._basis(blend) for blend in others])
        squares = ((down @ across.T) ** 2).reshape(len(some), _COSINES + 1, len(others), _COSINES + 1)
        squares[:, 0, :, 0] = 0  # the likelihood has counted correlations
        self.work += 60 + down.size * len(across) / 6e4
        return np.maximum(down.shape[1] * squares.sum(axis=(1, 3), dtype=float) - _CHANCE, 0)

    def _basis_of(self, blend: Blend) -> np.ndarray:
        """Orthonormal, with the line first."""
        features, weights = zip(*blend, strict=True)
        noise = np.array(weights, np.float32) @ self._lines[list(features)]
        noise /= noise.std() + 1e-9
        block = np.vstack([noise, cosines(squash(2 * noise), _COSINES)])
        block -= block.mean(axis=1, keepdims=True)
        self.work += 60 + len(noise) / 30
        return inverse_root(block @ block.T + 1e-5 * len(noise) * np.eye(len(block))).astype(np.float32) @ block
