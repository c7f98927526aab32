"""A 90% interval for an effect, from the models fitted to resamples.

A resample is half of the rows without replacement. Its estimate differs from the full one with variance
σ²(2/n − 1/n), which is the variance of the full estimate about the truth. So nothing needs rescaling, and the truth
is just one more draw among the resamples.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from causalvae._effects.experiment import Experiment, Question
from causalvae._effects.graph import OpenGraph
from causalvae._mechanisms.model import Model
from causalvae._summaries import Resample

TAIL = 0.05
CELLS = 200_000  # shared between the resamples


def total_interval(question: Question, resamples: Sequence[Resample], nodes: int, totals: np.ndarray) -> np.ndarray:
    """2 × outputs, holding all of `totals`. A resample that leaves the effect open counts with both of its ends."""
    found = [
        Experiment(question, Model.from_dict(one.model), _graph(one, nodes), CELLS // len(resamples)).totals()
        for one in resamples
    ]
    low = -_upper_end(np.array([-each.min(axis=0) for each in found]))
    high = _upper_end(np.array([each.max(axis=0) for each in found]))
    return np.array([np.minimum(low, totals.min(axis=0)), np.maximum(high, totals.max(axis=0))])


def _upper_end(draws: np.ndarray) -> np.ndarray:
    """The value that one more draw exceeds with probability TAIL."""
    count = len(draws)
    if TAIL * (count + 1) >= 1:
        return np.quantile(draws, 1 - TAIL, axis=0, method="weibull")
    # Too few for their largest to reach that far, so they are taken to be normal.
    return draws.mean(axis=0) + stdtrit(count - 1, 1 - TAIL) * draws.std(axis=0, ddof=1) * np.sqrt(1 + 1 / count)


def _graph(resample: Resample, nodes: int) -> OpenGraph:
    dag, undirected = np.zeros((2, nodes, nodes), dtype=bool)
    for source, target, is_open in resample.edges:
        dag[source, target], undirected[source, target] = True, is_open
    return OpenGraph(dag, undirected)
