"""The chance that a table really is a sparse graph with independent noise, so that the model's arrows can be believed.

If it is, the noises of two unlinked columns are independent, and links are either plain or absent. In most real tables
everything is a little related to everything, and links fade out by degrees. docs/studies/chances.py fits the weights.
"""

import numpy as np
from scipy.special import chdtrc, chdtri

from causalvae._discovery.directions.cues import value_counts
from causalvae._graph.dags import Graph, dag_of
from causalvae._scm.fit import SAMPLE_ROWS
from causalvae._scm.score import Scorer
from causalvae._stats.dependence import Blocks

WEIGHTS = np.array([-0.55, 6.3, 0.175, -0.093, -0.54])  # log odds, for each of `signs_of_fit`
_TIES = np.log([0.0002, 0.002])  # the chance that two rows are equal: as good as none, and plainly rounded
_MOST_CHI_SQUARE = 6.0  # one missed link says no more than a faint one
_CLIP = 4.0  # standard deviations
_FEWEST_ROWS = 30
_FAINT = 2.0  # times what an edge costs
_MOST_PAIRS, _MOST_LINKS = 150, 40  # as among 20 columns; a wider table is judged by its averages


def signs_of_fit(scorer: Scorer, graph: Graph, columns: np.ndarray, clarity: np.ndarray) -> np.ndarray:
    """1, the share of `columns` without ties, the number of their unlinked pairs, the sum of those pairs' χ² on one
    degree of freedom, and the number of faint links."""
    data, dag = scorer.data, dag_of(graph)
    counts = (value_counts(data.as_read[data.coding.members[node][0], :SAMPLE_ROWS]) for node in columns)
    ties = np.array([own @ (own - 1) / max(own.sum(), 1) ** 2 for own in counts])
    smooth = np.interp(np.log(ties + 1e-9), _TIES, [1, 0]).mean()
    natural = columns[~data.ever_intervened[columns]][:_MOST_PAIRS]  # the others' residuals are of fewer rows
    loadings = dag[data.nodes - data.hidden :].astype(np.float32)
    linked = dag | dag.T | (loadings.T @ loadings > 0)  # a hidden cause is fitted to remove its columns' dependence
    unlinked = np.triu(~linked[np.ix_(natural, natural)], 1)
    left = _dependence_left(scorer, graph, natural, unlinked) if unlinked.any() else np.zeros(0)
    faint = clarity[np.ix_(columns, columns)][dag[np.ix_(columns, columns)]] < np.log(_FAINT)
    return np.array([1, smooth, min(len(left), _MOST_PAIRS), _summed(left, _MOST_PAIRS), _summed(faint, _MOST_LINKS)])


def _summed(values: np.ndarray, most: int) -> float:
    return float(values.sum() * min(1, most / max(len(values), 1)))


def _dependence_left(scorer: Scorer, graph: Graph, nodes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    data, residuals = scorer.data, []
    for node in nodes.tolist():
        residual = np.asarray(scorer.residual(node, graph[node])[:, :SAMPLE_ROWS], float).T
        limit = _CLIP * residual.std(axis=0)
        residual = residual[:, 1:] if data.is_category[node] else np.clip(residual, -limit, limit)
        family = [data.coding.members[member][0] for member in (node, *graph[node])]
        drawn = data.missing[family, :SAMPLE_ROWS].any(axis=0)  # what fills a gap need not obey this graph
        residuals.append(np.where(drawn, np.nan, residual.T).T)
    blocks = Blocks(residuals)
    squares, freedom, rows = blocks.chi_squares(blocks)
    pairs = pairs & (rows >= _FEWEST_ROWS)
    caution = np.broadcast_to(data.caution, (data.nodes, data.nodes))[np.ix_(nodes, nodes)]
    p = chdtrc(np.maximum(freedom[pairs], 1), squares[pairs] / caution[pairs])
    return np.minimum(chdtri(1, p), _MOST_CHI_SQUARE)
