"""How nodes, channels and candidate edges are laid out in tensors.

A number is one channel; a category has an indicator channel for each level but the first. Tensors are channels × rows.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch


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
