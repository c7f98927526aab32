"""A plain network that draws its first weights from a given generator, leaving torch's own untouched."""

from itertools import pairwise

import torch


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
