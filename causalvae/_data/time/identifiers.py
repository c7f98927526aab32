"""The column that says whose each row is, where no option names it, and the sites at which its IDs start again."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from causalvae._data.columns.cells import has_fractions, plain_numbers
from causalvae._data.columns.groups import SURE, Ranks, are_like_labels, follows_order, is_clustered
from causalvae._data.columns.kinds import MOST_LEVELS
from causalvae._data.columns.words import is_named_as_amount, is_named_as_id, is_named_as_time, words_in
from causalvae._data.rows import evenly_spaced, sampled_rows
from causalvae._data.table import Table
from causalvae._data.time.dependence import ordered_codes
from causalvae._data.time.timeline import Timeline
from causalvae._stats.groups import centred, group_sizes, means_by

_MOST_ROWS, _MOST_IDS, _MOST_SITES = 20_000, 5, 20  # limits on the work
_FEWEST_SUBJECTS = 5
_FEWEST_UNNAMED = 15  # with fewer, one cannot see whether neighbouring numbers are alike
_FEWEST_OCCASIONS = 3
_FULL = 0.7  # the share of all pairs of a subject and an occasion that a panel has, after its dropouts
_MANY_REPEATS = 20  # where subjects come and go; if chance would give so many, a lack of any shows a panel too


class _Suspect(NamedTuple):
    """Those with an ID's name sort first, the finest of them first; then those whose groups are most even."""

    is_unnamed: bool
    rank: float
    name: str
    occasions: np.ndarray | None = None  # in a panel, each row's occasion


def repeating_id(table: Table, frame: pd.DataFrame, names: Iterable[str], time: tuple[str, ...] = ()) -> Timeline:
    """Among `names`, a column of repeating values whose rows are alike in a way that their order does not explain."""
    rows = sampled_rows(len(frame), _MOST_ROWS)
    if not (suspects := sorted(_suspects(table, frame, rows, names, time))[:_MOST_IDS]):
        return Timeline()
    ranks = Ranks.of(table, rows)
    for is_unnamed, unevenness, name, occasions in suspects:
        codes = ordered_codes(frame[name])
        codes, counts = codes[rows], group_sizes(codes)
        if counts[counts > 1].sum() <= counts.sum() / 2 or counts.max() >= counts.sum() / 4:
            continue
        if table.domain_of_row is not None and pd.Series(codes).groupby(table.domain_of_row[rows]).nunique().max() < 2:
            continue  # it only names the domains
        others, may_be_amount = ranks.without(name), is_unnamed and name in ranks.names
        if occasions is not None:
            # Growth that all subjects share would hide how alike each one's rows are. So would numbers that follow
            # their size or their arm, since each subject is compared with the next.
            codes = np.random.default_rng(0).permutation(int(codes.max()) + 1)[codes.astype(int)].astype(float)
            others, may_be_amount = centred(others, occasions).round(9), False
        if may_be_amount and (np.isnan(codes).any() or (unevenness > 0.1 and follows_order(codes, others))):
            continue  # such as age
        is_likely = not is_unnamed or occasions is not None
        is_alike = is_clustered(codes, others, may_be_amount, SURE / 2 if is_likely else SURE)
        if is_alike or not is_unnamed:
            found = with_sites(Timeline(subject=name), table, frame)
            if is_alike or found.nested_in or found.nested_in_domain:
                return found
    return Timeline()


def _suspects(
    table: Table, frame: pd.DataFrame, rows: np.ndarray, names: Iterable[str], time: tuple[str, ...]
) -> Iterator[_Suspect]:
    """An ordinary category is a cause like any other, and the graph allows for it.

    So a column of few values needs an ID's name, or to be whole numbers that each have the same number of rows, or
    that form a panel with a column of times.
    """
    timed = [name for name in frame.columns.tolist() if name in time or _may_count_occasions(name)]
    times = [ordered_codes(frame[name].iloc[rows]) for name in timed[:_MOST_IDS]]
    numbers = {column.name: at for at, column in enumerate(table.columns) if not column.levels}
    is_measured = has_fractions(table.values[evenly_spaced(len(table.values), 200)])
    for name in names:
        if name in numbers and (is_measured[numbers[name]] or table.columns[numbers[name]].block):
            continue
        cells = frame[name] if len(rows) == len(frame) else frame[name].iloc[rows]
        if cells.dtype.kind == "f" and has_fractions(plain_numbers(cells)[:200]):
            continue
        codes = ordered_codes(cells)
        counts = group_sizes(codes)
        if (counts > 1).sum() < _FEWEST_SUBJECTS:
            continue
        is_even = len(counts) >= _FEWEST_UNNAMED and np.mean(counts == np.median(counts)) > 0.8
        occasions = _occasions(codes, times)
        if is_named_as_id(name):
            yield _Suspect(False, -len(counts), name, occasions)
        elif occasions is not None and name in numbers and _only_numbers_them(name, table.values[rows, numbers[name]]):
            yield _Suspect(True, 0, name, occasions)
        elif len(counts) > MOST_LEVELS or (is_even and (name in numbers or cells.dtype.kind in "iuf")):
            yield _Suspect(True, counts.std() / counts.mean(), name)


def _may_count_occasions(name: str) -> bool:
    return is_named_as_time(name) or "age" in words_in(name)


def _only_numbers_them(name: str, values: np.ndarray) -> bool:
    return not (is_named_as_time(name) or is_named_as_amount(name)) and are_like_labels(values)


def _occasions(ids: np.ndarray, times: list[np.ndarray]) -> np.ndarray | None:
    """Each row's occasion, by the first of `times` whose values many IDs have, and none has twice."""
    for cells in times:
        if np.isnan(ids + cells).any():
            continue
        distinct, occasions = np.unique(cells, return_inverse=True)
        sizes, is_full = group_sizes(ids), len(ids) >= _FULL * len(distinct) * len(np.unique(ids))
        repeats = (sizes * (sizes - 1) / 2).sum() * ((np.bincount(occasions) / len(ids)) ** 2).sum()  # by chance
        is_panel = len(distinct) >= _FEWEST_OCCASIONS and (is_full or repeats >= _MANY_REPEATS)
        if is_panel and not pd.Series(ids + 1j * occasions).duplicated().any():
            return occasions
    return None


def with_sites(timeline: Timeline, table: Table, frame: pd.DataFrame) -> Timeline:
    """If one ID's rows at two sites have no more in common than strangers' do, the IDs start again at each site."""
    if timeline.subject is None or timeline.nested_in:
        return timeline
    ids = ordered_codes(frame[timeline.subject])
    rows = np.flatnonzero(ids < max(_FEWEST_SUBJECTS, np.nanmax(ids, initial=0) * _MOST_ROWS / len(ids) + 1))
    ranks, domains = Ranks.of(table, rows), table.domain_of_row
    if domains is not None and _restart_evidence(ids[rows], domains[rows], ranks.without(timeline.subject)) > SURE:
        return replace(timeline, nested_in_domain=True)
    sites = {
        column.name: cells
        for column, cells in zip(table.columns, table.values[rows].T, strict=True)
        if column.name != timeline.subject and not (cells % 1).any() and len(pd.unique(cells)) <= MOST_LEVELS
    }
    evidence = {
        name: _restart_evidence(ids[rows], cells, ranks.without(timeline.subject, name))
        for name, cells in list(sites.items())[:_MOST_SITES]
    }
    best = max(evidence, key=evidence.__getitem__, default=None)
    return replace(timeline, nested_in=(best,)) if best and evidence[best] > SURE else timeline


def _restart_evidence(ids: np.ndarray, sites: np.ndarray, ranks: np.ndarray) -> float:
    """By a two-way analysis of variance: the z of the interaction, or 0 if the ID has an effect of its own."""
    site, subject = (np.unique(codes, return_inverse=True)[1] for codes in (sites, ids))
    cell = np.unique(subject * len(site) + site, return_inverse=True)[1]
    subjects, cells = subject.max(initial=0) + 1, cell.max(initial=0) + 1
    if not (subjects > 1 and 1.5 * subjects <= cells <= len(ranks) / 1.5):
        return 0.0
    ranks = centred(ranks, site)
    of_cell, of_id = means_by(cell, ranks)[cell], means_by(subject, ranks)[subject]
    freedom = np.array([len(ranks) - cells, cells - subjects, subjects - 1])
    parts = np.array([ranks - of_cell, of_cell - of_id, of_id + 0 * ranks])
    squares = np.log(np.nansum(parts**2, axis=1) / freedom[:, None] + 1e-9)
    interaction, own_effect = np.diff(squares, axis=0) / np.sqrt(2 / freedom[:-1] + 2 / freedom[1:])[:, None]
    return float(interaction.max(initial=0)) if own_effect.max(initial=0) < SURE - 1 else 0.0
