"""The default learner, stage by stage. A stage takes a graph and a score, and never changes the score."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from importlib import import_module

import numpy as np
from threadpoolctl import threadpool_limits

from causalvae._data.columns.hints import without_strays
from causalvae._data.table import Table
from causalvae._discovery.directions.marks import weigh_edges
from causalvae._discovery.directions.orient import Orienter
from causalvae._discovery.latent.stages import hidden_causes, pervasive_causes, wide_causes
from causalvae._discovery.methods import DagGnnSettings
from causalvae._discovery.stages.absent_blocks import absent_blocks, settle_by_blocks
from causalvae._discovery.stages.hill_climb import (
    add_joint_causes,
    add_unscreened_causes,
    adopt_better_parts,
    explore,
    hill_climb,
    wanting_parents,
)
from causalvae._discovery.stages.imputers import ranking_violations, with_better_imputer
from causalvae._discovery.stages.parts import independent_parts, rejoined
from causalvae._graph.dags import Graph, dag_of, parents_of
from causalvae._graph.knowledge import Constraints
from causalvae._monitor import Monitor
from causalvae._scm.data import Data
from causalvae._scm.fit import (
    EM_ROUNDS,
    HELD_ROWS,
    SAMPLE_ROWS,
    describe,
    drop_weak,
    gaussian_draw,
    joined,
    named,
    redrawn,
)
from causalvae._scm.latent.gap_encoder import GapEncoder
from causalvae._scm.latent.hidden import FEWEST_NODES, Completed, can_tell
from causalvae._scm.mechanisms.adaptors import Adaptors
from causalvae._scm.record import Fit, Training
from causalvae._scm.score import Scorer

_FEWEST_TO_TRAIN = 5  # nodes; on fewer, settling tries every order that training could propose
_EXPLORING_WORK = 0.3e6
_CATEGORY_EFFORT = 5  # the start sees no interactions between categories, so it is a poorer guide there
_ALIGNING_ROUNDS = 2
_BLOCK_ROUNDS = 4
_MOST_EM_NODES = 100


def learn_dag_gnn(table: Table, constraints: Constraints, settings: DagGnnSettings, monitor: Monitor) -> Fit:
    if settings.device == "cuda":  # refuse now, even if no training turns out to be needed
        from causalvae._torch import choose_device

        choose_device("cuda", 0)
    try:
        return _learn_table(table, constraints, settings, monitor)
    except ImportError as error:
        if "libtorch" not in str(error) or "train" not in settings.stages:
            raise
    fit = _learn_table(table, constraints, replace(settings, stages=("settle",)), monitor)
    return replace(fit, notes=(*fit.notes, "Training was skipped: torch did not load. Raise any limit (ulimit -v)."))


def _learn_table(table: Table, constraints: Constraints, settings: DagGnnSettings, monitor: Monitor) -> Fit:
    fits: dict[tuple[int, ...], Fit] = {}

    def learn_each(parts: list[np.ndarray]) -> Fit:
        for part in sorted(parts, key=len, reverse=True):
            if tuple(part) not in fits:
                known = Constraints(
                    *(matrix[np.ix_(part, part)] for matrix in (constraints.allowed, constraints.required))
                )
                fits[tuple(part)] = _learn_part(table.only(part), len(table.nodes), known, settings, monitor)
        return joined(table, parts, [fits[tuple(part)] for part in parts])

    with threadpool_limits(1, "blas"):  # the matrices are small, and one thread keeps the sums in one order
        table, notes = without_strays(table)
        as_one = settings.hidden_count or monitor.should_stop()
        parts = [np.arange(len(table.nodes))] if as_one else independent_parts(table, constraints, monitor)
        fit = learn_each(parts)
        if len(parts) > 1 and fit.model and fit.graph.edges and not monitor.should_stop():
            rows = table.take(slice(None, None, 1 + len(table.values) // (5 * HELD_ROWS)))
            residuals = fit.model.residuals(fit.completed(rows).values, rows.domain_of_row)
            fit = learn_each(rejoined(rows, parts, residuals[:, : len(rows.columns)]))
        if settings.imputing and fit.model and table.timeline is None and not monitor.should_stop():
            fit = replace(fit, figures=fit.figures | ranking_violations(table, fit.model))
    if settings.hidden == "auto" and not can_tell(len(table.nodes), len(table.values)):
        few = "columns" if len(table.nodes) < FEWEST_NODES else "rows"
        notes += (f"There are too few {few} to tell hidden causes from edges, so none were looked for.",)
    return named(replace(fit, notes=notes), _free_names(table, len(fit.added)))


def _free_names(table: Table, count: int) -> list[str]:
    taken, stem = {*table.nodes, *table.left_out, *(n for c in table.columns for n in c.own_names)}, "hidden"
    while taken & {f"{stem}_{at + 1}" for at in range(count)}:
        stem += "_"
    return [f"{stem}_{at + 1}" for at in range(count)]


def _learn_part(
    table: Table, table_nodes: int, constraints: Constraints, settings: DagGnnSettings, monitor: Monitor
) -> Fit:
    rng, everything = np.random.default_rng(settings.seed), Data.of(table, constraints)
    whole, rough, adaptors = _score(everything.take(slice(HELD_ROWS)), table_nodes, settings, rng, monitor)
    found = _structure(whole, rough, everything, settings, rng, monitor)
    (graph, scorer, everything), warped = found.completed, found.warped
    if adaptors and (scorer.data.hidden or scorer.data.reading_noise):
        adaptors = adaptors.on(scorer.data)
    graph = _with_faint_edges(graph, scorer, everything, warped, settings, monitor)
    monitor.report("Orienting the edges")
    graph = Orienter(scorer, adaptors.cost if adaptors else None, monitor).best_equivalent(graph)
    graph = drop_weak(scorer, graph, scorer.floor)
    graph = _searched_on(everything, graph, scorer, warped, settings, monitor)
    refit, marks = weigh_edges(graph, scorer, everything, table, adaptors, found.contested, settings, monitor)
    fit = replace(describe(table, scorer, refit, adaptors, **marks), training=found.training, figures=found.figures)
    if found.encoder and settings.imputing and not monitor.should_stop():
        return with_better_imputer(fit, *found.encoder)
    return fit


@dataclass(frozen=True)
class _Found:
    completed: Completed
    contested: np.ndarray  # the arrows that an equally good graph with a hidden cause lacks
    training: Training = field(default_factory=lambda: Training("not needed"))
    warped: bool = False
    figures: dict[str, float] = field(default_factory=dict)
    encoder: tuple[GapEncoder, Data] | None = None  # with the rows that it was trained on


def _structure(
    whole: Scorer,
    rough: Graph | None,
    everything: Data,
    settings: DagGnnSettings,
    rng: np.random.Generator,
    monitor: Monitor,
) -> _Found:
    if pervasive := pervasive_causes(whole, everything, settings, monitor):
        return _Found(pervasive, np.zeros((len(pervasive.graph),) * 2, bool))
    graph, warped, first = _start(whole, rough, settings, monitor)
    if wide := wide_causes(graph, first, everything, warped, settings, monitor):
        return _Found(*wide[0], wide[1], warped)
    graph, scorer, training, figures, encoder = _train(graph, first, warped, settings, rng, monitor)
    graph, scorer = _settle(graph, scorer, warped, settings, rng, monitor)
    completed, contested = hidden_causes(graph, scorer, everything, warped, settings, monitor)
    return _Found(completed, contested, training, warped, figures, (encoder, first.data) if encoder else None)


def _score(
    data: Data, table_nodes: int, settings: DagGnnSettings, rng: np.random.Generator, monitor: Monitor
) -> tuple[Scorer, Graph | None, Adaptors | None]:
    """With domains, also the rough graph under which they were aligned, and their adaptors."""
    adaptors, rough = None, None
    if data.domains > 1 and settings.adaptors:
        with monitor.during("Aligning the domains"):
            adaptors = Adaptors(data, monitor, table_nodes)
            data, rough = _aligned(data, adaptors, settings, monitor)
    else:
        data = data.pooled()
    linear, floor = settings.mechanism == "linear", settings.min_strength or 0.0
    return Scorer(data, gaussian_draw(data, rng), linear, floor), rough, adaptors


def _aligned(data: Data, adaptors: Adaptors, settings: DagGnnSettings, monitor: Monitor) -> tuple[Data, Graph]:
    """Alternate between the graph and the readings under which the domains share it."""
    from causalvae._discovery.stages.start import linear_start

    readings, graph = adaptors.standardising(), None
    for _ in range(_ALIGNING_ROUNDS):
        found = linear_start(data.read_through(readings), False, settings.min_strength or 0.0, settings.seed, monitor)
        if graph is None or not monitor.should_stop():  # a search that was cut short is worse than the one before
            graph = parents_of(found.dag)
            readings = adaptors.aligning(graph)
        if monitor.should_stop():
            break
    assert graph is not None
    return data.read_through(readings), graph


def _start(
    whole: Scorer, rough: Graph | None, settings: DagGnnSettings, monitor: Monitor
) -> tuple[Graph, bool, Scorer]:
    """The better start, whether it was on normal scores, and the score that the later stages can afford."""
    data, few = whole.data, whole.head(SAMPLE_ROWS)
    if data.nodes == 1:
        return (frozenset(),), False, whole
    from causalvae._discovery.stages.start import curved_start, linear_start  # numba takes half a second to load

    arguments = whole.floor, settings.seed, monitor
    scales = (False, True) if not whole.linear and any(variable.warp for variable in data.variables) else (False,)
    lines, starts = {}, [(rough, False)] if rough else []
    for warped in scales:
        if not (starts and monitor.should_stop()):
            lines[warped] = linear_start(data, warped, *arguments)
            starts.append((parents_of(lines[warped].dag), warped))
    if monitor.should_stop():  # the first search got furthest; it saw only lines, so no more is fitted
        return *starts[0], Scorer(few.data, few.sample.values, True, few.floor)
    starts = starts[-len(lines) :]
    monitor.report("Looking for curves")
    if len(scales) > 1:
        few = few.narrowed(min(starts, key=lambda start: few.total(start[0]))[0])
    flexible = min(len(few.unsettled(graph)) for graph, _ in starts) > (data.nodes - len(data.given)) // 10
    # Where blocks are absent, the normal distribution that stands in for them bends every link to a category.
    if flexible and not whole.linear and not (data.is_category.any() and len(absent_blocks(data))):
        wanted = {warped for scales in few.scales for warped in scales} if len(lines) > 1 else {False}
        with ThreadPoolExecutor(1) as pool:  # the search leaves Python free, and torch takes as long to load
            searches = {
                w: pool.submit(curved_start, data, whole.sample, lines[w], w, *arguments) for w in sorted(wanted)
            }
            if _trains(few, settings, flexible):
                import_module("causalvae._discovery.network.train")
        starts += [(parents_of(search.result().dag), warped) for warped, search in searches.items()]
    graph, warped = min(starts, key=lambda start: few.total(start[0]))
    return graph, warped, few if flexible or few.data is data else few.on(data, whole.sample.values)


def _trains(scorer: Scorer, settings: DagGnnSettings, flexible: bool) -> bool:
    """Where every mechanism is linear-Gaussian and nothing is hidden, the start is the optimum."""
    data = scorer.data
    curved = flexible and not scorer.linear
    needed = data.missing.any() or (not data.is_category.all() and (data.domains > 1 or curved))
    needed = needed and not data.given  # the network would spend itself on rebuilding them
    large = data.nodes >= _FEWEST_TO_TRAIN or len(data.modalities) > 1 or "settle" not in settings.stages
    return "train" in settings.stages and bool(needed) and large


def _train(
    graph: Graph, scorer: Scorer, warped: bool, settings: DagGnnSettings, rng: np.random.Generator, monitor: Monitor
) -> tuple[Graph, Scorer, Training, dict[str, float], GapEncoder | None]:
    """Also gives a score with the trained encoder's draws in the gaps, and the trained adaptors' readings."""
    if monitor.should_stop():
        return graph, scorer, Training("stopped"), {}, None
    data, unsettled = scorer.data, scorer.unsettled(graph)
    if data.nodes == 1 or not _trains(scorer, settings, len(unsettled) > data.nodes // 10):
        return graph, scorer, Training("not needed"), {}, None
    from causalvae._discovery.network.train import train  # torch takes over a second to load

    trained = train(data, scorer.sample, dag_of(graph), warped, settings, monitor)
    if "settle" not in settings.stages:
        graph = parents_of(trained.dag)
    elif unsettled:  # otherwise the start's own fits and draws are already exact
        if data.missing.any():
            scorer = redrawn(scorer, graph, rng, trained.filled)
        if data.domains > 1 and settings.adaptors:
            adapted = data.read_through(trained.readings)
            rival = scorer.on(adapted, np.where(data.missing, scorer.sample.values, adapted.values))
            scorer = min(scorer, rival, key=lambda one: one.total(graph) - 2 * one.data.log_slope())
        graph = adopt_better_parts(scorer, graph, parents_of(trained.dag))
    return graph, scorer, trained.training, trained.figures, trained.encoder


def _settle(
    graph: Graph, scorer: Scorer, warped: bool, settings: DagGnnSettings, rng: np.random.Generator, monitor: Monitor
) -> tuple[Graph, Scorer]:
    """Where there are gaps, it alternates with new draws for them, and gives the score of the last."""
    data, seed = scorer.data, settings.seed
    if data.nodes == 1 or "settle" not in settings.stages or monitor.should_stop():
        return graph, scorer
    monitor.report("Settling")
    restless = scorer.unsettled(graph)
    if len(blocks := absent_blocks(data)):
        if len(restless) > data.nodes // 10 or data.nodes > _MOST_EM_NODES:
            return _settle_by_blocks(graph, scorer, blocks, rng, monitor)
        from causalvae._discovery.stages.absent_blocks import BlockEm

        return parents_of(BlockEm(data, warped, scorer.floor, seed, monitor).best()), scorer
    if not scorer.linear:
        graph = add_joint_causes(scorer, graph, monitor)
        restless = sorted({*scorer.unsettled(graph), *wanting_parents(scorer, graph, monitor)})
    if not restless:
        return graph, scorer
    graph = hill_climb(scorer, graph, restless, monitor)
    for _ in range(EM_ROUNDS if data.missing.any() and not monitor.should_stop() else 0):
        scorer = redrawn(scorer, graph, rng)
        graph = hill_climb(scorer, graph, restless, monitor)
    work = _EXPLORING_WORK * (1 if data.is_category.mean() < 0.5 else _CATEGORY_EFFORT) * min(data.nodes / 10, 1)
    graph = explore(scorer, graph, scorer.unsettled(graph), work, seed, monitor)
    return add_unscreened_causes(scorer, graph, monitor), scorer


def _settle_by_blocks(
    graph: Graph, scorer: Scorer, blocks: np.ndarray, rng: np.random.Generator, monitor: Monitor
) -> tuple[Graph, Scorer]:
    for _ in range(_BLOCK_ROUNDS):
        before, graph = graph, settle_by_blocks(scorer, graph, blocks, monitor)
        for _ in range(EM_ROUNDS if not monitor.should_stop() else 0):
            scorer = redrawn(scorer, graph, rng)
        if graph == before:
            break
    return graph, scorer


def _searched_on(
    everything: Data, graph: Graph, scorer: Scorer, warped: bool, settings: DagGnnSettings, monitor: Monitor
) -> Graph:
    """Where the order search is exact, it is cheap enough to run on all rows."""
    if scorer.data.rows == everything.rows or everything.missing.any() or everything.nodes == 1:
        return graph
    if scorer.data.hidden or scorer.data.reading_noise or scorer.unsettled(graph) or monitor.should_stop():
        return graph
    from causalvae._discovery.stages.start import linear_start

    return parents_of(
        linear_start(scorer.data.with_rows_of(everything), warped, scorer.floor, settings.seed, monitor).dag
    )


def _with_faint_edges(
    graph: Graph, scorer: Scorer, everything: Data, warped: bool, settings: DagGnnSettings, monitor: Monitor
) -> Graph:
    """Only where the linear score is exact: elsewhere faint edges are as likely to be misfit."""
    data = scorer.data
    whole = data.rows == everything.rows and not (data.missing.any() or data.given or data.hidden or data.reading_noise)
    if not whole or scorer.floor or data.nodes < FEWEST_NODES or data.is_category.any() or monitor.should_stop():
        return graph
    if len(unsettled := scorer.unsettled(graph)) > data.nodes // 10:
        return graph
    from causalvae._discovery.stages.start import with_faint_edges

    return parents_of(with_faint_edges(data, dag_of(graph), unsettled, warped, settings.seed, monitor))
