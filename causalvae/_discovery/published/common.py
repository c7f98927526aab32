"""The table and the knowledge on the way into a published method, and its weights on the way out."""

import numpy as np

from causalvae._data.table import Column, Table, graph_nodes
from causalvae._errors import InputError
from causalvae._graph.dags import heaviest_dag, reachable
from causalvae._graph.graph import CausalGraph
from causalvae._graph.knowledge import Constraints
from causalvae._scm.record import Fit, Training

# Past this ratio of the largest standard deviation to the smallest, a threshold on raw slopes mostly measures units.
WIDELY_DIFFERENT = 10.0
# What `h` sees in place of a required edge's squared weight. The edge is in the graph however small its weight is,
# so a cycle through it must always cost.
REQUIRED_IN_H = 1.0


def require_one_complete_table(table: Table, method: str) -> None:
    if table.domains:
        raise InputError(f"{method} has no model of domains. Give it one domain, or use --method dag-gnn.")
    gappy = [column.name for column, gaps in zip(table.columns, np.isnan(table.values).T, strict=True) if gaps.any()]
    if gappy:
        others = f" (as have {len(gappy) - 1} more)" if len(gappy) > 1 else ""
        raise InputError(
            f"{method} needs complete rows, and column {gappy[0]!r} has empty cells{others}. "
            "Use --method dag-gnn, which keeps such rows, or --ignore the column."
        )


def as_numbers(table: Table, method: str) -> np.ndarray:
    """Rows × nodes, for the methods that know one number a node. Two words count as 0 and 1."""
    require_one_complete_table(table, method)
    values = table.values.copy()
    for position, column in enumerate(table.columns):
        if column.block:
            raise InputError(f"{method} cannot take the vector-valued node {column.block!r}. Use --method dag-gnn.")
        if len(column.levels) > 2:
            raise InputError(
                f"{method} takes numbers and two-level categories, and {column.name!r} has {len(column.levels)} "
                "levels. Use --method dag-gnn or dag-gnn-2019, or --ignore the column."
            )
        if column.levels:
            values[:, position] = _level_values(column)[values[:, position].astype(int)]
    return values


def _level_values(column: Column) -> np.ndarray:
    """A column of numbers with two values is typed as a category; this gives its numbers back."""
    try:
        numbers = np.array(column.levels, dtype=float)
    except ValueError:
        return np.arange(2.0)
    return numbers if np.isfinite(numbers).all() else np.arange(2.0)


def scale_notes(values: np.ndarray, names: list[str], method: str) -> tuple[str, ...]:
    spread = values.std(axis=0)
    if not (spread > 0).any():
        return ()
    widest, narrowest = spread.argmax(), np.where(spread > 0, spread, np.inf).argmin()
    ratio = spread[widest] / spread[narrowest]
    if ratio <= WIDELY_DIFFERENT:
        return ()
    return (
        f"Column scales differ widely: {names[widest]!r} spreads {ratio:,.0f} times as far as {names[narrowest]!r}. "
        f"The answer of {method} depends on units, and tends to point from narrow columns to wide ones. "
        "--standardize removes the units; the default method does not depend on them.",
    )


def diverged(method: str, values: np.ndarray, remedy: str = "Add --standardize.") -> InputError:
    return InputError(
        f"{method} stopped: its loss is no longer a number (NaN), because the arithmetic overflowed on values as "
        f"large as {np.abs(values).max():.3g}. {remedy}"
    )


def open_edges(constraints: Constraints) -> np.ndarray:
    """The edges that may get a weight: allowed, and not against a path of required edges."""
    return constraints.allowed & ~reachable(constraints.required).T


def fit_from_weights(
    table: Table,
    constraints: Constraints,
    weights: np.ndarray,
    threshold: float,
    training: Training,
    notes: tuple[str, ...],
) -> Fit:
    """Keep the weights above the threshold, less the weakest edge of any cycle that is left."""
    heavy = np.abs(weights) > threshold
    dag = heaviest_dag(np.abs(weights) * heavy, constraints.required)
    if cut := int((heavy & ~dag).sum()):
        notes += (f"Edges above the threshold formed cycles, so the weakest were left out: {cut} in all.",)
    if training.ending == "not converged":
        notes += (
            "Training ended before the graph was free of cycles. Large values can cause this; try --standardize.",
        )
    oriented_by = np.where(constraints.required | ~open_edges(constraints).T, "knowledge", "method")
    return Fit(CausalGraph.of(graph_nodes(table.columns), dag, oriented_by=oriented_by), training, notes=notes)


def share_done(h: float, tolerance: float) -> float:
    """Progress, as the share of the way from h = 1 to the tolerance on a log scale."""
    return float(np.clip(np.log(max(h, tolerance)) / np.log(tolerance), 0, 1))
