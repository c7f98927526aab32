"""Filling a column in a domain that never showed it.

No row says how high the column lies there, so the model's own level for that domain is arbitrary. The rows are filled
as if they came from each domain that has the column, and the disagreement counts as uncertainty.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from causalvae._data.columns.codes import Codes
from causalvae._errors import joined, listed
from causalvae._scm.model import SCM
from causalvae._scm.record import Record

_MOST_LENDERS = 12


def with_borrowed(
    record: Record, model: SCM, values: np.ndarray, domain_of_row: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """As `SCM.impute`."""
    filled, doubt = model.impute(values, domain_of_row)
    lacks, experiments = _lacks(record), {domain for domain, _ in record.intervened}
    coded = [at for codec in model.coding.nodes if isinstance(codec, Codes) for at in codec.columns]
    for domain, rows in _rows_to_fill(lacks, values, domain_of_row):
        if not np.isnan(values[rows][:, coded]).all():  # a block is encoded only by its own domain's adaptor
            continue
        # The rows keep their own instruments. A trained encoder cannot follow that.
        readings = [own for own in model.readings if own.domain == domain]
        natural = [at for at, name in enumerate(record.domains) if name not in experiments]
        by_lender = {}
        for at in np.flatnonzero(lacks[domain]):
            lenders = [own for own in natural if not lacks[own, at]][:_MOST_LENDERS]
            for lender in (own for own in lenders if own not in by_lender):
                lent = replace(model, readings=tuple(replace(own, domain=lender) for own in readings), gap_encoders=())
                by_lender[lender] = np.array(lent.impute(values[rows], np.full(len(rows), lender)))
            if lenders:
                estimates = np.array([by_lender[lender][..., at] for lender in lenders])
                filled[rows, at], doubt[rows, at] = _pooled(estimates[:, 0], estimates[:, 1], record.columns[at].levels)
    return filled, doubt


def borrowing_notes(record: Record, values: np.ndarray, domain_of_row: np.ndarray | None) -> list[str]:
    lacks, nodes = _lacks(record), np.array([column.node for column in record.columns], object)
    absent = [
        f"{listed(dict.fromkeys(nodes[lacks[domain]]))} in {record.domains[domain]!r}"
        for domain, _ in _rows_to_fill(lacks, values, domain_of_row)
    ]
    if not absent:
        return []
    return [
        f"No row that was learned from shows {joined(absent)}. If such a column is shifted there, all its filled "
        "values are off alike, and their uncertainty may not allow for that."
    ]


def _lacks(record: Record) -> np.ndarray:
    """Domains × columns: whether no row that was learned from had it."""
    lacks = np.zeros((len(record.domains), len(record.columns)), bool)
    moments = record.summaries and record.summaries.moments
    for group in moments.groups if moments and record.domains else ():
        if group.together is not None:
            lacks[group.domain] = group.together.diagonal()[: len(record.columns)] == 0
    return lacks


def _rows_to_fill(
    lacks: np.ndarray, values: np.ndarray, domain_of_row: np.ndarray | None
) -> Iterator[tuple[int, np.ndarray]]:
    for domain in np.flatnonzero(lacks.any(axis=1)).tolist():
        if len(rows := np.flatnonzero((domain_of_row == domain) & np.isnan(values[:, lacks[domain]]).any(axis=1))):
            yield domain, rows


def _pooled(best: np.ndarray, doubt: np.ndarray, levels: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """One estimate from lenders × rows of them. The domain is one more draw from those that lend."""
    if levels:
        is_best = best == np.arange(len(levels))[:, None, None]
        chances = np.where(is_best, 1 - doubt, doubt / (len(levels) - 1)).mean(axis=1)
        return chances.argmax(axis=0), 1 - chances.max(axis=0)
    between = best.var(axis=0) * (len(best) + 1) / max(len(best) - 1, 1)
    return best.mean(axis=0), np.sqrt((doubt**2).mean(axis=0) + between)
