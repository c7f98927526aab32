"""Out-of-fold predictions of one column from others: the nuisance models of a doubly robust estimate.

Penalised splines with pairwise products come first. Boosted trees then take what those leave, if there is anything.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, reduce

import numpy as np
from scipy.special import expit, logit

from causalvae._stats.gram import inverse_root

# The estimate's bias is a product of two models' errors, so rows beyond these only cost time.
_MOST_TRAINING_ROWS = 50_000
_CHUNK = 20_000  # rows
_HEAVIEST = 10  # times the median weight; the models need not be for the population, and a few rows must not be all
_MOST_BENDS, _MOST_KNOTS, _MOST_FACTORS = 240, 12, 22  # at most about 500 features, where a fit takes a second
_FARTHEST = 4.0  # standard deviations; a product of two outliers would be all of its feature's variance
# Added to a group's effective number of parameters, so that one feature stays only if t² > 3.7.
_SPARSITY = 0.5
_UNUSED = 0.02  # effective parameters, under which a group is dropped
_ROUNDS, _NEWTON_STEPS = 8, 4
_LINES, _UNPENALISED = 1, 0  # groups that always stay; that of the constant and the treatment's line is not penalised
_FEWEST_FOR_TREES = 500  # rows
_BINS = 63  # of each input, between which a tree may split
_TREES_HELP = 1.65  # standard errors of the gain on held-out rows


@dataclass(frozen=True, eq=False)
class Features:
    """Each is one input, clipped and shifted, times another. Input 0 is the constant. A group shares one penalty."""

    first: np.ndarray
    low: np.ndarray
    high: np.ndarray
    shift: np.ndarray
    second: np.ndarray
    group: np.ndarray

    @classmethod
    def of(cls, specs: Sequence[tuple[int, float, float, float, int, int]]) -> "Features":
        return cls(*map(np.array, zip(*specs, strict=True)))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Features × rows."""
        values, products = inputs[self.first], np.flatnonzero(self.second)
        np.clip(values, self.low[:, None], self.high[:, None], out=values)
        values -= self.shift[:, None]
        values[products] *= np.clip(inputs, -_FARTHEST, _FARTHEST)[self.second[products]]
        return values

    def only(self, kept: np.ndarray) -> "Features":
        return Features(*(getattr(self, field.name)[kept] for field in fields(self)))


def _lines(count: int, treatment: bool) -> list[tuple[int, float, float, float, int, int]]:
    return [(at, -np.inf, np.inf, 0.0, 0, _UNPENALISED if at <= treatment else _LINES) for at in range(count)]


def _candidates(inputs: np.ndarray, slopes: np.ndarray, treatment: bool) -> Features:
    """Lines, bends that open away from the centre, and products among the inputs with the steepest lines."""
    rows, some = inputs.shape[1], np.sort(inputs[:, :: 1 + inputs.shape[1] // 5000], axis=1)
    varied = np.flatnonzero((np.diff(some, axis=1) > 0).sum(axis=1) > 1).tolist()
    knots = int(min(rows**0.3, _MOST_KNOTS, min(_MOST_BENDS, rows / 2) / max(len(varied), 1)))
    specs, size = _lines(len(inputs), treatment), len(inputs)
    for at in varied:
        places = np.unique(some[at, ((np.arange(knots) + 0.5) / max(knots, 1) * some.shape[1]).astype(int)])
        for knot in places[(places > some[at, 0]) & (places < some[at, -1])].tolist():
            low, high = (knot, np.inf) if knot > 0 else (-np.inf, knot)
            specs += [
                (at, low, high, knot, times, 1 + times * size + at) for times in range(1 + (treatment and at > 1))
            ]
    ranked = [*[1] * treatment, *(1 + treatment + np.argsort(-np.abs(slopes[1 + treatment :]), kind="stable")).tolist()]
    factors = ranked[: int(min(_MOST_FACTORS, (rows / 2) ** 0.5))]
    pairs = [(a, b) for place, b in enumerate(factors) for a in factors[place:] if a != b or a in varied]
    specs += [(a, -_FARTHEST, _FARTHEST, 0.0, b, 1 + 2 * size + number) for number, (a, b) in enumerate(pairs)]
    return Features.of(specs)


@dataclass(frozen=True, eq=False)
class _Moments:
    """Weighted sums over some rows: of the features' products, with the target, of its squares, and of the weights."""

    gram: np.ndarray
    across: np.ndarray
    squares: float
    rows: float

    @classmethod
    def of(cls, features: Features, inputs: np.ndarray, target: np.ndarray, weights: np.ndarray) -> "_Moments":
        parts = []
        for rows in _chunks(len(target)):
            block, roots = features(inputs[:, rows]), np.sqrt(weights[rows])
            block *= roots
            own = roots * target[rows]
            parts.append(cls(block @ block.T, block @ own, own @ own, roots @ roots))
        return reduce(cls.__add__, parts)

    def __add__(self, other: "_Moments") -> "_Moments":
        return _Moments(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))


class _Spline:
    """A linear or logistic regression whose penalties maximise the evidence, group by group (MacKay 1992)."""

    def __init__(self, features: Features, binary: bool) -> None:
        self.features, self._binary, self._noise = features, binary, 1.0
        self._penalties = np.where(np.arange(features.group.max() + 2) <= _LINES, 1.0, 10.0)
        self._penalties[_UNPENALISED] = 0.04 if binary else 1e-6  # five logits: a finite fit where an arm has no event

    def solve(self, moments: _Moments) -> "_Spline":
        """Groups of features that go unused are dropped on the way."""
        gram, across, penalties = moments.gram, moments.across, self._penalties
        for left in reversed(range(_ROUNDS // 2 if self._binary else _ROUNDS)):
            group = self.features.group
            sizes = np.sqrt(gram.diagonal() / self._noise + penalties[group])
            precision = (
                gram / sizes / (self._noise * sizes[:, None])
            )  # with a unit diagonal, as penalties differ vastly
            np.fill_diagonal(precision, 1)
            root = inverse_root(precision) / sizes
            self.coefficients = found = root @ across @ root / self._noise
            if not left:
                break
            used = np.maximum(1 - penalties[group] * np.einsum("ij,ij->j", root, root), 0)
            if not self._binary:
                unexplained = moments.squares - 2 * found @ across + found @ gram @ found
                self._noise = max(unexplained / max(moments.rows - used.sum(), 1), 1e-8)
            counts, squares = (np.bincount(group, part, len(penalties)) for part in (used, found**2))
            counts = counts + _SPARSITY * (np.arange(len(counts)) > _LINES)
            penalties[_LINES:] = np.clip(counts / (squares + 1e-30), 0.01, 1e12)[_LINES:]
            kept = (group <= _LINES) | (counts[group] > _SPARSITY + _UNUSED)
            if not kept.all():
                self.features, gram, across = self.features.only(kept), gram[kept][:, kept], across[kept]
        return self

    def __call__(self, inputs: np.ndarray, among: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The linear predictor, or the part of it that some features give."""
        features, coefficients = self.features.only(np.arange(len(self.coefficients))[among]), self.coefficients[among]
        return np.concatenate([coefficients @ features(inputs[:, rows]) for rows in _chunks(inputs.shape[1])])


def _logistic_spline(inputs: np.ndarray, target: np.ndarray, weights: np.ndarray, treatment: bool) -> _Spline:
    mean = (weights @ target + 0.5) / (weights.sum() + 1)
    linear = np.full(len(target), logit(mean))

    def by_newton(features: Features) -> _Spline:
        spline = _Spline(features, binary=True)
        for _ in range(_NEWTON_STEPS):
            chance = np.clip(expit(linear), 1e-5, 1 - 1e-5)
            spread = chance * (1 - chance)
            working = np.clip(linear, -30, 30) + (target - chance) / spread
            spline.solve(_Moments.of(spline.features, inputs, working, weights * spread))
            # A step of more than a few logits has left the range where Newton's parabola holds.
            linear[:] += np.clip(spline(inputs) - linear, -3, 3)
        return spline

    lines = by_newton(Features.of(_lines(len(inputs), treatment)))
    return by_newton(_candidates(inputs, lines.coefficients, treatment))


def _linear_splines(
    inputs: np.ndarray, target: np.ndarray, weights: np.ndarray, folds: np.ndarray, treatment: bool
) -> Callable[[int], _Spline]:
    """The fit without any one fold. All are offered the same features, so each row enters a Gram matrix only once."""
    lines = Features.of(_lines(len(inputs), treatment))
    slopes = _Spline(lines, binary=False).solve(_Moments.of(lines, inputs, target, weights)).coefficients
    features, rows = _candidates(inputs, slopes, treatment), {fold: folds == fold for fold in np.unique(folds)}
    parts = {fold: _Moments.of(features, inputs[:, own], target[own], weights[own]) for fold, own in rows.items()}

    def without(fold: int) -> _Spline:
        others = [part for own, part in parts.items() if own != fold] or list(parts.values())
        return _Spline(features, binary=False).solve(reduce(_Moments.__add__, others))

    return without


def _chunks(rows: int) -> list[slice]:
    return [slice(begin, begin + _CHUNK) for begin in range(0, rows, _CHUNK)]


class CrossFit:
    """Predicts each row from the other folds' rows. `inputs` is standardised, inputs × rows, and has no gaps.

    Where rows repeat one another, each is `worth` only a share of an independent one.
    """

    def __init__(self, inputs: np.ndarray, weights: np.ndarray, folds: np.ndarray, worth: float = 1.0) -> None:
        self._inputs, self._folds, self._worth = inputs, folds, worth
        self.weights = np.minimum(weights, _HEAVIEST * np.median(weights[weights > 0]))
        self.used_trees = False

    def __call__(self, target: np.ndarray) -> np.ndarray:
        """The expected target. Rows where it is NaN are predicted, but teach nothing."""
        return self.given(target, None, [])[0]

    def given(
        self, target: np.ndarray, treatment: np.ndarray | None, settings: Sequence[np.ndarray | float]
    ) -> np.ndarray:
        """With `treatment` as an input that may change every other's effect: at its own value, then each setting."""
        seen = ~np.isnan(target if treatment is None else target + treatment) & (self.weights > 0)
        known, shape = target[seen], (1 + len(settings), len(target))
        if not len(self._inputs) or not np.ptp(known):
            return np.full(shape, np.average(known, weights=self.weights[seen]))
        binary = bool(((known == 0) | (known == 1)).all())
        centre, scale = (0.0, 1.0) if binary else (known.mean(), known.std())
        target, linear = (target - centre) / scale, np.empty(shape)
        middle, width = (0, 1) if treatment is None else (treatment[seen].mean(), treatment[seen].std())
        values = [] if treatment is None else [treatment, *settings]
        treatments = [np.broadcast_to(np.nan_to_num((own - middle) / width), len(target)) for own in values]

        def design(rows: np.ndarray) -> np.ndarray:
            return np.vstack([np.ones(len(rows)), *(own[rows] for own in treatments[:1]), self._inputs[:, rows]])

        for held_out, spline in self._splines(design, target, seen, binary, treatment is not None):
            moving = ((spline.features.first == 1) | (spline.features.second == 1)) & (treatment is not None)
            for rows in np.array_split(np.flatnonzero(held_out), 1 + held_out.sum() // _MOST_TRAINING_ROWS):
                inputs = design(rows)
                linear[:, rows] = spline(inputs, ~moving)
                for place, own in enumerate(treatments):
                    inputs[1] = own[rows]
                    linear[place, rows] += spline(inputs, moving)
        linear += self._boosted(target, linear[0], seen, binary)
        return expit(linear) if binary else centre + scale * linear

    def _splines(
        self,
        design: Callable[[np.ndarray], np.ndarray],
        target: np.ndarray,
        seen: np.ndarray,
        binary: bool,
        treatment: bool,
    ) -> Iterator[tuple[np.ndarray, _Spline]]:
        """Each fold's rows, and the spline that was fitted to the others."""
        folds = np.unique(self._folds)
        if binary:
            for held_out in (self._folds == fold for fold in folds):
                rows, weights = self._training(seen & ~held_out if (seen & ~held_out).any() else seen, target, binary)
                yield held_out, _logistic_spline(design(rows), target[rows], weights, treatment)
            return
        rows, weights = self._training(seen, target, binary, _MOST_TRAINING_ROWS * len(folds) // max(len(folds) - 1, 1))
        without = _linear_splines(design(rows), target[rows], weights, self._folds[rows], treatment)
        yield from ((self._folds == fold, without(fold)) for fold in folds)

    def _training(
        self, among: np.ndarray, target: np.ndarray, binary: bool, most: int = _MOST_TRAINING_ROWS
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and weights that sum to their effective number. A long table's sample keeps all of a rare class."""
        classes = [among & (target == 0), among & (target == 1)] if binary else [among]
        rng, most = np.random.default_rng(0), most // len(classes)
        groups = [rows for own in classes if len(rows := np.flatnonzero(own))]
        chosen = [np.sort(rng.choice(rows, most, replace=False)) if len(rows) > most else rows for rows in groups]
        stands_for = np.concatenate([np.full(len(c), len(g) / len(c)) for c, g in zip(chosen, groups, strict=True)])
        rows = np.concatenate(chosen)
        weights = self.weights[rows]
        return rows, self._worth * weights * weights.sum() / (weights @ weights) * stands_for / stands_for.min()

    @cached_property
    def _binned(self) -> np.ndarray:
        """Once for all the trees. scikit-learn would take longer over this than over a few trees, in every fit."""
        binned = np.empty(self._inputs.shape, np.uint8)
        for at, values in enumerate(self._inputs):
            some = values[:: 1 + len(values) // _MOST_TRAINING_ROWS]
            if len(edges := np.unique(some)[:-1]) >= _BINS:
                edges = np.quantile(some, np.arange(1, _BINS) / _BINS, method="lower")
            binned[at] = np.searchsorted(edges, values)
        return binned

    def _boosted(self, target: np.ndarray, linear: np.ndarray, seen: np.ndarray, binary: bool) -> np.ndarray | float:
        """What trees add to the linear predictor: one Newton step, taken only if it helps on held-out rows."""
        halves = self._folds % 2 == 0
        if self._worth * min((seen & halves).sum(), (seen & ~halves).sum()) < _FEWEST_FOR_TREES / 2:
            return 0.0
        from sklearn.ensemble import HistGradientBoostingRegressor

        mean = expit(linear) if binary else linear
        spread = np.maximum(4 * mean * (1 - mean), 0.04) if binary else np.ones(len(mean))
        left = (target - mean) / spread * (4 if binary else 1)

        def trees(among: np.ndarray, onto: np.ndarray, **options: object) -> np.ndarray:
            rows, weights = self._training(seen & among, target, binary)
            booster = HistGradientBoostingRegressor(
                max_leaf_nodes=8, l2_regularization=10, max_bins=_BINS, random_state=0, **options
            )
            weights = weights * spread[rows]
            booster.fit(self._binned[:, rows].T, left[rows], None if np.ptp(weights) == 0 else weights)
            return np.asarray(booster.predict(self._binned[:, onto].T))

        rows, weights = self._training(seen & ~halves, target, binary)
        step = trees(halves, rows, max_iter=10, early_stopping=False)
        gains = weights * spread[rows] * step * (2 * left[rows] - step)
        if gains.sum() <= _TREES_HELP * gains.std() * len(gains) ** 0.5:
            return 0.0
        self.used_trees, added = True, np.empty(len(target))
        for fold in np.unique(self._folds % 5):
            held_out = self._folds % 5 == fold
            added[held_out] = trees(~held_out, held_out, max_iter=150, learning_rate=0.15, early_stopping=True)
        return added
