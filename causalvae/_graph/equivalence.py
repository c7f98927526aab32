"""Markov equivalence. In a partly directed graph, an undirected edge is true in both directions."""

from collections import defaultdict

import numpy as np

from causalvae._graph.dags import edge_list, is_dag, parents_of, topological_order, walk


def v_structure_edges(dag: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The edges a → c that meet some b → c with a and b unlinked, and with `weights` whose product passes 1."""
    graph, colliding = parents_of(dag), np.zeros_like(dag)
    for child, parents in enumerate(graph):
        weight = {parent: np.inf if weights is None else weights.item(parent, child) for parent in parents}
        for a in parents:
            colliding[a, child] = any(
                b != a and a not in graph[b] and weight[a] * weight[b] > 1 for b in parents - graph[a]
            )
    return colliding


def apply_meek_rules(dag: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """The edges of `dag` whose direction follows from the `fixed` ones by Meek's four rules."""
    fixed, edges = fixed & dag, edge_list(dag)
    # Sets, so that the work does not grow with the number of nodes that are far away.
    linked, into, out_of = (defaultdict[int, set[int]](set) for _ in range(3))

    def fix(a: int, b: int) -> None:
        fixed[a, b] = True
        out_of[a].add(b)
        into[b].add(a)

    def compelled(a: int, b: int) -> bool:
        if into[a] - linked[b] or out_of[a] & into[b]:
            return True
        loose_at_a = linked[a] - out_of[a] - into[a]
        into_b = loose_at_a & into[b]
        if any(into_b - linked[c] - {c} for c in into_b):
            return True
        return any(out_of[c] & linked[a] & into[b] for c in loose_at_a - linked[b] - {b})

    for a, b in edges:
        linked[a].add(b)
        linked[b].add(a)
        if fixed[a, b]:
            fix(a, b)
    while found := [(a, b) for a, b in edges if b not in out_of[a] and compelled(a, b)]:
        for a, b in found:
            fix(a, b)
    return fixed


def equivalence_class(dag: np.ndarray) -> np.ndarray:
    """The CPDAG of a DAG."""
    return dag | (dag & ~apply_meek_rules(dag, v_structure_edges(dag))).T


def reversed_within_class(dag: np.ndarray, fixed: np.ndarray, source: int, target: int) -> np.ndarray:
    """An equivalent DAG that keeps the `fixed` edges, reverses one that is not, and turns few others."""
    turned = redirected(dag, dag & ~fixed, [(target, source)])
    return dag if turned is None else turned


def redirected(dag: np.ndarray, undirected: np.ndarray, arrows: list[tuple[int, int]]) -> np.ndarray | None:
    """The DAG with these `arrows`, which meet, for some of its `undirected` edges, and the rest turned to suit."""
    loose = undirected | undirected.T
    # Only the undirected edges that are connected to these can be affected.
    group = list(walk(arrows[0][1], lambda node: np.flatnonzero(loose[node]).tolist()))
    within = np.ix_(group, group)
    own, loose = dag[within], loose[within]
    directed = own & ~loose
    for source, target in (map(group.index, arrow) for arrow in arrows):
        loose[source, target] = loose[target, source] = False
        directed[source, target] = True
    if (extended := extension(directed, loose, topological_order(own))) is None:
        return None
    turned = dag.copy()
    turned[within] = extended
    return turned if is_dag(turned) else None  # knowledge can tie the group to nodes outside it


def extension(directed: np.ndarray, loose: np.ndarray, order: list[int] | None = None) -> np.ndarray | None:
    """A DAG that directs the `loose` edges and makes no new v-structure, if there is one.

    Sinks are peeled off as in Dor and Tarsi (1992), the latest in `order` first.
    """
    directed, near = directed.copy(), directed | directed.T | loose | np.eye(len(loose), dtype=bool)
    waiting, alive = (order or topological_order(directed))[::-1], np.ones(len(loose), bool)

    def can_be_last(node: int) -> bool:
        return not (directed[node] & alive).any() and near[np.ix_(loose[node] & alive, near[node] & alive)].all()

    while waiting:
        if (last := next(filter(can_be_last, waiting), None)) is None:
            return None
        directed[loose[last] & alive, last] = True
        alive[last] = False
        waiting.remove(last)
    return directed


def visible_edges(dag: np.ndarray, firm: np.ndarray, hidden: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The arrows a → b that no hidden common cause could stand in for or stand beside (Zhang 2008).

    Some c has a `firm` arrow into a and no link with b, so a is an instrument's only way to b. With a hidden cause of a
    and b, c and b would be dependent given a, by about the product of the two edges' `weights`, which must pass 1.
    """
    causes, witnesses = parents_of(dag & hidden[:, None]), parents_of(firm)
    visible = np.zeros_like(dag)

    def linked(a: int, b: int) -> bool:
        return bool(dag[a, b] or dag[b, a] or causes[a] & causes[b])

    for a, b in edge_list(firm):
        if not (hidden[a] or hidden[b] or causes[a] & causes[b]):
            visible[a, b] = any(weights[c, a] * weights[a, b] > 1 and not linked(c, b) for c in witnesses[a])
    return visible
