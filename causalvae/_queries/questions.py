"""What to ask someone who knows the study: the yes-or-no questions that are expected to settle the most open arrows."""

import heapq
import json
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from causalvae._errors import joined
from causalvae._graph.dags import walk
from causalvae._graph.draws import reversals
from causalvae._graph.graph import Edge
from causalvae._scm.record import Record

_LARGEST_GROUP = 4  # columns that one question may name
_MOST_COMPARED = 1000  # open edges, each with each
_BY_CHANCE = 0.1  # edges that an answer may seem to settle, only because the likely graphs are few
Statement = tuple[str, str | tuple[str, str]]  # a key of a knowledge file, and a column or an edge


class Question(NamedTuple):
    text: str
    yes: tuple[Statement, ...]
    no: tuple[Statement, ...]  # empty if a no settles nothing
    edges: frozenset[int]  # the open ones that a yes settles, by their places in `Record.edges`
    edges_if_no: frozenset[int]
    p_yes: float

    def chances(self) -> tuple[np.ndarray, np.ndarray]:
        """The edges that an answer could settle, and the chance that it does."""
        chance = dict.fromkeys(self.edges_if_no, 1 - self.p_yes) | dict.fromkeys(self.edges, self.p_yes)
        chance |= dict.fromkeys(self.edges & self.edges_if_no, 1.0)
        places = sorted(chance)
        return np.array(places), np.array([chance[at] for at in places])


def questions(record: Record, among: Sequence[Edge], most: int | None = None) -> list[Question]:
    """About the open edges `among` those shown. Each is expected to settle the most that those before it leave."""
    shown = {(edge.source, edge.target, edge.lag) for edge in among if edge.oriented_by == "none"}
    doubts = {at: edge for at, edge in enumerate(record.edges) if (edge.source, edge.target, edge.lag) in shown}
    if record.graph_is_given or not doubts:
        return []
    candidates = list(_about_pairs(record, doubts))
    if not record.in_time:  # there, a role would also rule out the past of every other column
        candidates += [*_about_roles(record, doubts, early=True), *_about_roles(record, doubts, early=False)]
    return list(islice(_best_first(candidates, len(record.edges)), most))


def _best_first(candidates: list[Question], edges: int) -> Iterator[Question]:
    """Greedy set cover, in expectation. A gain can only fall, so it is counted again only when it comes to the top."""
    settling, still_open = [own.chances() for own in candidates], np.ones(edges)

    def entry(at: int) -> tuple[float, float, int]:
        places, chances = settling[at]
        return -float(chances @ still_open[places]), -float(chances.sum()), at

    waiting = sorted(map(entry, range(len(candidates))))
    while waiting:
        promised = heapq.heappop(waiting)
        at = promised[-1]
        if (now := entry(at)) == promised:
            yield candidates[at]
            places, chances = settling[at]
            still_open[places] *= 1 - chances
        else:
            heapq.heappush(waiting, now)


def _about_pairs(record: Record, doubts: dict[int, Edge]) -> Iterator[Question]:
    """An answer also settles the edges that then point one way in every likely graph."""
    places = np.array(sorted(doubts, key=lambda at: -doubts[at].strength)[:_MOST_COMPARED])
    turned = reversals([doubts[at] for at in places.tolist()])
    if_yes, if_no = (
        {at: places[own].tolist() for at, own in zip(places.tolist(), _settled_in(agreeing, turned), strict=True)}
        for agreeing in (~turned, turned)
    )
    for at, edge in doubts.items():
        a, b = edge.source, edge.target
        now = "@0" if record.in_time else ""
        yield Question(
            f"Within one step, does {a} come before {b}?" if record.in_time else f"Does {a} come before {b}?",
            (("forbid", (b + now, a)),),
            (("forbid", (a + now, b)),),
            frozenset([at, *if_yes.get(at, ())]),
            frozenset([at, *if_no.get(at, ())]),
            edge.p_arrow or 0.5,
        )


def _settled_in(agreeing: np.ndarray, turned: np.ndarray) -> np.ndarray:
    """Answers × edges: whether the edge points one way in all the draws that agree, and not just by chance."""
    draws, settled = agreeing.sum(axis=0)[:, None], np.zeros((agreeing.shape[1], turned.shape[1]), bool)
    for way in (turned, ~turned):
        always = agreeing.T.astype(np.float32) @ way.astype(np.float32) == draws
        settled |= always & (way.mean(axis=0) ** draws < _BY_CHANCE / turned.shape[1])
    return settled


def _about_roles(record: Record, doubts: dict[int, Edge], early: bool) -> Iterator[Question]:
    """A column can only be fixed at the start together with its known causes, or last with its known effects."""
    known, touching = defaultdict(list), defaultdict(list)
    for at, edge in enumerate(record.edges):
        if edge.oriented_by != "none":
            known[edge.target if early else edge.source].append(edge)
        elif at in doubts:
            touching[edge.source].append(at)
            touching[edge.target].append(at)

    def beyond(node: str) -> list[str]:
        return [edge.source if early else edge.target for edge in known[node]]

    for node in list(touching):
        if len(group := list(walk(node, beyond))) > _LARGEST_GROUP:
            continue
        # A group has no order inside it, and an order that was only inferred is not the user's to say again.
        within = [edge for own in group for edge in known[own]]
        if any(edge.oriented_by in ("name", "data") for edge in within):
            continue
        edges = {at: doubts[at] for own in group for at in touching[own]}
        crossing = {at: edge for at, edge in edges.items() if (edge.source in group) != (edge.target in group)}
        if len(crossing) > 1:
            yield _about_group(group, early, crossing, within)


def _about_group(group: list[str], early: bool, crossing: dict[int, Edge], within: list[Edge]) -> Question:
    """A group has no order `within` it, so what the user said of that is said again."""
    yes: list[Statement] = [("before" if early else "after", own) for own in group]
    yes += [("forbid", (edge.target, edge.source)) for edge in within if edge.oriented_by == "knowledge"]
    subject = f"Were {joined(group)}" if len(group) > 1 else f"Was {group[0]}"
    text = f"{subject} {'fixed before' if early else 'measured after'} all the other columns?"
    edges = list(crossing.values())
    must_turn = [(edge.source in group) != early for edge in edges]
    has_draws = all(edge.p_arrow for edge in edges)
    p_yes = (reversals(edges) == must_turn).all(axis=1).mean() if has_draws else 0.5 ** len(edges)
    return Question(text, tuple(yes), (), frozenset(crossing), frozenset(), float(p_yes))


def as_flags(statements: Iterable[Statement]) -> str:
    pairs = ((f"--{key}", value if isinstance(value, str) else "->".join(value)) for key, value in statements)
    return shlex.join(word for pair in pairs for word in pair)


def as_toml(statements: Iterable[Statement]) -> str:
    lists = defaultdict(list)
    for key, value in dict.fromkeys(statements):
        lists[key].append(value)
    # JSON's lists and strings are TOML's too, but for the character DEL.
    lines = (f"{key} = {json.dumps(values, ensure_ascii=False)}\n" for key, values in lists.items())
    return "".join(lines).replace("\x7f", "\\u007f")
