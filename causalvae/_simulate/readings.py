"""What the instruments make of the system's values, and which cells they leave empty."""

import numpy as np

from causalvae._simulate.recipe import Recipe
from causalvae._simulate.system import Layout


def bend(standard: np.ndarray, strength: float) -> np.ndarray:
    """A monotone map with slope 1 at 0 that stretches one tail. It is straight beyond 6, to spare overflow."""
    inner = np.clip(standard, -6, 6)
    return np.expm1(strength * inner) / strength + np.exp(strength * inner) * (standard - inner)


def pick_share(count: int, share: float, rng: np.random.Generator) -> np.ndarray:
    """True at a random `share` of `count` places."""
    return rng.permutation(count) < round(share * count)


def read_values(
    values: np.ndarray, recipe: Recipe, layout: Layout, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The readings (nodes × rows), and their units per unit of value: NaN for a skewed reading or a category."""
    readings, units = np.empty_like(values), np.ones(recipe.nodes)
    skewed, reference = pick_share(recipe.nodes, recipe.skewed, rng), layout.domain_of_row == 0
    for node, stream in enumerate(rng.spawn(recipe.nodes)):
        unit, origin = 10 ** stream.uniform(-1.5, 1.5), stream.uniform(-5, 5)
        skew = stream.uniform(0.5, 1) * stream.choice([-1, 1])
        centre, scale = values[node, reference].mean(), values[node, reference].std()
        standard = (values[node] - centre) / scale
        if skewed[node]:
            standard = bend(standard, skew)
        for change, rows in layout.changes_at(node):
            if change.how == "bent":
                standard[rows] = bend(standard[rows], change.size)
            elif change.how == "reading":
                standard[rows] = change.size + change.factor * standard[rows]
        wild = stream.choice(recipe.rows, stream.binomial(recipe.rows, recipe.outliers), replace=False)
        standard[wild] = stream.uniform(5, 15, len(wild)) * stream.choice([-1, 1], len(wild))
        readings[node] = centre + scale * standard
        if recipe.units == "arbitrary":
            readings[node], units[node] = unit * (readings[node] + origin), unit
    return readings, np.where(skewed | ~layout.is_number, np.nan, units)


def empty_cells(recipe: Recipe, modality_of_node: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows × nodes: scattered gaps, and whole modalities. Every row keeps a modality."""
    empty = np.zeros((recipe.rows, recipe.nodes), dtype=bool)
    if recipe.missing:
        empty |= rng.random(empty.shape) < recipe.missing
    if recipe.modalities > 1:
        lacking = np.floor(recipe.absent * recipe.modalities + rng.random((recipe.rows, 1)))
        turn = rng.random((recipe.rows, recipe.modalities)).argsort(axis=1)
        empty |= (turn < np.minimum(lacking, recipe.modalities - 1))[:, modality_of_node]
    return empty
