"""Smooth measures of how far a graph is from a DAG. Each takes squared edge weights and is zero exactly on DAGs."""

import torch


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
