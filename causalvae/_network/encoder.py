"""The monotone encoder `e` of each number, with an adaptor for each domain's instrument."""

import torch

from causalvae._network.layout import Layout

_BENDS = 4
_BISECTIONS = 40


class MonotoneEncoder(torch.nn.Module):
    """`e(x) = gain · (x + Σ w tanh(x − c)) + offset`, with every w above −½ so that it rises. It starts as x."""

    def __init__(self, layout: Layout, domains: int) -> None:
        super().__init__()
        self._is_number, self._domains = layout.is_number, domains
        self._centres = torch.linspace(-2.25, 2.25, _BENDS, dtype=torch.float32, device=layout.node.device)[:, None]
        self.bends = layout.zeros(layout.channels, _BENDS, 1)
        self.adaptors = layout.zeros(layout.channels, _BENDS + 2, domains)  # bends, log gain, offset

    def forward(self, x: torch.Tensor, domain: torch.Tensor | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """`e(x)` and `log e′(x)`. `domain` is domains × rows, one-hot; without it no adaptor applies."""
        steps = torch.tanh(x[:, None] - self._centres)
        own = None if domain is None else (self.adaptors * self._is_number[:, :, None]) @ domain
        bends = self.bends * self._is_number[:, :, None]
        heights = 0.5 * torch.expm1(bends if own is None else bends + own[:, :_BENDS])
        value, log_slope = x + (heights * steps).sum(1), (heights * (1 - steps * steps)).sum(1).log1p()
        if own is None:
            return value, log_slope
        return value * own[:, -2].exp() + own[:, -1], log_slope + own[:, -2]

    @torch.no_grad()
    def inverse(self, value: torch.Tensor, domain: torch.Tensor | None = None) -> torch.Tensor:
        low, high = torch.full_like(value, -100), torch.full_like(value, 100)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            above = self(middle, domain)[0] > value
            low, high = torch.where(above, low, middle), torch.where(above, middle, high)
        return (low + high) / 2
