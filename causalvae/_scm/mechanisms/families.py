"""Fit a number or a category to its parents. Curves, interactions, uneven spread and noise shape come as they pay."""

import math
from itertools import combinations

import numpy as np
from scipy.special import gammaln

from causalvae._scm.mechanisms.mechanism import (
    CategoryMechanism,
    Fitted,
    LevelTable,
    NumberMechanism,
    best_fit,
    combine_levels,
)
from causalvae._scm.mechanisms.regression import NoiseScale, Regression
from causalvae._scm.mechanisms.sample import (
    DOMAIN,
    WARP_COST,
    NormalScoreTransform,
    Sample,
    marginal_gain,
    residual_gain,
)
from causalvae._scm.mechanisms.terms import (
    RIDGE_COSINES,
    Function,
    Term,
    explains,
    interacting,
    joint_term,
    lines,
    showing_products,
    stands_out,
)
from causalvae._stats.ranks import deviation
from causalvae._stats.softmax import softmax_regression

_SHAPE_COST = 4.0
_PRIOR_ROWS = 5.0  # BDeu's equivalent sample size
_WEIGHT_PRECISION = 0.25
_MOST_CELLS = 100_000
_ROWS_PER_WEIGHT = 5  # of a category's curves and interactions
_ROWS_PER_CELL = 25  # with fewer, parents that merely add up may be told better by a regression


def fit_number(sample: Sample, child: int, parents: tuple[int, ...], warped: bool, linear: bool) -> Fitted:
    """On the variables' own scales, or on normal scores if `warped`."""
    rows, variable = sample.rows, sample.variables[child]
    mean = Regression(sample, Term("line", (*parents, DOMAIN), warped), sample.target(child, warped))
    slopes = mean.linear_weights[1 : len(mean.linear_weights) - sample.variables[DOMAIN].levels + 1]
    if sample.variables[DOMAIN].levels > 1:  # first, or curves would be drawn through domains that only differ in slope
        own_slopes = [Term("by-domain", (parent,), warped) for parent in parents]
        mean.offer([term for term in own_slopes if _differs(sample, term, mean)])
    if not linear:
        _bend(mean, sample, parents, warped, slopes)
    spread = NoiseScale(sample, () if linear else parents, warped, slopes, mean.residual)
    standard = mean.residual * np.exp(-spread.log_scale) if spread.terms else mean.residual
    squares = standard**2 / max(standard @ standard / rows, 1e-18)
    heavy = squares @ squares / rows > 4 + 20 / rows**0.5
    if parents and (spread.terms or heavy):
        robust = 1 / (3 + squares / max(np.median(squares) / 0.455, 1e-3)) if heavy else 1  # Student's t weights
        mean.reweigh(np.exp(-2 * spread.log_scale) * robust)
        spread.refit(mean.residual)
        standard = mean.residual * np.exp(-spread.log_scale)
    size = max(deviation(standard), 1e-5)
    shape_gain = max(residual_gain(standard) - _SHAPE_COST, 0.0) if size > 1e-5 else 0.0
    if not parents and not warped and sample.variables[DOMAIN].levels > 1:  # a warp sees sharp edges only in one domain
        shape_gain = max(shape_gain, marginal_gain(standard) - WARP_COST)
    shape = NormalScoreTransform.to_normal(standard / size, knots=13) if shape_gain else None
    warp = variable.warp if warped else None
    deviance = 2 * rows * np.log(size) + 2 * spread.log_scale.sum() - shape_gain
    curved = any(term.kind != "by-domain" for term in mean.terms)
    uneven = any(term.inputs != (DOMAIN,) for term in spread.terms)
    mechanism = NumberMechanism(child, parents, mean.function(), spread.function(np.log(size)), warp, shape)
    return Fitted(
        mechanism,
        float(deviance - (rows * variable.warp_gain if warp else 0)),
        mean.complexity + spread.complexity + len(slopes) * float(np.log(rows)),
        ((standard - standard.mean()) / size)[None],
        not (curved or uneven or shape_gain),
        430 + 0.15 * rows + len(parents) * (280 + 0.02 * rows) + mean.work + spread.work,
    )


def _z_scores(features: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """For features that are roughly uncorrelated."""
    sizes = np.einsum("fr,fr->f", features, features) * (residual @ residual / len(residual))
    return features @ residual.astype(features.dtype) / np.sqrt(sizes + 1e-18)


def _differs(sample: Sample, term: Term, mean: Regression) -> bool:
    """Whether the parent's slope differs by domain. Sums by domain spare the term's domains × rows of features."""
    domains, residual, chi_square = sample.variables[DOMAIN].levels, mean.residual, 0.0
    for line in (own := sample.line(term.inputs[0], term.warped)):
        domain, values = sample.codes(DOMAIN)[line != 0], line[line != 0]
        values = values - (np.bincount(domain, values) / np.maximum(np.bincount(domain), 1))[domain]
        sizes = np.bincount(domain, values**2) * (residual @ residual / len(residual))
        chi_square += (np.bincount(domain, values * residual[line != 0]) ** 2 / (sizes + 1e-18)).sum()
    return bool(chi_square > 4 + domains * len(own))


def _bend(mean: Regression, sample: Sample, parents: tuple[int, ...], warped: bool, slopes: np.ndarray) -> None:
    numbers = [parent for parent in parents if not sample.variables[parent].levels]
    waiting = list(numbers)
    while waiting:  # a strong curve can hide a weak one until it is fitted
        standard = (mean.residual / (deviation(mean.residual) + 1e-9)).astype(np.float32)
        showing = [parent for parent in waiting if stands_out(sample.probes(parent) @ standard, 3)]
        if not showing:
            break
        mean.offer([Term("curve", (parent,), warped) for parent in showing])
        waiting = [parent for parent in waiting if parent not in showing]
    if numbers:
        _offer_ridge(mean, sample, parents, warped, slopes)
    with_level = [pair for pair in combinations(parents, 2) if not set(pair) <= set(numbers)]
    mean.offer(showing_products(sample, with_level, mean.residual[None]))
    if len(parents) > 1 and sample.rows >= 60 and (involved := interacting(sample, parents, mean.residual)):
        # A parent that only adds would blur the joint term, so it is let in only if the rest leave a need for it.
        mean.offer([joint := joint_term(sample, involved)])
        if involved != parents and set(interacting(sample, parents, mean.residual)) - set(involved):
            mean.offer([joint_term(sample, parents)], replacing=joint)


def _offer_ridge(mean: Regression, sample: Sample, parents: tuple[int, ...], warped: bool, slopes: np.ndarray) -> None:
    """A detailed curve along the direction of the linear fit, which one Gauss–Newton step then corrects."""
    inputs = lines(sample, parents, warped)

    def along(direction: np.ndarray) -> Term:
        index = direction @ inputs
        low, high = index.min(), index.max()
        return Term("ridge", parents, warped, np.concatenate([[-low], direction]) / max(high - low, 1e-9))

    ridge = along(slopes)
    if not stands_out(_z_scores(ridge.features(sample), mean.residual), 20):
        return
    mean.offer([ridge])
    if len(inputs) > 1 and ridge in mean.terms:
        frequencies = np.pi * np.arange(1, RIDGE_COSINES + 1, dtype=np.float32)
        position = (ridge.geometry[0] + ridge.geometry[1:] @ inputs).astype(np.float32)
        heights = (mean.function().weights[-RIDGE_COSINES:] * frequencies).astype(np.float32)
        sensitivity = -heights @ np.sin(frequencies[:, None] * position) * (inputs - inputs.mean(axis=1, keepdims=True))
        curvature = (sensitivity - mean.apply(mean.smooth(sensitivity.T).T)) @ sensitivity.T
        curvature += 1e-3 * np.trace(curvature) / len(inputs) * np.eye(len(inputs))
        step = np.linalg.lstsq(curvature, sensitivity @ mean.residual)[0]
        if step @ curvature @ step > 8 * mean.residual.var():
            mean.offer([along(ridge.geometry[1:] + step)], replacing=ridge)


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
        terms += showing_products(sample, combinations(levels, 2), fits[-1].residual)
        weights = np.cumsum([len(term.features(sample)) for term in terms]) * (sample.variables[child].levels - 1)
        if terms := terms[: np.searchsorted(weights, sample.rows / _ROWS_PER_WEIGHT)]:
            fits.append(_regress(sample, child, parents, (Term("line", inputs, True), *terms)))
    return best_fit(fits)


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
    """A softmax regression with the first level as the base."""
    design = np.concatenate([np.ones((1, sample.rows)), *(term.features(sample) for term in terms)])
    seen = _indicators(sample, child)
    weights, chances, deviance, complexity, steps = softmax_regression(design, seen, _WEIGHT_PRECISION)
    logits = Function(terms, np.vstack([np.zeros(len(design)), weights]).T)
    residual = seen - np.vstack([1 - chances.sum(axis=0), chances])
    per_row = 0.02 * len(seen) + weights.size * (0.006 + 0.0001 * len(design))
    work = 700 + steps * (sample.rows * per_row + 0.001 * weights.size * len(design) ** 2)
    return Fitted(CategoryMechanism(child, parents, logits), deviance, complexity, residual, True, work)
