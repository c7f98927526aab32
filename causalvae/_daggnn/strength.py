"""How much each edge matters: `1 − exp(−2Δ/n)`, where Δ is the log-likelihood lost without it."""

import numpy as np

from causalvae._daggnn.scorer import Graph, Parents, Scorer
from causalvae._mechanisms.sample import DOMAIN
from causalvae._mechanisms.terms import lines

_OPTIMISM = 0.25  # about the degrees of freedom in a unit of complexity


def strengths(scorer: Scorer, graph: Graph) -> np.ndarray:
    matrix = np.zeros((len(graph), len(graph)))
    for node, parents in enumerate(graph):
        matrix[sorted(parents), node] = _strengths_into(scorer, node, parents)
    return matrix


def drop_weak(scorer: Scorer, graph: Graph, floor: float) -> Graph:
    """Delete each node's weakest edge while it is under the floor, since the rest grow stronger without it."""
    kept, chance = list(graph), -np.expm1(-np.log(scorer.data.rows) / scorer.data.rows)
    for node in range(len(graph)):
        while parents := sorted(kept[node]):
            strength = np.where(
                scorer.data.constraints.required[parents, node], 1, _strengths_into(scorer, node, kept[node])
            )
            if strength.min() >= max(floor, chance):
                break
            kept[node] -= {parents[strength.argmin()]}
    return tuple(kept)


def _strengths_into(scorer: Scorer, node: int, parents: Parents) -> np.ndarray:
    """In the order of the sorted parents."""
    whole, rows = scorer.family(node, parents), scorer.sample_for(node).rows
    if whole.plain and scorer.data.coding.nodes[node].size == 1 and not scorer.data.coding.nodes[node].levels:
        return _partial_r_squared(scorer, node, parents, whole.warped)
    others = [scorer.family(node, parents - {parent}) for parent in sorted(parents)]
    # Parameters beyond an edge's first gain something by chance, which is taken off.
    lost = [o.deviance - whole.deviance - _OPTIMISM * (whole.complexity - o.complexity - np.log(rows)) for o in others]
    return -np.expm1(-np.maximum(lost, 0) / rows)


def _partial_r_squared(scorer: Scorer, node: int, parents: Parents, warped: bool) -> np.ndarray:
    sample, members = scorer.sample_for(node), scorer.data.coding.members
    blocks = [lines(sample, members[parent], warped) for parent in sorted(parents)]
    rows = np.vstack([*blocks, sample.line(DOMAIN, False), sample.target(members[node][0], warped)])
    rows -= rows.mean(axis=1, keepdims=True)
    precision = np.linalg.inv(rows @ rows.T / sample.rows + 1e-10 * np.eye(len(rows)))
    ends = np.cumsum([len(block) for block in blocks])
    spans = [slice(end - len(block), end) for end, block in zip(ends, blocks, strict=True)]
    return (
        np.array([precision[-1, s] @ np.linalg.solve(precision[s, s], precision[-1, s]) for s in spans])
        / precision[-1, -1]
    )
