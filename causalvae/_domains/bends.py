"""Find the readings that a domain's instrument bent, without knowing the graph."""

import numpy as np

from causalvae._mechanisms.readings import Reading
from causalvae._mechanisms.warp import Warp

_FEWEST_ROWS = 40
_NEIGHBOURS = 8
_BEND_COST = 10.0


def straighten(values: np.ndarray, numbers: list[int], domain: int) -> list[Reading]:
    """Map a number to a normal shape where that makes it a more linear function of the others.

    `values` is variables × one domain's rows. Skewed noise is left alone, since straightening it would bend its edges.
    """
    readings = {v: reading for v in numbers if (reading := _to_normal(values[v], domain, v)) is not None}
    if len(readings) < 2:
        return []
    count = len(readings)
    versions = np.array([*(values[v] for v in readings), *(r.correct(values[v]) for v, r in readings.items())])
    standard = np.nan_to_num(
        (versions - np.nanmean(versions, 1, keepdims=True)) / np.nanstd(versions, 1, keepdims=True)
    )
    products, rows = standard @ standard.T, values.shape[1]
    chosen = np.arange(count) + count
    closeness = np.abs(products[count:, count:]) - np.diag(np.full(count, np.inf))
    neighbours = np.argsort(-closeness, kind="stable")[:, : min(_NEIGHBOURS, count - 1)]
    ridge = 1e-6 * rows * np.eye(neighbours.shape[1])
    for _ in range(3):
        for own in range(count):
            others, both = chosen[neighbours[own]][:, None], [own, own + count]
            across = products[others, both]
            explained = (across * np.linalg.solve(products[others, others.T] + ridge, across)).sum(axis=0)
            raw, straight = products[both, both] - explained
            chosen[own] = own + count * (rows * np.log(max(raw, 1e-9) / max(straight, 1e-9)) > _BEND_COST)
    return [reading for reading, version in zip(readings.values(), chosen, strict=True) if version >= count]


def _to_normal(row: np.ndarray, domain: int, variable: int) -> Reading | None:
    seen = row[~np.isnan(row)]
    if len(seen) < _FEWEST_ROWS or len(np.unique(seen)) < 10:
        return None
    warp = Warp.to_normal(seen, knots=17)
    read = np.unique(warp.values)
    return Reading(domain, variable, read, seen.mean() + seen.std() * warp.forward(read)) if len(read) > 2 else None
