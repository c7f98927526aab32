"""The penalised likelihood of each node given a set of parents, refitted on demand and remembered."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalvae._daggnn.data import Data
from causalvae._mechanisms.categories import fit_category
from causalvae._mechanisms.mechanism import Fitted
from causalvae._mechanisms.numbers import fit_number
from causalvae._mechanisms.sample import Sample

Parents = frozenset[int]
Graph = tuple[Parents, ...]
_SCREEN_WAVES = 4


def parents_of(dag: np.ndarray) -> Graph:
    return tuple(frozenset(np.flatnonzero(column).tolist()) for column in dag.T)


def dag_of(graph: Graph) -> np.ndarray:
    dag = np.zeros((len(graph), len(graph)), bool)
    for child, parents in enumerate(graph):
        dag[list(parents), child] = True
    return dag


class Family(NamedTuple):
    deviance: float
    complexity: float
    plain: bool


class Scorer:
    """`filled` is the data's values with a draw in every gap."""

    def __init__(self, data: Data, filled: np.ndarray, linear: bool, floor: float = 0.0) -> None:
        self.data, self.sample, self._linear = data, Sample(data.variables, filled), linear
        self._families: dict[tuple[int, Parents], Family] = {}
        self._leads: dict[tuple[int, Parents], np.ndarray] = {}
        self._natural = {
            node: self.sample.take(~data.intervened[data.domain_of_row, node])
            for node in np.flatnonzero(data.intervened.any(axis=0) & ~data.intervened.all(axis=0))
        }
        self.set_floor(floor)

    def set_floor(self, floor: float) -> None:
        # A fit's complexity already charges for the edge's first parameter.
        self._edge_cost = self.data.edge_cost(floor) - np.log(self.data.rows)
        counted = np.array([node.levels > 0 for node in self.data.coding.nodes])
        self._edge_cost[:, counted] -= 0.7 * np.log(self.data.rows)

    def sample_for(self, node: int) -> Sample:
        """The rows in which the node was left to its mechanism."""
        return self._natural.get(node, self.sample)

    def fit(self, node: int, parents: Parents, keep: bool = False) -> list[Fitted]:
        """Each of the node's variables given the parents and the node's earlier variables."""
        inputs = tuple(member for parent in sorted(parents) for member in self.data.coding.members[parent])
        members = self.data.coding.members[node]
        fit = fit_category if self.data.coding.nodes[node].levels else fit_number
        sample = self.sample_for(node)
        return [fit(sample, child, inputs + members[:at], self._linear, keep) for at, child in enumerate(members)]

    def family(self, node: int, parents: Parents) -> Family:
        if (node, parents) not in self._families:
            fits = self.fit(node, parents)
            deviance, complexity = sum(fit.deviance for fit in fits), sum(fit.complexity for fit in fits)
            self._families[node, parents] = Family(deviance, complexity, all(fit.plain for fit in fits))
        return self._families[node, parents]

    def score(self, node: int, parents: Parents) -> float:
        family = self.family(node, parents)
        return family.deviance + family.complexity + sum(self._edge_cost[parent, node] for parent in parents)

    def total(self, graph: Graph) -> float:
        return sum(self.score(node, parents) for node, parents in enumerate(graph))

    def strength(self, parent: int, node: int, parents: Parents) -> float:
        lost = self.family(node, parents - {parent}).deviance - self.family(node, parents).deviance
        return float(-np.expm1(-max(lost, 0) / self.sample_for(node).rows))

    def leads(self, node: int, parents: Parents) -> np.ndarray:
        """For every other node, roughly what adding it as a parent would gain, from the residual alone."""
        if (node, parents) not in self._leads:
            residual = np.vstack([fit.residual for fit in self.fit(node, parents, keep=True)])
            if not self.data.coding.nodes[node].levels and not self._linear:
                residual = np.vstack([np.clip(residual, -4, 4), np.sqrt(np.abs(residual))])
            features, owner = self._screen
            features = features[:, ~self.data.intervened[self.data.domain_of_row, node]] if node in self._natural else features
            given = np.vstack([np.ones(features.shape[1], np.float32), features[np.isin(owner, list(parents))]])
            basis = np.linalg.solve(np.linalg.cholesky(given @ given.T.astype(float) + 1e-2 * np.eye(len(given))), given)
            residual = residual - residual @ basis.T @ basis
            residual /= residual.std(axis=1, keepdims=True) + 1e-9
            products = features @ np.vstack([residual, basis]).T.astype(np.float32)
            left = np.maximum(features.shape[1] - (products[:, len(residual) :] ** 2).sum(axis=1), 1e-3 * features.shape[1])
            gain = np.maximum(products[:, : len(residual)] ** 2 / left[:, None] - 2, 0).sum(axis=1)
            self._leads[node, parents] = np.bincount(owner, gain, self.data.nodes) * self.data.allowed[:, node]
        return self._leads[node, parents]

    def is_promising(self, parent: int, node: int, parents: Parents) -> bool:
        return bool(self.leads(node, parents)[parent] > 3 + 0.3 * self._edge_cost[parent, node])

    @cached_property
    def _screen(self) -> tuple[np.ndarray, np.ndarray]:
        """A few orthogonal features of each node, of unit variance, and the node that each belongs to."""
        blocks = []
        for members in self.data.coding.members:
            curves = [] if self._linear or self.data.variables[members[0]].levels else [members[0]]
            block = np.vstack([*map(self.sample.tame, members), *(self.sample.waves(m)[:_SCREEN_WAVES] for m in curves)])
            block -= block.mean(axis=1, keepdims=True)
            root = np.linalg.cholesky(block @ block.T / self.sample.rows + 1e-6 * np.eye(len(block)))
            blocks.append((np.linalg.inv(root) @ block).astype(np.float32))
        return np.vstack(blocks), np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
