"""Sorting the linked pairs of two graphs on the same nodes. An edge without a direction is true both ways."""

from dataclasses import dataclass

import numpy as np

from causalvae._graph.dags import is_dag
from causalvae._graph.equivalence import equivalence_class
from causalvae._metrics.named import NamedGraph


@dataclass(frozen=True, eq=False)
class Pairs:
    """Disjoint sets of pairs, each as an upper-triangular matrix."""

    right: np.ndarray
    reversed: np.ndarray
    extra: np.ndarray
    missing: np.ndarray


def sort_pairs(estimate: np.ndarray, truth: np.ndarray) -> Pairs:
    found, real, agree = _either_way(estimate), _either_way(truth), _either_way(estimate & truth)
    return Pairs(right=agree, reversed=found & real & ~agree, extra=found & ~real, missing=real & ~found)


def pairs_that_differ(first: np.ndarray, second: np.ndarray) -> int:
    return int(_either_way(first != second).sum())


def class_of(graph: NamedGraph) -> np.ndarray:
    """A DAG's equivalence class. A graph with two-way arcs or a cycle is taken as it stands."""
    return equivalence_class(graph.arcs) if is_dag(graph.arcs) else graph.marks


def intervention_distance(estimate: np.ndarray, truth: np.ndarray) -> int | None:
    """SID, which is defined between DAGs only."""
    import gadjid

    if not (is_dag(estimate) and is_dag(truth)):
        return None
    if len(truth) < 2:
        return 0
    return gadjid.sid(truth.astype(np.int8), estimate.astype(np.int8), edge_direction="from row to column")[1]


def _either_way(matrix: np.ndarray) -> np.ndarray:
    return np.triu(matrix | matrix.T, 1)
