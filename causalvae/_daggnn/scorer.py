"""The penalised likelihood of each node given a set of parents, refitted on demand and remembered."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalvae._daggnn.data import Data
from causalvae._daggnn.glance import Glance
from causalvae._mechanisms.categories import fit_category
from causalvae._mechanisms.mechanism import Fitted, NumberMechanism
from causalvae._mechanisms.numbers import fit_number
from causalvae._mechanisms.sample import Sample

Parents = frozenset[int]
Graph = tuple[Parents, ...]
Scales = tuple[tuple[bool, ...], ...]  # for each node, whether it is fitted on normal scores, on own scales, or both
_KEPT_RESIDUALS = 10_000_000  # numbers
_FEWEST_TO_NARROW = 6
_WORK_PER_NODE = 60
_CLEAR_PREFERENCE = 0.02  # in score per row


def parents_of(dag: np.ndarray) -> Graph:
    parents: list[list[int]] = [[] for _ in dag]
    for parent, child in np.argwhere(dag).tolist():
        parents[child].append(parent)
    return tuple(map(frozenset, parents))


def dag_of(graph: Graph) -> np.ndarray:
    dag = np.zeros((len(graph), len(graph)), bool)
    for child, parents in enumerate(graph):
        dag[list(parents), child] = True
    return dag


class Family(NamedTuple):
    deviance: float
    complexity: float
    plain: bool
    warped: bool


class Hints(NamedTuple):
    leads: np.ndarray  # for every node, roughly what adding it as a parent would gain
    holds: dict[int, float]  # for each parent, roughly what deleting it would lose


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
        self._hints: dict[tuple[int, Parents], Hints] = {}
        self._residuals: dict[tuple[int, Parents], np.ndarray] = {}  # of recent fits
        self._glances: dict[int, Glance] = {}
        self.scales = scales or ((False,) if linear else (False, True),) * data.nodes
        self.allowed_parents = [np.flatnonzero(column).tolist() for column in data.allowed.T]
        self.work = 0.0  # a count of the arithmetic done, which unlike the clock is the same in every run

    def on(self, data: Data, filled: np.ndarray) -> "Scorer":
        """The same choices, for other values."""
        return Scorer(data, filled, self.linear, self.floor, self.scales)

    @cached_property
    def on_own_scales(self) -> "Scorer":
        if not any(variable.warp for variable in self.data.variables) or self.linear:
            return self
        return Scorer(self.data, self.sample.values, self.linear, self.floor, ((False,),) * self.data.nodes)

    @property
    def work_for_reversals(self) -> float:
        """About twice what a pass takes on tables that the model fits. On others, small gains never end."""
        return _WORK_PER_NODE * max(self.data.nodes, 10) * (1000 + self.sample.rows)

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

    def unsettled(self, graph: Graph) -> list[int]:
        """The nodes whose mechanism is more than the order search could express exactly."""
        special = self.data.ever_intervened | self.data.is_category
        return [node for node, parents in enumerate(graph) if special[node] or not self.family(node, parents).plain]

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
            warped = any(
                isinstance(fit.mechanism, NumberMechanism) and fit.mechanism.mean.terms[0].warped for fit in fits
            )
            self._families[node, parents] = Family(deviance, complexity, all(fit.plain for fit in fits), warped)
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

    def hints(self, node: int, parents: Parents) -> Hints:
        if (node, parents) not in self._hints:
            glance, residual = self.glance(node), self.residual(node, parents)
            leads = glance.leads(node, parents, residual) * self.data.allowed[:, node]
            self._hints[node, parents] = Hints(leads, glance.holds(node, parents))
        return self._hints[node, parents]

    def glance(self, node: int) -> Glance:
        rows = node if node in self._natural else -1
        if rows not in self._glances:
            self._glances[rows] = Glance(self.sample_for(node), self.data.node_of_variable, self.linear)
        return self._glances[rows]

    def promising(self, node: int, parents: Parents, among: Iterable[int]) -> list[int]:
        """Those that may be worth adding, best first."""
        surplus = self.hints(node, parents).leads - 3 - 0.3 * self.edge_cost[:, node]
        return sorted((other for other in sorted(among) if surplus[other] > 0), key=lambda other: -surplus[other])

    def _inputs(self, parents: Parents) -> tuple[int, ...]:
        return tuple(member for parent in sorted(parents) for member in self.data.coding.members[parent])

    def _scales_for(self, node: int, child: int, inputs: tuple[int, ...]) -> tuple[bool, ...]:
        if self.linear or not any(self.data.variables[variable].warp for variable in (child, *inputs)):
            return (False,)
        return self.scales[node] if inputs else (False, True)
