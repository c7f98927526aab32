"""A node's signal from its parents.

Each mechanism takes the parents (rows × parents), one weight an edge, and each edge's gain in each row, which is 1
unless a domain changes it.
"""

from collections.abc import Callable

import numpy as np

Mechanism = Callable[[np.ndarray, np.ndarray, np.ndarray, np.random.Generator], np.ndarray]

FOURIER_FEATURES = 100
HIDDEN_UNITS = 100
ROWS_AT_ONCE = 10_000


def random_weights(shape: int | tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Between 0.5 and 2 in size, of either sign, as in both papers."""
    return rng.uniform(0.5, 2, shape) * rng.choice([-1, 1], shape)


def linear(parents: np.ndarray, weights: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (gain * parents) @ weights


def paper_cos(parents: np.ndarray, weights: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`Aᵀ cos(x + 1)`."""
    return (gain * np.cos(parents + 1)) @ weights


def paper_sin(parents: np.ndarray, weights: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`2 sin(Aᵀ(x + ½)) + Aᵀ(x + ½)`."""
    index = (gain * (parents + 0.5)) @ weights
    return 2 * np.sin(index) + index


def gaussian_process(
    parents: np.ndarray, weights: np.ndarray, gain: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A sum of one smooth curve a parent, drawn with a squared-exponential kernel of length 1."""
    grid = np.sinh(np.linspace(-5, 5, 1001))  # fine where the rows are, and wide enough for heavy tails
    bell = np.exp(-0.5 * grid**2) * np.gradient(grid)
    curves = np.empty_like(parents)
    for position, parent in enumerate(parents.T):
        frequency, amplitude = rng.standard_normal((2, FOURIER_FEATURES))
        curve = np.cos(np.outer(grid, frequency) + rng.uniform(0, 2 * np.pi, FOURIER_FEATURES)) @ amplitude
        # Unit spread over a standard normal parent, so that no edge is flat by chance.
        curve -= np.average(curve, weights=bell)
        curves[:, position] = np.interp(parent, grid, curve / np.sqrt(np.average(curve**2, weights=bell)))
    return (gain * curves) @ weights


def mlp(parents: np.ndarray, weights: np.ndarray, gain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One hidden layer of sigmoids, in which the parents interact (Zheng et al. 2020)."""
    inner, outer = random_weights((len(weights), HIDDEN_UNITS), rng), random_weights(HIDDEN_UNITS, rng)
    chunks = np.array_split(gain * parents, 1 + len(parents) // ROWS_AT_ONCE)
    return np.concatenate([(0.5 + 0.5 * np.tanh(chunk @ inner / 2)) @ outer for chunk in chunks])


MECHANISMS: dict[str, Mechanism] = {
    "linear": linear,
    "paper-cos": paper_cos,
    "paper-sin": paper_sin,
    "gp": gaussian_process,
    "mlp": mlp,
}
