"""CML as a scikit-learn estimator."""

from collections.abc import Hashable, Mapping
from copy import deepcopy
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from causalvae._classifiers import as_input_error, check_finite, check_settings, classes_and_codes, seeded_network
from causalvae._errors import InputError, unknown_name
from causalvae._torch import Adam, choose_device
from causalvae.cml._module import Cml, random_chain, softmax_confidence, vrr
from causalvae.cml._views import Tables, Views, by_modality, check_names, column_names, is_one_table, read_views

CALIBRATION_BINS = 10
BLUR_PER_COLUMN, MOST_BLUR = 1 / 150, 0.8  # in standard deviations


class CmlClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that trains on, and predicts from, any subset of modalities.

    `X` is a list or a dict with one table per modality; or, with `modalities={name: columns}`, a single table, which
    scikit-learn's splitters can index. Without `modalities`, a single table is one modality. A modality is absent if
    it is None or left out, and absent from one row if that row of it is all NaN. `weight` scales the ranking loss; 0
    keeps the same chain of subsets without it.

    A modality's DataFrame must have the columns that it had in `fit`, in their order. A single NaN in a modality that
    is present stands for its column's mean.

    Each modality has its own network of `hidden` ReLU units, and the logits of those present are summed. Adam trains
    them for `steps` batches, and `learning_rate` falls to zero over the second half.
    """

    def __init__(
        self,
        *,
        modalities: Mapping[Hashable, Any] | None = None,
        form: Literal["confidence", "entropy"] = "confidence",
        weight: float = 10.0,
        hidden: int = 64,
        steps: int = 1000,
        batch_size: int = 128,
        learning_rate: float = 0.005,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        self.modalities = modalities
        self.form = form
        self.weight = weight
        self.hidden = hidden
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.seed = seed
        self.device = device

    def fit(self, X: Any, y: Any) -> Self:
        check_settings(self, counts=("hidden", "steps", "batch_size"), amounts=("weight", "learning_rate"))
        if y is None:
            raise InputError("CmlClassifier requires y to be passed, but the target y is None.")
        tables = self._tables_to_fit(X)
        self._names = {name: column_names(table) for name, table in tables.items()}
        given = {name: view for name, view in read_views(tables).items() if not np.isnan(view).all()}
        if not given:
            raise InputError("Every cell of every modality is NaN. There is nothing to learn from.")
        with as_input_error():
            self.classes_, codes = classes_and_codes(_labels(y, rows=len(next(iter(given.values())))))
        self.modalities_ = list(given)
        self._scalers = {name: _scaler(view) for name, view in given.items()}
        widths = [view.shape[1] for view in given.values()]
        device = choose_device(self.device, sum(widths) * max(self.hidden, self.batch_size))
        generator = torch.Generator(device).manual_seed(int(self.seed))
        encoders = [seeded_network([width, self.hidden, len(self.classes_)], generator) for width in widths]
        self.module_ = Cml(encoders, form=self.form, weight=self.weight)

        (views, present), labels = self._tensors(given), torch.as_tensor(codes, device=device)
        optimiser = Adam(self.module_.parameters(), self.learning_rate)
        for step in range(self.steps):
            rows = torch.randint(len(labels), (self.batch_size,), generator=generator, device=device)
            optimiser.rate = self.learning_rate * min(1, 2 * (1 - step / self.steps))
            batch = [_blurred(view[rows], generator) for view in views]
            optimiser.step(self.module_.loss(batch, labels[rows], present[rows], generator=generator))
        check_finite(self.module_)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """A row with no modality at all gets equal probabilities."""
        check_is_fitted(self)
        views, present = self._tensors(self._views(X))
        with torch.no_grad():  # single-precision sums differ with the batch's size on some processors
            return deepcopy(self.module_).double()([view.double() for view in views], present).softmax(-1).cpu().numpy()

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def report(self, X: Any, y: Any, *, chains: int = 10) -> pd.DataFrame:
        """Accuracy, VRR and expected calibration error for each number of modalities present.

        Each row is followed down `chains` random chains. `vrr` is the share of the `pairs` in which removing one
        more modality raises confidence.
        """
        check_is_fitted(self)
        if chains < 1:
            raise InputError(f"chains takes a whole number of 1 or more, not {chains!r}.")
        views, present = self._tensors(self._views(X))
        labels = _labels(y, rows=len(present))
        generator = torch.Generator(present.device).manual_seed(int(self.seed))
        drawn = [random_chain(present, generator=generator) for _ in range(chains)]
        with torch.no_grad():
            # In single precision many confidences round to 1, which would hide violations.
            logits = torch.cat([self.module_(views, chain) for chain in drawn], dim=1).cpu().double()
        sizes, confidence = torch.cat(drawn, dim=1).sum(-1).cpu(), softmax_confidence(logits)
        right = self.classes_[logits.argmax(-1).numpy()] == np.tile(labels, chains)
        shrinks = sizes[:-1] > sizes[1:]
        distinct = torch.cat([sizes[:1] > 0, shrinks])
        figures = {}
        for size in sizes[distinct].unique().tolist():
            sets, pairs = (distinct & (sizes == size)).numpy(), shrinks & (sizes[:-1] == size)
            figures[size] = {
                "accuracy": right[sets].mean(),
                "vrr": vrr(confidence[:-1], confidence[1:], where=pairs).item() if size > 1 else np.nan,
                "calibration_error": _calibration_error(confidence.numpy()[sets], right[sets]),
                "pairs": int(pairs.sum()),
            }
        return pd.DataFrame.from_dict(figures, orient="index").rename_axis("modalities")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _tables_to_fit(self, X: Any) -> Tables:
        for stale in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(stale, None)
        self._undivided = self.modalities is None and is_one_table(X)
        if self._undivided:
            return {0: self._whole(X, reset=True)}
        if self.modalities is not None and is_one_table(X):
            self.n_features_in_ = np.shape(X)[-1]
            if names := column_names(X):
                self.feature_names_in_ = np.array(names, dtype=object)
        return by_modality(X, self.modalities)

    def _whole(self, X: Any, *, reset: bool) -> np.ndarray:
        with as_input_error():
            return validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")

    def _views(self, X: Any) -> Views:
        if self._undivided:
            return {0: self._whole(X, reset=False)}
        tables = by_modality(X, self.modalities)
        check_names(tables, self._names)
        return read_views(tables)

    def _tensors(self, given: Views) -> tuple[list[torch.Tensor], torch.Tensor]:
        """Standardised views, with a gap inside a present modality at its column's mean, and who has which."""
        for name in given.keys() - self._scalers.keys():
            raise unknown_name("trained modality", str(name), map(str, self._scalers))
        rows, device = len(next(iter(given.values()))), next(self.module_.parameters()).device
        views = []
        for name, scaler in self._scalers.items():
            view = given.get(name, np.full((rows, scaler.n_features_in_), np.nan))
            if view.shape[1] != scaler.n_features_in_:
                raise InputError(f"Modality {name!r} had {scaler.n_features_in_} columns in fit, not {view.shape[1]}.")
            views.append(torch.as_tensor(scaler.transform(view), dtype=torch.float32, device=device))
        return [view.nan_to_num() for view in views], torch.stack([~view.isnan().all(1) for view in views], dim=1)


def _blurred(view: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """A wide modality would learn its training rows by heart, and leave no violation there to rank."""
    noise = torch.randn(view.shape, generator=generator, device=view.device, dtype=view.dtype)
    return view + min(BLUR_PER_COLUMN * view.shape[1], MOST_BLUR) * noise


def _scaler(view: np.ndarray) -> StandardScaler:
    with np.errstate(invalid="ignore"):  # a column that is never seen stays NaN
        return StandardScaler().fit(view)


def _labels(y: Any, rows: int) -> np.ndarray:
    with as_input_error():
        labels = column_or_1d(y, warn=True)
    if len(labels) != rows:
        raise InputError(f"There are {len(labels)} labels for {rows} rows. Give one label per row.")
    return labels


def _calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width."""
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, weights=confidence - right)).sum() / len(right))
