"""Rough gains of adding or deleting a parent, from a few features of every node. They say which sets to fit."""

import numpy as np

from causalvae._scm.mechanisms.sample import DOMAIN, Sample
from causalvae._stats.gram import inverse_root

_PROBES = 5  # of a number


class Screening:
    def __init__(self, sample: Sample, node_of_variable: np.ndarray, linear: bool) -> None:
        self._sample, self._linear = sample, linear
        self._levels = {
            node: variable.levels for node, variable in zip(node_of_variable.tolist(), sample.variables, strict=False)
        }
        self._products: dict[int, np.ndarray] = {}
        blocks = [
            sample.probes(variable)[: None if sample.variables[variable].levels else 1 if linear else _PROBES]
            for variable in range(len(node_of_variable))
        ]
        features, domain = np.vstack(blocks), sample.probes(DOMAIN)
        self._features = features - features @ domain.T @ domain if len(domain) else features
        self._sizes = np.einsum("fr,fr->f", self._features, self._features)
        self._owner = np.repeat(node_of_variable, [len(block) for block in blocks])
        self._own = [np.flatnonzero(self._owner == node) for node in range(node_of_variable[-1] + 1)]

    def add_gains(self, node: int, parents: frozenset[int], residual: np.ndarray) -> np.ndarray:
        """What adding each node as a parent would gain, in twice the log-likelihood."""
        rows = self._sample.rows
        if self._levels[node]:
            residual = residual[1:]
        elif not self._linear:
            residual = np.vstack([np.clip(residual, -4, 4), np.sqrt(np.abs(residual))])
        residual = residual - residual.mean(axis=1, keepdims=True)
        residual /= np.sqrt(np.einsum("or,or->o", residual, residual))[:, None] + 1e-9
        agreement, left = self._features @ residual.T.astype(np.float32), self._sizes
        if parents:
            given, root, projection, left = self._given(parents)
            agreement = agreement - projection.T @ (root @ agreement[given])
        explained = np.maximum(agreement**2 / np.maximum(left, 1e-3)[:, None] - 2 / rows, 0).sum(axis=1)
        # Between categories of many levels, what chance leaves above that allowance adds up too.
        by_chance = 0.5 * np.maximum(len(residual) * np.bincount(self._owner) - 2 * _PROBES, 0) / rows
        return (-rows * np.log1p(-np.clip(np.bincount(self._owner, explained) - by_chance, 0, 0.99))).astype(np.float32)

    def delete_gains(self, node: int, parents: frozenset[int]) -> dict[int, float]:
        """What deleting each parent would lose, in the same units."""
        if not parents:
            return {}
        _, root, projection, left = self._given(parents)
        target = self._own[node][: max(self._levels[node] - 1, 1)]
        weights, at, gains = root.T @ projection[:, target] / np.sqrt(np.maximum(left[target], 1e-4)), 0, {}
        for parent in sorted(parents):
            span = slice(at, at := at + len(self._own[parent]))
            lost = inverse_root(root[:, span].T @ root[:, span]) @ weights[span]
            gains[parent] = self._sample.rows * float(np.log1p((lost**2).sum()))
        return gains

    def explained(self, node: int, by: frozenset[int]) -> float:
        """The share of a node's variance that others explain."""
        own = self._own[node][: max(self._levels[node] - 1, 1)]
        return float(np.clip(1 - self._given(by)[3][own].mean(), 0, 1)) if by else 0.0

    def _given(self, parents: frozenset[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The parents' features, their whitening, every feature's projection on them, and what that leaves."""
        given = np.concatenate([self._own[parent] for parent in sorted(parents)])
        products = np.concatenate([self._products_of(parent) for parent in sorted(parents)])
        root = inverse_root(products[:, given] + 1e-4 * np.eye(len(given)))
        projection = root.astype(np.float32) @ products
        return given, root, projection, self._sizes - np.einsum("gf,gf->f", projection, projection)

    def _products_of(self, node: int) -> np.ndarray:
        if node not in self._products:
            self._products[node] = self._features[self._own[node]] @ self._features.T
        return self._products[node]
