"""Fit a category to its parents: by a table of counts where they are all categories, or by a softmax regression."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import gammaln

from causalvae._mechanisms.mechanism import CategoryMechanism, Fitted, LevelTable, combine_levels
from causalvae._mechanisms.sample import DOMAIN, Sample
from causalvae._mechanisms.screens import explains, showing_products
from causalvae._mechanisms.terms import Function, Term

_PRIOR_ROWS = 5.0  # BDeu's equivalent sample size
_WEIGHT_PRECISION = 0.25
_MOST_CELLS = 100_000
_CHUNK = 20_000  # rows
_ROWS_PER_CELL = 25  # with fewer, parents that merely add up may be told better by a regression


def fit_category(sample: Sample, child: int, parents: tuple[int, ...], linear: bool) -> Fitted:
    inputs = (*parents, DOMAIN)
    cells = math.prod(sample.variables[variable].levels for variable in (child, *inputs))
    several = sum(sample.variables[variable].levels != 1 for variable in inputs) > 1
    fits = [_count(sample, child, parents, cells)] if 0 < cells <= _MOST_CELLS else []
    if not fits or (several and cells * _ROWS_PER_CELL > sample.rows * 8):
        fits.append(_regress(sample, child, parents, (Term("line", inputs, not linear),)))
    levels = [parent for parent in parents if sample.variables[parent].levels]
    if not linear and len(levels) < len(parents):  # otherwise the table of counts holds every interaction
        curves = [Term("slow", (parent,)) for parent in parents if parent not in levels]
        terms = [curve for curve in curves if explains(curve.features(sample), fits[-1].residual)]
        if terms := terms + showing_products(sample, combinations(levels, 2), fits[-1].residual):
            fits.append(_regress(sample, child, parents, (Term("line", inputs, True), *terms)))
    return replace(min(fits, key=lambda fit: fit.score), work=sum(fit.work for fit in fits))


def _indicators(sample: Sample, child: int) -> np.ndarray:
    return np.arange(sample.variables[child].levels)[:, None] == sample.codes(child)


def _count(sample: Sample, child: int, parents: tuple[int, ...], cells: int) -> Fitted:
    """Scored by BDeu, which gives equivalent graphs equal scores."""
    levels, inputs = sample.variables[child].levels, (*parents, DOMAIN)
    combination = combine_levels(sample, inputs)
    all_counts = np.bincount(combination * levels + sample.codes(child), minlength=cells).reshape(-1, levels)
    seen = np.flatnonzero(all_counts.any(axis=1))
    counts, prior = all_counts[seen], _PRIOR_ROWS / cells
    totals = counts.sum(axis=1, keepdims=True)
    evidence = (gammaln(counts + prior) - gammaln(prior)).sum()
    evidence -= (gammaln(totals + prior * levels) - gammaln(prior * levels)).sum()
    deviance = -2 * float((counts * np.log(np.maximum(counts, 1) / totals)).sum())
    overall = (counts.sum(axis=0) + 0.5) / (sample.rows + 0.5 * levels)
    table = LevelTable(inputs, seen, np.log(np.vstack([(counts + overall) / (totals + 1), overall])).T)
    residual = (
        _indicators(sample, child) - (all_counts / np.maximum(all_counts.sum(axis=1), 1)[:, None]).T[:, combination]
    )
    return Fitted(
        CategoryMechanism(child, parents, table),
        deviance,
        -2 * evidence - deviance,
        residual,
        True,
        300 + sample.rows / 10,
    )


def _regress(sample: Sample, child: int, parents: tuple[int, ...], terms: tuple[Term, ...]) -> Fitted:
    """Newton's method with the first level as the base, scored by Laplace's approximation."""
    design = np.concatenate([np.ones((1, sample.rows)), *(term.features(sample) for term in terms)])
    seen = _indicators(sample, child)
    outputs, size = len(seen) - 1, len(design)

    def assess(weights: np.ndarray) -> tuple[np.ndarray, float, float]:
        logits = np.clip(weights @ design, -30, 30)
        odds = np.exp(logits)
        total = 1 + odds.sum(axis=0)
        deviance = 2 * float(np.log(total).sum() - (logits * seen[1:]).sum())
        return odds / total, deviance, deviance + _WEIGHT_PRECISION * float((weights**2).sum())

    weights = np.zeros((outputs, size))
    weights[:, 0] = np.log((seen[1:].sum(axis=1) + 0.5) / (seen[0].sum() + 0.5))
    if sample.rows > 2 * _CHUNK:  # a few rows bring Newton's method most of the way
        first = _regress(sample.take(slice(_CHUNK)), child, parents, terms).mechanism
        weights = first.logits.weights.T[1:]  # type: ignore[union-attr]
    chances, deviance, loss = assess(weights)
    for _ in range(12):
        hessian = _WEIGHT_PRECISION * np.eye(outputs * size)
        for rows in (slice(begin, begin + _CHUNK) for begin in range(0, sample.rows, _CHUNK)):
            weighted = (chances[:, None, rows] * design[:, rows]).reshape(outputs * size, -1)
            hessian -= weighted @ weighted.T
            own = (weighted @ design[:, rows].T).reshape(outputs, size, size)
            hessian.reshape(outputs, size, outputs, size)[np.arange(outputs), :, np.arange(outputs)] += own
        slope = (seen[1:] - chances) @ design.T - _WEIGHT_PRECISION * weights
        step = np.linalg.solve(hessian, slope.ravel()).reshape(weights.shape)
        if (step * slope).sum() < 0.05:
            break
        while (trial := assess(weights + step))[2] > loss + 1e-6:
            step /= 2
        weights, (chances, deviance, loss) = weights + step, trial
    complexity = loss - deviance + np.linalg.slogdet(hessian / _WEIGHT_PRECISION)[1]
    logits = Function(terms, np.vstack([np.zeros(size), weights]).T)
    residual = seen - np.vstack([1 - chances.sum(axis=0), chances])
    return Fitted(
        CategoryMechanism(child, parents, logits),
        deviance,
        float(complexity),
        residual,
        True,
        (500 + sample.rows) * (0.5 + 0.03 * weights.size),
    )
