"""What every torch model here shares: its device and its optimiser."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch

from causalvae._errors import InputError

# Below this many numbers in a step, launching kernels is expected to cost more than the GPU saves.
WORK_WORTH_A_GPU = 2_000_000


def choose_device(name: str, work: int) -> torch.device:
    """`work` is the size of the largest tensor in one training step."""
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "--device cuda needs an NVIDIA GPU and a CUDA build of torch, and torch finds none. Use --device cpu."
        )
    if name == "auto":
        name = "cuda" if work >= WORK_WORTH_A_GPU and torch.cuda.is_available() else "cpu"
    return torch.device(name)


@contextmanager
def threads(many: bool) -> Iterator[None]:
    """On small tensors a second thread costs more than it saves, and far more on a busy machine."""
    before = torch.get_num_threads()
    torch.set_num_threads(before if many else 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def with_gradients() -> Iterator[None]:
    """For all that builds and trains a network: the caller may be inside `no_grad` or `inference_mode`."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


class Adam:
    """`torch.optim` imports the compiler on first use, which takes as long again as importing torch: 2.1 s."""

    def __init__(
        self,
        parameters: Iterable[torch.Tensor],
        rate: float,
        betas: tuple[float, float] = (0.9, 0.999),
        shares: list[float] | None = None,
    ) -> None:
        """`shares` gives each parameter its own fraction of the rate."""
        self.rate, self._betas, self._steps = rate, betas, 0
        self._parameters = list(parameters)
        self._flat = torch.cat([parameter.detach().reshape(-1) for parameter in self._parameters])
        views = self._flat.split([parameter.numel() for parameter in self._parameters])
        for parameter, view in zip(self._parameters, views, strict=True):
            parameter.data = view.view_as(parameter)
        shares = shares or [1.0] * len(views)
        self._shares = torch.cat([torch.full_like(view, share) for view, share in zip(views, shares, strict=True)])
        self._mean, self._square = torch.zeros_like(self._flat), torch.zeros_like(self._flat)

    def step(self, loss: torch.Tensor) -> None:
        """Differentiate `loss` and move every parameter. Nothing is read back from the device."""
        parts = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        gradient = torch.cat([part.reshape(-1) for part in parts])
        self._steps += 1
        first, second = self._betas
        self._mean.lerp_(gradient, 1 - first)
        self._square.mul_(second).addcmul_(gradient, gradient, value=1 - second)
        spread = (self._square / (1 - second**self._steps)).sqrt_().add_(1e-8)
        self._flat.addcdiv_(self._mean * self._shares, spread, value=-self.rate / (1 - first**self._steps))
