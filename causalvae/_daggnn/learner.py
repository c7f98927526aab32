"""The default learner, stage by stage."""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from causalvae._daggnn.data import Data
from causalvae._daggnn.describe import describe, mechanisms_of
from causalvae._daggnn.orient import mechanisms_prefer, orient
from causalvae._daggnn.scorer import Scorer, parents_of
from causalvae._daggnn.settings import DagGnnSettings
from causalvae._daggnn.settle import drop_weak, settle
from causalvae._knowledge.constraints import Constraints
from causalvae._learners.fit import Fit, Training
from causalvae._learners.monitor import Monitor
from causalvae._mechanisms.gaps import first_draw, lines_with_gaps
from causalvae._mechanisms.gaussian import Gaussian
from causalvae._table.table import Table

MOST_ROWS = 20_000


def _filled(data: Data, rng: np.random.Generator) -> np.ndarray:
    if not data.missing.any():
        return data.values
    gaussian = Gaussian.fit(np.vstack(lines_with_gaps(data.variables, data.values)))
    return first_draw(data.variables, data.values, gaussian, rng)


def learn_dag_gnn(table: Table, constraints: Constraints, settings: DagGnnSettings, monitor: Monitor) -> Fit:
    from causalvae._daggnn.start import curved_start, linear_start

    with threadpool_limits(1, "blas"):
        data, rng = Data.of(table, constraints, MOST_ROWS), np.random.default_rng(settings.seed)
        linear, floor = settings.mechanism == "linear", settings.min_strength or 0.0
        scorer = Scorer(data, _filled(data, rng), linear, floor)
        starts = []
        for warped in (False, True) if not linear and any(v.warp for v in data.variables) else (False,):
            found = linear_start(data, warped, floor, settings.seed, monitor)
            if not linear:
                found = curved_start(data, scorer.sample, found, warped, floor, settings.seed, monitor)
            starts.append(parents_of(found.dag))
        graph = min(starts, key=scorer.total)
        scorer.narrow_scales(graph)
        if "settle" in settings.stages:
            numbers = [not node.levels for node in data.coding.nodes]
            restless = [n for n in range(data.nodes) if not (numbers[n] and scorer.family(n, graph[n]).plain)]
            graph = settle(scorer, graph, monitor, restless)
        graph = drop_weak(scorer, graph, floor)
        labels = orient(scorer, graph, partial(mechanisms_prefer, scorer, graph))
        return describe(scorer, graph, labels, Training("not needed"))


def describe_graph(table: Table, dag: np.ndarray, training: Training) -> Fit:
    """Weights, strengths and a model for a graph that another method found."""
    with threadpool_limits(1, "blas"):
        data = Data.of(table, Constraints.none(len(dag)), MOST_ROWS)
        scorer = Scorer(data, _filled(data, np.random.default_rng(0)), linear=False)
        labels = np.full(dag.shape, "method", dtype=object)
        return describe(scorer, parents_of(data.coding.from_table_order(dag)), labels, training)
