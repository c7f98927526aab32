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
    """DAG-GNN as published by Yu, Chen, Gao and Yu (2019). Its parameters are the options of `causalvae.learn`.

    A variational autoencoder whose latent `Z` is the noise of a structural model on `m` nodes. All nodes share one
    encoder and one decoder of 64 ReLUs. `h(A) = tr[(I + α A∘A)^m] − m`. After each solve `λ ← λ + c·h`, and `c ← ηc`
    unless `h` fell to `γ` times its last value. A solve is 300 Adam steps on batches of 100 rows, where gCastle's
    takes 300 passes over the rows. The rate starts at 0.01, falls to zero within each solve, and shrinks as `c^(−1/4)`.

    | | `form="paper"` | `form="code"` |
    |---|---|---|
    | Encoder | `[μ_Z, log σ_Z] = (I − Aᵀ) MLP(X)` | `μ_Z = (I − Aᵀ)(MLP(X) + w) − w`, with a learned `w` |
    | `Z` | Sampled, once a row and step | Not sampled |
    | Decoder | `[μ_X, log σ_X] = MLP((I − Aᵀ)⁻¹ Z)` | `μ_X = MLP(MLP(X))`, since the inverse cancels; `σ_X` = 1 |
    | KL | `½ Σ (σ² + μ² − 2 log σ − 1)` | `½ ‖μ‖²` |
    | `A` | Trained as it is | `sinh(3B)` |

    The history's `elbo` is per row, on at most 1000 rows. In the second form it is minus the loss, and no bound.

    An `n × m × d` array gives `m` vector-valued nodes. A category is one-hot, with a softmax decoder. The networks are
    shared and an edge is one number, so the method best sees a link between nodes whose levels correspond in order.
    """

    _method = "dag-gnn-2019"

    form: Literal["paper", "code"] = DagGnn2019Settings.form
    alpha: float | None = None
    eta: float = DagGnn2019Settings.eta
    gamma: float = DagGnn2019Settings.gamma
    device: Literal["auto", "cpu", "cuda"] = "auto"


@dataclass(kw_only=True, eq=False, repr=False)
class Notears(_Published):
    """Linear NOTEARS (Zheng et al. 2018). Its parameters are the options of `causalvae.learn`.

    It minimises a loss plus `l1 · ‖W‖₁` by L-BFGS-B over `W = W⁺ − W⁻`, on the CPU. It solves again with `c ← 10c`
    until `h` has fallen to a quarter, and only then updates λ. `h` is `tr[(I + W∘W/m)^m] − m`.

    | `loss` | Data | Loss |
    |---|---|---|
    | `l2` | Numbers, centred first | `‖X − XW‖²/2n`, through the covariance matrix, so rows cost nothing a step |
    | `logistic` | 0 and 1, or two levels | Logistic regression, without an intercept |
    | `poisson` | Counts | Poisson regression, without an intercept. Counts in the thousands overflow. |
    """

    _method = "notears"

    loss: Literal["l2", "logistic", "poisson"] = "l2"
    l1: float = NotearsSettings.l1


@dataclass(kw_only=True, eq=False, repr=False)
class NotearsMlp(_Published):
    """NOTEARS with a small network for each node (Zheng et al. 2020). Its parameters are those of `causalvae.learn`.

    Each node has 10 sigmoids, and `W_ij` is the norm of node `j`'s first-layer weights on input `i`.
    `h = tr e^(W∘W) − m`, with the loop of `Notears`. A solve is 300 Adam steps on batches of 250 rows, since the
    paper's L-BFGS-B cannot stay on a GPU. One solve without the penalties comes first: from a random start they erase a
    U-shaped curve before it is found. A run that is stopped before that solve ends has no edges.
    """

    _method = "notears-mlp"

    l1: float = NotearsMlpSettings.l1
    l2: float = NotearsMlpSettings.l2
    device: Literal["auto", "cpu", "cuda"] = "auto"
