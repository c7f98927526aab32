"""The χ² test of dependence between blocks of functions: rows times the sum of their squared canonical correlations.

With a line on each side it is the test of a correlation; with rank cosines it sees curves, spread and skew too; with
indicators it is Pearson's test of a contingency table. For a conditional test that also holds under uneven noise and
within subjects, see `_scm/checks/independence.py`.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array
from scipy.special import chdtrc

from causalvae._stats.bases import orthonormal, whitening
from causalvae._stats.groups import centred
from causalvae._stats.regression import least_squares, with_constant

_BATCH = 100_000  # numbers, which stay in the cache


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
        whitened: list[np.ndarray] = [np.empty(0)] * len(blocks)
        self.seen = np.empty((len(blocks), len(blocks[0])), np.float32)  # blocks × rows
        for batch in _alike(blocks):
            stack = np.array([blocks[at].T for at in batch], float)
            self.seen[batch] = seen = ~np.isnan(stack).any(axis=1)
            for at, block in zip(batch, _whitened(stack, seen, groups), strict=True):
                whitened[at] = block
        self.features = np.vstack(whitened)  # functions × rows: mean 0 and variance 1, and 0 in a gap
        self.widths = np.array([len(block) for block in whitened])
        self.owner = np.repeat(np.arange(len(blocks)), self.widths)

    @cached_property
    def _membership(self) -> csc_array:
        ones, starts = np.ones(len(self.owner), np.float32), np.arange(len(self.owner) + 1)
        return csc_array((ones, self.owner, starts), (len(self.widths), len(ones)))

    def chi_squares(self, other: "Blocks", among: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        """Own blocks × the other's: the statistic, its degrees of freedom and the rows that show both.

        With a mask `among`, the other blocks of one's own are skipped, and get 0.
        """
        chosen = slice(None) if among is None else among[self.owner]
        if self.seen.all() and other.seen.all():
            rows = np.full((len(self.seen), len(other.seen)), self.seen.shape[1], np.float32)
        else:
            rows = self.seen @ other.seen.T
        squares = self.summed((self.features[chosen] @ other.features.T) ** 2, other, chosen)
        return squares / np.maximum(rows, 1), np.outer(self.widths, other.widths), rows

    def summed(self, squares: np.ndarray, other: "Blocks", chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """From pairs of functions to pairs of blocks."""
        if len(squares) == len(self.owner) and (self.widths == 1).all() and (other.widths == 1).all():
            return squares.astype(float)
        return np.asarray(self._membership[:, chosen] @ (other._membership @ squares.T).T, float)


def _alike(blocks: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """The positions of blocks of one width, a few at a time. One by one, small blocks take several times as long."""
    widths = np.array([block.shape[1] for block in blocks])
    for width in np.unique(widths):
        alike = np.flatnonzero(widths == width)
        yield from np.array_split(alike, min(len(alike), 1 + len(alike) * width * len(blocks[0]) // _BATCH))


def _whitened(stack: np.ndarray, seen: np.ndarray, groups: np.ndarray | None) -> list[np.ndarray]:
    """`stack` is blocks × functions × rows, and is overwritten. Each block keeps as many functions as its rank."""
    shown, counts = seen[:, None], seen.sum(axis=1)[:, None, None]
    stack -= np.take_along_axis(stack, shown.argmax(axis=2, keepdims=True), 2)  # a constant is now exactly 0
    stack.swapaxes(1, 2)[~seen] = 0
    stack /= np.sqrt(np.einsum("bfr,bfr->bf", stack, stack))[..., None] + 1e-300
    if groups is None or not groups.any():
        stack -= shown * stack.sum(axis=2, keepdims=True) / np.maximum(counts, 1)
    else:
        columns = np.where(shown, stack, np.nan).reshape(-1, len(groups)).T
        stack = np.nan_to_num(centred(columns, groups).T.reshape(stack.shape))
    axes, live = whitening(stack @ stack.swapaxes(1, 2))
    turned = (axes * np.sqrt(counts)).swapaxes(1, 2) @ stack
    return [block[own] for block, own in zip(turned.astype(np.float32), live, strict=True)]
