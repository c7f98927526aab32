"""The nodes that are no codes, as the codes' linear model sees them."""

import numpy as np

from causalvae._data.rows import Rows
from causalvae._stats.bases import indicators
from causalvae._stats.ranks import normal_scores


def node_features(rows: Rows, bends: bool = False) -> list[np.ndarray]:
    """Rows × features of each node in the coding's order: indicators or normal scores, with NaN in a gap."""
    features = []
    for node, members in zip(rows.coding.nodes, rows.coding.members, strict=True):
        values = rows.encoded[list(members)].T
        if node.levels:
            features.append(indicators(values[:, 0], node.levels)[:, 1:])
        else:
            scores = normal_scores(values)
            features.append(np.hstack([scores, np.abs(scores)]) if bends else scores)
    return features
