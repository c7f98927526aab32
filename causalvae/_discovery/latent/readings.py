"""The start for a table in which every reading is noisy.

Taking the noise off the variances gives moments that, unlike expected ones, favour no graph. But it also magnifies
their sampling error, so the order search on them must charge several times the usual price for an edge.
"""

import numpy as np

from causalvae._discovery.latent.factors import StructuralEm
from causalvae._discovery.latent.search import HiddenSearch
from causalvae._monitor import Monitor
from causalvae._scm.latent.graph import LatentGraph, LatentScore

_MARKUPS = (8, 8, 4, 16, 8, 4, 2, 8, 4, 2)  # in each round; no one value suited all simulations
_FIRST_SHARE, _MOST_SHARE = 0.7, 0.95  # of the most noise that the readings could hold
_HOPELESS = 2.0  # edges behind the plain graph
_MOST_WORK = 1.5e6  # about microseconds


def with_noisy_readings(plain: LatentGraph, score: LatentScore, seed: int, monitor: Monitor) -> LatentGraph:
    """Alternate between the graph and each reading's noise."""
    em, search, limit = StructuralEm(score, seed, monitor), HiddenSearch(score, seed, monitor), score.work + _MOST_WORK
    noisy = np.flatnonzero(score.may_be_noisy).tolist()
    lines = [score.features.first[node] for node in noisy]
    precision = np.linalg.inv(score.features.gram)[lines][:, lines]

    def share_of_most(noise: np.ndarray) -> float:
        return float(np.linalg.eigvalsh(precision * np.sqrt(np.outer(noise, noise)))[-1])

    noise = np.full(len(noisy), _FIRST_SHARE / share_of_most(np.ones(len(noisy))))
    parents, found = plain.parents, list[LatentGraph]()
    for markup in _MARKUPS:
        moments = score.features.gram.copy()
        moments[lines, lines] -= noise
        search.spend(0)
        graph = em.from_true_values(moments, parents, frozenset(noisy), markup)
        found.append(graph := search.descend(graph, range(score.nodes)))
        hopeless = min(one.total for one in found) > plain.total + _HOPELESS * score.unit
        if hopeless or not graph.noisy or score.work > limit or monitor.should_stop():
            break
        # The noise of a column without effects does not show, so it is taken to be like the others'.
        shown = {node: graph.reading_noise(node) for node in graph.noisy}
        noise = np.array([shown.get(node, np.median(list(shown.values()))) for node in noisy])
        noise *= _MOST_SHARE / max(share_of_most(noise), _MOST_SHARE)
        parents = tuple(own.difference(graph.hidden) for own in graph.parents[: score.nodes])
    return min(found, key=lambda graph: graph.total)
