"""The levels of a category, with rare ones pooled. Only counts decide, so names and row order change nothing."""

import numpy as np

from causalvae._table.cells import Cells, as_number
from causalvae._table.table import Column

MOST_LEVELS = 50
RARE_BELOW = 5  # rows; less in a table of under 100 rows, where five is a fair share


def rare_levels(counts: np.ndarray) -> np.ndarray:
    """Which levels to pool. A single rare level has nothing to be pooled with."""
    enough = np.clip(counts.sum() // 20, 2, RARE_BELOW)
    if len(counts) > MOST_LEVELS:
        enough = max(enough, np.sort(counts)[-MOST_LEVELS] + 1)
    rare = counts < enough
    return rare if rare.sum() > 1 else np.zeros_like(rare)


def category(name: str, cells: Cells, ordered: bool = False) -> tuple[Column, np.ndarray]:
    """The column and its codes. Ordered levels keep their order, and are pooled only if they are too many."""
    ordered = ordered and len(cells.texts) <= MOST_LEVELS
    rare = np.zeros(len(cells.texts), dtype=bool) if ordered else rare_levels(cells.counts())
    pooled = sorted((text for text, is_rare in zip(cells.texts, rare, strict=True) if is_rare), key=_natural)
    levels = [text for text, is_rare in zip(cells.texts, rare, strict=True) if not is_rare]
    if not ordered:
        levels.sort(key=_natural)
    code_of = {level: code for code, level in enumerate(levels)}
    codes = cells.per_row([code_of.get(text, len(levels)) for text in cells.texts])
    if pooled:
        label = "(rare)"
        while label in code_of:
            label = f"({label})"
        levels.append(label)
    return Column(name, "category", tuple(levels), ordered, tuple(pooled)), codes


def _natural(text: str) -> tuple[bool, float, str]:
    number = as_number(text)
    return number is None, number or 0, text
