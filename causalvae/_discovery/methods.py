"""The four learners behind one call, and their settings. The published methods' defaults are the papers'."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from importlib import import_module
from typing import Any, Literal

from causalvae._data.table import Table
from causalvae._discovery.subjects import learn_in_time
from causalvae._errors import InputError
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.fit import fit
from causalvae._scm.record import Fit
from causalvae._settings import Settings


@dataclass(frozen=True)
class DagGnnSettings:
    seed: int = 0
    mechanism: Literal["auto", "linear"] = "auto"
    hidden: str = "auto"  # or "off", or a number
    min_strength: float | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    cml: Literal["confidence", "entropy", "off"] = "confidence"
    name_hints: Literal["on", "off"] = "on"
    # The rest exist for ablations.
    cml_weight: float = 1.0
    without: tuple[str, ...] = ()  # the names of stages to leave out
    adaptors: bool = True
    adversary: bool = True
    imputing: bool = True  # whether to judge how gaps are filled, which a resample has no use for

    @property
    def hidden_count(self) -> int | None:
        """None if the data are to say."""
        return None if self.hidden == "auto" else 0 if self.hidden == "off" else int(self.hidden)


@dataclass(frozen=True, kw_only=True)
class PublishedSettings:
    threshold: float = 0.3
    standardize: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.threshold < math.inf:
            raise InputError(f"--threshold must be 0 or more, not {self.threshold}.")


@dataclass(frozen=True, kw_only=True)
class DagGnn2019Settings(PublishedSettings):
    seed: int = 0
    device: Literal["auto", "cpu", "cuda"] = "auto"
    form: Literal["paper", "code"] = "code"
    alpha: float | None = None  # in h(A); None is 1/m
    eta: float = 10.0  # c grows by this factor ...
    gamma: float = 0.25  # ... unless h fell to this share of its last value

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.form not in ("paper", "code"):
            raise InputError(f"--form must be paper or code, not {self.form!r}.")
        if self.alpha is not None and not 0 < self.alpha < math.inf:
            raise InputError(f"alpha must be above 0, not {self.alpha}. Leave it out for 1/m.")
        if not 1 < self.eta < math.inf:
            raise InputError(f"eta must be above 1, not {self.eta}. The paper uses 10.")
        if not 0 < self.gamma < 1:
            raise InputError(f"gamma must lie between 0 and 1, not {self.gamma}. The paper uses 0.25.")


@dataclass(frozen=True, kw_only=True)
class NotearsSettings(PublishedSettings):
    loss: Literal["l2", "logistic", "poisson"] = "l2"
    l1: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss not in ("l2", "logistic", "poisson"):
            raise InputError(f"--loss must be l2, logistic or poisson, not {self.loss!r}.")
        if self.standardize and self.loss != "l2":
            raise InputError(f"--loss {self.loss} needs the values as they are. Leave out --standardize.")


@dataclass(frozen=True, kw_only=True)
class NotearsMlpSettings(PublishedSettings):
    seed: int = 0
    device: Literal["auto", "cpu", "cuda"] = "auto"
    l1: float = 0.01
    l2: float = 0.01


# Each learner is imported when it runs, since each loads heavy libraries of its own.
_LEARNERS: dict[str, tuple[str, str, Any]] = {
    "dag-gnn": ("causalvae._discovery.learner", "learn_dag_gnn", DagGnnSettings),
    "dag-gnn-2019": ("causalvae._discovery.published.dag_gnn_2019", "learn_dag_gnn_2019", DagGnn2019Settings),
    "notears": ("causalvae._discovery.published.notears", "learn_notears", NotearsSettings),
    "notears-mlp": ("causalvae._discovery.published.notears_mlp", "learn_notears_mlp", NotearsMlpSettings),
}


@dataclass(frozen=True)
class Learner:
    """A learner with its own settings. It can be sent to another process."""

    name: str
    settings: Any

    @classmethod
    def of(cls, settings: Settings, ablation: Mapping[str, Any] | None = None) -> "Learner":
        own = _LEARNERS[settings.method][2]
        given = {field.name: getattr(settings, field.name, None) for field in fields(own)}
        chosen = own(**{name: value for name, value in given.items() if value is not None})
        return cls(settings.method, replace(chosen, **(ablation or {})))

    def on_resamples(self) -> "Learner":
        ours = isinstance(self.settings, DagGnnSettings)
        return replace(self, settings=replace(self.settings, imputing=False)) if ours else self

    def load(self) -> Callable[..., Fit]:
        module, function, _ = _LEARNERS[self.name]
        return getattr(import_module(module), function)

    def fit(self, table: Table, constraints: Constraints, monitor: Monitor) -> Fit:
        """The learner's graph with a model. The default learner brings its own, from the score that it ended with."""
        learn = partial(self.load(), settings=self.settings, monitor=monitor)
        found = (
            learn(table, constraints)
            if table.timeline is None
            else learn_in_time(learn, table, constraints, self.settings.mechanism == "linear", self.settings.seed)
        )
        if found.model:
            return found
        fitted = fit(found.graph, table)
        return replace(fitted, training=found.training, notes=found.notes + fitted.notes)
