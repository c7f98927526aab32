"""Each edge's `weight`: the standardised slope of its fitted curve."""

from collections.abc import Mapping

import numpy as np

from causalvae._data.columns.coding import Levels, Numbers
from causalvae._scm.mechanisms.curves import bins_of, local_effects, slope_of
from causalvae._scm.mechanisms.mechanism import Mechanism, NumberMechanism
from causalvae._scm.mechanisms.sample import DOMAIN, Sample
from causalvae._scm.score import Scorer

_SLOPE_ROWS = 5000
_CONSTANT = 1e-9  # a deviation, in standard units


def edge_weights(scorer: Scorer, dag: np.ndarray, mechanisms: Mapping[int, Mechanism]) -> np.ndarray:
    """NaN where an end has no single direction, or the curve turns. Only the cells of edges have a meaning."""
    coding = scorer.data.coding
    signs = np.array([_sign(node) for node in coding.nodes])
    weights = np.outer(signs, signs)
    for node in np.flatnonzero(~np.isnan(signs)).tolist():
        mechanism, sample = mechanisms[coding.members[node][0]], scorer.sample_for(node)
        by_domain = [np.flatnonzero(sample.codes(DOMAIN) == at) for at in range(sample.variables[DOMAIN].levels)]
        for parent in np.flatnonzero(dag[:, node] & ~np.isnan(signs)).tolist():
            cause = coding.members[parent][0]
            rows, spreads = _where_both_vary(sample.values[[cause, mechanism.child]], by_domain)
            slope = _average_slope(mechanism, sample, rows[:_SLOPE_ROWS], cause)
            weights[parent, node] *= slope * spreads[0] / (spreads[1] + _CONSTANT)
    return weights


def _sign(node: Numbers | Levels) -> float:
    """Whether the variable rises with the user's column. A yes/no column rises from its first level to its second."""
    if isinstance(node, Levels):
        return 1.0 - 2 * node.order[0] if node.levels == 2 else np.nan
    return node.loadings[0, 0] if len(node.columns) == 1 else np.nan


def _where_both_vary(ends: np.ndarray, by_domain: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the first such domain, which is the reference if it can be, and each end's deviation there."""
    for rows in by_domain:
        if len(rows) and (spreads := ends.take(rows, axis=1).std(axis=1)).min() > _CONSTANT:
            return rows, spreads
    return np.arange(ends.shape[1]), ends.std(axis=1)


def _average_slope(mechanism: Mechanism, sample: Sample, rows: np.ndarray, parent: int) -> float:
    if isinstance(mechanism, NumberMechanism) and not mechanism.warp:
        line, *curves = mechanism.mean.terms
        if not (curves or line.warped):
            earlier = line.inputs[: line.inputs.index(parent)]
            return float(mechanism.mean.weights[1 + sum(len(sample.line(other, False)) for other in earlier)])

    def mean_at(chosen: np.ndarray, cause: np.ndarray) -> np.ndarray:
        inputs, values = [*mechanism.parents, DOMAIN], np.empty((len(sample.values), len(chosen)))
        values[inputs] = sample.values[np.ix_(inputs, rows[chosen])]
        values[parent] = cause
        return np.atleast_2d(mechanism.expected(Sample(sample.variables, values)))[-1]

    if not np.ptp(x := sample.values[parent, rows]):
        return 0.0
    if len(bins := bins_of(x)) < 2:  # a cause that is nearly constant has no plot, but still a weight
        bins = bins_of(x, fewest=1)
    centres, heights = local_effects(x, bins, mean_at)
    return slope_of(centres, heights[:, 0], np.array([len(members) for members in bins]))
