"""The table as the published methods take it."""

import numpy as np

from causalvae._errors import InputError
from causalvae._table.table import Column, Table

# Past this ratio of the largest standard deviation to the smallest, a threshold on raw slopes mostly measures units.
WIDELY_DIFFERENT = 10.0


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
