"""What the graph says against an answer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np

from causalvae._errors import joined
from causalvae._graph.dags import is_dag
from causalvae._graph.graph import CausalGraph, Edge
from causalvae._queries.effects.adjustment import Adjustment
from causalvae._queries.effects.effect import signed
from causalvae._queries.effects.graph_criteria import BackDoors
from causalvae._queries.effects.query import Query
from causalvae._scm.checks.verdict import CONTRADICTED

MOST_PATHS = 100
_SHAKY = 0.5  # the share of resamples that found a link


def at_any_lag(graph: CausalGraph) -> CausalGraph:
    """Which nodes act on which. In time it may have cycles, so only its paths are asked for."""
    open_last = sorted(graph.folded, key=lambda edge: edge.oriented_by == "none")
    edges = {(edge.source, edge.target): edge for edge in open_last if edge.source != edge.target}
    return CausalGraph(graph.nodes, tuple(edges.values()))


def paths(query: Query) -> list[list[str]]:
    """The possibly causal paths, shortest first."""
    graph = at_any_lag(query.record.graph)
    found = islice(graph.paths(query.doors.cause, query.doors.outcome), MOST_PATHS)
    return [[graph.names[node] for node in path] for path in found]


def on_paths(query: Query, found: list[list[str]]) -> Iterator[str]:
    record, doors = query.record, query.doors
    cause, outcome = query.estimand.source.name, query.estimand.target.name
    if not record.graph_is_given and record.graph.must_reach(doors.outcome, doors.cause) and not found:
        yield (
            f"The graph leans the other way, with {outcome} acting on {cause}. This estimate takes your word that it "
            "does not. If it does, this is only an association."
        )
    elif not found and not record.graph_is_given:
        yield (
            f"The graph has no path from {cause} to {outcome}: no such edge was clear enough to keep, which does not "
            "make the effect zero."
        )
    steps = {frozenset(step) for step in pairwise(found[0])} if found else set()
    for edge in (edge for edge in record.edges if frozenset((edge.source, edge.target)) in steps):
        link = f"The shortest path needs the link of {edge.source} and {edge.target}"
        if edge.stability is not None and edge.stability < _SHAKY:
            yield f"{link}, which only {edge.stability:.0%} of resamples found."
        elif edge.support == "doubtful":
            yield f"{link}, which is doubtful."
    # The rows get round the model's misfit elsewhere, but that between the two ends may be a hidden cause of both.
    flags = (
        [flag for flag in record.checks.flags if {flag.node, flag.other} == {cause, outcome}] if record.checks else []
    )
    if flags:
        pair = f"{flags[0].node} against {flags[0].other}"
        yield f"The model checks flag {pair}: a hidden common cause or a poor fit may bias this effect."
    if found and any(edge.oriented_by == "method" for edge in record.edges):
        yield "This takes the method's arrows as they are. It weighed no graph that points the other way."
    if record.dependent_rows:
        yield "The rows are not independent, so the interval is too narrow, and the graph is unreliable."


def on_adjustment(query: Query, columns: Sequence[int]) -> Iterator[str]:
    doors, names, options = query.doors, query.record.graph.names, query.options
    cause, outcome, nodes = query.estimand.source.name, query.estimand.target.name, query.nodes(columns)
    chosen = nodes if options.adjust is not None else [node for node in nodes if names[node] == options.by]
    if after := [names[node] for node in doors.after_the_cause(chosen)]:
        yield (
            f"The graph calls this adjustment unsafe: {joined(after)} may follow from {cause} or {outcome}. "
            "Adjusting for what follows hides a part of the effect, or makes a false one."
        )
    nodes += query.nodes(query.subject_levels)
    if options.adjust is not None and (lacking := [names[node] for node in doors.still_needed(nodes)]):
        yield f"The graph calls this adjustment unsafe: it leaves a back door open through {joined(lacking)}."
    rows = query.rows
    if rows and rows.subjects is not None and not rows.changes_within_subjects(query.estimand.cause):
        yield f"{cause} never changes within a subject, so whatever else sets subjects apart could account for this."


def on_missing_edges(query: Query, adjustment: Adjustment | None) -> Iterator[str]:
    """Whether the edges that a given graph lacks can touch this effect. No adjustment means no path."""
    verdict, doors = query.record.verdict, query.doors
    if not verdict or not verdict.contradicted:
        return
    if query.record.timeline and adjustment is None:
        yield CONTRADICTED
        return
    nodes, harms = query.nodes(adjustment.chosen) if adjustment else [], {}
    for finding in verdict.missing:
        ends = finding.source, finding.target
        for source, target in (ends, ends[::-1]) if finding.either_way else (ends,):
            graph = replace(doors.graph, edges=(*doors.graph.edges, Edge(source, target)))
            mended = BackDoors(graph, doors.cause, doors.outcome)
            if not is_dag(graph.dag) or graph.reaches(doors.outcome, doors.cause):
                continue
            if adjustment is None and graph.reaches(doors.cause, doors.outcome):
                harms[f"{source} -> {target}"] = "give it a path"
            elif adjustment and doors.is_valid(nodes) and not mended.is_valid(nodes):
                harms[f"{source} -> {target}"] = f"move it by about {_moved(adjustment, mended.adjustment_set())}"
    if harms:
        each = joined([f"{edge} would {harm}" for edge, harm in harms.items()], most=3)
        yield f"The data contradict the graph, and that matters for this effect: adding {each}."
    else:
        yield "The data contradict the graph, but none of the edges that it lacks would change this estimate."


def _moved(adjustment: Adjustment, nodes: list[int]) -> str:
    query = adjustment.query
    own = query.columns(query.nodes(adjustment.chosen))
    before, after = (adjustment.saved.regression(columns).curve().value for columns in (own, query.columns(nodes)))
    moves = query.estimand.contrast @ (after - before)
    return signed(float(moves[-1] if len(moves) <= 2 else moves[np.argmax(np.abs(moves))]))
