"""Effects over time, or within subjects without their rows: the cause is changed and held, and the outcome followed."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from causalvae._data.time.timeline import Timeline
from causalvae._errors import InputError, counted
from causalvae._graph.dags import reachable
from causalvae._queries.effects import graph_notes
from causalvae._queries.effects.estimate import Estimate
from causalvae._queries.effects.estimators.impulse_responses import ImpulseResponses, with_edge
from causalvae._queries.effects.graph_criteria import at_any_lag
from causalvae._queries.effects.identification import Findings, Identification, direct_fields
from causalvae._queries.effects.query import Estimand, Query, is_barred
from causalvae._queries.interventions import model_of
from causalvae._queries.stepping import Paths
from causalvae._scm.mechanisms.mechanism import LevelTable, Mechanism, NumberMechanism
from causalvae._scm.model import SCM
from causalvae._scm.record import Record

_USUAL_STEPS = 48  # the furthest that the response is followed unasked
_SETTLED = 0.02  # of the largest response
_PATHS = 1000  # all settings share their noise, so the simulation's own error is far under the interval's
_ON_ROWS = {"on", "by", "weights", "adjust", "before", "after", "per_row"}  # options that ask for the rows


def identify(query: Query) -> Identification | None:
    record, rows = query.record, query.rows
    if not record.timeline:
        return None
    if rows and not (record.in_time and rows.remembered and _ON_ROWS.isdisjoint(query.options.given())):
        return None
    paths = query.paths or [[query.estimand.source.name, query.estimand.target.name]]
    return Identification(
        "model",
        "It assumes that the graph omits no common cause.",
        _estimate,
        _adjusted_for(query, paths),
        accepts=("horizon",),
        rule="the other causes of each column that the change passes through",
        notes=list(graph_notes.on_missing_edges(query, None)),
    )


def _estimate(query: Query, _: Identification) -> Findings:
    record, estimand, timeline, paths = query.record, query.estimand, query.record.timeline, query.paths
    assert timeline
    sets = _sets_within_a_step(query, direct=False)
    responses, guess = _responses(query, try_an_edge=not paths and sets == [None])
    change = _change(timeline, estimand)

    def follow(steps: int, adjusted: list[int] | None, direct: bool = False) -> np.ndarray:
        course = responses.course(estimand.cause, change, estimand.outcome, steps, adjusted, direct)
        return np.dstack([-course.sum(axis=2), course]) if estimand.target.levels else course

    steps = estimand.horizon
    if steps is None:
        steps = _settling(follow(_USUAL_STEPS, sets[0])[0]) if timeline.lags else 0
    own, *others = (follow(steps, adjusted) for adjusted in sets)
    others = [other for other in others if not np.allclose(other[0], own[0], rtol=1e-4, atol=1e-6 * abs(own[0]).max())]
    notes, curve, simulated = list(_notes(query, guess, own[0], bool(others))), None, False
    needs_model = bool(paths and sets[0] is None and not others) and not _lines_suffice(
        record, paths, estimand.per_unit
    )
    if needs_model and timeline.shaken and not _has_hidden_cause(record, paths):
        if not estimand.per_unit:  # only the lines are rid of the period effects, and only the model bends
            others = [own + (_simulate(record, estimand, steps)[0] - own[0])]
            notes.append(
                "The effect is curved, and the estimate follows its average slope. The interval also spans the model's "
                "curve, which is not rid of the shocks that move all subjects. --data allows for both, within one step."
            )
    elif needs_model:
        course, means = _simulate(record, estimand, steps)
        # Over a single edge, the line's slope is the average of any curve's.
        simulated = not estimand.per_unit or steps > 0 or query.is_mediated or _has_hidden_cause(record, paths)
        own = own + (course - own[0]) if simulated else own
        curve = None if timeline.walks.keys() & {estimand.cause, estimand.outcome} else Estimate.from_error(means, 0)
    fields: dict[str, Any] = {"horizon": steps} if timeline.clock else {}
    if query.is_mediated:
        directs = [follow(steps, adjusted, True)[0, -1] for adjusted in _sets_within_a_step(query, direct=True)]
        fields |= direct_fields(estimand, np.array(directs))
    return replace(
        _findings(own, "model" if simulated else "lines", record.in_time),
        rows=record.rows,
        curve=curve,
        rivals=[_findings(other, "lines", record.in_time) for other in others],
        has_interval=record.in_time or len(record.nodes) <= 3,
        fields=fields,
        notes=notes,
        methods=list(_methods(timeline, steps, simulated)),
    )


def _findings(draws: np.ndarray, estimator: str, in_time: bool) -> Findings:
    """From draws × steps × outputs, of which the first draw is the estimate."""

    def ends(draws: np.ndarray, level: float) -> np.ndarray:
        return np.quantile(draws[1:], [(1 - level) / 2, (1 + level) / 2], axis=0)

    total, course = (
        replace(Estimate.from_error(own[0], own[1:].std(axis=0)), bounds=partial(ends, own))
        for own in (draws[:, -1], draws)
    )
    return Findings(total, estimator, course=course if in_time else None)


def _sets_within_a_step(query: Query, direct: bool) -> list[list[int] | None]:
    """What to adjust for in each equivalent graph that agrees with the question; None in the model's own."""
    record, graph, cause, outcome = query.record, query.record.graph, query.criteria.cause, query.criteria.outcome
    end = outcome if direct else cause

    def parents(dag: np.ndarray) -> list[int]:
        return query.columns(set(np.flatnonzero(dag[:, end] & ~reachable(dag)[outcome]).tolist()) - {cause, outcome})

    dags = [dag for dag in (graph.dag, *graph.others(end)) if not reachable(dag)[outcome, cause]]
    if is_barred(record, graph.names[cause], graph.names[outcome]) or (record.graph_is_given and not dags):
        return [None]
    sets = [None if dag is graph.dag or (direct and not dag[cause, outcome]) else parents(dag) for dag in dags]
    return sets or [parents(graph.dag)]


def _responses(query: Query, try_an_edge: bool) -> tuple[ImpulseResponses, int | None]:
    """Of the columns that feed either end, and the column of the cause whose edge was added to them, if any was."""
    record, estimand, timeline = query.record, query.estimand, query.record.timeline
    assert timeline
    involved = query.columns(np.flatnonzero(query.criteria.before_either(at_any_lag(record.graph).possible)))
    lines = [line for line in timeline.lines if line.target[0] in involved]
    guess = _absent_edge(record, estimand.cause, estimand.outcome) if try_an_edge else None
    if guess is not None:
        features = {(guess, level) for level in range(-1, len(estimand.source.levels))}
        extended = [with_edge(line, features) if line.target[0] == estimand.outcome else line for line in lines]
        guess = guess if sum(len(line.inputs) for line in extended) > sum(len(line.inputs) for line in lines) else None
        lines = extended
    return ImpulseResponses(timeline, len(record.columns), lines, query.options.level), guess


def _absent_edge(record: Record, cause: int, outcome: int) -> int | None:
    """The cause's column at the first lag at which it could act on the outcome, if there is one."""
    timeline, source, target = record.timeline, record.columns[cause].name, record.columns[outcome].name
    assert timeline
    if outcome in timeline.scheduled or (outcome in timeline.lasting and cause not in timeline.lasting):
        return None
    graph, pasts = record.graph, (at for at, c in enumerate(record.model_columns) if (c.of, c.lag) == (source, 1))
    hidden = [{edge.source for edge in record.hidden_edges if edge.target == name} for name in (source, target)]
    # Within a step, a line would take a hidden cause of both for the effect.
    within = not (hidden[0] & hidden[1] or graph.must_reach(graph.position[target], graph.position[source]))
    columns = [cause, *pasts] if within else pasts
    return next((at for at in columns if not is_barred(record, record.model_columns[at].name, target)), None)


def _change(timeline: Timeline, estimand: Estimand) -> np.ndarray:
    """In the cause's features."""
    if levels := len(estimand.source.levels):
        return estimand.contrast @ (estimand.settings[:, None] == np.arange(1, levels))
    if estimand.per_unit:
        return np.ones(1)
    walk = timeline.walks.get(estimand.cause)
    if walk and walk.grows and estimand.settings.min() <= 0:
        raise InputError(f"{estimand.source.name!r} grows by percentages, so --from and --to must be above 0.")
    return np.diff(walk.scaled(estimand.settings) if walk else estimand.settings)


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
    return not any(_bends(model, own, moved, per_unit) for own in model.mechanisms if own.child in children)


def _bends(model: SCM, mechanism: Mechanism, moved: set[int], per_unit: bool) -> bool:
    """Whether a line would misstate its response to the `moved` variables."""
    mean = mechanism.mean if isinstance(mechanism, NumberMechanism) else mechanism.logits
    if isinstance(mean, LevelTable) or all(model.variables[at].levels for at in moved.intersection(mechanism.parents)):
        return False
    curved_scale = mean.terms[0].warped or not isinstance(mechanism, NumberMechanism)
    has_curve = any(term.kind != "line" and moved.intersection(term.inputs) for term in mean.terms)
    return has_curve or (curved_scale and not per_unit)


def _simulate(record: Record, estimand: Estimand, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Steps × outputs of the effect, and settings × outputs of the mean outcome at the last step."""
    timeline, cause, outcome = record.timeline, estimand.cause, estimand.outcome
    assert timeline
    settings, weights, levels = estimand.settings, estimand.contrast, len(record.columns[outcome].levels)
    if cause in timeline.walks and not estimand.per_unit:  # the model has seen only changes of the usual size
        usual = np.array(record.summaries.spreads[record.columns[cause].name].deciles if record.summaries else (0, 1))
        centred = usual - usual.mean()
        settings, weights = usual, centred / (centred @ centred + 1e-300) * _change(timeline, estimand)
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


def _adjusted_for(query: Query, paths: list[list[str]]) -> list[int]:
    """The other causes of each node that the change passes through."""
    graph = query.record.graph
    on_paths, after = {name for path in paths for name in path}, {name for path in paths for name in path[1:]}
    edges = (edge for edge in graph.folded if edge.target in after and edge.source not in on_paths)
    return query.columns({graph.position[edge.source] for edge in edges})


def _methods(timeline: Timeline, steps: int, simulated: bool) -> Iterator[str]:
    if timeline.subjects > 1:
        yield "Each subject was compared with itself."
    if timeline.shaken and not simulated:
        yield (
            "Subjects were also compared within each step (two-way fixed effects). The slopes of columns that are the "
            "same for all come from the steps' effects, with errors clustered in blocks of time."
        )
    if timeline.drifting and not simulated:
        yield "Each subject had a linear trend of its own."
    if steps:
        yield f"The treatment was changed and held, and the outcome was followed for {counted(steps, 'step')}."
    units = "subjects" if 1 < timeline.units <= timeline.subjects else "blocks of time"
    yield f"Standard errors are clustered in {timeline.units:,} {units}."


def _notes(query: Query, guess: int | None, course: np.ndarray, open_: bool) -> Iterator[str]:
    record, estimand, timeline = query.record, query.estimand, query.record.timeline
    assert timeline
    source, target = estimand.source.name, estimand.target.name
    if guess is not None and guess != estimand.cause:
        yield f"This is what an edge from {source} to {target}, one step later, would be if it were added."
    elif not course.any() and query.paths:
        yield f"Every path from {source} to {target} ends after step {len(course) - 1}. Raise --horizon."
    elif not course.any():
        yield f"The rows cannot measure an edge from {source} to {target}, or you ruled it out, so the model has zero."
    if open_:
        yield (
            f"The effect depends on which way the other links of {source} point within a step, and the interval spans "
            "each way. If you know, learn again with --require or --forbid."
        )
    if estimand.horizon is None and len(course) > 0.8 * _USUAL_STEPS:
        yield "The effect is still changing at this step. --horizon follows it further."
    for column, walk in timeline.walks.items():
        if walk.grows and column in (estimand.cause, estimand.outcome):
            yield f"{record.columns[column].name} grows by percentages, so this is at its median, {walk.typical:.4g}."
    if estimand.cause in timeline.lasting:
        yield f"{source} never changes within a subject, so whatever else sets subjects apart could account for this."
