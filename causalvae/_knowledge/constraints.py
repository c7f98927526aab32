"""Knowledge in the form that learners enforce."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Constraints:
    """Boolean nodes × nodes matrices. `required` is acyclic and lies within `allowed`, whose diagonal is false."""

    allowed: np.ndarray
    required: np.ndarray

    @classmethod
    def none(cls, nodes: int) -> "Constraints":
        return cls(~np.eye(nodes, dtype=bool), np.zeros((nodes, nodes), dtype=bool))
