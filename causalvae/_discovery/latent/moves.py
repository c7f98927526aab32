"""Kicks among graphs with hidden causes: changes too large for a descent to make one edge at a time.

Each gives the changed graph with the edges that the next descent must leave alone, or None if it does not apply.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from causalvae._graph.dags import Change, Parents, ancestors, dag_of, parents_of, walk
from causalvae._graph.equivalence import apply_meek_rules, reversed_within_class, v_structure_edges
from causalvae._scm.latent.districts import NOISE
from causalvae._scm.latent.graph import FEWEST_FOR_CAUSES, LatentGraph

MOST_NARROW = 6  # children
_LITTLE_NOISE, _MUCH_NOISE = 0.2, 1 / 3  # shares of a column's variance; a convention, since the data cannot say
_MANY_NOISY = 4  # columns; then noise is the instruments' rule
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
    if hidden in graph.hidden and members & ancestors(graph.parents, hidden):
        return None
    change = {node: graph.parents[node] - {p for p, at in cut if at == node} - inner | {hidden} for node in members}
    return graph.edited(change), frozenset((hidden, node) for node in members if len(members) == 2)


def unconfound(graph: LatentGraph, hidden: int, flip: bool) -> Kicked:
    """Edges in place of a hidden cause. Each child is offered the parents of those before it."""
    nodes = graph.score.nodes
    if hidden not in graph.hidden or max(graph.children[hidden]) >= nodes:
        return None
    earlier = {child: ancestors(graph.parents, child) for child in graph.children[hidden][:: -1 if flip else 1]}
    change, offered = {}, set(graph.parents[hidden])
    for child in sorted(earlier, key=lambda child: len(earlier[child].intersection(earlier))):
        change[child] = graph.parents[child] - {hidden} | allowed_parents(graph, offered, child)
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
    change = {node: graph.parents[node] | allowed_parents(graph, offered, node) for node in turned}
    change[target] = kept | allowed_parents(
        graph, set().union(*(graph.parents[node] for node in turned)) - later, target
    )
    return _if_acyclic(graph, change, frozenset([(target, source), (source, target)]))


def relieve(graph: LatentGraph, column: int, as_cause: bool) -> Kicked:
    """A hidden cause takes over the effects of a column that stood in for it, and which becomes its cause or effect."""
    score, hidden = graph.score, graph.spare
    free = [c for c in graph.children[column] if c >= score.nodes or score.may_be_confounded[c]]
    effects = [child for child in free if child >= score.nodes or not score.required[column, child]]
    if len(effects) < FEWEST_FOR_CAUSES or not score.may_be_confounded[column] or score.required[:, column].any():
        return None
    change = {child: graph.parents[child] - {column} | {hidden} for child in effects}
    if as_cause:
        return graph.edited(change | {hidden: frozenset([column])}), frozenset()
    return graph.edited(change | {hidden: graph.parents[column], column: frozenset([hidden])}), frozenset()


def mediate(graph: LatentGraph, source: int, hidden: int) -> Kicked:
    """One edge into a hidden cause, in place of those from `source` to its effects."""
    score = graph.score
    if hidden not in graph.hidden or source >= len(graph.parents):
        return None
    shared = set(graph.children[source]).intersection(graph.children[hidden])
    shared = {child for child in shared if max(source, child) >= score.nodes or not score.required[source, child]}
    if len(shared) < FEWEST_FOR_CAUSES:
        return None
    change = {child: graph.parents[child] - {source} for child in shared}
    if hidden in graph.parents[source]:
        change[source] = graph.parents[source] - {hidden}
    return _if_acyclic(graph, change | {hidden: graph.parents[hidden] | {source}}, frozenset())


def release(graph: LatentGraph, hidden: int, child: int) -> Kicked:
    if child >= len(graph.parents) or hidden not in graph.parents[child]:
        return None
    return graph.edited({child: graph.parents[child] - {hidden}}), frozenset([(hidden, child)])


def repairs(graph: LatentGraph, suspect: np.ndarray) -> Iterator[Kick]:
    """For the `suspect` pairs of columns whose link leaves their noises dependent, the worst first."""
    for one, other in sorted(np.argwhere(np.triu(suspect)).tolist(), key=lambda pair: -graph.dependence[*pair]):
        if one in graph.parents[other] or other in graph.parents[one]:
            yield partial(confound, members=frozenset((one, other)))
            source, target = (one, other) if one in graph.parents[other] else (other, one)
            yield partial(reverse, source=source, target=target)
        for hidden in sorted(graph.parents[one] & graph.parents[other] & set(graph.hidden)):
            yield from (partial(release, hidden=hidden, child=child) for child in (one, other))


def blur(graph: LatentGraph, node: int) -> Kicked:
    if not graph.score.may_be_noisy[node] or node in graph.noisy:
        return None
    return graph.edited({}, graph.noisy | {node}), frozenset([(node, node)])


def allowed_parents(graph: LatentGraph, parents: Iterable[int], child: int) -> Parents:
    score = graph.score
    if child >= score.nodes:
        return frozenset(parents) - {child}
    free = score.may_be_confounded[child]
    return frozenset(parent for parent in parents if (score.allowed[parent, child] if parent < score.nodes else free))


def _if_acyclic(graph: LatentGraph, change: Change, ban: Ban) -> Kicked:
    parents = tuple(change.get(node, own) for node, own in enumerate(graph.parents))
    if any(node in ancestors(parents, parent) for node, own in change.items() for parent in own - graph.parents[node]):
        return None
    return graph.edited(change), ban


def neighbours(graph: LatentGraph) -> list[set[int]]:
    """Of each column, by an edge or by a narrow hidden cause."""
    nodes = graph.score.nodes
    linked = [{n for n in (*graph.parents[node], *graph.children[node]) if n < nodes} for node in range(nodes)]
    for hidden in graph.hidden:
        children = {child for child in graph.children[hidden] if child < nodes}
        for child in children if len(children) <= MOST_NARROW else ():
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
    for column in range(len(linked)) if graph.score.wide else ():  # a factor model may have one trait too few
        if len(graph.children[column]) > FEWEST_FOR_CAUSES:
            kicks += [partial(relieve, column=column, as_cause=as_cause) for as_cause in (False, True)]
    for hidden in graph.hidden:
        kicks += _kicks_at(graph, hidden, linked)
    return [kicks[at] for at in rng.permutation(len(kicks))]


def _kicks_at(graph: LatentGraph, hidden: int, linked: list[set[int]]) -> Iterator[partial[Kicked]]:
    others = Counter(parent for child in graph.children[hidden] for parent in graph.parents[child] - {hidden})
    yield from (partial(mediate, source=n, hidden=hidden) for n in sorted(others) if others[n] >= FEWEST_FOR_CAUSES)
    children = frozenset(child for child in graph.children[hidden] if child < len(linked))
    if len(children) > MOST_NARROW:
        return
    yield from (partial(unconfound, hidden=hidden, flip=flip) for flip in (False, True))
    if graph.score.shapes and len(children) > 2:
        yield from (partial(release, hidden=hidden, child=child) for child in sorted(children))
    near = (other for other, own in enumerate(linked) if other not in children and len(own & children) > 1)
    yield from (partial(confound, members=children | {other}) for other in near)


def triangles_at_edges(graph: LatentGraph) -> np.ndarray:
    linked = neighbours(graph)
    return np.array([len(linked[a] & linked[b]) for a, b in graph.edges()], int)


def as_causes(found: LatentGraph) -> LatentGraph:
    """An equivalent graph in which a link between a column and a hidden cause runs to the column if it can."""
    score, dag = found.score, dag_of(found.parents)
    shown = slice(score.nodes)
    for column, hidden in np.argwhere(dag[shown, score.nodes :] & score.may_be_confounded[:, None]) + np.array(
        [0, score.nodes]
    ):
        ruled = np.zeros_like(dag)
        ruled[shown, shown], ruled[score.nodes :, shown] = score.required | ~score.allowed.T, True
        fixed = apply_meek_rules(dag, v_structure_edges(dag) | ruled)
        if dag[column, hidden] and not fixed[column, hidden]:
            dag = reversed_within_class(dag, fixed, int(column), int(hidden))
    return (
        score.graph(parents_of(dag), found.noisy, found.expected_moments())
        if parents_of(dag) != found.parents
        else found
    )


def as_usually_told(found: LatentGraph) -> LatentGraph:
    """A noisy column fits just as a hidden cause of it does. Little noise is told the first way, much the second."""
    score = found.score
    for hidden in (place for place in found.hidden if place >= score.nodes + score.wide):
        alone = [
            c
            for c in found.children[hidden]
            if c < score.nodes and found.parents[c] == {hidden} and not found.children[c]
        ]
        noise = {c: found.district_of[c].values[score.features.first[c], NOISE] for c in alone if score.may_be_noisy[c]}
        if (
            noise
            and len(found.children[hidden]) > 2
            and noise[column := min(noise, key=noise.__getitem__)] < _LITTLE_NOISE
        ):
            change = {child: found.parents[child] - {hidden} | {column} for child in found.children[hidden]}
            change[column] = found.parents[hidden]
            if all(own == allowed_parents(found, own, child) for child, own in change.items()):
                found = found.edited(change, found.noisy | {column})
    for column in sorted(found.noisy) if len(found.noisy) < _MANY_NOISY else ():
        children = found.children[column]
        free = all(c >= score.nodes or (score.may_be_confounded[c] and not score.required[column, c]) for c in children)
        if (
            free
            and len(children) > 1
            and found.reading_noise(column) > _MUCH_NOISE
            and not score.required[:, column].any()
        ):
            change = {child: found.parents[child] - {column} | {found.spare} for child in children}
            found = found.edited(change | {found.spare: found.parents[column], column: frozenset([found.spare])})
    return found
