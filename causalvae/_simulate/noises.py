"""Noise of mean 0 and variance 1."""

from collections.abc import Callable

import numpy as np

Noise = Callable[[int, np.random.Generator], np.ndarray]


def _mixed(rows: int, rng: np.random.Generator) -> np.ndarray:
    """One non-Gaussian shape, chosen anew for each node."""
    return NOISES[rng.choice(["uniform", "laplace", "exponential", "gumbel"])](rows, rng)


NOISES: dict[str, Noise] = {
    "gauss": lambda rows, rng: rng.standard_normal(rows),
    "uniform": lambda rows, rng: rng.uniform(-1, 1, rows) * np.sqrt(3),
    "laplace": lambda rows, rng: rng.laplace(0, np.sqrt(0.5), rows),
    "exponential": lambda rows, rng: rng.exponential(1, rows) - 1,
    "gumbel": lambda rows, rng: (rng.gumbel(0, 1, rows) - np.euler_gamma) * np.sqrt(6) / np.pi,
    "student": lambda rows, rng: rng.standard_t(3, rows) / np.sqrt(3),
    "mixed": _mixed,
}
