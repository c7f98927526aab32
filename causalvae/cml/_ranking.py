"""The ranking of confidence along a chain of shrinking sets of modalities.

Everywhere, `larger` and `smaller` have one entry per pair of predictions: from a set, and from a subset of it.
`where`, if given, marks the pairs that count and broadcasts against them.
"""

import math

import torch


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
