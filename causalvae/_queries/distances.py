"""How far apart domains are, by the A-distance, and the columns behind it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from causalvae._data.columns.choose import ColumnOptions
from causalvae._data.columns.hints import typing_notes
from causalvae._data.columns.kinds import MOST_LEVELS
from causalvae._data.domains import find_domains
from causalvae._data.read.combine import combine
from causalvae._data.rows import Rows
from causalvae._data.table import Table
from causalvae._errors import InputError, unknown_name
from causalvae._monitor import Monitor, Progress
from causalvae._scm.model import SCM
from causalvae._settings import Settings
from causalvae._stats.bases import indicators, rank_basis
from causalvae._stats.multiple import critical_z
from causalvae.dann._theory import FEWEST_ROWS, proxy_a_distance

MOST_ROWS = 1000  # of each domain
MOST_COLUMNS = 10
FALSE_ALARMS = 0.01  # the chance that any column is named for two domains that are alike
_SUMMARY_ROWS = 400  # of each domain, for the two figures in the summary of a run
_SAMPLED_ROWS = 20_000  # in all, from which those are taken


def load_domains(data: Any, settings: Settings, label: str | None) -> tuple[Table, pd.DataFrame]:
    """The typed table and the same rows as the user gave them, without the checks that only a graph needs."""
    combined = combine(data, settings)
    domains, domain_of_row, notes = find_domains(combined, settings)
    if not domains:
        raise InputError(
            f"Column {settings.domain!r} holds a single domain, so there is nothing to compare. Name another column."
            if settings.domain
            else "There is only one domain. Pass --domain COL, or one file for each domain, with the same columns."
        )
    if label is not None:
        if label not in combined.frame:
            raise InputError(f"--label: {unknown_name('column', label, combined.frame.columns)}")
        if label in settings.continuous or combined.frame[label].nunique() > max(MOST_LEVELS, len(combined.frame) / 10):
            raise InputError(f"--label predicts a category, and {label!r} is not one. Group its values into classes.")
        settings = replace(settings, categorical=(*settings.categorical, label))
    options = ColumnOptions(combined, settings)
    table = options.typed()
    all_notes = (*combined.notes, *table.notes, *typing_notes(table, set(options.kinds), []), *notes)
    return replace(table, domains=domains, domain_of_row=domain_of_row, notes=all_notes), combined.frame


def as_numbers(table: Table, leaving_out: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Numbers as they are and an indicator for each level, with NaN in gaps; and the column that each came from."""
    parts, origins = [], []
    for position, (column, values) in enumerate(zip(table.columns, table.values.T, strict=True)):
        if column.name != leaving_out:
            count = len(column.levels)
            parts.append(indicators(values, count)[:, int(count == 2) :] if count else values[:, None])
            origins += [position] * parts[-1].shape[1]
    return np.hstack(parts), np.array(origins)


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
    cosines, seen = rank_basis(x, 4), ~np.isnan(x)[..., None]
    cosines = (cosines - cosines.sum(axis=0) / seen.sum(axis=0)) * seen
    share = seen[in_b].sum(axis=0) / seen.sum(axis=0)
    z = np.abs(cosines[in_b].sum(axis=0)) / np.sqrt(share * (1 - share) * (cosines**2).sum(axis=0) + 1e-12)
    clearest, bar = z.max(axis=1), critical_z(FALSE_ALARMS, z.size)
    order = np.argsort(-clearest, kind="stable")
    return list(dict.fromkeys(origin[order[clearest[order] > bar]].tolist()))[:MOST_COLUMNS]


def a_distances(table: Table, model: SCM, monitor: Monitor) -> dict[str, float]:
    """Means over the other domains of the proxy A-distance to the reference. A run that is stopped has none."""
    if monitor.should_stop():
        return {}
    monitor.report("Comparing the domains")
    table = Rows(table).sample(_SAMPLED_ROWS)
    values = model.completed(table.values, table.domain_of_row)
    as_read = model.coding.encode(np.pad(table.values, ((0, 0), (0, model.width - len(table.columns)))))[:-1]
    latent = model.residuals(values, table.domain_of_row).T[[node.columns[0] for node in model.coding.nodes]]
    place = np.argsort(model.coding.positions)
    for domain, node in table.intervened:
        latent[place[table.nodes.index(node)], table.domain_of_row == table.domains.index(domain)] = np.nan
    reference, *others = (np.flatnonzero(table.domain_of_row == domain) for domain in range(len(table.domains)))
    others = [rows for rows in others if min(len(rows), len(reference)) >= FEWEST_ROWS]

    def distances_of(view: np.ndarray) -> list[float]:
        reached = (rows for rows in others if not monitor.should_stop())
        return [proxy_a_distance(view[:, reference].T, view[:, rows].T, max_rows=_SUMMARY_ROWS) for rows in reached]

    with ThreadPoolExecutor(2) as pool:
        distances = list(pool.map(distances_of, (as_read, latent)))
    if not others or monitor.should_stop():
        return {}
    before, after = np.mean(distances, axis=1).tolist()
    return {"a_distance_before": before, "a_distance_after": after}
