"""Settling when whole blocks of columns are absent from many rows.

Drawn values only echo the graph that they were drawn from: they hide a missing edge and vouch for a false one. So
the edges between two blocks are judged on the rows that show both, and draws stand in only for the other parents.
"""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from causalvae._daggnn.data import Data
from causalvae._daggnn.scorer import Graph, Scorer, dag_of
from causalvae._daggnn.settle import settle
from causalvae._knowledge.constraints import Constraints
from causalvae._learners.monitor import Monitor

_OFTEN_ABSENT = 0.2
_MOST_BLOCKS = 8
_FEWEST_ROWS = 30


def absent_blocks(data: Data) -> np.ndarray:
    """Blocks × nodes: the modalities, or else nodes that are often missing together; then the rest. Empty if none."""
    missing = data.missing[[members[0] for members in data.coding.members]]
    often = missing.mean(axis=1) > _OFTEN_ABSENT
    if len(data.modalities):
        blocks = [modality for modality in data.modalities if often[modality].any()]
    else:
        pattern = np.unique(np.packbits(missing, axis=1), axis=0, return_inverse=True)[1]
        blocks = [pattern == own for own in dict.fromkeys(pattern[often].tolist())]
    if not 0 < len(blocks) <= _MOST_BLOCKS:
        return np.zeros((0, data.nodes), bool)
    return np.array([block for block in (*blocks, ~np.any(blocks, axis=0)) if block.any()])


def settle_by_blocks(scorer: Scorer, graph: Graph, blocks: np.ndarray, monitor: Monitor) -> Graph:
    data = scorer.data
    shown = blocks @ ~data.missing[[members[0] for members in data.coding.members]]
    for one, other in combinations_with_replacement(range(len(blocks)), 2):
        rows = shown[one] & shown[other]
        if rows.sum() < _FEWEST_ROWS:
            continue
        free = np.outer(blocks[one], blocks[other]) | np.outer(blocks[other], blocks[one])
        held = data.constraints.required | (dag_of(graph) & ~free)
        part = replace(data.take(rows), constraints=Constraints((data.allowed & free) | held, held))
        on_part = scorer.on(part, np.ascontiguousarray(scorer.sample.values[:, rows]))
        graph = settle(on_part, graph, np.flatnonzero(blocks[one] | blocks[other]).tolist(), monitor)
    return graph
