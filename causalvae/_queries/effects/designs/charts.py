"""What a design's plot shows, in the plain form that is saved with an effect."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Chart = dict[str, Any]


def line(
    role: str,
    x: Sequence[Any] | np.ndarray,
    y: Sequence[float] | np.ndarray,
    label: str = "",
    *,
    points: bool = False,
    interval: np.ndarray | None = None,
) -> dict[str, Any]:
    """`role` is "treated", "comparison" or "placebo". `x` holds numbers, or dates as ISO text."""
    x, ends = np.asarray(x).tolist(), None if interval is None else [_short(own) for own in interval]
    return {"role": role, "label": label, "points": points, "x": x, "y": _short(y), "interval": ends}


def chart(
    caption: str, x_label: str, y_label: str, lines: list[dict[str, Any]], mark: Any, gaps: bool = False
) -> Chart:
    """`mark` is the start or the cutoff. With `gaps`, the values are differences, and are read against zero."""
    return {"caption": caption, "x_label": x_label, "y_label": y_label, "lines": lines, "mark": mark, "gaps": gaps}


def _short(values: Sequence[float] | np.ndarray) -> list[float]:
    return [float(f"{value:.6g}") for value in values]
