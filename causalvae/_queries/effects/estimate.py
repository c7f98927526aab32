"""From a user's question to an `Effect` and its 90% interval."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from causalvae._data.table import Column
from causalvae._errors import InputError, joined, listed
from causalvae._graph.graph import CausalGraph, Edge, Node
from causalvae._queries.effects.effect import Amount, Effect, Span
from causalvae._queries.effects.experiment import Experiment, Question, Response
from causalvae._queries.effects.horizon import check_horizon, effect_in_time, last_level
from causalvae._queries.effects.remarks import methods
from causalvae._queries.interventions import beyond_the_data, model_of, position_of, value_of
from causalvae._scm.checks.verdict import CONTRADICTED
from causalvae._scm.record import Record
from causalvae._scm.summaries import Resample

TAIL = 0.05
_UNSEEN = 4.2  # standard errors: about the root of an edge's cost, and so the largest effect that is left out
FEW_ROWS = 0.2  # of all
MOST_PATHS = 100
SHAKY = 0.5
BENT = 0.1  # the share of the response's variance that a straight line leaves
_CLEAR_BEND = 2.0  # times the squares that chance would leave about a line
DEPENDENT_ROWS = "The rows are not independent, so the interval is too narrow, and the graph is unreliable."


def total_interval(
    experiment: Experiment, totals: list[Response], weights: np.ndarray, resamples: Sequence[Resample]
) -> np.ndarray:
    """2 × outputs, around all of `totals`."""
    ends = [end for total in totals for end in _own_interval(total, weights)]
    if not (experiment.has_moments or experiment.barred or experiment.graph.reaches(*experiment.ends)):
        ends += [sign * _UNSEEN * totals[0].contrast(weights)[1] for sign in (-1, 1)]
    if len(resamples) > 1 and experiment.has_moments:
        graphs = (_graph(resample, experiment.graph) for resample in resamples)
        found = [[total.contrast(weights) for total in experiment.totals_in(graph)] for graph in graphs]
        # The model's correction of the regression is taken to hold in every graph.
        shift = totals[0].contrast(weights)[0] - experiment.totals_in(experiment.graph)[0].contrast(weights)[0]
        for side in (-1, 1):
            # A resample that leaves the effect open counts with its farthest answer.
            sizes, errors = np.transpose([_farthest(np.array(answers), side) for answers in found], (1, 0, 2))
            ends.append(side * upper_end(side * (sizes + shift * (errors > 0)), errors))
    return np.array([np.min(ends, axis=0), np.max(ends, axis=0)])


def upper_end(means: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """For each column, the value that an even mixture of normal distributions exceeds with probability TAIL."""
    low, high = (means - 2 * errors).min(axis=0), (means + 2 * errors).max(axis=0)
    for _ in range(50):
        middle = (low + high) / 2
        above = ndtr((means - middle) / (errors + 1e-300)).mean(axis=0) > TAIL
        low, high = np.where(above, middle, low), np.where(above, high, middle)
    return high


def ratio_interval(total: Response, weights: np.ndarray) -> tuple[float, tuple[float, float]] | None:
    """The risk ratio of a yes/no outcome's second level, and its interval by the delta method."""
    risk = total.mean[:, 1]
    if not (risk > 0).all():
        return None
    log_ratio = Response(np.log(risk)[:, None], total.covariance[1:] / np.outer(risk, risk), total.freedom)
    low, high = np.exp(np.clip(_own_interval(log_ratio, weights), -50, 50))[:, 0].tolist()
    return float(np.exp(np.clip(log_ratio.contrast(weights)[0][0], -50, 50))), (low, high)


def _own_interval(total: Response, weights: np.ndarray) -> list[np.ndarray]:
    size, error = total.contrast(weights)
    return [size + side * stdtrit(min(total.freedom, 1e9), 1 - TAIL) * error for side in (-1, 1)]


def _farthest(answers: np.ndarray, side: int) -> np.ndarray:
    """From graphs × (size, error) × outputs."""
    return answers[np.argmax(side * answers[:, 0], axis=0), :, np.arange(answers.shape[2])].T


def _graph(resample: Resample, like: CausalGraph) -> CausalGraph:
    """A resample has hidden causes of its own, after the nodes that all share."""
    nodes = [node for node in like.nodes if not node.hidden]
    count = 1 + max((max(a, b) for a, b, _ in resample.edges), default=0)
    nodes += [Node(f"\0{at}", hidden=True) for at in range(len(nodes), count)]
    edges = (
        Edge(nodes[a].name, nodes[b].name, oriented_by="none" if loose else "data") for a, b, loose in resample.edges
    )
    return CausalGraph(tuple(nodes), tuple(edges))


def estimate_effect(
    record: Record, cause: Any, outcome: Any, from_: Any, to: Any, horizon: int | None = None
) -> Effect:
    check_horizon(record, horizon)
    question = question_of(record, cause, outcome, from_, to)
    source, target = record.columns[question.cause], record.columns[question.outcome]
    if record.timeline:
        answer = effect_in_time(record, question, from_ is None and not source.levels, horizon)
        answer.notes.extend(filter(None, (beyond_the_data(setting, source, record) for setting in question.settings)))
        if from_ is None and not source.levels and answer.curve:
            means = dict(answer.curve)
            heights = np.array([[last_level(means[x])] for x in question.settings])
            answer.notes.extend(bend_notes(question, Response(heights, np.zeros((1, *[len(heights)] * 2)))))
        answer.notes.extend(doubt_notes(record, {source.name, target.name}, answer.paths))
        answer.notes.extend(_setting_notes(record, answer.paths))
        return answer
    experiment = Experiment(question, record, model_of(record))
    graph, ends, responses = experiment.graph, experiment.ends, experiment.totals()
    paths = [[graph.names[node] for node in path] for path in islice(graph.paths(*ends), MOST_PATHS + 1)]
    paths = [] if experiment.is_zero else paths
    totals = np.array([response.contrast(question.weights)[0] for response in responses])
    if all(len(path) == 2 for path in paths):
        directs = totals
    else:
        directs = np.array([response.contrast(question.weights)[0] for response in experiment.directs()])
    interval = total_interval(
        experiment, responses, question.weights, record.summaries.resamples if record.summaries else ()
    )

    settled, direct_settled = (not np.ptp(found, axis=0).any() for found in (totals, directs))
    ratio = ratio_interval(responses[0], question.weights) if settled and len(target.levels) == 2 else None
    settings: list[Any] = [source.levels[int(x)] if source.levels else x for x in question.settings.tolist()]
    per_unit = from_ is None and not source.levels
    curve = responses[0] if settled and paths else None
    notes = [
        *_graph_notes(record, experiment, paths),
        *(() if experiment.is_zero else unmeasured_notes(record, experiment, experiment.held)),
        *filter(None, (beyond_the_data(setting, source, record) for setting in question.settings)),
        *(bend_notes(question, curve) if per_unit and curve else ()),
        *doubt_notes(record, {source.name, target.name}, paths),
        *_setting_notes(record, paths),
    ]
    steps = dict.fromkeys(step for path in paths[:MOST_PATHS] for step in pairwise(path))
    held = [] if experiment.is_zero else experiment.held
    if held and graph.total_is_open(*ends):
        held = np.flatnonzero((graph.dag & ~graph.loose)[:, ends[0]] & ~experiment.doors.hidden).tolist()
    effect = Effect(
        cause=source.name,
        outcome=target.name,
        from_=None if per_unit else settings[0],
        to=None if per_unit else settings[1],
        total=amount(totals[0], target) if settled else None,
        direct=amount(directs[0], target) if direct_settled else None,
        total_range=None if settled else span(totals, target),
        direct_range=None if direct_settled else span(directs, target),
        total_interval=span(interval, target),
        adjusted_for=[graph.names[node] for node in held],
        paths=paths[:MOST_PATHS],
        open_steps=[[a, b] for a, b in steps if graph.loose[record.graph.position[a], record.graph.position[b]]],
        **(curve_of(question, curve, stdtrit(min(curve.freedom, 1e9), 1 - TAIL)) if curve else {"curve": []}),
        notes=notes,
        risk_ratio=ratio and ratio[0],
        risk_ratio_interval=ratio and ratio[1],
        estimator="graph" if experiment.is_zero else "regression" if experiment.has_moments else "model",
        hidden=[] if experiment.is_zero else [graph.names[node] for node in experiment.doors.confounders(held)],
        instruments=[] if experiment.is_zero else [graph.names[node] for node in experiment.doors.instruments()],
    )
    return replace(effect, methods=methods(effect, record))


def curve_of(question: Question, curve: Response, reach: float) -> dict[str, Any]:
    """The fields of an `Effect` that hold the mean outcome at each distinct setting."""
    source, target = question.columns[question.cause], question.columns[question.outcome]
    errors = np.sqrt(np.maximum(curve.covariance.diagonal(0, 1, 2).T, 0))
    values = curve.mean[:, None] + reach * errors[:, None] * np.array([[0], [-1], [1]])
    at = dict(zip(question.settings.tolist(), np.clip(values, 0, 1) if target.levels else values, strict=True))
    return {
        "curve": [(source.levels[int(x)] if source.levels else x, amount(own[0], target)) for x, own in at.items()],
        "curve_interval": [span(own, target) for own in at.values()],
    }


def question_of(record: Record, cause: Any, outcome: Any, from_: Any, to: Any) -> Question:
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
        return Question(record.model_columns, *positions, settings, centred / (centred @ centred))
    return Question(record.model_columns, *positions, settings, np.array([-1.0, 1.0]))


def _usual_values(record: Record, column: Column) -> np.ndarray:
    spread = record.summaries.spreads.get(column.name) if record.summaries else None
    if spread is None:
        raise InputError(f"This result does not hold the usual values of {column.name!r}. Give --from and --to.")
    return np.array(spread.deciles if np.ptp(spread.deciles) else (spread.low, spread.high))


def amount(values: np.ndarray, outcome: Column) -> Amount:
    return dict(zip(outcome.levels, values.tolist(), strict=True)) if outcome.levels else float(values[0])


def span(values: np.ndarray, outcome: Column) -> Span:
    spans = list(zip(values.min(axis=0).tolist(), values.max(axis=0).tolist(), strict=True))
    return dict(zip(outcome.levels, spans, strict=True)) if outcome.levels else spans[0]


def _graph_notes(record: Record, experiment: Experiment, paths: list[list[str]]) -> Iterator[str]:
    graph, (cause, outcome) = experiment.graph, experiment.ends
    source, target = graph.names[cause], graph.names[outcome]
    absent = f"There is no path from {source} to {target} in the graph"
    if experiment.barred:
        yield (
            f"{absent}: what you gave as known rules out every one. So the effect is zero by that assumption, and "
            "is no finding from the rows."
            + " The data contradict that graph."
            * bool(record.verdict and record.verdict.contradicted)
        )
        return
    if graph.must_reach(outcome, cause):
        yield f"{absent}, and there is one from {target} to {source}. If those arrows are right, the effect is zero."
        if turned := experiment.if_turned():
            yield (
                f"That arrow is the data's guess. If it points the other way, the effect is about "
                f"{turned.contrast(experiment.weights)[0][-1]:+.3g}: learn again with --forbid '{target}->{source}'."
            )
        return
    if not paths and experiment.has_moments:
        yield (
            f"{absent}: no such edge was clear enough to keep. That does not make the effect zero, so this is the "
            f"adjusted estimate from the rows. It is an effect only if {target} does not act on {source}."
        )
    elif not paths:
        yield f"{absent}, so the model's effect is zero. The interval holds the effects too weak to have made an edge."
    elif not experiment.has_moments:
        yield "This is the fitted model's answer alone: the result holds no moments of the rows to check it against."
    if (rows := experiment.rows_behind()) < FEW_ROWS * record.rows and not record.domains:
        yield f"Only {rows:,.0f} rows show both {source} and {target}, so the estimate leans on other columns."
    if experiment.other_sets(graph):
        yield open_note(graph, cause)
    if len(paths) > MOST_PATHS:
        yield f"There are over {MOST_PATHS} paths. The shortest are listed, and the effect counts them all."


def open_note(graph: CausalGraph, cause: int) -> str:
    others = [graph.names[node] for node in np.flatnonzero(graph.loose[cause])]
    return (
        f"The data do not say which way {graph.names[cause]} is linked with {joined(others)}, and the effect depends "
        "on it. If you know, learn again with --require or --forbid."
    )


def unmeasured_notes(record: Record, experiment: Experiment, held: list[int]) -> Iterator[str]:
    """On the hidden causes and noisy readings that adjusting for `held` does not get round."""
    doors, names = experiment.doors, experiment.graph.names
    source, target = (names[end] for end in experiment.ends)
    if untold := doors.untold(held):
        yield (
            f"The effect cannot be told from the data: {source} and {target} share a hidden cause "
            f"({joined([names[node] for node in untold])}), and too few other columns show it. The range runs from "
            "no effect to the whole association, and the truth may lie outside it. An experiment or an instrument "
            "would tell."
        )
    elif confounders := doors.confounders(held):
        offered = [names[node] for node in doors.instruments()]
        yield (
            f"This answer rests on a hidden cause of {source} and {target} "
            f"({joined([names[node] for node in confounders])}), which no set of columns fully adjusts for. The "
            "model corrects for the rest, and the interval is widened for that."
            + (f" To do without the model, try --data with --instrument {offered[0]}." if offered else "")
        )
    if noisy := experiment.noisy(held):
        shares = joined([f"{name} ({record.reading_noise[name]:.0%} noise)" for name in noisy])
        yield (
            f"This answer rests on the noisy reading of {shares}. The model corrects for that noise, and the "
            "interval is widened for it."
        )


def bend_notes(question: Question, curve: Response) -> Iterator[str]:
    centring = np.eye(len(curve.mean)) - 1 / len(curve.mean)
    off_line = centring - np.outer(centring @ question.settings, question.weights)
    bend, chance = ((off_line @ curve.mean) ** 2).sum(), np.einsum("ij,kjl,il", off_line, curve.covariance, off_line)
    if (
        bend > BENT * ((centring @ curve.mean) ** 2).sum() > 1e-20 * (curve.mean**2).sum()
        and bend > _CLEAR_BEND * chance
    ):
        yield "The response is not a straight line, so one slope misleads. Read the curve, or use --from and --to."


def doubt_notes(record: Record, ends: set[str], paths: list[list[str]]) -> Iterator[str]:
    stability = {frozenset((edge.source, edge.target)): edge.stability for edge in record.edges}
    for step in pairwise(paths[0]) if paths else ():
        if (share := stability.get(frozenset(step))) is not None and share < SHAKY:
            yield f"The shortest path needs the link of {joined(step)}, which only {share:.0%} of resamples found."
    if record.verdict and record.verdict.contradicted:
        yield CONTRADICTED
    flagged = [check.node for check in record.checks.nodes if check.flagged] if record.checks else []
    involved = ends.union(*paths)
    if doubtful := [node for node in flagged if node in involved]:
        yield f"The model checks flag {joined(doubtful)}: a hidden common cause or a poor fit may bias this effect."
    steps = {frozenset(step) for step in pairwise(paths[0])} if paths else set()
    for edge in record.edges:
        if edge.support == "doubtful" and frozenset((edge.source, edge.target)) in steps:
            yield f"The shortest path needs the link of {edge.source} and {edge.target}, which is doubtful."
    if paths and any(edge.oriented_by == "method" for edge in record.edges):
        yield "This takes the method's arrows as they are. It weighed no graph that points the other way."


def _setting_notes(record: Record, paths: list[list[str]]) -> Iterator[str]:
    if record.dependent_rows:
        yield DEPENDENT_ROWS
    if paths and record.domains:
        yield f"This is the effect in the reference domain, {record.domains[0]}."
