"""Every node's mechanism `g` in one batched pass, with its Jacobian in closed form."""

import math

import torch

from causalvae._network.layout import Layout

FEATURES = 8
_HIDDEN = 8
EXACT_DETERMINANT_CHANNELS = 40


def features(e: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """`φ(e)` and `φ′(e)`, channels × features × rows: `e` itself, then fading cosines of a squashed `e`."""
    squashed = torch.tanh(e / 2.5)[:, None]
    number = torch.arange(1, FEATURES, dtype=e.dtype, device=e.device)[:, None]
    angle = number * (math.pi / 2 * (1 + squashed))
    slope = angle.sin() * ((squashed * squashed - 1) * (math.pi / 5))
    return torch.cat([e[:, None], angle.cos() / number], 1), torch.cat([torch.ones_like(squashed), slope], 1)


class Mechanisms(torch.nn.Module):
    """`g_j = b_j + Σ_i A_ij·φ(e_i) + v_j·tanh(Σ_i W_ij e_i + c_j)` over the candidate parents i."""

    def __init__(self, layout: Layout, domains: int, generator: torch.Generator, linear: bool = False) -> None:
        super().__init__()
        self._layout, (channels, slots) = layout, layout.source.shape
        self._smooth = (layout.is_number[:, :, None] & (not linear)) | (
            torch.arange(FEATURES, device=layout.node.device) == 0
        )
        self._linear = linear
        self.adjacency = layout.zeros(channels, layout.outgoing_slots, FEATURES)  # grouped by source
        self.bias = layout.zeros(channels, 1)
        self.inner, self.inner_bias = layout.zeros(channels, _HIDDEN, slots), layout.zeros(channels, _HIDDEN, 1)
        self.outer = layout.zeros(channels, _HIDDEN, 1)
        self.edge_gains = layout.zeros(channels, slots, domains)
        with torch.no_grad():
            self.inner.normal_(0, 0.5, generator=generator)
            self.inner_bias.normal_(0, 0.7, generator=generator)

    def forward(self, e: torch.Tensor, domain: torch.Tensor | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """`g`, and `J[j, slot] = ∂g_j/∂e_source` as channels × slots × rows."""
        layout, rows = self._layout, e.shape[1]
        by_source = (self.adjacency * self._smooth) @ torch.cat(features(e), 2)
        both = by_source.flatten(0, 1).index_select(0, layout.outgoing.ravel()).view(layout.channels, -1, 2 * rows)
        terms, jacobian = (both * layout.used).split(rows, 2)
        if domain is not None:
            gain = 1 + self.edge_gains @ domain
            terms, jacobian = terms * gain, jacobian * gain
        if self._linear:
            return self.bias + terms.sum(1), jacobian
        inner = self.inner * layout.used.transpose(1, 2)
        inputs = e.index_select(0, layout.source.ravel()).view(layout.channels, -1, rows)
        hidden = torch.baddbmm(self.inner_bias, inner, inputs).tanh()
        mean = self.bias + terms.sum(1) + (self.outer * hidden).sum(1)
        return mean, torch.baddbmm(jacobian, (inner * self.outer).transpose(1, 2), 1 - hidden * hidden)


def log_determinant(layout: Layout, jacobian: torch.Tensor) -> torch.Tensor:
    """`log|det(I − J)|` of each row. It is zero on a DAG, and until then keeps two nodes from explaining each other.

    Categories have no such term. On wide tables only cycles of two are counted, which is exact where they are disjoint.
    """
    if layout.has_categories:
        jacobian = jacobian * (layout.is_number & layout.is_number[layout.source, 0])[:, :, None]
    channels, flat = layout.channels, jacobian.flatten(0, 1)
    if channels > EXACT_DETERMINANT_CHANNELS:
        return 0.5 * (1 - flat * flat.index_select(0, layout.opposite.ravel())).clamp(min=1e-3).log().sum(0)
    cell = layout.source * channels + torch.arange(channels, device=flat.device)[:, None]
    dense = flat.new_zeros(channels**2, flat.shape[1]).index_add(0, cell.ravel(), flat).T.view(-1, channels, channels)
    return torch.linalg.slogdet(torch.eye(channels, dtype=flat.dtype, device=flat.device) - dense)[1]
