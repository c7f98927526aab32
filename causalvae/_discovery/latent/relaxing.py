"""A kick that gives a part of the graph more edges and hidden causes than it needs, and lets a penalty choose."""

import numpy as np

from causalvae._discovery.latent.moves import Kicked, allowed_parents, neighbours
from causalvae._graph.dags import Graph, dag_of, topological_order
from causalvae._scm.latent.districts import NOISE, Family, Values
from causalvae._scm.latent.graph import LatentGraph
from causalvae._scm.latent.shrinking import Shrunk

_PART, _BROAD_PART = (8, 13), 20  # columns; a broad part is offered only hidden causes, and the other every edge too
_BROAD = 1 / 3  # of the parts
_MOST_WEIGHTS = 260
_NEW_WEIGHT, _OLD_WEIGHT = 0.2, 0.5  # to start from: in deviations of the child's noise, and as a share of the fit


def relax(graph: LatentGraph, rng: np.random.Generator) -> Kicked:
    """None if the part has too many weights to fit quickly."""
    score, features, broad = graph.score, graph.score.features, graph.is_plain or rng.random() < _BROAD
    part = _crowded_part(graph, _BROAD_PART if broad else int(rng.integers(*_PART)), rng)
    nearby = {family.node for node in part for family in graph.district_of[node].families}
    further = rng.integers(2, 4) if broad and not graph.hidden else rng.integers(1, 3)
    parents = [*graph.parents, *[frozenset[int]()] * further]
    spare = [place for place in range(score.nodes, len(parents)) if place not in graph.hidden]
    causes = [*nearby.intersection(graph.hidden), *spare[:further]]
    order = _some_order(graph.parents, rng)
    for node in part:
        earlier = {*order[: order.index(node)], *(cause for cause in causes if not parents[cause])}
        parents[node] |= allowed_parents(graph, earlier.intersection(causes if broad else [*causes, *part]), node)
    families = tuple(Family(node, parents[node], node in graph.noisy) for node in sorted(nearby.union(causes)))
    edges = [(parent, family.node) for family in families for parent in family.parents]
    if not part or sum(len(features.of(*edge)) * len(features.of(edge[1])) for edge in edges) > _MOST_WEIGHTS:
        return None
    prices = {edge: score.price(*edge) for edge in edges if max(edge) >= score.nodes or not score.required[edge]}
    shrunk = Shrunk(features, families, _start(graph, families, rng), prices, score.unit)
    score.work += shrunk.work
    for parent, child in shrunk.vanished():
        parents[child] -= {parent}
    return graph.refitted(tuple(parents), shrunk.values), frozenset()


def _crowded_part(graph: LatentGraph, size: int, rng: np.random.Generator) -> list[int]:
    """The columns nearest to one that is drawn by its triangles, which are the traces of hidden causes."""
    linked, free = neighbours(graph), np.flatnonzero(graph.score.may_be_confounded).tolist()
    triangles = np.array([0.1 + sum(len(linked[node] & linked[other]) for other in linked[node]) for node in free])
    centre = free[rng.choice(len(free), p=triangles / triangles.sum())]
    near = linked[centre] | {centre}
    closeness = {
        n: 9 * (n == centre) + 3 * (n in near) + len(linked[n] & near) + rng.random() for n in free if linked[n]
    }
    return sorted(closeness, key=closeness.__getitem__, reverse=True)[:size]


def _some_order(parents: Graph, rng: np.random.Generator) -> list[int]:
    shuffled = rng.permutation(len(parents))
    return shuffled[topological_order(dag_of(parents)[np.ix_(shuffled, shuffled)])].tolist()


def _start(graph: LatentGraph, families: tuple[Family, ...], rng: np.random.Generator) -> Values:
    features, values = graph.score.features, Values()
    for district in dict.fromkeys(graph.district_of[node] for node, _, _ in families if node in graph.district_of):
        values |= {key: value * (_OLD_WEIGHT if key[1] >= 0 else 1) for key, value in district.values.items()}
    for node, parents, _ in families:
        for parent in sorted(parents - graph.parents[node]) if parents else ():
            for feature in features.of(node):
                spread = _NEW_WEIGHT * values[feature, NOISE] ** 0.5
                values |= {(feature, at): spread * rng.standard_normal() for at in features.of(parent, node)}
    return values
