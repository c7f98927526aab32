"""DANN as a scikit-learn estimator."""

import inspect
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import nn

from causalvae._classifiers import as_input_error, check_finite, check_settings, classes_and_codes, seeded_network
from causalvae._errors import InputError
from causalvae._torch import choose_device
from causalvae.dann._module import Dann, reversal_weight

DOMAIN_HIDDEN = 8
DOMAIN_PACE = 0.3  # a domain classifier that learns as fast as the extractor makes the two chase each other
TOP_VARIANCE = 1.5  # of the scaled input in any direction, so that one learning rate suits any width
MOSTLY_ZEROS = 0.1  # the share of cells that are not zero
CELLS_AT_ONCE = 1_000_000


class DannClassifier(ClassifierMixin, BaseEstimator):
    """A classifier for a target domain that has no labels, trained on a source domain that has.

    One layer of `hidden` tanh units is trained by plain SGD to predict the source's labels while hiding the domain.
    `reversal` is the weight that the reversed gradient rises to; 0 gives the same network without adaptation.
    Each of the `steps` takes `batch_size` rows from each domain; raise both for a large source. The `learning_rate`
    falls to zero over the last quarter of the steps. The domain classifier has 8 ReLU units of its own.

    Columns are standardised on the source, unless nine tenths of its cells are zero, as word counts are; those stay
    sparse. One common factor then brings the input to a size that suits the learning rate. After `fit`, `module_` is
    the torch module.

    A `Pipeline` must transform the target's rows too. One that would not is refused, unless a parallel search inside
    it hides that.

    ```python
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(MinMaxScaler(), DannClassifier(), transform_input=["X_target"])
        pipeline.fit(X, y, X_target=X_target)
    ```
    """

    __metadata_request__fit: ClassVar = {"X_target": True}  # so that metadata routing needs no set_fit_request

    def __init__(
        self,
        *,
        hidden: int = 32,
        reversal: float = 3.0,
        steps: int = 4000,
        batch_size: int = 16,
        learning_rate: float = 0.4,
        weight_decay: float = 1e-3,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        self.hidden = hidden
        self.reversal = reversal
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.seed = seed
        self.device = device

    def fit(self, X: Any, y: Any, X_target: Any = None) -> Self:
        """`X` and `X_target` are dense or sparse. Without `X_target` there is nothing to adapt to."""
        check_settings(
            self, counts=("hidden", "steps", "batch_size"), amounts=("reversal", "learning_rate", "weight_decay")
        )
        if X_target is not None:
            _refuse_untransformed(X_target)
        with as_input_error():
            X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
            self.classes_, labels = classes_and_codes(y)
        device = choose_device(self.device, self.n_features_in_ * max(self.hidden, 2 * self.batch_size))
        self._fit_scale(X)
        source = self._scaled(X)
        target = source if X_target is None else self._scaled(self._checked(X_target))

        generator = torch.Generator().manual_seed(int(self.seed))
        self.module_ = Dann(
            nn.Sequential(seeded_network([self.n_features_in_, self.hidden], generator), nn.Tanh()),
            seeded_network([self.hidden, len(self.classes_)], generator),
            seeded_network([self.hidden, DOMAIN_HIDDEN, 1], generator),
        ).to(device)
        self._train(source, labels, target, 0.0 if X_target is None else self.reversal, device)
        check_finite(self.module_)
        return self

    def features(self, X: Any) -> np.ndarray:
        """The hidden layer, in which the domains should look alike."""
        check_is_fitted(self)
        return self._through(self.module_.extractor, X).numpy()

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._through(self.module_, X).softmax(-1).numpy()

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _train(self, source: Any, labels: np.ndarray, target: Any, reversal: float, device: torch.device) -> None:
        rng, module = np.random.default_rng(self.seed), self.module_
        source_rows, target_rows = (
            rng.integers(x.shape[0], size=(self.steps, self.batch_size)) for x in (source, target)
        )
        batches = zip(
            _batches(source, source_rows, device),
            torch.as_tensor(labels[source_rows], device=device),
            _batches(target, target_rows, device),
            strict=True,
        )
        names, parameters = zip(*module.named_parameters(), strict=True)
        paces = [DOMAIN_PACE if name.startswith("domain_head") else 1.0 for name in names]
        for step, batch in enumerate(batches):
            progress = step / self.steps
            gradients = torch.autograd.grad(module.loss(*batch, reversal * reversal_weight(progress)), parameters)
            rate = self.learning_rate * min(1, 4 * (1 - progress))
            for parameter, gradient, pace in zip(parameters, gradients, paces, strict=True):
                parameter.data.mul_(1 - rate * pace * self.weight_decay).sub_(gradient, alpha=rate * pace)

    def _fit_scale(self, X: Any) -> None:
        full = (X != 0).sum() / np.prod(X.shape) > MOSTLY_ZEROS
        self._scaler, self._gain = StandardScaler().fit(_dense(X)) if full else None, 1.0
        top = randomized_svd(self._scaled(X), 1, random_state=0)[1][0]
        self._gain = np.sqrt(TOP_VARIANCE * X.shape[0]) / top if top else 1.0

    def _scaled(self, X: Any) -> Any:
        """Standardised, unless the source is mostly zeros, as word counts are: that would blow up the rare columns."""
        X = sparse.csr_matrix(X) if self._scaler is None else self._scaler.transform(_dense(X))
        return (X * self._gain).astype(np.float32)

    def _checked(self, X: Any) -> Any:
        with as_input_error():
            return validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)

    def _through(self, layers: nn.Module, X: Any) -> torch.Tensor:
        """In double precision: single-precision sums differ with the batch's size on some processors."""
        X, layers = self._scaled(self._checked(X)).astype(np.float64), deepcopy(layers).double()
        device, size = next(layers.parameters()).device, max(1, CELLS_AT_ONCE // X.shape[1])
        with torch.no_grad():
            return torch.cat([layers(_tensor(X[i : i + size], device)).cpu() for i in range(0, X.shape[0], size)])


def _refuse_untransformed(target: Any) -> None:
    """A Pipeline transforms X but hands on a fit parameter as it is, unless `transform_input` names it.

    A step is told nothing of its pipeline, and the rows cannot show it either, since the domains differ anyway. So
    this looks among the callers.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name != "fit" or not isinstance(pipeline := frame.f_locals.get("self"), Pipeline):
            continue
        call = inspect.getargvalues(frame)
        given = call.locals[call.keywords] if call.keywords else {}
        names = {name for name, value in given.items() if value is target or name.endswith("X_target")}
        transforms = any(step not in (None, "passthrough") for _, step in pipeline.steps[:-1])
        if transforms and names - set(pipeline.transform_input or ()):
            raise InputError(
                "This Pipeline transforms X but not X_target, so the classifier would adapt to the wrong rows. Call "
                "sklearn.set_config(enable_metadata_routing=True), build it with transform_input=['X_target'], and "
                "call fit(X, y, X_target=...)."
            )


def _batches(X: Any, rows: np.ndarray, device: torch.device) -> Iterator[torch.Tensor]:
    """`X[rows[step]]` for each step, made dense and sent to the device many steps at a time."""
    size = max(1, CELLS_AT_ONCE // (rows.shape[1] * X.shape[1]))
    for start in range(0, len(rows), size):
        yield from _tensor(X[rows[start : start + size].ravel()], device).split(rows.shape[1])


def _tensor(X: Any, device: torch.device) -> torch.Tensor:
    return torch.as_tensor(_dense(X), device=device)


def _dense(X: Any) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X
