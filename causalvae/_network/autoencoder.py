"""DAG-GNN with each node's own functions: `z = (e(x) − g(e(x))) / σ`, and the decoder that inverts it."""

import math
from typing import NamedTuple

import torch

from causalvae._network.encoder import MonotoneEncoder
from causalvae._network.layout import Layout
from causalvae._network.mechanisms import Mechanisms, log_determinant


class Encoded(NamedTuple):
    z: torch.Tensor  # zero for categories, and where a node was set by experiment
    log_likelihood: torch.Tensor  # the mean over rows
    influence: torch.Tensor  # channels × slots: the mean square of the Jacobian


class Autoencoder(torch.nn.Module):
    """`domain` is domains × rows, one-hot, or None to leave every adaptor out."""

    def __init__(self, layout: Layout, domains: int, generator: torch.Generator, linear: bool = False) -> None:
        super().__init__()
        self.layout = layout
        self.encoder = MonotoneEncoder(layout, domains)
        self.mechanisms = Mechanisms(layout, domains, generator, linear)
        self.log_sigma = layout.zeros(layout.channels, 1)
        self.noise_means = layout.zeros(layout.channels, domains)
        self.noise_log_scales = layout.zeros(layout.channels, domains)

    def forward(
        self,
        x: torch.Tensor,
        domain: torch.Tensor | None = None,
        natural: torch.Tensor | None = None,
        determinant_rows: int | None = None,
    ) -> Encoded:
        """`natural` is nodes × rows, false where an experiment set the node. The determinant may use fewer rows."""
        layout = self.layout
        e, log_slope = self.encoder(x, domain)
        mean, jacobian = self.mechanisms(e, domain)
        mean, log_sigma = self._noise(mean, domain)
        counted = layout.is_number if natural is None else layout.is_number & natural[layout.node]
        if natural is not None:
            jacobian = jacobian * natural[layout.node, None]
        z = (e - mean) * torch.exp(-log_sigma) * counted
        total = ((log_slope - log_sigma - 0.5 * math.log(2 * math.pi)) * counted - 0.5 * z * z).sum()
        if layout.has_categories:
            chosen = layout.category_log_likelihood(mean, x)
            total = total + (chosen if natural is None else chosen * natural).sum()
        volume = log_determinant(layout, jacobian[:, :, :determinant_rows]).mean()
        return Encoded(z, total / x.shape[1] + volume, (jacobian * jacobian).mean(2))

    @torch.no_grad()
    def decode(self, z: torch.Tensor, domain: torch.Tensor | None = None) -> torch.Tensor:
        """The numbers whose latent is `z`. On a DAG each pass fixes one more generation."""
        e = torch.zeros_like(z)
        for _ in range(self.layout.nodes):
            mean, log_sigma = self._noise(self.mechanisms(e, domain)[0], domain)
            e = mean + log_sigma.exp() * z
        return self.encoder.inverse(e, domain)

    def adaptor_sizes(self) -> list[torch.Tensor]:
        """The size of each sparse adaptor. Means of noise are left free."""
        squares = ((self.encoder.adaptors**2).sum(1), self.noise_log_scales**2, self.mechanisms.edge_gains**2)
        return [(square + 1e-4).sqrt() for square in squares]

    def _noise(self, mean: torch.Tensor, domain: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor]:
        if domain is None:
            return mean, self.log_sigma
        return mean + self.noise_means @ domain, self.log_sigma + self.noise_log_scales @ domain
