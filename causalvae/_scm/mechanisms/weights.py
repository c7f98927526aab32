"""Each edge's `weight`: the standardised slope of its fitted effect."""

from collections.abc import Mapping

import numpy as np

from causalvae._data.columns.coding import Levels, Numbers
from causalvae._scm.mechanisms.mechanism import Mechanism, NumberMechanism
from causalvae._scm.mechanisms.sample import DOMAIN, Sample
from causalvae._scm.score import Scorer

_SLOPE_ROWS = 1000


def edge_weights(scorer: Scorer, dag: np.ndarray, mechanisms: Mapping[int, Mechanism]) -> np.ndarray:
    """NaN where an end has no single direction. Only the cells of edges have a meaning."""
    coding = scorer.data.coding
    signs = np.array([_sign(node) for node in coding.nodes])
    weights = np.outer(signs, signs)
    for node in np.flatnonzero(~np.isnan(signs)).tolist():
        mechanism, sample = mechanisms[coding.members[node][0]], scorer.sample_for(node)
        by_domain = [np.flatnonzero(sample.codes(DOMAIN) == at) for at in range(sample.variables[DOMAIN].levels)]
        for parent in np.flatnonzero(dag[:, node] & ~np.isnan(signs)).tolist():
            weights[parent, node] *= _standard_slope(mechanism, sample, coding.members[parent][0], by_domain)
    return weights


def _sign(node: Numbers | Levels) -> float:
    """Whether the variable rises with the user's column. A yes/no column rises from its first level to its second."""
    if isinstance(node, Levels):
        return 1.0 - 2 * node.order[0] if node.levels == 2 else np.nan
    return node.loadings[0, 0] if len(node.columns) == 1 else np.nan


def _standard_slope(mechanism: Mechanism, sample: Sample, parent: int, by_domain: list[np.ndarray]) -> float:
    """In the reference domain, like curves and effects, or else in the first where both ends vary."""
    ends = sample.values[[parent, mechanism.child]]
    varying = (rows for rows in by_domain if len(rows) and np.ptp(ends.take(rows, axis=1), axis=1).all())
    rows = next(varying, np.arange(sample.rows))
    cause, effect = ends.take(rows, axis=1).std(axis=1) + 1e-9
    return _average_slope(mechanism, sample, rows[:_SLOPE_ROWS], parent) * float(cause / effect)


def _average_slope(mechanism: Mechanism, sample: Sample, rows: np.ndarray, parent: int) -> float:
    """Between values that the parent really takes: a slope at a point can be wild at the ends or between counts."""
    if isinstance(mechanism, NumberMechanism) and not mechanism.warp:
        line, *curves = mechanism.mean.terms
        if not (curves or line.warped) and np.ptp(sample.values[parent, rows]):
            earlier = line.inputs[: line.inputs.index(parent)]
            return float(mechanism.mean.weights[1 + sum(len(sample.line(other, False)) for other in earlier)])
    inputs = [*mechanism.parents, DOMAIN]
    values = np.empty((len(sample.values), len(rows)))
    values[inputs] = sample.values[inputs][:, rows]
    before, step = mechanism.expected(Sample(sample.variables, values)), np.roll(values[parent], 1) - values[parent]
    values[parent] = np.roll(values[parent], 1)
    change = np.atleast_2d(mechanism.expected(Sample(sample.variables, values)) - before)[-1]
    return float(change @ step / max(step @ step, 1e-12))
