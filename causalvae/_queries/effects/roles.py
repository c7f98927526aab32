"""Whether each other column comes before the cause, after it, or may do either; and so what to adjust for.

Whoever asks for the effect of X on Y says that Y does not cause X. Knowledge decides next, as an order and whatever
edges were found. The rest follows the causal orders that the learner drew, or the graph if it drew none.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalvae._errors import InputError, listed, select
from causalvae._graph.graph import CausalGraph, Edge, Node
from causalvae._queries.effects.graph_criteria import GraphCriteria
from causalvae._queries.effects.query import Query
from causalvae._scm.record import Record
from causalvae._scm.summaries import Resample

_FEWEST_ORDERS = 20  # that agree with what the user said; fewer give no usable chances
# A column with no link to the cause falls on either side of it by chance, and may be an effect too weak for an edge.
_UNLINKED_CHANCE = 2 / 3


@dataclass(frozen=True, eq=False)
class Roles:
    """Masks run over the nodes of the graph."""

    record: Record
    criteria: GraphCriteria
    told: dict[int, bool]  # by --before (true) and --after

    @classmethod
    def of(cls, query: Query) -> "Roles":
        record, options, criteria = query.record, query.options, query.criteria
        before, after = (
            {record.graph.position[name] for pattern in patterns for name in select(pattern, record.nodes, flag)}
            for flag, patterns in (("--before", options.before), ("--after", options.after))
        )
        ends = {criteria.cause, criteria.outcome}
        if both := (before & after) - ends:
            raise InputError(f"--before and --after both name {listed(record.nodes[at] for at in both)}. Drop one.")
        if criteria.outcome in before and record.nodes[criteria.outcome] in options.before:
            raise InputError("--before names the outcome, which must come after the cause. Drop it.")
        return cls(record, criteria, {node: node in before for node in (before | after) - ends})

    def telling(self, node: int, before: bool) -> "Roles":
        return replace(self, told=self.told | {node: before})

    @cached_property
    def known(self) -> dict[int, bool]:
        """Whether to adjust for each node that the user has placed.

        One that the cause cannot reach is safe. Of the rest, one that cannot reach the cause confounds nothing.
        """
        record, cause = self.record, self.record.nodes[self.criteria.cause]
        barred = () if record.graph_is_given else record.barred  # a given graph says more
        safe = {name for causes, effects in barred if cause in causes for name in effects}
        needless = {name for causes, effects in barred if cause in effects for name in causes}
        # A cause that nothing can reach is randomised, which says nothing of when the others were measured.
        said_later = set() if needless | {cause} >= set(record.nodes) else needless
        safe |= self._first_by_name() - said_later
        placed = safe | needless
        known = {node: name in safe for node, name in enumerate(record.nodes) if name in placed} | self.told
        return known | {self.criteria.cause: False, self.criteria.outcome: False}

    @cached_property
    def draws(self) -> np.ndarray:
        """Draws × nodes: adjustment sets, each as often as it is likely."""
        draws = self.by_graph
        if self.record.orders is not None:
            earlier = self._earlier(self.record.orders)
            draws = np.tile(draws[0], (len(earlier), 1))  # for the calendar and earlier steps, which orders omit
            draws[:, : earlier.shape[1]] = earlier
        elif not self.record.graph_is_given:  # an edge may have been missed, into the cause or out of it
            usable = self.criteria.usable & (np.arange(draws.shape[1]) < len(self.record.nodes))
            draws = np.vstack(
                [draws, draws[0] | usable, draws[0] & (~usable | self.record.graph.dag[:, self.criteria.cause])]
            )
        return self._with_knowledge(draws)

    @cached_property
    def resampled(self) -> np.ndarray:
        """Draws × nodes, from the graphs of a bootstrap."""
        resamples = self.record.summaries.resamples if self.record.summaries else ()
        graphs = (_graph_of(resample, self.record.graph) for resample in resamples)
        return self._with_knowledge(self._masks([own for graph in graphs for own in self._sets_in(graph)]))

    @cached_property
    def by_graph(self) -> np.ndarray:
        """Draws × nodes: the set of the graph, then those of its equivalent graphs."""
        return self._masks(self._sets_in(self.record.graph))

    @cached_property
    def chance(self) -> np.ndarray:
        """That each node comes before the cause."""
        return self.draws.mean(axis=0)

    @cached_property
    def likeliest(self) -> np.ndarray:
        """The adjustment set to report."""
        if self.record.orders is None:
            return self.draws[0]
        dag, own = self.record.graph.dag, self.by_graph[0]
        linked = dag[self.criteria.cause] | dag[:, self.criteria.cause]
        chosen = self.chance > np.where(linked, 0.5, _UNLINKED_CHANCE)
        if self.criteria.confounders(np.flatnonzero(chosen)):  # a hidden cause's other effects stand in for it
            chosen |= own
        return self._with_knowledge(chosen[None])[0]

    def _first_by_name(self) -> set[str]:
        """The columns whose names say that they come first, unless the graph has either end acting on them."""
        graph = self.record.graph
        later = self.criteria.after_either(graph.possible)
        return {name for name in self.record.hinted if not later[graph.position[name]]}

    def _earlier(self, orders: np.ndarray) -> np.ndarray:
        """Draws × the user's nodes: those before the cause, in the orders that agree best with what the user said."""
        cause, outcome = orders[:, [self.criteria.cause]], orders[:, [self.criteria.outcome]]
        earlier, backwards = orders < cause, (outcome < cause)[:, 0]
        # An order with the outcome first is mended in turn by moving the cause forward and by moving the outcome back.
        earlier[::2] &= (orders < outcome)[::2]
        faults = 1 * backwards + sum(earlier[:, node] != before for node, before in self.told.items())
        return earlier[faults <= np.sort(faults)[:_FEWEST_ORDERS][-1]]

    def _sets_in(self, graph: CausalGraph) -> list[list[int]]:
        ends = self.criteria.cause, self.criteria.outcome
        others = graph.others(ends[0]) if graph.total_is_open(*ends) else []
        graphs = [graph, *(CausalGraph.of(graph.nodes, dag) for dag in others)]
        graphs = [own for own in graphs if not own.reaches(*ends[::-1])] or graphs[:1]
        each = [GraphCriteria(own, *ends) for own in sorted(graphs, key=lambda own: not own.reaches(*ends))]
        return [[node for node in criteria.adjustment_set() if criteria.usable[node]] for criteria in each]

    def _masks(self, sets: list[list[int]]) -> np.ndarray:
        count = len(self.record.graph.nodes)
        return np.array([np.isin(np.arange(count), nodes) for nodes in sets], bool).reshape(-1, count)

    def _with_knowledge(self, draws: np.ndarray) -> np.ndarray:
        draws = draws.copy()
        draws[:, list(self.known)] = list(self.known.values())
        return draws


def _graph_of(resample: Resample, like: CausalGraph) -> CausalGraph:
    """A resample has hidden causes of its own, after the nodes that all share."""
    nodes = [node for node in like.nodes if not node.hidden]
    count = 1 + max((max(a, b) for a, b, _ in resample.edges), default=0)
    nodes += [Node(f"\0{at}", hidden=True) for at in range(len(nodes), count)]
    edges = (
        Edge(nodes[a].name, nodes[b].name, oriented_by="none" if loose else "data") for a, b, loose in resample.edges
    )
    return CausalGraph(tuple(nodes), tuple(edges))
