"""Narrow hidden causes in a table of straight lines whose noise is not normal.

There a hidden cause leaves noises dependent, which the covariances do not show. So does a curve, so the result stands
only if the covariances call for hidden causes too, and no dependence is left anywhere.
"""

from dataclasses import replace

import numpy as np

from causalvae._discovery.latent.factors import StructuralEm
from causalvae._discovery.latent.judge import Evidence
from causalvae._discovery.latent.search import SUSPECT, HiddenSearch
from causalvae._discovery.state import State
from causalvae._graph.dags import Graph, dag_of
from causalvae._scm.latent.graph import LatentGraph
from causalvae._scm.latent.hidden import Linearised, curved_pairs, is_bent
from causalvae._scm.score import Scorer

# In edges. Set on simulations with hidden causes, and on others with a few curves, warps or uneven spreads instead.
_SURCHARGE = 0.3  # a hidden cause excuses the dependence that chance leaves, too
_MOST_LEFT = 2.0  # of the dependence of any pair
_HOPEFUL_SAVING, _HOPEFUL_GAIN = 0.5, 10.0  # after a first pass: by the covariances alone, or in all
_HOPEFUL_SHARE = 0.3  # of all dependence, that a first pass leaves
_MOST_SUSPECT = 0.5  # of the edges, beyond the few that one hidden cause makes
_MOST_TIES = 0.03  # the chance that two rows are equal; coarser rounding leaves dependence of its own
_MOST_KURTOSIS = 20.0  # an exponential noise has 9; gross errors in a column pass for a hidden cause behind it
_FIRST_WORK, _EXPLORING_WORK = 0.7e6, 4e6  # about microseconds, for 20 nodes or more
_ANNEALING_RUNS = 3


def find_by_shapes(state: State) -> tuple[Linearised, LatentGraph, HiddenSearch] | None:
    """The state's graph is the best without hidden causes."""
    graph, scorer, seed, monitor = state.graph, state.scorer, state.settings.seed, state.monitor
    if state.data.given or not any(graph) or not scorer.is_flexible(graph):
        return None
    smooth = _smooth_nodes(graph, scorer)
    if smooth.mean() < 0.5 or is_bent(curved_pairs(scorer, graph, False), graph):
        return None
    linearised = Linearised(scorer, state.everything, False, np.zeros((len(graph),) * 2, bool))
    score = replace(linearised.score, shapes=linearised.shapes(smooth), surcharge=_SURCHARGE)
    given, dag = score.graph(graph), dag_of(graph)
    suspect = given.dependence > SUSPECT * score.unit
    if not suspect.any() or suspect[dag].sum() > _MOST_SUSPECT * dag.sum() + 1:
        return None
    plain = StructuralEm(score, seed, monitor).without_hidden(given)

    def evidence(found: LatentGraph) -> Evidence:
        gain = (min(plain.total, given.total) - found.total) / score.unit
        by_covariances = (plain.normal_total - found.normal_total) / score.unit + _SURCHARGE * len(found.hidden)
        return Evidence(len(found.hidden) + len(found.noisy), gain, gain, by_covariances, exact=False)

    search, effort = HiddenSearch(score, seed, monitor), min(len(graph) / 20, 1) ** 2
    search.spend(effort * _FIRST_WORK)
    best = search.first_pass(search.mended(given))
    for _ in range(_ANNEALING_RUNS):
        search.spend(effort * _FIRST_WORK)
        best = min(best, search.first_pass(search.annealed(plain.parents)), key=lambda one: one.total)
        so_far = evidence(best)
        is_hopeful = so_far.saved > _HOPEFUL_SAVING or so_far.gain > _HOPEFUL_GAIN
        if not is_hopeful or best.dependence.sum() > _HOPEFUL_SHARE * given.dependence.sum():
            return None
    search.spend(effort * _EXPLORING_WORK)
    best = search.explore(best)
    if best.dependence.max() > _MOST_LEFT * score.unit or not evidence(best).convinces:
        return None
    return linearised, best, search


def _smooth_nodes(graph: Graph, scorer: Scorer) -> np.ndarray:
    """Those whose noise has a shape to go by: single numbers with few ties and no gross errors, never set by hand."""
    data = scorer.data
    single = [len(members) == 1 for members in data.coding.members]
    tame = [(scorer.residual(node, parents) ** 4).mean() < _MOST_KURTOSIS for node, parents in enumerate(graph)]
    return np.asarray((data.ties < _MOST_TIES) & ~data.is_category & ~data.ever_intervened & single & tame)
