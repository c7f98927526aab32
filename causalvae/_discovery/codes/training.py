"""Training the encoders, one coordinate of the codes at a time, once for each fold of the rows.

The E-step finds what the rest of each row says of a block's code. The M-step fits the block's encoder to that by
Bayesian ridge regression, whose priors follow the evidence (MacKay 1992). A coordinate is kept if it agrees with the
rest of the row in the folds that its encoders did not see.
"""

from dataclasses import dataclass

import numpy as np

from causalvae._discovery.codes.features import Features
from causalvae._monitor import Monitor
from causalvae._stats.gram import inverse_root

WIDEST = 8
_ROWS_PER_COORDINATE = 10
_PASSES = 9
_PASSES_PER_PRIOR = 3
_FIRST_PRIOR = 0.1  # the share of the target's noise that each kind of feature is first expected to explain
_START_FEATURES = 128  # of each block
_MOST_PLAIN = 32  # features of the other nodes that teach at once
_MOMENTUM = 0.15  # blocks are updated together, and without it two of them could trade places for ever
# In standard errors. Folds share their training rows, so chance spreads about √2 times as wide.
_FIRST_EVIDENCE = 5.0
_FURTHER_EVIDENCE = 2.5  # a needless coordinate of a block that is linked anyway costs only a little power
_HEAVY_TAIL = 20  # rows; on about this few, chance reaches further still
_FAINTEST = 0.1  # a correlation


@dataclass(eq=False)
class _Fold:
    rows: np.ndarray  # which it trains on
    grams: list[np.ndarray]  # of each block's features
    products: np.ndarray  # of all the features that starts are made of

    def __post_init__(self) -> None:
        self.weights: list[list[np.ndarray]] = [[] for _ in self.grams]  # by block and coordinate
        self.codes: list[list[np.ndarray]] = [[] for _ in self.grams]  # the same, for all rows
        self.predicted: list[list[np.ndarray]] = [[] for _ in self.grams]  # those codes, from the rest of each row


def train_encoders(
    blocks: list[Features], plain: np.ndarray, fold_of_row: np.ndarray, weighted: bool, monitor: Monitor
) -> list[np.ndarray]:
    """For each block, folds × features × code. `plain` is rows × standardised features of the other nodes.

    With `weighted`, a row counts for as much as its other nodes say about the block.
    """
    trainer = _Trainer(blocks, plain, fold_of_row, weighted)
    for width in range(min(WIDEST, max(len(plain) // _ROWS_PER_COORDINATE, 1))):
        trials = []
        for number, fold in enumerate(trainer.folds):
            monitor.report(f"Training the blocks' encoders; coordinate {width + 1}", number / len(trainer.folds))
            trials.append(trainer.next_coordinate(fold))
            if monitor.should_stop():
                return trainer.weights()
        if not trainer.keep_those_that_agree(trials):
            break
    return trainer.weights()


@dataclass(frozen=True, eq=False)
class _Trial:
    weights: list[np.ndarray]
    codes: np.ndarray  # rows × blocks, less what the block's earlier coordinates explain
    predicted: np.ndarray  # from the rest of each row


class _Trainer:
    def __init__(self, blocks: list[Features], plain: np.ndarray, fold_of_row: np.ndarray, weighted: bool) -> None:
        self._blocks, self._plain, self._weighted, self._fold_of_row = blocks, plain, weighted, fold_of_row
        self._present = np.column_stack([block.present for block in blocks])
        self._patterns, self._pattern_of_row = np.unique(self._present, axis=0, return_inverse=True)
        parts = [*map(_shrunk, blocks), plain.astype(np.float32)]
        self._starts, ends = np.hstack(parts), np.cumsum([part.shape[1] for part in parts])
        self._spans = [slice(end - part.shape[1], end) for end, part in zip(ends, parts, strict=True)]
        grams = [_training_grams(block.values, fold_of_row) for block in blocks]
        self.folds = [
            _Fold(fold_of_row != k, [own[k] for own in grams], products)
            for k, products in enumerate(_training_grams(self._starts, fold_of_row))
        ]

    def weights(self) -> list[np.ndarray]:
        return [
            np.array([np.reshape(fold.weights[at], (-1, block.values.shape[1])).T for fold in self.folds])
            for at, block in enumerate(self._blocks)
        ]

    def next_coordinate(self, fold: _Fold) -> _Trial:
        seen = self._present & fold.rows[:, None]
        earlier = [_Earlier(codes, seen[:, at], self._blocks[at]) for at, codes in enumerate(fold.codes)]
        # As in canonical correlation both sides must be new, or a coordinate would only polish an earlier one.
        both = [
            _Earlier(codes + fold.predicted[at], seen[:, at], self._blocks[at]) for at, codes in enumerate(fold.codes)
        ]
        shown, plain = self._start(fold, both)
        ridges = [_Ridge(block, gram, rows) for block, gram, rows in zip(self._blocks, fold.grams, seen.T, strict=True)]
        shown = np.column_stack([own.removed(shown[:, at]) for at, own in enumerate(earlier)])
        fitted = np.zeros_like(shown)
        for step in range(_PASSES):
            shown = _unit_variance(shown, seen)
            pull, precision = self._posterior(fold, shown, plain)
            for at, ridge in enumerate(ridges):
                target = both[at].removed(self._target(shown[:, at], pull[:, at], precision[:, at], seen[:, at]))
                fitted[:, at], unbiased = ridge.fit(target, new_prior=step % _PASSES_PER_PRIOR == 1)
                shown[:, at] = _MOMENTUM * shown[:, at] + earlier[at].removed(unbiased)
        codes = _unit_variance(np.column_stack([own.removed(fitted[:, at]) for at, own in enumerate(earlier)]), seen)
        shown = np.where(fold.rows[:, None], _unit_variance(shown, seen), codes)
        pull, precision = self._posterior(fold, shown, plain)
        predicted = np.column_stack([own.removed((shown - pull / precision)[:, at]) for at, own in enumerate(both)])
        return _Trial([ridge.weights for ridge in ridges], codes, _unit_variance(predicted, seen))

    def keep_those_that_agree(self, trials: list[_Trial]) -> bool:
        held_out = self._fold_of_row, np.arange(len(self._fold_of_row))
        codes = np.array([trial.codes for trial in trials])[held_out]
        predicted = np.array([trial.predicted for trial in trials])[held_out]
        sizes = np.linalg.norm(codes, axis=0) * np.linalg.norm(predicted, axis=0)
        correlation = (codes * predicted).sum(axis=0) / (sizes + 1e-9)
        rows = self._present.sum(axis=0)
        evidence = np.arctanh(correlation) * rows / np.sqrt(rows + _HEAVY_TAIL)
        needed = [_FURTHER_EVIDENCE if own else _FIRST_EVIDENCE for own in self.folds[0].codes]
        kept = np.flatnonzero((evidence > needed) & (correlation > _FAINTEST))
        for fold, trial in zip(self.folds, trials, strict=True):
            for at in kept:
                fold.weights[at].append(trial.weights[at])
                fold.codes[at].append(trial.codes[:, at])
                fold.predicted[at].append(trial.predicted[:, at])
        return len(kept) > 0

    def _start(self, fold: _Fold, earlier: list["_Earlier"]) -> tuple[np.ndarray, np.ndarray]:
        """Each block's leading canonical variate against all other nodes, and the plain features that matter most."""
        codes, relevance = [], np.zeros(self._plain.shape[1])
        for span, own in zip(self._spans, earlier, strict=False):
            across = fold.products[span] - own.explained(self._starts[:, span], self._starts)
            across[:, span] = 0
            direction = np.linalg.eigh(across @ across.T)[1][:, -1]
            codes.append(self._starts[:, span] @ direction)
            relevance = np.maximum(relevance, (across[:, self._spans[-1]] ** 2).sum(axis=0) / own.rows)
        return np.column_stack(codes), self._plain[:, np.argsort(-relevance)[:_MOST_PLAIN]]

    def _posterior(self, fold: _Fold, codes: np.ndarray, plain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`Ωx` and the diagonal of `Ω` at the new codes, where `Ω` is the precision matrix of what each row has.

        Given the rest of its row, a code has the mean `x − Ωx / Ω` and the variance `1 / Ω`.
        """
        count = len(self._blocks)
        owners = [*range(count), *(at for at, own in enumerate(fold.codes) for _ in own)]
        values = np.column_stack([codes, *(code for own in fold.codes for code in own), plain])
        patterns = np.pad(self._patterns[:, owners], ((0, 0), (0, plain.shape[1])), constant_values=True)
        counts = np.bincount(self._pattern_of_row[fold.rows], minlength=len(patterns))
        moments = values[fold.rows].T @ values[fold.rows] / np.maximum(patterns.T * counts @ patterns, len(owners))
        sizes, axes = np.linalg.eigh(moments)
        moments = axes * (np.maximum(sizes, 0) + 0.02 + len(sizes) / counts.sum()) @ axes.T
        both = patterns[:, :, None] & patterns[:, None]
        precision = np.linalg.inv(np.where(both, moments, np.eye(len(sizes))))[:, :count]
        pull = np.column_stack([(precision[self._pattern_of_row, at] * values).sum(axis=1) for at in range(count)])
        return pull, precision[self._pattern_of_row[:, None], range(count), range(count)]

    def _target(self, code: np.ndarray, pull: np.ndarray, precision: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if not self._weighted:
            return code - pull / precision
        # A Newton step on the likelihood with the mean curvature, so that one Gram matrix serves all weights.
        return precision[rows].mean() * code - pull


class _Earlier:
    """The smooth functions of earlier coordinates, in each domain. A code's square is shared too, but is not new."""

    def __init__(self, codes: list[np.ndarray], training: np.ndarray, block: Features) -> None:
        bounded = [np.tanh(code / 2) for code in codes]
        basis = np.column_stack([1.0 * block.present, *codes, *(code**power for code in bounded for power in (2, 3))])
        basis = np.hstack([basis * (block.domain == at)[:, None] for at in np.unique(block.domain)])
        self.rows = max(int(training.sum()), 1)
        self._basis = basis @ inverse_root(basis[training].T @ basis[training] + 1e-6 * np.eye(basis.shape[1])).T
        self._seen = (self._basis * training[:, None]).T.astype(np.float32)

    def removed(self, values: np.ndarray) -> np.ndarray:
        return values - self._basis @ (self._seen @ values)

    def explained(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return (self._seen @ left).T @ (self._seen @ right)


class _Ridge:
    """Bayesian ridge regression on one block's features, with one prior variance for each kind of them."""

    def __init__(self, block: Features, gram: np.ndarray, rows: np.ndarray) -> None:
        self._features, self._kinds, self._gram, self._rows = block.values, block.kinds, gram, rows
        self._count = max(int(rows.sum()), 1)
        self._set_prior(np.full(len(block.kinds), _FIRST_PRIOR))
        self.weights = np.zeros(len(gram))

    def fit(self, target: np.ndarray, new_prior: bool) -> tuple[np.ndarray, np.ndarray]:
        """The fitted values, and about what each would be had its row been left out."""
        target = target * self._rows
        target /= np.sqrt(target @ target / self._count) + 1e-12
        moment = target.astype(np.float32) @ self._features
        self.weights = self._root.T @ (self._root @ moment)
        if new_prior:
            noise = max(1 - self.weights @ moment / self._count, 1e-3)
            found, expected = self._kinds @ (self.weights / self._prior) ** 2, self._kinds @ (self._used / self._prior)
            self._set_prior(np.clip(self._sizes * found / (noise * expected + 1e-12), 1e-4, 1e3))
            self.weights = self._root.T @ (self._root @ moment)
        fitted = self._features @ self.weights.astype(np.float32)
        leverage = min(self._used.sum() / self._count, 0.9)
        return fitted, np.where(self._rows, (fitted - leverage * target) / (1 - leverage), fitted)

    def _set_prior(self, sizes: np.ndarray) -> None:
        self._sizes, self._prior = sizes, sizes @ self._kinds + 1e-12
        self._root = inverse_root(self._gram + np.diag(1 / self._prior))
        self._used = np.maximum(1 - (self._root**2).sum(axis=0) / self._prior, 0)  # each weight's degree of freedom


def _shrunk(block: Features) -> np.ndarray:
    """Features whose products are those of ridge-regularised canonical correlation."""
    prior = _FIRST_PRIOR * block.kinds[:, : block.shared].sum(axis=0)
    scaled = block.values[:, : block.shared] * np.sqrt(prior, dtype=np.float32)
    sizes, axes = np.linalg.eigh(scaled.T @ scaled)
    return scaled @ (axes * np.sqrt(block.present.sum() / (np.maximum(sizes, 0) + 1)))[:, -_START_FEATURES:].astype("f")


def _training_grams(values: np.ndarray, fold_of_row: np.ndarray) -> np.ndarray:
    held_out = np.array([(own := values[fold_of_row == k]).T @ own for k in range(fold_of_row.max() + 1)], float)
    return held_out.sum(axis=0) - held_out


def _unit_variance(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return values / (np.sqrt((values**2 * rows).sum(axis=0) / np.maximum(rows.sum(axis=0), 1)) + 1e-12)
