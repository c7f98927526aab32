"""The A-distance between each two domains, and the columns behind it."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from causalvae._learners.monitor import Progress
from causalvae._shift.domains import as_numbers
from causalvae._table.table import Table
from causalvae._waves import rank_waves
from causalvae.dann._theory import proxy_a_distance

MOST_ROWS = 1000  # of each domain
MOST_COLUMNS = 10
FALSE_ALARMS = 0.01  # the chance that any column is named for two domains that are alike


@dataclass(frozen=True)
class ColumnDistance:
    column: str
    a_distance: float


@dataclass(frozen=True)
class Pair:
    a: str
    b: str
    a_distance: float | None  # None if they have no column in common
    chance: float  # two standard errors: what alike domains of this size can score
    columns: list[ColumnDistance]  # those that differ most on their own
    not_compared: list[str]  # columns that one of the two lacks


def pair_distances(table: Table, label: str | None, seed: int, report: Progress) -> list[Pair]:
    x, origin = as_numbers(table, leaving_out=label)
    rng = np.random.default_rng(seed)
    samples = [
        x[rng.permutation(np.flatnonzero(table.domain_of_row == domain))[:MOST_ROWS]]
        for domain in range(len(table.domains))
    ]
    pairs: list[Pair] = []
    todo = list(combinations(zip(table.domains, samples, strict=True), 2))
    for (name_a, a), (name_b, b) in todo:
        report("Comparing domains", len(pairs) / len(todo))
        shared = ~np.isnan(a).all(axis=0) & ~np.isnan(b).all(axis=0)
        a, b, kept = a[:, shared], b[:, shared], origin[shared]
        columns = [
            ColumnDistance(table.columns[at].name, proxy_a_distance(a[:, kept == at], b[:, kept == at], seed=seed))
            for at in _differing(a, b, kept)
        ]
        pairs.append(
            Pair(
                name_a,
                name_b,
                proxy_a_distance(a, b, seed=seed) if shared.any() else None,
                chance=4 / (2 * min(len(a), len(b))) ** 0.5,
                columns=sorted(columns, key=lambda column: -column.a_distance),
                not_compared=[table.columns[at].name for at in np.unique(origin[~shared])],
            )
        )
    return pairs


def _differing(a: np.ndarray, b: np.ndarray, origin: np.ndarray) -> list[int]:
    """The columns whose level, spread or shape differs by more than chance, clearest first."""
    if not len(origin):
        return []
    x, in_b = np.vstack([a, b]), np.arange(len(a) + len(b)) >= len(a)
    waves, seen = rank_waves(x, 4), ~np.isnan(x)[..., None]
    waves = (waves - waves.sum(axis=0) / seen.sum(axis=0)) * seen
    share = seen[in_b].sum(axis=0) / seen.sum(axis=0)
    z = np.abs(waves[in_b].sum(axis=0)) / np.sqrt(share * (1 - share) * (waves**2).sum(axis=0) + 1e-12)
    clearest, bar = z.max(axis=1), -ndtri(FALSE_ALARMS / 2 / z.size)
    order = np.argsort(-clearest, kind="stable")
    return list(dict.fromkeys(origin[order[clearest[order] > bar]].tolist()))[:MOST_COLUMNS]
