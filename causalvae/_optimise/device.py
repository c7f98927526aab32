"""Where torch runs."""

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
