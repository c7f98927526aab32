"""The methods that a benchmark can run, and their options."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from causalvae._benchmark import baselines, peers
from causalvae._benchmark.cases import LEARN_OPTIONS
from causalvae._benchmark.prepare import STEPS
from causalvae._benchmark.spec import as_tuple, check_keys, parse_spec
from causalvae._errors import InputError, unknown_name
from causalvae._settings import DEFAULT_METHOD, METHODS, Settings

OURS = "causalvae"
BASELINES = ("empty", "sort-and-regress")
ABLATIONS: dict[str, tuple[type, ...]] = {
    "stages": (tuple,),
    "adaptors": (bool,),
    "adversary": (bool,),
    "cml_weight": (int, float),
}


@dataclass(frozen=True)
class MatrixMethod:
    function: Callable[..., np.ndarray]
    package: str
    module: str  # imported before the clock starts


MATRIX_METHODS = {
    "empty": MatrixMethod(baselines.empty, OURS, "numpy"),
    "sort-and-regress": MatrixMethod(baselines.sort_and_regress, OURS, "sklearn.linear_model"),
    "flop": MatrixMethod(peers.flop, "flopsearch", "flopsearch"),
    "dagma": MatrixMethod(peers.dagma, "dagma", "dagma.linear"),
    "dagma-mlp": MatrixMethod(peers.dagma_mlp, "dagma", "dagma.nonlinear"),
    "gcastle-notears": MatrixMethod(peers.gcastle_notears, "gcastle", "castle.algorithms"),
    "gcastle-notears-mlp": MatrixMethod(peers.gcastle_notears_mlp, "gcastle", "castle.algorithms"),
    "gcastle-dag-gnn": MatrixMethod(peers.gcastle_dag_gnn, "gcastle", "castle.algorithms"),
    "gcastle-pc": MatrixMethod(peers.gcastle_pc, "gcastle", "castle.algorithms"),
}


@dataclass(frozen=True, eq=False)
class Method:
    label: str
    name: str
    options: dict[str, Any]
    ablation: dict[str, Any]
    prepare: tuple[str, ...]

    @property
    def package(self) -> str:
        return MATRIX_METHODS[self.name].package if self.name in MATRIX_METHODS else OURS

    @property
    def origin(self) -> str:
        return repr((self.name, sorted(self.options.items()), sorted(self.ablation.items()), self.prepare))


def find_methods(specs: Iterable[str]) -> list[Method]:
    """The baselines, then the methods asked for."""
    methods = [_method(spec) for spec in dict.fromkeys((*BASELINES, *specs))]
    labels = [method.label for method in methods]
    if repeated := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"Two methods have the label {repeated[0]!r}. Give each its own.")
    return methods


def _method(spec: str) -> Method:
    name, options = parse_spec(spec)
    if name not in (*METHODS, *MATRIX_METHODS):
        raise unknown_name("method", name, (*METHODS, *MATRIX_METHODS))
    check_keys(options, ("label", "prepare", *_options_of(name)), spec)
    label, prepare = options.pop("label", spec), as_tuple(options.pop("prepare", "none"))
    for step in prepare:
        if step not in STEPS:
            raise unknown_name("preparation", str(step), STEPS)
    ablation = {key: options.pop(key) for key in ABLATIONS if key in options}
    if name in METHODS:
        Settings(method=name, **options)
    elif not find_spec(MATRIX_METHODS[name].module.partition(".")[0]):
        package = MATRIX_METHODS[name].package
        raise InputError(f"{name} needs a package of the peers extra: pip install {package}")
    return Method(label, name, options, _checked_ablation(ablation, spec), prepare)


def _options_of(name: str) -> tuple[str, ...]:
    if name in MATRIX_METHODS:
        return tuple(inspect.signature(MATRIX_METHODS[name].function).parameters)[2:]
    return (*LEARN_OPTIONS, *(ABLATIONS if name == DEFAULT_METHOD else ()))


def _checked_ablation(ablation: dict[str, Any], spec: str) -> dict[str, Any]:
    if "stages" in ablation:
        ablation = ablation | {"stages": as_tuple(ablation["stages"])}
        if not all(stage in ("train", "settle") for stage in ablation["stages"]):
            raise InputError(f"In {spec!r}: stages is none, train, settle or train+settle.")
    for key, value in ablation.items():
        if not isinstance(value, ABLATIONS[key]):
            raise InputError(f"In {spec!r}: {key} takes {'true or false' if bool in ABLATIONS[key] else 'a number'}.")
    return ablation
