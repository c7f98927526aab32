"""The options of one run, checked. Each field is the flag of the same name."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from causalvae._errors import InputError

DEFAULT_METHOD = "dag-gnn"
PUBLISHED_METHODS = ("dag-gnn-2019", "notears", "notears-mlp")
METHODS = (DEFAULT_METHOD, *PUBLISHED_METHODS)

_CHOICES = {
    "method": METHODS,
    "mechanism": ("auto", "linear"),
    "device": ("auto", "cpu", "cuda"),
    "form": ("paper", "code"),
    "loss": ("l2", "logistic", "poisson"),
    "decimal": (".", ","),
    "cml": ("confidence", "entropy", "off"),
}
# The type, the least and the most of each numeric option.
_RANGES: dict[str, tuple[type, float, float]] = {
    "seed": (int, 0, 2**32 - 1),
    "skip_rows": (int, 0, math.inf),
    "bootstrap": (int, 0, 10_000),
    "jobs": (int, -1, math.inf),
    "min_strength": (float, 0, 1),
    "min_stability": (float, 0, 1),
    "threshold": (float, 0, math.inf),
    "alpha": (float, 0, math.inf),
    "l1": (float, 0, math.inf),
    "l2": (float, 0, math.inf),
    "eta": (float, 1, math.inf),
    "gamma": (float, 0, 1),
    "time_limit": (float, 0, math.inf),
}
_METHODS_HONOURING = {
    **dict.fromkeys(("mechanism", "cml", "domain", "reference", "intervened", "modality", "node"), (DEFAULT_METHOD,)),
    "min_strength": (DEFAULT_METHOD,),
    "threshold": PUBLISHED_METHODS,
    "standardize": PUBLISHED_METHODS,
    **dict.fromkeys(("form", "alpha", "eta", "gamma"), ("dag-gnn-2019",)),
    "loss": ("notears",),
    "l1": ("notears", "notears-mlp"),
    "l2": ("notears-mlp",),
}
# Repeatable options, and what joins a pair that Python callers give as a tuple or a dict item.
_JOINER = {
    **dict.fromkeys(("ignore", "categorical", "continuous"), ""),
    **dict.fromkeys(("missing", "intervened", "modality", "node"), "="),
    **dict.fromkeys(("forbid", "require"), "->"),
}
_NAMES = ("target", "sheet", "domain", "reference", "id")
_PYTHON_ONLY = ("alpha", "eta", "gamma", "l1", "l2")
_WHERE_IT_RUNS = ("jobs", "scheduler")  # never saved, since the result does not depend on them


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None means "not given": the method's own default applies."""

    method: str = DEFAULT_METHOD
    seed: int = 0
    mechanism: str | None = None
    min_strength: float | None = None
    target: str | None = None
    time_limit: float | None = None
    device: str = "auto"
    threshold: float | None = None
    standardize: bool = False
    form: str | None = None
    loss: str | None = None
    alpha: float | None = None
    eta: float | None = None
    gamma: float | None = None
    l1: float | None = None
    l2: float | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    continuous: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()  # "VALUE" or "COL=VALUE"
    knowledge: str | None = None
    forbid: tuple[str, ...] = ()  # "A->B"
    require: tuple[str, ...] = ()
    bootstrap: int = 0
    min_stability: float | None = None
    jobs: int | None = None
    scheduler: str | None = None
    domain: str | None = None
    reference: str | None = None
    intervened: tuple[str, ...] = ()  # "DOMAIN=COL"
    modality: tuple[str, ...] = ()  # "NAME=PATTERN"
    id: str | None = None
    node: tuple[str, ...] = ()  # "NAME=PATTERN"
    cml: str | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            object.__setattr__(self, field.name, field.default if value is None else _checked(field.name, value))
        given = self._given()
        for option, methods in _METHODS_HONOURING.items():
            if option in given and self.method not in methods:
                raise InputError(
                    f"{flag(option)} does not apply to --method {self.method}. "
                    f"Drop it, or use --method {' or '.join(methods)}."
                )
        for option in ("min_stability", *_WHERE_IT_RUNS):
            if option in given and not self.bootstrap:
                raise InputError(f"{flag(option)} needs resamples. Add --bootstrap 20, or drop it.")
        if self.method == "notears" and self.device == "cuda":
            raise InputError("--device cuda does not apply to --method notears, which runs on the CPU. Drop it.")
        if self.bootstrap == 1:
            raise InputError("--bootstrap needs at least 2 resamples; 20 is a good start.")
        if self.jobs == 0:
            raise InputError("--jobs needs a number of workers, or -1 for every core.")
        if self.jobs and self.scheduler:
            raise InputError("--jobs does not apply with --scheduler, which uses the cluster's workers. Drop one.")

    def _given(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON: the method, the seed and every option that was given. `Settings(**d)` reads it back."""
        given = {"method": self.method, "seed": self.seed, **self._given()}
        return {
            option: list(value) if isinstance(value, tuple) else value
            for option, value in given.items()
            if option not in _WHERE_IT_RUNS
        }


def flag(option: str) -> str:
    return option if option in _PYTHON_ONLY else "--" + option.replace("_", "-")


def _checked(option: str, value: Any) -> Any:
    if option in _JOINER:
        return _repeated(option, value)
    if option in _RANGES:
        return _in_range(option, value)
    if option == "standardize":
        if value not in (True, False):
            raise InputError(f"standardize is True or False, not {value!r}.")
        return bool(value)
    if option in _NAMES:
        return str(value)
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{flag(option)} takes {'a path' if option == 'knowledge' else 'text'}, not {value!r}.")
    value = os.fspath(value)
    if option in _CHOICES and value not in _CHOICES[option]:
        raise InputError(f"{flag(option)} takes one of {', '.join(map(repr, _CHOICES[option]))}, not {value!r}.")
    return value


def _in_range(option: str, value: Any) -> float:
    kind, least, most = _RANGES[option]
    numeric = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if not numeric or not least <= value <= most or math.isinf(value):
        bounds = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{flag(option)} takes a {'whole ' * (kind is int)}number {bounds}, not {value!r}.")
    return kind(value)


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _repeated(option: str, value: Any) -> tuple[str, ...]:
    """One text, several, pairs or a dict, all as the texts that the command line would give."""
    joiner = _JOINER[option]
    if joiner and isinstance(value, Mapping):
        value = [(key, item) for key, items in value.items() for item in _several(items)]
    texts = []
    for item in _several(value):
        parts = _several(item) if joiner else [item]
        if len(parts) not in (1, 2):
            raise InputError(f"{flag(option)} takes texts or pairs, not {item!r}.")
        texts.append(joiner.join(map(str, parts)))
    return tuple(sorted(texts) if isinstance(value, set | frozenset) else texts)
