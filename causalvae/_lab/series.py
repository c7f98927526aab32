"""Run a simulated system step by step: lags, feedback, subjects' levels, seasons and random walks."""

from typing import Any

import numpy as np
import pandas as pd

from causalvae._graph.dags import topological_order
from causalvae._lab.recipe import MECHANISMS, NOISES, Recipe
from causalvae._lab.system import Layout, State, pick_share

_WARM_UP = 100  # steps
_WEIGHTS, _OWN_PAST = (0.3, 0.6), (0.2, 0.6)
_MOST_KEPT = 0.9  # of any disturbance, from one step to the next
_GRID = np.linspace(-8, 8, 401)  # on which a curve is drawn; it is flat beyond, so feedback cannot explode


def run_series(recipe: Recipe, layout: Layout, rng: np.random.Generator) -> tuple[State, pd.DataFrame]:
    """Rows go subject by subject. Also gives the edges among columns, by position, with their lags and slopes."""
    model_rng, noise_rng = rng.spawn(2)
    count, steps = len(layout.dag), -(-recipe.rows // recipe.subjects)
    sources, targets, lags, weights = _edges(recipe, layout.dag, model_rng)
    bent = (sources != targets) & (recipe.mechanism != "linear")
    curves = np.array([_curve(recipe.mechanism, model_rng) for _ in range(bent.sum())]).reshape(-1, len(_GRID))
    curve_of = np.cumsum(bent) - 1
    seasons = _seasons(np.arange(-_WARM_UP, steps), count, model_rng) * pick_share(count, recipe.seasonal, model_rng)
    wanders = pick_share(count, recipe.walks, model_rng) & layout.is_number

    shape = (_WARM_UP + steps, recipe.subjects)
    values = np.stack(
        [NOISES[recipe.noise](shape[0] * shape[1], own).reshape(shape) for own in noise_rng.spawn(count)], 2
    )
    values += seasons[:, None] + (recipe.subjects > 1) * noise_rng.standard_normal((recipe.subjects, count))
    depth = np.zeros(count, int)
    same_step = np.zeros((count, count), bool)
    same_step[sources[lags == 0], targets[lags == 0]] = True
    for node in topological_order(same_step):
        depth[node] = depth[same_step[:, node]].max(initial=-1) + 1
    layers = []
    for layer in range(depth.max() + 1):
        edges = np.flatnonzero(depth[targets] == layer)
        mixing = weights[edges, None] * (targets[edges, None] == np.arange(count))
        layers.append(
            (edges, np.flatnonzero(bent[edges]), mixing, np.flatnonzero((depth == layer) & ~layout.is_number))
        )
    for step in range(recipe.lags, len(values)):
        for edges, curved, mixing, categories in layers:
            causes = values[step - lags[edges], :, sources[edges]]
            if len(curved):
                place = np.searchsorted(_GRID[:-1], causes[curved])
                causes[curved] = curves[curve_of[edges[curved], None], place]
            values[step] += causes.T @ mixing
            if len(categories):
                values[step][:, categories] = np.sign(values[step][:, categories])
    values = np.where(wanders, values[_WARM_UP:].cumsum(axis=0), values[_WARM_UP:])
    values = values.transpose(2, 1, 0).reshape(count, -1)[:, : recipe.rows]
    codes = {int(node): (values[node] > 0).astype(int) for node in np.flatnonzero(~layout.is_number)}
    scale = np.ones(count) if recipe.units == "raw" else values.std(axis=1) + 1e-300
    slopes = np.where(bent, np.nan, weights * scale[sources] / scale[targets])
    truth = pd.DataFrame({"source": sources, "target": targets, "slope": slopes, "lag": lags})
    truth = truth[np.maximum(sources, targets) < recipe.nodes].sort_values(["source", "target"], ignore_index=True)
    return State(values / scale[:, None], codes, np.zeros(layout.dag.shape)), truth


def _edges(recipe: Recipe, dag: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """A third of the links act within a step, as hidden causes do. Half of the others are turned, which makes loops."""
    sources, targets = np.nonzero(dag)
    later = (rng.random(len(sources)) > 1 / 3) & (sources < recipe.nodes) & (recipe.lags > 0)
    lags, turned = later * rng.integers(1, max(recipe.lags, 1) + 1, len(later)), later & (rng.random(len(later)) < 0.5)
    sources, targets = np.where(turned, targets, sources), np.where(turned, sources, targets)
    weights = rng.uniform(*_WEIGHTS, len(lags)) * rng.choice([-1, 1], len(lags))
    if not recipe.lags:
        return sources, targets, lags, weights
    own, count = np.arange(recipe.nodes), len(dag)
    sources, targets, lags = np.append(sources, own), np.append(targets, own), np.append(lags, np.ones_like(own))
    weights, slopes = np.append(weights, rng.uniform(*_OWN_PAST, len(own))), np.zeros((recipe.lags + 1, count, count))
    slopes[lags, targets, sources] = weights
    companion = np.eye(count * recipe.lags, k=-count)
    companion[:count] = np.linalg.solve(np.eye(count) - slopes[0], np.hstack(list(slopes[1:])))
    # Scaling each slope by a factor to the power of its lag scales every root by that factor.
    return sources, targets, lags, weights * min(1, _MOST_KEPT / np.abs(np.linalg.eigvals(companion)).max()) ** lags


def _curve(mechanism: str, rng: np.random.Generator) -> np.ndarray:
    """With the spread that a line would have over a standard normal cause."""
    curve, bell = MECHANISMS[mechanism](_GRID[:, None], np.ones(1), np.ones((1, 1)), rng), np.exp(-0.5 * _GRID**2)
    curve -= np.average(curve, weights=bell)
    return np.clip(curve / np.sqrt(np.average(curve**2, weights=bell)), _GRID[0], _GRID[-1])


def _seasons(days: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Days × nodes: a trend, a yearly wave and a weekly pattern, each about as large as the noise."""
    trend = np.outer(days / len(days), rng.uniform(-3, 3, count))
    year = rng.uniform(0.5, 1.5, count) * np.sin(2 * np.pi * (days[:, None] / 365.25 + rng.random(count)))
    return trend + year + rng.normal(0, 0.5, (7, count))[days % 7]


def labels_of(recipe: Recipe) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The columns that place each row, and the options of `learn` that name them."""
    subject, step = divmod(np.arange(recipe.rows), -(-recipe.rows // recipe.subjects))
    labels: dict[str, Any] = {"subject": np.char.add("s", subject.astype(str))} if recipe.subjects > 1 else {}
    options = dict.fromkeys(labels, "subject")
    if recipe.lags:
        options["time"] = name = "date" if recipe.seasonal else "step"
        labels[name] = (np.datetime64("2000-01-01") + step).astype(str) if recipe.seasonal else step
    return pd.DataFrame(labels), options
