"""Smooth measures of how far a graph is from a DAG. Each takes squared edge weights and is zero exactly on DAGs."""

import torch


def polynomial_h(squared: torch.Tensor, alpha: float | None = None) -> torch.Tensor:
    """DAG-GNN's `tr[(I + α A∘A)^m] − m`, with α = 1/m by default."""
    m = len(squared)
    identity = torch.eye(m, dtype=squared.dtype, device=squared.device)
    return torch.linalg.matrix_power(identity + (1 / m if alpha is None else alpha) * squared, m).trace() - m


def exponential_h(squared: torch.Tensor) -> torch.Tensor:
    """NOTEARS's `tr e^(W∘W) − m`."""
    return torch.linalg.matrix_exp(squared).trace() - len(squared)
