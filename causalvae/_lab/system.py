"""Run a simulated system: its shifts, each node from its parents and its noise, and what the instruments read."""

from dataclasses import dataclass

import numpy as np

from causalvae._graph.dags import topological_order
from causalvae._lab.recipe import KIND_OF, MECHANISMS, NOISES, Recipe, random_weights


@dataclass(frozen=True)
class Change:
    domain: int
    node: int
    how: str
    size: float  # an offset in standard deviations, the strength of a bend, or a factor (scale, slope)
    factor: float = 1.0  # the gain of a miscalibrated reading
    parent: int | None = None  # the cause whose slope changes


def draw_changes(
    dag: np.ndarray, is_number: np.ndarray, domains: int, hows: tuple[str, ...], share: float, rng: np.random.Generator
) -> list[Change]:
    """In each domain but the first, every way to shift hits its own random `share` of the nodes that it applies to."""
    eligible = {how: is_number for how in KIND_OF} | {"mean": np.ones_like(is_number), "slope": dag.any(axis=0)}
    count = max(round(share * len(dag)), int(share > 0))
    return [
        _draw_change(domain, int(node), how, dag, rng)
        for domain in range(1, domains)
        for how in dict.fromkeys(hows)
        for node in np.sort(rng.permutation(np.flatnonzero(eligible[how]))[:count])
    ]


def _draw_change(domain: int, node: int, how: str, dag: np.ndarray, rng: np.random.Generator) -> Change:
    sign = rng.choice([-1, 1])
    offset, factor = float(sign * rng.uniform(1, 2)), float(rng.uniform(1.5, 2.5) ** rng.choice([-1, 1]))
    if how == "slope":
        return Change(domain, node, how, factor, parent=int(rng.choice(np.flatnonzero(dag[:, node]))))
    if how == "reading":
        return Change(domain, node, how, offset, factor=factor)
    return Change(domain, node, how, {"mean": offset, "scale": factor, "skew": 2.0 * sign, "bent": offset / 2.5}[how])


@dataclass(frozen=True, eq=False)
class Layout:
    """The parts of a simulation that are settled before any value is drawn."""

    dag: np.ndarray  # over the columns, then any hidden causes
    is_number: np.ndarray
    is_rating: np.ndarray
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


def run_system(recipe: Recipe, layout: Layout, rng: np.random.Generator) -> State:
    state = State(np.empty((len(layout.dag), recipe.rows)), {}, np.zeros(layout.dag.shape))
    reference = layout.domain_of_row == 0
    streams = rng.spawn(len(layout.dag))
    for node in topological_order(layout.dag):
        # Separate streams keep the model the same whatever the number of rows.
        model_rng, noise_rng = streams[node].spawn(2)
        parents = np.flatnonzero(layout.dag[:, node])
        weights = random_weights(len(parents), model_rng)
        causes, changes = state.values[parents].T, layout.changes_at(node)
        value = _shifted_noise(recipe, changes, noise_rng)
        if len(parents):
            # A rating rises or falls with its trait.
            mechanism = "linear" if layout.is_rating[node] else recipe.mechanism
            signal = MECHANISMS[mechanism](causes, weights, _gains(parents, changes), model_rng)
            value = recipe.effect_size * signal + value * _spread(causes, reference, recipe.heteroscedastic, model_rng)
        if not layout.is_number[node]:
            state.codes[node], value = _cut_into_levels(value, reference, model_rng)
        if recipe.units != "raw":
            centre, scale = value[reference].mean(), value[reference].std()
            value, weights = (value - centre) / scale, weights / scale
        state.values[node], state.slopes[parents, node] = value, weights
    return state


def _shifted_noise(recipe: Recipe, changes: list[tuple[Change, np.ndarray]], rng: np.random.Generator) -> np.ndarray:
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
    """The readings (nodes × rows), and their units per unit of value: NaN for a skewed reading or for levels."""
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
    return readings, np.where(skewed | (layout.is_rating | ~layout.is_number)[: recipe.nodes], np.nan, units)


def empty_cells(recipe: Recipe, modality_of_column: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows × columns: scattered gaps, and whole modalities. Every row keeps a modality."""
    empty = np.zeros((recipe.rows, len(modality_of_column)), dtype=bool)
    if recipe.missing:
        empty |= rng.random(empty.shape) < recipe.missing
    if recipe.modalities > 1:
        lacking = np.floor(recipe.absent * recipe.modalities + rng.random((recipe.rows, 1)))
        turn = rng.random((recipe.rows, recipe.modalities)).argsort(axis=1)
        empty |= (turn < np.minimum(lacking, recipe.modalities - 1))[:, modality_of_column]
    return empty
