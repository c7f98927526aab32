"""`simulate`: a table with its true graph, and the same as a folder that `benchmark` reads."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalvae._errors import InputError
from causalvae._io.files import write_atomically
from causalvae._lab.blocks import as_block
from causalvae._lab.hidden_causes import as_rating, draw_graph, with_reading_noise
from causalvae._lab.recipe import Recipe
from causalvae._lab.series import labels_of, run_series
from causalvae._lab.system import KIND_OF, Layout, draw_changes, empty_cells, pick_share, read_values, run_system

DOMAIN_COLUMN = "domain"
FILES = DATA, TRUTH, SHIFTS, HIDDEN, OPTIONS = "data.csv", "truth.csv", "shifts.csv", "hidden.csv", "options.json"


@dataclass(frozen=True, eq=False)
class Simulation:
    """A simulated table and the truth behind it.

    Attributes:
        data: The table.
        truth: One row per edge between columns: `source`, `target`, and the `slope` in the table's units where the
            edge is linear. A series has each edge's `lag`, and each column's own past.
        shifts: One row per change against the first domain: `domain`, `node`, `kind` (reading, noise or slope),
            `how` (an entry of the `shifts` option) and `size`.
        complete: The table before any cell was emptied.
        options: The keywords that tell `learn` about the table's domains, modalities, time and subjects.
        hidden: One row for each `column` that a `hidden` cause acts on.
        hidden_edges: The edges into traits, from columns or from each other: `source` and `target`.
        hidden_scores: Each row's value of each hidden cause.
        reading_noise: For each column that is read with noise, the share of its variance that the noise is.
        codes: Each row's value of each node that is seen as a block.
    """

    data: pd.DataFrame
    truth: pd.DataFrame
    shifts: pd.DataFrame
    complete: pd.DataFrame
    options: dict[str, Any]
    hidden: pd.DataFrame
    hidden_edges: pd.DataFrame
    hidden_scores: pd.DataFrame
    reading_noise: dict[str, float]
    codes: pd.DataFrame


def simulate(
    *,
    nodes: int = 20,
    rows: int = 1000,
    edges_per_node: float = 2.0,
    graph: str = "erdos-renyi",
    mechanism: str = "linear",
    noise: str = "gauss",
    units: str = "arbitrary",
    effect_size: float = 1.0,
    heteroscedastic: float = 0.0,
    skewed: float = 0.0,
    outliers: float = 0.0,
    categorical: float = 0.0,
    missing: float = 0.0,
    domains: int = 1,
    shifts: Sequence[str] = ("mean", "scale", "reading"),
    shifted: float = 0.1,
    modalities: int = 1,
    absent: float = 0.4,
    blocks: int = 0,
    width: int = 18,
    hidden: int = 0,
    wide: int = 0,
    traits: int = 0,
    ratings: int = 5,
    reading_noise: float = 0.0,
    lags: int = 0,
    subjects: int = 1,
    seasonal: float = 0.0,
    walks: float = 0.0,
    seed: int = 0,
) -> Simulation:
    """Draw a table from a random causal graph. The graph and its mechanisms do not depend on `rows`.

    Weights are ±0.5 to 2, and every noise has variance 1. At most 5000 nodes and 200 million cells.

    Args:
        nodes: Columns of the table.
        rows: Rows of the table, over all domains.
        edges_per_node: The graph has this many edges times `nodes`, or every pair linked if that is fewer.
        graph: `erdos-renyi` or `scale-free`.
        mechanism: A node is its noise plus `Aᵀx` (`linear`), the DAG-GNN paper's `Aᵀ cos(x + 1)` (`paper-cos`) or
            `2 sin(Aᵀ(x + ½)) + Aᵀ(x + ½)` (`paper-sin`), a weighted sum of one Gaussian-process curve a parent (`gp`),
            or a network of 100 sigmoids in which the parents interact (`mlp`).
        noise: `gauss`, `uniform`, `laplace`, `exponential`, `gumbel`, `student` (3 degrees of freedom) or `mixed`
            (one of `uniform`, `laplace`, `exponential` and `gumbel` for each node).
        units: `standard` scales each column to variance 1 as it is generated; `arbitrary` then gives it a random
            unit, over three orders of magnitude, and origin; `raw` does neither, as in the papers, so variances give
            the causal order away.
        effect_size: Multiplies what its causes give each node. At 0.2, effects are as weak as a survey's.
        heteroscedastic: The noise's spread varies along a cause, from `exp(-heteroscedastic)` to its inverse.
        skewed: The share of columns read through a monotone map.
        outliers: The share of readings replaced by a value 5 to 15 standard deviations out.
        categorical: The share of nodes that are categories with two to four levels. Their effects depend on the level
            alone.
        missing: The share of cells emptied at random.
        domains: With more than one, the rows are split evenly and a `domain` column is added.
        shifts: What differs from the first domain: the noise's `mean`, `scale` or `skew`, a `slope`, or a reading
            that is miscalibrated (`reading`) or `bent`.
        shifted: The share of nodes that each of the `shifts` hits in each later domain.
        modalities: With more than one, the columns form blocks `m0_*`, `m1_*`, … that are absent together.
        absent: The share of its modalities that a row lacks. Every row keeps one.
        blocks: The first nodes are each seen only as `width` columns, `x0_0`, `x0_1`, …: a random network of the node
            and of four stronger styles. If `shifts` has `reading`, each later domain has a network of its own.
        width: The columns of each of the `blocks`.
        hidden: Hidden causes of two to five columns each. They act through the `mechanism`.
        wide: Hidden causes of 50% to 80% of the columns each, like batch effects.
        traits: Hidden nodes of the graph, which may have causes and act on each other and on columns.
        ratings: The columns, of the `nodes`, that rate each trait from 1 to 5.
        reading_noise: Each number is read with noise that makes up between half of this share of its variance and
            all of it. Its effects do not feel that noise.
        lags: With one or more, the rows are a time series. Each column follows its own last step, and two thirds of
            the edges take up to this many steps. Curves are then of one cause each, and categories have two levels.
        subjects: The rows are split evenly among subjects, each with levels of its own.
        seasonal: The share of columns with a trend, a yearly and a weekly cycle. Steps are then days.
        walks: The share of columns that are read as their running sum, and so wander.
        seed: The same seed gives the same table.
    """
    shifts = (shifts,) if isinstance(shifts, str) else tuple(shifts)
    return draw(Recipe(**locals()))


def draw(recipe: Recipe) -> Simulation:
    rng, seen = np.random.default_rng(recipe.seed), slice(recipe.nodes)
    graph_rng, kind_rng, shift_rng, system_rng, reading_rng, gap_rng = rng.spawn(6)
    hidden_rng, rating_rng, error_rng, block_rng = rng.spawn(4)
    whole, is_rating = draw_graph(recipe, graph_rng, hidden_rng)
    dag, is_number, is_plain = whole[seen, seen], np.ones(len(whole), bool), ~is_rating[seen]
    is_number[seen][is_plain] = ~pick_share(int(is_plain.sum()), recipe.categorical, kind_rng)
    changes = draw_changes(dag, is_number[seen], recipe.domains, recipe.shifts, recipe.shifted, shift_rng)
    layout = Layout(whole, is_number, is_rating, np.arange(recipe.rows) * recipe.domains // recipe.rows, changes)
    reference, is_noisy = layout.domain_of_row == 0, is_number[seen] & is_plain
    with np.errstate(over="ignore", invalid="ignore"):
        if recipe.in_steps:
            state, edges = run_series(recipe, layout, system_rng)
        else:
            state = run_system(recipe, layout, system_rng)
            edges = _edges(recipe, dag, state.slopes)
        values, noise = with_reading_noise(state.values[seen], is_noisy, recipe.reading_noise, reference, error_rng)
        readings, units = read_values(values, recipe, layout, reading_rng)
    if not np.isfinite(readings).all():
        raise InputError("The simulated values overflowed. Use --units standard or fewer --edges-per-node.")

    modality_of_node = np.arange(recipe.nodes) * recipe.modalities // recipe.nodes
    prefixes = [f"m{modality}_" if recipe.modalities > 1 else "" for modality in modality_of_node]
    names = np.array([f"{prefix}x{node}" for node, prefix in enumerate(prefixes)])
    complete = pd.DataFrame(readings.T, columns=names)
    for node, levels in state.codes.items():
        complete[names[node]] = np.array(list("abcd"))[levels]
    for node in np.flatnonzero(is_rating).tolist():
        complete[names[node]] = as_rating(readings[node], reference, rating_rng)
    codes = pd.DataFrame(values[: recipe.blocks].T, columns=names[: recipe.blocks])
    blocks = [
        pd.DataFrame(as_block(values[node], recipe.width, layout.domain_of_row, _rewired(recipe), own)).add_prefix(
            f"{name}_"
        )
        for node, (name, own) in enumerate(zip(codes, block_rng.spawn(recipe.blocks), strict=True))
    ]
    complete = pd.concat([*blocks, complete.drop(columns=codes.columns)], axis=1)
    widths = np.where(np.arange(recipe.nodes) < recipe.blocks, recipe.width, 1)
    data = complete.mask(empty_cells(recipe, modality_of_node.repeat(widths), gap_rng))

    labels, options = _labels(recipe, layout, list(codes.columns))
    if not labels.empty:
        data, complete = pd.concat([data, labels], axis=1), pd.concat([complete, labels], axis=1)

    sources, targets = edges["source"].to_numpy(), edges["target"].to_numpy()
    truth = edges.assign(
        source=names[sources], target=names[targets], slope=edges["slope"] * units[targets] / units[sources]
    )
    truth = truth if recipe.lags else truth.drop(columns="lag", errors="ignore")
    shifts = _shifts(recipe, layout, names.tolist())
    noisy = dict(zip(names[noise > 0].tolist(), noise[noise > 0].tolist(), strict=True))
    return Simulation(data, truth, shifts, complete, options, *_hidden_truth(whole, names, state.values), noisy, codes)


def _rewired(recipe: Recipe) -> bool:
    """Whether each domain reads the blocks through a network of its own."""
    return recipe.domains > 1 and "reading" in recipe.shifts


def _edges(recipe: Recipe, dag: np.ndarray, slopes: np.ndarray) -> pd.DataFrame:
    """By position, with the slope of each that is a line between two single columns."""
    sources, targets = np.nonzero(dag)
    is_line = (recipe.mechanism == "linear") & (np.minimum(sources, targets) >= recipe.blocks)
    return pd.DataFrame(
        {"source": sources, "target": targets, "slope": np.where(is_line, slopes[sources, targets], np.nan)}
    )


def _labels(recipe: Recipe, layout: Layout, blocks: list[str]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The columns that place each row, and the options that tell `learn` of them and of the groups of columns."""
    labels, placing = labels_of(recipe)
    options: dict[str, Any] = {"node": {name: f"{name}_*" for name in blocks}} if blocks else {}
    if recipe.domains > 1:
        labels[DOMAIN_COLUMN] = np.char.add("d", layout.domain_of_row.astype(str))
        options |= {"domain": DOMAIN_COLUMN, "reference": "d0"}
    if recipe.modalities > 1:
        options["modality"] = {f"m{modality}": f"m{modality}_*" for modality in range(recipe.modalities)}
    return labels, options | placing


def _shifts(recipe: Recipe, layout: Layout, names: list[str]) -> pd.DataFrame:
    """A block has no reading to shift but its whole network."""
    changes = (one for one in layout.changes if one.node >= recipe.blocks or KIND_OF[one.how] != "reading")
    moved = [(f"d{one.domain}", names[one.node], KIND_OF[one.how], one.how, one.size) for one in changes]
    for domain in range(1, recipe.domains) if _rewired(recipe) else ():
        moved += [(f"d{domain}", name, "reading", "reading", np.nan) for name in names[: recipe.blocks]]
    return pd.DataFrame(moved, columns=["domain", "node", "kind", "how", "size"])


def _hidden_truth(
    dag: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    count = len(columns)
    names = np.array([*columns, *(f"h{cause}" for cause in range(len(dag) - count))])
    (causes, children), (sources, traits) = np.nonzero(dag[count:, :count]), np.nonzero(dag[:, count:])
    return (
        pd.DataFrame({"hidden": names[count + causes], "column": names[children]}),
        pd.DataFrame({"source": names[sources], "target": names[count + traits]}),
        pd.DataFrame(values[count:].T, columns=names[count:]),
    )


def check_folder(folder: Path, overwrite: bool) -> None:
    """The names are fixed and common, so a file that is there may well be the user's own data."""
    for name in FILES:
        if (folder / name).exists() and not overwrite:
            raise InputError(f"{folder / name} exists. Choose another folder with -o, or add --overwrite.")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another with -o.") from None


def write_case(simulation: Simulation, folder: Path) -> list[Path]:
    texts = {DATA: simulation.data.to_csv(index=False), TRUTH: simulation.truth.to_csv(index=False)}
    if "domain" in simulation.options:
        texts[SHIFTS] = simulation.shifts.to_csv(index=False)
    if len(simulation.hidden):
        texts[HIDDEN] = simulation.hidden.to_csv(index=False)
    if simulation.options:
        texts[OPTIONS] = json.dumps(simulation.options, indent=2) + "\n"
    make_folder(folder)
    for name in FILES:
        if name in texts:
            write_atomically(folder / name, texts[name])
        else:
            (folder / name).unlink(missing_ok=True)  # it would describe the case that this one replaces
    return [folder / name for name in texts]
