"""Bayesian regression that keeps only the terms that pay for themselves, each as smooth as the evidence asks."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from causalvae._mechanisms.sample import Sample
from causalvae._mechanisms.terms import Function, Term

_TERM_COST = 6.0
_FIRST_SHRINKAGE = 0.02  # per row
_JITTER = 1e-7  # per row; keeps collinear lines solvable


@dataclass(eq=False)
class _Optional:
    term: Term
    features: np.ndarray
    roughness: np.ndarray
    log_roughness: float
    shrinkage: float


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    root, failed = dpotrf(matrix, lower=True)
    if failed:
        return _inverse_root(matrix + 1e-6 * (1 + np.abs(np.nan_to_num(matrix)).max()) * np.eye(len(matrix)))
    return dtrtri(root, lower=True, overwrite_c=True)[0]


def _log_determinant(matrix: np.ndarray) -> float:
    return 2 * float(np.log(np.abs(dpotrf(matrix, lower=True)[0].diagonal()) + 1e-150).sum())


class Regression:
    """Of `target` on a constant and `line`, which always stay, and on whatever is offered."""

    def __init__(self, sample: Sample, line: Term, target: np.ndarray) -> None:
        self._sample, self._target, self._line = sample, target, line
        self._fixed = np.concatenate([np.ones((1, sample.rows)), line.features(sample)])
        self._kept: list[_Optional] = []
        self._row_weights: np.ndarray | None = None
        self._assemble()
        self._solve()

    @property
    def terms(self) -> tuple[Term, ...]:
        """The offered terms that stayed."""
        return tuple(optional.term for optional in self._kept)

    @property
    def function(self) -> Function:
        return Function((self._line, *self.terms), self.weights)

    @property
    def fitted(self) -> np.ndarray:
        return self.weights @ self._design

    @property
    def complexity(self) -> float:
        """What the evidence charges for the offered terms, in twice the log-likelihood."""
        fixed = len(self._fixed)
        volume = -2 * np.log(self._root.diagonal()[fixed:]).sum()
        volume -= sum(o.log_roughness + len(o.features) * np.log(o.shrinkage) for o in self._kept)
        strain = self.weights @ (self._precision - self._gram) @ self.weights if self._kept else 0.0
        return float(volume + self._sample.rows * strain / self._misfit + _TERM_COST * len(self._kept))

    def offer(self, terms: list[Term], replacing: Term | None = None) -> None:
        """Add terms, tune every term's smoothness, and drop those that cost more than they explain."""
        self._kept = [optional for optional in self._kept if optional.term is not replacing]
        for term in terms:
            features = term.features(self._sample)
            roughness = term.roughness(len(features))
            shrinkage = _FIRST_SHRINKAGE * self._sample.rows * (1e-3 if term.kind == "joint" else 1)
            self._kept.append(_Optional(term, features, roughness, _log_determinant(roughness), shrinkage))
        self._assemble()
        self._select()

    def reweigh(self, row_weights: np.ndarray) -> None:
        self._row_weights = row_weights / row_weights.mean()
        self._assemble()
        self._select(tunings=1)

    def smooth(self, values: np.ndarray) -> np.ndarray:
        """The weights that the same regression gives to other values."""
        return self._root.T @ (self._root @ (self._design @ values))

    def apply(self, weights: np.ndarray) -> np.ndarray:
        return weights @ self._design

    def _assemble(self) -> None:
        self._design = np.concatenate([self._fixed, *(optional.features for optional in self._kept)])
        design, target = self._design, self._target
        if self._row_weights is not None:
            root = np.sqrt(self._row_weights)
            design, target = design * root, target * root
        self._gram, self._moments, self._total = design @ design.T, design @ target, float(target @ target)

    def _spans(self) -> list[slice]:
        ends = np.cumsum([len(self._fixed), *(len(optional.features) for optional in self._kept)]).tolist()
        return [slice(begin, end) for begin, end in zip(ends, ends[1:], strict=False)]

    def _solve(self) -> None:
        self._precision = self._gram.copy()
        self._precision.flat[:: len(self._gram) + 1] += _JITTER * self._sample.rows
        for optional, span in zip(self._kept, self._spans(), strict=True):
            self._precision[span, span] += optional.shrinkage * optional.roughness
        self._root = _inverse_root(self._precision)
        self.weights = self._root.T @ (self._root @ self._moments)
        self._misfit = max(self._total - float(self.weights @ self._moments), 1e-9 * self._sample.rows)

    def _select(self, tunings: int = 2) -> None:
        rows = self._sample.rows
        while True:
            self._solve()
            worth, spans = [], self._spans()
            for optional, span in zip(self._kept, spans, strict=True):
                part, weights = self._root[span.start :, span], self.weights[span]
                covariance = part.T @ part
                inner = _inverse_root(covariance)
                explained = rows * np.log1p(((inner @ weights) ** 2).sum() / self._misfit)
                prior = optional.log_roughness + len(weights) * np.log(optional.shrinkage)
                worth.append(explained + prior - 2 * np.log(inner.diagonal()).sum() - _TERM_COST)
                if tunings:  # MacKay's update
                    freedom = len(weights) - optional.shrinkage * (covariance * optional.roughness).sum()
                    size = max(weights @ optional.roughness @ weights, 1e-12)
                    optional.shrinkage = float(np.clip(freedom * self._misfit / rows / size, 1e-6, 1e3 * rows))
                    worth[-1] = np.inf if explained > _TERM_COST + freedom / 2 else -np.inf
            if not worth or (not tunings and min(worth) > 0):
                return
            staying = [value > -np.inf if tunings else value > min(worth) for value in worth]
            tunings = max(tunings - 1, 0)
            if not all(staying):
                self._keep(staying, spans)

    def _keep(self, staying: list[bool], spans: list[slice]) -> None:
        kept = np.ones(len(self._gram), bool)
        for stays, span in zip(staying, spans, strict=True):
            kept[span] = stays
        self._kept = [optional for optional, stays in zip(self._kept, staying, strict=True) if stays]
        self._design, self._gram, self._moments = self._design[kept], self._gram[kept][:, kept], self._moments[kept]
