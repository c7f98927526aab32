"""Which column to set in an experiment. Setting one shows which way each of its links points."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from causalvae._graph.dags import steps_to
from causalvae._graph.draws import reversals
from causalvae._graph.graph import Edge
from causalvae._scm.record import Record
from causalvae._stats.groups import means_by

_EVIDENCE = 25.0  # the χ² that a link should reach in the new rows, so that it clears the learner's margin
_FEWEST_ROWS = 50
_SHUFFLES = 4


@dataclass(frozen=True)
class Experiment:
    column: str
    doubt_removed: float  # as a share of all the doubt about directions
    open_edges: int  # at the column itself
    rows: int  # roughly, to show the weakest of them


def experiments(record: Record, target: str | None = None) -> list[Experiment]:
    """Best first. Doubt is the summed entropy of the open edges: all, or those that may lead to `target`."""
    edges = [edge for edge in record.edges if edge.oriented_by == "none" and edge.p_arrow is not None]
    if not edges:
        return []
    turned, rng = reversals(edges), np.random.default_rng(0)
    doubt = _entropy(np.array([edge.p_arrow for edge in edges])) * _bear_on(target, edges, record)
    found = []
    for node in record.nodes:
        own = np.array([node in (edge.source, edge.target) for edge in edges])
        if node in record.hinted or not own.any():  # nobody can set an age or a year
            continue
        outcome = np.unique(turned[:, own], axis=0, return_inverse=True)[1].ravel()
        # Any division of so few draws makes them look more alike, so the gain is over a random one.
        by_chance = np.mean([_doubt_left(turned, rng.permutation(outcome)) for _ in range(_SHUFFLES)], axis=0)
        knock_on = (by_chance - _doubt_left(turned, outcome)) / np.maximum(by_chance, 1e-9)
        removed = doubt[own].sum() + max((doubt * knock_on)[~own].sum(), 0)
        weakest = min(edge.strength for edge, touches in zip(edges, own, strict=True) if touches)
        rows = max(float(f"{_EVIDENCE / max(weakest, 1e-4):.1g}"), _FEWEST_ROWS)
        if removed > 0:
            found.append(Experiment(node, round(float(removed / doubt.sum()), 3), int(own.sum()), int(rows)))
    return sorted(found, key=lambda experiment: (-experiment.doubt_removed, experiment.rows))


def _entropy(chance: np.ndarray) -> np.ndarray:
    return np.asarray(entr(chance) + entr(1 - chance))


def _doubt_left(turned: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """Each edge's entropy once the `outcome` of a draw is known."""
    return np.asarray(np.bincount(outcome) @ _entropy(means_by(outcome, turned.astype(float))) / len(outcome))


def _bear_on(target: str | None, edges: list[Edge], record: Record) -> np.ndarray:
    if target is None:
        return np.ones(len(edges), bool)
    steps = steps_to(record.graph.position[target], record.graph.possible)
    return np.isfinite(steps[[record.graph.position[edge.source] for edge in edges]])
