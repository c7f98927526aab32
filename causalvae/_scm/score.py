"""The local score: each node's penalised likelihood given a set of parents, and the screening of which sets to fit."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from causalvae._graph.dags import Graph, Parents
from causalvae._scm.data import Data
from causalvae._scm.mechanisms.families import fit_category, fit_number
from causalvae._scm.mechanisms.mechanism import Fitted, NumberMechanism
from causalvae._scm.mechanisms.sample import DOMAIN, Sample
from causalvae._stats.gram import inverse_root

_PROBES = 5  # of a number
Scales = tuple[tuple[bool, ...], ...]  # for each node, whether it is fitted on normal scores, on own scales, or both
_KEPT_RESIDUALS = 10_000_000  # numbers
_FEWEST_TO_NARROW = 6
_WORK_PER_PAIR, _USUAL_WORK, _WORK_PER_NODE = 22_000, 8e6, 200_000  # about microseconds
_SMALL_GRAPH = 10  # nodes
_CLEAR_PREFERENCE = 0.02  # in score per row


class Score(Protocol):
    """Twice the negative log-likelihood of a graph, up to a constant, plus what its edges and terms cost."""

    def total(self, graph: Graph) -> float: ...


def gain(score: Score, before: Graph, after: Graph) -> float:
    return score.total(before) - score.total(after)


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


class Family(NamedTuple):
    deviance: float
    complexity: float
    linear_gaussian: bool
    warped: bool
    interacts: bool
    by_domain: bool  # whether a slope differs between domains


class Gains(NamedTuple):
    add: np.ndarray  # for every node, roughly what adding it as a parent would gain
    delete: dict[int, float]  # for each parent, roughly what deleting it would lose


class Scorer:
    """`filled` is the data's values with a draw in every gap."""

    def __init__(
        self, data: Data, filled: np.ndarray, linear: bool, floor: float = 0.0, scales: Scales | None = None
    ) -> None:
        self.data, self.sample, self.linear, self.floor = data, Sample(data.variables, filled), linear, floor
        self.edge_cost = data.edge_prior(floor)
        self._families: dict[tuple[int, Parents], Family] = {}
        self._natural = {
            node: self.sample.take(~data.intervened[data.domain_of_row, node])
            for node in np.flatnonzero(data.ever_intervened & ~data.intervened.all(axis=0)).tolist()
        }
        self._gains: dict[tuple[int, Parents], Gains] = {}
        self._residuals: dict[tuple[int, Parents], np.ndarray] = {}  # of recent fits
        self._screenings: dict[int, Screening] = {}
        self.scales = scales or ((False,) if linear else (False, True),) * data.nodes
        self.work = 0.0  # a count of the arithmetic done, which unlike the clock is the same in every run

    def on(self, data: Data, filled: np.ndarray) -> "Scorer":
        """The same choices, for other values."""
        return Scorer(data, filled, self.linear, self.floor, self.scales)

    @cached_property
    def allowed_parents(self) -> list[list[int]]:
        return [np.flatnonzero(column).tolist() for column in self.data.allowed.T]

    @cached_property
    def on_own_scales(self) -> "Scorer":
        if not any(variable.warp for variable in self.data.variables) or self.linear:
            return self
        return Scorer(self.data, self.sample.values, self.linear, self.floor, ((False,),) * self.data.nodes)

    @property
    def budget(self) -> float:
        """The work that refining one graph may take. Where the model fits, it needs less; elsewhere gains never end."""
        nodes = max(self.data.nodes - len(self.data.given), _SMALL_GRAPH)
        return max(min(_WORK_PER_PAIR * nodes**2, _USUAL_WORK), _WORK_PER_NODE * nodes)

    @property
    def work_for_reversals(self) -> float:
        return self.budget / 4

    def head(self, rows: int) -> "Scorer":
        if rows >= self.data.rows:
            return self
        return self.on(self.data.take(slice(rows)), np.ascontiguousarray(self.sample.values[:, :rows]))

    def narrowed(self, graph: Graph) -> "Scorer":
        """Where a table clearly suits one scale, a score that does not fit every parent set on the other too."""
        preference = np.zeros(len(graph))
        for node, parents in enumerate(graph):
            child, inputs = self.data.coding.members[node][0], self._inputs(parents)
            if parents and not self.data.variables[child].levels and len(self._scales_for(node, child, inputs)) > 1:
                own, warped = (fit_number(self.sample_for(node), child, inputs, w, False, False) for w in (False, True))
                preference[node] = (own.score - warped.score) / self.sample.rows
        usual = bool(np.sign(preference).sum() > 0)
        against = preference * (-1 if usual else 1) > _CLEAR_PREFERENCE
        if np.count_nonzero(preference) < max(_FEWEST_TO_NARROW, 4 * against.sum()):
            return self
        wild = [not usual and self.data.variables[members[0]].wild for members in self.data.coding.members]
        scales = tuple(both if keep else (usual,) for both, keep in zip(self.scales, against | wild, strict=True))
        return Scorer(self.data, self.sample.values, self.linear, self.floor, scales)

    def nonlinear_nodes(self, graph: Graph) -> list[int]:
        """The nodes whose mechanism is more than the order search could express exactly."""
        special = self.data.ever_intervened | self.data.is_category
        return [
            node
            for node, parents in enumerate(graph)
            if node not in self.data.given and (special[node] or not self.family(node, parents).linear_gaussian)
        ]

    def is_flexible(self, graph: Graph) -> bool:
        """Whether such nodes are more than the one in ten that chance gives."""
        return len(self.nonlinear_nodes(graph)) > (self.data.nodes - len(self.data.given)) // 10

    def sample_for(self, node: int) -> Sample:
        """The rows in which the node was left to its mechanism."""
        return self._natural.get(node, self.sample)

    def fit(self, node: int, parents: Parents, keep: bool = False) -> list[Fitted]:
        """Each of the node's variables given the parents and the node's earlier variables."""
        members, sample, fits = self.data.coding.members[node], self.sample_for(node), []
        for at, child in enumerate(members):
            inputs = self._inputs(parents) + members[:at]
            if self.data.variables[child].levels:
                fits.append(fit_category(sample, child, inputs, self.linear))
            else:
                scales = self._scales_for(node, child, inputs)
                options = [fit_number(sample, child, inputs, warped, self.linear, keep) for warped in scales]
                fits.append(replace(min(options, key=lambda fit: fit.score), work=sum(fit.work for fit in options)))
        return fits

    def family(self, node: int, parents: Parents) -> Family:
        if (node, parents) not in self._families:
            fits = self.fit(node, parents)
            deviance, complexity = sum(fit.deviance for fit in fits), sum(fit.complexity for fit in fits)
            means = [fit.mechanism.mean.terms for fit in fits if isinstance(fit.mechanism, NumberMechanism)]
            self._families[node, parents] = Family(
                deviance,
                complexity,
                linear_gaussian=all(fit.linear_gaussian for fit in fits),
                warped=any(terms[0].warped for terms in means),
                interacts=any(term.kind == "joint" for terms in means for term in terms),
                by_domain=any(term.kind == "by-domain" for terms in means for term in terms),
            )
            self.work += sum(fit.work for fit in fits)
            self._residuals[node, parents] = np.vstack([fit.residual for fit in fits], dtype=np.float32)
            if len(self._residuals) * self.sample.rows > _KEPT_RESIDUALS:
                del self._residuals[next(iter(self._residuals))]
        return self._families[node, parents]

    def score(self, node: int, parents: Parents) -> float:
        family = self.family(node, parents)
        return family.deviance + family.complexity + sum(self.edge_cost[parent, node] for parent in parents)

    def total(self, graph: Graph) -> float:
        return sum(self.score(node, parents) for node, parents in enumerate(graph))

    def residual(self, node: int, parents: Parents) -> np.ndarray:
        """Outputs × rows."""
        self.family(node, parents)
        if (residual := self._residuals.get((node, parents))) is None:
            return np.vstack([fit.residual for fit in self.fit(node, parents)])
        return residual

    def gains(self, node: int, parents: Parents) -> Gains:
        if (node, parents) not in self._gains:
            screening, residual = self.screening(node), self.residual(node, parents)
            add = screening.add_gains(node, parents, residual) * self.data.allowed[:, node]
            self._gains[node, parents] = Gains(add, screening.delete_gains(node, parents))
        return self._gains[node, parents]

    def screening(self, node: int) -> Screening:
        rows = node if node in self._natural else -1
        if rows not in self._screenings:
            self._screenings[rows] = Screening(self.sample_for(node), self.data.node_of_variable, self.linear)
        return self._screenings[rows]

    def promising(self, node: int, parents: Parents, among: Iterable[int]) -> list[int]:
        """Those that may be worth adding, best first."""
        surplus = self.gains(node, parents).add - 3 - 0.3 * self.edge_cost[:, node]
        return sorted((other for other in sorted(among) if surplus[other] > 0), key=lambda other: -surplus[other])

    def _inputs(self, parents: Parents) -> tuple[int, ...]:
        return tuple(member for parent in sorted(parents) for member in self.data.coding.members[parent])

    def _scales_for(self, node: int, child: int, inputs: tuple[int, ...]) -> tuple[bool, ...]:
        if self.linear or not any(self.data.variables[variable].warp for variable in (child, *inputs)):
            return (False,)
        return self.scales[node] if inputs else (False, True)
