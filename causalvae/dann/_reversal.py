"""The gradient-reversal layer and its schedule."""

import math
from typing import Any

import torch


class _Reversal(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, weight: float) -> torch.Tensor:
        context.weight = weight
        return x.view_as(x)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return -context.weight * gradient, None


def reverse_gradient(x: torch.Tensor, weight: float = 1.0) -> torch.Tensor:
    """`x` unchanged, but the gradient that flows back through it is multiplied by `−weight`."""
    return _Reversal.apply(x, weight)


def reversal_weight(progress: float) -> float:
    """`2 / (1 + e^(−10p)) − 1`: 0 when training starts (p = 0), nearly 1 when it ends (p = 1)."""
    return 2 / (1 + math.exp(-10 * progress)) - 1
