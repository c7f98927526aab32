"""What a graph says about one effect: its back doors, what stays confounded, its instruments and its front door."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalvae._graph.dags import d_connected, steps_to
from causalvae._graph.graph import CausalGraph

_MOST_PROXIES = 20  # of each hidden cause; the strongest leave little of it


@dataclass(frozen=True, eq=False)
class BackDoors:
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

    @cached_property
    def on_the_way(self) -> np.ndarray:
        """The outcome, and the nodes between the cause and it."""
        between = self.descendants(self.cause) & np.isfinite(steps_to(self.outcome, self.graph.dag))
        between[self.cause], between[self.outcome] = False, True
        return between

    @cached_property
    def _cut(self) -> np.ndarray:
        """The graph without the first step of each causal path, so that the paths left are back doors."""
        dag = self.graph.dag.copy()
        dag[self.cause, self.on_the_way] = False
        return dag

    def _mask(self, nodes: Iterable[int]) -> np.ndarray:
        return np.isin(np.arange(len(self.graph.nodes)), list(nodes))

    def closed_by(self, adjusted: Iterable[int]) -> bool:
        return not d_connected(self._cut, self.cause, self._mask(adjusted))[self.outcome]

    def adjustment_set(self, double: bool = True) -> list[int]:
        """Seen nodes that close the back doors. If none can, those that say most about the hidden causes."""
        adjusted = self.graph.adjustment_set(self.cause, self.outcome, double)
        seen = [node for node in adjusted if not self.hidden[node]]
        if len(seen) == len(adjusted) or self.closed_by(seen):
            return seen
        # If any set of seen nodes closes them, the seen ancestors do (van der Zander, Liśkiewicz and Textor 2019).
        ancestors = np.flatnonzero(self._ancestors(self.graph.dag) & self.usable).tolist()
        if self.closed_by(wider := sorted({*seen, *ancestors})):
            return wider
        proxies = (proxy for node in self.confounders(seen) for proxy in self.proxies(node)[:_MOST_PROXIES])
        return sorted({*seen, *proxies})

    @cached_property
    def usable(self) -> np.ndarray:
        """The nodes that are seen, and follow from neither end."""
        return ~(self.hidden | self.descendants(self.cause) | self.descendants(self.outcome))

    def confounders(self, adjusted: Iterable[int]) -> list[int]:
        """The hidden causes on a back door that `adjusted` leaves open."""
        given = self._mask(adjusted)
        if not self.hidden.any() or self.closed_by(np.flatnonzero(given)):
            return []
        ends = self._mask([self.cause, self.outcome])
        to_cause, to_outcome = (
            d_connected(self._cut, end, given | ends & ~self._mask([end])) for end in (self.cause, self.outcome)
        )
        earlier = self._ancestors(self._cut) & ~self.descendants(self.cause)
        return np.flatnonzero(self.hidden & earlier & to_cause & to_outcome).tolist()

    def _ancestors(self, dag: np.ndarray) -> np.ndarray:
        """Of either end."""
        return np.isfinite(np.minimum(steps_to(self.cause, dag), steps_to(self.outcome, dag)))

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
        steps = dag[self.cause] & self.on_the_way
        front_door = steps.any() and not steps[self.outcome]
        ends = self.on_the_way | self._mask([self.cause])
        return [
            node
            for node in confounders
            if (dag[node] & ~ends).sum() + dag[:, node].any() < 2 and not (front_door and not dag[node, steps].any())
        ]

    def after_the_cause(self, nodes: Iterable[int]) -> list[int]:
        """Those of `nodes` that the cause or the outcome acts on."""
        later = self.descendants(self.cause) | self.descendants(self.outcome)
        return [node for node in nodes if later[node]]

    def is_valid(self, adjusted: Iterable[int]) -> bool:
        """The back-door criterion."""
        adjusted = list(adjusted)
        return self.closed_by(adjusted) and not self.after_the_cause(adjusted)

    def front_door(self) -> tuple[list[int], list[int]] | None:
        """The mediators and an adjustment set that meet Pearl's front-door criterion, if the first steps do."""
        dag = self.graph.dag
        steps = dag[self.cause] & self.on_the_way
        if not steps.any() or steps[self.outcome] or (steps & self.hidden).any() or self.graph.loose[steps].any():
            return None
        mediators, given = np.flatnonzero(steps).tolist(), self._ancestors(dag) & self.usable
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
            adjusted &= ~self.descendants(instrument, self.graph.dag & ~self.graph.undirected)
        return np.flatnonzero(adjusted & self.usable).tolist()

    def excludes(self, instrument: int, adjusted: Iterable[int]) -> bool:
        """Whether the instrument's only link with the outcome is through the cause."""
        return not d_connected(self._cut, instrument, self._mask(adjusted))[self.outcome]

    def instruments(self) -> list[int]:
        """The cause's own causes that the graph offers as instruments."""
        graph = self.graph
        causes = np.flatnonzero((graph.dag & ~graph.undirected)[:, self.cause] & self.usable).tolist()
        return [node for node in causes if self.excludes(node, self.beside_instrument(node))]
