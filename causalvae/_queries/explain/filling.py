"""New rows without gaps. Cells and hidden causes are filled in so that a change stays where it began."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from causalvae._queries.explain.normal import Law, threshold
from causalvae._scm.checks.baseline import outputs
from causalvae._stats.gram import inverse_root
from causalvae._stats.regression import least_squares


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
        root = inverse_root(covariance + np.diag(2 * loose))
        white, target = root @ candidates, root @ mean
        rest = least_squares(white[:, chosen], white).residuals
        scores = np.abs(target @ rest) / (np.linalg.norm(rest, axis=0) + 1e-6 * np.linalg.norm(white, axis=0) + 1e-12)
        if scores.max() < least:
            break
        chosen.append(int(scores.argmax()))
        shifts[chosen] = least_squares(white[:, chosen], target).coefficients
    return shifts
