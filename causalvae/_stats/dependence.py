"""The χ² test of dependence between blocks of functions: rows times the sum of their squared canonical correlations.

With a line on each side it is the test of a correlation; with rank cosines it sees curves, spread and skew too; with
indicators it is Pearson's test of a contingency table. For a conditional test that also holds under uneven noise and
within subjects, see `_scm/checks/independence.py`.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csc_array
from scipy.special import chdtrc

from causalvae._stats.bases import orthonormal
from causalvae._stats.groups import centred
from causalvae._stats.regression import least_squares, with_constant


def dependence_test(one: np.ndarray, other: np.ndarray, given: np.ndarray | None = None) -> float:
    """The p-value that two blocks of columns are uncorrelated, beyond what is linear in `given`."""
    design = np.ones((len(one), 1)) if given is None else with_constant(given - given[0])
    one, other = one - one[0], other - other[0]  # a large mean would pass for collinearity with the constant
    fits = [least_squares(design, block) for block in (one, other)]
    a, b = (orthonormal(fit.residuals, block) for fit, block in zip(fits, (one, other), strict=True))
    return float(chdtrc(max(a.shape[1] * b.shape[1], 1), (len(one) - fits[0].rank) * ((a.T @ b) ** 2).sum()))


class Blocks:
    """Many blocks, made ready to be tested in all pairs by one matrix product.

    Each is rows × functions, with NaN in the rows of a gap, and is centred within `groups`.
    """

    def __init__(self, blocks: Sequence[np.ndarray], groups: np.ndarray | None = None) -> None:
        seen = np.array([~np.isnan(block).any(axis=1) for block in blocks])
        whitened = [_whitened(block, own, groups) for block, own in zip(blocks, seen, strict=True)]
        self.seen = seen.astype(np.float32)  # blocks × rows
        self.features = np.vstack(whitened)  # functions × rows: mean 0 and variance 1, and 0 in a gap
        self.widths = np.array([len(block) for block in whitened])
        self.owner = np.repeat(np.arange(len(blocks)), self.widths)
        ones, starts = np.ones(len(self.owner), np.float32), np.arange(len(self.owner) + 1)
        self._membership = csc_array((ones, self.owner, starts), (len(blocks), len(ones)))

    def chi_squares(self, other: "Blocks", among: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        """Own blocks × the other's: the statistic, its degrees of freedom and the rows that show both.

        With a mask `among`, the other blocks of one's own are skipped, and get 0.
        """
        chosen = slice(None) if among is None else among[self.owner]
        rows = self.seen @ other.seen.T
        squares = self.summed((self.features[chosen] @ other.features.T) ** 2, other, chosen)
        return squares / np.maximum(rows, 1), np.outer(self.widths, other.widths), rows

    def summed(self, squares: np.ndarray, other: "Blocks", chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """From pairs of functions to pairs of blocks."""
        return np.asarray(self._membership[:, chosen] @ (other._membership @ squares.T).T, float)


def _whitened(block: np.ndarray, seen: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    shown = block[seen] - block[seen][:1]  # a constant is now exactly 0
    if not len(shown):
        return np.zeros((0, len(block)), np.float32)
    axes = orthonormal(shown - shown.mean(axis=0) if groups is None else centred(shown, groups[seen]), shown)
    whitened = np.zeros((axes.shape[1], len(block)), np.float32)
    whitened[:, seen] = axes.T * np.sqrt(len(shown))
    return whitened
