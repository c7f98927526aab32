"""Run the causal system: each node from its parents and its noise, before any instrument reads it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from causalvae._graph.dags import topological_order
from causalvae._simulate.mechanisms import MECHANISMS, random_weights
from causalvae._simulate.noises import NOISES
from causalvae._simulate.shifts import Change

if TYPE_CHECKING:
    from causalvae._simulate.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Layout:
    """The parts of a simulation that are settled before any value is drawn."""

    dag: np.ndarray
    is_number: np.ndarray
    domain_of_row: np.ndarray
    changes: list[Change]

    def changes_at(self, node: int) -> list[tuple[Change, np.ndarray]]:
        """A node's changes, each with the rows that it applies to."""
        return [(change, self.domain_of_row == change.domain) for change in self.changes if change.node == node]


@dataclass(frozen=True, eq=False)
class State:
    values: np.ndarray  # nodes × rows; for a category, the effect of its level on its children
    codes: dict[int, np.ndarray]  # each category's level in each row
    slopes: np.ndarray  # nodes × nodes, in the units of `values`; meaningful for the linear mechanism


def run_system(recipe: "Recipe", layout: Layout, rng: np.random.Generator) -> State:
    state = State(np.empty((recipe.nodes, recipe.rows)), {}, np.zeros(layout.dag.shape))
    reference = layout.domain_of_row == 0
    streams = rng.spawn(recipe.nodes)
    for node in topological_order(layout.dag):
        # Separate streams keep the model the same whatever the number of rows.
        model_rng, noise_rng = streams[node].spawn(2)
        parents = np.flatnonzero(layout.dag[:, node])
        weights = random_weights(len(parents), model_rng)
        causes, changes = state.values[parents].T, layout.changes_at(node)
        value = _shifted_noise(recipe, changes, noise_rng)
        if len(parents):
            signal = MECHANISMS[recipe.mechanism](causes, weights, _gains(parents, changes), model_rng)
            value = signal + value * _spread(causes, reference, recipe.heteroscedastic, model_rng)
        if not layout.is_number[node]:
            state.codes[node], value = _cut_into_levels(value, reference, model_rng)
        if recipe.units != "raw":
            centre, scale = value[reference].mean(), value[reference].std()
            value, weights = (value - centre) / scale, weights / scale
        state.values[node], state.slopes[parents, node] = value, weights
    return state


def _shifted_noise(recipe: "Recipe", changes: list[tuple[Change, np.ndarray]], rng: np.random.Generator) -> np.ndarray:
    noise = NOISES[recipe.noise](recipe.rows, rng)
    offset, scale = np.zeros(recipe.rows), np.ones(recipe.rows)
    for change, rows in changes:
        if change.how == "skew":
            noise[rows] = np.sign(change.size) * NOISES["exponential"](rows.sum(), rng)
        elif change.how == "scale":
            scale[rows] = change.size
        elif change.how == "mean":
            offset[rows] = change.size
    return offset + scale * noise


def _gains(parents: np.ndarray, changes: list[tuple[Change, np.ndarray]]) -> np.ndarray:
    gain = np.ones((1, len(parents)))
    for change, rows in changes:
        if change.how == "slope":
            gain = np.where(rows[:, None] & (parents == change.parent), change.size, gain)
    return gain


def _spread(causes: np.ndarray, reference: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray | float:
    """The noise's standard deviation: from `exp(−strength)` to `exp(strength)` along one of the causes."""
    if not strength:
        return 1.0
    cause = rng.choice([-1, 1]) * causes[:, rng.integers(causes.shape[1])]
    return np.exp(strength * np.tanh((cause - cause[reference].mean()) / cause[reference].std()))


def _cut_into_levels(
    score: np.ndarray, reference: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Two to four levels. Children see the level alone, so the graph holds for the column as it is written."""
    levels = rng.integers(2, 5)
    shares = np.cumsum(rng.uniform(1, 2, levels))
    level = np.searchsorted(np.quantile(score[reference], shares[:-1] / shares[-1]), score)
    return rng.permutation(levels)[level], rng.permutation(np.linspace(-1, 1, levels))[level]
