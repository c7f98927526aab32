"""What the DANN and CML classifiers share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from sklearn.utils.multiclass import check_classification_targets
from torch import nn

from causalvae._errors import InputError


def seeded_network(sizes: list[int], generator: torch.Generator) -> nn.Sequential:
    """Linear layers with ReLU between them, started as torch would but without touching its global generator."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layer = nn.Linear(inputs, outputs, device="meta")
        for name, parameter in list(layer.named_parameters()):
            start = torch.rand(parameter.shape, generator=generator, device=generator.device, dtype=torch.float32)
            setattr(layer, name, nn.Parameter((2 * start - 1) / math.sqrt(inputs)))
        layers += [layer, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def check_settings(estimator: Any, *, counts: tuple[str, ...], amounts: tuple[str, ...]) -> None:
    for name, least, kind in [("seed", 0, Integral), *((name, 1, Integral) for name in counts)] + [
        (name, 0, Real) for name in amounts
    ]:
        value = getattr(estimator, name)
        if not isinstance(value, kind) or not least <= value < math.inf:  # type: ignore[operator]
            noun = "whole number" if kind is Integral else "number"
            raise InputError(f"{name} takes a {noun} of {least} or more, not {value!r}.")
    if estimator.device not in ("auto", "cpu", "cuda"):
        raise InputError(f"device is 'auto', 'cpu' or 'cuda', not {estimator.device!r}.")


def classes_and_codes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError("The labels hold only one class. A classifier needs at least two.")
    return classes, codes


def check_finite(network: nn.Module) -> None:
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise InputError("Training diverged. Lower learning_rate.")


@contextmanager
def as_input_error() -> Iterator[None]:
    """scikit-learn's complaints about the data already name the cause."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None
