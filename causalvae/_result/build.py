"""From a learner's fit to a result."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from causalvae._learners.fit import Fit
from causalvae._result.record import Edge, Record
from causalvae._result.result import Result
from causalvae._result.view import view_of
from causalvae._result.wording import HIDDEN_CAUSES, no_edges
from causalvae._settings import DEFAULT_METHOD
from causalvae._table.presence import seen_together
from causalvae._table.table import Table

if TYPE_CHECKING:
    from causalvae._bootstrap import Bootstrap
    from causalvae._checks import Checks
    from causalvae._summaries import Summaries

_DIGITS = 6  # far below any sampling error, and short enough to read


def build_result(
    table: Table,
    fit: Fit,
    *,
    options: dict[str, Any],
    sources: tuple[str, ...] = (),
    bootstrap: "Bootstrap | None" = None,
    summaries: "Summaries | None" = None,
    checks: "Checks | None" = None,
    dependent_rows: str | None = None,
) -> Result:
    """`options` is `Settings.to_dict()`. Its target narrows this result but is not saved, so a file is always whole."""
    shares = None if bootstrap is None or not bootstrap.resamples else np.round(bootstrap.shares, _DIGITS)
    edges = _edges(table.nodes, fit, shares)
    emptiness = () if edges else (no_edges(options.get("method", DEFAULT_METHOD), fit.training),)
    notes = (*filter(None, [dependent_rows]), *table.notes, *fit.notes, *emptiness, HIDDEN_CAUSES)
    has_modalities = any(column.modality for column in table.columns)
    record = Record(
        columns=table.columns,
        rows=len(table.values),
        gaps=tuple(np.isnan(table.values).sum(axis=0).tolist()),
        edges=edges,
        training=fit.training,
        settings={
            option: value
            for option, value in options.items()
            if option != "target" and (option != "min_stability" or shares is not None)
        },
        sources=sources,
        inputs=tuple(map(os.path.abspath, sources)),
        notes=tuple(dict.fromkeys(notes)),
        dependent_rows=dependent_rows,
        domains=table.domains,
        domain_rows=() if table.domain_of_row is None else tuple(np.bincount(table.domain_of_row).tolist()),
        intervened=table.intervened,
        shifts=fit.shifts,
        seen_together=tuple(seen_together(table)) if has_modalities else (),
        figures=fit.figures,
        resamples=0 if bootstrap is None else bootstrap.resamples,
        shares=shares,
        model=fit.model,
        summaries=summaries,
        checks=checks,
    )
    return Result(view_of(record, target=options.get("target")))


def _edges(nodes: tuple[str, ...], fit: Fit, shares: np.ndarray | None) -> tuple[Edge, ...]:
    edges = [
        Edge(
            source=nodes[i],
            target=nodes[j],
            weight=None if np.isnan(fit.weight[i, j]) else round(float(fit.weight[i, j]), _DIGITS),
            strength=round(float(fit.strength[i, j]), _DIGITS),
            oriented_by=str(fit.oriented_by[i, j]),
            stability=None if shares is None else min(1.0, round(float(shares[i, j] + shares[j, i]), _DIGITS - 1)),
            support="doubtful" if fit.doubtful is not None and fit.doubtful[i, j] else "clear",
        )
        for i, j in np.argwhere(fit.dag)
    ]
    return tuple(sorted(edges, key=lambda edge: (-edge.strength, edge.source, edge.target)))
