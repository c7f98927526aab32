"""DAG-GNN with each node's own functions: `z = (e(x) − g(e(x))) / σ`, and the decoder that inverts it.

A number is one channel; a category has an indicator channel for each level but the first. Tensors are channels × rows.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

_BENDS = 4
_BISECTIONS = 40
FEATURES = 8
_HIDDEN = 8
EXACT_DETERMINANT_CHANNELS = 40


def polynomial_h(squared: torch.Tensor, alpha: float | None = None, power: int | None = None) -> torch.Tensor:
    """DAG-GNN's `tr[(I + α A∘A)^m] − m`, with α = 1/m by default. A `power` below m is blind to longer cycles."""
    power = power or len(squared)
    identity = torch.eye(len(squared), dtype=squared.dtype, device=squared.device)
    base = identity + (1 / power if alpha is None else alpha) * squared
    return (torch.linalg.matrix_power(base, power).diagonal() - 1).sum()


def exponential_h(squared: torch.Tensor) -> torch.Tensor:
    """NOTEARS's `tr e^(W∘W) − m`, by a fixed scaling and squaring: `matrix_exp` reads norms back from a GPU."""
    identity, small = torch.eye(len(squared), dtype=squared.dtype, device=squared.device), squared / 256
    root = identity + small @ (identity + small / 2 @ (identity + small / 3))
    return (torch.linalg.matrix_power(root, 256).diagonal() - 1).sum()


@dataclass(frozen=True, eq=False)
class Layout:
    node: torch.Tensor  # of each channel
    is_number: torch.Tensor  # channels × 1
    source: torch.Tensor  # channels × slots: each candidate parent of the channel
    used: torch.Tensor  # channels × slots × 1: false for padding
    outgoing: torch.Tensor  # channels × slots: the same edge's flat position when slots are grouped by source
    outgoing_slots: int
    opposite: torch.Tensor  # channels × slots: the flat position of the reverse edge, or of a padding slot
    nodes: int
    has_categories: bool

    @classmethod
    def of(cls, node: np.ndarray, is_number: np.ndarray, candidates: np.ndarray, device: torch.device) -> "Layout":
        """`candidates` is nodes × nodes, parent → child."""
        edges = candidates[np.ix_(node, node)]
        slot_at_target, slot_at_source = edges.cumsum(axis=0) - 1, edges.cumsum(axis=1) - 1
        slots, outgoing_slots = int(edges.sum(axis=0).max()) + 1, int(edges.sum(axis=1).max()) + 1
        source, outgoing = np.zeros((2, len(node), slots), np.int64)
        used, opposite = np.zeros((len(node), slots), bool), np.full((len(node), slots), slots - 1)
        parent, child = np.nonzero(edges)
        cell = child, slot_at_target[parent, child]
        source[cell], used[cell] = parent, True
        outgoing[cell] = parent * outgoing_slots + slot_at_source[parent, child]
        opposite[cell] = np.where(edges[child, parent], parent * slots + slot_at_target[child, parent], slots - 1)
        tensor = partial(torch.as_tensor, device=device)
        return cls(
            node=tensor(node),
            is_number=tensor(is_number[:, None]),
            source=tensor(source),
            used=tensor(used[:, :, None]),
            outgoing=tensor(outgoing),
            outgoing_slots=outgoing_slots,
            opposite=tensor(opposite),
            nodes=len(candidates),
            has_categories=not is_number.all(),
        )

    @property
    def channels(self) -> int:
        return len(self.node)

    def zeros(self, *shape: int) -> torch.nn.Parameter:
        return torch.nn.Parameter(torch.zeros(shape, dtype=torch.float32, device=self.node.device))

    def by_nodes(self, per_slot: torch.Tensor) -> torch.Tensor:
        """Sum channels × slots into nodes × nodes, parent → child."""
        flat = self.node[self.source] * self.nodes + self.node[:, None]
        return per_slot.new_zeros(self.nodes**2).index_add(0, flat.ravel(), per_slot.ravel()).view(self.nodes, -1)

    def log_chances(self, logits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """A softmax within each category: the log-probability of each channel's level, and of each first level."""
        odds = logits.clamp(-15, 15).exp() * ~self.is_number
        first = -odds.new_zeros(self.nodes, odds.shape[1]).index_add(0, self.node, odds).log1p()
        return logits.clamp(-15, 15) + first[self.node], first

    def category_log_likelihood(self, logits: torch.Tensor, indicators: torch.Tensor) -> torch.Tensor:
        """Nodes × rows; zero for numbers."""
        chosen = logits.clamp(-15, 15) * indicators * ~self.is_number
        return self.log_chances(logits)[1].index_add(0, self.node, chosen)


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
