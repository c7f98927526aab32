"""What a run works on: the table, what is known of it, and the method, each checked against the others."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from causalvae._data.constraints import gather, resolve, with_captions, with_randomised
from causalvae._data.load import as_modelled, load_table
from causalvae._data.table import Table
from causalvae._data.time.common_factors import has_wide_cause
from causalvae._data.time.unroll import unroll
from causalvae._discovery.bootstrap import check_enough_rows
from causalvae._discovery.codes.step import Coded, learn_codes
from causalvae._discovery.given import Given
from causalvae._discovery.methods import Learner
from causalvae._errors import InputError, unknown_name
from causalvae._graph.graph import CausalGraph
from causalvae._graph.knowledge import Barred, Constraints, Statements
from causalvae._monitor import Monitor
from causalvae._settings import Settings

if TYPE_CHECKING:
    from causalvae._io.graphs.drawing import Drawing


@dataclass(frozen=True, eq=False)
class Job:
    settings: Settings
    statements: Statements
    method: Learner
    as_read: Table
    table: Table  # as the learner sees it: with earlier steps added, and a code in the place of each wide block
    coded: Coded  # leads back from those codes to the blocks' columns
    constraints: Constraints
    notes: tuple[str, ...]

    @classmethod
    def of(cls, data: Any, settings: Settings, method: Learner, drawing: "Drawing | None", monitor: Monitor) -> "Job":
        statements = gather(replace(settings, require=drawing.lagged) if drawing and settings.time else settings)
        if drawing:
            _check_no_edges_are_known(settings)
        monitor.report("Reading")
        wanted = drawing.observed(bool(settings.time)) if drawing else None
        as_read = load_table(data, settings, wanted, statements)
        _check_against_table(settings, as_read)
        as_read = with_captions(with_randomised(as_read, statements), statements)
        sought = getattr(method.settings, "hidden_count", 0) != 0
        factors = has_wide_cause(drawing.graph, len(as_read.nodes)) if drawing else sought
        table, constraints, notes = _with_constraints(
            as_read, statements, settings, factors=factors, shocks=sought and not drawing
        )
        if drawing:
            method = Given(method.name, method.settings, drawing.on(table, constraints))
            _check_randomised(method.graph, table)
            notes += drawing.notes
        coded = learn_codes(table, method.settings, monitor)
        return cls(settings, statements, method, as_read, coded.table, coded, constraints, notes)

    def without_common_factors(self) -> "Job":
        table, constraints, notes = _with_constraints(
            self.as_read, self.statements, self.settings, factors=False, shocks=not isinstance(self.method, Given)
        )
        return replace(self, table=table, constraints=constraints, notes=notes)

    @property
    def barred(self) -> tuple[Barred, ...]:
        return () if self.statements == Statements() else self.constraints.barred(self.table.nodes)


def _with_constraints(
    table: Table, statements: Statements, settings: Settings, *, factors: bool, shocks: bool
) -> tuple[Table, Constraints, tuple[str, ...]]:
    """With `factors`, series are also given the past of what moves them all. `shocks` allows moving averages."""
    if table.timeline:
        table, constraints, notes = unroll(table, statements, settings.lags, factors, shocks)
    else:
        constraints, notes = resolve(statements, table, table.formulas)
    return as_modelled(table, settings), constraints, tuple(notes)


def _check_against_table(settings: Settings, table: Table) -> None:
    """What would otherwise be ignored, or fail only after the learning."""
    names = [*table.nodes, *(column.name for column in table.columns)]
    if settings.target in table.left_out:
        raise InputError(
            f"--target {settings.target!r} is not in the graph: an option takes it out, or it cannot be a node. "
            "Run without --target, and read the notes."
        )
    if settings.target is not None and settings.target not in names:
        raise InputError(f"--target: {unknown_name('column', settings.target, names)}")
    if settings.cml is not None and not any(column.modality for column in table.columns):
        raise InputError("--cml applies only to modalities. Pass --modality or one file for each, or drop it.")
    if settings.bootstrap:
        check_enough_rows(table)


def _check_no_edges_are_known(settings: Settings) -> None:
    said = gather(replace(settings, survival=()))
    if said.tiers or said.forbidden or said.required or any(role.kind != "randomised" for role in said.roles):
        raise InputError(
            "fit takes its edges from the graph alone, so --knowledge may hold only labels, units and randomised."
        )


def _check_randomised(graph: CausalGraph, table: Table) -> None:
    chance = {column.node for column in table.columns if column.randomised}
    for edge in graph.edges:
        if edge.target in chance and edge.oriented_by != "none":
            raise InputError(
                f"--randomised says that {edge.target!r} has no cause, but the graph has {edge.source!r} -> "
                f"{edge.target!r}. Remove the edge, or drop the option."
            )
