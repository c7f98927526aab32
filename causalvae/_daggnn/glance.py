"""Quick estimates, from a few additive features, of which refits are worth making."""

import numpy as np

from causalvae._mechanisms.sample import DOMAIN, Sample
from causalvae._mechanisms.terms import inverse_root

_PROBES = 5  # of a number


class Glance:
    def __init__(self, sample: Sample, node_of_variable: np.ndarray, linear: bool) -> None:
        self._sample, self._linear, self._node_of_variable = sample, linear, node_of_variable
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

    def around(self, node: int, parents: frozenset[int], residual: np.ndarray) -> tuple[np.ndarray, dict[int, float]]:
        """In twice the log-likelihood: what adding each node would gain, and what deleting each parent would lose."""
        rows, ordered = self._sample.rows, sorted(parents)
        levels = self._sample.variables[int(np.searchsorted(self._node_of_variable, node))].levels
        if levels:
            residual = residual[1:]
        elif not self._linear:
            residual = np.vstack([np.clip(residual, -4, 4), np.sqrt(np.abs(residual))])
        residual = residual - residual.mean(axis=1, keepdims=True)
        residual /= np.sqrt(np.einsum("or,or->o", residual, residual))[:, None] + 1e-9
        agreement, left, holds = self._features @ residual.T.astype(np.float32), self._sizes, {}
        if parents:
            given = np.concatenate([self._own[parent] for parent in ordered])
            products = np.concatenate([self._products_of(parent) for parent in ordered])
            root = inverse_root(products[:, given] + 1e-4 * np.eye(len(given)))
            projection = root.astype(np.float32) @ products
            agreement = agreement - projection.T @ (root @ agreement[given])
            left = self._sizes - np.einsum("gf,gf->f", projection, projection)
            target = self._own[node][: max(levels - 1, 1)]
            weights, at = root.T @ projection[:, target] / np.sqrt(np.maximum(left[target], 1e-4)), 0
            for parent in ordered:
                span = slice(at, at := at + len(self._own[parent]))
                lost = inverse_root(root[:, span].T @ root[:, span]) @ weights[span]
                holds[parent] = rows * float(np.log1p((lost**2).sum()))
        explained = np.maximum(agreement**2 / np.maximum(left, 1e-3)[:, None] - 2 / rows, 0).sum(axis=1)
        leads = -rows * np.log1p(-np.minimum(np.bincount(self._owner, explained), 0.99))
        return leads.astype(np.float32), holds

    def _products_of(self, node: int) -> np.ndarray:
        if node not in self._products:
            self._products[node] = self._features[self._own[node]] @ self._features.T
        return self._products[node]
