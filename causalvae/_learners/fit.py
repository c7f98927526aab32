"""What a learner hands back."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:
    from causalvae._mechanisms.model import Model


@dataclass(frozen=True)
class Training:
    ending: Literal["converged", "not converged", "stopped", "not needed"]
    h: float | None = None
    history: tuple[dict[str, float], ...] = ()  # one row per solve: "elbo" or "loss", "h", "lambda", "c"


@dataclass(frozen=True)
class Shift:
    """One node that moved in one domain, against the reference."""

    domain: str
    node: str
    kind: Literal["reading", "noise", "slope"]
    size: float  # in standard deviations
    ambiguous: bool = False  # at a node without children, a shifted reading and shifted noise look the same


@dataclass(frozen=True, eq=False)
class Fit:
    """Matrices are nodes × nodes in the order of `Table.nodes`, and mean nothing where `dag` is false."""

    dag: np.ndarray
    weight: np.ndarray  # NaN where a category or a vector-valued node is involved
    strength: np.ndarray
    oriented_by: np.ndarray  # objects: "data", "knowledge", "none" or "method"
    training: Training
    model: "Model | None" = None
    shifts: tuple[Shift, ...] = ()
    figures: dict[str, float] = field(default_factory=dict)  # "a_distance_before", "a_distance_after", "vrr"
    notes: tuple[str, ...] = ()
    doubtful: np.ndarray | None = None  # the edges that misfit could account for
