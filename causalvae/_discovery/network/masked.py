"""The masked encoder `q(x_missing | x_seen)` with the ranking of its confidence, and the domain adversary."""

import math
from itertools import pairwise
from typing import NamedTuple

import torch

from causalvae._discovery.network.autoencoder import Layout
from causalvae._scm.latent.gap_encoder import LOG_SIGMA_RANGE
from causalvae.cml._module import (
    confidence_ranking_loss,
    entropy_ranking_loss,
    normal_confidence,
    normal_entropy,
    random_chain,
    vrr,
)
from causalvae.dann._module import reverse_gradient

_HIDDEN = 96


class Perceptron(torch.nn.Module):
    """Takes features × rows. Its last layer starts small, so it first predicts almost zero."""

    def __init__(self, widths: list[int], generator: torch.Generator, device: torch.device) -> None:
        super().__init__()
        self.weights = torch.nn.ParameterList(
            torch.randn(outputs, inputs, generator=generator, dtype=torch.float32, device=device) / inputs**0.5
            for inputs, outputs in pairwise(widths)
        )
        self.biases = torch.nn.ParameterList(weights.new_zeros(len(weights), 1) for weights in self.weights)
        with torch.no_grad():
            self.weights[-1].mul_(0.1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for depth, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.addmm(bias, weights, torch.nn.functional.silu(x) if depth else x)
        return x


class ChainFigures(NamedTuple):
    log_likelihood: torch.Tensor  # per hidden cell
    ranking_loss: torch.Tensor
    vrr: torch.Tensor


class MaskedEncoder(torch.nn.Module):
    """A normal distribution for each missing number, and a softmax for each missing category.

    With gaps, the ELBO is the expected log-likelihood under this `q`, plus the entropy of `q`.
    """

    def __init__(self, layout: Layout, domains: int, generator: torch.Generator) -> None:
        super().__init__()
        self._layout, self._generator = layout, generator
        self.network = Perceptron(
            [2 * layout.channels + domains, _HIDDEN, _HIDDEN, 2 * layout.channels], generator, layout.node.device
        )
        self.shortcut = layout.zeros(layout.channels, layout.channels)

    def forward(self, x: torch.Tensor, seen: torch.Tensor, domain: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each channel's mean or logit, and its `log σ`."""
        shown = torch.where(seen, x, 0)
        centre, log_sigma = self.network(torch.cat([shown, seen.to(x.dtype) - 1, domain])).chunk(2)
        return centre + self.shortcut @ shown, log_sigma.clamp(*LOG_SIGMA_RANGE)

    def fill(self, x: torch.Tensor, seen: torch.Tensor, domain: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """`x` with a reparameterised draw in each gap, and the entropy of each row's `q`.

        A missing category is filled with its probabilities, the mean-field stand-in for a draw.
        """
        layout, (centre, log_sigma) = self._layout, self(x, seen, domain)
        noise = torch.randn(x.shape, generator=self._generator, dtype=x.dtype, device=x.device)
        drawn, entropy = (
            centre + log_sigma.exp() * noise,
            (normal_entropy(log_sigma) * (~seen & layout.is_number)).sum(0),
        )
        if layout.has_categories:
            drawn = torch.where(layout.is_number, drawn, layout.log_chances(centre)[0].exp())
            entropy = entropy - (layout.category_log_likelihood(centre, drawn) * self._nodes_with(~seen)).sum(0)
        return torch.where(seen, x, drawn), entropy

    def log_likelihood(
        self, x: torch.Tensor, centre: torch.Tensor, log_sigma: torch.Tensor, judged: torch.Tensor
    ) -> torch.Tensor:
        """The mean over the `judged` cells."""
        normal = -0.5 * ((x - centre) * torch.exp(-log_sigma)) ** 2 - log_sigma - 0.5 * math.log(2 * math.pi)
        total, nodes = (normal * (judged & self._layout.is_number)).sum(), self._nodes_with(judged)
        if self._layout.has_categories:
            total = total + (self._layout.category_log_likelihood(centre, x) * nodes).sum()
        return total / nodes.sum().clamp(min=1)

    def along_chain(
        self, x: torch.Tensor, seen: torch.Tensor, domain: torch.Tensor, membership: torch.Tensor, form: str
    ) -> ChainFigures:
        """Hide modalities one by one: score the hidden cells, and rank the confidence in cells that two steps lack.

        `membership` is modalities × channels. Channels in no modality are never hidden.
        """
        present = (membership @ seen.to(x.dtype)).T > 0
        chain = random_chain(present, generator=self._generator)
        steps, rows = chain.shape[:2]
        hidden = membership.T @ (~chain).flatten(0, 1).T.to(x.dtype) > 0
        x, seen = x.repeat(1, steps), seen.repeat(1, steps)
        centre, log_sigma = self(x, seen & ~hidden, domain.repeat(1, steps))
        shrank = (chain[:-1] != chain[1:]).any(-1).ravel()
        judged = seen & hidden & torch.cat([shrank.new_zeros(rows), shrank])
        pairs = (hidden | ~seen)[:, :-rows] & shrank
        confidence, entropy = normal_confidence(log_sigma), normal_entropy(log_sigma)
        if self._layout.has_categories:
            of_levels = self._category_doubt(centre)
            confidence, entropy = (
                torch.where(self._layout.is_number, *two) for two in zip((confidence, entropy), of_levels, strict=True)
            )
        rank, measure = (entropy_ranking_loss, entropy) if form == "entropy" else (confidence_ranking_loss, confidence)
        return ChainFigures(
            self.log_likelihood(x, centre, log_sigma, judged),
            rank(measure[:, :-rows], measure[:, rows:], where=pairs),
            vrr(confidence[:, :-rows], confidence[:, rows:], where=pairs),
        )

    def _category_doubt(self, logits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The top probability and the entropy of each channel's category."""
        layout = self._layout
        own, first = layout.log_chances(logits)
        top = first.scatter_reduce(0, layout.node[:, None].expand_as(own), own, "amax")
        return top.exp()[layout.node], -layout.category_log_likelihood(logits, own.exp())[layout.node]

    def _nodes_with(self, cells: torch.Tensor) -> torch.Tensor:
        counts = torch.zeros(self._layout.nodes, cells.shape[1], dtype=torch.float32, device=cells.device)
        return counts.index_add(0, self._layout.node, cells.float()) > 0


class Adversary(torch.nn.Module):
    def __init__(self, width: int, domains: int, generator: torch.Generator, device: torch.device) -> None:
        super().__init__()
        self.network = Perceptron([3 * width, 32, domains], generator, device)

    def forward(self, z: torch.Tensor, domain: torch.Tensor, reversal: float) -> torch.Tensor:
        """The class-balanced cross-entropy. Whatever made `z` gets its gradient times `−reversal`."""
        z = reverse_gradient(z, reversal)
        size = torch.sqrt(1 + z * z) - 1
        logits = self.network(torch.cat([z, size, size * torch.tanh(z)]))  # location, spread and skew
        return -((logits.log_softmax(0) * domain).sum(1) / domain.sum(1).clamp(min=1)).mean()
