"""The local score: each node's penalised likelihood given a set of parents, and each parent's part in it."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from causalvae._graph.dags import Graph, Parents
from causalvae._scm.data import Data
from causalvae._scm.mechanisms.families import fit_category, fit_number
from causalvae._scm.mechanisms.mechanism import Fitted, Mechanism, NumberMechanism, best_fit
from causalvae._scm.mechanisms.sample import DOMAIN, Sample
from causalvae._scm.screening import Screening
from causalvae._stats.gram import partial_r_squared

Scales = tuple[tuple[bool, ...], ...]  # for each node, whether it is fitted on normal scores, on own scales, or both
_KEPT_RESIDUALS = 10_000_000  # numbers
_FEWEST_TO_NARROW = 6
_WORK_PER_PAIR, _USUAL_WORK, _WORK_PER_NODE = 22_000, 8e6, 200_000  # about microseconds
_SMALL_GRAPH = 10  # nodes
_CLEAR_PREFERENCE = 0.02  # in score per row
_OPTIMISM = 0.25  # about the degrees of freedom in a unit of complexity


class Score(Protocol):
    """Twice the negative log-likelihood of a graph, up to a constant, plus what its edges and terms cost."""

    def total(self, graph: Graph) -> float: ...


def gain(score: Score, before: Graph, after: Graph) -> float:
    return score.total(before) - score.total(after)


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
        self._families: dict[tuple[int, Parents], Family] = {}
        self._natural = {
            node: self.sample.take(~data.intervened[data.domain_of_row, node])
            for node in np.flatnonzero(data.ever_intervened & ~data.intervened.all(axis=0)).tolist()
        }
        self._gains: dict[tuple[int, Parents], Gains] = {}
        self._recent: dict[tuple[int, tuple[int, ...], bool], Fitted] = {}  # by child, inputs and scale
        self._strengths: dict[tuple[int, Parents], np.ndarray] = {}
        self._screenings: dict[int, Screening] = {}
        self.scales = scales or ((False,) if linear else (False, True),) * data.nodes
        self.work = 0.0  # a count of the arithmetic done, which unlike the clock is the same in every run

    def on(self, data: Data, filled: np.ndarray) -> "Scorer":
        """The same choices, for other values."""
        return Scorer(data, filled, self.linear, self.floor, self.scales)

    @cached_property
    def edge_cost(self) -> np.ndarray:
        return self.data.edge_prior(self.floor)

    @cached_property
    def allowed_parents(self) -> list[list[int]]:
        return [np.flatnonzero(column).tolist() for column in self.data.allowed.T]

    @cached_property
    def on_own_scales(self) -> "Scorer":
        if not any(variable.warp for variable in self.data.variables) or self.linear:
            return self
        return self._with_scales(((False,),) * self.data.nodes)

    def _with_scales(self, scales: Scales) -> "Scorer":
        """It shares what was worked out for each scale."""
        other = Scorer(self.data, self.sample.values, self.linear, self.floor, scales)
        other.sample, other._natural = self.sample, self._natural
        other._recent, other._screenings = self._recent, self._screenings
        return other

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

    def prepare(self) -> None:
        """Work out what every graph will need, so that a spare core can do so during the search."""
        for node in range(self.data.nodes):
            self.family(node, frozenset())

    def narrowed(self, graph: Graph) -> "Scorer":
        """Where a table clearly suits one scale, a score that does not fit every parent set on the other too."""
        preference = np.zeros(len(graph))
        for node, parents in enumerate(graph):
            child, inputs = self.data.coding.members[node][0], self._inputs(parents)
            if parents and not self.data.variables[child].levels and len(self._scales_for(node, child, inputs)) > 1:
                own, warped = (self._fit(node, child, inputs, scale) for scale in (False, True))
                preference[node] = (own.score - warped.score) / self.sample.rows
        usual = bool(np.sign(preference).sum() > 0)
        against = preference * (-1 if usual else 1) > _CLEAR_PREFERENCE
        if np.count_nonzero(preference) < max(_FEWEST_TO_NARROW, 4 * against.sum()):
            return self
        wild = [not usual and self.data.variables[members[0]].wild for members in self.data.coding.members]
        scales = tuple(both if keep else (usual,) for both, keep in zip(self.scales, against | wild, strict=True))
        return self._with_scales(scales)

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

    def _fits(self, node: int, parents: Parents) -> list[Fitted]:
        """Each of the node's variables given the parents and the node's earlier variables."""
        members, fits = self.data.coding.members[node], []
        for at, child in enumerate(members):
            inputs = self._inputs(parents) + members[:at]
            scales = (False,) if self.data.variables[child].levels else self._scales_for(node, child, inputs)
            fits.append(best_fit([self._fit(node, child, inputs, warped) for warped in scales]))
        return fits

    def _fit(self, node: int, child: int, inputs: tuple[int, ...], warped: bool) -> Fitted:
        if (key := (child, inputs, warped)) not in self._recent:
            if self.data.variables[child].levels:
                fit = fit_category(self.sample_for(node), child, inputs, self.linear)
            else:
                fit = fit_number(self.sample_for(node), child, inputs, warped, self.linear)
            if len(self._recent) * self.sample.rows > _KEPT_RESIDUALS:
                del self._recent[next(iter(self._recent))]
            self._recent[key] = fit._replace(residual=fit.residual.astype(np.float32))
        return self._recent[key]

    def family(self, node: int, parents: Parents) -> Family:
        if (node, parents) not in self._families:
            fits = self._fits(node, parents)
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
        return self._families[node, parents]

    def score(self, node: int, parents: Parents) -> float:
        family = self.family(node, parents)
        return family.deviance + family.complexity + sum(self.edge_cost[parent, node] for parent in parents)

    def total(self, graph: Graph) -> float:
        return sum(self.score(node, parents) for node, parents in enumerate(graph))

    def residual(self, node: int, parents: Parents) -> np.ndarray:
        """Outputs × rows."""
        self.family(node, parents)
        return np.vstack([fit.residual for fit in self._fits(node, parents)])

    def mechanisms(self, node: int, parents: Parents) -> list[Mechanism]:
        return [fit.mechanism for fit in self._fits(node, parents)]

    def strengths(self, node: int, parents: Parents) -> np.ndarray:
        """The share of what the node's other parents leave that each one explains, in their sorted order."""
        if (node, parents) not in self._strengths:
            whole, coded = self.family(node, parents), self.data.coding.nodes[node]
            is_line = whole.linear_gaussian and not whole.by_domain and coded.size == 1 and not coded.levels
            self._strengths[node, parents] = (self._partial_r_squared if is_line else self._refitted)(node, parents)
        return self._strengths[node, parents]

    def _partial_r_squared(self, node: int, parents: Parents) -> np.ndarray:
        sample, members, warped = self.sample_for(node), self.data.coding.members, self.family(node, parents).warped
        inputs = [sample.line(variable, warped) for variable in (*self._inputs(parents), DOMAIN)]
        rows = np.concatenate([*inputs, sample.target(members[node][0], warped)[None]])
        rows -= rows.mean(axis=1, keepdims=True)
        widths = [sum(sample.variables[member].width for member in members[parent]) for parent in sorted(parents)]
        return partial_r_squared(rows @ rows.T, widths)

    def _refitted(self, node: int, parents: Parents) -> np.ndarray:
        """The same from the likelihood lost without each, less what its further parameters gain by chance."""
        whole, rows = self.family(node, parents), self.sample_for(node).rows
        others = [self.family(node, parents - {parent}) for parent in sorted(parents)]
        by_chance = [_OPTIMISM * (whole.complexity - other.complexity - np.log(rows)) for other in others]
        lost = np.array([other.deviance - whole.deviance for other in others]) - by_chance
        if len(parents) == 1 and self.data.coarse[node] and not self.data.is_category[node]:
            # With no parent, a transform can follow the ties of a count so closely that no regression beats it.
            lost = np.maximum(lost, self.gains(node, frozenset()).add[min(parents)])
        return np.asarray(-np.expm1(-np.maximum(lost, 0) / rows))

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
