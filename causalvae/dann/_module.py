"""The gradient-reversal layer, its schedule, and the network that it joins."""

import math
from typing import Any

import torch
from torch import nn
from torch.nn.functional import cross_entropy, softplus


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


class Dann(nn.Module):
    """`label_head` gives one logit per class, and `domain_head` one logit for "this row is from the target"."""

    def __init__(self, extractor: nn.Module, label_head: nn.Module, domain_head: nn.Module) -> None:
        super().__init__()
        self.extractor, self.label_head, self.domain_head = extractor, label_head, domain_head

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """The logits of the classes."""
        return self.label_head(self.extractor(x))

    def loss(self, source: torch.Tensor, labels: torch.Tensor, target: torch.Tensor, weight: float) -> torch.Tensor:
        """The label loss plus the class-balanced domain loss.

        One step down it improves both heads, and moves the extractor `weight` times as far *up* the domain loss.
        """
        features = self.extractor(torch.cat([source, target]))
        logits = self.domain_head(reverse_gradient(features, weight))
        rows = len(source)
        domain_loss = (softplus(logits[:rows]).mean() + softplus(-logits[rows:]).mean()) / 2
        return cross_entropy(self.label_head(features[:rows]), labels) + domain_loss
