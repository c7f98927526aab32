"""Which nodes move in which domain, and how."""

from dataclasses import dataclass

import numpy as np

# Each way to shift, and the kind that a learner should report for it.
KIND_OF = {
    "mean": "noise",
    "scale": "noise",
    "skew": "noise",
    "slope": "slope",
    "reading": "reading",
    "bent": "reading",
}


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
