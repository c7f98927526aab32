"""What the graph says against an answer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from causalvae._errors import joined
from causalvae._graph.dags import is_dag
from causalvae._graph.graph import Edge
from causalvae._queries.effects.adjustment import Adjustment
from causalvae._queries.effects.effect import signed
from causalvae._queries.effects.graph_criteria import GraphCriteria
from causalvae._queries.effects.query import Query
from causalvae._scm.checks.verdict import CONTRADICTED, Verdict

_SHAKY = 0.5  # the share of resamples that found a link


def on_paths(query: Query) -> Iterator[str]:
    record = query.record
    yield from _on_shortest_path(query) if query.paths else _on_having_no_path(query)
    # The rows get round the model's misfit elsewhere, but that between the two ends may be a hidden cause of both.
    for flag in record.checks.flags if record.checks and not query.estimand.source.randomised else ():
        if {flag.node, flag.other} == {query.estimand.source.name, query.estimand.target.name}:
            pair = f"{flag.node} against {flag.other}"
            yield f"The model checks flag {pair}: a hidden common cause or a poor fit may bias this effect."
            break
    if query.paths and any(edge.oriented_by == "method" for edge in record.edges):
        yield "This takes the method's arrows as they are. It weighed no graph that points the other way."
    if record.dependent_rows:
        yield "The rows are not independent, so the interval is too narrow, and the graph is unreliable."


def _on_having_no_path(query: Query) -> Iterator[str]:
    if query.record.graph_is_given:
        return
    cause, outcome = query.estimand.source.name, query.estimand.target.name
    if query.record.graph.must_reach(query.criteria.outcome, query.criteria.cause):
        yield (
            f"The graph leans the other way, with {outcome} acting on {cause}. This estimate takes your word that it "
            "does not. If it does, this is only an association."
        )
    else:
        yield (
            f"The graph has no path from {cause} to {outcome}: no such edge was clear enough to keep, which does not "
            "make the effect zero."
        )


def _on_shortest_path(query: Query) -> Iterator[str]:
    steps = {frozenset(step) for step in pairwise(query.paths[0])}
    for edge in (edge for edge in query.record.edges if frozenset((edge.source, edge.target)) in steps):
        link = f"The shortest path needs the link of {edge.source} and {edge.target}"
        if edge.stability is not None and edge.stability < _SHAKY:
            yield f"{link}, which only {edge.stability:.0%} of resamples found."
        elif edge.support == "doubtful":
            yield f"{link}, which is doubtful."


def on_adjustment(query: Query, columns: Sequence[int]) -> Iterator[str]:
    criteria, names, options = query.criteria, query.record.graph.names, query.options
    cause, outcome, nodes = query.estimand.source.name, query.estimand.target.name, query.nodes(columns)
    chosen = nodes if options.adjust is not None else [node for node in nodes if names[node] == options.by]
    if after := [names[node] for node in criteria.after_the_cause(chosen)]:
        yield (
            f"The graph calls this adjustment unsafe: {joined(after)} may follow from {cause} or {outcome}. "
            "Adjusting for what follows hides a part of the effect, or makes a false one."
        )
    nodes += query.nodes(query.subject_levels)
    if options.adjust is not None and (lacking := [names[node] for node in criteria.still_needed(nodes)]):
        yield f"The graph calls this adjustment unsafe: it leaves a back door open through {joined(lacking)}."
    rows = query.rows
    if rows and rows.subjects is not None and not rows.changes_within_subjects(query.estimand.cause):
        yield f"{cause} never changes within a subject, so whatever else sets subjects apart could account for this."


def on_missing_edges(query: Query, adjustment: Adjustment | None) -> Iterator[str]:
    """Whether the edges that a given graph lacks can touch this effect. No adjustment means no path."""
    verdict, criteria = query.record.verdict, query.criteria
    if not verdict or not verdict.contradicted:
        return
    if query.record.timeline and adjustment is None:
        yield CONTRADICTED
        return
    nodes, harms = query.nodes(adjustment.chosen) if adjustment else [], {}
    for edge, fuller in _with_each_missing_edge(criteria, verdict):
        if adjustment is None and fuller.graph.reaches(criteria.cause, criteria.outcome):
            harms[edge] = "give it a path"
        elif adjustment and criteria.is_valid(nodes) and not fuller.is_valid(nodes):
            harms[edge] = f"move it by about {_moved(adjustment, fuller.adjustment_set())}"
    if harms:
        each = joined([f"{edge} would {harm}" for edge, harm in harms.items()], most=3)
        yield f"The data contradict the graph, and that matters for this effect: adding {each}."
    else:
        yield "The data contradict the graph, but none of the edges that it lacks would change this estimate."


def _with_each_missing_edge(criteria: GraphCriteria, verdict: Verdict) -> Iterator[tuple[str, GraphCriteria]]:
    """In each direction that makes no cycle, and no path from the outcome to the cause."""
    for finding in verdict.missing:
        ends = finding.source, finding.target
        for source, target in (ends, ends[::-1]) if finding.either_way else (ends,):
            graph = replace(criteria.graph, edges=(*criteria.graph.edges, Edge(source, target)))
            if is_dag(graph.dag) and not graph.reaches(criteria.outcome, criteria.cause):
                yield f"{source} -> {target}", replace(criteria, graph=graph)


def _moved(adjustment: Adjustment, nodes: list[int]) -> str:
    query = adjustment.query
    own = query.columns(query.nodes(adjustment.chosen))
    before, after = (adjustment.saved.regression(columns).curve().value for columns in (own, query.columns(nodes)))
    moves = query.estimand.contrast @ (after - before)
    return signed(float(moves[-1] if len(moves) <= 2 else moves[np.argmax(np.abs(moves))]))
