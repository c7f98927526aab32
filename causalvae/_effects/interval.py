"""A 90% interval for an effect: the regression's own, widened by what the graphs of any resamples would adjust for."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, stdtrit

from causalvae._effects.adjustment import Response
from causalvae._effects.experiment import Experiment
from causalvae._effects.graph import OpenGraph
from causalvae._summaries import Resample

TAIL = 0.05
_UNSEEN = 4.2  # standard errors: about the root of an edge's cost, and so the largest effect that is left out


def total_interval(
    experiment: Experiment, totals: list[Response], weights: np.ndarray, resamples: Sequence[Resample]
) -> np.ndarray:
    """2 × outputs, around all of `totals`."""
    ends = [end for total in totals for end in _own_interval(total, weights)]
    if not (experiment.has_moments or experiment.graph.reaches(*experiment.ends)):
        ends += [sign * _UNSEEN * totals[0].contrast(weights)[1] for sign in (-1, 1)]
    if len(resamples) > 1 and experiment.has_moments:
        nodes = len(experiment.graph.dag)
        found = [[r.contrast(weights) for r in experiment.totals_in(_graph(one, nodes))] for one in resamples]
        # The model's correction of the regression is taken to hold in every graph.
        shift = totals[0].contrast(weights)[0] - experiment.totals_in(experiment.graph)[0].contrast(weights)[0]
        for side in (-1, 1):
            # A resample that leaves the effect open counts with its farthest answer.
            sizes, errors = np.transpose([_farthest(np.array(answers), side) for answers in found], (1, 0, 2))
            ends.append(side * upper_end(side * (sizes + shift * (errors > 0)), errors))
    return np.array([np.min(ends, axis=0), np.max(ends, axis=0)])


def upper_end(means: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """For each column, the value that an even mixture of normal distributions exceeds with probability TAIL."""
    low, high = (means - 2 * errors).min(axis=0), (means + 2 * errors).max(axis=0)
    for _ in range(50):
        middle = (low + high) / 2
        above = ndtr((means - middle) / (errors + 1e-300)).mean(axis=0) > TAIL
        low, high = np.where(above, middle, low), np.where(above, high, middle)
    return high


def ratio_interval(total: Response, weights: np.ndarray) -> tuple[float, tuple[float, float]] | None:
    """The risk ratio of a yes/no outcome's second level, and its interval by the delta method."""
    risk = total.mean[:, 1]
    if not (risk > 0).all():
        return None
    log_ratio = Response(np.log(risk)[:, None], total.covariance[1:] / np.outer(risk, risk), total.freedom)
    low, high = np.exp(np.clip(_own_interval(log_ratio, weights), -50, 50))[:, 0].tolist()
    return float(np.exp(np.clip(log_ratio.contrast(weights)[0][0], -50, 50))), (low, high)


def _own_interval(total: Response, weights: np.ndarray) -> list[np.ndarray]:
    size, error = total.contrast(weights)
    return [size + side * stdtrit(min(total.freedom, 1e9), 1 - TAIL) * error for side in (-1, 1)]


def _farthest(answers: np.ndarray, side: int) -> np.ndarray:
    """From graphs × (size, error) × outputs."""
    return answers[np.argmax(side * answers[:, 0], axis=0), :, np.arange(answers.shape[2])].T


def _graph(resample: Resample, nodes: int) -> OpenGraph:
    dag, undirected = np.zeros((2, nodes, nodes), dtype=bool)
    for source, target, is_open in resample.edges:
        dag[source, target], undirected[source, target] = True, is_open
    return OpenGraph(dag, undirected)
