"""What a simulated table does not show: hidden causes, traits behind ratings, and noise in the readings."""

import numpy as np

from causalvae._lab.recipe import Recipe, random_dag

NARROW = (2, 5)  # columns
WIDE = (0.5, 0.8)  # of the columns
POINTS = 5  # of a rating's scale


def draw_graph(
    recipe: Recipe, rng: np.random.Generator, hidden_rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The DAG over the columns, the traits and the other hidden causes, in that order, and which nodes are ratings.

    Traits take part in the random graph like any column. The other hidden causes have no causes.
    """
    columns, rated = recipe.nodes, recipe.traits * recipe.ratings
    size = columns + recipe.traits + recipe.hidden + recipe.wide
    dag, is_rating = np.zeros((size, size), bool), np.zeros(size, bool)
    ratings, traits = hidden_rng.permutation(columns)[:rated], columns + np.arange(recipe.traits)
    dag[traits.repeat(recipe.ratings), ratings] = is_rating[ratings] = True
    linked = np.flatnonzero(~is_rating[: columns + recipe.traits])
    dag[np.ix_(linked, linked)] = random_dag(recipe.graph, len(linked), recipe.edges_per_node, rng)
    narrow = hidden_rng.integers(NARROW[0], NARROW[1] + 1, recipe.hidden)
    wide = np.ceil(columns * hidden_rng.uniform(*WIDE, recipe.wide)).astype(int)
    for cause, reach in enumerate([*narrow, *np.maximum(wide, NARROW[0])], columns + recipe.traits):
        dag[cause, hidden_rng.permutation(columns)[:reach]] = True
    return dag, is_rating


def with_reading_noise(
    values: np.ndarray, is_noisy: np.ndarray, most: float, reference: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The values as they are read, and the share of each one's variance that its effects do not feel."""
    shares = is_noisy * most * rng.uniform(0.5, 1, len(values))
    if not most:
        return values, shares
    spread = values[:, reference].std(axis=1) * np.sqrt(shares / (1 - shares))
    return values + spread[:, None] * rng.standard_normal(values.shape), shares


def as_rating(reading: np.ndarray, reference: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Points from 1 up, of which some are up to three times as popular as others."""
    shares = np.cumsum(rng.uniform(1, 3, POINTS))
    return 1 + np.searchsorted(np.quantile(reading[reference], shares[:-1] / shares[-1]), reading)
