"""A graph with named nodes, as any reader hands it over."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from causalvae._errors import InputError

TAIL, ARROW, CIRCLE = "tail", "arrow", "circle"
MARKS = {"<": ARROW, ">": ARROW, "-": TAIL, "@": CIRCLE, "o": CIRCLE}  # by the character at an edge's end


@dataclass(frozen=True)
class Link:
    """An edge as a file gives it, with the mark at each end."""

    first: str
    second: str
    at_first: str = TAIL
    at_second: str = ARROW
    left_open: bool = False  # written as an arrow, but marked `none`
    lag: int | None = None


@dataclass(frozen=True, eq=False)
class NamedGraph:
    names: tuple[str, ...] | None  # None for a bare array
    arcs: np.ndarray  # as written; row → column, and both ways for an undirected edge
    left_open: np.ndarray  # the arcs that are marked `none`; both ways if written with no arrowhead, unlike a cycle
    lists_every_node: bool = True  # an edge list leaves out its unlinked nodes
    latent: frozenset[str] = frozenset()  # the nodes that are marked as unobserved
    bidirected: tuple[tuple[int, int], ...] = ()  # positions of pairs with a hidden common cause; not among `arcs`
    circled: tuple[tuple[int, int], ...] = ()  # positions of pairs whose edge has a circle; among `arcs`
    notes: tuple[str, ...] = ()  # on how it was read
    inferred: frozenset[str] = frozenset()  # the latent nodes that are a result's hidden causes
    lagged: tuple[Link, ...] = ()  # all links, if they have lags; `arcs` then hold those of any lag
    ancestral: bool = False  # a MAG or a PAG
    selected: frozenset[str] = frozenset()  # the nodes by which the rows are marked as selected

    def unrolled(self, nodes: Iterable[str] = (), own_past: bool = True) -> "NamedGraph":
        """With a node such as `x@2` for each earlier step that is a cause, and with any further `nodes`."""
        kept = (link for link in self.lagged if own_past or link.first != link.second)
        links = [replace(link, first=f"{link.first}@{link.lag}" if link.lag else link.first, lag=None) for link in kept]
        names = dict.fromkeys([*(self.names or ()), *(link.first for link in links), *nodes])
        graph = from_links(links, names, "the graph", self.latent)
        kinds = ("lists_every_node", "inferred", "notes", "ancestral", "selected")
        return replace(graph, **{name: getattr(self, name) for name in kinds})

    @property
    def marks(self) -> np.ndarray:
        """The arcs, with each edge that has no direction true both ways."""
        return self.arcs | self.left_open.T

    def on(self, names: tuple[str, ...]) -> "NamedGraph":
        """The same arcs on more nodes or in another order."""
        position = {name: k for k, name in enumerate(names)}
        places = np.ix_(*2 * [[position[name] for name in self.names or ()]])
        arcs, left_open = np.zeros((2, len(names), len(names)), dtype=bool)
        arcs[places], left_open[places] = self.arcs, self.left_open
        return NamedGraph(names, arcs, left_open)


def from_links(links: list[Link], nodes: Iterable[str] | None, side: str, latent: Iterable[str] = ()) -> NamedGraph:
    """An edge with one arrowhead is an arc, one with two is bidirected, and one with none is undirected."""
    ends = dict.fromkeys(name for link in links for name in (link.first, link.second))
    names = distinct(ends if nodes is None else nodes, side)
    position = {name: k for k, name in enumerate(names)}
    arcs, left_open = np.zeros((2, len(names), len(names)), dtype=bool)
    bidirected, circled = set(), set()
    for link in links:
        a, b = position[link.first], position[link.second]
        arcs[a, b] |= link.at_first != ARROW
        arcs[b, a] |= link.at_second != ARROW
        left_open[a, b] |= link.left_open
        if ARROW not in (link.at_first, link.at_second):
            left_open[a, b] = left_open[b, a] = a != b
        if link.at_first == link.at_second == ARROW:
            bidirected.add((min(a, b), max(a, b)))
        if CIRCLE in (link.at_first, link.at_second):
            circled.add((min(a, b), max(a, b)))
    pairs, lagged = (tuple(sorted(own)) for own in (bidirected, circled)), any(link.lag is not None for link in links)
    graph = NamedGraph(names, arcs, left_open, nodes is not None, frozenset(latent), *pairs)  # type: ignore[arg-type]
    return replace(graph, lagged=tuple(links) if lagged else (), ancestral=bool(circled))


def lag_of(cell: object, side: str) -> int | None:
    """An empty cell is no lag."""
    if (text := str(cell).strip().removesuffix(".0")).casefold() in ("", "nan", "none", "<na>"):
        return None
    if not (text.isascii() and text.isdigit()):
        raise InputError(f"A lag in {side} is {text!r}. Write the steps from cause to effect: 0, 1, 2, ….")
    return int(text)


def distinct(names: Iterable[str], side: str) -> tuple[str, ...]:
    counts = Counter(list(names))
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(f"The name {repeated[0]!r} is on two nodes of {side}. Rename one.")
    return tuple(counts)
