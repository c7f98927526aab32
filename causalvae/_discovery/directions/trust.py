"""The chance that a table really is a sparse graph with independent noise, so that the model's arrows can be believed.

If it is, the noises of two unlinked columns are independent, and links are either plain or absent. In most real tables
everything is a little related to everything, and links fade out by degrees. docs/studies/chances.py fits the weights.
"""

import numpy as np
from scipy.special import chdtrc, ndtri

from causalvae._graph.dags import Graph, dag_of
from causalvae._scm.data import NO_TIES, ROUNDED, Data
from causalvae._scm.fit import SAMPLE_ROWS
from causalvae._scm.score import Scorer
from causalvae._stats.bases import rank_basis
from causalvae._stats.dependence import Blocks

WEIGHTS = np.array([-1.49, 4.54, -0.21, -0.086, -0.135])  # log odds, for each of `signs_of_fit`
SMOOTH_SHARE = 1  # its place among the signs
_EVEN_ODDS = (1.35, 0.9)  # the mean χ² of each test that speaks for neither; real tables give 1.5 to 2
_MOST_CHI_SQUARE = 6.0  # one missed link says no more than a faint one
_CLIP = 4.0  # standard deviations
_COSINES = 3
_FEWEST_ROWS = 30
_FAINT = 2.0  # times what an edge costs
_MOST_PAIRS, _MOST_LINKS = 150, 40  # as among 20 columns; a wider table is judged by its averages


def signs_of_fit(scorer: Scorer, graph: Graph, columns: np.ndarray, clarity: np.ndarray) -> np.ndarray:
    """1, the share of `columns` without ties, the number of faint links, and two sums over pairs of residuals: of the
    excess correlation of unlinked ones, and of the excess dependence of smooth ones."""
    data, dag = scorer.data, dag_of(graph)
    smooth = np.interp(np.log(data.ties[columns] + 1e-9), np.log([NO_TIES, ROUNDED]), [1, 0]).mean()
    faint = clarity[np.ix_(columns, columns)][dag[np.ix_(columns, columns)]] < np.log(_FAINT)
    natural = columns[~data.ever_intervened[columns]][:_MOST_PAIRS]  # the others' residuals are of fewer rows
    residuals = {node: _residual(scorer, graph, node) for node in natural.tolist()}
    loadings = dag[data.nodes - data.hidden :].astype(np.float32)
    linked = dag | dag.T | (loadings.T @ loadings > 0)  # a hidden cause is fitted to remove its columns' dependence
    # A flexible mechanism can remove every correlation, but seldom the dependence of spread and skew.
    inexact = data.coarse | loadings.any(axis=0)  # ties, or a rough draw of a hidden cause, leave such dependence too
    shapes = {node: _shape(own[:, :1]) for node, own in residuals.items() if not inexact[node]}
    tests = _dependence(data, residuals, ~linked), _dependence(data, shapes, np.ones_like(dag))
    excess = [_summed(left - even, _MOST_PAIRS) for left, even in zip(tests, _EVEN_ODDS, strict=True)]
    return np.array([1, smooth, _summed(faint, _MOST_LINKS), *excess])


def _summed(values: np.ndarray, most: int) -> float:
    return float(values.sum() * min(1, most / max(len(values), 1)))


def _residual(scorer: Scorer, graph: Graph, node: int) -> np.ndarray:
    """Rows × outputs, with NaN where the family has a gap: what fills it need not obey this graph."""
    data, residual = scorer.data, np.array(scorer.residual(node, graph[node])[:, :SAMPLE_ROWS], float).T
    limit = _CLIP * residual.std(axis=0)
    residual = residual[:, 1:] if data.is_category[node] else np.clip(residual, -limit, limit)
    family = [data.coding.members[member][0] for member in (node, *graph[node])]
    residual[data.missing[family, :SAMPLE_ROWS].any(axis=0)] = np.nan
    return residual


def _shape(residual: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(residual), np.nan, rank_basis(residual, _COSINES)[:, 0])


def _dependence(data: Data, blocks: dict[int, np.ndarray], among: np.ndarray) -> np.ndarray:
    """For each pair, as a χ² on one degree of freedom."""
    own = np.ix_(list(blocks), list(blocks))
    if len(blocks) < 2 or not (pairs := np.triu(among[own], 1)).any():
        return np.zeros(0)
    whitened = Blocks(list(blocks.values()))
    squares, freedom, rows = whitened.chi_squares(whitened)
    pairs &= rows >= _FEWEST_ROWS
    squares, freedom = (squares / np.broadcast_to(data.caution, among.shape)[own])[pairs], freedom[pairs]
    wider = freedom > 1
    squares[wider] = ndtri(chdtrc(freedom[wider], squares[wider]) / 2) ** 2
    return np.minimum(squares, _MOST_CHI_SQUARE)
