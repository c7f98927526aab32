"""How far apart two domains are, and what that costs a classifier (Ben-David et al. 2006, 2010).

The domain classifier is ridge regression on three nested sets of features. Its leave-one-out error has a closed form,
so the set, the penalty and the cut are all chosen on the training rows at the cost of one decomposition a set.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalvae._errors import InputError
from causalvae._stats.bases import rank_basis
from causalvae._stats.ranks import standardised

PENALTIES = np.array([1e-4, 1e-2, 1e-1, 1.0, 10.0])  # per training row, on features of unit variance
PRODUCT_COMPONENTS = 20
WIDE = 200  # columns, beyond which each gets fewer shape features
FEWEST_ROWS = 4  # two a half


def held_out_error(x: np.ndarray, in_b: np.ndarray, first_half: np.ndarray) -> float:
    """Train on each half, test on the other. Both halves hold as many rows of one domain as of the other."""
    features, widths = _features(x)
    errors = []
    for train in (first_half, ~first_half):
        fits = [_ridge(features[train, :width], in_b[train]) for width in widths]
        _, weights, cut = min(fits, key=lambda fit: fit[0])
        errors.append((features[~train, : len(weights)] @ weights > cut) != in_b[~train])
    return float(np.concatenate(errors).mean())


def best_cut(score: np.ndarray, in_b: np.ndarray) -> tuple[float, float]:
    """The lowest class-balanced error of the rule `score > cut`, and that cut."""
    order = np.argsort(score, kind="stable")
    score, in_b = score[order], in_b[order]
    errors = (np.cumsum(in_b) / in_b.sum() + 1 - np.cumsum(~in_b) / (~in_b).sum()) / 2
    above = np.append(score[1:], np.inf)
    best = np.argmin(np.where(above > score, errors, np.inf))
    return float(errors[best]), float((score[best] + above[best]) / 2)


def _features(x: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Made from both domains pooled and without their labels, so nothing leaks into the held-out half."""
    # Clipping first keeps one wild value from shrinking a whole column to nothing.
    low, high = np.quantile(x, [0.002, 0.998], axis=0)
    linear = standardised(np.clip(x, low, high))
    cosines = rank_basis(x, 4 if x.shape[1] <= WIDE else 2).reshape(len(x), -1)
    components = standardised(_thin_svd(linear)[0][:, -PRODUCT_COMPONENTS:])
    left, right = np.triu_indices(components.shape[1])
    groups = [linear, cosines, standardised(components[:, left] * components[:, right])]
    return np.hstack(groups), np.cumsum([group.shape[1] for group in groups]).tolist()


def _thin_svd(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Left singular vectors and squared singular values, smallest first, from the smaller Gram matrix."""
    tall = len(x) > x.shape[1]
    squares, vectors = np.linalg.eigh(x.T @ x if tall else x @ x.T)
    keep = squares > 1e-9 * max(squares[-1], 1)
    squares, vectors = squares[keep], vectors[:, keep]
    return (x @ vectors / np.sqrt(squares) if tall else vectors), squares


def _ridge(features: np.ndarray, in_b: np.ndarray) -> tuple[float, np.ndarray, float]:
    """The leave-one-out squared error, the weights and the cut, at the best penalty."""
    y = np.where(in_b, 1.0, -1.0)[:, None]
    vectors, squares = _thin_svd(features)
    shrink = squares[:, None] / (squares[:, None] + len(y) * PENALTIES)
    projected = shrink * (vectors.T @ y)
    left_out = y - (y - vectors @ projected) / (1 - vectors**2 @ shrink)
    losses = ((np.clip(left_out, -1, 1) - y) ** 2).mean(axis=0)
    best = np.argmin(losses)
    weights = features.T @ (vectors @ (projected[:, best] / squares))
    return float(losses[best]), weights, best_cut(left_out[:, best], in_b)[1]


def h_divergence(a: Any, b: Any, *, classifier: Any = None) -> float:
    """The empirical H-divergence `2(1 − 2ε)`, where ε is the lowest class-balanced error on these very rows.

    H is the class of thresholds on one column, whose best member is found exactly. Give a scikit-learn `classifier`
    whose `fit` takes `sample_weight` to search its class instead. A rich class separates any two samples; see
    `proxy_a_distance` for a figure that does not reward overfitting.
    """
    a, b = (_dense(sample) for sample in _samples(a, b, fewest=1))
    x, in_b = np.vstack([a, b]), np.arange(len(a) + len(b)) >= len(a)
    if np.isnan(x).any():
        raise InputError("h_divergence takes no gaps. Drop those rows, or use proxy_a_distance.")
    if classifier is None:
        error = min(best_cut(sign * column, in_b)[0] for column in x.T for sign in (1, -1))
    else:
        from sklearn.base import clone

        weight = len(x) / 2 / np.where(in_b, len(b), len(a))
        error = np.average(clone(classifier).fit(x, in_b, sample_weight=weight).predict(x) != in_b, weights=weight)
    return float(2 * abs(1 - 2 * error))


def proxy_a_distance(a: Any, b: Any, *, seed: int = 0, max_rows: int = 1000) -> float:
    """`2(1 − 2ε)`, where ε is a domain classifier's error on held-out rows: 0 for alike, 2 for separable.

    `a` and `b` are rows × columns, dense or sparse. Both are cut to the same number of rows, at most `max_rows`.
    Gaps are no evidence: both sides are given the same ones, so a column that one side lacks is left out.

    The classifier is ridge regression on the columns, on smooth functions of their ranks, and on products of the first
    20 principal components. It sees differences of mean, spread, shape and correlation, but can understate a distance.
    It also finds a trace of the domain however faint the weights that carry it, so a hidden layer that is wider than
    its input can keep a high distance after adaptation has helped.
    """
    a, b = _samples(a, b, fewest=FEWEST_ROWS)
    if max_rows < FEWEST_ROWS:
        raise InputError(f"max_rows must be at least {FEWEST_ROWS}, not {max_rows}.")
    rng = np.random.default_rng(seed)
    rows = min(a.shape[0], b.shape[0], max_rows)
    a, b = (_dense(side[rng.permutation(side.shape[0])[:rows]]) for side in (a, b))
    seen = np.tile(~np.isnan(a + b), (2, 1))
    x = np.where(seen, np.vstack([a, b]), 0)
    x = np.where(seen, x, x.sum(axis=0) / np.maximum(seen.sum(axis=0), 1))
    x = x[:, np.ptp(x, axis=0) > 0]
    if x.size == 0:
        return 0.0
    error = held_out_error(x, in_b=np.arange(2 * rows) >= rows, first_half=np.tile(np.arange(rows) < rows // 2, 2))
    return max(0.0, 2 * (1 - 2 * error))


@dataclass(frozen=True)
class Bound:
    """The terms whose sum bounds the risk on the target domain."""

    source_risk: float
    risk_sampling: float  # √(4/m · (d log(2em/d) + log(4/δ)))
    divergence: float
    divergence_sampling: float  # 4√(1/m · (d log(2m/d) + log(4/δ)))
    beta: float

    @property
    def total(self) -> float:
        return self.source_risk + self.risk_sampling + self.divergence + self.divergence_sampling + self.beta

    @property
    def vacuous(self) -> bool:
        """No risk exceeds 1, so a bound above 1 says nothing."""
        return self.total > 1

    def __str__(self) -> str:
        return (
            f"target risk ≤ {self.source_risk:.3f} (source risk) + {self.risk_sampling:.3f} (its sampling error)"
            f" + {self.divergence:.3f} (divergence) + {self.divergence_sampling:.3f} (its sampling error)"
            f" + {self.beta:.3f} (β) = {self.total:.3f}{', which is vacuous' if self.vacuous else ''}"
        )


def ben_david_bound(
    *, source_risk: float, divergence: float, rows: int, vc_dimension: int, beta: float, delta: float = 0.05
) -> Bound:
    """The bound on the target risk that holds with probability `1 − delta`, given `rows` samples from each domain.

    With `m` rows and a class of VC dimension `d`, for two classes (Ben-David et al. 2006, 2010):

        target risk ≤ source risk + √(4/m · (d log(2em/d) + log(4/δ)))
                    + divergence  + 4√(1/m · (d log(2m/d) + log(4/δ))) + β

    `beta` bounds the summed source and target risks of the best single classifier. It cannot be estimated without
    target labels, so it has no default.
    """
    for name, value, most in (("source_risk", source_risk, 1), ("divergence", divergence, 2), ("beta", beta, 2)):
        if not 0 <= value <= most:
            raise InputError(f"{name} must lie between 0 and {most}, not {value}.")
    if not 0 < delta < 1:
        raise InputError(f"delta must lie strictly between 0 and 1, not {delta}.")
    if not 1 <= vc_dimension <= rows:
        raise InputError(f"The bound needs 1 ≤ vc_dimension ≤ rows, but they are {vc_dimension} and {rows}.")
    m, d, confidence = rows, vc_dimension, math.log(4 / delta)
    risk_sampling = math.sqrt(4 / m * (d * math.log(2 * math.e * m / d) + confidence))
    divergence_sampling = 4 * math.sqrt((d * math.log(2 * m / d) + confidence) / m)
    return Bound(source_risk, risk_sampling, divergence, divergence_sampling, beta)


def _samples(a: Any, b: Any, fewest: int) -> tuple[Any, Any]:
    a, b = (side.tocsr() if hasattr(side, "tocsr") else np.asarray(side, dtype=float) for side in (a, b))
    a, b = (side[:, None] if side.ndim == 1 else side for side in (a, b))
    if a.ndim != 2 or a.shape[1:] != b.shape[1:]:
        raise InputError(f"Both samples must be rows × the same columns, but their shapes are {a.shape} and {b.shape}.")
    if min(a.shape[0], b.shape[0]) < fewest:
        raise InputError(f"Each sample needs at least {fewest} rows, but they have {a.shape[0]} and {b.shape[0]}.")
    return a, b


def _dense(sample: Any) -> np.ndarray:
    dense = sample.toarray().astype(float) if hasattr(sample, "toarray") else sample
    if np.isinf(dense).any():
        raise InputError("A sample holds infinity. Replace it with a number or with NaN.")
    return dense
