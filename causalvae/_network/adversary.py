"""The domain classifier that looks at the latent noise."""

import torch

from causalvae._network.layers import Perceptron
from causalvae._network.layout import Layout
from causalvae.dann._reversal import reverse_gradient


class Adversary(torch.nn.Module):
    def __init__(self, layout: Layout, domains: int, generator: torch.Generator) -> None:
        super().__init__()
        self.network = Perceptron([3 * layout.channels, 32, domains], generator, layout.node.device)

    def forward(self, z: torch.Tensor, domain: torch.Tensor, reversal: float) -> torch.Tensor:
        """The class-balanced cross-entropy. Whatever made `z` gets its gradient times `−reversal`."""
        z = reverse_gradient(z, reversal)
        size = torch.sqrt(1 + z * z) - 1
        logits = self.network(torch.cat([z, size, size * torch.tanh(z)]))  # location, spread and skew
        return -((logits.log_softmax(0) * domain).sum(1) / domain.sum(1).clamp(min=1)).mean()
