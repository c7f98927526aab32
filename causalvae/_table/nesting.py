"""Categories that determine one another, as a city does its country."""

import numpy as np

from causalvae._table.names import joined
from causalvae._table.table import Table

_SCREENED_ROWS = 200  # nearly every pair is ruled out on these alone
_FEWEST_REPEATS = 10  # rows beyond one a level; with fewer, a pair may be nested by chance


def nesting_notes(table: Table) -> list[str]:
    positions = [position for position, column in enumerate(table.columns) if column.kind == "category"]
    codes = table.values[:, positions]
    for own, position in zip(codes.T, positions, strict=True):
        if table.columns[position].pooled:  # pooled cities lie in several countries
            own[own == len(table.columns[position].levels) - 1] = np.nan
    head = codes[:_SCREENED_ROWS]
    nested = {
        (fine, int(coarse))
        for fine in range(len(positions))
        for coarse in np.flatnonzero(_determined(head[:, fine], head))
        if coarse != fine and _is_nested(codes[:, fine], codes[:, coarse])
    }
    names = [repr(table.columns[position].name) for position in positions]
    found = [
        f"{names[fine]} {'is a relabelling of' if (coarse, fine) in nested else 'determines'} {names[coarse]}"
        for fine, coarse in sorted(nested)
        if fine < coarse or (coarse, fine) not in nested
    ]
    advice = (
        "An edge between them is a definition, not a cause, and either may take the other's edges. Consider --ignore."
    )
    return [f"Nested categories: {joined(found)}. {advice}"] if found else []


def _determined(fine: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which of `others` have one value within each level of `fine`."""
    determined = np.ones(others.shape[1], dtype=bool)
    for level in np.unique(fine[~np.isnan(fine)]):
        within = others[fine == level]
        determined &= ~(np.fmax.reduce(within) > np.fmin.reduce(within))
    return determined


def _is_nested(fine: np.ndarray, coarse: np.ndarray) -> bool:
    both = ~np.isnan(fine + coarse)
    pairs, counts = np.unique(fine[both] + 1j * coarse[both], return_counts=True)
    levels = len(np.unique(pairs.real))
    return len(pairs) == levels and len(np.unique(pairs.imag)) > 1 and counts.sum() - levels >= _FEWEST_REPEATS
