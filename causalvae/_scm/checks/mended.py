"""A contradicted graph with the edges that it lacks, without which a change seems to begin where it only arrives."""

from dataclasses import dataclass, replace
from typing import Any

from causalvae._data.columns.strays import without_strays
from causalvae._data.table import Table
from causalvae._graph.graph import CausalGraph, Edge
from causalvae._scm.checks.baseline import Baseline
from causalvae._scm.checks.verdict import Verdict
from causalvae._scm.model import SCM
from causalvae._scm.record import Fit


def with_missing_edges(graph: CausalGraph, verdict: Verdict) -> CausalGraph:
    missing = (
        Edge(found.source, found.target, strength=found.strength, oriented_by="none" if found.either_way else "data")
        for found in verdict.missing
    )
    return replace(graph, edges=(*graph.edges, *missing))


@dataclass(frozen=True, eq=False)
class Mended:
    """The model of that graph. It is fitted beside the user's, since a saved result has no rows to fit it to later."""

    model: SCM
    baseline: Baseline

    @classmethod
    def of(cls, table: Table, fit: Fit) -> "Mended | None":
        return cls(fit.model, Baseline.of(without_strays(table)[0], fit.model)) if fit.model else None

    def to_dict(self) -> dict[str, Any]:
        return {"model": self.model.to_dict(), "baseline": self.baseline.to_dict()}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Mended":
        return cls(SCM.from_dict(saved["model"]), Baseline.from_dict(saved["baseline"]))
