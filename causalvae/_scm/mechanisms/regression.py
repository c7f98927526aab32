"""Bayesian regression of a mean or of a noise's size. It keeps only the terms that pay for themselves."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from causalvae._scm.mechanisms.sample import DOMAIN, Sample, cosines, squash
from causalvae._scm.mechanisms.terms import Function, Term, lines, stands_out
from causalvae._stats.gram import extended_gram, inverse_root
from causalvae._stats.ranks import deviation

_TERM_COST = 6.0
_FIRST_SHRINKAGE = 0.02  # per row
_JITTER = 1e-6  # per row; keeps collinear lines solvable


@dataclass(eq=False)
class _Block:
    term: Term
    features: np.ndarray  # float32, already multiplied by `prior_root`
    prior_root: np.ndarray
    shrinkage: float


class Regression:
    """Of `target` on a constant and `line`, which always stay, and on whatever is offered.

    The lines are fitted first in double precision, so that single precision is enough for what they leave.
    """

    def __init__(self, sample: Sample, line: Term, target: np.ndarray) -> None:
        self._sample, self._line, self._rows = sample, line, sample.rows
        self._fixed = np.concatenate([np.ones((1, sample.rows)), line.features(sample)])
        self._root = inverse_root(self._fixed @ self._fixed.T, 1e-9 * sample.rows)
        self.linear_weights = self._root.T @ (self._root @ (self._fixed @ target))
        self._linear_residual = self.residual = target - self.linear_weights @ self._fixed
        self._blocks: list[_Block] = []
        self._gram = np.empty((0, 0))  # of the leading features, as far as an earlier offer has found it
        self.work = 0.0  # about microseconds
        self._weights, self._row_scale, self.complexity = np.zeros(len(self._fixed)), np.float32(1), 0.0

    @property
    def terms(self) -> tuple[Term, ...]:
        """The offered terms that stayed. `complexity` is what they cost, in twice the log-likelihood."""
        return tuple(block.term for block in self._blocks)

    def function(self, weights: np.ndarray | None = None) -> Function:
        """The fit, or the same terms under `weights` that came from `smooth`."""
        chosen = self._weights if weights is None else weights
        own, *rest = (chosen[begin:end] for begin, end in pairwise([0, *self._starts(), len(chosen)]))
        offered = [part @ block.prior_root for part, block in zip(rest, self._blocks, strict=True)]
        own = own + self.linear_weights if weights is None else own
        return Function((self._line, *self.terms), np.concatenate([own, *offered]))

    def offer(self, terms: list[Term], replacing: Term | None = None) -> None:
        """Add terms, tune every term's smoothness, and drop those that cost more than they explain."""
        if not terms:
            return
        if replacing in self.terms:
            at = self.terms.index(replacing)
            known = self._starts()[at]
            self._gram = self._gram[:known, :known]
            del self._blocks[at]
        for term in terms:
            features = term.features(self._sample).astype(np.float32, copy=False)
            root = term.prior_root(len(features))
            if term.kind == "joint":
                features, shrinkage = root.astype(np.float32) @ features, _FIRST_SHRINKAGE / 100
            else:
                features, shrinkage = root.diagonal().astype(np.float32)[:, None] * features, _FIRST_SHRINKAGE
            self._blocks.append(_Block(term, features, root, shrinkage * self._rows))
        self._select(tunings=2)

    def reweigh(self, row_weights: np.ndarray) -> None:
        self._row_scale = np.sqrt(row_weights / row_weights.mean()).astype(np.float32)
        self._gram = np.empty((0, 0))
        self._select(tunings=1)

    def smooth(self, values: np.ndarray) -> np.ndarray:
        """The weights that the same regression gives to other values."""
        return self._root.T @ (self._root @ (self._design @ values.astype(np.float32)))

    def apply(self, weights: np.ndarray) -> np.ndarray:
        return weights.astype(np.float32) @ self._design

    def _starts(self) -> list[int]:
        starts = [len(self._fixed)]
        for block in self._blocks:
            starts.append(starts[-1] + len(block.features))
        return starts[:-1]

    def _select(self, tunings: int) -> None:
        parts = [self._fixed, *(block.features for block in self._blocks), self._linear_residual[None]]
        everything = np.concatenate(parts, dtype=np.float32)
        weighted = everything * self._row_scale if self._row_scale.ndim else everything
        gram, columns = extended_gram(self._gram, weighted), np.arange(len(everything))
        while True:
            noise, shrinkage = self._solve(gram)
            if not self._blocks:
                break
            staying = self._tune(noise, shrinkage) if tunings else self._weed(noise)
            if not tunings and staying.all():
                break
            tunings = max(tunings - 1, 0)
            if not staying.all():
                kept = np.repeat([True, *staying, True], [len(part) for part in parts])
                self._blocks = [block for block, stays in zip(self._blocks, staying, strict=True) if stays]
                parts = [part for part, stays in zip(parts, [True, *staying, True], strict=True) if stays]
                gram, columns = gram[kept][:, kept], columns[kept]
        self._gram = gram[:-1, :-1]
        self._design = everything[:-1] if len(columns) == len(everything) else everything[columns[:-1]]
        self.residual = self._linear_residual - self.apply(self._weights)
        offered = slice(len(self._fixed), None)
        volume = -np.log(self._root.diagonal()[offered] ** 2 * shrinkage[offered]).sum()
        self.complexity = float(volume + shrinkage @ self._weights**2 / noise + _TERM_COST * len(self._blocks))

    def _solve(self, gram: np.ndarray) -> tuple[float, np.ndarray]:
        """Returns the noise variance and each weight's prior precision relative to it."""
        sizes = [len(self._fixed), *(len(block.features) for block in self._blocks)]
        shrinkage = np.array([_JITTER * self._rows, *(block.shrinkage for block in self._blocks)]).repeat(sizes)
        self._root = inverse_root(gram[:-1, :-1], shrinkage)
        self.work += 290 + len(gram) * (0.03 * len(gram) + 0.0025 * self._rows)
        half = self._root @ gram[-1, :-1]
        self._weights = half @ self._root
        return max(gram[-1, -1] - half @ half, 1e-5 * gram[-1, -1], 1e-12) / self._rows, shrinkage

    def _tune(self, noise: float, shrinkage: np.ndarray) -> np.ndarray:
        """MacKay's update of each term's shrinkage. Returns which terms still have a chance."""
        starts = self._starts()
        freedom = np.add.reduceat(1 - shrinkage * np.einsum("ij,ij->j", self._root, self._root), starts)
        size = np.add.reduceat(self._weights**2, starts) + 1e-18
        for block, wanted in zip(self._blocks, (freedom * noise / size).tolist(), strict=True):
            block.shrinkage = min(max(wanted, 1e-6 * self._rows), 1e3 * self._rows)
        return np.array([block.shrinkage < 30 * self._rows for block in self._blocks])

    def _weed(self, noise: float) -> np.ndarray:
        """Which terms stay: all, or all but the least useful if the evidence is higher without it."""
        worth = []
        for block, start in zip(self._blocks, self._starts(), strict=True):
            size = len(block.features)
            part = self._root[start:, start : start + size]
            inner = inverse_root(part.T @ part)
            explained = self._rows * np.log1p(
                ((inner @ self._weights[start : start + size]) ** 2).sum() / noise / self._rows
            )
            worth.append(explained - np.log(inner.diagonal() ** 2 / block.shrinkage).sum() - _TERM_COST)
        staying = np.ones(len(worth), bool)
        staying[worth.index(min(worth))] = min(worth) > 0
        return staying


class NoiseScale:
    """The log of the noise's size as a very smooth function of the parents, of their linear fit, and of the domain."""

    def __init__(
        self, sample: Sample, parents: tuple[int, ...], warped: bool, slopes: np.ndarray, residual: np.ndarray
    ) -> None:
        self.terms: tuple[Term, ...] = ()
        self.complexity, self.work, self.log_scale = 0.0, 0.0, np.zeros(sample.rows)
        if not parents and sample.variables[DOMAIN].levels == 1:
            return
        size = np.sqrt(np.abs(residual) / (deviation(residual) + 1e-9))  # close to normal, so tests hold their level
        standard = ((size - size.mean()) / (deviation(size) + 1e-9)).astype(np.float32)
        offers = [
            Term("line" if sample.variables[variable].levels else "slow", (variable,))
            for variable in (*parents, DOMAIN)
            if stands_out(sample.probes(variable) @ standard, 7)
        ]
        if len(parents) > 1:
            index = slopes @ lines(sample, parents, warped)
            centre, scale = index.mean(), deviation(index) + 1e-9
            along = cosines(squash((index - centre) / scale), 3)
            if stands_out(along @ standard / (along.std(axis=1) * sample.rows**0.5 + 1e-9), 7):
                offers.append(Term("slow-ridge", parents, warped, np.append(-centre, slopes) / scale))
        if offers:
            self._regression = Regression(sample, Term("line", ()), size)
            self._regression.offer(offers)
            self.terms, self.complexity = self._regression.terms, self._regression.complexity
            self.work = self._regression.work
            self.refit(residual)

    def refit(self, residual: np.ndarray) -> None:
        """Fisher scoring for the mean absolute residual, with single rows kept from dominating."""
        for _ in range(3 if self.terms else 0):
            size = np.abs(residual) * np.exp(-self.log_scale)
            size = np.minimum(size / (size.mean() + 1e-18), 6)
            self._weights = self._regression.smooth(self.log_scale + size / (size.mean() + 1e-18) - 1)
            self.log_scale = self._regression.apply(self._weights).astype(float)

    def function(self, offset: float) -> Function:
        if not self.terms:
            return Function((), np.array([offset]))
        return Function(
            self.terms, self._regression.function(self._weights).weights + offset * np.eye(len(self._weights))[0]
        )
