"""Fit a number to its parents, adding curves, interactions, uneven spread and noise shape only as they pay."""

import numpy as np

from causalvae._mechanisms.mechanism import Fitted, NumberMechanism
from causalvae._mechanisms.regression import Regression
from causalvae._mechanisms.sample import DOMAIN, Sample
from causalvae._mechanisms.shape import residual_gain
from causalvae._mechanisms.terms import RIDGE_WAVES, Function, Term, joint_inputs, joint_term, lines
from causalvae._mechanisms.warp import Warp

_SHAPE_COST = 4.0
_MOST_JOINT_INPUTS = 12


def fit_number(sample: Sample, child: int, parents: tuple[int, ...], linear: bool = False, keep: bool = False) -> Fitted:
    """The better of the fits on the variables' own scales and on their normal scores. `keep` fills in the shape."""
    warpable = not linear and any(sample.variables[variable].warp for variable in (child, *parents))
    fits = [_fit(sample, child, parents, warped, linear, keep) for warped in ((False, True) if warpable else (False,))]
    return min(fits, key=lambda fit: fit.score)


def _fit(sample: Sample, child: int, parents: tuple[int, ...], warped: bool, linear: bool, keep: bool) -> Fitted:
    rows, variable, target = sample.rows, sample.variables[child], sample.target(child, warped)
    line = Term("line", (*parents, DOMAIN), warped)
    mean = Regression(sample, line, target)
    slopes = mean.weights[1 : len(mean.weights) - sample.variables[DOMAIN].levels + 1]
    if not linear:
        _bend(mean, sample, parents, warped, target, slopes)
    if sample.variables[DOMAIN].levels > 1 and parents:
        mean.offer([Term("by-domain", (parent,), warped) for parent in parents])
    spread = _Spread(sample, () if linear else parents, warped, slopes, target - mean.fitted)
    standard = (target - mean.fitted) * np.exp(-spread.log_scale)
    squares = standard**2 / max(np.mean(standard**2), 1e-18)
    heavy = np.mean(squares**2) > 4 + 20 / rows**0.5
    if parents and (spread.terms or heavy):
        robust = 1 / (3 + squares / max(np.median(squares) / 0.455, 1e-3)) if heavy else 1  # Student's t weights
        mean.reweigh(np.exp(-2 * spread.log_scale) * robust)
        spread.refit(target - mean.fitted)
        standard = (target - mean.fitted) * np.exp(-spread.log_scale)
    centre, size = standard.mean(), max(standard.std(), 1e-5)
    shape_gain = max(residual_gain(standard) - _SHAPE_COST, 0.0) if size > 1e-5 else 0.0
    deviance = 2 * rows * np.log(size) + 2 * spread.log_scale.sum() - shape_gain
    warp = variable.warp if warped else None
    mechanism = NumberMechanism(
        child,
        parents,
        mean.function,
        spread.function(np.log(size)),
        warp,
        Warp.to_normal(standard / size, knots=13) if keep and shape_gain else None,
    )
    curved = any(term.kind != "by-domain" for term in mean.terms)
    uneven = any(term.inputs != (DOMAIN,) for term in spread.terms)
    return Fitted(
        mechanism,
        float(deviance - (rows * variable.warp_gain if warp else 0)),
        mean.complexity + spread.complexity + len(slopes) * float(np.log(rows)),
        ((standard - centre) / size)[None],
        not (curved or uneven or shape_gain),
    )


def _bend(
    mean: Regression, sample: Sample, parents: tuple[int, ...], warped: bool, target: np.ndarray, slopes: np.ndarray
) -> None:
    numbers = [parent for parent in parents if not sample.variables[parent].levels]
    if numbers:
        mean.offer([Term("curve", (parent,), warped) for parent in numbers])
        _offer_ridge(mean, sample, parents, warped, target, slopes)
    if len(parents) > 1 and sample.rows >= 60 and _interact(sample, parents, target - mean.fitted):
        mean.offer([joint_term(sample, parents)])


def _stands_out(features: np.ndarray, residual: np.ndarray, margin: float) -> bool:
    """Whether some leading run of roughly uncorrelated features explains more of the residual than chance."""
    explained = (features @ residual.astype(features.dtype)) ** 2 / (np.einsum("fr,fr->f", features, features) + 1e-9)
    return bool((np.cumsum(explained / max(residual.var(), 1e-18) - 2)).max() > margin)


def _interact(sample: Sample, parents: tuple[int, ...], residual: np.ndarray) -> bool:
    """A cheap look for interactions, which spares most fits the joint term."""
    points = joint_inputs(sample, parents)
    if len(points) > _MOST_JOINT_INPUTS:
        return False
    bounded = np.tanh((points - points.mean(axis=1, keepdims=True)) / 1.5)
    powers = np.concatenate([bounded, bounded**2 - (bounded**2).mean(axis=1, keepdims=True)])
    products = (bounded * residual) @ powers.T
    chance = (bounded**2).mean(axis=1)[:, None] * (powers**2).mean(axis=1) * (residual @ residual) + 1e-18
    return bool(np.maximum(products**2 / chance - 3, 0).sum() > 6 + len(points))


def _offer_ridge(
    mean: Regression, sample: Sample, parents: tuple[int, ...], warped: bool, target: np.ndarray, slopes: np.ndarray
) -> None:
    """A detailed curve along the direction of the linear fit, which one Gauss–Newton step then corrects."""
    inputs = lines(sample, parents, warped)

    def along(direction: np.ndarray) -> Term:
        index = direction @ inputs
        return Term("ridge", parents, warped, np.append(-index.min(), direction) / max(np.ptp(index), 1e-9))

    ridge = along(slopes)
    if not _stands_out(ridge.features(sample), target - mean.fitted, 12):
        return
    mean.offer([ridge])
    if len(inputs) > 1 and ridge in mean.terms:
        frequencies = np.pi * np.arange(1, RIDGE_WAVES + 1, dtype=np.float32)
        position = (ridge.geometry[0] + ridge.geometry[1:] @ inputs).astype(np.float32)
        steepness = -(mean.weights[-RIDGE_WAVES:] * frequencies) @ np.sin(frequencies[:, None] * position)
        sensitivity = steepness * (inputs - inputs.mean(axis=1, keepdims=True))
        unexplained = sensitivity - mean.apply(mean.smooth(sensitivity.T).T)
        curvature = unexplained @ sensitivity.T
        curvature += 1e-3 * np.trace(curvature) / len(inputs) * np.eye(len(inputs)) + 1e-9
        step = np.linalg.lstsq(curvature, sensitivity @ (target - mean.fitted))[0]
        if step @ curvature @ step > 4 * (target - mean.fitted).var():
            mean.offer([along(ridge.geometry[1:] + step)], replacing=ridge)


class _Spread:
    """The log of the noise's size as a very smooth function of the parents, of their linear fit, and of the domain."""

    def __init__(
        self, sample: Sample, parents: tuple[int, ...], warped: bool, slopes: np.ndarray, residual: np.ndarray
    ) -> None:
        offers = [Term("line" if sample.variables[parent].levels else "slow", (parent,)) for parent in parents]
        if len(parents) > 1:
            index = slopes @ lines(sample, parents, warped)
            geometry = np.append(-index.mean(), slopes) / max(index.std(), 1e-9)
            offers.append(Term("slow-ridge", parents, warped, geometry))
        if sample.variables[DOMAIN].levels > 1:
            offers.append(Term("line", (DOMAIN,)))
        self.terms: tuple[Term, ...] = ()
        self.complexity, self.log_scale, self._weights = 0.0, np.zeros(sample.rows), np.zeros(1)
        if offers:
            # The square root of a residual's size is close to normal, so tests on it hold their level.
            self._regression = Regression(sample, Term("line", ()), np.sqrt(np.abs(residual) / (residual.std() + 1e-9)))
            self._regression.offer(offers)
            self.terms = self._regression.terms
        if self.terms:
            self.complexity, self._weights = self._regression.complexity, np.zeros_like(self._regression.weights)
            self.refit(residual)

    def refit(self, residual: np.ndarray) -> None:
        """Fisher scoring for the mean absolute residual, with single rows kept from dominating."""
        for _ in range(3 if self.terms else 0):
            size = np.abs(residual) * np.exp(-self.log_scale)
            size = np.minimum(size / (size.mean() + 1e-18), 6)
            working = self.log_scale + size / (size.mean() + 1e-18) - 1
            self._weights = self._regression.smooth(working)
            self.log_scale = self._regression.apply(self._weights)

    def function(self, offset: float) -> Function:
        return Function(self.terms, np.append(self._weights[0] + offset, self._weights[1:]))
