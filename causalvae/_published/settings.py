"""The published methods' settings. The defaults are the papers'."""

import math
from dataclasses import dataclass
from typing import Literal

from causalvae._errors import InputError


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
