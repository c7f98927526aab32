"""What each mechanism misses, and which edges that could account for."""

import numpy as np

from causalvae._daggnn.scorer import Graph, Scorer
from causalvae._waves import rank_waves

_WAVES = 5
_CLEAR_DEPENDENCE = 25.0  # chance passes this for one pair in 500
_UNSEEN_MISFIT = 5.0  # under half an edge's cost, so it touches only edges that more rows than the sample's found
# Set on the Sachs, light-tunnel and SynTReN data, as the largest that leave the simulations' true edges clear.
_FULL_ROUTE = 1 / 3
_READING_NOISE = 0.01  # as a share of a column's variance
_MOST_SHARE = 0.999


def lack_of_fit(scorer: Scorer, graph: Graph) -> np.ndarray:
    """For each node, the score that its mechanism misses, by a χ² test of its residual against each parent."""
    missed = np.zeros(len(graph))
    for node, parents in enumerate(graph):
        if parents and not scorer.data.coarse[node] and not scorer.family(node, parents).plain:
            sample, inputs = scorer.sample_for(node), [scorer.data.coding.members[p][0] for p in sorted(parents)]
            residual = rank_waves(scorer.fit(node, parents)[0].residual.T, _WAVES)[:, 0]
            products = np.tensordot(rank_waves(sample.values[inputs].T, _WAVES), residual, (0, 0))
            missed[node] = (products**2).sum(axis=(1, 2)).max() / sample.rows - _WAVES**2
    return np.where(missed > _CLEAR_DEPENDENCE, missed, 0)


def doubtful_edges(scorer: Scorer, graph: Graph, strength: np.ndarray, misfit: np.ndarray) -> np.ndarray:
    """The edges that misfit at their own ends, or a little noise in the target's other causes, could account for.

    Either needs a route: the source must say much about those other causes. Then it can make up for a mechanism that
    is a little wrong, or for a cause that is read with noise.
    """
    doubtful = np.zeros(strength.shape, bool)
    for node, parents in enumerate(graph):
        if len(parents) < 2:
            continue
        glance, rows = scorer.glance(node), scorer.sample_for(node).rows
        missed = max(misfit[[node, *parents]].max(), _UNSEEN_MISFIT) / rows
        gain = scorer.family(node, frozenset()).deviance - scorer.family(node, parents).deviance
        signal = _odds(-np.expm1(-max(gain, 0) / rows))
        for parent in parents:
            route = glance.explained(parent, parents - {parent})
            by_misfit = 2 * missed * min(route / _FULL_ROUTE, 1)
            # Noise ν in a cause leaves ν of the signal unexplained, and the source recovers ν·odds(route) of that.
            by_noise = _READING_NOISE**2 * signal * _odds(route)
            doubtful[parent, node] = strength[parent, node] < by_misfit or _odds(strength[parent, node]) < by_noise
    return doubtful & ~scorer.data.constraints.required


def _odds(share: float) -> float:
    return min(share, _MOST_SHARE) / (1 - min(share, _MOST_SHARE))
