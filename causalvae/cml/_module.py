"""A classifier that sums one vector of logits per modality present."""

from collections.abc import Iterable, Sequence
from typing import Literal

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from causalvae._errors import InputError
from causalvae.cml._ranking import (
    confidence_ranking_loss,
    entropy_ranking_loss,
    random_chain,
    softmax_confidence,
    softmax_entropy,
)

_FORMS = {
    "confidence": (softmax_confidence, confidence_ranking_loss),
    "entropy": (softmax_entropy, entropy_ranking_loss),
}


class Cml(nn.Module):
    """Each encoder turns its modality into one logit per class.

    Logits are summed, as evidence is. Averaged features would let a weak modality dilute a strong one, so that
    removing it raised confidence.
    """

    def __init__(
        self,
        encoders: Iterable[nn.Module],
        *,
        form: Literal["confidence", "entropy"] = "confidence",
        weight: float = 1.0,
    ) -> None:
        super().__init__()
        if form not in _FORMS:
            raise InputError(f"form is 'confidence' or 'entropy', not {form!r}. For no ranking, set weight=0.")
        self.encoders, self.form, self.weight = nn.ModuleList(encoders), form, weight

    def forward(self, views: Sequence[torch.Tensor], present: torch.Tensor) -> torch.Tensor:
        """`present` is rows × modalities, or a stack of such sets. Absent views may hold anything finite."""
        logits = torch.stack([encoder(view) for encoder, view in zip(self.encoders, views, strict=True)], dim=1)
        return (present[..., None] * logits).sum(-2)

    def loss(
        self,
        views: Sequence[torch.Tensor],
        labels: torch.Tensor,
        present: torch.Tensor,
        *,
        generator: torch.Generator | None = None,
    ) -> torch.Tensor:
        """The cross-entropy of every set in a random chain, plus `weight` times the ranking loss along it."""
        chain = random_chain(present, generator=generator)
        logits = self(views, chain)
        shrinks = (chain[:-1] != chain[1:]).any(-1)
        distinct = torch.cat([present.any(-1)[None], shrinks])
        losses = cross_entropy(logits.transpose(1, 2), labels.expand(len(chain), -1), reduction="none")
        task_loss = (losses * distinct).sum() / distinct.sum().clamp(min=1)

        # Where only the smaller set is right, ranking would push the wrong answer up or the right one down.
        right = logits.argmax(-1) == labels
        ranked = shrinks & (right[:-1] | ~right[1:])
        measure, ranking_loss = _FORMS[self.form]
        measured = measure(logits)
        return task_loss + self.weight * ranking_loss(measured[:-1], measured[1:], where=ranked)
