"""Which columns of a block carry each of its edges, and how the two ends lie against each other."""

import numpy as np

from causalvae._data.table import Table, columns_by_node
from causalvae._graph.graph import CausalGraph
from causalvae._scm.block_links import BlockLink, End
from causalvae._stats.bases import indicators
from causalvae._stats.gram import inverse_root
from causalvae._stats.groups import centred
from causalvae._stats.ranks import standardised_with_gaps

_MOST_LINKS = 24
_MOST_CARRIERS = 6
_MOST_BINS = 24
_MOST_ROWS = 10_000


def block_links(original: Table, coded: Table, graph: CausalGraph) -> tuple[BlockLink, ...]:
    """Of the strongest edges that join a code to a code or to a single column."""
    some = slice(None, None, 1 + len(coded.values) // _MOST_ROWS)
    original, coded = original.take(some), coded.take(some)
    plain = {column.name for column in coded.columns if not column.block}
    pairs = [(edge.source, edge.target) for edge in sorted(graph.edges, key=lambda edge: -edge.strength)]
    pairs = [pair for pair in pairs if set(pair) - plain and set(pair) <= {*plain, *coded.coded}]
    links = (_link(original, coded, pair) for pair in pairs[:_MOST_LINKS])
    return tuple(filter(None, links))


def _link(original: Table, coded: Table, pair: tuple[str, str]) -> BlockLink | None:
    positions = columns_by_node(coded.columns)
    rows = np.flatnonzero(~np.isnan(coded.values[:, positions[pair[0]] + positions[pair[1]]]).any(axis=1))
    if len(rows) < 10:
        return None
    original, coded = original.take(rows), coded.take(rows)
    domain = np.zeros(len(rows), np.intp) if coded.domain_of_row is None else coded.domain_of_row
    variates, correlation = _canonical(*(centred(_features(coded, positions[node]), domain) for node in pair))
    ends, shown, bins = [], [], []
    for node, variate in zip(pair, variates, strict=True):
        column, cells = coded.columns[positions[node][0]], coded.values[:, positions[node][0]]
        if column.levels:
            end = End(node, (-0.5, len(column.levels) - 0.5), levels=column.levels)
        elif column.block:
            cells = variate * np.copysign(1, variate @ cells)
            end = End(node, _limits(cells), carriers=_carriers(original, node, cells, domain))
        else:
            end = End(node, _limits(cells))
        ends.append(end)
        shown.append(cells.clip(*end.limits))
        bins.append(len(column.levels) or min(_MOST_BINS, round(len(rows) ** 0.5)))
    counts = np.histogram2d(shown[0], shown[1], bins, [end.limits for end in ends])[0]
    return BlockLink(ends[0], ends[1], round(correlation, 3), counts.astype(int).tolist())


def _features(table: Table, positions: list[int]) -> np.ndarray:
    levels = table.columns[positions[0]].levels
    return indicators(table.values[:, positions[0]], len(levels))[:, 1:] if levels else table.values[:, positions]


def _canonical(first: np.ndarray, second: np.ndarray) -> tuple[list[np.ndarray], float]:
    """The leading pair of canonical variates, and their correlation."""
    first, second = (
        own @ inverse_root(own.T @ own / len(own) + 1e-9 * np.eye(own.shape[1])).T for own in (first, second)
    )
    left, sizes, right = np.linalg.svd(first.T @ second / len(first))
    return [first @ left[:, 0], second @ right[0]], float(sizes[0])


def _limits(cells: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(cells, [0.002, 0.998]).tolist()
    return low, high if high > low else low + 1


def _carriers(table: Table, node: str, variate: np.ndarray, domain: np.ndarray) -> tuple[tuple[str, float], ...]:
    positions = columns_by_node(table.columns)[node]
    cells = standardised_with_gaps(centred(table.values[:, positions], domain))
    correlations = variate @ np.nan_to_num(cells) / np.maximum((~np.isnan(cells)).sum(axis=0), 1)
    largest = np.argsort(-np.abs(correlations))[:_MOST_CARRIERS]
    return tuple((table.columns[positions[at]].name, round(float(correlations[at]), 2)) for at in largest)
