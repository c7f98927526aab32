"""Fit a number to its parents, adding curves, interactions, uneven spread and noise shape only as they pay."""

from itertools import combinations

import numpy as np

from causalvae._mechanisms.mechanism import Fitted, NumberMechanism
from causalvae._mechanisms.regression import Regression
from causalvae._mechanisms.sample import DOMAIN, WARP_COST, Sample
from causalvae._mechanisms.screens import interacting, showing_products, stands_out
from causalvae._mechanisms.shape import marginal_gain, residual_gain
from causalvae._mechanisms.spread import Spread
from causalvae._mechanisms.terms import RIDGE_WAVES, Term, joint_term, lines
from causalvae._mechanisms.warp import Warp

_SHAPE_COST = 4.0


def fit_number(sample: Sample, child: int, parents: tuple[int, ...], warped: bool, linear: bool, keep: bool) -> Fitted:
    """On the variables' own scales, or on normal scores if `warped`. Only `keep` stores the noise's shape."""
    rows, variable = sample.rows, sample.variables[child]
    mean = Regression(sample, Term("line", (*parents, DOMAIN), warped), sample.target(child, warped))
    slopes = mean.linear_weights[1 : len(mean.linear_weights) - sample.variables[DOMAIN].levels + 1]
    if sample.variables[DOMAIN].levels > 1:  # first, or curves would be drawn through domains that only differ in slope
        own_slopes = [Term("by-domain", (parent,), warped) for parent in parents]
        mean.offer([term for term in own_slopes if _differs(sample, term, mean)])
    if not linear:
        _bend(mean, sample, parents, warped, slopes)
    spread = Spread(sample, () if linear else parents, warped, slopes, mean.residual)
    standard = mean.residual * np.exp(-spread.log_scale)
    squares = standard**2 / max(standard @ standard / rows, 1e-18)
    heavy = squares @ squares / rows > 4 + 20 / rows**0.5
    if parents and (spread.terms or heavy):
        robust = 1 / (3 + squares / max(np.median(squares) / 0.455, 1e-3)) if heavy else 1  # Student's t weights
        mean.reweigh(np.exp(-2 * spread.log_scale) * robust)
        spread.refit(mean.residual)
        standard = mean.residual * np.exp(-spread.log_scale)
    size = max(standard.std(), 1e-5)
    shape_gain = max(residual_gain(standard) - _SHAPE_COST, 0.0) if size > 1e-5 else 0.0
    if not parents and not warped and sample.variables[DOMAIN].levels > 1:  # a warp sees sharp edges only in one domain
        shape_gain = max(shape_gain, marginal_gain(standard) - WARP_COST)
    shape = Warp.to_normal(standard / size, knots=13) if keep and shape_gain else None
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
        (1000 + rows) * (0.7 + 0.02 * sum(len(part.weights) for part in (mechanism.mean, mechanism.log_scale))),
    )


def _z_scores(features: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """For features that are roughly uncorrelated."""
    sizes = np.einsum("fr,fr->f", features, features) * (residual @ residual / len(residual))
    return features @ residual.astype(features.dtype) / np.sqrt(sizes + 1e-18)


def _differs(sample: Sample, term: Term, mean: Regression) -> bool:
    features = term.features(sample)
    inside = features != 0
    features = features - inside * (features.sum(axis=1) / np.maximum(inside.sum(axis=1), 1))[:, None]
    return bool((_z_scores(features, mean.residual) ** 2).sum() > 4 + len(features))


def _bend(mean: Regression, sample: Sample, parents: tuple[int, ...], warped: bool, slopes: np.ndarray) -> None:
    numbers = [parent for parent in parents if not sample.variables[parent].levels]
    waiting = list(numbers)
    while waiting:  # a strong curve can hide a weak one until it is fitted
        standard = (mean.residual / (mean.residual.std() + 1e-9)).astype(np.float32)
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
        return Term("ridge", parents, warped, np.append(-index.min(), direction) / max(np.ptp(index), 1e-9))

    ridge = along(slopes)
    if not stands_out(_z_scores(ridge.features(sample), mean.residual), 20):
        return
    mean.offer([ridge])
    if len(inputs) > 1 and ridge in mean.terms:
        frequencies = np.pi * np.arange(1, RIDGE_WAVES + 1, dtype=np.float32)
        position = (ridge.geometry[0] + ridge.geometry[1:] @ inputs).astype(np.float32)
        heights = (mean.function().weights[-RIDGE_WAVES:] * frequencies).astype(np.float32)
        sensitivity = -heights @ np.sin(frequencies[:, None] * position) * (inputs - inputs.mean(axis=1, keepdims=True))
        curvature = (sensitivity - mean.apply(mean.smooth(sensitivity.T).T)) @ sensitivity.T
        curvature += 1e-3 * np.trace(curvature) / len(inputs) * np.eye(len(inputs))
        step = np.linalg.lstsq(curvature, sensitivity @ mean.residual)[0]
        if step @ curvature @ step > 8 * mean.residual.var():
            mean.offer([along(ridge.geometry[1:] + step)], replacing=ridge)
