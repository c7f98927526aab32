"""What a graph says about one effect: its back doors, what stays confounded, its instruments and its front door."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalvae._graph.dags import d_connected, steps_to
from causalvae._graph.graph import CausalGraph

_MOST_PROXIES = 20  # of each hidden cause; the strongest leave little of it


@dataclass(frozen=True, eq=False)
class GraphCriteria:
    """Nodes go by their positions in the graph."""

    graph: CausalGraph
    cause: int
    outcome: int

    @cached_property
    def hidden(self) -> np.ndarray:
        return np.array([node.hidden for node in self.graph.nodes])

    def descendants(self, node: int, arrows: np.ndarray | None = None) -> np.ndarray:
        """The node and its descendants."""
        return np.isfinite(steps_to(node, (self.graph.dag if arrows is None else arrows).T))

    def before_either(self, arrows: np.ndarray) -> np.ndarray:
        """The cause, the outcome and their ancestors."""
        return self.after_either(arrows.T)

    def after_either(self, arrows: np.ndarray) -> np.ndarray:
        return self.descendants(self.cause, arrows) | self.descendants(self.outcome, arrows)

    def between(self, arrows: np.ndarray) -> np.ndarray:
        """The outcome, and the nodes on a path to it from the cause."""
        between = self.descendants(self.cause, arrows) & self.descendants(self.outcome, arrows.T)
        between[self.cause], between[self.outcome] = False, True
        return between

    @cached_property
    def causal_nodes(self) -> np.ndarray:
        return self.between(self.graph.dag)

    @cached_property
    def _back_door_graph(self) -> np.ndarray:
        """The graph without the first step of each causal path, so that the paths left are back doors."""
        dag = self.graph.dag.copy()
        dag[self.cause, self.causal_nodes] = False
        return dag

    def _mask(self, nodes: Iterable[int]) -> np.ndarray:
        return np.isin(np.arange(len(self.graph.nodes)), list(nodes))

    def closed_by(self, adjusted: Iterable[int]) -> bool:
        return not d_connected(self._back_door_graph, self.cause, self._mask(adjusted))[self.outcome]

    def adjustment_set(self, double: bool = True) -> list[int]:
        """Seen nodes that close the back doors. If none can, those that say most about the hidden causes."""
        adjusted = self.graph.adjustment_set(self.cause, self.outcome, double)
        seen = [node for node in adjusted if not self.hidden[node]]
        if len(seen) == len(adjusted) or self.closed_by(seen):
            return seen
        # If any set of seen nodes closes them, the seen ancestors do (van der Zander, Liśkiewicz and Textor 2019).
        ancestors = np.flatnonzero(self.before_either(self.graph.dag) & self.usable).tolist()
        if self.closed_by(wider := sorted({*seen, *ancestors})):
            return wider
        proxies = (proxy for node in self.confounders(seen) for proxy in self.proxies(node)[:_MOST_PROXIES])
        return sorted({*seen, *proxies})

    @cached_property
    def usable(self) -> np.ndarray:
        """The nodes that are seen, and follow from neither end."""
        return ~(self.hidden | self.after_either(self.graph.dag))

    def confounders(self, adjusted: Iterable[int]) -> list[int]:
        """The hidden causes on a back door that `adjusted` leaves open."""
        given = self._mask(adjusted)
        if not self.hidden.any() or self.closed_by(np.flatnonzero(given)):
            return []
        to_cause = d_connected(self._back_door_graph, self.cause, given | self._mask([self.outcome]))
        to_outcome = d_connected(self._back_door_graph, self.outcome, given | self._mask([self.cause]))
        earlier = self.before_either(self._back_door_graph) & ~self.descendants(self.cause)
        return np.flatnonzero(self.hidden & earlier & to_cause & to_outcome).tolist()

    def proxies(self, hidden: int) -> list[int]:
        """A hidden cause's other seen effects, strongest first."""
        name, position = self.graph.names[hidden], self.graph.position
        edges = sorted((edge for edge in self.graph.edges if edge.source == name), key=lambda edge: -edge.strength)
        return [position[edge.target] for edge in edges if self.usable[position[edge.target]]]

    def unidentified(self, adjusted: Iterable[int]) -> list[int]:
        """The confounders whose share of the association no data can give.

        A linear model tells it from an instrument, from two other effects of the hidden cause (Kuroki and Pearl 2014),
        or from mediators that it does not touch (the front door).
        """
        dag, confounders = self.graph.dag, self.confounders(adjusted)
        if not confounders or self.instruments():
            return []
        steps = dag[self.cause] & self.causal_nodes
        front_door = steps.any() and not steps[self.outcome]
        ends = self.causal_nodes | self._mask([self.cause])
        return [
            node
            for node in confounders
            if (dag[node] & ~ends).sum() + dag[:, node].any() < 2 and not (front_door and not dag[node, steps].any())
        ]

    def after_the_cause(self, nodes: Iterable[int]) -> list[int]:
        """Those of `nodes` that the cause or the outcome acts on."""
        later = self.after_either(self.graph.dag)
        return [node for node in nodes if later[node]]

    def is_valid(self, adjusted: Iterable[int]) -> bool:
        """The back-door criterion."""
        adjusted = list(adjusted)
        return self.closed_by(adjusted) and not self.after_the_cause(adjusted)

    def front_door(self) -> tuple[list[int], list[int]] | None:
        """The mediators and an adjustment set that meet Pearl's front-door criterion, if the first steps do."""
        dag = self.graph.dag
        steps = dag[self.cause] & self.causal_nodes
        if not steps.any() or steps[self.outcome] or (steps & self.hidden).any() or self.graph.loose[steps].any():
            return None
        mediators, given = np.flatnonzero(steps).tolist(), self.before_either(dag) & self.usable
        onto = dag & ~self._mask([self.cause])[:, None]
        onwards = dag & ~steps[:, None]
        if d_connected(onto, self.cause, given)[mediators].any():
            return None
        if d_connected(onwards, self.outcome, given | self._mask([self.cause]))[mediators].any():
            return None
        return mediators, np.flatnonzero(given).tolist()

    def still_needed(self, adjusted: Iterable[int]) -> list[int]:
        """A few nodes, seen if possible, that would close the back doors that `adjusted` leaves open."""
        kept, wanted = set(adjusted), self.adjustment_set()
        added = [node for node in (*wanted, *self.confounders(wanted)) if node not in kept]
        for node in list(added):
            if self.closed_by(kept | set(added) - {node}):
                added.remove(node)
        return added

    def beside_instrument(self, instrument: int | None) -> list[int]:
        """What to adjust for with an instrument, which may be no node: its causes too, and none of its effects."""
        adjusted = self._mask(self.graph.adjustment_set(self.cause, self.outcome))
        if instrument is not None:
            adjusted |= self.graph.possible[:, instrument]
            adjusted &= ~self.moved_by(instrument)
        return np.flatnonzero(adjusted & self.usable).tolist()

    def moved_by(self, instrument: int) -> np.ndarray:
        """Its descendants along the arrows that are not open."""
        return self.descendants(instrument, self.graph.dag & ~self.graph.undirected)

    def excludes(self, instrument: int, adjusted: Iterable[int]) -> bool:
        """Whether the instrument's only link with the outcome is through the cause."""
        return not d_connected(self._back_door_graph, instrument, self._mask(adjusted))[self.outcome]

    def instruments(self) -> list[int]:
        """The cause's own causes that the graph offers as instruments."""
        graph = self.graph
        causes = np.flatnonzero((graph.dag & ~graph.undirected)[:, self.cause] & self.usable).tolist()
        return [node for node in causes if self.excludes(node, self.beside_instrument(node))]


def at_any_lag(graph: CausalGraph) -> CausalGraph:
    """Which nodes act on which. In time it may have cycles, so only its paths are asked for."""
    open_last = sorted(graph.folded, key=lambda edge: edge.oriented_by == "none")
    edges = {(edge.source, edge.target): edge for edge in open_last if edge.source != edge.target}
    return CausalGraph(graph.nodes, tuple(edges.values()))
