"""Narrow hidden causes in a table of straight lines whose noise is not normal.

There a hidden cause leaves noises dependent, which the covariances do not show. So does a curve, so the result stands
only if the covariances call for hidden causes too, and no dependence is left anywhere.
"""

from dataclasses import replace

import numpy as np

from causalvae._discovery.latent.factors import StructuralEm
from causalvae._discovery.latent.search import SUSPECT, HiddenSearch
from causalvae._graph.dags import Graph, dag_of
from causalvae._monitor import Monitor
from causalvae._scm.data import Data
from causalvae._scm.latent.graph import LatentGraph
from causalvae._scm.latent.hidden import Linearised
from causalvae._scm.score import Scorer

# In edges. Set on simulations with hidden causes, and on others with a few curves, warps or uneven spreads instead.
_SURCHARGE = 0.3  # a hidden cause excuses the dependence that chance leaves, too
_LEAST_DEPENDENCE, _MOST_LEFT = 3.0, 2.0  # in all, without hidden causes; of any pair, with them
_HOPEFUL, _ENOUGH = 0.5, 1.5  # by the covariances alone; curves gained at most 0.5
_MOST_SUSPECT = 0.3  # of the edges
_MOST_KURTOSIS = 20.0  # an exponential noise has 9; gross errors in a column pass for a hidden cause behind it
_MOST_NODES = 60  # each step tests every pair
_FIRST_WORK, _EXPLORING_WORK = 2e6, 8e6  # about microseconds


def find_by_shapes(
    graph: Graph, scorer: Scorer, everything: Data, seed: int, monitor: Monitor
) -> tuple[Linearised, LatentGraph, HiddenSearch] | None:
    """`graph` is the best without hidden causes."""
    data = scorer.data
    if not _suits(graph, scorer):
        return None
    linearised = Linearised(scorer, everything, False, np.zeros((data.nodes,) * 2, bool))
    score = replace(linearised.score, shapes=linearised.shapes(), surcharge=_SURCHARGE)
    given, dag = score.graph(graph), dag_of(graph)
    suspect = given.dependence > SUSPECT * score.unit
    if given.dependence[suspect].sum() / 2 < _LEAST_DEPENDENCE * score.unit or suspect[dag].mean() > _MOST_SUSPECT:
        return None
    plain = StructuralEm(score, seed, monitor).without_hidden(given)

    def normal_gain(found: LatentGraph) -> float:
        return (plain.normal_total - found.normal_total) / score.unit + _SURCHARGE * len(found.hidden)

    search = HiddenSearch(score, seed, monitor)
    search.spend(_FIRST_WORK)
    best = search.first_pass(search.mended(given))
    if normal_gain(best) < _HOPEFUL:
        return None
    search.spend(_EXPLORING_WORK)
    best = search.explore(best)
    if normal_gain(best) < _ENOUGH or best.dependence.max() > _MOST_LEFT * score.unit or best.is_plain:
        return None
    return linearised, best, search


def _suits(graph: Graph, scorer: Scorer) -> bool:
    """Whether every node is one smooth number, and the noises are not all normal, but free of gross errors."""
    data = scorer.data
    if data.given or data.coarse.any() or data.ever_intervened.any() or len(data.node_of_variable) > data.nodes:
        return False
    if data.nodes > _MOST_NODES or not any(graph) or len(scorer.nonlinear_nodes(graph)) <= data.nodes // 10:
        return False
    return all((scorer.residual(node, parents) ** 4).mean() < _MOST_KURTOSIS for node, parents in enumerate(graph))
