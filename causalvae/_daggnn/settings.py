"""The default learner's settings."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class DagGnnSettings:
    seed: int = 0
    mechanism: Literal["auto", "linear"] = "auto"
    min_strength: float | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    cml: Literal["confidence", "entropy", "off"] = "confidence"
    # The rest exist for ablations.
    cml_weight: float = 1.0
    stages: tuple[Literal["train", "settle"], ...] = ("train", "settle")
    adaptors: bool = True
    adversary: bool = True
