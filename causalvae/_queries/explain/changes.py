"""Whose own mechanism changed in new rows, and how."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import bdtrc, ndtri

from causalvae._queries.explain.filling import Filled
from causalvae._queries.explain.normal import Law, threshold
from causalvae._queries.explain.segments import Segment, find_segment
from causalvae._scm.checks.baseline import Usual, design_effect, outputs
from causalvae._scm.mechanisms.sample import DOMAIN
from causalvae._stats.multiple import corrected_z
from causalvae._stats.regression import least_squares

_FEWEST_FOR_SHAPE = 20  # rows, to speak of a spread or a response
_ROW_DOUBT = 0.5  # of the doubt about a slope outside the data, the part that differs from row to row
_SPREAD_MISFIT = 0.05  # of a spread, and three times that for each deviation by which its mean was expected to move
_LEEWAY = 1.5  # about what ranks gain over a mean, in standard errors, under noise as heavy as Student's t₃
_FREE = 1e3  # the prior size of a term that the new rows alone are to settle

_ByVariable = dict[int, np.ndarray]


def novelty(is_new: np.ndarray, normal_rows: int, rare_levels: int = 0, in_series: bool = False) -> float:
    """The normal score of meeting something new so often, at the Good–Turing rate. In a series, a run counts once."""
    count, rows = np.count_nonzero(np.diff(is_new.astype(int), prepend=0) > 0 if in_series else is_new), len(is_new)
    chance = bdtrc(count - 1, rows, (1 + rare_levels) / (normal_rows + 2 + rare_levels))
    return float(-ndtri(np.clip(chance / 2, 1e-300, 0.5)))


@dataclass(frozen=True, eq=False)
class Finding:
    """Scores are normal scores, allowing for the number of tests of this variable."""

    scores: dict[str, float] = field(default_factory=dict)  # level, spread, response, segment, outliers, new level
    level: float = 0.0  # in the law's units
    level_error: float = 0.0  # the fitted model's part of its variance, in units of the residual's
    spread: float = 1.0  # as a ratio
    responses: dict[int, float] = field(default_factory=dict)  # of each parent, allowing for the number of parents
    segment: Segment | None = None
    output: int = 0  # of a category, the level whose share changed most clearly

    @property
    def unusual(self) -> float:
        return max(self.scores.values(), default=0.0)

    @property
    def responding(self) -> list[int]:
        """The parents whose slopes changed, given that some did."""
        least = min(threshold(1), max(self.responses.values(), default=0))
        return [parent for parent, score in self.responses.items() if score >= least]


def examine(law: Law, rows: Filled, categories: Sequence[int] = ()) -> Finding:
    """Test one variable's residuals against those of normal running, in all rows and at each level of `categories`."""
    v, guessed = law.mechanism.child, law.mechanism.child in rows.inferred
    used = (rows.seen[v] | guessed) & ((rows.values[v] < law.levels) | (law.levels == 0))
    if not used.any():
        return Finding()
    values, variance = (part if used.all() else part[:, used] for part in (rows.values, rows.variance))
    (mean, unit), doubt, gaps = law.predict(values), law.doubt(values), variance[law.parents]
    slopes = np.where(law.parent_levels > 2, 1, law.slopes)[:, None] if not law.levels else 1
    from_gaps = slopes * np.sqrt(gaps)
    fill_errors = from_gaps / np.sqrt(np.maximum((gaps == 0).sum(axis=1, keepdims=True), 1))
    shared = np.vstack([doubt, fill_errors * (gaps == 0).any(axis=1, keepdims=True) if used.sum() > 1 else 0 * doubt])
    extra = (_ROW_DOUBT**2 * doubt**2 + from_gaps**2).sum(axis=0)
    # A residual goes with a parent that was inferred or is read with noise, and that must not be taken for a slope.
    inexact = rows.inferred | {noise.variable for noise in law.normal.model.reading_noise}
    lines = {parent: law.line(values, parent) for parent in law.parents if parent not in inexact}
    codes = {own: np.where(rows.seen[own], rows.values[own], -1)[used].astype(int) for own in categories}
    findings, smoothed = [], guessed or bool(rows.inferred & set(law.parents))
    for k in range(law.levels == 2, max(law.levels, 1)):
        errors = np.vstack([law.errors(values, mean[k], unit[k]), shared[shared.any(axis=1)] / unit[k]])
        if inexact & set(law.parents) or guessed:
            errors = np.broadcast_to(errors.mean(axis=1, keepdims=True), errors.shape)
        residual = (outputs(values[v], law.levels)[k] - mean[k]) / unit[k]
        tests = _Tests(law, residual, unit[k], 1 + extra / unit[k] ** 2, errors, law.usual[k])
        findings.append(replace(tests.finding(lines, mean[k], smoothed, codes), output=k))
    best = max(findings, key=lambda finding: finding.unusual)
    scores = {kind: corrected_z(score, len(findings)) for kind, score in best.scores.items() if kind != "outliers"}
    scores["outliers"] = best.scores["outliers"]
    if law.levels:
        chance = np.where(doubt.any(axis=0) | gaps.any(axis=0), 1, mean[values[v].astype(int), np.arange(used.sum())])
        scores["outliers"] = corrected_z(ndtri(max(chance.min(), 1 / law.rows) / 2), used.sum() * law.levels / 2)
    if used.sum() == 1:
        scores = {"level": scores["outliers"]}
    scores = {kind: corrected_z(score, len(scores)) for kind, score in scores.items()}
    return replace(best, scores=scores)


@dataclass(frozen=True, eq=False)
class _Tests:
    """Generalised least squares on one output's residuals, whose covariance is diag(variance) + errorsᵀ · errors."""

    law: Law
    residual: np.ndarray
    unit: np.ndarray
    variance: np.ndarray
    errors: np.ndarray
    usual: Usual

    def finding(self, lines: _ByVariable, mean: np.ndarray, smoothed: bool, categories: _ByVariable) -> Finding:
        """`smoothed` residuals have lent some of their spread to an inferred variable."""
        count, ones = len(self.residual), np.ones((1, len(self.residual)))
        inflation = design_effect(self.usual.persistence, count) ** 0.5
        weights = self._weights(ones, self.errors)[0]
        tamed, precision = self._tamed(self.residual), weights.sum()
        level = weights @ self.residual / precision
        # Taming may bias a residual whose shape varies with the parents, and the model's errors may tilt its level.
        # So the untamed level and the plain mean must both agree.
        deviation, each = max(self.usual.deviation, 0.1), 1 / self.variance
        untamed = _LEEWAY * abs(level) * precision**0.5 / deviation
        plain = abs(each @ self.residual) / each.sum() ** 0.5 / min(deviation, 1)
        scores = {"level": min(self._score(weights, precision, tamed), untamed, plain) / inflation}
        whole = np.sqrt(self.variance + (self.errors**2).sum(axis=0))
        extreme = np.abs(self.usual.tamed((self.residual + self.usual.mean) / whole)).max()
        scores["outliers"] = corrected_z(extreme, count)
        responses, ratio, segment = dict[int, float](), 1.0, None
        if count >= _FEWEST_FOR_SHAPE:
            if categories:
                segment = self._segment(categories, tamed, inflation)
                scores["segment"] = segment.score if segment else 0.0
            left = self.residual - self._middle(self.residual)
            if lines:
                responses, left = self._responses(lines, left)
                responses = {parent: score / inflation for parent, score in responses.items()}
                scores["response"] = max(responses.values(), default=0.0)
            if not self.law.levels and (sure := self.variance < 1.1).sum() >= _FEWEST_FOR_SHAPE:
                ratio, score = self._spread(left[sure], abs(mean.mean()) * bool(self.law.parents), inflation)
                scores["spread"] = 0.0 if smoothed and ratio < 1 else score
        error = max(1 / precision - 1 / (1 / self.variance).sum(), 0) / max(self.usual.deviation, 0.1) ** 2
        return Finding(scores, float(level), float(error), ratio, responses, segment)

    def _segment(self, categories: _ByVariable, tamed: np.ndarray, inflation: float) -> Segment | None:
        def scores(variable: int, levels: np.ndarray) -> np.ndarray:
            terms = 1.0 * (categories[variable] == levels[:, None])
            weights = self._weights(terms, self.errors)
            found = np.array([self._score(row, row @ term, tamed) for row, term in zip(weights, terms, strict=True)])
            if variable not in (*self.law.parents, DOMAIN):  # the normal rows may have hidden a weak edge from it
                before = self.law.rows * (self.law.normal.drawn[variable] == levels[:, None]).mean(axis=1)
                found /= np.sqrt(1 + terms.sum(axis=1) / np.maximum(before, 1))
            return found / inflation

        return find_segment(self.residual * self.unit, categories, scores)

    def _weights(self, terms: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The terms times the inverse covariance, by Woodbury's identity on orthogonal directions."""
        root = np.sqrt(self.variance)
        _, sizes, axes = np.linalg.svd(errors / root, full_matrices=False)
        white = terms / root
        return (white - (white @ axes.T * (sizes**2 / (1 + sizes**2))) @ axes) / root

    def _tamed(self, residual: np.ndarray) -> np.ndarray:
        """With mean zero in normal running. Where the model's error outweighs the noise, ranks mean nothing."""
        if self.law.levels:
            return residual
        share = 1 / (self.variance + (self.errors**2).sum(axis=0) / 4)
        return share * (self.usual.tamed(residual + self.usual.mean) - self.usual.tamed_mean) + (1 - share) * residual

    def _middle(self, residual: np.ndarray) -> float:
        return float(residual.mean() if self.law.levels else np.median(residual) + self.usual.mean)

    def _score(self, weights: np.ndarray, precision: float, tamed: np.ndarray) -> float:
        """Rare events leave a residual little variance but far from normal, which Bernstein's inequality allows for."""
        score, heaviest = abs(weights @ tamed) / max(precision, 1e-12) ** 0.5, np.abs(weights).max()
        bound = np.abs(tamed).max() if self.law.levels else 3.0
        own = (weights**2 * self.variance).sum() / max(precision, 1e-12)  # the noise's share of the variance
        variance = 1 - own + own * self.usual.tamed_deviation**2
        bernstein = score / np.sqrt(variance + bound * heaviest / max(precision, 1e-12) ** 0.5 * score / 3 + 1e-12)
        return float(bernstein if self.law.levels else max(score, bernstein))

    def _responses(self, lines: _ByVariable, left: np.ndarray) -> tuple[dict[int, float], np.ndarray]:
        """The parents whose slopes changed, by forward selection, and what is left of the residual after them."""
        terms = np.vstack(list(lines.values())) / self.unit
        owners = np.repeat(list(lines), [len(line) for line in lines.values()])
        free, scores = np.vstack([np.ones(len(left)), 1 / self.unit]), dict[int, float]()
        while len(scores) < len(lines):
            # A wider residual is judged in its own units, in which the model's errors are so much the smaller.
            wider = max(np.subtract(*np.quantile(left / np.sqrt(self.variance), [0.75, 0.25])) / 1.349, 1)
            wider = 1 if self.law.levels else wider
            tamed, loose = self._tamed(left / wider), _FREE * free / np.abs(free).max(axis=1, keepdims=True)
            tamed = tamed / max((tamed / np.sqrt(self.variance)).std() / max(self.usual.tamed_deviation, 0.1), 1)
            weights = self._weights(terms, np.vstack([self.errors / wider, loose]))
            found = [
                0.0 if owner in scores or np.ptp(term * self.unit) < 1e-9 else self._score(row, row @ term, tamed)
                for owner, row, term in zip(owners, weights, terms, strict=True)
            ]
            best = int(owners[np.argmax(found)])
            if not max(found) or (scores and max(found) < threshold(len(terms))):
                break
            scores[best] = corrected_z(max(found), len(terms))
            if scores[best] < threshold(1):
                break
            free = np.vstack([free, terms[owners == best]])
            left = least_squares(free.T, left, 1 / self.variance).residuals
            left -= self._middle(left)
        return scores, left

    def _spread(self, left: np.ndarray, moved: float, inflation: float) -> tuple[float, float]:
        size = np.abs(self.usual.tamed(left + self.usual.mean)).mean() / max(self.usual.size, 1e-3)
        chance = (self.usual.size_deviation / max(self.usual.size, 1e-3)) ** 2 * (1 / len(left) + 1 / self.law.rows)
        error = np.sqrt(chance * inflation**2 + (_SPREAD_MISFIT * (1 + 3 * moved)) ** 2)
        wider = np.log(max(size, 1)) - np.log1p(self.errors.var(axis=1).sum()) / 2
        return float(left.std() / max(self.usual.deviation, 1e-3)), float(max(wider, 1 - size, 0) / error)
