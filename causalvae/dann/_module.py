"""A feature extractor that feeds a label predictor and, through the reversal, a domain classifier."""

import torch
from torch import nn
from torch.nn.functional import cross_entropy, softplus

from causalvae.dann._reversal import reverse_gradient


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
