"""The default learner, stage by stage."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module

import numpy as np
from threadpoolctl import threadpool_limits

from causalvae._daggnn.adapt import Adaptors
from causalvae._daggnn.alignment import a_distances
from causalvae._daggnn.blocks import absent_blocks, settle_by_blocks
from causalvae._daggnn.complete import gaussian_draw, redrawn
from causalvae._daggnn.data import Data
from causalvae._daggnn.describe import describe
from causalvae._daggnn.misfit import PROBING_FLOOR, floor_for, leftover_dependence, strong_part
from causalvae._daggnn.notes import notes_on
from causalvae._daggnn.orient import MARGIN, Orienter
from causalvae._daggnn.proxies import Proxies, find_proxies, through_source
from causalvae._daggnn.scorer import Graph, Scorer, dag_of, parents_of
from causalvae._daggnn.settings import DagGnnSettings
from causalvae._daggnn.settle import adopt_better_parts, explore, settle, wanting_parents
from causalvae._daggnn.stand_ins import look_past_stand_ins, prefer_upstream
from causalvae._daggnn.strays import hold_codes, without_strays
from causalvae._daggnn.strength import drop_weak, strengths
from causalvae._daggnn.twins import Pair, find_twins, separate
from causalvae._knowledge.constraints import Constraints
from causalvae._learners.fit import Fit, Training
from causalvae._learners.monitor import Monitor
from causalvae._table.table import Table

_MOST_ROWS = 20_000
_MOST_SETTLING_ROWS = 4000
_EXPLORING_WORK = 0.3e6
_CATEGORY_EFFORT = 5  # the start sees no interactions between categories, so it is a poorer guide there
_ALIGNING_ROUNDS = 2
_EM_ROUNDS = 2
_BLOCK_ROUNDS = 4
_MOST_EM_NODES = 100


def learn_dag_gnn(table: Table, constraints: Constraints, settings: DagGnnSettings, monitor: Monitor) -> Fit:
    if settings.device == "cuda":  # refuse now, even if no training turns out to be needed
        from causalvae._optimise.device import choose_device

        choose_device("cuda", 0)
    with threadpool_limits(1, "blas"):  # the matrices are small, and one thread keeps the sums in one order
        table, notes = without_strays(table)
        fit = _Learning(table, constraints, settings, monitor).run()
    return replace(fit, notes=notes + fit.notes)


def describe_graph(table: Table, dag: np.ndarray, training: Training) -> Fit:
    """Weights, strengths and a model for a graph that another method found."""
    with threadpool_limits(1, "blas"):
        data = Data.of(table, Constraints.none(len(dag)), _MOST_SETTLING_ROWS)
        scorer = Scorer(data, gaussian_draw(data, np.random.default_rng(0)), linear=False)
        labels = np.full(dag.shape, "method", dtype=object)
        return describe(scorer, parents_of(data.coding.from_table_order(dag)), labels, training)


class _Learning:
    def __init__(self, table: Table, constraints: Constraints, settings: DagGnnSettings, monitor: Monitor) -> None:
        self._table, self._settings, self._monitor = table, settings, monitor
        self._rng, self._linear = np.random.default_rng(settings.seed), settings.mechanism == "linear"
        self._floor, self._figures = settings.min_strength or 0.0, dict[str, float]()
        self._twins: list[Pair] = []
        self._proxies: list[Proxies] = []
        data = Data.of(table, constraints, _MOST_ROWS)
        self._adaptors = Adaptors(data) if data.domains > 1 and settings.adaptors else None
        data = self._aligned(data, self._adaptors) if self._adaptors else data.pooled()
        self._scorer = Scorer(data, gaussian_draw(data, self._rng), self._linear, self._floor)

    def run(self) -> Fit:
        graph, warped = self._start()
        graph, training = self._train(graph, warped)
        if "settle" in self._settings.stages:
            graph = self._settle(graph, warped)
        graph, labels = self._orient(graph)
        scorer = self._scorer
        fit = describe(scorer, graph, labels, training)
        names = tuple(self._table.nodes[position] for position in scorer.data.coding.positions)
        if self._adaptors and fit.model:
            self._figures |= a_distances(scorer, fit.model.mechanisms)
            fit = replace(fit, shifts=self._adaptors.shifts(fit.model, self._table.domains, names))
        notes = notes_on(
            scorer.data.rows,
            len(self._table.values),
            self._figures.get("floor", 0.0),
            [(names[one], names[other]) for one, other in self._twins],
            [(names[group.source], [names[member] for member in group.members]) for group in self._proxies],
        )
        return replace(fit, figures=self._figures, notes=notes)

    def _aligned(self, data: Data, adaptors: Adaptors) -> Data:
        """Alternate between the graph and the readings under which the domains share it."""
        from causalvae._daggnn.start import linear_start

        readings = adaptors.standardising()
        for _ in range(_ALIGNING_ROUNDS):
            found = linear_start(data.read_through(readings), False, self._floor, self._settings.seed, self._monitor)
            readings = adaptors.aligning(parents_of(found.dag))
        return data.read_through(readings)

    def _start(self) -> tuple[Graph, bool]:
        """The better start, on the columns' own scales or on normal scores, and which of the two it was."""
        from causalvae._daggnn.start import curved_start, linear_start  # numba takes half a second to load

        data, sample = self._scorer.data, self._scorer.sample
        arguments = self._floor, self._settings.seed, self._monitor
        scales = (False, True) if not self._linear and any(variable.warp for variable in data.variables) else (False,)
        lines = {warped: linear_start(data, warped, *arguments) for warped in scales}
        starts = [(parents_of(found.dag), warped) for warped, found in lines.items()]
        few = self._scorer.head(_MOST_SETTLING_ROWS)
        if len(scales) > 1:
            few.narrow_scales(min(starts, key=lambda start: few.total(start[0]))[0])
        if min(len(self._unsettled(graph, few)) for graph, _ in starts) > data.nodes // 10:
            self._scorer = few
            if not self._linear:
                wanted = {warped for scales in few.scales for warped in scales} if len(lines) > 1 else {False}
                with ThreadPoolExecutor(1) as pool:  # the search leaves Python free, and torch takes as long to load
                    searches = {
                        w: pool.submit(curved_start, data, sample, lines[w], w, *arguments) for w in sorted(wanted)
                    }
                    if self._trains():
                        import_module("causalvae._daggnn.train")
                starts += [(parents_of(search.result().dag), warped) for warped, search in searches.items()]
        graph, warped = min(starts, key=lambda start: few.total(start[0]))
        self._scorer.scales = few.scales
        return graph, warped

    def _trains(self) -> bool:
        data = self._scorer.data
        has_numbers = not data.is_category.all()
        needed = data.missing.any() or (has_numbers and (data.domains > 1 or not self._linear))
        return "train" in self._settings.stages and bool(needed)

    def _train(self, graph: Graph, warped: bool) -> tuple[Graph, Training]:
        scorer, data = self._scorer, self._scorer.data
        if not self._trains():
            return graph, Training("not needed")
        if self._monitor.should_stop():
            return graph, Training("stopped")
        from causalvae._daggnn.train import train  # torch takes over a second to load

        trained = train(data, scorer.sample, dag_of(graph), warped, self._settings, self._monitor)
        self._figures |= trained.figures
        if "settle" not in self._settings.stages:
            return parents_of(trained.dag), trained.training
        if self._unsettled(graph):  # otherwise the start's own fits and draws are already exact
            if data.missing.any():
                scorer = redrawn(scorer, graph, self._rng, trained.filled)
            if self._adaptors:
                adapted = data.read_through(trained.readings)
                scorer = scorer.on(adapted, np.where(data.missing, scorer.sample.values, adapted.values))
            self._scorer, graph = scorer, adopt_better_parts(scorer, graph, parents_of(trained.dag))
        return graph, trained.training

    def _settle(self, graph: Graph, warped: bool) -> Graph:
        data, restless = self._scorer.data, self._unsettled(graph)
        if not len(blocks := absent_blocks(data)):
            restless = sorted({*restless, *(() if self._linear else wanting_parents(self._scorer, graph))})
            return self._settle_whole_rows(graph, restless) if restless else graph
        if len(restless) > data.nodes // 10 or data.nodes > _MOST_EM_NODES:
            return self._settle_by_blocks(graph, blocks)
        from causalvae._daggnn.structural_em import StructuralEm

        return parents_of(StructuralEm(data, warped, self._floor, self._settings.seed, self._monitor).best())

    def _settle_whole_rows(self, graph: Graph, restless: list[int]) -> Graph:
        scorer, monitor = self._scorer, self._monitor
        numbers = np.flatnonzero(~scorer.data.is_category).tolist()
        flexible = len(set(numbers) & set(restless)) > len(graph) / 5
        if self._settings.min_strength is None and flexible and floor_for(scorer, strong := strong_part(scorer, graph)):
            scorer.set_floor(PROBING_FLOOR)
            strong = settle(scorer, strong, restless, monitor)
            self._floor = self._figures["floor"] = floor_for(scorer, strong)
            scorer.set_floor(self._floor)
            graph = adopt_better_parts(scorer, strong, graph)
        graph = settle(scorer, graph, restless, monitor)
        for _ in range(_EM_ROUNDS if scorer.data.missing.any() and not monitor.should_stop() else 0):
            self._scorer = scorer = redrawn(scorer, graph, self._rng)
            graph = settle(scorer, graph, restless, monitor)
        work = _EXPLORING_WORK * (1 if len(numbers) > len(graph) / 2 else _CATEGORY_EFFORT)
        graph = explore(scorer, graph, self._unsettled(graph), work, self._settings.seed, monitor)
        return self._allow_for_misfit(graph) if self._misfit else graph

    def _allow_for_misfit(self, graph: Graph) -> Graph:
        scorer = self._scorer
        graph = look_past_stand_ins(scorer, graph, self._monitor)
        self._twins = find_twins(scorer, graph)
        if not self._twins:
            return graph
        self._scorer = scorer = scorer.on(scorer.data.unlinking(self._twins), scorer.sample.values)
        return settle(scorer, separate(scorer, graph, self._twins), [node for _, node in self._twins], self._monitor)

    def _orient(self, graph: Graph) -> tuple[Graph, np.ndarray]:
        scorer = self._scorer
        # The more columns to a row, the more graphs fit by chance.
        margin = MARGIN * (1 + scorer.data.nodes / scorer.data.rows) + self._misfit
        orienter = Orienter(scorer, margin, self._adaptors.cost if self._adaptors else None, self._monitor)
        graph = orienter.best_equivalent(graph)
        if self._misfit:
            self._proxies = find_proxies(scorer, graph)
            for group in self._proxies:
                graph = through_source(scorer, graph, group)
            graph = prefer_upstream(scorer, graph, self._misfit)
        graph = drop_weak(scorer, graph, self._floor)
        labels = orienter.labels(graph, strengths(scorer, graph), leftover_dependence(scorer, graph))
        # A group's source is a guess, and whatever left two columns unmeasured is a hidden cause of both.
        coded = tuple(np.flatnonzero(hold_codes(self._table)[list(scorer.data.coding.positions)]).tolist())
        for members in (coded, *(group.members for group in self._proxies)):
            inside = np.ix_(members, members)
            labels[inside] = np.where(labels[inside] == "data", "none", labels[inside])
        return graph, labels

    @property
    def _misfit(self) -> float:
        """The score difference that the model's own errors can account for."""
        return float(-self._scorer.data.rows * np.log1p(-self._figures.get("floor", 0.0)))

    def _settle_by_blocks(self, graph: Graph, blocks: np.ndarray) -> Graph:
        for _ in range(_BLOCK_ROUNDS):
            before, graph = graph, settle_by_blocks(self._scorer, graph, blocks, self._monitor)
            for _ in range(_EM_ROUNDS if not self._monitor.should_stop() else 0):
                self._scorer = redrawn(self._scorer, graph, self._rng)
            if graph == before:
                break
        return graph

    def _unsettled(self, graph: Graph, scorer: Scorer | None = None) -> list[int]:
        """The nodes whose mechanism is more than the start could express exactly."""
        scorer = scorer or self._scorer
        special = scorer.data.ever_intervened | scorer.data.is_category
        return [node for node, parents in enumerate(graph) if special[node] or not scorer.family(node, parents).plain]
