"""Whose own mechanism changed in new rows, and how. Gaps and hidden causes are filled in on the way."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import bdtrc, log_ndtr, ndtri, ndtri_exp

from causalvae._queries.explain.normal import Law
from causalvae._scm.checks.baseline import Usual, design_effect, outputs

FALSE_ALARMS = 0.05  # the chance of naming any column when none changed
_FEWEST_FOR_SHAPE = 20  # rows, to speak of a spread or a response
_ROW_DOUBT = 0.5  # of the doubt about a slope outside the data, the part that differs from row to row
_SPREAD_MISFIT = 0.05  # of a spread, and three times that for each deviation by which its mean was expected to move
_LEEWAY = 1.5  # about what ranks gain over a mean, in standard errors, under noise as heavy as Student's t₃
_FREE = 1e3  # the prior size of a term that the new rows alone are to settle


def threshold(columns: int) -> float:
    """The least `Finding.unusual` that counts as a change among so many columns (Bonferroni)."""
    return float(-ndtri(FALSE_ALARMS / 2 / max(columns, 1)))


def best_of(score: float, tries: float) -> float:
    """The normal score of the most extreme of so many two-sided tests."""
    return float(-ndtri_exp(min(log_ndtr(-abs(score)) + np.log(tries), np.log(0.5)))) + 0.0


def novelty(count: int, rows: int, normal_rows: int, rare_levels: int = 0) -> float:
    """The normal score of meeting something new so often, at the Good–Turing rate."""
    chance = bdtrc(count - 1, rows, (1 + rare_levels) / (normal_rows + 2 + rare_levels))
    return float(-ndtri(np.clip(chance / 2, 1e-300, 0.5)))


@dataclass(frozen=True, eq=False)
class Filled:
    """New rows as variables × rows, without gaps."""

    values: np.ndarray
    seen: np.ndarray
    variance: np.ndarray  # of each cell that was filled from its causes
    inferred: frozenset[int] = frozenset()  # the variables that were worked out from their effects

    def mean_residual(self, law: Law) -> float:
        v = law.mechanism.child
        residual = outputs(self.values[v], law.levels)[-1] - law.predict(self.values)[0][-1]
        return float(residual[self.seen[v]].mean() if self.seen[v].any() else residual.mean())


@dataclass(frozen=True, eq=False)
class Finding:
    """Scores are normal scores, allowing for the number of tests of this variable."""

    scores: dict[str, float] = field(default_factory=dict)  # "level", "spread", "response", "outliers", "new level"
    level: float = 0.0  # in the law's units
    level_error: float = 0.0  # the fitted model's part of its variance, in units of the residual's
    spread: float = 1.0  # as a ratio
    responses: dict[int, float] = field(default_factory=dict)  # the score of each parent

    @property
    def unusual(self) -> float:
        return max(self.scores.values(), default=0.0)


def fill(laws: Mapping[int, Law], encoded: np.ndarray, start: np.ndarray | None = None) -> Filled:
    """A gap gets what its causes predict, moved as the column has moved in the other new rows.

    The normal model's own guess would drag a changed column back to normal, and put the blame on its effects.
    `start` is that guess, from which the search for variables that no row shows sets out.
    """
    seen, unseen = ~np.isnan(encoded), [v for v, law in laws.items() if np.isnan(encoded[v]).all() and not law.levels]
    filled = _forwards(laws, encoded, seen)
    children = [v for v, law in laws.items() if seen[v].any() and not law.levels and set(law.parents) & set(unseen)]
    if not children:
        return filled
    known = encoded.copy()
    known[unseen] = filled.values[unseen] if start is None else start[unseen]
    known[unseen] += _inferred(laws, _forwards(laws, known, seen), unseen, children)
    filled = _forwards(laws, known, seen)
    return Filled(filled.values, seen, filled.variance, frozenset(unseen))


def _forwards(laws: Mapping[int, Law], encoded: np.ndarray, seen: np.ndarray) -> Filled:
    values, variance = encoded.copy(), np.zeros(encoded.shape)
    for v, law in laws.items():
        if not (gaps := np.isnan(values[v])).any():
            continue
        mean, unit = law.predict(values)
        residual = (outputs(values[v], law.levels) - mean)[:, ~gaps]
        mean = mean + residual.sum(axis=1, keepdims=True) / max(residual.shape[1], 1)
        if law.levels:
            chances = np.maximum(mean, 1e-9).cumsum(axis=0)
            drawn = (chances < np.random.default_rng(v).random(len(gaps)) * chances[-1]).sum(axis=0)
            values[v, gaps], variance[v, gaps] = drawn[gaps], 2 * law.normal.drawn[v].var()
        else:
            own = np.maximum((unit[0] * law.usual[0].deviation) ** 2, residual.var() if residual.size else 0)
            values[v, gaps], variance[v, gaps] = mean[0, gaps], (own + law.slopes**2 @ variance[law.parents])[gaps]
    return Filled(values, seen, variance)


def _inferred(laws: Mapping[int, Law], rows: Filled, unseen: list[int], children: list[int]) -> np.ndarray:
    """What to add to the unseen variables: one step of a factor analysis of their effects' residuals."""

    def slopes(effects: list[int]) -> np.ndarray:
        of = [dict(zip(laws[v].parents, laws[v].slopes, strict=True)) for v in effects]
        return np.array([[own.get(cause, 0.0) for cause in unseen] for own in of])

    def residuals(variables: list[int]) -> np.ndarray:
        return np.array([rows.values[v] - laws[v].predict(rows.values)[0][0] for v in variables])

    noise = np.array([laws[v].noise for v in unseen])
    mixing, start = np.linalg.inv(np.eye(len(unseen)) - slopes(unseen)) * noise, residuals(unseen) / noise[:, None]
    loadings, seen = slopes(children) @ mixing, rows.seen[children]
    left = np.where(seen, residuals(children) + loadings @ start, 0)
    variance = np.array([laws[v].noise ** 2 + laws[v].slopes ** 2 @ rows.variance[laws[v].parents] for v in children])
    variance += np.array([(laws[v].doubt(rows.values) ** 2).sum(axis=0) for v in children])
    weights, count, known = seen / variance, seen.shape[1], min(laws[v].rows for v in children)
    own = 1 / weights.sum(axis=1) + variance.min(axis=1) / known
    mean = (left * weights).sum(axis=1) / weights.sum(axis=1)
    covariance = loadings @ loadings.T * (1 / count + 1 / known) + np.diag(own)
    moved = _fewest_shifts(mean, covariance, loadings, np.array([laws[v].rows for v in children]), threshold(len(laws)))
    left -= (moved[: len(children)] + loadings @ moved[len(children) :])[:, None]
    precision = np.einsum("cr,ch,ck->rhk", weights, loadings, loadings, optimize=True) + np.eye(len(unseen))
    found = np.linalg.solve(precision, ((left * weights).T @ loadings)[..., None])[..., 0].T
    return mixing @ (found + moved[len(children) :, None] - start)


def _fewest_shifts(
    mean: np.ndarray, covariance: np.ndarray, loadings: np.ndarray, known: np.ndarray, least: float
) -> np.ndarray:
    """The shifts of the effects, then of the unseen causes, that forward selection needs to account for `mean`.

    A shift of a cause moves all its effects in step. One with a single effect cannot be told from it, and yields.
    """
    candidates = np.hstack([np.eye(len(mean)), loadings * ((loadings != 0).sum(axis=0) > 1)])
    chosen, shifts = list[int](), np.zeros(candidates.shape[1])
    for _ in mean:
        # The loadings are estimates too, so a large shift of a cause is not expected to show exactly in step.
        loose = (shifts[len(mean) :] ** 2).sum() * covariance.diagonal() / covariance.diagonal().max() / known
        root = np.linalg.inv(np.linalg.cholesky(covariance + np.diag(2 * loose)))
        white, target = root @ candidates, root @ mean
        rest = white - white[:, chosen] @ np.linalg.lstsq(white[:, chosen], white)[0] if chosen else white
        scores = np.abs(target @ rest) / (np.linalg.norm(rest, axis=0) + 1e-6 * np.linalg.norm(white, axis=0) + 1e-12)
        if scores.max() < least:
            break
        chosen.append(int(scores.argmax()))
        shifts[chosen] = np.linalg.lstsq(white[:, chosen], target)[0]
    return shifts


def examine(law: Law, rows: Filled) -> Finding:
    """Test one variable's residuals against those of normal running."""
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
    parents = [parent for parent in law.parents if parent not in inexact]
    lines = {parent: law.inside(values).line(parent, False) for parent in parents}
    lines |= {parent: values[parent][None] for parent in parents if not law.normal.model.variables[parent].levels}
    findings, smoothed = [], guessed or bool(rows.inferred & set(law.parents))
    for k in range(law.levels == 2, max(law.levels, 1)):
        errors = np.vstack([law.errors(values, mean[k], unit[k]), shared[shared.any(axis=1)] / unit[k]])
        if parents != law.parents or guessed:
            errors = np.broadcast_to(errors.mean(axis=1, keepdims=True), errors.shape)
        residual = (outputs(values[v], law.levels)[k] - mean[k]) / unit[k]
        tests = _Tests(residual, unit[k], 1 + extra / unit[k] ** 2, errors, law.usual[k], bool(law.levels))
        findings.append(tests.finding(law, lines, mean[k], smoothed))
    best = max(findings, key=lambda finding: finding.unusual)
    scores = {kind: best_of(score, len(findings)) for kind, score in best.scores.items() if kind != "outliers"}
    if law.levels:
        chance = np.where(doubt.any(axis=0) | gaps.any(axis=0), 1, mean[values[v].astype(int), np.arange(used.sum())])
        scores["outliers"] = best_of(ndtri(max(chance.min(), 1 / law.rows) / 2), used.sum() * law.levels / 2)
    else:
        scores["outliers"] = best.scores["outliers"]
    if used.sum() == 1:
        scores = {"level": scores["outliers"]}
    scores = {kind: best_of(score, len(scores)) for kind, score in scores.items()}
    responses = {parent: best_of(score, len(findings) * len(scores)) for parent, score in best.responses.items()}
    return Finding(scores, best.level, best.level_error, best.spread, responses)


@dataclass(frozen=True, eq=False)
class _Tests:
    """Generalised least squares on one output's residuals, whose covariance is diag(variance) + errorsᵀ · errors."""

    residual: np.ndarray
    unit: np.ndarray
    variance: np.ndarray
    errors: np.ndarray
    usual: Usual
    is_level: bool

    def finding(self, law: Law, lines: dict[int, np.ndarray], mean: np.ndarray, smoothed: bool) -> Finding:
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
        scores["outliers"] = best_of(extreme, count)
        responses, ratio = dict[int, float](), 1.0
        if count >= _FEWEST_FOR_SHAPE:
            left = self.residual - self._middle(self.residual)
            if lines:
                responses, left = self._responses(lines, left)
                responses = {parent: score / inflation for parent, score in responses.items()}
                scores["response"] = max(responses.values(), default=0.0)
            if not self.is_level and (sure := self.variance < 1.1).sum() >= _FEWEST_FOR_SHAPE:
                ratio, score = self._spread(left[sure], law, abs(mean.mean()) * bool(law.parents), inflation)
                scores["spread"] = 0.0 if smoothed and ratio < 1 else score
        error = max(1 / precision - 1 / (1 / self.variance).sum(), 0) / max(self.usual.deviation, 0.1) ** 2
        return Finding(scores, float(level), float(error), ratio, responses)

    def _weights(self, terms: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The terms times the inverse covariance, by Woodbury's identity on orthogonal directions."""
        root = np.sqrt(self.variance)
        _, sizes, axes = np.linalg.svd(errors / root, full_matrices=False)
        white = terms / root
        return (white - (white @ axes.T * (sizes**2 / (1 + sizes**2))) @ axes) / root

    def _tamed(self, residual: np.ndarray) -> np.ndarray:
        """With mean zero in normal running. Where the model's error outweighs the noise, ranks mean nothing."""
        if self.is_level:
            return residual
        share = 1 / (self.variance + (self.errors**2).sum(axis=0) / 4)
        return share * (self.usual.tamed(residual + self.usual.mean) - self.usual.tamed_mean) + (1 - share) * residual

    def _middle(self, residual: np.ndarray) -> float:
        return float(residual.mean() if self.is_level else np.median(residual) + self.usual.mean)

    def _score(self, weights: np.ndarray, precision: float, tamed: np.ndarray) -> float:
        """Rare events leave a residual little variance but far from normal, which Bernstein's inequality allows for."""
        score, heaviest = abs(weights @ tamed) / max(precision, 1e-12) ** 0.5, np.abs(weights).max()
        bound = np.abs(tamed).max() if self.is_level else 3.0
        own = (weights**2 * self.variance).sum() / max(precision, 1e-12)  # the noise's share of the variance
        variance = 1 - own + own * self.usual.tamed_deviation**2
        bernstein = score / np.sqrt(variance + bound * heaviest / max(precision, 1e-12) ** 0.5 * score / 3 + 1e-12)
        return float(bernstein if self.is_level else max(score, bernstein))

    def _responses(self, lines: dict[int, np.ndarray], left: np.ndarray) -> tuple[dict[int, float], np.ndarray]:
        """The parents whose slopes changed, by forward selection, and what is left of the residual after them."""
        terms = np.vstack(list(lines.values())) / self.unit
        owners = np.repeat(list(lines), [len(line) for line in lines.values()])
        free, scores = np.vstack([np.ones(len(left)), 1 / self.unit]), dict[int, float]()
        while len(scores) < len(lines):
            # A wider residual is judged in its own units, in which the model's errors are so much the smaller.
            wider = max(np.subtract(*np.quantile(left / np.sqrt(self.variance), [0.75, 0.25])) / 1.349, 1)
            wider = 1 if self.is_level else wider
            tamed, loose = self._tamed(left / wider), _FREE * free / np.abs(free).max(axis=1, keepdims=True)
            tamed = tamed / max((tamed / np.sqrt(self.variance)).std() / max(self.usual.tamed_deviation, 0.1), 1)
            weights = self._weights(terms, np.vstack([self.errors / wider, loose]))
            found = [
                0.0 if owner in scores or np.ptp(term * self.unit) < 1e-9 else self._score(row, row @ term, tamed)
                for owner, row, term in zip(owners, weights, terms, strict=True)
            ]
            best = int(owners[np.argmax(found)])
            if not max(found) or (scores and best_of(max(found), len(terms)) < threshold(len(terms))):
                break
            scores[best] = best_of(max(found), len(terms))
            if scores[best] < threshold(1):
                break
            free = np.vstack([free, terms[owners == best]])
            root = np.sqrt(self.variance)
            left = left - np.linalg.lstsq((free / root).T, left / root)[0] @ free
            left -= self._middle(left)
        return scores, left

    def _spread(self, left: np.ndarray, law: Law, moved: float, inflation: float) -> tuple[float, float]:
        size = np.abs(self.usual.tamed(left + self.usual.mean)).mean() / max(self.usual.size, 1e-3)
        chance = (self.usual.size_deviation / max(self.usual.size, 1e-3)) ** 2 * (1 / len(left) + 1 / law.rows)
        error = np.sqrt(chance * inflation**2 + (_SPREAD_MISFIT * (1 + 3 * moved)) ** 2)
        wider = np.log(max(size, 1)) - np.log1p(self.errors.var(axis=1).sum()) / 2
        return float(left.std() / max(self.usual.deviation, 1e-3)), float(max(wider, 1 - size, 0) / error)
