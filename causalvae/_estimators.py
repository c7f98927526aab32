"""Each learner as a scikit-learn style estimator."""

import os
import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from causalvae._discovery.methods import DagGnn2019Settings, NotearsMlpSettings, NotearsSettings, PublishedSettings
from causalvae._learn import Pairs, learn
from causalvae._result import Result


# A dataclass writes the constructor that scikit-learn asks for: one that only stores its arguments.
@dataclass(kw_only=True, eq=False, repr=False)
class _GraphLearner(BaseEstimator):
    _method: ClassVar[str]

    seed: int = 0
    time_limit: float | None = None
    knowledge: str | os.PathLike[str] | None = None
    forbid: Pairs = ()
    require: Pairs = ()
    bootstrap: int = 0
    jobs: int | None = None

    def fit(self, X: Any, y: None = None, **options: Any) -> Self:
        """Learn the graph of `X`, which is anything that `causalvae.learn` takes.

        `options` are the other options of `causalvae.learn`, such as `categorical` or `domain`, which describe `X`.
        `y` is there for pipelines and is not used: an outcome is one more column of `X`.

        Afterwards `result_` holds the result, and `history_` has a row for each solve of the augmented Lagrangian.
        """
        self.result_: Result = learn(X, method=self._method, **self.get_params() | options)
        training = self.result_.training
        self.history_ = pd.DataFrame(list(training.history))
        if training.ending == "not converged":
            warnings.warn(f"Training did not converge: h ended at {training.h}.", ConvergenceWarning, stacklevel=2)
        return self


@dataclass(kw_only=True, eq=False, repr=False)
class DagGnn(_GraphLearner):
    """The default learner. Its parameters are the options of `causalvae.learn`."""

    _method = "dag-gnn"

    mechanism: Literal["auto", "linear"] = "auto"
    min_strength: float | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"


@dataclass(kw_only=True, eq=False, repr=False)
class _Published(_GraphLearner):
    threshold: float = PublishedSettings.threshold
    standardize: bool = False


@dataclass(kw_only=True, eq=False, repr=False)
class DagGnn2019(_Published):
    """DAG-GNN as published by Yu, Chen, Gao and Yu (2019). Its parameters are the options of `causalvae.learn`."""

    _method = "dag-gnn-2019"

    form: Literal["paper", "code"] = DagGnn2019Settings.form
    alpha: float | None = None
    eta: float = DagGnn2019Settings.eta
    gamma: float = DagGnn2019Settings.gamma
    device: Literal["auto", "cpu", "cuda"] = "auto"


@dataclass(kw_only=True, eq=False, repr=False)
class Notears(_Published):
    """Linear NOTEARS (Zheng et al. 2018). Its parameters are the options of `causalvae.learn`."""

    _method = "notears"

    loss: Literal["l2", "logistic", "poisson"] = "l2"
    l1: float = NotearsSettings.l1


@dataclass(kw_only=True, eq=False, repr=False)
class NotearsMlp(_Published):
    """NOTEARS with a small network for each node (Zheng et al. 2020). Its parameters are those of `causalvae.learn`."""

    _method = "notears-mlp"

    l1: float = NotearsMlpSettings.l1
    l2: float = NotearsMlpSettings.l2
    device: Literal["auto", "cpu", "cuda"] = "auto"
