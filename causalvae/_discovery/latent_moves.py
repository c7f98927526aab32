"""Kicks among graphs with hidden causes: changes too large for a descent to make one edge at a time.

Each gives the changed graph with the edges that the next descent must leave alone, or None if it does not apply.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from causalvae._graph.dags import Change, Parents, above, walk
from causalvae._scm.latent import FEWEST_FOR_CAUSES, LatentGraph

_MOST_NARROW = 6  # children
_MOST_TURNED = 3  # edges in one reversal

Ban = frozenset[tuple[int, int]]  # (−1 − a, b) stands for a new hidden cause of a and b, and (a, a) for reading noise
Kicked = tuple[LatentGraph, Ban] | None
Kick = Callable[[LatentGraph], Kicked]


def confound(graph: LatentGraph, members: Parents) -> Kicked:
    """One hidden cause in place of all that links `members`."""
    score = graph.score
    if not score.may_be_confounded[list(members)].all():
        return None
    cut = {(p, node) for p, node in graph.edges(members) if p in members and not score.required[p, node]}
    inner = {hidden for hidden in graph.hidden if members.issuperset(graph.children[hidden])}
    if not cut and len(inner) < 2:
        return None
    wider = (h for h in graph.hidden if h not in inner and len(members.intersection(graph.children[h])) > 1)
    hidden = next(wider, graph.spare)
    if hidden in graph.hidden and members & above(graph.parents, hidden):
        return None
    change = {node: graph.parents[node] - {p for p, at in cut if at == node} - inner | {hidden} for node in members}
    return graph.edited(change), frozenset((hidden, node) for node in members if len(members) == 2)


def unconfound(graph: LatentGraph, hidden: int, flip: bool) -> Kicked:
    """Edges in place of a hidden cause. Each child is offered the parents of those before it."""
    nodes = graph.score.nodes
    if hidden not in graph.hidden or max(graph.children[hidden]) >= nodes:
        return None
    earlier = {child: above(graph.parents, child) for child in graph.children[hidden][:: -1 if flip else 1]}
    change, offered = {}, set(graph.parents[hidden])
    for child in sorted(earlier, key=lambda child: len(earlier[child].intersection(earlier))):
        change[child] = graph.parents[child] - {hidden} | _allowed(graph, offered, child)
        offered |= {child, *(parent for parent in graph.parents[child] if parent < nodes)}
    return _if_acyclic(graph, change, frozenset((-1 - a, b) for a in earlier for b in earlier))


def reverse(graph: LatentGraph, source: int, target: int) -> Kicked:
    """Put `target` before `source`, and offer each end the other's parents."""
    score, nodes = graph.score, graph.score.nodes
    if target >= len(graph.parents) or source not in graph.parents[target]:
        return None
    later = set(walk(source, graph.children.__getitem__))
    turned, kept = graph.parents[target] & later, graph.parents[target] - later
    if len(turned) > _MOST_TURNED or any(max(p, target) < nodes and score.required[p, target] for p in turned):
        return None
    if any(p >= nodes and len(graph.children[p]) <= FEWEST_FOR_CAUSES for p in turned):
        return None
    offered = {target, *(parent for parent in kept if parent < nodes)}
    change = {node: graph.parents[node] | _allowed(graph, offered, node) for node in turned}
    change[target] = kept | _allowed(graph, set().union(*(graph.parents[node] for node in turned)) - later, target)
    return _if_acyclic(graph, change, frozenset([(target, source), (source, target)]))


def blur(graph: LatentGraph, node: int) -> Kicked:
    if not graph.score.may_be_noisy[node] or node in graph.noisy:
        return None
    return graph.edited({}, graph.noisy | {node}), frozenset([(node, node)])


def _allowed(graph: LatentGraph, parents: Iterable[int], child: int) -> Parents:
    score = graph.score
    if child >= score.nodes:
        return frozenset(parents) - {child}
    free = score.may_be_confounded[child]
    return frozenset(parent for parent in parents if (score.allowed[parent, child] if parent < score.nodes else free))


def _if_acyclic(graph: LatentGraph, change: Change, ban: Ban) -> Kicked:
    parents = tuple(change.get(node, own) for node, own in enumerate(graph.parents))
    if any(node in above(parents, parent) for node, own in change.items() for parent in own - graph.parents[node]):
        return None
    return graph.edited(change), ban


def neighbours(graph: LatentGraph) -> list[set[int]]:
    """Of each column, by an edge or by a narrow hidden cause."""
    nodes = graph.score.nodes
    linked = [{n for n in (*graph.parents[node], *graph.children[node]) if n < nodes} for node in range(nodes)]
    for hidden in graph.hidden:
        children = {child for child in graph.children[hidden] if child < nodes}
        for child in children if len(children) <= _MOST_NARROW else ():
            linked[child] |= children - {child}
    return linked


def traces(graph: LatentGraph, rng: np.random.Generator, around: set[int] | None = None) -> list[partial[Kicked]]:
    """A hidden cause or noise wherever edges form a triangle, since either leaves such traces.

    Around a few nodes, only the clearest: an edge whose ends share a parent, and a clique of four.
    """
    linked, kicks, cliques = neighbours(graph), list[partial[Kicked]](), set[Parents]()
    for source, target in graph.edges():
        if max(source, target) >= len(linked) or not (around is None or around & {source, target}):
            continue
        common, clique = linked[source] & linked[target], {source, target}
        if graph.parents[source] & graph.parents[target] or (common and around is None):
            kicks.append(partial(confound, members=frozenset(clique)))
        for other in rng.permutation(sorted(common)).tolist():
            clique |= {other} if clique <= linked[other] else set()
        cliques |= {frozenset(clique)} if len(clique) > (2 if around is None else 3) else set()
        if around is None and common.intersection(graph.children[source], graph.children[target]):
            kicks.append(partial(blur, node=target))
    kicks += [partial(confound, members=clique) for clique in sorted(cliques, key=sorted)]
    return [kicks[at] for at in rng.permutation(len(kicks))]


def all_kicks(graph: LatentGraph, rng: np.random.Generator) -> list[partial[Kicked]]:
    linked, kicks = neighbours(graph), traces(graph, rng)
    for source, target in graph.edges():
        if max(source, target) < len(linked) and not linked[source] & linked[target]:
            kicks.append(partial(confound, members=frozenset((source, target))))
        if source < len(linked) or graph.children[target]:
            kicks.append(partial(reverse, source=source, target=target))
    for hidden in graph.hidden:
        children = frozenset(child for child in graph.children[hidden] if child < len(linked))
        if len(children) <= _MOST_NARROW:
            kicks += [partial(unconfound, hidden=hidden, flip=flip) for flip in (False, True)]
            near = (other for other, own in enumerate(linked) if other not in children and len(own & children) > 1)
            kicks += [partial(confound, members=children | {other}) for other in near]
    return [kicks[at] for at in rng.permutation(len(kicks))]
