"""From a user's question to an `Effect`."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

import numpy as np

from causalvae._effects.effect import Amount, Effect, Span
from causalvae._effects.experiment import Experiment, Question
from causalvae._effects.graph import OpenGraph, steps_to
from causalvae._effects.interval import total_interval
from causalvae._effects.values import beyond_the_data, model_of, position_of, value_of
from causalvae._errors import InputError
from causalvae._result.record import Record
from causalvae._table.names import joined, listed
from causalvae._table.table import Column

CELLS = 100_000
MOST_PATHS = 100
SHAKY = 0.5
BENT = 0.1  # the share of the response's variance that a straight line leaves


def estimate_effect(record: Record, cause: Any, outcome: Any, from_: Any, to: Any) -> Effect:
    model, question = model_of(record), _question(record, cause, outcome, from_, to)
    source, target = record.columns[question.cause], record.columns[question.outcome]
    graph, ends = OpenGraph(record.dag, record.undirected), (record.position[source.name], record.position[target.name])
    experiment = Experiment(question, model, graph, CELLS)
    totals, directs = experiment.totals(), experiment.directs()
    paths = [[record.nodes[node] for node in path] for path in islice(graph.paths(*ends), MOST_PATHS + 1)]
    resamples = record.summaries.resamples if record.summaries else ()
    interval = total_interval(question, resamples, len(record.nodes), totals) if len(resamples) > 1 else None

    settled, direct_settled = (not np.ptp(found, axis=0).any() for found in (totals, directs))
    settings: list[Any] = [source.levels[int(x)] if source.levels else x for x in question.settings.tolist()]
    per_unit = from_ is None and not source.levels
    response = experiment.response if settled and paths else np.empty((0, 1))
    notes = [
        *_graph_notes(record, graph, *ends, paths, settled),
        *filter(None, (beyond_the_data(setting, source, record) for setting in question.settings)),
        *(_bend_notes(question, response) if per_unit else ()),
        *_stability_notes(record, paths),
        *_model_notes(record, {source.name, target.name}, paths),
    ]
    steps = dict.fromkeys(step for path in paths[:MOST_PATHS] for step in pairwise(path))
    parents = np.flatnonzero((graph.dag & ~graph.undirected)[:, ends[0]]) if paths else ()
    return Effect(
        cause=source.name,
        outcome=target.name,
        from_=None if per_unit else settings[0],
        to=None if per_unit else settings[1],
        total=_amount(totals[0], target) if settled else None,
        direct=_amount(directs[0], target) if direct_settled else None,
        total_range=None if settled else _span(totals, target),
        direct_range=None if direct_settled else _span(directs, target),
        total_interval=None if interval is None else _span(interval, target),
        adjusted_for=[record.nodes[node] for node in parents],
        paths=paths[:MOST_PATHS],
        open_steps=[[a, b] for a, b in steps if graph.loose[record.position[a], record.position[b]]],
        curve=list({setting: _amount(mean, target) for setting, mean in zip(settings, response, strict=False)}.items()),
        notes=notes,
    )


def _question(record: Record, cause: Any, outcome: Any, from_: Any, to: Any) -> Question:
    positions = position_of(cause, record), position_of(outcome, record)
    column = record.columns[positions[0]]
    if positions[0] == positions[1]:
        raise InputError(f"The cause and the outcome are both {column.name!r}. Name two different columns.")
    if (from_ is None) != (to is None):
        raise InputError("--from and --to go together. Give both, or neither for the change per unit.")
    if from_ is not None:
        settings = np.array([value_of(from_, column), value_of(to, column)], dtype=float)
    elif len(column.levels) == 2 or column.ordered:
        settings = np.array([0.0, len(column.levels) - 1])
    elif column.levels:
        raise InputError(
            f"{column.name!r} is a category, so it has no unit. Choose two of its levels with --from and --to: "
            f"{listed(column.levels)}."
        )
    else:
        settings = _usual_values(record, column)
        centred = settings - settings.mean()
        return Question(record.columns, *positions, settings, centred / (centred @ centred))
    return Question(record.columns, *positions, settings, np.array([-1.0, 1.0]))


def _usual_values(record: Record, column: Column) -> np.ndarray:
    spread = record.summaries.spreads.get(column.name) if record.summaries else None
    if spread is None:
        raise InputError(f"This result does not hold the usual values of {column.name!r}. Give --from and --to.")
    return np.array(spread.deciles if np.ptp(spread.deciles) else (spread.low, spread.high))


def _amount(values: np.ndarray, outcome: Column) -> Amount:
    return dict(zip(outcome.levels, values.tolist(), strict=True)) if outcome.levels else float(values[0])


def _span(values: np.ndarray, outcome: Column) -> Span:
    spans = list(zip(values.min(axis=0).tolist(), values.max(axis=0).tolist(), strict=True))
    return dict(zip(outcome.levels, spans, strict=True)) if outcome.levels else spans[0]


def _graph_notes(
    record: Record, graph: OpenGraph, cause: int, outcome: int, paths: list[list[str]], settled: bool
) -> Iterator[str]:
    source, target = record.nodes[cause], record.nodes[outcome]
    if not paths:
        back = f" There is one from {target} to {source}." if np.isfinite(steps_to(cause, graph.dag)[outcome]) else ""
        yield (
            f"There is no path from {source} to {target} in the graph, so the model's effect is zero.{back} "
            "An effect too weak for these rows to show would look the same."
        )
    if not settled:
        others = [record.nodes[node] for node in np.flatnonzero(graph.loose[cause])]
        yield (
            f"The data do not say which way {source} is linked with {joined(others)}, and the effect depends on it. "
            "If you know, learn again with --require or --forbid."
        )
    if len(paths) > MOST_PATHS:
        yield f"There are over {MOST_PATHS} paths. The shortest are listed, and the effect counts them all."


def _bend_notes(question: Question, response: np.ndarray) -> Iterator[str]:
    if len(response):
        centred = response - response.mean(axis=0)
        line = np.outer(question.settings - question.settings.mean(), question.weights @ response)
        if ((centred - line) ** 2).sum() > BENT * (centred**2).sum() > 1e-20 * (response**2).sum():
            yield "The response is not a straight line, so one slope misleads. Read the curve, or use --from and --to."


def _stability_notes(record: Record, paths: list[list[str]]) -> Iterator[str]:
    stability = {frozenset((edge.source, edge.target)): edge.stability for edge in record.edges}
    for step in pairwise(paths[0]) if paths else ():
        if (share := stability[frozenset(step)]) is not None and share < SHAKY:
            yield f"The shortest path needs the link of {joined(step)}, which only {share:.0%} of resamples found."


def _model_notes(record: Record, ends: set[str], paths: list[list[str]]) -> Iterator[str]:
    flagged = [check.node for check in record.checks.nodes if check.flagged] if record.checks else []
    involved = ends.union(*paths)
    if doubtful := [node for node in flagged if node in involved]:
        yield f"The model checks flag {joined(doubtful)}: a hidden common cause or a poor fit may bias this effect."
    if paths and any(edge.oriented_by == "method" for edge in record.edges):
        yield "This takes the method's arrows as they are. It weighed no graph that points the other way."
    if paths and record.domains:
        yield f"This is the effect in the reference domain, {record.domains[0]}."
