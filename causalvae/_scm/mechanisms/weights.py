"""Each edge's `weight`: the standardised slope of its fitted curve."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from causalvae._data.columns.coding import Levels, Numbers
from causalvae._graph.dags import edge_list
from causalvae._scm.mechanisms.curves import bins_of, local_effects, slope_of
from causalvae._scm.mechanisms.mechanism import Mechanism, NumberMechanism
from causalvae._scm.mechanisms.sample import DOMAIN, Sample
from causalvae._scm.score import Scorer
from causalvae._stats.ranks import deviation

_SLOPE_ROWS = 5000
_CONSTANT = 1e-9  # a deviation, in standard units


def edge_weights(scorer: Scorer, dag: np.ndarray, mechanisms: Mapping[int, Mechanism]) -> np.ndarray:
    """NaN where an end has no single direction, or the curve turns. Only the cells of edges have a meaning."""
    coding = scorer.data.coding
    signs = np.array([_sign(node) for node in coding.nodes])
    weights = np.outer(signs, signs)

    @cache
    def rows_of(sample: Sample, domain: int | None) -> np.ndarray:
        return np.arange(sample.rows) if domain is None else np.flatnonzero(sample.codes(DOMAIN) == domain)

    @cache
    def spread(sample: Sample, domain: int | None, variable: int) -> float:
        return deviation(sample.values[variable, rows]) if len(rows := rows_of(sample, domain)) else 0.0

    for parent, node in edge_list(dag & ~np.isnan(weights)):
        mechanism, sample = mechanisms[coding.members[node][0]], scorer.sample_for(node)
        cause, effect = coding.members[parent][0], mechanism.child
        # In the first domain where both vary, which is the reference if it can be, or else over all rows.
        for own in [*range(sample.variables[DOMAIN].levels), None]:
            if min(spread(sample, own, cause), spread(sample, own, effect)) > _CONSTANT:
                break
        slope = _average_slope(mechanism, sample, rows_of(sample, own)[:_SLOPE_ROWS], cause)
        weights[parent, node] *= slope * spread(sample, own, cause) / (spread(sample, own, effect) + _CONSTANT)
    return weights


def _sign(node: Numbers | Levels) -> float:
    """Whether the variable rises with the user's column. A yes/no column rises from its first level to its second."""
    if isinstance(node, Levels):
        return 1.0 - 2 * node.order[0] if node.levels == 2 else np.nan
    return node.loadings[0, 0] if len(node.columns) == 1 else np.nan


def _average_slope(mechanism: Mechanism, sample: Sample, rows: np.ndarray, parent: int) -> float:
    if isinstance(mechanism, NumberMechanism) and not mechanism.warp:
        line, *curves = mechanism.mean.terms
        if not (curves or line.warped):
            earlier = line.inputs[: line.inputs.index(parent)]
            return float(mechanism.mean.weights[1 + sum(sample.variables[other].width for other in earlier)])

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
