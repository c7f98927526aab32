"""The ranking of confidence along shrinking sets of modalities, and a classifier that is trained on it.

Everywhere, `larger` and `smaller` have one entry per pair of predictions: from a set, and from a subset of it.
`where`, if given, marks the pairs that count and broadcasts against them.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from causalvae._errors import InputError


def random_chain(present: torch.Tensor, *, generator: torch.Generator | None = None) -> torch.Tensor:
    """For each row, the sets left as its modalities are removed one at a time in a random order.

    `present` is rows × modalities, boolean. The result is modalities × rows × modalities and begins with `present`.
    A row that is down to one modality keeps it, so the real pairs are `(chain[:-1] != chain[1:]).any(-1)`.
    """
    keys = torch.rand(present.shape, generator=generator, dtype=torch.float32, device=present.device)
    keys = keys.masked_fill(~present, 2)
    place = keys.argsort(-1).argsort(-1)
    removed = torch.arange(present.shape[-1], device=present.device)[:, None, None]
    return present & (place < (present.sum(-1, keepdim=True) - removed).clamp(min=1))


def confidence_ranking_loss(
    larger: torch.Tensor, smaller: torch.Tensor, *, where: torch.Tensor | None = None
) -> torch.Tensor:
    """The mean of `ReLU(Conf(smaller) − Conf(larger))`."""
    return _mean(torch.relu(smaller - larger), where)


def entropy_ranking_loss(
    larger: torch.Tensor, smaller: torch.Tensor, *, where: torch.Tensor | None = None
) -> torch.Tensor:
    """The mean of `ReLU(H(larger) − H(smaller))`."""
    return _mean(torch.relu(larger - smaller), where)


def vrr(larger: torch.Tensor, smaller: torch.Tensor, *, where: torch.Tensor | None = None) -> torch.Tensor:
    """The violating ranking rate: the share of pairs whose confidence is higher on the smaller set."""
    return _mean((smaller > larger).to(larger.dtype), where)


def softmax_confidence(logits: torch.Tensor) -> torch.Tensor:
    """The top probability."""
    return logits.softmax(-1).amax(-1)


def softmax_entropy(logits: torch.Tensor) -> torch.Tensor:
    """In nats. A class whose logit is −∞ adds nothing."""
    logs = logits.log_softmax(-1)
    return -(logs.exp() * logs.clamp(min=torch.finfo(logs.dtype).min)).sum(-1)


def normal_confidence(log_sigma: torch.Tensor) -> torch.Tensor:
    """The mass of `N(μ, σ²)` within ½ of μ, for a number in standard units."""
    return torch.erf(torch.exp(-log_sigma) / math.sqrt(8))


def normal_entropy(log_sigma: torch.Tensor) -> torch.Tensor:
    """The entropy of `N(μ, σ²)` in nats."""
    return log_sigma + 0.5 * math.log(2 * math.pi * math.e)


def _mean(values: torch.Tensor, where: torch.Tensor | None) -> torch.Tensor:
    if where is None:
        return values.mean()
    where = where.expand_as(values)
    return torch.where(where, values, 0).sum() / where.sum().clamp(min=1)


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
        """The cross-entropy of every set in a random chain, plus `weight` times the ranking loss along it.

        The ranking skips pairs in which only the smaller set is right.
        """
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
