"""Effects where rows lie in time or belong to subjects: the cause is changed and held, and the outcome is followed."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from importlib.metadata import version
from itertools import islice, pairwise
from numbers import Integral
from typing import Any

import numpy as np

from causalvae._data.time.timeline import Timeline
from causalvae._errors import InputError, counted, joined
from causalvae._graph.dags import steps_to
from causalvae._graph.graph import CausalGraph, Edge
from causalvae._queries.effects.effect import Amount, Effect
from causalvae._queries.effects.experiment import Question
from causalvae._queries.effects.remarks import graph_sentence
from causalvae._queries.effects.responses import Responses, with_edge
from causalvae._queries.interventions import model_of
from causalvae._queries.stepping import Paths
from causalvae._scm.mechanisms.mechanism import LevelTable, NumberMechanism
from causalvae._scm.record import Record

TAIL = 0.05
MOST_STEPS = 1000
_USUAL_STEPS = 48  # the furthest that the response is followed unasked
_SETTLED = 0.02  # of the largest response
_PATHS = 1000  # all settings share their noise, so the simulation's own error is far under the interval's
_MOST_PATHS = 100


def last_level(figure: Any) -> Any:
    return list(figure.values())[-1] if isinstance(figure, dict) else figure


def check_horizon(record: Record, horizon: Any) -> None:
    if horizon is not None and not record.in_time:
        raise InputError("--horizon counts steps of time, and this result has none. Learn it with --time, or drop it.")
    if horizon is not None and (not isinstance(horizon, Integral) or not 0 <= int(horizon) <= MOST_STEPS):
        raise InputError(f"--horizon takes a whole number of steps from 0 to {MOST_STEPS}, not {horizon!r}.")


def effect_in_time(record: Record, question: Question, per_unit: bool, horizon: int | None) -> Effect:
    """The notes on the model's misfit and on stability are the caller's to add."""
    timeline, graph, (cause, outcome) = record.timeline, record.graph, (question.cause, question.outcome)
    assert timeline
    source, target = record.columns[cause], record.columns[outcome]
    ends, summary = (graph.position[source.name], graph.position[target.name]), _summary(record)
    paths = [[summary.names[node] for node in path] for path in islice(summary.paths(*ends), _MOST_PATHS)]
    rivals = [_columns(record, np.flatnonzero(dag[:, ends[0]])) for dag in graph.others(ends[0])] if paths else []
    feeding = np.isfinite([steps_to(end, summary.possible) for end in ends]).any(axis=0)
    involved = _columns(record, np.flatnonzero(feeding))
    lines = [line for line in timeline.lines if line.target[0] in involved]
    guess = None if paths else _absent_edge(record, cause, outcome)
    if guess is not None:
        features = {(guess, level) for level in range(-1, len(source.levels))}
        extended = [with_edge(line, features) if line.target[0] == outcome else line for line in lines]
        guess = guess if sum(len(line.inputs) for line in extended) > sum(len(line.inputs) for line in lines) else None
        lines = extended
    responses, change = Responses(timeline, len(record.columns), lines, TAIL), _change(timeline, question, per_unit)

    def follow(steps: int, **how: Any) -> np.ndarray:
        course = responses.course(cause, change, outcome, steps, **how)
        return np.concatenate([-course.sum(axis=2, keepdims=True), course], axis=2) if target.levels else course

    steps = (_settling(follow(_USUAL_STEPS)[0]) if timeline.lags else 0) if horizon is None else int(horizon)
    courses = np.array([follow(steps), *(follow(steps, parents=parents) for parents in rivals)])
    settled = np.allclose(courses[:, 0], courses[0, 0], rtol=1e-4, atol=1e-6 * np.abs(courses[:, 0]).max())
    simulated = bool(paths) and settled and not _lines_suffice(record, paths, per_unit)
    curve: list[tuple[Any, Amount]] = []
    settings = [source.levels[int(x)] if source.levels else x for x in question.settings.tolist()]
    if simulated:
        course, means = _simulate(record, question, per_unit, steps)
        # Over a single edge, the line's slope is the average of any curve's.
        simulated = not per_unit or steps > 0 or max(map(len, paths)) > 2 or _has_hidden_cause(record, paths)
        courses = courses[:1] + (course - courses[0, 0]) * simulated
        if not timeline.walks.keys() & {cause, outcome}:
            curve = list({at: _named(mean, target.levels) for at, mean in zip(settings, means, strict=True)}.items())
    totals, low, high = courses[:, 0], *np.quantile(courses[:, 1:], [TAIL, 1 - TAIL], axis=1)
    intervals = [_span(np.vstack([low[:, step], high[:, step]]), target.levels) for step in range(steps + 1)]
    direct = follow(steps, direct=True)[0, -1]
    if simulated and all(len(path) == 2 for path in paths):
        direct = direct + totals[0, -1] - follow(steps)[0, -1]
    is_open = not settled and bool(graph.loose[ends])
    steps_of_paths = dict.fromkeys(step for path in paths for step in pairwise(path))
    answer = Effect(
        cause=source.name,
        outcome=target.name,
        from_=None if per_unit else settings[0],
        to=None if per_unit else settings[1],
        total=_named(totals[0, -1], target.levels) if settled else None,
        direct=None if is_open else _named(direct, target.levels),
        total_range=None if settled else _span(totals[:, -1], target.levels),
        direct_range=_span(totals[:, -1], target.levels) if is_open else None,
        total_interval=intervals[-1],
        adjusted_for=_adjusted_for(record, paths or [[source.name, target.name]]),
        paths=paths,
        open_steps=[[a, b] for a, b in steps_of_paths if summary.loose[summary.position[a], summary.position[b]]],
        curve=curve,
        notes=list(_notes(record, question, paths, guess, settled, totals[0], horizon)),
        estimator="model" if simulated else "lines",
    )
    if timeline.clock:
        so_far = [_named(total, target.levels) if settled else None for total in totals[0]]
        answer = replace(answer, horizon=steps, step=timeline.clock.step, course=so_far, course_interval=intervals)
    return replace(answer, methods=_methods(record, answer))


def _methods(record: Record, effect: Effect) -> str:
    assert record.timeline
    within = ", within subjects" * (record.timeline.subjects > 1)
    how = (
        "simulating the change in a fitted structural causal model" if effect.estimator == "model" else "least squares"
    )
    sentences = [
        f"We estimated the effect of {effect.cause} on {effect.outcome} with causalvae {version('causalvae')}, "
        f"by {how}, with each column taken as a function of its causes{within}.",
        graph_sentence(record),
        f"The cause was changed and held, and the outcome was followed for {counted(effect.horizon or 0, 'step')}."
        * bool(effect.horizon),
        f"The 90% interval rests on standard errors that are clustered by {_units(record.timeline)}.",
        "The estimate assumes that the graph is right, and that it omits no common cause.",
    ]
    return " ".join(filter(None, sentences))


def _units(timeline: Timeline) -> str:
    return f"{timeline.units:,} {'subjects' if 1 < timeline.units <= timeline.subjects else 'blocks of time'}"


def _summary(record: Record) -> CausalGraph:
    """Which nodes act on which at any lag. It may have cycles, so only its paths are asked for."""
    edges: dict[tuple[str, str], Edge] = {}
    for edge in sorted(record.graph.folded, key=lambda edge: edge.oriented_by == "none"):
        if edge.source != edge.target:
            edges[edge.source, edge.target] = edge
    return CausalGraph(record.graph.nodes, tuple(edges.values()))


def _columns(record: Record, nodes: Any) -> set[int]:
    names = {record.graph.names[node] for node in nodes}
    return {at for at, column in enumerate(record.columns) if column.node in names}


def _absent_edge(record: Record, cause: int, outcome: int) -> int | None:
    """The cause's column at the first lag at which it could act on the outcome, if there is one."""
    timeline, source, target = record.timeline, record.columns[cause].name, record.columns[outcome].name
    assert timeline
    if outcome in timeline.scheduled or (outcome in timeline.lasting and cause not in timeline.lasting):
        return None
    graph, pasts = record.graph, (at for at, c in enumerate(record.model_columns) if (c.of, c.lag) == (source, 1))
    above = [{edge.source for edge in record.hidden_edges if edge.target == name} for name in (source, target)]
    # Within a step, a line would take a hidden cause of both for the effect.
    within = not (above[0] & above[1] or graph.must_reach(graph.position[target], graph.position[source]))
    for column in (*[cause] * within, *pasts):
        if not any(record.model_columns[column].name in causes and target in ends for causes, ends in record.barred):
            return column
    return None


def _change(timeline: Timeline, question: Question, per_unit: bool) -> np.ndarray:
    """In the cause's features."""
    if levels := len(question.columns[question.cause].levels):
        return question.weights @ (question.settings[:, None] == np.arange(1, levels))
    if per_unit:
        return np.ones(1)
    walk = timeline.walks.get(question.cause)
    if walk and walk.grows and question.settings.min() <= 0:
        name = question.columns[question.cause].name
        raise InputError(f"{name!r} changes in proportion to itself, so --from and --to must be above 0.")
    return np.diff(walk.scaled(question.settings) if walk else question.settings)


def _settling(course: np.ndarray) -> int:
    """The first step from which the response stays where it ends."""
    moving = np.abs(course - course[-1]).max(axis=1) > _SETTLED * np.abs(course).max()
    return int(np.flatnonzero(moving).max(initial=-1)) + 1


def _has_hidden_cause(record: Record, paths: list[list[str]]) -> bool:
    touched = {*record.hidden, *(edge.target for edge in record.hidden_edges)}
    return any(name in touched for path in paths for name in path[1:])


def _lines_suffice(record: Record, paths: list[list[str]], per_unit: bool) -> bool:
    """They do unless a step of a path bends, or has a hidden cause beside it that only the model allows for."""
    model, after = model_of(record), {name for path in paths for name in path[1:]}
    if _has_hidden_cause(record, paths):
        return False

    def variables(names: set[str]) -> set[int]:
        columns = (at for at, c in enumerate(record.model_columns) if (c.of or c.node) in names)
        return {member for at in columns for member in model.coding.members[model.coding.node_of_column[at]]}

    moved, children = variables(after | {paths[0][0]}), variables(after)
    for mechanism in (mechanism for mechanism in model.mechanisms if mechanism.child in children):
        mean = mechanism.mean if isinstance(mechanism, NumberMechanism) else mechanism.logits
        if isinstance(mean, LevelTable):
            continue
        bends = any(term.kind != "line" and moved.intersection(term.inputs) for term in mean.terms)
        has_numbers = any(not model.variables[parent].levels for parent in moved.intersection(mechanism.parents))
        curved_scale = mean.terms[0].warped or not isinstance(mechanism, NumberMechanism)
        if has_numbers and (bends or (curved_scale and not per_unit)):
            return False
    return True


def _simulate(record: Record, question: Question, per_unit: bool, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Steps × outputs of the effect, and settings × outputs of the mean outcome at the last step."""
    timeline, cause, outcome = record.timeline, question.cause, question.outcome
    assert timeline
    settings, weights, levels = question.settings, question.weights, len(record.columns[outcome].levels)
    if cause in timeline.walks and not per_unit:  # the model has seen only changes of the usual size
        usual = np.array(record.summaries.spreads[record.columns[cause].name].deciles if record.summaries else (0, 1))
        centred = usual - usual.mean()
        settings, weights = usual, centred / (centred @ centred + 1e-300) * _change(timeline, question, False)
    settings, same = np.unique(settings, return_inverse=True)
    starts = np.arange(_PATHS) * max(timeline.steps - steps, 1) // _PATHS
    warm, means = Paths(record, model_of(record), starts, 0, {}), []
    for setting in settings:
        paths = copy(warm)
        paths.draw_subjects({cause: setting})
        values = (0 if step and cause in timeline.walks else setting for step in range(steps + 1))
        cells = np.array([paths.advance({cause: value})[:, outcome] for value in values])
        means.append((cells[..., None] == np.arange(levels) if levels else cells[..., None]).mean(axis=1))
    course = np.tensordot(weights, np.array(means)[same], 1)
    return course.cumsum(axis=0) if outcome in timeline.walks else course, np.array(means)[same, -1]


def _adjusted_for(record: Record, paths: list[list[str]]) -> list[str]:
    """The other causes of each node that the change passes through, with the calendar and the levels in one word."""
    assert record.timeline
    on_paths, after = {name for path in paths for name in path}, {name for path in paths for name in path[1:]}
    words = {"calendar": "the calendar", "level": "each subject's level", "common": "the common factors' past"}
    kind_of = {
        column.node: words.get(given.kind) for column, given in zip(record.added, record.timeline.given, strict=False)
    }
    edges = (edge for edge in record.graph.folded if edge.target in after and edge.source not in on_paths)
    return list(dict.fromkeys(kind_of.get(edge.source) or edge.source for edge in edges))


def _named(values: np.ndarray, levels: tuple[str, ...]) -> Any:
    return dict(zip(levels, values.tolist(), strict=True)) if levels else values.tolist()[0]


def _span(values: np.ndarray, levels: tuple[str, ...]) -> Any:
    spans = list(zip(values.min(axis=0).tolist(), values.max(axis=0).tolist(), strict=True))
    return dict(zip(levels, spans, strict=True)) if levels else spans[0]


def _notes(
    record: Record,
    question: Question,
    paths: list[list[str]],
    guess: int | None,
    settled: bool,
    course: np.ndarray,
    horizon: int | None,
) -> Iterator[str]:
    timeline, graph = record.timeline, record.graph
    assert timeline
    source, target = (record.columns[at].name for at in (question.cause, question.outcome))
    absent = f"There is no path from {source} to {target} in the graph"
    if guess is not None:
        when = ", one step later," if guess != question.cause else ""
        yield (
            f"{absent}: no such edge was clear enough to keep. That does not make the effect zero, so this is what an "
            f"edge{when} would be if it were added."
        )
    elif not paths:
        yield f"{absent}, and the rows cannot measure one or the arrows rule it out. The model's effect is zero."
    elif settled and not course.any():
        yield f"Every path from {source} to {target} ends after step {len(course) - 1}. Raise --horizon."
    if not settled:
        others = [graph.names[node] for node in np.flatnonzero(graph.loose[graph.position[source]])]
        yield (
            f"The data do not say which way {source} is linked with {joined(others)}, and the effect depends on it. "
            "If you know, learn again with --require or --forbid."
        )
    if horizon is None and len(course) > 0.8 * _USUAL_STEPS:
        yield "The response has not settled by this step. --horizon follows it further."
    for column, walk in timeline.walks.items():
        if walk.grows and column in (question.cause, question.outcome):
            yield f"{record.columns[column].name} moves in proportion, and is taken at its median, {walk.typical:.4g}."
    if question.cause in timeline.lasting:
        yield f"{source} never changes within a subject, so whatever else sets subjects apart could account for this."
    yield f"The interval counts {_units(timeline)}, not rows, and takes the graph as it is."
